"""Doubly robust scores of a count or an amount by a horizon, with unfinished windows used.

With G the chance of still being followed, and M the martingale of its end, a row gives

    Z = sum of amount / G(age-) over its events up to h  +  integral up to h of R(u) dM(u) / G(u),

where R(u) predicts what is still to come from u to h (Bang and Robins, 2005). R is the model's
figure for the row's features, moved by how its own events so far have differed from that. The score
is AIPW of Z. Without features R is the arm's own, and the mean is Nelson-Aalen's.

A competing event ends M and the total alike, and R is that of those who have had none. Without
features the mean is then Ghosh and Lin's (2000).
"""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from latelift.inference.censoring import Censoring
from latelift.inference.fitted import Fitted
from latelift.inference.followed import Followed, FollowedSource
from latelift.inference.propensity import Weighting
from latelift.inference.scores import Estimand, Payoff, Scores, ScoreTable, aipw, notable
from latelift.metrics.total.course import Course, running
from latelift.metrics.total.furthest import Furthest
from latelift.metrics.total.lending import LEAST_TRUST, Borrower, Lending
from latelift.metrics.total.likelihood import Exposed
from latelift.metrics.total.onward import Onward, Projector
from latelift.metrics.total.path import Path
from latelift.parallel.parts import Parts, slices
from latelift.response.awaited import Wave, awaited_in_total
from latelift.response.horizons import Horizons, as_numbers
from latelift.types import Array

BLOCK_ROWS = 4_096  # a block's cells-by-rows arrays stay in the processor's cache


class TotalSource(FollowedSource):
    """With the `past` paths of like tests for each arm, it has a `lending` from them.

    `cap` is the most that a person can count for, however long they are followed.
    """

    past: Sequence[Sequence[Path]] = ()
    drift = 0.0
    lending: Lending | None = None

    def __init__(self, fitted: Fitted, censoring: Censoring, cap: float | None = None) -> None:
        super().__init__(fitted, censoring)
        self.cap = cap
        task = self.training.task
        modelled = bool(task.encoding.features)
        likelihood = task.likelihood_as(Exposed)
        self.course = Course.of(likelihood, self.folds, self.sample, modelled, self.plain)
        least = self.cohort.parts.gather(lambda rows: rows.outcome.log.column(1).min(initial=0))
        self.bounds = (-np.inf if min(least) < 0 else 0.0, np.inf)
        steps = self.sample.rows.outcome.log.column(1)
        self.usual_step = float(np.abs(steps).sum() / max(len(steps), 1))

    def estimands(self, horizons: Horizons = None, payoff: Payoff | None = None) -> list[Estimand]:
        """A total has no end, so None is the supported horizon."""
        times = as_numbers(horizons)
        times = self.reach.checked(np.where(np.isinf(times), self.reach.supported, times))
        for time in filter(self.reach.projects, times):
            self.furthest.check(self.measure, time, self.cohort.unit)
        return self.estimands_by(times, payoff)

    @property
    def furthest(self) -> Furthest:
        """A history has met the cap already."""
        level = float(np.abs(self.course.curve.total[:, -1]).max())
        end = float(self.cohort.clock.end(self.reach.supported))
        return Furthest.of(end, level, None if self.lending else self.cap)

    def estimands_by(self, times: Array, payoff: Payoff | None = None) -> list[Estimand]:
        """By finite times, however far they are."""
        seen = [self.reach.supported if self.reach.projects(time) else time for time in times]
        residuals = self.course.history(self.sample, self.cohort.clock.end(np.array(seen))).residual
        weight = self.sample.rows.weight
        steps = [max(notable(np.abs(own), weight), self.usual_step) for own in residuals]
        return [
            Estimand(float(time), self.bounds, step, payoff)
            for time, step in zip(times, steps, strict=True)
        ]

    def scorer(self, estimands: Sequence[Estimand]) -> Callable[[Followed], Scores]:
        horizons = np.array([estimand.horizon for estimand in estimands])
        payoff = estimands[0].payoff
        if not any(map(self.reach.projects, horizons)):
            return self._followed(horizons, payoff)
        own = Projector.of(self._followed, self.onward, self.arms, horizons, payoff)
        if self.lending is None:
            return own
        early = self.lending.early
        paid = self._followed(early[-1:], payoff)
        return Borrower(own, self.lending, self._followed(early, None), paid)

    def table(self, estimands: Sequence[Estimand]) -> ScoreTable:
        own = [replace(estimand, lent=()) for estimand in estimands]
        return super().table(list(map(self.lending.stamped, own)) if self.lending else own)

    def borrowing(self, past: Sequence[Sequence[Path]], drift: float) -> Self:
        if not any(past):
            return self
        other = copy(self)
        other.past = past
        other.drift = drift
        other.lending = Lending.of(self, past, drift)
        other.own = self
        if isinstance(self.first_split, TotalSource):
            other.first_split = self.first_split.borrowing(past, drift)
        return other

    def borrows(self, arm: int, horizon: float) -> bool:
        if self.lending is None:
            return False
        _, *effects = self.lending.at(horizon)
        told = [bool(loan and loan.trust > LEAST_TRUST) for loan in effects]
        return told[arm - 1] if arm else any(told)

    def within(self, chosen: Parts[Array]) -> Self:
        return super().within(chosen).borrowing(self.past, self.drift)

    @cached_property
    def onward(self) -> Onward:
        return Onward.of(self._followed, self.nuisances, self.arms, self.course.curve)

    def _weigh(self) -> None:
        super()._weigh()
        vars(self).pop("onward", None)
        self.lending = None
        self.own = None

    def _awaited(self, supported: Sequence[int]) -> list[list[Wave]]:
        curve = self.training.task.likelihood_as(Exposed).curve
        ends = self.censoring.knots.ends[supported]
        clock = self.cohort.clock
        return [
            awaited_in_total(curve.ends, total, clock, now, due)
            for total, now, due in zip(curve.total, ends, self.cohort.due, strict=True)
        ]

    def _followed(self, horizons: Array, payoff: Payoff | None) -> "_Scorer":
        """For horizons within follow-up."""
        ends = self.cohort.clock.end(horizons)
        paid = replace(self.course, curve=self.course.curve.paid(payoff))
        return _Scorer(self.course, paid, self.censoring, self.weighting, ends, payoff)


