"""A confounder with many small levels, such as a site or a doctor.

Learners pool or shrink such levels, which leaves most of the confounding in place. So each level
has an effect of its own in both models behind an average, from its rows in the other folds.

In the propensity, that effect is shrunk as far as predicts best. In the outcome model that would
not do: a doubly robust mean errs by the product of the two models' errors, and where both are
shrunk, both miss the same part of each level. So there the shrunk effects are scaled up again,
until that product is 0 on average. With levels of one size, they are then fixed effects.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse
from scipy.optimize import minimize_scalar

from latelift.cohort import Cohort
from latelift.cohort.encoding import MOST_DENSE_FLAGS, Encoding
from latelift.cohort.rows import Rows
from latelift.inference.amendments import residuals, value_under
from latelift.inference.scores import Scores, ScoreTable, unchanged
from latelift.learners.folds import Folds
from latelift.types import Array

if TYPE_CHECKING:
    from latelift.inference.source import Nuisances

SMALL = 100  # people in a level: with more, what the learners shrink away is too little to matter
PRIOR_RANGE = (0.1, 1e4)  # in rows, of how far the propensity's effects are shrunk
OUTCOME_PRIOR = 5.0  # the same for the outcome's, where it bears on the variance alone
RIDGE = 10.0  # in rows for each column, on the slopes within levels
CLEARLY = 2.5  # standard errors

Chances = Callable[[Rows], Array]
"""Each row's chance of each arm, (n, n_arms), from a model that has not seen it."""


@dataclass(frozen=True, eq=False)
class SmallLevels:
    """Which levels are `small`, of the `feature` that has a `column` of `Rows.levels`."""

    feature: int
    column: int
    small: Array

    @staticmethod
    def of(cohort: Cohort) -> list["SmallLevels"]:
        """For each feature that has many."""
        found = []
        for column, number in enumerate(cohort.encoding.with_many_levels):
            feature = cohort.encoding.features[number]
            sizes = cohort.parts.sum(partial(_sizes, column, feature.n_levels + 1))
            pooled = np.arange(len(sizes)) > feature.n_levels - len(feature.pooled)
            small = pooled | (sizes < SMALL)
            if np.count_nonzero(small) > MOST_DENSE_FLAGS:
                found.append(SmallLevels(number, column, small))
        return found

    def of_rows(self, rows: Rows) -> Array:
        return rows.levels[:, self.column].astype(int)


def without_small_levels(features: Sequence[SmallLevels], rows: Rows) -> Rows:
    """The rows with those levels coded as missing, so that no learner fits them twice."""
    codes = rows.codes.copy() if features else rows.codes
    for each in features:
        codes[each.small[each.of_rows(rows)], each.feature] = 0
    return replace(rows, codes=codes)


@dataclass(frozen=True, eq=False)
class Factor:
    """One feature's levels. For each fold and level, the other folds have rows of some `size`, of
    whom so many were `observed` and `expected` in each arm."""

    levels: SmallLevels
    folds: Folds
    size: Array  # (n_folds, n_levels)
    observed: Array  # (n_folds, n_levels, n_arms)
    expected: Array
    prior: float = PRIOR_RANGE[1]

    def cells(self, rows: Rows) -> tuple[Array, Array]:
        return self.folds(rows), self.levels.of_rows(rows)

    def moved(self, rows: Rows, chances: Array) -> Array:
        """Each chance times its level's observed over expected (Clayton and Kaldor, 1987)."""
        cells = self.cells(rows)
        totals = self.observed.sum(axis=(0, 1))
        prior = self.prior * totals / totals.sum()
        moved = chances * (prior + self.observed[cells]) / (prior + self.expected[cells])
        return (moved / moved.sum(axis=1, keepdims=True)).astype(np.float32)

    def tuned(self, sample: Rows, chances: Array) -> "Factor":
        """With the prior under which held-out rows' arms are likeliest."""

        def loss(log_prior: float) -> float:
            moved = replace(self, prior=np.exp(log_prior)).moved(sample, chances)
            return -np.average(np.log(sample.in_own_arm(moved) + 1e-12), weights=sample.weight)

        best = minimize_scalar(loss, bounds=np.log(PRIOR_RANGE), options={"xatol": 0.02})
        return replace(self, prior=float(np.exp(best.x)))

    @property
    def unknown(self) -> Array:
        """(n_folds, n_levels): the variance of a level's true chance, over that of an arm."""
        return 1 / (self.size + self.prior + 1)

    @property
    def held_out(self) -> Array:
        """(n_folds, n_levels): the size in the fold itself."""
        return self.size.sum(axis=0) / (len(self.size) - 1) - self.size

    def gains(self) -> Array:
        """(n_folds, n_levels): from a level's summed residuals to its effect on the outcome.

        Of all that leave no bias, these add the least variance.
        """
        kept = self.size / (self.size + OUTCOME_PRIOR)
        missed = np.sum(self.held_out * self.unknown * (1 - kept))
        scope = np.sum(self.held_out * self.unknown**2 * kept)
        return (1 + self.unknown * missed / scope) / (self.size + OUTCOME_PRIOR)


def fit_factors(
    cohort: Cohort, features: Sequence[SmallLevels], folds: Folds, base: Chances
) -> list[Factor]:
    """Each feature's in turn, on the `base` chances as those before it have moved them."""
    if cohort.clustered and cohort.assigned_share == 1:  # a level may be a cluster, of all arms
        folds = replace(folds, by_row=True, units=folds.units[:0])
    factors: list[Factor] = []
    for levels in features:
        chances = partial(with_factors, tuple(factors), base)
        own = cohort.parts.sum(partial(_arm_sums, levels, folds, chances))
        observed, expected = np.split(_others(own).clip(0), 2, axis=-1)
        factor = Factor(levels, folds, observed.sum(axis=-1), observed, expected)
        if np.sum(factor.held_out * factor.size) > 1:  # some level lies in two folds
            factors.append(factor.tuned(cohort.sample, chances(cohort.sample)))
    return factors


