"""The report's charts, one at a time. Each displays in a notebook, and has `save(path)`.

Where a chart has a curve or a panel per arm, it draws up to six treated arms: those in `arms`, or
else the first six.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from latelift import findings
from latelift.analysis import Analysis, require_analysis
from latelift.errors import InputError, checked_level, checked_measure
from latelift.modifiers import find_modifiers, modifier_profiles
from latelift.policy import Evaluation, Policy, evaluate, learn_policy
from latelift.report import looks
from latelift.report.charts import MOST_ARMS, Charts
from latelift.report.svg import Chart

__all__ = [
    "Chart",
    "balance",
    "effect_by_horizon",
    "effects",
    "fit",
    "forest",
    "incidences",
    "monitor",
    "more_and_sooner",
    "policy_values",
    "profiles",
    "qini",
    "ranked_groups",
    "replay",
    "response_curves",
    "strata",
    "toc",
]

Arms = Sequence[Any] | None


def response_curves(analysis: Analysis, *, arms: Arms = None, level: float = 0.95) -> Chart:
    """Each arm's response rate over time, dashed where it is extrapolated."""
    return _charts(analysis, arms, level).response_curves(analysis.response_curves(level=level))


def effect_by_horizon(
    analysis: Analysis, *, arms: Arms = None, level: float = 0.95, measure: str | None = None
) -> Chart:
    """Each arm's effect over time, with a band that holds for the whole curve."""
    charts = _charts(analysis, arms, level, measure)
    return charts.effect_by_horizon(analysis.curve(level=level, measure=measure))


def effects(analysis: Analysis, *, level: float = 0.95) -> Chart:
    """Each arm's effect with its interval, for any kind of outcome."""
    found = analysis.ate(findings.firm_horizon(analysis), level=level)
    return _charts(analysis, None, level).effects(found)


def more_and_sooner(analysis: Analysis, *, level: float = 0.95) -> Chart:
    """The effect on how many respond, beside the delay-blind count and the effect on delay."""
    return _charts(analysis, None, level).more_and_sooner(
        analysis.ate(findings.firm_horizon(analysis), level=level),
        analysis.delay_ate(level=level),
        analysis.cohort.delay_blind(),
    )


def strata(analysis: Analysis) -> Chart:
    """The shares who respond either way, are helped, are harmed and never respond."""
    return _charts(analysis).strata(findings.average_strata(analysis))


def ranked_groups(
    analysis: Analysis, *, scores: Any = None, arms: Arms = None, level: float = 0.95
) -> Chart:
    """The effect found in each fifth of a ranking: `scores` as in `evaluate`, or the model's."""
    charts, table = _charts(analysis, arms, level), _evaluation(analysis, scores, level).calibration
    return charts.ranked_groups(table, predicted=scores is None)


def qini(
    analysis: Analysis, *, scores: Any = None, arms: Arms = None, level: float = 0.95
) -> Chart:
    """The total benefit of treating the top share of a ranking, by default the model's own."""
    charts = _charts(analysis, arms, level)
    return charts.ranking_curves(_evaluation(analysis, scores, level).curves, "qini")


def toc(analysis: Analysis, *, scores: Any = None, arms: Arms = None, level: float = 0.95) -> Chart:
    """How much more than the average the top share of a ranking benefits."""
    charts = _charts(analysis, arms, level)
    return charts.ranking_curves(_evaluation(analysis, scores, level).curves, "toc")


def profiles(
    analysis: Analysis, *, features: Sequence[Any] | None = None, level: float = 0.95
) -> Chart:
    """The effect across the values of `features`, by default the selected modifiers."""
    charts, tests = _charts(analysis, None, level), find_modifiers(analysis)
    if features is None:
        features = tests.loc[tests["selected"], "feature"].tolist()
    if not len(features):
        raise InputError("No feature was found to modify the effect. Name some in features.")
    return charts.profiles(tests, modifier_profiles(analysis, features=features, level=level))


def policy_values(analysis: Analysis, *, policy: Policy | None = None, arms: Arms = None) -> Chart:
    """What a policy gains, beside treating everybody and the delay-blind policy."""
    options = policy.options if policy else {}
    charts = _charts(analysis, arms, options.get("level", 0.95), options.get("measure"))
    policy = policy or learn_policy(analysis, horizon=findings.firm_horizon(analysis))
    return charts.policy_values(policy.values, policy.options)


def replay(analysis: Analysis, *, table: pd.DataFrame | None = None, arms: Arms = None) -> Chart:
    """The answers at earlier cut-offs, from a `table` of `latelift.replay` or else a quick one."""
    charts = _charts(analysis, arms)
    analysis.cohort.require_times("replay")
    return charts.replay(findings.quick_replay(analysis) if table is None else table)


def forest(
    analysis: Analysis,
    variables: Any,
    *,
    horizon: float | None = None,
    arms: Arms = None,
    level: float = 0.95,
    measure: str | None = None,
) -> Chart:
    """The effect in each group of the `variables`, as `Analysis.subgroups` gives it."""
    charts = _charts(analysis, arms, level, measure)
    if np.ndim(horizon):  # type: ignore[arg-type]
        raise InputError(f"Give one horizon here, not {horizon!r}.")
    return charts.forest(analysis.subgroups(variables, horizon, level=level, measure=measure))


def incidences(analysis: Analysis, *, arms: Arms = None, level: float = 0.95) -> Chart:
    """Each arm's cumulative incidence of the response, beside that of the competing event."""
    charts = _charts(analysis, arms, level)
    checked_measure(analysis.cohort.measures, "competing")
    return charts.incidences(analysis.rates(analysis.grid(), level=level))


def monitor(table: pd.DataFrame) -> Chart:
    """Each arm's effect as it was known on each day, from the `table` of `latelift.monitor`."""
    if not isinstance(table, pd.DataFrame) or "decision" not in table:
        raise InputError("This chart takes the table that latelift.monitor returns.")
    return looks.chart(table)


def fit(analysis: Analysis, *, arms: Arms = None) -> Chart:
    """The held-out model's response curves beside Kaplan-Meier's."""
    return _charts(analysis, arms).fit(analysis.fitted_curves)


def balance(analysis: Analysis) -> Chart:
    """The features that differ most between the arms, before and after weighting."""
    charts = _charts(analysis)
    if not analysis.cohort.features:
        raise InputError("The cohort has no features to balance.")
    return charts.balance(analysis.balance)


def _charts(
    analysis: Analysis, arms: Arms = None, level: float = 0.95, measure: str | None = None
) -> Charts:
    require_analysis(analysis, "A chart")
    known = analysis.cohort.arms
    numbers = range(len(known)) if arms is None else dict.fromkeys(map(known.number, arms))
    shown = [known.labels[number] for number in numbers if number]
    if arms is not None and not 0 < len(shown) <= MOST_ARMS:
        raise InputError(f"arms must name from 1 to {MOST_ARMS} treated arms.")
    return Charts(findings.describe(analysis, checked_level(level), measure), shown[:MOST_ARMS])


def _evaluation(analysis: Analysis, scores: Any, level: float) -> Evaluation:
    return evaluate(analysis, scores=scores, horizon=findings.firm_horizon(analysis), level=level)
