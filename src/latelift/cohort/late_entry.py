"""Delayed entry: a row is seen only from some time after its start, and only if it lasted so long.

The likelihood is conditional on silence until then. It describes the cumulative incidence, whose
risk set also holds those who left by a competing event before they could enter. So a row that is
seen to leave stands in for them, over a stretch that is drawn by its hash (Geskus, 2011).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import pandas as pd

from latelift.cohort import ages, timestamps
from latelift.cohort.clock import Clock, Observed, Silences
from latelift.cohort.competing import FOLLOW_UP_SEED, Competing, DatedCompeting
from latelift.cohort.first_response import ROUNDING, DatedResponse
from latelift.cohort.roles import SECONDS, Roles
from latelift.cohort.rows import Rows
from latelift.tables.faults import Inspection
from latelift.types import Array

ENTRY = "entry"  # the check on rows that are not seen from their start
MOST_STOOD_FOR = 20.0  # by one row that left while few had entered


@dataclass(frozen=True)
class LateEntry(Competing):
    """A row is at risk after the time `joined`, or if that is 0, from its start.

    One that an event ended `stands_for` so many, from the time `resumed` until its `potential`.
    """

    joined: Array
    resumed: Array
    stands_for: Array

    @classmethod
    def read(cls, frame: pd.DataFrame, roles: Roles, check: Inspection) -> "LateEntry":
        whole = replace(roles, until=None)
        seen = first_event(frame, replace(whole, lag=None), check)
        joined = ages.read(frame, roles, roles.entry)
        check.flag(
            ~np.isfinite(joined),
            f"Column {roles.entry!r} is empty",
            "For a row that was followed from its start, give that start, or 0.",
        )
        ended = seen.event | seen.left
        too_late = joined > seen.time + ROUNDING
        fix = "Correct those times. Someone whose event came before they entered does not belong."
        check.flag(too_late & ended, f"Column {roles.entry!r} is after the row's event", fix)
        problem = f"Column {roles.entry!r} is after the end of the row's follow-up"
        check.flag(too_late, problem, "Correct those times, or move the cut-off.")
        if roles.until is not None or roles.lag:
            seen = first_event(frame, roles, Inspection(frame.index))
        return cls._of(seen.time, seen.event, seen.left, joined.clip(0))

    @classmethod
    def _of(cls, time: Array, event: Array, rival: Array, joined: Array) -> Self:
        """An event at the very time of entry is not one among those at risk."""
        at_risk = (joined == 0) | (time > joined + ROUNDING)
        joined = np.where(at_risk, joined, time.clip(0))
        return cls(time, event & at_risk, rival & at_risk, time, joined, time, np.ones(len(time)))

    @property
    def entered(self) -> Array:
        return self.joined

    @property
    def shows_start(self) -> Array:
        return self.joined == 0

    def until(self, window: Array) -> Self:
        seen = super().until(window)
        return self._of(seen.time, seen.event, seen.rival, self.joined)

    def observed(self, clock: Clock) -> Observed:
        seen = clock.observed(self)
        times = [np.minimum(clock.scaled(self.joined), seen.upper)]
        times[0] = np.where(self.event, np.minimum(times[0], seen.lower), times[0])
        powers = [-1.0 * (self.joined > 0)]
        if self.rival.any():
            times += [clock.scaled(self.time), clock.scaled(self.resumed), seen.upper]
            powers += [self.rival * each for each in (1.0, -self.stands_for, self.stands_for - 1)]
        return seen._replace(silences=Silences(np.column_stack(times), np.column_stack(powers)))

    @classmethod
    def completion(cls, sample: Rows) -> Callable[[Rows], "LateEntry"]:
        arms = range(sample.arm.max(initial=0) + 1)
        curves = [_in_view(sample.take(sample.arm == arm)) for arm in arms]
        return partial(_standing_in, curves)


def first_event(frame: pd.DataFrame, roles: Roles, check: Inspection) -> Competing | DatedResponse:
    if roles.start is None:
        return Competing.read(frame, roles, check)
    return (DatedCompeting if roles.competes else DatedResponse).read(frame, roles, check)


def _in_view(rows: Rows) -> tuple[Array, Array]:
    """Times, and a multiple of the chance that someone with no event is in view at each."""
    times, place = np.unique(rows.time, return_inverse=True)
    joined = rows.outcome.joined
    first = np.searchsorted(times, np.where(joined > 0, joined, -np.inf), "right")
    entering = np.bincount(first, rows.weight, len(times) + 1)[:-1]
    leaving = np.bincount(place, rows.weight, len(times))
    at_risk = (np.cumsum(entering - leaving) + leaving).clip(0)
    one_more = rows.weight.mean() if len(rows) else 1.0  # so that the curve never falls to 0
    hazard = np.bincount(place, rows.weight * rows.ended, len(times)) / (at_risk + one_more)
    return times, at_risk / np.append(1.0, np.cumprod(1 - hazard))[:-1]


def _standing_in(curves: list[tuple[Array, Array]], rows: Rows) -> LateEntry:
    """The stretch is where the chance of being in view is above a level that is drawn evenly."""
    resumed = rows.time.copy()
    potential = rows.time.copy()
    stands_for = np.ones(len(rows))
    draws = rows.draws(FOLLOW_UP_SEED)
    for arm, (times, in_view) in enumerate(curves):
        ended = np.flatnonzero((rows.arm == arm) & rows.ended)
        if not (len(ended) and len(times)):
            continue
        highest_so_far = np.maximum.accumulate(in_view)
        highest_to_come = np.maximum.accumulate(in_view[::-1])[::-1]
        now = np.searchsorted(times[:-1], rows.time[ended])
        level = draws[ended] * highest_to_come[now]
        first = np.searchsorted(highest_so_far[:-1], level)
        last = np.searchsorted(-highest_to_come, -level, "right") - 1
        resumed[ended] = np.maximum(times[first], rows.time[ended])
        potential[ended] = np.maximum(times[last], resumed[ended])
        rise = highest_to_come[now] / np.maximum(highest_so_far[now], 1e-300)
        stands_for[ended] = rise.clip(1, MOST_STOOD_FOR)
    return replace(rows.outcome, resumed=resumed, potential=potential, stands_for=stands_for)


def waits(frame: pd.DataFrame, roles: Roles) -> Array:
    """The seconds from each row's start until it came into the table."""
    if roles.entry is None:
        return np.zeros(len(frame))
    return np.nan_to_num(ages.read(frame, roles, roles.entry)).clip(0) * SECONDS[roles.unit]


def begun(frame: pd.DataFrame, roles: Roles) -> pd.DataFrame:
    """The rows that had started, and entered, by `roles.until`."""
    start = timestamps.moments(frame, roles).start
    until = timestamps.moment(roles.until, start.dt.tz, roles.dayfirst)
    return frame[timestamps.seconds(start) + waits(frame, roles) <= until.timestamp() + 1e-4]
