"""How large true lifts tend to be, learned from the noisy ones of earlier tests.

Log ratios follow Student's t, so that most are small and a few are large (Azevedo et al., 2020).
Its centre, scale and tails are averaged over by marginal likelihood, which lets a short library
say little. A t is a mixture of normals, so every step has a closed form.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import chdtrc, ndtr, softmax
from scipy.stats import median_abs_deviation, norm

from latelift.types import Array

DEGREES = np.array([1.5, 2.5, 4.0, 8.0, 30.0])  # of freedom
CENTRES = np.linspace(-4, 4, 17)  # standard errors from the median
SCALES = np.geomspace(0.01, 5, 40)  # times the spread of the estimates
DEVIATIONS = np.geomspace(1e-3, 300, 70)  # of the normals, likewise


@dataclass(frozen=True, eq=False)
class Normals:
    """A mixture, with one element of each array for each normal."""

    weight: Array
    centre: Array
    deviation: Array

    @property
    def mean(self) -> float:
        return float(self.weight @ self.centre)

    def quantile(self, chance: float) -> float:
        def excess(value: float) -> float:
            return self.weight @ ndtr((value - self.centre) / self.deviation) - chance

        lowest = np.min(self.centre - 10 * self.deviation)
        highest = np.max(self.centre + 10 * self.deviation)
        return float(brentq(excess, lowest, highest))

    def given(self, estimate: float, std_error: float) -> "Normals":
        """The posterior of one true value."""
        variance = self.deviation**2 + std_error**2
        fit = norm.logpdf(estimate, self.centre, np.sqrt(variance))
        weight = softmax(np.log(self.weight + 1e-300) + fit)
        kept = self.deviation**2 / variance
        centre = self.centre + kept * (estimate - self.centre)
        return Normals(weight, centre, np.sqrt(kept) * std_error)


def fit_prior(estimates: Array, std_errors: Array) -> Normals:
    """The distribution of the next test's true value."""
    spread = max(median_abs_deviation(estimates, scale="normal"), np.median(std_errors))
    centres = np.median(estimates) + CENTRES * spread / np.sqrt(len(estimates))
    deviations = spread * DEVIATIONS
    mixtures = _t_as_normals()  # (n_degrees, n_scales, n_deviations)
    seen = np.hypot(std_errors[:, None], deviations)  # (n_tests, n_deviations)

    def log_likelihood(centre: float) -> Array:
        densities = norm.pdf(estimates[:, None], centre, seen)
        return np.log(mixtures @ densities.T + 1e-300).sum(axis=2)

    # A flat prior on the scale, as one on its logarithm would pile up at zero (Gelman, 2006).
    evidence = np.array([log_likelihood(centre) for centre in centres]) + np.log(SCALES)
    weight = np.tensordot(softmax(evidence), mixtures, 2)  # (n_centres, n_deviations)
    centre, deviation = np.meshgrid(centres, deviations, indexing="ij")
    return Normals(weight.ravel(), centre.ravel(), deviation.ravel())


def _t_as_normals() -> Array:
    """The weight of each deviation in each t, whose variance is scaled inverse chi-squared."""
    edges = np.sqrt(DEVIATIONS[1:] * DEVIATIONS[:-1])
    degrees = DEGREES[:, None, None]
    below = chdtrc(degrees, degrees * (SCALES[:, None] / edges) ** 2)
    return np.diff(below, prepend=0.0, append=1.0)
