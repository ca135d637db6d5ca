"""`cfr-df` as it comes, on TOY with the delay family not given."""

from typing import Any

from benchmarks.harness import cached, markdown_table, mean_sd
from benchmarks.paper.methods import fitted, model_errors
from benchmarks.paper.settings import Setting

ERRORS = ("rmse", "delay", "bias")
HEADER = ["", "RMSE, eventual effect", "RMSE, delay effect", "Error of the mean effect"]


def defaults(repetitions: int) -> str:
    def run(seed: int) -> dict[str, Any]:
        train, test = Setting().draw(seed)
        return model_errors(fitted(train.cohort, "cfr-df", "auto"), test)

    runs = [
        cached("paper-defaults", {"seed": seed}, lambda seed=seed: run(seed))
        for seed in range(repetitions)
    ]
    measured = [mean_sd(run[error] for run in runs) for error in ERRORS]
    return markdown_table(HEADER, [["`cfr-df`", *measured]])
