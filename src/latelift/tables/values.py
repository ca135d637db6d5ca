"""Numbers, flags and labels out of a column as it stands in the user's frame."""

import unicodedata

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from latelift.errors import InputError
from latelift.tables import numerals, spelling
from latelift.tables.cells import ambiguous_numbers, bad_cells, distinct_text, mask
from latelift.tables.date_spelling import holds_dates
from latelift.types import Array

_NUMERIC = ("boolean", "integer", "floating", "mixed-integer-float", "decimal")  # pandas' names
_KINDS = {"b": "boolean", "i": "integer", "u": "integer", "f": "floating"}  # those of NumPy's
_NUMBERS_PER_WORD = 10  # distinct ones, past which a column is a quantity however rare they are


def numbers(column: pd.Series, decimal: str | None = None) -> Array:
    """The column as float64, with NaN where it is missing. A float64 column is not copied.

    Text may hold thousands separators, decimal commas, one currency sign or percentages;
    yes and no are 1 and 0. `decimal` is the mark that `Formats` found for the whole column.
    """
    values, bad = _read(column, decimal)
    if bad.any():
        raise bad_cells(
            column,
            bad,
            "that cannot be read as a number",
            "Write plain numbers, all in one way, and leave a cell empty where it is unknown.",
        )
    return values


def flags(column: pd.Series, fix: str = "Recode it so that 1 is yes and 0 is no.") -> Array:
    """The column as float64 of 0, 1 or NaN, from 0/1, true/false, yes/no, t/f or y/n."""
    values, bad = _read(column)
    other_number = (values != 0) & (values != 1) & ~np.isnan(values)
    bad = bad | other_number
    if bad.any():
        raise bad_cells(column, bad, "with something other than 0/1, true/false or yes/no", fix)
    return values


def labels(column: pd.Series) -> pd.Series:
    """The column as a categorical of sorted labels, with NaN where it is missing.

    Numbers and booleans stay as they are, except that whole floats become integers. Text is
    stripped and put in Unicode's composed form. Empty text, NaN, NULL and N/A are missing.
    "NA", "None" and "-" are labels, as they can name a region or an arm.
    """
    if isinstance(column.dtype, pd.CategoricalDtype):
        levels = labels(pd.Series(column.cat.categories, name=column.name)).array
        taken = levels.take(column.cat.codes.to_numpy(), allow_fill=True)
        return pd.Series(taken.remove_unused_categories(), index=column.index, name=column.name)
    if is_text(column):
        positions, values = _text_labels(column)
    else:
        positions, values = _numeric_labels(column)
    codes, levels = pd.factorize(values, sort=True)
    if values.dtype == object and len(levels) and not isinstance(levels[0], str):
        levels = pd.Index(levels, dtype=object)  # or 2 beside 0.5 would turn back into 2.0
    row_codes = np.append(codes, -1)[positions]  # a missing row, at position -1, has code -1
    taken = pd.Categorical.from_codes(row_codes, levels)
    return pd.Series(taken, index=column.index, name=column.name)


def is_numeric(column: pd.Series, decimal: str | None = None) -> bool:
    """Whether a feature is a quantity, which `numbers` can read, rather than a category.

    Dates are refused, and so is a column of numbers with some words among them.
    """
    if _kind(column) in _NUMERIC:
        return True
    if str(column.dtype).startswith(("category", "dictionary")):
        return False
    if column.dtype.kind in "mM" or isinstance(column.dtype, pd.PeriodDtype):
        raise _dated(column)
    positions, text = distinct_text(column)
    text = spelling.without(text, spelling.MISSING)
    present = mask(text.is_valid())
    if not np.isnan(_as_flags(text)[present]).any():
        # A batch of one letter, F for female say, is not evidence of a flag.
        lone_letter = present.sum() == 1 and spelling.anywhere(text, r"^\pL$")
        return not lone_letter
    if holds_dates(text):
        raise _dated(column)
    has_fractions = spelling.anywhere(text, r"^-?\d+[.,]\d+$")
    if spelling.anywhere(text, numerals.CODE) and not has_fractions:
        return False
    with_point, with_comma = _numbers_by_mark(text)
    numeric = with_point | with_comma
    words = present & ~numeric
    if not words.any():
        numbers(column, decimal)
        return True
    mostly_numbers = numeric[positions].sum() > words[positions].sum()
    # Many distinct numbers mark a quantity even when most rows say "unknown".
    many_numbers = numeric.sum() > _NUMBERS_PER_WORD * words.sum()
    if mostly_numbers or many_numbers:
        raise bad_cells(
            column,
            words[positions],
            "with words among its numbers",
            "Correct or empty those cells or, if the column is a category, list it in "
            f"categorical=[{column.name!r}] (--categorical).",
        )
    return False


def is_text(column: pd.Series) -> bool:
    return _kind(column) not in _NUMERIC


def infinite(column: pd.Series, decimal: str | None = None) -> Array:
    """Where a numeric feature is infinite. In a category, "inf" is a level like any other."""
    nowhere = np.zeros(len(column), bool)
    kind = _kind(column)
    if kind in ("boolean", "integer"):
        return nowhere
    if kind not in _NUMERIC:
        _, text = distinct_text(column)
        if not spelling.anywhere(text, r"(?i)^[-+]?inf(inity)?$"):
            return nowhere
    values, bad = _read(column, decimal)
    return nowhere if bad.any() else np.isinf(values)


