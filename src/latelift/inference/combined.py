"""Scores of several metrics of the same rows, as one table."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Self

import numpy as np

from latelift.inference.scores import Estimand, Lent, Payoff, Scores, ScoreTable, then
from latelift.inference.source import ScoreSource
from latelift.parallel.parts import Parts
from latelift.response.follow_up import Support
from latelift.response.horizons import Horizons
from latelift.types import Array


def paired(
    first: ScoreTable, second: ScoreTable, combine: Callable[[Scores, Scores], Scores]
) -> ScoreTable:
    """The `first` table, with scores that `combine` makes of both tables' in each chunk."""
    compute = partial(_combined, first.compute, second.compute, combine)
    return replace(first, pieces=first.pieces.zip(second.pieces), compute=compute)


def plus(table: ScoreTable, other: ScoreTable, factors: Array) -> ScoreTable:
    """Each arm's scores plus so many times its `other` ones, by a finite horizon."""
    (first,) = table.estimands
    (second,) = other.estimands
    step = first.step + float(np.abs(factors).max()) * second.step
    lent = first.lent
    if lent and not second.is_rate and other.source.reach:  # another total, which may borrow too
        others = second.lent or (Lent(),) * len(lent)
        lent = tuple(map(_lent_with, lent, others, factors))
    estimand = replace(first, bounds=(-np.inf, np.inf), step=step, lent=lent, normal=False)
    return replace(paired(table, other, partial(_added, factors)), estimands=[estimand])


def side_by_side(tables: Sequence[ScoreTable]) -> ScoreTable:
    """One table with the columns of each in turn, so that they have one covariance."""
    return replace(
        reduce(partial(paired, combine=_stacked), tables),
        estimands=[estimand for table in tables for estimand in table.estimands],
        slope=np.concatenate([np.resize(table.slope, table.width) for table in tables]),
        offset=np.concatenate([np.resize(table.offset, table.width) for table in tables]),
    )


class PairedSource(ScoreSource):
    """The scores of two metrics of the same rows. Follow-up is that of `leading`, one of them."""

    def __init__(self, first: ScoreSource, second: ScoreSource, leading: ScoreSource) -> None:
        self.first = first
        self.second = second
        self.leading = leading
        self.cohort = leading.cohort
        self.folds = leading.folds
        self.nuisances = leading.nuisances
        self.sample = leading.sample
        self.weighting = leading.weighting
        self.arms = leading.arms
        self.reach = leading.reach

    @abstractmethod
    def of(self, first: ScoreSource, second: ScoreSource) -> Self:
        """The same pairing of other sources."""

    @property
    def inflation(self) -> float:
        return max(self.first.inflation, self.second.inflation)

    def unamended(self) -> Self:
        return self.of(self.first.unamended(), self.second.unamended())

    def within(self, chosen: Parts[Array]) -> Self:
        return self.of(self.first.within(chosen), self.second.within(chosen))

    def retuned(self) -> Self:
        return self.of(self.first.retuned(), self.second.retuned())

    def tells_apart(self, groups: Parts[Array], count: int) -> bool:
        return self.leading.tells_apart(groups, count)

    def support(self, strata: Parts[Array] | None, count: int) -> list[list[Support]] | None:
        return self.leading.support(strata, count)


class WithReceipt(PairedSource):
    """For groups, each estimand's columns are followed by those of taking the treatment."""

    def __init__(self, outcome: ScoreSource, receipt: ScoreSource) -> None:
        super().__init__(outcome, receipt, leading=outcome)
        self.measure = outcome.measure
        self.desirable = outcome.desirable
        self.own = outcome.own and WithReceipt(outcome.own, receipt)

    def of(self, first: ScoreSource, second: ScoreSource) -> Self:
        return type(self)(first, second)

    def estimands(self, horizons: Horizons = None, payoff: Payoff | None = None) -> list[Estimand]:
        return self.first.estimands(horizons, payoff)

    def table(self, estimands: Sequence[Estimand]) -> ScoreTable:
        return self.first.table(estimands)

    def on_sample(self, estimands: Sequence[Estimand]) -> Scores:
        return self.first.on_sample(estimands)

    def so_far(self) -> Array:
        return self.first.so_far()

    def for_groups(self, estimands: Sequence[Estimand]) -> ScoreTable:
        receipt = self.second.at(None)
        outcome = self.table(estimands)
        both = side_by_side([outcome, receipt])
        *outcomes, taken = np.arange(both.width).reshape(-1, len(both.arms))
        order = np.concatenate([np.append(own, taken) for own in outcomes])
        return replace(
            both,
            estimands=[each for own in outcome.estimands for each in (own, *receipt.estimands)],
            compute=partial(then, both.compute, partial(Scores.columns, at=order)),
            slope=1.0,
            offset=0.0,
        )


def _combined(
    first: Callable[[object], Scores],
    second: Callable[[object], Scores],
    combine: Callable[[Scores, Scores], Scores],
    piece: tuple[object, object],
) -> Scores:
    return combine(first(piece[0]), second(piece[1]))


def _lent_with(one: Lent, other: Lent, factor: float) -> Lent:
    if not factor:
        return one
    effect = float(np.hypot(one.effect, factor * other.effect))
    return Lent(min(one.trust, other.trust), effect, abs(one.level + factor * other.level))


def _added(factors: Array, one: Scores, other: Scores) -> Scores:
    value = one.value + factors * other.value
    predicted = one.predicted + factors * other.predicted
    ahead = one.ahead_with(other, lambda own, others: own + factors * others)
    return replace(ahead, value=value, predicted=predicted)


def _stacked(one: Scores, other: Scores) -> Scores:
    return replace(
        one.ahead_with(other, lambda *both: np.concatenate(both, axis=-1)),
        value=np.hstack([one.value, other.value]),
        predicted=np.hstack([one.predicted, other.predicted]),
    )
