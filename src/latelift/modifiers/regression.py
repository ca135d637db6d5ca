"""Sparse regressions on a basis: for the scale and the shape of an outcome's residuals."""

from dataclasses import dataclass

import numpy as np

from latelift.modifiers.basis import TREND
from latelift.types import Array

_TURNS = 3  # of fitting a scale's link and its index
_MOST_COLUMNS = 120  # in one sparse fit


@dataclass(frozen=True)
class Index:
    """A weighted sum of a few basis columns, the intercept first."""

    chosen: Array
    coefficients: Array

    @property
    def constant(self) -> bool:
        return len(self.chosen) == 1

    def __call__(self, columns: Array) -> Array:
        return columns[:, self.chosen] @ self.coefficients


def entry_costs(order: Array) -> Array:
    """The squared z that a column needs to enter a model: more where the candidates are many."""
    n_trends = max(np.sum(order == TREND), 8)
    n_columns = max(len(order), 8)
    return np.where(order <= TREND, 2 * np.log(n_trends), 2 * np.log(n_columns) + 2)


def select(columns: Array, target: Array, weight: Array, costs: Array) -> Array:
    """The columns that forward selection takes into a weighted least-squares fit."""
    target = target - np.average(target, weights=weight)
    size = weight.sum() ** 2 / (weight @ weight)  # effective rows
    most = int(min(columns.shape[1], size / 6 + 1, _MOST_COLUMNS))
    norms = np.einsum("ij,i,ij->j", columns, weight, columns)

    # Given the columns chosen so far: each column's sum of squares, its sum of products with the
    # target, and the target's sum of squares.
    left = norms.copy()
    cross = weight * target @ columns
    error = weight @ target**2
    negligible = 1e-10 * error

    cholesky = np.zeros((most, len(norms)))  # a row for each chosen column
    chosen = []
    best = 0  # the intercept
    for step in range(most):
        chosen.append(best)
        gram = weight * columns[:, best] @ columns - cholesky[:step, best] @ cholesky[:step]
        cholesky[step] = gram / np.sqrt(left[best])
        explained = cross[best] / np.sqrt(left[best])
        cross -= explained * cholesky[step]
        left -= cholesky[step] ** 2
        error -= explained**2

        gain = np.divide(cross**2, left, out=np.zeros_like(left), where=left > 1e-6 * norms)
        best = int(np.argmax(gain / costs))
        noise = (error - gain[best]) / max(size - step - 2, 1)
        if gain[best] <= negligible + costs[best] * noise:
            break
    return np.array(chosen)


def fit_mean(columns: Array, target: Array, weight: Array, costs: Array) -> Index:
    chosen = select(columns, target, weight, costs)
    return Index(chosen, _least_squares(columns[:, chosen], target, weight))


@dataclass(frozen=True)
class Scale:
    """A scale whose logarithm is a piecewise linear function of one sparse index."""

    index: Index
    knots: Array
    heights: Array

    def __call__(self, columns: Array) -> Array:
        """(n, 2): the log scale, and its slope there per standard deviation of the index."""
        position = self.index(columns)
        middles = (self.knots[1:] + self.knots[:-1]) / 2
        slopes = np.diff(self.heights) / np.diff(self.knots)
        height = np.interp(position, self.knots, self.heights)
        return np.column_stack([height, np.interp(position, middles, slopes)])


def fit_scale(columns: Array, size: Array, weight: Array, costs: Array, cap: float) -> Scale:
    """The scale s(x) at which min(size / s, cap) has mean 1, for sizes above zero.

    Fisher scoring alternates between the link, with the index held, and the index.
    """

    def surprise(log_scale: Array) -> Array:
        return np.minimum(size * np.exp(-log_scale), cap) - 1

    # Logarithms are inefficient but light-tailed, so they find the first index more surely.
    logarithm = np.log(size + 0.1 * np.median(size))
    log_scale = np.full(len(size), np.log(np.average(size, weights=weight)))
    index = fit_mean(columns, logarithm, weight, costs)
    if index.constant:
        index = fit_mean(columns, surprise(log_scale), weight, costs)
    if index.constant:
        for _ in range(4):
            log_scale += np.average(surprise(log_scale), weights=weight)
        return Scale(index, np.array([0.0, 1.0]), np.full(2, log_scale[0]))

    # Once some feature is known to matter, missing another costs more than admitting a stray.
    lenient = 0.6 * costs
    for turn in range(_TURNS):
        spread = index(columns).std()
        index = Index(index.chosen, index.coefficients / spread)
        position = index(columns)
        knots, hats, smoother = _spline(position, weight)
        for _ in range(5):
            heights = smoother @ (log_scale + surprise(log_scale))
            log_scale = hats @ heights
        scale = Scale(index, knots, heights)
        if turn == _TURNS - 1:
            break
        slope = np.abs(scale(columns)[:, 1]) + 1e-9
        slope = np.maximum(slope, 0.1 * slope.max())
        working = position + surprise(log_scale) / slope
        index = fit_mean(columns, working, weight * slope**2, lenient)
        if index.constant:
            break
    return scale


def _spline(position: Array, weight: Array) -> tuple[Array, Array, Array]:
    """Knots, the hat functions on them, and the matrix that smooths a target into their heights."""
    knots = np.quantile(position, np.linspace(0, 1, 9), method="nearest")
    knots = knots[np.diff(knots, prepend=-np.inf) > 0.01]
    hats = np.column_stack([np.interp(position, knots, row) for row in np.eye(len(knots))])
    slopes = np.diff(np.eye(len(knots)), axis=0) / np.diff(knots)[:, None]
    bends = np.diff(slopes, axis=0)
    penalty = weight.mean() * bends.T @ bends
    weighted = hats.T * weight
    smoother = np.linalg.inv(weighted @ hats + penalty) @ weighted
    return knots, hats, smoother


def _least_squares(columns: Array, target: Array, weight: Array) -> Array:
    """Weighted least squares, with a slight ridge on all but the intercept."""
    gram = (columns.T * weight) @ columns
    ridge = np.full(len(gram), 0.1 * weight.mean())
    ridge[0] = 0
    return np.linalg.solve(gram + np.diag(ridge), weight * target @ columns)
