"""A metric's scores as they stood at ascending cut-offs. Nothing is carried backwards in time.

With reuse, models are fitted again only when rows or responses have tripled, or the arms or their
split have changed. In between, the last models score the new rows, and the weights and the life
tables are worked out afresh.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pandas as pd

from latelift.cohort import Cohort, looks
from latelift.cohort.arms import find_label
from latelift.cohort.encoding import Encoding
from latelift.cohort.looks import Cutoff, Timeline
from latelift.cohort.outcome import Outcome
from latelift.cohort.roles import SECONDS, Roles
from latelift.cohort.rows import Rows
from latelift.errors import InputError, Lack, cannot, checked_measure
from latelift.inference.fitted import FittedSource
from latelift.inference.source import Nuisances, ScoreSource
from latelift.metrics.catalogue import metrics_of
from latelift.metrics.study import Fitting, Study, once
from latelift.model.lenders import Lenders
from latelift.parallel.parts import Parts
from latelift.response.calendar_time import change_points
from latelift.types import Array

GROWTH = 3.0  # in rows or responses: from there, models are fitted again
SAMPLE_ROWS = 8_000  # from which what is unseen of an outcome is drawn

Predicted = Parts[tuple[Nuisances, Timeline]]


@dataclass(frozen=True, eq=False)
class _Look:
    """The models of one look. `design` is which arms had begun, and when their split had changed.

    `predicted` has, for each fitted metric, every row of the arms that the models know.
    """

    study: Study
    design: tuple[int, ...]
    predicted: dict[str, Predicted] = field(default_factory=dict)


class _Outgrown(Exception):
    """The responses have tripled since the last fit."""


def checked_metric(cohort: Cohort, measure: str | None, horizon: float, purpose: str) -> str:
    """The name of a metric that can be followed by one horizon through many looks."""
    metrics = metrics_of(cohort)
    name = checked_measure(list(metrics), measure)
    timed = metrics[name].is_timed(metrics)
    if np.isfinite(horizon) and not timed:
        raise cannot("A horizon", name, Lack.TIME)
    if np.isinf(horizon) and timed and not metrics[name].has_delays:
        raise cannot(purpose, name, Lack.END)
    return name


class Hindcast:
    """`entered[k]` counts each arm's rows by cut-off k."""

    def __init__(
        self,
        cohort: Cohort,
        measure: str,
        cutoffs: Sequence[Cutoff],
        fitting: Fitting,
        past: Lenders | None,
        reuse: bool,
    ) -> None:
        cohort.require_past("An earlier look")
        fitting.check(cohort)
        self.cohort = cohort
        self.measure = measure
        self.cutoffs = cutoffs
        self.fitting = fitting
        self.past = past
        self.reuse = reuse and not cohort.roles.strata  # which, with their shares, differ by look
        times = [looks.in_seconds(cutoff) for cutoff in cutoffs]
        counted = partial(_entrants, cohort.roles, times, len(cohort.arms))
        self.entered = np.cumsum(cohort.parts.zip(cohort.tables).sum(counted), axis=0)
        self._last: _Look | None = None

    def rows(self, k: int) -> int:
        return int(self.entered[k].sum())

    def longest(self, k: int) -> float:
        """How long anyone can have been followed."""
        cutoff = self.cutoffs[k]
        if self.cohort.calendar is None:
            return float(cutoff)
        first, _ = self.cohort.calendar
        return (cutoff - first).total_seconds() / SECONDS[self.cohort.unit]

    def source(self, k: int) -> ScoreSource | None:
        """None while there are not yet outcomes to compare in the control and another arm."""
        entrants = np.diff(self.entered[: k + 1], axis=0, prepend=0) * self.cohort.assigned_share
        design = (*(self.entered[k] > 0), *change_points(entrants))
        last = self._last
        try:
            if last and last.design == design and self.rows(k) < GROWTH * len(last.study.cohort):
                metric = last.study.metrics[self.measure]
                with suppress(_Outgrown):
                    return metric.source(self.measure, partial(self._read, last, k))
            return self._fit(k, design)
        except InputError:
            return None

    def _fit(self, k: int, design: tuple[int, ...]) -> ScoreSource | None:
        then = self.cohort.as_of(self.cutoffs[k])
        if then.arms.control != self.cohort.arms.control:
            return None
        study = Study(then, self.fitting, self.past)
        source = study.source(study.name(self.measure))
        self._last = _Look(study, design) if self.reuse else None
        return source

    def _read(self, look: _Look, k: int, name: str) -> FittedSource:
        """One fitted metric at cut-off k, by the models of an earlier look."""
        fitted = look.study.fitted(name)
        predicted = once(look.predicted, name, lambda: self._predicted(look.study, name))
        chunks = predicted.map(partial(_as_of, self.cutoffs[k], self.cohort.roles)).kept()
        step = self.rows(k) // SAMPLE_ROWS + 1
        sample = Rows.join(chunks.gather(lambda c: c.rows.people(c.rows.one_in(step))))
        chunks = chunks.map(partial(_completed, sample.outcome.completion(sample))).kept()
        source = fitted.reading_later(chunks, self.longest(k))
        responses = sum(table.responses.sum() for table in source.plain)
        if responses >= GROWTH * fitted.cohort.nonzero.sum():
            raise _Outgrown
        return look.study.borrowing(name, source)

    def _predicted(self, study: Study, name: str) -> Predicted:
        cohort = self.cohort
        then = study.cohort
        found = [find_label(label, then.arms.labels) for label in cohort.arms.labels]
        numbers = np.array([-1 if number is None else number for number in found], np.int8)
        timelines = cohort.records(name).map(
            partial(Timeline.of, study.fitted_metric(name).outcome)
        )
        predict = partial(_predicted, study.fitted(name).predict, then.encoding, numbers)
        return cohort.parts.zip(cohort.tables).zip(timelines).map(predict).kept()


def _entrants(
    roles: Roles, times: Sequence[float], n_arms: int, piece: tuple[Rows, pd.DataFrame]
) -> Array:
    rows, table = piece
    look = np.searchsorted(times, looks.starts(roles, table))
    counts = np.bincount(look * n_arms + rows.arm, rows.count, (len(times) + 1) * n_arms)
    return counts.reshape(-1, n_arms)[:-1].astype(np.int64)


def _predicted(
    predict: Callable[[Rows], Nuisances],
    encoding: Encoding,
    numbers: Array,
    piece: tuple[tuple[Rows, pd.DataFrame], Timeline],
) -> tuple[Nuisances, Timeline]:
    """`numbers` has each arm's number at the look of the fit, or -1 if it had not begun."""
    (rows, table), timeline = piece
    codes = encoding.encode(table, quiet=True)
    rows = replace(rows, codes=codes, levels=encoding.levels(table))
    rows = replace(rows, arm=numbers[rows.arm], outcome=timeline.outcome)
    known = rows.arm >= 0
    return predict(rows.take(known)), timeline.take(known)


def _as_of(cutoff: Cutoff, roles: Roles, piece: tuple[Nuisances, Timeline]) -> Nuisances:
    chunk, timeline = piece
    begun, outcome = timeline.as_of(cutoff, roles)
    chunk = chunk.take(begun)
    return replace(chunk, rows=replace(chunk.rows, outcome=outcome))


def _completed(complete: Callable[[Rows], Outcome], chunk: Nuisances) -> Nuisances:
    return replace(chunk, rows=replace(chunk.rows, outcome=complete(chunk.rows)))
