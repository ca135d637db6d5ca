"""The groups of `by=`: a column's own values if it has few, otherwise its quartiles."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from latelift.cohort import Cohort
from latelift.errors import InputError, listing
from latelift.tables import values
from latelift.types import Array

MOST_VALUES = 12  # a number with more is cut into quartiles
MOST_GROUPS, MOST_CROSSED = 1_000, 5
MISSING = "(missing)"


@dataclass(frozen=True, eq=False)
class Groups:
    """`labels` ends with one for missing values. With `cuts`, the others are ranges of a number."""

    column: Hashable
    labels: Sequence[Any]
    cuts: Array | None = None

    @staticmethod
    def of(cohort: Cohort, column: Hashable) -> "Groups":
        roles = cohort.roles
        allowed = [*roles.features, *roles.keep, *[roles.cluster] * cohort.clustered]
        if not isinstance(column, Hashable) or column not in allowed:
            raise InputError(
                f"by must be one feature or kept column ({listing(allowed, 30) or 'there are none'}"
                f"), not {column!r}. Name other columns in keep."
            )
        levels = set().union(*cohort.tables.gather(lambda table: _levels(table[column])))
        numeric = all(isinstance(level, int | float) for level in levels)
        named = column == roles.cluster or column in roles.categorical
        if numeric and not named and len(levels) > MOST_VALUES:
            return _quartiles(cohort, column)
        if len(levels) > MOST_GROUPS:
            raise InputError(f"Column {column!r} has more than {MOST_GROUPS:,} values to group by.")
        return Groups(column, [*sorted(levels, key=None if numeric else str), MISSING])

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
    def labels(self) -> list[tuple[Any, ...]]:
        places = np.unravel_index(self.cells, [len(groups.labels) for groups in self.each])
        columns = ([g.labels[k] for k in own] for g, own in zip(self.each, places, strict=True))
        return list(zip(*columns, strict=True))

    def cell(self, table: pd.DataFrame) -> Array:
        numbers = tuple(groups.numbers(table) for groups in self.each)
        return np.ravel_multi_index(numbers, [len(groups.labels) for groups in self.each])

    def numbers(self, table: pd.DataFrame) -> Array:
        return np.searchsorted(self.cells, self.cell(table))


def groups_of(cohort: Cohort, by: Any) -> Groups | Crossed:
    """A list of columns is crossed."""
    if not isinstance(by, list):
        return Groups.of(cohort, by)
    if not 0 < len(by) == len(set(map(repr, by))) <= MOST_CROSSED:
        raise InputError(f"by must list from 1 to {MOST_CROSSED} different columns, not {by!r}.")
    draft = Crossed([Groups.of(cohort, column) for column in by], np.zeros(0, int))
    cells = np.unique(np.concatenate(cohort.tables.gather(lambda t: np.unique(draft.cell(t)))))
    if len(cells) > MOST_GROUPS:
        raise InputError(f"{listing(by)} make {len(cells):,} groups. The limit is {MOST_GROUPS:,}.")
    return Crossed(draft.each, cells)


def _levels(column: pd.Series) -> list[Any]:
    found = values.labels(column).cat.remove_unused_categories()
    return found.cat.categories[: MOST_GROUPS + 1].tolist()


def _quartiles(cohort: Cohort, column: Hashable) -> Groups:
    """From every row of a small cohort, and from rows picked by their hash in a large one."""
    step = np.uint64(len(cohort) // 100_000 + 1)
    picked = cohort.parts.zip(cohort.tables).gather(
        lambda piece: values.numbers(piece[1][column])[piece[0].key % step == 0]
    )
    cuts = np.unique(np.nanquantile(np.concatenate(picked), [0.25, 0.5, 0.75], method="lower"))
    middle = [f"{low:.6g} to {high:.6g}" for low, high in pairwise(cuts)]
    return Groups(column, [f"up to {cuts[0]:.6g}", *middle, f"over {cuts[-1]:.6g}", MISSING], cuts)
