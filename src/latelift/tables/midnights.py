"""Dates that were saved as local midnights, which summer time moves by an hour."""

from collections.abc import Collection
from datetime import timedelta, timezone

import pandas as pd

HOUR = pd.Timedelta(hours=1)
NEAR_MIDNIGHT = [0 * HOUR, HOUR, 23 * HOUR]


def time_of_day(times: pd.Series) -> pd.Series:
    """On the wall clock."""
    wall = times.dt.tz_localize(None)
    return wall - wall.dt.normalize()


def are_dates(times: pd.Series) -> pd.Series:
    return time_of_day(times).isin(NEAR_MIDNIGHT) | times.isna()


def on_the_wall(moment: pd.Timestamp) -> pd.Timestamp:
    """Without its zone, and at midnight if it is a date."""
    wall = moment.tz_localize(None)
    return wall.round("D") if wall - wall.normalize() in NEAR_MIDNIGHT else wall


def winter_zone(offsets: Collection[timedelta | None]) -> timezone | None:
    """The least of some offsets from UTC, if no more than summer time parts them."""
    known = [offset for offset in offsets if offset is not None]
    if len(known) < len(offsets) or max(known) - min(known) > HOUR:
        return None
    return timezone(min(known))


def in_one_zone(times: pd.Series, offsets: Collection[timedelta]) -> pd.Series:
    """Times that were written with these offsets: in UTC, unless that would part dates from their
    midnights or there is only one."""
    zone = winter_zone(offsets)
    if zone is not None:
        local = times.dt.tz_convert(zone)
        if len(set(offsets)) == 1 or are_dates(local).all():
            return local
    return times.dt.tz_convert("UTC")
