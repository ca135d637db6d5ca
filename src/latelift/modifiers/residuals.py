"""Cross-fitted models of a plain outcome's scale and shape, once its mean is taken out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import numpy as np

from latelift.cohort.rows import Rows
from latelift.inference.source import ScoreSource
from latelift.learners.folds import CrossFit, Folds
from latelift.modifiers.basis import Basis
from latelift.modifiers.regression import Index, Scale, entry_costs, fit_mean, fit_scale
from latelift.types import Array

_LUMPY = 0.15  # an arm's share of rows at one value past which residuals have no shape of their own
_LEAST_PULL = 0.5  # below this, the cap on residuals' sizes hides too much of their scale

Model = TypeVar("Model", Index, Scale)


@dataclass(frozen=True)
class Residuals:
    """What is left of the outcome after its mean: a scale, and the standardised residual's shape.

    Each statistic sheds its regression on the residual and on the scale's score, with the
    coefficients that make it insensitive to small errors in the fitted mean and scale.
    """

    tilt: Array  # (n_arms,) the mean sign of the residual
    floor: Array  # (n_arms,) the least size of a residual
    cap: float
    scale: CrossFit[list[Scale]]
    pull: Array  # (n_arms,) how fast the capped score answers to a change of log scale
    leaning: Array  # (n_arms, 2, 2): each shape statistic's coefficients on those two
    usual: Array  # the range of the fitted mean, past which residuals hold much of its error
    shares: Array  # (n_arms,) of the cohort
    shared: bool  # whether the features predict the scale in more than one arm
    variance: Array  # (n_arms,) of the standardised residual
    typical: float  # the median fitted variance
    tempering: float  # how far the scale's scores move the propensity towards `shares`
    shapes: Sequence[CrossFit[list[Index]]] = ()

    @staticmethod
    def fit(source: ScoreSource, mean: Array, basis: Basis) -> "Residuals":
        """`mean` (n, n_arms) is the outcome model's, on the cohort's sample."""
        cohort = source.cohort
        rows = cohort.sample
        outcome = rows.outcome.value
        columns = basis.columns(rows.codes)
        regressions = _ArmRegressions(rows, source.folds, columns, entry_costs(basis.order))
        arms = _arm_masks(rows)

        residual = outcome - rows.in_own_arm(mean)
        lumpy = any(_largest_tie(outcome[arm]) > _LUMPY for arm in arms)
        tilt = _arm_means(rows, np.sign(residual))
        floor = _floor(rows, residual, lumpy)
        size = _size(residual, tilt[rows.arm], floor[rows.arm])
        scale = _capped_scale(regressions, size, cap=32.0 if lumpy else 4.0)
        standard = residual / scale.fitted

        _, slopes = _shape_statistics(standard)
        on_residual = _arm_means(rows, slopes)
        on_scale = _arm_means(rows, slopes * standard[:, None])
        capped_squares = np.minimum(standard**2, (2 * scale.cap) ** 2)
        margin = 0.1 * outcome.std() * np.array([-1, 1])

        # A feature can pass for a modifier of spread only by moving the scale in both arms. Where
        # none does, regression adjusts for what is left, and inverse weights mostly add noise.
        # They return in full as the cohort grows.
        shared = sum(_predicts(scale.fitted[arm], size[arm]) for arm in arms) > 1
        tempering = 0.0 if shared else 1 / (1 + len(cohort) / (200 * len(cohort.features)))
        unshaped = Residuals(
            tilt=tilt,
            floor=floor,
            cap=scale.cap,
            scale=scale.models,
            pull=scale.pull,
            leaning=np.stack([on_residual, on_scale], axis=-1),
            usual=np.quantile(mean.mean(axis=1), [0.015, 0.985]) + margin,
            shares=np.bincount(rows.arm, rows.weight) / rows.weight.sum(),
            shared=shared,
            variance=np.maximum(_arm_means(rows, capped_squares), 1),
            typical=float(np.median(scale.fitted**2)),
            tempering=tempering,
        )
        if lumpy:
            return unshaped
        statistics = unshaped.statistics(rows, residual, scale.fitted)[:, 1:]
        shapes = [regressions.cross_fit(fit_mean, statistic) for statistic in statistics.T]
        return replace(unshaped, shapes=shapes)

    def statistics(self, rows: Rows, residual: Array, scale: Array) -> Array:
        """(n, 3): the score of the log scale, and the two shape statistics."""
        size = _size(residual, self.tilt[rows.arm], self.floor[rows.arm])
        spread = (np.minimum(size / scale, self.cap) - 1) / self.pull[rows.arm]
        standard = residual / scale
        nuisances = np.column_stack([np.clip(standard, -2 * self.cap, 2 * self.cap), spread])
        leaning = np.einsum("ijk,ik->ij", self.leaning[rows.arm], nuisances)
        shapes, _ = _shape_statistics(standard)
        return np.column_stack([spread, shapes - leaning])


def by_arm(fits: CrossFit[list[Model]], rows: Rows, columns: Array) -> Array:
    """(n, n_arms, ...): out of fold, from models that are lists with one function per arm."""

    def predict(models: list[Model], at: Array) -> Array:
        return np.stack([model(columns[at]).T for model in models], axis=-2)

    return fits.predict(rows, predict).T


@dataclass(frozen=True)
class _ArmRegressions:
    """Sparse regressions on the basis `columns` of some rows, for each fold and arm."""

    rows: Rows
    folds: Folds
    columns: Array
    costs: Array

    def cross_fit(
        self, fit: Callable[[Array, Array, Array, Array], Model], target: Array
    ) -> CrossFit[list[Model]]:
        weight = self.rows.weight
        fold = self.folds(self.rows)

        def without(left_out: int) -> list[Model]:
            models = []
            for arm in _arm_masks(self.rows):
                members = arm & (weight > 0)
                used = members & (fold != left_out)
                if used.sum() < 3:  # the arm is nearly all in this fold
                    used = members
                models.append(fit(self.columns[used], target[used], weight[used], self.costs))
            return models

        return CrossFit.of(self.folds, without)


@dataclass(frozen=True)
class _CappedScale:
    models: CrossFit[list[Scale]]
    fitted: Array  # (n,) out of fold, in the arm received
    cap: float
    pull: Array  # (n_arms,)


def _capped_scale(regressions: _ArmRegressions, size: Array, cap: float) -> _CappedScale:
    """Where the scale lies in a few large outcomes, as with spending, the cap must rise."""
    rows = regressions.rows
    while True:
        models = regressions.cross_fit(partial(fit_scale, cap=cap), size)
        log_scale = rows.in_own_arm(by_arm(models, rows, regressions.columns))[:, 0]
        fitted = np.exp(log_scale)
        ratio = size / fitted
        pull = _arm_means(rows, np.where(ratio < cap, ratio, 0))
        if pull.min() > _LEAST_PULL or cap > len(rows):
            return _CappedScale(models, fitted, cap, np.maximum(pull, _LEAST_PULL))
        cap *= 8


def _floor(rows: Rows, residual: Array, lumpy: bool) -> Array:
    """Tied outcomes leave residuals that are only the fitted mean's error; the floor hides them."""
    typical = _arm_means(rows, np.abs(residual))
    above_zero = max(1e-3 * typical.max(), 1e-6 * rows.outcome.value.std())
    return np.maximum((0.3 if lumpy else 0.02) * typical, above_zero)


