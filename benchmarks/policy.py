"""Learned policies against the best one, and the heterogeneity test where there is none.

python -m benchmarks.policy [gain] [level]
"""

import sys
import warnings
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit

import latelift as ll
from benchmarks.harness import cached, markdown_table, mean_sd, publish
from latelift.simulate.study import ArmTruth, Study, Truth, observe

PAGE = "decisions.md"
GAIN_ROWS, GAIN_SEEDS = 50_000, range(10)
LEVEL_ROWS, LEVEL_SEEDS = 2_000, range(1_000, 1_400)
FRESH_ROWS = 100_000  # on which true values are worked out
CAMPAIGN = {"value": 40.0, "cost": {"coupon": 3.0, "reminder": 0.2}}


def baseline(X: pd.DataFrame) -> np.ndarray:
    return 0.2 + 0.35 * expit(1.5 * X["x1"] - X["x3"]).to_numpy()


def flat(X: pd.DataFrame) -> np.ndarray:
    return np.full(len(X), 0.35)


EFFECTS = {
    "region": lambda X: np.where((X["x1"] > -0.3) & (X["x2"] < 0.5), 0.15, -0.05),
    "slope": lambda X: 0.03 + 0.15 * np.tanh(0.8 * X["x1"] + 0.5 * X["x2"]).to_numpy(),
}
NULLS = {
    "no effect; features are noise": (flat, 0.0, False),
    "constant effect; features predict": (baseline, 0.1, False),
    "the same, with confounding": (baseline, 0.1, True),
}


def two_arms(n: int, seed: int, rate: Any, effect: Any, confounded: bool) -> Study:
    """Ten features. The treatment also cuts delays by a third, and follow-up is 0 to 60 days."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 9)), columns=[f"x{j}" for j in range(1, 10)])
    X["kind"] = rng.choice(list("abcde"), n)
    delay = stats.weibull_min(1.3)
    arms = {
        0: ArmTruth(rate, lambda x: np.full(len(x), 12.0), delay),
        1: ArmTruth(lambda x: rate(x) + effect(x), lambda x: np.full(len(x), 8.0), delay),
    }
    treated = rng.random(n) < expit(confounded * (0.7 * X["x1"] - 0.5 * X["x3"]))
    return observe(X, Truth(arms, 1.0), treated.to_numpy(int), rng.uniform(0, 60, n), rng)


def draw(design: str, n: int, seed: int) -> Study:
    if design == "campaign":
        return ll.simulate.campaign(n, random_state=seed)
    return two_arms(n, seed, baseline, EFFECTS[design], confounded=True)


def judged(analysis: ll.Analysis, fresh: Study, **options: Any) -> dict[str, Any]:
    """A policy's true gain over nobody, the best gain, and whether its intervals hold the truth."""
    policy, X = ll.learn_policy(analysis, **options), fresh.X
    costs, value = policy.options["cost"], policy.options["value"]
    net = np.column_stack(
        [value * fresh.truth.response_rate(X, arm=arm) - cost for arm, cost in costs.items()]
    )
    gains = net - net[:, :1]
    chosen = pd.Index(list(costs)).get_indexer(policy.predict(X))
    gain, row = gains[np.arange(len(X)), chosen].mean(), policy.values.iloc[0]
    best = np.sort(gains.max(axis=1))[::-1][: round(options.get("share", 1) * len(X))]
    return {
        "gain": gain,
        "best": best.sum() / len(X),
        "value_covered": row["lower"] <= gain + net[:, 0].mean() <= row["upper"],
        "gain_covered": row["gain_lower"] - 1e-12 <= gain <= row["gain_upper"] + 1e-12,
        "estimate": row["gain"],
    }


def gain_run(design: str, seed: int) -> dict[str, Any]:
    analysis = ll.analyze(draw(design, GAIN_ROWS, seed).cohort, n_jobs=1)
    fresh = draw(design, FRESH_ROWS, 10_000 + seed)
    asked = {design: CAMPAIGN if design == "campaign" else {"cost": 0.03}}
    if design == "campaign":
        asked["campaign, share=0.2"] = CAMPAIGN | {"share": 0.2}
    return {
        f"{name}|{depth}": judged(analysis, fresh, depth=depth, **options)
        for name, options in asked.items()
        for depth in ((2, 3, None) if design == "slope" else (2, None))
    }


def level_run(null: str, seed: int) -> dict[str, Any]:
    """The policy is asked for at a cost equal to the effect, where every rule is pure chance."""
    rate, effect, confounded = NULLS[null]
    study = two_arms(LEVEL_ROWS, seed, rate, lambda X: effect, confounded)
    fresh = two_arms(LEVEL_ROWS * 5, 10_000 + seed, rate, lambda X: effect, confounded)
    analysis = ll.analyze(study.cohort, delay="weibull", n_jobs=1)
    own, given = (ll.evaluate(analysis, scores=scores) for scores in (None, "x1"))
    return {
        "own": own.heterogeneity["p_value"][0],
        "given": given.heterogeneity["p_value"][0],
        "area": own.summary["p_value"][0],
        "policy": judged(analysis, fresh, cost=effect),
        "model": judged(analysis, fresh, cost=effect, depth=None),
    }


def gain() -> None:
    rows = []
    for design in (*EFFECTS, "campaign"):
        runs = [
            cached("policy-gain", {"design": design, "seed": seed}, partial(gain_run, design, seed))
            for seed in GAIN_SEEDS
        ]
        for case in runs[0]:
            found = pd.DataFrame([run[case] for run in runs])
            shares = found["gain"] / found["best"]
            covered = [f"{found[c].sum()}/{len(found)}" for c in ("value_covered", "gain_covered")]
            rows.append([*case.split("|"), mean_sd(shares, 2), f"{shares.min():.2f}", *covered])
    header = ["design", "depth", "share of best gain", "worst", "value covered", "gain covered"]
    publish(PAGE, "gain", markdown_table(header, rows))


def level() -> None:
    rows = []
    for null in NULLS:
        runs = pd.json_normalize(
            [
                cached("policy-level", {"null": null, "seed": seed}, partial(level_run, null, seed))
                for seed in LEVEL_SEEDS
            ]
        )
        rejected = (runs[["own", "given", "area"]] < 0.05).mean()
        covered = runs[["policy.value_covered", "policy.gain_covered", "model.gain_covered"]].mean()
        rows.append([null, *rejected, *covered])
    tests = ["test rejects", "with `scores`", "Qini interval misses 0"]
    publish(
        PAGE,
        "level",
        markdown_table(
            ["design", *tests, "value covered", "gain covered", "with `depth=None`"], rows
        ),
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", ll.LateliftWarning)
    for name in sys.argv[1:] or ["gain", "level"]:
        {"gain": gain, "level": level}[name]()
