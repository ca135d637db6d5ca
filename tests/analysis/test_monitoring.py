import numpy as np
import pandas as pd
import pytest
from scipy import stats

import latelift as ll
from benchmarks.sooner import QUICK, trial
from benchmarks.timing import TIMING
from latelift.inference import sequential

DELAY = stats.expon(scale=5)
NUMBERS = ["estimate", "lower", "upper"]


def test_a_random_walk_seldom_leaves_the_sequence():
    steps = np.arange(1, 2_001)
    walks = np.random.default_rng(0).normal(size=(2_000, 2_000)).cumsum(axis=1) / np.sqrt(steps)
    limits = [sequential.multiplier(0.95, sequential.information(n, 200)) for n in steps]
    assert 0.02 < (np.abs(walks) > limits).any(axis=1).mean() < 0.05


def test_width_and_p_value_at_the_planned_size(analysis):
    fixed, looked = analysis.ate(14), analysis.ate(14, sequential=len(analysis.cohort))
    assert looked["estimate"].equals(fixed["estimate"])
    ratio = (looked["upper"] - looked["lower"]) / (fixed["upper"] - fixed["lower"])
    np.testing.assert_allclose(ratio, 1.55, atol=0.01)
    p_value = analysis.ate(3, sequential=True)["p_value"][0]
    edge = analysis.ate(3, sequential=True, level=1 - min(p_value, 0.999))["lower"][0]
    assert abs(edge) < 1e-6 or (p_value == 1 and edge < 0)


