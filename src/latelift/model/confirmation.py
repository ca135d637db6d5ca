"""Whether people's effects differ as a model has them, or are all the same.

A link bends effects, so no fit gives everyone quite the same one. The two accounts are weighed by
held-out scores, regressed on held-out predictions as in the best linear predictor of Chernozhukov,
Demirer, Duflo and Fernández-Val (2025): the slope is 1 under the first, and 0 under the second.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import expit

from latelift.cohort.rows import Rows
from latelift.inference.scores import Estimand, Scores, unchanged
from latelift.inference.source import ScoreSource
from latelift.learners.folds import SHARED_FOLDS, Folds
from latelift.metrics.predictor import Predictor
from latelift.metrics.shrinkage import Shrinkage
from latelift.parallel.parts import slices
from latelift.types import Array

N_PEOPLE = 400  # whose effects show the model's own signal
N_TESTED = 5  # horizons
N_BUCKETS = 256  # of clusters in a fold, for the slope's variance
AVERAGED_COLUMNS = 128  # horizons times arms, in one pass over the rows
FEWEST_AVERAGED = 16  # horizons
EVEN_SIGNAL = 0.5  # the prior odds on the model are its signal over this, to the fourth power
BEYOND_DOUBT = float(np.log(99))  # log odds: from these the model is kept whole


def confirmed(
    model: Predictor, sample: Rows, scored: Callable[[], ScoreSource | None]
) -> Predictor:
    """The model with its `shrinkages`. Scores are not asked for if its own evidence is ample."""
    if not model.encoding.features:
        return model
    codes = sample.codes[np.argsort(sample.key, kind="stable")[:N_PEOPLE]]
    horizons = model.horizons(sample, N_TESTED)
    signal = np.array([model.signal(codes, arm, horizons) for arm in model.arms.labels[1:]])
    with np.errstate(divide="ignore"):  # with no signal at all, held-out rows may still confirm
        log_odds = np.maximum(4 * np.log(signal / EVEN_SIGNAL), -BEYOND_DOUBT)
    in_doubt = log_odds < BEYOND_DOUBT
    source = scored() if in_doubt.any() else None
    if source is None:
        return model
    log_odds += in_doubt * _log_bayes_factors(source, _supported(source, horizons))
    shares = np.where(log_odds < BEYOND_DOUBT, expit(log_odds), 1.0)
    if (shares == 1).all():
        return model
    horizons, averages = _averages(model, source, sample, codes)
    bounds = np.array(source.estimands(source.firm_horizon)[0].bounds, float)
    shrinkages = {
        arm: Shrinkage(share, horizons, averages[:, arm - 1], bounds)
        for arm, share in enumerate(shares.tolist(), 1)
        if share < 1
    }
    return replace(model, shrinkages=shrinkages)


def _supported(source: ScoreSource, horizons: Array) -> Array:
    last = np.inf if source.firm_horizon is None else source.firm_horizon
    return np.unique(np.minimum(horizons, last))


def _estimands(source: ScoreSource, horizons: Array) -> list[Estimand]:
    return source.estimands(horizons if np.isfinite(horizons).all() else None)


def _effects(columns: Array, n_arms: int) -> Array:
    """(n, n_horizons, n_arms - 1), from a column for each arm of each horizon."""
    columns = columns.reshape(len(columns), columns.shape[1] // n_arms, n_arms)
    return columns[:, :, 1:] - columns[:, :, :1]


def _log_bayes_factors(source: ScoreSource, horizons: Array) -> Array:
    """For each arm, of a slope of 1 over one of 0. Each horizon and fold has its own intercept."""
    table = source.retuned().for_people(_estimands(source, horizons))
    sums = table.map(partial(_moments, source.folds)).sum(unchanged)
    weight, score, predicted, product, square = sums
    rounding = 1e-12 * square.sum(axis=(0, 1, 2)) + 1e-100

    fold_weight = np.maximum(weight.sum(axis=1, keepdims=True), 1e-300)
    y = score.sum(axis=1, keepdims=True) / fold_weight
    x = predicted.sum(axis=1, keepdims=True) / fold_weight
    product = (product - x * score - y * predicted + x * y * weight).sum(axis=2)
    square = (square - 2 * x * predicted + x * x * weight).sum(axis=2)

    pull = product.sum(axis=(0, 1))
    spread = square.sum(axis=(0, 1))
    slope = pull / np.maximum(spread, rounding)
    if source.folds.by_piece:  # a bucket then has whole rows of people, far from independent
        by_person = partial(_squared_errors, source.folds, x[:, 0], y[:, 0], slope)
        variance = table.map(by_person).sum(unchanged)
    else:
        variance = ((product - slope * square) ** 2).sum(axis=(0, 1))
    precision = spread**2 / (SHARED_FOLDS * variance + 1e-300)  # of the slope
    return np.where(spread > rounding, (slope - 0.5) * precision, 0.0)


def _precision(chunk: Scores) -> Array:
    """(n, n_arms - 1): each row's weight in the regression."""
    variance = 1 / chunk.propensity[:, 1:] + 1 / chunk.propensity[:, :1]
    return chunk.rows.weight[:, None] / variance


