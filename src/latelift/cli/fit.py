"""latelift fit."""

from pathlib import Path
from typing import Annotated

from typer import Option

from latelift.cli import console
from latelift.cli.borrowing import Borrowing
from latelift.cli.options import Fitting, Json, command
from latelift.cli.tables import Columns, Source


@command
def fit(
    columns: Columns,
    source: Source,
    fitting: Fitting,
    borrowing: Borrowing,
    out: Annotated[Path, Option(help="The model file to write.")],
    json: Json = False,
) -> None:
    """Fit and save the model alone, for arms or for a dose."""
    from latelift.model import DelayedUplift
    from latelift.storage.files import check_writable

    check_writable(out, [*source.paths, *borrowing.paths])
    with console.progress() as step:
        step("Reading the table")
        with columns.cohort(source) as cohort:
            step(f"Fitting {len(cohort):,} rows")
            model = DelayedUplift(**fitting.options).fit(
                cohort, **borrowing.options(columns, source)
            )
            model.save(out)
            result = cohort.summary if cohort.plain else model.follow_up_
            if cohort.arms.continuous:
                result = model.dose_curve(cohort)
    console.show(result, json)
