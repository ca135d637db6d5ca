"""A cohort's scores as they stood at ascending cut-offs. Nothing is carried backwards in time."""

from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from latelift.cohort import Cohort
from latelift.errors import by_measure
from latelift.learners.training import train, train_measures
from latelift.metrics.response.scores import ResponseSource
from latelift.metrics.sources import source_of
from latelift.model.lenders import Lenders
from latelift.response.calendar_time import Calendar
from latelift.response.cohort_tables import knots_of

GROWTH = 3.0  # in rows or responses: from there, models are fitted again


def fitted_source(cohort: Cohort, measure: str, *fitting: Any) -> Any:
    """The scores of one measure. `fitting` is the learner, the delay and the seed."""
    if cohort.roles.competes:  # each kind of event needs the other's model
        return source_of(by_measure(train_measures(cohort, *fitting), measure))
    return source_of(train(cohort.measured(measure), *fitting))


@dataclass(eq=False)
class Hindcast:
    """With `reuse`, the `last` fit scores later rows too, while it can stand for them."""

    cohort: Cohort
    fitting: tuple[Any, ...]
    past: Lenders | None
    reuse: bool
    last: ResponseSource | None = None

    def __post_init__(self) -> None:
        # A row must stay in its fold. Without ids, its key is its place among those who have begun.
        self.reuse &= self.cohort.roles.start is None or self.cohort.roles.id is not None

    @cached_property
    def _bare(self) -> Cohort:
        """Only `as_of` is asked of it, which reads the table afresh by its roles."""
        bare = copy(self.cohort)
        bare.roles = replace(bare.roles, features=(), categorical=())
        return bare

    def as_of(self, cutoff: Any) -> Cohort:
        """Its features are not read where the last fit may code them."""
        return (self._bare if self.last else self.cohort).as_of(cutoff)

    def source(self, then: Cohort, cutoff: Any) -> ResponseSource:
        if self.last and _stands_for(self.last, then):
            scored = partial(_predicted, self.last.predict, self.last.cohort.encoding)
            chunks = then.parts.zip(then.tables).map(scored).kept()
            source = self.last.on_knots(knots_of(then)).reading(chunks)
        else:
            then = self.cohort.as_of(cutoff) if self.last else then
            source = fitted_source(then, then.measure, *self.fitting)
            self.last = source if self.reuse else None
        return source.borrowing(self.past.shapes(then.arms.labels) if self.past else ())


def _stands_for(source: ResponseSource, later: Cohort) -> bool:
    earlier = source.cohort
    return (
        (earlier.arms.labels, earlier.measures, earlier.resolution)
        == (later.arms.labels, later.measures, later.resolution)
        and len(later) < GROWTH * len(earlier)
        and later.nonzero.sum() < GROWTH * earlier.nonzero.sum()
        and not (source.training.calendar.periods or Calendar.of(later).periods)
    )


def _predicted(predict: Any, encoding: Any, piece: Any) -> Any:
    rows, table = piece
    return predict(replace(rows, codes=encoding.encode(table, quiet=True)))
