"""Parquet on two Dask workers of 2 GB, and a worker killed mid-run: python -m benchmarks.cluster"""

import argparse
import logging
import os
import signal
import tempfile
import threading
import time
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import psutil
from distributed import Client

import latelift as ll
from benchmarks.harness import PAGE, cached, markdown_table, publish
from latelift.parallel.distributed import DaskParts
from latelift.simulate import observe
from latelift.tables.parquet import read_on_dask

FILE_ROWS, FEATURES = 500_000, 20
ROLES = {
    "treatment": "arm",
    "duration": "duration",
    "event": "event",
    "features": ["x*"],
    "id": "id",
}


def write_files(folder: Path, rows: int) -> float:
    """TOY's responses under mild confounding, as float32. Returns the true effect by t = 2."""
    toy, effects = ll.simulate.toy(10, n_features=FEATURES), []
    for number, first in enumerate(range(0, rows, FILE_ROWS)):
        rng, n = np.random.default_rng(number), min(FILE_ROWS, rows - first)
        X = pd.DataFrame(rng.standard_normal((n, FEATURES), np.float32), columns=toy.X.columns)
        arm = (rng.logistic(size=n) < 0.5 * X["x1"]).to_numpy(int)
        frame = observe(X, toy.truth, arm, rng.exponential(1, n), rng).frame
        frame.assign(id=np.arange(first, first + n)).to_parquet(
            folder / f"{number}.parquet", use_dictionary=False, compression=None
        )
        effects.append(toy.truth.effect(X, horizon=2).mean())
    return float(np.mean(effects))


def workers() -> Client:
    options = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": "2GB", "host": "127.0.0.1"}
    return Client(dashboard_address="127.0.0.1:0", silence_logs=logging.CRITICAL, **options)


def answers(frame, learner: str) -> list[float]:
    analysis = ll.analyze(ll.Cohort.from_frame(frame, **ROLES), learner=learner)
    return analysis.ate([2, None])[["estimate", "lower", "upper"]].to_numpy().ravel().tolist()


def large(rows: int, learner: str) -> dict:
    """The time, the passes over the rows, and the peak memory of any one process."""
    peak, passes, done = [0], [], threading.Event()

    def watch() -> None:
        while not done.wait(0.5):
            processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
            peak.append(max(process.memory_info().rss for process in processes))

    def counting(name: str):
        method = getattr(DaskParts, name)
        return mock.patch.object(
            DaskParts, name, lambda *call: passes.append(name) or method(*call)
        )

    with tempfile.TemporaryDirectory() as folder:
        truth = write_files(Path(folder), rows)
        with workers(), counting("gather"), counting("sum"):
            watcher, began = threading.Thread(target=watch), time.perf_counter()
            watcher.start()
            try:
                found = answers(read_on_dask(folder), learner)
            finally:
                done.set()
                watcher.join()
            seconds = time.perf_counter() - began
    return {
        "seconds": seconds,
        "passes": len(passes),
        "peak": max(peak) / 1e6,
        "truth": truth,
        "found": found,
    }


def sameness(rows: int) -> dict:
    """The largest gap to the in-memory answers: on workers, and when one is killed half way."""
    with tempfile.TemporaryDirectory() as folder:
        write_files(Path(folder), rows)
        here = np.array(answers(pd.read_parquet(folder), "additive"))
        with workers() as client:
            began = time.perf_counter()
            there = answers(read_on_dask(folder), "additive")
            victim = next(iter(client.run(os.getpid).values()))
            killer = threading.Timer(
                (time.perf_counter() - began) / 2, os.kill, (victim, signal.SIGKILL)
            )
            killer.start()
            survived = answers(read_on_dask(folder), "additive")
            killed = victim not in client.run(os.getpid).values()
            killer.cancel()
    return {"gaps": [np.abs(here - found).max() for found in (there, survived)], "killed": killed}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=30_000_000)
    parser.add_argument("--learner", default="auto")
    options = parser.parse_args()
    warnings.simplefilter("ignore", ll.LateliftWarning)
    same = cached("cluster", {"check": "sameness"}, lambda: sameness(1_000_000))
    if not same["killed"]:
        raise RuntimeError("The run ended before the worker was killed.")
    run = cached("cluster", vars(options), lambda: large(options.rows, options.learner))
    estimate, lower, upper = run["found"][:3]
    size = f"{options.rows:,} rows, `{options.learner}`"
    rows = [
        [f"{size}: seconds", f"{run['seconds']:.0f}"],
        [f"{size}: passes over the rows", run["passes"]],
        [f"{size}: peak MB of any one process", f"{run['peak']:,.0f}"],
        [
            f"{size}: effect by t = 2 (truth {run['truth']:.4f})",
            f"{estimate:.4f} ({lower:.4f} to {upper:.4f})",
        ],
        [
            "1,000,000 rows, `additive`: largest gap to the in-memory answers",
            f"{same['gaps'][0]:.0e}",
        ],
        ["the same, with a worker killed half way", f"{same['gaps'][1]:.0e}"],
    ]
    publish(PAGE, "cluster", markdown_table(["measure", "value"], rows))


if __name__ == "__main__":
    main()
