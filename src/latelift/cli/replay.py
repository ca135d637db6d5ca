"""latelift replay."""

from typing import Annotated

from typer import Option

from latelift.cli import console
from latelift.cli.borrowing import Borrowing
from latelift.cli.command import Typed, command
from latelift.cli.options import Fitting, Horizon, Json, Measure, names
from latelift.cli.source import Source
from latelift.declared_roles import DeclaredRoles


@command
def replay(
    roles: DeclaredRoles,
    source: Source,
    fitting: Fitting,
    borrowing: Borrowing,
    typed: Typed,
    cutoffs: Annotated[
        list[str] | None,
        Option(help="Earlier times, with commas; with durations, lengths of follow-up."),
    ] = None,
    horizon: Horizon = None,
    measure: Measure = None,
    json: Json = False,
) -> None:
    """Show what would have been said at earlier cut-offs, and what happened."""
    import latelift as ll
    from latelift.metrics.catalogue import leading_measure
    from latelift.report import text

    borrowing.check(typed)
    with console.progress() as step:
        step("Reading the table")
        with source.cohort(roles) as cohort:
            step(f"Analysing {len(cohort):,} rows at each cut-off")
            said = ll.replay(
                cohort,
                cutoffs=names(cutoffs) or None,
                horizon=horizon,
                measure=leading_measure(cohort, measure),
                history=borrowing.studies(roles, source),
                drift=borrowing.drift,
                **fitting.arguments(),
            )
    console.show(said, json, lambda: text.replay(said))
