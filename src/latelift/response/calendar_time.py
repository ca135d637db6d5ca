"""What changes with the date: the split between arms, the people who enter, and the hazard."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtrc, chdtri, xlogy

from latelift.cohort import Cohort
from latelift.cohort.encoding import Encoding, Feature
from latelift.cohort.rows import Rows
from latelift.response.date_bins import bin_edges, bin_of
from latelift.response.hazard_changes import Span, changes_of_hazard
from latelift.types import Array

MOST_PERIODS = 8  # of entry, that the outcome model tells apart
CHANCE = 1e-3  # of finding a change where there is none
LEAST_SHARE = 1e-6  # stands for an arm that was not given at all
LEAST_TOGETHER = 0.05  # of the smaller side: with less entering beside the other, arms are apart
SHORTEST_PAUSE = 30  # in bins


@dataclass(frozen=True, eq=False)
class Periods:
    """Periods of entry, parted at `cuts`, with each one's share of the cohort.

    The outcome model takes the period as a last feature, and averages over it when it predicts.
    """

    cuts: Array
    shares: Array

    def widened(self, encoding: Encoding) -> Encoding:
        """The encoding, with the period as a last feature. Its code 0, for missing, is unused."""
        n_periods = len(self.shares)
        levels = tuple(str(period) for period in range(n_periods))
        shares = np.append(0.0, self.shares)
        values = np.append(np.nan, np.arange(n_periods))
        period = Feature("(time of entry)", True, shares, values, np.zeros(0), levels)
        return Encoding([*encoding.features, period])

    def codes(self, codes: Array, entry: Array) -> Array:
        period = np.searchsorted(self.cuts, entry, "right") + 1
        return np.column_stack([codes, period.astype(np.uint8)])

    def coded(self, rows: Rows) -> Rows:
        return replace(rows, codes=self.codes(rows.codes, rows.outcome.entry))


@dataclass(frozen=True, eq=False)
class Split:
    """The arms' `shares` (n_periods, n_arms) between `cuts`, and `overall`."""

    cuts: Array
    shares: Array
    overall: Array

    def of_rows(self, rows: Rows) -> Array:
        """(n, n_arms)."""
        if not len(self.cuts):
            return np.broadcast_to(self.overall, (len(rows), len(self.overall)))
        return self.shares[np.searchsorted(self.cuts, rows.outcome.entry, "right")]

    def balancing(self, rows: Rows) -> Array:
        """The weight that gives every arm the whole cohort's times of entry."""
        if not len(self.cuts):
            return np.ones(1)
        share_at_entry = rows.in_own_arm(self.of_rows(rows))
        return self.overall[rows.arm] / share_at_entry


@dataclass(frozen=True, eq=False)
class Calendar:
    """`drift` is of those who entered in a span, and `shocks` of everyone waiting during one.

    Entry `resumed` after a pause that took most of the time, as when two campaigns are stacked.
    Where the arms never ran at the same time they are `apart`, and the date cannot be allowed for.
    """

    split: Split
    periods: Periods | None = None
    drift: Sequence[Span] = ()
    shocks: Sequence[Span] = ()
    resumed: Sequence[float] = ()
    apart: bool = False
    edges: Array | None = None

    @staticmethod
    def of(cohort: Cohort) -> "Calendar":
        arm_weights = cohort.summary["weight"].to_numpy()
        overall = arm_weights / arm_weights.sum()
        steady = Split(cuts=np.zeros(0), shares=overall[None], overall=overall)
        # With delayed entry, the date of the start mostly says how late a row came into view.
        if cohort.roles.start is None or cohort.arms.continuous or cohort.roles.entry is not None:
            return Calendar(steady)

        edges = bin_edges(cohort)
        counts, weights = _entrants(cohort, edges)
        starts = change_points(counts)
        totals = np.add.reduceat(weights, starts)  # (n_periods, n_arms)
        if len(starts) > 1 and _ran_apart(totals, control_share=overall[0]):
            return Calendar(steady, apart=True)
        shares = np.maximum(totals / totals.sum(axis=1, keepdims=True), LEAST_SHARE)

        entering = weights.sum(axis=1)
        drift, shocks = changes_of_hazard(cohort, edges)
        resumed = _resumptions(edges, entering)
        changes = list(resumed)
        for span in drift:
            changes += [span.start, span.end]
        return Calendar(
            split=Split(cuts=edges[starts[1:]], shares=shares, overall=overall),
            periods=_periods(edges, entering, starts, changes),
            drift=drift,
            shocks=shocks,
            resumed=resumed,
            edges=edges,
        )


