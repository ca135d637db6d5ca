"""The transformation family: a free baseline, and a link that the rows choose.

Features shift a(D), for an increasing a that is learned (Cheng, Wei and Ying, 1995). The links are
those of Dabrowska and Doksum (1988), which run from proportional hazards to proportional odds and
beyond. So a feature may multiply a hazard or an odds, stretch time, or shift a count.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from types import ModuleType
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.special import betainc, betaln, expit

from latelift.errors import InputError
from latelift.response.families import MOST_LOG_SPREAD, NUMPY, Backend, Family, softplus
from latelift.types import Array

OUTER_SHARE = 0.03  # of the observed delays, before the first knot and after the last
BEND = 0.3  # the change in the baseline's log slope between two knots, for a shape of 1
MIDDLE_LINK = float(np.log(0.5))  # log r for a shape of 0, halfway between hazards and odds
MOST_LOG = 5.0  # either way, of r and of the baseline's slopes
HEAVIEST_TAIL = 1 / 0.9  # as a power of time; like the log-logistic's, its mean is infinite


class _Times(NamedTuple):
    """For each knot, a hat in log time that is 1 there, and its integral from a time of 1."""

    log_t: Array
    hats: Array  # (n_knots, n_times)
    areas: Array  # (n_knots, n_times)


class _Standard(NamedTuple):
    """Some times on the link's scale, and the parameters within their limits."""

    z: Array
    slopes: Array  # (n_knots, n_times)
    log_spread: Array
    log_r: Array


