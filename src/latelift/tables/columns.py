"""The type of each column of a file, found from all of its text."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from latelift.tables import numerals, spelling
from latelift.tables.cells import EXACT_BELOW, ambiguous_numbers, mask
from latelift.tables.headers import is_wanted
from latelift.tables.spelling import Text
from latelift.types import Array

# "None" beside 10 and 20 can be an arm, so that column stays text until its role is known.
_MISSING = tuple(word for word in spelling.MISSING if word != "none")
_FEW = 255  # distinct values that may be labels
_PROBE = 1000  # rows that are tried first, as most text columns show themselves at once
_EXACT_DIGITS = 15  # a float holds any integer of this length


class Typed(NamedTuple):
    """A column in its type, and the decimal marks that it allows, if it has numbers with a mark.

    With both marks it is still text, as only the other columns can settle it.
    """

    values: Text
    marks: Sequence[str] = ()


def typed_frame(
    columns: Mapping[str, Text],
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
    columns, index = _without_empty_rows(columns, index)
    found = {name: typed(column, decimal) for name, column in columns.items()}

    shown = {column.marks[0] for column in found.values() if len(column.marks) == 1}
    if decimal is None and len(shown) == 1:
        (decimal,) = shown
    if shown:
        usual = None

    arrays = {}
    for name, (values, marks) in found.items():
        if len(marks) == 2:
            text = spelling.without(values, _MISSING)
            unsure = mask(numerals.reads_either_way(text))
            mark = decimal
            if mark is None and not spelling.anywhere(text, ","):
                mark = usual
            if mark or not unsure.any():
                values = numerals.to_floats(text, mark or ".")
            elif is_wanted(name, wanted):
                raise ambiguous_numbers(pd.Series(_for_pandas(values), index, name=name), unsure)
        arrays[name] = _for_pandas(values)
    frame = pd.DataFrame(arrays, index=index, copy=False)
    frame.attrs["decimal"] = decimal
    return frame


def typed(column: Text, decimal: str | None) -> Typed:
    """Booleans or numbers if every cell is one or is missing; otherwise the column as it is."""
    if not pa.types.is_string(column.type):
        return Typed(column)
    if column.null_count == len(column):
        return Typed(column.cast(pa.float64()))
    text = spelling.without(column, _MISSING)
    present = text.drop_null()
    first = present[:_PROBE]
    if not len(present):
        return Typed(column)
    if _all_booleans(first) and _all_booleans(present):
        return Typed(pc.equal(pc.ascii_lower(text), "true"))

    marks = numerals.decimal_marks(first)
    if not marks or _has_codes(present) or _has_versions(present):
        return Typed(column)
    integers = numerals.to_integers(text)
    if integers is not None:
        return Typed(integers)

    marks = [mark for mark in marks if decimal in (None, mark)]
    if len(marks) == 2:
        marks = numerals.decimal_marks(present)
    if len(marks) != 1:
        return Typed(column, marks)
    floats = numerals.to_floats(text, marks[0])
    has_words = floats.null_count > text.null_count
    return Typed(column) if has_words else Typed(floats, marks)


def _stripped(column: Text) -> Text:
    if not pa.types.is_string(column.type):
        return column
    text = pc.utf8_trim_whitespace(column)
    # After ", " a reader takes the quotes for part of the value.
    if spelling.some(pc.starts_with(column, ' "')):
        unquoted = pc.replace_substring_regex(text, '^"(.*)"$', r"\1")
        text = pc.utf8_trim_whitespace(unquoted)
    empty = pc.equal(text, "")
    return pc.if_else(empty, None, text) if spelling.some(empty) else text


def _without_empty_rows(
    columns: Mapping[str, Text], index: pd.Index
) -> tuple[Mapping[str, Text], pd.Index]:
    filled = np.zeros(len(index), bool)
    for column in columns.values():
        filled |= mask(column.is_valid())
    if filled.all():
        return columns, index
    kept = {name: column.filter(filled) for name, column in columns.items()}
    return kept, index[filled]


def _all_booleans(text: Text) -> bool:
    return spelling.every(spelling.among(text, ("true", "false")))


def _has_codes(text: Text) -> bool:
    """Whether some cell is a `numerals.CODE`. Cheap tests spare most cells the pattern."""
    padded = pc.starts_with(text, "0")
    long = pc.greater(pc.binary_length(text), _EXACT_DIGITS)
    suspects = text.filter(pc.and_(pc.or_(padded, long), numerals.is_digits(text)))
    return spelling.anywhere(suspects.unique(), numerals.CODE)


def _has_versions(text: Text) -> bool:
    """Whether a column of a few values has two, such as 1.1 and 1.10, that are one as numbers."""
    if len(text[:_PROBE].unique()) > _FEW:
        return False
    distinct = text.unique()
    if len(distinct) > _FEW:
        return False
    fractions = [cell for cell in distinct.to_pylist() if re.fullmatch(r"\d+\.0*[1-9]\d*", cell)]
    as_numbers = {cell.rstrip("0") for cell in fractions}
    return len(as_numbers) < len(fractions)


def _for_pandas(column: Text) -> Array | pd.api.extensions.ExtensionArray:
    if pa.types.is_string(column.type):
        return pd.arrays.ArrowStringArray(column.cast(pa.large_string()))
    values = column.to_numpy(zero_copy_only=False)
    if pa.types.is_boolean(column.type) and column.null_count:
        return pd.array(values, dtype="boolean")
    if values.dtype.kind == "f":
        whole = (values == np.round(values)) & (abs(values) < EXACT_BELOW)
        if whole.all():
            return values.astype(np.int64)
    return values
