"""What a response is worth, what each arm costs, and how much may be spent."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from latelift.cohort import Cohort
from latelift.errors import InputError
from latelift.inference.combined import plus
from latelift.inference.source import Payoff, ScoreSource, ScoreTable
from latelift.types import Array


@dataclass(frozen=True, eq=False)
class Stakes:
    """`value` is that of one response, negative where responses are bad. `costs` are per arm.

    `load` is how many times over the limit it would be to give everyone each arm: a policy is
    within the limit if its mean load is at most 1. Under two limits, it is the larger of the two.
    `charges` has each arm's cost per unit of a measure, for the measures that have one.
    """

    value: float
    costs: Array
    load: Array
    discount: float
    charges: Mapping[str, Array]

    @staticmethod
    def of(
        cohort: Cohort,
        value: Any,
        cost: Any,
        budget: Any,
        share: Any,
        discount: Any,
        cost_per_response: Any = 0.0,
        cost_per_event: Any = 0.0,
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
        first = "response" if "response" in cohort.measures else cohort.measure
        charges = {
            first: _costs(cohort, cost_per_response, "cost_per_response"),
            "count": _costs(cohort, cost_per_event, "cost_per_event"),
        }
        charges = {measure: each for measure, each in charges.items() if each.any()}
        if "count" in charges and "count" not in cohort.measures:
            raise InputError("cost_per_event needs a log of events. Give cost_per_response.")
        if charges and cohort.plain and not np.isin(cohort.sample.outcome.value, (0, 1)).all():
            raise InputError("cost_per_response needs an outcome of 0 and 1. Lower value instead.")
        if charges and budget is not None:
            raise InputError("A budget covers cost alone, not costs per response. Give share.")
        signed = float(value if cohort.desirable else -value)
        return Stakes(signed, costs, load, _amount("discount", discount), charges)

    @property
    def limited(self) -> bool:
        return bool(self.load.max() > 1)

    @property
    def payoff(self) -> Payoff | None:
        return partial(_discounted, self.discount) if self.discount else None

    def shares(self, measure: str) -> dict[str, Array]:
        """By measure, that one first: each arm's gain per unit, in multiples of `value`."""
        shares = {measure: np.ones(len(self.costs))}
        for name, charges in self.charges.items():
            shares[name] = shares.get(name, 0.0) - charges / self.value
        return shares

    def net(self, sources: Mapping[str, ScoreSource], measure: str, horizon: Any) -> ScoreTable:
        """The scores of each arm's (discounted) value, less its costs."""
        (_, own), *others = self.shares(measure).items()
        table = sources[measure].at(horizon, self.payoff)
        if others and np.isinf(table.estimands[0].horizon):
            raise InputError("cost_per_event needs a horizon, as events have no end.")
        own = np.where(own == 0, 1e-12, own)
        for name, shares in others:
            other = sources[name].at(table.estimands[0].horizon, self.payoff)
            table = plus(table, other, shares / own)
        return replace(table.kept(), slope=self.value * own, offset=-self.costs)


def _discounted(rate: float, delay: Array) -> Array:
    return np.exp(-rate * delay)


def _costs(cohort: Cohort, cost: Any, name: str = "cost") -> Array:
    costs = np.zeros(len(cohort.arms))
    if not isinstance(cost, Mapping):
        costs[1:] = _amount(name, cost)
        return costs
    for arm, amount in cost.items():
        costs[cohort.arms.number(arm)] = _amount(f"The {name} of {arm!r}", amount)
    if costs[0]:
        raise InputError(
            f"The control, {cohort.arms.control!r}, must cost 0. Give the others' costs over it."
        )
    return costs


def _amount(name: str, amount: Any) -> float:
    if isinstance(amount, Real) and not isinstance(amount, bool) and 0 <= float(amount) < np.inf:
        return float(amount)
    raise InputError(f"{name} must be a finite number, 0 or more, not {amount!r}.")
