"""The inverse of the chance of being in view at each time, under delayed entry and dropout.

A row's weight has a part of its own, for the ways in which its features bear on entry and on
dropout. The arm's part is set at each knot so that those at risk, with those who had an event
before, stand for the whole arm. With no features, that gives the left-truncated Kaplan-Meier.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from latelift.cohort.rows import Rows
from latelift.inference.censoring import Censoring
from latelift.inference.propensity import Weighting
from latelift.inference.selection import Entered
from latelift.parallel.parts import Parts
from latelift.response.life_table import Knots, share
from latelift.types import Array


@dataclass(frozen=True, eq=False)
class Presence:
    """`dropout` is of the time since entry. Its weights hold within cells, whose last knots are the
    `bounds`. By arm and knot, `level` is the arm's part, and `latest` the last knot so far at which
    anyone was at risk, or -1."""

    knots: Knots
    bounds: Array
    dropout: Censoring
    level: Array
    latest: Array

    @staticmethod
    def of(
        parts: Parts[Entered], weighting: Weighting, knots: Knots, bounds: Array, dropout: Censoring
    ) -> "Presence":
        if dropout.model is None:
            bounds = bounds[-1:]
        unknown = np.zeros((len(dropout.hazard), 0))
        draft = Presence(knots, bounds, dropout, unknown, unknown)
        at_risk, events, whole = parts.sum(partial(draft._counts, weighting))
        anyone = at_risk > 1e-11 * at_risk.max()
        latest = np.maximum.accumulate(np.where(anyone, np.arange(len(knots.ends)), -1), axis=1)
        at_risk = np.where(anyone, at_risk, np.inf)
        silent = np.cumprod(1 - share(events, at_risk), axis=1)
        silent_before = np.column_stack([np.ones(len(silent)), silent[:, :-1]])
        return replace(draft, level=whole[:, None] * silent_before / at_risk, latest=latest)

    def at_exit(self, chunk: Entered) -> Array:
        """(n,): the weight of each row at the knot where it leaves."""
        return self._weight(chunk, self.knots.index(chunk.rows))

    def martingale(self, chunk: Entered, ends: Array) -> Array:
        """(len(ends), n): 1, less the weight of a row that is in view or has had an event."""
        rows = chunk.rows
        last = self.knots.index(rows)
        passed = self.passed(ends)[:, None]
        knot = np.where(passed < 0, -1, self.latest[rows.arm, passed])
        in_view = (self.knots.first(rows) <= knot) & (knot <= last)
        had_event = rows.ended & (last <= knot)
        weight = in_view * self._weight(chunk, knot.clip(0))
        return (knot >= 0) - np.where(had_event, self.at_exit(chunk), weight)

    def passed(self, ends: Array) -> Array:
        """The last knot by each instant, or -1."""
        return np.searchsorted(self.knots.ends, ends * (1 + 1e-12), "right") - 1

    def _weight(self, chunk: Entered, knot: Array) -> Array:
        own = self._own(chunk, np.searchsorted(self.bounds, knot))
        return own * chunk.relative * self.level[chunk.rows.arm, knot]

    def _own(self, chunk: Entered, cell: Array) -> Array | float:
        """The arm's chance of staying from a row's entry to a cell's middle, over the row's own."""
        if self.dropout.model is None:
            return 1.0
        rows = chunk.rows
        ends = self.knots.ends[self.bounds]
        middles = ends - np.diff(ends, prepend=0.0) / 2
        stayed = np.searchsorted(self.dropout.knots.ends, middles[cell] - rows.outcome.entered)
        hazard = self.dropout.hazard[rows.arm, stayed]
        inverse = partial(self.dropout.inverse, hazard, arm=rows.arm)
        return inverse(chunk.risk) / inverse(1.0)

    def _counts(self, weighting: Weighting, chunk: Entered) -> tuple[Array, Array, Array]:
        """By arm and knot, the weight at risk and that of events; and each arm's whole weight."""
        rows = chunk.rows
        n_arms = len(self.level)
        inverse = weighting.inverse(chunk)
        first = self.knots.first(rows)
        last = self.knots.index(rows)
        at_risk, events = np.zeros((2, n_arms, len(self.knots.ends)))
        by_knot = partial(_by_knot, rows, (n_arms, len(self.knots.ends) + 1))
        for cell, end in enumerate(self.bounds):
            within = slice(self.bounds[cell - 1] + 1 if cell else 0, end + 1)
            weight = chunk.comparable_weight * inverse * self._own(chunk, np.array(cell))
            changes = by_knot(first, weight) - by_knot(last + 1, weight)
            at_risk[:, within] = np.cumsum(changes, axis=1)[:, within]
            events[:, within] = by_knot(last, weight * rows.ended)[:, within]
        return at_risk, events, np.bincount(rows.arm, rows.weight * inverse, n_arms)


def _by_knot(rows: Rows, shape: tuple[int, int], knot: Array, weight: Array) -> Array:
    cells = np.ravel_multi_index((rows.arm, knot), shape)
    return np.bincount(cells, weight, np.prod(shape)).reshape(shape)
