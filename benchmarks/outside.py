"""Per-person effects where the truth lies outside the model: python -m benchmarks.outside

Every design is drawn at random. Develop with --first 1000 or more; the page reports draws from 0.
"""

import argparse
import warnings
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit, ndtr

import latelift as ll
from benchmarks import cui, hard, peers
from benchmarks.cui import FEATURES, ROWS, TEST_ROWS
from benchmarks.harness import cached, markdown_table, publish

KINDS = (
    "few treated",
    "a few whole steps",
    "heavy censoring",
    "everyone responds",
    "crossing hazards",
    "two speeds",
    "no heterogeneity",
    "no effect",
    "ridges and bumps",
)
TERMS = (
    lambda a, b: a,
    lambda a, b: 2.0 * (a > 0.3) - 0.8,
    lambda a, b: 1.4 * np.sin(1.5 * a),
    lambda a, b: 1.6 * np.abs(a) - 1.3,
    lambda a, b: 2.0 * (a > 0) * np.tanh(b),
)
# Surfaces that are neither sums nor products of simple shapes.
RIDGES = (
    lambda a, b: 2.7 * expit(2 * (a + b)) - 1.3,
    lambda a, b: 3.4 * np.exp(-((a - 0.5) ** 2) - b**2) - 1,
    lambda a, b: 1.2 * np.maximum(a, b) - 0.7,
    lambda a, b: 1.6 * np.sin(a * b / 1.2),
)


def surface(rng, shapes=TERMS):
    """A random function of the features, whose spread is about 1."""
    count = rng.integers(1, 4)
    kinds, sizes = rng.integers(len(shapes), size=count), rng.normal(size=count)
    pairs = [rng.permutation(len(FEATURES))[:2] for _ in kinds]
    terms = list(zip(sizes / np.linalg.norm(sizes), kinds, pairs, strict=True))
    return lambda X: sum(size * shapes[kind](*X[:, pair].T) for size, kind, pair in terms)


@dataclass(frozen=True)
class Design:
    kind: str
    draw: int

    def rng(self, purpose):
        return np.random.default_rng([KINDS.index(self.kind), self.draw, purpose])

    def responded(self, X, arm, time):
        """The true chance of a response by each row's `time`."""
        rng = self.rng(0)
        shapes = RIDGES if self.kind == "ridges and bumps" else TERMS
        level, pace, gain, hurry, form = (surface(rng, shapes)(X) for _ in range(5))
        size, shift, shape = rng.uniform(0.2, 0.6), rng.uniform(-0.4, 0.4), rng.uniform(0.7, 2.5)
        cured = self.kind != "everyone responds" and rng.random() < 0.5
        moved = arm * (self.kind not in ("no heterogeneity", "no effect"))
        rate = expit(0.3 + 0.6 * level + 2 * moved * size * gain) if cured else 1.0
        scaled = time / np.exp(0.5 * pace + moved * (shift + size * hurry))
        if self.kind == "a few whole steps":
            return rate * stats.poisson.cdf(np.floor(time), 2.5 * time / np.maximum(scaled, 1e-12))
        if self.kind == "two speeds":
            quick = expit(form + 2 * moved * size * gain)
            return rate * (
                quick * -np.expm1(-12 * scaled) + (1 - quick) * ndtr(2 * np.log(scaled / 2))
            )
        crossing = moved * (0.6 + 0.3 * gain) * (self.kind == "crossing hazards")
        share = rate * stats.gamma.cdf(scaled * (k := shape * np.exp(0.3 * form + 2 * crossing)), k)
        if self.kind == "no heterogeneity":
            return 0.9 * share + 0.1 * arm * -np.expm1(-time)
        return share

    def study(self):
        rng, steps = self.rng(1), self.kind == "a few whole steps"
        X = rng.normal(size=(ROWS + TEST_ROWS, len(FEATURES)))
        odds = -3.0 if self.kind == "few treated" else rng.uniform(0, 0.6) * surface(rng)(X)
        arm, chance = (rng.random(len(X)) < expit(odds)).astype(int), rng.random(len(X))
        delay = hard.inverted(partial(self.responded, X, arm), chance, latest_log=7.0)
        typical = np.median(delay[np.isfinite(delay)])
        heavy = self.kind == "heavy censoring"
        stay = np.exp(0.5 * surface(rng)(X) - 0.5 * arm) if heavy else rng.uniform(2, 5)
        watched = np.minimum(rng.exponential(typical * stay, len(X)), 8 * typical)
        if steps:
            delay, watched, typical = np.floor(delay), np.floor(watched), np.floor(typical)
        table = pd.DataFrame(X, columns=FEATURES).assign(
            arm=arm, duration=np.minimum(delay, watched), event=delay <= watched
        )
        control, treated = (self.responded(X[ROWS:], a, typical + 1e-9) for a in (0, 1))
        return hard.timed_study(table[:ROWS], table[FEATURES][ROWS:], typical, treated - control)


def ours(design):
    cohort, _, new, horizon, truth = design.study()
    measure = "amount" if isinstance(design, hard.Total) else None
    asked = {"horizon": horizon, "measure": measure}
    analysis = ll.analyze(cohort, n_jobs=1)
    lower, upper = analysis.model.effect_interval(new, **asked)
    return {
        "auto": peers.rmse(analysis.model.effect(new, **asked), truth),
        "constant": peers.rmse(analysis.ate(horizon, measure=measure)["estimate"][0], truth),
        "covered": np.mean((lower <= truth) & (truth <= upper)),
    }


def grf(design):
    """Its answer rests on the data alone, and so is kept when the code changes."""
    _, table, new, horizon, truth = design.study()

    def error():
        answer = peers.answer("grf", table, new, 1, horizon or 0.0)
        return peers.rmse(answer.get("by_horizon") or answer["effect"], truth)

    key = {"table": pd.util.hash_pandas_object(table).sum(), "horizon": horizon}
    return cached("grf", key, error, digest=peers.GRF_DIGEST)


def measured(family, design):
    key = {"kind": design.kind, "draw": design.draw}
    found = cached("outside", key | {"family": family}, partial(ours, design))
    return key | found | {"grf": grf(design)}


def summary(name, found):
    """Errors over grf's are geometric means. A constant can be exact by luck, so its are pooled."""
    over_grf = found["auto"] / found["grf"]
    over_constant = found["auto"].sum() / found["constant"].sum()
    return [name, stats.gmean(over_grf), over_constant, f"{found['covered'].mean():.0%}"]


# For each table: its designs, their kinds, and the number of draws of each kind.
FAMILIES = {
    "cui": (cui.Design, cui.KINDS, 5),
    "hard": (hard.Response, hard.RESPONSE_KINDS, 4),
    "outside": (Design, KINDS, 6),
    "hard, known at once": (hard.Known, hard.KNOWN_KINDS, 3),
    "hard, totals": (hard.Total, hard.TOTAL_KINDS, 3),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="the first of the draws")
    first = parser.parse_args().first
    warnings.simplefilter("ignore", ll.LateliftWarning)
    for name, (design, kinds, n_draws) in FAMILIES.items():
        designs = [design(kind, first + k) for kind in kinds for k in range(n_draws)]
        found = pd.DataFrame(measured(name, each) for each in designs)
        rows = [summary(*kind) for kind in [*found.groupby("kind", sort=False), ("all", found)]]
        table = markdown_table(
            ["design", "over grf", "over a constant", "coverage"], rows, digits=2
        )
        print(table) if first else publish("benchmarks.md", name, table)


if __name__ == "__main__":
    main()
