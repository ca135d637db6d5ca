"""CSV and TSV files."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from latelift.errors import InputError, listing, warn
from latelift.tables import spelling
from latelift.tables.cells import mask
from latelift.tables.columns import typed_frame
from latelift.tables.headers import HEADER_WITHIN, column_names, find_header, require_header
from latelift.types import Array

_DELIMITERS = ",;\t|"  # where two fit equally well, the earlier is taken
_BLOCK_BYTES = 2**24  # read at a time; no row may be longer


class _Layout(NamedTuple):
    """The delimiter, the header's cells, and the number of the line on which the header ends."""

    delimiter: str
    header: list[str]
    header_line: int


class _Fit(NamedTuple):
    """How well a delimiter suits the top of a file. Earlier fields count for more."""

    n_names_found: int
    splits_header: bool
    n_rows_alike: int
    earliness: int


def read_delimited(
    path: Path, wanted: Sequence[str], encoding: str, decimal: str | None
) -> pd.DataFrame:
    head = _head(path, encoding)
    layout = _layout(head, wanted, path)
    names = column_names(layout.header, f"Line {layout.header_line} of {path}", wanted)
    if len(head) == layout.header_line:
        raise InputError(f"{path} has no rows below its header. It needs one for each person.")
    table, lines = _body(path, encoding, layout)

    swallowing = lines[_looks_like_several_rows(table, layout.delimiter)]
    if len(swallowing):
        with io.TextIOWrapper(_opened(path), encoding, newline="") as stream:
            body = islice(stream, layout.header_line, None)
            _judge_quotes(body, layout.delimiter, f"Line {swallowing[0]} of {path}")

    columns = {name: table[position] for position, name in names.items()}
    usual = "." if layout.delimiter == "," else None
    return typed_frame(columns, pd.Index(lines, name="line"), wanted, decimal, usual)


def _opened(path: Path) -> pa.NativeFile:
    return pa.input_stream(path, "gzip" if path.suffix.lower() == ".gz" else "detect")


def _head(path: Path, encoding: str) -> list[str]:
    """Enough lines to hold the header and some rows below it."""
    try:
        with io.TextIOWrapper(_opened(path), encoding) as stream:
            head = [line.removeprefix("\ufeff") for line in islice(stream, 2 * HEADER_WITHIN)]
    except LookupError as error:
        raise InputError(
            f"There is no text encoding {encoding!r}. Try cp1252 or utf-16."
        ) from error
    except UnicodeError as error:
        raise _wrong_encoding(path, encoding) from error
    text = "".join(head)
    if text.count("\0") > len(text) / 4 and "\0" in head[0].strip("\0"):  # as in UTF-16
        raise _wrong_encoding(path, encoding)
    for number, line in enumerate(head, 1):
        if "\0" in line:
            raise _nul_byte(path, number)
    return head


def _body(path: Path, encoding: str, layout: _Layout) -> tuple[pa.Table, Array]:
    """The rows below the header as text, and the line of each."""
    blank_lines: list[int] = []
    ragged: list[arrow_csv.InvalidRow] = []

    def on_ragged(row: arrow_csv.InvalidRow) -> str:
        if row.text.replace(layout.delimiter, "").strip():
            ragged.append(row)
            return "error"
        blank_lines.append(row.number)
        return "skip"

    keys = [str(position) for position in range(len(layout.header))]
    reading = arrow_csv.ReadOptions(
        column_names=keys,
        skip_rows=layout.header_line,
        encoding=encoding,
        use_threads=False,  # only on one thread does the reader know the number of a ragged line
        block_size=_BLOCK_BYTES,
    )
    parsing = arrow_csv.ParseOptions(
        delimiter=layout.delimiter,
        newlines_in_values=True,
        ignore_empty_lines=False,
        invalid_row_handler=on_ragged,
    )
    as_text = arrow_csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string()))
    try:
        table = arrow_csv.read_csv(_opened(path), reading, parsing, as_text)
    except (UnicodeError, pa.ArrowInvalid) as error:
        if ragged and "\0" in ragged[0].text:
            raise _nul_byte(path, ragged[0].number) from error
        if ragged:
            raise _ragged_line(ragged[0], layout, path) from error
        if isinstance(error, UnicodeError) or "invalid UTF8" in str(error):
            raise _wrong_encoding(path, encoding) from error
        raise

    first_line = layout.header_line + 1
    lines = first_line + np.arange(len(table) + len(blank_lines))
    lines = np.delete(lines, np.array(blank_lines, dtype=int) - first_line)
    for column in table.columns:
        damaged = pc.match_substring(column, "\0")
        if spelling.some(damaged):
            raise _nul_byte(path, lines[mask(damaged)][0])
    return table, lines


