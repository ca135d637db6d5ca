"""Counts and totals of a log's events, and the base of any other metric that adds up over time."""

from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pandas as pd

from latelift.cohort import Cohort
from latelift.cohort.definition import Columns
from latelift.cohort.events import Total as Growing
from latelift.cohort.joining import refuse_huge
from latelift.cohort.records import Events, Records
from latelift.errors import Doubt, InputError, Lack, cannot
from latelift.inference import payback
from latelift.inference.checks import Check, outliers
from latelift.inference.fitted import Fitted, FittedSource
from latelift.inference.source import ScoreSource
from latelift.learners.training import Training
from latelift.metrics.protocol import Capped, Wording, declared, one_each
from latelift.metrics.selection import OfEvents, keys_of
from latelift.metrics.total.likelihood import Exposed
from latelift.metrics.total.path import Paths
from latelift.metrics.total.predictor import TotalPredictor
from latelift.metrics.total.scores import TotalSource
from latelift.parallel.parts import Parts
from latelift.types import Array

if TYPE_CHECKING:
    from latelift.metrics.study import Past, Split

MOST_AT_CAP = 0.02  # of people


@dataclass(frozen=True, kw_only=True)
class Growth(OfEvents, Capped):
    """A sum that grows with a person's events.

    Args:
        distinct: A column of the log. A person's events that share a value in it count once.
    """

    distinct: Hashable = None

    @abstractmethod
    def valued(self, records: Records) -> tuple[Events, Array]:
        """Every event with what it would add, and a flag for those that count."""

    def steps(self, events: Events) -> Events:
        """What each person's total grows by, and when. By default, by each event's value.

        A step may depend on the person's earlier events, and never on later ones.
        """
        return events

    def event_columns(self) -> list[Hashable]:
        keys = [] if self.distinct is None else [self.distinct]
        return [*super().event_columns(), *keys]

    def marks(self, events: Columns) -> dict[str, Array]:
        marks = super().marks(events)
        if self.distinct is not None:
            marks["key"] = keys_of(events, self.distinct)
        return marks

    def outcome(self, records: Records) -> Growing:
        events, counted = self.valued(records)
        events = events.take(counted)
        if self.distinct is not None:
            key = records.marks()["key"][counted]
            events = events.take(self._once(records.name, events, key))
        return records.total(self._within_cap(self.steps(events)))

    def _once(self, name: str, events: Events, key: Array) -> Array:
        """A flag for each key's first event. An event without a key stands alone."""
        alone = np.isnan(key)
        first = events.firsts(key) | alone
        first_of_value = ~pd.DataFrame({0: events.person, 1: key, 2: events.value}).duplicated()
        if (first_of_value & ~first).any():
            raise InputError(
                f"Metric {name!r} counts each {self.distinct!r} once, but rows that share one "
                "differ in their value. If they are an order's lines, leave distinct out to add "
                "them up. If some are refunds or earlier states, leave those out with where."
            )
        return first

    def _within_cap(self, steps: Events) -> Events:
        """Each step adds what it moves the person's capped running total by."""
        if self.cap is None:
            return steps
        after = pd.Series(steps.value).groupby(steps.person).cumsum().to_numpy()
        added = self.capped(after) - self.capped(after - steps.value)
        return replace(steps, value=added).take(added != 0)

    def log_doubts(self, name: str, events: Parts[Columns]) -> list[Doubt]:
        doubts = super().log_doubts(name, events)
        keyless = 0 if self.distinct is None else events.sum(partial(_keyless, self))
        if keyless:
            message = f"Column {self.distinct!r} is empty in {keyless:,} rows of metric {name!r}."
            doubts.append(Doubt("metrics", message, "Each counts by itself. Fill the keys in."))
        return doubts

    def cohort_doubts(self, name: str, cohort: Cohort) -> list[Doubt]:
        if self.distinct is not None:  # so that rows in conflict are refused at once
            cohort.sampled(name, self.outcome)
        return []

    def require_something(self, name: str, cohort: Cohort) -> None:
        if cohort.arms.continuous:
            raise cannot("A total over time", name, Lack.DOSES)
        self.require_cap(name)
        if not cohort.nonzero.any():
            raise InputError(
                f"Metric {name!r} is 0 for all {len(cohort):,} people, so there is nothing to "
                "learn yet. Check its columns and its options, or wait. A row with a negative "
                "amount is a refund, which a count leaves out."
            )

    def train(self, cohort: Cohort, split: "Split") -> Training:
        likelihood = Exposed.of(cohort)
        return split.train(self, cohort, [likelihood], prepare=likelihood.prepared)

    def fitted_source(self, fitted: Fitted, split: "Split") -> TotalSource:
        fixed_cap = self.cap if self.cap_quantile is None else None  # a quantile rises with time
        return TotalSource(fitted, split.window_censoring, fixed_cap)

    def fitted_predictor(self, name: str, split: "Split") -> TotalPredictor:
        predictor = TotalPredictor.of(name, bool(self.desirable), split.training(name))
        with suppress(InputError):  # too many arms and features for a propensity
            return predictor.projected(_totals(split.study.fitted(name)))
        return predictor

    def aided(self, source: FittedSource, past: "Past") -> TotalSource:
        paths = past.paths(source.measure, source.cohort.arms.labels)
        return _totals(source).borrowing(paths, past.drift)

    def paths(self, source: Callable[[], FittedSource]) -> Paths:
        return Paths.of(source())

    def loans(self, source: ScoreSource) -> pd.DataFrame:
        lending = _totals(source).lending
        return lending.table(source.cohort.arms.labels) if lending else super().loans(source)

    def wording(self, name: str, is_rate: bool) -> Wording:
        label = self.label or name
        return Wording(f"{label} per person", f"unit of {label}", label)

    def remark(self, horizon: float) -> str:
        if self.cap_quantile is None:
            return super().remark(horizon)
        return f"Within follow-up, each person counts for at most {self.cap:.4g}."

    def levels_off(self, source: ScoreSource) -> bool:
        """The control catches up with an arm whose people have reached the cap."""
        if self.cap is None:
            return False
        rows = source.cohort.sample
        at_cap = np.abs(rows.outcome.so_far) >= self.cap * (1 - 1e-9)
        return bool(np.average(at_cap, weights=rows.weight) > MOST_AT_CAP)

    def checks(self, source: ScoreSource) -> Iterator[Check]:
        if not self.levels_off(source):
            yield from payback.checks(source)
        yield from outliers(source, self.cure)
        if lending := _totals(source).lending:
            yield from lending.checks(source.measure, source.cohort.arms.labels)


