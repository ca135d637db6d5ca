"""The options that say where the tables are and how to read them, and the cohort that they give."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from latelift.declared_roles import DeclaredRoles
from latelift.errors import InputError, require_extra
from latelift.tables.connections import Connection, is_database

if TYPE_CHECKING:
    from latelift.cohort import Cohort
    from latelift.cohort.roles import Roles
    from latelift.types import Table


@dataclass(frozen=True)
class Source:
    """A file or a database of people, any log of their events, and how to read them."""

    file: Annotated[
        str,
        Argument(
            help="CSV, TSV, xlsx or Parquet; a folder or pattern of Parquet files; or a database: "
            "postgresql://user@host/name, sqlite:///file or duckdb:///file."
        ),
    ]
    query: Annotated[str | None, Option(help="For a database: the SQL that gives the rows.")] = None
    encoding: Annotated[str, Option(help="The text's encoding, such as cp1252.")] = "utf-8"
    sheet: Annotated[str | None, Option(help="The workbook's sheet.")] = None
    decimal: Annotated[str | None, Option(help="The decimal mark, where it is unclear.")] = None
    scheduler: Annotated[
        str | None, Option(help="Run on Dask: a scheduler's address, or 'local' to start workers.")
    ] = None
    events: Annotated[
        str | None, Option(help="A log of these people's events, such as orders, to join by --id.")
    ] = None
    events_query: Annotated[
        str | None, Option(help="The SQL for that log. Without --events, of the people's database.")
    ] = None
    time: Annotated[str | None, Option(help="The log's column of times.")] = None
    amount: Annotated[str | None, Option(help="The log's column of amounts.")] = None
    past: Annotated[
        float | None, Option(help="How far before the start the log gives features; 0 for none.")
    ] = None
    cap: Annotated[float | None, Option(help="The most that one event's amount counts for.")] = None

    def __post_init__(self) -> None:
        if self.events_query and self.events is None:
            object.__setattr__(self, "events", self.file)
        if self.scheduler is not None and self.sheet is not None:
            raise InputError("--scheduler reads Parquet, which has no sheets. Leave out --sheet.")

    @property
    def paths(self) -> list[Path]:
        """What must never be overwritten."""
        return [file for name in (self.file, self.events) if name for file in files_of(name)]

    @contextmanager
    def people(self, wanted: Sequence[str]) -> Iterator["Table"]:
        """The table: in memory, or with a scheduler as a Dask frame, while the cluster is open."""
        if self.events is None:
            self._refuse_log_options()
        if self.scheduler is None:
            yield self._read(self.file, self.query, wanted, self.sheet)
            return
        require_extra("dask", "distributed", "--scheduler")
        from latelift.parallel.distributed import cluster

        with cluster(self.scheduler):
            yield self._read(self.file, self.query, wanted)

    def log(self, wanted: Sequence[Hashable]) -> "Table":
        """The events, which on Dask are usable only within the block of `people`."""
        names = [str(name) for name in wanted if name is not None]
        return self._read(str(self.events), self.events_query, names)

    @contextmanager
    def cohort(self, roles: DeclaredRoles, groups: Sequence[str] = ()) -> Iterator["Cohort"]:
        """On Dask it is usable only within the block. `groups` are columns to group by."""
        from latelift.cohort import Cohort
        from latelift.cohort.roles import FIRST, PAST

        checked = self._checked(roles)
        wanted = [name for name in (*checked.wanted(), *groups) if name != FIRST]
        with self.people(wanted) as people:
            from_log = [FIRST, *PAST] if checked.log else []
            header = list(dict.fromkeys([*people.columns, *from_log]))
            resolved, _ = checked.resolved(header)
            kept = [name for name in groups if name not in (*resolved.features, *from_log)]
            arguments = dict(vars(replace(roles, keep=[*roles.keep, *kept])))
            if checked.log is None:
                yield Cohort.from_frame(people, **arguments)
                return
            del arguments["response"]  # which is the log's first event
            yield Cohort.from_events(
                people,
                self.log(list(checked.log.columns(roles.id, checked.metrics))),
                time=self.time,
                amount=self.amount,
                past=self.past,
                cap=self.cap,
                **arguments,
            )

    def _checked(self, roles: DeclaredRoles) -> "Roles":
        """So that a slip is refused before any file is read."""
        from latelift.cohort.roles import FIRST, Log, Roles

        if self.cap is not None and roles.outcome is not None:
            raise InputError(_how_to_cap(roles, self.cap))
        if self.events is None:
            return Roles(**vars(roles))
        if roles.start is None or {roles.response, roles.duration, roles.outcome} != {None}:
            raise InputError("With --events, give --start and --cutoff; the log has the rest.")
        log = Log(self.time, self.amount, self.past, self.cap)
        return Roles(**vars(replace(roles, response=FIRST)), log=log)

    def _refuse_log_options(self) -> None:
        for option in ("time", "amount", "past", "cap"):
            if getattr(self, option) is not None:
                raise InputError(f"--{option} describes a log of events. Give --events.")

    def _read(
        self, file: str, query: str | None, wanted: Sequence[str], sheet: str | None = None
    ) -> "Table":
        from latelift.tables.parquet import read_on_dask
        from latelift.tables.reading import read_table

        if self.scheduler is not None and not (query or is_database(file)):
            return read_on_dask(file, wanted)
        table = read_table(
            file,
            wanted=wanted,
            sheet=sheet,
            encoding=self.encoding,
            decimal=self.decimal,
            query=query,
        )
        if self.scheduler is None:
            return table
        from latelift.parallel.distributed import spread

        return spread(table)


def files_of(name: str) -> list[Path]:
    """Those of a file, a folder, a pattern or a database."""
    from latelift.tables.folders import parquet_files

    if not is_database(name):
        return parquet_files(name)
    file = Connection.of(name).file
    return [] if file is None else [file]


def _how_to_cap(roles: DeclaredRoles, cap: float) -> str:
    from latelift.cli.metric_tables import heading, quoted

    column = str(roles.outcome)
    left_out = "--cap and --outcome"
    table = [heading(column), 'kind = "mean"', f"column = {quoted(column)}", f"cap = {cap}"]
    if not roles.desirable:
        left_out = "--cap, --outcome and --undesirable"
        table.append("desirable = false")
    return (
        f"--cap limits each event in a log. To cap each person's outcome, leave out {left_out}, "
        "and end the TOML file of --config with:\n\n" + "\n".join(table)
    )
