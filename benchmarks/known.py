"""Outcomes known at once: python -m benchmarks.known [--data FOLDER] [coverage] [accuracy]"""

import argparse
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import latelift as ll
from benchmarks import peers
from benchmarks.harness import cached, in_batches, markdown_table


@dataclass(frozen=True)
class Design:
    """`mean(X, arm)` is the outcome's, and `noise(rng, mean)` draws it. Arms are confounded."""

    mean: Callable
    noise: Callable
    n_features: int = 3
    treated: float = 0.0

    def features(self, n, rng):
        return pd.DataFrame(rng.normal(size=(n, self.n_features))).add_prefix("x")

    def effect(self, X):
        return np.asarray(self.mean(X, 1) - self.mean(X, 0))

    def draw(self, n, seed):
        rng = np.random.default_rng(seed)
        X = self.features(n, rng)
        arm = (rng.random(n) < expit(self.treated + 0.5 * X["x0"] - 0.3 * X["x1"])).astype(int)
        return X.assign(arm=arm, outcome=self.noise(rng, np.asarray(self.mean(X, arm))))


def normal(rng, mean):
    return mean + rng.normal(size=len(mean))


def flag(rng, mean):
    return (rng.random(len(mean)) < mean).astype(float)


def log_normal(rng, mean):
    return mean * rng.lognormal(-0.72, 1.2, len(mean))


def spending(rng, mean):
    return (rng.random(len(mean)) < 0.1) * 10 * mean * rng.lognormal(-0.5, 1, len(mean))


def growth(X, arm):
    return np.exp(0.4 * X["x0"] + 0.2 * np.sin(2 * X["x1"]) + arm * (0.2 + 0.1 * X["x2"]))


def chance(level):
    return lambda X, arm: expit(level + 0.7 * X["x0"] - 0.3 * X["x1"] ** 2 + 0.4 * arm)


COVERAGE = {
    "0/1": Design(chance(0.0), flag),
    "0/1, 3% ones": Design(chance(-3.6), flag),
    "log-normal": Design(growth, log_normal),
    "nine zeros in ten, the rest log-normal": Design(growth, spending),
    "log-normal, a fifth treated": Design(growth, log_normal, treated=-1.5),
}
ACCURACY = {
    "smooth": Design(
        lambda X, arm: X["x0"] + np.sin(X["x1"]) + arm * (expit(2 * X["x2"]) + 0.15 * X["x3"] ** 2),
        normal,
        10,
    ),
    "thresholds": Design(
        lambda X, arm: (
            (X["x0"] > 0.3) + arm * (1.0 * ((X["x1"] > -0.5) & (X["x2"] > 0)) - 0.5 * (X["x3"] > 1))
        ),
        normal,
        10,
    ),
    "interactions": Design(
        lambda X, arm: 0.5 * X["x0"] * X["x1"] + arm * (0.3 + 0.6 * X["x2"] * np.tanh(X["x3"])),
        normal,
        10,
    ),
}


def cohort_of(frame):
    return ll.Cohort.from_frame(frame, treatment="arm", outcome="outcome", features=["x*"])


@cache
def true_effect(name):
    design = COVERAGE[name]
    return design.effect(design.features(2_000_000, np.random.default_rng(2**31))).mean()


def one_study(name, seed):
    design = COVERAGE[name]
    truth = true_effect(name)
    (row,) = ll.analyze(cohort_of(design.draw(2_000, seed)), n_jobs=1).ate().itertuples()
    return {
        "held": row.lower <= truth <= row.upper,
        "error": row.estimate - truth,
        "se": row.std_error,
    }


def coverage(studies):
    rows = []
    for name in COVERAGE:
        found = in_batches("known-coverage", {"design": name}, partial(one_study, name), studies)
        ratio = np.sqrt((found["se"] ** 2).mean() / (found["error"] ** 2).mean())
        rows.append([name, len(found), f"{100 * found['held'].mean():.1f}", f"{ratio:.2f}"])
    header = ["outcome", "studies", "coverage", "standard error over the true one"]
    print(markdown_table(header, rows))


def one_race(name, seed, method):
    design = ACCURACY[name]
    test = design.features(2_000, np.random.default_rng(1_000 + seed))
    answer = peers.answer(method, design.draw(5_000, seed), test, threads=1)
    truth = design.effect(test)
    held = (
        np.mean((answer["lower"] <= truth) & (truth <= answer["upper"])) if "lower" in answer else 0
    )
    return {
        "error": peers.rmse(answer["effect"], truth),
        "seconds": answer["seconds"],
        "held": held,
    }


def accuracy(seeds):
    rows, methods = [], ["latelift analyze auto", "grf", "econml"]
    for name in ACCURACY:
        keys = [[{"name": name, "seed": s, "method": m} for s in range(seeds)] for m in methods]
        ours, grf, econml = (
            pd.DataFrame(
                cached("known-accuracy", key, partial(one_race, **key)) for key in runs
            ).mean()
            for runs in keys
        )
        errors = [each["error"] for each in (ours, grf, econml)]
        seconds = [f"{each['seconds']:.1f}" for each in (ours, grf, econml)]
        rows.append([name, *errors, f"{ours['held']:.0%}", *seconds])
    header = ["design", "`auto`", "grf", "EconML", "per-person coverage"]
    header += ["`analyze`, s", "grf, s", "EconML, s"]
    print(markdown_table(header, rows))


def hillstrom(folder):
    features = ["recency", "history", "mens", "womens", "zip_code", "newbie", "channel"]
    roles = {"treatment": "segment", "control": "No E-Mail", "features": features}
    rows = []
    for outcome in ("visit", "spend"):
        cohort = ll.Cohort.read(folder / "hillstrom.csv.gz", outcome=outcome, **roles)
        raw = cohort.delay_blind()["estimate"]
        for row, seen in zip(ll.analyze(cohort).ate().itertuples(), raw, strict=True):
            rows.append(
                [outcome, row.arm, seen, row.estimate, f"{row.lower:.4f} to {row.upper:.4f}"]
            )
    header = ["outcome", "arm", "raw difference", "`ate`", "interval"]
    print(markdown_table(header, rows, digits=4))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help="coverage, accuracy or both")
    parser.add_argument("--data", type=Path, help="a folder with hillstrom.csv.gz")
    options = parser.parse_args()
    warnings.simplefilter("ignore", ll.LateliftWarning)
    if options.data:
        hillstrom(options.data)
    if "coverage" in options.tables:
        coverage(400)
    if "accuracy" in options.tables:
        accuracy(10)


if __name__ == "__main__":
    main()
