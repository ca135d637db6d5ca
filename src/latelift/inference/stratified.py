"""Arms that were drawn within strata (Bugni, Canay and Shaikh, 2018).

Each stratum then has its share of each arm, so what its rows have in common cannot move an effect.
The outcome model gains a fixed effect for each stratum, so that the variance leaves it out too.
A stratum with one arm then takes the effect that the others show.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse

from latelift.cohort import Cohort
from latelift.cohort.stratification import Stratification
from latelift.inference.amendments import residuals, value_under
from latelift.inference.scores import Scores, ScoreTable, unchanged
from latelift.types import Array

SMALL = 20  # rows in a stratum: with fewer, its effect takes in much of a group's own


@dataclass(frozen=True, eq=False)
class StratumEffects:
    """There are so many `draws` of an arm: rows, or whole clusters. With `only_incomplete`, strata
    that have every arm are left as they are."""

    strata: Stratification
    draws: float
    n_arms: int
    only_incomplete: bool = False

    @staticmethod
    def of(cohort: Cohort) -> "StratumEffects | None":
        if cohort.strata is None:
            return None
        draws = len(cohort) * cohort.assigned_share
        effects = StratumEffects(cohort.strata, draws, len(cohort.arms))
        return effects if effects.count > 1 and effects._residual_dof >= 1 else None

    @property
    def count(self) -> int:
        return len(self.strata.keys)

    @property
    def _residual_dof(self) -> float:
        return self.draws - self.count - self.n_arms + 1

    @property
    def inflation(self) -> float:
        fitted = 1.0 if self.only_incomplete else (self.draws - self.n_arms) / self._residual_dof
        return fitted / self.strata.compared

    @property
    def small(self) -> bool:
        return self.draws < SMALL * self.count

    def fitted_to(self, table: ScoreTable) -> Callable[[Scores], Scores]:
        """By least squares on the stratum and the arm."""
        sums = table.map(self._sums).sum(unchanged)
        weight = sums[..., 0]  # (n_strata, n_arms)
        totals = sums[..., 1:]  # (n_strata, n_arms, n_estimands)
        sizes = np.maximum(weight.sum(axis=1, keepdims=True), 1e-300)
        shares = weight / sizes
        gram = np.diag(weight.sum(axis=0)) - weight.T @ shares
        within = totals.sum(axis=0) - shares.T @ totals.sum(axis=1)
        by_arm = np.linalg.pinv(gram, 1e-10, hermitian=True) @ within
        by_stratum = totals.sum(axis=1) / sizes - shares @ by_arm
        amended = self.strata.incomplete | (not self.only_incomplete)
        return partial(_amended, amended, by_stratum, by_arm.T)

    def _sums(self, scores: Scores) -> Array:
        rows = scores.rows
        cell = rows.stratum.astype(int) * self.n_arms + rows.arm
        shape = (self.count * self.n_arms, len(rows))
        summing = sparse.csr_array((rows.weight, (cell, np.arange(len(rows)))), shape=shape)
        sums = summing @ np.column_stack([np.ones(len(rows)), residuals(scores)])
        return sums.reshape(self.count, self.n_arms, -1)


def _amended(amended: Array, by_stratum: Array, by_arm: Array, scores: Scores) -> Scores:
    stratum = scores.rows.stratum
    shift = (by_stratum[stratum, :, None] + by_arm) * amended[stratum, None, None]
    return replace(scores, value=value_under(scores, shift))
