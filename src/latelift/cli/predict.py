"""latelift predict."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

from typer import Argument, Option

from latelift.cli import console
from latelift.cli.command import Typed, command
from latelift.cli.options import Horizon, Json, Level, names
from latelift.cli.source import Source
from latelift.errors import InputError, checked_measure, listing

if TYPE_CHECKING:
    import pandas as pd

    from latelift.cohort.encoding import Encoding
    from latelift.model import DelayedUplift
    from latelift.policy import Policy


class Predicting(NamedTuple):
    """What a saved model and a saved policy have in common.

    `past` is the window, in `unit`, of any features that came from a log.
    """

    subject: str
    predict: Callable[["pd.DataFrame"], "pd.DataFrame"]
    encoding: "Encoding"
    past: float | None
    unit: str


@dataclass(frozen=True)
class Listed:
    """About a list of new people."""

    start: Annotated[
        str | None, Option(help="With --events: the time, or column, at which these people start.")
    ] = None
    dayfirst: Annotated[
        bool | None,
        Option("--dayfirst/--monthfirst", help="With --events: how to read 03/04/2026."),
    ] = None
    id: Annotated[str | None, Option(help="A column of row keys to copy out.")] = None
    keep: Annotated[list[str] | None, Option(help="Other columns to copy out.")] = None


@command
def predict(
    model: Annotated[Path, Argument(help="A saved model or policy.")],
    source: Source,
    typed: Typed,
    listed: Listed,
    out: Annotated[
        Path | None, Option(help="A .csv, .tsv or .parquet file; on Dask, a folder.")
    ] = None,
    horizon: Horizon = None,
    arm: Annotated[str | None, Option(help="One arm, or a dose. Default: every arm.")] = None,
    measure: Annotated[
        str | None,
        Option(help="A metric of the model. Default: the one it was saved for."),
    ] = None,
    level: Level = 0.95,
    json: Json = False,
) -> None:
    """Predict for new rows with a saved model or policy."""
    from latelift.loading import load
    from latelift.model import DelayedUplift
    from latelift.storage.files import check_writable

    if out is not None:
        check_writable(out, [model, *source.paths])
    elif source.scheduler is not None:
        raise InputError("On Dask, predictions go to Parquet files: give a folder as --out.")
    if source.scheduler is not None:
        typed.refuse("json", reason="does not go with --scheduler, whose predictions go to --out.")

    saved = load(model)
    if isinstance(saved, DelayedUplift):
        predictor = _of_model(saved, horizon, arm, level, measure)
    else:
        reason = f"is for a model. {model} is a policy, which only assigns arms."
        typed.refuse("horizon", "arm", "level", "measure", reason=reason)
        predictor = of_policy(saved)
    answer_rows(predictor, model, source, typed, listed, out, json)


def answer_rows(
    predictor: Predicting,
    model: Path,
    source: Source,
    typed: Typed,
    listed: Listed,
    out: Path | None,
    json: bool,
) -> None:
    """Read the new rows, and write or show the predictor's answer for each."""
    from latelift.cli.outputs import labelled, write_rows
    from latelift.cohort.from_log import with_past
    from latelift.cohort.roles import PAST
    from latelift.tables.frames import pieces

    if source.events is None:
        typed.refuse("start", "dayfirst", reason="goes with --events.")
    elif not predictor.past:
        typed.refuse("events", reason=f"is of no use: {model} has no features from a log.")

    copied = [listed.id, *names(listed.keep)] if listed.id else names(listed.keep)
    features = predictor.encoding.names
    wanted = [str(name) for name in (*features, *copied, listed.start) if name and name not in PAST]
    with console.progress() as step, source.people(wanted) as people:
        frame = people
        if source.events is not None and predictor.past:
            frame = with_past(
                people,
                source.log([listed.id, source.time, source.amount]),
                id=listed.id,
                time=source.time,
                start=listed.start,
                past=source.past or predictor.past,
                amount=source.amount,
                cap=source.cap,
                unit=predictor.unit,
                dayfirst=listed.dayfirst,
            )
        predictor.encoding.require_columns(frame.columns)
        absent = [name for name in copied if name not in frame.columns]
        if absent:
            raise InputError(f"The table has no column {listing(absent)} to copy out.")
        step(f"Predicting {predictor.subject}")
        parts = pieces(frame, list(dict.fromkeys([*features, *copied])))
        predictions = parts.frame(partial(labelled, copied=copied, predict=predictor.predict))
        if out is not None:
            write_rows(predictions, out)
    if out is None or (json and source.scheduler is None):
        console.show(predictions, json)
    if out is not None:
        print(f"Wrote {out}", file=sys.stderr)


def _of_model(
    model: "DelayedUplift",
    horizon: float | None,
    arm: str | None,
    level: float,
    measure: str | None,
) -> Predicting:
    from latelift.cli.outputs import Subject

    measure = checked_measure(model.measures_, measure)
    predict = partial(model.predict_frame, horizon=horizon, arm=arm, level=level, measure=measure)
    subject = Subject.of(model, measure, horizon)
    predict = partial(subject.named_in, predict)
    # Whatever its default metric, the model of a log has the first event, in the cohort's unit.
    unit = model.timed("--events", "response").clock.unit if model.past_ else "days"
    return Predicting(str(subject), predict, model.predictor_.encoding, model.past_, unit)


def of_policy(policy: "Policy") -> Predicting:
    past = policy.about.get("past")
    unit = policy.about.get("unit", "days")
    return Predicting("arms", partial(_assigned, policy), policy.encoding, past, unit)


def _assigned(policy: "Policy", table: "pd.DataFrame") -> "pd.DataFrame":
    return table[[]].assign(assigned=policy.predict(table))
