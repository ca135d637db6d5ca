"""The mean of a number among the people's columns, and the base of any other such metric."""

from abc import abstractmethod
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pandas as pd

from latelift.cohort import Cohort
from latelift.cohort.definition import Columns
from latelift.cohort.known import Known, flag_impossible
from latelift.cohort.records import Records
from latelift.cohort.rows import Rows
from latelift.errors import InputError, listing
from latelift.inference.checks import AVERAGES, Check, outliers
from latelift.inference.fitted import Fitted
from latelift.inference.source import ScoreSource
from latelift.learners.likelihoods import Bernoulli, Gaussian
from latelift.learners.training import Training
from latelift.metrics.mean.predictor import MeanPredictor
from latelift.metrics.mean.scores import KnownSource
from latelift.metrics.protocol import Aspects, Capped, Metric, declared, one_each
from latelift.types import Array

if TYPE_CHECKING:
    from latelift.metrics.study import Split


@dataclass(frozen=True, kw_only=True)
class MeanMetric(Capped):
    """The base of a user's own number for each person: name the people's `columns`, and give
    their `values`. It is taken as known at once, and so has no horizon.

    Example:
        >>> class Change(MeanMetric):
        ...     columns = ("after", "before")
        ...     def values(self, people):
        ...         return people.numbers("after") - people.numbers("before")
    """

    columns: ClassVar[Sequence[Hashable]] = ()
    aspects: ClassVar[Aspects] = "distribution"

    @abstractmethod
    def values(self, people: Columns) -> Array:
        """A number for each of some people. It must depend on that person's row alone."""

    def is_timed(self, metrics: Mapping[str, Metric]) -> bool:
        return False

    def people_columns(self) -> Sequence[Hashable]:
        return declared(self.columns)

    def outcome(self, records: Records) -> Known:
        values = one_each(self.values(records.people), len(records.table), self)
        flag_impossible(values, listing(self.people_columns()), records.check)
        return records.known(self.capped(values))

    def train(self, cohort: Cohort, split: "Split") -> Training:
        return split.train(self, cohort, [_likelihood(cohort)])

    def require_something(self, name: str, cohort: Cohort) -> None:
        self.require_cap(name)
        values = cohort.sample.outcome.value
        if values.min() == values.max():
            raise InputError(
                f"Column {listing(self.people_columns())} is {values[0]:g} in every row, so there "
                f"is no effect to find on metric {name!r}. Check that it is the outcome."
            )

    def fitted_source(self, fitted: Fitted, split: "Split") -> KnownSource:
        return KnownSource(fitted)

    def fitted_predictor(self, name: str, split: "Split") -> MeanPredictor:
        return MeanPredictor.of(name, bool(self.desirable), split.training(name))

    def checks(self, source: ScoreSource) -> Iterator[Check]:
        yield from outliers(source, self.cure)
        rows = source.cohort.sample
        by_arm = pd.Series(rows.outcome.value).groupby(rows.arm)
        if not source.is_rate and by_arm.nunique().max() == 1:
            message = f"Metric {source.measure!r} has one value in each arm, so it shows no chance."
            remedy = "If those are the arms' averages, give each person's own value instead."
            yield Check.of(AVERAGES, True, np.nan, message, remedy)


@dataclass(frozen=True)
class Mean(MeanMetric):
    """The mean of a column of the people: 0/1, or any number. It has no horizon.

    Args:
        column: The people's column. No cell may be empty.
        cap, cap_quantile: The most that a person counts for; or that, as a quantile of everyone.
        desirable: False where less is better.

    Example:
        >>> Mean("tickets", desirable=False)
    """

    column: Hashable

    def people_columns(self) -> list[Hashable]:
        return [self.column]

    def values(self, people: Columns) -> Array:
        return people.numbers(self.column)

    @property
    def with_quantile(self) -> str:
        return f"Mean({self.column!r}, cap_quantile=0.99)"


def _likelihood(cohort: Cohort) -> Bernoulli | Gaussian:
    if not cohort.parts.sum(_neither_0_nor_1):
        return Bernoulli()
    rows = cohort.sample
    centre = np.average(rows.outcome.value, weights=rows.weight)
    scale = np.sqrt(np.average((rows.outcome.value - centre) ** 2, weights=rows.weight))
    return Gaussian(float(centre), float(scale) or 1.0, np.ones(len(cohort.arms)))


def _neither_0_nor_1(rows: Rows) -> int:
    return int(np.isin(rows.outcome.value, (0, 1), invert=True).sum())
