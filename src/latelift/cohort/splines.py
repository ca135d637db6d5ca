"""Grids and smooth bases for one number: a feature or a dose."""

import numpy as np
from scipy.interpolate import BSpline
from scipy.linalg import eigh

from latelift.types import Array

HEAVY_TAILS = 8.0  # a kurtosis from which a number is better seen on a logarithmic scale
EVEN_MASS = 0.03  # spread evenly over the values: keeps the curves calm where rows are few
MOST_BREAKS = 12  # of the cubic splines


def spread_points(values: Array, count: int) -> Array:
    """Up to `count` values, ends included: half by quantile, half evenly, so tails get some."""
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) <= count:
        return distinct
    by_quantile = np.cumsum(counts) / len(values)
    by_value = _unit_range(tamed(distinct, counts / len(values)))
    place = by_quantile + by_value
    picks = np.searchsorted(place, np.linspace(place[0], place[-1], count))
    return distinct[np.unique(np.minimum(picks, len(distinct) - 1))]


def tamed(values: Array, shares: Array) -> Array:
    """Ascending `values` with mean 0 and variance 1 under `shares`, heavy tails drawn in."""
    standard = _standardised(values, shares)
    kurtosis = shares @ standard**4
    if kurtosis < HEAVY_TAILS or len(values) < 3:
        return standard
    quartiles = np.searchsorted(np.cumsum(shares), [0.25, 0.5, 0.75])
    low, middle, high = values[np.minimum(quartiles, len(values) - 1)]
    width = (high - low) / 2 or np.median(np.abs(values - middle)) / 2
    return _standardised(np.arcsinh((values - middle) / width), shares)


def smooth_basis(values: Array, shares: Array, n_terms: int) -> Array:
    """(len(values), at most n_terms): a line, a parabola, then ever rougher cubic splines.

    Columns have mean 0 and are close to orthonormal under `shares`, which sum to 1.
    """
    n_terms = min(n_terms, len(values) - 1)
    if n_terms < 1:
        return np.zeros((len(values), 0))
    position = tamed(values, shares)
    mass = (1 - EVEN_MASS) * shares + EVEN_MASS / len(values)
    columns = np.vander(position, min(n_terms, 2) + 1, increasing=True)  # from the constant up
    if n_terms > 2:
        columns = np.hstack([columns, _wiggles(position, mass)[:, : n_terms - 2]])

    root_mass = np.sqrt(mass)[:, None]
    orthonormal, triangle = np.linalg.qr(root_mass * columns)
    signs = np.where(np.diag(triangle) < 0, -1, 1)  # so that each points as its own column does
    with_constant = orthonormal * signs / root_mass
    basis = with_constant[:, 1:]
    return basis - shares @ basis


def _wiggles(position: Array, mass: Array) -> Array:
    """Cubic splines orthogonal to parabolas, smoothest first (a Demmler-Reinsch basis)."""
    mid_rank = np.cumsum(mass) - mass / 2
    place = 0.5 * (_unit_range(mid_rank) + _unit_range(position))
    n_breaks = min(len(position) - 2, MOST_BREAKS)
    breaks = np.interp(np.linspace(0, 1, n_breaks), place, position)
    knots = np.pad(breaks, 3, mode="edge")
    splines = BSpline(knots, np.eye(len(knots) - 4), 3)
    design = splines(position)  # (n_values, n_splines)

    third_derivative = splines((breaks[1:] + breaks[:-1]) / 2, nu=3)
    roughness = third_derivative * np.diff(breaks)[:, None] ** 1.5  # less where knots are close
    gram = design.T @ (mass[:, None] * design) + 1e-9 * np.eye(design.shape[1])
    _, smoothest_first = eigh(roughness.T @ roughness, gram)
    return design @ smoothest_first[:, 3:]  # the first three span the parabolas


def _standardised(values: Array, shares: Array) -> Array:
    centred = values - shares @ values
    centred = centred / (np.abs(centred).max() or 1.0)
    return centred / (np.sqrt(shares @ centred**2) or 1.0)


def _unit_range(ascending: Array) -> Array:
    return (ascending - ascending[0]) / (ascending[-1] - ascending[0])
