"""A table of people joined with their log of events, and a count of all that did not fit."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from latelift.cohort import matching
from latelift.cohort.definition import LARGEST, Columns, Definition
from latelift.cohort.events import Ragged
from latelift.cohort.roles import FIRST, PACKED, SECONDS, Log, require_column
from latelift.cohort.timestamps import seconds
from latelift.errors import Doubt, InputError
from latelift.parallel.parts import Parts
from latelift.tables import midnights
from latelift.tables.dates import durations
from latelift.tables.formats import Formats
from latelift.tables.frames import is_dask, pieces
from latelift.types import Array, Table

DAY = SECONDS["days"]
LONGEST_PAST = 365 * DAY
STRAY = 0.001  # of the log: so few early events do not mark its beginning
BY_CHANCE = 0.05  # of the events: as many may share a person and a day without being one order
TOO_LATE = "after the competing event"
_WARNINGS = {
    TOO_LATE: (
        "events after their person's competing event",
        "They are left out. If they are late bills for earlier care, date them by the care.",
    ),
    "repeated": (
        "events that repeat another's id, time and amount",
        "Each of them counts. If the export repeats rows, remove them first.",
    ),
    "refunds": (
        "negative amounts",
        "They are read as refunds, which lower the amount and count as no event.",
    ),
    "missing amounts": (
        "missing amounts",
        "They count as events of 0. Fill them in, or the amounts are too low.",
    ),
    "same day": (
        "events with no time of day on their person's first day",
        "They count as after the start. Give them their times, as some may have come before it.",
    ),
    "capped": ("amounts over the cap", "Means and effects are those of the capped amounts."),
}


class Span(NamedTuple):
    """Some people's starts and cut-offs, and when any competing event made them `leave`."""

    start: pd.Series
    cutoff: pd.Series
    leave: pd.Series | None = None


@dataclass(frozen=True, eq=False)
class Joining:
    """How to read a log beside its people. With a `landmark`, events count from after it."""

    id: Hashable
    log: Log
    span: Callable[[pd.DataFrame], Span]
    unit: str
    dayfirst: bool | None
    metrics: Mapping[str, Definition] = field(default_factory=dict)
    landmark: float | None = None


@dataclass(frozen=True, eq=False)
class Joined:
    """`people` have their packed events, their first, and the `features` of their past.

    The `log` has its `past` and its `marks` filled in.
    """

    people: Parts[pd.DataFrame]
    counts: pd.Series
    doubts: list[Doubt]
    log: Log
    features: list[str]


def join(people: Table, events: Table, how: Joining) -> Joined:
    """`people` and `events` are pandas or Dask frames."""
    people, events = _on_one_engine(people, events)
    rows = _event_rows(events, how)
    formats = Formats.of(rows, [how.log.time], how.dayfirst)
    persons = pieces(people, list(people.columns)).steady()
    starts = pd.concat(persons.gather(partial(_first_start, how.span)))
    if not len(starts):
        raise InputError("The table of people has no row with a start.")
    columns = rows.map(partial(_columns, how.log, formats))
    records = rows.map(partial(_records, how, formats, starts.dt.tz is not None)).kept()
    past = how.log.past
    if past is None:
        past = _covered_past(records, seconds(starts).min()) / SECONDS[how.unit]
    marks = columns.gather(partial(_mark_names, how.metrics))[0]
    how = replace(how, log=replace(how.log, past=past, marks=marks))

    matched, counts, doubts = matching.matched(persons, rows, records, how.id, how.log.width)
    finished = matched.map(partial(_finished, how)).kept()
    counts = pd.concat([counts, finished.sum(lambda piece: piece[1])]).astype(int)
    doubts += _doubts(counts, how)
    for name, metric in how.metrics.items():
        doubts += metric.log_doubts(name, columns)
    features = []
    if counts["in the past"]:
        features = ["past_count", "past_recency"]
        if how.log.amount is not None:
            features.append("past_amount")
    return Joined(finished.map(lambda piece: piece[0]).kept(), counts, doubts, how.log, features)


def _on_one_engine(people: Table, events: Table) -> tuple[Table, Table]:
    if is_dask(people) == is_dask(events):
        return people, events
    import dask.dataframe as dd

    if is_dask(people):
        return people, dd.from_pandas(events)
    return dd.from_pandas(people), events


def _event_rows(events: Table, how: Joining) -> Parts[pd.DataFrame]:
    wanted = how.log.columns(how.id, how.metrics)
    for column, role in wanted.items():
        require_column(column, role, list(events.columns))
    return pieces(events, list(wanted)).steady()


