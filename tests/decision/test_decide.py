"""Ship, keep, wait and fix, on tests whose truth is known."""

import json

import numpy as np
import pandas as pd
import pytest

import latelift as ll
from benchmarks.decision import DAYS, analysed, people
from benchmarks.totals import dated
from tests.metrics.shop import METRICS, UNTIMED, shop

QUICK = {"learner": "additive", "delay": "weibull"}
LOST = {"lost": ll.Mean("lost", desirable=False)}


def guarded(frame, **roles):
    return analysed(frame, metrics=LOST, **roles).about("outcome")


def decided(frame, **options):
    return ll.decide(guarded(frame), measure="outcome", **options)


def test_an_arm_that_breaks_a_guardrail_reverses_no_advice():
    study = ll.simulate.campaign(12_000)
    frame = study.frame.assign(lost=study.frame["arm"] == "coupon")
    frame["lost"] += np.random.default_rng(0).normal(size=len(frame))
    roles = {**study.roles, "features": []}
    analysis = ll.analyze(ll.Cohort.from_frame(frame, **roles, metrics=LOST), **QUICK)
    free = ll.decide(analysis, measure="response", horizon=7)
    assert free.instruction.startswith("A later horizon reverses")
    decision = ll.decide(analysis, horizon=7, cost={"reminder": 0.2}, guardrails={"lost": 0.5})
    assert (decision.measure, decision.action) == ("response", "keep")
    assert decision.policy.doubts == []


def test_twelve_identical_arms_hardly_ever_ship_and_keep_their_promise():
    analyses = [analysed(people(np.zeros(11), 1_000, seed)) for seed in range(80)]
    decisions = [ll.decide(analysis) for analysis in analyses]
    shipped = sum(decision.action == "ship" for decision in decisions)
    assert shipped <= 5
    assert shipped < sum((analysis.ate()["lower"] > 0).any() for analysis in analyses) / 2
    raw = np.median([each.gain.estimate / each.gain.std_error for each in decisions])
    promised = np.median([each.expected.estimate / each.gain.std_error for each in decisions])
    assert raw > 0.8
    assert abs(promised) < 0.45
    assert sum(each.expected.lower <= 0 <= each.expected.upper for each in decisions) >= 72


def test_one_arm_is_judged_by_its_own_interval():
    analysis = analysed(people([0.08], 1_000, 0))
    decision = ll.decide(analysis)
    effect = analysis.ate().iloc[0]
    assert (decision.action, decision.arm) == ("ship", 1)
    for found in (decision.gain, decision.expected):
        assert [found.estimate, found.lower] == pytest.approx(
            effect[["estimate", "lower"]].tolist()
        )
    assert decision.policy.predict(analysis.cohort).tolist() == [1] * 2_000
    assert decision.instruction == "Give arm = 1 to everyone."


@pytest.mark.parametrize(
    ("effect", "harm", "options", "action", "said"),
    [
        (0.08, 0.0, {"guardrails": {"lost": 0.03}}, "ship", "Every guardrail"),
        (0.08, 0.0, {"guardrails": {"lost": 0.001}}, "wait", "guardrail is not settled"),
        (0.08, 0.08, {"guardrails": {"lost": 0.01}}, "keep", "breaks a guardrail"),
        (-0.08, 0.0, {}, "keep", "a loss"),
        (0.0, 0.0, {}, "wait", "may be chance"),
        (0.0, 0.0, {"minimum": 0.05}, "keep", "minimum of 5.0 points"),
        (0.05, 0.0, {"minimum": 0.1}, "keep", "minimum of 10.0 points"),
        (0.08, 0.0, {"value": 10, "cost": 2}, "keep", "net of costs"),
        (0.08, 0.0, {"share": 0.5}, "keep", "cannot go to everyone"),
    ],
)
def test_the_rule(effect, harm, options, action, said):
    frame = people([effect], 6_000, 1, harm)
    decision = decided(frame, **options)
    assert decision.action == action
    assert said in decision.reason
    assert decision.arm == 1
    assert set(decision.policy.predict(frame)) == {int(action == "ship")}
    assert (decision.wait is not None) == (action == "wait")


