"""The files that commands write."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from latelift.analysis import Analysis
from latelift.errors import InputError
from latelift.findings import Findings
from latelift.report.as_json import dumps
from latelift.report.html import render
from latelift.storage.files import atomic, atomic_folder, refuse_overwrite, write_table
from latelift.tables.frames import is_dask

MOST_CSV_ROWS = 200_000
PART = "predictions-{:0>5}.parquet"
NAMES = ("report.html", "results.json", "model.latelift", "predictions.csv", "predictions.parquet")


def check_folder(out: Path, inputs: Sequence[Path]) -> None:
    """Refuse before the work, not after it."""
    if out.exists() and not out.is_dir():
        raise InputError(f"--out must be a folder, and {out} is a file.")
    for name in NAMES:
        refuse_overwrite(out / name, inputs)


def write_analysis(out: Path, analysis: Analysis, findings: Findings) -> list[Path]:
    """Write every file in full before any replaces an earlier one."""
    cohort, model = analysis.cohort, analysis.model
    copied = [name for name in (cohort.roles.id, *cohort.roles.keep) if name is not None]
    large = cohort.parts.distributed or len(cohort) > MOST_CSV_ROWS
    paths = [out / name for name in (*NAMES[:3], NAMES[3 + large])]
    with ExitStack() as stack:
        report, results, saved = (stack.enter_context(atomic(path)) for path in paths[:-1])
        report.write_text(render(findings), encoding="utf-8")
        results.write_text(dumps(findings) + "\n", encoding="utf-8")
        model.save(saved)
        horizon = None if findings.payback is None else findings.leading["horizon"].iloc[0]
        predict = partial(model.predict_frame, measure=findings.about["measure"], horizon=horizon)
        predictions = cohort.tables.frame(partial(labelled, copied=copied, predict=predict))
        write_rows(predictions, paths[-1])
    return paths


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
    with atomic_folder(path, "predictions-*.parquet") as folder:
        rows.to_parquet(folder, write_index=False, name_function=PART.format)
