"""A cohort as it stood at each of many cut-offs, without reading its features again."""

from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import TypeAlias

import numpy as np
import pandas as pd

from latelift.cohort import late_entry
from latelift.cohort.cohort import Cohort, Reading
from latelift.cohort.hashes import scramble
from latelift.cohort.outcome import Outcome
from latelift.cohort.records import Records
from latelift.cohort.roles import SECONDS, Roles
from latelift.cohort.timestamps import instants, moment, moments, seconds
from latelift.errors import InputError
from latelift.tables import midnights
from latelift.types import Array

KEY = "(key)"
MOST_LOOKS = 2_000
USUAL_MOST = 400  # by default
SHARES = np.array([0.15, 0.3, 0.5, 0.75])  # of the time so far: where a replay looks by default
DAY = pd.Timedelta(days=1)

Cutoff: TypeAlias = pd.Timestamp | float
"""A time where the cohort has timestamps, and otherwise a length of follow-up."""


def look_times(cohort: Cohort, every: float | None) -> list[pd.Timestamp]:
    """From the first start on, and the cut-off. By default daily, or hourly for a test of hours;
    past 400 looks, in whole weeks."""
    assert cohort.calendar is not None
    first, last = cohort.calendar
    if every is None:
        step = _usual_step(last - first, cohort.unit)
    elif isinstance(every, Real) and 0 < float(every) < 1e12:
        longest = (last - first + 2 * DAY).total_seconds()  # any longer step gives the same looks
        step = pd.Timedelta(seconds=round(min(float(every) * SECONDS[cohort.unit], longest), 3))
    else:
        raise InputError(f"every must be a time above 0, in {cohort.unit}, not {every!r}.")
    if (last - first) / MOST_LOOKS > step:
        raise InputError(f"That would be over {MOST_LOOKS:,} looks. Make every longer.")
    on_the_wall = pd.date_range(first.date(), last.tz_localize(None) + DAY, freq=step)
    times = on_the_wall.tz_localize(first.tz, ambiguous=True, nonexistent="shift_forward").unique()
    return [*times[(times >= first) & (times < last)], last]


def _usual_step(span: pd.Timedelta, unit: str) -> pd.Timedelta:
    if span < 3 * DAY and SECONDS[unit] < SECONDS["days"]:
        return DAY / 24
    if span > USUAL_MOST * DAY:
        return 7 * DAY * int(np.ceil(span / (7 * DAY) / USUAL_MOST))
    return DAY


def checked_cutoffs(cohort: Cohort, cutoffs: object) -> list[Cutoff]:
    """Those given, in order, or else four that are spread over the cohort's time."""
    if cutoffs is None:
        return _spread_cutoffs(cohort)
    given = list(np.ravel(np.array(cutoffs, object)))
    if not given:
        raise InputError("The list of cutoffs is empty. Leave it out for the default ones.")
    if cohort.calendar is None:
        lengths = pd.to_numeric(pd.Series(given, dtype=object), errors="coerce")
        if not (lengths >= 0).all():
            raise InputError(
                f"This cohort has durations and no dates, so cutoffs must be lengths of follow-up "
                f"in {cohort.unit}, not {cutoffs!r}."
            )
        return sorted(lengths.astype(float))
    first, last = cohort.calendar
    times = sorted(moment(cutoff, first.tz, cohort.roles.dayfirst) for cutoff in given)
    if not first <= times[0] <= times[-1] <= last:
        raise InputError(
            f"cutoffs must lie between the first start, {first}, and the cut-off, {last}."
        )
    return times


def _spread_cutoffs(cohort: Cohort) -> list[Cutoff]:
    def on_steps(span: float) -> Array:
        step = cohort.resolution
        return np.unique(np.round(SHARES * span / step) * step if step else SHARES * span)

    if cohort.calendar is None:
        longest = max(cohort.parts.gather(lambda rows: float(rows.time.max(initial=0))))
        return on_steps(longest).tolist()
    first, last = cohort.calendar
    unit = SECONDS[cohort.unit]
    offsets = on_steps((last - first).total_seconds() / unit) * unit
    return list(first + pd.to_timedelta(np.round(offsets), unit="s"))


def keyed(cohort: Cohort) -> Cohort:
    """The cohort with ids that no later entrant changes, so that a row keeps its fold."""
    if cohort.roles.id is not None:
        return cohort
    frames = cohort.frames
    numbered = frames.zip(frames.beside(range(len(frames.gather(len)))))
    with_keys = numbered.map(partial(_with_key, cohort.roles))
    return Cohort.assembled(with_keys, replace(cohort.roles, id=KEY))


def _with_key(roles: Roles, piece: tuple[pd.DataFrame, int]) -> pd.DataFrame:
    frame, number = piece
    start = pd.Series(seconds(moments(frame, roles).start)).fillna(0)
    turn = start.groupby(start).cumcount().to_numpy()
    key = scramble(pd.util.hash_array(start.to_numpy()) ^ scramble(turn), number)
    return frame.assign(**{KEY: (key >> np.uint64(1)).astype(np.int64)})


def starts(roles: Roles, table: pd.DataFrame) -> Array:
    """When rows came into the table, in seconds since 1970. Without timestamps, all always had."""
    if roles.start is None:
        return np.full(len(table), -np.inf)
    return seconds(moments(table, roles).start) + late_entry.waits(table, roles)


def in_seconds(cutoff: Cutoff) -> float:
    """For comparing with `starts`."""
    return cutoff.timestamp() if isinstance(cutoff, pd.Timestamp) else cutoff


@dataclass(frozen=True, eq=False)
class Timeline:
    """Some rows' outcomes as read, and their `starts`.

    `entry` is the start as the outcomes count from it: for bare dates, by the wall clock.
    """

    outcome: Outcome
    start: Array
    entry: Array
    wall_clock: bool

    @staticmethod
    def of(read: Reading, records: Records) -> "Timeline":
        start = starts(records.roles, records.table)
        if records.roles.start is None:
            return Timeline(read(records), start, start, wall_clock=False)
        entry = seconds(instants(records.table, records.roles).start)
        zoned = seconds(moments(records.table, records.roles).start)
        return Timeline(read(records), start, entry, not np.array_equal(zoned, entry))

    def take(self, rows: Array) -> "Timeline":
        return Timeline(self.outcome[rows], self.start[rows], self.entry[rows], self.wall_clock)

    def as_of(self, cutoff: Cutoff, roles: Roles) -> tuple[Array, Outcome]:
        """The rows that had begun, and what was known of them."""
        begun = np.flatnonzero(self.start <= in_seconds(cutoff))
        if isinstance(cutoff, pd.Timestamp):
            now = (midnights.on_the_wall(cutoff) if self.wall_clock else cutoff).timestamp()
            window = (now - self.entry[begun]) / SECONDS[roles.unit] - (roles.lag or 0)
        else:
            window = np.full(len(begun), cutoff)
        return begun, self.outcome[begun].until(window)