def decimal_votes(column: pd.Series) -> Array:
    """How many cells are numbers only with a decimal point, and only with a decimal comma.

    A mark that a file was read with settles it.
    """
    if _kind(column) in _NUMERIC or column.dtype.kind in "mM":
        return np.zeros(2, int)
    if of_file := column.attrs.get("decimal"):
        return np.array([of_file == ".", of_file == ","], int)
    positions, text = distinct_text(column)
    with_point, with_comma = _numbers_by_mark(text)
    for_point = (with_point & ~with_comma)[positions].sum()
    for_comma = (with_comma & ~with_point)[positions].sum()
    return np.array([for_point, for_comma])


def decimal_mark(votes: Array) -> str | None:
    """The mark with more of the `decimal_votes`, if either has."""
    for_point, for_comma = votes
    if for_point == for_comma:
        return None
    return "." if for_point > for_comma else ","


def _numbers_by_mark(text: pa.Array) -> tuple[Array, Array]:
    """Whether each cell, less its unit, is a number with a decimal point, and with a comma."""
    bare = numerals.without_units(text)
    return mask(numerals.is_number(bare, ".")), mask(numerals.is_number(bare, ","))


def _kind(column: pd.Series) -> str:
    """What the column holds, in the words of `pd.api.types.infer_dtype`."""
    if isinstance(column.dtype, pd.ArrowDtype) and pa.types.is_decimal(column.dtype.pyarrow_dtype):
        return "decimal"
    if column.dtype == object:
        return pd.api.types.infer_dtype(column.dropna())
    return _KINDS.get(column.dtype.kind, "text")


def _text_labels(column: pd.Series) -> tuple[Array, Array]:
    """Each row's position among the distinct values, and those as tidy text."""
    positions, text = distinct_text(column)
    values = spelling.without(text, spelling.NOTHING).to_numpy(zero_copy_only=False)
    not_ascii = mask(spelling.matches(text, "[^[:ascii:]]"))
    for position in np.flatnonzero(not_ascii):
        values[position] = unicodedata.normalize("NFC", values[position]).replace("\u00a0", " ")
    return positions, values


def _numeric_labels(column: pd.Series) -> tuple[Array, Array]:
    """Each row's position among the distinct values, and those as numbers."""
    positions, distinct = pd.factorize(column)
    values = np.array(distinct.tolist()) if distinct.dtype.kind == "O" else distinct.to_numpy()
    if values.dtype.kind in "fO":
        values = _whole(values)
    return positions, values


def _whole(values: Array) -> Array:
    """Floats or Decimals as integers where they are whole, so that 1.0 and 1 are one label."""
    floats = values.astype(np.float64)
    whole = (floats == np.round(floats)) & np.isfinite(floats)
    if whole.all() and (np.abs(floats) < 2.0**63).all():
        return values.astype(np.int64)
    mixed = floats.astype(object)
    mixed[whole] = [int(value) for value in values[whole]]
    return mixed


def _read(column: pd.Series, decimal: str | None = None) -> tuple[Array, Array]:
    """The column as floats, and where it holds something else."""
    nowhere = np.zeros(len(column), bool)
    if column.dtype == np.float64:
        return column.to_numpy(), nowhere
    if column.dtype.kind in "biuf":
        return column.to_numpy(np.float64, na_value=np.nan), nowhere
    if _kind(column) in _NUMERIC:
        return column.to_numpy(object, copy=True, na_value=np.nan).astype(np.float64), nowhere
    positions, text = distinct_text(column)
    text = spelling.without(text, spelling.MISSING)
    present = mask(text.is_valid())
    values = _as_flags(text)
    if np.isnan(values[present]).any():
        quantities = _as_numbers(column, positions, text, decimal)
        # "no" among 2, 3 and 4 is a stray word; among "yes" and "maybe" it is not the stray one.
        if np.isin(quantities[~np.isnan(quantities)], (0, 1)).all():
            quantities = np.where(np.isnan(quantities), values, quantities)
        values = quantities
    unreadable = present & np.isnan(values)
    return values[positions], unreadable[positions]


def _as_flags(text: pa.Array) -> Array:
    # Beside Y or N, a T or an F stands for something else.
    if mask(spelling.among(text, ("y", "n"))).any():
        text = spelling.without(text, ("t", "f"))
    yes = mask(spelling.among(text, spelling.YES))
    no = mask(spelling.among(text, spelling.NO))
    return np.select([yes, no], [1.0, 0.0], np.nan)


def _as_numbers(column: pd.Series, positions: Array, text: pa.Array, decimal: str | None) -> Array:
    """Each distinct text as a number, or NaN. A file's own decimal mark comes in `column.attrs`."""
    units = numerals.units(text)
    percentages = units == ["%"]
    if percentages:  # beside 5%, a bare 7 could be 7% or 700%
        text = pc.if_else(spelling.matches(text, "%|^0$"), text, None)
    if len(units) == 1:
        text = numerals.without_units(text, at_most=1)
    decimal = column.attrs.get("decimal") or decimal or decimal_mark(decimal_votes(column))
    if decimal is None:
        _refuse_either_way(column, positions, text)
    values = numerals.to_floats(text, decimal or ".").to_numpy(zero_copy_only=False)
    return values / 100 if percentages else values


def _refuse_either_way(column: pd.Series, positions: Array, text: pa.Array) -> None:
    unsure = mask(numerals.reads_either_way(text))
    if "decimal" not in column.attrs:  # outside a file, a point is Python's decimal mark
        unsure = unsure & mask(spelling.matches(text, ","))
    if unsure.any():
        raise ambiguous_numbers(column, unsure[positions])


def _dated(column: pd.Series) -> InputError:
    return InputError(
        f"Column {column.name!r} holds dates or times, which cannot be a feature as they stand. "
        "Turn it into a number, such as the days from it to the start, or leave it out."
    )