def _ran_apart(totals: Array, control_share: float) -> bool:
    """Whether the control and the other arms hardly ever entered in the same period."""
    together = np.minimum(totals[:, 0], totals[:, 1:].sum(axis=1)).sum()
    smaller_side = totals.sum() * min(control_share, 1 - control_share)
    return bool(together < LEAST_TOGETHER * smaller_side)


def _resumptions(edges: Array, entering: Array) -> list[float]:
    """When entry resumed after a pause that took more than half of its time."""
    filled = np.flatnonzero(entering)
    after_pause = np.diff(filled) > max(np.ptp(filled) / 2, SHORTEST_PAUSE)
    return edges[filled[1:][after_pause]].tolist()


def _periods(edges: Array, entering: Array, starts: Array, changes: list[float]) -> Periods | None:
    """Periods that begin at the bins `starts` and at the instants `changes`; None for just one."""
    changed = np.searchsorted(edges, changes)
    firsts = np.union1d(starts, changed[changed < len(entering)]).astype(int)
    firsts = _sizeable(firsts, entering)
    if len(firsts) == 1:
        return None
    shares = np.add.reduceat(entering, firsts) / entering.sum()
    return Periods(cuts=edges[firsts[1:]], shares=shares)


def _entrants(cohort: Cohort, edges: Array) -> tuple[Array, Array]:
    """(n_bins, n_arms): the independent assignments, and the weight, that enter in each bin."""
    n_bins = len(edges) - 1
    n_arms = len(cohort.arms)

    def counted(rows: Rows) -> tuple[Array, Array]:
        cell = bin_of(edges, rows.outcome.entry) * n_arms + rows.arm
        counts = np.bincount(cell, rows.count, n_bins * n_arms).astype(float)
        weights = np.bincount(cell, rows.weight, n_bins * n_arms).astype(float)
        return counts.reshape(n_bins, n_arms), weights.reshape(n_bins, n_arms)

    counts, weights = cohort.parts.sum(counted)
    return counts * cohort.assigned_share, weights


def change_points(counts: Array) -> Array:
    """The first bin of each period in which the arms' shares of `counts` (n_bins, n_arms) hold.

    If shares still vary from bin to bin, as when they follow the weekday, each bin is a period.
    """
    filled = np.flatnonzero(counts.sum(axis=1) > 0)
    counts = counts[filled]
    starts = _partitioned(counts)
    if _varies_within(counts, starts):
        starts = np.arange(len(counts))
    return np.append(0, filled[starts[1:]])


def _partitioned(counts: Array) -> Array:
    """The first bin of each period, by optimal partitioning (Jackson et al., 2005)."""
    n_bins, n_arms = counts.shape
    before = np.vstack([np.zeros(n_arms), np.cumsum(counts, axis=0)])
    penalty = chdtri(n_arms - 1, CHANCE / np.sqrt(n_bins)) / 2
    # For the bins up to each end: the best penalised log likelihood, and the starts that give it.
    best = np.zeros(n_bins + 1)
    starts: list[list[int]] = [[]]
    for end in range(1, n_bins + 1):
        last_period = before[end] - before[:end]  # (end, n_arms), by where it starts
        shares = last_period / last_period.sum(axis=1, keepdims=True)
        value = best[:end] + xlogy(last_period, shares).sum(axis=1) - penalty
        start = int(np.argmax(value))
        best[end] = value[start]
        starts.append([*starts[start], start])
    return np.array(starts[-1])


def _varies_within(counts: Array, starts: Array) -> bool:
    """Whether Pearson's test rejects that the shares hold within each period."""
    lengths = np.diff(starts, append=len(counts))
    period_totals = np.repeat(np.add.reduceat(counts, starts), lengths, axis=0)
    share_of_period = counts.sum(axis=1) / period_totals.sum(axis=1)
    expected = period_totals * share_of_period[:, None]
    ample = expected >= 5
    free_cells = np.maximum(ample.sum(axis=1) - 1, 0).sum()
    dof = free_cells - (counts.shape[1] - 1) * len(starts)
    chi_square = ((counts - expected)[ample] ** 2 / expected[ample]).sum()
    return bool(dof > 0 and chdtrc(dof, chi_square) < CHANCE)


def _sizeable(starts: Array, weights: Array) -> Array:
    """At most `MOST_PERIODS` of these first bins. The smallest periods join the one before."""
    while len(starts) > 1:
        sizes = np.add.reduceat(weights, starts)
        if len(starts) <= MOST_PERIODS and sizes.min() > 0:
            break
        starts = np.delete(starts, max(int(np.argmin(sizes)), 1))
    return starts
