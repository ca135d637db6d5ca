"""The mean, the spread and the shape of the effect on an outcome that is known at once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from latelift.arrays import Array
from latelift.cohort import Cohort
from latelift.cohort.rows import Rows
from latelift.errors import InputError
from latelift.modifiers.assignment import fit_assignment
from latelift.modifiers.basis import Basis
from latelift.modifiers.outcome_model import CrossFit, OutcomeModel, fit_outcome, in_own_arm
from latelift.modifiers.pseudo_outcomes import ArmScores, Aspect, Measure, aspects_of, log_odds
from latelift.modifiers.regression import entry_costs, fit_mean, fit_scale

_MEAN = Measure("mean", "difference in means", 0.45)
_RATE = Measure("mean", "difference in rates", 0.45, step=1.0)
_ODDS = Measure("mean", "log odds ratio", 0.45)
_SPREAD = Measure("spread", "log ratio of scales", 0.45)
_SHAPES = (
    Measure("shape", "difference in skew", 0.05),
    Measure("shape", "difference in peakedness", 0.05),
)
_PILED = 0.3  # the share of rows at one end of the range past which the spread follows the mean
_LUMPY = 0.15  # an arm's share of rows at one value past which residuals have no shape of their own


def plain_aspects(cohort: Cohort, basis: Basis, scale: str, seed: int) -> list[Aspect]:
    """Models are fitted on the cohort's sample; every row is then scored out of fold.

    An outcome that piles up at an end of its range, such as a flag or spending, has only a mean.
    One with many ties elsewhere has a mean and a spread.
    """
    rows = cohort.sample
    binary = not cohort.parts.sum(_count_non_binary)
    if scale == "odds" and not binary:
        raise InputError("scale='odds' needs an outcome of 0 and 1. Use scale='difference'.")
    means = _Means(fit_assignment(cohort, seed), fit_outcome(cohort, basis, binary, seed))
    ends = rows.time.min(), rows.time.max()
    if max(np.average(rows.time == end, weights=rows.weight) for end in ends) > _PILED:
        measures = [_ODDS if scale == "odds" else _RATE if binary else _MEAN]
        score = partial(_mean_scores, means=means, odds=scale == "odds")
    else:
        distribution = _Distribution.fit(cohort, means.outcome, seed)
        measures = [_MEAN, _SPREAD, *_SHAPES[: len(distribution.shapes)]]
        score = partial(_all_scores, means=means, distribution=distribution)
    return aspects_of(measures, cohort.parts.map(score), len(cohort.arms))


@dataclass(frozen=True)
class _Means:
    propensity: Callable[[Rows], Array]
    outcome: OutcomeModel


@dataclass(frozen=True)
class _Distribution:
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
    tempering: float  # how far the scale's scores move the propensity towards `shares`
    shapes: Sequence[CrossFit] = ()

    @staticmethod
    def fit(cohort: Cohort, outcome: OutcomeModel, seed: int) -> "_Distribution":
        rows = cohort.sample
        columns = outcome.basis.columns(rows.codes)
        costs = entry_costs(outcome.basis.order)
        mean = outcome(rows, columns)
        residual = rows.time - in_own_arm(mean, rows)
        usual = np.quantile(mean.mean(axis=1), [0.015, 0.985])
        usual += 0.1 * rows.time.std() * np.array([-1, 1])

        def per_arm(values: Array) -> Array:
            arms = [rows.arm == arm for arm in range(rows.arm.max() + 1)]
            return np.array([np.average(values[a], axis=0, weights=rows.weight[a]) for a in arms])

        tilt = per_arm(np.sign(residual))
        typical = per_arm(np.abs(residual))
        lumpy = any(_largest_tie(rows.time[rows.arm == a]) > _LUMPY for a in range(len(tilt)))
        # Tied outcomes leave residuals that are only the fitted mean's error; the floor hides them.
        floor = np.maximum(
            (0.3 if lumpy else 0.02) * typical, max(1e-3 * typical.max(), 1e-6 * rows.time.std())
        )
        size = _size(residual, tilt[rows.arm], floor[rows.arm])
        cap = 32.0 if lumpy else 4.0
        while True:
            scale = CrossFit.of(partial(fit_scale, costs=costs, cap=cap), rows, columns, size, seed)
            fitted = np.exp(in_own_arm(scale(rows, columns), rows)[:, 0])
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
        tempering = _tempering(cohort, size, fitted)
        unshaped = _Distribution(tilt, floor, cap, scale, pull, leaning, usual, shares, tempering)
        if lumpy:
            return unshaped
        statistics = unshaped.statistics(rows, residual, fitted)[:, 1:]
        learn = partial(fit_mean, costs=costs)
        shapes = [CrossFit.of(learn, rows, columns, values, seed) for values in statistics.T]
        return replace(unshaped, shapes=shapes)

    def statistics(self, rows: Rows, residual: Array, scale: Array) -> Array:
        """(n, 3): the score of the log scale, and the two shape statistics."""
        size = _size(residual, self.tilt[rows.arm], self.floor[rows.arm])
        spread = (np.minimum(size / scale, self.cap) - 1) / self.pull[rows.arm]
        standard = residual / scale
        nuisances = np.column_stack([np.clip(standard, -2 * self.cap, 2 * self.cap), spread])
        leaning = np.einsum("ijk,ik->ij", self.leaning[rows.arm], nuisances)
        return np.column_stack([spread, _shape_statistics(standard)[0] - leaning])


def _tempering(cohort: Cohort, size: Array, fitted: Array) -> float:
    """How much of the inverse weighting the scale's scores can do without.

    A feature can pass for a modifier of spread only by moving the scale in both arms. Where at
    most one arm's scale can be predicted at all, the regression adjusts for what is left, and the
    weights mostly add noise. They return in full as the cohort grows.
    """
    rows, predictable = cohort.sample, 0
    for arm in range(len(cohort.arms)):
        own = rows.arm == arm
        first, second = (np.log(x[own] / x[own].mean() + 0.1) for x in (size, fitted))
        products = (first - first.mean()) * (second - second.mean())
        predictable += products.sum() > 2 * np.sqrt(products @ products) + 1e-9
    return 0.0 if predictable > 1 else 1 / (1 + len(cohort) / (200 * len(cohort.features)))


def _size(residual: Array, tilt: Array, floor: Array) -> Array:
    """|residual|, tilted so that its mean does not move with a small error in the fitted mean."""
    return np.maximum(np.abs(residual) - tilt * residual, floor)


def _shape_statistics(standard: Array) -> tuple[Array, Array]:
    """An odd and an even bounded function of the standardised residual, and their derivatives."""
    odd, even = np.tanh(standard), np.exp(-(standard**2))
    return np.column_stack([-odd, even]), np.column_stack([odd**2 - 1, -2 * standard * even])


def _corrected(rows: Rows, predicted: Array, surprise: Array, propensity: Array) -> Array:
    """The doubly robust score: the prediction, plus the row's surprise in the arm that it got."""
    got = rows.arm[:, None] == np.arange(predicted.shape[1])
    return predicted + got * surprise[:, None] / propensity