def _first_start(span: Callable[[pd.DataFrame], Span], frame: pd.DataFrame) -> pd.Series:
    return span(frame).start.dropna().sort_values()[:1]


def _columns(log: Log, formats: Formats, frame: pd.DataFrame) -> Columns:
    """The log as metrics read it: with any cap on each event's amount applied."""
    if log.cap is None:
        return Columns(frame, formats)
    capped = frame.copy(deep=False)
    capped[log.amount] = formats.numbers(frame[log.amount]).clip(-log.cap, log.cap)
    return Columns(capped, formats)


def _mark_names(metrics: Mapping[str, Definition], events: Columns) -> list[tuple[str, str]]:
    few = replace(events, frame=events.frame[:1])
    return [(name, mark) for name, metric in metrics.items() for mark in metric.marks(few)]


def _records(how: Joining, formats: Formats, zoned: bool, frame: pd.DataFrame) -> Array:
    """(n, width): each event's time in seconds, its amount, and its marks."""
    log = how.log
    times = formats.timestamps(frame[log.time])
    amounts = np.ones(len(frame)) if log.amount is None else formats.numbers(frame[log.amount])
    refuse_events(frame, times.isna().to_numpy(), f"Column {log.time!r} of the events is empty")
    refuse_huge(frame, amounts, f"Column {log.amount!r} of the events")
    if len(frame) and (times.dt.tz is not None) != zoned:
        raise InputError(
            f"Only one of the starts and the events' {log.time!r} has a time zone, so their "
            "difference is unknown. Give both a zone, or neither."
        )
    events = _columns(log, formats, frame)
    marks = [mark for metric in how.metrics.values() for mark in metric.marks(events).values()]
    return np.array([seconds(times), amounts, *marks]).T


def refuse_huge(frame: pd.DataFrame, amounts: Array, subject: str) -> None:
    refuse_events(frame, np.isinf(amounts), f"{subject} is infinite")
    refuse_events(frame, np.abs(amounts) > LARGEST, f"{subject} is past {LARGEST:g} in size")


def refuse_events(frame: pd.DataFrame, bad: Array, problem: str) -> None:
    if bad.any():
        raise InputError(
            f"{problem} in {bad.sum():,} of its rows, first at "
            f"{frame.index.name or 'index'} {frame.index[bad][0]}. Correct or remove them."
        )