def test_the_best_arm_that_keeps_its_guardrails_ships():
    frame = people([0.15, 0.08], 4_000, 0)
    frame.loc[frame["arm"] == 1, "lost"] |= frame["x2"] > 0.8
    decision = decided(frame, guardrails={"lost": 0.03})
    assert (decision.action, decision.arm) == ("ship", 2)
    assert decision.table["state"].tolist() == ["breaks a guardrail", "passes"]
    assert decision.guardrails["state"].tolist() == ["within"]
    assert decision.expected.lower < 0.08 < decision.expected.upper


def test_less_is_better_where_the_metric_says_so():
    frame = people([-0.08, 0.08], 2_000, 0)
    decision = ll.decide(analysed(frame, desirable=False))
    assert (decision.action, decision.arm) == ("ship", 1)
    assert decision.expected.lower < -0.08 < decision.expected.upper < 0 < decision.gain.lower


@pytest.fixture(scope="module")
def discount():
    """It wins buyers, and loses a sixth of the revenue."""
    rng = np.random.default_rng(0)
    n = 12_000
    customers = pd.DataFrame({"id": range(n), "sent": dated(rng.integers(0, 5, n))})
    customers["arm"] = np.where(customers.index % 2, "discount", "control")
    buyers = customers[rng.random(n) < np.where(customers.index % 2, 0.36, 0.3)]
    orders = pd.DataFrame({"id": buyers["id"], "total": np.where(buyers.index % 2, 35.0, 50.0)})
    orders["day"] = buyers["sent"] + pd.to_timedelta(rng.geometric(0.4, len(buyers)), "D")
    roles = {"id": "id", "treatment": "arm", "start": "sent", "time": "day", "amount": "total"}
    return ll.analyze(ll.Cohort.from_events(customers, orders, cutoff=dated(40), **roles), **QUICK)


def test_money_is_the_goal_where_it_is_given(discount):
    decision = ll.decide(discount, horizon=30)
    assert (decision.action, decision.measure) == ("keep", "amount")
    assert "taken to be metric 'amount'" in decision.reason


def test_harm_to_any_metric_is_said_first(discount):
    decision = ll.decide(discount, measure="response", horizon=30)
    assert decision.action == "ship"
    assert decision.instruction.startswith("Discount harms total per person. Only if you accept")
    assert "'amount' is clearly worse" in decision.reason.split(". ")[0]
    assert decision.harms["amount"].lower < -2.4 < decision.harms["amount"].upper


def test_looks_that_ship_a_harm_say_so(discount):
    with pytest.warns(ll.LateliftWarning, match="Discount harms total per person"):
        ll.monitor(discount, measure="response", horizon=30, cutoffs=[dated(40)])


def test_a_broken_split_stops_the_advice_at_every_look():
    frame = people([0.1], 6_000, 0)
    frame = frame[(frame["arm"] == 1) | (frame["x2"] < 0.64)]
    roles = {"treatment": "arm", "start": "sent", "cutoff": dated(DAYS), "propensity": {1: 0.5}}
    analysis = ll.analyze(ll.Cohort.from_frame(frame, metrics={"won": ll.Mean("won")}, **roles))
    decision = ll.decide(analysis)
    assert (decision.action, decision.arm) == ("fix", None)
    assert "where the stated assignment gives" in decision.reason
    assert not decision.policy.predict(frame).any()
    assert np.isnan(decision.expected.estimate)
    looks = ll.monitor(analysis, every=7)
    assert set(zip(looks["action"], looks["decision"], strict=True)) == {("fix", "go on")}


