"""The validated table that every other part of the package trusts."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from os import PathLike
from types import EllipsisType
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from latelift.cohort import (
    ages,
    exposures,
    from_log,
    landmark,
    late_entry,
    open_end,
    status,
    timestamps,
    watching,
)
from latelift.cohort.arms import Arms
from latelift.cohort.assembly import Assembled, assemble
from latelift.cohort.clock import Clock
from latelift.cohort.competing import Competing, DatedCompeting
from latelift.cohort.counts import repeated
from latelift.cohort.deaths import MortalLog
from latelift.cohort.definition import Definition
from latelift.cohort.due import Ages, due_in, require_due_arms
from latelift.cohort.eligibility import Eligibility
from latelift.cohort.events import EventLog
from latelift.cohort.first_response import DatedResponse, FirstResponse, Window
from latelift.cohort.known import Known
from latelift.cohort.late_entry import LateEntry
from latelift.cohort.outcome import Outcome
from latelift.cohort.records import Records
from latelift.cohort.reporting import ReportedResponse
from latelift.cohort.roles import FIRST, Log, Roles
from latelift.cohort.rows import Rows
from latelift.cohort.visits import DatedVisited, Visited
from latelift.cohort.zeros import FILLED
from latelift.declared_roles import DeclaredRoles, taking_roles
from latelift.errors import Doubt, InputError, listing
from latelift.parallel.parts import LocalParts, Parts, gathered
from latelift.tables.faults import Inspection
from latelift.tables.formats import Formats
from latelift.tables.frames import as_pandas, is_dask, pieces
from latelift.tables.inputs import Input, noting
from latelift.tables.reading import read_table
from latelift.types import Array, Table

T = TypeVar("T")

MOST_WRITTEN_OUT = 50_000_000  # people of one table of counts, or Dask partition, with a row each

Positions = Array | list[int] | slice

Reading = Callable[[Records], Outcome]
"""How a metric makes its outcome of a chunk's records."""


class Tally(NamedTuple):
    """By arm: the rows, those whose outcome is not 0 so far, their weight, and its total."""

    rows: Array
    nonzero: Array
    weight: Array
    total: Array


