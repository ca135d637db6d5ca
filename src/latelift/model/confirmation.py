"""How much of a model's differences between people its held-out scores confirm.

The scores of an effect are regressed on the held-out predictions of it, as in the best linear
predictor of Chernozhukov, Demirer, Duflo and Fernández-Val (2025).
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from latelift.inference.source import Scores, ScoreSource, ScoreTable
from latelift.learners.folds import SHARED_FOLDS, Folds
from latelift.learners.task import Task
from latelift.metrics.predictor import Predictor
from latelift.metrics.shrinkage import Shrinkage
from latelift.parallel.parts import slices
from latelift.types import Array

N_PEOPLE, N_TESTED, N_BUCKETS = 400, 5, 256
AVERAGED_COLUMNS, FEWEST_AVERAGED = 128, 16  # horizons times arms; horizons
# The model's share rises from next to nothing to all as the slope's z plus the model's own signal
# crosses the first span, or the signal alone the second.
TOGETHER, ALONE = (1.5, 3.0), (1.0, 1.5)
LEAST_SHARE = 0.01  # so that people keep their order


def confirmed(model: Predictor, task: Task, scored: Callable[[], ScoreSource | None]) -> Predictor:
    """The model with its `shrinkages`. Scores are not asked for if its own evidence is ample."""
    if not model.encoding.features:
        return model
    codes = task.sample.codes[np.argsort(task.sample.key, kind="stable")[:N_PEOPLE]]
    horizons = model.horizons(task.sample, N_TESTED)
    signal = np.array([model.signal(codes, arm, horizons) for arm in model.arms.labels[1:]])
    shares = np.interp(signal, ALONE, (LEAST_SHARE, 1.0))
    if (shares == 1).all() or (source := scored()) is None:
        return model
    evidence = signal + _slope_z(source, _supported(source, horizons))
    shares = np.maximum(shares, np.interp(evidence, TOGETHER, (LEAST_SHARE, 1.0)))
    if (shares == 1).all():
        return model
    horizons, averages = _averages(model, source, codes)
    bounds = np.array(source.estimands(source.firm_horizon)[0].bounds, float)
    each = enumerate(zip(shares.tolist(), averages.T, strict=True), 1)
    found = {k: Shrinkage(s, horizons, average, bounds) for k, (s, average) in each if s < 1}
    return replace(model, shrinkages=found)


def _supported(source: ScoreSource, horizons: Array) -> Array:
    return np.unique(
        np.minimum(horizons, np.inf if source.firm_horizon is None else source.firm_horizon)
    )


def _table(source: ScoreSource, horizons: Array) -> ScoreTable:
    return source.table(source.estimands(horizons if np.isfinite(horizons).all() else None))


def _effects(columns: Array, n_arms: int) -> Array:
    """(n, n_horizons, n_arms - 1), from a column for each arm of each horizon."""
    columns = columns.reshape(len(columns), columns.shape[1] // n_arms, n_arms)
    return columns[:, :, 1:] - columns[:, :, :1]


def _slope_z(source: ScoreSource, horizons: Array) -> Array:
    """For each arm, one slope over all horizons, with an intercept for each horizon and fold."""
    sums = _table(source.retuned(), horizons).map(partial(_moments, source.task.folds))
    weight, score, predicted, product, square = sums.sum(lambda moments: moments)
    rounding = 1e-12 * square.sum(axis=(0, 1, 2)) + 1e-100
    total = np.maximum(weight.sum(axis=1, keepdims=True), 1e-300)
    y, x = (each.sum(axis=1, keepdims=True) / total for each in (score, predicted))
    product = (product - x * score - y * predicted + x * y * weight).sum(axis=2)
    square = (square - 2 * x * predicted + x * x * weight).sum(axis=2)
    pull, spread = product.sum(axis=(0, 1)), square.sum(axis=(0, 1))
    slope = pull / np.maximum(spread, rounding)
    variance = SHARED_FOLDS * ((product - slope * square) ** 2).sum(axis=(0, 1))
    return np.where(spread > rounding, pull / np.sqrt(variance + 1e-300), 0.0)


def _moments(folds: Folds, chunk: Scores) -> Array:
    """(5, n_folds, N_BUCKETS, n_horizons, n_arms - 1). A cluster stays within one bucket."""
    rows, n_arms = chunk.rows, chunk.propensity.shape[1]
    y, x = _effects(chunk.value, n_arms), _effects(chunk.predicted, n_arms)
    weight = rows.weight[:, None] / (1 / chunk.propensity[:, 1:] + 1 / chunk.propensity[:, :1])
    bucket = folds(rows).astype(int) * N_BUCKETS + (rows.cluster % np.uint64(N_BUCKETS)).astype(int)
    terms = np.array([np.ones_like(x), y, x, x * y, x * x]) * weight[:, None]
    columns = np.moveaxis(terms, 1, -1).reshape(np.prod(terms.shape[2:]) * 5, len(rows))
    sums = np.array([np.bincount(bucket, each, folds.count * N_BUCKETS) for each in columns])
    return np.moveaxis(sums.reshape(5, *x.shape[1:], folds.count, N_BUCKETS), (3, 4), (1, 2))


def _averages(model: Predictor, source: ScoreSource, codes: Array) -> tuple[Array, Array]:
    """Horizons, and each arm's average effect by them. Past follow-up it follows the model's."""
    at_once = AVERAGED_COLUMNS // len(model.arms)
    horizons = _supported(source, model.horizons(source.sample.rows, max(at_once, FEWEST_AVERAGED)))
    parts = [horizons[at] for at in slices(len(horizons), at_once)]
    averages = np.vstack([_mean_effects(source, part) for part in parts])
    if not len(later := model.horizons_after(horizons[-1])):
        return horizons, averages
    each = [(arm, model.parameters(codes, arm)) for arm in model.arms.labels]
    means = [[model.mean(*own, h).mean() for own in each] for h in (horizons[-1], *later)]
    modelled = _effects(np.array(means), len(each))[:, 0]
    moved = averages[-1] + modelled[1:] - modelled[0]
    if source.tails:  # and so ends at the eventual effect
        reached = 1 - horizons[-1] / later[:, None]
        moved += reached * (_mean_effects(source, later[-1:]) - moved[-1])
    return np.append(horizons, later), np.vstack([averages, moved])


def _mean_effects(source: ScoreSource, horizons: Array) -> Array:
    table = _table(source, horizons)
    total, weight = table.map(_totals).sum(lambda totals: totals)
    low, high = table.estimands[0].bounds
    return _effects(np.clip(total / weight, low, high)[None], len(table.arms))[0]


def _totals(chunk: Scores) -> tuple[Array, float]:
    return chunk.rows.weight @ chunk.value, float(chunk.rows.weight.sum())
