"""The one pass over the scores: weighted sums, and their covariance with or without clusters."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from latelift.cohort.eligibility import Eligibility
from latelift.inference.scores import Scores
from latelift.types import Array

Piece = TypeVar("Piece")

BLOCK_CELLS = 150_000  # rows times columns that are summed at once

Coefficients = Callable[[Array], Iterable[Array]]
"""From some rows' inputs to each statistic's weights c on them: (n,), or (n, n_columns)."""

Summed = tuple[tuple[Array, ...], list[pd.DataFrame]]
"""A piece's `Sums`, and each cluster's moments and own rows in each stratum."""


class Sums(NamedTuple):
    """Over people of weight w. The first axes are the stratum and, from `mass` on, the statistic.

    The last axis is the column of scores. `own` marks the people who received that column's arm,
    with propensity e. `moments` are of w (base, c score). Where scores are projected, those go on
    with c times the score so far, the late pace, and its change.
    """

    rows: Array
    weight: Array  # w
    level: Array  # w score
    late: Array  # w remainder
    units: Array  # own
    mass: Array  # w c
    remainder: Array  # w c remainder
    doubts: Array  # w c doubts, with an axis for the two
    size: Array  # w |c|
    barred: Array  # w |c| of those who had no chance of the arm
    own_size: Array  # w |c| own
    residual: Array  # w |c| own residual^2
    seen: Array  # own (w c / e)^2
    expected: Array  # (w c)^2 / e, which is what `seen` would be on average
    moments: Array
    products: Array


@dataclass(frozen=True, eq=False)
class Pass(Generic[Piece]):
    """What a worker needs to sum one piece. `arms`, `slope` and `offset` are by column."""

    compute: Callable[[Piece], Scores]
    arms: Array
    slope: Array
    offset: Array
    coefficients: Coefficients
    n_strata: int
    clustered: bool
    eligibility: Eligibility

    def __call__(
        self, piece: Piece, inputs: Array | None, stratum: Array | None, tilt: Array | None
    ) -> Summed:
        scores = self.compute(piece)
        weight = scores.rows.weight if tilt is None else scores.rows.weight * tilt
        if inputs is None:
            inputs = weight
        barred = ~self.eligibility.of_rows(scores.rows)

        by_stratum = []
        frames = []
        for members in self._members(stratum):
            blocks = self._blocks(members, len(weight))
            found = [self._sum_block(scores, weight, inputs, barred, at) for at in blocks]
            block_sums, block_frames = zip(*found, strict=True)
            by_stratum.append([sum(field) for field in zip(*block_sums, strict=True)])
            if self.clustered:
                frames.append(pd.concat(block_frames))
        by_cluster = [pd.concat(frames, keys=range(len(frames)))] if self.clustered else []
        return _stacked(by_stratum), by_cluster

    def _members(self, stratum: Array | None) -> Sequence[Array | slice]:
        """The rows of each stratum."""
        if stratum is None:
            return [slice(None)]
        ends = np.cumsum(np.bincount(stratum, minlength=self.n_strata))
        return np.split(np.argsort(stratum, kind="stable"), ends[:-1])

    def _blocks(self, members: Array | slice, n_rows: int) -> Sequence[Array | slice]:
        """A curve has many columns, of which `_sum_block` holds a dozen copies."""
        rows = np.arange(n_rows)[members]
        n_blocks = len(rows) * len(self.arms) // BLOCK_CELLS + 1
        if n_blocks == 1:
            return [members]
        return np.array_split(rows, n_blocks)

    def _sum_block(
        self, scores: Scores, weight: Array, inputs: Array, barred: Array, at: Array | slice
    ) -> tuple[tuple[Array, ...], pd.DataFrame | None]:
        """The fields of `Sums` over the rows `at`, and with clusters a row for each of them."""
        w = weight[at]  # (n,)
        count = scores.rows.count[at]  # a row's w is its people's sum, so its square is too large
        base = w if scores.base is None else w * scores.base[at]

        # Each of these is (n_columns, n).
        own = (scores.rows.arm[at] == self.arms[:, None]) & (w > 0)
        value = np.ascontiguousarray(scores.value[at].T)
        propensity = scores.propensity[at].T[self.arms].astype(float)
        late = 0 * value if scores.remainder is None else w * scores.remainder[at].T
        residual = own * (value - scores.predicted[at].T) * propensity
        net = w * (self.slope[:, None] * value + self.offset[:, None])
        column_weight = w + 0 * value
        blocks = net[None]
        if scores.paces is not None:
            paces = w * self.slope[:, None] * scores.paces[:, at].mT
            blocks = np.array([net, net - self.slope[:, None] * late, *paces])

        # Stacked, so that one product with c, |c| or c^2 gives several sums.
        linear = np.array([column_weight, late])
        doubted = None if scores.doubts is None else w * scores.doubts[:, at].mT
        absolute = np.array([column_weight, w * barred[at].T[self.arms], w * own, w * residual**2])
        squared = np.array([own * (w / propensity) ** 2, w**2 / propensity]) / count

        several = (count > 1).any()
        cluster_sums = []
        if self.clustered:
            clusters, membership = _membership(scores.rows.cluster[at])
            cluster_sums.append(own @ membership)
        by_statistic = []
        for coefficients in self.coefficients(inputs[at]):
            c = np.ascontiguousarray(coefficients.T, float)
            dot = np.matmul if c.ndim == 1 else np.vecdot
            mass, remainder = dot(linear, c)
            doubts = np.zeros((2, len(mass))) if doubted is None else dot(doubted, c)
            size, untold, own_size, squares = dot(absolute, np.abs(c))
            seen, expected = dot(squared, c * c)
            terms = np.vstack([base, *(c * blocks)])  # (n_moments, n)
            moments = terms.sum(axis=1)
            terms_to_square = terms / np.sqrt(count) if several else terms
            products = terms_to_square @ terms_to_square.T
            by_statistic.append(
                (
                    mass,
                    remainder,
                    doubts,
                    size,
                    untold,
                    own_size,
                    squares,
                    seen,
                    expected,
                    moments,
                    products,
                )
            )
            if self.clustered:
                cluster_sums.append(
                    np.vstack([terms, own * np.abs(c) * w / propensity]) @ membership
                )

        overall = (count.sum(), w.sum(), value @ w, late.sum(axis=1), own @ count)
        frame = pd.DataFrame(np.vstack(cluster_sums).T, clusters) if self.clustered else None
        return (*overall, *_stacked(by_statistic)), frame


def row_covariance(moments: Array, products: Array) -> tuple[Array, float]:
    """The sandwich covariance of the ratios of the moments to the first, and the effective rows."""
    total = moments[0]
    units = total**2 / products[0, 0]
    ratios = moments[1:] / total
    centring = np.column_stack([-ratios, np.eye(len(ratios))])
    bessel = units / (units - 1) if units > 1 + 1e-9 else 1.0
    return bessel * centring @ products @ centring.T / total**2, units


def cluster_covariance(moments: Array) -> tuple[Array, float]:
    """The same from each cluster's moments, with the CR2 correction (Bell and McCaffrey, 2002)."""
    total = moments[:, 0].sum()
    shares = moments[:, :1] / total  # (n_clusters, 1)
    terms = moments[:, 1:] / total  # (n_clusters, n_columns)
    residuals = terms - shares * terms.sum(axis=0)
    corrected = residuals / np.sqrt(np.maximum(1 - shares, 1e-9))
    effective_clusters = 1 / float(np.sum(shares**2))
    return corrected.T @ corrected, effective_clusters


