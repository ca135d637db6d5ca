"""Outcomes in time, and a first response that may come late, from timestamps or from durations."""

from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from latelift.cohort import status
from latelift.cohort.clock import Clock, Observed
from latelift.cohort.outcome import Outcome
from latelift.cohort.roles import SECONDS, Roles
from latelift.cohort.timestamps import Times, elapsed, instants, seconds
from latelift.errors import Doubt, InputError
from latelift.tables import dates
from latelift.tables.faults import Inspection
from latelift.types import Array

FEWEST_ROWS = 30  # with fewer, the signs of a miscoding arise by chance
ROUNDING = 1e-9  # of the unit of time
CENSORING_NAMES = ("cnsr", "censored", "is_censored")


@dataclass(frozen=True)
class InTime(Outcome):
    """Each row is followed for a `time`, in the cohort's unit. Below zero, it is not yet."""

    time: Array

    @property
    def left(self) -> Array:
        """The rows whose wait a competing event has ended."""
        return np.zeros(len(self.time), bool)

    @property
    def watched(self) -> Array:
        """`time`, as the likelihood reads it."""
        return self.time

    @property
    def entered(self) -> Array | None:
        """With delayed entry, the time after which each row is at risk; 0 for from its start."""
        return None


@dataclass(frozen=True)
class Window(InTime):
    """Follow-up that only the cut-off ends. `entry` is the start, in seconds since 1970."""

    entry: Array

    @classmethod
    def read(cls, frame: pd.DataFrame, roles: Roles, check: Inspection) -> "Window":
        timing = from_timestamps(frame, roles.bare(), check)
        return Window(timing.window, timing.entry)

    @property
    def event(self) -> Array:
        """The rows whose follow-up a response has ended: none."""
        return np.zeros(len(self.time), bool)

    @property
    def so_far(self) -> Array:
        return np.zeros(len(self.time))

    def until(self, window: Array) -> Self:
        return replace(self, time=np.minimum(self.time, window))


@dataclass(frozen=True)
class FirstResponse(InTime):
    """`event` says whether the time ended in a response."""

    event: Array
    average: ClassVar[str] = "share_responded"

    @classmethod
    def read(cls, frame: pd.DataFrame, roles: Roles, check: Inspection) -> "FirstResponse":
        time, event, _ = from_durations(frame, roles, check)
        return cls(time, event)

    @property
    def so_far(self) -> Array:
        return self.event

    @property
    def recorded(self) -> Array:
        """`time`, as the table has it."""
        return self.time

    @property
    def shows_start(self) -> Array | slice:
        """The rows in which a response right at the start would be seen as one."""
        return slice(None)

    def observed(self, clock: Clock) -> Observed:
        return clock.observed(self)

    def until(self, window: Array) -> Self:
        event = self.event & (self.time <= window + ROUNDING)
        return replace(self, time=np.minimum(self.time, window), event=event)

    def miscodings(self, roles: Roles) -> list[Doubt]:
        if len(self.time) < FEWEST_ROWS:
            return []
        if self.event.mean() > 0.999:
            return [_all_respond(f"Every row has a response in {roles.event or roles.response!r}.")]
        if roles.event is None or roles.event_value:
            return []
        if str(roles.event).lower() not in CENSORING_NAMES and not self._responses_come_last():
            return []
        message = f"Column {roles.event!r} may mark censoring, where 1 must mean a response."
        return [Doubt("coding", message, "If 0 is the response, give 0 as event_value.")]

    def _responses_come_last(self) -> bool:
        """Read the wrong way round, "responses" come after the silences, and end the table."""
        followed = self.event | (self.time > 0)  # a row that was lost at once tells nothing
        event = self.event[followed]
        if event.all() or not event.any():
            return False
        rank = pd.Series(self.time[followed]).rank(pct=True).to_numpy()
        lead = rank[event].mean() - rank[~event].mean()
        last_tenth = rank > np.quantile(rank, 0.9) - 1e-9
        by_chance = 1 / np.sqrt(np.count_nonzero(~event))  # over three errors of a mean rank
        return bool(lead > max(0.15, by_chance) and event[last_tenth].mean() > 0.9)

    def traces(self) -> list[tuple[Array, Array | slice]]:
        return [(self.time, slice(None)), (self.time, self.event)]