def with_factors(factors: Sequence[Factor], base: Chances, rows: Rows) -> Array:
    chances = base(rows)
    for factor in factors:
        chances = factor.moved(rows, chances)
    return chances


@dataclass(frozen=True, eq=False)
class LevelEffects:
    """The amendment of the outcome model."""

    factors: Sequence[Factor]
    encoding: Encoding
    sample: "Nuisances"

    @property
    def inflation(self) -> float:
        """Two rows of a level each have the other's arm and outcome in their score."""
        shared = [np.average(each.unknown, weights=each.held_out.clip(0)) for each in self.factors]
        return float(1 + np.sum(shared))

    def fitted_to(self, table: ScoreTable) -> Callable[[Scores], Scores]:
        largest = max(self.factors, key=lambda factor: len(factor.levels.small))
        shift = _Shift.within(largest.levels, self.encoding, table.compute(self.sample))
        for factor in self.factors:
            own = table.map(partial(_residual_sums, factor, shift)).sum(unchanged)
            effects = _others(own) * factor.gains()[..., None]
            shift = replace(shift, effects=[*shift.effects, (factor, effects)])
        return shift.amended

    def matter(self, table: ScoreTable) -> bool:
        """Whether they move some effect by more than their noise (Hausman, 1978)."""
        shift = self.fitted_to(table)
        total, squares = table.map(partial(_moves, shift)).sum(unchanged)
        return bool(np.any(total**2 > CLEARLY**2 * squares))


@dataclass(frozen=True, eq=False)
class _Shift:
    """What is added to predictions: by arm, along the features, and for each fold and level."""

    encoding: Encoding
    by_arm: Array  # (n_estimands, n_arms)
    slopes: Array  # (n_columns, n_estimands)
    effects: Sequence[tuple[Factor, Array]] = ()

    @staticmethod
    def within(levels: SmallLevels, encoding: Encoding, sample: Scores) -> "_Shift":
        """The learner has credited arms and features with part of the levels' effects. Least
        squares within levels takes that back."""
        rows = sample.rows
        n_arms = sample.propensity.shape[1]
        dense = encoding.dense(rows.codes)
        left = residuals(sample)
        columns = np.hstack([np.eye(n_arms)[rows.arm], dense])
        level = levels.of_rows(rows)
        summing = _summing(level, len(levels.small), rows.weight)
        means = summing @ columns / np.maximum(summing.sum(axis=1), 1e-300)[:, None]
        centred = columns - means[level]
        weighted = centred.T * (rows.weight / rows.weight.mean())
        ridge = np.repeat([1e-3, RIDGE * dense.shape[1]], [n_arms, dense.shape[1]])
        found = np.linalg.solve(weighted @ centred + np.diag(ridge), weighted @ left)
        intercept = np.average(left - columns @ found, axis=0, weights=rows.weight)
        return _Shift(encoding, (found[:n_arms] + intercept).T, found[n_arms:])

    def of_rows(self, rows: Rows) -> Array:
        """(n, n_estimands, n_arms)."""
        common = self.encoding.dense(rows.codes) @ self.slopes
        for factor, effects in self.effects:
            common += effects[factor.cells(rows)]
        return common[..., None] + self.by_arm

    def amended(self, scores: Scores) -> Scores:
        return replace(scores, value=value_under(scores, self.of_rows(scores.rows)))


def _sizes(column: int, n_levels: int, rows: Rows) -> Array:
    return np.bincount(rows.levels[:, column], rows.count, n_levels)


def _summing(cell: Array, n_cells: int, weight: Array) -> sparse.csr_array:
    return sparse.csr_array((weight, (cell, np.arange(len(cell)))), shape=(n_cells, len(cell)))


def _by_cell(levels: SmallLevels, folds: Folds, rows: Rows, values: Array) -> Array:
    """(n_folds, n_levels, k): weighted sums of `values` (n, k)."""
    shape = (folds.count, len(levels.small))
    cell = np.ravel_multi_index((folds(rows), levels.of_rows(rows)), shape)
    return (_summing(cell, shape[0] * shape[1], rows.weight) @ values).reshape(*shape, -1)


def _others(by_fold: Array) -> Array:
    return by_fold.sum(axis=0) - by_fold


def _arm_sums(levels: SmallLevels, folds: Folds, chances: Chances, rows: Rows) -> Array:
    expected = chances(rows)
    received = rows.arm[:, None] == np.arange(expected.shape[1])
    return _by_cell(levels, folds, rows, np.hstack([received, expected]))


def _residual_sums(factor: Factor, shift: _Shift, scores: Scores) -> Array:
    rows = scores.rows
    left = residuals(scores) - rows.in_own_arm(shift.of_rows(rows).transpose(0, 2, 1))
    return _by_cell(factor.levels, factor.folds, rows, left)


def _moves(amend: Callable[[Scores], Scores], scores: Scores) -> tuple[Array, Array]:
    """For one estimand, by arm: the sum of the changes in rows' effects, and of their squares."""
    rows = scores.rows
    change = amend(scores).value - scores.value
    in_effect = change[:, 1:] - change[:, :1]
    return rows.weight @ in_effect, rows.squared_weight @ in_effect**2
