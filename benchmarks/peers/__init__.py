"""Run latelift and its peers on the same table and threads, each in a fresh process.

grf needs R: the variable RSCRIPT names its Rscript, if that is not on the path. ECONML_PYTHON names
a Python that has EconML, if this one does not.
"""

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
THREADS = 2
OUTCOME = ["arm", "duration", "event"]


def run(method: str, train: Study, test: Study, horizon: float = 2.0) -> dict:
    """The seconds, peak memory in MB and errors of one method.

    `method` is "grf", "econml", "lightgbm", or "latelift" followed by "fit" or "analyze" and a
    learner.
    """
    tables = {"train": train.frame[[*test.X.columns, *OUTCOME]], "test": test.X}
    if method in ("grf", "econml"):
        tables = {name: pd.get_dummies(table).astype(float) for name, table in tables.items()}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name, table in tables.items():
            _write(table, folder, name, as_text=method == "grf")
        options = [scratch, str(THREADS), str(horizon)]
        if method == "grf":
            command = [os.environ.get("RSCRIPT", "Rscript"), HERE / "grf.R", *options]
        else:
            python = (
                os.environ.get("ECONML_PYTHON", sys.executable)
                if method == "econml"
                else sys.executable
            )
            command = [python, HERE / "contender.py", *options, method]
        megabytes = _peak_memory(command)
        answer = json.loads((folder / "answer.json").read_text())
    for name, by in (("eventual", None), ("by_horizon", horizon)):
        if name in answer:
            answer[name] = rmse(answer[name], test.truth.effect(test.X, horizon=by))
    return answer | {"megabytes": megabytes, "table": tables["train"].memory_usage().sum() / 1e6}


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


def _peak_memory(command: list) -> float:
    limits = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(THREADS))
    process, peak = psutil.Popen(command, env=os.environ | limits), 0
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.02)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return peak / 1e6
