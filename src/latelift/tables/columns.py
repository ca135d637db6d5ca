"""The type of each column of a file, found from all of its text."""

import re
from collections.abc import Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from latelift.tables import spelling
from latelift.tables.cells import ambiguous_numbers, mask
from latelift.tables.spelling import Text

# "None" beside 10 and 20 can be an arm, so that column stays text until its role is known.
_MISSING = tuple(word for word in spelling.MISSING if word != "none")
_FEW = 255
_PROBE = 1000  # rows that are tried first, as most text columns show themselves at once


def typed_frame(
    columns: dict[str, Text],
    index: pd.Index,
    wanted: Sequence[str],
    decimal: str | None,
    usual: str | None,
) -> pd.DataFrame:
    """A frame of numbers, booleans and text, without the empty rows.

    `decimal` is the mark that the user gave, and `usual` the one that the format implies, if any.
    A column that reads either way follows the others. The mark that was settled on is left in
    `attrs["decimal"]`, for numbers that stay text, such as prices with their currency.
    """
    columns = {name: _stripped(column) for name, column in columns.items()}
    filled = np.zeros(len(index), bool)
    for column in columns.values():
        filled |= mask(column.is_valid())
    if not filled.all():
        columns, index = {name: c.filter(filled) for name, c in columns.items()}, index[filled]
    found = {name: typed(column, decimal) for name, column in columns.items()}
    shown = {marks[0] for _, marks in found.values() if len(marks) == 1}
    decimal = decimal or (min(shown) if len(shown) == 1 else None)
    frame = {}
    for name, (column, marks) in found.items():
        if len(marks) == 2:
            text = spelling.without(column, _MISSING)
            unsure = mask(spelling.reads_either_way(text))
            mark = decimal or (None if shown or spelling.anywhere(text, ",") else usual)
            if mark or not unsure.any():
                column = spelling.to_floats(text, mark or ".")
            elif not wanted or any(name == w or fnmatchcase(name, w) for w in wanted):
                raise ambiguous_numbers(pd.Series(_array(column), index, name=name), unsure)
        frame[name] = _array(column)
    table = pd.DataFrame(frame, index=index, copy=False)
    table.attrs["decimal"] = decimal
    return table


def _stripped(column: Text) -> Text:
    if not pa.types.is_string(column.type):
        return column
    text = pc.utf8_trim_whitespace(column)
    # After ", " a reader takes the quotes for part of the value.
    if pc.any(pc.starts_with(column, ' "')).as_py():
        text = pc.utf8_trim_whitespace(pc.replace_substring_regex(text, '^"(.*)"$', r"\1"))
    empty = pc.equal(text, "")
    return pc.if_else(empty, None, text) if pc.any(empty).as_py() else text


def typed(column: Text, decimal: str | None) -> tuple[Text, list[str]]:
    """The column in its type, and the decimal marks that it allows.

    It comes back as text, with both marks, where only the other columns can settle it.
    """
    if not pa.types.is_string(column.type):
        return column, []
    text = spelling.without(column, _MISSING)
    present = text.drop_null()
    first = present[:_PROBE]
    if not len(present):
        return text.cast(pa.float64()) if column.null_count == len(column) else column, []
    if all(pc.all(spelling.among(part, ("true", "false"))).as_py() for part in (first, present)):
        return pc.equal(pc.ascii_lower(text), "true"), []
    marks = spelling.decimal_marks(first)
    if not marks or _has_codes(present) or _has_versions(present):
        return column, []
    # The quick ways. They fail on thousands separators, and on a word further down.
    with suppress(pa.ArrowInvalid):
        if pc.all(pc.ascii_is_decimal(pc.ascii_ltrim(present, "-"))).as_py():
            return text.cast(pa.int64()), []
        if marks == ["."] and decimal != ",":
            return text.cast(pa.float64()), marks
        if marks == [","] and decimal != "." and not pc.any(pc.match_substring(text, ".")).as_py():
            return pc.replace_substring(text, ",", ".").cast(pa.float64()), marks
    marks = [mark for mark in spelling.decimal_marks(present) if decimal in (None, mark)]
    return (spelling.to_floats(text, marks[0]) if len(marks) == 1 else column), marks


def _has_codes(text: Text) -> bool:
    suspect = pc.or_(pc.starts_with(text, "0"), pc.greater(pc.binary_length(text), 15))
    digits = text.filter(pc.and_(suspect, pc.ascii_is_decimal(pc.ascii_ltrim(text, "-"))))
    return spelling.anywhere(digits.unique(), spelling.CODE)


def _has_versions(text: Text) -> bool:
    """Whether a column of a few values has two, such as 1.1 and 1.10, that are one as numbers."""
    if len(text[:_PROBE].unique()) > _FEW or len(distinct := text.unique()) > _FEW:
        return False
    fractions = [x.rstrip("0") for x in distinct.to_pylist() if re.fullmatch(r"\d+\.0*[1-9]\d*", x)]
    return len(set(fractions)) < len(fractions)


def _array(column: Text) -> Any:
    if pa.types.is_string(column.type):
        return pd.arrays.ArrowStringArray(column.cast(pa.large_string()))
    if pa.types.is_boolean(column.type) and column.null_count:
        return pd.array(column.to_numpy(zero_copy_only=False), dtype="boolean")
    values = column.to_numpy(zero_copy_only=False)
    if values.dtype.kind == "f" and ((values == np.round(values)) & (abs(values) < 2**53)).all():
        return values.astype(np.int64)
    return values
