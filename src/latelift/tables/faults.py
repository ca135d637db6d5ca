"""Impossible rows: found piece by piece, then refused or left out together."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from latelift.errors import listing
from latelift.tables.cells import row_noun
from latelift.types import Array

SHOWN = 5  # rows that a message names; one more is kept, to tell that there are others


@dataclass(frozen=True)
class Fault:
    """One kind of impossible row: what is wrong, how many rows have it, and the first of them."""

    problem: str
    fix: str
    count: int
    rows: tuple[Hashable, ...]
    noun: str

    def __str__(self) -> str:
        rows = "1 row" if self.count == 1 else f"{self.count:,} rows"
        noun = self.noun if self.count == 1 else f"{self.noun}s"
        return f"{self.problem} in {rows} ({noun} {listing(self.rows, SHOWN)})."

    def joined(self, later: "Fault") -> "Fault":
        """This fault together with the same one in a later piece."""
        rows = (self.rows + later.rows)[: SHOWN + 1]
        return Fault(later.problem, later.fix, self.count + later.count, rows, later.noun)


class Inspection:
    """Collects the faults of one piece. A row counts under the first fault that it has."""

    def __init__(self, index: pd.Index) -> None:
        self.index = index
        self.bad = np.zeros(len(index), bool)
        self.faults: list[Fault] = []

    def flag(self, rows: Array, problem: str, fix: str) -> None:
        if not rows.any():
            return
        fresh = np.flatnonzero(rows & ~self.bad)
        if len(fresh):
            first = tuple(self.index[fresh[: SHOWN + 1]].tolist())
            self.faults.append(Fault(problem, fix, len(fresh), first, row_noun(self.index)))
            self.bad[fresh] = True


def merged(faults: Iterable[Fault]) -> list[Fault]:
    """One fault per problem, counted over all pieces."""
    total: dict[str, Fault] = {}
    for fault in faults:
        earlier = total.get(fault.problem)
        total[fault.problem] = fault if earlier is None else earlier.joined(fault)
    return list(total.values())
