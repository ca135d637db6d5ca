"""Everything that a learner is given."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from latelift.arrays import Array
from latelift.cohort import Cohort
from latelift.cohort.arms import Arms
from latelift.cohort.clock import Clock
from latelift.cohort.encoding import Encoding
from latelift.cohort.parts import Parts, gathered
from latelift.cohort.rows import Rows, scramble, uniform
from latelift.response.families import Family, Weibull
from latelift.response.likelihood import log_likelihood_gradient

LARGE = 200_000  # rows from which three folds lose nothing against five


@dataclass(frozen=True)
class Task:
    """Some of a cohort's rows, and how to read them.

    `size` is about the number of rows. `sample` is all of them if `complete`, and otherwise a
    sample whose weights stand for them. A row is `worth` less than 1 where weights vary.
    `anchor` is the additive fit to these rows, and `paired` the same with interacting pairs added.
    Other learners may start from either.
    """

    parts: Parts[Rows]
    sample: Rows
    complete: bool
    size: float
    worth: float
    clustered: bool
    encoding: Encoding
    arms: Arms
    clock: Clock
    seed: int
    n_folds: int
    family: Family = Weibull()  # noqa: RUF009 (frozen)
    anchor: Any = None
    paired: Any = None

    @staticmethod
    def of(cohort: Cohort, seed: int) -> "Task":
        n = len(cohort)
        squares = cohort.parts.sum(lambda rows: float(rows.weight @ rows.weight))
        counted = (len(cohort.sample) == n, n, n / squares, cohort.clustered)
        read = (cohort.encoding, cohort.arms, cohort.clock)
        return Task(cohort.parts, cohort.sample, *counted, *read, seed, 5 if n < LARGE else 3)

    def gathered(self) -> Rows:
        """Every row. A small cohort's come in an order that does not depend on the table's."""
        if self.complete and not self.parts.distributed:
            return self.sample
        return gathered(self.parts, Rows.join)

    def lead(self, fit: Any, other: Any) -> float:
        """How much higher one fit's mean log likelihood is than another's, on the sample."""
        rows, seen = self.sample, self.clock.observed(self.sample)
        first, second = (
            log_likelihood_gradient(self.family, one.parameters(rows.codes, rows.arm), seen)[0]
            for one in (fit, other)
        )
        return float(rows.weight @ (first - second) / (rows.weight.sum() or 1.0))

    def anchored_without(self, fold: int) -> "Task":
        """The rows outside one fold, with the additive fits refitted to them."""
        rest = self.without(fold)
        anchor = self.anchor.refit(rest)
        paired = anchor if self.paired is self.anchor else self.paired.refit(rest)
        return replace(rest, anchor=anchor, paired=paired)

    def without(self, fold: int) -> "Task":
        """The rows outside one fold. The additive fits are dropped, as they have seen it."""
        n_folds, seed = self.n_folds, self.seed
        return self._where(lambda rows: rows.fold(n_folds, seed) != fold, 1 - 1 / n_folds)

    def only(self, fold: int) -> "Task":
        n_folds, seed = self.n_folds, self.seed
        return self._where(lambda rows: rows.fold(n_folds, seed) == fold, 1 / n_folds)

    def thinned(self, most: int) -> "Task":
        """About `most` of the rows, picked by their hash, or all if there are no more."""
        share, seed = most / self.size, self.seed + 1
        if share >= 1:
            return self
        thin = self._where(lambda rows: uniform(scramble(rows.key, seed)) < share, share)
        return replace(thin, anchor=self.anchor, paired=self.paired)

    def _where(self, chosen: Callable[[Rows], Array], share: float) -> "Task":
        parts = self.parts.map(lambda rows: rows.take(chosen(rows)))
        sample = self.sample.take(chosen(self.sample))
        return replace(
            self, parts=parts, sample=sample, size=self.size * share, anchor=None, paired=None
        )