class Cohort:
    """People, what they were given, and what has been seen of them since.

    Build one with `from_frame`, `read` or `from_events`. `summary` counts rows and responses by
    arm, `dropped` lists what `invalid="drop"` left out, `events` counts what became of a log's
    rows, and `doubts` holds the warnings raised. `measures` names all that can be asked about, and
    `metrics` has those that were given, with any cap filled in. `inputs` names each file and query
    that was read, with a digest of what it held.

    Code that reads rows uses `parts`, the encoded chunks, or `tables`, the same rows as given.
    `sample` is every person of a small cohort, and a weighted sample of a large one. With `count`,
    a row of `parts` holds several people, and a row of the table may be split over several.
    """

    def __init__(
        self,
        frames: Parts[pd.DataFrame],
        roles: Roles,
        built: Assembled,
        doubts: Sequence[Doubt] = (),
        events: pd.Series | None = None,
        clock: Clock | None = None,
    ) -> None:
        self.frames = frames
        self.roles = roles
        self.events = events
        self.parts = built.parts
        self.tables = built.tables
        self.sample = built.sample
        self.encoding = built.encoding
        self.arms = built.arms
        self.eligibility = built.eligibility
        self.strata = built.strata
        self.n_strata = len(built.strata.keys) if built.strata else 1
        self.doubts = list(doubts)
        self.inputs: list[Input] = []
        self._built = built
        self._clock = clock

    @classmethod
    def assembled(
        cls,
        frames: Parts[pd.DataFrame],
        roles: Roles,
        doubts: Sequence[Doubt] = (),
        events: pd.Series | None = None,
    ) -> "Cohort":
        """The cohort of some frames whose roles are resolved."""
        if roles.landmark and not roles.restart.after:
            frames, roles = landmark.restarted(frames, roles, _kind(roles))
        built = assemble(frames, roles, _kind(roles))
        left_out = [Doubt("dropped", f"Left out: {fault}", fault.fix) for fault in built.faults]
        cohort = cls(frames, roles, built, [*doubts, *left_out, *built.doubts], events)
        cohort.doubts += exposures.doubts(cohort.exposures)
        return cohort

    @classmethod
    @taking_roles
    def from_frame(cls, frame: Table, **roles: Any) -> "Cohort":
        """Validate a pandas, Polars, Arrow or Dask table with one row per person.

        With `repeated="first"`, it may have a row for each time that a person saw the test.

        Args:
            {roles}

        Example:
            >>> Cohort.from_frame(frame, treatment="arm", features=["age", "days_*"],
            ...                   start="sent_at", response="bought_at", cutoff="2026-03-01")
        """
        table = frame if is_dask(frame) else as_pandas(frame)
        header = list(table.columns)
        given, doubts = _checked(roles).resolved(header)
        frames = pieces(table, given.used(header)).steady()
        given = ages.settled(given, frames)
        given = replace(given, formats=Formats.of(frames, given.dated, given.dayfirst))
        given, open_ends = open_end.settled(given, frames)
        frames = exposures.first_exposures(frames, given)
        given = status.settled(given, frames)
        doubts += open_ends
        doubts += watching.entry_columns(table, given)
        return cls.assembled(frames, given, doubts)._announced()

    @classmethod
    def read(
        cls,
        path: str | PathLike[str],
        *,
        encoding: str = "utf-8",
        sheet: str | None = None,
        decimal: str | None = None,
        query: str | None = None,
        **roles: Any,
    ) -> "Cohort":
        """Read a table of people from a file, a folder or a database.

        Args:
            path: A CSV, TSV, Parquet or Excel file; a folder or pattern of Parquet files; a Delta
                table; or a database, as postgresql://user@host/name, sqlite:///file or
                duckdb:///file. A password may stand in the variable PGPASSWORD.
            encoding: That of a text file, such as "cp1252".
            sheet: That of a workbook, if several hold the columns.
            decimal: "." or ",", where the numbers leave it open.
            query: For a database, the SQL that gives the rows. It cannot change the database.
            roles: The arguments of `from_frame`.

        Example:
            >>> Cohort.read("sqlite:///shop.db", query="SELECT * FROM exposures",
            ...     id="customer", repeated="first", treatment="arm", start="seen_at",
            ...     response="bought_at", cutoff="2026-03-01")
        """
        wanted = _checked(roles).wanted()
        with noting() as inputs:
            frame = read_table(
                path, wanted=wanted, encoding=encoding, sheet=sheet, decimal=decimal, query=query
            )
        cohort = cls.from_frame(frame, **roles)
        cohort.inputs = inputs
        return cohort

    @classmethod
    def from_events(
        cls,
        people: Table,
        events: Table,
        *,
        id: Hashable,
        start: Hashable,
        time: Hashable,
        cutoff: Hashable = None,
        amount: Hashable = None,
        past: float | None = None,
        cap: float | None = None,
        encoding: str = "utf-8",
        decimal: str | None = None,
        query: str | None = None,
        events_query: str | None = None,
        **roles: Any,
    ) -> "Cohort":
        """Join a table of people with a log of their events, such as orders.

        People without events stay in. Events before a person's start become the features
        `past_count`, `past_amount` and `past_recency`, and those after the cut-off are left out.
        Questions then take `measure`: "response" for the first event, "count", "amount", or the
        name of one of the `metrics`. With `competing`, the people's column of when they died or
        left for good, every total stops there.

        Args:
            people, events: Frames, or paths or databases as in `read`. With `repeated="first"`,
                the people may be a log of exposures, and events count from each one's first.
            id: The column, in both tables, that names the person.
            start, cutoff: When each person began, and the time up to which the log is complete.
            time, amount: The log's columns of when each event happened, and what it came to.
            past: How far before the start to look, in the cohort's unit; 0 for not at all. By
                default, as far as the log covers for everyone, up to a year.
            cap: The most that one event's amount may count for. By default nothing is trimmed.
            encoding, decimal: For files, as in `read`.
            query, events_query: The SQL for the people and for the events, if from a database.
            roles: `treatment`, `features`, `metrics` and the other arguments of `from_frame`.

        Example:
            >>> Cohort.from_events("people.csv", "orders.csv", id="customer", treatment="arm",
            ...     start="sent_at", time="ordered_at", amount="total", cutoff="2026-03-01")
        """
        log = Log(time, amount, past, cap)
        given = _checked(dict(id=id, start=start, response=FIRST, cutoff=cutoff, **roles), log)
        wanted = [name for name in given.wanted() if name != FIRST]
        logged = log.columns(id, given.metrics)
        with noting() as inputs:
            people = from_log.table_of(people, wanted, query, encoding, decimal)
            events = from_log.table_of(events, logged, events_query, encoding, decimal)
        found, resolved, doubts = from_log.joined(people, events, given)
        cohort = cls.assembled(found.people, resolved, doubts, found.counts)
        cohort.inputs = inputs
        return cohort._announced()

    def _announced(self) -> "Cohort":
        """This cohort, once its metrics are known to be sound and its doubts are raised."""
        require_due_arms(self.roles.due, self.arms)
        for name, metric in self.metrics.items():
            self.doubts += [d for d in metric.cohort_doubts(name, self) if d not in self.doubts]
        for doubt in self.doubts:
            doubt.warn()
        return self

    def __len__(self) -> int:
        return int(self._tally.rows.sum())

    @property
    def shape(self) -> tuple[int, int]:
        """People and features. By this, scikit-learn takes a cohort for a table it can split."""
        return len(self), len(self.features)

    def __getitem__(self, rows: Positions | tuple[Positions, EllipsisType]) -> "Cohort":
        """The cohort of the people at some positions, or under a mask."""
        if self.parts.distributed or self.counted:
            raise InputError(
                "A cohort on Dask or with count cannot be split by position. Split its table."
            )
        positions = rows[0] if isinstance(rows, tuple) else rows  # scikit-learn adds an ellipsis
        if np.isscalar(positions):
            raise TypeError("A cohort takes an array of positions, a mask or a slice.")
        chosen = gathered(self.given, pd.concat).iloc[positions]
        return Cohort.assembled(LocalParts([chosen]), self.roles)

    def __repr__(self) -> str:
        said = [f"{len(self):,} rows"]
        if self._responds:
            said.append(f"{self.nonzero.sum():,} responses")
        said.append(f"{len(self.features)} features")
        said.append("doses" if self.arms.continuous else f"arms {listing(self.arms.labels)}")
        if self.roles.metrics:
            said.append(f"metrics {listing(self.roles.metrics)}")
        return f"Cohort({', '.join(said)})"

    @cached_property
    def metrics(self) -> dict[str, Definition]:
        """The metrics that were given, by name, with any cap filled in."""
        return {name: metric.settled(name, self) for name, metric in self.roles.metrics.items()}

    @cached_property
    def measures(self) -> list[str]:
        """The names that `measure` may take. The first is the default."""
        names = self.roles.measures
        if self.roles.competes and not self.parts.sum(_n_left):
            names.remove("competing")
        return names

    @cached_property
    def exposures(self) -> pd.Series | None:
        """With `repeated="first"`: the people's rows "in the log", the "people", those seen "in two
        arms" by the cut-off, those whose first rows are "tied" and differ, and those with "ids
        alike", which differ from another's only in case or zeros."""
        return exposures.counts(self.given, self.roles)

    @property
    def dropped(self) -> pd.DataFrame:
        """A row for each `problem` that `invalid="drop"` met, with its `count` and `first_rows`."""
        faults = [(fault.problem, fault.count, list(fault.rows)) for fault in self._built.faults]
        return pd.DataFrame(faults, columns=["problem", "count", "first_rows"])

    @property
    def features(self) -> list[Hashable]:
        """The features' names, with patterns spelled out."""
        return self.encoding.names

    @property
    def unit(self) -> str:
        """The unit of all times, such as "days"."""
        return self.roles.unit

    @cached_property
    def clock(self) -> Clock:
        if self._clock:
            return self._clock
        rows = self.sample
        resolution = self.roles.resolution if self.roles.last_negative is None else 0.0
        clock = Clock.read(rows.time.clip(0), rows.event, self.unit, resolution)
        if not self.origin:
            return clock
        return Clock.read(rows.time - self.origin, rows.event, self.unit, clock.resolution)

    @cached_property
    def origin(self) -> float:
        """The earliest entry, before which nobody is seen."""
        if self.roles.entry is None:
            return 0.0
        return float(min(self.parts.gather(lambda rows: rows.outcome.entered.min(initial=np.inf))))

    @property
    def resolution(self) -> float:
        """The step in which times are recorded, or 0 if they are exact."""
        return 0.0 if self.plain else self.clock.resolution

    @property
    def plain(self) -> bool:
        """Whether the outcome is a number known at once, not a response that may come late."""
        return isinstance(self.sample.outcome, Known)

    @property
    def clustered(self) -> bool:
        """Whether a `cluster` was given."""
        return self.roles.cluster is not None

    @property
    def counted(self) -> bool:
        """Whether a row of the table may stand for several people."""
        return self.roles.count is not None

    @property
    def given(self) -> Parts[pd.DataFrame]:
        """Each usable row of the table once, however many people it stands for."""
        return self._built.given

    @property
    def desirable(self) -> bool:
        """Whether a response, or a higher outcome, is good."""
        return self.roles.desirable

    @property
    def due(self) -> list[Ages | None]:
        """For each arm, the ages at which responses are expected to bunch, if that was said."""
        return [due_in(self.roles.due, label) for label in self.arms.labels]

    @property
    def has_filled_zeros(self) -> bool:
        """Whether its silent rows seem to have 0 in place of the time that they were followed."""
        return any(doubt.check == FILLED for doubt in self._built.doubts)

    @cached_property
    def _tally(self) -> Tally:
        return Tally(*self.parts.sum(partial(_tally, n_arms=len(self.arms))))

    @property
    def _responds(self) -> bool:
        return isinstance(self.sample.outcome, FirstResponse)

    @property
    def nonzero(self) -> Array:
        """Each arm's rows with a response, or another outcome than 0, so far."""
        return self._tally.nonzero.astype(int)

    @property
    def means(self) -> Array:
        """Each arm's weighted mean of what has been seen so far."""
        tally = self._tally
        return tally.total / np.where(tally.weight > 0, tally.weight, np.nan)

    @property
    def summary(self) -> pd.DataFrame:
        """A row per arm: `rows`, total `weight`, and `responses` with their weighted
        `share_responded`; or for an outcome known at once, its weighted `mean`."""
        columns = {"arm": self.arms.labels, "rows": self._tally.rows.astype(int)}
        if self._responds:
            columns["responses"] = self.nonzero
        columns["weight"] = self._tally.weight
        if self.roles.own_measure or self.nonzero.any():
            columns[self.sample.outcome.average] = self.means
        return pd.DataFrame(columns)

    def delay_blind(self) -> pd.DataFrame:
        """What a plain count says: each arm's average in `summary`, less the control's."""
        return plain_count(self.arms.labels, self.sample.outcome.average, self.means)

    @cached_property
    def calendar(self) -> tuple[pd.Timestamp, pd.Timestamp] | None:
        """The first start and the last cut-off, where the cohort has timestamps."""
        if self.roles.start is None:
            return None
        spans = pd.DataFrame(self.tables.gather(partial(timestamps.span, roles=self.roles)))
        return spans[0].min(), spans[1].max()

    @cached_property
    def assigned_share(self) -> float:
        """Independent assignments per row: less than 1 where whole clusters share an arm."""
        rows = self.sample
        if not (self.clustered and rows.whole_clusters):
            return 1.0
        _, sizes = np.unique(rows.cluster, return_counts=True)
        # A sample holds few of a large cluster's people. Those that it misses are Chao's (1984).
        seen_once = np.count_nonzero(sizes == 1)
        missed = seen_once * (seen_once - 1) / (2 * (np.count_nonzero(sizes == 2) + 1))
        return float(min(len(sizes) / len(rows), (len(sizes) + missed) / len(self)))

    def sampled(self, name: str, read: Reading) -> Rows:
        """The sample, with the outcome that `read` gives the metric called `name`."""
        return _with_outcome(name, read, self.roles, (self.sample, self._built.sample_table))

    def measured(self, name: str, read: Reading, clock: Clock | None = None) -> "Cohort":
        """The same people with that outcome. Without a `clock`, it has its own."""
        derived = partial(_with_outcome, name, read, self.roles)
        parts = self.parts.zip(self.tables).map(derived).kept()
        built = self._built._replace(parts=parts, sample=self.sampled(name, read))
        return Cohort(self.frames, self.roles, built, events=self.events, clock=clock)

    def banded(self, most: int) -> "Cohort":
        """The same people in up to `most` bands of doses, of like size, as if drawn by lot."""
        weight = self._tally.weight
        middles = (np.cumsum(weight) - weight / 2) / weight.sum()
        place = np.minimum(middles * most, most - 1).astype(int)
        filled = np.unique(place[weight > 0])
        band = np.searchsorted(filled[:-1], place)
        in_bands = partial(_in_bands, band, np.bincount(band, weight) / weight.sum())
        built = self._built._replace(
            parts=self.parts.map(in_bands).kept(),
            sample=in_bands(self.sample),
            arms=Arms.discrete(range(len(filled)), 0, self.roles.dose),
            eligibility=Eligibility.of_all(len(filled)),
        )
        return Cohort(self.frames, self.roles, built, events=self.events)

    def records(self, name: str) -> Parts[Records]:
        """Each chunk's records for a metric, read afresh: nothing in them has been drawn."""
        return self.tables.map(partial(_records, name, self.roles))

    def gathered(self) -> Rows:
        """A row for each person, in the table's order."""
        rows = gathered(self.parts, Rows.join)
        if not self.counted:
            return rows
        self._require_room()
        return rows.people()

    def per_person(self, parts: Parts[T], answer: Callable[[T], pd.DataFrame]) -> Table:
        """A table with a row for each person, from the `answer` for each row of some `parts`."""
        if not self.counted:
            return parts.frame(answer)
        self._require_room()
        return parts.zip(self.parts).frame(partial(_written_out, answer))

    def _require_room(self) -> None:
        if len(self) > MOST_WRITTEN_OUT * len(self.frames.gather(len)):
            raise InputError(
                f"This needs a row for each person, and the counts in {self.roles.count!r} add up "
                f"to {len(self):,}. The limit is {MOST_WRITTEN_OUT:,} in one table or Dask "
                "partition. To predict for each row of the table, give the table in place of the "
                "cohort."
            )

    def as_of(self, cutoff: pd.Timestamp | str | float) -> "Cohort":
        """What was known at an earlier time; with durations only, after that much follow-up."""
        self.require_times("as_of")
        self.require_past("as_of")
        roles = replace(self.roles, until=cutoff)
        if roles.start is None:
            return Cohort.assembled(self.frames, roles)
        return Cohort.assembled(self.frames.map(partial(late_entry.begun, roles=roles)), roles)

    def require_times(self, purpose: str) -> None:
        if self.plain:
            raise InputError(
                f"{purpose} needs the time of each response, and this cohort's outcome is known at "
                "once. Give start, response and cutoff, or duration and event."
            )

    def require_past(self, purpose: str) -> None:
        """Refuse a `purpose` that needs earlier looks, where visits find the responses."""
        if self.roles.last_negative is not None:
            raise InputError(
                f"{purpose} does not go with last_negative: the table lacks the earlier visits. "
                "Analyse each date's own table, with sequential if you look more than once."
            )

    def require_comparison(self, purpose: str) -> None:
        """Refuse a cohort without two arms to compare."""
        labels = np.array(self.arms.labels, object)
        if len(labels) < 2:
            raise InputError(
                f"{purpose} needs two arms or more, and column "
                f"{self.roles.arm_column!r} has only {listing(labels)}."
            )
        empty = labels[self._tally.weight == 0]
        if len(empty) and not self.arms.continuous:
            raise InputError(f"Every row of arm {listing(empty)} has weight 0. Leave the arm out.")


