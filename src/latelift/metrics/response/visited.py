"""Scores of a first response that is found at visits.

In each arm, the model's chances of the stretches in Turnbull's estimate are tilted, by one factor
a stretch, until they fit the arm's visits best. A row's Z is then its tilted chance by the horizon,
plus its influence on the arm's through those factors. With no features the mean is Turnbull's.
Within a stretch, the model alone says when responses come.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from latelift.cohort.visits import VISITS
from latelift.inference.checks import Check
from latelift.inference.followed import Followed
from latelift.inference.propensity import Weighting
from latelift.inference.scores import Payoff
from latelift.metrics.response.ipcw import BLOCK_ROWS, Scorer, cell_payoffs
from latelift.metrics.response.scores import ResponseSource
from latelift.parallel.parts import slices
from latelift.response.brackets import PLACE, Brackets, Grid
from latelift.response.turnbull import Turnbull
from latelift.types import Array

MATCHING_ROUNDS = 2  # that bring the model's average to Turnbull's
SCORING_ROUNDS = 8  # of Fisher's, from there
LONG_WAIT = 0.9  # the quantile of an arm's times between visits
MISDATED = 0.1  # of those whose visits lie either side of a time: a standard error


class Sums(NamedTuple):
    """Over one arm: the tilted chances, their covariance, and the factors' score and its."""

    chances: Array
    spread: Array
    score: Array
    information: Array


@dataclass(frozen=True, eq=False)
class Tilt:
    """A `factor` for each stretch of an arm's `curve`. `gain` takes a score to its influence."""

    curve: Turnbull
    factor: Array
    gain: Array

    @staticmethod
    def of(curve: Turnbull) -> "Tilt":
        size = len(curve.mass)
        return Tilt(curve, np.ones(size), np.zeros((size, size)))

    def chances(self, modelled: Array, places: pd.DataFrame) -> tuple[Array, Array]:
        """(n, n_stretches) each: the tilted chances, and how far a row's visits move them."""
        before = modelled * self.factor
        before /= before.sum(axis=1, keepdims=True)
        low, high = (places[end].to_numpy()[:, None] for end in ("low", "high"))
        after = before * ((low <= self.curve.opens) & (self.curve.closes <= high))
        total = after.sum(axis=1, keepdims=True)
        return before, (after / np.maximum(total, 1e-300) - before) * (total > 0)

    def improved(self, sums: Sums, matching: bool) -> "Tilt":
        if matching or not len(self.factor):
            factor = self.factor * self.curve.mass / np.maximum(sums.chances, 1e-300)
            return replace(self, factor=factor / factor.max(initial=0))
        sizes = np.sqrt(np.maximum(sums.chances, 1e-300))
        scales = np.outer(sizes, sizes)
        # A stretch whose best mass is 0 keeps a slope, which is also its curvature in the log.
        curvature = sums.information + np.diag(np.abs(sums.score))
        inverse = np.linalg.pinv(curvature / scales, 1e-7, hermitian=True) / scales
        step = inverse @ sums.score
        step /= max(np.abs(step).max(), 1.0)
        return replace(self, factor=self.factor * np.exp(step), gain=inverse @ sums.spread)


