"""Excel and OpenDocument workbooks."""

import re
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias
from xml.etree import ElementTree

import pandas as pd
import pyarrow as pa

from latelift.errors import InputError, listing, warn
from latelift.tables.cells import spelled
from latelift.tables.columns import typed_frame
from latelift.tables.headers import column_names, find_header, is_wanted, require_header

Rows: TypeAlias = Sequence[Sequence[object]]

# An error, or a formula whose result was never stored. Calamine gives both as empty cells.
_UNKNOWN = re.compile(
    rb'<c (?=[^>]*\br="([A-Z]+)(\d+)")(?:[^>]*\bt="e"'
    rb'|(?![^>]*\bt="str")[^>]*>\s*<f\b[^>]*?(?:/>|>[^<]*</f>)\s*(?:<v ?/>|<v></v>)?\s*</c>)'
)
_FORMULA = re.compile(
    rb'<c (?=[^>]*\br="([A-Z]+)(\d+)")[^>]*>\s*<f\b[^>]*?(?:/>|>[^<]*</f>)\s*<v>([^<]*)</v>'
)


class _Cell(NamedTuple):
    """A cell's address, such as B and 7."""

    letters: str
    row: int

    @property
    def column(self) -> int:
        """Counted from 0."""
        number = 0
        for letter in self.letters:
            number = 26 * number + ord(letter) - ord("A") + 1
        return number - 1


def read_workbook(
    path: Path, wanted: Sequence[str], sheet: str | None, decimal: str | None
) -> pd.DataFrame:
    sheets = _sheets(path, sheet)
    sheet, header_row = _find_table(sheets, wanted, path)
    header, *rows = sheets[sheet][header_row - 1 :]
    names = column_names(header, f"Row {header_row} of {path}", wanted)
    cells = {position: [row[position] for row in rows] for position in names}
    unknown = [cell for cell in _unknown_cells(path, sheet) if cell.row > header_row]
    for cell in unknown:
        if cell.column in cells and cell.row <= header_row + len(rows):
            cells[cell.column][cell.row - header_row - 1] = ""
    used = {position for position, name in names.items() if is_wanted(name, wanted)}
    _warn_of_unknown_cells(path, [cell for cell in unknown if cell.column in used])
    columns = {name: _sheet_column(cells[position], decimal) for position, name in names.items()}
    index = pd.RangeIndex(header_row + 1, header_row + 1 + len(rows), name="row")
    return typed_frame(columns, index, wanted, decimal, ".")


def _sheets(path: Path, sheet: str | None) -> dict[str, Rows]:
    """The cells of `sheet`, or of every sheet."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as book:
            if sheet is not None and sheet not in book.sheet_names:
                raise InputError(
                    f"{path} has no sheet {sheet!r}. Its sheets are {listing(book.sheet_names)}."
                )
            names = book.sheet_names if sheet is None else [sheet]
            sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
            return {each.name: each.to_python(skip_empty_area=False) for each in sheets}
    except CalamineError as error:
        raise InputError(f"Cannot read {path} as a workbook: {error}. Save it again.") from error


def _find_table(sheets: dict[str, Rows], wanted: Sequence[str], path: Path) -> tuple[str, int]:
    """The sheet with most of the wanted names, and the number of its header's row, from 1."""
    headers = {name: find_header(rows, wanted) for name, rows in sheets.items() if rows}
    if not headers:
        raise InputError(f"{path} is empty. It needs a header and a row for each person.")
    most = max(header.n_found for header in headers.values())
    longest = max(map(len, sheets.values()))
    require_header(most, longest, wanted, path)
    best = [name for name, header in headers.items() if header.n_found == most]
    if len(best) > 1:
        raise InputError(
            f"The table could be on any of the sheets {listing(best)} of {path}. "
            f"Choose one with sheet={best[0]!r} (--sheet)."
        )
    return best[0], headers[best[0]].position + 1


def _sheet_column(cells: Sequence[object], decimal: str | None) -> pa.Array:
    """Numbers if the sheet stores them so throughout; otherwise text, as in a CSV file."""
    if all(type(cell) in (int, float) or cell == "" for cell in cells):
        return pa.array([None if cell == "" else cell for cell in cells], pa.float64())
    text = [
        spelled(cell).replace(".", decimal or ".") if isinstance(cell, float) else str(cell)
        for cell in cells
    ]
    return pa.array(text, pa.string())


def _unknown_cells(path: Path, sheet: str) -> list[_Cell]:
    """Of an xlsx file: errors, and formulas that were never calculated.

    A library that writes formulas stores 0 for each, and asks for them to be calculated on opening.
    """
    if path.suffix.lower() not in (".xlsx", ".xlsm"):
        return []
    xml, is_stale = _sheet_xml(path, sheet)
    found = _UNKNOWN.findall(xml)
    formulas = _FORMULA.findall(xml) if is_stale else []
    calculated = {letters for letters, _, stored in formulas if stored != b"0"}
    found += [(letters, row) for letters, row, _ in formulas if letters not in calculated]
    return [_Cell(letters.decode(), int(row)) for letters, row in found]


def _warn_of_unknown_cells(path: Path, cells: Sequence[_Cell]) -> None:
    unknown = [f"{cell.letters}{cell.row}" for cell in cells]
    if unknown:
        warn(
            f"{path} has errors, or formulas with no stored value, in {len(unknown):,} of its "
            f"cells: {listing(unknown)}. They count as empty, and an empty response is no "
            "response. Correct them, and save the workbook from a spreadsheet."
        )


def _sheet_xml(path: Path, sheet: str) -> tuple[bytes, bool]:
    """A sheet's file, and whether the workbook asks to be calculated when it is opened.

    A sheet's entry in the workbook has the id of a link, whose target is that file.
    """
    with zipfile.ZipFile(path) as book:
        workbook = ElementTree.fromstring(book.read("xl/workbook.xml"))
        links = ElementTree.fromstring(book.read("xl/_rels/workbook.xml.rels"))
        entry = next(item for item in workbook.iterfind(".//{*}sheet") if item.get("name") == sheet)
        link_id = next(value for name, value in entry.attrib.items() if name.endswith("}id"))
        target = next(link.attrib["Target"] for link in links if link.get("Id") == link_id)
        member = target.removeprefix("/") if target.startswith("/") else f"xl/{target}"
        is_stale = workbook.find(".//{*}calcPr[@fullCalcOnLoad='1']") is not None
        return book.read(member), is_stale
