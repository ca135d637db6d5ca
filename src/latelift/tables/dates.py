"""Timestamps out of a column, in the usual spellings and without guessing the order of a date."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta, timezone
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from latelift.errors import InputError
from latelift.tables import spelling
from latelift.tables.cells import bad_cells, distinct_text, mask
from latelift.types import Array

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = (
    r"(?P<month>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_TIME = (
    r"(?:(?:t|:|,? | at )(?P<hour>\d\d?)(?::?(?P<minute>\d\d)(?::?(?P<second>\d\d(?:\.\d+)?))?)?"
    r" ?(?P<half>[ap]m)? ?(?P<utc>z|utc|gmt)?"
    r"(?:(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>[0-5]\d)?)?)?"
)
# The one spelling whose order is open. It is parsed day first, and swapped if need be.
_OPEN = rf"(?P<day>\d\d?)(?:[-/]|\. ?)(?P<month>\d\d?)(?:[-/]|\. ?){_YEAR}"
_SPELLINGS = (
    _OPEN,
    r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
    r"(?P<year>1[89]\d\d|2[01]\d\d)(?P<month>\d\d)(?P<day>\d\d)",
    rf"{_DAY}[-/ ]?{_MONTH},?[-/ ]?{_YEAR}",
    rf"{_MONTH}[-/ ]{_DAY}(?:, ?|[-/ ]){_YEAR}",
    rf"(?P<year>\d{{4}})[-/ ]{_MONTH}[-/ ]{_DAY}",
)
_SPAN = r"^(-?\d+ days?(,? \+?\d+:\d\d:\d\d(\.\d+)?)?|\d+:\d\d:\d\d(\.\d+)?)$"
_ORDER_OPTION = "dayfirst=True or dayfirst=False (--dayfirst or --monthfirst)"


def timestamps(column: pd.Series, *, dayfirst: bool | None = None) -> pd.Series:
    """The column as datetime64: naive if it is, in its zone if it has one, in UTC if several.

    `dayfirst` says how to read 03/04/2026. Left at None, some date in the column must show it.
    """
    if column.dtype == object and pd.api.types.infer_dtype(column) == "datetime":
        zones = {str(time.tzinfo) for time in column.dropna()}
        column = column.infer_objects() if len(zones) == 1 else column
    if column.dtype.kind == "M":
        if not isinstance(column.dtype, pd.ArrowDtype):
            return column
        times = pa.array(column.array).to_pandas(date_as_object=False)
        return times.set_axis(column.index).rename(column.name)
    positions, text = distinct_text(column)
    text = spelling.without(text, spelling.MISSING)
    times = _iso(text)
    if times is None:
        times = _spelled(column, positions, text, dayfirst)
    return pd.Series(times.array.take(positions), index=column.index, name=column.name)


def spans(column: pd.Series) -> pd.Series | None:
    """The column as time spans, if it holds those: "21 days" and "36:00:00" as text too."""
    column = column.infer_objects() if column.dtype == object else column
    if column.dtype.kind == "m":
        return column
    if column.dtype.kind not in "OU":
        return None
    positions, text = distinct_text(column)
    text = spelling.without(text, spelling.MISSING)
    if not (found := mask(spelling.matches(text, _SPAN))).any():
        return None
    if (other := ~found & mask(text.is_valid()))[positions].any():
        raise bad_cells(column, other[positions], "unlike its time spans", "Write all one way.")
    times = pd.to_timedelta(text.to_pylist())
    return pd.Series(times.take(positions), column.index, name=column.name)


def unzoned(column: pd.Series, rows: Array) -> InputError:
    problem = "without a time zone, while its other rows have one"
    return bad_cells(column, rows, problem, "Give every time a zone, or none.")


def day_order(columns: Sequence[pd.Series]) -> bool | None:
    """True if some date shows that the day comes first, False if the month does, else None."""
    return settled_order(order_proofs(columns))


def order_proofs(columns: Sequence[pd.Series]) -> list[tuple[bool, str]]:
    """For each order that some date proves: whether the day is first, and that date."""
    shown = []
    for column in columns:
        if column.dtype.kind in "OU":
            text = distinct_text(column)[1]
            text = text.filter(spelling.matches(text, r"^\D*\d\d?[-/.]"))
            parts = _parts(_plain(text), _OPEN)
            shown += [
                (dayfirst, f"{text[proof.idxmax()].as_py()!r} in {column.name!r}")
                for dayfirst, proof in zip((True, False), _proofs(parts), strict=True)
                if proof.any()
            ]
    return shown


def settled_order(proofs: Sequence[tuple[bool, str]]) -> bool | None:
    shown = dict(proofs)
    if len(shown) == 2:
        raise InputError(
            f"The dates are not all in one order: {shown[True]} has the day first, and "
            f"{shown[False]} the month. Write them all one way, best as 2026-03-31."
        )
    return next(iter(shown), None)


def holds_dates(text: pa.Array) -> bool:
    """Whether most of the first distinct values are spelled as dates, rather than as numbers."""
    first = _plain(text.drop_null()[:1000])
    dated = np.any([mask(spelling.matches(first, _pattern(s))) for s in _SPELLINGS], axis=0)
    return bool(2 * (dated & ~mask(spelling.matches(first, r"^\d+$"))).sum() > len(first))


def _iso(text: pa.Array) -> pd.Series | None:
    """The quick way, for a column that is all ISO 8601."""
    zone = None
    if spelling.anywhere(text[:99], r"(Z| UTC|[-+]\d\d:\d\d)$"):
        text = pc.replace_substring(text, " UTC", "Z")
        ends = pc.utf8_slice_codeunits(text, -6).drop_null().unique()
        one_offset = len(ends) == 1 and spelling.anywhere(ends, r"^[-+]\d\d:")
        zone = ends[0].as_py() if one_offset else "UTC"
    with suppress(pa.ArrowInvalid):
        text[:99].cast(pa.timestamp("us", zone))  # fails sooner
        return text.cast(pa.timestamp("us", zone)).to_pandas()
    return None


def _pattern(date: str) -> str:
    return f"^{_WEEKDAY}{date}{_TIME}$"


def _plain(text: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(pc.ascii_lower(text), r"\pZ+", " ")


def _parts(text: pa.Array, date: str) -> pd.DataFrame:
    """The fields of the cells that have this spelling, as numbers, indexed by position."""
    found = pc.extract_regex(text, _pattern(date))
    words = {"half": ("am", "pm"), "sign": ("+", "-"), "utc": ("z", "utc", "gmt")}
    parts = {}
    for field, cells in zip(found.type, found.drop_null().flatten(), strict=True):
        if field.name in words:
            values = pc.index_in(cells, pa.array(words[field.name], cells.type))
        elif field.name == "month" and _MONTH in date:
            short = pc.utf8_slice_codeunits(cells, 0, 3)
            values = pc.add(pc.index_in(short, pa.array(_MONTHS, cells.type)), 1)
        else:
            values = pc.if_else(pc.equal(cells, ""), None, cells)
        parts[field.name] = values.cast(pa.float64()).to_numpy(zero_copy_only=False)
        if field.name == "year":
            parts["short_year"] = mask(pc.equal(pc.binary_length(cells), 2)).astype(float)
    return pd.DataFrame(parts, index=np.flatnonzero(mask(found.is_valid())))


def _proofs(parts: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """The dates that can only be day first, and those that can only be month first."""
    first, second = parts["day"], parts["month"]
    return first.between(13, 31) & (second <= 12), second.between(13, 31) & (first <= 12)


def _spelled(
    column: pd.Series, positions: Array, text: pa.Array, dayfirst: bool | None
) -> pd.Series:
    """The time of each distinct text, from its fields."""

    def refuse(bad: pd.Series, problem: str, fix: str) -> None:
        if bad.any():
            rows = np.isin(positions, bad.index[bad])
            raise bad_cells(column, rows, problem, fix)

    plain = _plain(text)
    either = _parts(plain, _OPEN)
    if dayfirst is None and len(either):
        dayfirst = day_order([column])
    if dayfirst is None:
        refuse(
            (either["day"] != either["month"]) & (either[["day", "month"]] <= 12).all(axis=1),
            "where either the day or the month could come first",
            f"Say which with {_ORDER_OPTION}.",
        )
    # 26-03-01, 26-03-02, ... could be the 26th of March in many years, but hardly is.
    if either["year"].max() <= 31 and either["month"].max() <= 12 < either["day"].min():
        refuse(
            either["year"].notna() & (either["year"].nunique() > either["day"].nunique()),
            "where the year could come first or last",
            "Write years with four digits.",
        )
    if not dayfirst:
        either = either.rename(columns={"day": "month", "month": "day"})
    found = [either]
    for date in _SPELLINGS[1:]:
        if sum(map(len, found)) < len(text) - text.null_count:
            found.append(_parts(plain, date))
    # A spreadsheet set to the other order turns the dates that it can, and leaves the rest as text.
    if len(found) > 1 and min(map(len, found[:2])) >= 10 and either["day"].min() > 12:
        refuse(
            found[1]["day"].notna() & (found[1]["day"].max() <= 12),
            "whose day and month a spreadsheet seems to have swapped, as only the dates past the "
            "12th of a month are spelled another way",
            "Export the dates again from their source.",
        )
    parts = pd.concat(found)
    parts = parts[~parts.index.duplicated()].reindex(range(len(text)))
    times, present = _assemble(parts), mask(text.is_valid())
    hint = f" If the day and month are swapped, set {_ORDER_OPTION}." if len(either) else ""
    if spelling.anywhere(text, r"^\d+(\.\d+)?$"):
        hint = (
            " A count of days or seconds has no known origin: format it as a date, or work out "
            "duration and event."
        )
    refuse(
        times.isna() & present,
        "that cannot be read as a date",
        "Write dates as 2026-03-31 or 2026-03-31 14:05, with any zone as an offset such as "
        f"+01:00, and leave a cell empty where there is none.{hint}",
    )
    zoned = parts["utc"].notna() | parts["sign"].notna()
    if not zoned.any():
        return times
    if (bare := ~zoned & present).any():
        raise unzoned(column, np.isin(positions, bare.index[bare]))
    minutes = parts["hours"].fillna(0) * 60 + parts["minutes"].fillna(0)
    minutes = minutes.where(parts["sign"] != 1, -minutes)
    offsets = minutes[zoned].unique()
    zone = timezone(timedelta(minutes=offsets[0] if len(offsets) == 1 else 0))
    utc = times - minutes.to_numpy(np.int64).astype("m8[m]")
    return utc.dt.tz_localize("UTC").dt.tz_convert(zone)


def _assemble(parts: pd.DataFrame) -> pd.Series:
    """Wall-clock times from their fields; NaT where there is no such day or hour."""
    year, month, day = (
        parts[name].fillna(0).to_numpy(np.int64) for name in ("year", "month", "day")
    )
    hour, minute, second = (
        parts[name].fillna(0).to_numpy() for name in ("hour", "minute", "second")
    )
    year = year + np.where(parts["short_year"] == 1, np.where(year < 69, 2000, 1900), 0)
    months = ((year - 1970) * 12 + month - 1).astype("M8[M]")
    days = months.astype("M8[D]") + (day - 1).astype("m8[D]")
    half = parts["half"].to_numpy()
    real = (month >= 1) & (month <= 12) & (days.astype("M8[M]") == months)
    real &= (hour <= np.where(np.isnan(half), 23, 12)) & (minute < 60) & (second < 61)
    real &= parts["hours"].fillna(0).to_numpy() < 24
    hour = np.where(np.isnan(half), hour, hour % 12 + 12 * half)
    clock = np.round(((hour * 60 + minute) * 60 + second) * 1e6).astype(np.int64).astype("m8[us]")
    return pd.Series(days + clock).where(real)


def durations(seconds: Any) -> pd.TimedeltaIndex:
    """To the microsecond, with NaT for NaN, on which `to_timedelta` warns of overflow at random."""
    return pd.TimedeltaIndex(np.round(np.asarray(seconds) * 1e6).astype("m8[us]")).as_unit("ns")