def cluster_dof(leverage: Array) -> Array:
    """Bell and McCaffrey's degrees of freedom for each column's mean, from each cluster's share of
    the weight in that column's arm. Clusters' means are taken to vary alike."""
    squares = leverage**2
    total = squares.sum(axis=0)
    scale = squares / np.maximum(1 - leverage, 1e-9)
    # The residuals' covariance is 1[c = d] + u[c] + u[d]; its trace and its sum of squares follow.
    u = total / 2 - leverage
    m0, m1, m2 = (np.sum(scale * u**power, axis=0) for power in range(3))
    sum_of_squares = np.sum(scale**2 * (1 + 4 * u), axis=0) + 2 * m0 * m2 + 2 * m1**2
    return (m0 + 2 * m1) ** 2 / np.maximum(sum_of_squares, 1e-300)


def _membership(cluster: Array) -> tuple[Array, sparse.csr_array]:
    """The distinct clusters, and the (n, n_clusters) matrix that sums rows into them."""
    number, clusters = pd.factorize(cluster)
    n = len(cluster)
    entries = (np.ones(n), (np.arange(n), number))
    return clusters, sparse.csr_array(entries, shape=(n, len(clusters)))


def _stacked(records: Sequence[Sequence[ArrayLike]]) -> tuple[Array, ...]:
    """An array for each field, with the records along its first axis."""
    return tuple(np.array(field) for field in zip(*records, strict=True))
