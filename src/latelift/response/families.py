"""Delay families: parameters in, a density and a survival curve out.

`theta` has the parameters on its first axis: the location (a log time scale, so larger is later)
and then the family's shape parameters. Its other axes broadcast against the times `t`, which are
positive and already divided by the cohort's time scale. All-zero shapes are a sound start.

The value methods take a `Backend`, so that one formula serves NumPy and JAX.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from types import ModuleType
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import special

from latelift.types import Array


class Backend(NamedTuple):
    """An array module and its special functions."""

    xp: ModuleType
    special: ModuleType

    def __repr__(self) -> str:
        return f"Backend({self.xp.__name__})"


NUMPY = Backend(np, special)
LOG_ROOT_TWO_PI = 0.5 * float(np.log(2 * np.pi))  # the normal density's constant
MOST_LOG_SPREAD = 6.0  # either way: keeps the standardised time finite
QUADRATURE_NODES = 24  # for a restricted mean


def softplus(z: Array, backend: Backend = NUMPY) -> Array:
    """log(1 + exp(z)), without overflow."""
    xp = backend.xp
    if xp is not np:  # automatic differentiation gets the slope wrong at the kink below
        return xp.logaddexp(z, 0.0)
    return np.maximum(z, 0.0) + np.log1p(np.exp(-np.abs(z)))


class Family(ABC):
    """The distribution of the delay among those who respond."""

    name: ClassVar[str]

    @property
    @abstractmethod
    def n_shapes(self) -> int:
        """How many parameters follow the location."""

    @property
    def unshifted(self) -> "Family":
        """The smooth family itself, without any onset or heap at zero."""
        return self

    def adapted(self, delays: Array) -> "Family":
        """This family with any settings that it reads from the observed delays filled in."""
        return self

    def prepared(self, t: Array) -> Any:
        """Times in any form that the two gradient methods take, for use with many `theta`."""
        return t

    @abstractmethod
    def log_sf(self, t: Array, theta: Array, backend: Backend = NUMPY) -> Array:
        """log P(D > t)."""

    @abstractmethod
    def log_pdf(self, t: Array, theta: Array, backend: Backend = NUMPY) -> Array:
        """The log density at t."""

    @abstractmethod
    def log_sf_gradient(self, t: Array, theta: Array) -> tuple[Array, Array]:
        """`log_sf` and its derivatives by each parameter, stacked on the first axis."""

    @abstractmethod
    def log_pdf_gradient(self, t: Array, theta: Array) -> tuple[Array, Array]:
        """`log_pdf` and its derivatives by each parameter, stacked on the first axis."""

    @abstractmethod
    def mean(self, theta: Array) -> Array:
        """E[D], or infinity where the tail is too heavy for a mean."""

    def restricted_mean(self, limit: float, theta: Array) -> Array:
        """E[min(D, limit)], by Gauss-Legendre quadrature in the cube root of time."""
        nodes, weights = np.polynomial.legendre.leggauss(QUADRATURE_NODES)
        roots = (nodes + 1) / 2  # from [-1, 1] to [0, 1]
        total = np.zeros(theta.shape[1:])
        for root, weight in zip(roots, weights / 2, strict=True):
            time = np.full((1,) * total.ndim, limit * root**3)
            survival = np.exp(self.log_sf(time, theta))
            jacobian = 3 * limit * root**2
            total += jacobian * weight * survival
        return total


class LogLocationScale(Family):
    """log D = location + spread * Z. The one shape parameter is the log of the spread."""

    @property
    def n_shapes(self) -> int:
        return 1

    @abstractmethod
    def standard_log_sf(self, z: Array, backend: Backend) -> Array:
        """log P(Z > z)."""

    @abstractmethod
    def standard_log_pdf(self, z: Array, backend: Backend) -> Array:
        """The log density of Z."""

    @abstractmethod
    def standard_slope(self, z: Array) -> Array:
        """The derivative of `standard_log_pdf`."""

    def _standardise(self, t: Array, theta: Array, xp: ModuleType) -> tuple[Array, Array | float]:
        """The value of Z at time t, and the log spread within its limits."""
        log_spread = xp.clip(theta[1], -MOST_LOG_SPREAD, MOST_LOG_SPREAD) if self.n_shapes else 0.0
        z = (xp.log(t) - theta[0]) * xp.exp(-log_spread)
        return z, log_spread

    def log_sf(self, t: Array, theta: Array, backend: Backend = NUMPY) -> Array:
        z, _ = self._standardise(t, theta, backend.xp)
        return self.standard_log_sf(z, backend)

    def log_pdf(self, t: Array, theta: Array, backend: Backend = NUMPY) -> Array:
        z, log_spread = self._standardise(t, theta, backend.xp)
        return self.standard_log_pdf(z, backend) - log_spread - backend.xp.log(t)

    def log_sf_gradient(self, t: Array, theta: Array) -> tuple[Array, Array]:
        z, log_spread = self._standardise(t, theta, np)
        value = self.standard_log_sf(z, NUMPY)
        hazard = np.exp(self.standard_log_pdf(z, NUMPY) - value)
        by_location = hazard * np.exp(-log_spread)
        by_spread = hazard * z
        return value, self._stacked(by_location, by_spread, theta)

    def log_pdf_gradient(self, t: Array, theta: Array) -> tuple[Array, Array]:
        z, log_spread = self._standardise(t, theta, np)
        value = self.standard_log_pdf(z, NUMPY) - log_spread - np.log(t)
        fall = -self.standard_slope(z)
        by_location = fall * np.exp(-log_spread)
        by_spread = fall * z - 1
        return value, self._stacked(by_location, by_spread, theta)

    def _stacked(self, by_location: Array, by_spread: Array, theta: Array) -> Array:
        """The derivatives by `theta`. Past its limits, the spread moves nothing."""
        if not self.n_shapes:
            return by_location[None]
        within_limits = np.abs(theta[1]) <= MOST_LOG_SPREAD
        return np.stack([by_location, by_spread * within_limits])


@dataclass(frozen=True)
class Weibull(LogLocationScale):
    """S(t) = exp(-(t / scale)^k), with scale = exp(location) and k = 1 / spread."""

    name: ClassVar[str] = "weibull"
    _LARGEST: ClassVar[float] = 20.0  # survival is zero long before; the cap keeps exp finite

    def standard_log_sf(self, z: Array, backend: Backend) -> Array:
        return -backend.xp.exp(backend.xp.minimum(z, self._LARGEST))

    def standard_log_pdf(self, z: Array, backend: Backend) -> Array:
        return backend.xp.minimum(z, self._LARGEST) + self.standard_log_sf(z, backend)

    def standard_slope(self, z: Array) -> Array:
        return 1 + self.standard_log_sf(z, NUMPY)

    def mean(self, theta: Array) -> Array:
        return np.exp(theta[0]) * special.gamma(1 + np.exp(theta[1]))


@dataclass(frozen=True)
class Exponential(Weibull):
    """S(t) = exp(-t / mean), with mean = exp(location)."""

    name: ClassVar[str] = "exponential"

    @property
    def n_shapes(self) -> int:
        return 0

    def mean(self, theta: Array) -> Array:
        return np.exp(theta[0])


@dataclass(frozen=True)
class LogNormal(LogLocationScale):
    """log D is normal."""

    name: ClassVar[str] = "lognormal"

    def standard_log_sf(self, z: Array, backend: Backend) -> Array:
        return backend.special.log_ndtr(-z)

    def standard_log_pdf(self, z: Array, backend: Backend) -> Array:
        return -0.5 * z * z - LOG_ROOT_TWO_PI

    def standard_slope(self, z: Array) -> Array:
        return -z

    def mean(self, theta: Array) -> Array:
        return np.exp(theta[0] + 0.5 * np.exp(2 * theta[1]))


@dataclass(frozen=True)
class LogLogistic(LogLocationScale):
    """log D is logistic.

    The mean is infinite from a spread of 1 on. From 0.9 it is ten times the median and set by
    delays that nobody will observe, so it counts as infinite there too.
    """

    name: ClassVar[str] = "loglogistic"
    _WIDEST: ClassVar[float] = 0.9  # the spread from which the mean counts as infinite

    def standard_log_sf(self, z: Array, backend: Backend) -> Array:
        return -softplus(z, backend)

    def standard_log_pdf(self, z: Array, backend: Backend) -> Array:
        return z - 2 * softplus(z, backend)

    def standard_slope(self, z: Array) -> Array:
        return -np.tanh(z / 2)

    def mean(self, theta: Array) -> Array:
        spread = np.exp(theta[1])
        finite_mean = np.exp(theta[0]) / np.sinc(np.minimum(spread, self._WIDEST))
        return np.where(spread < self._WIDEST, finite_mean, np.inf)
