"""How people spell numbers, flags and missing values. Columns here are Arrow text."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from typing import TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

Text: TypeAlias = pa.Array | pa.ChunkedArray

# These never name anything, so they are missing in every kind of column.
NOTHING = ("", "nan", "nat", "null", "(null)", "n/a", "#n/a", "#na", "<na>", "\\n")
# These are missing among numbers, flags and dates, but can be the name of a region or an arm.
PLACEHOLDERS = ("na", "n.a.", "none", "missing", "-", "--", "\u2013", "\u2014", ".", "?")
MISSING = NOTHING + PLACEHOLDERS

YES = ("1", "true", "t", "yes", "y")
NO = ("0", "false", "f", "no", "n")

# Digits that a number would not keep: a leading zero, or more of them than a float holds.
CODE = r"^(0\d+|-?\d{16,})$"
CURRENCY = "[$\u20ac\u00a3\u00a5\u20b9]"

_GAP = " '\u00a0\u202f\u2019"


def _number(point: str, thousands: str) -> str:
    grouped = (
        rf"[1-9]\d{{0,2}}([{thousands}{_GAP}]\d{{3}})+|[1-9]\d?({thousands}\d\d)+{thousands}\d{{3}}"
    )
    finite = rf"((\d+|{grouped})({point}\d*)?|{point}\d+)(e[-+]?\d+)?"
    return rf"(?i)^[-+\x{{2212}}]?({finite}|inf|infinity)$"


_NUMBER = {".": _number(r"\.", ","), ",": _number(",", r"\.")}
_EITHER_WAY = r"^[-+\x{2212}]?[1-9]\d{0,2}[.,]\d{3}$"


def look_alikes(labels: Iterable[object]) -> list[object]:
    """The first set of labels that differ only in case, spacing, width or a final full stop."""
    groups = defaultdict(list)
    for label in labels:
        words = unicodedata.normalize("NFKC", str(label)).casefold().split()
        groups[" ".join(words).rstrip(".")].append(label)
    return next((group for group in groups.values() if len(group) > 1), [])


def matches(text: Text, pattern: str) -> Text:
    """Whether each cell holds `pattern`; missing cells do not."""
    return pc.match_substring_regex(text, pattern).fill_null(False)


def anywhere(text: Text, pattern: str) -> bool:
    """Whether any cell holds `pattern`."""
    return bool(pc.any(matches(text, pattern)).as_py())


def among(text: Text, words: tuple[str, ...]) -> Text:
    """Whether each cell is one of `words`, in any case."""
    return pc.is_in(pc.ascii_lower(text), pa.array(words, text.type))


def without(text: Text, words: tuple[str, ...]) -> Text:
    """`text` with those words made missing."""
    found = among(text, words)
    return pc.if_else(found, None, text) if pc.any(found).as_py() else text


def is_number(text: Text, decimal: str) -> Text:
    """Whether each cell is a number when `decimal` is the decimal mark."""
    return matches(text, _NUMBER[decimal])


def reads_either_way(text: Text) -> Text:
    """Whether each cell is like 1.234 or 1,234: one number, or a thousand times as much."""
    return matches(text, _EITHER_WAY)


def decimal_marks(text: Text) -> list[str]:
    """The decimal marks under which every cell that is not missing is a number."""
    present = text.drop_null()
    return [
        mark
        for mark in _NUMBER
        if all(
            pc.all(is_number(part, mark), min_count=0).as_py() for part in (present[:99], present)
        )
    ]


def to_floats(text: Text, decimal: str) -> Text:
    """The cells as float64, missing where they are not numbers."""
    text = pc.if_else(is_number(text, decimal), text, None)
    text = pc.replace_substring(text, "," if decimal == "." else ".", "")
    if anywhere(text, f"[{_GAP}\u2212]"):
        text = pc.replace_substring_regex(text, f"[{_GAP}]", "")
        text = pc.replace_substring(text, "\u2212", "-")
    return pc.replace_substring(text, decimal, ".").cast(pa.float64())
