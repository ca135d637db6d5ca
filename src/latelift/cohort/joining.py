"""A table of people joined with their log of events, and a count of all that did not fit."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from latelift.cohort import matching
from latelift.cohort.events import Ragged
from latelift.cohort.first_response import seconds
from latelift.cohort.roles import FIRST, PACKED, PAST, SECONDS, Log
from latelift.errors import Doubt, InputError
from latelift.parallel.parts import Parts
from latelift.tables.dates import durations
from latelift.tables.formats import Formats
from latelift.tables.frames import is_dask, pieces
from latelift.types import Array

DAY = SECONDS["days"]
LONGEST_PAST = 365 * DAY
STRAY = 0.001  # of the log: so few early events do not mark its beginning
_WARNINGS = {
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

Span = Callable[[pd.DataFrame], tuple[pd.Series, pd.Series]]
"""From some people to their starts and cut-offs."""


@dataclass(frozen=True, eq=False)
class Joined:
    """`people` have their packed events, their first, and the `features` of their `past`."""

    people: Parts[pd.DataFrame]
    counts: pd.Series
    doubts: list[Doubt]
    past: float
    features: list[str]


def join(people: Any, events: Any, id: Hashable, log: Log, span: Span, **reading: Any) -> Joined:
    """`people` and `events` are pandas or Dask frames. `reading` has `unit` and `dayfirst`."""
    if is_dask(people) != is_dask(events):
        import dask.dataframe as dd

        people, events = (t if is_dask(t) else dd.from_pandas(t) for t in (people, events))
    rows = pieces(events, log.columns(id, list(events.columns))).steady()
    formats = Formats.of(rows, [log.time], reading["dayfirst"])
    persons, unit = pieces(people, list(people.columns)).steady(), SECONDS[reading["unit"]]
    starts = pd.concat(persons.gather(lambda frame: span(frame)[0].dropna().sort_values()[:1]))
    if not len(starts):
        raise InputError("The table of people has no row with a start.")
    records = rows.map(partial(_records, log, formats, starts.dt.tz is not None)).kept()
    past = _past(records, seconds(starts).min()) if log.past is None else log.past * unit
    matched, counts, doubts = matching.matched(persons, rows, records, id)
    finished = matched.map(partial(_finished, span, log.cap, past, unit)).kept()
    counts = pd.concat([counts, finished.sum(lambda piece: piece[1])]).astype(int)
    features = ["past_count", "past_recency", *["past_amount"] * (log.amount is not None)]
    doubts += matching.respelled(counts["respelled"], id)
    doubts += [
        Doubt("events", f"The log has {found}: {counts[name]:,} of its rows.", remedy)
        for name, (found, remedy) in _WARNINGS.items()
        if counts[name]
    ]
    joined = finished.map(lambda piece: piece[0]).kept()
    return Joined(joined, counts, doubts, past / unit, features * bool(counts["in the past"]))


def _records(log: Log, formats: Formats, zoned: bool, frame: pd.DataFrame) -> Array:
    """(n, 2): each event's time in seconds, and its amount."""
    times = formats.timestamps(frame[log.time])
    amounts = np.ones(len(frame)) if log.amount is None else formats.numbers(frame[log.amount])
    for name, bad, fault in (
        (log.time, times.isna().to_numpy(), "empty"),
        (log.amount, np.isinf(amounts), "infinite"),
    ):
        if bad.any():
            raise InputError(
                f"Column {name!r} of the events is {fault} in {bad.sum():,} of its rows, first at "
                f"{frame.index.name or 'index'} {frame.index[bad][0]}. Correct or remove them."
            )
    if len(frame) and (times.dt.tz is not None) != zoned:
        raise InputError(
            f"Only one of the starts and the events' {log.time!r} has a time zone, so their "
            "difference is unknown. Give both a zone, or neither."
        )
    return np.column_stack([seconds(times), amounts])


def _past(records: Parts[Array], first_start: float) -> float:
    """The longest window before the start that the log covers for everyone, in whole days."""
    days = records.sum(lambda some: pd.Series(some[:, 0] // DAY).value_counts()).sort_index()
    if not len(days):
        return 0.0
    begins = days.index[np.searchsorted(days.cumsum(), STRAY * days.sum())]
    return float(np.clip((first_start // DAY - begins) * DAY, 0, LONGEST_PAST))


def _finished(
    span: Span, cap: float | None, past: float, unit: float, frame: pd.DataFrame
) -> tuple[pd.DataFrame, pd.Series]:
    start, cutoff = span(frame)
    owner, records = Ragged.unpacked(frame[PACKED], 3).flat()
    ages, amounts = records[:, 0] - seconds(start)[owner], records[:, 1]
    repeated = np.append(False, (np.diff(owner) == 0) & (np.diff(ages) == 0))[: len(ages)]
    repeated[1:] &= (amounts[1:] == amounts[:-1]) | (np.isnan(amounts[1:]) & np.isnan(amounts[:-1]))
    hour = (start - start.dt.normalize()).dt.total_seconds().to_numpy()[owner]
    same_day = (hour > 0) & (np.abs(ages + hour) < 1e-3)
    ages[same_day] = 0
    elapsed = ages
    if start.dt.tz is not None:  # dates stay whole days apart across summer time
        whole = np.round(ages / DAY) * DAY
        ages = np.where((hour == 0) & (np.abs(ages - whole) == SECONDS["hours"]), whole, ages)
    before, after = ages < 0, records[:, 0] > seconds(cutoff)[owner]
    counted, earlier = (ages >= 0) & ~after, before & (ages >= -past)
    used, most = counted | earlier, np.inf if cap is None else cap
    counts = {
        "counted": counted,
        "in the past": earlier,
        "before the past": before & ~earlier,
        "after the cut-off": after,
        "respelled": records[:, 2] != frame[matching.SPELLING].to_numpy()[owner],
        "repeated": used & repeated,
        "refunds": used & (amounts < 0),
        "missing amounts": used & np.isnan(amounts),
        "same day": same_day,
        "capped": used & (np.abs(amounts) > most),
    }
    amounts, n = np.nan_to_num(amounts).clip(-most, most), len(frame)

    def least(values: Array, among: Array) -> Array:
        found = np.full(n, np.nan)
        np.fmin.at(found, owner[among & (amounts >= 0)], values[among & (amounts >= 0)])
        return found

    log = Ragged.of(owner[counted], np.column_stack([ages, amounts])[counted], n)
    added = {
        FIRST: start + durations(least(elapsed, counted)),
        PACKED: log.packed(),
        "past_count": np.bincount(owner[earlier], amounts[earlier] >= 0, n),
        "past_amount": np.bincount(owner[earlier], amounts[earlier], n).round(6),
        "past_recency": least(-ages, earlier) / unit,
    }
    added = {name: added[name] for name in added if past or name not in PAST}
    people = frame.drop(columns=[matching.KEY, matching.SPELLING]).assign(**added)
    return people, pd.Series({name: int(flags.sum()) for name, flags in counts.items()})
