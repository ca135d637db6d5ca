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

FIRST_GRID = np.sinh(np.linspace(-2.8, 5.2, 21))
WITHIN = 8.0  # of the top, in log likelihood: no interval reaches further
NEWTON_STEPS, ZOOMS, DIFFERENCE = 14, 6, 1e-3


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
        distance = np.sqrt(2 * np.maximum(top - self.value, 0) / dispersion)
        fine = np.linspace(0, grid[-1], 20 * grid[-1] + 1)
        distance, centre, error = (
            np.interp(fine, grid, x) for x in (distance, self.log_later, self.error)
        )
        if not (inside := distance <= z).any():
            return 1.0, 0.0
        reach = (error * np.sqrt(dispersion * (z**2 - distance**2).clip(0)))[inside]
        ends = np.exp(
            np.minimum([np.min(centre[inside] - reach), np.max(centre[inside] + reach)], 0)
        )
        return float(ends[0]), float(ends[1])


def profile(family: LogLocationScale, cells: Cells) -> Profile:
    middle = np.searchsorted(np.cumsum(cells.responses), cells.responses.sum() / 2)
    spread = max(-np.log(cells.edges[middle : middle + 2].mean()), 0.1)
    grid = FIRST_GRID
    precision = np.log((grid.clip(0) + 0.7) / spread)
    for _ in range(ZOOMS):
        found, precision = _maximised(family, cells, grid, precision)
        near = np.flatnonzero(found.value >= found.value.max() - WITHIN)
        if np.ptp(near) >= 6:
            break
        finer = np.linspace(grid[max(near[0] - 1, 0)], grid[min(near[-1] + 1, len(grid) - 1)], 17)
        grid, precision = finer, np.interp(finer, grid, precision)
    return found


def _maximised(
    family: LogLocationScale, cells: Cells, z: Array, log_precision: Array
) -> tuple[Profile, Array]:
    limit = np.full(len(z), 0.7)
    step, around = 0 * limit, DIFFERENCE * np.array([[-1.0], [0.0], [1.0]])
    for _ in range(NEWTON_STEPS):
        (below, value, above), later = _at(family, cells, z, log_precision + around)
        gradient = (above - below) / (2 * DIFFERENCE)
        hessian = np.maximum((2 * value - above - below) / DIFFERENCE**2, 1e-2)
        limit = np.where(step * gradient < 0, limit / 2, limit)  # it overshot
        step = np.clip(gradient / hessian, -limit, limit)
        step = np.clip(log_precision + step, -4, 7) - log_precision
        log_precision, gain = log_precision + step, step * gradient / 2
        if np.all((gain < 0.01) | (value + 10 * gain < value.max() - 2 * WITHIN)):
            break
    error = np.abs(later[2] - later[0]) / (2 * DIFFERENCE) / np.sqrt(np.maximum(hessian, 1.0))
    return Profile(value, later[1].clip(-50, 50), np.minimum(error, 5.0)), log_precision


def _at(
    family: LogLocationScale, cells: Cells, z: Array, log_precision: Array
) -> tuple[Array, Array]:
    """The log likelihood, with p at its best, and the log of the share to come."""
    standard = z[:, None] + np.exp(log_precision)[..., None] * np.log(cells.edges)
    log_sf = family.standard_log_sf(standard, NUMPY)
    drop = np.maximum(log_sf[..., :-1] - log_sf[..., 1:], 1e-200)
    logs = log_sf[..., :-1] + np.log(-np.expm1(-drop) * cells.exposure)
    top = logs.max(axis=-1)
    log_total = top + np.log(np.exp(np.maximum(logs - top[..., None], -100)).sum(axis=-1))
    count = cells.responses.sum()
    later = np.log(count) - log_total + family.standard_log_sf(z, NUMPY)
    return logs @ cells.responses - count * log_total, later
