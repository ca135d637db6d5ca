"""The predictor of a late response: whether it comes, and after what delay."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit

from latelift.arrays import Array
from latelift.cohort import Cohort
from latelift.cohort.clock import Clock
from latelift.learners.training import Training
from latelift.model.predictor import Predictor
from latelift.model.schedule import Schedule
from latelift.response.families import Family
from latelift.response.follow_up import Tail, worst
from latelift.response.likelihood import response_rate


@dataclass(frozen=True, eq=False)
class CurePredictor(Predictor):
    """`tails` has one entry per arm, or one in all for doses.

    `remainders` is what the fit expects after each tail's horizon. `restricted` says that mean
    delays are infinite, and so are cut off at the supported horizon.
    """

    clock: Clock
    family: Family
    tails: Sequence[Tail]
    remainders: Sequence[float] = ()
    restricted: bool = False

    @staticmethod
    def of(cohort: Cohort, training: Training, tails: Sequence[Tail]) -> "CurePredictor":
        task, rows = training.task, cohort.sample
        shared = Predictor.shared(training, cohort.desirable)
        draft = CurePredictor(*shared, task.clock, task.family, tails)
        arms = [rows.arm] if task.arms.continuous else np.arange(len(task.arms))
        each = [draft.fit.parameters(rows.codes, np.broadcast_to(a, len(rows))) for a in arms]
        remainders = [
            float(np.average(draft.remainder(parameters, tail.horizon), weights=rows.weight))
            for parameters, tail in zip(each, tails, strict=True)
        ]
        with np.errstate(over="ignore"):
            finite = all(np.isfinite(task.family.mean(parameters[1:])).all() for parameters in each)
        return replace(draft, remainders=remainders, restricted=not finite)

    @property
    def supported_horizon(self) -> float:
        return min(tail.horizon for tail in self.tails)

    def tail_number(self, arm: Any) -> int:
        return 0 if self.arms.continuous else self.arms.number(arm)

    def verdict(self, *arms: Any) -> str:
        return worst(self.tails[self.tail_number(arm)] for arm in arms)

    def mean(self, parameters: Array, horizon: float) -> Array:
        return response_rate(self.family, parameters, float(self.clock.scaled(horizon)))

    def schedule(self, horizon: float, discount: float) -> Schedule:
        end = float(self.clock.end(horizon))
        return Schedule.discounted(discount, len(self.arms), end, self.clock.scale)

    def expected(self, codes: Array, schedule: Schedule) -> Array:
        """(n, n_arms): each arm's responses, counted by the schedule."""
        parameters = np.array([self.parameters(codes, arm) for arm in self.arms.labels])
        return schedule.expected(self.family, self.clock, parameters)

    def remainder(self, parameters: Array, horizon: float) -> Array:
        """The chance of responding, but only after `horizon`."""
        return expit(parameters[0]) - self.mean(parameters, horizon)

    def mean_delay(self, parameters: Array) -> Array:
        if not self.restricted:
            return self.clock.scale * self.family.mean(parameters[1:])
        limit = float(self.clock.scaled(self.supported_horizon))
        return self.clock.scale * self.family.restricted_mean(limit, parameters[1:])

    def waiting(self, parameters: Array, times: Array) -> Array:
        """(n, len(times)): the chance that a responder is still to respond."""
        return np.exp(self.family.log_sf(self.clock.scaled(times)[None], parameters[1:, :, None]))

    def slack(self, arm: Any, parameters: Array, horizon: float) -> tuple[Array, Array]:
        """The arm's room for error in the tail, shared out by who has more still to come."""
        number = self.tail_number(arm)
        tail, average = self.tails[number], self.remainders[number]
        if horizon <= tail.horizon:
            return np.zeros(1), np.zeros(1)
        later = self.remainder(parameters, tail.horizon)
        reached = 1 - self.remainder(parameters, horizon) / np.maximum(later, 1e-12)
        down, up = tail.slack(average)
        share, rate = tail.exposure(later, 1.0, average) * reached, self.mean(parameters, horizon)
        return down * share, up * share if not tail.unbounded else (1 - rate) * reached

    def mean_gradient(self, parameters: Array, horizon: float) -> Array:
        rate, gradients = expit(parameters[0]), np.zeros(parameters.shape)
        gradients[0] = (1 - rate) * self.mean(parameters, horizon)
        if np.isfinite(horizon):
            end = self.clock.scaled(np.array([horizon]))
            log_sf, gradient = self.family.log_sf_gradient(end, parameters[1:])
            gradients[1:] = -rate * np.exp(log_sf) * gradient
        return gradients
