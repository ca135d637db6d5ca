"""Answers on a spread of seeded cohorts, which no tidying of the code may move.

To move one on purpose, run this file with LATELIFT_RECORD=1, and list the change in the changelog.
"""

import json
import os
from pathlib import Path

import numpy as np
import pytest

import latelift as ll
from tests.compatibility.save_format import table

RECORD = Path(__file__).with_name("answers.json")
NUMBERS = ["estimate", "std_error", "lower", "upper", "p_value", "effect", "gain", "gain_lower"]
DATED = {"start": "sent_at", "response": "bought_at", "cutoff": "2026-03-01", "id": "customer"}
SMALL = {"treatment": "arm", "features": ["x", "z", "plan"]}


def every_question(analysis, rows, arm, by, horizon=None, measure=None):
    asked = {"horizon": horizon, "measure": measure}
    return {
        "ate": analysis.ate(**asked),
        "groups": analysis.ate(by=by, **asked),
        "treated": analysis.ate(population="treated", sequential=True, **asked),
        "lift": analysis.lift(**asked),
        "people": analysis.model.predict_frame(rows.head(4), arm=arm, **asked),
        "ranking": ll.evaluate(analysis, **asked).summary,
        "modifiers": ll.find_modifiers(analysis, **asked),
        "tree": ll.learn_policy(analysis, cost=0.02, **asked).values,
        "model rule": ll.learn_policy(analysis, depth=None, share=0.4, **asked).values,
    }


def campaign():
    study = ll.simulate.campaign(3_000, random_state=3)
    analysis = ll.analyze(study.cohort)
    return every_question(analysis, study.X, "coupon", "plan") | {
        "curve": analysis.curve([3, 10, 20]),
        "delay": analysis.delay_ate(),
        "time gained": analysis.time_gained(14),
        "forecast": analysis.forecast([7, None]),
    }


def looks():
    frame = ll.simulate.campaign(3_000, random_state=4).frame
    cohort = ll.Cohort.from_frame(frame, treatment="arm", features=["age", "plan"], **DATED)
    past = ll.simulate.campaign(4_000, random_state=5).cohort
    early = cohort.as_of("2026-01-25")
    return {
        "monitor": ll.monitor(cohort, horizon=7, every=9),
        "replay": ll.replay(cohort, learner="additive", delay="weibull"),
        "history": ll.analyze(early, learner="additive", history=past).ate(),
    }


def shop():
    study = ll.simulate.orders(3_000, days=70, random_state=1)
    analysis = ll.analyze(study.cohort)
    log = {"id": "customer", "time": "ordered_at", "amount": "total", "start": "sent_at"}
    rows = ll.with_past(study.people, study.orders, past=analysis.model.past_, **log)
    costs = {"cost_per_response": 2, "cost_per_event": 1, "discount": 0.01}
    return every_question(analysis, rows, "points", "member", 30, "amount") | {
        "count": analysis.ate([14, None], measure="count"),
        "first order": analysis.ate([14, None]),
        "costs": ll.learn_policy(analysis, measure="amount", horizon=30, **costs).values,
        "monitor": ll.monitor(study.cohort, measure="amount", horizon=20, cutoffs=["2026-03-01"]),
    }


def known():
    frame, rng = table(2_500), np.random.default_rng(1)
    frame["spend"] = frame["done"] * rng.lognormal(3) + rng.normal(frame["z"], 2)
    frame["weight"] = rng.uniform(0.5, 2, len(frame))
    frame["store"] = rng.integers(0, 60, len(frame))
    cohort = ll.Cohort.from_frame(frame, **SMALL, outcome="spend", weight="weight", cluster="store")
    flag = ll.Cohort.from_frame(frame, **SMALL, outcome="done", desirable=False)
    found = every_question(ll.analyze(cohort), frame, "high", "plan")
    return found | {"flag": ll.learn_policy(ll.analyze(flag, repeats=2)).values}


def trial():
    frame, rng = table(2_500), np.random.default_rng(2)
    frame = frame[(frame["z"] * frame["dose"] < 1) | (rng.random(len(frame)) < 0.4)].copy()
    frame["status"] = np.where(frame["done"], 1, 2 * (rng.random(len(frame)) < 0.3))
    frame["took"] = (frame["dose"] > 0) & (rng.random(len(frame)) < 0.7)
    roles = {"duration": "days", "event": "status", "competing_value": 2, "received": "took"}
    cohort = ll.Cohort.from_frame(frame, **SMALL, **roles)
    # A free baseline is flat in some directions here, so processors would differ in late digits.
    analysis = ll.analyze(cohort, learner="additive", delay="weibull")
    doses = ll.Cohort.from_frame(frame, dose="dose", features="z", duration="days", event="done")
    return every_question(analysis, frame, "low", "plan", 14) | {
        "competing": analysis.ate([14, None], measure="competing"),
        "compliers": analysis.ate(14, population="compliers"),
        "doses": ll.DelayedUplift().fit(doses).dose_curve(doses, doses=[0.5, 2]),
    }


def record(answers):
    rounded = {name: [float(f"{x:.8g}") for x in found] for name, found in answers.items()}
    merged = json.loads(RECORD.read_text()) | rounded
    lines = [f"{json.dumps(name)}: {json.dumps(found)}" for name, found in merged.items()]
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")


@pytest.mark.parametrize("study", [campaign, looks, shop, known, trial])
def test_recorded_answers_stand(study):
    answers = {
        f"{study.__name__}: {name}": found.filter(NUMBERS).to_numpy(float).ravel().tolist()
        for name, found in study().items()
    }
    if os.environ.get("LATELIFT_RECORD"):
        record(answers)
    recorded = json.loads(RECORD.read_text())
    for name, found in answers.items():
        assert recorded[name], name
        assert found == pytest.approx(recorded[name], rel=1e-4, abs=1e-6, nan_ok=True), name
