"""Whether 03/04/2026 has its day or its month first. Other dates must show it; it is no guess."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pandas as pd

from latelift.errors import InputError
from latelift.tables import date_spelling, spelling
from latelift.tables.cells import distinct_text
from latelift.tables.date_spelling import OPEN_ORDER, YEAR_FIRST, Cells

ORDER_OPTION = "dayfirst=True or dayfirst=False (--dayfirst or --monthfirst)"
_ENOUGH = 10  # distinct dates in each of two spellings, before a spreadsheet is suspected


class Proof(NamedTuple):
    """A date that can be read in one order only, and how a message names it."""

    dayfirst: bool
    example: str


class Doubt(NamedTuple):
    """The positions of dates that may not mean what they seem to, and what to tell the user."""

    positions: pd.Index
    problem: str
    fix: str


def day_order(columns: Sequence[pd.Series]) -> bool | None:
    """True if some date shows that the day comes first, False if the month does, else None."""
    return settled_order(order_proofs(columns))


def order_proofs(columns: Sequence[pd.Series]) -> list[Proof]:
    """The first proof of each order in each column."""
    proofs = []
    for column in columns:
        if column.dtype.kind not in "OU":
            continue
        _, text = distinct_text(column)
        candidates = text.filter(spelling.matches(text, r"^\D*\d\d?[-/.]"))
        plain = date_spelling.plain(candidates)
        for dayfirst in (True, False):
            proving = candidates.filter(date_spelling.proves_order(plain, dayfirst))
            if len(proving):
                proofs.append(Proof(dayfirst, f"{proving[0].as_py()!r} in {column.name!r}"))
    return proofs


def settled_order(proofs: Sequence[Proof]) -> bool | None:
    """The order that all `proofs` show, or None if there are none."""
    examples = {proof.dayfirst: proof.example for proof in proofs}
    if len(examples) == 2:
        raise InputError(
            f"The dates are not all in one order: {examples[True]} has the day first, and "
            f"{examples[False]} the month. Write them all one way, best as 2026-03-31."
        )
    return next(iter(examples), None)


def doubts(cells: Cells, dayfirst: bool | None) -> Iterator[Doubt]:
    """The reasons not to trust the order of these dates, the plainest first."""
    written = date_spelling.fields(cells, OPEN_ORDER)
    first = written["day"]
    second = written["month"]
    last = written["year"]

    either_way = (first != second) & (first <= 12) & (second <= 12)
    if dayfirst is None and either_way.any():
        yield Doubt(
            written.index[either_way],
            "where either the day or the month could come first",
            f"Say which with {ORDER_OPTION}.",
        )

    # 26-03-01, 26-03-02, ... could be the 26th of March in many years, but hardly is.
    could_start_with_year = last.max() <= 31 and second.max() <= 12 < first.min()
    if could_start_with_year and last.nunique() > first.nunique():
        yield Doubt(
            written.index,
            "where the year could come first or last",
            "Write years with four digits.",
        )

    # A spreadsheet set to the other order turns the dates that it can, and leaves the rest as text.
    day = first if dayfirst else second
    if len(written) >= _ENOUGH and day.min() > 12:
        turned = date_spelling.fields(cells, YEAR_FIRST)
        if len(turned) >= _ENOUGH and turned["day"].max() <= 12:
            yield Doubt(
                turned.index,
                "whose day and month a spreadsheet seems to have swapped, as only the dates past "
                "the 12th of a month are spelled another way",
                "Export the dates again from their source.",
            )
