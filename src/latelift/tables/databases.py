"""The rows of a query. Each database is opened so that the query cannot change it.

PostgreSQL and DuckDB are read through ADBC. Its driver for SQLite rounds numbers to seven digits
in a column that also holds text, such as an empty string, so SQLite is read with Python's own.
"""

import re
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from textwrap import shorten

import numpy as np
import pandas as pd
import pyarrow as pa

from latelift.errors import InputError, require_extra
from latelift.tables.cells import spelled
from latelift.tables.columns import typed
from latelift.tables.connections import Connection, without_passwords
from latelift.tables.frames import from_arrow, hexadecimal, uuids
from latelift.tables.headers import column_names

CONNECT_SECONDS = 15  # to wait for a server, unless its URL says otherwise
_QUOTED = 120  # characters of a query, in a message
_NO_SQL = re.compile(r"(?:[\s;]|--[^\n]*+|/\*(?>.*?\*/))*+", re.DOTALL)  # but spaces and comments
_MONTH = pd.Timedelta(days=365.25 / 12)
_FIRST_AND_LAST = (-719_162, 2_932_896)  # 0001-01-01 and 9999-12-31, in days since 1970
_MICROSECONDS_A_DAY = 86_400 * 10**6


def read_query(connection: Connection, query: str, wanted: Sequence[str]) -> pd.DataFrame:
    """Rows count from 1. Names differ from those `wanted` in case at most, as in a file."""
    if connection.file is not None and not connection.file.is_file():
        raise InputError(f"There is no file {connection.file}. Check the name and the folder.")
    table = _fetched(connection, _statement(query))
    if not len(table):
        quoted = shorten(without_passwords(query), _QUOTED, placeholder=" ...")
        raise InputError(f"This query of {connection.shown} gives no rows: {quoted}")
    names = column_names(table.column_names, f"The query of {connection.shown}", wanted)
    columns = {name: _plain(table.field(k), table.column(k)) for k, name in names.items()}
    return from_arrow(pa.table(columns)).set_axis(pd.RangeIndex(1, len(table) + 1, name="row"))


def _statement(query: str) -> str:
    """Less a final semicolon and the comments after it, as PostgreSQL's driver wraps the query."""
    for semicolon in re.finditer(";", query):
        end = semicolon.end()
        if _NO_SQL.fullmatch(query, end) and sqlite3.complete_statement(query[:end]):
            return query[: end - 1]
    return query


def _fetched(connection: Connection, query: str) -> pa.Table:
    failures: tuple[type[Exception], ...] = (sqlite3.Error, pa.ArrowException, OSError, ValueError)
    if connection.engine != "sqlite":
        for module in ("adbc_driver_manager", f"adbc_driver_{connection.engine}"):
            require_extra("databases", module, f"Reading {connection.shown}")
        from adbc_driver_manager import Error

        failures += (Error,)
    fetch = {"sqlite": _of_sqlite, "duckdb": _of_duckdb, "postgresql": _of_postgresql}
    try:
        return fetch[connection.engine](connection.target, query)
    except failures as error:
        reason = _first_line(connection.scrubbed(str(error)))
    # Raised out here, it keeps no link to the driver's error, which may hold the password.
    raise InputError(f"Cannot read {connection.shown}: {reason}.")


def _first_line(message: str) -> str:
    """Less the labels that drivers put in front."""
    line = message.strip().partition("\n")[0].rpartition("ERROR: ")[2]
    status, colon, rest = line.partition(": ")
    line = rest if colon and status.isupper() else line
    return " ".join(line.removeprefix("[libpq]").split()).rstrip(".!")


def _of_postgresql(url: str, query: str) -> pa.Table:
    from adbc_driver_postgresql.dbapi import connect

    if "connect_timeout=" not in url:
        url += f"{'&' if '?' in url else '?'}connect_timeout={CONNECT_SECONDS}"
    with connect(url, autocommit=True) as database, database.cursor() as cursor:
        cursor.executescript("BEGIN READ ONLY")
        cursor.execute(query + "\n")  # which ends any comment, as the driver wraps the query
        return cursor.fetch_arrow_table()


