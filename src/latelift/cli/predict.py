"""latelift predict."""

import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from latelift.cli import console
from latelift.cli.options import Horizon, Json, Level, Measure, command, names
from latelift.cli.tables import Source
from latelift.errors import InputError, listing

if TYPE_CHECKING:
    import pandas as pd


@command
def predict(
    model: Annotated[Path, Argument(help="A saved model or policy.")],
    source: Source,
    out: Annotated[
        Path | None, Option(help="A .csv, .tsv or .parquet file; on Dask, a folder.")
    ] = None,
    horizon: Horizon = None,
    arm: Annotated[str | None, Option(help="One arm, or a dose. Default: every arm.")] = None,
    measure: Measure = None,
    start: Annotated[
        str | None, Option(help="With --events: the time, or column, at which these people start.")
    ] = None,
    level: Level = 0.95,
    id: Annotated[str | None, Option(help="A column of row keys to copy out.")] = None,
    keep: Annotated[list[str] | None, Option(help="Other columns to copy out.")] = None,
    json: Json = False,
) -> None:
    """Predict for new rows with a saved model or policy."""
    from latelift.cli.outputs import labelled, write_rows
    from latelift.cohort.from_log import with_past
    from latelift.cohort.roles import PAST
    from latelift.loading import load
    from latelift.model import DelayedUplift
    from latelift.storage.files import check_writable
    from latelift.tables.frames import pieces

    if out is not None:
        check_writable(out, [model, *source.paths])
    elif source.scheduler is not None:
        raise InputError("On Dask, predictions go to Parquet files: give a folder as --out.")
    saved, copied = load(model), [id, *names(keep)] if id else names(keep)
    if isinstance(saved, DelayedUplift):
        answer = partial(
            saved.predict_frame, horizon=horizon, arm=arm, level=level, measure=measure
        )
        encoding, past = saved.predictor_.encoding, saved.past_
        unit = saved.timed("--events").clock.unit if source.events else ""
    else:
        answer, encoding = partial(_assigned, saved), saved.encoding
        past, unit = saved.about.get("past"), saved.about.get("unit", "days")
    wanted = [str(name) for name in (*encoding.names, *copied) if name not in PAST]
    with console.progress() as step, source.frame(wanted) as table:
        frame = table
        if source.events is not None:
            log: dict[str, Any] = source.log | {
                "past": source.past or past,
                "start": start,
                "unit": unit,
            }
            frame = with_past(table, source.event_table(id), id=id, **log)
        encoding.require_columns(frame.columns)
        if absent := [name for name in copied if name not in frame.columns]:
            raise InputError(f"The table has no column {listing(absent)} to copy out.")
        step("Predicting")
        parts = pieces(frame, list(dict.fromkeys([*encoding.names, *copied])))
        predictions = parts.frame(partial(labelled, copied=copied, predict=answer))
        if out is not None:
            write_rows(predictions, out)
    if out is None or (json and source.scheduler is None):
        console.show(predictions, json)
    if out is not None:
        print(f"Wrote {out}", file=sys.stderr)


def _assigned(policy: Any, table: "pd.DataFrame") -> "pd.DataFrame":
    return table[[]].assign(assigned=policy.predict(table))
