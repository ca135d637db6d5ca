"""The validated table that every other part of the package trusts."""

import inspect
from collections.abc import Hashable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from latelift.cohort import first_response, from_log, receipt, status
from latelift.cohort.assembly import assemble
from latelift.cohort.clock import Clock
from latelift.cohort.competing import Competing, DatedCompeting
from latelift.cohort.events import EventLog
from latelift.cohort.known import Known
from latelift.cohort.outcome import Outcome
from latelift.cohort.reporting import ReportedResponse
from latelift.cohort.roles import FIRST, Log, Roles
from latelift.cohort.rows import Rows
from latelift.errors import Doubt, InputError, listing
from latelift.parallel.parts import Parts, gathered
from latelift.tables.formats import Formats
from latelift.tables.frames import as_pandas, is_dask, pieces
from latelift.tables.reading import read_table


class Cohort:
    """People, what they were given, and what has been seen of them since.

    Build one with `from_frame`, `read` or `from_events`. `summary` counts rows and responses by
    arm, `dropped` lists what `invalid="drop"` left out, `events` counts what became of a log's
    rows, and `doubts` holds the warnings raised.

    Code that reads rows uses `parts`, the encoded chunks, or `tables`, the same rows as given.
    `sample` is every row of a small cohort, and a weighted sample of a large one.
    """

    events: pd.Series | None = None

    def __init__(self, source: Parts[pd.DataFrame], roles: Roles, doubts: Sequence[Doubt]) -> None:
        self.kind = _kind(roles)
        self.measures = self.kind.measures(roles) + [receipt.MEASURE] * (roles.received is not None)
        self.measure = self.measures[0]
        built = assemble(source, roles, self.kind)
        self.roles, self.frames = roles, source
        self.parts, self.tables, self.sample = built.parts, built.tables, built.sample
        self.encoding, self.arms = built.encoding, built.arms
        self.dropped = pd.DataFrame(
            [(fault.problem, fault.count, list(fault.rows)) for fault in built.faults],
            columns=["problem", "count", "first_rows"],
        )
        left_out = [Doubt("dropped", f"Left out: {fault}", fault.fix) for fault in built.faults]
        self.doubts = [*doubts, *left_out, *built.doubts]
        if roles.competes and not self.parts.sum(lambda rows: int(rows.left.sum())):
            self.measures.remove("competing")
        self._tally = self.parts.sum(partial(_tally, n_arms=len(self.arms)))
        self.nonzero = self._tally[1].astype(int)  # each arm's rows with a response so far

    @classmethod
    def from_frame(
        cls,
        frame: Any,
        *,
        treatment: Hashable = None,
        control: Hashable = None,
        features: Sequence[Hashable] = (),
        start: Hashable = None,
        response: Hashable = None,
        cutoff: Any = None,
        unit: str = "days",
        duration: Hashable = None,
        event: Hashable = None,
        outcome: Hashable = None,
        dose: Hashable = None,
        weight: Hashable = None,
        cluster: Hashable = None,
        propensity: Mapping[Any, Any] | None = None,
        id: Hashable = None,
        keep: Sequence[Hashable] = (),
        desirable: bool = True,
        resolution: float | None = None,
        invalid: str = "raise",
        categorical: Sequence[Hashable] = (),
        dayfirst: bool | None = None,
        reported: Hashable = None,
        lag: float | None = None,
        end: Hashable = None,
        event_value: Any = None,
        competing_value: Any = None,
        censored_value: Any = None,
        competing: Hashable = None,
        received: Hashable = None,
        count: Hashable = None,
    ) -> "Cohort":
        """Validate a pandas, Polars, Arrow or Dask table with one row per person.

        Args:
            treatment: The column of arms. For an amount, give `dose` instead.
            control: The arm, or the dose, to compare with. It may be left out for 0/1,
                false/true, or an arm called "control"; the lowest dose is the default.
            features: Names or patterns of columns that were known before treatment.
            start, response, cutoff: When each row began, when it responded (empty if it has not),
                and the time, or column of times, up to which responses are recorded.
            unit: The unit of all times, from "seconds" to "years".
            duration, event: In place of timestamps, the time followed, and whether it ended in
                a response.
            outcome: In place of either, an outcome known at once: 0/1, or any number.
            weight: Sampling weights. Their scale does not matter.
            cluster: Rows that are not independent share a value here.
            propensity: Known chances of assignment, as {arm: a number or a column}.
            id: Each row's key. With it, row order and partitions change no answer.
            keep: Other columns to group by.
            desirable: False where a response is bad, such as a relapse.
            resolution: The step in which times are recorded, 0 for exact; by default it is read
                from the times.
            invalid: "raise", or "drop" to leave impossible rows out and report them.
            categorical: Features to read as categories although they look like numbers.
            dayfirst: Whether 03/04/2026 is in April. Needed only where the dates leave it open.
            reported: When each response reached the table, if that was some time after it.
            lag: In place of `reported`, the longest usual lag. That much of the end is not read.
            end: With `start` and `event`, when each row had its event or was last seen.
            event_value, competing_value, censored_value: Where `event` holds status codes: the
                code or codes of a response, of events that rule one out, such as death, and of
                censoring. One code may go unlisted, and then means censored.
            competing: In place of codes, when such an event happened; empty if none has.
            received: Whether each row took the treatment, or the label of the arm that it took.
            count: How many people each row stands for. The cohort has a row for each of them.

        Example:
            >>> Cohort.from_frame(frame, treatment="arm", features=["age", "days_*"],
            ...                   start="sent_at", response="bought_at", cutoff="2026-03-01")
        """
        options = {name: value for name, value in locals().items() if name not in ("cls", "frame")}
        table = frame if is_dask(frame) else as_pandas(frame)
        header = list(table.columns)
        roles, doubts = Roles(**options).resolved(header)
        source = pieces(table, roles.used(header)).steady()
        formats = Formats.of(source, roles.dated, dayfirst)
        cohort = cls(source, status.settled(replace(roles, formats=formats), source), doubts)
        for doubt in cohort.doubts:
            doubt.warn()
        return cohort

    @classmethod
    def read(
        cls,
        path: str | PathLike[str],
        *,
        encoding: str = "utf-8",
        sheet: str | None = None,
        decimal: str | None = None,
        **roles: Any,
    ) -> "Cohort":
        """Read CSV, TSV, Parquet or xlsx. `roles` are the arguments of `from_frame`."""
        inspect.signature(cls.from_frame).bind(None, **roles)
        wanted = Roles(**roles).wanted()
        frame = read_table(path, wanted=wanted, encoding=encoding, sheet=sheet, decimal=decimal)
        return cls.from_frame(frame, **roles)

    @classmethod
    def from_events(
        cls,
        people: Any,
        events: Any,
        *,
        id: Hashable,
        start: Hashable,
        time: Hashable,
        cutoff: Any = None,
        amount: Hashable = None,
        past: float | None = None,
        cap: float | None = None,
        encoding: str = "utf-8",
        decimal: str | None = None,
        **roles: Any,
    ) -> "Cohort":
        """Join a table of people with a log of their events, such as orders. Frames or paths.

        People without events stay in. Events before a person's start become the features
        `past_count`, `past_amount` and `past_recency`, and those after the cut-off are left out.
        Questions then take `measure`: "response" for the first event, "count" or "amount".

        Args:
            id: The column, in both tables, that names the person.
            start, cutoff: When each person began, and the time up to which the log is complete.
            time, amount: The log's columns of when each event happened, and what it came to.
            past: How far before the start to look, in the cohort's unit; 0 for not at all. By
                default, as far as the log covers for everyone, up to a year.
            cap: The most that one event's amount may count for. By default nothing is trimmed.
            encoding, decimal: For files, as in `read`.
            roles: `treatment`, `features` and the other arguments of `from_frame`.

        Example:
            >>> Cohort.from_events("people.csv", "orders.csv", id="customer", treatment="arm",
            ...     start="sent_at", time="ordered_at", amount="total", cutoff="2026-03-01")
        """
        inspect.signature(cls.from_frame).bind(None, response=FIRST, **roles)
        log, reading = Log(time, amount, past, cap), {"encoding": encoding, "decimal": decimal}
        given = Roles(id=id, start=start, response=FIRST, cutoff=cutoff, log=log, **roles)
        people = from_log.table_of(people, [n for n in given.wanted() if n != FIRST], **reading)
        events = from_log.table_of(events, log.columns(id), **reading)
        found, checked, doubts = from_log.joined(people, events, given)
        cohort = cls(found.people, checked, doubts)
        cohort.events = found.counts
        for doubt in cohort.doubts:
            doubt.warn()
        return cohort

    def __len__(self) -> int:
        return int(self._tally[0].sum())

    def __repr__(self) -> str:
        arms = "doses" if self.arms.continuous else f"arms {listing(self.arms.labels)}"
        responses = "" if self.plain else f", {int(self._tally[1].sum()):,} responses"
        return f"Cohort({len(self):,} rows{responses}, {len(self.features)} features, {arms})"

    @property
    def features(self) -> list[Hashable]:
        return self.encoding.names

    @property
    def unit(self) -> str:
        return self.roles.unit

    @cached_property
    def clock(self) -> Clock:
        rows = self.sample
        return Clock.read(rows.time.clip(0), rows.event, self.unit, self.roles.resolution)

    @property
    def resolution(self) -> float:
        """The step in which times are recorded, or 0 if they are exact."""
        return 0.0 if self.plain else self.clock.resolution

    @property
    def plain(self) -> bool:
        """Whether the outcome is a number known at once, not a response that may come late."""
        return issubclass(self.kind, Known)

    @property
    def clustered(self) -> bool:
        return self.roles.cluster is not None

    @property
    def desirable(self) -> bool:
        return self.roles.desirable

    @property
    def summary(self) -> pd.DataFrame:
        """A row per arm: `rows`, total `weight`, and `responses` with their weighted
        `share_responded`; or for an outcome known at once, its weighted `mean`."""
        rows, _, weight, total = self._tally
        counts = {"rows": rows.astype(int), "responses": self.nonzero, "weight": weight}
        average = {self.kind.average: total / np.where(weight > 0, weight, np.nan)}
        table = pd.DataFrame({"arm": self.arms.labels, **counts, **average})
        return table.drop(columns="responses") if self.plain else table

    def delay_blind(self) -> pd.DataFrame:
        """What a plain count says: each arm's average in `summary`, less the control's."""
        table = self.summary[["arm", self.kind.average]]
        seen = table[self.kind.average]
        return table.assign(estimate=seen - seen.iloc[0]).iloc[1:].reset_index(drop=True)

    @cached_property
    def calendar(self) -> tuple[pd.Timestamp, pd.Timestamp] | None:
        """The first start and the last cut-off, where the cohort has timestamps."""
        if self.roles.start is None:
            return None
        spans = pd.DataFrame(self.tables.gather(partial(first_response.span, roles=self.roles)))
        return spans[0].min(), spans[1].max()

    @cached_property
    def assigned_share(self) -> float:
        """Independent assignments per row: less than 1 where whole clusters share an arm."""
        if not self.clustered:
            return 1.0
        rows = self.sample
        count = len(np.unique(rows.cluster))
        whole = len(np.unique(rows.cluster + rows.arm.astype(np.uint64))) == count
        return count / len(rows) if whole else 1.0

    def measured(self, measure: str) -> "Cohort":
        """The same rows, with the outcome of one of the cohort's `measures`."""
        if measure == self.measure:
            return self
        view, derived = copy(self), partial(_measured, measure)
        view.measure, view.doubts = measure, []
        if not self.plain:
            view.clock = self.clock
        view.parts, view.sample = self.parts.map(derived).kept(), derived(self.sample)
        view.kind = type(view.sample.outcome)
        view._tally = view.parts.sum(partial(_tally, n_arms=len(self.arms)))
        view.nonzero = view._tally[1].astype(int)
        return view

    def gathered(self) -> Rows:
        """Every row, in the table's order."""
        return gathered(self.parts, Rows.join)

    def as_of(self, cutoff: Any) -> "Cohort":
        """What was known at an earlier time; with durations only, after that much follow-up."""
        self.require_times("as_of")
        roles = replace(self.roles, until=cutoff)
        if roles.start is None:
            return Cohort(self.frames, roles, ())
        return Cohort(self.frames.map(partial(first_response.begun, roles=roles)), roles, ())

    def require_times(self, purpose: str) -> None:
        if self.plain:
            raise InputError(
                f"{purpose} needs the time of each response, and {self.roles.outcome!r} is an "
                "outcome known at once. Give start, response and cutoff, or duration and event."
            )

    def require_fit(self, purpose: str) -> None:
        """Refuse a cohort from which no effect can be learned."""
        self.require_comparison(purpose)
        seen = self.sample.outcome.so_far
        if self.plain and seen.min() == seen.max():
            raise InputError(
                f"Column {self.roles.outcome!r} is {seen[0]:g} in every row, so there is no effect "
                "to find. Check that it is the outcome."
            )
        if not self.plain and not self._tally[3].any():
            raise InputError(
                f"There are no responses in column {self.roles.event or self.roles.response!r} "
                f"among the {len(self):,} rows, so there is nothing to learn yet. Check the column "
                "and the cut-off, or wait."
            )

    def require_comparison(self, purpose: str) -> None:
        """Refuse a cohort without two arms to compare."""
        labels = np.array(self.arms.labels, object)
        if len(labels) < 2:
            raise InputError(
                f"{purpose} needs two arms or more, and column "
                f"{self.roles.treatment or self.roles.dose!r} has only {listing(labels)}."
            )
        if not self.arms.continuous and len(empty := labels[self._tally[2] == 0]):
            raise InputError(f"Every row of arm {listing(empty)} has weight 0. Leave the arm out.")


def _measured(measure: str, rows: Rows) -> Rows:
    taken = measure == receipt.MEASURE
    return replace(
        rows, outcome=receipt.Receipt.of(rows) if taken else rows.outcome.measured(measure)
    )


def _kind(roles: Roles) -> type[Outcome]:
    if roles.log is not None:
        return EventLog
    if roles.competes:
        return Competing if roles.start is None else DatedCompeting
    if roles.start is None:
        return first_response.FirstResponse if roles.outcome is None else Known
    return first_response.DatedResponse if roles.reported is None else ReportedResponse


def _tally(rows: Rows, n_arms: int) -> Any:
    seen = rows.outcome.so_far
    weights = (None, seen != 0, rows.weight, rows.weight * seen)
    return np.array([np.bincount(rows.arm, weight, n_arms) for weight in weights], float)
