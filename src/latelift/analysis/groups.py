"""The groups of `by=`: a column's own values if it has few, otherwise its quartiles."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from latelift.arrays import Array
from latelift.cohort import Cohort
from latelift.errors import InputError, listing
from latelift.tables import values

MOST_VALUES = 12  # a number with more is cut into quartiles
MOST_GROUPS = 1_000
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
