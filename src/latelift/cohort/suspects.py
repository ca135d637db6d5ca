"""Columns that can be read but look wrong: identifiers, leaks of the response, slips in labels."""

import re
from collections.abc import Hashable

import numpy as np
import pandas as pd

from latelift.arrays import Array
from latelift.cohort import spelling
from latelift.cohort.arms import Arms
from latelift.cohort.encoding import Encoding
from latelift.cohort.rows import Rows
from latelift.errors import Doubt, listing

FEWEST_ROWS = 30  # with fewer, these patterns arise by chance
CHECKED_ROWS = 3_000


def is_identifier(name: Hashable, column: pd.Series | Array, n_rows: int) -> bool:
    """Whether a sample of labels, or of numbers, names rows rather than describes them."""
    present = pd.Series(column).dropna()
    if len(present) < FEWEST_ROWS or present.nunique() < 0.95 * len(present):
        return False
    if isinstance(column, pd.Series):
        return True
    counted = present.max() - present.min() < 1.5 * n_rows
    named = re.search(r"(^|[\W_])(id|key)$|[a-z]I[dD]$", str(name)) or str(name).lower() == "id"
    return bool((present % 1 == 0).all() and (counted or named))


def identifier(name: Hashable) -> Doubt:
    return Doubt(
        "features",
        f"Feature {name!r} looks like an identifier: nearly every row has its own value.",
        "Take it out of features, and give it as id.",
    )


def slips(arms: Arms, encoding: Encoding) -> list[Doubt]:
    """A doubt for an arm that may stand for missing, and for each level spelled in two ways."""
    doubts = [
        Doubt(
            "labels",
            f"The label {label!r} often means missing, but here it counts as an arm.",
            "Leave those cells empty if their arm is unknown.",
        )
        for label in arms.labels[1:]
        if str(label).lower() in spelling.PLACEHOLDERS and str(label).lower() != "none"
    ]
    return doubts + [
        Doubt(
            "labels",
            f"Feature {feature.name!r} has levels that look alike and count as different: "
            f"{listing(alike)}.",
            "Spell them one way if they are the same.",
        )
        for feature in encoding.features
        if (alike := spelling.look_alikes(feature.levels + feature.pooled))
    ]


def leaks(sample: Rows, encoding: Encoding) -> list[Doubt]:
    """A doubt for each feature that repeats the response or its time."""
    rows = sample.take(slice(CHECKED_ROWS))
    doubts = []
    for feature, codes in zip(encoding.features, rows.codes.T, strict=True):
        timed = not feature.categorical and (
            _in_step(codes, rows.time) or _in_step(codes[rows.event], rows.time[rows.event])
        )
        flagged = (codes == 0, codes == 1, codes == feature.size - 1)
        if timed or any(_in_step(flag, rows.event) for flag in flagged):
            doubts.append(
                Doubt(
                    "features",
                    f"Feature {feature.name!r} moves in step with the response or its time, so it "
                    "was probably recorded after treatment.",
                    "Take it out of features, which must all be known before treatment.",
                )
            )
    return doubts


def _in_step(first: Array, second: Array) -> bool:
    if len(first) < FEWEST_ROWS or first.min() == first.max() or second.min() == second.max():
        return False
    ranks = [x if x.dtype == bool else pd.Series(x).rank() for x in (first, second)]
    return bool(abs(np.corrcoef(ranks[0], ranks[1])[0, 1]) > 0.98)
