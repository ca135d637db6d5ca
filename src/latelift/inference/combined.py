"""Scores of several measures of the same rows, as one table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from latelift.inference.source import Estimand, Scores, ScoreSource, ScoreTable
from latelift.parallel.parts import Parts
from latelift.types import Array


def plus(table: ScoreTable, other: ScoreTable, factors: Array) -> ScoreTable:
    """Each arm's scores plus so many times its `other` ones, by a finite horizon."""
    (first,), (second,) = table.estimands, other.estimands
    step = first.step + float(np.abs(factors).max()) * second.step
    return replace(
        table,
        estimands=[replace(first, bounds=(-np.inf, np.inf), step=step)],
        pieces=table.pieces.zip(other.pieces),
        compute=partial(_added, table.compute, other.compute, factors),
    )


def _added(
    first: Callable[[Any], Scores], second: Callable[[Any], Scores], factors: Array, piece: Any
) -> Scores:
    one, other = first(piece[0]), second(piece[1])
    value, predicted = one.value + factors * other.value, one.predicted + factors * other.predicted
    return replace(one, value=value, predicted=predicted)


@dataclass(frozen=True, eq=False)
class WithReceipt:
    """Stands in for a source. Each estimand's columns are followed by those of taking the
    treatment, so that the two have one covariance."""

    outcome: ScoreSource
    receipt: ScoreSource

    @property
    def cohort(self) -> Any:
        return self.outcome.cohort

    @property
    def own(self) -> "WithReceipt | None":
        return replace(self, outcome=self.outcome.own) if self.outcome.own else None

    def tells_apart(self, groups: Parts[Array], count: int) -> bool:
        return self.outcome.tells_apart(groups, count)

    def within(self, chosen: Parts[Array]) -> "WithReceipt":
        return WithReceipt(self.outcome.within(chosen), self.receipt.within(chosen))

    def table(self, estimands: Sequence[Estimand]) -> ScoreTable:
        first, second = self.outcome.table(estimands), self.receipt.at(None)
        return replace(
            first,
            estimands=[each for own in estimands for each in (own, *second.estimands)],
            pieces=first.pieces.zip(second.pieces),
            compute=partial(_interleaved, first.compute, second.compute, len(estimands)),
        )


def _interleaved(
    first: Callable[[Any], Scores], second: Callable[[Any], Scores], count: int, piece: Any
) -> Scores:
    one, other = first(piece[0]), second(piece[1])

    def joined(own: Array, taken: Array) -> Array:
        return np.hstack([block for each in np.hsplit(own, count) for block in (each, taken)])

    late = None if one.remainder is None else joined(one.remainder, 0 * other.value)
    value, predicted = joined(one.value, other.value), joined(one.predicted, other.predicted)
    return replace(one, value=value, predicted=predicted, remainder=late)
