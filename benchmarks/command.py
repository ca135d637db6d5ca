"""The whole command beside the analysis in it, and many arms: python -m benchmarks.command"""

import io
import tempfile
import time
import warnings
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import latelift as ll
from benchmarks.harness import PAGE, cached, markdown_table, publish
from benchmarks.peers import THREADS
from latelift.cli import app


def campaign(rows):
    study = ll.simulate.campaign(rows)
    return study.frame, study.roles


def wide(features):
    study = ll.simulate.toy(20_000, n_features=features)
    return study.frame, study.roles


def arms(count, rows=20_000):
    """Later arms do more, and more so for some people."""
    rng = np.random.default_rng(0)
    X, arm = pd.DataFrame(rng.normal(size=(rows, 10))).add_prefix("x"), rng.integers(0, count, rows)
    responds = rng.random(rows) < expit(X["x0"] + arm / (count - 1) * (1 + X["x1"]))
    delay = np.where(responds, rng.weibull(1.5, rows) * np.exp(0.3 * X["x2"]), np.inf)
    watched = rng.exponential(3, rows)
    frame = X.assign(arm=arm, duration=np.minimum(delay, watched), event=delay <= watched)
    roles = {"treatment": "arm", "control": 0, "duration": "duration", "event": "event"}
    return frame, roles | {"features": list(X)}


TABLES = {
    "a campaign of 20,000 rows": partial(campaign, 20_000),
    "a campaign of 200,000 rows": partial(campaign, 200_000),
    "100 features": partial(wide, 100),
    "300 features": partial(wide, 300),
    "2 arms": partial(arms, 2),
    "20 arms": partial(arms, 20),
}


def seconds(work) -> float:
    began = time.perf_counter()
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        work()
    return time.perf_counter() - began


def timed(table) -> dict:
    frame, roles = table()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.parquet"
        frame.to_parquet(path)
        command = ["analyze", str(path), "--out", f"{folder}/out", "--n-jobs", str(THREADS)]
        for role, value in roles.items():
            command += [f"--{role}", ",".join(value) if role == "features" else str(value)]
        return {
            "analyze": seconds(lambda: ll.analyze(ll.Cohort.read(path, **roles), n_jobs=THREADS)),
            "command": seconds(partial(app, command, standalone_mode=False)),
            "lean": seconds(
                partial(app, [*command, "--no-replay", "--parquet"], standalone_mode=False)
            ),
        }


def main() -> None:
    warnings.simplefilter("ignore", ll.LateliftWarning)
    timed(partial(campaign, 2_000))  # imports stay out of the times
    rows = []
    for name, table in TABLES.items():
        run = cached("command", {"table": name}, partial(timed, table))
        ratios = (run[work] / run["analyze"] for work in ("command", "lean"))
        rows.append([name, run["analyze"], run["command"], *ratios])
    header = ["table", "`analyze`, s", "command, s", "ratio", "with `--no-replay --parquet`"]
    publish(PAGE, "command", markdown_table(header, rows, digits=1))


if __name__ == "__main__":
    main()
