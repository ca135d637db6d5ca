"""A table out of a CSV, TSV, Parquet or Excel file, as people save them."""

import csv
import glob
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from latelift.errors import InputError, listing
from latelift.storage.files import FilePath
from latelift.tables.cells import spelled
from latelift.tables.columns import typed_frame

HEADER_WITHIN = 100  # rows

_DELIMITERS = ",;\t|"
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_PARQUET = (".parquet", ".pq", ".parq")


def read_table(
    path: FilePath,
    *,
    wanted: Sequence[str] = (),
    encoding: str = "utf-8",
    sheet: str | None = None,
    decimal: str | None = None,
) -> pd.DataFrame:
    """Every named column of the table in `path`: numbers, booleans, and the rest as text.

    `wanted` holds the names or patterns that the caller will use; they find the header under
    title rows, and the sheet of a workbook. The index is the `line` of a text file or the `row`
    of a sheet, as an editor numbers them; Parquet rows count from 1.
    """
    if decimal not in (None, ".", ","):
        raise InputError(f'decimal (--decimal) must be "." or ",", not {decimal!r}.')
    path = Path(path).expanduser()
    suffix = path.suffix.lower()
    if sheet is not None and suffix not in _WORKBOOKS:
        raise InputError(
            f"{path} is not a workbook, so it has no sheets. Leave out sheet (--sheet)."
        )
    try:
        if not path.is_file() or suffix in _PARQUET:
            return _read_parquet(path, wanted)
        if suffix in _WORKBOOKS:
            return _read_workbook(path, wanted, sheet, decimal)
        return _read_text(path, wanted, encoding, decimal)
    except (OSError, csv.Error, pa.ArrowException) as error:
        reason = getattr(error, "strerror", None) or str(error).rstrip(".")
        raise InputError(f"Cannot read {path}: {reason}.") from error


def parquet_files(path: FilePath) -> list[Path]:
    """The Parquet files that a file, a folder or a pattern stands for; part 2 before part 10."""
    path = Path(path).expanduser()
    if path.is_file():
        return [path]
    if path.is_dir():
        found = [
            file
            for file in path.rglob("*")
            if not any(part.startswith(("_", ".")) for part in file.relative_to(path).parts)
        ]
    else:
        found = [Path(name) for name in glob.glob(str(path), recursive=True)]  # noqa: PTH207
    if not found and not path.exists():
        raise InputError(f"There is no file {path}. Check the name and the folder.")
    files = [file for file in found if file.suffix.lower() in _PARQUET and file.is_file()]
    if not files:
        raise InputError(
            f"{path} holds no .parquet files. A folder or a pattern works for Parquet only; "
            "otherwise name one file."
        )
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(20), str(file)))


def read_on_dask(path: str) -> Any:
    """A Parquet file, folder or pattern, which every worker must see under the same path."""
    import dask.dataframe as dd

    files = [str(file.resolve()) for file in parquet_files(path)]
    try:
        return dd.read_parquet(files, blocksize="128MiB", index=False)
    except (OSError, ValueError) as error:
        raise InputError(f"On Dask the table must be Parquet, and {path} is not: {error}") from None


def _read_parquet(path: Path, wanted: Sequence[str]) -> pd.DataFrame:
    import pyarrow.dataset as ds
    import pyarrow.parquet as pq

    files = [str(file) for file in parquet_files(path)]
    schemas = [pq.read_schema(file) for file in files]
    for file, schema in zip(files, schemas, strict=True):
        _names(schema.names, file)
        if differing := set(schema.names) ^ set(schemas[0].names):
            raise InputError(
                f"{file} and {files[0]} are not parts of one table: only one of them has "
                f"{listing(sorted(differing))}. Read files that have the same columns."
            )
    folders = ds.dataset(files, partitioning="hive").schema
    keys = pa.schema([field for field in folders if field.name not in schemas[0].names])
    schema = pa.unify_schemas([*schemas, keys], promote_options="permissive")
    table = ds.dataset(files, schema=schema, partitioning="hive").to_table()
    names = _names(
        [re.sub(r"^__(index_level_\d+|null_dask_index)__$", "", n) for n in schema.names],
        path,
        wanted,
    )
    table = table.select(list(names)).rename_columns(list(names.values()))
    exact = {  # integers with gaps, which floats would round
        column.type: pd.ArrowDtype(column.type)
        for column in table.columns
        if pa.types.is_integer(column.type) and column.null_count
    }
    text = dict.fromkeys([pa.string(), pa.large_string()], pd.StringDtype("pyarrow"))
    frame = table.to_pandas(
        ignore_metadata=True, date_as_object=False, types_mapper=(exact | text).get
    )
    frame.index = pd.RangeIndex(1, len(frame) + 1, name="row")
    return frame


