"""When half of each arm has responded, and how many are still at risk."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import ndtri

from latelift.cohort import Cohort
from latelift.cohort.first_response import ROUNDING
from latelift.cohort.rows import Rows
from latelift.inference.estimator import whole_means
from latelift.inference.followed import FollowedSource
from latelift.inference.intervals import Row
from latelift.response.life_table import LifeTable, from_here_on, share
from latelift.types import Array

HALF = 0.5
TIE = 1e-9  # a curve this near to a half is at it


def kaplan_meier(table: LifeTable, level: float) -> Row:
    """Limits are where the curve's own cross a half (Brookmeyer and Crowley, 1982). Those are
    Greenwood's, on the log scale."""
    times = np.array([table.knots.time(knot) for knot in range(len(table.silent))])
    staying = table.at_risk - table.responses
    greenwood = np.cumsum(share(table.responses, table.at_risk) / np.maximum(staying, TIE))
    reach = ndtri(0.5 + level / 2) * np.sqrt(greenwood)
    known = (table.at_risk > TIE) & (table.silent > TIE)  # at 0, the log scale has no limits
    lower = _crossing(times[known], table.silent[known] * np.exp(-reach[known]))
    upper = _crossing(times[known], table.silent[known] * np.exp(reach[known]))
    estimate = _crossing(times, table.silent)
    last = times[table.at_risk > TIE].max()
    return _row(estimate, min(lower, estimate), upper, last)


def _crossing(times: Array, curve: Array) -> float:
    """Where a curve falls to a half: the middle of any stretch that it spends there."""
    reached = times[curve <= HALF + TIE]
    passed = times[curve < HALF - TIE]
    if not len(reached):
        return np.inf
    return float((reached[0] + passed[0]) / 2 if len(passed) else reached[0])


def doubly_robust(source: FollowedSource, level: float) -> list[Row]:
    """The same from the arms' `rates` and their limits, up to the supported horizon."""
    knots = source.censoring.knots
    times = np.array([knots.time(knot) for knot in range(len(knots.ends))])
    times = times[times <= source.reach.supported + ROUNDING]
    n_arms = len(source.arms)

    def reached(places: Array) -> Array:
        """(n_arms, 3): whether the rate, its upper and its lower limit are a half by then."""
        distinct, column = np.unique(places, return_inverse=True)
        means = whole_means(source.table(source.estimands(times[distinct])))
        found = np.empty(places.shape, bool)
        for (arm, end), k in np.ndenumerate(column.reshape(places.shape)):
            rate = means.columns(slice(k * n_arms, (k + 1) * n_arms)).level(arm, level)
            found[arm, end] = rate[("estimate", "upper", "lower")[end]] >= HALF - TIE
        return found

    crossings = np.append(times, np.inf)[_bisected(reached, (n_arms, 3), len(times))]
    return [
        _row(estimate, min(lower, estimate), max(upper, estimate), times[-1])
        for estimate, lower, upper in crossings
    ]


def _bisected(holds: Callable[[Array], Array], shape: tuple[int, int], count: int) -> Array:
    """For several conditions at once, the first of `count` places from which each holds."""
    high = np.full(shape, count - 1)
    ever = holds(high)
    low = np.where(ever, 0, high)
    while (low < high).any():
        middle = (low + high) // 2
        there = holds(middle) | (low == high)
        low = np.where(there, low, middle + 1)
        high = np.where(there, middle, high)
    return np.where(ever, high, count)


def _row(estimate: float, lower: float, upper: float, last: float) -> Row:
    """What is not reached by the `last` time lies somewhere after it."""
    limits = {"lower": float(min(lower, last)), "upper": float(upper)}
    if np.isfinite(estimate):
        return {"estimate": float(estimate)} | limits
    return {"estimate": np.nan} | limits | {"note": f"It is not reached by {last:g}."}


def at_risk(cohort: Cohort, times: Array) -> pd.DataFrame:
    counts = cohort.parts.sum(partial(_at_risk, times, len(cohort.arms)))
    arms = np.repeat(np.array(cohort.arms.labels, object), len(times)).tolist()
    horizons = np.tile(times, len(cohort.arms))
    return pd.DataFrame({"arm": arms, "horizon": horizons, "at_risk": counts.ravel().astype(int)})


def _at_risk(times: Array, n_arms: int, rows: Rows) -> Array:
    """(n_arms, len(times))."""
    ascending = np.sort(times)
    shape = (n_arms, len(times) + 1)
    n_reached = np.searchsorted(ascending, rows.outcome.recorded + ROUNDING, "right")
    cells = np.ravel_multi_index((rows.arm, n_reached), shape)
    leaving = np.bincount(cells, rows.count, np.prod(shape)).reshape(shape)
    if rows.entered is not None:
        n_before = np.searchsorted(ascending, rows.entered + ROUNDING, "right") * (rows.entered > 0)
        cells = np.ravel_multi_index((rows.arm, n_before), shape)
        leaving -= np.bincount(cells, rows.count, np.prod(shape)).reshape(shape)
    return from_here_on(leaving)[:, np.searchsorted(ascending, times) + 1]


def round_times(last: float) -> Array:
    """From 0 to `last`, in from 9 to 90 steps of a power of ten. An axis has its ticks there."""
    if not last > 0:
        return np.zeros(1)
    step = 10 ** np.floor(np.log10(last / 9))
    return np.round(np.arange(last // step + 1) * step, 12)
