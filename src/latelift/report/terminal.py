"""Paragraphs and tables for a terminal."""

import textwrap
from collections.abc import Mapping, Sequence

import pandas as pd

from latelift.figures import amount, day, printable
from latelift.report import tables

WIDTH = 96  # characters in a line of a paragraph


def table(rows: pd.DataFrame | Sequence[Mapping[str, object]]) -> str:
    """Aligned columns. Control characters in users' text are shown, not sent to the terminal."""
    frame = pd.DataFrame(rows)
    footnote = ""
    if isinstance(rows, list) and rows:
        frame = frame[tables.filled(rows)]
        footnote = tables.footnote(rows)
    columns = [_column(name, frame[name]) for name in frame]
    lines = ["  ".join(cells).rstrip() for cells in zip(*columns, strict=True)]
    text = "\n".join(f"  {line}" for line in lines)
    return f"{text}\n{paragraph(footnote, '  ')}" if footnote else text


def paragraph(text: str, first: str = "") -> str:
    indent = " " * len(first)
    return textwrap.fill(printable(text), WIDTH, initial_indent=first, subsequent_indent=indent)


def _column(name: object, values: pd.Series) -> list[str]:
    """The heading and the cells, all of one width."""
    cells = [printable(name), *(_cell(value) for value in values.tolist())]
    width = max(len(cell) for cell in cells)
    return [cell.ljust(width) for cell in cells]


def _cell(value: object) -> str:
    if pd.isna(value):
        return ""
    if isinstance(value, pd.Timestamp):
        return day(value)
    return amount(value) if isinstance(value, float) else printable(value)
