"""A table out of a CSV, TSV, Parquet or Excel file, as people save them, or a database."""

import csv
from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa

from latelift.errors import InputError
from latelift.storage.files import FilePath
from latelift.tables.connections import Connection, is_database
from latelift.tables.databases import read_query
from latelift.tables.delimited import read_delimited
from latelift.tables.folders import PARQUET_SUFFIXES
from latelift.tables.inputs import Input, note, note_file
from latelift.tables.workbooks import read_workbook

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def read_table(
    path: FilePath,
    *,
    wanted: Sequence[str] = (),
    encoding: str = "utf-8",
    sheet: str | None = None,
    decimal: str | None = None,
    query: str | None = None,
) -> pd.DataFrame:
    """Every named column of the table in `path`: numbers, booleans, and the rest as text.

    `wanted` holds the names or patterns that the caller will use; they find the header under
    title rows, and the sheet of a workbook. The index is the `line` of a text file or the `row`
    of a sheet, as an editor numbers them; Parquet rows count from 1, and only the columns wanted
    are read. With a `query`, `path` is a database, and its rows count from 1.
    """
    if decimal not in (None, ".", ","):
        raise InputError(f'decimal (--decimal) must be "." or ",", not {decimal!r}.')
    if query or is_database(path):
        return _of_database(Connection.of(path), query, wanted, sheet, decimal)
    given = path
    path = Path(path).expanduser()
    suffix = path.suffix.lower()
    if sheet is not None and suffix not in _WORKBOOKS:
        raise InputError(
            f"{path} is not a workbook, so it has no sheets. Leave out sheet (--sheet)."
        )
    try:
        if not path.is_file() or suffix in PARQUET_SUFFIXES:
            from latelift.tables.parquet import read_parquet  # Arrow's datasets load slowly

            frame = read_parquet(given, wanted)
            if decimal is not None:  # for numbers that are stored as text
                frame.attrs["decimal"] = decimal
            return frame
        note_file(given)
        if suffix in _WORKBOOKS:
            return read_workbook(path, wanted, sheet, decimal)
        return read_delimited(path, wanted, encoding, decimal)
    except (OSError, csv.Error, pa.ArrowException) as error:
        reason = getattr(error, "strerror", None) or str(error).rstrip(".")
        if "more than 64 bits" in reason:
            reason = "Arrow has no 128-bit integers. Cast them to text before saving"
        raise InputError(f"Cannot read {path}: {reason}.") from error


def _of_database(
    connection: Connection,
    query: str | None,
    wanted: Sequence[str],
    sheet: str | None,
    decimal: str | None,
) -> pd.DataFrame:
    if not (query and query.strip()):
        raise InputError(
            f"{connection.shown} is a database, so it needs a query: query (--query) for people, "
            "and events_query (--events-query) for events."
        )
    if sheet is not None:
        raise InputError("A database has no sheets. Leave out sheet (--sheet).")
    frame = read_query(connection, query, wanted)
    note(lambda: Input.of_query(connection, query, frame))
    if decimal is not None:
        frame.attrs["decimal"] = decimal
    return frame
