"""Pull-forward: an early gain in a total that is paid back later."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from latelift.inference.checks import Check
from latelift.inference.estimator import whole_means
from latelift.inference.followed import FollowedSource
from latelift.inference.intervals import COLUMNS, Row

SHARES = np.array([0.03, 0.06, 0.1, 0.15, 0.22, 0.3, 0.4, 0.5, 0.65, 0.8, 0.9, 1])
CLEAR = 2.8  # standard errors, for the gain and for its fall, which are the best of several
LEAST_PAID = 0.25  # of the gain


def paybacks(source: FollowedSource, level: float) -> pd.DataFrame:
    """A row for each arm whose gain at `peak_horizon` has clearly shrunk by `horizon`.

    `peak` and `effect` are its effects at those times, and the estimate is what was paid back.
    """
    times, labels = source.reach.at(SHARES), source.cohort.arms.labels
    means, unit = whole_means(source.table(source.estimands(times))), np.eye(len(labels))
    rows: list[Row] = []
    for arm in range(1, len(labels)):
        contrasts = np.kron(np.eye(len(times)), unit[arm] - unit[0])
        effects = [means.combination(contrast, level) for contrast in contrasts]
        gains = [k for k, e in enumerate(effects) if e["estimate"] > CLEAR * e["std_error"]]
        falls = [
            (means.combination(contrasts[k] - contrasts[later], level), k, later)
            for k in gains
            for later in range(k + 1, len(times))
        ]
        if clear := [each for each in falls if each[0]["estimate"] > CLEAR * each[0]["std_error"]]:
            fall, k, later = max(clear, key=lambda each: each[0]["lower"])
            peak, effect = effects[k]["estimate"], effects[later]["estimate"]
            found = {"peak_horizon": times[k], "peak": peak, "horizon": times[later]}
            if fall["estimate"] > LEAST_PAID * peak:
                rows.append({"arm": labels[arm], **found, "effect": effect, **fall})
    names = ["arm", "peak_horizon", "peak", "horizon", "effect", *COLUMNS]
    return pd.DataFrame(rows, columns=names)


def checks(source: FollowedSource) -> Iterator[Check]:
    unit, found = source.cohort.unit, paybacks(source, 0.95)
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
