"""A test day by day, with intervals that hold however often one looks.

Each look uses only what was known on its day. Models are fitted again when rows or responses have
tripled, or the arms or their split have changed. In between, the last models score the new rows,
and the weights and life tables are worked out afresh.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from latelift.analysis.analysis import Analysis
from latelift.analysis.averages import OWN, tidy
from latelift.analysis.hindcast import GROWTH, fitted_source
from latelift.analysis.replays import checked_cutoffs
from latelift.cohort import Cohort, looks
from latelift.cohort.arms import find_label
from latelift.cohort.looks import Timeline
from latelift.cohort.roles import SECONDS
from latelift.cohort.rows import Rows
from latelift.errors import InputError, LateliftWarning, by_measure, checked_level
from latelift.inference.estimator import whole_means
from latelift.inference.followed import Followed, FollowedSource
from latelift.inference.intervals import COLUMNS, Row
from latelift.inference.sequential import information, planned_rows
from latelift.learners.registry import families_from, learner_from
from latelift.learners.training import require_cohort, seed_from
from latelift.metrics.response.scores import ResponseSource
from latelift.model.lenders import DRIFT, Lenders, lenders_of
from latelift.parallel.parts import Parts, threads
from latelift.response.calendar_time import change_points
from latelift.response.horizons import checked_horizon
from latelift.response.life_table import Knots
from latelift.types import Array

BENEFIT, HARM, GO_ON = "stop for benefit", "stop for harm", "go on"

N_KNOTS, SAMPLE_ROWS = 512, 8_000


def monitor(
    cohort: Cohort | Analysis,
    *,
    horizon: float | None = None,
    planned: float | bool = True,
    measure: str | None = None,
    level: float = 0.95,
    every: float | None = None,
    cutoffs: Sequence[Any] | None = None,
    history: Any = None,
    drift: float = DRIFT,
    learner: Any = "additive",
    delay: Any = "auto",
    random_state: int | None = 0,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Each arm's effect at every look so far, and whether the test could have stopped there.

    Args:
        cohort: A `Cohort` with dates, or an `Analysis`, whose history is then used.
        horizon: Count responses up to this time; None for eventually. Fix it before the test.
        planned: The rows planned in all, or True for 20,000. Intervals hold at any size, and are
            narrowest near this one. Fix it before the test too.
        measure: For a log of events, "count" or "amount". These need a horizon.
        every: The time between looks, by default a day; or give the looks as `cutoffs`.
        history, drift, learner, delay, random_state, n_jobs: As in `analyze`.

    Returns:
        A row per `cutoff` and arm: the `rows` by then, `estimate`, `std_error`, `lower`, `upper`,
        `p_value`, and a `decision`: "stop for benefit", "stop for harm" or "go on". A `note` says
        why a look has no answer. With no effect, an arm is ever stopped with chance 1 - `level`.

    Example:
        >>> monitor(cohort, horizon=14, planned=40_000).query("decision != 'go on'").head(1)
    """
    if isinstance(cohort, Analysis):
        history = cohort.lenders if history is None else history
        cohort = cohort.cohort
    by, level = checked_horizon(horizon), checked_level(level)
    measure, size = _checked(cohort, measure, by), planned_rows(planned, "planned")
    if size is None:
        raise InputError("planned must be the number of rows planned in all, or True.")
    learner_from(learner, cohort.arms), families_from(delay)
    fitting = {"learner": learner, "delay": delay, "random_state": seed_from(random_state)}
    times = looks.look_times(cohort, every) if cutoffs is None else checked_cutoffs(cohort, cutoffs)
    rows = []
    with threads(n_jobs), warnings.catch_warnings(action="ignore", category=LateliftWarning):
        past = lenders_of(cohort, history, drift) if measure == "response" else None
        watch = _Watch(looks.keyed(cohort), times, measure, past, fitting)
        for k, cutoff in enumerate(times):
            count = int(watch.entered[k].sum())
            said, why = watch.look(k, by, level, information(count, size))
            for arm in cohort.arms.labels[1:]:
                row = dict.fromkeys(COLUMNS, np.nan) | said.get(arm, {"note": why})
                about = {"cutoff": cutoff, "arm": arm, "horizon": by, "rows": count}
                rows.append(about | row | {"decision": _decision(row, cohort.desirable)})
    table = tidy(rows)
    table.attrs |= {"level": level, "unit": cohort.unit, "measure": measure, "planned": size}
    return table


def _checked(cohort: Cohort, measure: str | None, horizon: float) -> str:
    require_cohort(cohort)
    cohort.arms.require_discrete("monitor")
    cohort.require_comparison("monitor")
    if cohort.calendar is None:
        raise InputError(
            "monitor needs dates, to know what was known on each day. Give start, response and "
            "cutoff. Without dates, ask for ate(sequential=...) at each look."
        )
    measure = by_measure({name: name for name in cohort.measures}, measure)
    if measure == "received":
        raise InputError("Taking the treatment has no time here, so it cannot be monitored.")
    if np.isinf(horizon) and measure in ("count", "amount"):
        raise InputError(f"A {measure} has no end, so monitoring it needs a horizon.")
    return measure


def _decision(row: Row, desirable: bool) -> str:
    if not (row["lower"] > 0 or row["upper"] < 0):
        return GO_ON
    return BENEFIT if (row["lower"] > 0) == desirable else HARM


@dataclass(frozen=True, eq=False)
class _Fitted:
    """The models of one look, with what they predict for every row of the arms that they know."""

    source: FollowedSource
    pieces: Parts[tuple[Followed, Timeline]]
    state: tuple[Any, ...]
    rows: int


