"""What a decision is to weigh. All of it can be fixed before the test begins."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypedDict

import numpy as np

from latelift.cohort import Cohort
from latelift.errors import InputError, Lack, cannot, checked_level, checked_measure
from latelift.inference.sequential import planned_rows
from latelift.metrics.catalogue import metrics_of
from latelift.metrics.protocol import Metric
from latelift.policy.learning import checked_depth
from latelift.policy.stakes import Cost, Stakes, checked_amount
from latelift.response.horizons import checked_horizon


class Weighing(TypedDict, total=False):
    """The arguments of `decide` that say what is at stake."""

    guardrails: Mapping[str, float] | None
    minimum: float
    value: float
    cost: Cost
    budget: float | None
    share: float | None
    depth: int | None
    discount: float
    cost_per_response: Cost
    cost_per_event: Cost


@dataclass(frozen=True, eq=False)
class Terms:
    """The checked arguments of `decide`. `margins` are the guardrails', by metric."""

    measure: str
    metrics: Mapping[str, Metric]
    horizon: float | None
    margins: Mapping[str, float]
    minimum: float
    stakes: Stakes
    depth: int | None
    level: float
    planned: float | None

    @staticmethod
    def of(
        cohort: Cohort,
        measure: str,
        *,
        horizon: float | None = None,
        guardrails: Mapping[str, float] | None = None,
        minimum: float = 0.0,
        sequential: float | bool | None = None,
        level: float = 0.95,
        value: float = 1.0,
        cost: Cost = 0.0,
        budget: float | None = None,
        share: float | None = None,
        depth: int | None = 2,
        discount: float = 0.0,
        cost_per_response: Cost = 0.0,
        cost_per_event: Cost = 0.0,
    ) -> "Terms":
        metrics = metrics_of(cohort)
        stakes = Stakes.of(
            cohort, measure, value, cost, budget, share, discount, cost_per_response, cost_per_event
        )
        margins = checked_margins(guardrails, list(metrics), measure)
        is_finite = np.isfinite(checked_horizon(horizon))
        if is_finite and not any(metrics[name].is_timed(metrics) for name in [measure, *margins]):
            raise cannot("A horizon", measure, Lack.TIME)
        depth = None if depth is None else checked_depth(depth)
        return Terms(
            measure=measure,
            metrics=metrics,
            horizon=horizon if is_finite else None,
            margins=margins,
            minimum=checked_amount("minimum", minimum),
            stakes=stakes,
            depth=depth if cohort.features else 0,
            level=checked_level(level),
            planned=planned_rows(sequential),
        )

    @property
    def tries_rule(self) -> bool:
        return self.depth != 0

    @property
    def projects(self) -> bool:
        """Whether a horizon past follow-up is answered for. A test that is looked at daily is still
        running, and its first days cannot tell winning people from hurrying them."""
        return not self.planned

    def horizon_of(self, measure: str) -> float | None:
        """A number known at once has none."""
        return self.horizon if self.metrics[measure].is_timed(self.metrics) else None


def guarded_names(guardrails: object) -> list[str]:
    """Empty for what `checked_margins` will refuse."""
    return list(guardrails) if isinstance(guardrails, Mapping) else []


def check_rate_margin(measure: str, margin: float) -> None:
    """A margin given in points would let any harm pass."""
    if margin >= 1:
        raise InputError(
            f"Guardrail {measure!r} is a rate, which cannot move by a margin of {margin:g}. Give "
            f"it as a share: {margin / 100:g} for {margin:g} in a hundred."
        )


def checked_margins(guardrails: object, measures: list[str], goal: str) -> dict[str, float]:
    if guardrails is None:
        return {}
    if not isinstance(guardrails, Mapping):
        raise InputError(
            "guardrails must give each metric's margin, the most harm to accept, as in "
            f"{{'unsubscribed': 0.005}}, not {guardrails!r}."
        )
    if goal in guardrails:
        raise InputError(f"Metric {goal!r} is the goal, so it cannot be a guardrail too.")
    margins = {}
    for name, margin in guardrails.items():
        try:
            measure = checked_measure(measures, str(name))
        except InputError as unknown:
            raise InputError(f"A guardrail's {unknown}") from None
        margins[measure] = checked_amount(f"The margin of guardrail {name!r}", margin)
    return margins