@dataclass(frozen=True, eq=False, kw_only=True)
class _Scorer(Scorer):
    grid: Grid
    tilts: Sequence[Tilt]

    def completed(
        self, chunk: Followed, own: Array, edges: Array, picks: Array, payoff: Payoff | None
    ) -> Array:
        completed = np.zeros((len(picks), len(chunk.rows)))
        places = self.grid.places(chunk.rows)
        for arm, tilt in enumerate(self.tilts):
            at = np.flatnonzero(chunk.rows.arm == arm)
            if not (len(at) and len(tilt.factor)):
                continue
            ends, in_cell, holds = self._cells(tilt, own[:, at], edges)
            modelled = in_cell @ holds
            chances, score = tilt.chances(modelled, places.iloc[at])
            shares = ((chances + score @ tilt.gain) / modelled) @ holds.T * in_cell
            worth = 1.0 if payoff is None else cell_payoffs(ends, payoff)
            by_end = np.cumsum(worth * shares.T[:-1], axis=0)
            completed[:, at] = by_end[np.searchsorted(ends, edges[picks])]
        return completed

    def sums(self, weighting: Weighting, chunk: Followed) -> tuple[Array, ...]:
        """The fields of each arm's `Sums`, end to end."""
        places = self.grid.places(chunk.rows)
        weight = chunk.rows.weight * weighting.inverse(chunk)
        own = chunk.own
        found: list[Array] = []
        for arm, tilt in enumerate(self.tilts):
            size = len(tilt.factor)
            total, score = np.zeros((2, size))
            squares, information = np.zeros((2, size, size))
            members = np.flatnonzero((chunk.rows.arm == arm) & (size > 0))
            for block in slices(len(members), BLOCK_ROWS) if len(members) else ():
                at = members[block]
                _, in_cell, holds = self._cells(tilt, own[:, at], np.zeros(0))
                chances, scores = tilt.chances(in_cell @ holds, places.iloc[at])
                total += weight[at] @ chances
                squares += (chances.T * weight[at]) @ chances
                score += weight[at] @ scores
                information += (scores.T * weight[at]) @ scores
            found += Sums(total, np.diag(total) - squares, score, information)
        return tuple(found)

    def _cells(self, tilt: Tilt, own: Array, edges: Array) -> tuple[Array, Array, Array]:
        """The ends of cells that part time at the stretches and at the `edges`, with one more cell
        after them; the model's chance of each, (n, n_cells); and the stretch that holds each."""
        curve = tilt.curve
        bounds = np.concatenate([curve.starts, curve.ends, edges])
        ends = np.unique(bounds[np.isfinite(bounds)])
        responded = self._responded(own, ends) * (ends > 0)[:, None]
        in_cell = np.diff(responded, axis=0, prepend=0.0, append=1.0).T.clip(1e-15)
        all_ends = np.append(ends, np.inf)[:, None]
        return ends, in_cell, 1.0 * ((curve.starts < all_ends) & (all_ends <= curve.ends))


class VisitedSource(ResponseSource):
    """`counts` has the weight between each pair of the `grid`'s edges, in arms made comparable."""

    def _weigh(self) -> None:
        super()._weigh()
        self.grid = Grid.of(self.cohort.sample)
        pieces = self.nuisances.gather(partial(_counts, self.grid, self.weighting))
        self.counts = pd.concat(pieces).groupby(PLACE).sum()
        labels = self.cohort.arms.labels
        brackets = [Brackets.of(self.counts, [arm], self.grid) for arm in range(len(labels))]
        curves = [Turnbull.of(each, self.grid) for each in brackets]
        tilts = list(map(Tilt.of, curves))
        scorer = _Scorer(**vars(self.ipcw), grid=self.grid, tilts=tilts)
        for turn in range(MATCHING_ROUNDS + SCORING_ROUNDS):
            fields = iter(self.nuisances.sum(partial(scorer.sums, self.weighting)))
            by_arm = map(Sums, fields, fields, fields, fields)
            tilts = list(
                map(partial(Tilt.improved, matching=turn < MATCHING_ROUNDS), tilts, by_arm)
            )
            scorer = replace(scorer, tilts=tilts)
        self.ipcw = scorer
        for arm, label, curve in zip(self.arms, labels, curves, strict=True):
            arm.unseen = partial(curve.unseen, label)

    @property
    def between_visits(self) -> float:
        rows = self.cohort.sample
        lengths = rows.outcome.found - rows.outcome.known_silent
        by_arm = pd.Series(lengths[rows.event]).groupby(rows.arm[rows.event])
        return float(by_arm.quantile(LONG_WAIT).to_numpy().max(initial=0))

    def dating_error(self, arm: int, times: Array) -> Array:
        rows = self.cohort.sample.take(self.cohort.sample.arm == arm)
        at = times[:, None]
        either_side = rows.event & (rows.outcome.known_silent < at) & (at < rows.outcome.found)
        return MISDATED * np.average(either_side, axis=1, weights=rows.weight)

    def timing_checks(self) -> Iterator[Check]:
        rows = self.cohort.sample
        lengths = rows.outcome.found - rows.outcome.known_silent
        usual = np.average(lengths, weights=rows.weight * rows.event)
        message = (
            f"A response is known to within {usual:.3g} {self.cohort.unit}, on average. Between "
            "visits, answers lean on the model."
        )
        yield Check.of(VISITS, False, usual, message, "")


def _counts(grid: Grid, weighting: Weighting, chunk: Followed) -> pd.Series:
    return grid.counts(chunk.rows, chunk.rows.weight * weighting.inverse(chunk))
