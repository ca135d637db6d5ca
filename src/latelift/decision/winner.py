"""The best of several estimates looks better than it is. This says by how much.

It is the hybrid estimator of Andrews, Kitagawa and McCloskey (2024): normal theory given which
estimate won, kept within limits that hold for all of them at once.
"""

import numpy as np
from scipy.optimize import brentq
from scipy.stats import truncnorm

from latelift.decision.multiplicity import critical_value, loadings
from latelift.types import Array

OUTER_SHARE = 0.1  # of the chance of error: what the limits for all at once take
INSIDE = 1e-6  # standard errors, so that no range is empty


def hybrid(estimates: Array, covariance: Array, level: float) -> Array:
    """The lower limit, the median-unbiased estimate and the upper limit of the highest estimate's
    true value, each as a number of standard errors from that estimate."""
    least, most = _winning_range(estimates, covariance)
    outer = OUTER_SHARE * (1 - level)
    reach = critical_value(loadings(covariance), outer / 2)

    def below(truth: float, wanted: float) -> float:
        """The chance of an estimate lower than that seen, given its win, less `wanted`."""
        low = max(least - truth, -reach)
        high = min(most - truth, reach)
        return float(truncnorm.cdf(-truth, low, high)) - wanted

    def truth_at(chance: float) -> float:
        end = reach - INSIDE
        if below(-end, chance) < 0:
            return -reach
        return reach if below(end, chance) > 0 else brentq(below, -end, end, args=(chance,))

    tail = (1 - level - outer) / (2 * (1 - outer))
    return np.array([truth_at(1 - tail), truth_at(0.5), truth_at(tail)])


def _winning_range(estimates: Array, covariance: Array) -> tuple[float, float]:
    """How far the winner could move, in standard errors, and still win. The others move with it
    as far as their covariance says."""
    winner = int(np.argmax(estimates))
    error = np.sqrt(covariance[winner, winner])
    leads = np.delete(estimates[winner] - estimates, winner)
    widening = np.delete(error - covariance[winner] / error, winner)  # of each lead, per error
    least = np.max(-leads[widening > 0] / widening[widening > 0], initial=-np.inf)
    most = np.min(-leads[widening < 0] / widening[widening < 0], initial=np.inf)
    return min(float(least), -INSIDE), max(float(most), INSIDE)