def _read_text(
    path: Path, wanted: Sequence[str], encoding: str, decimal: str | None
) -> pd.DataFrame:
    from pyarrow import csv as arrow_csv

    compression = "gzip" if path.suffix.lower() == ".gz" else "detect"
    blank: list[int] = []
    ragged: list[Any] = []

    def on_ragged(row: Any) -> str:
        if row.text.replace(delimiter, "").strip():
            ragged.append(row)
            return "error"
        blank.append(row.number)
        return "skip"

    try:
        with io.TextIOWrapper(pa.input_stream(path, compression), encoding) as stream:
            head = [line.removeprefix("\ufeff") for line in islice(stream, 2 * HEADER_WITHIN)]
        if any("\0" in line for line in head):
            raise UnicodeError
        delimiter, header, above = _layout(head, wanted, path)
        names = _names(header, f"Line {above} of {path}", wanted)
        keys = [str(position) for position in range(len(header))]
        if len(head) == above:
            raise InputError(f"{path} has no rows below its header. It needs one for each person.")
        table = arrow_csv.read_csv(
            pa.input_stream(path, compression),
            # Only on one thread does the reader know the number of a ragged line.
            arrow_csv.ReadOptions(
                column_names=keys,
                skip_rows=above,
                encoding=encoding,
                use_threads=False,
                block_size=1 << 24,
            ),
            arrow_csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_ragged,
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string())),
        )
    except LookupError as error:
        raise InputError(
            f"There is no text encoding {encoding!r}. Try cp1252 or utf-16."
        ) from error
    except (UnicodeError, pa.ArrowInvalid) as error:
        if ragged:
            row = ragged[0]
            raise InputError(
                f"Line {row.number} of {path} has {row.actual_columns} fields, but the header on "
                f"line {above} has {row.expected_columns}: {listing([row.text])}. Remove notes and "
                f"totals, close any open quote, and quote values that hold {delimiter!r}."
            ) from error
        if isinstance(error, UnicodeError) or "invalid UTF8" in str(error):
            raise InputError(
                f"{path} is not {encoding} text. Save it as UTF-8, or name its encoding, such as "
                'encoding="cp1252" (--encoding cp1252) or "utf-16".'
            ) from error
        raise
    lines = np.arange(above + 1, above + 1 + len(table) + len(blank))
    lines = np.delete(lines, np.array(blank, dtype=int) - above - 1)
    # A quote left open in the last column takes in the rest of the file without complaint.
    swallowed = table[-1][-1].as_py().splitlines()[1:] if len(table) else []
    if any(line.count(delimiter) == len(header) - 1 for line in swallowed):
        raise InputError(f"Line {lines[-1]} of {path} opens a quote and never closes it. Close it.")
    columns = {name: table[position] for position, name in names.items()}
    usual = "." if delimiter == "," else None
    return typed_frame(columns, pd.Index(lines, name="line"), wanted, decimal, usual)


def _layout(head: list[str], wanted: Sequence[str], path: Path) -> tuple[str, list[str], int]:
    """The delimiter, the header's cells, and the number of the line on which it ends."""
    if not any(line.strip() for line in head):
        raise InputError(f"{path} is empty. It needs a header and a row for each person.")
    stated = re.fullmatch(r'"?sep=(.)"?\s*', head[0], re.IGNORECASE)
    if stated:
        head = ["\n", *head[1:]]
    layouts = []
    for delimiter in stated[1] if stated else _DELIMITERS:
        reader = csv.reader(head, delimiter=delimiter, skipinitialspace=True)
        rows, ends = zip(*((row, reader.line_num) for row in reader), strict=True)
        found, at = _header(rows, wanted)
        alike = sum(len(row) == len(rows[at]) for row in rows[at:])
        layouts.append(((found, len(rows[at]) > 1, alike, -at), (delimiter, rows[at], ends[at])))
    return max(layouts, key=lambda layout: layout[0])[1]


