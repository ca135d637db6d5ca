"""A dated cohort as it stood on each of many days, without reading its features again."""

from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from latelift.cohort.cohort import Cohort
from latelift.cohort.first_response import moments, seconds
from latelift.cohort.outcome import Outcome
from latelift.cohort.roles import PACKED, SECONDS, Roles
from latelift.cohort.rows import scramble
from latelift.errors import InputError
from latelift.tables.faults import Inspection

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


def timings(roles: Roles, table: pd.DataFrame) -> pd.DataFrame:
    """The columns from which the outcome is read, with their dates parsed."""
    dated: list[Hashable] = [name for name in roles.dated if name in table]
    parsed = {name: roles.formats.timestamps(table[name]) for name in dated}
    return pd.DataFrame(parsed | {name: table[name] for name in (PACKED,) if name in table})


def outcome_then(kind: type[Outcome], roles: Roles, times: pd.DataFrame) -> Outcome:
    """As of `roles.until`. The rows have passed inspection before."""
    return kind.read(times, roles, Inspection(times.index))


def _with_key(roles: Roles, piece: tuple[pd.DataFrame, int]) -> pd.DataFrame:
    frame, start = piece[0], pd.Series(seconds(moments(piece[0], roles)[0])).fillna(0)
    turn = start.groupby(start).cumcount().to_numpy()
    key = scramble(pd.util.hash_array(start.to_numpy()) ^ scramble(turn), piece[1])
    return frame.assign(**{KEY: (key >> np.uint64(1)).astype(np.int64)})
