"""The steps that every report has: the effects, the checks and whom to treat."""

import warnings
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from latelift.analysis import Analysis
from latelift.cohort.cohort import plain_count
from latelift.errors import Doubt, InputError, LateliftWarning
from latelift.findings.about import describe
from latelift.findings.record import Decision, Findings
from latelift.findings.scope import Times, agreed_measure, main_analysis, times_of
from latelift.findings.steps import Progress, Steps
from latelift.inference.sequential import information, planned_rows, tail_area
from latelift.policy import Policy, learn_policy
from latelift.policy.advice import advise
from latelift.types import Json

Grouping = Hashable | Sequence[Hashable]
"""A column, or a list of columns to cross."""

PolicyOption = Policy | Mapping[str, Json]
"""A policy already learned, or options for `learn_policy`."""


def gather(
    analysis: Analysis,
    *,
    horizons: Sequence[float | None] = (),
    by: Sequence[Grouping] = (),
    population: str | None = None,
    level: float = 0.95,
    policy: PolicyOption | None = None,
    replay: bool | None = None,
    measure: str | None = None,
    sequential: float | bool | None = None,
    dialect: str = "duckdb",
    progress: Progress = lambda step: None,
) -> Findings:
    """The options are those of `write_report`. Warnings are kept as `doubts`, and not raised."""
    policy = policy or {}
    planned = planned_rows(sequential)
    measure = agreed_measure(measure, _measure_of(policy))
    with warnings.catch_warnings(action="ignore", category=LateliftWarning):
        analysis, passed_over = main_analysis(analysis, measure)
        times = times_of(analysis, horizons)

    with warnings.catch_warnings(record=True) as raised:
        warnings.simplefilter("always", LateliftWarning)
        progress("Estimating effects")
        ate = partial(analysis.ate, times.listed, level=level, sequential=planned)
        effects = ate()
        groups = {_title(grouping): ate(by=grouping) for grouping in by}
        populations = {name: ate(population=name) for name in _populations(analysis, population)}
        progress("Choosing whom to treat")
        if not isinstance(policy, Policy):
            policy = _learned(analysis, policy, times, _fixed_level(analysis, level, planned))
        decision = _decision(policy, dialect)
    messages = dict.fromkeys(str(w.message) for w in raised if w.category is LateliftWarning)
    of_estimates = [Doubt("estimates", message, "") for message in messages]

    with warnings.catch_warnings(action="ignore", category=LateliftWarning):
        source = analysis.source
        average = source.cohort.sample.outcome.average
        findings = Findings(
            about=describe(analysis, level, planned),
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
            policy=decision,
            doubts=[*passed_over, *analysis.doubts, *of_estimates],
            groups=groups,
            populations=populations,
        )
        uncrossed = [grouping for grouping in by if not isinstance(grouping, list)]
        if uncrossed:
            subgroups = analysis.subgroups(uncrossed, times.last, level=level, sequential=planned)
            findings = replace(findings, subgroups=subgroups)
        return Steps(analysis, times, level, planned, replay, progress).added_to(findings)


def _measure_of(policy: PolicyOption) -> str | None:
    if isinstance(policy, Policy):
        return policy.options.get("measure")
    if isinstance(policy, Mapping):
        return policy.get("measure")
    raise InputError(
        f"policy must be the result of learn_policy, or a dict of its options, not {policy!r}."
    )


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


def _fixed_level(analysis: Analysis, level: float, planned: float | None) -> float:
    """The level at which a fixed interval is as wide as a sequential one."""
    if not planned:
        return level
    return 1 - 2 * tail_area(level, information(len(analysis.cohort), planned))


def _learned(analysis: Analysis, given: Mapping[str, Json], times: Times, level: float) -> Policy:
    """A rule that a later horizon reverses is learned again for the supported one."""
    options = {"level": level, **given}
    if "horizon" in given:
        return learn_policy(analysis, **options)
    policy = learn_policy(analysis, horizon=times.deciding, **options)
    if any(doubt.check == "reversal" for doubt in policy.doubts):
        return learn_policy(analysis, **options)
    return policy


def _decision(policy: Policy, dialect: str) -> Decision:
    follows_model = policy.options["depth"] is None
    return Decision(
        rules=policy.rules(),
        sql=None if follows_model else policy.sql(dialect),
        values=policy.values,
        comparison=policy.comparison,
        options=policy.options,
        advice=advise(policy, dialect),
    )