def test_a_handful_of_responses_gives_no_sequential_interval(cohort_of):
    cohort = cohort_of(np.arange(2_000) // 1_000, np.ones(2_000), np.arange(2_000) >= 1_988)
    (row,) = ll.analyze(cohort, **QUICK).ate(1, sequential=True).itertuples()
    assert (row.lower, row.upper, row.p_value) == (-1, 1, 1)
    assert "too few responses" in row.note


@pytest.mark.parametrize("keyed", [True, False])
def test_a_look_knows_nothing_later(keyed):
    study = ll.simulate.campaign(3_000, days=30)
    frame, roles, day = study.frame, study.roles | ({} if keyed else {"id": None}), "2026-01-24"
    then = frame[frame["sent_at"] <= day]
    then = then.assign(bought_at=then["bought_at"].where(then["bought_at"] <= day))
    whole, early = (
        ll.monitor(ll.Cohort.from_frame(table, **roles | cut), horizon=3, planned=3_000, **QUICK)
        for table, cut in ((frame, {}), (then, {"cutoff": day}))
    )
    pd.testing.assert_frame_equal(whole[: len(early)], early, atol=1e-9)
    assert early["estimate"].notna().sum() > 20


@pytest.mark.parametrize("name", ["a ramp with drift", "reported late"])
def test_the_last_look_is_near_the_analysis(name):
    cohort = TIMING[name].draw(0).cohort
    last = ll.monitor(cohort, horizon=7, planned=len(cohort), **QUICK).iloc[-1]
    (whole,) = ll.analyze(cohort, **QUICK).ate(7, sequential=len(cohort)).itertuples()
    assert last["estimate"] == pytest.approx(whole.estimate, abs=0.4 * whole.std_error)
    assert last["std_error"] == pytest.approx(whole.std_error, rel=0.1)


@pytest.mark.parametrize(
    ("rates", "desirable", "decision"),
    [
        ([0.1, 0.2], True, "stop for benefit"),
        ([0.1, 0.2], False, "stop for harm"),
        ([0.2, 0.1], True, "stop for harm"),
        ([0.1, 0.1], True, "go on"),
    ],
)
def test_decisions(rates, desirable, decision):
    cohort = trial(np.random.default_rng(0), 3_000, 20, rates, DELAY)
    frame, roles = cohort.tables.frame(lambda table: table), cohort.roles
    options = {"start": "sent", "response": "bought", "cutoff": roles.cutoff}
    cohort = ll.Cohort.from_frame(frame, treatment="arm", desirable=desirable, **options)
    said = ll.monitor(cohort, horizon=7, planned=3_000, **QUICK)
    assert (len(said), said["decision"].iloc[-1]) == (20, decision)
    assert set(said["decision"]) <= {"go on", decision}
    assert said["note"][:7].str.contains("followed for 7 days").all()
    assert "<svg" in ll.charts.monitor(said).svg()


def test_an_amount_is_monitored():
    cohort = ll.simulate.orders(3_000).cohort
    last = ll.monitor(cohort, horizon=14, measure="amount", every=10, **QUICK).tail(2)
    whole = ll.analyze(cohort, **QUICK).ate(14, measure="amount", sequential=True)
    np.testing.assert_allclose(last[NUMBERS], whole[NUMBERS], atol=0.5 * whole["std_error"].min())


def test_what_cannot_be_monitored(cohort_of, campaign):
    with pytest.raises(ll.InputError, match="needs dates"):
        ll.monitor(cohort_of([0, 1, 0, 1], [1, 2, 3, 4], [1, 0, 1, 1]))
    for options in ({"planned": 0}, {"every": -1}, {"learner": "addtive"}, {"measure": "count"}):
        with pytest.raises(ll.InputError, match=next(iter(options))):
            ll.monitor(campaign.cohort, horizon=7, **options)


@pytest.mark.parametrize("every", [90, 1e9])
def test_looks_may_be_far_apart(every):
    cohort = ll.simulate.campaign(600, days=20).cohort
    looks = ll.monitor(cohort, horizon=7, every=every, depth=0, **QUICK)
    assert looks["cutoff"].max() == cohort.calendar[1]
    assert looks["cutoff"].nunique() <= 2


ASKED = {"rate": 0.1, "lift": 0.2, "horizon": 14, "delay": 5, "per_day": 300}


def test_a_plan_without_delay_is_the_textbook_one():
    (plan,) = ll.plan(**ASKED | {"delay": 0, "per_day": 10, "horizon": 0.01}).itertuples()
    each = (1.959964 + 0.841621) ** 2 * (0.1 * 0.9 + 0.12 * 0.88) / 0.02**2
    assert plan.rows == pytest.approx(2 * each, rel=0.005)


def test_a_plan_foresees_the_standard_error():
    (plan,) = ll.plan(**ASKED | {"lift": 0.05, "per_day": 4_000}).itertuples()
    delay = stats.expon(scale=5 / np.log(2))
    rates = np.array([0.1, 0.105]) / delay.cdf(15)
    cohort = trial(np.random.default_rng(0), plan.rows, plan.days, rates, delay)
    foreseen = 0.005 / (1.959964 + stats.norm.ppf(plan.power))
    assert ll.analyze(cohort, **QUICK).ate(14)["std_error"][0] == pytest.approx(foreseen, rel=0.03)


def test_days_and_lift_are_inverses_and_demands_take_longer():
    (plan,) = ll.plan(**ASKED).itertuples()
    found = [ll.plan(**ASKED | {"lift": None, "days": plan.days - k})["lift"][0] for k in (0, 1)]
    assert found[0] <= 0.2 < found[1]
    for more in ({"arms": 3}, {"shares": [9, 1]}, {"sequential": True}, {"delay": 30}):
        assert ll.plan(**ASKED | more)["days"][0] > plan.days


def test_history_replaces_the_rate_and_the_delay():
    delay = stats.expon(scale=5 / np.log(2))
    history = trial(np.random.default_rng(0), 40_000, 5, [0.1 / delay.cdf(15), 0.5], delay, wait=99)
    found = ll.plan(lift=0.2, horizon=14, per_day=300, history=history)
    assert found["days"][0] == pytest.approx(ll.plan(**ASKED)["days"][0], abs=2)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"rate": 10}, "rate must be"),
        ({"rate": 0.9}, "passes 100%"),
        ({"lift": 0}, "must not be 0"),
        ({"lift": None}, "Give the lift"),
        ({"lift": 1e-5}, "100 years"),
        ({"lift": None, "days": 10}, "at least 16 days"),
        ({"power": 80}, "power must be"),
        ({"arms": 1}, "control too"),
        ({"arms": 3, "shares": [0.5, 0.5]}, "one share for each"),
        ({"shares": [0.5, 0.2]}, "add up to 0.7"),
        ({"delay": None}, "Give rate and delay"),
    ],
)
def test_impossible_plans(given, message):
    with pytest.raises(ll.InputError, match=message):
        ll.plan(**ASKED | given)
