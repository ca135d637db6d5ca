"""CSV and TSV files."""

import csv
import io
import re
from collections import deque
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from latelift.errors import InputError, listing, warn
from latelift.tables.cells import mask
from latelift.tables.columns import typed_frame
from latelift.tables.headers import HEADER_WITHIN, column_names, find_header, require_header
from latelift.types import Array

_DELIMITERS = ",;\t|"


def read_delimited(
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
        names = column_names(header, f"Line {above} of {path}", wanted)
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
    if (line := _swallowing(table, lines, delimiter)) is not None:
        with io.TextIOWrapper(pa.input_stream(path, compression), encoding, newline="") as stream:
            _judge_quotes(islice(stream, above, None), delimiter, f"Line {line} of {path}")
    columns = {name: table[position] for position, name in names.items()}
    usual = "." if delimiter == "," else None
    return typed_frame(columns, pd.Index(lines, name="line"), wanted, decimal, usual)


def _swallowing(table: pa.Table, lines: Array, delimiter: str) -> int | None:
    """The first line with a quoted cell that holds a line break and a whole row's delimiters."""
    rows = np.zeros(len(table), bool)
    for column in table.columns:
        broken = pc.or_(pc.match_substring(column, "\n"), pc.match_substring(column, "\r"))
        if pc.any(broken).as_py():
            rows |= mask(broken) & (
                mask(pc.count_substring(column, delimiter)) >= table.shape[1] - 1
            )
    return int(lines[rows][0]) if table.shape[1] > 1 and rows.any() else None


def _judge_quotes(text: Iterable[str], delimiter: str, where: str) -> None:
    """A stray quote takes in the rows after it. Sound quoting may look the same, so it warns."""
    fix = 'Close it, or quote the whole cell and double the quotes within: "5"" tv".'
    try:
        deque(csv.reader(text, delimiter=delimiter, strict=True), 0)
    except csv.Error:
        raise InputError(f"{where} opens a quote that takes in the lines after it. {fix}") from None
    warn(f"{where} has a quoted cell of several lines. If those are rows, a quote is stray. {fix}")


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
        found, at = find_header(rows, wanted)
        alike = sum(len(row) == len(rows[at]) for row in rows[at:])
        layouts.append(((found, len(rows[at]) > 1, alike, -at), (delimiter, rows[at], ends[at])))
    rank, layout = max(layouts, key=lambda layout: layout[0])
    require_header(rank[0], len(head), wanted, path)
    return layout
