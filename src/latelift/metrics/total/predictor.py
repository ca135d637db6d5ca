"""The predictor of a count or an amount by a horizon."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from latelift.cohort.clock import Clock
from latelift.cohort.rows import Rows
from latelift.errors import InputError, warn
from latelift.learners.protocol import Saved
from latelift.learners.training import Training
from latelift.metrics.fitted_predictor import CLOCK, FittedPredictor
from latelift.metrics.predictor import Common
from latelift.metrics.schedule import Schedule
from latelift.metrics.total.likelihood import Exposed
from latelift.metrics.total.mean_curve import MeanCurve
from latelift.response.ceiling import Z95
from latelift.response.horizons import checked_horizon
from latelift.storage.archive import keyed, named, under, within
from latelift.types import Array, Label

_TOTAL = {"scale": "scale", "exposed": "exposed"}
_CURVE = {"ends": "ends", "total": "total", "exposure": "exposure"}
_TIMES = {"turn": "turn", "horizon": "horizon"}


@dataclass(frozen=True, eq=False, kw_only=True)
class TotalPredictor(FittedPredictor):
    """The parameters are the `curve`'s two departures, in units of `scale`.

    `exposed` (n_arms, 2) is how many rows' worth of each part an arm was followed for.
    """

    clock: Clock
    curve: MeanCurve
    scale: Array
    exposed: Array
    kind: ClassVar[str] = "total"

    @staticmethod
    def of(measure: str, desirable: bool, training: Training) -> "TotalPredictor":
        task = training.task
        likelihood = task.likelihood_as(Exposed)
        rows = task.sample
        in_arm = rows.arm == np.arange(len(task.arms))[:, None]
        return TotalPredictor(
            **FittedPredictor.trained(measure, desirable, training),
            clock=likelihood.clock,
            curve=likelihood.curve,
            scale=likelihood.scale,
            exposed=(in_arm * rows.weight * task.effective_share) @ rows.outcome.exposure,
        )

    @property
    def supported_horizon(self) -> float:
        return self.curve.horizon

    @property
    def largest_effect(self) -> float:
        return np.inf

    def horizons(self, rows: Rows, count: int) -> Array:
        times = np.linspace(0, self.curve.horizon, count)
        step = self.clock.resolution
        return np.unique(np.minimum(np.round(times / step) * step if step else times, times[-1]))

    def horizons_after(self, horizon: float) -> Array:
        later = np.linspace(horizon, self.curve.ends[-1] - self.clock.resolution, 9)
        return later[later > horizon]

    def checked(self, horizon: float | None, *arms: Label) -> float:
        by = checked_horizon(horizon)
        if np.isinf(by):
            return self.curve.horizon
        supported = f"The supported horizon is {self.curve.horizon:g} {self.clock.unit}."
        if self.clock.end(by) > self.curve.ends[-1] * (1 + 1e-9):
            raise InputError(f"Nobody was followed as far as horizon {by:g}. {supported}")
        if by > self.curve.horizon:
            warn(f"Few rows were followed as far as horizon {by:g}. {supported}")
        return by

    def mean(self, arm: Label, parameters: Array, horizon: float) -> Array:
        return self._by(arm, parameters, self.clock.end(np.array([horizon])))[0]

    def mean_gradient(self, arm: Label, parameters: Array, horizon: float) -> Array:
        exposure = self.curve.at(self.clock.end(np.array([horizon])))[1]
        return exposure * self.scale[:, None] * np.ones(parameters.shape)

    def slack(self, arm: Label, parameters: Array, horizon: float) -> tuple[Array, Array]:
        """The noise of the arm's curve between the times at which the fit pins it down."""
        exposure = self.curve.at(self.clock.end(np.array([horizon])))[1][:, 0]
        rows = np.maximum(self.exposed[self.arms.number(arm)], 1.0)
        room = Z95 * np.sqrt([np.abs(exposure * (1 - exposure)) @ (self.scale**2 / rows)])
        return room, room

    def schedule(self, horizon: float, discount: float) -> Schedule:
        end = float(self.clock.end(horizon))
        return Schedule.discounted(discount, len(self.arms), end, self.clock.scale)

    def expected(self, codes: Array, schedule: Schedule) -> Array:
        drops = -np.diff(schedule.counts, append=0.0)
        columns = [
            drop @ self._by(arm, self.parameters(codes, arm), schedule.ends)
            for arm, drop in zip(self.arms.labels, drops, strict=True)
        ]
        return np.column_stack(columns)

    def _by(self, arm: Label, parameters: Array, instants: Array) -> Array:
        total, exposure = self.curve.at(instants)
        return total[self.arms.number(arm)][:, None] + (exposure.T * self.scale) @ parameters

    def pack_own(self) -> Saved:
        settings, arrays = super().pack_own()
        settings |= {"clock": keyed(self.clock, CLOCK), "total": keyed(self.curve, _TIMES)}
        return settings, arrays | under("total", keyed(self, _TOTAL) | keyed(self.curve, _CURVE))

    @classmethod
    def unpack_own(cls, saved: Saved, common: Common) -> "TotalPredictor":
        settings, arrays = saved
        own = within(arrays, "total")
        return cls(
            **cls.restored(saved, common),
            **named(own, _TOTAL),
            clock=Clock(**named(settings["clock"], CLOCK)),
            curve=MeanCurve(**named(own, _CURVE), **named(settings["total"], _TIMES)),
        )
