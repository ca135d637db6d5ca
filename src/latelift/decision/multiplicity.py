"""Limits that hold for all candidates at once: several arms with one control, and a rule."""

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.optimize import brentq
from scipy.special import ndtr, ndtri

from latelift.types import Array

RULE_SHARE = 0.1  # of the chance of error: what a learned rule takes from the arms
N_NODES = 64  # of the integral over the control's error
MOST_SHARED = 0.995  # of a contrast's variance


def loadings(covariance: Array) -> Array:
    """Each contrast's correlation with the error that all of them share (Hsu, 1992).

    With a common control, that is the control's own error, and the description is exact.
    """
    count = len(covariance)
    variances = np.diag(covariance)
    shared = (covariance.sum() - variances.sum()) / max(count * (count - 1), 1)
    return np.sqrt(np.clip(shared / np.maximum(variances, 1e-300), 0, MOST_SHARED))


def critical_value(loading: Array, chance: float) -> float:
    """What the largest of the standardised errors passes with this `chance` (Dunnett, 1955)."""
    alone = float(-ndtri(chance))
    if len(loading) < 2:
        return alone
    shared, weights = hermegauss(N_NODES)
    own = np.sqrt(1 - loading**2)

    def excess(limit: float) -> float:
        each_below = ndtr((limit - np.outer(shared, loading)) / own)  # (n_nodes, n_contrasts)
        return 1 - np.average(each_below.prod(axis=1), weights=weights) - chance

    bonferroni = -ndtri(chance / len(loading))
    return float(brentq(excess, alone - 0.5, bonferroni + 0.5))


def level_for_all(loading: Array, level: float) -> float:
    """The level of each interval, such that any errs upwards as seldom as one of `level` does."""
    return float(1 - 2 * ndtr(-critical_value(loading, (1 - level) / 2)))


def shared_out(level: float, *, arms: bool, rule: bool) -> tuple[float, float]:
    """The levels of the arms together, and of the rule. Either has it all if it stands alone."""
    if not (arms and rule):
        return level, level
    error = 1 - level
    return 1 - (1 - RULE_SHARE) * error, 1 - RULE_SHARE * error
