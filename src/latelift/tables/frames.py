"""Users' frames of any kind, as pandas or as pieces of pandas."""

import sys
from collections.abc import Hashable, Sequence
from contextlib import suppress
from uuid import UUID

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from latelift.errors import InputError
from latelift.parallel.parts import LocalParts, Parts
from latelift.types import Table

UUID_BYTES = 16


def is_dask(frame: Table) -> bool:
    dask = sys.modules.get("dask.dataframe")
    return dask is not None and isinstance(frame, dask.DataFrame)


def as_pandas(frame: Table) -> pd.DataFrame:
    """A pandas, Polars or Arrow table as pandas."""
    if isinstance(frame, pd.DataFrame):
        return _without_views(frame)
    import narwhals

    try:
        table = narwhals.from_native(frame, pass_through=True)
    except narwhals.exceptions.DuplicateError as error:
        raise InputError(f"Give each column its own name. {error}") from error
    if isinstance(table, narwhals.LazyFrame):
        table = table.collect()
    if not isinstance(table, narwhals.DataFrame):
        raise InputError(
            f"Give a pandas, Polars, Arrow or Dask table, not a {type(frame).__name__}. "
            "Cohort.read takes the path of a file."
        )
    wide = [
        name for name, kind in table.schema.items() if kind in (narwhals.Int128, narwhals.UInt128)
    ]
    if wide:
        table = table.with_columns(narwhals.col(wide).cast(narwhals.String))
    arrow = table.to_arrow()
    for name in wide:  # which Arrow lacks: they stay text only if 64 bits cannot hold them
        with suppress(pa.ArrowInvalid):
            arrow = arrow.set_column(table.columns.index(name), name, arrow[name].cast(pa.int64()))
    return from_arrow(arrow)


def _without_views(frame: pd.DataFrame) -> pd.DataFrame:
    """pandas can hold Arrow's `string_view`, but cannot compute with it."""
    views = [
        position
        for position, dtype in enumerate(frame.dtypes)
        if isinstance(dtype, pd.ArrowDtype) and pa.types.is_string_view(dtype.pyarrow_dtype)
    ]
    if views:
        frame = frame.copy(deep=False)
    for position in views:
        text = pa.array(frame.iloc[:, position]).cast(pa.large_string())
        frame.isetitem(position, pd.arrays.ArrowStringArray(text))
    return frame


def from_arrow(table: pa.Table) -> pd.DataFrame:
    """Integers with gaps stay integers, as floats would round the long ones. Bytes are text."""
    for position, name in enumerate(table.column_names):
        table = table.set_column(position, name, _without_bytes(table.column(position)))
    exact = {
        column.type: pd.ArrowDtype(column.type)
        for column in table.columns
        if pa.types.is_integer(column.type) and column.null_count
    }
    text = dict.fromkeys([pa.string(), pa.large_string()], pd.StringDtype("pyarrow"))
    dtypes = exact | text
    return table.to_pandas(ignore_metadata=True, date_as_object=False, types_mapper=dtypes.get)


def _without_bytes(column: pa.ChunkedArray) -> pa.ChunkedArray | pa.Array:
    """Parquet holds a UUID as its 16 bytes, and old writers hold text as bytes too."""
    kind = getattr(column.type, "storage_type", column.type)
    if kind == pa.binary(UUID_BYTES):
        return uuids(column.cast(kind))
    if kind not in (pa.binary(), pa.large_binary()) and not pa.types.is_fixed_size_binary(kind):
        return column
    column = column.cast(kind).cast(pa.large_binary())
    with suppress(pa.ArrowInvalid):
        return column.cast(pa.large_string())
    if pc.all(pc.equal(pc.binary_length(column), UUID_BYTES)).as_py():  # as Polars reads UUIDs
        return uuids(column)
    return hexadecimal(column)


def uuids(column: pa.ChunkedArray) -> pa.Array:
    text = [cell and str(UUID(bytes=cell)) for cell in column.to_pylist()]
    return pa.array(text, pa.large_string())


def hexadecimal(column: pa.ChunkedArray) -> pa.Array:
    return pa.array([cell and cell.hex() for cell in column.to_pylist()], pa.large_string())


def pieces(frame: Table, columns: Sequence[Hashable]) -> Parts[pd.DataFrame]:
    """The `columns` of a pandas frame as one piece, or of a Dask frame as its partitions."""
    if is_dask(frame):
        from latelift.parallel.distributed import DaskParts

        return DaskParts.of_frame(frame[list(columns)])
    if columns:
        piece = pd.DataFrame({name: frame[name] for name in columns}, copy=False)
    else:
        piece = frame[[]]
    if "decimal" in frame.attrs:
        piece.attrs["decimal"] = frame.attrs["decimal"]
    return LocalParts([piece])