def _nul_byte(path: Path, line: int) -> InputError:
    return InputError(
        f"Line {line} of {path} holds a NUL byte, which no text has. The file is damaged, or is "
        "of another kind: export it again, as CSV or Parquet."
    )


def _wrong_encoding(path: Path, encoding: str) -> InputError:
    return InputError(
        f"{path} is not {encoding} text. Save it as UTF-8, or name its encoding, such as "
        'encoding="cp1252" (--encoding cp1252) or "utf-16".'
    )


def _ragged_line(row: arrow_csv.InvalidRow, layout: _Layout, path: Path) -> InputError:
    return InputError(
        f"Line {row.number} of {path} has {row.actual_columns} fields, but the header on line "
        f"{layout.header_line} has {row.expected_columns}: {listing([row.text])}. Remove notes "
        f"and totals, close any open quote, and quote values that hold {layout.delimiter!r}."
    )


def _looks_like_several_rows(table: pa.Table, delimiter: str) -> Array:
    """Whether each row has a quoted cell that holds a line break and a whole row's delimiters."""
    rows = np.zeros(len(table), bool)
    if table.num_columns == 1:
        return rows
    for column in table.columns:
        broken = pc.or_(pc.match_substring(column, "\n"), pc.match_substring(column, "\r"))
        if spelling.some(broken):
            n_delimiters = pc.count_substring(column, delimiter).to_numpy()
            rows |= mask(broken) & (n_delimiters >= table.num_columns - 1)
    return rows


def _judge_quotes(text: Iterable[str], delimiter: str, where: str) -> None:
    """A stray quote takes in the rows after it. Sound quoting may look the same, so it warns."""
    fix = 'Close it, or quote the whole cell and double the quotes within: "5"" tv".'
    try:
        for _ in csv.reader(text, delimiter=delimiter, strict=True):
            pass
    except csv.Error:
        raise InputError(f"{where} opens a quote that takes in the lines after it. {fix}") from None
    warn(f"{where} has a quoted cell of several lines. If those are rows, a quote is stray. {fix}")


def _layout(head: list[str], wanted: Sequence[str], path: Path) -> _Layout:
    """That of the delimiter which the first line states, or else of the one that fits best."""
    if not any(line.strip() for line in head):
        raise InputError(f"{path} is empty. It needs a header and a row for each person.")
    stated = re.fullmatch(r'"?sep=(.)"?\s*', head[0], re.IGNORECASE)
    delimiters = _DELIMITERS
    if stated:
        delimiters = stated[1]
        head = ["\n", *head[1:]]
    candidates = [_layout_under(delimiter, head, wanted) for delimiter in delimiters]
    fit, layout = max(candidates, key=lambda candidate: candidate[0])
    require_header(fit.n_names_found, len(head), wanted, path)
    return layout


def _layout_under(delimiter: str, head: list[str], wanted: Sequence[str]) -> tuple[_Fit, _Layout]:
    reader = csv.reader(head, delimiter=delimiter, skipinitialspace=True)
    rows = []
    last_lines = []
    for row in reader:
        rows.append(row)
        last_lines.append(reader.line_num)
    n_found, position = find_header(rows, wanted)
    header = rows[position]
    fit = _Fit(
        n_names_found=n_found,
        splits_header=len(header) > 1,
        n_rows_alike=sum(len(row) == len(header) for row in rows[position:]),
        earliness=-position,
    )
    return fit, _Layout(delimiter, header, last_lines[position])
