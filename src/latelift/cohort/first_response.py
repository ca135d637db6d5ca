"""A first response that may come late, read from timestamps or from durations."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from latelift.cohort import status
from latelift.cohort.outcome import Outcome
from latelift.cohort.roles import SECONDS, Roles
from latelift.errors import Doubt, InputError
from latelift.parallel.parts import LocalParts
from latelift.tables import dates
from latelift.tables.faults import Inspection
from latelift.tables.formats import Formats
from latelift.types import Array

FEWEST_ROWS = 30  # with fewer, the signs of a miscoding arise by chance


@dataclass(frozen=True)
class FirstResponse(Outcome):
    """The `time` followed, in the cohort's unit, and whether it ended in a response."""

    time: Array
    event: Array
    average: ClassVar[str] = "share_responded"

    @classmethod
    def read(cls, frame: pd.DataFrame, roles: Roles, check: Inspection) -> "FirstResponse":
        return cls(*from_durations(frame, roles, check)[:2])

    @classmethod
    def measures(cls, roles: Roles) -> list[str]:
        return ["response"]

    @property
    def so_far(self) -> Array:
        return self.event

    @property
    def left(self) -> Array:
        """The rows whose wait a competing event has ended."""
        return np.zeros(len(self.event), bool)

    @property
    def watched(self) -> Array:
        """`time`, as the likelihood reads it."""
        return self.time

    def miscodings(self, roles: Roles) -> list[Doubt]:
        if len(self.time) < FEWEST_ROWS:
            return []
        if self.event.mean() > 0.999:
            return [
                _all_respond(
                    roles, f"Every row has a response in {roles.event or roles.response!r}."
                )
            ]
        # Read the wrong way round, "responses" come after the silences, and end the table.
        rank = pd.Series(self.time).rank(pct=True).to_numpy()
        later = self.event.any() and rank[self.event].mean() - rank[~self.event].mean() > 0.15
        named = str(roles.event).lower() in ("cnsr", "censored", "is_censored")
        if (
            roles.event is None
            or roles.event_value
            or not (
                named or (later and self.event[rank > np.quantile(rank, 0.9) - 1e-9].mean() > 0.9)
            )
        ):
            return []
        message = f"Column {roles.event!r} may mark censoring, where 1 must mean a response."
        return [Doubt("coding", message, "If 0 is the response, give 0 as event_value.")]

    def traces(self) -> list[tuple[Array, Array | slice]]:
        return [(self.time, slice(None)), (self.time, self.event)]


@dataclass(frozen=True)
class DatedResponse(FirstResponse):
    """`entry` is the start, in seconds since 1970. A `time` below zero means no follow-up yet."""

    entry: Array

    @classmethod
    def read(cls, frame: pd.DataFrame, roles: Roles, check: Inspection) -> "DatedResponse":
        return cls(*from_timestamps(frame, roles, check)[:3])

    def until(self, window: Array) -> Self:
        """What was known of each row when it had been followed for no longer than its `window`."""
        event = self.event & (self.time <= window + 1e-9)
        return replace(self, time=np.minimum(self.time, window), event=event)

    def miscodings(self, roles: Roles) -> list[Doubt]:
        dates = np.round(self.entry + self.time * SECONDS[roles.unit])[self.event]
        last = dates == dates.max(initial=-np.inf)
        starts = np.unique(self.entry[self.event][last])
        if (
            last.sum() < FEWEST_ROWS
            or len(starts) < 5
            or last.mean() < 0.2
            or np.mean(~self.event) > 0.02
        ):
            return super().miscodings(roles)
        found = f"{last.mean():.0%} of the responses in {roles.response!r} fall on its last date."
        return [_all_respond(roles, found)]


def _all_respond(roles: Roles, found: str) -> Doubt:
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
    column = frame[roles.duration]
    if (spans := dates.spans(column)) is not None:
        if roles.unit not in SECONDS:
            raise InputError(
                f"Column {column.name!r} holds time spans; unit must be one of these: "
                f"{', '.join(SECONDS)}."
            )
        column = spans.dt.total_seconds() / SECONDS[roles.unit]
    time = np.array(roles.formats.numbers(column))
    check.flag(
        ~np.isfinite(time),
        f"Column {roles.duration!r} is empty or infinite",
        "For a row with no response, give the time for which it has been followed.",
    )
    check.flag(time < 0, f"Column {roles.duration!r} is negative", "Correct those durations.")
    event, left = status.read(frame, roles, check)
    if roles.until is None:
        return time, event, left
    known = time <= roles.until
    return np.minimum(time, roles.until), event & known, left & known


