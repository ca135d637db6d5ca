"""latelift doses."""

from typing import Annotated

from typer import Option

from latelift.cli import console
from latelift.cli.command import command
from latelift.cli.options import Fitting, Json, Level, Measure, names
from latelift.cli.source import Source
from latelift.declared_roles import DeclaredRoles
from latelift.errors import InputError


@command
def doses(
    roles: DeclaredRoles,
    source: Source,
    fitting: Fitting,
    at: Annotated[
        list[str] | None, Option(help="Doses, with commas. Default: ten that span the usual ones.")
    ] = None,
    horizon: Annotated[
        float | None, Option(help="A time by which to count. Default: the supported one.")
    ] = None,
    measure: Measure = None,
    level: Level = 0.95,
    json: Json = False,
) -> None:
    """Give the rate, or any metric, had everyone each dose."""
    import latelift as ll
    from latelift.metrics.catalogue import leading_measure

    if roles.dose is None:
        raise InputError("Name the column of amounts given as dose (--dose).")
    with console.progress() as step:
        step("Reading the table")
        with source.cohort(roles) as cohort:
            step(f"Fitting {len(cohort):,} rows")
            curve = ll.analyze(cohort, **fitting.arguments()).dose_curve(
                [cohort.arms.dose(dose) for dose in names(at)] or None,
                horizon=horizon,
                level=level,
                measure=leading_measure(cohort, measure),
            )
    console.show(curve, json)
