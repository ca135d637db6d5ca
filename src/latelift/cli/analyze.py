"""latelift analyze."""

import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from latelift.cli import console
from latelift.cli.borrowing import Borrowing
from latelift.cli.command import Typed, command
from latelift.cli.deciding import Deciding, Judging
from latelift.cli.options import Dialect, Fitting, Json, Level, Measure, Repeats, Sequential, names
from latelift.cli.source import Source
from latelift.declared_roles import DeclaredRoles
from latelift.errors import LateliftWarning, checked_level

if TYPE_CHECKING:
    from latelift.analysis import Analysis
    from latelift.findings import Findings

Out = Annotated[
    Path | None, Option(help="A folder for the report, results, predictions, model and policy.")
]


@command
def analyze(
    roles: DeclaredRoles,
    source: Source,
    fitting: Fitting,
    borrowing: Borrowing,
    typed: Typed,
    deciding: Deciding,
    judging: Judging,
    horizon: Annotated[
        list[float] | None,
        Option(help="A time by which to count. Repeatable: the decision is about the longest."),
    ] = None,
    by: Annotated[
        list[str] | None,
        Option("--by", "--subgroups", help="Columns to give effects by, each in turn."),
    ] = None,
    cross: Annotated[list[str] | None, Option(help="Columns whose groups to cross.")] = None,
    population: Annotated[
        str | None, Option(help="Also give the effect on: treated, overlap or compliers.")
    ] = None,
    repeats: Repeats = 1,
    measure: Measure = None,
    level: Level = 0.95,
    sequential: Sequential = None,
    replay: Annotated[
        bool | None, Option(help="Replay earlier cut-offs. Default: up to 300,000 rows.")
    ] = None,
    dialect: Dialect = "duckdb",
    out: Out = None,
    title: Annotated[str | None, Option(help="The report's heading.")] = None,
    parquet: Annotated[
        bool, Option("--parquet", help="Write predictions as Parquet, as past 200,000 rows.")
    ] = False,
    json: Json = False,
) -> None:
    """Decide what to do, and say how many more respond, how much sooner, and for whom."""
    import latelift as ll
    from latelift import findings
    from latelift.cli import repeating
    from latelift.cli.outputs import RESULTS, check_folder
    from latelift.inference.sequential import planned_rows
    from latelift.metrics.catalogue import goal_of
    from latelift.policy.dialects import checked_dialect
    from latelift.tables.inputs import noting

    checked_level(level)
    planned_rows(sequential)
    checked_dialect(dialect)
    borrowing.check(typed)
    groupings: list[str | list[str]] = [*names(by)]
    if cross:
        groupings.append(names(cross))
    if out is not None:
        check_folder(out, [*source.paths, *borrowing.paths])
    own_results = None if out is None else out / RESULTS
    with console.progress() as step, warnings.catch_warnings(), noting() as inputs:
        if not json:
            warnings.simplefilter("ignore", LateliftWarning)  # the summary lists them
        step("Reading the table")
        with source.cohort(roles, names(by) + names(cross)) as cohort:
            cohort.arms.require_discrete("analyze")
            goal = goal_of(cohort, measure, judging.guardrails)
            judging.check(cohort, goal, own_results)
            policy = deciding.options(cohort, goal)
            history = borrowing.studies(roles, source)
            step(f"Fitting {len(cohort):,} rows")
            analysis = ll.analyze(
                cohort,
                repeats=repeats,
                **fitting.arguments(),
                history=history,
                drift=borrowing.drift,
            )
            found = findings.gather(
                analysis,
                horizons=horizon or (),
                by=groupings,
                population=population,
                level=level,
                policy=policy,
                guardrails=judging.guardrails,
                minimum=judging.minimum,
                library=judging.lifts,
                own_results=own_results,
                replay=replay,
                measure=measure,
                dialect=dialect,
                sequential=sequential,
                provenance=repeating.provenance(typed.context, inputs),
                progress=step,
            )
            written = write(out, analysis, found, step, title, parquet)
    present(found, written, json)
    repeating.warn_of_changes(typed.context, found.provenance)


def write(
    out: Path | None,
    analysis: "Analysis",
    found: "Findings",
    step: Callable[[str], None],
    title: str | None = None,
    parquet: bool = False,
) -> list[Path]:
    from latelift.cli.outputs import write_analysis

    if out is None:
        return []
    step("Writing the files")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", LateliftWarning)  # the findings have them already
        return write_analysis(out, analysis, found, title, parquet)


def present(found: "Findings", written: list[Path], json: bool) -> None:
    from latelift.report.text import summary

    console.show(found, json, lambda: summary(found))
    if written:
        print("\nWrote " + ", ".join(map(str, written)), file=sys.stderr)