def _of_duckdb(file: str, query: str) -> pa.Table:
    from adbc_driver_duckdb import driver_path
    from adbc_driver_manager.dbapi import connect

    options = {"path": str(Path(file).absolute()), "access_mode": "READ_ONLY"}
    database = connect(
        driver=driver_path(), entrypoint="duckdb_adbc_init", db_kwargs=options, autocommit=True
    )
    with database, database.cursor() as cursor:
        cursor.execute(query)
        return cursor.fetch_arrow_table()


def _of_sqlite(file: str, query: str) -> pa.Table:
    with closing(
        sqlite3.connect(f"{Path(file).absolute().as_uri()}?mode=ro", uri=True)
    ) as database:
        database.set_authorizer(_no_other_files)
        cursor = database.execute(query)
        names = [column[0] for column in cursor.description or ()]
        rows = cursor.fetchall()
    columns = [_sqlite_column([row[k] for row in rows]) for k in range(len(names))]
    return pa.table(columns, names=names)


def _no_other_files(action: int, *_: object) -> int:
    """A read-only connection could still make a file, with ATTACH or VACUUM INTO."""
    return sqlite3.SQLITE_DENY if action == sqlite3.SQLITE_ATTACH else sqlite3.SQLITE_OK


def _sqlite_column(cells: list[object]) -> pa.Array:
    """SQLite types each cell, and not its column. An imported CSV has "" where a cell is empty."""
    cells = [None if cell == "" else cell for cell in cells]
    kinds = set(map(type, cells)) - {type(None)}
    if kinds <= {int, float}:
        return pa.array(cells, pa.int64()) if kinds == {int} else pa.array(np.array(cells, float))
    text = [None if cell is None else _sqlite_text(cell) for cell in cells]
    return pa.array(text, pa.large_string())


def _sqlite_text(cell: object) -> str:
    return cell.hex() if isinstance(cell, bytes) else spelled(cell)


def _plain(field: pa.Field, column: pa.ChunkedArray) -> pa.ChunkedArray | pa.Array:
    """A column in a type that a file could have."""
    name = (field.metadata or {}).get(b"POSTGRESQL:type")
    if isinstance(column.type, pa.BaseExtensionType):
        column = pa.chunked_array([each.storage for each in column.chunks])
    kind = column.type
    if name == b"money":
        raise InputError(
            f"Column {field.name!r} is of the type money, whose unit depends on the server's "
            "locale. Cast it to numeric in the query."
        )
    if name == b"numeric":  # which comes as text
        return typed(column, ".").values
    if name == b"uuid":
        return uuids(column)
    if pa.types.is_binary(kind):
        return hexadecimal(column)
    if pa.types.is_dictionary(kind):  # an enum may have labels that no row has
        return column.cast(kind.value_type)
    if pa.types.is_interval(kind):
        return pa.array([_span(cell) for cell in column.to_pylist()], pa.duration("us"))
    if pa.types.is_date32(kind) or (pa.types.is_timestamp(kind) and kind.unit == "us"):
        return _times(column)
    return column


def _times(column: pa.ChunkedArray) -> pa.Array:
    """In UTC, if in any zone, and not in this machine's. Infinity becomes 9999-12-31.

    So does its negative, as PostgreSQL's two overflow to nearly the same number.
    """
    is_date = pa.types.is_date32(column.type)
    stored = column.cast(pa.int32() if is_date else pa.int64()).fill_null(0).to_numpy()
    per_day = 1 if is_date else _MICROSECONDS_A_DAY
    first, last = (day * per_day for day in _FIRST_AND_LAST)
    times = np.where((stored < first) | (stored > last + per_day), last, stored.astype(np.int64))
    zone = "UTC" if getattr(column.type, "tz", None) else None
    missing = column.is_null().to_numpy()
    return pa.array(times * (_MICROSECONDS_A_DAY // per_day), pa.timestamp("us", zone), missing)


def _span(interval: pa.MonthDayNano | None) -> pd.Timedelta | None:
    if interval is None:
        return None
    rest = pd.Timedelta(days=interval.days, microseconds=interval.nanoseconds // 1_000)
    return interval.months * _MONTH + rest
