"""How far the assumptions that no data can check would have to fail to change the answer."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from latelift.errors import InputError
from latelift.inference.intervals import Means, Row
from latelift.types import Array

RISK_PER_SD = 0.91  # the log risk ratio for one standard deviation (VanderWeele and Ding, 2017)


def confounding(lift: pd.DataFrame) -> pd.DataFrame:
    """E-values (VanderWeele and Ding, 2017) for a table of relative lifts.

    A hidden confounder must raise both the chance of the arm and the chance of responding by at
    least `e_value` times to erase the effect, and by `e_value_interval` times to bring zero into
    its interval.
    """
    ratio = 1 + lift["estimate"]
    nearest = np.clip(1.0, 1 + lift["lower"], 1 + lift["upper"])
    kept = [name for name in ("arm", "horizon", "verdict", "note") if name in lift]
    return lift[kept].assign(
        rate_ratio=ratio, e_value=_e_value(ratio), e_value_interval=_e_value(nearest)
    )


def as_lift(effects: pd.DataFrame, deviation: float) -> pd.DataFrame:
    """Differences in means as the lifts in risk that they come to, wherever zero lies."""
    ends = ["estimate", "lower", "upper"]
    return effects.assign(**{end: np.expm1(RISK_PER_SD * effects[end] / deviation) for end in ends})


def principal_strata(
    delays: Means, always: Array, ratios: Sequence[float], defiers: Sequence[float], level: float
) -> Iterator[Row]:
    """The delay effect if those who respond under one arm only are unlike the rest.

    `delays` are the reference's and the arm's means, and `always` the share of each one's
    responders who would respond under both if the treatment moved people one way only. Those who
    respond under one arm only take `ratio` times as long. A share `defiers` of that overlap is not
    real, as people are moved both ways.
    """
    if min(ratios) <= 0 or not 0 <= min(defiers) <= max(defiers) < 1:
        raise InputError("ratios must be positive, and defiers must be from 0 up to, but not, 1.")
    for share in defiers:
        for ratio in ratios:
            both = np.minimum(always, 1) * (1 - share)
            weights = np.array([-1, 1]) / (both + (1 - both) * ratio)
            yield {"ratio": ratio, "defiers": share, **delays.combination(weights, level)}


def _e_value(ratio: pd.Series) -> pd.Series:
    with np.errstate(divide="ignore"):
        strength = np.maximum(ratio, 1 / ratio).where(ratio >= 0)
    return strength + np.sqrt(strength * (strength - 1))
