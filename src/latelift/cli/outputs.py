"""The files that commands write."""

import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from latelift.analysis import Analysis
from latelift.errors import InputError
from latelift.findings import Findings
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

MOST_CSV_ROWS = 200_000
DIGITS = 6
PART, PARTS = "predictions-{:0>5}.parquet", "predictions-*.parquet"
NAMES = ("report.html", "results.json", "model.latelift", "predictions.csv", "predictions.parquet")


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
    cohort, model = analysis.cohort, analysis.model
    copied = [name for name in (cohort.roles.id, *cohort.roles.keep) if name is not None]
    parquet = parquet or cohort.parts.distributed or len(cohort) > MOST_CSV_ROWS
    paths = [out / name for name in (*NAMES[:3], NAMES[3 + parquet])]
    horizon = None if findings.payback is None else findings.leading["horizon"].iloc[0]
    predict: Any = partial(model.predict_frame, measure=findings.about["measure"], horizon=horizon)
    predict = predict if parquet else partial(_rounded, predict)
    with ExitStack() as stack:
        report, results, saved = (stack.enter_context(atomic(path)) for path in paths[:-1])
        report.write_text(render(findings, title), encoding="utf-8")
        results.write_text(dumps(findings) + "\n", encoding="utf-8")
        model.save(saved)
        predictions = cohort.tables.frame(partial(labelled, copied=copied, predict=predict))
        if parquet and paths[-1].is_dir() != cohort.parts.distributed:
            _remove_predictions(paths[-1])
        write_rows(predictions, paths[-1])
    _remove_predictions(out / NAMES[4 - parquet])
    for name in NAMES:
        remove_leftovers(out / name)
    return paths


def _remove_predictions(path: Path) -> None:
    """An earlier run's, which are a file, or a folder of nothing but our own parts."""
    if path.is_file():
        path.unlink()
    elif path.is_dir() and all(file.match(PARTS) for file in path.iterdir()):
        shutil.rmtree(path)


def _rounded(predict: Any, table: pd.DataFrame) -> pd.DataFrame:
    """To a few significant digits, as the rest would make a text file twice as large."""
    predictions = predict(table)
    for name, column in predictions.filter(regex="^(?!preferred)").select_dtypes(float).items():
        power = 10 ** (DIGITS - np.ceil(np.log10(column.abs().clip(1e-3)))).clip(0)
        predictions[name] = (column * power).round() / power
    return predictions


def labelled(table: pd.DataFrame, copied: Sequence[Any], predict: Any) -> pd.DataFrame:
    """Predictions after the columns that identify their rows, or else after the file's lines."""
    predictions = predict(table)
    front = table[list(dict.fromkeys(copied))]
    if not copied and table.index.name is not None:
        front = table.index.to_frame()
    front = front.rename(columns=lambda name: f"input_{name}" if name in predictions else name)
    return pd.concat([front, predictions], axis=1)


def write_rows(rows: Any, path: Path) -> None:
    """A pandas frame as one file, or a Dask frame as a folder of Parquet files."""
    if not is_dask(rows):
        write_table(rows, path)
        return
    with atomic_folder(path, PARTS) as folder:
        rows.to_parquet(folder, write_index=False, name_function=PART.format)
