"""latelift monitor."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from latelift.cli import console
from latelift.cli.borrowing import Borrowing
from latelift.cli.command import Typed, command
from latelift.cli.options import Fitting, Horizon, Json, Level, Measure, names
from latelift.cli.source import Source
from latelift.declared_roles import DeclaredRoles


@command
def monitor(
    roles: DeclaredRoles,
    source: Source,
    fitting: Fitting,
    borrowing: Borrowing,
    typed: Typed,
    horizon: Horizon = None,
    planned: Annotated[float, Option(help="The rows planned in all.")] = 20_000,
    measure: Measure = None,
    level: Level = 0.95,
    every: Annotated[float | None, Option(help="The time between looks. Default: a day.")] = None,
    cutoffs: Annotated[list[str] | None, Option(help="Or the looks' times, with commas.")] = None,
    out: Annotated[
        Path | None, Option(help="An .svg file for the chart, or a folder for it and the table.")
    ] = None,
    json: Json = False,
) -> None:
    """Follow a test day by day, and say whether to stop. The learner is additive by default."""
    import latelift as ll
    from latelift.metrics.catalogue import leading_measure
    from latelift.report import looks
    from latelift.storage.files import check_writable, write_table

    borrowing.check(typed)
    if cutoffs:
        typed.refuse("every", reason="and --cutoffs both say when to look. Give one.")
    files = _files(out)
    for file in files:
        check_writable(file, [*source.paths, *borrowing.paths])
    with console.progress() as step:
        step("Reading the table")
        with source.cohort(roles) as cohort:
            step(f"Looking at {len(cohort):,} rows, day by day")
            said = ll.monitor(
                cohort,
                horizon=horizon,
                planned=planned,
                measure=leading_measure(cohort, measure, borrows=bool(borrowing.history)),
                level=level,
                every=every,
                cutoffs=names(cutoffs) or None,
                history=borrowing.studies(roles, source),
                drift=borrowing.drift,
                **fitting.arguments(default_learner="additive"),
            )
    console.show(said, json, lambda: looks.summary(said))
    if files:
        looks.chart(said).save(files[0])
        for file in files[1:]:
            write_table(said, file)
        print("\nWrote " + ", ".join(map(str, files)), file=sys.stderr)


def _files(out: Path | None) -> list[Path]:
    """The chart's, and then any for the table."""
    if out is None:
        return []
    if out.suffix.lower() == ".svg":
        return [out]
    return [out / "monitor.svg", out / "monitor.csv"]
