"""Impossible rows: found piece by piece, then refused or left out together."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from latelift.errors import listing
from latelift.tables.cells import row_noun
from latelift.types import Array

SHOWN = 5


@dataclass(frozen=True)
class Fault:
    """One kind of impossible row: what is wrong, how many rows have it, and the first of them."""

    problem: str
    fix: str
    count: int
    rows: tuple[Any, ...]
    noun: str

    def __str__(self) -> str:
        rows = "1 row" if self.count == 1 else f"{self.count:,} rows"
        noun = self.noun if self.count == 1 else f"{self.noun}s"
        return f"{self.problem} in {rows} ({noun} {listing(self.rows, SHOWN)})."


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
        if earlier := total.get(fault.problem):
            rows = (earlier.rows + fault.rows)[: SHOWN + 1]
            fault = replace(fault, count=earlier.count + fault.count, rows=rows)
        total[fault.problem] = fault
    return list(total.values())
