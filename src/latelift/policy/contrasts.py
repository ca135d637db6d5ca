"""Means of one arm's effect, with each row weighted by a function of its features or its rank."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from latelift.arrays import Array
from latelift.cohort.parts import Parts
from latelift.inference.averages import Terms, means
from latelift.policy.evidence import Evidence, Exposure, Scored


def weighted_effects(
    evidence: Evidence,
    arm: int,
    pieces: Parts[tuple[Scored, Any]],
    weights: Callable[[Any], Array],
    mass: Array,
    level: float,
    inflation: Array | float = 1.0,
) -> list[dict[str, Any]]:
    """The mean of f * effect for each column f of `weights(piece[1])`, with its interval.

    `mass` is each column's mean, which is known. The effect is centred before it is weighted, so a
    large average effect adds no noise. Variances are multiplied by `inflation`.
    """
    sides = np.eye(len(evidence.mean))[arm] - np.eye(len(evidence.mean))[0]
    average = float(sides @ evidence.mean)
    (mean,) = means(pieces, partial(_terms, weights, sides, average), evidence.cohort.clustered)
    assert mean is not None
    later, sizes, squares = pieces.sum(partial(_leanings, weights, evidence.mean_later))
    later = later / evidence.weight + np.outer(mass, evidence.mean_later)
    reach = np.where(sizes > 1e-12 * evidence.weight, squares / np.maximum(sizes, 1e-300), 0.0)
    values, variances = mean.value + mass * average, np.diag(mean.covariance) * inflation
    exposures = (
        Exposure(m * sides, to_come * sides, size * np.abs(sides))
        for m, to_come, size in zip(mass, later, reach, strict=True)
    )
    return [
        evidence.estimate(value, variance, mean.freedom, exposure, level)
        for value, variance, exposure in zip(values, variances, exposures, strict=True)
    ]


def _terms(
    weights: Callable[[Any], Array], sides: Array, average: float, piece: tuple[Scored, Any]
) -> Terms:
    chunk, inputs = piece
    centred = chunk.value @ sides - average
    return Terms(weights(inputs) * centred[:, None], chunk.rows.weight, chunk.rows.unit)


def _leanings(
    weights: Callable[[Any], Array], mean_later: Array, piece: tuple[Scored, Any]
) -> tuple[Array, Array, Array]:
    chunk, columns, weight = piece[0], weights(piece[1]), piece[0].rows.weight
    later = columns.T @ (weight[:, None] * (chunk.later - mean_later))
    return later, weight @ np.abs(columns), weight @ np.square(columns)
