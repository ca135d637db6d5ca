"""Columns that can be read but look wrong: identifiers, leaks of the response, slips in labels."""

import re
from collections.abc import Hashable

import numpy as np
import pandas as pd

from latelift.cohort.arms import Arms
from latelift.cohort.encoding import Encoding, Feature
from latelift.cohort.rows import Rows
from latelift.errors import Doubt, listing
from latelift.parallel.parts import Parts
from latelift.tables import spelling
from latelift.types import Array

FEWEST_ROWS = 30  # with fewer, these patterns arise by chance
CHECKED_ROWS = 3_000
IN_STEP = 0.98  # a rank correlation from which one column repeats another
ID_NAME = re.compile(r"(^|[\W_])(id|key)$|[a-z]I[dD]$")


def is_identifier(name: Hashable, column: pd.Series | Array, n_rows: int) -> bool:
    """Whether a sample of labels, or of numbers, names rows rather than describes them."""
    present = pd.Series(column).dropna()
    if not isinstance(column, pd.Series) and (present != np.floor(present)).any():
        return False
    if len(present) < FEWEST_ROWS or present.nunique() < 0.95 * len(present):
        return False
    if isinstance(column, pd.Series):
        return True
    nearly_consecutive = present.max() - present.min() < 1.5 * n_rows
    named_as_one = ID_NAME.search(str(name)) or str(name).lower() == "id"
    return bool(nearly_consecutive or named_as_one)


def identifier(name: Hashable) -> Doubt:
    return Doubt(
        "features",
        f"Feature {name!r} looks like an identifier: nearly every row has its own value.",
        "Take it out of features, and give it as id.",
    )


def slips(arms: Arms, encoding: Encoding) -> list[Doubt]:
    """A doubt for an arm that may stand for missing, and for each level spelled in two ways."""
    doubts = []
    for label in arms.labels[1:]:
        text = str(label).lower()
        if text in spelling.PLACEHOLDERS and text != "none":
            message = f"The label {label!r} often means missing, but here it counts as an arm."
            remedy = "Leave those cells empty if their arm is unknown."
            doubts.append(Doubt("labels", message, remedy))
    for feature in encoding.features:
        alike = spelling.look_alikes(feature.levels + feature.pooled)
        if alike:
            message = (
                f"Feature {feature.name!r} has levels that look alike and count as different: "
                f"{listing(alike)}."
            )
            doubts.append(Doubt("labels", message, "Spell them one way if they are the same."))
    return doubts


def heavy_weights(weights: Parts[tuple[Array, Array]], column: Hashable) -> list[Doubt]:
    """A doubt if the weights leave under a tenth of the rows' worth (Kish's effective size).

    Each row's weight is paired with the count of people who have it.
    """
    count, total, squares, largest = weights.sum(_weight_sums)
    if 10 * total**2 >= count * squares:
        return []
    message = (
        f"The weights in {column!r} make {count:,} rows count as {total**2 / squares:,.3g}. The "
        f"largest, {max(largest):g}, is {max(largest) / total:.0%} of their sum."
    )
    return [Doubt("weights", message, "Check that weight for a slip. Intervals are wide for it.")]


def _weight_sums(piece: tuple[Array, Array]) -> tuple[int, float, float, list[float]]:
    weight, count = piece
    return (
        int(count.sum()),
        float(count @ weight),
        float(count @ weight**2),
        [weight.max(initial=0)],
    )


def counts(weights: Parts[Array], column: Hashable) -> list[Doubt]:
    """A doubt if the weights are all whole numbers, and large enough to matter as counts."""
    rows, total, fractions = weights.sum(lambda w: (len(w), w.sum(), np.count_nonzero(w % 1)))
    if fractions or total < 2 * rows:
        return []
    message = (
        f"The weights in {column!r} are all whole numbers. As weights, they leave {rows:,} rows "
        f"and do not make {total:,.0f} people."
    )
    return [Doubt("weights", message, "If each row stands for that many, give it as count.")]


def leaks(sample: Rows, encoding: Encoding) -> list[Doubt]:
    """A doubt for each feature that repeats the response or its time."""
    rows = sample.take(slice(CHECKED_ROWS))
    doubts = []
    for feature, codes in zip(encoding.features, rows.codes.T, strict=True):
        if _repeats_outcome(feature, codes, rows) or _accrues(feature, codes, rows):
            message = (
                f"Feature {feature.name!r} moves in step with the response or its time, so it "
                "was probably recorded after treatment."
            )
            remedy = "Take it out of features, which must all be known before treatment."
            doubts.append(Doubt("features", message, remedy))
    return doubts


def _repeats_outcome(feature: Feature, codes: Array, rows: Rows) -> bool:
    """Whether its being missing, lowest or highest moves in step with it; or a number itself."""
    flags = (codes == 0, codes == 1, codes == feature.size - 1)
    pairs = [(flag, rows.outcome.so_far) for flag in flags]
    if not feature.categorical:
        pairs += [(codes[at], values[at]) for values, at in rows.outcome.traces()]
    return any(abs(_correlation(first, second)) > IN_STEP for first, second in pairs)


def _accrues(feature: Feature, codes: Array, rows: Rows) -> bool:
    """Whether a number grows with the time followed, in silent rows and as much in responders.

    A total of charges does. The day of entry also tells how long silent rows were followed, but
    says far less of when the others responded.
    """
    if feature.categorical or not hasattr(rows.outcome, "event"):
        return False
    event = rows.event
    among_silent = _correlation(codes[~event], rows.time[~event])
    among_responders = _correlation(codes[event], rows.time[event])
    smaller_group = max(min(event.sum(), (~event).sum()), 1)
    beyond_chance = max(0.3, 4 / np.sqrt(smaller_group))
    in_both = min(among_silent, among_responders) > beyond_chance
    return bool(in_both and among_responders > 0.7 * among_silent)


def _correlation(first: Array, second: Array) -> float:
    """Spearman's, or 0 where there is too little to tell."""
    if len(first) < FEWEST_ROWS or first.min() == first.max() or second.min() == second.max():
        return 0.0
    ranks = [x if x.dtype == bool else pd.Series(x).rank() for x in (first, second)]
    return float(np.corrcoef(ranks[0], ranks[1])[0, 1])
