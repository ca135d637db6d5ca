"""Models of one feature given the others, from which the randomisation test draws."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri, softmax

from latelift.types import Array


@dataclass(frozen=True)
class Binned:
    """A feature cut into bins numbered from 0, none of them empty."""

    bins: Array  # (n,) each row's bin
    centres: Array  # (n_bins,) ascending; NaN for a category's levels and for "missing"

    @property
    def shares(self) -> Array:
        return np.bincount(self.bins) / len(self.bins)


Sampler = Callable[[Binned, Array, np.random.Generator], Array]
"""From a feature and the (n, k) standardised other features, to (n, n_bins) chances of each bin."""


def marginal(feature: Binned, others: Array, rng: np.random.Generator) -> Array:
    """A plain bootstrap, blind to the other features."""
    return np.tile(feature.shares, (len(feature.bins), 1))


def linear(feature: Binned, others: Array, rng: np.random.Generator) -> Array:
    """A Gaussian copula for a continuous feature, and a multinomial logit for any other."""
    if not others.shape[1]:
        return marginal(feature, others, rng)
    if np.isnan(feature.centres).any() or feature.shares.max() > 0.2:
        return _multinomial(feature, others)
    return _copula(feature, others)


def _copula(feature: Binned, others: Array) -> Array:
    """A ridge regression of the feature's normal score, with normal errors."""
    shares = feature.shares
    tops = np.cumsum(shares)
    score = ndtri(tops - shares / 2)[feature.bins].astype(np.float32)
    gram = others.T @ others + np.eye(others.shape[1])
    mean = others @ np.linalg.solve(gram, score @ others).astype(np.float32)
    spread = max(float(np.std(score - mean)), 1e-3)
    cuts = ndtri(tops[:-1]).astype(np.float32)
    below = ndtr((cuts - mean[:, None]) / spread)
    return np.diff(below, axis=1, prepend=0, append=1)


def _multinomial(feature: Binned, others: Array) -> Array:
    """A ridge multinomial logit. A draw needs only rough chances, so the search is short."""
    from scipy.optimize import minimize

    shares = feature.shares
    design = np.column_stack([others, np.ones(len(others), np.float32)])
    observed = np.eye(len(shares), dtype=np.float32)[feature.bins]
    offset = np.log(shares).astype(np.float32)
    # Coefficients are searched in units of their standard errors.
    unit = 1 / np.sqrt(np.outer(np.sum(design**2, axis=0), shares) + 1)

    def unscaled(flat: Array) -> Array:
        return flat.reshape(unit.shape) * unit

    def chances(coefficients: Array) -> Array:
        return softmax(design @ coefficients.astype(np.float32) + offset, axis=1)

    def loss(flat: Array) -> tuple[float, Array]:
        coefficients = unscaled(flat)
        fitted = chances(coefficients)
        misfit = -np.log(np.sum(fitted * observed, axis=1, dtype=float) + 1e-30).sum()
        gradient = (design.T @ (fitted - observed) + coefficients) * unit
        return misfit + np.sum(coefficients**2) / 2, gradient.ravel()

    found = minimize(
        loss, np.zeros(unit.size), jac=True, method="L-BFGS-B", options={"maxiter": 25}
    )
    return chances(unscaled(found.x))
