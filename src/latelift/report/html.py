"""The report: one HTML file with no script, which loads nothing."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar, cast

import jinja2
import numpy as np

from latelift import figures
from latelift.analysis import Analysis, require_analysis
from latelift.decision.library import Library
from latelift.decision.record import Decision
from latelift.errors import checked_level
from latelift.findings import Findings, gather
from latelift.findings.gathering import Grouping
from latelift.findings.question import PolicyOption
from latelift.report import (
    advice,
    differences,
    looks,
    maturity,
    scorecard,
    svg,
    tables,
    vocabulary,
    words,
)
from latelift.report.charts import curves, rows
from latelift.report.charts.canvas import Canvas
from latelift.storage.files import FilePath, atomic

T = TypeVar("T")

LONGEST_TITLE = 100  # characters


def write_report(
    analysis: Analysis,
    path: FilePath,
    *,
    title: str | None = None,
    horizons: Sequence[float | None] = (),
    by: Sequence[Grouping] = (),
    policy: PolicyOption | None = None,
    replay: bool | None = None,
    level: float = 0.95,
    measure: str | None = None,
    sequential: float | bool | None = None,
    population: str | None = None,
    dialect: str = "duckdb",
    guardrails: Mapping[str, float] | None = None,
    minimum: float = 0.0,
    library: Library | None = None,
    decision: Decision | None = None,
) -> None:
    """Write the analysis as a page to hand over, atomically. It holds summaries and no rows.

    Args:
        horizons: Times to give effects by, beside the eventual one. By default, the supported one.
            The decision is about the longest.
        by: Features or kept columns to give effects by, in a table and a forest plot. A list
            among them is crossed.
        population: As in `Analysis.ate`, for a further table. Compliers come with `received`.
        dialect: Of the advised rule's SQL, as in `Policy.sql`.
        policy: A result of `learn_policy`, or options for it. The decision takes those options,
            and any horizon among them. By default, treatment is free.
        replay: Whether to replay earlier cut-offs. By default, on up to 300,000 rows.
        measure: The goal, which the decision and the sections are about. By default money, or
            else the first of the cohort's named `metrics`, or else its response or its outcome.
        sequential: As in `Analysis.ate`. With dates, the test is also shown day by day.
        guardrails, minimum, library: As in `decide`.
        decision: The result of `decide` on this analysis, to show in place of making one.
    """
    require_analysis(analysis, "write_report")
    with atomic(path) as temporary:
        findings = gather(
            analysis,
            horizons=_listed(horizons),
            by=_listed(by),
            level=checked_level(level),
            policy=policy,
            replay=replay,
            measure=measure,
            sequential=sequential,
            population=population,
            dialect=dialect,
            guardrails=guardrails,
            minimum=minimum,
            library=library,
            decision=decision,
        )
        temporary.write_text(render(findings, title), encoding="utf-8")


def render(findings: Findings, title: str | None = None) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("latelift.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_harmless,
    )
    say = vocabulary.Vocabulary(findings.about)
    return environment.get_template("report.html").render(
        findings=findings,
        decision=findings.decision,
        about=findings.about,
        title=title or _title(say),
        say=say,
        canvas=Canvas.featuring(findings.about, findings.leading, advice.featured(findings)),
        advice=advice,
        curves=curves,
        differences=differences,
        looks=looks,
        maturity=maturity,
        numbers=figures,
        row_charts=rows,
        scorecard=scorecard,
        svg=svg,
        tables=tables,
        vocabulary=vocabulary,
        words=words,
    )


def _harmless(value: object) -> object:
    """Control characters in users' text are shown. Markup is the package's own."""
    return figures.printable(value) if type(value) is str else value


def _title(say: vocabulary.Vocabulary) -> str:
    named = f"The effect of {say.arms(say.about.treated_arms)} against {say.control}"
    return named if len(named) <= LONGEST_TITLE else "The effect of treatment against the control"


def _listed(given: T | Iterable[T]) -> list[T]:
    """One value stands for a list of it."""
    is_several = np.iterable(given) and not isinstance(given, str)
    return list(cast(Iterable[T], given)) if is_several else [cast(T, given)]
