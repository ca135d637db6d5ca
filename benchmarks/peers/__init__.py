"""Run latelift and its peers on the same table and threads, each in a fresh process.

grf needs R: the variable RSCRIPT names its Rscript, if that is not on the path. ECONML_PYTHON names
a Python that has EconML, if this one does not.
"""

import hashlib
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

from latelift.simulate import Study

HERE = Path(__file__).parent
GRF_DIGEST = hashlib.sha256((HERE / "grf.R").read_bytes()).hexdigest()[:16]
THREADS = 2
OUTCOME = ["arm", "duration", "event"]


def run(method: str, train: Study, test: Study, horizon: float = 2.0) -> dict:
    """The seconds, peak memory in MB and errors of one method.

    `method` is "grf", "econml", "lightgbm", or "latelift" followed by "fit" or "analyze" and a
    learner.
    """
    table = train.frame[[*test.X.columns, *OUTCOME]]
    found = answer(method, table, test.X, horizon=horizon)
    for name, by in (("eventual", None), ("by_horizon", horizon)):
        if name in found:
            found[name] = rmse(found[name], test.truth.effect(test.X, horizon=by))
    return found | {"table": table.memory_usage().sum() / 1e6}


def answer(
    method: str,
    train: pd.DataFrame,
    test: pd.DataFrame,
    threads: int = THREADS,
    horizon: float = 2.0,
) -> dict:
    """One method's predictions and costs. With an `outcome` column, `train` has no delay."""
    tables = {"train": train, "test": test}
    if method in ("grf", "econml"):
        tables = {name: pd.get_dummies(table).astype(float) for name, table in tables.items()}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name, table in tables.items():
            _write(table, folder, name, as_text=method == "grf")
        options = [scratch, str(threads), str(horizon)]
        if method == "grf":
            command = [os.environ.get("RSCRIPT", "Rscript"), HERE / "grf.R", *options]
        else:
            python = os.environ.get("ECONML_PYTHON") if method == "econml" else None
            command = [python or sys.executable, HERE / "contender.py", *options, method]
        megabytes = _peak_memory(command, threads)
        return json.loads((folder / "answer.json").read_text()) | {"megabytes": megabytes}


def rmse(estimate, truth) -> float:
    return float(np.sqrt(np.mean((np.asarray(estimate) - truth) ** 2)))


def _write(table: pd.DataFrame, folder: Path, name: str, as_text: bool) -> None:
    if as_text:
        table.to_csv(folder / f"{name}.csv", index=False)
        return
    about = {}
    for j, (label, column) in enumerate(table.items()):
        levels = None if column.dtype.kind in "biuf" else pd.Categorical(column)
        np.save(folder / f"{name}-{j}.npy", column if levels is None else levels.codes)
        about[label] = [] if levels is None else levels.categories.tolist()
    (folder / f"{name}.json").write_text(json.dumps(about))


def _peak_memory(command: list, threads: int) -> float:
    limits = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(threads))
    process, peak = psutil.Popen(command, env=os.environ | limits), 0
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.02)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return peak / 1e6
