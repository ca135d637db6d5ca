"""How often the 95% intervals hold the truth: python -m benchmarks.coverage [--learner auto]"""

import argparse
import warnings
from functools import cache, partial

import numpy as np
import pandas as pd

import latelift as ll
from benchmarks.designs import COVERAGE
from benchmarks.harness import PAGE, in_batches, markdown_table, publish
from benchmarks.timing import TIMING, Timing

DESIGNS = COVERAGE | TIMING
CURVE = np.array([0.5, 1.0, 1.5])
COST = 0.03


@cache
def truth_of(name: str) -> dict:
    design = DESIGNS[name]
    X, truth = design.population(), design.truth
    by_horizon = truth.effect(X, horizon=design.horizon)
    return {
        "horizon": by_horizon.mean(),
        "group": pd.Series(by_horizon).groupby(X[design.by]).mean().to_dict(),
        "band": np.array([truth.effect(X, horizon=time).mean() for time in CURVE]),
        "eventual": truth.effect(X).mean(),
        "rate": np.array([truth.response_rate(X, arm=arm).mean() for arm in (0, 1)]),
        "delay": truth.delay_ate(X),
        "people": X.iloc[:20_000],
        "net": by_horizon[:20_000] - COST,
    }


def holds(table: pd.DataFrame, truth, prefix: str = "") -> float:
    """The share of the intervals given that hold the truth."""
    lower, upper = table[f"{prefix}lower"].to_numpy(), table[f"{prefix}upper"].to_numpy()
    held = ((lower <= truth + 1e-9) & (truth - 1e-9 <= upper))[~np.isnan(lower)]
    return held.mean() if len(held) else np.nan


def one_study(name: str, seed: int, learner: str = "additive") -> dict:
    """Whether each interval of one simulated study holds its truth."""
    design, truth = DESIGNS[name], truth_of(name)
    study = design.draw(seed)
    if not study.frame["event"].any():
        return {}
    analysis = ll.analyze(study.cohort, learner=learner, n_jobs=1)
    effects, rates = analysis.ate(design.horizon), analysis.rates(design.horizon)
    groups = analysis.ate(design.horizon, by=design.by)
    policy = ll.learn_policy(analysis, cost=COST, horizon=design.horizon, depth=1)
    gain = np.mean(policy.predict(truth["people"]) * truth["net"])
    found = {
        "horizon": holds(effects, truth["horizon"]),
        "group": holds(groups, groups[design.by].map(truth["group"]).to_numpy()),
        "gain": holds(policy.values[:1], gain, "gain_"),
        "width": effects["upper"][0] - effects["lower"][0],
        "impossible": possible(rates, 0) + possible(effects, -1) + possible(groups, -1) < 3,
    }
    return found if isinstance(design, Timing) else found | further(design, analysis, truth)


def followed(design, study) -> np.ndarray:
    dated = isinstance(design, Timing)
    return (design.cutoff - study.frame["day"] if dated else study.frame["duration"]).to_numpy()


def possible(table: pd.DataFrame, least: float) -> bool:
    known = table[["lower", "estimate", "upper"]].dropna()
    return bool((np.diff(known, prepend=least, append=1) >= -1e-12).all())


def further(design, analysis: ll.Analysis, truth: dict) -> dict:
    """The intervals whose truth only the smooth designs define."""
    delay = analysis.delay_ate()
    return {
        "band": holds(analysis.curve(CURVE), truth["band"], "band_") == 1,
        # A delay that is cut off at the supported horizon is another quantity.
        "delay": holds(delay, truth["delay"]) if np.isinf(delay["horizon"][0]) else np.nan,
    }


def percent(values: pd.Series) -> str:
    return f"{100 * values.mean():.1f}" if values.count() >= 20 else ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=400)
    parser.add_argument("--learner", default="additive", choices=["additive", "auto"])
    parser.add_argument("--designs", nargs="*", default=list(DESIGNS), choices=DESIGNS)
    options = parser.parse_args()
    warnings.simplefilter("ignore", ll.LateliftWarning)
    averages = []
    for name in options.designs:
        study = partial(one_study, name, learner=options.learner)
        key = {"design": name, "learner": options.learner}
        found = in_batches("coverage", key, study, options.studies)
        assert not found["impossible"].any(), f"{name}: a limit lies outside what is possible"
        intervals = found.reindex(columns=["horizon", "group", "gain", "band", "delay"])
        held = [percent(intervals[column]) for column in intervals]
        averages.append([name, *held, f"{100 * found['width'].median():.1f}"])

    header = ["design", "by horizon", "by group", "policy's gain", "band", "delay", "width"]
    table = markdown_table(header, averages)
    if options.learner == "auto" and options.designs == list(DESIGNS):
        publish(PAGE, "coverage", table)
    else:
        print(table)


if __name__ == "__main__":
    main()
