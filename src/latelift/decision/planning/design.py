"""The chance that `decide` ships an arm with some lift, and the days or the lift that give one."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr, ndtri, stdtrit
from scipy.stats import qmc

from latelift.decision.multiplicity import level_for_all
from latelift.decision.planning.noise import Noise
from latelift.decision.planning.stated import number
from latelift.errors import InputError
from latelift.inference.sequential import AT_PLAN, tail_area
from latelift.response.life_table import LEAST_FOLLOWED, STEADINESS
from latelift.types import Array

LONGEST = 36_500  # days that a test may take
LOG_DRAWS = 14  # of the errors from which a chance with guardrails is read, in base 2


@dataclass(frozen=True, eq=False, kw_only=True)
class Design:
    """The smallest treated arm has the lift, and moves no guardrail.

    Attributes:
        margins: Those of the `guardrails`.
        correlation: Of the goal's and the guardrails' errors, each in its better direction.
        shares: Each arm's share of people, the control's first.
        level: That of all treated arms together.
    """

    goal: Noise
    guardrails: Sequence[Noise]
    margins: Sequence[float]
    correlation: Array
    minimum: float
    horizon: float
    shares: Array
    per_day: float
    cluster_size: float
    level: float
    sequential: bool

    def power(self, days: float, lift: float) -> float:
        rows = days * self.per_day
        control = rows * self.shares[0]
        treated = rows * self.shares[1:].min()

        def std_error(noise: Noise, lift: float) -> float:
            variance = noise.variance(days, control, 0.0) + noise.variance(days, treated, lift)
            return float(np.sqrt(variance))

        # A limit that rests on an estimated standard error varies with it.
        dof = self._degrees_of_freedom(control, treated)
        critical = -stdtrit(dof, self._tail_area)
        blur = np.sqrt(1 + critical**2 / (2 * dof))
        error = std_error(self.goal, lift)
        effect = abs(lift * self.goal.level)
        leads = [min((effect / error - critical) / blur, (effect - self.minimum) / error)]
        for noise, margin in zip(self.guardrails, self.margins, strict=True):
            leads.append((margin / std_error(noise, 0.0) - critical) / blur)
        if len(leads) == 1:
            return float(ndtr(leads[0]))
        return float(np.mean((self._errors < leads).all(axis=1)))

    def fewest_days(self, lift: float, power: float) -> int:
        return _fewest(lambda days: self._supports(days) and self.power(days, lift) >= power)

    def smallest_lift(self, days: float, power: float) -> float:
        most = 0.999 * self.goal.largest_lift
        if self.power(days, most) < power:
            raise InputError(f"No lift can be found in {days:g} days. Allow more days or people.")
        return brentq(lambda lift: self.power(days, lift) - power, 0, most)

    def check_lift(self, lift: float) -> None:
        level = self.goal.level
        if number("lift", lift, -1) == 0:
            raise InputError("lift must not be 0: no test can find that.")
        if lift >= self.goal.largest_lift:
            raise InputError(f"A lift of {lift:g} on a rate of {level:.3g} passes 100%.")
        if abs(lift * level) <= self.minimum:
            raise InputError(f"That lift gains {abs(lift * level):.3g}, no more than the minimum.")

    def checked_days(self, days: float) -> float:
        days = number("days", days, 0, LONGEST + 1)
        if not self._supports(days):
            raise InputError(
                f"After {days:g} days, too few people will have been followed for "
                f"{self.horizon:g}. Allow at least {_fewest(self._supports)} days, or shorten the "
                "horizon."
            )
        return days

    def _supports(self, days: float) -> bool:
        """Whether the horizon will be a supported one."""
        followed = 1 - self.horizon / days
        rows = days * self.per_day * self.shares.min()
        return followed >= 0.5 or followed >= max(LEAST_FOLLOWED, STEADINESS / np.sqrt(rows))

    def _degrees_of_freedom(self, control: float, treated: float) -> float:
        """As the estimator counts them for clusters: by Welch's rule."""
        units = np.array([control, treated]) / self.cluster_size
        shares = units[::-1] / units.sum()  # of the variance
        return float(1 / np.sum(shares**2 / np.maximum(units - 1, 0.25)))

    @cached_property
    def _tail_area(self) -> float:
        """What each arm's interval leaves out on each side."""
        loading = np.sqrt(self.shares[1:] / (self.shares[1:] + self.shares[0]))
        return tail_area(level_for_all(loading, self.level), AT_PLAN if self.sequential else 0.0)

    @cached_property
    def _errors(self) -> Array:
        values, vectors = np.linalg.eigh(self.correlation)
        root = vectors * np.sqrt(np.maximum(values, 0))
        evenly = qmc.Sobol(len(root), seed=0).random_base2(LOG_DRAWS)
        return ndtri(evenly.clip(1e-9, None)) @ root.T


def _fewest(enough: Callable[[int], bool]) -> int:
    if not enough(LONGEST):
        raise InputError("That would take over 100 years. Plan for a larger lift, or more people.")
    return bisect_left(range(1, LONGEST + 1), True, key=enough) + 1
