"""The options that name finished studies to borrow from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

from typer import Option

from latelift.cli.command import Typed
from latelift.cli.source import Source, files_of
from latelift.declared_roles import DeclaredRoles
from latelift.errors import InputError, Lack, cannot
from latelift.tables.connections import Connection, is_database

if TYPE_CHECKING:
    from latelift.cohort import Cohort
    from latelift.cohort.definition import Definition
    from latelift.model.lenders import Finished

NO_LOG = (
    "A table given as --history comes without its log of events. Give that as --history-events, "
    "or give the model that analyze or fit saved."
)


class PastTable(NamedTuple):
    """One table of --history, with any log and cut-off that go with it."""

    file: str
    events: str | None
    cutoff: str | None
    query: str | None
    events_query: str | None

    def read_like(self, source: Source) -> Source:
        tables = {name: value for name, value in self._asdict().items() if name != "cutoff"}
        return replace(source, **tables, scheduler=None, sheet=None)


@dataclass(frozen=True)
class Borrowing:
    history: Annotated[
        list[str] | None,
        Option(help="A finished study: a saved model, or a table with these columns. Repeatable."),
    ] = None
    history_events: Annotated[
        list[str] | None, Option(help="Such a table's log of events: one for each, or for all.")
    ] = None
    history_cutoff: Annotated[
        list[str] | None, Option(help="Likewise, when its records end. Default: their latest time.")
    ] = None
    history_query: Annotated[
        list[str] | None, Option(help="The SQL for each database in --history, or one for all.")
    ] = None
    history_events_query: Annotated[
        list[str] | None,
        Option(help="Likewise for their logs. Without --history-events, of the same databases."),
    ] = None
    drift: Annotated[float, Option(help="How far today's pace may lie from the history's.")] = 0.1

    @property
    def paths(self) -> list[Path]:
        names = [*(self.history or ()), *(self.history_events or ())]
        return [file for name in names for file in files_of(name)]

    def check(self, typed: Typed) -> None:
        of_tables = ("history_events", "history_cutoff", "history_query", "history_events_query")
        if not self.history:
            typed.refuse("drift", *of_tables, reason="goes with --history.")
        elif not self.tables():
            typed.refuse(*of_tables, reason="is for a table, not a saved model.")

    def tables(self) -> list[PastTable]:
        from latelift.storage.archive import is_archive

        files = [name for name in self.history or () if not is_archive(name)]
        logs = _one_each(self.history_events, len(files), "--history-events")
        cutoffs = _one_each(self.history_cutoff, len(files), "--history-cutoff")
        if self.history_events_query and not self.history_events:
            logs = files
        queries = _queries(self.history_query, files, "--history-query")
        log_queries = _queries(self.history_events_query, logs, "--history-events-query")
        return list(map(PastTable, files, logs, cutoffs, queries, log_queries))

    def studies(
        self, roles: DeclaredRoles, source: Source | None = None
    ) -> "list[Finished] | None":
        """The argument `history`. Tables are read as `source` is."""
        from latelift.storage.archive import is_archive

        tables = iter(self.tables())
        found: list[Finished] = []
        for name in self.history or ():
            found.append(_model(name) if is_archive(name) else _cohort(next(tables), roles, source))
        return found or None


def _one_each(given: list[str] | None, n_tables: int, flag: str) -> Sequence[str | None]:
    if not given or not n_tables:
        return [None] * n_tables
    if len(given) not in (1, n_tables):
        raise InputError(
            f"{flag} is given {len(given)} times, and --history has {n_tables} "
            f"{'table' if n_tables == 1 else 'tables'}. Give one for each, or one for all."
        )
    return given * (n_tables // len(given))


def _queries(given: list[str] | None, names: Sequence[str | None], flag: str) -> list[str | None]:
    """One for each of the `names` that is a database, and None for the others."""
    n_databases = sum(map(is_database, names))
    if n_databases and not given:
        raise InputError(f"A database in the history needs its query as {flag}.")
    if given and names and not n_databases:
        raise InputError(f"{flag} is for a database, and the history has none.")
    queries = iter(_one_each(given, n_databases, flag))
    return [next(queries) if is_database(name) else None for name in names]


def _model(name: str) -> "Finished":
    from latelift.loading import load
    from latelift.model import DelayedUplift
    from latelift.tables.inputs import note_file

    saved = load(name)
    note_file(name)
    if not isinstance(saved, DelayedUplift):
        raise InputError(f"--history takes a model or a table, and {name} is a policy.")
    return saved


def _cohort(table: PastTable, today: DeclaredRoles, source: Source | None) -> "Cohort":
    reading = source or Source(table.file)
    if reading.events and not table.events:
        raise InputError(NO_LOG)
    if table.events and not reading.events:
        raise InputError("--history-events goes with --events, as the tests must be read alike.")
    reading = table.read_like(reading)
    roles = replace(today, keep=(), strata=(), received=None, due=None)
    roles = replace(roles, cutoff=table.cutoff or today.cutoff)
    read = _with_log if table.events else _without_log
    try:
        return read(reading, roles, table.cutoff is not None)
    except InputError as error:
        name = Connection.of(table.file).shown if table.query else table.file
        raise InputError(f"In the history {name}: {error}") from error


def _with_log(reading: Source, roles: DeclaredRoles, has_cutoff: bool) -> "Cohort":
    """Its effects are borrowed, so it is adjusted for the same features as today's test."""
    from latelift.parallel.parts import LocalParts
    from latelift.tables.formats import Formats

    timed = {name: each for name, each in (roles.metrics or {}).items() if _is_timed(each)}
    of_people = [column for each in timed.values() for column in each.people_columns()]
    of_events = [column for each in timed.values() for column in each.event_columns()]
    log = reading.log([roles.id, reading.time, *of_events])
    with reading.people([str(name) for name in (roles.id, roles.cutoff, *of_people)]) as people:
        metrics = {
            name: each
            for name, each in timed.items()
            if set(each.people_columns()) <= set(people) and set(each.event_columns()) <= set(log)
        }
        roles = replace(roles, metrics=metrics)
        if not has_cutoff and roles.cutoff not in people and reading.time in log:
            formats = Formats.of(LocalParts([log]), [reading.time], roles.dayfirst)
            roles = replace(roles, cutoff=formats.timestamps(log[reading.time]).max())
    with reading.cohort(roles) as cohort:
        return cohort


