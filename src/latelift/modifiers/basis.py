"""A few smooth columns per feature, for regressions on the features and tests about them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from latelift.cohort.encoding import Encoding, Feature
from latelift.types import Array

# A column's order. Those of a numeric feature go on counting past CURVE as they get rougher.
TREND = 0  # a number's trend, or a level's flag
MISSING = 1  # the flag for missing values
CURVE = 2  # a number's smoothest curve

_FEWEST_ROWS = 5  # on either side of a flag
_MOST_LEVELS = 40  # of one feature, that get a flag


@dataclass(frozen=True)
class Basis:
    """An intercept, each feature's columns, and then any products of two columns.

    A numeric feature has a trend and ever rougher curves, orthonormal over the cohort. A
    categorical has a flag per level, all of order `TREND`. Columns have mean 0 and variance 1.
    """

    tables: Sequence[Array]  # per feature, (n_codes, n_columns)
    orders: Sequence[Array]  # per feature, (n_columns,)
    products: Sequence[tuple[int, int]] = ()

    @staticmethod
    def of(encoding: Encoding, n_rows: int) -> "Basis":
        """Three to eight curves per numeric feature, as the rows and the features allow."""
        affordable = min(n_rows / 25, 400)  # columns in all
        n_curves = int(np.clip(affordable / max(len(encoding.features), 1), 3, 8))
        each = [_feature_columns(feature, n_rows, n_curves) for feature in encoding.features]
        return Basis([table for table, _ in each], [order for _, order in each])

    @cached_property
    def order(self) -> Array:
        """The order of each column; -1 for the intercept and the products."""
        return np.concatenate([[-1], *self.orders, np.full(len(self.products), -1)])

    @cached_property
    def owners(self) -> Array:
        """(n_columns, 2): the two features of a product, or a column's own feature twice."""
        sizes = [len(order) for order in self.orders]
        own = np.concatenate([[-1], np.repeat(np.arange(len(sizes)), sizes)])
        of_products = [own[list(pair)] for pair in self.products]
        return np.vstack([np.column_stack([own, own]), *of_products])

    def columns(self, codes: Array) -> Array:
        """(n, n_columns), stored by column."""
        matrix = np.ones((len(self.order), len(codes)))
        start = 1
        for table, column in zip(self.tables, codes.T, strict=True):
            stop = start + table.shape[1]
            np.take(table.T, column, axis=1, out=matrix[start:stop], mode="clip")
            start = stop
        for row, (first, second) in enumerate(self.products, start):
            matrix[row] = matrix[first] * matrix[second]
        return matrix.T

    def product_scores(self, columns: Array, residual: Array, count: Array) -> tuple[Array, Array]:
        """Each product of two trends' covariance with a weighted residual, and its variance."""
        terms = columns[:, self.order == TREND]
        squares = terms**2
        return (terms.T * residual) @ terms, (squares.T * (residual**2 / count)) @ squares

    def with_products(self, score: Array, variance: Array, most: int = 10) -> "Basis":
        """This basis and the products, between features, whose scores stand out among them all."""
        trends = np.flatnonzero(self.order == TREND)
        owner = self.owners[trends, 0]
        first, second = np.nonzero(owner[:, None] < owner)
        z = np.abs(score[first, second]) / np.sqrt(variance[first, second] + 1e-300)
        bonferroni = -ndtri(0.025 / max(len(z), 1))
        best = np.argsort(-z)[:most]
        best = best[z[best] > bonferroni]
        products = list(zip(trends[first[best]], trends[second[best]], strict=True))
        return Basis(self.tables, self.orders, products)


def _feature_columns(feature: Feature, n_rows: int, n_curves: int) -> tuple[Array, Array]:
    """One feature's table, (n_codes, n_columns), and the order of each column."""
    shares = np.asarray(feature.shares, float)
    flagged = _flagged(shares, n_rows, feature.categorical)
    share = shares[flagged]
    indicators = np.arange(len(shares))[:, None] == flagged
    flags = (indicators - share) / np.sqrt(share * (1 - share))
    flag_orders = np.where(flagged == 0, MISSING, TREND)
    if feature.categorical:
        return flags, flag_orders
    curves = _curves(np.asarray(feature.values, float), shares, n_curves)
    roughness = np.arange(curves.shape[1])
    curve_orders = np.where(roughness == 0, TREND, CURVE + roughness - 1)
    return np.hstack([curves, flags]), np.concatenate([curve_orders, flag_orders])


def _flagged(shares: Array, n_rows: int, categorical: bool) -> Array:
    """The codes that get a flag: "missing", and a categorical's levels but for the commonest."""
    codes = np.array([0])
    if categorical:
        commonest_first = 1 + np.argsort(-shares[1:], kind="stable")
        codes = np.append(codes, commonest_first[1:_MOST_LEVELS])
    smaller_side = np.minimum(shares[codes], 1 - shares[codes])
    return codes[smaller_side * n_rows >= _FEWEST_ROWS]


def _curves(values: Array, shares: Array, most: int) -> Array:
    """Orthonormal curves over a numeric feature's codes, smoothest first; 0 where it is missing.

    A cubic comes first, then cosines of the rank. A skewed feature's cubic is in its normal
    scores, lest a few rows own it, and the raw value joins as a curve of its own.
    """
    seen = 1 + np.flatnonzero(shares[1:] > 0)
    if len(seen) < 2:
        return np.zeros((len(shares), 0))
    mass = shares[seen] / shares[seen].sum()
    rank = np.cumsum(mass) - mass / 2
    raw = _standardised(values[seen], mass)
    normal = _standardised(ndtri(rank), mass)
    correlation = mass @ (raw * normal)
    base = raw if correlation > 0.95 else normal
    waves = [np.cos(np.pi * k * rank) for k in range(2, 2 * most)]
    curves = np.zeros((len(seen), 0))
    for candidate in (base, raw, base**2, base**3, *waves):
        curve = _standardised(candidate, mass)
        curve -= curves @ (mass * curve @ curves)  # Gram-Schmidt
        if mass @ curve**2 > 0.01 and curves.shape[1] < most:
            curves = np.column_stack([curves, _standardised(curve, mass)])
    table = np.zeros((len(shares), curves.shape[1]))
    table[seen] = curves / np.sqrt(shares[seen].sum())
    return table


def _standardised(values: Array, mass: Array) -> Array:
    centred = values - mass @ values
    spread = np.sqrt(mass @ centred**2)
    return centred / spread if spread > 1e-12 * np.abs(values).max() else np.zeros_like(centred)
