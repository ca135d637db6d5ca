"""Timestamps and time spans out of a column of any dtype."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from latelift.errors import InputError
from latelift.tables import date_spelling, midnights, spelling
from latelift.tables.cells import bad_cells, distinct_text, mask
from latelift.tables.date_order import ORDER_OPTION, day_order, doubts
from latelift.types import Array

_SPAN = r"^(-?\d+ days?(,? \+?\d+:\d\d:\d\d(\.\d+)?)?|\d+:\d\d:\d\d(\.\d+)?)$"  # 21 days, 36:00:00


def timestamps(column: pd.Series, *, dayfirst: bool | None = None) -> pd.Series:
    """The column as datetime64: naive if it is, in its zone if it has one, in UTC if several.

    `dayfirst` says how to read 03/04/2026. Left at None, some date in the column must show it.
    """
    if _holds_datetimes_of_one_zone(column):
        column = column.infer_objects()
    if column.dtype.kind == "M":
        return _as_datetime64(column)
    positions, text = distinct_text(column)
    text = spelling.without(text, spelling.MISSING)
    times = _from_iso(text)
    if times is None:
        times = _from_any_spelling(column, positions, text, dayfirst)
    return pd.Series(times.array.take(positions), index=column.index, name=column.name)


def spans(column: pd.Series) -> pd.Series | None:
    """The column as time spans, if it holds those: "21 days" and "36:00:00" as text too."""
    if column.dtype == object:
        column = column.infer_objects()
    if column.dtype.kind == "m":
        return column
    if column.dtype.kind not in "OU":
        return None
    positions, text = distinct_text(column)
    text = spelling.without(text, spelling.MISSING)
    is_span = mask(spelling.matches(text, _SPAN))
    if not is_span.any():
        return None
    unlike = (mask(text.is_valid()) & ~is_span)[positions]
    if unlike.any():
        raise bad_cells(column, unlike, "unlike its time spans", "Write all one way.")
    times = pd.to_timedelta(text.to_pylist())
    return pd.Series(times.take(positions), column.index, name=column.name)


def durations(seconds: ArrayLike) -> pd.TimedeltaIndex:
    """To the microsecond, with NaT for NaN, on which `to_timedelta` warns of overflow at random."""
    microseconds = np.round(np.asarray(seconds) * 1e6)
    return pd.TimedeltaIndex(microseconds.astype("m8[us]")).as_unit("ns")


def unzoned(column: pd.Series, rows: Array) -> InputError:
    problem = "without a time zone, while its other rows have one"
    return bad_cells(column, rows, problem, "Give every time a zone, or none.")


def _holds_datetimes_of_one_zone(column: pd.Series) -> bool:
    if column.dtype != object or pd.api.types.infer_dtype(column) != "datetime":
        return False
    zones = {str(time.tzinfo) for time in column.dropna()}
    return len(zones) == 1


def _as_datetime64(column: pd.Series) -> pd.Series:
    if not isinstance(column.dtype, pd.ArrowDtype):
        return column
    times = pa.array(column.array).to_pandas(date_as_object=False)
    return times.set_axis(column.index).rename(column.name)


def _from_iso(text: pa.Array) -> pd.Series | None:
    """The time of each text, if all are in ISO 8601."""
    if not spelling.anywhere(text[: spelling.GLANCE], r"(Z| UTC|[-+]\d\d:\d\d)$"):
        times = spelling.cast_all(text, pa.timestamp("us"))
        return None if times is None else times.to_pandas()
    text = pc.replace_substring(text, " UTC", "Z")
    times = spelling.cast_all(text, pa.timestamp("us", "UTC"))
    if times is None:
        return None
    endings = pc.utf8_slice_codeunits(text, -len("+01:00")).drop_null().unique()
    if not mask(spelling.matches(endings, r"^[-+]\d\d:")).all():
        return times.to_pandas()
    offsets = [pd.Timestamp(f"2000-01-01T00:00{each}").utcoffset() for each in endings.to_pylist()]
    return midnights.in_one_zone(times.to_pandas(), offsets)


def _from_any_spelling(
    column: pd.Series, positions: Array, text: pa.Array, dayfirst: bool | None
) -> pd.Series:
    """The time of each distinct `text`. `positions` says which of them each row has."""
    if dayfirst is None:
        dayfirst = day_order([column])
    cells = date_spelling.split(date_spelling.plain(text))
    doubt = next(doubts(cells, dayfirst), None)
    if doubt is not None:
        raise bad_cells(column, np.isin(positions, doubt.positions), doubt.problem, doubt.fix)

    wall = date_spelling.wall_times(cells, bool(dayfirst))
    offsets = date_spelling.offsets(cells)
    present = mask(text.is_valid())
    zoned = mask(spelling.matches(cells.zone, "."))
    unreadable = (present & np.isnat(wall)) | (zoned & np.isnat(offsets))
    if unreadable.any():
        fix = _how_to_write_dates(text, cells)
        raise bad_cells(column, unreadable[positions], "that cannot be read as a date", fix)

    if not zoned.any():
        return pd.Series(wall)
    bare = present & ~zoned
    if bare.any():
        raise unzoned(column, bare[positions])
    times = pd.Series(wall - offsets).dt.tz_localize("UTC")
    return midnights.in_one_zone(times, np.unique(offsets[zoned]).tolist())


def _how_to_write_dates(text: pa.Array, cells: date_spelling.Cells) -> str:
    advice = (
        "Write dates as 2026-03-31 or 2026-03-31 14:05, with any zone as an offset such as "
        "+01:00, and leave a cell empty where there is none."
    )
    if spelling.anywhere(text, r"^\d+(\.\d+)?$"):
        return (
            f"{advice} A count of days or seconds has no known origin: format it as a date, or "
            "work out duration and event."
        )
    if spelling.anywhere(cells.date, f"^{date_spelling.OPEN_ORDER}$"):
        return f"{advice} If the day and month are swapped, set {ORDER_OPTION}."
    return advice
