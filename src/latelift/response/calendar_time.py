"""What changes with the date: the split between arms, the people who enter, and the hazard."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, chdtri, xlogy

from latelift.cohort import Cohort
from latelift.cohort.encoding import Encoding, Feature
from latelift.cohort.roles import SECONDS
from latelift.cohort.rows import Rows
from latelift.types import Array

MOST_BINS, MOST_PERIODS = 400, 8
CHANCE = 1e-3  # of finding a change where there is none
LEAST_RATIO = 1.2  # of hazards: a smaller change is real in any large table, and hardly matters
LEAST_SHARE = 1e-6  # stands for an arm that was not given at all


class Span(NamedTuple):
    """From one instant up to another, in seconds since 1970, the hazard is `ratio` times usual."""

    start: float
    end: float
    ratio: float


@dataclass(frozen=True, eq=False)
class Periods:
    """Periods of entry, parted at `cuts`, with each one's share of the cohort.

    The outcome model takes the period as a last feature, and averages over it when it predicts.
    """

    cuts: Array
    shares: Array

    def widened(self, encoding: Encoding) -> Encoding:
        levels = tuple(map(str, range(len(self.shares))))
        shares, values = np.append(0.0, self.shares), np.append(np.nan, np.arange(len(levels)))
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
        return (
            self.overall[rows.arm] / rows.in_own_arm(self.of_rows(rows))
            if len(self.cuts)
            else np.ones(1)
        )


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
        overall = cohort.summary["weight"].to_numpy() / cohort.summary["weight"].sum()
        steady = Split(np.zeros(0), overall[None], overall)
        if cohort.roles.start is None or cohort.arms.continuous:
            return Calendar(steady)
        edges = _edges(cohort)
        counts, weights = _entrants(cohort, edges)
        starts = change_points(counts)
        totals = np.add.reduceat(weights, starts)
        shares = np.maximum(totals / totals.sum(axis=1, keepdims=True), LEAST_SHARE)
        together = np.minimum(totals[:, 0], totals[:, 1:].sum(axis=1)).sum()
        if len(starts) > 1 and together < 0.05 * totals.sum() * min(overall[0], 1 - overall[0]):
            return Calendar(steady, apart=True)
        drift, shocks = _changes_of_hazard(cohort, edges)
        filled = np.flatnonzero(weights.sum(axis=1))
        resumed = edges[filled[1:][np.diff(filled) > max(np.ptp(filled) / 2, 30)]]
        cuts = np.searchsorted(edges, [*resumed, *(end for span in drift for end in span[:2])])
        firsts = _sizeable(
            np.union1d(starts, cuts[cuts < len(weights)]).astype(int), weights.sum(axis=1)
        )
        sizes = np.add.reduceat(weights.sum(axis=1), firsts) / weights.sum()
        periods = Periods(edges[firsts[1:]], sizes) if len(firsts) > 1 else None
        return Calendar(
            Split(edges[starts[1:]], shares, overall),
            periods,
            drift,
            shocks,
            resumed.tolist(),
            edges=edges,
        )


def _edges(cohort: Cohort) -> Array:
    """Bins of dates that end with the last one: whole days or steps, where that gives enough."""
    unit, clock = SECONDS[cohort.unit], cohort.clock

    def ends(rows: Rows) -> Array:
        entry = rows.outcome.entry
        return np.array(
            [-entry.min(initial=np.inf), (entry + unit * clock.end(rows.time)).max(initial=-np.inf)]
        )

    first, last = np.max(cohort.parts.gather(ends), axis=0) * [-1, 1]
    step = max(
        clock.resolution * unit, 86_400 if last - first >= 6 * 86_400 else (last - first) / 48, 1e-3
    )
    width = step * np.ceil((last - first) / step / MOST_BINS + 1e-9)
    count = int(np.ceil((last - first) / width - 1e-6))
    return last - width * np.arange(max(count, 1), -1, -1)


def _bins(edges: Array, instants: Array) -> Array:
    return np.searchsorted(edges[1:-1], instants + 1e-3, "right")


def _entrants(cohort: Cohort, edges: Array) -> tuple[Array, Array]:
    """(n_bins, n_arms): the independent assignments, and the weight, that enter in each bin."""
    shape = (len(edges) - 1, len(cohort.arms))

    def counted(rows: Rows, weight: Array | None) -> Array:
        cell = _bins(edges, rows.outcome.entry) * shape[1] + rows.arm
        return np.bincount(cell, weight, shape[0] * shape[1]).reshape(shape).astype(float)

    counts, weights = cohort.parts.sum(
        lambda rows: (counted(rows, None), counted(rows, rows.weight))
    )
    return counts * cohort.assigned_share, weights


def change_points(counts: Array) -> Array:
    """The first bin of each steady period, by optimal partitioning (Jackson et al., 2005).

    If shares still vary from bin to bin, as when they follow the weekday, each bin is a period.
    """
    filled = np.flatnonzero(counts.sum(axis=1) > 0)
    counts, dof = counts[filled], counts.shape[1] - 1
    sums = np.vstack([0 * counts[0], np.cumsum(counts, axis=0)])
    penalty = (chdtri(dof, CHANCE / np.sqrt(len(filled)))) / 2
    best, firsts = np.zeros(len(sums)), [list[int]()]
    for end in range(1, len(sums)):
        last = sums[end] - sums[:end]
        value = (
            best[:end] + xlogy(last, last / last.sum(axis=1, keepdims=True)).sum(axis=1) - penalty
        )
        start = int(np.argmax(value))
        best[end], firsts = value[start], [*firsts, [*firsts[start], start]]
    starts = np.array(firsts[-1])
    totals = np.repeat(np.add.reduceat(counts, starts), np.diff(starts, append=len(counts)), axis=0)
    expected = totals * (counts.sum(axis=1) / totals.sum(axis=1))[:, None]
    ample = expected >= 5
    left = np.maximum(ample.sum(axis=1) - 1, 0).sum() - dof * len(starts)
    if (
        left > 0
        and chdtrc(left, ((counts - expected)[ample] ** 2 / expected[ample]).sum()) < CHANCE
    ):
        starts = np.arange(len(counts))
    return np.append(0, filled[starts[1:]])


def _sizeable(starts: Array, weights: Array) -> Array:
    """At most `MOST_PERIODS` of these first bins. The smallest periods join the one before."""
    while len(starts) > 1:
        sizes = np.add.reduceat(weights, starts)
        if len(starts) <= MOST_PERIODS and sizes.min() > 0:
            break
        starts = np.delete(starts, max(int(np.argmin(sizes)), 1))
    return starts


def _changes_of_hazard(cohort: Cohort, edges: Array) -> tuple[list[Span], list[Span]]:
    """Spans of entry, and of dates, whose hazard differs from that of others at the same ages.

    The strongest is found by a scan of log-rank tests, and allowed for; then the next.
    """
    events, exposure = _lexis(cohort, edges)
    size = len(edges) - 1
    entry, age = np.indices((size, size))
    axes, found = (entry, np.minimum(entry + age, size - 1)), (list[Span](), list[Span]())
    factor = np.ones((size, size))
    for _ in range(3):
        hazards = [
            seen.sum(axis=0) / np.maximum((factor * each).sum(axis=0), 1e-300)
            for seen, each in zip(events, exposure, strict=True)
        ]
        expected = factor * sum(
            hazard * each for hazard, each in zip(hazards, exposure, strict=True)
        )
        scans = list(map(partial(_scan, np.sum(events, axis=0), expected), axes))
        axis = int(scans[1][0] > scans[0][0])
        square, first, end, ratio = scans[axis]
        if size**2 * chdtrc(1, square) > 10 * CHANCE:
            break
        # Name the later entrants as the ones who differ, and of dates the lesser part.
        if first == 0 and (axis == 0 or 2 * expected[axes[1] < end].sum() > expected.sum()):
            first, end, ratio = end, int(axes[axis][expected > 0].max()) + 1, 1 / max(ratio, 1e-3)
        if axis == 0 or all(edges[end] < s.start or s.end < edges[first] for s in found[1]):
            found[axis].append(Span(edges[first], edges[end], ratio))
        factor = factor * np.where((axes[axis] >= first) & (axes[axis] < end), max(ratio, 1e-3), 1)
    return found


def _lexis(cohort: Cohort, edges: Array) -> tuple[list[Array], list[Array]]:
    """For each arm, by bin of entry and bins since: the sample's responses and rows at risk."""
    rows, size, clock = cohort.sample, len(edges) - 1, cohort.clock
    rows = rows.take(rows.time >= 0)
    weight = (
        rows.weight
        * np.sum(rows.weight * rows.event)
        / np.sum(rows.weight**2 * rows.event + 1e-300)
    )
    entry, unit = rows.outcome.entry, SECONDS[cohort.unit]
    first, last = _bins(edges, entry), _bins(edges, entry + unit * rows.time)
    missed = (edges[last + 1] - entry - unit * clock.end(rows.time)) / (edges[1] - edges[0])
    cell, events, exposure = first * size + last - first, [], []
    for arm in range(len(cohort.arms)):
        own = (
            weight * (rows.arm == arm) * x for x in (rows.event, 1, missed.clip(0, 1) * ~rows.event)
        )
        seen, left, partly = (np.bincount(cell, x, size**2).reshape(size, size) for x in own)
        events.append(seen)
        exposure.append(np.cumsum(left[:, ::-1], axis=1)[:, ::-1] - partly)
    return events, exposure


