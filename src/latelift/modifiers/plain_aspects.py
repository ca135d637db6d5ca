"""The mean, the spread and the shape of the effect on an outcome that is known at once."""

from functools import partial

import numpy as np

from latelift.cohort.rows import Rows
from latelift.errors import InputError
from latelift.inference.source import Scores, ScoreSource, aipw
from latelift.modifiers.basis import Basis
from latelift.modifiers.pseudo_outcomes import ArmScores, Aspect, Measure, aspects_of, log_odds
from latelift.modifiers.residuals import Residuals, by_arm
from latelift.types import Array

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


def plain_aspects(source: ScoreSource, basis: Basis, scale: str) -> list[Aspect]:
    """The mean's scores are the source's own. The rest are of what its outcome model leaves over.

    An outcome that piles up at an end of its range, such as a flag or spending, has only a mean.
    One with many ties elsewhere has a mean and a spread.
    """
    rows, (estimand,) = source.cohort.sample, source.estimands()
    binary, mean = estimand.bounds == (0, 1), source.scorer([estimand])
    if scale == "odds" and not binary:
        raise InputError("scale='odds' needs an outcome of 0 and 1. Use scale='difference'.")
    if binary or any(_piled(rows, end(rows.outcome.value)) for end in (np.min, np.max)):
        measures = [_ODDS if scale == "odds" else _RATE if binary else _MEAN]
        score = partial(_mean_scores, odds=scale == "odds")
    else:
        residuals = Residuals.fit(source, mean(source.sample).predicted, basis)
        measures = [_MEAN, _SPREAD, *_SHAPES[: len(residuals.shapes)]]
        measures += [_VARIANCE] * residuals.shared
        score = partial(_all_scores, basis=basis, residuals=residuals)
    return aspects_of(source, np.nan, measures, source.nuisances.map(lambda c: score(mean(c))))


def mean_aspects(source: ScoreSource, horizon: float, scale: str) -> list[Aspect]:
    """A count or an amount by a horizon piles up at zero, so it too has only a mean."""
    if scale == "odds":
        raise InputError("scale='odds' needs responses. Use scale='difference' for a total.")
    scores = source.at(horizon).map(partial(_mean_scores, odds=False))
    return aspects_of(source, horizon, [_MEAN], scores)


def _mean_scores(mean: Scores, odds: bool) -> list[ArmScores]:
    return [log_odds(mean) if odds else ArmScores(mean, mean.propensity)]


def _all_scores(mean: Scores, basis: Basis, residuals: Residuals) -> list[ArmScores]:
    rows, propensity = mean.rows, mean.propensity

    def scored(predicted: Array, surprise: Array, chances: Array = propensity) -> Scores:
        return Scores(rows, aipw(rows, predicted, surprise, chances), predicted, chances)

    columns, residual = (
        basis.columns(rows.codes),
        rows.outcome.value - rows.in_own_arm(mean.predicted),
    )
    log_scale, slope = np.moveaxis(by_arm(residuals.scale, rows, columns), -1, 0)
    spread, *shapes = residuals.statistics(rows, residual, np.exp(rows.in_own_arm(log_scale))).T
    level = mean.predicted.mean(axis=1, keepdims=True)
    trust = np.where(level == np.clip(level, *residuals.usual), 1, np.full(propensity.shape, 0.1))
    tempered = propensity + residuals.tempering * (residuals.shares - propensity)
    focus = trust * (abs(slope) + 0.15)
    scores = [
        ArmScores(mean, propensity),
        ArmScores(scored(log_scale, spread, tempered), tempered, focus, least_variance=0.2),
    ]
    for model, statistic in zip(residuals.shapes, shapes, strict=False):
        predicted = by_arm(model, rows, columns)
        surprise = statistic - rows.in_own_arm(predicted)
        scores.append(ArmScores(scored(predicted, surprise), propensity, trust))
    if residuals.shared:
        variance = residuals.variance * np.exp(2 * log_scale)
        ceiling = (2 * residuals.cap) ** 2 * variance.max(axis=1)
        surprise = np.minimum(residual**2, ceiling) - rows.in_own_arm(variance)
        information = propensity * (residuals.typical / (variance + residuals.typical)) ** 2
        scores.append(ArmScores(scored(variance, surprise), information, trust))
    return scores


def _piled(rows: Rows, end: float) -> bool:
    """Whether many rows have this value, with some in every arm."""
    there = np.bincount(rows.arm, rows.weight * (rows.outcome.value == end))
    return bool(there.sum() > _PILED * rows.weight.sum() and there.all())