@dataclass(frozen=True, kw_only=True)
class TotalMetric(Growth):
    """The base of a user's own total: name the log's `columns`, and give each event's `values`.

    It takes `where`, `distinct`, `after`, `cap`, `cap_quantile` and `desirable`, as `Total` does.

    Example:
        >>> class Margin(TotalMetric):
        ...     columns = ("total", "cost")
        ...     def values(self, events):
        ...         return events.numbers("total") - events.numbers("cost")
    """

    columns: ClassVar[Sequence[Hashable]] = ()

    @abstractmethod
    def values(self, events: Columns) -> Array:
        """What each of some rows of the log adds. It must depend on that row alone."""

    def event_columns(self) -> list[Hashable]:
        return [*declared(self.columns), *super().event_columns()]

    def marks(self, events: Columns) -> dict[str, Array]:
        values = one_each(self.values(events), len(events), self)
        matching = self.matching(events)
        subject = f"The value of {type(self).__name__} for the events"
        refuse_huge(events.frame, np.where(matching, values, 0.0), subject)
        return super().marks(events) | {"value": np.where(matching, np.nan_to_num(values), np.nan)}

    def valued(self, records: Records) -> tuple[Events, Array]:
        """The measure "amount" has no marks, as every event carries its amount."""
        events = records.events()
        marks = records.marks()
        return replace(events, value=marks.get("value", events.value)), self.chosen(events, marks)

    def log_doubts(self, name: str, events: Parts[Columns]) -> list[Doubt]:
        doubts = super().log_doubts(name, events)
        missing = events.sum(partial(_missing, self))
        if missing:
            message = f"Metric {name!r} has no value for {missing:,} rows of the log."
            remedy = "They count as 0. Fill them in, or the totals are too low."
            doubts.append(Doubt("metrics", message, remedy))
        repeated = 0 if self.distinct is not None else events.sum(partial(_repeated, self))
        if repeated:
            message = f"Metric {name!r} adds up rows of the log that repeat another: {repeated:,}."
            remedy = (
                "If the export repeats rows, remove them first. If an order's total stands on each "
                "of its lines, give distinct."
            )
            doubts.append(Doubt("metrics", message, remedy))
        return doubts


@dataclass(frozen=True)
class Total(TotalMetric):
    """The sum of a column of the log, for each person by the horizon. Refunds lower it.

    Args:
        column: The log's column of numbers.
        where: {column: a value or a list of values}, which an event must match to count.
        distinct: A column of keys. Use it where an order's total stands on each of its lines.
        after: Only events at this time since the start, or later, count.
        cap, cap_quantile: The most that a person's total counts for; or that, as a quantile of
            everyone's totals so far.
        desirable: False where less is better. By default, as the cohort has it.

    Example:
        >>> Total("total", where={"status": ["paid", "shipped"]}, cap_quantile=0.999)
    """

    column: Hashable

    def event_columns(self) -> list[Hashable]:
        return [self.column, *super().event_columns()]

    def values(self, events: Columns) -> Array:
        return events.numbers(self.column)

    def may_be_money(self, amount: Hashable) -> bool:
        return bool(self.desirable) and not self.after and amount in (None, self.column)

    @property
    def with_quantile(self) -> str:
        return f"Total({self.column!r}, cap_quantile=0.99)"


@dataclass(frozen=True, kw_only=True)
class Count(Growth):
    """The number of a person's events by the horizon. A negative `amount` is no event.

    Args:
        distinct: A column of keys, so that the lines of one order count once.
        where, after, cap, cap_quantile, desirable: As for `Total`.

    Example:
        >>> Count(distinct="order_id", where={"status": "paid"})
    """

    @property
    def counts_wins(self) -> bool:
        return bool(self.desirable) and not self.after

    def counts_rows(self) -> bool:
        return self.distinct is None

    def valued(self, records: Records) -> tuple[Events, Array]:
        events, counted = self.real_events(records)
        return replace(events, value=np.ones(len(counted))), counted

    def wording(self, name: str, is_rate: bool) -> Wording:
        label = self.label or name
        return Wording(f"the number of {label} per person", "event", label)

    @property
    def with_quantile(self) -> str:
        return "Count(cap_quantile=0.99)"


def _totals(source: ScoreSource) -> TotalSource:
    assert isinstance(source, TotalSource)
    return source


def _keyless(metric: Growth, events: Columns) -> int:
    return int(np.sum(np.isnan(keys_of(events, metric.distinct)) & metric.matching(events)))


def _repeated(metric: TotalMetric, events: Columns) -> int:
    """The matching rows that equal an earlier one in every column that was read."""
    return int(np.sum(events.frame.duplicated().to_numpy() & metric.matching(events)))


def _missing(metric: TotalMetric, events: Columns) -> int:
    values = one_each(metric.values(events), len(events), metric)
    return int(np.sum(np.isnan(values) & metric.matching(events)))