def _scan(events: Array, expected: Array, place: Array) -> tuple[float, int, int, float]:
    """The window of `place` with the largest deviance, among those with a ratio that matters."""
    size, ages = len(events), np.indices(events.shape)[1]
    by_age = np.bincount((place * size + ages).ravel(), expected.ravel(), size**2).reshape(
        size, size
    )
    sums = np.vstack([np.zeros(size), np.cumsum(by_age, axis=0)])
    gram = sums / np.maximum(sums[-1], 1e-300) @ sums.T
    seen = np.append(0, np.cumsum(np.bincount(place.ravel(), events.ravel(), size)))
    observed, due = (seen - seen[:, None]).clip(0), sums.sum(axis=1) - sums.sum(axis=1)[:, None]
    variance = due - (np.diag(gram) + np.diag(gram)[:, None] - 2 * gram)
    usable = np.triu(variance >= 5)
    variance, due = np.where(usable, variance, 1.0), np.where(usable, due, 1.0)
    # The window's hazard over the rest's, as if all ages shared the window's share of exposure.
    rest = due * variance / np.maximum(due - variance, 1e-9)
    ratio = observed / due / np.maximum(1 - (observed - due) / rest, 1e-3)
    others = (due + rest - observed).clip(0)
    squares = 2 * (xlogy(observed, observed / due) + xlogy(others, others / rest))
    squares = np.where(usable & ((ratio > LEAST_RATIO) | (ratio < 1 / LEAST_RATIO)), squares, 0)
    first, end = np.unravel_index(np.argmax(squares), squares.shape)
    return float(squares[first, end]), int(first), int(end), float(ratio[first, end])
