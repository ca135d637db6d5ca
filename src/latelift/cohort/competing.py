"""A first response that another event, such as death or a closed account, may rule out for good.

Scores and life tables use the true times. The likelihood describes the cumulative incidence, under
which someone who has left stays silent for as long as they would have been followed (Fine and Gray,
1999). That time is drawn from their arm's follow-up, by the row's hash (Ruan and Gray, 2008).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from latelift.cohort import status
from latelift.cohort.first_response import (
    ROUNDING,
    DatedResponse,
    FirstResponse,
    InTime,
    from_durations,
    from_timestamps,
)
from latelift.cohort.outcome import Outcome
from latelift.cohort.roles import Roles
from latelift.cohort.rows import Rows
from latelift.cohort.timestamps import Times, elapsed, instants
from latelift.errors import Doubt, InputError
from latelift.tables.faults import Inspection
from latelift.types import Array

FOLLOW_UP_SEED = 2**42


@dataclass(frozen=True)
class Leaving(InTime):
    """`time` ends in a competing event where `rival`.

    `potential` is how long the row would have been followed without any event.
    """

    rival: Array
    potential: Array

    draws_per_fold: ClassVar[int] = 4

    @property
    def left(self) -> Array:
        return self.rival

    @property
    def watched(self) -> Array:
        return np.where(self.rival, self.potential, self.time)

    def until(self, window: Array) -> Self:
        rival = self.rival & (self.time <= window + ROUNDING)
        return replace(super().until(window), rival=rival)

    @classmethod
    def completion(cls, sample: Rows) -> Callable[[Rows], Outcome]:
        arms = range(sample.arm.max(initial=0) + 1)
        curves = [_follow_up(sample.take(sample.arm == arm)) for arm in arms]
        return partial(_with_potential, curves)


@dataclass(frozen=True)
class Competing(Leaving, FirstResponse):
    """`time` ends at the first event of either kind."""

    @classmethod
    def read(cls, frame: pd.DataFrame, roles: Roles, check: Inspection) -> "Competing":
        time, event, rival = from_durations(frame, roles, check)
        return cls(time, event, rival, time)

    def swapped(self) -> Self:
        """With the competing event as the response."""
        return replace(self, event=self.rival, rival=self.event)

    def miscodings(self, roles: Roles) -> list[Doubt]:
        return [] if self.rival.any() else super().miscodings(roles)


@dataclass(frozen=True)
class DatedCompeting(Competing, DatedResponse):
    """A response on the day of the competing event counts as a response."""

    @classmethod
    def read(cls, frame: pd.DataFrame, roles: Roles, check: Inspection) -> "DatedCompeting":
        time, event, entry, _ = from_timestamps(frame, roles, check)
        times = instants(frame, roles)
        if roles.end is None:
            _refuse_lag_that_hides_them(times, roles)
            age = elapsed(times.start, times.other, roles.unit)
            problem = f"Column {roles.competing!r} is before {roles.start!r}"
            check.flag(age < 0, problem, "Leave out those who had left before they began.")
        else:
            _, left = status.read(frame, roles, Inspection(frame.index))
            age = elapsed(times.start, times.response.where(left), roles.unit)
        rival = np.where(event, age < time, age <= time)
        time = np.where(rival, age, time)
        return cls(time=time, event=event & ~rival, entry=entry, rival=rival, potential=time)


def _refuse_lag_that_hides_them(times: Times, roles: Roles) -> None:
    """Where follow-up is recorded as ending at the competing event, a lag would end it sooner."""
    at_cutoff = (times.other == times.cutoff)[times.other.notna()]
    if roles.lag and times.cutoff.nunique() > 1 and len(at_cutoff) > 1 and at_cutoff.all():
        raise InputError(
            f"Column {roles.cutoff!r} is the time of each event in {roles.competing!r}, so lag "
            "would hide them all. For those rows, give the time up to which records are complete."
        )


def _follow_up(rows: Rows) -> tuple[Array, Array]:
    """Times, and Kaplan-Meier's cumulative hazard of loss to follow-up through each."""
    times, place = np.unique(rows.time, return_inverse=True)
    lost = np.bincount(place, rows.weight * ~rows.ended, len(times))
    leaving = np.bincount(place, rows.weight, len(times))
    staying = np.cumsum(leaving[::-1])[::-1] - leaving
    odds = lost / np.maximum(staying, 1e-12 * lost + 1e-300)
    return times, np.cumsum(np.log1p(odds))


def _with_potential(curves: list[tuple[Array, Array]], rows: Rows) -> Leaving:
    """Each row that an event ended goes on until an exponential wait of hazard is used up."""
    potential = rows.time.copy()
    wait = -np.log(rows.draws(FOLLOW_UP_SEED).clip(1e-12))
    for arm, (times, hazard) in enumerate(curves):
        ended = np.flatnonzero((rows.arm == arm) & rows.ended)
        if len(ended) and len(times):
            before = np.append(0.0, hazard)[np.searchsorted(times, rows.time[ended])]
            drawn = times[np.searchsorted(hazard[:-1], before + wait[ended])]
            potential[ended] = np.maximum(drawn, rows.time[ended])
    return replace(rows.outcome, potential=potential)
