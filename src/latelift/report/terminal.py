"""Paragraphs and tables for a terminal."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from latelift.report import tables
from latelift.report.numbers import amount, day, printable

WIDTH = 96


def table(rows: pd.DataFrame | Sequence[Mapping[Any, Any]]) -> str:
    """Aligned columns. Control characters in users' text are shown, not sent to the terminal."""
    frame = pd.DataFrame(rows)
    if isinstance(rows, list) and rows:
        frame = frame[tables.filled(rows)]
    columns = [[printable(name), *map(_cell, frame[name].tolist())] for name in frame]
    padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns]
    return "\n".join("  " + "  ".join(line).rstrip() for line in zip(*padded, strict=True))


def paragraph(text: str, first: str = "") -> str:
    indent = " " * len(first)
    return textwrap.fill(printable(text), WIDTH, initial_indent=first, subsequent_indent=indent)


def _cell(value: Any) -> str:
    if pd.isna(value):
        return ""
    if isinstance(value, pd.Timestamp):
        return day(value)
    return amount(value) if isinstance(value, float) else printable(value)
