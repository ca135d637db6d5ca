"""latelift replay."""

from typing import Annotated

from typer import Option

from latelift.cli import console
from latelift.cli.borrowing import Borrowing
from latelift.cli.options import Fitting, Horizon, Json, command, names
from latelift.cli.tables import Columns, Source


@command
def replay(
    columns: Columns,
    source: Source,
    fitting: Fitting,
    borrowing: Borrowing,
    cutoffs: Annotated[
        list[str] | None,
        Option(help="Earlier times, with commas; with durations, lengths of follow-up."),
    ] = None,
    horizon: Horizon = None,
    json: Json = False,
) -> None:
    """Show what would have been said at earlier cut-offs, and what happened."""
    import latelift as ll
    from latelift.report import text

    with console.progress() as step:
        step("Reading the table")
        with columns.cohort(source) as cohort:
            step(f"Analysing {len(cohort):,} rows at each cut-off")
            options = fitting.options | borrowing.options(columns, source)
            said = ll.replay(cohort, cutoffs=names(cutoffs) or None, horizon=horizon, **options)
    console.show(said, json, lambda: text.replay(said))
