"""All the metrics of a cohort: those that its roles give, and those that were named."""

from collections.abc import Collection, Hashable

from latelift.cohort import Cohort
from latelift.errors import InputError, checked_measure
from latelift.metrics.mean.metric import Mean
from latelift.metrics.protocol import Metric
from latelift.metrics.ratio.metric import Ratio
from latelift.metrics.response.metric import FirstEvent, Responded
from latelift.metrics.total.metric import Count, Total
from latelift.metrics.trial import Competing, Received

KINDS: dict[str, type[Metric]] = {
    "count": Count,
    "total": Total,
    "ratio": Ratio,
    "responded": Responded,
    "mean": Mean,
    "competing": Competing,
}
"""The classes by the names that a TOML file gives as `kind`."""


def metrics_of(cohort: Cohort) -> dict[str, Metric]:
    """By name, in the order of the cohort's `measures`."""
    roles = cohort.roles
    amount: Hashable = roles.log.amount if roles.log else None
    good = roles.desirable
    given = {
        "response": FirstEvent(desirable=good),
        "outcome": Mean(roles.outcome, desirable=good, label=str(roles.outcome)),
        "count": Count(desirable=good, label="events"),
        "amount": Total(amount, desirable=good, label=str(amount)),
        "competing": Competing(label="the competing event"),
        "received": Received(roles.received, cohort.arms, desirable=True, label="uptake"),
        **cohort.metrics,
    }
    metrics = {}
    for name in cohort.measures:
        metric = given[name]
        if not isinstance(metric, Metric):
            raise InputError(f"Metric {name!r} must be a subclass of latelift.Metric.")
        metrics[name] = metric
    return metrics


def judged_by(cohort: Cohort) -> list[str]:
    """The measures of a scorecard. Named metrics take the place of those that a log gives."""
    if cohort.roles.log and cohort.metrics:
        deaths = ["competing"] if "competing" in cohort.measures else []
        return list(dict.fromkeys([*cohort.metrics, *deaths]))
    return [name for name in cohort.measures if name != "received" or name in cohort.metrics]


def watched(cohort: Cohort) -> list[str]:
    """The measures whose harm must not go unsaid: the scorecard's, and any money."""
    return list(dict.fromkeys([*judged_by(cohort), *_money(cohort)[:1]]))


def leading_measure(cohort: Cohort, measure: str | None = None) -> str:
    """The one asked for, or else the first named metric."""
    if measure is None and cohort.metrics:
        return next(iter(cohort.metrics))
    return checked_measure(cohort.measures, measure)


def goal_of(cohort: Cohort, measure: str | None = None, guardrails: Collection[str] = ()) -> str:
    """The same, for advice: there, the likeliest goal goes before the others."""
    if measure is None:
        return likely_goals(cohort, guardrails)[0]
    return checked_measure(cohort.measures, measure)


def goal_to_follow(
    cohort: Cohort, measure: str | None = None, guardrails: Collection[str] = ()
) -> str:
    """For looks and plans: that goal where any metric is named, and otherwise the default."""
    if cohort.metrics or guardrails:
        return goal_of(cohort, measure, guardrails)
    return checked_measure(cohort.measures, measure)


def likely_goals(cohort: Cohort, guardrails: Collection[str] = ()) -> list[str]:
    """Money, the named metrics, and then the default. A guardrail is taken for no goal."""
    default = cohort.measures[0]
    names = dict.fromkeys([*_money(cohort)[:1], *cohort.metrics, default])
    return [name for name in names if name not in guardrails] or [default]


def _money(cohort: Cohort) -> list[str]:
    """The totals of a log's amounts or, if it names none, of any column. Named ones come first."""
    amount = cohort.roles.log.amount if cohort.roles.log else None
    metrics = metrics_of(cohort)
    names = dict.fromkeys([*cohort.metrics, *metrics])
    return [name for name in names if metrics[name].may_be_money(amount)]
