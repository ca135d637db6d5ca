"""Grids and smooth bases for one number: a feature or a dose."""

import numpy as np
from scipy.interpolate import BSpline
from scipy.linalg import eigh

from latelift.types import Array

HEAVY_TAILS = 8.0  # a kurtosis from which a number is better seen on a logarithmic scale


def spread_points(values: Array, count: int) -> Array:
    """Up to `count` values, ends included: half by quantile, half evenly, so tails get some."""
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) <= count:
        return distinct
    place = np.cumsum(counts) / len(values) + _unit_range(tamed(distinct, counts / len(values)))
    picks = np.searchsorted(place, np.linspace(place[0], place[-1], count))
    return distinct[np.unique(np.minimum(picks, len(distinct) - 1))]


def tamed(values: Array, shares: Array) -> Array:
    """Ascending `values` with mean 0 and variance 1 under `shares`, heavy tails drawn in."""
    standard = _standardised(values, shares)
    if shares @ standard**4 < HEAVY_TAILS or len(values) < 3:
        return standard
    quartiles = np.minimum(np.searchsorted(np.cumsum(shares), [0.25, 0.5, 0.75]), len(values) - 1)
    low, middle, high = values[quartiles]
    width = (high - low) / 2 or np.median(np.abs(values - middle)) / 2
    return _standardised(np.arcsinh((values - middle) / width), shares)


def smooth_basis(values: Array, shares: Array, n_terms: int) -> Array:
    """(len(values), at most n_terms): a line, a parabola, then ever rougher cubic splines.

    Columns have mean 0 and are close to orthonormal under `shares`, which sum to 1.
    """
    n_terms = min(n_terms, len(values) - 1)
    if n_terms < 1:
        return np.zeros((len(values), 0))
    u = tamed(values, shares)
    mass = 0.97 * shares + 0.03 / len(values)  # keeps the curves calm where rows are few
    root = np.sqrt(mass)[:, None]
    powers = np.vander(u, min(n_terms, 2) + 1, increasing=True)
    columns = np.hstack([powers, _wiggles(u, mass)[:, : n_terms - 2]]) if n_terms > 2 else powers
    orthonormal, triangle = np.linalg.qr(root * columns)
    basis = (orthonormal * np.where(np.diag(triangle) < 0, -1, 1) / root)[:, 1:]
    return basis - shares @ basis


def _wiggles(u: Array, mass: Array) -> Array:
    """Cubic splines orthogonal to parabolas, smoothest first (a Demmler-Reinsch basis)."""
    place = 0.5 * (_unit_range(np.cumsum(mass) - mass / 2) + _unit_range(u))
    breaks = np.interp(np.linspace(0, 1, min(len(u) - 2, 12)), place, u)
    knots = np.pad(breaks, 3, mode="edge")
    splines = BSpline(knots, np.eye(len(knots) - 4), 3)
    design, jerk = splines(u), splines((breaks[1:] + breaks[:-1]) / 2, nu=3)
    jerk *= np.diff(breaks)[:, None] ** 1.5  # roughness counts for less where knots are close
    gram = design.T @ (mass[:, None] * design) + 1e-9 * np.eye(design.shape[1])
    return design @ eigh(jerk.T @ jerk, gram)[1][:, 3:]


def _standardised(values: Array, shares: Array) -> Array:
    centred = values - shares @ values
    centred = centred / (np.abs(centred).max() or 1.0)
    return centred / (np.sqrt(shares @ centred**2) or 1.0)


def _unit_range(ascending: Array) -> Array:
    return (ascending - ascending[0]) / (ascending[-1] - ascending[0])
