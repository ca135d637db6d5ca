"""A test day by day, with intervals that hold however often one looks."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from latelift.analysis.analysis import Analysis
from latelift.analysis.averages import OWN, tidy
from latelift.analysis.hindcast import Hindcast, checked_metric
from latelift.cohort import Cohort, looks
from latelift.cohort.cohort import require_cohort
from latelift.errors import InputError, LateliftWarning, checked_level
from latelift.inference.estimator import whole_means
from latelift.inference.intervals import COLUMNS, Means, Row
from latelift.inference.sequential import information, planned_rows
from latelift.inference.source import ScoreSource
from latelift.learners.registry import DelayOption, LearnerOption
from latelift.learners.training import seed_from
from latelift.metrics.catalogue import metrics_of
from latelift.metrics.study import Fitting
from latelift.model.lenders import DRIFT, History, lenders_of
from latelift.parallel.parts import threads
from latelift.response.horizons import checked_horizon
from latelift.types import Label

BENEFIT = "stop for benefit"
HARM = "stop for harm"
GO_ON = "go on"
NOTHING_YET = "There are not yet responses in a control and another arm."


def monitor(
    cohort: Cohort | Analysis,
    *,
    horizon: float | None = None,
    planned: float | bool = True,
    measure: str | None = None,
    level: float = 0.95,
    every: float | None = None,
    cutoffs: Sequence[object] | None = None,
    history: History = None,
    drift: float = DRIFT,
    learner: LearnerOption = "additive",
    delay: DelayOption = "auto",
    random_state: int | None = 0,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Each arm's effect at every look so far, and whether the test could have stopped there.

    Args:
        cohort: A `Cohort` with dates, or an `Analysis`, whose history is then used.
        horizon: Count responses up to this time; None for eventually. Fix it before the test.
        planned: The rows planned in all, or True for 20,000. Intervals hold at any size, and are
            narrowest near this one. Fix it before the test too.
        measure: The name of a metric. One that has no end needs a horizon. A number known at once
            counts from its person's start.
        every: The time between looks, by default a day; or give the looks as `cutoffs`.
        history, drift, learner, delay, random_state, n_jobs: As in `analyze`.

    Returns:
        A row per `cutoff` and arm: the `rows` by then, `estimate`, `std_error`, `lower`, `upper`,
        `p_value`, and a `decision`: "stop for benefit", "stop for harm" or "go on". A `note` says
        why a look has no answer. With no effect, an arm is ever stopped with chance 1 - `level`.

    Example:
        >>> monitor(cohort, horizon=14, planned=40_000).query("decision != 'go on'").head(1)
    """
    if isinstance(cohort, Analysis):
        history = cohort.lenders if history is None else history
        measure = measure or cohort.measure
        cohort = cohort.cohort
    _require_dates(cohort)
    by = checked_horizon(horizon)
    level = checked_level(level)
    measure = checked_metric(cohort, measure, by, "monitor")
    size = planned_rows(planned, "planned")
    if size is None:
        raise InputError("planned must be the number of rows planned in all, or True.")
    if cutoffs is None:
        times = looks.look_times(cohort, every)
    else:
        times = looks.checked_cutoffs(cohort, cutoffs)
    metrics = metrics_of(cohort)
    metric = metrics[measure]
    shown = by if metric.is_timed(metrics) else np.nan

    rows = []
    with threads(n_jobs), warnings.catch_warnings(action="ignore", category=LateliftWarning):
        fitting = Fitting(learner, delay, seed_from(random_state))
        past = lenders_of(cohort, history, drift)
        hindcast = Hindcast(looks.keyed(cohort), measure, times, fitting, past, reuse=True)
        for k, cutoff in enumerate(times):
            count = hindcast.rows(k)
            effects, why_not = _look(hindcast, k, horizon, level, information(count, size))
            for arm in cohort.arms.labels[1:]:
                row = dict.fromkeys(COLUMNS, np.nan) | effects.get(arm, {"note": why_not})
                about = {"cutoff": cutoff, "arm": arm, "horizon": shown, "rows": count}
                rows.append(about | row | {"decision": _decision(row, bool(metric.desirable))})
    table = tidy(rows)
    table.attrs = {
        "level": level,
        "unit": cohort.unit,
        "measure": measure,
        "planned": size,
        "is_rate": metric.has_delays,
        "quantity": metric.wording(measure, metric.has_delays).quantity,
    }
    return table


def _require_dates(cohort: Cohort) -> None:
    require_cohort(cohort)
    cohort.arms.require_discrete("monitor")
    cohort.require_comparison("monitor")
    if cohort.calendar is None:
        raise InputError(
            "monitor needs dates, to know what was known on each day. Give start, response and "
            "cutoff. Without dates, ask for ate(sequential=...) at each look."
        )


def _decision(row: Row, desirable: bool) -> str:
    if not (row["lower"] > 0 or row["upper"] < 0):
        return GO_ON
    return BENEFIT if (row["lower"] > 0) == desirable else HARM


def _look(
    hindcast: Hindcast, k: int, horizon: float | None, level: float, looked: float
) -> tuple[dict[Label, Row], str]:
    """The arms' effects at cut-off k, and why any other has none."""
    by = checked_horizon(horizon)
    too_early = f"Too few people have been followed for {by:g} {hindcast.cohort.unit}."
    if hindcast.past is None and 1.01 * hindcast.longest(k) < by < np.inf:
        return {}, too_early
    source = hindcast.source(k)
    if source is None:
        return {}, NOTHING_YET
    short = {
        number
        for number, arm in enumerate(source.arms)
        if arm.horizon < by < np.inf and not arm.borrows(by)
    }
    labels = source.cohort.arms.labels
    told = [arm for arm in range(1, len(labels)) if arm not in short]
    if 0 in short or not told:
        return {}, too_early
    estimands = source.estimands(None if np.isinf(by) else by)

    def means_of(some: ScoreSource) -> Means:
        return replace(whole_means(some.for_groups(estimands)), information=looked)

    means = means_of(source)
    unaided = means_of(source.own) if source.own else None
    effects = {}
    for arm in told:
        row = means.difference(arm, 0, level)
        if unaided and "borrowed" in row:
            alone = unaided.difference(arm, 0, level)
            row |= {f"own_{name}": alone[name] for name in OWN}
        effects[labels[arm]] = row
    return effects, too_early
