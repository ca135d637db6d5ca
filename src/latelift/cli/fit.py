"""latelift fit."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from latelift.cli import console
from latelift.cli.borrowing import Borrowing
from latelift.cli.command import Typed, command
from latelift.cli.options import Fitting, Json
from latelift.cli.source import Source
from latelift.declared_roles import DeclaredRoles
from latelift.errors import InputError, warn


@command
def fit(
    roles: DeclaredRoles,
    source: Source,
    fitting: Fitting,
    borrowing: Borrowing,
    typed: Typed,
    out: Annotated[Path, Option(help="The model file to write.")],
    json: Json = False,
) -> None:
    """Fit and save the model alone, for arms or for a dose."""
    from latelift.metrics.catalogue import leading_measure
    from latelift.model import DelayedUplift
    from latelift.storage.files import check_writable

    borrowing.check(typed)
    check_writable(out, [*source.paths, *borrowing.paths])
    with console.progress() as step:
        step("Reading the table")
        with source.cohort(roles) as cohort:
            history = borrowing.studies(roles, source)
            step(f"Fitting {len(cohort):,} rows")
            model = DelayedUplift(**fitting.arguments())
            model.fit(cohort, history=history, drift=borrowing.drift)
            if cohort.arms.continuous:
                result = model.dose_curve(cohort)
            elif model.follow_up_ is None:
                result = cohort.summary
            else:
                result = model.follow_up_
            try:
                model = model.about(leading_measure(cohort))
            except InputError as refusal:  # that metric could not be fitted
                warn(str(refusal))
            model.save(out)
    console.show(result, json)
    if cohort.metrics:
        print(
            f"\nThe table is about {cohort.measures[0]!r}. With {out}, predict takes "
            f"{model.measures_[0]!r} unless --measure names another.",
            file=sys.stderr,
        )