def _covered_past(records: Parts[Array], first_start: float) -> float:
    """The longest window before the start that the log covers for everyone: whole days, in
    seconds."""
    days = records.sum(lambda some: pd.Series(some[:, 0] // DAY).value_counts()).sort_index()
    if not len(days):
        return 0.0
    begins = days.index[np.searchsorted(days.cumsum(), STRAY * days.sum())]
    return float(np.clip((first_start // DAY - begins) * DAY, 0, LONGEST_PAST))


def _doubts(counts: pd.Series, how: Joining) -> list[Doubt]:
    doubts = matching.respelled(counts["respelled"], how.id)
    for name, (found, remedy) in _WARNINGS.items():
        if name == "repeated" and how.metrics and how.log.amount is None:
            continue  # an order's lines then look alike, so each metric judges its own columns
        if counts.get(name):
            message = f"The log has {found}: {counts[name]:,} of its rows."
            doubts.append(Doubt("events", message, remedy))
    counted = not how.metrics or any(metric.counts_rows() for metric in how.metrics.values())
    if counted and counts["same time"] > BY_CHANCE * counts["counted"]:
        message = (
            f"In the log, {counts['same time']:,} rows share a person and a time with an earlier "
            "one, and each counts as an event."
        )
        remedy = (
            "If they are the lines of one order, count orders with a metric such as "
            "Count(distinct='order_id')."
        )
        doubts.append(Doubt("events", message, remedy))
    return doubts


def _finished(how: Joining, frame: pd.DataFrame) -> tuple[pd.DataFrame, pd.Series]:
    """The people with what their events add, and a count of what became of those."""
    log = how.log
    past = (log.past or 0.0) * SECONDS[how.unit]
    cap = np.inf if log.cap is None else log.cap
    start, cutoff, leave = how.span(frame)
    owner, records = Ragged.unpacked(frame[PACKED], log.width + 1).flat()
    times, amounts, spellings = records[:, 0], records[:, 1], records[:, -1]

    placed, too_late = _within_life(times, leave, cutoff, owner)
    elapsed, same_day = _since_start(placed, start, owner)
    ages = _in_whole_days(elapsed, start, owner)
    after = (placed > seconds(cutoff)[owner]) & ~too_late
    after[after] = ~_is_last_day(ages[after], start, cutoff, owner[after])
    followed = (ages >= 0) & ~after & ~too_late
    landmark = (how.landmark or 0.0) * SECONDS[how.unit]
    too_soon = followed & (ages <= landmark) & (landmark > 0)
    counted = followed & ~too_soon
    earlier = (ages < 0) & (ages >= -past)
    used = counted | earlier
    same_time = _like_previous(owner) & _like_previous(times)
    flags = {
        "counted": counted,
        "in the past": earlier,
        "before the past": ages < -past,
        "after the cut-off": after,
        "respelled": spellings != frame[matching.SPELLING].to_numpy()[owner],
        "repeated": used & same_time & _like_previous(amounts),
        "same time": counted & same_time,
        "refunds": used & (amounts < 0),
        "missing amounts": used & np.isnan(amounts),
        "same day": same_day,
        "capped": used & (np.abs(amounts) > cap),
    }
    if leave is not None:
        flags[TOO_LATE] = too_late
    if landmark:
        flags["by the landmark"] = too_soon
    counts = pd.Series({name: int(flagged.sum()) for name, flagged in flags.items()})

    n = len(frame)
    amounts = np.nan_to_num(amounts).clip(-cap, cap)
    real = amounts >= 0  # a refund is no event
    kept = np.column_stack([ages[counted] - landmark, amounts[counted], records[counted, 2:-1]])
    added = {
        FIRST: start + durations(_least(elapsed, owner, counted & real, n)),
        PACKED: Ragged.of(owner[counted], kept, n).packed(),
    }
    if past:
        added["past_count"] = np.bincount(owner[earlier], real[earlier], n)
        added["past_amount"] = _sums(amounts[earlier], owner[earlier], n)
        added["past_recency"] = _least(-ages, owner, earlier & real, n) / SECONDS[how.unit]
    return frame.drop(columns=[matching.KEY, matching.SPELLING]).assign(**added), counts


def _time_of_day(start: pd.Series) -> Array:
    return midnights.time_of_day(start).dt.total_seconds().to_numpy()


def _within_life(
    times: Array, leave: pd.Series | None, cutoff: pd.Series, owner: Array
) -> tuple[Array, Array]:
    """The times, with none after a known competing event, and a flag for those that were.

    A date without a time of day lasts all day, so that day's events only move to its start."""
    if leave is None:
        return times, np.zeros(len(times), bool)
    left = seconds(leave.where(leave <= cutoff))
    last_instant = left + (DAY - 1e-3) * (_time_of_day(leave) == 0)
    return np.fmin(times, left[owner]), times > last_instant[owner]


def _since_start(times: Array, start: pd.Series, owner: Array) -> tuple[Array, Array]:
    """Seconds, and the events with only a date on their person's first day, which count at 0."""
    elapsed = times - seconds(start)[owner]
    time_of_day = _time_of_day(start)[owner]
    same_day = (time_of_day > 0) & (np.abs(elapsed + time_of_day) < 1e-3)
    elapsed[same_day] = 0
    return elapsed, same_day


def _in_whole_days(elapsed: Array, start: pd.Series, owner: Array) -> Array:
    """Dates stay whole days apart across summer time."""
    if start.dt.tz is None:
        return elapsed
    whole = np.round(elapsed / DAY) * DAY
    dated = midnights.are_dates(start).to_numpy()[owner]
    return np.where(dated & (np.abs(elapsed - whole) == SECONDS["hours"]), whole, elapsed)


def _is_last_day(ages: Array, start: pd.Series, cutoff: pd.Series, owner: Array) -> Array:
    """The events whose date is the cut-off's, though summer time puts them an hour after it."""
    window = (seconds(cutoff) - seconds(start))[owner]
    return (ages % DAY == 0) & (ages == _in_whole_days(window, start, owner))


def _like_previous(values: Array) -> Array:
    same = np.zeros(len(values), bool)
    same[1:] = (values[1:] == values[:-1]) | (np.isnan(values[1:]) & np.isnan(values[:-1]))
    return same


def _sums(amounts: Array, owner: Array, n_people: int) -> Array:
    """Each person's sum to twelve digits, so that equal sums of different amounts are tied."""
    sizes = np.bincount(owner, np.abs(amounts), n_people)
    scale = 10.0 ** (11 - np.floor(np.log10(np.maximum(sizes, 1 / LARGEST))))
    return np.round(np.bincount(owner, amounts, n_people) * scale) / scale


def _least(values: Array, owner: Array, chosen: Array, n_people: int) -> Array:
    """Each person's least among the chosen values, or NaN."""
    found = np.full(n_people, np.nan)
    np.fmin.at(found, owner[chosen], values[chosen])
    return found
