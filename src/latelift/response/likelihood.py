"""The one likelihood: whether a row responds at all, and if so after what delay.

With p = expit(logit), and f and S the density and survival of the delay among responders,

    a response at the exact time t contributes    p f(t),
    a response within [lower, upper) contributes  p (S(lower) - S(upper)),
    a row silent through t contributes            1 - p + p S(t).

Follow-up must be independent of the response, given the features and the arm.

`parameters` has shape (2 + n_shapes, n_rows): the logit, then the family's `theta`.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from latelift.cohort.clock import Observed
from latelift.response.families import NUMPY, Backend, Family, softplus
from latelift.types import Array

LEAST_DROP = 1e-30


def log_likelihood(
    family: Family, parameters: Array, seen: Observed, backend: Backend = NUMPY
) -> Array:
    """Each row's log likelihood."""
    logit = parameters[0]
    delay = delay_log_likelihood(family, parameters[1:], seen, backend)
    joint = backend.xp.where(seen.event, logit + delay, softplus(logit + delay, backend))
    return joint - softplus(logit, backend)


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


@dataclass(frozen=True, eq=False)
class Prepared:
    """Rows sorted into the three cases, each with its times as the family likes them.

    A solver asks for the same rows' gradient at many parameters.
    """

    family: Family
    silent: tuple[Array, Any]
    exact: tuple[Array, Any]
    within: tuple[Array, Any, Any]

    @staticmethod
    def of(family: Family, seen: Observed) -> "Prepared":
        exact, ready = seen.lower == seen.upper, family.prepared
        a, b, c = map(np.flatnonzero, (~seen.event, seen.event & exact, seen.event & ~exact))
        within = (c, ready(seen.lower[c]), ready(seen.upper[c]))
        return Prepared(family, (a, ready(seen.upper[a])), (b, ready(seen.upper[b])), within)

    def __call__(self, parameters: Array) -> tuple[Array, Array]:
        family, logit, theta = self.family, parameters[0], parameters[1:]
        value, gradient = np.empty(len(logit)), np.ones(parameters.shape)
        rows, time = self.silent
        log_sf, own = family.log_sf_gradient(time, theta.take(rows, axis=1))
        odds = logit[rows] + log_sf
        value[rows], posterior = softplus(odds), expit(odds)
        gradient[0, rows], gradient[1:, rows] = posterior, posterior * own
        if len(rows := self.exact[0]):
            log_pdf, own = family.log_pdf_gradient(self.exact[1], theta.take(rows, axis=1))
            value[rows], gradient[1:, rows] = logit[rows] + log_pdf, own
        if len(rows := self.within[0]):
            log_mass, own = log_mass_gradient(family, theta.take(rows, axis=1), *self.within[1:])
            value[rows], gradient[1:, rows] = logit[rows] + log_mass, own
        gradient[0] -= expit(logit)
        return value - softplus(logit), gradient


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
    odds = parameters[0] + family.log_sf(seen.upper, parameters[1:], backend)
    return backend.xp.where(seen.event, 1.0, backend.special.expit(odds))


def response_rate(family: Family, parameters: Array, t: float | Array) -> Array:
    """p (1 - S(t)) at one scaled time, which may be infinite, or (n_times, n_rows) at many."""
    rate = expit(parameters[0])
    if np.ndim(t):
        return rate * -np.expm1(family.log_sf(np.asarray(t)[:, None], parameters[1:, None]))
    if np.isinf(t):
        return rate
    return rate * -np.expm1(family.log_sf(np.array([t]), parameters[1:]))
