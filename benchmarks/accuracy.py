"""Errors against the truth, on TOY and on harder designs: python -m benchmarks.accuracy"""

import argparse
import warnings

import numpy as np
import pandas as pd

import latelift as ll
from benchmarks import peers
from benchmarks.designs import ACCURACY
from benchmarks.harness import cached, markdown_table, publish

TEST_ROWS = 3_000
HORIZONS = (0.75, 2.0)
LEARNERS = ("additive", "boosted", "auto")


def split(design: str, seed: int):
    study = (
        ll.simulate.toy(23_000, random_state=seed)
        if design == "TOY"
        else ACCURACY[design].draw(seed)
    )
    return study.split(TEST_ROWS)


def ours(design: str, learner: str, seed: int) -> dict:
    def compute() -> dict:
        train, test = split(design, seed)
        model, X, truth = ll.DelayedUplift(learner, n_jobs=1).fit(train.cohort), test.X, test.truth
        eventual, (lower, upper) = truth.effect(X), model.effect_interval(X)
        return {
            "constant": eventual.std(),
            "eventual": peers.rmse(model.effect(X), eventual),
            **{
                str(t): peers.rmse(model.effect(X, horizon=t), truth.effect(X, horizon=t))
                for t in HORIZONS
            },
            "delay": peers.rmse(model.delay_effect(X), truth.delay_effect(X)),
            "mean": abs(model.effect(X).mean() - eventual.mean()),
            "covered": np.mean((lower <= eventual) & (eventual <= upper)),
            "width": np.mean(upper - lower),
        }

    return cached("accuracy", {"design": design, "method": learner, "seed": seed}, compute)


def peer(design: str, method: str, horizon: float = 2.0) -> float:
    key = {"design": design, "method": method, "horizon": horizon}
    answer = cached("accuracy", key, lambda: peers.run(method, *split(design, 0), horizon))
    return answer["by_horizon" if method == "grf" else "eventual"]


def averaged(design: str, learner: str, seeds: int) -> pd.Series:
    return pd.DataFrame([ours(design, learner, seed) for seed in range(seeds)]).mean()


def toy() -> str:
    found = {learner: averaged("TOY", learner, 10) for learner in ("additive", "auto")}
    columns = ["eventual", "2.0", "delay", "mean", "covered"]
    rows = [[f"`{learner}`", *errors[columns]] for learner, errors in found.items()]
    header = ["learner", "eventual effect", "effect by t = 2", "delay effect", "error of the mean"]
    return markdown_table(
        [*header, "per-person coverage"],
        [["a constant", found["auto"]["constant"], *[None] * 4], *rows],
    )


def members() -> str:
    rows = []
    for design in ACCURACY:
        found = [averaged(design, learner, 3) for learner in LEARNERS]
        covered = " / ".join(f"{errors['covered']:.0%}" for errors in found)
        rows.append(
            [design, found[0]["constant"], *(errors["eventual"] for errors in found), covered]
        )
    return markdown_table(
        ["design", "a constant", *(f"`{name}`" for name in LEARNERS), "per-person coverage"], rows
    )


def against_peers() -> str:
    rows = []
    for design in ACCURACY:
        auto = ours(design, "auto", 0)
        blind = [peer(design, method) for method in ("econml", "lightgbm")]
        timed = [error for t in HORIZONS for error in (auto[str(t)], peer(design, "grf", t))]
        rows.append([design, auto["eventual"], *blind, *timed])
    timed = [f"t = {t:g}: {name}" for t in HORIZONS for name in ("`auto`", "grf")]
    return markdown_table(["design", "eventual: `auto`", "EconML", "T-learner", *timed], rows)


TABLES = {"toy": toy, "members": members, "peers": against_peers}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help=f"any of {', '.join(TABLES)}; by default all")
    warnings.simplefilter("ignore", ll.LateliftWarning)
    for name in parser.parse_args().tables or TABLES:
        publish("benchmarks.md", name, TABLES[name]())
