"""Which row of a file is its header, and what its columns are called."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any

from latelift.errors import InputError, listing
from latelift.tables.cells import spelled

HEADER_WITHIN = 100  # rows


def require_header(found: int, n_rows: int, wanted: Sequence[str], path: object) -> None:
    """Refuse a long file whose top has none of the names wanted."""
    if len(wanted) > 1 and not found and n_rows > HEADER_WITHIN:
        raise InputError(
            f"None of the columns {listing(wanted, 5)} is in the first {HEADER_WITHIN} rows of "
            f"{path}, where the header must be. Check their names, or remove the rows above it."
        )


def find_header(rows: Sequence[Sequence[Any]], wanted: Sequence[str]) -> tuple[int, int]:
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


def column_names(
    header: Sequence[object], where: object, wanted: Sequence[str] = ()
) -> dict[int, str]:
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
