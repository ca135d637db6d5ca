"""The report: one HTML file with no script, which loads nothing."""

from collections.abc import Mapping, Sequence
from typing import Any

import jinja2
import numpy as np

from latelift.analysis import Analysis, require_analysis
from latelift.errors import checked_level
from latelift.findings import Findings, gather
from latelift.policy import Policy
from latelift.report import advice, looks, numbers, scorecard, svg, tables, vocabulary, words
from latelift.report.charts import Charts
from latelift.storage.files import FilePath, atomic

LONGEST_TITLE = 100  # characters


def write_report(
    analysis: Analysis,
    path: FilePath,
    *,
    title: str | None = None,
    horizons: Sequence[float | None] = (),
    by: Sequence[Any] = (),
    policy: Policy | Mapping[str, Any] | None = None,
    replay: bool | None = None,
    level: float = 0.95,
    measure: str | None = None,
    sequential: float | bool | None = None,
    population: str | None = None,
    dialect: str = "duckdb",
) -> None:
    """Write the analysis as a page to hand over, atomically. It holds summaries and no rows.

    Args:
        horizons: Times to give effects by, beside the eventual one. By default, the supported one.
        by: Features or kept columns to give effects by, in a table and a forest plot. A list
            among them is crossed.
        population: As in `Analysis.ate`, for a further table. Compliers come with `received`.
        dialect: Of the advised rule's SQL, as in `Policy.sql`.
        policy: A result of `learn_policy`, or options for it. By default, treatment is free.
        replay: Whether to replay earlier cut-offs. By default, on up to 300,000 rows.
        measure: For a log of events, "count" or "amount" in place of the first "response".
        sequential: As in `Analysis.ate`. With dates, the test is also shown day by day.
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
    about, say = findings.about, vocabulary.Vocabulary(findings.about)
    return environment.get_template("report.html").render(
        findings=findings,
        about=about,
        title=title or _title(say),
        say=say,
        charts=Charts.featuring(about, findings.leading, advice.arms(findings)),
        advice=advice,
        looks=looks,
        numbers=numbers,
        scorecard=scorecard,
        svg=svg,
        tables=tables,
        vocabulary=vocabulary,
        words=words,
    )


def _harmless(value: Any) -> Any:
    """Control characters in users' text are shown. Markup is the package's own."""
    return numbers.printable(value) if type(value) is str else value


def _title(say: vocabulary.Vocabulary) -> str:
    arms = vocabulary.joined([say.arm(arm) for arm in say.about["arms"][1:]])
    named = f"The effect of {arms} against {say.control}"
    return named if len(named) <= LONGEST_TITLE else "The effect of treatment against the control"


def _listed(given: Any) -> list[Any]:
    """One value stands for a list of it."""
    return list(given) if np.iterable(given) and not isinstance(given, str) else [given]
