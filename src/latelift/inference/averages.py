"""Weighted means of per-row values, by group, with errors that respect clusters."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import numpy as np
import pandas as pd
from scipy import sparse

from latelift.arrays import Array
from latelift.cohort.parts import Parts

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Terms:
    """One chunk's `values` (n, k), with each row's weight, cluster hash and group number."""

    values: Array
    weight: Array
    unit: Array
    group: Array | None = None


@dataclass(frozen=True, eq=False)
class Mean:
    """One group's means and their covariance, which is NaN where there is one cluster or row.

    `freedom` is for Student's t: the effective number of independent units, less 1. With
    clusters, `clusters` counts those in which each column is not zero.
    """

    value: Array
    covariance: Array
    freedom: float
    rows: int
    weight: float
    clusters: Array | None = None


def means(
    parts: Parts[T], terms: Callable[[T], Terms], clustered: bool, n_groups: int = 1
) -> list[Mean | None]:
    """The mean of each group, or None for a group with no weight."""
    if not clustered:
        sums = parts.sum(lambda piece: _row_sums(terms(piece), n_groups))
        return [_of_rows(*group) for group in zip(*sums, strict=True)]
    totals = pd.concat(parts.gather(partial(_cluster_sums, terms))).groupby(level=[0, 1]).sum()
    found = {group: table.to_numpy() for group, table in totals.groupby(level=0)}
    return [_of_clusters(found[group]) if group in found else None for group in range(n_groups)]


def _row_sums(terms: Terms, n_groups: int) -> tuple[Array, Array, Array]:
    """Per group: rows, sums of w (1, v), and sums of their outer products."""
    weighted = np.column_stack([terms.weight, terms.weight[:, None] * terms.values])
    if terms.group is None:
        return np.array([len(weighted)]), weighted.sum(axis=0)[None], (weighted.T @ weighted)[None]
    counts = np.bincount(terms.group, minlength=n_groups)
    blocks = np.split(weighted[np.argsort(terms.group, kind="stable")], np.cumsum(counts)[:-1])
    return counts, np.array([b.sum(axis=0) for b in blocks]), np.array([b.T @ b for b in blocks])


def _of_rows(rows: int, sums: Array, products: Array) -> Mean | None:
    if sums[0] <= 0:
        return None
    mean, units = sums[1:] / sums[0], sums[0] ** 2 / products[0, 0]
    centring = np.column_stack([-mean, np.eye(len(mean))])
    small = units / (units - 1) if units > 1 + 1e-9 else np.nan
    covariance = small * centring @ products @ centring.T / sums[0] ** 2
    return Mean(mean, covariance, units - 1, int(rows), float(sums[0]))


def _cluster_sums(terms_of: Callable[[T], Terms], piece: T) -> pd.DataFrame:
    terms = terms_of(piece)
    n = len(terms.weight)
    group = np.zeros(n, int) if terms.group is None else terms.group
    cluster, units = pd.factorize(terms.unit)
    cell, cells = pd.factorize(group.astype(np.int64) * len(units) + cluster)
    summing = sparse.csr_array((np.ones(n), (cell, np.arange(n))), shape=(len(cells), n))
    columns = np.column_stack([np.ones(n), terms.weight, terms.weight[:, None] * terms.values])
    numbers, clusters = np.divmod(cells, max(len(units), 1))
    return pd.DataFrame(summing @ columns, pd.MultiIndex.from_arrays([numbers, units[clusters]]))


def _of_clusters(totals: Array) -> Mean | None:
    """Each cluster's residual is scaled up for its own pull on the mean (the CR2 correction)."""
    weights, total = totals[:, 1], totals[:, 1].sum()
    if total <= 0:
        return None
    mean, shares = totals[:, 2:].sum(axis=0) / total, weights / total
    rest = np.where(shares < 1 - 1e-9, 1 - shares, np.nan)
    residuals = (totals[:, 2:] / total - shares[:, None] * mean) / np.sqrt(rest)[:, None]
    units = 1 / (shares @ shares)
    rows, clusters = int(totals[:, 0].sum()), np.count_nonzero(totals[:, 2:], axis=0)
    return Mean(mean, residuals.T @ residuals, units - 1, rows, float(total), clusters)
