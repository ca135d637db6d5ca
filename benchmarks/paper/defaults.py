"""`cfr-df` as it comes, on TOY with the delay family not given: its accuracy and its time."""

import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

import latelift as ll
from benchmarks.harness import cached, markdown_table, mean_sd
from benchmarks.paper.settings import Setting

GOALS = {"rmse": 0.14, "delay": 0.17, "bias": 0.013}
HEADER = ["", "RMSE, eventual effect", "RMSE, delay effect", "Error of the mean effect"]


def defaults(repetitions: int) -> str:
    from benchmarks.paper.methods import fitted, model_errors

    def run(seed: int) -> dict[str, Any]:
        train, test = Setting().draw(seed)
        return model_errors(fitted(train.cohort, "cfr-df", "auto"), test)

    runs = [
        cached("paper-defaults", {"seed": seed}, lambda seed=seed: run(seed))
        for seed in range(repetitions)
    ]
    measured = [mean_sd(run[error] for run in runs) for error in GOALS]
    return markdown_table(HEADER, [["`cfr-df`", *measured], ["goal", *GOALS.values()]])


def speed(repetitions: int) -> str:
    runs = [
        cached("paper-speed", {"seed": seed}, lambda seed=seed: _in_new_process(seed))
        for seed in range(repetitions)
    ]
    rows = [
        [label, *(mean_sd((run[i][clock] for run in runs), 1) for clock in (0, 1))]
        for i, label in enumerate(["first, with JAX's import and compilation", "second"])
    ]
    return markdown_table(["Fit and prediction", "Seconds", "Processor seconds"], rows)


def _in_new_process(seed: int) -> list[tuple[float, float]]:
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        return pool.submit(_timed_twice, seed).result()


def _timed_twice(seed: int) -> list[tuple[float, float]]:
    train, test = Setting().draw(seed)
    cohort, model, times = train.cohort, ll.DelayedUplift(learner="cfr-df"), []
    for _ in range(2):
        wall, processor = time.perf_counter(), time.process_time()
        model.fit(cohort).effect(test.X)
        times.append((time.perf_counter() - wall, time.process_time() - processor))
    return times
