"""How often the 95% intervals hold the truth: python -m benchmarks.coverage"""

import argparse
import warnings
from functools import cache

import numpy as np
import pandas as pd

import latelift as ll
from benchmarks.designs import COVERAGE
from benchmarks.harness import cached, markdown_table, publish

HORIZON = 1.0
CURVE = [0.5, 1.0, 1.5]
BATCH = 50
PEOPLE = 200


@cache
def truth_of(name: str) -> dict:
    design = COVERAGE[name]
    X, truth = design.population(), design.truth
    by_horizon = truth.effect(X, horizon=HORIZON)
    return {
        "horizon": by_horizon.mean(),
        "group": pd.Series(by_horizon).groupby(X["member"]).mean().to_numpy(),
        "band": np.array([truth.effect(X, horizon=time).mean() for time in CURVE]),
        "eventual": truth.effect(X).mean(),
        "rate": np.array([truth.response_rate(X, arm=arm).mean() for arm in (0, 1)]),
        "delay": truth.delay_ate(X),
    }


def holds(table: pd.DataFrame, truth, prefix: str = "") -> np.ndarray:
    return (
        (table[f"{prefix}lower"] <= truth + 1e-9) & (truth - 1e-9 <= table[f"{prefix}upper"])
    ).to_numpy()


def one_study(name: str, seed: int, learner: str = "additive") -> dict:
    """Whether each interval of one simulated study holds its truth."""
    design, truth = COVERAGE[name], truth_of(name)
    study = design.draw(seed)
    analysis = ll.analyze(study.cohort, learner=learner, n_jobs=1)
    eventual, delay = analysis.ate(), analysis.delay_ate()
    people = design.population(PEOPLE)
    personal = design.truth.effect(people.drop(columns="site", errors="ignore"))
    lower, upper = analysis.model.effect_interval(people)

    eventually = np.isfinite(study.delays.to_numpy()[np.arange(design.n), study.frame["arm"]])
    to_come = np.bincount(study.frame["arm"], eventually & ~study.frame["event"])
    return {
        "horizon": holds(analysis.ate(HORIZON), truth["horizon"]).mean(),
        "group": holds(analysis.ate(HORIZON, by="member"), truth["group"]).mean(),
        "band": holds(analysis.curve(CURVE), truth["band"], "band_").all(),
        "eventual": holds(eventual, truth["eventual"]).mean(),
        "rate": holds(analysis.follow_up, truth["rate"]).mean(),
        # A delay that is cut off at the supported horizon is another quantity.
        "delay": holds(delay, truth["delay"]).mean() if np.isinf(delay["horizon"][0]) else np.nan,
        "person": np.mean((lower <= personal + 1e-9) & (personal - 1e-9 <= upper)),
        "forecast": holds(analysis.forecast([None]), to_come).mean(),
        "in": study.frame["event"].sum() / eventually.sum(),
        "width": (eventual["upper"][0] - eventual["lower"][0]) / known_width(analysis, eventually),
        "mature": np.mean(analysis.follow_up["verdict"] == "mature"),
    }


def known_width(analysis: ll.Analysis, eventually: np.ndarray) -> float:
    """The width of the doubly robust interval, had every eventual outcome been known."""
    table = analysis.source.at(None)
    (scores,) = table.pieces.gather(table.compute)
    rows, own = scores.rows, (np.arange(len(eventually)), scores.rows.arm)
    correction = (2 * rows.arm - 1) * (eventually - scores.predicted[own]) / scores.propensity[own]
    values = np.diff(scores.predicted)[:, 0] + correction
    residuals = rows.weight * (values - np.average(values, weights=rows.weight))
    return 2 * 1.96 * np.linalg.norm(pd.Series(residuals).groupby(rows.cluster).sum()) / len(rows)


def measure(name: str, studies: int) -> pd.DataFrame:
    def batch(first: int) -> list[dict]:
        return [one_study(name, seed) for seed in range(first, first + BATCH)]

    batches = [
        cached("coverage", {"design": name, "first": first}, lambda first=first: batch(first))
        for first in range(0, studies, BATCH)
    ]
    return pd.DataFrame([study for one in batches for study in one]).astype(float)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=500)
    parser.add_argument("--designs", nargs="*", default=list(COVERAGE), choices=COVERAGE)
    options = parser.parse_args()
    warnings.simplefilter("ignore", ll.LateliftWarning)
    shares = ["horizon", "group", "band", "eventual", "rate", "delay", "person", "forecast"]
    rows = []
    for name in options.designs:
        found = measure(name, options.studies)
        percent = [f"{100 * found[column].mean():.1f}" for column in shares]
        width = f"{found['width'].median():.2f}" if name != "no plateau" else None
        rows.append(
            [name, *percent, f"{found['in'].mean():.0%}", width, f"{found['mature'].mean():.1%}"]
        )
    header = ["design", "by horizon", "by group", "band", "eventual", "eventual rate", "delay"]
    table = markdown_table(
        [*header, "per person", "forecast", "responses in", "width", "mature"], rows
    )
    if options.designs == list(COVERAGE) and options.studies >= 500:
        publish("benchmarks.md", "coverage", table)
    else:
        print(table)


if __name__ == "__main__":
    main()
