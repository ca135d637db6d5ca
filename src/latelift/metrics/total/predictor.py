"""The predictor of a count or an amount by a horizon."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from latelift.cohort.clock import Clock
from latelift.cohort.rows import Rows
from latelift.errors import InputError, warn
from latelift.learners.training import Training
from latelift.metrics.predictor import Predictor
from latelift.metrics.schedule import Schedule
from latelift.response.follow_up import Z95
from latelift.response.horizons import checked_horizon
from latelift.response.mean_curve import MeanCurve
from latelift.types import Array


@dataclass(frozen=True, eq=False)
class TotalPredictor(Predictor):
    """The parameters are the `curve`'s two departures, in units of `scale`.

    `exposed` (n_arms, 2) is how many rows' worth of each part an arm was followed for.
    """

    clock: Clock
    curve: MeanCurve
    scale: Array
    exposed: Array

    @staticmethod
    def of(training: Training) -> "TotalPredictor":
        task, rows = training.task, training.task.sample
        own = (rows.arm == np.arange(len(task.arms))[:, None]) * rows.weight * task.effective_share
        fitted, shared = task.likelihood, Predictor.shared(training)
        about = {"clock": fitted.clock, "curve": fitted.curve, "scale": fitted.scale}
        return TotalPredictor(**shared, **about, exposed=own @ rows.outcome.exposure)

    @property
    def largest_effect(self) -> float:
        return np.inf

    def horizons(self, rows: Rows, count: int) -> Array:
        times, step = np.linspace(0, self.curve.horizon, count), self.clock.resolution
        return np.unique(np.minimum(np.round(times / step) * step if step else times, times[-1]))

    def horizons_after(self, horizon: float) -> Array:
        later = np.linspace(horizon, self.curve.ends[-1] - self.clock.resolution, 9)
        return later[later > horizon]

    def checked(self, horizon: float | None, *arms: Any) -> float:
        by, unit = checked_horizon(horizon), self.clock.unit
        if np.isinf(by):
            return self.curve.horizon
        supported = f"The supported horizon is {self.curve.horizon:g} {unit}."
        if self.clock.end(by) > self.curve.ends[-1] * (1 + 1e-9):
            raise InputError(f"Nobody was followed as far as horizon {by:g}. {supported}")
        if by > self.curve.horizon:
            warn(f"Few rows were followed as far as horizon {by:g}. {supported}")
        return by

    def mean(self, arm: Any, parameters: Array, horizon: float) -> Array:
        return self._by(arm, parameters, self.clock.end(np.array([horizon])))[0]

    def mean_gradient(self, arm: Any, parameters: Array, horizon: float) -> Array:
        exposure = self.curve.at(self.clock.end(np.array([horizon])))[1]
        return exposure * self.scale[:, None] * np.ones(parameters.shape)

    def slack(self, arm: Any, parameters: Array, horizon: float) -> tuple[Array, Array]:
        """The noise of the arm's curve between the times at which the fit pins it down."""
        exposure = self.curve.at(self.clock.end(np.array([horizon])))[1][:, 0]
        rows = np.maximum(self.exposed[self.arms.number(arm)], 1.0)
        room = Z95 * np.sqrt([np.abs(exposure * (1 - exposure)) @ (self.scale**2 / rows)])
        return room, room

    def schedule(self, horizon: float, discount: float) -> Schedule:
        end = float(self.clock.end(horizon))
        return Schedule.discounted(discount, len(self.arms), end, self.clock.scale)

    def expected(self, codes: Array, schedule: Schedule) -> Array:
        drops = zip(self.arms.labels, -np.diff(schedule.counts, append=0.0), strict=True)
        return np.column_stack(
            [
                drop @ self._by(arm, self.parameters(codes, arm), schedule.ends)
                for arm, drop in drops
            ]
        )

    def _by(self, arm: Any, parameters: Array, instants: Array) -> Array:
        total, exposure = self.curve.at(instants)
        return total[self.arms.number(arm)][:, None] + (exposure.T * self.scale) @ parameters