def _read_workbook(
    path: Path, wanted: Sequence[str], sheet: str | None, decimal: str | None
) -> pd.DataFrame:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as book:
            if sheet is not None and sheet not in book.sheet_names:
                raise InputError(
                    f"{path} has no sheet {sheet!r}. Its sheets are {listing(book.sheet_names)}."
                )
            sheets = {
                name: book.get_sheet_by_name(name).to_python(skip_empty_area=False)
                for name in (book.sheet_names if sheet is None else [sheet])
            }
    except CalamineError as error:
        raise InputError(f"Cannot read {path} as a workbook: {error}. Save it again.") from error
    headers = {name: _header(rows, wanted) for name, rows in sheets.items() if rows}
    if not headers:
        raise InputError(f"{path} is empty. It needs a header and a row for each person.")
    most = max(found for found, _ in headers.values())
    best = [name for name, (found, _) in headers.items() if found == most]
    if len(best) > 1:
        raise InputError(
            f"The table could be on any of the sheets {listing(best)} of {path}. "
            f"Choose one with sheet={best[0]!r} (--sheet)."
        )
    at = headers[best[0]][1]
    header, *rows = sheets[best[0]][at:]
    columns = {
        name: _sheet_column([row[position] for row in rows], decimal)
        for position, name in _names(header, f"Row {at + 1} of {path}", wanted).items()
    }
    index = pd.RangeIndex(at + 2, at + 2 + len(rows), name="row")
    return typed_frame(columns, index, wanted, decimal, ".")


def _sheet_column(cells: list[Any], decimal: str | None) -> pa.Array:
    """Numbers if the sheet stores them so throughout; otherwise text, as in a CSV file."""
    if all(type(cell) in (int, float) or cell == "" for cell in cells):
        return pa.array([None if cell == "" else cell for cell in cells], pa.float64())
    text = [
        spelled(cell).replace(".", decimal or ".") if isinstance(cell, float) else str(cell)
        for cell in cells
    ]
    return pa.array(text, pa.string())


def _header(rows: Sequence[Sequence[Any]], wanted: Sequence[str]) -> tuple[int, int]:
    """How many wanted names the header holds, and its position among `rows`.

    It is the first row with most of those names or, failing that, the first that is mostly full.
    """
    patterns = [_name(name).casefold() for name in wanted if str(name).strip("*?")]
    filled = [
        [name for cell in row if (name := _name(cell).casefold())] for row in rows[:HEADER_WITHIN]
    ]
    widest = max(map(len, filled))
    ranks = [
        (
            sum(
                p in cells or ("*" in p and any(fnmatchcase(c, p) for c in cells)) for p in patterns
            ),
            2 * len(cells) > widest,
        )
        for cells in filled
    ]
    best = max(ranks)
    return best[0], ranks.index(best)


def _name(cell: object) -> str:
    return unicodedata.normalize("NFC", spelled(cell)).strip()


def _names(header: Sequence[object], where: object, wanted: Sequence[str] = ()) -> dict[int, str]:
    """Each column's name by position. Unnamed ones, such as saved row numbers, are left out.

    A name that differs from a wanted one only in case takes its spelling, if no other does too.
    """
    names = {position: name for position, cell in enumerate(header) if (name := _name(cell))}
    if repeated := [name for name, count in Counter(names.values()).items() if count > 1]:
        raise InputError(
            f"{where} has more than one column called {listing(repeated)}. Give each its own name."
        )
    alike = Counter(name.casefold() for name in names.values())
    asked = {key: name for name in wanted if alike[key := _name(name).casefold()] == 1}
    return {position: asked.get(name.casefold(), name) for position, name in names.items()}
