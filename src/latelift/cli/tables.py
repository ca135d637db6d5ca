"""The options that say where a table is, how to read it, and what its columns mean."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from latelift.cli.options import by_arm, names
from latelift.errors import InputError, require_extra

if TYPE_CHECKING:
    from latelift.cohort import Cohort

Names = list[str] | None
_LISTS = ("features", "keep", "categorical", "event_value", "competing_value", "censored_value")


@dataclass(frozen=True)
class Source:
    """A file, and how to read it."""

    file: Annotated[
        str, Argument(help="CSV, TSV, xlsx or Parquet; or a folder or pattern of Parquet files.")
    ]
    encoding: Annotated[str, Option(help="The text's encoding, such as cp1252.")] = "utf-8"
    sheet: Annotated[str | None, Option(help="The workbook's sheet.")] = None
    decimal: Annotated[str | None, Option(help="The decimal mark, where it is unclear.")] = None
    scheduler: Annotated[
        str | None, Option(help="Run on Dask: a scheduler's address, or 'local' to start workers.")
    ] = None
    events: Annotated[
        str | None, Option(help="A log of these people's events, such as orders, to join by --id.")
    ] = None
    time: Annotated[str | None, Option(help="The log's column of times.")] = None
    amount: Annotated[str | None, Option(help="The log's column of amounts.")] = None
    past: Annotated[
        float | None, Option(help="How far before the start the log gives features; 0 for none.")
    ] = None
    cap: Annotated[float | None, Option(help="The most that one event's amount counts for.")] = None

    def __post_init__(self) -> None:
        if self.events is None and any(option is not None for option in self.log.values()):
            raise InputError("--time, --amount, --past and --cap describe a log. Give --events.")

    @property
    def log(self) -> dict[str, Any]:
        return {"time": self.time, "amount": self.amount, "past": self.past, "cap": self.cap}

    @property
    def paths(self) -> list[Path]:
        """What must never be overwritten."""
        from latelift.tables.parquet import parquet_files

        return [path for name in (self.file, self.events) if name for path in parquet_files(name)]

    @contextmanager
    def frame(self, wanted: Sequence[str]) -> Iterator[Any]:
        """The table: in memory, or with a scheduler as a Dask frame, while the cluster is open."""
        if self.scheduler is None:
            yield self._read(self.file, wanted, self.sheet)
            return
        require_extra("dask", "distributed", "--scheduler")
        from latelift.parallel.distributed import cluster

        with cluster(self.scheduler):
            yield self._read(self.file, wanted)

    def event_table(self, id: str | None) -> Any:
        """The log, which on Dask is usable only within the block of `frame`."""
        return self._read(str(self.events), [name for name in (id, self.time, self.amount) if name])

    def _read(self, file: str, wanted: Sequence[str], sheet: str | None = None) -> Any:
        from latelift.tables.parquet import read_on_dask
        from latelift.tables.reading import read_table

        if self.scheduler is not None:
            return read_on_dask(file, wanted)
        options: dict[str, Any] = {"encoding": self.encoding, "decimal": self.decimal}
        return read_table(file, wanted=wanted, sheet=sheet, **options)


@dataclass(frozen=True)
class Columns:
    """The roles of a table's columns, as in `Cohort.from_frame`."""

    treatment: Annotated[str | None, Option(help="The column of arms.")] = None
    control: Annotated[str | None, Option(help="The arm to compare with.")] = None
    features: Annotated[
        Names, Option(help="Columns known before treatment: names or patterns, with commas.")
    ] = None
    start: Annotated[str | None, Option(help="The column of start times.")] = None
    response: Annotated[str | None, Option(help="The column of response times; empty if none.")] = (
        None
    )
    cutoff: Annotated[str | None, Option(help="The time, or column, at which records end.")] = None
    unit: Annotated[str, Option(help="The unit of time, from seconds to years.")] = "days"
    duration: Annotated[str | None, Option(help="Instead of times: the time followed.")] = None
    event: Annotated[str | None, Option(help="Whether that time ended in a response.")] = None
    outcome: Annotated[
        str | None, Option(help="Instead of either: 0/1 or a number, known at once.")
    ] = None
    dose: Annotated[str | None, Option(help="For fit: the column of amounts given.")] = None
    weight: Annotated[str | None, Option(help="The column of sampling weights.")] = None
    cluster: Annotated[str | None, Option(help="The column of clusters.")] = None
    propensity: Annotated[
        Names, Option(help="Known chances of assignment: ARM=NUMBER or ARM=COLUMN, with commas.")
    ] = None
    id: Annotated[str | None, Option(help="The column of row keys.")] = None
    keep: Annotated[Names, Option(help="Other columns to group by and to copy out.")] = None
    desirable: Annotated[
        bool,
        Option("--desirable/--undesirable", " /--no-desirable", help="Whether a response is good."),
    ] = True
    resolution: Annotated[float | None, Option(help="The step in which times are recorded.")] = None
    invalid: Annotated[str, Option(help="raise, or drop to leave impossible rows out.")] = "raise"
    categorical: Annotated[Names, Option(help="Features to read as categories.")] = None
    dayfirst: Annotated[
        bool | None, Option("--dayfirst/--monthfirst", help="How to read 03/04/2026.")
    ] = None
    reported: Annotated[
        str | None, Option(help="The column of when responses reached the table.")
    ] = None
    lag: Annotated[float | None, Option(help="Instead: the longest usual lag in reporting.")] = None
    end: Annotated[
        str | None, Option(help="With --start and --event: when the event came or follow-up ended.")
    ] = None
    event_value: Annotated[Names, Option(help="The codes in --event that mean a response.")] = None
    competing_value: Annotated[Names, Option(help="Those of events that rule one out.")] = None
    censored_value: Annotated[Names, Option(help="Those that mean censored, if several do.")] = None
    competing: Annotated[str | None, Option(help="The column of competing events' times.")] = None
    received: Annotated[str | None, Option(help="The column of who took the treatment.")] = None
    count: Annotated[str | None, Option(help="The column of how many people a row is.")] = None

    def roles(self) -> dict[str, Any]:
        """The arguments of `Cohort.from_frame`."""
        roles: dict[str, Any] = {field.name: getattr(self, field.name) for field in fields(self)}
        roles |= {name: names(roles[name]) for name in _LISTS}
        return roles | {"propensity": by_arm(self.propensity, "propensity") or None}

    @contextmanager
    def cohort(self, source: Source, also_keep: Sequence[str] = ()) -> Iterator["Cohort"]:
        """The cohort, which on Dask is usable only within the block."""
        from latelift.cohort import Cohort
        from latelift.cohort.roles import FIRST, PAST, Roles

        roles = self.roles()
        if source.events is not None:
            if self.start is None or {self.response, self.duration, self.outcome} != {None}:
                raise InputError("With --events, give --start and --cutoff; the log has the rest.")
            roles["response"] = FIRST
        given = Roles(**roles)
        with source.frame(
            [name for name in (*given.wanted(), *also_keep) if name != FIRST]
        ) as frame:
            header = [*frame.columns, *([FIRST, *PAST] if source.events else [])]
            features = given.resolved(list(dict.fromkeys(header)))[0].features
            features = [*features, *header[len(frame.columns) :]]
            roles["keep"] += [name for name in also_keep if name not in features]
            if source.events is None:
                yield Cohort.from_frame(frame, **roles)
            else:
                del roles["response"]
                yield Cohort.from_events(frame, source.event_table(self.id), **source.log, **roles)
