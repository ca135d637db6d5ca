"""How a total built up in one test, with its sampling error: all that a later test borrows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from latelift.cohort.roles import pace
from latelift.inference.estimator import whole_means
from latelift.inference.source import ScoreSource
from latelift.types import Array, Label

N_COLUMNS = 256  # horizons times arms, whose covariance one pass over the rows finds
N_HORIZONS = (8, 32)  # the fewest and the most


@dataclass(frozen=True, eq=False)
class Path:
    """The control's mean total, or an arm's effect on it, by ascending `instants` after 0."""

    arm: Label
    instants: Array
    mean: Array
    covariance: Array

    @property
    def end(self) -> float:
        return float(self.instants.max(initial=0))

    def gains(self, starts: Array, stops: Array) -> tuple[Array, Array]:
        """What it grew by from each start to its stop, and the covariance of that."""
        weights = between(self.instants, stops) - between(self.instants, starts)
        return weights @ self.mean, weights @ self.covariance @ weights.T


@dataclass(frozen=True, eq=False)
class Paths:
    """One test's: the control's, and then each other arm's. Instants are in the `unit`."""

    each: Sequence[Path]
    unit: str

    @staticmethod
    def of(source: ScoreSource) -> "Paths":
        """As far as each is supported. Horizons lie closer at first, where later tests compare."""
        count = int(np.clip(N_COLUMNS // len(source.arms), *N_HORIZONS))
        horizons = source.in_time("history").at((np.arange(1, count + 1) / count) ** 2)
        each = []
        for path, arm in zip(paths_by(source, horizons), source.arms, strict=True):
            shown = (horizons <= arm.horizon) & np.isfinite(np.diag(path.covariance) + path.mean)
            covariance = path.covariance[np.ix_(shown, shown)]
            each.append(Path(path.arm, path.instants[shown], path.mean[shown], covariance))
        return Paths(each, source.cohort.unit)

    def in_unit(self, unit: str) -> "Paths":
        factor = pace(self.unit, unit, "The history")
        return Paths([replace(path, instants=path.instants * factor) for path in self.each], unit)


def paths_by(source: ScoreSource, horizons: Array) -> list[Path]:
    """The control's level and each other arm's effect, from the source's doubly robust means."""
    means = whole_means(source.table(source.estimands(horizons)))
    instants = source.cohort.clock.end(horizons)
    labels = source.cohort.arms.labels
    shape = (len(horizons), len(labels))
    value = means.value.reshape(shape)
    covariance = means.covariance.reshape(*shape, *shape)
    of_control = covariance[:, 0, :, 0]
    paths = [Path(labels[0], instants, value[:, 0], of_control)]
    for arm, label in enumerate(labels[1:], 1):
        shared = covariance[:, arm, :, 0]
        of_effect = covariance[:, arm, :, arm] + of_control - shared - shared.T
        paths.append(Path(label, instants, value[:, arm] - value[:, 0], of_effect))
    return paths


def between(knots: Array, instants: Array) -> Array:
    """(len(instants), len(knots)): the weights that interpolate a curve which starts at (0, 0)."""
    points = np.append(0.0, knots)
    return np.column_stack([np.interp(instants, points, unit) for unit in np.eye(len(points))[1:]])