def test_a_rule_ships_only_where_it_beats_one_arm_for_everyone():
    frame = people([0.0], 5_000, 0)
    won = np.random.default_rng(1).random(len(frame))
    frame["won"] = won < 0.4 + 0.15 * frame["arm"] * np.sign(frame["x2"])
    decision = ll.decide(
        guarded(frame, features=["x*"]), measure="outcome", guardrails={"lost": 0.06}
    )
    assert (decision.action, decision.targeted, decision.arm) == ("ship", True, 1)
    assert np.mean(decision.policy.predict(frame) == (frame["x2"] > 0)) > 0.95
    assert decision.gain.lower < 0.075 < decision.gain.upper
    frame["won"] = won < 0.4 + 0.15 * frame["arm"]
    assert not ll.decide(analysed(frame, features=["x*"])).targeted


def test_a_rule_cannot_thin_out_its_harm_by_treating_few():
    frame = people([0.0], 8_000, 0, harm=0.08)
    won = np.random.default_rng(1).random(len(frame))
    frame["won"] = won < 0.4 + frame["arm"] * np.where(frame["x2"] > 0.6, 0.3, -0.1)
    analysis = guarded(frame, features=["x*"])
    assert ll.decide(analysis, measure="outcome").targeted
    assert ll.decide(analysis, measure="outcome", guardrails={"lost": 0.04}).action != "ship"


def test_waiting_as_long_as_told_mostly_settles_it():
    settled = []
    for seed in range(30):
        first = people([0.04], 500, seed)
        decision = ll.decide(analysed(first))
        if decision.action == "wait" and np.isfinite(decision.wait.rows):
            rest = people([decision.gain.estimate], int(decision.wait.rows / 2), 100 + seed)
            settled.append(ll.decide(analysed(pd.concat([first, rest]))).action != "wait")
    assert len(settled) >= 12
    assert 0.6 < np.mean(settled) < 1


def test_a_horizon_not_yet_reached_is_a_wait():
    analysis = ll.analyze(ll.simulate.campaign(3_000, days=20).cohort, **QUICK)
    decision = ll.decide(analysis, horizon=30)
    assert decision.action == "wait"
    assert decision.wait.time == np.ceil(30 - analysis.supported_horizon)
    assert decision.instruction == f"Wait about {decision.wait.time:g} days."
    eventual = ll.decide(analysis)
    assert eventual.action == "wait"
    assert eventual.wait.time > 0
    assert "a horizon up to" in eventual.reason


@pytest.mark.parametrize("options", [{}, {"minimum": 0.3}, {"value": 40, "cost": {"coupon": 9}}])
def test_todays_look_is_the_decision(options):
    analysis = ll.analyze(ll.simulate.campaign(5_000, days=30).cohort, **QUICK)
    decision = ll.decide(analysis, horizon=14, sequential=5_000, **options)
    looks = ll.monitor(analysis, horizon=14, planned=5_000, every=10, **options)
    today = looks[looks["cutoff"] == looks["cutoff"].max()].set_index("arm")
    assert set(today["action"]) == {decision.action}
    assert (today["decision"][decision.arm] == "stop for benefit") == (decision.action == "ship")
    assert set(looks["action"][looks["decision"] == "stop for benefit"]) <= {"ship"}
    assert decision.gain.lower < ll.decide(analysis, horizon=14, **options).gain.lower


@pytest.fixture(scope="module")
def shop_analysis():
    return ll.analyze(shop(4_000).cohort(), **QUICK)


def test_looks_take_the_goal_that_the_decision_does(shop_analysis):
    terms = {"horizon": 28, "depth": 0, "guardrails": {"unsubscribed": 0.01}}
    decision = ll.decide(shop_analysis, sequential=True, **terms)
    looks = ll.monitor(shop_analysis, every=100, **terms)
    assert looks.attrs["measure"] == decision.measure == "revenue"
    assert looks.attrs["instruction"] == decision.instruction


