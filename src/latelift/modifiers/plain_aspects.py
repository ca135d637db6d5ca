"""The mean, the spread and the shape of the effect on an outcome that is known at once."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from latelift.arrays import Array
from latelift.cohort import Cohort
from latelift.cohort.rows import Rows
from latelift.errors import InputError
from latelift.modifiers.assignment import fit_assignment
from latelift.modifiers.basis import Basis
from latelift.modifiers.outcome_model import OutcomeModel, fit_outcome, in_own_arm
from latelift.modifiers.pseudo_outcomes import ArmScores, Aspect, Measure, aspects_of, log_odds
from latelift.modifiers.residuals import Residuals

_MEAN = Measure("mean", "difference in means", 0.45)
_RATE = Measure("mean", "difference in rates", 0.45, step=1.0)
_ODDS = Measure("mean", "log odds ratio", 0.45)
_SPREAD = Measure("spread", "log ratio of scales", 0.45)
# Noise that is added to both arms alike, such as the fitted mean's error, moves their ratio too.
_VARIANCE = Measure("spread", "difference in variances", 0.0)
_SHAPES = (
    Measure("shape", "difference in skew", 0.05),
    Measure("shape", "difference in peakedness", 0.05),
)
_PILED = 0.3  # the share of rows at one end of the range past which the spread follows the mean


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
    if binary or any(_piled(rows, end) for end in (rows.time.min(), rows.time.max())):
        measures = [_ODDS if scale == "odds" else _RATE if binary else _MEAN]
        score = partial(_mean_scores, means=means, odds=scale == "odds")
    else:
        residuals = Residuals.fit(cohort, means.outcome, seed)
        measures = [_MEAN, _SPREAD, *_SHAPES[: len(residuals.shapes)]]
        measures += [_VARIANCE] * residuals.shared
        score = partial(_all_scores, means=means, residuals=residuals)
    return aspects_of(measures, cohort.parts.map(score), len(cohort.arms))


@dataclass(frozen=True)
class _Means:
    propensity: Callable[[Rows], Array]
    outcome: OutcomeModel


def _corrected(rows: Rows, predicted: Array, surprise: Array, propensity: Array) -> Array:
    """The doubly robust score: the prediction, plus the row's surprise in the arm that it got."""
    got = rows.arm[:, None] == np.arange(predicted.shape[1])
    return predicted + got * surprise[:, None] / propensity


def _mean_scores(rows: Rows, means: _Means, odds: bool) -> list[ArmScores]:
    propensity = means.propensity(rows)
    mean = means.outcome(rows, means.outcome.basis.columns(rows.codes))
    value = _corrected(rows, mean, rows.time - in_own_arm(mean, rows), propensity)
    return [log_odds(rows, value, mean, propensity) if odds else ArmScores(rows, value, propensity)]


def _all_scores(rows: Rows, means: _Means, residuals: Residuals) -> list[ArmScores]:
    propensity = means.propensity(rows)
    columns = means.outcome.basis.columns(rows.codes)
    mean = means.outcome(rows, columns)
    residual = rows.time - in_own_arm(mean, rows)
    log_scale, slope = np.moveaxis(residuals.scale(rows, columns), -1, 0)
    spread, *shapes = residuals.statistics(rows, residual, np.exp(in_own_arm(log_scale, rows))).T
    level = mean.mean(axis=1, keepdims=True)
    trust = np.where(level == np.clip(level, *residuals.usual), 1, np.full(mean.shape, 0.1))
    tempered = propensity + residuals.tempering * (residuals.shares - propensity)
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
    for model, statistic in zip(residuals.shapes, shapes, strict=False):
        predicted = model(rows, columns)
        surprise = statistic - in_own_arm(predicted, rows)
        scores.append(
            ArmScores(
                rows, _corrected(rows, predicted, surprise, propensity), propensity, focus=trust
            )
        )
    if residuals.shared:
        variance = residuals.variance * np.exp(2 * log_scale)
        ceiling = (2 * residuals.cap) ** 2 * variance.max(axis=1)
        surprise = np.minimum(residual**2, ceiling) - in_own_arm(variance, rows)
        information = propensity * (residuals.typical / (variance + residuals.typical)) ** 2
        value = _corrected(rows, variance, surprise, propensity)
        scores.append(ArmScores(rows, value, information, focus=trust))
    return scores


def _piled(rows: Rows, end: float) -> bool:
    """Whether many rows have this value, with some in every arm."""
    there = np.bincount(rows.arm, rows.weight * (rows.time == end))
    return bool(there.sum() > _PILED * rows.weight.sum() and there.all())


def _count_non_binary(rows: Rows) -> int:
    return int(np.sum((rows.time != 0) & (rows.time != 1)))
