"""A column of any dtype as text, and the message that points at some of its cells."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from latelift.errors import InputError, listing
from latelift.types import Array

EXACT_BELOW = 2**53  # a float holds every integer of smaller size
_SHOWN = 3  # cells in a message


def distinct_text(column: pd.Series) -> tuple[Array, pa.Array]:
    """Each row's position among the column's distinct values, and those as stripped text.

    A missing row has position -1, where the text has a missing entry of its own.
    """
    try:
        positions, values = pd.factorize(column)
    except (TypeError, NotImplementedError) as error:
        raise InputError(
            f"Column {column.name!r} holds lists or other nested values. "
            "Give each row a single value, or leave the column out."
        ) from error
    if isinstance(values.dtype, pd.StringDtype):
        stored = pa.chunked_array(pa.array(values.array))
        text = stored.combine_chunks().cast(pa.large_string())
    else:
        text = pa.array([spelled(value) for value in values.tolist()], pa.large_string())
    stripped = pc.utf8_trim_whitespace(text)
    return positions, pa.concat_arrays([stripped, pa.nulls(1, text.type)])


def spelled(value: object) -> str:
    """One value as text. A whole float is spelled as the integer that it stands for."""
    if (
        isinstance(value, float | np.floating)
        and value.is_integer()
        and abs(float(value)) < EXACT_BELOW
    ):
        return str(int(value))
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return str(value)


def mask(found: pa.Array | pa.ChunkedArray) -> Array:
    """Arrow booleans as NumPy's."""
    return found.to_numpy(zero_copy_only=False)


def row_noun(index: pd.Index) -> str:
    """What to call the labels of `index` in a message."""
    return "line" if index.name == "line" else "row"


def bad_cells(column: pd.Series, bad: Array, problem: str, fix: str) -> InputError:
    """The error for the rows where `bad` is true. `problem` follows "has 3 rows"."""
    rows = np.flatnonzero(bad)
    shown = [
        f"{listing([value])} in {row_noun(column.index)} {label}"
        for label, value in column.iloc[rows[:_SHOWN]].items()
    ]
    count = "1 row" if len(rows) == 1 else f"{len(rows):,} rows"
    more = " and more" if len(rows) > _SHOWN else ""
    return InputError(
        f"Column {column.name!r} has {count} {problem}: {', '.join(shown)}{more}. {fix}"
    )


def ambiguous_numbers(column: pd.Series, bad: Array) -> InputError:
    """The error for numbers such as 1.234 and 1,234 when nothing settles the decimal mark."""
    return bad_cells(
        column,
        bad,
        "where the mark could be a decimal mark or could separate thousands",
        'Say which is the decimal mark with decimal="." or decimal="," (--decimal) when reading '
        "a file; in a frame, convert the column to numbers.",
    )
