"""The predictor of a count or an amount by a horizon."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from scipy.special import ndtri

from latelift.cohort.clock import Clock
from latelift.cohort.rows import Rows
from latelift.errors import InputError, warn
from latelift.learners.protocol import Saved
from latelift.learners.training import Training
from latelift.metrics.fitted_predictor import CLOCK, FittedPredictor
from latelift.metrics.predictor import Common
from latelift.metrics.schedule import Schedule
from latelift.metrics.total.ahead import Ahead
from latelift.metrics.total.furthest import Furthest
from latelift.metrics.total.likelihood import Exposed
from latelift.metrics.total.mean_curve import MeanCurve
from latelift.metrics.total.path import Path, Paths
from latelift.metrics.total.scores import TotalSource
from latelift.response.ceiling import Z95
from latelift.response.horizons import checked_horizon
from latelift.storage.archive import keyed, named, under, within
from latelift.types import Array, Label

_TOTAL = {"scale": "scale", "exposed": "exposed"}
_CURVE = {"ends": "ends", "total": "total", "exposure": "exposure"}
_AHEAD = {
    name: name for name in ("instants", "total", "centre", "exposure", "reach", "trust", "furthest")
}
_PATH = {"instants": "instants", "mean": "mean", "covariance": "covariance"}
PART_DOUBT = 0.5  # of what a person's departure borrows: how far it may be off, at 95%
_TIMES = {"turn": "turn", "horizon": "horizon"}


@dataclass(frozen=True, eq=False, kw_only=True)
class TotalPredictor(FittedPredictor):
    """The parameters are the `curve`'s two departures, in units of `scale`.

    `exposed` (n_arms, 2) is how many rows' worth of each part an arm was followed for. One that
    is `projected` knows what lies `ahead`, and has the paths `seen`, for later tests to borrow.
    """

    clock: Clock
    curve: MeanCurve
    scale: Array
    exposed: Array
    ahead: Ahead | None = None
    seen: Sequence[Path] = ()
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

    def projected(self, source: TotalSource) -> "TotalPredictor":
        rows = source.training.task.sample
        centre = [
            self.scale * np.average(self.parameters(rows.codes, arm), axis=1, weights=rows.weight)
            for arm in self.arms.labels
        ]
        return replace(self, ahead=Ahead.of(source, np.array(centre)), seen=Paths.of(source).each)

    @property
    def paths(self) -> Paths | None:
        return Paths(self.seen, self.clock.unit) if self.seen else None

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
        if self._is_past(self.clock.end(by)):
            if self.ahead is None:
                raise InputError(
                    f"Nobody was followed as far as horizon {by:g}, and this model holds no "
                    f"projection. {supported}"
                )
            Furthest(*self.ahead.furthest).check(self.measure, by, self.clock.unit)
        elif by > self.curve.horizon:
            warn(f"Few rows were followed as far as horizon {by:g}. {supported}")
        return by

    def mean(self, arm: Label, parameters: Array, horizon: float) -> Array:
        return self._by(arm, parameters, self.clock.end(np.array([horizon])))[0]

    def means(self, arms: Sequence[Label], fitted: Sequence[Array], horizon: float) -> list[Array]:
        if not self._projects(horizon):
            return super().means(arms, fitted, horizon)
        end = self.clock.end(np.array([horizon]))
        control = fitted[0] if self.arms.number(arms[0]) == 0 else None
        return [
            self._beyond(arm, parameters, end, control, self._share(arm))[0]
            for arm, parameters in zip(arms, fitted, strict=True)
        ]

    def needs_control(self, arm: Label, horizon: float) -> bool:
        return self._projects(horizon) or super().needs_control(arm, horizon)

    def mean_gradient(self, arm: Label, parameters: Array, horizon: float) -> Array:
        exposure = self.curve.at(self.clock.end(np.array([horizon])))[1]
        return exposure * self.scale[:, None] * np.ones(parameters.shape)

    def effect_interval(
        self, codes: Array, arm: Label, fitted: Sequence[Array], horizon: float, level: float
    ) -> tuple[Array, Array, Array]:
        """Past follow-up, the limits are the average's, and those of the person's departure from
        it. Unless history tells, what that is expected to add may be nothing, or twice as much."""
        if not (self.ahead and self._projects(horizon)):
            return super().effect_interval(codes, arm, fitted, horizon, level)
        pair = (self.arms.control, arm)
        control, treated = self.means(pair, fitted, horizon)
        number = self.arms.number(arm)
        ahead = self.ahead
        end = float(self.clock.end(horizon))
        trust = ahead.trust[number]
        so_far = ahead.exposure[number, :, 0]
        to_come = ahead.read(ahead.exposure[number], end) - so_far
        departure = self._departure(arm, fitted[1]) - self._departure(pair[0], fitted[0])
        unsure = 1 - trust + trust * PART_DOUBT
        slack = unsure * self._share(arm) * np.abs(to_come @ departure)

        slopes = (so_far + (2 - trust) * to_come) * self.scale
        gradient = slopes[:, None] * np.ones(len(codes))
        of_person = self.inflation * self._spread(codes, pair, [gradient, -gradient])
        of_average = slopes**2 @ (1 / np.maximum(self.exposed[[0, number]], 1.0)).sum(axis=0)
        additive = [self.parameters(codes, each, self.anchor) for each in pair]
        gap = slopes @ (fitted[1] - fitted[0] - additive[1] + additive[0])
        variance = np.maximum(of_person - of_average, 0) + (self.gap_share * gap) ** 2

        z = ndtri(0.5 + level / 2)
        average = ahead.read(ahead.reach[:, number], end)[:, None] / Z95
        down, up = slack + z * np.sqrt(average**2 + variance)
        effect = treated - control
        return effect, effect - down, effect + up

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
        fitted = [self.parameters(codes, arm) for arm in self.arms.labels]
        columns = [
            drop @ self._by(arm, parameters, schedule.ends, control=fitted[0])
            for arm, parameters, drop in zip(self.arms.labels, fitted, drops, strict=True)
        ]
        return np.column_stack(columns)

    def _by(
        self, arm: Label, parameters: Array, instants: Array, control: Array | None = None
    ) -> Array:
        """(len(instants), n)."""
        total, exposure = self.curve.at(instants)
        means = total[self.arms.number(arm)][:, None] + (exposure.T * self.scale) @ parameters
        past = self._is_past(instants) & np.isfinite(instants)
        if self.ahead and past.any():
            means[past] = self._beyond(arm, parameters, instants[past], control)
        return means

    def _beyond(
        self,
        arm: Label,
        parameters: Array,
        instants: Array,
        control: Array | None,
        share: float = 1.0,
    ) -> Array:
        """The same past follow-up, with this `share` of each person's departure in the effect.
        Without their parameters under the `control`, all of their departure goes on as its does."""
        ahead = self.ahead
        assert ahead is not None
        number = self.arms.number(arm)
        own = self._departure(arm, parameters)
        untreated = own if control is None else self._departure(self.arms.control, control)
        total = ahead.read(ahead.total[number], instants)
        of_level, of_effect = ahead.read(ahead.exposure[[0, number]], instants).mT
        return total[:, None] + of_level @ untreated + share * of_effect @ (own - untreated)

    def _departure(self, arm: Label, parameters: Array) -> Array:
        """(2, n): from the arm's average person, in the total's own unit."""
        assert self.ahead is not None
        return (self.scale * parameters.T - self.ahead.centre[self.arms.number(arm)]).T

    def _share(self, arm: Label) -> float:
        drawn = self.shrinkage(arm)
        return drawn.share if drawn else 1.0

    def _is_past(self, instants: Array) -> Array:
        return instants > self.curve.ends[-1] * (1 + 1e-9)

    def _projects(self, horizon: float) -> bool:
        return bool(self.ahead and np.isfinite(horizon) and self._is_past(self.clock.end(horizon)))

    def pack_own(self) -> Saved:
        settings, arrays = super().pack_own()
        settings |= {"clock": keyed(self.clock, CLOCK), "total": keyed(self.curve, _TIMES)}
        arrays |= under("total", keyed(self, _TOTAL) | keyed(self.curve, _CURVE))
        if self.ahead:
            arrays |= under("ahead", keyed(self.ahead, _AHEAD))
        for number, path in enumerate(self.seen):
            arrays |= under(f"path{number}", keyed(path, _PATH))
        return settings, arrays

    @classmethod
    def unpack_own(cls, saved: Saved, common: Common) -> "TotalPredictor":
        settings, arrays = saved
        own = within(arrays, "total")
        ahead = within(arrays, "ahead")
        labels = common["arms"].labels
        seen = {arm: within(arrays, f"path{number}") for number, arm in enumerate(labels)}
        return cls(
            **cls.restored(saved, common),
            **named(own, _TOTAL),
            clock=Clock(**named(settings["clock"], CLOCK)),
            curve=MeanCurve(**named(own, _CURVE), **named(settings["total"], _TIMES)),
            ahead=Ahead(**named(ahead, _AHEAD)) if ahead else None,
            seen=[Path(arm, **named(path, _PATH)) for arm, path in seen.items() if path],
        )