def _mean_scores(rows: Rows, means: _Means, odds: bool) -> list[ArmScores]:
    propensity = means.propensity(rows)
    mean = means.outcome(rows, means.outcome.basis.columns(rows.codes))
    value = _corrected(rows, mean, rows.time - in_own_arm(mean, rows), propensity)
    return [log_odds(rows, value, mean, propensity) if odds else ArmScores(rows, value, propensity)]


def _all_scores(rows: Rows, means: _Means, distribution: _Distribution) -> list[ArmScores]:
    propensity = means.propensity(rows)
    columns = means.outcome.basis.columns(rows.codes)
    mean = means.outcome(rows, columns)
    residual = rows.time - in_own_arm(mean, rows)
    log_scale, slope = np.moveaxis(distribution.scale(rows, columns), -1, 0)
    spread, *shapes = distribution.statistics(rows, residual, np.exp(in_own_arm(log_scale, rows))).T
    level = mean.mean(axis=1, keepdims=True)
    trust = np.where(level == np.clip(level, *distribution.usual), 1, np.full(mean.shape, 0.1))
    tempered = propensity + distribution.tempering * (distribution.shares - propensity)
    scores = [
        ArmScores(rows, _corrected(rows, mean, residual, propensity), propensity),
        ArmScores(
            rows,
            _corrected(rows, log_scale, spread, tempered),
            tempered,
            focus=trust * (abs(slope) + 0.15),
            least_variance=0.2,
        ),
    ]
    for model, statistic in zip(distribution.shapes, shapes, strict=False):
        predicted = model(rows, columns)
        surprise = statistic - in_own_arm(predicted, rows)
        scores.append(
            ArmScores(
                rows, _corrected(rows, predicted, surprise, propensity), propensity, focus=trust
            )
        )
    return scores


def _count_non_binary(rows: Rows) -> int:
    return int(np.sum((rows.time != 0) & (rows.time != 1)))


def _largest_tie(values: Array) -> float:
    return float(np.unique(values, return_counts=True)[1].max() / max(len(values), 20))
