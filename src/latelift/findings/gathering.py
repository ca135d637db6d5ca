"""The steps that every report has: the effects, the checks and whom to treat."""

import warnings
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from latelift.analysis import Analysis
from latelift.cohort.cohort import plain_count
from latelift.decision.library import Library
from latelift.decision.record import Decision
from latelift.errors import Doubt, LateliftWarning
from latelift.findings.about import describe
from latelift.findings.provenance import Provenance
from latelift.findings.question import PolicyOption, Question
from latelift.findings.record import Findings
from latelift.findings.rules import Rules, doubts_about
from latelift.findings.scope import times_of
from latelift.findings.steps import Progress, Steps
from latelift.inference.sequential import planned_rows

Grouping = Hashable | Sequence[Hashable]
"""A column, or a list of columns to cross."""


def gather(
    analysis: Analysis,
    *,
    horizons: Sequence[float | None] = (),
    by: Sequence[Grouping] = (),
    population: str | None = None,
    level: float = 0.95,
    policy: PolicyOption | None = None,
    guardrails: Mapping[str, float] | None = None,
    minimum: float = 0.0,
    library: Library | None = None,
    own_results: Path | None = None,
    decision: Decision | None = None,
    replay: bool | None = None,
    measure: str | None = None,
    sequential: float | bool | None = None,
    dialect: str = "duckdb",
    provenance: Provenance | None = None,
    progress: Progress = lambda step: None,
) -> Findings:
    """The options are those of `write_report`. Warnings are kept as `doubts`, and not raised."""
    question = Question(
        measure=measure,
        horizons=horizons,
        policy=policy or {},
        guardrails=guardrails,
        minimum=minimum,
        library=library,
        own_results=own_results,
        sequential=sequential,
        level=level,
    )
    if decision is not None:
        question.check_against(decision, analysis)
        question = replace(question, measure=decision.measure, sequential=decision.sequential)
    given = analysis
    planned = planned_rows(question.sequential)
    with warnings.catch_warnings(action="ignore", category=LateliftWarning):
        analysis, passed_over = question.goal(given)
        progress("Deciding")
        decision = decision or question.decision(given)
        times = times_of(analysis, [*horizons, decision.terms.horizon])

    with warnings.catch_warnings(record=True) as raised:
        warnings.simplefilter("always", LateliftWarning)
        progress("Estimating effects")
        ate = partial(analysis.ate, times.listed, level=level, sequential=planned)
        effects = ate()
        groups = {_title(grouping): ate(by=grouping) for grouping in by}
        populations = {name: ate(population=name) for name in _populations(analysis, population)}
    messages = dict.fromkeys(str(w.message) for w in raised if w.category is LateliftWarning)
    of_estimates = [Doubt("estimates", message, "") for message in messages]
    provenance = provenance or Provenance.of(
        analysis,
        measure=analysis.measure,
        horizons=list(horizons),
        by=list(by),
        population=population,
        level=level,
        policy=dict(policy) if isinstance(policy, Mapping) else None,
        guardrails=guardrails,
        minimum=minimum,
        sequential=planned,
    )

    with warnings.catch_warnings(action="ignore", category=LateliftWarning):
        source = analysis.source
        average = source.cohort.sample.outcome.average
        findings = Findings(
            decision=decision,
            about=describe(analysis, level, planned),
            provenance=provenance,
            counts=_counts(analysis),
            delay_blind=plain_count(analysis.cohort.arms.labels, average, source.so_far()),
            effects=effects,
            remark=analysis.metric.remark(max(times.finite, default=np.nan)),
            rates=analysis.rates(times.listed, level=level, sequential=planned),
            lift=analysis.lift(times.listed, level=level, sequential=planned),
            sensitivity=analysis.sensitivity(times.listed, level=level),
            diagnostics=analysis.diagnostics,
            balance=analysis.balance,
            calibration=analysis.calibration,
            policy=Rules.of(decision, dialect),
            doubts=[*passed_over, *analysis.doubts, *of_estimates, *doubts_about(decision)],
            groups=groups,
            populations=populations,
        )
        uncrossed = [grouping for grouping in by if not isinstance(grouping, list)]
        if uncrossed:
            by_then = [source.firm_horizon, times.projected] if times.projected else times.last
            subgroups = analysis.subgroups(uncrossed, by_then, level=level, sequential=planned)
            findings = replace(findings, subgroups=subgroups)
        return Steps(analysis, times, level, planned, replay, progress).added_to(findings)


def _title(grouping: Grouping) -> Hashable:
    return " and ".join(map(str, grouping)) if isinstance(grouping, list) else grouping


def _populations(analysis: Analysis, asked: str | None) -> list[str]:
    """The one asked for, and compliers wherever it is known who took the treatment."""
    names = [] if asked is None or asked == "all" else [asked]
    has_compliers = analysis.cohort.roles.received is not None and analysis.metric.adds_up
    if has_compliers and "compliers" not in names:
        names.append("compliers")
    return names


def _counts(analysis: Analysis) -> pd.DataFrame:
    """Each arm's rows, with the main metric as it stands, unless that is still growing."""
    source = analysis.source
    if source.tails:
        return source.cohort.summary
    if source.reach is None:
        return analysis.cohort.summary[["arm", "rows", "weight"]].assign(mean=source.so_far())
    return analysis.cohort.summary