@dataclass(frozen=True)
class Transformation(Family):
    """S(t) = (1 + r * exp(z))^(-1 / r), where z = (a(t) - location) / spread.

    r near 0 gives proportional hazards, and r = 1 proportional odds. The slope of a in log time is
    free at each of the `knots`, linear between them and constant outside, so the Weibull and the
    log-logistic are special cases. The shapes are the log spread, the link, and the bends of a.

    Knots left out are put at quantiles of the observed delays; given ones are in multiples of the
    median observed delay.
    """

    n_knots: int = 6
    knots: tuple[float, ...] = ()
    name: ClassVar[str] = "transformation"

    def __post_init__(self) -> None:
        object.__setattr__(self, "knots", tuple(map(float, self.knots)))
        if not isinstance(self.n_knots, Integral) or self.n_knots < 1:
            raise InputError("A transformation's n_knots must be a whole number, 1 or more.")
        if not np.isfinite(self.knots).all() or (np.diff([0, *self.knots]) <= 0).any():
            raise InputError("A transformation's knots must be finite, positive and ascending.")

    @property
    def n_shapes(self) -> int:
        return 1 + (len(self.knots) or self.n_knots)

    def adapted(self, delays: Array) -> "Transformation":
        if self.knots:
            return self
        shares = np.linspace(OUTER_SHARE, 1 - OUTER_SHARE, self.n_knots)
        knots = np.unique(np.quantile(delays, shares, method="lower"))
        return replace(self, knots=tuple(knots.tolist()))

    @cached_property
    def _bends(self) -> Array:
        """(n_knots, n_knots - 1): from the bends to the log slopes, a random walk with mean 0."""
        walk = BEND * np.tri(len(self.knots), len(self.knots) - 1, -1)
        return walk - walk.mean(axis=0)

    def prepared(self, t: Array) -> _Times:
        return self._times(t, np)

    def _times(self, t: Array, xp: ModuleType) -> _Times:
        """A hat is the ramp up to its knot, less the ramp up to the next."""
        log_t = xp.log(t)
        log_knots = np.log(self.knots).reshape((-1,) + (1,) * t.ndim)
        widths = np.diff(log_knots, axis=0)

        def ramps_and_areas(at: Array) -> tuple[Array, Array]:
            along = (at - log_knots[:-1]) / widths
            ramps = xp.clip(along, 0, 1)
            return ramps, widths * (ramps**2 / 2 + xp.maximum(along - 1, 0))

        ramps, areas = ramps_and_areas(log_t)
        _, areas_at_one = ramps_and_areas(np.zeros(1))
        none = xp.zeros_like(log_t)[None]
        ramps = xp.concatenate([none + 1, ramps, none])
        areas = xp.concatenate([log_t[None], areas - areas_at_one, none])
        return _Times(log_t, hats=ramps[:-1] - ramps[1:], areas=areas[:-1] - areas[1:])

    def _standard(self, times: _Times, theta: Array, xp: ModuleType) -> _Standard:
        log_spread = xp.clip(theta[1], -MOST_LOG_SPREAD, MOST_LOG_SPREAD)
        log_r = xp.clip(theta[2] + MIDDLE_LINK, -MOST_LOG, MOST_LOG)
        slopes = xp.exp(xp.clip(xp.tensordot(self._bends, theta[3:], 1), -MOST_LOG, MOST_LOG))
        baseline = xp.einsum("k...,k...->...", slopes, times.areas)
        z = (baseline - theta[0]) * xp.exp(-log_spread)
        return _Standard(z, slopes, log_spread, log_r)

    def log_sf(self, t: Array, theta: Array, backend: Backend = NUMPY) -> Array:
        xp = backend.xp
        z, _, _, log_r = self._standard(self._times(t, xp), theta, xp)
        return -softplus(z + log_r, backend) * xp.exp(-log_r)

    def log_pdf(self, t: Array, theta: Array, backend: Backend = NUMPY) -> Array:
        xp = backend.xp
        times = self._times(t, xp)
        z, slopes, log_spread, log_r = self._standard(times, theta, xp)
        slope = xp.einsum("k...,k...->...", slopes, times.hats)
        of_z = z - softplus(z + log_r, backend) * (1 + xp.exp(-log_r))
        return of_z + xp.log(slope) - log_spread - times.log_t

    def log_sf_gradient(self, t: Array, theta: Array) -> tuple[Array, Array]:
        times = t if isinstance(t, _Times) else self.prepared(t)
        standard = self._standard(times, theta, np)
        odds = standard.z + standard.log_r
        over_r = np.exp(-standard.log_r)
        value = -softplus(odds) * over_r
        by_z = -expit(odds) * over_r
        return value, self._chained(times, standard, by_z, by_log_r=by_z - value)

    def log_pdf_gradient(self, t: Array, theta: Array) -> tuple[Array, Array]:
        times = t if isinstance(t, _Times) else self.prepared(t)
        standard = self._standard(times, theta, np)
        odds = standard.z + standard.log_r
        over_r = np.exp(-standard.log_r)
        log_base = softplus(odds)  # of 1 + r * exp(z)
        fall = expit(odds) * (1 + over_r)
        gradient = self._chained(times, standard, 1 - fall, by_log_r=log_base * over_r - fall)

        parts = standard.slopes * times.hats
        slope = parts.sum(axis=0)
        gradient[1] -= np.abs(standard.log_spread) < MOST_LOG_SPREAD
        gradient[3:] += np.tensordot(self._bends.T, parts / slope, 1)
        of_z = standard.z - log_base * (1 + over_r)
        return of_z + np.log(slope) - standard.log_spread - times.log_t, gradient

    def _chained(self, times: _Times, standard: _Standard, by_z: Array, by_log_r: Array) -> Array:
        """The derivatives by `theta`. Past their limits, the spread and the link move nothing."""
        by_baseline = by_z * np.exp(-standard.log_spread)
        gradient = np.empty((self.n_shapes + 1, *by_z.shape))
        gradient[0] = -by_baseline
        gradient[1] = -by_z * standard.z * (np.abs(standard.log_spread) < MOST_LOG_SPREAD)
        gradient[2] = by_log_r * (np.abs(standard.log_r) < MOST_LOG)
        gradient[3:] = by_baseline * np.tensordot(self._bends.T, standard.slopes * times.areas, 1)
        return gradient

    def mean(self, theta: Array) -> Array:
        """Past the last knot the delay is Burr's type XII, whose integral is an incomplete beta."""
        last = self.knots[-1]
        times = self.prepared(np.full((1,) * (theta.ndim - 1), last))
        z, slopes, log_spread, log_r = self._standard(times, theta, np)
        root = np.exp(log_spread) / slopes[-1]  # exp(z) grows as time to the power 1 / root
        finite = np.exp(-log_r) > HEAVIEST_TAIL * root
        rest = np.where(finite, np.exp(-log_r) - root, 1.0)
        odds = z + log_r
        with np.errstate(divide="ignore", over="ignore"):
            log_integral = betaln(rest, root) + np.log(betainc(rest, root, expit(-odds)))
            tail = last * root * np.exp(log_integral - root * odds)
        return np.where(finite, self.restricted_mean(last, theta) + tail, np.inf)
