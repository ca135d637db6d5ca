"""Responses that reach the table some time after they happen.

A response at age u with lag l is seen if u + l is within the row's window of follow-up. So each row
is censored at its window less its own lag. A silent row's lag is unknown, and is drawn from its
distribution given that silence, by the row's hash. The rest of the package then sees ordinary
censoring.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from latelift.cohort.first_response import ROUNDING, DatedResponse
from latelift.cohort.outcome import Outcome
from latelift.cohort.roles import Roles
from latelift.cohort.rows import Rows
from latelift.cohort.timestamps import elapsed, instants
from latelift.tables.faults import Inspection
from latelift.types import Array

N_LAGS = 60  # equally likely ones stand for the distribution
LAG_SEED = 2**41


@dataclass(frozen=True)
class ReportedResponse(DatedResponse):
    """`window` is the time from the start to the cut-off. Only responders have a `lag`."""

    window: Array
    lag: Array

    draws_per_fold: ClassVar[int] = 12

    @classmethod
    def read(cls, frame: pd.DataFrame, roles: Roles, check: Inspection) -> "ReportedResponse":
        dated = DatedResponse.read(frame, roles, check)
        start, response, cutoff, reported = instants(frame, roles)
        check.flag(
            (dated.event & ~(reported >= response.dt.normalize())).to_numpy(),
            f"Column {roles.reported!r} is empty or before {roles.response!r}",
            "Give each response the time at which it reached the table.",
        )
        window = elapsed(start, cutoff, roles.unit)
        lag = elapsed(response, reported, roles.unit)
        event = dated.event & (reported <= cutoff).to_numpy()
        return cls(np.where(event, dated.time, window), event, dated.entry, window, lag.clip(0))

    def until(self, window: Array) -> Self:
        window = np.minimum(window, self.window)
        event = self.event & (self.time + self.lag <= window + ROUNDING)
        return replace(self, time=np.where(event, self.time, window), event=event, window=window)

    @classmethod
    def completion(cls, sample: Rows) -> Callable[[Rows], Outcome]:
        responders = sample.take(sample.event)
        seen = responders.outcome
        lags = _lag_quantiles(seen.lag, seen.window - seen.time, responders.weight)
        arms = range(sample.arm.max(initial=0) + 1)
        curves = [_responded(sample.take(sample.arm == arm), lags) for arm in arms]
        return partial(_censored, lags, curves)


def _lag_quantiles(lag: Array, longest: Array, weight: Array) -> Array:
    """A long lag is seen only for an old response, so this is the product limit in reverse time
    (Lagakos, Barraj and De Gruttola, 1988)."""
    if not len(lag):
        return np.zeros(N_LAGS)
    distinct, place = np.unique(lag, return_inverse=True)
    counts = np.bincount(place, weight)
    unable = np.bincount(np.searchsorted(distinct, longest + 1e-9), weight, len(distinct) + 1)
    at_risk = np.maximum(np.cumsum(counts - unable[:-1]), counts + 1e-300)
    at_most = np.append(np.cumprod((1 - counts / at_risk)[:0:-1])[::-1], 1.0)
    return distinct[np.searchsorted(at_most, (np.arange(N_LAGS) + 0.5) / N_LAGS)]


def _responded(rows: Rows, lags: Array) -> tuple[Array, Array]:
    """Ages, and the share of an arm that responds by each, unreported responses included."""
    order = np.argsort(rows.time[rows.event])
    ages = rows.time[rows.event][order]
    by_window = np.argsort(rows.outcome.window)
    windows = rows.outcome.window[by_window]
    followed = np.append(np.cumsum(rows.weight[by_window][::-1])[::-1], 0.0)
    able = np.mean([followed[np.searchsorted(windows, ages + lag - 1e-9)] for lag in lags], axis=0)
    one_row = rows.weight.mean() if len(rows) else 1
    steps = rows.weight[rows.event][order] / np.maximum(able, one_row)
    return ages, np.minimum(np.cumsum(np.append(0.0, steps)), 0.999)


def _censored(lags: Array, curves: list[tuple[Array, Array]], rows: Rows) -> DatedResponse:
    time = rows.time.copy()
    draw = rows.draws(LAG_SEED)
    for arm, (ages, responded) in enumerate(curves):
        silent = np.flatnonzero((rows.arm == arm) & ~rows.event)
        ends = rows.outcome.window[silent, None] - lags  # (n_silent, N_LAGS)
        odds = np.cumsum(1 - responded[np.searchsorted(ages, ends + 1e-9)], axis=1)
        drawn = np.sum(odds[:, :-1] < draw[silent, None] * odds[:, -1:], axis=1)
        time[silent] = ends[np.arange(len(silent)), drawn]
    return DatedResponse(time, rows.event, rows.outcome.entry)
