"""`plan`: from what is known of a metric to the design of its test."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral

import numpy as np
import pandas as pd

from latelift.analysis import Analysis
from latelift.cohort import Cohort
from latelift.decision.multiplicity import shared_out
from latelift.decision.planning import past, stated
from latelift.decision.planning.design import LONGEST, Design
from latelift.decision.planning.noise import Noise
from latelift.decision.planning.stated import number
from latelift.decision.terms import check_rate_margin, checked_margins, guarded_names
from latelift.errors import InputError, checked_level
from latelift.metrics.catalogue import goal_to_follow, metrics_of
from latelift.model.lenders import History
from latelift.policy.stakes import checked_amount
from latelift.types import Array, Label

Guardrails = Mapping[str, float | Mapping[str, float]]


def plan(
    *,
    per_day: float,
    horizon: float | None = None,
    rate: float | None = None,
    delay: float | None = None,
    mean: float | None = None,
    sd: float | None = None,
    history: History = None,
    measure: str | None = None,
    lift: float | None = None,
    days: float | None = None,
    power: float = 0.8,
    level: float = 0.95,
    arms: int | None = None,
    shares: Sequence[float] | Mapping[Label, float] | None = None,
    sequential: bool = False,
    guardrails: Guardrails | None = None,
    minimum: float = 0.0,
    cluster_size: float | None = None,
    icc: float | None = None,
) -> pd.DataFrame:
    """The days and rows needed to find a lift, or the smallest lift that some days can find.

    Describe the goal in one of three ways: `rate` and `delay`, `mean` and `sd`, or `history`.

    Args:
        per_day: How many people enter each day, in all arms together, until the analysis.
        horizon: The days within which a response or an event counts; none if it is known at once.
        rate, delay: The control's response rate by the horizon, and the median delay in days,
            which is taken to be exponential; 0 for none.
        mean, sd: The control's mean and standard deviation by the horizon.
        history: A past cohort or its analysis, whose features and clusters count too. For its own
            response, any finished study will do, as in `analyze`, and `rate` may be given.
        measure: The goal among the history's metrics. By default that of `decide` where metrics or
            guardrails are named, and otherwise the response.
        lift: The relative change to find: 0.2 is a fifth more, and -0.2 a fifth less.
        days: In place of `lift`, the days until the analysis. Give both to get their power.
        power: The chance that `decide` ships an arm with that lift that moves no guardrail.
        arms: How many, with the control; by default 2.
        shares: Each arm's share of people, the control's first; by default equal.
        sequential: Whether limits must hold however often one looks. The power is then that of
            the last look; earlier ones add a little.
        guardrails: As in `decide`. Without a past cohort, give each as its margin and its noise:
            {"margin": 0.005, "rate": 0.02}, or {"margin": 0.1, "sd": 1.5}.
        minimum: The least effect worth having, in the goal's unit.
        cluster_size, icc: Where whole clusters get one arm: the people in each, and the correlation
            of two of them. By default, as in the history.

    Returns:
        One row, with `days`, `rows`, `power` and `lift`.

    Example:
        >>> plan(rate=0.1, lift=0.2, horizon=14, delay=5, per_day=300)
        >>> plan(history=cohort, measure="revenue", lift=0.05, horizon=30, per_day=2_000)
    """
    horizon = None if horizon is None else number("horizon", horizon, 0, LONGEST)
    level = checked_level(level)
    power = number("power", power, 1 - level, 1)
    cohort = _cohort_of(history)
    if cohort is not None and (measure or guardrails or not _goal_is_response(cohort, rate)):
        _refuse("The history describes the metrics", rate=rate, delay=delay, mean=mean, sd=sd)
        known = _from_cohort(cohort, measure, horizon, guardrails)
    elif measure is not None:
        raise InputError("measure names a metric of the history. Give one past Cohort as history.")
    else:
        goal = _goal(horizon, rate, delay, mean, sd, history)
        known = _from_numbers(goal, guardrails or {}, cohort)
    for name, noise, margin in zip(guardrails or (), known.noises[1:], known.margins, strict=True):
        if noise.is_rate:
            check_rate_margin(name, margin)
    known = known.clustered(cluster_size, icc)
    arms_level, _ = shared_out(level, arms=True, rule=known.has_features)
    design = Design(
        goal=known.noises[0],
        guardrails=known.noises[1:],
        margins=known.margins,
        correlation=known.correlation,
        minimum=checked_amount("minimum", minimum),
        horizon=horizon or 0.0,
        shares=_shares(arms, shares),
        per_day=number("per_day", per_day, 0),
        cluster_size=known.cluster_size,
        level=arms_level,
        sequential=bool(sequential),
    )

    if lift is not None:
        design.check_lift(lift)
    if days is not None:
        days = design.checked_days(days)
    elif lift is not None:
        days = design.fewest_days(lift, power)
    else:
        raise InputError("Give the lift to find, or the days that the test may take.")
    if lift is None:
        lift = design.smallest_lift(days, power)
    row = {
        "days": days,
        "rows": round(days * per_day),
        "power": design.power(days, lift),
        "lift": float(lift),
    }
    return pd.DataFrame([row])


@dataclass(frozen=True, eq=False)
class _Known:
    """Of the goal, and then of each guardrail."""

    noises: list[Noise]
    margins: list[float]
    correlation: Array
    cluster_size: float = 1.0
    has_features: bool = False

    def clustered(self, size: float | None, icc: float | None) -> "_Known":
        """With a stated size or correlation in place of the history's."""
        if size is None and icc is None:
            return self
        if self.cluster_size == 1 and (size is None or icc is None):
            raise InputError("Give both cluster_size and icc, or a history that has clusters.")
        size = self.cluster_size if size is None else number("cluster_size", size, 0.999)
        icc = None if icc is None else number("icc", icc, -1e-9, 1)
        noises = []
        for noise in self.noises:
            own = noise.clustering / (self.cluster_size - 1) if icc is None else icc
            noises.append(replace(noise, clustering=(size - 1) * own))
        return replace(self, noises=noises, cluster_size=size)


