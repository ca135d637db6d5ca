"""Everything that a learner is given."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Protocol, TypeVar

from latelift.cohort import Cohort
from latelift.cohort.arms import Arms
from latelift.cohort.clock import Clock
from latelift.cohort.encoding import Encoding
from latelift.cohort.rows import Rows
from latelift.learners.folds import Folds
from latelift.learners.likelihoods import Cure, Likelihood
from latelift.parallel.parts import LocalParts, Parts, gathered
from latelift.response.families import Family
from latelift.types import Array

if TYPE_CHECKING:
    from latelift.learners.additive import AdditiveFit

L = TypeVar("L", bound=Likelihood)


class Fitted(Protocol):
    """Anything that gives the likelihood's parameters for rows."""

    def parameters(self, codes: Array, arm: Array) -> Array:
        """(n_parameters, n_rows): the likelihood's parameters for each row under its `arm`."""


class _Unchosen(Likelihood):
    """The likelihood of a task that no model has taken up yet."""

    def gradient(self, rows: Rows, parameters: Array) -> tuple[Array, Array]:
        raise TypeError("Give the task a likelihood before fitting it.")


@dataclass(frozen=True)
class Task:
    """Some of a cohort's rows, and the `likelihood` to maximise on them.

    `size` is about the number of people. `sample` is all of them if `complete`, and otherwise a
    sample whose weights stand for them. `effective_share` is Kish's effective size over `size`.
    `anchor` is the additive fit to these rows, and `paired` the same with interacting pairs added.
    Other learners may start from either.
    """

    parts: Parts[Rows]
    sample: Rows
    complete: bool
    size: float
    effective_share: float
    clustered: bool
    encoding: Encoding
    arms: Arms
    folds: Folds
    likelihood: Likelihood
    anchor: "AdditiveFit | None" = None
    paired: "AdditiveFit | None" = None

    @staticmethod
    def of(cohort: Cohort, seed: int) -> "Task":
        n_rows = len(cohort)
        squared_weights = cohort.parts.sum(lambda rows: float(rows.squared_weight.sum()))
        return Task(
            parts=cohort.parts,
            sample=cohort.sample,
            complete=len(cohort.sample) == n_rows,
            size=n_rows,
            effective_share=n_rows / squared_weights,
            clustered=cohort.clustered,
            encoding=cohort.encoding,
            arms=cohort.arms,
            folds=Folds.of(cohort, seed),
            likelihood=_Unchosen(),
        )

    @property
    def seed(self) -> int:
        return self.folds.seed

    @property
    def family(self) -> Family:
        return self.likelihood_as(Cure).family

    @property
    def clock(self) -> Clock:
        return self.likelihood_as(Cure).clock

    def likelihood_as(self, kind: type[L]) -> L:
        """The likelihood, for the metric that gave the task one of this `kind`."""
        assert isinstance(self.likelihood, kind)
        return self.likelihood

    def require_anchor(self) -> "AdditiveFit":
        assert self.anchor is not None
        return self.anchor

    def require_paired(self) -> "AdditiveFit":
        assert self.paired is not None
        return self.paired

    def sampled(self) -> "Task":
        """The sample as a task of its own, in this process."""
        rows = replace(self.sample, weight=self.sample.weight / self.sample.weight.mean())
        return replace(self, parts=LocalParts([rows]), sample=rows, complete=True, size=len(rows))

    def mapped(self, function: Callable[[Rows], Rows]) -> "Task":
        """The task with `function` applied to every piece, and to the sample."""
        parts = self.parts.map(function).kept()
        return replace(self, parts=parts, sample=function(self.sample))

    def gathered(self) -> Rows:
        """Every row. A small cohort's come in an order that does not depend on the table's."""
        if self.complete and not self.parts.distributed:
            return self.sample
        return gathered(self.parts, Rows.join)

    def people(self, most: int) -> Rows:
        """A row for each person. Of a table of counts, only about `most` are written out."""
        rows = self.gathered()
        return rows if rows.counts.single else self.thinned(most).gathered().people()

    def lead(self, fit: Fitted, other: Fitted) -> float:
        """How much higher one fit's mean log likelihood is than another's, on the sample."""
        weight = self.sample.weight
        gain = self._log_likelihoods(fit) - self._log_likelihoods(other)
        return float(weight @ gain / (weight.sum() or 1.0))

    def _log_likelihoods(self, fit: Fitted) -> Array:
        rows = self.sample
        values, _ = self.likelihood.gradient(rows, fit.parameters(rows.codes, rows.arm))
        return values

    def anchored_without(self, fold: int) -> "Task":
        """The rows outside one fold, with the additive fits refitted to them."""
        rest = self.without(fold)
        anchor = self.require_anchor().refit(rest)
        paired = anchor if self.paired is self.anchor else self.require_paired().refit(rest)
        return replace(rest, anchor=anchor, paired=paired)

    def without(self, fold: int) -> "Task":
        """The rows outside one fold. The additive fits are dropped, as they have seen it."""
        folds = self.folds
        return self._where(lambda rows: folds(rows) != fold, 1 - 1 / folds.count)

    def only(self, fold: int) -> "Task":
        """The rows of one fold, without the additive fits."""
        folds = self.folds
        return self._where(lambda rows: folds(rows) == fold, 1 / folds.count)

    def thinned(self, most: int) -> "Task":
        """About `most` of the people, picked by their hash, or all if there are no more."""
        share = most / self.size
        if share >= 1:
            return self
        seed = self.seed + 1  # the folds' own seed would tie the picks to the folds
        thin = partial(Rows.thinned, share=share, seed=seed)
        return replace(
            self, parts=self.parts.map(thin), sample=thin(self.sample), size=self.size * share
        )

    def _where(self, chosen: Callable[[Rows], Array], share: float) -> "Task":
        parts = self.parts.map(lambda rows: rows.take(chosen(rows)))
        sample = self.sample.take(chosen(self.sample))
        return replace(
            self, parts=parts, sample=sample, size=self.size * share, anchor=None, paired=None
        )
