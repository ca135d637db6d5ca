"""latelift monitor."""

import sys
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from latelift.cli import console
from latelift.cli.borrowing import Borrowing
from latelift.cli.command import Typed, command
from latelift.cli.deciding import Deciding, Judging
from latelift.cli.options import Fitting, Horizon, Json, Level, Measure, names
from latelift.cli.source import Source
from latelift.declared_roles import DeclaredRoles
from latelift.errors import LateliftWarning

if TYPE_CHECKING:
    from latelift.cohort import Cohort


@command
def monitor(
    roles: DeclaredRoles,
    source: Source,
    fitting: Fitting,
    borrowing: Borrowing,
    typed: Typed,
    deciding: Deciding,
    judging: Judging,
    horizon: Horizon = None,
    planned: Annotated[
        float, Option("--sequential", "--planned", help="The rows planned in all.")
    ] = 20_000,
    measure: Measure = None,
    level: Level = 0.95,
    every: Annotated[float | None, Option(help="The time between looks. Default: a day.")] = None,
    cutoffs: Annotated[list[str] | None, Option(help="Or the looks' times, with commas.")] = None,
    out: Annotated[
        Path | None, Option(help="An .svg file for the chart, or a folder for it and the table.")
    ] = None,
    json: Json = False,
) -> None:
    """Follow a test day by day, and say what to do today. The learner is additive by default."""
    import latelift as ll
    from latelift.report import looks
    from latelift.report.terminal import paragraph
    from latelift.storage.files import check_writable, write_table

    borrowing.check(typed)
    if cutoffs:
        typed.refuse("every", reason="and --cutoffs both say when to look. Give one.")
    files = _files(out)
    for file in files:
        check_writable(file, [*source.paths, *borrowing.paths])
    with console.progress() as step, warnings.catch_warnings():
        step("Reading the table")
        with source.cohort(roles) as cohort:
            goal, taken = _goal(cohort, measure, horizon, judging)
            step(f"Looking at {len(cohort):,} rows, day by day")
            history = borrowing.studies(roles, source)
            if not json:
                warnings.simplefilter("ignore", LateliftWarning)  # the summary opens with any harm
            said = ll.monitor(
                cohort,
                horizon=horizon,
                planned=planned,
                measure=goal,
                guardrails=judging.guardrails,
                minimum=judging.minimum,
                library=judging.lifts,
                level=level,
                every=every,
                cutoffs=names(cutoffs) or None,
                history=history,
                drift=borrowing.drift,
                **deciding.options(cohort, goal),
                **fitting.arguments(default_learner="additive"),
            )
    console.show(said, json, lambda: looks.summary(said, taken))
    if json and taken:
        print(paragraph(taken), file=sys.stderr)
    if files:
        looks.chart(said).save(files[0])
        for file in files[1:]:
            write_table(said, file)
        print("\nWrote " + ", ".join(map(str, files)), file=sys.stderr)


def _goal(
    cohort: "Cohort", measure: str | None, horizon: float | None, judging: Judging
) -> tuple[str, str]:
    """The metric to follow and, if it was taken from among several, a sentence that says so."""
    from latelift.metrics.catalogue import goal_of, metrics_of, watched

    likeliest = goal_of(cohort, measure, judging.guardrails)
    if measure is not None or len(watched(cohort)) == 1:
        return likeliest, ""
    metrics = metrics_of(cohort)
    endless = [
        name for name, each in metrics.items() if each.is_timed(metrics) and not each.has_delays
    ]
    taken = "No goal was named, so it is taken to be metric {!r}."
    if horizon is not None or likeliest not in endless:
        return likeliest, taken.format(likeliest)
    goal = cohort.measures[0]
    return goal, f"{taken.format(goal)} To follow {likeliest!r}, which has no end, give --horizon."


def _files(out: Path | None) -> list[Path]:
    """The chart's, and then any for the table."""
    if out is None:
        return []
    if out.suffix.lower() == ".svg":
        return [out]
    return [out / "monitor.svg", out / "monitor.csv"]
