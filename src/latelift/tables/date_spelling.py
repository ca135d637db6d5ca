"""How people spell a date: a day, then perhaps a time of day, then perhaps a zone.

A million different times share few days, times of day and zones. So each cell is split into
those, and only the distinct ones are parsed. Columns here are Arrow text.
"""

import re
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from latelift.tables import spelling
from latelift.tables.cells import mask
from latelift.types import Array

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = (
    r"(?P<month>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_BETWEEN = r"(?:[-/]|\. ?)"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_TIME = (
    r"(?:(?:t|:|,? | at )(?P<hour>\d\d?)"
    r"(?::?(?P<minute>\d\d)(?::?(?P<second>[0-5]\d|60)(?P<fraction>\.\d+)?)?)?"
    r" ?(?P<half>[ap]m)? ?(?P<zone>(?:z|utc|gmt)?(?:[-+]\d\d?:?(?:[0-5]\d)?)?))?"
)

# 03/04/2026, the one spelling whose order is open. Its `day` and `month` are swapped if need be.
OPEN_ORDER = rf"(?P<day>\d\d?){_BETWEEN}(?P<month>\d\d?){_BETWEEN}{_YEAR}"
YEAR_FIRST = r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)"  # 2026-03-14
_SPELLINGS = (
    OPEN_ORDER,
    YEAR_FIRST,
    r"(?P<year>1[89]\d\d|2[01]\d\d)(?P<month>\d\d)(?P<day>\d\d)",  # 20260314
    rf"{_DAY}[-/ ]?{_MONTH},?[-/ ]?{_YEAR}",  # 14-Mar-26
    rf"{_MONTH}[-/ ]{_DAY}(?:, ?|[-/ ]){_YEAR}",  # March 14, 2026
    rf"(?P<year>\d{{4}})[-/ ]{_MONTH}[-/ ]{_DAY}",  # 2026-Mar-14
)
_ANY_SPELLING = re.sub(r"\?P<\w+>", "?:", "|".join(_SPELLINGS))  # without the groups' names
_CELL = rf"^{_WEEKDAY}(?P<date>{_ANY_SPELLING}){_TIME}$"

_FIELDS = ("day", "month", "year")
_PAST_TWELVE = r"(?:1[3-9]|2\d|3[01])"
_UP_TO_TWELVE = r"(?:0?\d|1[0-2])"
_PROBE = 1000  # values that tell whether a column holds dates
_HALF_DAY = np.timedelta64(12, "h")


class Cells(NamedTuple):
    """The parts of each cell: empty where it has no such part, missing where it is no date."""

    date: pa.Array
    hour: pa.Array
    minute: pa.Array
    second: pa.Array
    fraction: pa.Array
    half: pa.Array
    zone: pa.Array


def plain(text: pa.Array) -> pa.Array:
    """In lower case and with single spaces, as the other functions here expect it."""
    return pc.replace_substring_regex(pc.ascii_lower(text), r"\pZ+", " ")


def split(text: pa.Array) -> Cells:
    return Cells(*pc.extract_regex(text, _CELL).flatten())


def proves_order(text: pa.Array, dayfirst: bool) -> Array:
    """Whether each cell can only have its day first, like 14/03/2026, or only its month."""
    day_and_month = [_PAST_TWELVE, _UP_TO_TWELVE] if dayfirst else [_UP_TO_TWELVE, _PAST_TWELVE]
    date = _BETWEEN.join([*day_and_month, _YEAR])
    return mask(spelling.matches(text, f"^{_WEEKDAY}{date}{_TIME}$"))


def holds_dates(text: pa.Array) -> bool:
    """Whether most of the first distinct values are spelled as dates, rather than as numbers."""
    first = plain(text.drop_null()[:_PROBE])
    dated = mask(spelling.matches(first, _CELL))
    digits = mask(spelling.matches(first, r"^\d+$"))
    return bool(np.sum(dated & ~digits) > len(first) / 2)


def fields(cells: Cells, pattern: str) -> pd.DataFrame:
    """The `day`, `month` and `year` as written, of the cells that are in this spelling of digits.

    The index is their position among `cells`.
    """
    dates = cells.date.dictionary_encode()
    found = pc.extract_regex(dates.dictionary, f"^{pattern}$")
    numbers = {name: pc.struct_field(found, name).cast(pa.int16()) for name in _FIELDS}
    return pa.table(numbers).take(dates.indices).to_pandas().dropna()


def wall_times(cells: Cells, dayfirst: bool) -> Array:
    """What the calendar and the clock showed, as datetime64[us]; NaT if there is no such time."""
    midnights = _of_distinct(cells.date, partial(_midnight, dayfirst=dayfirst), "M8[us]")
    return midnights + _since_midnight(cells)


def offsets(cells: Cells) -> Array:
    """How far each cell's zone is ahead of UTC, as timedelta64[us]; NaT if there is none."""
    return _of_distinct(cells.zone, _offset, "m8[us]")


def _of_distinct(text: pa.Array, parse: Callable[[str], object], dtype: str) -> Array:
    """`parse` of each cell, which is called once for each distinct text."""
    encoded = text.dictionary_encode()
    parsed = [parse(value) for value in encoded.dictionary.to_pylist()]
    positions = encoded.indices.fill_null(-1).to_numpy()
    return np.array([*parsed, None], dtype)[positions]


def _midnight(date: str, dayfirst: bool) -> datetime | None:
    # Not by pandas, whose version 2 ends in 2262, nor by Arrow, which reads 30 February as March.
    found = next(filter(None, (re.fullmatch(pattern, date) for pattern in _SPELLINGS)))
    day, month, year = found.group(*_FIELDS)
    if found.re.pattern == OPEN_ORDER and not dayfirst:
        day, month = month, day
    if month.isalpha():  # %b would follow the locale
        month = str(_MONTHS.index(month[:3]) + 1)
    layout = "%d %m %y" if len(year) == 2 else "%d %m %Y"
    try:
        return datetime.strptime(f"{day} {month} {year}", layout)
    except ValueError:
        return None


def _since_midnight(cells: Cells) -> Array:
    padded = [pc.ascii_lpad(part, 2, "0") for part in (cells.hour, cells.minute, cells.second)]
    colon = pa.scalar(":", cells.hour.type)
    clocks = pc.binary_join_element_wise(*padded, colon).fill_null("").dictionary_encode()
    parsed = pd.to_datetime(clocks.dictionary.to_pylist(), format="%H:%M:%S", errors="coerce")
    elapsed = (parsed - datetime(1900, 1, 1)).to_numpy("m8[us]")[clocks.indices.to_numpy()]

    am = mask(spelling.among(cells.half, ("am",)))
    pm = mask(spelling.among(cells.half, ("pm",)))
    elapsed[(am | pm) & (elapsed >= np.timedelta64(13, "h"))] = np.timedelta64("NaT")
    elapsed[am & (elapsed >= _HALF_DAY)] -= _HALF_DAY
    elapsed[pm & (elapsed < _HALF_DAY)] += _HALF_DAY

    fraction = pc.ascii_rpad(cells.fraction, 1, "0").cast(pa.float64()).fill_null(0).to_numpy()
    return elapsed + np.round(fraction * 1e6).astype("m8[us]")


def _offset(zone: str) -> timedelta | None:
    if not zone:
        return None
    found = re.search(r"([-+])(\d\d?):?(\d\d)?$", zone)
    if found is None:
        return timedelta(0)
    sign, hours, minutes = found.groups("00")
    try:
        return datetime.strptime(f"{sign}{hours:0>2}{minutes}", "%z").utcoffset()
    except ValueError:
        return None