class _Watch:
    """`entered[k]` counts each arm's rows by look k."""

    def __init__(
        self,
        cohort: Cohort,
        times: Sequence[pd.Timestamp],
        measure: str,
        past: Lenders | None,
        fitting: dict[str, Any],
    ) -> None:
        self.cohort, self.times, self.measure = cohort, times, measure
        self.past, self.fitting = past, fitting
        self.timings = cohort.tables.map(partial(Timeline.of, cohort.kind, cohort.roles)).kept()
        counted = partial(_entrants, [time.timestamp() for time in times], len(cohort.arms))
        self.entered = np.cumsum(cohort.parts.zip(self.timings).sum(counted), axis=0)
        self.fitted: _Fitted | None = None

    def look(self, k: int, horizon: float, level: float, looked: float) -> tuple[dict, str]:
        """The arms' effects, and why any other has none."""
        cohort, calendar = self.cohort, self.cohort.calendar
        assert calendar is not None
        longest = (self.times[k] - calendar[0]).total_seconds() / SECONDS[cohort.unit]
        early = f"Too few people have been followed for {horizon:g} {cohort.unit}."
        if self.past is None and longest * (1 + 1e-2) < horizon < np.inf:
            return {}, early
        try:
            source = self._source(k, longest)
        except InputError:
            return {}, "There are not yet responses in a control and another arm."
        told = [a.borrows(horizon) or not a.horizon < horizon < np.inf for a in source.arms]
        if not (told[0] and any(told[1:])):
            return {}, early
        estimands = source.estimands(horizon)
        means, own = (
            replace(whole_means(each.table(estimands)), information=looked) if each else None
            for each in (source, source.own)
        )
        assert means is not None
        said = {}
        for arm, label in enumerate(source.cohort.arms.labels):
            if arm and told[arm]:
                said[label] = row = means.difference(arm, 0, level)
                if own and "borrowed" in row:
                    alone = own.difference(arm, 0, level)
                    row |= {f"own_{name}": alone[name] for name in OWN}
        return said, early

    def _source(self, k: int, longest: float) -> FollowedSource:
        entrants = np.diff(self.entered[: k + 1], axis=0, prepend=0) * self.cohort.assigned_share
        state = (*(self.entered[k] > 0), *change_points(entrants))
        fitted, source = self.fitted, None
        if fitted and fitted.state == state and self.entered[k].sum() < GROWTH * fitted.rows:
            source = self._read(fitted, k, longest)
            seen = sum(table.responses.sum() for table in source.plain)
            source = source if seen < GROWTH * fitted.source.cohort.nonzero.sum() else None
        if source is None:
            self.fitted = self._fit(k, state)
            source = self.fitted.source
        if self.past and isinstance(source, ResponseSource):
            return source.borrowing(self.past.shapes(source.cohort.arms.labels))
        return source

    def _fit(self, k: int, state: tuple[Any, ...]) -> _Fitted:
        then = self.cohort.as_of(self.times[k])
        if then.arms.control != self.cohort.arms.control:
            raise InputError("The control has not begun.")
        source = fitted_source(then, self.measure, *self.fitting.values())
        assert isinstance(source, FollowedSource)
        found = [find_label(label, then.arms.labels) for label in self.cohort.arms.labels]
        numbers = np.array([-1 if number is None else number for number in found], np.int8)
        predict = partial(_predicted, source.predict, then.encoding, numbers)
        pieces = self.cohort.parts.zip(self.cohort.tables).zip(self.timings).map(predict)
        return _Fitted(source, pieces.kept(), state, len(then))

    def _read(self, fitted: _Fitted, k: int, longest: float) -> FollowedSource:
        kind = self.cohort.kind
        chunks = fitted.pieces.map(partial(_as_of, self.times[k], self.cohort.roles)).kept()
        step = np.uint64(self.entered[k].sum() // SAMPLE_ROWS + 1)
        sample = Rows.join(chunks.gather(lambda c: c.rows.take(c.rows.key % step == 0)))
        measure = None if self.measure == self.cohort.measure else self.measure
        chunks = chunks.map(partial(_completed, kind.completion(sample), measure)).kept()
        knots = Knots.regular(longest, fitted.source.cohort.clock, N_KNOTS)
        return fitted.source.on_knots(knots).reading(chunks)


def _entrants(times: Sequence[float], n_arms: int, piece: tuple[Rows, Timeline]) -> Array:
    rows, look = piece[0], np.searchsorted(times, piece[1].start)
    counts = np.bincount(look * n_arms + rows.arm, minlength=(len(times) + 1) * n_arms)
    return counts.reshape(-1, n_arms)[:-1]


def _predicted(predict: Any, encoding: Any, numbers: Array, piece: Any) -> tuple[Any, Timeline]:
    (rows, table), times = piece
    rows = replace(rows, codes=encoding.encode(table, quiet=True), arm=numbers[rows.arm])
    return predict(rows.take(rows.arm >= 0)), times.take(rows.arm >= 0)


def _as_of(time: pd.Timestamp, roles: Any, piece: tuple[Followed, Timeline]) -> Followed:
    begun, outcome = piece[1].as_of(time, roles)
    chunk = piece[0].take(begun)
    return replace(chunk, rows=replace(chunk.rows, outcome=outcome))


def _completed(complete: Any, measure: str | None, chunk: Followed) -> Followed:
    outcome = complete(chunk.rows)
    outcome = outcome if measure is None else outcome.measured(measure)
    return replace(chunk, rows=replace(chunk.rows, outcome=outcome))