@dataclass(frozen=True)
class DatedResponse(FirstResponse):
    """`entry` is the start, in seconds since 1970."""

    entry: Array

    @classmethod
    def read(cls, frame: pd.DataFrame, roles: Roles, check: Inspection) -> "DatedResponse":
        timing = from_timestamps(frame, roles, check)
        return cls(timing.time, timing.event, timing.entry)

    def miscodings(self, roles: Roles) -> list[Doubt]:
        """People of many starts who all "respond" on the last date were given an end date."""
        dates = np.round(self.entry + self.time * SECONDS[roles.unit])[self.event]
        last = dates == dates.max(initial=-np.inf)
        starts = np.unique(self.entry[self.event][last])
        heaped = last.sum() >= FEWEST_ROWS and len(starts) >= 5 and last.mean() >= 0.2
        if not heaped or np.mean(~self.event) > 0.02:
            return super().miscodings(roles)
        found = f"{last.mean():.0%} of the responses in {roles.response!r} fall on its last date."
        return [_all_respond(found)]


def _all_respond(found: str) -> Doubt:
    return Doubt(
        "coding",
        f"{found} People without a response may have been left out, or given an end date.",
        "Keep everyone who was assigned. For those without a response, leave its date empty, or "
        "give the event as 0 with the time followed.",
    )


def from_durations(
    frame: pd.DataFrame, roles: Roles, check: Inspection
) -> tuple[Array, Array, Array]:
    """The time followed, and whether it ended in a response, or in a competing event."""
    time = np.array(roles.formats.numbers(in_unit(frame[roles.duration], roles.unit)))
    check.flag(
        ~np.isfinite(time),
        f"Column {roles.duration!r} is empty or infinite",
        "For a row with no response, give the time for which it has been followed.",
    )
    check.flag(time < 0, f"Column {roles.duration!r} is negative", "Correct those durations.")
    time -= roles.restart.after
    event, left = status.read(frame, roles, check)
    if roles.until is None:
        return time, event, left
    known = time <= roles.until
    return np.minimum(time, roles.until), event & known, left & known


def in_unit(column: pd.Series, unit: str) -> pd.Series:
    """Time spans as numbers. Any other column stays as it is."""
    spans = dates.spans(column)
    if spans is None:
        return column
    if unit not in SECONDS:
        raise InputError(
            f"Column {column.name!r} holds time spans; unit must be one of these: "
            f"{', '.join(SECONDS)}."
        )
    return spans.dt.total_seconds() / SECONDS[unit]


class Timing(NamedTuple):
    """The fields of a `DatedResponse`, and the `window` from the start to the cut-off."""

    time: Array
    event: Array
    entry: Array
    window: Array


def from_timestamps(frame: pd.DataFrame, roles: Roles, check: Inspection) -> Timing:
    """A response after the cut-off is not yet known, so its row is silent through the cut-off."""
    times = instants(frame, roles)
    start, response, cutoff, _ = times
    if roles.end is not None:  # an early end is one fault, not also a start after the cut-off
        cutoff = cutoff.where(response >= start, start)
    _flag_impossible(times._replace(cutoff=cutoff), roles, check)
    cutoff = cutoff - pd.Timedelta(seconds=float(roles.lag or 0) * SECONDS[roles.unit])
    event = response <= cutoff
    if roles.end is not None:
        event &= status.read(frame, roles, check)[0]
    return Timing(
        time=elapsed(start, response.where(event, cutoff), roles.unit),
        event=event.to_numpy(),
        entry=seconds(start),
        window=elapsed(start, cutoff, roles.unit),
    )


def _flag_impossible(times: Times, roles: Roles, check: Inspection) -> None:
    start, response, cutoff, _ = times
    check.flag(start.isna().to_numpy(), f"Column {roles.start!r} is empty", "Give each its start.")
    if roles.end is not None:
        fix = "Give each row the time of its event, or at which it was last seen."
        check.flag(response.isna().to_numpy(), f"Column {roles.end!r} is empty", fix)
    else:
        fix = "Give each row its cut-off."
        check.flag(cutoff.isna().to_numpy(), f"Column {roles.cutoff!r} is empty", fix)
    early = response < start
    fix = "Correct those dates."
    if (response[early].to_numpy() == start[early].dt.normalize().to_numpy()).any():
        fix = "If responses have no time of day, round the starts down to their dates."
    problem = f"Column {roles.response or roles.end!r} is before {roles.start!r}"
    check.flag(early.to_numpy(), problem, fix)
    fix = "Move the cut-off, as these rows had not begun."
    check.flag((start > cutoff).to_numpy(), f"Column {roles.start!r} is after the cut-off", fix)
