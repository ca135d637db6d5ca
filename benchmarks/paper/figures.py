"""The paper's Figure 2, on the length of follow-up, and Figure 4, on the penalties."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from benchmarks.harness import RUNS, cached
from benchmarks.paper.methods import TRUTH, fitted, measure, model_errors
from benchmarks.paper.settings import Setting
from latelift.learners.neural import CFRDF

FOLLOW_UPS = (0.5, 1.0, 5.0, 10.0, 20.0, 50.0)
LINES = {
    "T-learner": {"color": "#d55e00", "linestyle": "--", "marker": "o"},
    "CFR": {"color": "#e69f00", "linestyle": "--", "marker": "s"},
    "T-DF": {"color": "#56b4e9", "marker": "o"},
    "CFR-DF": {"color": "#0072b2", "marker": "s"},
    "auto": {"color": "#009e73", "marker": "^"},
    TRUTH: {"color": "grey", "linestyle": ":"},
}
PENALTY_GRID = (1e-4, 5e-4, 1e-3, 5e-3, 1e-2, 5e-2, 1e-1, 1.0)
SWEPT = Setting(n_features=20)


def figure2(repetitions: int) -> str:
    figure = Figure(figsize=(8, 5.6), layout="constrained")
    panels = figure.subplots(2, 2, sharex=True, sharey="row")
    for column, b_d in zip(panels.T, (0.0, 1.0), strict=True):
        for method, style in LINES.items():
            settings = [Setting(b_d=b_d, mean_follow_up=mean) for mean in FOLLOW_UPS]
            runs = [measure(method, setting, repetitions) for setting in settings]
            for panel, error in zip(column, ("pehe", "rmse"), strict=True):
                panel.plot(FOLLOW_UPS, _means(runs, error), label=method, markersize=4, **style)
        column[0].set_title(f"b_D = {b_d:g}")
        column[1].set(xscale="log", xlabel="Mean follow-up")
        column[1].set_xticks(FOLLOW_UPS, [f"{mean:g}" for mean in FOLLOW_UPS])
    panels[0, 0].set_ylabel("PEHE")
    panels[1, 0].set_ylabel("RMSE against the truth")
    panels[0, 1].legend(frameon=False, ncols=2)
    return _saved(figure, "cfr-df-follow-up.png")


def figure4(repetitions: int) -> str:
    rate, delay = SWEPT.penalties
    sweeps = {
        f"the rate's, with the delay's at {delay:g}": [(p, delay) for p in PENALTY_GRID],
        f"the delay's, with the rate's at {rate:g}": [(rate, p) for p in PENALTY_GRID],
    }
    titles = {
        "criterion": "MSE of Y(1), training rows",
        "rmse": "RMSE, eventual effect",
        "delay": "RMSE, delay effect",
    }
    figure = Figure(figsize=(9, 3.2), layout="constrained")
    panels = figure.subplots(1, len(titles))
    for label, pairs in sweeps.items():
        runs = [[_swept(*pair, seed) for seed in range(repetitions)] for pair in pairs]
        for panel, (error, title) in zip(panels, titles.items(), strict=True):
            panel.plot(PENALTY_GRID, _means(runs, error), marker="o", markersize=4, label=label)
            panel.set(xscale="log", xlabel="Penalty", title=title)
    figure.legend(
        *panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False
    )
    return _saved(figure, "cfr-df-penalties.png")


def _swept(rate: float, delay: float, seed: int) -> dict[str, Any]:
    """One network's errors, and the criterion by which the paper chooses the penalties."""

    def run() -> dict[str, Any]:
        train, test = SWEPT.draw(seed)
        learner = CFRDF(rate_penalty=rate, delay_penalty=delay, n_networks=1)
        model = fitted(train.cohort, learner, "exponential")
        misses = model.response_rate(train.X, arm=1) - np.isfinite(train.delays[1])
        return model_errors(model, test) | {"criterion": np.mean(misses**2)}

    return cached("paper-penalties", {"rate": rate, "delay": delay, "seed": seed}, run)


def _means(runs: list[list[dict[str, Any]]], error: str) -> list[float]:
    return [np.mean([run[error] for run in point]) for point in runs]


def _saved(figure: Figure, file: str) -> str:
    figure.savefig(RUNS / file, dpi=90)
    return f"The plot is {RUNS / file}"
