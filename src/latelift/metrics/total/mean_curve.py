"""Each arm's mean total over time (Nelson, 1972; Lawless and Nadeau, 1995), and how people differ.

A person's expected total by t is their arm's, plus an early and a late departure from it. Each
departure builds up as the cohort's events do within its part of the time.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from latelift.cohort import Cohort
from latelift.cohort.clock import Clock
from latelift.cohort.rows import Rows
from latelift.response.cohort_tables import knots_of, plain_tables
from latelift.response.follow_up import common_horizon
from latelift.types import Array

MOST_ENDS = 200
EARLY = 1 / 3  # of the supported horizon


@dataclass(frozen=True, eq=False)
class MeanCurve:
    """At ascending `ends`: each arm's `total`, and the `exposure` (2, n_ends) to each departure.

    Exposures reach 1 at the `turn` from early to late, and at the supported `horizon`.
    """

    ends: Array
    total: Array
    exposure: Array
    turn: float
    horizon: float

    @staticmethod
    def of(cohort: Cohort) -> "MeanCurve":
        clock, knots = cohort.clock, knots_of(cohort)
        tables = plain_tables(cohort, knots)
        horizon = common_horizon([knots.time(table.supported()) for table in tables])
        turn, end = float(clock.end(EARLY * horizon)), float(clock.end(horizon))
        grid = clock.end(np.linspace(0, 1, MOST_ENDS) ** 1.5 * knots.time(len(knots.ends) - 1))
        ends = np.unique(np.append(grid, [turn, end]))
        total, events, followed = cohort.parts.sum(partial(_counts, clock, ends, len(tables)))
        pace = events.sum(axis=0) / np.maximum(followed.sum(axis=0), 1e-300)
        pace += 0.02 * pace.mean() * np.diff(ends, prepend=0.0) / ends[-1] * len(ends) + 1e-300
        parts = np.cumsum(pace * [ends <= turn, ends > turn], axis=1)
        exposure = parts / np.maximum(parts[:, [np.searchsorted(ends, end)]], 1e-300)
        exposure[1] *= end > turn
        totals = np.cumsum(total / np.maximum(followed, 1e-300), axis=1)
        totals, exposure = (np.pad(x, ((0, 0), (1, 0))) for x in (totals, exposure))
        return MeanCurve(np.append(-1e-9 * ends[-1], ends), totals, exposure, turn, horizon)

    def at(self, instants: Array) -> tuple[Array, Array]:
        """Each arm's total, and both exposures, with the instants on the last axis."""
        total, exposure = (
            np.array([np.interp(instants, self.ends, curve) for curve in curves])
            for curves in (self.total, self.exposure)
        )
        return total, exposure

    def paid(self, payoff: Callable[[Array], Array] | None) -> "MeanCurve":
        """The curves if what comes at time t counts `payoff(t)` times."""
        if payoff is None:
            return self
        worth = payoff(self.ends - np.diff(self.ends, prepend=self.ends[0]) / 2)
        total, exposure = (
            np.cumsum(worth * np.diff(curves, prepend=0.0), axis=1)
            for curves in (self.total, self.exposure)
        )
        return replace(self, total=total, exposure=exposure)


def _counts(clock: Clock, ends: Array, n_arms: int, rows: Rows) -> Array:
    """By arm and cell: the total, the events, and the weight followed, in part where it ends."""
    size, window = len(ends), clock.end(rows.time)
    owner, records = rows.outcome.log.flat()

    def cell(instants: Array) -> Array:
        return np.searchsorted(ends[:-1], instants * (1 - 1e-12))

    def summed(arm: Array, place: Array, weight: Array) -> Array:
        return np.bincount(arm.astype(int) * size + place, weight, n_arms * size).reshape(-1, size)

    last, starts = cell(window), np.append(0.0, ends[:-1])
    unseen = ((ends[last] - window) / np.maximum((ends - starts)[last], 1e-300)).clip(0, 1)
    followed = np.cumsum(summed(rows.arm, last, rows.weight)[:, ::-1], axis=1)[:, ::-1]
    place, weight = cell(clock.end(records[:, 0])), rows.weight[owner]
    total, events = (summed(rows.arm[owner], place, weight * x) for x in (records[:, 1], 1.0))
    return np.array([total, events, followed - summed(rows.arm, last, rows.weight * unseen)])