def _arm_masks(rows: Rows) -> list[Array]:
    return [rows.arm == arm for arm in range(rows.arm.max() + 1)]


def _arm_means(rows: Rows, values: Array) -> Array:
    """(n_arms, ...): the weighted mean of the rows' values in each arm."""
    means = [np.average(values[arm], axis=0, weights=rows.weight[arm]) for arm in _arm_masks(rows)]
    return np.array(means)


def _predicts(fitted: Array, size: Array) -> bool:
    """Whether the out-of-fold scale goes with the residuals' sizes, by two standard errors."""

    def centred_log(values: Array) -> Array:
        logs = np.log(values / values.mean() + 0.1)
        return logs - logs.mean()

    products = centred_log(size) * centred_log(fitted)
    return bool(products.sum() > 2 * np.sqrt(products @ products) + 1e-9)


def _size(residual: Array, tilt: Array, floor: Array) -> Array:
    """|residual|, tilted so that its mean does not move with a small error in the fitted mean."""
    return np.maximum(np.abs(residual) - tilt * residual, floor)


def _shape_statistics(standard: Array) -> tuple[Array, Array]:
    """An odd and an even bounded function of the standardised residual, and their derivatives."""
    odd = np.tanh(standard)
    even = np.exp(-(standard**2))
    return np.column_stack([-odd, even]), np.column_stack([odd**2 - 1, -2 * standard * even])


def _largest_tie(values: Array) -> float:
    _, counts = np.unique(values, return_counts=True)
    return float(counts.max() / max(len(values), 20))
