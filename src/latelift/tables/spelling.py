"""How people spell flags, labels and missing values. Columns here are Arrow text."""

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

GLANCE = 99  # cells that are tried before a whole column, which most wrong readings fail on


def plain_spelling(label: str) -> str:
    """Without what case, spacing, width or a final full stop add."""
    words = unicodedata.normalize("NFKC", label).casefold().split()
    return " ".join(words).rstrip(".")


def look_alikes(labels: Iterable[object]) -> list[object]:
    """The first set of labels that differ only in case, spacing, width or a final full stop."""
    groups = defaultdict(list)
    for label in labels:
        groups[plain_spelling(str(label))].append(label)
    return next((group for group in groups.values() if len(group) > 1), [])


def matches(text: Text, pattern: str) -> Text:
    """Whether each cell holds `pattern`; missing cells do not."""
    return pc.match_substring_regex(text, pattern).fill_null(False)


def anywhere(text: Text, pattern: str) -> bool:
    """Whether any cell holds `pattern`."""
    return some(matches(text, pattern))


def some(found: Text) -> bool:
    """Whether any of these Arrow booleans is true."""
    return bool(pc.any(found).as_py())


def every(found: Text) -> bool:
    """Whether all of these Arrow booleans that are not missing are true."""
    return bool(pc.all(found, min_count=0).as_py())


def among(text: Text, words: tuple[str, ...]) -> Text:
    """Whether each cell is one of `words`, in any case."""
    return pc.is_in(pc.ascii_lower(text), pa.array(words, text.type))


def without(text: Text, words: tuple[str, ...]) -> Text:
    """`text` with those words made missing."""
    found = among(text, words)
    return pc.if_else(found, None, text) if some(found) else text


def cast_all(text: Text, kind: pa.DataType) -> Text | None:
    """The cells as Arrow parses them into `kind`, or None if it cannot parse them all."""
    try:
        text[:GLANCE].cast(kind)
        return text.cast(kind)
    except pa.ArrowInvalid:
        return None
