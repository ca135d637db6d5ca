"""latelift monitor."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from latelift.cli import console
from latelift.cli.borrowing import Borrowing
from latelift.cli.options import Fitting, Horizon, Json, Level, Measure, command, names
from latelift.cli.tables import Columns, Source


@command
def monitor(
    columns: Columns,
    source: Source,
    fitting: Fitting,
    borrowing: Borrowing,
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
    from latelift.report import looks
    from latelift.storage.files import check_writable, write_table

    files = [] if out is None else [out / "monitor.svg", out / "monitor.csv"]
    files = [out] if out and out.suffix.lower() == ".svg" else files
    for file in files:
        check_writable(file, [*source.paths, *borrowing.paths])
    with console.progress() as step:
        step("Reading the table")
        with columns.cohort(source) as cohort:
            step(f"Looking at {len(cohort):,} rows, day by day")
            options = fitting.options | borrowing.options(columns, source)
            options |= {"learner": "additive"} if fitting.learner is None else {}
            options |= {"every": every, "cutoffs": names(cutoffs) or None, "level": level}
            said = ll.monitor(cohort, horizon=horizon, planned=planned, measure=measure, **options)
    console.show(said, json, lambda: looks.summary(said))
    if files:
        looks.chart(said).save(files[0])
        for file in files[1:]:
            write_table(said, file)
        print("\nWrote " + ", ".join(map(str, files)), file=sys.stderr)
