"""What a response is worth, what each arm costs, and how much may be spent."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real

import numpy as np

from latelift.cohort import Cohort
from latelift.errors import InputError, Lack, cannot, checked_measure, listing
from latelift.inference.combined import plus
from latelift.inference.scores import Payoff, ScoreTable
from latelift.inference.source import ScoreSource
from latelift.metrics.catalogue import metrics_of
from latelift.metrics.protocol import Metric
from latelift.types import Array, Label

Cost = float | Mapping[Label, float]
"""The same for every treated arm, or by arm, where one that is left out is free."""


@dataclass(frozen=True, eq=False)
class Stakes:
    """`value` is that of one unit of the metric, negative where less is better.

    `costs` are per arm. `load` is how many times over the limit it would be to give everyone each
    arm: a policy is within the limit if its mean load is at most 1. Under two limits, it is the
    larger of the two. `charges` has each arm's cost per unit of a metric, for those that have one.
    `per_response` and `per_event` are those charges as given, and `budget` and `share` the limits.
    """

    value: float
    costs: Array
    load: Array
    discount: float
    charges: Mapping[str, Array]
    responses: str | None = None  # the metric that `per_response` is paid on
    per_response: Array | float = 0.0
    per_event: Array | float = 0.0
    budget: float | None = None
    share: float | None = None

    @staticmethod
    def of(
        cohort: Cohort,
        measure: str | None,
        value: float,
        cost: Cost,
        budget: float | None,
        share: float | None,
        discount: float,
        cost_per_response: Cost = 0.0,
        cost_per_event: Cost = 0.0,
    ) -> "Stakes":
        metrics = metrics_of(cohort)
        measure = checked_measure(list(metrics), measure)
        if not checked_amount("value", value):
            raise InputError("value must be above 0. For a bad response, set desirable=False.")
        costs = _costs(cohort, cost, "cost")
        per_response = _costs(cohort, cost_per_response, "cost_per_response")
        per_event = _costs(cohort, cost_per_event, "cost_per_event")
        charges = {}
        responses = _responses_paid_for(metrics, measure) if per_response.any() else None
        if responses is not None:
            charges[responses] = per_response
        if per_event.any():
            if cohort.roles.log is None:
                raise InputError("cost_per_event needs a log of events. Give cost_per_response.")
            charges[_events_paid_for(cohort, measure)] = per_event
        if charges and budget is not None:
            raise InputError("A budget covers cost alone, not costs per response. Give share.")
        return Stakes(
            value=float(value if metrics[measure].desirable else -value),
            costs=costs,
            load=_load(costs, budget, share, len(cohort)),
            discount=checked_amount("discount", discount),
            charges=charges,
            responses=responses,
            per_response=per_response,
            per_event=per_event,
            budget=None if budget is None else float(budget),
            share=None if share is None else float(share),
        )

    @staticmethod
    def free(n_arms: int) -> "Stakes":
        """Under these, a policy's value is the metric itself."""
        return Stakes(1.0, np.zeros(n_arms), np.zeros(n_arms), 0.0, {})

    def among(self, arms: Array) -> "Stakes":
        """For a cohort that has only the arms of these numbers."""
        charges = {name: each[arms] for name, each in self.charges.items()}
        return replace(self, costs=self.costs[arms], load=self.load[arms], charges=charges)

    @property
    def priced(self) -> bool:
        """Whether a gain is other than the effect on the metric, in its better direction."""
        return bool(abs(self.value) != 1 or self.costs.any() or self.charges or self.discount)

    @property
    def limited(self) -> bool:
        return bool(self.load.max() > 1)

    @property
    def payoff(self) -> Payoff | None:
        return partial(_discounted, self.discount) if self.discount else None

    def shares(self, terms: Mapping[str, float]) -> dict[str, Array]:
        """By metric, the `terms` first: each arm's gain per unit, in multiples of `value`."""
        shares = {name: np.full(len(self.costs), factor) for name, factor in terms.items()}
        for name, charges in self.charges.items():
            shares[name] = shares.get(name, 0.0) - charges / self.value
        return shares

    def net(
        self, source: ScoreSource, sources: Callable[[str], ScoreSource], horizon: float | None
    ) -> ScoreTable:
        """The scores of each arm's (discounted) value, less its costs. `sources` gives those of
        any metric that is charged for."""
        if self.discount:
            source.require_outcomes("A discount")
        table = source.at(horizon, self.payoff)
        shares = self.shares({source.measure: 1.0})
        own = shares.pop(source.measure)
        own = np.where(own == 0, 1e-12, own)
        if self.responses is not None:
            _require_rate(sources(self.responses))
        for name, factors in shares.items():
            other = sources(name)
            if other.reach and not source.reach:
                raise cannot("A cost per response or per event", source.measure, Lack.TIME)
            if np.isinf(table.horizon):
                raise cannot("cost_per_event", name, Lack.END)
            charged = other.at(table.horizon, self.payoff) if other.reach else other.at(None)
            table = plus(table, charged, factors / own)
        return replace(table.kept(), slope=self.value * own, offset=-self.costs)


