"""The profile likelihood of the share still to respond, under one family of delays.

A life table's counts are Poisson, with means p * exposure * (F(end) - F(start)). The delay's two
parameters are its standardised log time z at the horizon, and its log precision. The share still
to come, p * (1 - F(z)), hangs almost wholly on the first. So z runs over a grid that closes in on
the top, p has a closed form, and the precision follows by Newton's method at every point at once.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import xlogy

from latelift.response.families import NUMPY, LogLocationScale
from latelift.types import Array

FIRST_GRID = np.sinh(np.linspace(-2.8, 5.2, 21))  # of z: dense near 0, and far into the tail
WITHIN = 8.0  # of the top, in log likelihood: no interval reaches further
NEWTON_STEPS = 14  # the most, on each grid
ZOOMS = 6  # the most grids
DIFFERENCE = 1e-3  # in log precision: the step of the numerical derivatives


@dataclass(frozen=True, eq=False)
class Cells:
    """Cell k runs from `edges[k]` to `edges[k + 1]`, in multiples of the horizon.

    `exposure` is the number of rows that were followed through it, responders included.
    """

    edges: Array
    responses: Array
    exposure: Array

    def after(self, first: int) -> "Cells":
        return Cells(self.edges[first:], self.responses[first:], self.exposure[first:])

    @property
    def saturated(self) -> float:
        """The log likelihood of a model that fits every cell exactly."""
        return float(xlogy(self.responses, self.responses / self.responses.sum()).sum())


@dataclass(frozen=True, eq=False)
class Profile:
    """Along a grid: the log likelihood, the log of the share to come, and that log's standard
    error with z held fixed."""

    value: Array
    log_later: Array
    error: Array

    def within(self, top: float, dispersion: float, z: float) -> tuple[float, float]:
        """The shares within z standard errors of the likelihood `top`; (1, 0) if there are none."""
        grid = np.arange(len(self.value))
        fine = np.linspace(0, grid[-1], 20 * grid[-1] + 1)
        deviance = 2 * np.maximum(top - self.value, 0) / dispersion
        distance = np.interp(fine, grid, np.sqrt(deviance))
        inside = distance <= z
        if not inside.any():
            return 1.0, 0.0
        centre = np.interp(fine[inside], grid, self.log_later)
        error = np.interp(fine[inside], grid, self.error)
        unspent = (z**2 - distance[inside] ** 2).clip(0)
        reach = error * np.sqrt(dispersion * unspent)
        log_low = np.minimum(np.min(centre - reach), 0)
        log_high = np.minimum(np.max(centre + reach), 0)
        return float(np.exp(log_low)), float(np.exp(log_high))


def profile(family: LogLocationScale, cells: Cells) -> Profile:
    """The profile, on a grid that is fine enough for several points to lie near the top."""
    median_cell = np.searchsorted(np.cumsum(cells.responses), cells.responses.sum() / 2)
    median = cells.edges[median_cell : median_cell + 2].mean()
    median_to_horizon = max(-np.log(median), 0.1)  # in log time
    grid = FIRST_GRID
    log_precision = np.log((grid.clip(0) + 0.7) / median_to_horizon)
    for _ in range(ZOOMS):
        found, log_precision = _maximised(family, cells, grid, log_precision)
        near = np.flatnonzero(found.value >= found.value.max() - WITHIN)
        if np.ptp(near) >= 6:
            break
        first = max(near[0] - 1, 0)
        last = min(near[-1] + 1, len(grid) - 1)
        finer = np.linspace(grid[first], grid[last], 17)
        log_precision = np.interp(finer, grid, log_precision)
        grid = finer
    return found


def _maximised(
    family: LogLocationScale, cells: Cells, z: Array, log_precision: Array
) -> tuple[Profile, Array]:
    """The profile along `z`, and the best log precision at each point."""
    longest_step = np.full(len(z), 0.7)
    step = np.zeros(len(z))
    around = DIFFERENCE * np.array([[-1.0], [0.0], [1.0]])
    for _ in range(NEWTON_STEPS):
        values, log_later = _at(family, cells, z, log_precision + around)  # (3, len(z)) each
        below, value, above = values
        gradient = (above - below) / (2 * DIFFERENCE)
        curvature = np.maximum((2 * value - above - below) / DIFFERENCE**2, 1e-2)

        overshot = step * gradient < 0
        longest_step = np.where(overshot, longest_step / 2, longest_step)
        step = np.clip(gradient / curvature, -longest_step, longest_step)
        step = np.clip(log_precision + step, -4, 7) - log_precision
        log_precision = log_precision + step

        gain = step * gradient / 2
        hopeless = value + 10 * gain < value.max() - 2 * WITHIN
        if np.all((gain < 0.01) | hopeless):
            break
    slope = np.abs(log_later[2] - log_later[0]) / (2 * DIFFERENCE)
    error = slope / np.sqrt(np.maximum(curvature, 1.0))  # by the delta method
    return Profile(value, log_later[1].clip(-50, 50), np.minimum(error, 5.0)), log_precision


def _at(
    family: LogLocationScale, cells: Cells, z: Array, log_precision: Array
) -> tuple[Array, Array]:
    """The log likelihood, with p at its best, and the log of the share to come."""
    standard_edges = z[:, None] + np.exp(log_precision)[..., None] * np.log(cells.edges)
    log_sf = family.standard_log_sf(standard_edges, NUMPY)
    drop = np.maximum(log_sf[..., :-1] - log_sf[..., 1:], 1e-200)
    log_due = log_sf[..., :-1] + np.log(-np.expm1(-drop) * cells.exposure)  # by cell, were p 1
    largest = log_due.max(axis=-1)
    relative = np.exp(np.maximum(log_due - largest[..., None], -100))
    log_total = largest + np.log(relative.sum(axis=-1))

    count = cells.responses.sum()
    log_rate = np.log(count) - log_total
    log_likelihood = log_due @ cells.responses - count * log_total
    return log_likelihood, log_rate + family.standard_log_sf(z, NUMPY)
