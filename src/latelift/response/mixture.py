"""The delay family with two speeds: some respond soon, and the rest after a longer wait."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.special import expit

from latelift.response.families import NUMPY, Backend, Family, LogLogistic, softplus
from latelift.types import Array

SPEED = LogLogistic()
NARROWER = 0.5  # in log spread: each speed is narrower than a delay that had to describe both
LOG_GAPS = (-5.0, 3.0)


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
    def _speeds(theta: Array, xp: Any = np) -> tuple[Array, Array, Array]:
        """Half the gap, and the theta of the quicker and of the slower."""
        gap = xp.exp(xp.clip(theta[2], *LOG_GAPS))
        quick = xp.stack([theta[0] - gap, theta[3] - NARROWER])
        return gap, quick, xp.stack([theta[0] + gap, theta[4] - NARROWER])

    def _mixed(self, each: Any, t: Array, theta: Array, backend: Backend) -> Array:
        quick, slow = (each(t, own, backend) for own in self._speeds(theta, backend.xp)[1:])
        return backend.xp.logaddexp(quick + theta[1], slow) - softplus(theta[1], backend)

    def log_sf(self, t: Array, theta: Array, backend: Backend = NUMPY) -> Array:
        return backend.xp.minimum(self._mixed(SPEED.log_sf, t, theta, backend), 0.0)

    def log_pdf(self, t: Array, theta: Array, backend: Backend = NUMPY) -> Array:
        return self._mixed(SPEED.log_pdf, t, theta, backend)

    def _mixed_gradient(self, each: Any, t: Array, theta: Array) -> tuple[Array, Array]:
        gap, *speeds = self._speeds(theta)
        (quick, by_quick), (slow, by_slow) = (each(t, own) for own in speeds)
        odds = quick + theta[1] - slow
        share = expit(odds)
        by_quick, by_slow = by_quick * share, by_slow * (1 - share)
        gradient = [
            by_quick[0] + by_slow[0],
            share - expit(theta[1]),
            gap * (by_slow[0] - by_quick[0]) * (np.clip(theta[2], *LOG_GAPS) == theta[2]),
        ]
        value = np.maximum(quick + theta[1], slow) + softplus(-np.abs(odds)) - softplus(theta[1])
        return value, np.stack([*gradient, by_quick[1], by_slow[1]])

    def log_sf_gradient(self, t: Array, theta: Array) -> tuple[Array, Array]:
        return self._mixed_gradient(SPEED.log_sf_gradient, t, theta)

    def log_pdf_gradient(self, t: Array, theta: Array) -> tuple[Array, Array]:
        return self._mixed_gradient(SPEED.log_pdf_gradient, t, theta)

    def mean(self, theta: Array) -> Array:
        quick, slow = map(SPEED.mean, self._speeds(theta)[1:])
        return expit(theta[1]) * quick + expit(-theta[1]) * slow