def _without_log(reading: Source, today: DeclaredRoles, has_cutoff: bool) -> "Cohort":
    """It lends the delays of its responses, so it needs no columns for anything else."""
    from latelift.cohort import Cohort
    from latelift.cohort.roles import Roles
    from latelift.cohort.timestamps import latest

    named = today.metrics or {}
    dated = {name: each for name, each in named.items() if each.date_columns()}
    has_own = bool(today.response or today.event or today.outcome)
    if not has_own and any(each.needs_log() for each in named.values()):
        raise InputError(NO_LOG)
    if named and not (has_own or dated):
        raise cannot("history", next(iter(named)), Lack.TIME)
    roles = replace(today, features=(), categorical=(), propensity=None, metrics=dated)
    with reading.people(Roles(**vars(roles)).wanted()) as frame:
        header = set(frame)
        held = {name: each for name, each in dated.items() if header >= set(each.date_columns())}
        roles = replace(roles, metrics=held if held or has_own else dated)
        if not has_cutoff and roles.end is not None:
            roles = replace(roles, cutoff=None)
        elif not has_cutoff and roles.start and roles.cutoff not in frame:
            roles = replace(roles, cutoff=latest(frame, Roles(**vars(roles))))
        return Cohort.from_frame(frame, **vars(roles))


def _is_timed(metric: "Definition") -> bool:
    """A ratio is not: it borrows through its parts."""
    return metric.needs_log() or bool(metric.date_columns())
