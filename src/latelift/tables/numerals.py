"""The parser of numbers, for files, folder names and frames alike. Columns here are Arrow text."""

import pyarrow as pa
import pyarrow.compute as pc

from latelift.tables import spelling
from latelift.tables.spelling import Text

# Digits that a number would not keep: a leading zero, or more of them than a float holds.
CODE = r"^(0\d+|-?\d{16,})$"

THOUSANDS = {".": ",", ",": "."}  # the mark between thousands that goes with each decimal mark
GAPS = " '\u00a0\u202f\u2019"  # these separate thousands under either mark
MINUS = "\u2212"  # the typographer's
_EITHER_WAY = rf"^[-+{MINUS}]?[1-9]\d{{0,2}}[.,]\d{{3}}$"
UNITS = "$\u20ac\u00a3\u00a5\u20b9%"  # currency signs, and per cent
_UNIT = f"[{UNITS}]"
_UNIT_AND_SPACE = rf"[\s\pZ]*{_UNIT}[\s\pZ]*"


def to_floats(text: Text, decimal: str) -> Text:
    """The cells as float64, missing where they are not numbers."""
    thousands = THOUSANDS[decimal]
    if decimal == "." or not spelling.some(pc.match_substring(text, thousands)):
        floats = spelling.cast_all(_with_point(text, decimal), pa.float64())
        if floats is not None:
            return floats
    text = pc.if_else(is_number(text, decimal), text, None)
    text = pc.replace_substring(text, thousands, "")
    if spelling.anywhere(text, f"[{GAPS}{MINUS}]"):
        text = pc.replace_substring_regex(text, f"[{GAPS}]", "")
        text = pc.replace_substring(text, MINUS, "-")
    return _with_point(text, decimal).cast(pa.float64())


def to_integers(text: Text) -> Text | None:
    """The cells as int64, if all are bare digits, which say nothing of the decimal mark."""
    return spelling.cast_all(text, pa.int64()) if spelling.every(is_digits(text)) else None


def is_digits(text: Text) -> Text:
    """Whether each cell is digits alone, after any minus sign."""
    return pc.ascii_is_decimal(pc.ascii_ltrim(text, "-"))


def is_number(text: Text, decimal: str) -> Text:
    """Whether each cell is a number when `decimal` is the decimal mark."""
    thousands = THOUSANDS[decimal]
    western = rf"[1-9]\d{{0,2}}([{thousands}{GAPS}]\d{{3}})+"  # 1,234,567
    indian = rf"[1-9]\d?([{thousands}]\d\d)+[{thousands}]\d{{3}}"  # 12,34,567
    whole = rf"(\d+|{western}|{indian})"
    finite = rf"({whole}([{decimal}]\d*)?|[{decimal}]\d+)(e[-+]?\d+)?"
    return spelling.matches(text, rf"(?i)^[-+{MINUS}]?({finite}|inf|infinity)$")


def reads_either_way(text: Text) -> Text:
    """Whether each cell is like 1.234 or 1,234: one number, or a thousand times as much."""
    return spelling.matches(text, _EITHER_WAY)


def decimal_marks(text: Text) -> list[str]:
    """The decimal marks under which every cell that is not missing is a number."""
    present = text.drop_null()
    first = present[: spelling.GLANCE]
    likely = [mark for mark in THOUSANDS if spelling.every(is_number(first, mark))]
    return [mark for mark in likely if spelling.every(is_number(present, mark))]


def units(text: pa.Array) -> list[str]:
    """The distinct currency and per cent signs among the cells."""
    marked = text.filter(spelling.matches(text, _UNIT))
    return pc.extract_regex(marked, f"(?P<unit>{_UNIT})").field(0).unique().to_pylist()


def without_units(text: Text, at_most: int | None = None) -> Text:
    """The cells without their currency and per cent signs, or without `at_most` of them each."""
    return pc.replace_substring_regex(text, _UNIT_AND_SPACE, "", max_replacements=at_most)


def _with_point(text: Text, decimal: str) -> Text:
    return text if decimal == "." else pc.replace_substring(text, decimal, ".")
