"""A first response that is only ever found at a visit, and so came between that and the last one.

The likelihood and the scores read that interval. Life tables need one time, so a responder's is
drawn within it by the row's hash, from a smooth curve of its arm (Silverman et al., 1990).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from latelift.cohort import ages
from latelift.cohort.clock import BEFORE_START, Clock, Observed
from latelift.cohort.first_response import ROUNDING, DatedResponse, FirstResponse
from latelift.cohort.roles import SECONDS, Roles
from latelift.cohort.rows import Rows
from latelift.errors import Doubt
from latelift.tables.faults import Inspection
from latelift.types import Array

VISITS = "visits"  # the check on responses that are found only at visits
VISIT_SEED = 2**43
DAY = SECONDS["days"]
N_CELLS = 64  # of the smooth curve
N_ROUNDS = 30  # of fitting and smoothing it


@dataclass(frozen=True)
class Visited(FirstResponse):
    """A row was silent at the time `clear`, which is NaN if no visit says so. `found` is when a
    responder's visit was. A silent row counts until its last visit, once the outcome is complete.
    """

    clear: Array
    found: Array

    draws_per_fold: ClassVar[int] = 4

    @classmethod
    def read(cls, frame: pd.DataFrame, roles: Roles, check: Inspection) -> "Visited":
        seen = FirstResponse.read(frame, roles, check)
        return cls(seen.time, seen.event, _last_negative(seen, frame, roles, check), seen.time)

    @property
    def recorded(self) -> Array:
        return np.where(self.event, self.found, self.time)

    @property
    def known_silent(self) -> Array:
        """The time through which each row is known to have been silent."""
        return np.where(self.event, np.nan_to_num(self.clear), self.time)

    @property
    def shows_start(self) -> Array:
        return np.zeros(len(self.time), bool)

    def observed(self, clock: Clock) -> Observed:
        upper = np.where(self.event & (self.found == 0), clock.earliest, self.recorded)
        silent = self.known_silent
        lower = np.where(silent > 0, clock.scaled(silent), BEFORE_START)
        return Observed(lower, clock.scaled(upper), self.event)

    def until(self, window: Array) -> Self:
        raise TypeError("The visits before the last negative one are not known.")

    @classmethod
    def completion(cls, sample: Rows) -> Callable[[Rows], "Visited"]:
        """Where no silent row has a last negative visit, each one's own end is that visit."""
        by_visit = bool(np.any(~sample.event & (sample.outcome.clear > 0)))
        sample = replace(sample, outcome=_ended(by_visit, sample.outcome))
        arms = range(sample.arm.max(initial=0) + 1)
        curves = [_smooth_curve(sample.take(sample.arm == arm)) for arm in arms]
        return partial(_with_times, by_visit, curves)


@dataclass(frozen=True)
class DatedVisited(Visited, DatedResponse):
    @classmethod
    def read(cls, frame: pd.DataFrame, roles: Roles, check: Inspection) -> "DatedVisited":
        seen = DatedResponse.read(frame, roles, check)
        clear = _last_negative(seen, frame, roles, check)
        return cls(time=seen.time, event=seen.event, entry=seen.entry, clear=clear, found=seen.time)

    def miscodings(self, roles: Roles) -> list[Doubt]:
        silent = ~self.event
        if not silent.any() or np.any(self.clear[silent] > 0):
            return super().miscodings(roles)
        ends = self.entry[silent] + self.time[silent] * SECONDS[roles.unit]
        if np.ptp(ends) > DAY or np.ptp(self.entry) <= DAY:
            return super().miscodings(roles)
        message = (
            f"No row without a response has a visit in {roles.last_negative!r}, so all are taken "
            "to have been seen at the cut-off. Responses since their true last visits are missed."
        )
        return [Doubt(VISITS, message, "Give each row its last negative visit.")]


def _last_negative(
    seen: FirstResponse, frame: pd.DataFrame, roles: Roles, check: Inspection
) -> Array:
    """A visit before the start says no more than the start does."""
    clear = ages.read(frame, roles, roles.last_negative)
    too_late = clear > seen.time + ROUNDING
    column = f"Column {roles.last_negative!r}"
    fix = "Give the last visit before the one that found the response."
    check.flag(too_late & seen.event, f"{column} is after the response", fix)
    fix = "Correct those times, or move the cut-off to the last visit."
    check.flag(too_late, f"{column} is after the end of the row's follow-up", fix)
    return np.minimum(clear.clip(0), seen.time)


def _ended(by_visit: bool, outcome: Visited) -> Visited:
    last_seen = np.nan_to_num(outcome.clear) if by_visit else outcome.found
    return replace(outcome, time=np.where(outcome.event, outcome.found, last_seen))


def _smooth_curve(rows: Rows) -> tuple[Array, Array]:
    """Times, and the share of one arm that responds by each."""
    lower = rows.outcome.known_silent
    edges = np.linspace(0, rows.time.max(initial=0) or 1.0, N_CELLS + 1)
    width = edges[1]
    upper = np.where(rows.event, np.maximum(rows.time, 1e-3 * width), np.inf)
    lower = np.minimum(lower, upper - 1e-3 * width)
    within = np.diff(np.clip(edges, lower[:, None], upper[:, None]), axis=1) / width
    within = np.column_stack([within, ~rows.event])  # the last cell is all later times
    mass = np.full(N_CELLS + 1, 1 / (N_CELLS + 1))
    for _ in range(N_ROUNDS):
        mass = mass * ((rows.weight / (within @ mass)) @ within) + 1e-9
        mass[:-1] = np.convolve(np.pad(mass[:-1], 1, "edge"), [0.25, 0.5, 0.25], "valid")
        mass /= mass.sum()
    return edges, np.append(0.0, np.cumsum(mass[:-1]))


def _with_times(by_visit: bool, curves: list[tuple[Array, Array]], rows: Rows) -> Visited:
    outcome = _ended(by_visit, rows.outcome)
    time = outcome.time.copy()
    draws = rows.draws(VISIT_SEED)
    for arm, (edges, responded) in enumerate(curves):
        own = (rows.arm == arm) & rows.event
        ends = outcome.known_silent[own], outcome.found[own]
        low, high = np.interp(ends, edges, responded)
        time[own] = np.interp(low + draws[own] * (high - low), responded, edges).clip(*ends)
    return replace(outcome, time=time)
