"""Save one small file of every kind in today's format: python tests/compatibility/save_format.py

Run it once for each new format. Files of a released format are never written again.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import latelift as ll
from latelift.storage.archive import FORMAT

ROLES = {"features": ["x", "z", "plan"], "duration": "days", "event": "done"}


def table(n):
    rng = np.random.default_rng(0)
    x, z, dose = rng.integers(-4, 5, n) / 2, rng.integers(-3, 4, n) / 2, rng.integers(0, 3, n)
    plan = rng.choice(["basic", "plus", "größer"], n)
    logit = 0.8 * x * z + dose * (x > 0) + 2.5 * (x * z * (plan == "plus") > 0) - 1
    delay = np.where(
        rng.random(n) < expit(logit), np.floor(rng.exponential(5 / (1 + dose))), np.inf
    )
    watched, arm = rng.integers(0, 40, n), np.array(["control", "low", "high"])[dose]
    columns = {"x": np.where(rng.random(n) < 0.05, np.nan, x), "z": z, "plan": plan, "dose": dose}
    return pd.DataFrame(columns).assign(
        arm=arm, days=np.minimum(delay, watched), done=delay <= watched
    )


def followed(frame, delay, watched):
    """The table's people, with other delays and another length of follow-up."""
    delay = np.floor(delay)
    return frame.assign(days=np.minimum(delay, watched), done=delay <= watched)


def unusual(frame):
    """Models and a policy whose files hold what those of a plain, mature table do not."""
    rng, n = np.random.default_rng(1), len(frame)
    dose, z = frame["dose"], frame["z"]

    def some(chance, delay):
        return np.where(rng.random(n) < chance, delay, np.inf)

    def cohort(table, features=("plan",), **roles):
        return ll.Cohort.from_frame(table, **ROLES | {"features": features}, **roles)

    def fit(table, delay, learner="additive", features=("plan",)):
        model = ll.DelayedUplift(learner, delay=delay)
        return model.fit(cohort(table, features, treatment="arm"))

    rush = np.minimum(some(0.4 + 0.05 * dose, rng.uniform(0, 10, n)), rng.exponential(1_000, n))
    slow = some(0.6 + 0.1 * dose, rng.exponential(80, n))
    heavy = some(0.5 + 0.1 * dose, 3 * np.exp(rng.logistic(0, 1.4, n)))
    quick = rng.random(n) < expit(2 * z)
    speeds = some(0.7, np.where(quick, rng.lognormal(0.5, 0.3, n), rng.lognormal(3, 0.2, n)))
    relapses = ll.analyze(
        cohort(frame, ["x"], treatment="dose", control=1, desirable=False),
        learner="additive",
        delay="weibull",
    )
    at_once = some(0.6, (rng.random(n) > expit(z - 1)) * rng.exponential(9, n))
    paper = ll.CFRDF.paper(rate_penalty=0.01, delay_penalty=0.01, max_steps=50)
    return {
        "trickle": fit(followed(frame, rush, 40), "kernel", features=()),
        "too-early": fit(followed(frame, slow, rng.integers(0, 20, n)), "exponential"),
        "restricted": fit(followed(frame, heavy, 60), "loglogistic"),
        "unconfirmed": fit(followed(frame, speeds, 60), "mixture", "auto", ("z", "plan")),
        "heap": fit(followed(frame, at_once, 60), "weibull", features=("z",)),
        "paper-network": fit(frame.iloc[:1_000], "exponential", paper),
        "undesirable": relapses.model,
        "undesirable-policy": ll.learn_policy(relapses, value=10, cost={0: 0.9}, horizon=14),
    }


def other_kinds(frame):
    """Outcomes known at once, a log of events, a trial, a changing split, and a borrowed tail."""
    rng, n = np.random.default_rng(3), len(frame)
    quick = {"learner": ll.Additive(n_terms=2), "delay": "auto"}
    roles = {"treatment": "arm", "features": ["z", "plan"]}

    def analysis(table, history=None, **more):
        return ll.analyze(ll.Cohort.from_frame(table, **roles, **more), history=history, **quick)

    frame = frame.assign(spend=frame["done"] * rng.lognormal(3 + frame["z"] / 2), key=range(n))
    frame["status"] = np.where(frame["done"], 1, 2 * (rng.random(n) < 0.3))
    frame["took"] = (frame["dose"] > 0) & (rng.random(n) < 0.7)
    day = np.where(frame["dose"] > 0, rng.integers(0, 20, n), rng.integers(0, 14, n))
    frame["sent"] = np.datetime64("2026-01-01") + day.astype("m8[D]")
    orders = frame.sample(2 * n, replace=True, weights=1 + frame["dose"], random_state=0)
    orders["at"] = orders["sent"] + rng.integers(0, 40, 2 * n).astype("m8[D]")
    log = {"id": "key", "start": "sent", "time": "at", "amount": "spend", "cutoff": "2026-02-09"}
    totals = ll.analyze(ll.Cohort.from_events(frame, orders, **roles, **log), **quick)
    timed = {"duration": "days", "event": "done"}
    past = ll.Cohort.from_frame(frame, treatment="arm", **timed)
    early = followed(frame, frame["days"].where(frame["done"], np.inf), frame["days"].clip(0, 3))
    borrowing = analysis(early, past, **timed)
    stakes = {"measure": "amount", "horizon": 14, "cost_per_response": 9, "cost_per_event": 2}
    return {
        "known-flag": analysis(frame, outcome="done").model,
        "known-amount": analysis(frame, outcome="spend").model,
        "totals": totals.model,
        "totals-policy": ll.learn_policy(totals, depth=None, **stakes),
        "trial": analysis(
            frame, duration="days", event="status", competing_value=2, received="took"
        ).model,
        "borrowing": borrowing.model,
        "borrowing-policy": ll.learn_policy(borrowing, depth=None, cost=0.1),
    }