def from_timestamps(
    frame: pd.DataFrame, roles: Roles, check: Inspection
) -> tuple[Array, Array, Array, Array]:
    """The time followed, the event, the entry, and the time from the start to the cut-off.

    A response after the cut-off is not yet known, so its row is silent through the cut-off.
    """
    start, response, cutoff = instants(frame, roles)[:3]
    check.flag(start.isna().to_numpy(), f"Column {roles.start!r} is empty", "Give each its start.")
    if roles.end is not None:
        fix = "Give each row the time of its event, or at which it was last seen."
        check.flag(response.isna().to_numpy(), f"Column {roles.end!r} is empty", fix)
        cutoff = cutoff.where(response >= start, start)
    else:
        check.flag(
            cutoff.isna().to_numpy(),
            f"Column {roles.cutoff!r} is empty",
            "Give each row its cut-off.",
        )
    early = response < start
    same_day = (response[early].to_numpy() == start[early].dt.normalize().to_numpy()).any()
    check.flag(
        early.to_numpy(),
        f"Column {roles.response or roles.end!r} is before {roles.start!r}",
        "If responses have no time of day, round the starts down to their dates."
        if same_day
        else "Correct those dates.",
    )
    check.flag(
        (start > cutoff).to_numpy(),
        f"Column {roles.start!r} is after the cut-off",
        "Move the cut-off, as these rows had not begun.",
    )
    cutoff = cutoff - pd.Timedelta(seconds=float(roles.lag or 0) * SECONDS[roles.unit])
    event = response <= cutoff
    if roles.end is not None:
        event &= status.read(frame, roles, check)[0]
    followed, window = (
        (end - start).dt.total_seconds().to_numpy() / SECONDS[roles.unit]
        for end in (response.where(event, cutoff), cutoff)
    )
    return followed, event.to_numpy(), seconds(start), window


def seconds(times: pd.Series) -> Array:
    """Since 1970, with NaN where a time is missing."""
    return (times - pd.Timestamp(0, tz=times.dt.tz)).dt.total_seconds().to_numpy()


def begun(frame: pd.DataFrame, roles: Roles) -> pd.DataFrame:
    """The rows that had started by `roles.until`."""
    start = moments(frame, roles)[0]
    return frame[(start <= moment(roles.until, start.dt.tz, roles.dayfirst)).to_numpy()]


def span(frame: pd.DataFrame, roles: Roles) -> tuple[pd.Timestamp, pd.Timestamp]:
    """The first start and the last cut-off."""
    start, _, cutoff = moments(frame, roles)[:3]
    return start.min(), cutoff.max()


def latest(frame: pd.DataFrame, roles: Roles) -> pd.Timestamp:
    """The last time in a table."""
    roles.resolved(list(frame.columns))
    formats = Formats.of(LocalParts([frame]), roles.dated, roles.dayfirst)
    times = moments(frame, replace(roles, cutoff=roles.start, formats=formats))
    return pd.concat(times[:2]).max()


def moments(frame: pd.DataFrame, roles: Roles) -> list[pd.Series]:
    """Each row's start, response, cut-off, and any time of report or of a competing event, in the
    zone of the starts. An `end` stands for the response, and is a cut-off too."""
    per_row = isinstance(roles.cutoff, str) and roles.cutoff in frame.columns
    ended = roles.end is not None
    last = roles.reported or (None if ended else roles.competing)
    names = (roles.start, roles.end if ended else roles.response, *[roles.cutoff] * per_row, last)
    columns = [frame[name] for name in names if name is not None]
    times = [roles.formats.timestamps(column) for column in columns]
    zone = times[0].dt.tz
    for column, time in zip(columns, times, strict=True):
        if (time.dt.tz is None) != (zone is None) and time.notna().any():
            zoned, plain = (roles.start, column.name) if zone else (column.name, roles.start)
            raise InputError(
                f"Column {zoned!r} has a time zone and column {plain!r} has none, so their "
                "difference is unknown. Give both a zone, or neither."
            )
    times = [
        time.dt.tz_convert(zone) if time.dt.tz else time.dt.tz_localize(zone) for time in times
    ]
    if roles.cutoff is None and not ended:
        raise InputError(
            "Timestamps need a cutoff: the time up to which responses have been recorded. The "
            f"latest time in the data is {pd.concat(times).max()}."
        )
    if roles.cutoff is None:
        times.append(times[1])
    elif not per_row:
        times.insert(2, pd.Series(moment(roles.cutoff, zone, roles.dayfirst), index=frame.index))
    if ended:
        times[2] = times[1].mask(times[2] < times[1], times[2])
    if roles.until is not None:
        until = moment(roles.until, zone, roles.dayfirst)
        times[2] = times[2].mask(times[2] > until, until)
    return [time.dt.as_unit("us") for time in times]


def instants(frame: pd.DataFrame, roles: Roles) -> list[pd.Series]:
    """`moments` in UTC; but dates as they read, so days stay whole across summer time."""
    times = moments(frame, roles)
    if times[0].dt.tz is None:
        return times
    local = [time.dt.tz_localize(None) for time in times]
    whole = not roles.formats.timed and all(
        (time.dt.normalize() == time)[time.notna()].all() for time in local
    )
    return local if whole else [time.dt.tz_convert(None) for time in times]


def moment(value: Any, zone: Any, dayfirst: bool | None) -> pd.Timestamp:
    """One cut-off. Without a zone of its own it is in `zone`, that of the starts."""
    try:
        time = dates.timestamps(pd.Series([value], name="cutoff"), dayfirst=dayfirst).iloc[0]
    except InputError:
        time = pd.NaT
    if pd.isna(time):
        raise InputError(
            f"The cutoff {value!r} is neither a column nor a clear time. Write it like 2026-03-01."
        )
    if time.tz is not None and zone is None:
        raise InputError("The cutoff has a time zone and the starts have none. Leave its zone out.")
    if time.tz is not None:
        return time.tz_convert(zone)
    if pd.isna(local := time.tz_localize(zone, ambiguous="NaT", nonexistent="NaT")):
        raise InputError(
            f"Clocks in {zone} change at the cutoff {value!r}. Give it an offset, such as +01:00."
        )
    return local
