"""The two ways in for a log of events: a cohort's table, and the past of people yet to start."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from functools import partial
from os import PathLike

import pandas as pd

from latelift.cohort import ages, exposures, open_end
from latelift.cohort.encoding import PAST_SECONDS
from latelift.cohort.joining import Joined, Joining, Span, join
from latelift.cohort.roles import FIRST, PACKED, PAST, SECONDS, Log, Roles
from latelift.cohort.timestamps import moment, moments
from latelift.errors import Doubt, InputError, listing
from latelift.tables.formats import Formats
from latelift.tables.frames import as_pandas, is_dask, pieces
from latelift.tables.reading import read_table
from latelift.types import Table


def table_of(
    given: Table,
    wanted: Iterable[Hashable],
    query: str | None,
    encoding: str = "utf-8",
    decimal: str | None = None,
) -> Table:
    """A path, a database or a frame of any kind, as pandas or Dask."""
    if isinstance(given, str | PathLike):
        names = [str(name) for name in wanted]
        return read_table(given, wanted=names, encoding=encoding, decimal=decimal, query=query)
    if query:
        raise InputError("A query is for a database, and this table is a frame. Leave it out.")
    return given if is_dask(given) else as_pandas(given)


def joined(people: Table, events: Table, roles: Roles) -> tuple[Joined, Roles, list[Doubt]]:
    """The join, and the roles with its features among them."""
    assert roles.log is not None
    log = roles.log
    if roles.id is None or roles.reported is not None:
        raise InputError(
            "A log of events needs id, a column of both tables, and takes no reported."
        )
    header = list(people.columns)
    derived = [name for name in PAST if name not in header]
    roles, doubts = roles.resolved([*header, FIRST, *derived])
    people = people[[name for name in roles.used(header) if name in header]]
    taken = [name for name in PAST if name in people.columns]
    if taken and log.past != 0:
        raise InputError(
            f"The log gives the features {listing(taken)}, and the people have columns of those "
            "names. Rename them, or give past=0 (--past 0) to do without the log's."
        )
    frames = pieces(people, list(people.columns))
    roles = ages.settled(roles, frames)
    roles = replace(roles, formats=Formats.of(frames, roles.dated, roles.dayfirst))
    roles, open_ends = open_end.settled(roles, frames, events)
    doubts += open_ends
    if roles.repeated == "first":
        people = exposures.first_exposures(frames, roles).frame(lambda piece: piece)
    span = partial(_span, replace(roles.bare(), competing=roles.competing))
    how = Joining(roles.id, log, span, roles.unit, roles.dayfirst, roles.metrics, roles.landmark)
    found = join(people, events, how)
    features = {name for name in roles.features if name in header} | set(found.features)
    log = found.log if found.features else replace(found.log, past=0.0)
    return found, replace(roles, features=sorted(features, key=str), log=log), doubts + found.doubts


def with_past(
    people: Table,
    events: Table,
    *,
    id: Hashable,
    time: Hashable,
    start: Hashable,
    past: float,
    amount: Hashable = None,
    cap: float | None = None,
    unit: str = "days",
    dayfirst: bool | None = None,
    query: str | None = None,
    events_query: str | None = None,
) -> Table:
    """New people with the features that `Cohort.from_events` makes, ready to predict for.

    Args:
        people, events: Frames, paths or databases, with `id`, `time` and `amount` as there.
        query, events_query: The SQL for each, if it is a database.
        start: When they are to be treated: a time, or a column of times.
        past: The window's length in `unit`. A model has its own as `past_`, and a policy as
            `about["past"]`. They refuse features of another window.

    Returns:
        The people, with `past_count`, `past_amount` and `past_recency`.
    """
    log = Log(time, amount, past, cap)
    if unit not in SECONDS or start is None or not past:
        raise InputError(f"Give start, a past above 0, and a unit among {listing(SECONDS)}.")
    people = table_of(people, [id], query)
    events = table_of(events, log.columns(id, {}), events_query)
    if id not in people.columns:
        raise InputError(f"The people have no column {id!r}, given as id.")
    dated = [start] if isinstance(start, str) and start in people.columns else []
    formats = Formats.of(pieces(people, dated), dated, dayfirst)

    def span(frame: pd.DataFrame) -> Span:
        given = frame[start] if dated else pd.Series(_moment(start, dayfirst), frame.index)
        starts = formats.timestamps(given)
        return Span(starts, cutoff=starts)

    def finished(frame: pd.DataFrame) -> pd.DataFrame:
        frame = frame.drop(columns=[FIRST, PACKED])
        frame.attrs[PAST_SECONDS] = past * SECONDS[unit]
        return frame

    found = join(people, events, Joining(id, log, span, unit, dayfirst))
    for doubt in found.doubts:
        doubt.warn()
    return found.people.frame(finished)


def _moment(start: object, dayfirst: bool | None) -> pd.Timestamp:
    return start if isinstance(start, pd.Timestamp) else moment(start, None, dayfirst)


def _span(roles: Roles, frame: pd.DataFrame) -> Span:
    times = moments(frame, roles)
    return Span(times.start, times.cutoff, times.other if roles.competes else None)
