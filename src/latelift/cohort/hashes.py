"""The hashes that identify rows, and the random draws that follow from them.

A draw depends on its row's hash alone, so no order or partitioning of the table changes it.
"""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from latelift.types import Array

NEARLY_NORMAL = 400  # a binomial's variance, from which its skew moves no quantile by a whole count
LEAST_TAIL = 1e-15  # keeps a quantile finite


def scramble(keys: Array, seed: int = 0) -> Array:
    """A fresh uint64 hash of `keys` for each seed."""
    salt = pd.util.hash_array(np.array([seed % 2**63], dtype=np.int64) + 1)[0]
    return pd.util.hash_array(keys.astype(np.uint64) ^ salt)


def uniform(keys: Array) -> Array:
    """A number in [0, 1] for each hash."""
    return keys / 2.0**64


def binomial(count: Array, chance: Array | float, keys: Array) -> Array:
    """For each hash, how many of its `count` people are drawn, each with this `chance`."""
    tail = uniform(keys)
    chances = np.broadcast_to(chance, len(keys))
    drawn = np.where((tail < chances) | (chances >= 1), count, 0.0)  # right for one person
    several = np.flatnonzero((count > 1) & (chances < 1))
    if len(several):
        drawn[several] = _upper_quantile(tail[several], count[several], chances[several])
    return drawn


def _upper_quantile(tail: Array, count: Array, chance: Array) -> Array:
    """The exact quantile takes time that grows with the count, so large ones are normal."""
    from scipy.stats import binom  # slow to import, and most tables have no counts

    tail = tail.clip(LEAST_TAIL, 1 - LEAST_TAIL)
    variance = count * chance * (1 - chance)
    quantile = np.round(count * chance - ndtri(tail) * np.sqrt(variance))
    small = variance < NEARLY_NORMAL
    quantile[small] = binom.isf(tail[small], count[small], chance[small])
    return quantile


def hash_labels(labels: pd.Series) -> Array:
    """A uint64 hash of each id or cluster. Whole numbers hash alike as integers and as floats."""
    if isinstance(labels.dtype, pd.CategoricalDtype):
        of_categories = hash_labels(pd.Series(labels.cat.categories))
        return of_categories[labels.cat.codes.to_numpy()]
    if pd.api.types.is_numeric_dtype(labels) and (labels.to_numpy() % 1 == 0).all():
        return scramble(labels.to_numpy(np.int64))
    if labels.dtype == object and pd.api.types.infer_dtype(labels) == "integer":  # past 64 bits
        high = np.array([(n + 2**63) >> 64 & 2**64 - 1 for n in labels], np.uint64)
        low = np.array([n & 2**64 - 1 for n in labels], np.uint64)
        return scramble(np.where(high > 0, low ^ scramble(high), low))
    return pd.util.hash_array(labels.astype(str).to_numpy(object))
