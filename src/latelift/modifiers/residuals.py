"""Cross-fitted models of a plain outcome's scale and shape, once its mean is taken out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from latelift.cohort.rows import Rows
from latelift.inference.source import ScoreSource
from latelift.learners.folds import CrossFit
from latelift.modifiers.basis import Basis
from latelift.modifiers.regression import entry_costs, fit_mean, fit_scale
from latelift.types import Array

_LUMPY = 0.15  # an arm's share of rows at one value past which residuals have no shape of their own


@dataclass(frozen=True)
class Residuals:
    """What is left of the outcome after its mean: a scale, and the standardised residual's shape.

    Each statistic sheds its regression on the residual and on the scale's score, with the
    coefficients that make it insensitive to small errors in the fitted mean and scale.
    """

    tilt: Array  # (n_arms,) the mean sign of the residual
    floor: Array  # (n_arms,) the least size of a residual
    cap: float
    scale: CrossFit
    pull: Array  # (n_arms,) how fast the capped score answers to a change of log scale
    leaning: Array  # (n_arms, 2, 2): each shape statistic's coefficients on those two
    usual: Array  # the range of the fitted mean, past which residuals hold much of its error
    shares: Array  # (n_arms,) of the cohort
    shared: bool  # whether the features predict the scale in more than one arm
    variance: Array  # (n_arms,) of the standardised residual
    typical: float  # the median fitted variance
    tempering: float  # how far the scale's scores move the propensity towards `shares`
    shapes: Sequence[CrossFit] = ()

    @staticmethod
    def fit(source: ScoreSource, mean: Array, basis: Basis) -> "Residuals":
        """`mean` (n, n_arms) is the outcome model's, on the cohort's sample."""
        cohort, folds, rows = source.cohort, source.fits.folds, source.cohort.sample
        columns, costs = basis.columns(rows.codes), entry_costs(basis.order)
        residual = rows.outcome.value - rows.in_own_arm(mean)
        fold, n_arms = folds(rows), len(cohort.arms)

        def cross_fit(fit: Callable[..., Any], target: Array) -> CrossFit[Any]:
            def model(left_out: int, arm: int) -> Any:
                used = members = (rows.arm == arm) & (rows.weight > 0)
                if np.sum(members & (fold != left_out)) >= 3:  # or the arm is all in this fold
                    used = members & (fold != left_out)
                return fit(columns[used], target[used], rows.weight[used], costs)

            return CrossFit.of(folds, lambda k: [model(k, arm) for arm in range(n_arms)])

        usual = np.quantile(mean.mean(axis=1), [0.015, 0.985])
        usual += 0.1 * rows.outcome.value.std() * np.array([-1, 1])

        def per_arm(values: Array) -> Array:
            arms = [rows.arm == arm for arm in range(rows.arm.max() + 1)]
            return np.array([np.average(values[a], axis=0, weights=rows.weight[a]) for a in arms])

        tilt = per_arm(np.sign(residual))
        typical = per_arm(np.abs(residual))
        lumpy = any(
            _largest_tie(rows.outcome.value[rows.arm == a]) > _LUMPY for a in range(len(tilt))
        )
        # Tied outcomes leave residuals that are only the fitted mean's error; the floor hides them.
        floor = np.maximum(
            (0.3 if lumpy else 0.02) * typical,
            max(1e-3 * typical.max(), 1e-6 * rows.outcome.value.std()),
        )
        size = _size(residual, tilt[rows.arm], floor[rows.arm])
        cap = 32.0 if lumpy else 4.0
        while True:
            scale = cross_fit(partial(fit_scale, cap=cap), size)
            fitted = np.exp(rows.in_own_arm(by_arm(scale, rows, columns))[:, 0])
            ratio = size / fitted
            pull = per_arm(np.where(ratio < cap, ratio, 0))
            # Where the scale lies in a few large outcomes, as with spending, the cap must rise.
            if pull.min() > 0.5 or cap > len(rows):
                break
            cap *= 8
        pull = np.maximum(pull, 0.5)
        standard = residual / fitted
        slopes = _shape_statistics(standard)[1]
        leaning = np.stack([per_arm(slopes), per_arm(slopes * standard[:, None])], axis=-1)
        shares = np.bincount(rows.arm, rows.weight) / rows.weight.sum()
        shared = (
            sum(_predicts(fitted[rows.arm == a], size[rows.arm == a]) for a in range(len(tilt))) > 1
        )
        variance = np.maximum(per_arm(np.minimum(standard**2, (2 * cap) ** 2)), 1)
        # A feature can pass for a modifier of spread only by moving the scale in both arms. Where
        # none does, regression adjusts for what is left, and inverse weights mostly add noise.
        # They return in full as the cohort grows.
        tempering = 0.0 if shared else 1 / (1 + len(cohort) / (200 * len(cohort.features)))
        unshaped = Residuals(
            tilt,
            floor,
            cap,
            scale,
            pull,
            leaning,
            usual,
            shares,
            shared,
            variance,
            float(np.median(fitted**2)),
            tempering,
        )
        if lumpy:
            return unshaped
        statistics = unshaped.statistics(rows, residual, fitted)[:, 1:]
        return replace(unshaped, shapes=[cross_fit(fit_mean, values) for values in statistics.T])

    def statistics(self, rows: Rows, residual: Array, scale: Array) -> Array:
        """(n, 3): the score of the log scale, and the two shape statistics."""
        size = _size(residual, self.tilt[rows.arm], self.floor[rows.arm])
        spread = (np.minimum(size / scale, self.cap) - 1) / self.pull[rows.arm]
        standard = residual / scale
        nuisances = np.column_stack([np.clip(standard, -2 * self.cap, 2 * self.cap), spread])
        leaning = np.einsum("ijk,ik->ij", self.leaning[rows.arm], nuisances)
        return np.column_stack([spread, _shape_statistics(standard)[0] - leaning])


def by_arm(fits: CrossFit[Any], rows: Rows, columns: Array) -> Array:
    """(n, n_arms, ...): out of fold, from models that are lists with one function per arm."""
    return fits.predict(rows, lambda models, at: np.stack([f(columns[at]).T for f in models], -2)).T


def _predicts(fitted: Array, size: Array) -> bool:
    """Whether the out-of-fold scale goes with the residuals' sizes, by two standard errors."""
    first, second = (np.log(x / x.mean() + 0.1) for x in (size, fitted))
    products = (first - first.mean()) * (second - second.mean())
    return bool(products.sum() > 2 * np.sqrt(products @ products) + 1e-9)


def _size(residual: Array, tilt: Array, floor: Array) -> Array:
    """|residual|, tilted so that its mean does not move with a small error in the fitted mean."""
    return np.maximum(np.abs(residual) - tilt * residual, floor)


def _shape_statistics(standard: Array) -> tuple[Array, Array]:
    """An odd and an even bounded function of the standardised residual, and their derivatives."""
    odd, even = np.tanh(standard), np.exp(-(standard**2))
    return np.column_stack([-odd, even]), np.column_stack([odd**2 - 1, -2 * standard * even])


def _largest_tie(values: Array) -> float:
    return float(np.unique(values, return_counts=True)[1].max() / max(len(values), 20))
