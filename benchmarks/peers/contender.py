"""One Python method in a process of its own: python contender.py FOLDER THREADS HORIZON METHOD

The clock starts once the table is in memory and the libraries are imported. This file runs in
EconML's environment too, so it imports nothing from the benchmarks.
"""

import json
import sys
import time
import warnings
from importlib import import_module, metadata
from pathlib import Path

import numpy as np
import pandas as pd


def latelift(train, test, threads, horizon, work, learner):
    import latelift as ll

    if "outcome" in train:
        cohort = ll.Cohort.from_frame(
            train, treatment="arm", outcome="outcome", features=list(test)
        )
        analysis = ll.analyze(cohort, learner=learner, n_jobs=threads)
        analysis.ate()
        return analysis.model.predict_frame(test).to_dict("list")
    roles = {"treatment": "arm", "duration": "duration", "event": "event"}
    cohort = ll.Cohort.from_frame(train, features=list(test.columns), **roles)
    if work == "analyze":
        analysis = ll.analyze(cohort, learner=learner, n_jobs=threads)
        analysis.curve(), analysis.ate([horizon, None]), analysis.delay_ate()
        model = analysis.model
    else:
        model = ll.DelayedUplift(learner, n_jobs=threads).fit(cohort)
    return {"eventual": model.effect(test), "by_horizon": model.effect(test, horizon=horizon)}


def t_learner(train, test, threads, horizon):
    from lightgbm import LGBMClassifier

    arms = [train[train["arm"] == arm] for arm in (0, 1)]
    models = [
        LGBMClassifier(n_jobs=threads, verbose=-1).fit(a[test.columns], a["event"]) for a in arms
    ]
    return {"eventual": models[1].predict_proba(test)[:, 1] - models[0].predict_proba(test)[:, 1]}


def econml(train, test, threads, horizon):
    from econml.dml import CausalForestDML
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    forest = CausalForestDML(
        model_y=HistGradientBoostingRegressor(),
        model_t=HistGradientBoostingClassifier(),
        discrete_treatment=True,
        n_jobs=threads,
        random_state=0,
    )
    outcome, name = ("outcome", "effect") if "outcome" in train else ("event", "eventual")
    forest.fit(train[outcome].astype(float), train["arm"], X=train[test.columns])
    return {name: forest.effect(test)}


METHODS = {
    "latelift": (latelift, ["latelift.analysis", "lightgbm"]),
    "lightgbm": (t_learner, ["lightgbm"]),
    "econml": (econml, ["econml.dml"]),
}


def read(folder, table):
    """Column by column, so that reading never holds the table twice."""
    about = json.loads((folder / f"{table}.json").read_text())
    columns = {name: np.load(folder / f"{table}-{j}.npy") for j, name in enumerate(about)}
    for name, levels in about.items():
        if levels:
            columns[name] = pd.Categorical.from_codes(columns[name], levels)
    return pd.DataFrame(columns, copy=False)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    folder, threads, horizon = Path(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])
    package, *options = sys.argv[4].split()
    method, modules = METHODS[package]
    for module in modules + ["jax", "optax"] * ("cfr-df" in options):
        import_module(module)
    train, test = read(folder, "train"), read(folder, "test")
    began = time.perf_counter()
    answer = method(train, test, threads, horizon, *options)
    answer |= {"seconds": time.perf_counter() - began, "version": metadata.version(package)}
    (folder / "answer.json").write_text(json.dumps(answer, default=np.ndarray.tolist))
