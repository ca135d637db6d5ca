"""What a response is worth, what each arm costs, and how much may be spent."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from latelift.arrays import Array
from latelift.cohort import Cohort
from latelift.errors import InputError
from latelift.scores.source import Payoff


@dataclass(frozen=True, eq=False)
class Stakes:
    """`value` is that of one response, negative where responses are bad. `costs` are per arm.

    `load` is how many times over the limit it would be to give everyone each arm: a policy is
    within the limit if its mean load is at most 1. Under two limits, it is the larger of the two.
    """

    value: float
    costs: Array
    load: Array
    discount: float

    @staticmethod
    def of(
        cohort: Cohort, value: Any, cost: Any, budget: Any, share: Any, discount: Any
    ) -> "Stakes":
        if not _amount("value", value):
            raise InputError("value must be above 0. For a bad response, set desirable=False.")
        costs, load = _costs(cohort, cost), np.zeros(len(cohort.arms))
        if share is not None:
            if _amount("share", share) > 1:
                raise InputError(f"share must be from 0 to 1, such as 0.2 for 20%, not {share!r}.")
            load[1:] = 1 / max(share, 1e-12)
        if budget is not None:
            if not costs.any():
                raise InputError("A budget needs a cost. Give cost, or limit people with share.")
            per_person = max(_amount("budget", budget) / len(cohort), 1e-12 * costs.max())
            load = np.maximum(load, costs / per_person)
        return Stakes(
            float(value if cohort.desirable else -value), costs, load, _amount("discount", discount)
        )

    @property
    def limited(self) -> bool:
        return bool(self.load.max() > 1)

    @property
    def payoff(self) -> Payoff | None:
        return partial(_discounted, self.discount) if self.discount else None

    def net(self, rates: Array) -> Array:
        """(n, n_arms): the value of each arm's (discounted) outcome, less its cost."""
        return self.value * rates - self.costs


def _discounted(rate: float, delay: Array) -> Array:
    return np.exp(-rate * delay)


def _costs(cohort: Cohort, cost: Any) -> Array:
    costs = np.zeros(len(cohort.arms))
    if not isinstance(cost, Mapping):
        costs[1:] = _amount("cost", cost)
        return costs
    for arm, amount in cost.items():
        costs[cohort.arms.number(arm)] = _amount(f"The cost of {arm!r}", amount)
    if costs[0]:
        raise InputError(
            f"The control, {cohort.arms.control!r}, must cost 0. Give the others' costs over it."
        )
    return costs


def _amount(name: str, amount: Any) -> float:
    if isinstance(amount, Real) and not isinstance(amount, bool) and 0 <= float(amount) < np.inf:
        return float(amount)
    raise InputError(f"{name} must be a finite number, 0 or more, not {amount!r}.")
