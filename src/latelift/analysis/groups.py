"""The groups of `by=`: a column's own values if it has few, otherwise its quartiles."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from latelift.cohort import Cohort
from latelift.cohort.rows import Rows
from latelift.errors import InputError, listing
from latelift.tables import values
from latelift.types import Array

MOST_VALUES = 12  # a number with more is cut into quartiles
MOST_GROUPS = 1_000  # in one table
MOST_CROSSED = 5  # columns
ROWS_FOR_QUARTILES = 100_000  # at most, roughly
MISSING = "(missing)"  # the label of the group without a value


@dataclass(frozen=True, eq=False)
class Groups:
    """`labels` ends with one for missing values. With `cuts`, the others are ranges of a number."""

    column: Hashable
    labels: Sequence[Hashable]
    cuts: Array | None = None

    @staticmethod
    def of(cohort: Cohort, column: Hashable) -> "Groups":
        roles = cohort.roles
        allowed = [*roles.features, *roles.keep, *roles.strata]
        if cohort.clustered:
            allowed.append(roles.cluster)
        if not isinstance(column, Hashable) or column not in allowed:
            choices = listing(allowed, 30) or "there are none"
            raise InputError(
                f"by must be one feature or kept column ({choices}), not {column!r}. "
                "Name other columns in keep."
            )
        by_piece = cohort.tables.gather(lambda table: _levels(table[column]))
        levels = set().union(*by_piece)
        numeric = all(isinstance(level, int | float) for level in levels)
        named = column == roles.cluster or column in roles.categorical
        if numeric and not named and len(levels) > MOST_VALUES:
            return _quartiles(cohort, column)
        if len(levels) > MOST_GROUPS:
            raise InputError(f"Column {column!r} has more than {MOST_GROUPS:,} values to group by.")
        ordered = sorted(levels, key=None if numeric else str)
        return Groups(column, [*ordered, MISSING])

    def numbers(self, table: pd.DataFrame) -> Array:
        """Each row's position in `labels`."""
        missing = len(self.labels) - 1
        if self.cuts is not None:
            numbers = values.numbers(table[self.column])
            return np.where(np.isnan(numbers), missing, np.searchsorted(self.cuts, numbers))
        found = values.labels(table[self.column]).cat
        position = {label: number for number, label in enumerate(self.labels[:-1])}
        numbered = [position.get(level, missing) for level in found.categories.tolist()]
        return np.array([*numbered, missing])[found.codes.to_numpy()]


@dataclass(frozen=True, eq=False)
class Crossed:
    """The combinations of several columns' groups that occur. `cells` numbers them among all."""

    each: Sequence[Groups]
    cells: Array

    @property
    def labels(self) -> list[tuple[Hashable, ...]]:
        places = np.unravel_index(self.cells, _shape(self.each))
        columns = []
        for groups, numbers in zip(self.each, places, strict=True):
            columns.append([groups.labels[number] for number in numbers])
        return list(zip(*columns, strict=True))

    def numbers(self, table: pd.DataFrame) -> Array:
        """Each row's position in `labels`."""
        return np.searchsorted(self.cells, _cells(self.each, table))


def groups_of(cohort: Cohort, by: Hashable | list[Hashable]) -> Groups | Crossed:
    """A list of columns is crossed."""
    if not isinstance(by, list):
        return Groups.of(cohort, by)
    repeated = len({repr(column) for column in by}) < len(by)
    if repeated or not 1 <= len(by) <= MOST_CROSSED:
        raise InputError(f"by must list from 1 to {MOST_CROSSED} different columns, not {by!r}.")
    each = [Groups.of(cohort, column) for column in by]
    by_piece = cohort.tables.gather(lambda table: np.unique(_cells(each, table)))
    cells = np.unique(np.concatenate(by_piece))
    if len(cells) > MOST_GROUPS:
        raise InputError(f"{listing(by)} make {len(cells):,} groups. The limit is {MOST_GROUPS:,}.")
    return Crossed(each, cells)


def _shape(each: Sequence[Groups]) -> list[int]:
    return [len(groups.labels) for groups in each]


def _cells(each: Sequence[Groups], table: pd.DataFrame) -> Array:
    """Each row's number among all combinations of the groups."""
    numbers = tuple(groups.numbers(table) for groups in each)
    return np.ravel_multi_index(numbers, _shape(each))


def _levels(column: pd.Series) -> list[str | float]:
    """The column's distinct values, up to one more than is allowed."""
    found = values.labels(column).cat.remove_unused_categories()
    return found.cat.categories[: MOST_GROUPS + 1].tolist()


def _quartiles(cohort: Cohort, column: Hashable) -> Groups:
    """From every row of a small cohort, and from rows picked by their hash in a large one."""
    step = len(cohort) // ROWS_FOR_QUARTILES + 1

    def picked(piece: tuple[Rows, pd.DataFrame]) -> Array:
        rows, table = piece
        return values.numbers(table[column])[rows.one_in(step)]

    numbers = np.concatenate(cohort.parts.zip(cohort.tables).gather(picked))
    cuts = np.unique(np.nanquantile(numbers, [0.25, 0.5, 0.75], method="lower"))
    middle = [f"{low:.6g} to {high:.6g}" for low, high in pairwise(cuts)]
    labels = [f"up to {cuts[0]:.6g}", *middle, f"over {cuts[-1]:.6g}", MISSING]
    return Groups(column, labels, cuts)
