"""A dated cohort as it stood on each of many days, without reading its features again."""

from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from latelift.cohort.cohort import Cohort
from latelift.cohort.first_response import moments, seconds
from latelift.cohort.outcome import Outcome
from latelift.cohort.roles import SECONDS, Roles
from latelift.cohort.rows import scramble
from latelift.errors import InputError
from latelift.tables.faults import Inspection
from latelift.types import Array

KEY = "(key)"
MOST_LOOKS, USUAL_MOST = 2_000, 400


def look_times(cohort: Cohort, every: Any) -> list[pd.Timestamp]:
    """From the first start on, and the cut-off. By default daily, or hourly for a test of hours;
    past 400 looks, in whole weeks."""
    assert cohort.calendar is not None
    (first, last), day = cohort.calendar, pd.Timedelta(days=1)
    if every is None:
        weeks = int(np.ceil((last - first) / (7 * day) / USUAL_MOST))
        step = 7 * weeks * day if last - first > USUAL_MOST * day else day
        step = day / 24 if last - first < 3 * day and SECONDS[cohort.unit] < 86_400 else step
    elif isinstance(every, Real) and 0 < float(every) < 1e12:
        step = pd.Timedelta(seconds=round(float(every) * SECONDS[cohort.unit], 3))
    else:
        raise InputError(f"every must be a time above 0, in {cohort.unit}, not {every!r}.")
    if last - first > MOST_LOOKS * step:
        raise InputError(f"That would be over {MOST_LOOKS:,} looks. Make every longer.")
    freq = step if step % day else pd.DateOffset(days=step.days)  # days stay whole in summer time
    times = pd.date_range(first.normalize(), last, freq=freq)
    return [*times[(times >= first) & (times < last)], last]


def keyed(cohort: Cohort) -> Cohort:
    """The cohort with ids that no later entrant changes, so that a row keeps its fold."""
    if cohort.roles.id is not None:
        return cohort
    frames, roles = cohort.frames, cohort.roles
    numbered = frames.zip(frames.beside(range(len(frames.gather(len)))))
    return Cohort(numbered.map(partial(_with_key, roles)), replace(roles, id=KEY), ())


@dataclass(frozen=True, eq=False)
class Timeline:
    """Some rows' outcomes as read, and each one's `start` in seconds since 1970.

    With `wall_clock`, the outcomes count whole days of the starts' zone.
    """

    outcome: Any
    start: Array
    wall_clock: bool

    @staticmethod
    def of(kind: type[Outcome], roles: Roles, table: pd.DataFrame) -> "Timeline":
        outcome: Any = kind.read(table, roles, Inspection(table.index))
        start = seconds(moments(table, roles)[0])
        return Timeline(outcome, start, not np.array_equal(start, outcome.entry))

    def take(self, rows: Array) -> "Timeline":
        return Timeline(self.outcome[rows], self.start[rows], self.wall_clock)

    def as_of(self, time: pd.Timestamp, roles: Roles) -> tuple[Array, Outcome]:
        """The rows that had begun, and what was known of them."""
        begun = np.flatnonzero(self.start <= time.timestamp())
        now = (time.tz_localize(None) if self.wall_clock else time).timestamp()
        outcome = self.outcome[begun]
        return begun, outcome.until((now - outcome.entry) / SECONDS[roles.unit] - (roles.lag or 0))


def _with_key(roles: Roles, piece: tuple[pd.DataFrame, int]) -> pd.DataFrame:
    frame, start = piece[0], pd.Series(seconds(moments(piece[0], roles)[0])).fillna(0)
    turn = start.groupby(start).cumcount().to_numpy()
    key = scramble(pd.util.hash_array(start.to_numpy()) ^ scramble(turn), piece[1])
    return frame.assign(**{KEY: (key >> np.uint64(1)).astype(np.int64)})
