"""Excel and OpenDocument workbooks."""

import re
import zipfile
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import pandas as pd
import pyarrow as pa

from latelift.errors import InputError, listing, warn
from latelift.tables.cells import spelled
from latelift.tables.columns import typed_frame
from latelift.tables.headers import column_names, find_header, require_header

# An error, or a formula whose result was never stored. Calamine gives both as empty cells.
_UNKNOWN = re.compile(
    rb'<c (?=[^>]*\br="([A-Z]+)(\d+)")(?:[^>]*\bt="e"'
    rb'|(?![^>]*\bt="str")[^>]*>\s*<f\b[^>]*?(?:/>|>[^<]*</f>)\s*(?:<v ?/>|<v></v>)?\s*</c>)'
)


def read_workbook(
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
    headers = {name: find_header(rows, wanted) for name, rows in sheets.items() if rows}
    if not headers:
        raise InputError(f"{path} is empty. It needs a header and a row for each person.")
    most = max(found for found, _ in headers.values())
    require_header(most, max(map(len, sheets.values())), wanted, path)
    best = [name for name, (found, _) in headers.items() if found == most]
    if len(best) > 1:
        raise InputError(
            f"The table could be on any of the sheets {listing(best)} of {path}. "
            f"Choose one with sheet={best[0]!r} (--sheet)."
        )
    at = headers[best[0]][1]
    header, *rows = sheets[best[0]][at:]
    names = column_names(header, f"Row {at + 1} of {path}", wanted)
    columns = {name: _sheet_column([row[k] for row in rows], decimal) for k, name in names.items()}
    used = [
        k
        for k, name in names.items()
        if any(name == w or fnmatchcase(name, w) for w in wanted or "*")
    ]
    cells = _unknown_cells(path, best[0])
    if unknown := [f"{c}{row}" for c, row in cells if row > at + 1 and _position(c) in used]:
        warn(
            f"{path} has errors, or formulas with no stored value, in {len(unknown):,} of its "
            f"cells: {listing(unknown)}. They count as empty, and an empty response is no "
            "response. Correct them, and save the workbook from a spreadsheet."
        )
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


def _unknown_cells(path: Path, sheet: str) -> list[tuple[str, int]]:
    """The letters and row of each, in an xlsx file."""
    if path.suffix.lower() not in (".xlsx", ".xlsm"):
        return []
    with zipfile.ZipFile(path) as book:
        sheets, links = (
            ElementTree.fromstring(book.read(f"xl/{name}"))
            for name in ("workbook.xml", "_rels/workbook.xml.rels")
        )
        (own,) = (s.attrib for s in sheets.iterfind(".//{*}sheet") if s.get("name") == sheet)
        key = next(value for name, value in own.items() if name.endswith("}id"))
        target = next(link.attrib["Target"] for link in links if link.get("Id") == key)
        cells = _UNKNOWN.findall(book.read(target[1:] if target[0] == "/" else f"xl/{target}"))
    return [(letters.decode(), int(row)) for letters, row in cells]


def _position(letters: str) -> int:
    return sum((ord(letter) - 64) * 26**k for k, letter in enumerate(letters[::-1])) - 1