def _responses_paid_for(metrics: Mapping[str, Metric], measure: str) -> str:
    """The goal, if that is a response to be won. Otherwise the cohort's default metric."""
    goal = metrics[measure]
    return measure if goal.has_delays and goal.desirable else next(iter(metrics))


def _events_paid_for(cohort: Cohort, measure: str) -> str:
    """The goal, if that counts events to be won; or the one named count of such; or every row."""
    metrics = metrics_of(cohort)
    counts = [name for name in cohort.metrics if metrics[name].counts_wins]
    if measure in counts:
        return measure
    if len(counts) > 1 and "count" not in counts:
        raise InputError(
            f"cost_per_event could be paid on any of the metrics {listing(counts)}. Give the one "
            "that is paid for the name 'count'."
        )
    return counts[0] if len(counts) == 1 else "count"


def _require_rate(source: ScoreSource) -> None:
    (estimand,) = source.estimands(source.firm_horizon)
    if not estimand.is_rate:
        raise InputError(
            f"cost_per_response needs an outcome of 0 and 1, and metric {source.measure!r} is not "
            "one. Lower value instead."
        )


def _load(costs: Array, budget: float | None, share: float | None, n_people: int) -> Array:
    load = np.zeros(len(costs))
    if share is not None:
        if checked_amount("share", share) > 1:
            raise InputError(f"share must be from 0 to 1, such as 0.2 for 20%, not {share!r}.")
        load[1:] = 1 / max(share, 1e-12)
    if budget is not None:
        if not costs.any():
            raise InputError("A budget needs a cost. Give cost, or limit people with share.")
        per_person = max(checked_amount("budget", budget) / n_people, 1e-12 * costs.max())
        load = np.maximum(load, costs / per_person)
    return load


def _discounted(rate: float, delay: Array) -> Array:
    return np.exp(-rate * delay)


def _costs(cohort: Cohort, cost: Cost, name: str) -> Array:
    costs = np.zeros(len(cohort.arms))
    if not isinstance(cost, Mapping):
        costs[1:] = checked_amount(name, cost)
        return costs
    for arm, amount in cost.items():
        costs[cohort.arms.number(arm)] = checked_amount(f"The {name} of {arm!r}", amount)
    if costs[0]:
        raise InputError(
            f"The control, {cohort.arms.control!r}, must cost 0. Give the others' costs over it."
        )
    return costs


def checked_amount(name: str, amount: object) -> float:
    if isinstance(amount, Real) and not isinstance(amount, bool) and 0 <= float(amount) < np.inf:
        return float(amount)
    raise InputError(f"{name} must be a finite number, 0 or more, not {amount!r}.")
