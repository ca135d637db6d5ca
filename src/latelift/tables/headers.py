"""Which row of a file is its header, and what its columns are called."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from latelift.errors import InputError, listing
from latelift.tables.cells import spelled

HEADER_WITHIN = 100  # rows


class Header(NamedTuple):
    """How many wanted names a header holds, and its position among the rows."""

    n_found: int
    position: int


def is_wanted(name: str, wanted: Sequence[str]) -> bool:
    """Whether `name` is among the names or patterns. With none given, every column is wanted."""
    return not wanted or any(name == pattern or fnmatchcase(name, pattern) for pattern in wanted)


def require_header(n_found: int, n_rows: int, wanted: Sequence[str], path: object) -> None:
    """Refuse a long file whose top has none of the names wanted."""
    if len(wanted) > 1 and not n_found and n_rows > HEADER_WITHIN:
        raise InputError(
            f"None of the columns {listing(wanted, 5)} is in the first {HEADER_WITHIN} rows of "
            f"{path}, where the header must be. Check their names, or remove the rows above it."
        )


def find_header(rows: Sequence[Sequence[object]], wanted: Sequence[str]) -> Header:
    """The first row with most of the wanted names or, failing that, the first mostly full one."""
    patterns = [_name(name).casefold() for name in wanted if str(name).strip("*?")]
    filled_rows = [_filled_cells(row) for row in rows[:HEADER_WITHIN]]
    widest = max(map(len, filled_rows))
    ranks = []
    for cells in filled_rows:
        n_found = sum(_holds(cells, pattern) for pattern in patterns)
        mostly_full = len(cells) > widest / 2
        ranks.append((n_found, mostly_full))
    best = max(ranks)
    return Header(n_found=best[0], position=ranks.index(best))


def column_names(
    header: Sequence[object], where: object, wanted: Sequence[str] = ()
) -> dict[int, str]:
    """Each column's name by position. Unnamed ones, such as saved row numbers, are left out.

    A name that differs from a wanted one only in case takes its spelling, if no other does too.
    """
    names = {position: name for position, name in enumerate(map(_name, header)) if name}
    repeated = [name for name, count in Counter(names.values()).items() if count > 1]
    if repeated:
        raise InputError(
            f"{where} has more than one column called {listing(repeated)}. Give each its own name."
        )
    n_alike = Counter(name.casefold() for name in names.values())
    asked = {_name(name).casefold(): name for name in wanted}
    respelled = {folded: name for folded, name in asked.items() if n_alike[folded] == 1}
    return {position: respelled.get(name.casefold(), name) for position, name in names.items()}


def _name(cell: object) -> str:
    return unicodedata.normalize("NFC", spelled(cell)).strip()


def _filled_cells(row: Sequence[object]) -> list[str]:
    return [name.casefold() for name in map(_name, row) if name]


def _holds(cells: Sequence[str], pattern: str) -> bool:
    if pattern in cells:
        return True
    return "*" in pattern and any(fnmatchcase(cell, pattern) for cell in cells)