def with_metrics(frame):
    """A model of named metrics, one of which cannot be fitted, and a rule for a ratio."""
    rng, n = np.random.default_rng(4), len(frame)
    people = frame.assign(key=range(n), sent=np.datetime64("2026-01-01"), tickets=rng.poisson(1, n))
    orders = people.sample(2 * n, replace=True, weights=1 + people["dose"], random_state=0)
    orders["at"] = orders["sent"] + rng.integers(0, 40, 2 * n).astype("m8[D]")
    orders["spend"] = rng.lognormal(3 + orders["z"] * orders["dose"] / 4, 0.3)
    metrics = {
        "revenue": ll.Total("spend", cap_quantile=0.99),
        "basket": ll.Ratio("revenue", "count"),
        "stayed": ll.Responded(after=21),
        "tickets": ll.Mean("tickets", desirable=False),
        "later": ll.Count(after=100),
    }
    roles = {"id": "key", "treatment": "arm", "features": ["z"], "cutoff": "2026-02-09"}
    cohort = ll.Cohort.from_events(
        people, orders, start="sent", time="at", metrics=metrics, **roles
    )
    analysis = ll.analyze(cohort, learner=ll.Additive(n_terms=2), delay="weibull")
    return {
        "metrics": analysis.model,
        "ratio-policy": ll.learn_policy(analysis, measure="basket", depth=None),
    }


def answers(saved, rows):
    """Everything that a saved object says about some rows, as columns."""
    if isinstance(saved, ll.Policy):
        return first_answers(saved, rows)
    found = {} if saved.family_ is None else first_answers(saved, rows)
    for measure in saved.measures_[saved.family_ is not None :]:
        try:
            table = saved.predict_frame(rows, arm="high", measure=measure)
        except ll.InputError as refusal:
            table = pd.DataFrame({"refusal": [str(refusal)]})
        found |= table.add_prefix(f"{measure} ").to_dict("list")
    return found


def first_answers(saved, rows):
    if isinstance(saved, ll.Policy):
        return {"arm": saved.predict(rows).tolist(), "gain": saved.values["gain"].tolist()}
    arms = saved.follow_up_["arm"].tolist()
    if arms == ["all doses"]:
        arm, role = 1.5, {"dose": "dose"}
    elif "high" in arms:
        arm, role = "high", {"treatment": "arm"}
    else:
        arm, role = 2, {"treatment": "dose", "control": arms[0]}
    eventual, timed = (saved.predict_frame(rows, arm=arm, horizon=h) for h in (None, 7))
    pending = saved.pending(ll.Cohort.from_frame(rows, **ROLES, **role))
    return eventual.assign(by_day_7=timed["effect"], pending=pending).to_dict("list") | {
        "arms": arms,
        "verdicts": saved.follow_up_["verdict"].tolist(),
        "supported_horizons": saved.follow_up_["supported_horizon"].tolist(),
        "family": [saved.family_.name],
        "n_doubts": [len(saved.doubts_)],
    }


def main():
    folder, frame = Path(__file__).parent / f"format-{FORMAT}", table(6_000)
    folder.mkdir()
    cohort = ll.Cohort.from_frame(frame, treatment="arm", **ROLES)
    small, trees = ll.Additive(n_terms=2), ll.Boosted(0.5, 8, max_rounds=3)
    analysis = ll.analyze(cohort, learner=[small, trees], delay="exponential")
    network = {"rate_layers": (4,), "delay_layers": (3,), "n_networks": 2, "max_steps": 300}
    saved = {
        "additive": ll.DelayedUplift(small, delay="weibull").fit(cohort),
        "boosted": ll.DelayedUplift(trees, delay="lognormal").fit(cohort),
        "stack": analysis.model,
        "cfr-df": ll.DelayedUplift(ll.CFRDF(**network), delay=ll.Kernel(3)).fit(cohort),
        "transformation": ll.DelayedUplift(small, delay=ll.Transformation(3)).fit(cohort),
        "t-df": ll.DelayedUplift(ll.TDF(**network), delay="loglogistic").fit(cohort),
        "doses": ll.DelayedUplift(small).fit(ll.Cohort.from_frame(frame, dose="dose", **ROLES)),
        "tree-policy": ll.learn_policy(analysis, value=10, cost={"low": 0.5, "high": 1.5}),
        "model-policy": ll.learn_policy(analysis, share=0.3, depth=None, discount=0.01),
        **unusual(frame),
        **other_kinds(frame),
        **with_metrics(frame),
    }
    rows = frame.iloc[:12]
    rows.to_csv(folder / "rows.csv", index=False)
    for name, thing in saved.items():
        thing.save(folder / f"{name}.latelift")
    expected = {name: answers(thing, rows) for name, thing in saved.items()}
    lines = [f"{json.dumps(name)}: {json.dumps(columns)}" for name, columns in expected.items()]
    (folder / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
