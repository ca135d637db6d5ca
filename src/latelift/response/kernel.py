"""The flexible delay family: a hazard that is a weighted sum of Gaussian kernels in time."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from latelift.response.families import NUMPY, Backend, Family
from latelift.types import Array

ROOT_TWO_PI = float(np.sqrt(2 * np.pi))  # the area under a bump of height 1 and width 1
LEAST_HAZARD = 1e-30  # keeps its log finite


class _Times(NamedTuple):
    """(n_kernels, n_times) each: a kernel's integral up to each time, and its value there."""

    areas: Array
    bumps: Array


class _Grid(NamedTuple):
    """The kernels, on the first axis."""

    centres: Array
    widths: Array
    is_last: Array


@dataclass(frozen=True)
class Kernel(Family):
    """h(t) = exp(-location) * sum over l of exp(shape_l) * k_l(t).

    k_l is a Gaussian bump at `centres[l]`, as wide as the gap to its neighbours. Bumps alone have
    a finite integral, which would leave the response rate unidentified, so the last one stays at
    its peak for ever: delays have an exponential tail. Centres left out are put at quantiles of
    the observed delays; given ones are in multiples of the median observed delay.
    """

    n_kernels: int = 7
    centres: tuple[float, ...] = ()
    name: ClassVar[str] = "kernel"

    @property
    def n_shapes(self) -> int:
        return len(self.centres) or self.n_kernels

    def adapted(self, delays: Array) -> "Kernel":
        if self.centres:
            return self
        quantiles = np.quantile(delays, np.linspace(0.02, 0.97, self.n_kernels))
        even = np.linspace(0.0, max(quantiles[-1], 1.0), self.n_kernels)
        centres = 0.75 * quantiles + 0.25 * even  # so that tied quantiles stay apart
        return replace(self, centres=tuple(centres.tolist()))

    def _grid(self, ndim: int) -> _Grid:
        """The kernels, shaped to broadcast against times with `ndim` axes."""
        shape = (-1,) + (1,) * ndim
        centres, widths, is_last = self._flat_grid
        return _Grid(centres.reshape(shape), widths.reshape(shape), is_last.reshape(shape))

    @cached_property
    def _flat_grid(self) -> _Grid:
        centres = np.array(self.centres)
        widths = 0.6 * np.gradient(centres) if len(centres) > 1 else np.ones(1)
        return _Grid(centres, widths, is_last=np.arange(len(centres)) == len(centres) - 1)

    def prepared(self, t: Array) -> _Times:
        distinct, places = np.unique(t, return_inverse=True)
        areas = self._areas(distinct, NUMPY)
        bumps = self._bumps(distinct, NUMPY)
        return _Times(areas[:, places], bumps[:, places])

    def _bumps(self, t: Array, backend: Backend) -> Array:
        xp = backend.xp
        centres, widths, last = self._grid(t.ndim)
        z = (t - centres) / widths
        return xp.exp(-0.5 * xp.where(last, xp.minimum(z, 0.0), z) ** 2)

    def _areas(self, t: Array, backend: Backend) -> Array:
        """The integral of each kernel from 0 to t."""
        xp = backend.xp
        ndtr = backend.special.ndtr
        centres, widths, last = self._grid(t.ndim)
        z = (t - centres) / widths
        flat = xp.where(last, xp.maximum(z, 0.0), 0.0)
        under_bump = ROOT_TWO_PI * (ndtr(z - flat) - ndtr(-centres / widths))
        return widths * (under_bump + flat)

    @staticmethod
    def _heights(theta: Array, backend: Backend) -> Array:
        return backend.xp.exp(backend.xp.minimum(theta[1:] - theta[0], 20.0))

    def log_sf(self, t: Array, theta: Array, backend: Backend = NUMPY) -> Array:
        heights = self._heights(theta, backend)
        return -backend.xp.einsum("l...,l...->...", heights, self._areas(t, backend))

    def log_pdf(self, t: Array, theta: Array, backend: Backend = NUMPY) -> Array:
        hazard = (self._heights(theta, backend) * self._bumps(t, backend)).sum(axis=0)
        return backend.xp.log(hazard + LEAST_HAZARD) + self.log_sf(t, theta, backend)

    def log_sf_gradient(self, t: Array, theta: Array) -> tuple[Array, Array]:
        areas = t.areas if isinstance(t, _Times) else self._areas(t, NUMPY)
        parts = self._heights(theta, NUMPY) * areas
        total = parts.sum(axis=0)
        return -total, np.concatenate([total[None], -parts])

    def log_pdf_gradient(self, t: Array, theta: Array) -> tuple[Array, Array]:
        value, gradient = self.log_sf_gradient(t, theta)
        bumps = t.bumps if isinstance(t, _Times) else self._bumps(t, NUMPY)
        parts = self._heights(theta, NUMPY) * bumps
        hazard = parts.sum(axis=0) + LEAST_HAZARD
        gradient[0] -= 1
        gradient[1:] += parts / hazard
        return value + np.log(hazard), gradient

    def mean(self, theta: Array) -> Array:
        centres, widths, _ = self._grid(0)
        calm = float(np.max(centres + 5 * widths))  # from here on only the flat tail is left
        survival = np.exp(self.log_sf(np.full((1,) * (theta.ndim - 1), calm), theta))
        tail_hazard = self._heights(theta, NUMPY)[-1]
        return self.restricted_mean(calm, theta) + survival / tail_hazard