def require_cohort(cohort: object) -> None:
    if not isinstance(cohort, Cohort):
        raise InputError(
            f"Give a Cohort, not a {type(cohort).__name__}. Cohort.from_frame makes one of a table."
        )


def plain_count(labels: Sequence[Hashable], name: str, means: Array) -> pd.DataFrame:
    """The table of `Cohort.delay_blind`, from each arm's average so far."""
    return pd.DataFrame({"arm": labels[1:], name: means[1:], "estimate": means[1:] - means[0]})


def _checked(roles: dict[str, Any], log: Log | None = None) -> Roles:
    DeclaredRoles(**roles)  # so that an unknown argument is Python's usual TypeError
    return Roles(**roles, log=log)


def _kind(roles: Roles) -> type[Outcome]:
    """That of the cohort's own outcome."""
    dated = roles.start is not None
    if roles.log is not None:
        return MortalLog if roles.competes else EventLog
    if roles.entry is not None:
        return LateEntry
    if roles.last_negative is not None:
        return DatedVisited if dated else Visited
    if roles.competes:
        return DatedCompeting if dated else Competing
    if roles.own_measure != "response":
        return Window if dated else Known
    if roles.reported is not None:
        return ReportedResponse
    return DatedResponse if dated else FirstResponse


def _records(name: str, roles: Roles, table: pd.DataFrame) -> Records:
    check = Inspection(table.index)
    return Records(name, table, roles, _kind(roles).read(table, roles, check), check)


def _with_outcome(name: str, read: Reading, roles: Roles, piece: tuple[Rows, pd.DataFrame]) -> Rows:
    rows, table = piece
    records = Records(name, table, roles, rows.outcome, Inspection(table.index))
    return replace(rows, outcome=read(records))


def _in_bands(band: Array, shares: Array, rows: Rows) -> Rows:
    chances = np.broadcast_to(shares.astype(np.float32), (len(rows), len(shares)))
    return replace(rows, arm=band[rows.arm].astype(np.int8), propensity=chances)


def _written_out(answer: Callable[[T], pd.DataFrame], piece: tuple[T, Rows]) -> pd.DataFrame:
    chunk, rows = piece
    return answer(chunk).iloc[repeated(rows.count)]


def _n_left(rows: Rows) -> int:
    outcome = rows.outcome.followed if isinstance(rows.outcome, EventLog) else rows.outcome
    return int(outcome.left.sum())


def _tally(rows: Rows, n_arms: int) -> Array:
    seen = rows.outcome.so_far
    weights = (rows.count, rows.count * (seen != 0), rows.weight, rows.weight * seen)
    return np.array([np.bincount(rows.arm, weight, n_arms) for weight in weights], float)
