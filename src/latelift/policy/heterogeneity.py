"""The test of whether an arm's effect differs between people at all."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from latelift.arrays import Array
from latelift.cohort.encoding import Feature, looked_up
from latelift.modifiers.multiplicity import cauchy_combination
from latelift.policy.contrasts import weighted_effects
from latelift.policy.evidence import Evidence

FEATURES_PER_PASS = 16
MOST_LEVELS = 12
FEWEST_ROWS = 30  # of the smallest arm, expected in a level that is tested by itself


def feature_p_values(evidence: Evidence, arm: int) -> Array:
    """For a trend and a bend in each number, and for each common level: does the effect follow it?

    No model chose these directions, so unlike a fitted ranking's their tests have a known level.
    """
    least = FEWEST_ROWS / evidence.cohort.summary["rows"].iloc[[0, arm]].min()
    tables = [_directions(feature, least) for feature in evidence.cohort.encoding.features]
    pieces, found = evidence.parts.map(lambda chunk: (chunk, chunk.rows.codes)), []
    for start in range(0, len(tables), FEATURES_PER_PASS):
        at = slice(start, start + FEATURES_PER_PASS)
        if width := sum(table.shape[1] for table in tables[at]):
            columns = partial(_columns, tables[at], at)
            found += weighted_effects(evidence, arm, pieces, columns, np.zeros(width), 0.95)
    return np.array([row["p_value"] for row in found])


def combined(*families: tuple[float, Sequence[float] | Array]) -> float:
    """One p-value from families of dependent tests, each given with its say; 1 without any."""
    given = [(say, tests) for say, tests in families if len(tests)]
    if not given:
        return 1.0
    shares = np.concatenate([np.full(len(tests), say / len(tests)) for say, tests in given])
    p_values = np.concatenate([tests for _, tests in given])
    return float(cauchy_combination(p_values, shares / shares.sum()))


def _directions(feature: Feature, least: float) -> Array:
    """(n_codes, k): columns of mean 0. Numbers enter by rank, so outliers have no pull."""
    shares, table = feature.shares, feature.indicators(MOST_LEVELS)
    table = table[:, shares @ table**2 >= min(least, 0.2)]
    if feature.categorical or np.count_nonzero(shares[1:]) < 2:
        return table
    present = shares[1:] / shares[1:].sum()
    rank = np.cumsum(present) - present / 2 - 0.5
    curves = np.column_stack([rank, rank**2 - present @ rank**2][: min(2, len(rank) - 1)])
    return np.column_stack([table, np.pad(curves, ((1, 0), (0, 0)))])


def _columns(tables: Sequence[Array], at: slice, codes: Array) -> Array:
    return looked_up(tables, codes[:, at])
