"""The variance of the squared MMD as importance, and its conditional randomisation test.

From Chikahara, Yamada and Kashima (UAI 2022). D^2(x) is the squared distance between the kernel
embeddings of the arms' outcome distributions at one value x of a feature, and the feature's
importance is the variance of D^2 over the rows. Binning the feature and keeping only the
directions that the random Fourier features really span make one estimate cost O(n).

The paper divides the weighted sums by the kernel's sum. Here each arm's is divided by the sum of
its own weights, which are truncated: otherwise the noise of the weights drowns a change in spread.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import sparse
from scipy.spatial.distance import pdist

from latelift.cohort.encoding import Encoding, Feature
from latelift.cohort.rows import Rows
from latelift.modifiers.samplers import Binned, Sampler
from latelift.parallel.parts import in_threads
from latelift.types import Array

N_FOURIER = 1000  # random features of the outcome
# The outcomes' kernel is exp(-(d / median)^2). Their distances span the gap between the arms, and a
# wider kernel hardly sees a change in spread beside it.
OUTCOME_WIDTH = 0.5**0.5
MOST_WEIGHT = 2.0  # times the arm's average
_BINS = 64  # at most, for a number
_DISCRETE = 10  # a number with at most this many values is matched exactly, not smoothed
_EXCEEDANCES = 10  # draws that reach the observed statistic, after which a test stops
_QUANTILES = 256  # of each row's distribution over bins: the values of one byte
_BATCH_CELLS = 2**19  # rows times draws that are worked on at once


def mmd_tests(
    rows: Rows, encoding: Encoding, propensity: Array, sampler: Sampler, fdr: float, seed: int
) -> tuple[Array, Array]:
    """Each feature's p-value and importance, for two arms."""
    n_features = len(encoding.features)
    rng, *streams = np.random.default_rng(seed).spawn(n_features + 1)
    weight = inverse_weights(rows.arm, propensity)
    embedded = np.column_stack([embedding(rows.outcome.value, rng), np.ones(len(rows))])
    terms = (embedded * weight[:, None]).astype(np.float32)
    dense = encoding.dense(rows.codes)
    owners = encoding.owners
    most = int(np.clip(2 * n_features / fdr, 1000, 100_000))  # so a lone modifier can be found

    def test(j: int) -> tuple[float, float]:
        feature = binned(encoding.features[j], rows.codes[:, j])
        if len(feature.centres) < 2:
            return np.nan, 0.0
        statistic = partial(importances, terms=terms, arm=rows.arm, kernel=bin_kernel(feature))
        observed = statistic(feature.bins[:, None])[0]
        stream = streams[j]
        table = _quantile_table(sampler(feature, dense[:, owners != j], stream), stream)
        return _sequential_p(observed, statistic, table, most, stream), observed

    p_values, importance = np.array(in_threads(test, range(n_features))).T
    return p_values, importance


def median_distance(values: Array) -> float:
    """The median heuristic: the typical distance between two values that differ."""
    quantiles = np.quantile(values, (np.arange(200) + 0.5) / 200, method="nearest")
    distances = pdist(quantiles[:, None])
    if distances.any():
        return float(np.median(distances[distances > 0]))
    return float(np.ptp(values) or 1)


def inverse_weights(arm: Array, propensity: Array) -> Array:
    """One over the chance of the arm that each row got, truncated."""
    share = np.bincount(arm) / len(arm)
    chance = propensity[np.arange(len(arm)), arm]
    return 1 / np.maximum(chance, share[arm] / MOST_WEIGHT)


