"""The files that commands write."""

import shutil
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from latelift.analysis import Analysis
from latelift.errors import InputError
from latelift.findings import Findings
from latelift.model import DelayedUplift
from latelift.report.as_json import dumps
from latelift.report.html import render
from latelift.storage.files import (
    atomic,
    atomic_folder,
    check_writable,
    remove_leftovers,
    write_table,
)
from latelift.tables.frames import is_dask
from latelift.types import Table

MOST_CSV_ROWS = 200_000
DIGITS = 6
REPORT = "report.html"
RESULTS = "results.json"
MODEL = "model.latelift"
POLICY = "decision.latelift"
CSV = "predictions.csv"
PARQUET = "predictions.parquet"
NAMES = (REPORT, RESULTS, MODEL, POLICY, CSV, PARQUET)
PART = "predictions-{:0>5}.parquet"  # on Dask, in the folder PARQUET
PARTS = "predictions-*.parquet"

Predict = Callable[[pd.DataFrame], pd.DataFrame]


@dataclass(frozen=True)
class Subject:
    """What predictions are of. `horizon` is infinite in the end, and NaN for an untimed metric."""

    measure: str
    horizon: float

    @staticmethod
    def of(model: DelayedUplift, measure: str, horizon: float | None) -> "Subject":
        predictor = model.predictors_[measure]
        by = predictor.checked_for_table(horizon, predictor.arms.control)
        return Subject(measure, by if predictor.timed else np.nan)

    def named_in(self, predict: Predict, table: pd.DataFrame) -> pd.DataFrame:
        return predict(table).assign(measure=self.measure, horizon=self.horizon)

    def __str__(self) -> str:
        if np.isnan(self.horizon):
            return f"metric {self.measure!r}"
        time = "in the end" if np.isinf(self.horizon) else f"by horizon {self.horizon:g}"
        return f"metric {self.measure!r} {time}"


def check_folder(out: Path, inputs: Sequence[Path]) -> None:
    """Refuse before the work, not after it."""
    if out.exists() and not out.is_dir():
        raise InputError(f"--out must be a folder, and {out} is a file.")
    for name in NAMES:
        check_writable(out / name, inputs)


def write_analysis(
    out: Path, analysis: Analysis, findings: Findings, title: str | None, parquet: bool
) -> list[Path]:
    """Write every file in full before any replaces an earlier one. Then nothing stale is left."""
    cohort = analysis.cohort
    measure = findings.about.measure
    model = analysis.model.about(measure) if cohort.metrics else analysis.model
    horizon = None if findings.payback is None else findings.leading["horizon"].iloc[0]
    if horizon is not None and findings.projected_horizon:
        horizon = findings.about.supported_horizon
    predict: Predict = partial(model.predict_frame, measure=measure, horizon=horizon)
    if parquet or cohort.parts.distributed or cohort.given.sum(len) > MOST_CSV_ROWS:
        target = out / PARQUET
        stale = out / CSV
    else:
        target = out / CSV
        stale = out / PARQUET
        predict = partial(_rounded, predict)
    predict = partial(Subject.of(model, measure, horizon).named_in, predict)
    roles = cohort.roles
    copied = [name for name in (roles.id, *roles.keep, roles.count) if name is not None]

    with (
        atomic(out / REPORT) as report,
        atomic(out / RESULTS) as results,
        atomic(out / MODEL) as saved,
        atomic(out / POLICY) as advised,
    ):
        report.write_text(render(findings, title), encoding="utf-8")
        results.write_text(dumps(findings) + "\n", encoding="utf-8")
        model.save(saved)
        findings.decision.policy.save(advised)
        predictions = cohort.given.frame(partial(labelled, copied=copied, predict=predict))
        if target.is_dir() != cohort.parts.distributed:  # a file is to replace a folder, or back
            _remove_predictions(target)
        write_rows(predictions, target)
    _remove_predictions(stale)
    for name in NAMES:
        remove_leftovers(out / name)
    return [out / REPORT, out / RESULTS, out / MODEL, out / POLICY, target]


def _remove_predictions(path: Path) -> None:
    """An earlier run's, which are a file, or a folder of nothing but our own parts."""
    if path.is_file():
        path.unlink()
    elif path.is_dir() and all(file.match(PARTS) for file in path.iterdir()):
        shutil.rmtree(path)


def _rounded(predict: Predict, table: pd.DataFrame) -> pd.DataFrame:
    """To a few significant digits, as the rest would make a text file twice as large."""
    predictions = predict(table)
    numbers = predictions.filter(regex="^(?!preferred)").select_dtypes(float)  # not arms' labels
    for name, column in numbers.items():
        whole_digits = np.ceil(np.log10(column.abs().clip(1e-3)))
        power = 10 ** (DIGITS - whole_digits).clip(0)
        predictions[name] = (column * power).round() / power
    return predictions


def labelled(table: pd.DataFrame, copied: Sequence[Hashable], predict: Predict) -> pd.DataFrame:
    """Predictions after the columns that identify their rows, or else after the file's lines."""
    predictions = predict(table)
    front = table[list(dict.fromkeys(copied))]
    if not copied and table.index.name is not None:
        front = table.index.to_frame()
    front = front.rename(columns=lambda name: f"input_{name}" if name in predictions else name)
    return pd.concat([front, predictions], axis=1)


def write_rows(rows: Table, path: Path) -> None:
    """A pandas frame as one file, or a Dask frame as a folder of Parquet files."""
    if not is_dask(rows):
        write_table(rows, path)
        return
    with atomic_folder(path, PARTS) as folder:
        rows.to_parquet(folder, write_index=False, name_function=PART.format)
