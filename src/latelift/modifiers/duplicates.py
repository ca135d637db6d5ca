"""Features so alike that no test given the others could tell them apart."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from latelift.cohort.rows import Rows
from latelift.modifiers.basis import MISSING, TREND, Basis
from latelift.types import Array

_SHARED_VARIANCE = 0.9  # the share of a feature that another must explain to be joined with it


def duplicate_groups(rows: Rows, basis: Basis) -> list[Array]:
    """The features' numbers, in groups. Most stand alone.

    Two are joined if one explains 90% of the other, either outright or once the rest are held
    fixed. The second catches a total and its parts, or a category given as several flags. Being
    missing together joins nothing.
    """
    columns = basis.columns(rows.codes) * np.sqrt(rows.weight / rows.weight.sum())[:, None]
    gram = columns.T @ columns + 1e-6 * np.eye(columns.shape[1])
    owner = basis.owners[:, 0]
    trend = basis.order == TREND
    n_features = len(basis.tables)

    outright = _explained(gram, owner, basis.order != MISSING, trend, n_features)
    joined = outright > _SHARED_VARIANCE
    if len(rows) > 2 * trend.sum():
        precision = np.linalg.inv(gram[np.ix_(trend, trend)])
        every = np.ones(len(precision), bool)
        given_the_rest = _explained(precision, owner[trend], every, every, n_features)
        joined |= given_the_rest > _SHARED_VARIANCE
    n_groups, labels = connected_components(joined, directed=False)
    return [np.flatnonzero(labels == label) for label in range(n_groups)]


def _explained(gram: Array, owner: Array, usable: Array, trend: Array, n_features: int) -> Array:
    """[i, j]: the mean R^2 of feature j's `trend` columns on feature i's `usable` columns."""
    totals = np.zeros((n_features, n_features))
    for feature in range(n_features):
        own = usable & (owner == feature)
        cross = gram[np.ix_(own, trend)]
        coefficients = np.linalg.solve(gram[np.ix_(own, own)], cross)
        r_squared = np.sum(cross * coefficients, axis=0) / np.diag(gram)[trend]
        totals[feature] = np.bincount(owner[trend], r_squared, n_features)
    n_trends = np.bincount(owner[trend], minlength=n_features)
    return totals / np.maximum(n_trends, 1)
