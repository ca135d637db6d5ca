"""The mean, the spread and the shape of the effect on an outcome that is known at once."""

from functools import partial

import numpy as np

from latelift.cohort.rows import Rows
from latelift.errors import Lack, cannot
from latelift.inference.scores import Scores, aipw
from latelift.inference.source import ScoreSource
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


def plain_aspects(
    source: ScoreSource, basis: Basis, horizon: float | None, scale: str
) -> list[Aspect]:
    """The mean's scores are the source's own. The rest are of what its outcome model leaves over.

    An outcome that piles up at an end of its range, such as a flag or spending, has only a mean.
    One with many ties elsewhere has a mean and a spread.
    """
    rows = source.cohort.sample
    table = source.at(horizon)
    (estimand,) = table.estimands
    if scale == "odds" and not estimand.is_rate:
        raise cannot("scale='odds'", source.measure, Lack.ODDS)
    values = rows.outcome.value
    if estimand.is_rate or _piled(rows, values.min()) or _piled(rows, values.max()):
        difference = _RATE if estimand.is_rate else _MEAN
        scores = table.map(partial(_mean_scores, odds=scale == "odds"))
        return aspects_of(source, np.nan, [_ODDS if scale == "odds" else difference], scores)
    residuals = Residuals.fit(source, source.on_sample([estimand]).predicted, basis)
    measures = [_MEAN, _SPREAD, *_SHAPES[: len(residuals.shapes)]]
    if residuals.shared:
        measures.append(_VARIANCE)
    scores = table.map(partial(_all_scores, basis=basis, residuals=residuals))
    return aspects_of(source, np.nan, measures, scores)


def mean_aspects(
    source: ScoreSource, basis: Basis, horizon: float | None, scale: str
) -> list[Aspect]:
    """A total by a horizon piles up at zero, so it too has only a mean. So has a ratio."""
    if scale == "odds":
        raise cannot("scale='odds'", source.measure, Lack.ODDS)
    table = source.for_people(source.estimands(horizon))
    return aspects_of(source, table.horizon, [_MEAN], table.map(partial(_mean_scores, odds=False)))


def _mean_scores(mean: Scores, odds: bool) -> list[ArmScores]:
    return [log_odds(mean) if odds else ArmScores(mean, mean.propensity)]


def _all_scores(mean: Scores, basis: Basis, residuals: Residuals) -> list[ArmScores]:
    rows = mean.rows
    propensity = mean.propensity

    def scored(predicted: Array, surprise: Array, chances: Array = propensity) -> Scores:
        return Scores(rows, aipw(rows, predicted, surprise, chances), predicted, chances)

    columns = basis.columns(rows.codes)
    residual = rows.outcome.value - rows.in_own_arm(mean.predicted)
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
