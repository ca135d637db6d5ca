"""The profile likelihood of q, the chance that a row silent at a horizon responds later.

A life table's cells are binomial, with chances from 1 - p + p S(t). Each profile point maximises
their likelihood over p and the delay's two parameters, while a stiff spring holds log(-log q) at a
target. On that scale the constraint is nearly linear, from q of a millionth to q near 1. All points
move at once, by damped Fisher scoring.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, xlogy

from latelift.arrays import Array
from latelift.response.families import Family, softplus

TARGETS = np.log(softplus(-np.linspace(-13.0, 7.0, 21)))
NEAR = np.array([0.3, 0.7, 1.1, 1.5, 1.9, 2.3, 2.8, 3.5, 5.0])  # in standard errors
LOWEST, HIGHEST = np.array([[-25.0], [-12.0], [-4.0]]), np.array([[12.0], [12.0], [3.0]])
MOST_STEPS = 60


@dataclass(frozen=True, eq=False)
class Cells:
    """Cell k runs from `edges[k]` to `edges[k + 1]`, in scaled time."""

    edges: Array
    responses: Array
    at_risk: Array
    horizon: float

    def after(self, first: int) -> "Cells":
        return Cells(self.edges[first:], self.responses[first:], self.at_risk[first:], self.horizon)

    def log_likelihood(self, chance: Array) -> Array:
        """Summed over cells, which are on the last axis."""
        stayed = np.maximum(self.at_risk - self.responses, 0)
        return (xlogy(self.responses, chance) + xlogy(stayed, 1 - chance)).sum(axis=-1)

    @property
    def saturated(self) -> float:
        return float(self.log_likelihood(np.minimum(self.responses / self.at_risk, 1 - 1e-15)))


@dataclass(frozen=True, eq=False)
class Points:
    """Parameters (3, n), with each point's log likelihood, log(-log q), and derivatives."""

    parameters: Array
    value: Array
    level: Array
    gradient: Array
    information: Array
    normal: Array

    @property
    def later(self) -> Array:
        return np.exp(-np.exp(self.level))


def best_fit(family: Family, cells: Cells) -> Points:
    """The maximum, from starts that expect few, some and many more responses."""
    seen = -np.expm1(np.log1p(-np.minimum(cells.responses / cells.at_risk, 0.99)).sum())
    middle = np.log(cells.edges[1:] @ cells.responses / cells.responses.sum())
    odds = np.log(seen) - np.log1p(-min(seen, 0.99))
    starts = np.array([[0.1, -0.3, -0.7], [0.4, 0.0, 0.0], [2.0, 1.5, 0.3], [1.5, -1.5, 0.3]])
    points = _climb(family, cells, (starts + np.array([odds, middle, 0])).T, np.zeros(4), 0.0)
    return _points(family, cells, points.parameters[:, [np.argmax(points.value)]])


def profile(family: Family, cells: Cells, best: Points) -> tuple[Array, Array]:
    """Ascending values of q, and the log likelihood at each."""
    normal = best.normal[0]
    error = np.sqrt(normal @ np.linalg.pinv(best.information[0] + 1e-2 * np.eye(3)) @ normal)
    error = float(np.clip(error, 1e-4, 0.5))
    targets = np.concatenate([TARGETS, best.level + error * NEAR, best.level - error * NEAR])
    starts = np.repeat(best.parameters, len(targets), axis=1)
    points = _climb(family, cells, starts, targets, 20 / error**2)
    later, value = np.append(points.later, best.later), np.append(points.value, best.value)
    return np.sort(later), value[np.argsort(later)]


def _points(family: Family, cells: Cells, parameters: Array) -> Points:
    times = np.append(cells.edges, cells.horizon)
    log_sf, slopes = family.log_sf_gradient(times[None, :], parameters[1:, :, None])
    odds = parameters[0, :, None] + log_sf  # of responding later, if silent at each time
    odds_slopes = np.concatenate([np.ones((1, *odds.shape)), slopes])

    log_silent, silent_slopes = softplus(odds[:, :-1]), (expit(odds) * odds_slopes)[..., :-1]
    chance = np.clip(-np.expm1(np.diff(log_silent)), 1e-100, 1 - 1e-12)
    stay_slopes = np.diff(silent_slopes)
    gradient = np.einsum("pnk,nk->np", stay_slopes, cells.at_risk - cells.responses / chance)
    # Where a cell has more responses than the model expects, they set its curvature.
    weight = np.maximum(cells.at_risk, cells.responses / chance) * (1 - chance) / chance
    information = np.einsum("pnk,qnk->npq", stay_slopes * weight, stay_slopes)

    surprise = np.maximum(softplus(-odds[:, -1]), 1e-300)
    normal = (-expit(-odds[:, -1]) / surprise * odds_slopes[..., -1]).T
    value = cells.log_likelihood(chance)
    return Points(parameters, value, np.log(surprise), gradient, information, normal)


def _climb(family: Family, cells: Cells, starts: Array, targets: Array, stiffness: float) -> Points:
    def objective(points: Points, spring: float) -> Array:
        return points.value - 0.5 * spring * (points.level - targets) ** 2

    with np.errstate(all="ignore"):  # a wild step is refused by its value
        here = _points(family, cells, np.clip(starts, LOWEST, HIGHEST))
        damping = np.full(len(targets), 1.0)
        for _ in range(MOST_STEPS):
            slope = here.gradient - stiffness * (here.level - targets)[:, None] * here.normal
            bend = here.information + stiffness * here.normal[:, :, None] * here.normal[:, None]
            ridge = damping + 1e-10 * np.trace(bend, axis1=1, axis2=2)
            bend += ridge[:, None, None] * np.eye(3)
            step = np.linalg.solve(bend, slope[..., None])[..., 0].T
            step /= np.maximum(np.abs(step).max(axis=0), 1.0)
            tried = np.clip(here.parameters + step, LOWEST, HIGHEST)
            there = _points(family, cells, tried)
            gain = objective(there, stiffness) - objective(here, stiffness)
            here = _chosen(gain > 0, there, here)
            damping = np.where(gain > 0, np.maximum(damping / 4, 1e-6), damping * 8 + 1e-2)
            hopeless = here.value + 30 * np.abs(gain) < here.value.max() - 30
            if np.all((np.abs(gain) < 2e-3) | hopeless):
                break
    return here


def _chosen(take: Array, new: Points, old: Points) -> Points:
    return Points(
        np.where(take, new.parameters, old.parameters),
        np.where(take, new.value, old.value),
        np.where(take, new.level, old.level),
        np.where(take[:, None], new.gradient, old.gradient),
        np.where(take[:, None, None], new.information, old.information),
        np.where(take[:, None], new.normal, old.normal),
    )
