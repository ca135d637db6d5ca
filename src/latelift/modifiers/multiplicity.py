"""From many p-values to one per feature, and from those to discoveries."""

import numpy as np
import pandas as pd

from latelift.types import Array

CHANCE_HITS = 0.2  # how many features stand out in one test by chance
KEPT = 0.25  # of its share: the least that a test is left with


def cauchy_combination(p_values: Array, shares: Array) -> Array:
    """One p-value from dependent ones along the first axis (Liu and Xie, 2020).

    `shares` sum to 1 along that axis. A missing p-value keeps its share and counts as no evidence
    either way; where all are missing, so is the result.
    """
    # Unclipped, one p-value of 1 would outvote any amount of evidence from the others.
    votes = 1 / np.tan(np.pi * np.clip(p_values, 1e-300, 0.98))
    statistic = np.vecdot(shares.T, np.nan_to_num(votes).T).T
    combined = np.arctan2(1, statistic) / np.pi  # the upper tail of the Cauchy distribution
    return np.where(np.isnan(votes).all(axis=0), np.nan, combined)


def adapted_shares(p_values: Array, shares: Array) -> Array:
    """(n_tests, n_features): `shares` moved towards the tests in which other features stand out.

    A feature's own p-values have no say in its shares, as in cross-weighting (Ignatiadis and Huber,
    2021).
    """
    hits = p_values < CHANCE_HITS / p_values.shape[1]
    others_hits = hits.sum(axis=1, keepdims=True) - hits
    leaning = KEPT * shares[:, None] + others_hits
    return KEPT * shares[:, None] + (1 - KEPT) * leaning / leaning.sum(axis=0)


def result_table(p_values: Array, kind: str | Array, importance: Array) -> pd.DataFrame:
    """Results with their Benjamini-Hochberg q-values. A feature not tested (NaN) gets 1."""
    from scipy.stats import false_discovery_control

    tested = ~np.isnan(p_values)
    q_values = np.ones(len(p_values))
    if tested.any():
        q_values[tested] = false_discovery_control(p_values[tested])
    return pd.DataFrame(
        {
            "p_value": np.where(tested, p_values, 1),
            "q_value": q_values,
            "kind": kind,
            "importance": importance,
        }
    )
