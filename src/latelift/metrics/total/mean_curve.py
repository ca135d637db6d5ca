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
from latelift.response.life_table import from_here_on
from latelift.types import Array

MOST_ENDS = 200
EARLY = 1 / 3  # of the supported horizon
EVEN_PACE = 0.02  # of the mean pace of events, added so that no stretch is without exposure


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
        clock = cohort.clock
        knots = knots_of(cohort)
        tables = plain_tables(cohort, knots)
        horizon = common_horizon([knots.time(table.supported()) for table in tables])
        turn = float(clock.end(EARLY * horizon))
        end = float(clock.end(horizon))
        longest = knots.time(len(knots.ends) - 1)
        grid = clock.end(np.linspace(0, 1, MOST_ENDS) ** 1.5 * longest)  # finer at first
        ends = np.unique(np.append(grid, [turn, end]))

        total, events, followed = cohort.parts.sum(partial(_counts, clock, ends, len(tables)))
        totals = np.cumsum(total / np.maximum(followed, 1e-300), axis=1)
        pace = events.sum(axis=0) / np.maximum(followed.sum(axis=0), 1e-300)
        return MeanCurve(
            ends=np.append(-1e-9 * ends[-1], ends),
            total=_from_zero(totals),
            exposure=_from_zero(_exposures(pace, ends, turn, end)),
            turn=turn,
            horizon=horizon,
        )

    def at(self, instants: Array) -> tuple[Array, Array]:
        """Each arm's total, and both exposures, with the instants on the last axis."""

        def interpolated(curves: Array) -> Array:
            return np.array([np.interp(instants, self.ends, curve) for curve in curves])

        return interpolated(self.total), interpolated(self.exposure)

    def paid(self, payoff: Callable[[Array], Array] | None) -> "MeanCurve":
        """The curves if what comes at time t counts `payoff(t)` times."""
        if payoff is None:
            return self
        widths = np.diff(self.ends, prepend=self.ends[0])
        worth = payoff(self.ends - widths / 2)

        def counted(curves: Array) -> Array:
            return np.cumsum(worth * np.diff(curves, prepend=0.0), axis=1)

        return replace(self, total=counted(self.total), exposure=counted(self.exposure))


def _exposures(pace: Array, ends: Array, turn: float, end: float) -> Array:
    """(2, n_ends), from the events per person in each cell. `end` is the supported horizon's."""
    relative_width = np.diff(ends, prepend=0.0) / ends[-1] * len(ends)
    steadied = pace + EVEN_PACE * pace.mean() * relative_width + 1e-300
    built_up = np.cumsum(steadied * [ends <= turn, ends > turn], axis=1)
    at_horizon = built_up[:, [np.searchsorted(ends, end)]]
    exposure = built_up / np.maximum(at_horizon, 1e-300)
    if end <= turn:  # there is no late part
        exposure[1] = 0
    return exposure


def _from_zero(curves: Array) -> Array:
    return np.pad(curves, ((0, 0), (1, 0)))


def _counts(clock: Clock, ends: Array, n_arms: int, rows: Rows) -> Array:
    """By arm and cell: the total, the events, and the weight followed, in part where it ends."""
    n_cells = len(ends)

    def cell_of(instants: Array) -> Array:
        return np.searchsorted(ends[:-1], instants * (1 - 1e-12))

    def summed(arm: Array, cell: Array, weight: Array) -> Array:
        place = arm.astype(int) * n_cells + cell
        return np.bincount(place, weight, n_arms * n_cells).reshape(n_arms, n_cells)

    window = clock.end(rows.watched)
    last = cell_of(window)
    widths = np.diff(ends, prepend=0.0)
    share_unseen = ((ends[last] - window) / np.maximum(widths[last], 1e-300)).clip(0, 1)
    reaching = from_here_on(summed(rows.arm, last, rows.weight))
    followed = reaching - summed(rows.arm, last, rows.weight * share_unseen)

    owner, records = rows.outcome.log.flat()
    cell = cell_of(clock.end(records[:, 0]))
    weight = rows.weight[owner]
    total = summed(rows.arm[owner], cell, weight * records[:, 1])
    events = summed(rows.arm[owner], cell, weight)
    return np.array([total, events, followed])
