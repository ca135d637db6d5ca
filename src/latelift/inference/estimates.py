"""From the arms' mean scores to estimates with intervals: rates, differences and ratios."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri, stdtr, stdtrit

from latelift.arrays import Array
from latelift.response.follow_up import Z95

COLUMNS = ["estimate", "std_error", "lower", "upper", "p_value"]
PSEUDO_RESPONSES = 2.0  # added to the variance, so that rare responses never give a false certainty


@dataclass(frozen=True, eq=False)
class Levels:
    """One mean per arm, and everything that makes it uncertain.

    `grain` is how far one response moves a mean. At 95%, the unseen tail may lower a mean by
    `down` or raise it by `up`. `remainder` is the part of it that is still to come, and `settled`
    whether its follow-up is mature.
    """

    value: Array
    covariance: Array
    freedom: Array | float
    grain: Array
    down: Array
    up: Array
    remainder: Array
    settled: Array

    @staticmethod
    def seen(value: Array, covariance: Array, freedom: Array | float, grain: Array) -> "Levels":
        """Means that owe nothing to the tail."""
        nothing = np.zeros(len(value))
        return Levels(value, covariance, freedom, grain, nothing, nothing, nothing, nothing == 0)

    def rate(self, arm: int, level: float) -> dict[str, Any]:
        return bounded(self.combination(self._unit(arm), level), 0.0, 1.0)

    def difference(self, arm: int, reference: int, level: float) -> dict[str, Any]:
        return self.combination(self._unit(arm) - self._unit(reference), level)

    def lift(self, arm: int, reference: int, level: float) -> dict[str, Any]:
        """value[arm] / value[reference] - 1, with its interval taken on the log scale."""
        top, bottom = float(self.value[arm]), float(self.value[reference])
        if top < self.grain[arm] / 2 or bottom < self.grain[reference] / 2:
            ratio = np.maximum(top, 0) / bottom if bottom >= self.grain[reference] / 2 else np.nan
            return dict(zip(COLUMNS, (ratio - 1, np.nan, -1.0, np.inf, np.nan), strict=True))
        slopes = self._unit(arm) / top - self._unit(reference) / bottom
        logged = self.combination(slopes, level, float(np.log(top / bottom)))
        with np.errstate(over="ignore"):
            limits = {
                name: float(np.expm1(logged[name])) for name in ("estimate", "lower", "upper")
            }
        return logged | limits | {"std_error": logged["std_error"] * top / bottom}

    def combination(
        self, slopes: Array, level: float, estimate: float | None = None
    ) -> dict[str, Any]:
        """A weighted sum of the means; or any `estimate` that moves with them by `slopes`.

        The tails' slack adds to the sampling error in squares. The interval also reaches the value
        that would stand if nothing more came; short of maturity, with its own sampling error.
        """
        estimate = float(slopes @ self.value) if estimate is None else estimate
        used = slopes != 0
        variance = slopes[used] @ self.covariance[np.ix_(used, used)] @ slopes[used]
        variance += PSEUDO_RESPONSES * np.mean((slopes * self.grain)[used] ** 2)
        if not variance > 0:
            return dict(zip(COLUMNS, (estimate, *[np.nan] * 4), strict=True))
        freedom = max(float(np.broadcast_to(self.freedom, used.shape)[used].min()), 1.0)
        z = ndtri(0.5 + level / 2)
        sampling = np.sqrt(variance) * stdtrit(freedom, 0.5 + level / 2) / z
        to_come = float(slopes @ self.remainder)

        def error(sign: int) -> float:
            """The standard error that gives the limit below (-1) or above (+1)."""
            slack = np.where(sign * slopes > 0, self.up, self.down) * slopes
            back = max(-sign * to_come, 0.0)
            if not self.settled[used].all():
                return float(
                    np.maximum(np.hypot(sampling, np.linalg.norm(slack) / Z95), back / z + sampling)
                )
            return float(np.hypot(sampling, max(float(np.linalg.norm(slack)), back) / Z95))

        below, above = error(-1), error(1)
        toward_zero = (below if estimate > 0 else above) * np.sqrt(variance) / sampling
        p_value = 2 * stdtr(freedom, -abs(estimate) / toward_zero)
        std_error = (below + above) / 2 * np.sqrt(variance) / sampling
        numbers = (estimate, std_error, estimate - z * below, estimate + z * above, p_value)
        return dict(zip(COLUMNS, map(float, numbers), strict=True))

    def _unit(self, arm: int) -> Array:
        return np.eye(len(self.value))[arm]


def bounded(row: dict[str, Any], least: float, most: float) -> dict[str, Any]:
    """The estimate and its limits, kept within what is possible."""
    return row | {
        name: float(np.clip(row[name], least, most)) for name in COLUMNS[:1] + COLUMNS[2:4]
    }


def band_multiplier(covariance: Array, level: float) -> float:
    """How much wider than pointwise intervals a band must be to hold at every point at once."""
    errors = np.sqrt(np.diag(covariance))
    if not (used := errors > 0).any():
        return 1.0
    correlation = covariance[np.ix_(used, used)] / np.outer(errors[used], errors[used])
    values, vectors = np.linalg.eigh(correlation)
    root = vectors * np.sqrt(np.maximum(values, 0)) @ vectors.T
    draws = np.random.default_rng(0).standard_normal((10_000, len(root))) @ root
    return max(float(np.quantile(np.abs(draws).max(axis=1), level) / ndtri(0.5 + level / 2)), 1.0)
