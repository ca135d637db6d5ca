"""A first response that another event, such as death or a closed account, may rule out for good.

Scores and life tables use the true times. The likelihood describes the cumulative incidence, under
which someone who has left stays silent for as long as they would have been followed (Fine and Gray,
1999). That time is drawn from their arm's follow-up, by the row's hash (Ruan and Gray, 2008).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import pandas as pd

from latelift.cohort import status
from latelift.cohort.first_response import (
    DatedResponse,
    FirstResponse,
    from_durations,
    from_timestamps,
    instants,
)
from latelift.cohort.roles import SECONDS, Roles
from latelift.cohort.rows import Rows, scramble, uniform
from latelift.errors import Doubt
from latelift.tables.faults import Inspection
from latelift.types import Array

FOLLOW_UP_SEED = 2**42


@dataclass(frozen=True)
class Competing(FirstResponse):
    """`time` ends at the first event of either kind, which was a competing one where `rival`.

    `potential` is how long the row would have been followed without any event.
    """

    rival: Array
    potential: Array

    @classmethod
    def read(cls, frame: pd.DataFrame, roles: Roles, check: Inspection) -> "Competing":
        time, event, rival = from_durations(frame, roles, check)
        return cls(time, event, rival, time)

    @property
    def left(self) -> Array:
        return self.rival

    @property
    def watched(self) -> Array:
        return np.where(self.rival, self.potential, self.time)

    @classmethod
    def measures(cls, roles: Roles) -> list[str]:
        return ["response", "competing"]

    def measured(self, measure: str) -> Self:
        return replace(self, event=self.rival, rival=self.event)

    @classmethod
    def completion(cls, sample: Rows) -> Callable[[Rows], "Competing"]:
        arms = range(sample.arm.max(initial=0) + 1)
        return partial(_with_potential, [_follow_up(sample.take(sample.arm == a)) for a in arms])

    def miscodings(self, roles: Roles) -> list[Doubt]:
        return [] if self.rival.any() else super().miscodings(roles)


@dataclass(frozen=True)
class DatedCompeting(Competing, DatedResponse):
    """A response on the day of the competing event counts as a response."""

    @classmethod
    def read(cls, frame: pd.DataFrame, roles: Roles, check: Inspection) -> "DatedCompeting":
        time, event, entry, _ = from_timestamps(frame, roles, check)
        start, *_, ended = (times := instants(frame, roles))
        if roles.end is not None:
            ended = times[1].where(status.read(frame, roles, Inspection(frame.index))[1])
        age = (ended - start).dt.total_seconds().to_numpy() / SECONDS[roles.unit]
        if roles.end is None:
            problem = f"Column {roles.competing!r} is before {roles.start!r}"
            check.flag(age < 0, problem, "Leave out those who had left before they began.")
        rival = np.where(event, age < time, age <= time)
        time = np.where(rival, age, time)
        return cls(time=time, event=event & ~rival, entry=entry, rival=rival, potential=time)

    def until(self, window: Array) -> Self:
        return replace(super().until(window), rival=self.rival & (self.time <= window + 1e-9))


def _follow_up(rows: Rows) -> tuple[Array, Array]:
    """Times, and Kaplan-Meier's cumulative hazard of loss to follow-up through each."""
    times, place = np.unique(rows.time, return_inverse=True)
    lost, leaving = (np.bincount(place, rows.weight * x, len(times)) for x in (~rows.ended, 1))
    staying = np.cumsum(leaving[::-1])[::-1] - leaving
    return times, np.cumsum(np.log1p(lost / np.maximum(staying, 1e-12 * lost + 1e-300)))


def _with_potential(curves: list[tuple[Array, Array]], rows: Rows) -> Competing:
    potential = rows.time.copy()
    wait = -np.log(uniform(scramble(rows.key, FOLLOW_UP_SEED)).clip(1e-12))
    for arm, (times, hazard) in enumerate(curves):
        if len(at := np.flatnonzero((rows.arm == arm) & rows.ended)) and len(times):
            before = np.append(0.0, hazard)[np.searchsorted(times, rows.time[at])]
            drawn = times[np.searchsorted(hazard[:-1], before + wait[at])]
            potential[at] = np.maximum(drawn, rows.time[at])
    return replace(rows.outcome, potential=potential)