def _squared_errors(
    folds: Folds, mean_x: Array, mean_y: Array, slope: Array, chunk: Scores
) -> Array:
    """For each arm, the sum of the squares of people's terms in the slope's normal equation."""
    n_arms = chunk.propensity.shape[1]
    fold = folds(chunk.rows)
    x = _effects(chunk.predicted, n_arms) - mean_x[fold]
    y = _effects(chunk.value, n_arms) - mean_y[fold]
    terms = _precision(chunk) * (x * (y - slope * x)).sum(axis=1)
    return (1 / chunk.rows.count) @ terms**2


def _moments(folds: Folds, chunk: Scores) -> Array:
    """(5, n_folds, N_BUCKETS, n_horizons, n_arms - 1). A cluster stays within one bucket."""
    rows = chunk.rows
    n_arms = chunk.propensity.shape[1]
    y = _effects(chunk.value, n_arms)
    x = _effects(chunk.predicted, n_arms)
    weight = _precision(chunk)
    bucket = folds(rows).astype(int) * N_BUCKETS + (rows.cluster % np.uint64(N_BUCKETS)).astype(int)
    terms = np.array([np.ones_like(x), y, x, x * y, x * x]) * weight[:, None]
    columns = np.moveaxis(terms, 1, -1).reshape(np.prod(terms.shape[2:]) * 5, len(rows))
    sums = np.array([np.bincount(bucket, each, folds.count * N_BUCKETS) for each in columns])
    return np.moveaxis(sums.reshape(5, *x.shape[1:], folds.count, N_BUCKETS), (3, 4), (1, 2))


def _averages(
    model: Predictor, source: ScoreSource, sample: Rows, codes: Array
) -> tuple[Array, Array]:
    """Horizons, and each arm's average effect by them. Past follow-up it follows the model's."""
    at_once = AVERAGED_COLUMNS // len(model.arms)
    horizons = _supported(source, model.horizons(sample, max(at_once, FEWEST_AVERAGED)))
    batches = slices(len(horizons), at_once)
    averages = np.vstack([_mean_effects(source, horizons[batch]) for batch in batches])
    later = model.horizons_after(horizons[-1])
    if not len(later):
        return horizons, averages

    fitted = {arm: model.parameters(codes, arm) for arm in model.arms.labels}

    def arm_means(horizon: float) -> list[float]:
        return [model.mean(arm, parameters, horizon).mean() for arm, parameters in fitted.items()]

    means = [arm_means(horizon) for horizon in (horizons[-1], *later)]
    modelled = _effects(np.array(means), len(fitted))[:, 0]
    moved = averages[-1] + modelled[1:] - modelled[0]
    if source.tails:  # and so ends at the eventual effect
        reached = 1 - horizons[-1] / later[:, None]
        moved += reached * (_mean_effects(source, later[-1:]) - moved[-1])
    elif source.reach:  # and is that of `ate` wherever it is projected
        ahead = np.flatnonzero(list(map(source.reach.projects, later)))
        for batch in slices(len(ahead), at_once) if len(ahead) else ():
            moved[ahead[batch]] = _mean_effects(source, later[ahead[batch]])
    return np.append(horizons, later), np.vstack([averages, moved])


def _mean_effects(source: ScoreSource, horizons: Array) -> Array:
    table = source.table(_estimands(source, horizons))
    means = np.clip(table.plain_means(), *table.estimands[0].bounds)
    return _effects(means[None], len(table.arms))[0]