@dataclass(frozen=True, eq=False)
class _Scorer:
    """Scores at the instants `ends`. `paid` is the `course` with each step worth its payoff."""

    course: Course
    paid: Course
    censoring: Censoring
    weighting: Weighting
    ends: Array
    payoff: Payoff | None

    def __call__(self, chunk: Followed) -> Scores:
        rows = chunk.rows
        by_arm = [
            self.paid.expected(parameters.astype(float), arm, self.ends)
            for arm, parameters in enumerate(chunk.parameters)
        ]
        predicted = np.stack(by_arm, axis=-1)  # (n_ends, n, n_arms)
        blocks = slices(len(rows), BLOCK_ROWS)
        completed = np.hstack([self._completed(chunk.take(block)) for block in blocks])
        residual = completed - predicted[:, np.arange(len(rows)), rows.arm]
        propensity = self.weighting.propensity(chunk)
        value = aipw(rows, predicted, residual, propensity)
        return Scores(rows, np.hstack(list(value)), np.hstack(list(predicted)), propensity)

    def _completed(self, chunk: Followed) -> Array:
        """(n_ends, n): Z."""
        edges = np.union1d(self.course.edges[self.course.edges < self.ends.max()], self.ends)
        picks = np.searchsorted(edges, self.ends)
        seen = self._seen(chunk, edges)[picks]
        if not self.censoring.before(edges).any():
            return seen
        return seen + self._unseen(chunk, edges, picks)

    def _seen(self, chunk: Followed, edges: Array) -> Array:
        """(n_edges, n): each row's steps so far, over their chances of being seen."""
        rows = chunk.rows
        clock = self.course.clock
        owner, records = rows.outcome.log.flat()
        age = clock.end(records[:, 0])
        arm = rows.arm[owner]
        hazard = self.censoring.before(age)[arm, np.arange(len(age))]
        worth = records[:, 1] * self.censoring.inverse(hazard, chunk.risk[owner], arm)
        if self.payoff is not None:
            worth = worth * self.payoff(age - clock.resolution / 2)
        place = np.searchsorted(edges, age * (1 - 1e-12))
        return running(place, owner, worth, len(edges), len(rows))

    def _unseen(self, chunk: Followed, edges: Array, picks: Array) -> Array:
        """(n_ends, n): the integral of R dM / G, with R taken at the middle of each cell."""
        rows = chunk.rows
        starts = np.append(0.0, edges[:-1])
        middles = np.maximum((starts + edges - self.course.clock.resolution) / 2, starts)
        within = (np.arange(len(edges)) <= picks[:, None]).astype(float)  # (n_ends, n_edges)

        def integral(weights: Array, at_ends: Array, at_middles: Array) -> Array:
            return at_ends * (within @ weights) - within @ (weights * at_middles)

        martingale = self.censoring.martingale(rows, chunk.risk, edges)
        lost = np.diff(martingale, axis=0, prepend=0.0)
        parameters = chunk.own
        modelled = integral(
            lost / self.course.share_staying(rows.arm, middles),
            self.paid.expected(parameters, rows.arm, self.ends),
            self.paid.expected(parameters, rows.arm, middles),
        )
        excess = self.course.excess(chunk)[np.searchsorted(self.course.edges, starts, "right")]
        own = integral(lost * excess, self.paid.exposure(self.ends), self.paid.exposure(middles))
        return modelled + own
