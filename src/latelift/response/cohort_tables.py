"""A cohort's life tables, one per arm."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
from scipy.special import chdtrc

from latelift.cohort import Cohort
from latelift.cohort.rows import Rows
from latelift.parallel.parts import Parts
from latelift.response.life_table import Knots, LifeTable, share
from latelift.types import Array

T = TypeVar("T")


def knots_of(cohort: Cohort) -> Knots:
    longest = max(cohort.parts.gather(lambda rows: float(rows.time.max(initial=0))))
    rows = cohort.sample
    times = rows.time if rows.entered is None else np.append(rows.time, rows.entered)
    return Knots.of(times, longest, cohort.clock).before_spikes(rows.time[rows.event])


def life_tables(
    knots: Knots, count: int, parts: Parts[T], sorted_out: Callable[[T], tuple[Rows, Array, Array]]
) -> list[LifeTable]:
    """`sorted_out` gives each piece's rows, their weights, and the table that each belongs to."""

    def counted(piece: T) -> tuple[Array, Array, Array]:
        rows, weight, group = sorted_out(piece)
        squares = np.bincount(group, weight**2 / rows.count, count)
        entries = knots.entries(rows, weight, group, count)
        return knots.count(rows, weight, group, count), entries, squares

    return LifeTable.by_arm(knots, *parts.sum(counted))


def plain_tables(cohort: Cohort, knots: Knots) -> list[LifeTable]:
    """Each arm as it stands, with sampling weights only. Doses share one table."""
    count = 1 if cohort.arms.continuous else len(cohort.arms)
    return life_tables(
        knots, count, cohort.parts, lambda rows: (rows, rows.weight, rows.arm % count)
    )


def differ_in_follow_up(tables: Sequence[LifeTable]) -> float:
    """The p-value of a log-rank test of loss to follow-up, each table against the rest."""
    tables = [table.actual or table for table in tables]
    lost = np.array([table.lost for table in tables])  # (n_tables, n_knots)
    exposed = np.array([table.at_risk - table.responses for table in tables])
    all_lost = lost.sum(axis=0)
    all_exposed = exposed.sum(axis=0)
    hazard = share(all_lost, all_exposed)
    own_share = share(exposed, all_exposed)
    excess = (lost - exposed * hazard).sum(axis=1)
    variance = (all_lost * (1 - hazard) * own_share * (1 - own_share)).sum(axis=1)
    chi_squares = excess**2 / np.maximum(variance, 1.0)
    return float(len(tables) * chdtrc(1, chi_squares.max()))
