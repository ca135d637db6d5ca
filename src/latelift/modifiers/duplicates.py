"""Features so alike that no test given the others could tell them apart."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from latelift.cohort.rows import Rows
from latelift.modifiers.basis import MISSING, TREND, Basis
from latelift.types import Array

_SHARED_VARIANCE = 0.9


def duplicate_groups(rows: Rows, basis: Basis) -> list[Array]:
    """The features' numbers, in groups. Most stand alone.

    Two are joined if one explains 90% of the other, either outright or once the rest are held
    fixed. The second catches a total and its parts, or a category given as several flags. Being
    missing together joins nothing.
    """
    columns = basis.columns(rows.codes) * np.sqrt(rows.weight / rows.weight.sum())[:, None]
    gram = columns.T @ columns + 1e-6 * np.eye(columns.shape[1])
    owner, trend = basis.owners[:, 0], basis.order == TREND
    n_features = len(basis.tables)
    counts = np.maximum(np.bincount(owner[trend], minlength=n_features), 1)

    def explained(matrix: Array, owner: Array, usable: Array, trend: Array) -> Array:
        """[i, j]: the mean share of feature j's trends that feature i's columns account for."""
        shares = np.zeros((n_features, n_features))
        for feature in range(n_features):
            own = usable & (owner == feature)
            cross = matrix[np.ix_(own, trend)]
            fit = np.sum(cross * np.linalg.solve(matrix[np.ix_(own, own)], cross), axis=0)
            shares[feature] = np.bincount(owner[trend], fit / np.diag(matrix)[trend], n_features)
        return shares / counts

    joined = explained(gram, owner, basis.order != MISSING, trend) > _SHARED_VARIANCE
    if len(rows) > 2 * trend.sum():
        every = np.ones(trend.sum(), bool)
        precision = np.linalg.inv(gram[np.ix_(trend, trend)])
        joined |= explained(precision, owner[trend], every, every) > _SHARED_VARIANCE
    n_groups, labels = connected_components(joined, directed=False)
    return [np.flatnonzero(labels == label) for label in range(n_groups)]
