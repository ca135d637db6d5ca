"""Pull-forward: an early gain in a total that is paid back later."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
import pandas as pd

from latelift.inference.checks import Check
from latelift.inference.estimator import whole_means
from latelift.inference.intervals import COLUMNS, Means, Row
from latelift.inference.source import ScoreSource
from latelift.types import Array

SHARES = np.array([0.03, 0.06, 0.1, 0.15, 0.22, 0.3, 0.4, 0.5, 0.65, 0.8, 0.9, 1])  # of follow-up
CLEAR = 2.8  # standard errors, for the gain and for its fall, which are the best of several
LEAST_PAID = 0.25  # of the gain


def paybacks(source: ScoreSource, level: float) -> pd.DataFrame:
    """A row for each arm whose gain at `peak_horizon` has clearly shrunk by `horizon`.

    `peak` and `effect` are its effects at those times, and the estimate is what was paid back.
    """
    times = source.in_time("payback").at(SHARES)
    means = whole_means(source.for_groups(source.estimands(times)))
    labels = source.cohort.arms.labels
    unit = np.eye(len(labels))
    rows = []
    for arm in range(1, len(labels)):
        contrasts = np.kron(np.eye(len(times)), unit[arm] - unit[0])  # the effect at each time
        found = _clearest_fall(means, contrasts, times, level)
        if found and found["estimate"] > LEAST_PAID * found["peak"]:
            rows.append({"arm": labels[arm], **found})
    return pd.DataFrame(
        rows, columns=["arm", "peak_horizon", "peak", "horizon", "effect", *COLUMNS]
    )


def _clearest_fall(means: Means, contrasts: Array, times: Array, level: float) -> Row | None:
    effects = [means.combination(contrast, level) for contrast in contrasts]
    falls = []
    for early, late in combinations(range(len(times)), 2):
        if not _is_clear(effects[early]):
            continue
        fall = means.combination(contrasts[early] - contrasts[late], level)
        if _is_clear(fall):
            peak = {"peak_horizon": times[early], "peak": effects[early]["estimate"]}
            falls.append(
                {**peak, "horizon": times[late], "effect": effects[late]["estimate"], **fall}
            )
    return max(falls, key=lambda fall: fall["lower"], default=None)


def _is_clear(row: Row) -> bool:
    return bool(row["estimate"] > CLEAR * row["std_error"])


def checks(source: ScoreSource) -> Iterator[Check]:
    unit = source.cohort.unit
    found = paybacks(source, 0.95)
    for row in found.itertuples():
        share = "all" if row.effect <= 0 else f"{row.estimate / row.peak:.0%}"
        message = (
            f"Arm {row.arm!r} pulls events forward: its gain in the {source.measure}, "
            f"{row.peak:+.3g} a person by {row.peak_horizon:g} {unit}, is {row.effect:+.3g} by "
            f"{row.horizon:g} {unit}, so {share} of it is paid back."
        )
        remedy = f"Decide by the {source.measure} at a late horizon, not by an early or first one."
        yield Check.of("pull-forward", True, row.estimate, message, remedy)
    if not len(found):
        message = f"No early gain in the {source.measure} is clearly paid back later."
        yield Check.of("pull-forward", False, np.nan, message, "")
