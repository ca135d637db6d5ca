"""Responses that lie between two visits: their counts, and the hazards that fit them best.

Only the innermost stretches, from someone's last negative visit to the next positive one of anyone,
can hold any hazard (Turnbull, 1976). Each arm's is a multiple of the first's (Finkelstein, 1986).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.optimize import minimize

from latelift.cohort.rows import Rows
from latelift.cohort.splines import spread_points
from latelift.types import Array

MOST_EDGES = 1_024
EXACT = 1e-6  # of a time that is known exactly: the length of the stretch that stands for it
CERTAIN = 30.0  # the hazard of a stretch in which everyone left responds
ENDLESS = 12.0  # a log hazard ratio that the likelihood would only raise further
FIRST_ROUNDS = 20  # of EM, before the solver
PLACE = ["arm", "low", "high"]


@dataclass(frozen=True, eq=False)
class Grid:
    """Ascending times of visits, from 0. Of very many, each counts at the nearest that is kept."""

    edges: Array

    @staticmethod
    def of(rows: Rows) -> "Grid":
        lower, upper = _ends(rows)
        times = np.append(lower, upper[rows.event])
        return Grid(np.union1d([0.0, times.max()], spread_points(times, MOST_EDGES)))

    def places(self, rows: Rows) -> pd.DataFrame:
        """Each row's `arm`, and the edges `low` and `high` between which it responds. A silent
        row's `high` is past the last."""
        middles = (self.edges[1:] + self.edges[:-1]) / 2
        low, high = (np.searchsorted(middles, end) for end in _ends(rows))
        high = np.where(rows.event, high.clip(1), len(self.edges))
        return pd.DataFrame({"arm": rows.arm, "low": np.minimum(low, high - 1), "high": high})

    def counts(self, rows: Rows, weight: Array) -> pd.Series:
        return self.places(rows).assign(weight=weight).groupby(PLACE)["weight"].sum()


def _ends(rows: Rows) -> tuple[Array, Array]:
    outcome = rows.outcome
    upper = np.maximum(outcome.found, 1e-9)
    latest = np.where(rows.event, upper * (1 - EXACT), np.inf)
    return np.minimum(outcome.known_silent, latest), upper


@dataclass(frozen=True, eq=False)
class Brackets:
    """A line for each `arm` and pair of edges, with its `weight`. Arms are numbered from 0, and a
    line is silent if its `high` is `never`."""

    arm: Array
    low: Array
    high: Array
    weight: Array
    never: int

    @staticmethod
    def of(counts: pd.Series, arms: list[int], grid: Grid) -> "Brackets":
        """Of these arms, in this order, from the sum of `Grid.counts`."""
        lines = counts[counts > 0].reset_index()
        lines = lines[lines["arm"].isin(arms)]
        arm = pd.Index(arms).get_indexer(lines["arm"])
        low, high, weight = (lines[name].to_numpy() for name in ("low", "high", "weight"))
        return Brackets(arm, low, high, weight, len(grid.edges))

    @cached_property
    def event(self) -> Array:
        return self.high < self.never

    @cached_property
    def stretches(self) -> tuple[Array, Array]:
        """The edges at which the innermost stretches open and close. The last may never close."""
        lows = np.unique(self.low)
        highs = np.unique(self.high)
        closes, last = np.unique(highs[np.searchsorted(highs, lows, "right")][::-1], True)
        return lows[::-1][last], closes

    @property
    def n_closed(self) -> int:
        return int(np.count_nonzero(self.stretches[1] < self.never))

    @cached_property
    def spans(self) -> tuple[Array, Array]:
        """For each line, the closed stretches that it outlasted, and those until it responded."""
        closes = self.stretches[1][: self.n_closed]
        outlasted = np.searchsorted(closes, self.low, "right")
        return outlasted, np.where(
            self.event, np.searchsorted(closes, self.high, "right"), outlasted
        )

    def fitted(self, n_arms: int) -> tuple[Array, Array]:
        """The hazard in each closed stretch, and the log ratios of the first `n_arms` arms. Other
        arms are as the first."""
        size = self.n_closed
        hazards = np.full(size, 1 / max(size, 1))
        log_ratios = np.zeros(max(n_arms, self.arm.max(initial=0) + 1))
        if not size:
            return hazards, log_ratios
        for _ in range(FIRST_ROUNDS):
            _, gained, exposed, _ = self._terms(hazards, log_ratios)
            inside = self._spread(self.weight, *self.spans)
            hazards = hazards * (gained + inside) / (exposed + inside)
        scale = np.append(np.sqrt(hazards / (exposed + inside)), np.ones(n_arms - 1))
        scale[size:] /= np.sqrt(self.weight @ self.event / n_arms)

        def loss(scaled: Array) -> tuple[float, Array]:
            hazards, log_ratios[1:n_arms] = np.split(scaled * scale, [size])
            value, gained, exposed, by_arm = self._terms(hazards, log_ratios)
            return -value, -scale * np.append(gained - exposed, by_arm[1:n_arms])

        limits = np.array([(0, CERTAIN)] * size + [(-ENDLESS, ENDLESS)] * (n_arms - 1))
        start = np.append(hazards, np.zeros(n_arms - 1))
        found = minimize(
            loss,
            start / scale,
            jac=True,
            method="L-BFGS-B",
            bounds=limits / scale[:, None],
            options={"ftol": 1e-13, "gtol": 1e-5, "maxiter": 2_000},
        )
        hazards, log_ratios[1:n_arms] = np.split(found.x * scale, [size])
        return hazards, log_ratios

    def _terms(self, hazards: Array, log_ratios: Array) -> tuple[float, Array, Array, Array]:
        """The log likelihood; its slope by the hazards, as what responses gain and what silence
        loses; and its slope by the log ratios."""
        outlasted, reached = self.spans
        ratio = np.exp(log_ratios)[self.arm]
        by_then = np.append(0.0, np.cumsum(hazards))
        before = ratio * by_then[outlasted]
        within = np.clip(ratio * (by_then[reached] - by_then[outlasted]) + 1e-10, 1e-10, 500)
        value = self.weight @ (self.event * np.log(-np.expm1(-within)) - before)
        odds = self.weight * self.event / np.expm1(within)
        gained = self._spread(odds * ratio, outlasted, reached)
        exposed = self._spread(self.weight * ratio, 0 * outlasted, outlasted)
        by_arm = np.bincount(self.arm, odds * within - self.weight * before, len(log_ratios))
        return float(value), gained, exposed, by_arm

    def _spread(self, amount: Array, first: Array, end: Array) -> Array:
        """For each closed stretch, the sum of the amounts of the lines that span it."""
        size = self.n_closed + 1
        changes = np.bincount(first, amount, size) - np.bincount(end, amount, size)
        return np.cumsum(changes)[:-1].clip(0)
