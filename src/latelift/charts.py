"""The report's charts, one at a time. Each displays in a notebook, and has `save(path)`.

Each takes the name of a metric as `measure`, by default the analysis's own, and labels its axes in
that metric's unit. A chart that the metric cannot give is refused.

Where a chart has a curve or a panel per arm, it draws up to six treated arms: those in `arms`, or
else the first six.
"""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from latelift.analysis import Analysis, require_analysis
from latelift.analysis.averages import By
from latelift.cohort.cohort import plain_count
from latelift.errors import InputError, Lack, cannot, checked_level, checked_measure
from latelift.findings import describe, firm_horizon
from latelift.findings.scope import agreed_measure
from latelift.findings.steps import at_risk_under, average_strata, firm_evaluation, quick_replay
from latelift.modifiers import find_modifiers, modifier_profiles
from latelift.policy import Evaluation, Policy, learn_policy
from latelift.report import looks
from latelift.report.charts import curves, rows
from latelift.report.charts.canvas import MOST_ARMS, Canvas
from latelift.report.svg import Chart
from latelift.report.vocabulary import assumption
from latelift.response.horizons import Horizons, as_numbers, checked_horizon
from latelift.types import Label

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

Arms = Sequence[Label] | None
Ranking: TypeAlias = Hashable | ArrayLike | pd.DataFrame
"""The `scores` of `evaluate`. None is the model's own predictions."""


def response_curves(
    analysis: Analysis,
    *,
    horizon: float | None = None,
    arms: Arms = None,
    level: float = 0.95,
    measure: str | None = None,
) -> Chart:
    """Each arm's rate up to a `horizon`, dashed where it is projected, and the numbers at risk."""
    analysis = _about(analysis, measure)
    canvas = _canvas(analysis, arms, level)
    rates = analysis.response_curves(until=horizon, level=level)
    return _noted(curves.response_curves(canvas, rates, at_risk_under(rates, analysis)), rates)


def effect_by_horizon(
    analysis: Analysis,
    *,
    horizon: Horizons = None,
    arms: Arms = None,
    level: float = 0.95,
    measure: str | None = None,
) -> Chart:
    """Each arm's effect over time, with a band that holds for the whole curve.

    It runs up to a `horizon`, by default the supported one, or through a list of them. Past
    follow-up it is dashed.
    """
    analysis = _about(analysis, measure)
    canvas = _canvas(analysis, arms, level)
    times = as_numbers(horizon)
    reach = analysis.source.in_time("A curve")
    if len(times) == 1:
        times = analysis.grid(until=times[0])
    elif any(map(reach.projects, times)):  # the projection starts where the data end
        times = np.union1d(times, reach.supported)
    table = analysis.curve(times, level=level)
    return _noted(curves.effect_by_horizon(canvas, table), table)


def effects(
    analysis: Analysis,
    *,
    horizon: float | None = None,
    level: float = 0.95,
    measure: str | None = None,
) -> Chart:
    """Each arm's effect with its interval."""
    analysis = _about(analysis, measure)
    canvas = _canvas(analysis, level=level)
    by = firm_horizon(analysis) if horizon is None else checked_horizon(horizon)
    table = analysis.ate(by, level=level)
    return _noted(rows.effects(canvas, table), table)


def more_and_sooner(
    analysis: Analysis, *, level: float = 0.95, measure: str | None = None
) -> Chart:
    """The effect on how many respond, beside the delay-blind count and the effect on delay."""
    analysis = _about(analysis, measure)
    canvas = _canvas(analysis, level=level)
    sooner = analysis.delay_ate(level=level)
    more = analysis.ate(firm_horizon(analysis), level=level)
    blind = plain_count(analysis.cohort.arms.labels, "share_responded", analysis.source.so_far())
    return rows.more_and_sooner(canvas, more, sooner, blind)


def strata(analysis: Analysis, *, measure: str | None = None) -> Chart:
    """The shares who respond either way, are helped, are harmed and never respond."""
    analysis = _about(analysis, measure)
    return rows.strata(_canvas(analysis), average_strata(analysis))


def ranked_groups(
    analysis: Analysis,
    *,
    scores: Ranking = None,
    arms: Arms = None,
    level: float = 0.95,
    measure: str | None = None,
) -> Chart:
    """The effect found in each fifth of a ranking: `scores` as in `evaluate`, or the model's."""
    analysis = _about(analysis, measure)
    canvas = _canvas(analysis, arms, level)
    fifths = _evaluation(analysis, scores, level).calibration
    return rows.ranked_groups(canvas, fifths, predicted=scores is None)


def qini(
    analysis: Analysis,
    *,
    scores: Ranking = None,
    arms: Arms = None,
    level: float = 0.95,
    measure: str | None = None,
) -> Chart:
    """The total benefit of treating the top share of a ranking, by default the model's own."""
    analysis = _about(analysis, measure)
    canvas = _canvas(analysis, arms, level)
    return curves.qini(canvas, _evaluation(analysis, scores, level).curves)


def toc(
    analysis: Analysis,
    *,
    scores: Ranking = None,
    arms: Arms = None,
    level: float = 0.95,
    measure: str | None = None,
) -> Chart:
    """How much more than the average the top share of a ranking benefits."""
    analysis = _about(analysis, measure)
    canvas = _canvas(analysis, arms, level)
    return curves.toc(canvas, _evaluation(analysis, scores, level).curves)


