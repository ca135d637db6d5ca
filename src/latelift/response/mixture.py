"""The delay family with two speeds: some respond soon, and the rest after a longer wait."""

from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import ClassVar

import numpy as np
from scipy.special import expit

from latelift.response.families import NUMPY, Backend, Family, LogLogistic, softplus
from latelift.types import Array

SPEED = LogLogistic()  # the family of each speed
NARROWER = 0.5  # in log spread: each speed is narrower than a delay that had to describe both
LOG_GAPS = (-5.0, 3.0)  # the limits of the log of half the gap


@dataclass(frozen=True)
class Mixture(Family):
    """Two log-logistic delays, one on each side of the location.

    The shapes are the logit of the quicker one's share, the log of half the gap between their
    locations, and their log spreads.
    """

    name: ClassVar[str] = "mixture"

    @property
    def n_shapes(self) -> int:
        return 4

    @staticmethod
    def _speeds(theta: Array, xp: ModuleType = np) -> tuple[Array, Array, Array]:
        """Half the gap, and the theta of the quicker and of the slower."""
        half_gap = xp.exp(xp.clip(theta[2], *LOG_GAPS))
        quick = xp.stack([theta[0] - half_gap, theta[3] - NARROWER])
        slow = xp.stack([theta[0] + half_gap, theta[4] - NARROWER])
        return half_gap, quick, slow

    def _mixed(
        self,
        of_speed: Callable[[Array, Array, Backend], Array],
        t: Array,
        theta: Array,
        backend: Backend,
    ) -> Array:
        """The log of the speeds' weighted average, from a function that gives the log of each."""
        _, quick_theta, slow_theta = self._speeds(theta, backend.xp)
        quick_logit = theta[1]
        quick = of_speed(t, quick_theta, backend)
        slow = of_speed(t, slow_theta, backend)
        return backend.xp.logaddexp(quick + quick_logit, slow) - softplus(quick_logit, backend)

    def log_sf(self, t: Array, theta: Array, backend: Backend = NUMPY) -> Array:
        return backend.xp.minimum(self._mixed(SPEED.log_sf, t, theta, backend), 0.0)

    def log_pdf(self, t: Array, theta: Array, backend: Backend = NUMPY) -> Array:
        return self._mixed(SPEED.log_pdf, t, theta, backend)

    def _mixed_gradient(
        self, of_speed: Callable[[Array, Array], tuple[Array, Array]], t: Array, theta: Array
    ) -> tuple[Array, Array]:
        """`_mixed` and its derivatives, in which each speed counts by its posterior chance."""
        half_gap, quick_theta, slow_theta = self._speeds(theta)
        quick_logit = theta[1]
        quick, by_quick = of_speed(t, quick_theta)
        slow, by_slow = of_speed(t, slow_theta)
        log_odds = quick + quick_logit - slow
        larger = np.maximum(quick + quick_logit, slow)
        value = larger + softplus(-np.abs(log_odds)) - softplus(quick_logit)

        quick_chance = expit(log_odds)
        by_quick = by_quick * quick_chance
        by_slow = by_slow * (1 - quick_chance)
        within_limits = np.clip(theta[2], *LOG_GAPS) == theta[2]
        by_location = by_quick[0] + by_slow[0]
        by_logit = quick_chance - expit(quick_logit)
        by_gap = half_gap * (by_slow[0] - by_quick[0]) * within_limits
        return value, np.stack([by_location, by_logit, by_gap, by_quick[1], by_slow[1]])

    def log_sf_gradient(self, t: Array, theta: Array) -> tuple[Array, Array]:
        return self._mixed_gradient(SPEED.log_sf_gradient, t, theta)

    def log_pdf_gradient(self, t: Array, theta: Array) -> tuple[Array, Array]:
        return self._mixed_gradient(SPEED.log_pdf_gradient, t, theta)

    def mean(self, theta: Array) -> Array:
        _, quick, slow = self._speeds(theta)
        return expit(theta[1]) * SPEED.mean(quick) + expit(-theta[1]) * SPEED.mean(slow)
