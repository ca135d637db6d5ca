"""The one pass over the scores: weighted sums, and their covariance with or without clusters."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from latelift.inference.source import Scores
from latelift.types import Array

BLOCK_CELLS = 150_000

Coefficients = Callable[[Array], Iterable[Array]]
"""From some rows' inputs to each statistic's weights c on them: (n,), or (n, n_columns)."""


class Sums(NamedTuple):
    """Over rows of weight w. The first axes are the stratum and, from `mass` on, the statistic.

    The last axis is the column of scores. `own` marks the rows that received that column's arm,
    with propensity e. `moments` are of w (base, c score).
    """

    rows: Array
    weight: Array  # w
    level: Array  # w score
    late: Array  # w remainder
    units: Array  # own
    mass: Array  # w c
    remainder: Array  # w c remainder
    size: Array  # w |c|
    own_size: Array  # w |c| own
    residual: Array  # w |c| own residual^2
    seen: Array  # own (w c / e)^2
    expected: Array  # (w c)^2 / e, which is what `seen` would be on average
    moments: Array
    products: Array


@dataclass(frozen=True, eq=False)
class Pass:
    """What a worker needs to sum one piece. `arms`, `slope` and `offset` are by column."""

    compute: Callable[[Any], Scores]
    arms: Array
    slope: Array
    offset: Array
    coefficients: Coefficients
    n_strata: int
    clustered: bool

    def __call__(self, piece: Any, inputs: Any, stratum: Any, tilt: Any) -> tuple[Any, list[Any]]:
        """The piece's `Sums`, and each cluster's moments and own rows in each stratum."""
        scores = self.compute(piece)
        weight = scores.rows.weight if tilt is None else scores.rows.weight * tilt
        inputs = weight if inputs is None else inputs
        places: Any = [slice(None)]
        if stratum is not None:
            ends = np.cumsum(np.bincount(stratum, minlength=self.n_strata))
            places = np.split(np.argsort(stratum, kind="stable"), ends[:-1])
        sums, frames = zip(
            *(self._in_blocks(scores, weight, inputs, at) for at in places), strict=True
        )
        by_cluster = [pd.concat(frames, keys=range(len(frames)))] if self.clustered else []
        return tuple(map(np.array, zip(*sums, strict=True))), by_cluster

    def _in_blocks(self, scores: Scores, weight: Array, inputs: Array, at: Any) -> tuple[Any, Any]:
        """A curve has many columns, of which `_within` holds a dozen copies."""
        rows = np.arange(len(weight))[at]
        count = len(rows) * len(self.arms) // BLOCK_CELLS + 1
        blocks = [at] if count == 1 else np.array_split(rows, count)
        sums, frames = zip(*(self._within(scores, weight, inputs, b) for b in blocks), strict=True)
        by_cluster = pd.concat(frames) if self.clustered else None
        return tuple(map(sum, zip(*sums, strict=True))), by_cluster

    def _within(self, scores: Scores, weight: Array, inputs: Array, at: Any) -> tuple[Any, Any]:
        w, own = weight[at], (scores.rows.arm[at] == self.arms[:, None]) & (weight[at] > 0)
        value = np.ascontiguousarray(scores.value[at].T)
        propensity = scores.propensity[at].T[self.arms].astype(float)
        late = 0 * value if scores.remainder is None else w * scores.remainder[at].T
        residual = own * (value - scores.predicted[at].T) * propensity
        base = w if scores.base is None else w * scores.base[at]
        net, every = w * (self.slope[:, None] * value + self.offset[:, None]), w + 0 * value
        linear, absolute = np.array([every, late]), np.array([every, w * own, w * residual**2])
        squared = np.array([own * (w / propensity) ** 2, w**2 / propensity])
        if self.clustered:
            number, clusters = pd.factorize(scores.rows.cluster[at])
            entries = (np.ones(len(w)), (np.arange(len(w)), number))
            summing = sparse.csr_array(entries, shape=(len(w), len(clusters)))
        each, by_cluster = [], [own @ summing] if self.clustered else []
        for given in self.coefficients(inputs[at]):
            c = np.ascontiguousarray(given.T, float)
            dot = np.matmul if c.ndim == 1 else np.vecdot
            terms = np.vstack([base, c * net])
            guards = (*dot(linear, c), *dot(absolute, np.abs(c)), *dot(squared, c * c))
            each.append((*guards, terms.sum(axis=1), terms @ terms.T))
            if self.clustered:
                by_cluster.append(np.vstack([terms, own & (c != 0)]) @ summing)
        whole = (len(w), w.sum(), value @ w, late.sum(axis=1), own.sum(axis=1))
        frame = pd.DataFrame(np.vstack(by_cluster).T, clusters) if self.clustered else None
        return (*whole, *map(np.array, zip(*each, strict=True))), frame


def row_covariance(moments: Array, products: Array) -> tuple[Array, float]:
    """The sandwich covariance of the ratios of the moments to the first, and the effective rows."""
    units = moments[0] ** 2 / products[0, 0]
    centring = np.column_stack([-moments[1:] / moments[0], np.eye(len(moments) - 1)])
    small = units / (units - 1) if units > 1 + 1e-9 else 1.0
    return small * centring @ products @ centring.T / moments[0] ** 2, units


def cluster_covariance(moments: Array) -> tuple[Array, float]:
    """The same from each cluster's moments, with the CR2 correction (Bell and McCaffrey, 2002)."""
    total = moments[:, 0].sum()
    shares, terms = moments[:, :1] / total, moments[:, 1:] / total
    residuals = (terms - shares * terms.sum(axis=0)) / np.sqrt(np.maximum(1 - shares, 1e-9))
    return residuals.T @ residuals, 1 / float(np.sum(shares**2))
