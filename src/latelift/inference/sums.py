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
from latelift.parallel.parts import add, slices
from latelift.types import Array

Piece = TypeVar("Piece")

BLOCK_CELLS = 150_000  # rows times columns that are summed at once
FEWEST_BLOCK_ROWS = 1_000  # with fewer, storing a block's products costs more than making them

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
            totals = None
            block_frames = []
            for at in self._blocks(members, len(weight)):
                sums, frame = self._sum_block(scores, weight, inputs, barred, at)
                totals = sums if totals is None else add(totals, sums)
                block_frames.append(frame)
            by_stratum.append(totals or ())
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
        """A curve has many columns, of which `_sum_block` holds several copies."""
        block_rows = max(BLOCK_CELLS // len(self.arms), FEWEST_BLOCK_ROWS)
        if isinstance(members, slice):
            return slices(n_rows, block_rows)
        return [members[at] for at in slices(len(members), block_rows)]

    def _sum_block(
        self, scores: Scores, weight: Array, inputs: Array, barred: Array, at: Array | slice
    ) -> tuple[tuple[Array, ...], pd.DataFrame | None]:
        """The fields of `Sums` over the rows `at`, and with clusters a row for each of them."""
        w = weight[at]  # (n,)
        count = scores.rows.count[at]  # a row's w is its people's sum, so its square is too large
        base = w if scores.base is None else w * scores.base[at]

        # Each of these is (n_arms, n), and `of_column` picks each column's arm from them.
        arms, of_column = np.unique(self.arms, return_inverse=True)
        in_arm = (scores.rows.arm[at] == arms[:, None]) & (w > 0)
        propensity = scores.propensity[at].T[arms].astype(float)
        arm_weight = np.broadcast_to(w, in_arm.shape)
        # Stacked, so that one product with |c| or c^2 gives several sums.
        absolute = np.array([arm_weight, w * barred[at].T[arms], w * in_arm])
        squared = np.array([in_arm * (w / propensity) ** 2, w**2 / propensity]) / count

        # Each of these is (n_columns, n).
        value = np.ascontiguousarray(scores.value[at].T)
        late = np.zeros(value.shape) if scores.remainder is None else w * scores.remainder[at].T
        squared_residual = value - scores.predicted[at].T
        squared_residual *= (in_arm * propensity * np.sqrt(w))[of_column]
        squared_residual **= 2
        doubted = None if scores.doubts is None else w * scores.doubts[:, at].mT
        slope = self.slope[:, None]
        blocks = np.empty((1 if scores.paces is None else 4, *value.shape))
        np.multiply(w, slope * value + self.offset[:, None], out=blocks[0])
        if scores.paces is not None:
            np.subtract(blocks[0], slope * late, out=blocks[1])
            np.multiply(w * slope, scores.paces[:, at].mT, out=blocks[2:])

        several = (count > 1).any()
        cluster_sums = []
        if self.clustered:
            clusters, membership = _membership(scores.rows.cluster[at])
            cluster_sums.append((in_arm @ membership)[of_column])
        by_statistic = []
        terms = np.empty((1 + len(blocks) * len(value), len(w)))  # (n_moments, n)
        terms[0] = base
        for coefficients in self.coefficients(inputs[at]):
            c = np.ascontiguousarray(coefficients.T, float)
            dot = np.matmul if c.ndim == 1 else np.vecdot
            magnitude = np.abs(c)
            mass = np.full(len(value), c @ w)
            remainder = dot(late, c)
            doubts = np.zeros((2, len(mass))) if doubted is None else dot(doubted, c)
            size, untold, own_size = _by_column(absolute, magnitude, of_column)
            squares = dot(squared_residual, magnitude)
            seen, expected = _by_column(squared, c * c, of_column)
            np.multiply(c, blocks, out=terms[1:].reshape(blocks.shape))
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
                leverage = (in_arm * w / propensity)[of_column] * magnitude
                cluster_sums.append(np.vstack([terms, leverage]) @ membership)

        units = (in_arm @ count)[of_column]
        overall = (count.sum(), w.sum(), value @ w, late.sum(axis=1), units)
        frame = pd.DataFrame(np.vstack(cluster_sums).T, clusters) if self.clustered else None
        return (*overall, *_stacked(by_statistic)), frame


def _by_column(by_arm: Array, c: Array, of_column: Array) -> Array:
    """(k, n_columns): sums over rows of (k, n_arms, n) terms times c, (n,) or (n_columns, n)."""
    if c.ndim == 1:
        return (by_arm @ c)[:, of_column]
    return np.vecdot(by_arm[:, of_column], c)


def row_covariance(moments: Array, products: Array) -> tuple[Array, float]:
    """The sandwich covariance of the ratios of the moments to the first, and the effective rows."""
    total = moments[0]
    units = total**2 / products[0, 0]
    ratios = moments[1:] / total
    rows_centred = products[1:] - np.outer(ratios, products[0])
    centred = rows_centred[:, 1:] - np.outer(rows_centred[:, 0], ratios)
    bessel = units / (units - 1) if units > 1 + 1e-9 else 1.0
    return centred * (bessel / total**2), units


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
