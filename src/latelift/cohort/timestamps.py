"""A table's starts, responses and cut-offs, in one zone."""

from collections.abc import Hashable
from dataclasses import replace
from datetime import tzinfo
from typing import NamedTuple

import pandas as pd

from latelift.cohort.roles import SECONDS, Roles
from latelift.errors import InputError
from latelift.parallel.parts import LocalParts
from latelift.tables import dates, midnights
from latelift.tables.formats import Formats
from latelift.types import Array

OPEN_YEAR = 2262  # a cut-off from here on, such as 9999-12-31, says that follow-up has not ended


class Times(NamedTuple):
    """Each row's times. An `end` stands for the `response`, and is a `cutoff` too.

    `other` is when the response was reported, or when a competing event happened.
    """

    start: pd.Series
    response: pd.Series
    cutoff: pd.Series
    other: pd.Series


def moments(frame: pd.DataFrame, roles: Roles) -> Times:
    """In the zone of the starts. A column that the roles lack is empty."""
    return _restarted(_as_given(frame, roles), roles)


def _restarted(times: Times, roles: Roles) -> Times:
    wait = pd.Timedelta(seconds=roles.restart.after * SECONDS[roles.unit]).as_unit("us")
    return times._replace(start=times.start + wait) if wait else times


def _as_given(frame: pd.DataFrame, roles: Roles) -> Times:
    start = roles.formats.timestamps(frame[roles.start])
    zone = start.dt.tz

    def column(name: Hashable) -> pd.Series:
        if name is None:
            return pd.Series(pd.NaT, frame.index, start.dtype)
        return _in_zone(roles.formats.timestamps(frame[name]), name, zone, roles.start)

    ended = roles.end is not None
    response = column(roles.end if ended else roles.response)
    other = column(roles.reported or (None if ended else roles.competing))
    if isinstance(roles.cutoff, str) and roles.cutoff in frame.columns:
        cutoff = column(roles.cutoff)
    elif roles.cutoff is not None:
        cutoff = pd.Series(moment(roles.cutoff, zone, roles.dayfirst), frame.index)
    elif ended:
        cutoff = response
    else:
        raise InputError(
            "Timestamps need a cutoff: the time up to which responses have been recorded. The "
            f"latest time in the data is {pd.concat([start, response, other]).max()}."
        )
    if ended:
        cutoff = response.mask(cutoff < response, cutoff)
    if roles.records_end is not None:
        records_end = moment(roles.records_end, zone, roles.dayfirst)
        cutoff = cutoff.dt.as_unit("us").mask(cutoff.dt.year >= OPEN_YEAR, records_end)
    if roles.until is not None:
        until = moment(roles.until, zone, roles.dayfirst)
        cutoff = cutoff.mask(cutoff > until, until)
    return Times(*(times.dt.as_unit("us") for times in (start, response, cutoff, other)))


def _in_zone(times: pd.Series, name: Hashable, zone: tzinfo | None, start: Hashable) -> pd.Series:
    if (times.dt.tz is None) != (zone is None) and times.notna().any():
        zoned, plain = (start, name) if zone else (name, start)
        raise InputError(
            f"Column {zoned!r} has a time zone and column {plain!r} has none, so their "
            "difference is unknown. Give both a zone, or neither."
        )
    return times.dt.tz_convert(zone) if times.dt.tz else times.dt.tz_localize(zone)


def instants(frame: pd.DataFrame, roles: Roles) -> Times:
    """`moments` in UTC; but dates as they read, so days stay whole across summer time."""
    return _restarted(_unzoned(_as_given(frame, roles), roles), roles)


def _unzoned(zoned: Times, roles: Roles) -> Times:
    if zoned.start.dt.tz is None:
        return zoned
    if not roles.formats.timed and all(midnights.are_dates(times).all() for times in zoned):
        return Times(*(times.dt.tz_localize(None).dt.round("D") for times in zoned))
    return Times(*(times.dt.tz_convert(None) for times in zoned))


def moment(value: object, zone: tzinfo | None, dayfirst: bool | None) -> pd.Timestamp:
    """One cut-off. Without a zone of its own it is in `zone`, that of the starts."""
    try:
        time = dates.timestamps(pd.Series([value], name="cutoff"), dayfirst=dayfirst).iloc[0]
    except InputError:
        time = pd.NaT
    if pd.isna(time):
        raise InputError(
            f"The cutoff {value!r} is neither a column nor a clear time. Write it like 2026-03-01."
        )
    if time.tz is not None and zone is None:
        raise InputError("The cutoff has a time zone and the starts have none. Leave its zone out.")
    if time.year >= OPEN_YEAR:  # which might overflow in another zone
        return pd.Timestamp(OPEN_YEAR, 1, 2, tz=zone)
    if time.tz is not None:
        return time.tz_convert(zone)
    skipped = "shift_forward" if time == time.normalize() else "NaT"  # a day with no midnight
    local = time.tz_localize(zone, ambiguous="NaT", nonexistent=skipped)
    if pd.isna(local):
        raise InputError(
            f"Clocks in {zone} change at the cutoff {value!r}. Give it an offset, such as +01:00."
        )
    return local


def seconds(times: pd.Series) -> Array:
    """Since 1970, with NaN where a time is missing."""
    return (times - pd.Timestamp(0, tz=times.dt.tz)).dt.total_seconds().to_numpy()


def elapsed(start: pd.Series, end: pd.Series, unit: str) -> Array:
    return (end - start).dt.total_seconds().to_numpy() / SECONDS[unit]


def span(frame: pd.DataFrame, roles: Roles) -> tuple[pd.Timestamp, pd.Timestamp]:
    """The first start and the last cut-off."""
    times = moments(frame, roles)
    return times.start.min(), times.cutoff.max()


def latest(frame: pd.DataFrame, roles: Roles) -> pd.Timestamp:
    """The last time in a table."""
    roles.resolved(list(frame.columns))
    formats = Formats.of(LocalParts([frame]), roles.dated, roles.dayfirst)
    times = moments(frame, replace(roles, cutoff=roles.start, formats=formats))
    seen = [times.start, times.response]
    for metric in roles.metrics.values():
        for name in metric.date_columns():
            dated = formats.timestamps(frame[name])
            seen.append(_in_zone(dated, name, times.start.dt.tz, roles.start))
    every = pd.concat([column.dt.as_unit("us") for column in seen])
    return every[every.dt.year < OPEN_YEAR].max()
