"""A fitted model's answers for coded rows. Arms are labels or doses, and times are as recorded."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit, ndtri

from latelift.arrays import Array
from latelift.cohort import Cohort
from latelift.cohort.arms import Arms
from latelift.cohort.clock import Clock
from latelift.cohort.encoding import Encoding
from latelift.learners.additive import AdditiveFit
from latelift.learners.protocol import Fit
from latelift.learners.training import Training
from latelift.model.schedule import Schedule
from latelift.response.families import Family
from latelift.response.follow_up import Z95, Tail, worst
from latelift.response.likelihood import response_rate

GAP_SHARE = 0.5  # of its gap to the additive fit: a fit that beats it is still off by about half
INTERVAL_ROWS = 4_096


@dataclass(frozen=True, eq=False)
class Predictor:
    """`anchor` is the additive fit with its pairs, whose covariance the intervals start from.

    `tails` has one entry per arm, or one in all for doses. `remainders` is what the fit expects
    after each tail's horizon. `restricted` says that mean delays are infinite, and so are cut off
    at the supported horizon. `inflation` and `behind` are described in `Training`.
    """

    encoding: Encoding
    arms: Arms
    clock: Clock
    family: Family
    fit: Fit
    anchor: AdditiveFit
    tails: Sequence[Tail]
    desirable: bool
    inflation: float
    behind: bool
    remainders: Sequence[float] = ()
    restricted: bool = False

    @staticmethod
    def of(cohort: Cohort, training: Training, tails: Sequence[Tail]) -> "Predictor":
        task, rows = training.task, cohort.sample
        fitted = (task.family, training.final, task.paired, tails, cohort.desirable)
        draft = Predictor(
            task.encoding, task.arms, task.clock, *fitted, training.inflation, training.behind
        )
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

    def parameters(self, codes: Array, arm: Any, fit: Fit | None = None) -> Array:
        fit = fit or self.fit
        numbers, weights = zip(*self.arms.mixture(arm), strict=True)
        each = [fit.parameters(codes, np.full(len(codes), k, np.int8)) for k in numbers]
        return np.tensordot(weights, each, 1)

    def rate(self, parameters: Array, horizon: float) -> Array:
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
        return expit(parameters[0]) - self.rate(parameters, horizon)

    def mean_delay(self, parameters: Array) -> Array:
        if not self.restricted:
            return self.clock.scale * self.family.mean(parameters[1:])
        limit = float(self.clock.scaled(self.supported_horizon))
        return self.clock.scale * self.family.restricted_mean(limit, parameters[1:])

    def waiting(self, parameters: Array, times: Array) -> Array:
        """(n, len(times)): the chance that a responder is still to respond."""
        return np.exp(self.family.log_sf(self.clock.scaled(times)[None], parameters[1:, :, None]))

    def effect_interval(
        self, codes: Array, arm: Any, fitted: Sequence[Array], horizon: float, level: float
    ) -> tuple[Array, Array, Array]:
        """The effect, and limits from sampling error, the learner's freedom and the unseen tail.

        `fitted` has the rows' parameters under the control and under `arm`.
        """
        pair = (self.arms.control, arm)
        additive = [self.parameters(codes, a, self.anchor) for a in pair]
        effect, smooth = (
            self.rate(q, horizon) - self.rate(p, horizon) for p, q in (fitted, additive)
        )
        gap = (effect - smooth) * (1.0 if self.behind else GAP_SHARE)
        variance = self.inflation * self._variance(codes, pair, additive, horizon) + gap**2
        (control_down, control_up), (down, up) = (
            self._slack(a, parameters, horizon) for a, parameters in zip(pair, fitted, strict=True)
        )
        z = ndtri(0.5 + level / 2)
        below = z * np.sqrt(variance + (down**2 + control_up**2) / Z95**2)
        above = z * np.sqrt(variance + (up**2 + control_down**2) / Z95**2)
        return effect, np.maximum(effect - below, -1.0), np.minimum(effect + above, 1.0)

    def _slack(self, arm: Any, parameters: Array, horizon: float) -> tuple[Array, Array]:
        """The arm's room for error in the tail, shared out by who has more still to come."""
        number = self.tail_number(arm)
        tail, average = self.tails[number], self.remainders[number]
        if horizon <= tail.horizon:
            return np.zeros(1), np.zeros(1)
        later = self.remainder(parameters, tail.horizon)
        reached = 1 - self.remainder(parameters, horizon) / np.maximum(later, 1e-12)
        down, up = tail.slack(average)
        share, rate = tail.exposure(later, 1.0, average) * reached, self.rate(parameters, horizon)
        return down * share, up * share if not tail.unbounded else (1 - rate) * reached

    def _variance(
        self, codes: Array, pair: tuple[Any, Any], parameters: list[Array], horizon: float
    ) -> Array:
        """The additive fit's posterior variance of the effect, by the delta method."""
        design, variance = self.anchor.design, np.empty(len(codes))
        gradients = [self.rate_gradient(p, horizon) for p in parameters]
        for start in range(0, len(codes), INTERVAL_ROWS):
            at = slice(start, start + INTERVAL_ROWS)
            gradient: Any = sum(
                design.row_gradients(sign * w * own[:, at], codes[at], np.array([k]))
                for sign, arm, own in zip((1, -1), pair, gradients, strict=True)
                for k, w in self.arms.mixture(arm)
            )
            variance[at] = np.square(gradient @ self.anchor.root).sum(axis=1)
        return variance

    def rate_gradient(self, parameters: Array, horizon: float) -> Array:
        """The derivatives of `rate` by each parameter."""
        rate, gradients = expit(parameters[0]), np.zeros(parameters.shape)
        gradients[0] = (1 - rate) * self.rate(parameters, horizon)
        if np.isfinite(horizon):
            end = self.clock.scaled(np.array([horizon]))
            log_sf, gradient = self.family.log_sf_gradient(end, parameters[1:])
            gradients[1:] = -rate * np.exp(log_sf) * gradient
        return gradients