def profiles(
    analysis: Analysis,
    *,
    features: Sequence[Hashable] | None = None,
    level: float = 0.95,
    measure: str | None = None,
) -> Chart:
    """The effect across the values of `features`, by default the selected modifiers."""
    analysis = _about(analysis, measure)
    canvas = _canvas(analysis, level=level)
    tests = find_modifiers(analysis)
    if features is None:
        features = tests.loc[tests["selected"], "feature"].tolist()
    if not len(features):
        raise InputError("No feature was found to modify the effect. Name some in features.")
    groups = modifier_profiles(analysis, features=features, level=level)
    return rows.profiles(canvas, tests, groups)


def policy_values(
    analysis: Analysis,
    *,
    policy: Policy | None = None,
    arms: Arms = None,
    measure: str | None = None,
) -> Chart:
    """What a policy gains, beside treating everybody and the delay-blind policy."""
    given = policy.options if policy else {}
    analysis = _about(analysis, agreed_measure(measure, given.get("measure")))
    canvas = _canvas(analysis, arms, given.get("level", 0.95))
    policy = policy or learn_policy(analysis, horizon=firm_horizon(analysis))
    return _noted(rows.policy_values(canvas, policy.values, policy.options), policy.values)


def replay(
    analysis: Analysis,
    *,
    table: pd.DataFrame | None = None,
    arms: Arms = None,
    horizon: float | None = None,
    measure: str | None = None,
) -> Chart:
    """The answers at earlier cut-offs, from a `table` of `latelift.replay` or else a quick one.

    A table must be of the same `measure`. Without one, a metric that has no end needs a `horizon`.
    """
    analysis = _about(analysis, measure)
    canvas = _canvas(analysis, arms)
    analysis.source.in_time("replay")
    if table is None:
        table = quick_replay(analysis, horizon)
    elif horizon is not None:
        raise InputError("A table of replay has its own horizon. Give table or horizon, not both.")
    return _noted(rows.replay(canvas, table), table)


def forest(
    analysis: Analysis,
    variables: By,
    *,
    horizon: float | None = None,
    arms: Arms = None,
    level: float = 0.95,
    measure: str | None = None,
) -> Chart:
    """The effect in each group of the `variables`, as `Analysis.subgroups` gives it."""
    analysis = _about(analysis, measure)
    canvas = _canvas(analysis, arms, level)
    if np.iterable(horizon):
        raise InputError(f"Give one horizon here, not {horizon!r}.")
    table = analysis.subgroups(variables, horizon, level=level)
    return _noted(rows.forest(canvas, table), table)


def incidences(
    analysis: Analysis, *, arms: Arms = None, level: float = 0.95, measure: str | None = None
) -> Chart:
    """Each arm's cumulative incidence of the response, beside that of the competing event."""
    analysis = _about(analysis, measure)
    canvas = _canvas(analysis, arms, level)
    if not (canvas.about.competing and canvas.about.timing):
        raise cannot("incidences", analysis.measure, Lack.RIVAL)
    return curves.incidences(canvas, analysis.rates(analysis.grid(), level=level))


def monitor(table: pd.DataFrame, *, measure: str | None = None) -> Chart:
    """Each arm's effect as it was known on each day, from the `table` of `latelift.monitor`.

    A table is of one metric, so `measure` can name only that one.
    """
    if not isinstance(table, pd.DataFrame) or "decision" not in table:
        raise InputError("This chart takes the table that latelift.monitor returns.")
    checked_measure([table.attrs.get("measure", "response")], measure)
    return looks.chart(table)


def fit(analysis: Analysis, *, arms: Arms = None, measure: str | None = None) -> Chart:
    """The held-out model's response curves beside Kaplan-Meier's."""
    analysis = _about(analysis, measure)
    return curves.fit(_canvas(analysis, arms), analysis.fitted_curves)


def balance(analysis: Analysis, *, measure: str | None = None) -> Chart:
    """The features that differ most between the arms, before and after weighting.

    A cohort's metrics share their weights, so it is the same for every `measure`.
    """
    analysis = _about(analysis, measure)
    if not analysis.cohort.features:
        raise InputError("The cohort has no features to balance.")
    return rows.balance(_canvas(analysis), analysis.balance)


def _about(analysis: Analysis, measure: str | None) -> Analysis:
    require_analysis(analysis, "A chart")
    return analysis.about(measure)


def _canvas(analysis: Analysis, arms: Arms = None, level: float = 0.95) -> Canvas:
    known = analysis.cohort.arms
    if arms is None:
        shown = list(known.labels[1:])[:MOST_ARMS]
    else:
        numbers = dict.fromkeys(map(known.number, arms))
        shown = [known.labels[number] for number in numbers if number != 0]
        if not 0 < len(shown) <= MOST_ARMS:
            raise InputError(f"arms must name from 1 to {MOST_ARMS} treated arms.")
    return Canvas(describe(analysis, checked_level(level)), shown)


def _noted(chart: Chart, table: pd.DataFrame) -> Chart:
    """A chart that stands alone says what its projections assume."""
    return replace(chart, note=assumption(table))


def _evaluation(analysis: Analysis, scores: Ranking, level: float) -> Evaluation:
    return firm_evaluation(analysis, firm_horizon(analysis), level, scores)
