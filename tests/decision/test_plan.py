"""A plan foresees the standard errors, and so the power, that `decide` will have."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import latelift as ll
from benchmarks.decision import analysed, people
from tests.metrics.shop import METRICS, UNTIMED, shop

QUICK = {"learner": "additive", "delay": "weibull"}


def test_a_mean_and_a_deviation_give_the_t_tests_size():
    (plan,) = ll.plan(mean=20, sd=30, lift=0.1, per_day=10).itertuples()
    assert plan.rows == pytest.approx(4 * (1.959964 + 0.841621) ** 2 * 15**2, rel=0.003)
    assert ll.plan(mean=20, sd=30, lift=0.1, per_day=100, horizon=30)["rows"][0] > 1.15 * plan.rows


def test_more_arms_take_dunnetts_value():
    asked = {"mean": 1, "sd": 1, "lift": 0.1, "days": 10}
    power = ll.plan(arms=6, per_day=600, level=0.9, **asked)["power"][0]
    assert power == pytest.approx(stats.norm.cdf(0.1 / np.sqrt(2 / 1_000) - 2.234), abs=0.003)


@pytest.fixture(scope="module")
def history():
    return shop(20_000, entry=5, days=35, seed=1).cohort()


@pytest.fixture(scope="module")
def running():
    return ll.analyze(shop(9_000, entry=45, days=44, seed=2).cohort(), **QUICK)


@pytest.mark.parametrize("measure", ["response", *METRICS])
def test_every_metric_has_its_standard_error_foreseen(history, running, measure):
    horizon = None if measure in UNTIMED else 28
    lift = running.lift(horizon, measure=measure)["estimate"][0]
    control = running.rates(horizon, measure=measure)["estimate"][0]
    asked = {"history": history, "measure": measure, "horizon": horizon, "days": 45, "per_day": 200}
    # With so wide a level, the power shows the planned standard error even for a large lift.
    z = lift * control / running.ate(horizon, measure=measure)["std_error"][0]
    level = float(1 - 2 * stats.norm.sf(min(z, 7)) / 0.9)
    foreseen = stats.norm.ppf(ll.plan(lift=lift, level=level, **asked)["power"][0]) + min(z, 7)
    assert foreseen == pytest.approx(z, rel=0.15)


def stores(n_stores, seed, lift=0.0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"store": np.repeat(np.arange(n_stores), 100)})
    frame["arm"] = frame["store"] % 2
    odds = (0.2 * (1 + lift * frame["arm"])) / (1 - 0.2 * (1 + lift * frame["arm"]))
    local = rng.beta(4, 16, n_stores)[frame["store"]]
    rate = 1 - 1 / (1 + 4 * odds * local / (1 - local))
    frame["event"] = rng.random(len(frame)) < rate
    frame["time"] = np.where(frame["event"], rng.uniform(0, 0.01, len(frame)), 30)
    return frame


@pytest.mark.parametrize("roles", [{"outcome": "event"}, {"duration": "time", "event": "event"}])
def test_clusters_count(roles):
    past = ll.Cohort.from_frame(stores(600, 0), treatment="arm", cluster="store", **roles)
    horizon = 1 if "duration" in roles else None
    asked = {"lift": 0.3, "per_day": 100, "horizon": horizon}
    planned = ll.plan(history=past, **asked)["rows"][0]
    stated = ll.plan(rate=0.2, delay=0, cluster_size=100, icc=1 / 21, **asked)["rows"][0]
    assert planned == pytest.approx(stated, rel=0.15)
    assert planned > 5 * ll.plan(rate=0.2, delay=0, **asked)["rows"][0]


def test_the_power_with_clusters_is_that_of_decide():
    control, treated = stores(20_000, 0, 0.4).groupby("arm")["event"].mean()
    lift = treated / control - 1  # under 0.4, as the stores differ
    asked = {"rate": 0.2, "lift": lift, "per_day": 100, "days": 30}
    planned = ll.plan(cluster_size=100, icc=1 / 21, **asked)["power"][0]
    frames = [stores(30, seed, 0.4).rename(columns={"event": "won"}) for seed in range(150)]
    shipped = [ll.decide(analysed(frame, cluster="store")).action == "ship" for frame in frames]
    assert np.mean(shipped) == pytest.approx(planned, abs=0.1)
    assert ll.plan(**asked)["power"][0] > 0.99


def test_guardrails_cost_power_and_less_so_where_they_move_with_the_goal():
    frame = people([0.0], 20_000, 0)
    metrics = {"lost": ll.Mean("lost", desirable=False), "twin": ll.Mean("won")}
    past = ll.Cohort.from_frame(frame, treatment="arm", outcome="won", metrics=metrics)
    asked = {"lift": 0.2, "per_day": 100, "days": 30}
    history = {"history": past, "measure": "outcome"}
    alone = ll.plan(**history, **asked)["power"][0]
    guard = stats.norm.cdf(0.03 / np.sqrt(0.09 * 4 / 3_000) - 1.96)
    for known in (
        {**history, "guardrails": {"lost": 0.03}},
        {"rate": 0.2, "guardrails": {"lost": {"margin": 0.03, "rate": 0.1}}},
    ):
        assert ll.plan(**known, **asked)["power"][0] == pytest.approx(alone * guard, abs=0.015)
    twin = ll.plan(**history, guardrails={"twin": 0.04}, **asked)["power"][0]
    assert twin == pytest.approx(alone, abs=0.015)


def test_a_plan_takes_the_goal_that_the_decision_will(history, running):
    asked = {"history": history, "horizon": 28, "lift": 0.2, "per_day": 100}
    goal = ll.decide(running, horizon=28, depth=0).measure
    assert ll.plan(**asked).equals(ll.plan(measure=goal, **asked))
    assert not ll.plan(**asked).equals(ll.plan(measure="response", **asked))


def test_a_minimum_costs_power():
    asked = {"mean": 10, "sd": 10, "lift": 0.1, "per_day": 400, "days": 10}
    expected = stats.norm.cdf(0.2 / np.sqrt(400 / 4_000))
    assert ll.plan(minimum=0.8, **asked)["power"][0] == pytest.approx(expected, abs=0.002)


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"mean": 5}, "sd must be"),
        ({"mean": 5, "sd": 1, "rate": 0.1}, "Leave out rate"),
        ({"rate": 0.1, "measure": "revenue"}, "one past Cohort"),
        ({"rate": 0.1, "guardrails": {"lost": 0.01}}, "give its noise"),
        ({"rate": 0.1, "guardrails": {"lost": {"margin": 1.5, "rate": 0.1}}}, "0.015 for 1.5"),
        ({"rate": 0.1, "cluster_size": 50}, "both cluster_size and icc"),
        ({"rate": 0.1, "minimum": 0.5}, "no more than the minimum"),
        ({"measure": "revenue", "history": True}, "needs a horizon"),
        ({"measure": "tickets", "history": True, "horizon": 7}, "no horizon"),
        ({"measure": "revenue", "history": True, "horizon": 90}, "followed to the horizon"),
    ],
)
def test_slips_are_refused(history, given, said):
    given = given | ({"history": history} if "history" in given else {})
    with pytest.raises(ll.InputError, match=said):
        ll.plan(lift=0.1, per_day=100, **given)
