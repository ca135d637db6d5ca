"""The one likelihood: whether a row responds at all, and if so after what delay.

With p = expit(logit), and f and S the density and survival of the delay among responders,

    a response at the exact time t contributes    p f(t),
    a response within [lower, upper) contributes  p (S(lower) - S(upper)),
    a row silent through t contributes            1 - p + p S(t).

With delayed entry, each is divided by that last chance at the time of entry.

Follow-up must be independent of the response, given the features and the arm.

`parameters` has shape (2 + n_shapes, n_rows): the logit, then the family's `theta`.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from latelift.cohort.clock import Observed
from latelift.response.families import NUMPY, Backend, Family, softplus
from latelift.types import Array

LEAST_DROP = 1e-30  # in log survival across an interval: keeps its mass above zero


def log_likelihood(
    family: Family, parameters: Array, seen: Observed, backend: Backend = NUMPY
) -> Array:
    """Each row's log likelihood."""
    logit = parameters[0]
    delay = delay_log_likelihood(family, parameters[1:], seen, backend)
    joint = backend.xp.where(seen.event, logit + delay, softplus(logit + delay, backend))
    return joint - softplus(logit, backend) + log_silences(family, parameters, seen, backend)


def log_silences(
    family: Family, parameters: Array, seen: Observed, backend: Backend = NUMPY
) -> Array | float:
    """The part of each row's log likelihood that its `silences` give."""
    if seen.silences is None:
        return 0.0
    logit = parameters[0]
    times, powers = seen.silences
    log_sf = family.log_sf(times.T, parameters[1:, None], backend)
    log_silent = softplus(logit + log_sf, backend) - softplus(logit, backend)
    return (powers.T * log_silent).sum(axis=0)


def delay_log_likelihood(
    family: Family, theta: Array, seen: Observed, backend: Backend = NUMPY
) -> Array:
    """Each row's log likelihood if it is known to respond in the end."""
    xp = backend.xp
    exact = seen.lower == seen.upper
    before = family.log_sf(seen.lower, theta, backend)
    after = family.log_sf(seen.upper, theta, backend)
    drop = xp.where(exact, 1.0, xp.maximum(before - after, LEAST_DROP))
    within = before + xp.log(-xp.expm1(-drop))
    response = xp.where(exact, family.log_pdf(seen.upper, theta, backend), within)
    return xp.where(seen.event, response, after)


def log_likelihood_gradient(
    family: Family, parameters: Array, seen: Observed
) -> tuple[Array, Array]:
    """Each row's log likelihood, and its derivatives in the shape of `parameters`."""
    return Prepared.of(family, seen)(parameters)


class _Timed(NamedTuple):
    """The positions of some rows, and one time for each, as `Family.prepared` gives it."""

    rows: Array
    time: Array


class _Bracketed(NamedTuple):
    """Likewise, with the two ends of an interval."""

    rows: Array
    lower: Array
    upper: Array


class _Raised(NamedTuple):
    """Likewise, with one column of the rows' `Silences`."""

    rows: Array
    time: Array
    power: Array