def _cohort_of(history: History) -> Cohort | None:
    """Where the history is one study, with its rows."""
    study = history[0] if isinstance(history, list | tuple) and len(history) == 1 else history
    if isinstance(study, Analysis):
        return study.cohort
    return study if isinstance(study, Cohort) else None


def _goal_is_response(cohort: Cohort, rate: float | None) -> bool:
    """Where none was named. A `rate` can only be the response's."""
    default = cohort.measures[0]
    is_taken = rate is not None or goal_to_follow(cohort) == default
    return is_taken and metrics_of(cohort)[default].has_delays


def _from_cohort(
    cohort: Cohort, measure: str | None, horizon: float | None, guardrails: Guardrails | None
) -> _Known:
    goal = goal_to_follow(cohort, measure, guarded_names(guardrails))
    margins = checked_margins(guardrails, cohort.measures, goal)
    measures = [goal, *margins]
    seen = past.Past(cohort, measures, horizon)
    noises = [seen.noise(name) for name in measures]
    if not noises[0].level:
        raise InputError(f"Metric {goal!r} is 0 in the history's control, so it has no lift.")
    size = past.cluster_size(cohort)
    return _Known(noises, list(margins.values()), seen.correlation, size, bool(cohort.features))


def _goal(
    horizon: float | None,
    rate: float | None,
    delay: float | None,
    mean: float | None,
    sd: float | None,
    history: History,
) -> Noise:
    if history is not None:
        if delay is not None:
            raise InputError("history gives the delay. Give one of the two.")
        _refuse("The history describes the response", mean=mean, sd=sd)
        return stated.of_past_curve(number("horizon", horizon, 0), rate, history)
    if mean is not None or sd is not None:
        _refuse("mean and sd describe the goal", rate=rate, delay=delay)
        return stated.of_spread(horizon, number("mean", mean, 0), sd)
    if rate is None:
        raise InputError("Give rate and delay, mean and sd, or a finished study as history.")
    return stated.of_rate(horizon, rate, delay)


def _from_numbers(goal: Noise, guardrails: Guardrails, cohort: Cohort | None) -> _Known:
    """Guardrails are then taken to be known at once, and to be unrelated to the goal."""
    noises = [goal]
    margins = []
    for name, given in guardrails.items():
        keys = set(given) if isinstance(given, Mapping) else set()
        if not isinstance(given, Mapping) or keys not in ({"margin", "rate"}, {"margin", "sd"}):
            raise InputError(
                f"To plan for guardrail {name!r}, give a past Cohort as history; or give its "
                "noise, as in {'margin': 0.005, 'rate': 0.02} or {'margin': 0.1, 'sd': 1.5}."
            )
        margins.append(number(f"The margin of {name!r}", given["margin"], 0))
        if "rate" in given:
            noises.append(stated.of_rate(None, given["rate"], None))
        else:
            noises.append(stated.of_spread(None, 0.0, given["sd"]))
    known = _Known(noises, margins, np.eye(len(noises)))
    if cohort is None or past.cluster_size(cohort) == 1:
        return known
    rows = cohort.sample
    residual = rows.outcome.so_far - cohort.means[rows.arm]
    return known.clustered(past.cluster_size(cohort), past.cluster_correlation(rows, residual))


def _refuse(reason: str, **options: float | None) -> None:
    given = [name for name, value in options.items() if value is not None]
    if given:
        raise InputError(f"{reason}. Leave out {' and '.join(given)}.")


def _shares(arms: int | None, shares: Sequence[float] | Mapping[Label, float] | None) -> Array:
    if arms is not None and not (isinstance(arms, Integral) and 2 <= int(arms) <= 1_000):
        raise InputError(f"arms counts the control too, so it must be 2 or more, not {arms!r}.")
    if shares is None:
        return np.full(arms or 2, 1 / (arms or 2))
    given = list(shares.values() if isinstance(shares, Mapping) else np.ravel(shares))
    each = np.array([number("Each of shares", share, 0) for share in given])
    if len(each) < 2 or (arms is not None and len(each) != arms):
        raise InputError(f"Give one share for each arm, the control's first, not {shares!r}.")
    if each.max() < 1 and abs(each.sum() - 1) > 0.021:
        raise InputError(f"shares add up to {each.sum():g}. Give fractions of 1, or whole ratios.")
    return each / each.sum()