def embedding(outcome: Array, rng: np.random.Generator) -> Array:
    """(n, rank) features whose inner products approximate the outcomes' Gaussian kernel."""
    width = OUTCOME_WIDTH * median_distance(outcome)
    position = ((outcome - np.median(outcome)) / width).astype(np.float32)
    frequency = rng.normal(size=N_FOURIER).astype(np.float32)
    phase = rng.uniform(0, 2 * np.pi, N_FOURIER).astype(np.float32)

    def fourier(values: Array) -> Array:
        return np.float32(np.sqrt(2 / N_FOURIER)) * np.cos(np.outer(values, frequency) + phase)

    # The principal directions of the features, over typical outcomes.
    typical = fourier(np.quantile(position, np.linspace(0, 1, 128)).astype(np.float32))
    energy, mixtures = np.linalg.eigh((typical @ typical.T).astype(float))
    kept = energy > 1e-3 * energy.max()
    directions = (typical.T @ mixtures[:, kept] / np.sqrt(energy[kept])).astype(np.float32)
    chunks = np.array_split(position, len(position) // 2048 + 1)
    return np.concatenate([fourier(chunk) @ directions for chunk in chunks])


def binned(feature: Feature, codes: Array) -> Binned:
    """Levels and missing values keep bins of their own; many numbers share bins of equal count."""
    counts = np.bincount(codes, minlength=feature.size)
    place = np.arange(feature.size)
    if not feature.categorical and np.count_nonzero(counts[1:]) > _BINS:
        rank = (np.cumsum(counts[1:]) - counts[1:] / 2) / counts[1:].sum()
        place = np.append(0, 1 + (rank * _BINS).astype(int))
    _, bins = np.unique(place[codes], return_inverse=True)
    centres = np.bincount(bins, feature.values[codes]) / np.bincount(bins)
    return Binned(bins, np.full(len(centres), np.nan) if feature.categorical else centres)


def bin_kernel(feature: Binned) -> Array:
    """How much rows in one bin count at another: Gaussian between numbers, otherwise not at all."""
    centres = feature.centres
    if np.sum(~np.isnan(centres)) <= _DISCRETE:
        return np.eye(len(centres))
    values = centres[feature.bins]
    gaps = np.subtract.outer(centres, centres) / median_distance(values[~np.isnan(values)])
    return np.where(np.isnan(gaps), np.eye(len(centres)), np.exp(-(gaps**2) / 2))


def importances(bins: Array, terms: Array, arm: Array, kernel: Array) -> Array:
    """The variance of D^2 for each of several assignments `bins` (n, n_draws) of rows to bins.

    `terms` holds each row's weighted embedding and, last, its weight. A bin where the kernel finds
    no row of one arm has no D^2, and is left out.
    """
    sums = _cell_sums(bins, terms, arm, len(kernel))
    smoothed = kernel @ sums[..., :-1]
    weight = smoothed[..., -1]  # (n_draws, 2, n_bins)
    embeddings = smoothed[..., :-1] / np.maximum(weight[..., None], 1e-9)
    squared_mmd = np.sum((embeddings[:, 1] - embeddings[:, 0]) ** 2, axis=-1)  # (n_draws, n_bins)

    has_both_arms = weight.min(axis=1) > 1e-9
    counts = sums[..., -1].sum(axis=1) * has_both_arms
    total = np.maximum(counts.sum(axis=1), 2)
    mean = np.sum(counts * squared_mmd, axis=1) / total
    return np.sum(counts * (squared_mmd - mean[:, None]) ** 2, axis=1) / (total - 1)


def _cell_sums(bins: Array, terms: Array, arm: Array, n_bins: int) -> Array:
    """(n_draws, 2, n_bins, n_terms + 1): by draw, arm and bin, the sums and then the count."""
    n, n_draws = bins.shape
    cells = bins + 2 * n_bins * np.arange(n_draws, dtype=np.int32)
    cells += n_bins * arm[:, None].astype(np.int32)
    starts = np.arange(0, cells.size + 1, n_draws, dtype=np.int32)
    ones = np.ones(cells.size, np.float32)
    members = sparse.csc_array((ones, cells.ravel(), starts), (2 * n_draws * n_bins, n))
    sums = members @ np.column_stack([terms, ones[:n]])
    return sums.reshape(n_draws, 2, n_bins, -1)


def _quantile_table(chances: Array, rng: np.random.Generator) -> Array:
    """(n, 256): each row's bin at evenly spaced quantiles, so that a draw is one random byte."""
    n, n_bins = chances.shape
    reached = np.cumsum(chances, axis=1, dtype=float)
    jitter = 0.999999 * rng.random((n, 1))  # so that rounding favours no bin
    steps = np.floor(_QUANTILES * (reached / reached[:, -1:]) + jitter)
    repeats = np.diff(steps.astype(int), axis=1, prepend=0)
    every_bin = np.tile(np.arange(n_bins, dtype=np.uint8), n)
    return np.repeat(every_bin, repeats.ravel()).reshape(n, -1)


def _sequential_p(
    observed: float,
    statistic: Callable[[Array], Array],
    table: Array,
    most: int,
    rng: np.random.Generator,
) -> float:
    """Besag and Clifford's p-value: draw until ten statistics reach the observed one, or `most`."""
    n = len(table)
    row_starts = _QUANTILES * np.arange(n)[:, None]
    largest_batch = max(_BATCH_CELLS // n, 16)
    reached = np.zeros(0, bool)
    while len(reached) < most and reached.sum() < _EXCEEDANCES:
        doubling = max(len(reached), 24)
        n_draws = min(doubling, largest_batch, most - len(reached))
        quantiles = rng.integers(_QUANTILES, size=(n, n_draws), dtype=np.uint8)
        bins = table.ravel()[row_starts + quantiles]
        reached = np.append(reached, statistic(bins) >= observed * (1 - 1e-5))
    if reached.sum() < _EXCEEDANCES:
        return (reached.sum() + 1) / (most + 1)
    draws_needed = np.flatnonzero(reached)[_EXCEEDANCES - 1] + 1
    return _EXCEEDANCES / draws_needed
