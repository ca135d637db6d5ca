"""The test of whether an arm's effect differs between people at all."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from latelift.cohort.encoding import Feature
from latelift.inference.estimator import weighted_means
from latelift.inference.scores import ScoreTable
from latelift.modifiers.multiplicity import cauchy_combination
from latelift.types import Array

MOST_LEVELS = 12  # of one feature, that are tested
FEWEST_ROWS = 30  # of the smallest arm, expected in a level that is tested by itself


def feature_p_values(centred: ScoreTable) -> Array:
    """For a trend and a curve in each number, and each common level: does the effect follow it?

    No model chose these directions, so unlike a fitted ranking's their tests have a known level.
    """
    cohort = centred.source.cohort
    smallest_arm = cohort.summary["rows"].iloc[centred.arms].min()
    least_share = FEWEST_ROWS / smallest_arm
    tables = [_directions(feature, least_share) for feature in cohort.encoding.features]
    if not any(table.shape[1] for table in tables):
        return np.zeros(0)
    codes = cohort.parts.map(lambda rows: rows.codes)
    found = weighted_means(centred, codes, partial(_columns, tables))
    return np.array([means.difference(1, 0, 0.95)["p_value"] for means in found])


def combined(*families: tuple[float, Sequence[float] | Array]) -> float:
    """One p-value from families of dependent tests, each given with its share; 1 without any."""
    given = [(share, tests) for share, tests in families if len(tests)]
    if not given:
        return 1.0
    shares = np.concatenate([np.full(len(tests), share / len(tests)) for share, tests in given])
    p_values = np.concatenate([tests for _, tests in given])
    return float(cauchy_combination(p_values, shares / shares.sum()))


def _directions(feature: Feature, least_share: float) -> Array:
    """(n_codes, k): columns of mean 0. Numbers enter by rank, so outliers have no pull."""
    shares = feature.shares
    flags = feature.indicators(MOST_LEVELS)
    common = shares @ flags**2 >= min(least_share, 0.2)
    flags = flags[:, common]
    if feature.categorical or np.count_nonzero(shares[1:]) < 2:
        return flags
    present = shares[1:] / shares[1:].sum()
    trend = np.cumsum(present) - present / 2 - 0.5
    curves = [trend]
    if len(present) > 2:
        curves.append(trend**2 - present @ trend**2)
    with_missing = np.pad(np.column_stack(curves), ((1, 0), (0, 0)))
    return np.column_stack([flags, with_missing])


def _columns(tables: Sequence[Array], codes: Array) -> Iterator[Array]:
    """Each direction's value in each row."""
    for table, column in zip(tables, codes.T, strict=True):
        yield from table.T.take(column, axis=1)