@pytest.mark.parametrize("measure", ["response", *METRICS])
def test_every_metric_is_a_goal_and_a_guardrail(shop_analysis, measure):
    bad = measure in ("unsubscribed", "tickets", "heavy")
    effect = shop_analysis.ate(None if measure in UNTIMED else 28, measure=measure).iloc[0]
    asked = {"horizon": 28, "depth": 0}
    as_goal = ll.decide(shop_analysis, measure=measure, guardrails={"count": 1.0}, **asked)
    assert as_goal.action == ("keep" if bad else "ship")
    assert as_goal.expected.estimate == pytest.approx(effect["estimate"])
    as_guardrail = ll.decide(shop_analysis, measure="count", guardrails={measure: 0.0}, **asked)
    assert as_guardrail.action == as_goal.action
    assert as_guardrail.guardrails["lower"][0] == pytest.approx(effect["lower"])


def past_lifts(spread):
    rng = np.random.default_rng(0)
    estimates = np.expm1(rng.normal(0, np.hypot(spread, 0.05), 300))
    return pd.DataFrame({"estimate": estimates, "std_error": 0.05 * (1 + estimates)})


def test_a_library_shrinks_the_promise_as_far_as_its_lifts_were_small():
    analysis = analysed(people([0.05], 1_500, 2))
    raw = ll.decide(analysis).expected.estimate
    small, large = (ll.decide(analysis, library=past_lifts(spread)) for spread in (0.03, 0.5))
    assert 0 < small.expected.estimate < 0.6 * raw
    assert large.expected.estimate == pytest.approx(raw, rel=0.06)
    assert "300 earlier lifts" in small.promise
    assert ll.decide(analysis, minimum=0.8 * raw).action == "ship"
    assert ll.decide(analysis, minimum=0.8 * raw, library=past_lifts(0.03)).action == "wait"
    assert "needs 5" in ll.decide(analysis, library=past_lifts(0.03)[:3]).reason


def test_a_folder_of_results_is_a_library(tmp_path):
    lifts = past_lifts(0.03)[:40]
    for number, lift in enumerate(lifts.to_dict("records")):
        eventual = {"horizon": "inf", "estimate": 3.0, "std_error": None}
        results = {"about": {"measure": "outcome"}, "lift": [lift | {"horizon": 7}, eventual]}
        (tmp_path / str(number)).mkdir()
        (tmp_path / str(number) / "results.json").write_text(json.dumps(results))
    wild = {"lift": [{"estimate": 9.0, "std_error": 0.01}], "about": {"measure": "outcome"}}
    (tmp_path / "broken.json").write_text(json.dumps(wild | {"decision": {"action": "fix"}}))
    (tmp_path / "other.json").write_text(json.dumps(wild | {"about": {"measure": "amount"}}))
    (tmp_path / "foreign.json").write_text("[1, 2]")
    lifts.to_csv(tmp_path / "lifts.csv", index=False)
    analysis = analysed(people([0.05], 1_500, 2))
    expected = ll.decide(analysis, library=lifts).expected.estimate
    for library in (tmp_path, str(tmp_path / "lifts.csv"), [lifts[:9], lifts[9:]]):
        assert ll.decide(analysis, library=library).expected.estimate == pytest.approx(expected)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"guardrails": ["lost"]}, "each metric's margin"),
        ({"guardrails": {"lots": 0.1}}, "not 'lots'"),
        ({"guardrails": {"lost": -0.1}}, "0 or more"),
        ({"guardrails": {"lost": 1.5}}, "is a rate.* 0.015 for 1.5"),
        ({"guardrails": {"outcome": 0.1}}, "is the goal"),
        ({"minimum": -1}, "minimum must be"),
        ({"horizon": 7}, "has no horizon"),
        ({"library": pd.DataFrame({"lift": [0.1]})}, "'estimate' and 'std_error'"),
        ({"library": pd.DataFrame({"estimate": [-4.0], "std_error": [2.0]})}, "as shares"),
        ({"library": "nowhere.json"}, "cannot be read"),
    ],
)
def test_slips_are_refused(options, said):
    with pytest.raises(ll.InputError, match=said):
        decided(people([0.0], 100, 0), **options)
