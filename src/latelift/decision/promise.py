"""What to expect of an arm, allowing for its having been chosen."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import ndtri

from latelift.cohort.arms import find_label
from latelift.decision.candidates import Candidate, Estimate
from latelift.decision.evidence import Contrasts
from latelift.decision.prior import Normals, fit_prior
from latelift.decision.winner import hybrid
from latelift.types import Label

FEWEST_LIFTS = 5  # in a library


@dataclass(frozen=True, eq=False)
class Promises:
    """From the arms' `effects` on the goal, their net `gains`, and any `lifts` of earlier tests.

    `value` is that of a unit of the goal, negative where less is better.
    """

    effects: Contrasts
    gains: Contrasts
    value: float
    level: float
    lifts: pd.DataFrame | None

    def hoping(self, candidate: Candidate) -> Candidate:
        """With the gain that earlier tests lead one to expect of it."""
        learned = self.by_library(candidate.arm)
        if learned is None:
            return candidate
        excess = self.effects.of(candidate.arm, self.level).estimate - learned.estimate
        return replace(candidate, hoped=candidate.hoped - self.value * excess)

    def expected(self, arm: Label, rivals: list[Label], shown: bool) -> Estimate:
        """The effect of an arm that was chosen from among some `rivals`.

        After a near tie, the correction may be as large as it can be. But a gain that has been
        `shown` stands: the estimate stays above the limit that showed it, and no loss is expected.
        Most of a projection's interval is not luck, so it gets the limits that hold for all rivals.
        """
        effect = self.effects.of(arm, self.level)
        if not (0 < effect.std_error < np.inf and self.gains.of(arm, self.level).std_error > 0):
            return effect
        if self.effects.is_projected:
            return self.effects.for_all(rivals, self.level)[arm]
        return self.by_library(arm) or self._as_winner(arm, rivals, shown)

    def by_library(self, arm: Label) -> Estimate | None:
        """The posterior of the effect. None without a prior, or where no lift has been seen."""
        means = self.effects.means
        if means is None or self._prior is None or self.effects.is_projected:
            return None
        number = find_label(arm, self.effects.labels)
        if number is None or number not in self.effects.followed:
            return None
        lift = Estimate.of(replace(means, information=0.0).lift(number, 0, self.level))
        if not lift.std_error > 0:
            return None
        seen = np.log1p(lift.estimate)
        error = lift.std_error / (1 + lift.estimate)
        posterior = self._prior.given(seen, error)

        # A lift that was lucky owes part of that to a control that was unlucky.
        control = means.value[0]
        controls_part = min(means.covariance[0, 0] / (control * error) ** 2, 1.0)

        def effect(log_ratio: float) -> float:
            return float(control * np.exp(controls_part * (seen - log_ratio)) * np.expm1(log_ratio))

        lower = effect(posterior.quantile(0.5 - self.level / 2))
        upper = effect(posterior.quantile(0.5 + self.level / 2))
        std_error = (upper - lower) / (2 * ndtri(0.5 + self.level / 2))
        return Estimate(effect(posterior.mean), float(std_error), lower, upper)

    @cached_property
    def _prior(self) -> Normals | None:
        if self.lifts is None or len(self.lifts) < FEWEST_LIFTS:
            return None
        ratios = 1 + self.lifts["estimate"].to_numpy()
        return fit_prior(np.log(ratios), self.lifts["std_error"].to_numpy() / ratios)

    def _as_winner(self, arm: Label, rivals: list[Label], shown: bool) -> Estimate:
        gains = {each: self.gains.of(each, self.level) for each in [arm, *rivals]}
        beaten = [
            each
            for each, gain in gains.items()
            if 0 < gain.std_error < np.inf and gain.estimate <= gains[arm].estimate
        ]
        sign = float(np.sign(self.value))
        benefit = self.effects.of(arm, self.level).times(sign)
        if len(beaten) == 1:
            return benefit.times(sign)
        estimates = np.array([gains[each].estimate for each in beaten])
        offsets = hybrid(estimates, self.gains.covariance(beaten), self.level)

        # The interval as it stands allows for small arms, the tail and daily looks. It is moved.
        z = ndtri(0.5 + self.level / 2)
        moves = (offsets - [-z, 0.0, z]) * benefit.std_error
        lower, estimate, upper = np.add(moves, [benefit.lower, benefit.estimate, benefit.upper])
        if shown:
            break_even = benefit.estimate - gains[arm].estimate / abs(self.value)
            at_least = self.effects.for_all(rivals, self.level)[arm].times(sign).lower
            lower = max(lower, break_even)
            estimate = max(estimate, at_least)
        lower, estimate, upper = np.maximum.accumulate([lower, estimate, upper]).tolist()
        return Estimate(estimate, benefit.std_error, lower, upper).times(sign)
