"""A cut-off such as 9999-12-31, which a warehouse writes for "has not ended".

Taken at its word, it would make every silence final. It stands for the end of the records.
"""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import partial

import pandas as pd

from latelift.cohort.roles import Roles
from latelift.cohort.timestamps import OPEN_YEAR, moment
from latelift.errors import Doubt, InputError
from latelift.parallel.parts import Parts
from latelift.tables.formats import Formats
from latelift.tables.frames import pieces
from latelift.types import Table


def settled(
    roles: Roles, frames: Parts[pd.DataFrame], events: Table | None = None
) -> tuple[Roles, list[Doubt]]:
    """The roles with their `records_end`, if some cut-off is open."""
    if roles.start is None or not any(frames.gather(partial(_is_open, roles))):
        return roles, []
    times = frames.sum(partial(_latest, roles.formats, roles.dated))
    if events is not None and roles.log is not None and roles.log.time in events.columns:
        dated = [roles.log.time]
        log = pieces(events, dated)
        times += log.sum(partial(_latest, Formats.of(log, dated, roles.dayfirst), dated))
    if not times:
        raise InputError(f"Column {roles.start!r} has no start before the year {OPEN_YEAR}.")
    end = max(times, key=pd.Timestamp.timestamp)
    message = (
        f"A cut-off in the year {OPEN_YEAR} or later is read as no end, so those rows are followed "
        f"to the latest time in the data, {end}."
    )
    remedy = "In its place, give the time up to which the records are complete."
    return replace(roles, records_end=end), [Doubt("cut-off", message, remedy)]


def _is_open(roles: Roles, frame: pd.DataFrame) -> bool:
    given = roles.end if roles.cutoff is None else roles.cutoff
    if given is None:
        return False
    if given in frame.columns:
        return bool((roles.formats.timestamps(frame[given]).dt.year >= OPEN_YEAR).any())
    if roles.end is not None and not _is_open(replace(roles, cutoff=None), frame):
        return False
    zone = roles.formats.timestamps(frame[roles.start].dropna()[:1]).dt.tz
    return len(frame) > 0 and moment(given, zone, roles.dayfirst).year >= OPEN_YEAR


def _latest(formats: Formats, dated: Sequence[Hashable], frame: pd.DataFrame) -> list[pd.Timestamp]:
    """That of each column with any time that is not open."""
    columns = [formats.timestamps(frame[name]) for name in dated if name in frame]
    latest = [times[times.dt.year < OPEN_YEAR].max() for times in columns]
    return [time for time in latest if not pd.isna(time)]