@dataclass(frozen=True, eq=False)
class Prepared:
    """Rows sorted into the three cases, each with its times as the family likes them.

    A solver asks for the same rows' gradient at many parameters.
    """

    family: Family
    silent: _Timed
    exact: _Timed
    within: _Bracketed
    silences: list[_Raised]
    order: Array  # the rows of each case in turn
    places: Array  # each row's place in that order

    @staticmethod
    def of(family: Family, seen: Observed) -> "Prepared":
        no_width = seen.lower == seen.upper
        silent = np.flatnonzero(~seen.event)
        exact = np.flatnonzero(seen.event & no_width)
        within = np.flatnonzero(seen.event & ~no_width)
        order = np.concatenate([silent, exact, within])
        places = np.empty_like(order)
        places[order] = np.arange(len(order))
        prepared = family.prepared
        silences = []
        for time, power in zip(*(each.T for each in seen.silences or ()), strict=True):
            rows = np.flatnonzero(power)
            silences.append(_Raised(rows, prepared(time[rows]), power[rows]))
        return Prepared(
            family,
            silent=_Timed(silent, prepared(seen.upper[silent])),
            exact=_Timed(exact, prepared(seen.upper[exact])),
            within=_Bracketed(within, prepared(seen.lower[within]), prepared(seen.upper[within])),
            silences=silences,
            order=order,
            places=places,
        )

    def __call__(self, parameters: Array) -> tuple[Array, Array]:
        """Each case gives its likelihood over 1 - p, and the last step multiplies that back in."""
        family = self.family
        logit = parameters[0]
        theta = parameters[1:]
        n_silent = len(self.silent.rows)
        found = []  # for each case: log S, log f or the log mass, and its derivatives

        rows, time = self.silent
        found.append(family.log_sf_gradient(time, theta.take(rows, axis=1)))
        rows, time = self.exact
        if len(rows):
            found.append(family.log_pdf_gradient(time, theta.take(rows, axis=1)))
        rows, lower, upper = self.within
        if len(rows):
            found.append(log_mass_gradient(family, theta.take(rows, axis=1), lower, upper))

        # Case after case, so that no step writes to scattered rows.
        value = np.concatenate([log_chance for log_chance, _ in found]) + logit[self.order]
        gradient = np.empty(parameters.shape)
        gradient[0] = 1.0
        np.concatenate([by_theta for _, by_theta in found], axis=1, out=gradient[1:])
        value[:n_silent], still_to_respond = _softplus_and_slope(value[:n_silent])
        gradient[:, :n_silent] *= still_to_respond
        value = value[self.places]
        gradient = gradient.take(self.places, axis=1)

        minus_log_never, rate = _softplus_and_slope(logit)
        for rows, time, power in self.silences:
            log_sf, by_theta = family.log_sf_gradient(time, theta.take(rows, axis=1))
            log_silent, still_to_respond = _softplus_and_slope(logit[rows] + log_sf)
            value[rows] += power * (log_silent - minus_log_never[rows])
            gradient[0, rows] += power * (still_to_respond - rate[rows])
            gradient[1:, rows] += power * still_to_respond * by_theta

        gradient[0] -= rate
        return value - minus_log_never, gradient


def _softplus_and_slope(z: Array) -> tuple[Array, Array]:
    """The slope is expit(z)."""
    value = softplus(z)
    return value, -np.expm1(-value)


def log_mass_gradient(
    family: Family, theta: Array, lower: Array, upper: Array
) -> tuple[Array, Array]:
    """log(S(lower) - S(upper)) and its derivatives."""
    before, before_gradient = family.log_sf_gradient(lower, theta)
    after, after_gradient = family.log_sf_gradient(upper, theta)
    share = -np.expm1(-np.maximum(before - after, LEAST_DROP))
    gradient = before_gradient + (before_gradient - after_gradient) * (1 / share - 1)
    return before + np.log(share), gradient


def pending(family: Family, parameters: Array, seen: Observed, backend: Backend = NUMPY) -> Array:
    """The chance that each row responds in the end, given what was seen: EM's E step."""
    log_odds = parameters[0] + family.log_sf(seen.upper, parameters[1:], backend)
    return backend.xp.where(seen.event, 1.0, backend.special.expit(log_odds))


def response_rate(family: Family, parameters: Array, t: float | Array) -> Array:
    """p (1 - S(t)) at one scaled time, which may be infinite, or (n_times, n_rows) at many."""
    rate = expit(parameters[0])
    if np.ndim(t):
        return rate * -np.expm1(family.log_sf(np.asarray(t)[:, None], parameters[1:, None]))
    if np.isinf(t):
        return rate
    return rate * -np.expm1(family.log_sf(np.array([t]), parameters[1:]))
