"""A cohort's life tables, one per arm."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from latelift.arrays import Array
from latelift.cohort import Cohort
from latelift.cohort.rows import Rows
from latelift.parallel.parts import Parts
from latelift.response.life_table import Knots, LifeTable

T = TypeVar("T")


def knots_of(cohort: Cohort) -> Knots:
    longest = max(cohort.parts.gather(lambda rows: float(rows.time.max(initial=0))))
    return Knots.of(cohort.sample.time, longest, cohort.clock)


def life_tables(
    knots: Knots, n_arms: int, parts: Parts[T], weighted: Callable[[T], tuple[Rows, Array]]
) -> list[LifeTable]:
    """`weighted` gives each piece's rows and their weights. With one arm, all rows are pooled."""

    def count(piece: T) -> tuple[Array, Array]:
        rows, weight = weighted(piece)
        squares = np.bincount(rows.arm * (n_arms > 1), weight**2, n_arms)
        return knots.count(rows, weight, n_arms), squares

    return LifeTable.by_arm(knots, *parts.sum(count))


def plain_tables(cohort: Cohort, knots: Knots) -> list[LifeTable]:
    """Each arm as it stands, with sampling weights only. Doses share one table."""
    n_arms = 1 if cohort.arms.continuous else len(cohort.arms)
    return life_tables(knots, n_arms, cohort.parts, lambda rows: (rows, rows.weight))
