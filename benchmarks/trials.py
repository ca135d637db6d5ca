"""Competing events, compliers, the treated and subgroups: python -m benchmarks.trials"""

import warnings
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import pandas as pd
from scipy.special import expit

import latelift as ll
from benchmarks.harness import PAGE, in_batches, markdown_table, publish

HORIZON = 2.0
STUDIES = 400
ROLES = {"treatment": "arm", "duration": "time", "event": "status", "features": ["x", "old"]}
CODES = {"event_value": "relapse", "competing_value": "death"}


@dataclass(frozen=True)
class Trial:
    """Relapse and death have constant hazards, and so does dropout, which follows x.

    A share `complying` take the treatment only if assigned, a tenth of the rest always, and the
    others never. Compliers are sicker. `site` changes nothing.
    """

    n: int = 1_500
    complying: float = 1.0
    confounding: float = 0.0

    def people(self, n, rng):
        X = pd.DataFrame({"x": rng.normal(size=n), "old": rng.random(n) < 0.4})
        complier = rng.random(n) < self.complying
        return X.assign(
            site=rng.integers(0, 4, n),
            complier=complier,
            always=~complier & (rng.random(n) < 0.1),
            arm=(rng.random(n) < expit(self.confounding * (X["x"] - 0.5))).astype(int),
        )

    @staticmethod
    def hazards(X, took):
        relapse = 0.15 * np.exp(0.5 * X["x"] + 0.3 * X["complier"] - took * (0.5 + 0.3 * X["x"]))
        return relapse, 0.12 * np.exp(0.9 * X["old"] + 0.3 * X["x"] + 0.3 * took)

    def draw(self, seed):
        rng = np.random.default_rng(seed)
        X = self.people(self.n, rng)
        took = X["always"] | (X["complier"] & (X["arm"] == 1))
        rates = [*self.hazards(X, took), 0.15 * np.exp(0.4 * X["x"])]
        times = np.array([*rng.exponential(1 / np.array(rates)), rng.uniform(2, 6, self.n)])
        status = np.array(["relapse", "death", "censored", "censored"])[times.argmin(axis=0)]
        return X.assign(took=took, time=times.min(axis=0), status=status)

    def cohort(self, frame):
        received = {"received": "took"} if self.complying < 1 else {}
        return ll.Cohort.from_frame(frame, **ROLES, **CODES, **received, keep=["site"])

    def incidences(self, X, took, horizon=HORIZON):
        hazards = np.array(self.hazards(X, took))
        return hazards / hazards.sum(axis=0) * -np.expm1(-horizon * hazards.sum(axis=0))


@cache
def truth_of(trial):
    X = trial.people(1_000_000, np.random.default_rng(2**31))
    effects = (trial.incidences(X, 1) - trial.incidences(X, 0)) * X["complier"].to_numpy()
    return {
        "all": effects[0].mean(),
        "competing": effects[1].mean(),
        "treated": effects[0][X["arm"] == 1].mean(),
        "compliers": effects[0][X["complier"]].mean(),
    }


DESIGNS = {
    "confounded": Trial(confounding=0.8),
    "60% comply": Trial(complying=0.6),
    "10% comply": Trial(complying=0.1),
}


def one_study(name, seed):
    trial, truth = DESIGNS[name], truth_of(DESIGNS[name])
    analysis = ll.analyze(trial.cohort(trial.draw(seed)), n_jobs=1)
    asked = ["all", "treated", *["compliers"] * (trial.complying < 1)]
    rows = {name: analysis.ate(HORIZON, population=name).iloc[0] for name in asked}
    found = {name: row["lower"] <= truth[name] <= row["upper"] for name, row in rows.items()}
    low, high = rows["all"][["competing_lower", "competing_upper"]]
    p_value = analysis.subgroups("site", HORIZON)["p_interaction"][0]
    return found | {"competing": low <= truth["competing"] <= high, "interaction": p_value < 0.05}


def main():
    warnings.simplefilter("ignore", ll.LateliftWarning)
    names, rows = ["all", "competing", "treated", "compliers", "interaction"], []
    for name in DESIGNS:
        found = in_batches("trials", {"design": name}, partial(one_study, name), STUDIES)
        rows.append([name, *(100 * found[c].mean() if c in found else None for c in names)])
    header = ["design", "relapse", "death", "the treated", "compliers", "false interactions"]
    publish(PAGE, "trials", markdown_table(header, rows, digits=1))


if __name__ == "__main__":
    main()
