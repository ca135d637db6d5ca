"""A fitted model's answers for coded rows. Arms are labels or doses, and times are as recorded."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import ndtri

from latelift.cohort.arms import Arms
from latelift.cohort.encoding import Encoding
from latelift.cohort.rows import Rows
from latelift.errors import InputError
from latelift.learners.additive import AdditiveFit
from latelift.learners.protocol import Fit
from latelift.learners.training import Training
from latelift.metrics.schedule import Schedule
from latelift.metrics.shrinkage import Shrinkage
from latelift.response.calendar_time import Periods
from latelift.response.follow_up import Z95
from latelift.types import Array

GAP_SHARE = 0.5  # of its gap to the additive fit: a fit that beats it is still off by about half
INTERVAL_ROWS = 4_096


@dataclass(frozen=True, eq=False)
class Predictor(ABC):
    """`anchor` is the additive fit with its pairs, whose covariance the intervals start from.

    `inflation` and `behind` are described in `Training`. With `periods`, the fits take the period
    of entry as a last feature, and rows that lack it get the average over the periods.
    Arms whose numbers are in `shrinkages` have differences between people that are in doubt.
    """

    encoding: Encoding
    arms: Arms
    fit: Fit
    anchor: AdditiveFit
    desirable: bool
    inflation: float
    behind: bool
    periods: Periods | None
    shrinkages: Mapping[int, Shrinkage] = field(default_factory=dict, kw_only=True)

    @staticmethod
    def shared(training: Training) -> dict[str, Any]:
        """The fields that every kind of predictor has."""
        cohort = training.cohort
        fits = {"fit": training.final, "anchor": training.paired}
        about = {"encoding": cohort.encoding, "arms": cohort.arms, "desirable": cohort.desirable}
        found = {"inflation": training.inflation, "behind": training.behind}
        return {**fits, **about, **found, "periods": training.calendar.periods}

    @abstractmethod
    def mean(self, arm: Any, parameters: Array, horizon: float) -> Array:
        """The expected outcome: for a response, its chance by the horizon."""

    @abstractmethod
    def mean_gradient(self, arm: Any, parameters: Array, horizon: float) -> Array:
        """The derivatives of `mean` by each parameter."""

    @property
    def largest_effect(self) -> float:
        return 1.0

    def horizons(self, rows: Rows, count: int) -> Array:
        """Up to `count` ascending horizons that span what was seen of the rows."""
        return np.array([np.inf])

    def horizons_after(self, horizon: float) -> Array:
        """A few that span the rest of what can be asked for."""
        return np.zeros(0)

    def shrinkage(self, arm: Any) -> Shrinkage | None:
        return self.shrinkages.get(self.arms.number(arm)) if self.shrinkages else None

    @property
    def confirmed(self) -> list[float]:
        """For each arm but the control, the share of its effects that is the fit's own."""
        arms = () if self.arms.continuous else self.arms.labels[1:]
        return [drawn.share if (drawn := self.shrinkage(arm)) else 1.0 for arm in arms]

    def means(self, arms: Sequence[Any], fitted: Sequence[Array], horizon: float) -> list[Array]:
        """The `mean` of the control and then of other arms, each after any shrinkage."""
        means = [self.mean(*own, horizon) for own in zip(arms, fitted, strict=True)]
        return [
            drawn.treated(means[0], mean, horizon) if (drawn := self.shrinkage(arm)) else mean
            for arm, mean in zip(arms, means, strict=True)
        ]

    def signal(self, codes: Array, arm: Any, horizons: Array) -> float:
        """The spread of the rows' effects over their sampling error, pooled over the horizons."""
        pair = (self.arms.control, arm)
        fitted, additive = (
            [self.parameters(codes, a, f) for a in pair] for f in (None, self.anchor)
        )
        spread = sum(np.var(np.subtract(*self.means(pair, fitted, h))) for h in horizons)
        error = sum(self._variance(codes, pair, additive, h).mean() for h in horizons)
        return float(np.sqrt(spread / (self.inflation * error + 1e-300)))

    def checked(self, horizon: float | None, *arms: Any) -> float:
        """The horizon as a number, with a warning if the answer there is an extrapolation."""
        if horizon is not None:
            raise InputError("A horizon needs responses with times, and this outcome has none.")
        return np.inf

    def slack(self, arm: Any, parameters: Array, horizon: float) -> tuple[Array, Array]:
        """How far what follow-up has not shown may lower and raise `mean`."""
        return np.zeros(1), np.zeros(1)

    def schedule(self, horizon: float, discount: float) -> Schedule:
        """How a policy counts the outcome."""
        return Schedule(np.array([horizon]), np.ones((len(self.arms), 1)))

    def expected(self, codes: Array, schedule: Schedule) -> Array:
        """(n, n_arms): each arm's outcome, counted by the schedule."""
        horizon = float(schedule.ends[-1])
        return schedule.counts[:, -1] * np.column_stack(
            [self.mean(a, self.parameters(codes, a), horizon) for a in self.arms.labels]
        )

    def parameters(self, codes: Array, arm: Any, fit: Fit | None = None) -> Array:
        fit = fit or self.fit
        if self.periods and codes.shape[1] == len(self.encoding.features):
            periods = range(1, len(self.periods.shares) + 1)
            each = [self.parameters(_with_period(codes, k), arm, fit) for k in periods]
            return np.tensordot(self.periods.shares, each, 1)
        numbers, weights = zip(*self.arms.mixture(arm), strict=True)
        each = [fit.parameters(codes, np.full(len(codes), k, np.int8)) for k in numbers]
        return np.tensordot(weights, each, 1)

    def effect_interval(
        self, codes: Array, arm: Any, fitted: Sequence[Array], horizon: float, level: float
    ) -> tuple[Array, Array, Array]:
        """The effect, and limits from sampling error, the learner's flexibility and the tail.

        `fitted` has the rows' parameters under the control and under `arm`.
        """
        pair = (self.arms.control, arm)
        additive = [self.parameters(codes, a, self.anchor) for a in pair]
        control, treated = self.means(pair, fitted, horizon)
        effect = treated - control
        smooth = self.mean(arm, additive[1], horizon) - self.mean(pair[0], additive[0], horizon)
        gap = (effect - smooth) * (1.0 if self.behind else GAP_SHARE)
        variance = self.inflation * self._variance(codes, pair, additive, horizon) + gap**2
        (control_down, control_up), (down, up) = (
            self.slack(a, parameters, horizon) for a, parameters in zip(pair, fitted, strict=True)
        )
        z, most = ndtri(0.5 + level / 2), self.largest_effect
        below = z * np.sqrt(variance + (down**2 + control_up**2) / Z95**2)
        above = z * np.sqrt(variance + (up**2 + control_down**2) / Z95**2)
        return effect, np.maximum(effect - below, -most), np.minimum(effect + above, most)

    def _variance(
        self, codes: Array, pair: tuple[Any, Any], parameters: list[Array], horizon: float
    ) -> Array:
        """The additive fit's posterior variance of the effect, by the delta method."""
        design, variance = self.anchor.design, np.empty(len(codes))
        codes = _with_period(codes, 0) if self.periods else codes  # a missing level is the average
        each = list(zip((1, -1), pair, parameters, strict=True))
        gradients = [sign * self.mean_gradient(arm, own, horizon) for sign, arm, own in each]
        root = np.vstack([design.in_groups(self.arms.mixture(a)) @ self.anchor.root for a in pair])
        for start in range(0, len(codes), INTERVAL_ROWS):
            at = slice(start, start + INTERVAL_ROWS)
            spread = np.hstack([design.spread(own[:, at], codes[at]) for own in gradients])
            variance[at] = np.square(spread @ root).sum(axis=1)
        return variance


def _with_period(codes: Array, code: int) -> Array:
    return np.pad(codes, ((0, 0), (0, 1)), constant_values=code)
