"""Logs and outcomes on which a metric could give a confident wrong answer."""

import re

import numpy as np
import pandas as pd
import pytest

import latelift as ll
from tests.metrics.shop import LAUNCH, METRICS, Shop, shop

QUICK = {"learner": "additive", "delay": "weibull"}


def with_lines(study, lines):
    return Shop(study.people, lines, study.cutoff)


def since_launch(study):
    return study.lines[study.lines["at"] >= study.people["sent_at"].max()]


def test_an_empty_log_is_named():
    study = shop(300)
    with pytest.raises(ll.InputError, match=r"(?i)no (rows|events)"):
        with_lines(study, study.lines.iloc[:0]).cohort({})


def test_one_order_claims_no_certainty():
    study = shop(300)
    cohort = with_lines(study, since_launch(study).iloc[:1]).cohort({})
    card = ll.analyze(cohort).scorecard()
    assert card["measure"].tolist() == ["response", "count", "amount"]
    assert (card["finding"] == "unclear").all()
    assert ((card["lower"] < 0) & (card["upper"] > 0)).all()


def test_amounts_that_are_all_zero_are_named():
    study = shop(300)
    analysis = ll.analyze(with_lines(study, study.lines.assign(total=0.0)).cohort({}), **QUICK)
    with pytest.raises(ll.InputError, match="'amount' is 0 for all 300 people"):
        analysis.ate(14, measure="amount")
    card = analysis.scorecard(14).set_index("measure")
    assert "is 0 for all" in card["note"]["amount"]
    assert card["std_error"]["count"] > 0


@pytest.mark.parametrize("column", ["total", "cost"])
def test_an_absurd_amount_is_named(column):
    study = shop(300)
    study.lines.loc[since_launch(study).index[0], column] = 1e160
    with pytest.raises(ll.InputError, match=f"'{column}'|Total"):
        study.cohort({"cost": ll.Total("cost")})


def test_lines_of_one_order_are_no_more_orders():
    study = shop(2_000)
    offered = study.people["customer"][study.people["arm"] == "offer"]
    late = since_launch(study)
    extra = late[late["customer"].isin(offered)].assign(total=1.0)
    filled = with_lines(study, pd.concat([study.lines, extra], ignore_index=True))

    with pytest.warns(ll.LateliftWarning, match="a person and a time.*distinct"):
        filled.cohort({"orders": ll.Count()})
    cohorts = [each.cohort({"orders": ll.Count(distinct="order_id")}) for each in (study, filled)]
    assert not any("a person and a time" in doubt.message for doubt in cohorts[1].doubts)
    pd.testing.assert_frame_equal(*(ll.analyze(each, **QUICK).scorecard(28) for each in cohorts))


def advised_metric(analysis, measure):
    """The metric that the warning about outliers spells out."""
    (doubt,) = [d for d in analysis.about(measure).doubts if f"mean {measure}" in d.message]
    return eval("ll." + re.search(r"such as (.*)\.$", doubt.remedy)[1])


@pytest.mark.parametrize("measure", ["amount", "count"])
def test_the_advised_cap_tames_one_account_with_many_orders(measure):
    study = shop(3_000)
    first = study.people.sort_values("sent_at").iloc[0]
    days = LAUNCH + pd.to_timedelta(np.arange(800) % 20, "D")
    whale = study.lines.iloc[:800].assign(customer=first["customer"], at=days)
    flooded = with_lines(study, pd.concat([study.lines, whale], ignore_index=True))

    def std_error(analysis, measure):
        return analysis.ate(28, measure=measure)["std_error"][0]

    calm = std_error(ll.analyze(study.cohort({}), **QUICK), measure)
    wild = ll.analyze(flooded.cohort({}), **QUICK)
    capped = ll.analyze(flooded.cohort({"capped": advised_metric(wild, measure)}), **QUICK)
    assert std_error(wild, measure) > 3 * calm
    assert std_error(capped, "capped") < 1.05 * calm


def test_the_advised_cap_tames_an_outcome_known_at_once():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"arm": np.arange(2_000) % 2, "spend": rng.exponential(10, 2_000)})
    frame.loc[0, "spend"] = 20_000
    wild = ll.analyze(ll.Cohort.from_frame(frame, treatment="arm", outcome="spend"))
    metrics = {"capped": advised_metric(wild, "outcome")}
    capped = ll.analyze(ll.Cohort.from_frame(frame, treatment="arm", metrics=metrics))
    assert wild.ate()["std_error"][0] > 10
    assert capped.ate()["std_error"][0] == pytest.approx(10 * np.sqrt(4 / 2_000), rel=0.1)


def test_more_closures_are_harm():
    rng = np.random.default_rng(0)
    n = 3_000
    arm = np.arange(n) % 2
    sent = LAUNCH + pd.to_timedelta(rng.integers(0, 10, n), "D")
    fate = rng.random(n)
    when = sent + pd.to_timedelta(rng.integers(0, 8, n), "D")
    frame = pd.DataFrame({"arm": arm, "sent": sent, "x": rng.normal(size=n)})
    frame["bought"] = when.where(fate < 0.2)
    frame["closed"] = when.where(fate > 0.9 - 0.16 * arm)
    roles = {"start": "sent", "response": "bought", "competing": "closed", "cutoff": "2026-02-05"}
    cohort = ll.Cohort.from_frame(frame, treatment="arm", features=["x"], **roles)
    analysis = ll.analyze(cohort, **QUICK)
    asked = {"measure": "competing", "horizon": 10}
    looks = ll.monitor(cohort, cutoffs=["2026-02-05"], **asked, **QUICK)
    assert looks["decision"].tolist() == ["stop for harm"]
    assert not ll.learn_policy(analysis, **asked).predict(cohort).any()
    assert analysis.scorecard(10).set_index("measure")["finding"]["competing"] == "worse"


def test_a_model_knows_how_far_back_its_features_looked():
    study = shop(1_500)
    analysis = ll.analyze(study.cohort({}, past=20), **QUICK)
    policy = ll.learn_policy(analysis, measure="amount", horizon=14, depth=None)
    other = study.cohort({}, past=60)
    for predict in (analysis.model.effect, analysis.model.predict_frame, policy.predict):
        with pytest.raises(ll.InputError, match="past=20"):
            predict(other)
    assert len(analysis.model.effect(study.cohort({}, past=20))) == 1_500


@pytest.mark.parametrize("table", ["people", "lines"])
def test_long_ids_that_were_read_as_floats_are_refused(table):
    study = shop(500)
    for frame in (study.people, study.lines):
        frame["customer"] = 10**17 + 1_001 * frame["customer"]
    getattr(study, table)["customer"] = getattr(study, table)["customer"].astype(float)
    with pytest.raises(ll.InputError, match="float"):
        study.cohort({})


def test_the_e_value_of_a_change_score_does_not_hang_on_its_zero():
    rng = np.random.default_rng(0)
    arm = np.arange(4_000) % 2
    change = rng.normal(0.56 * arm, 1.0)
    ratio = np.exp(0.91 * (change[arm == 1].mean() - change[arm == 0].mean()))
    for zero in (-0.2, 0.2, 100):
        frame = pd.DataFrame({"arm": arm, "change": change + zero})
        analysis = ll.analyze(ll.Cohort.from_frame(frame, treatment="arm", outcome="change"))
        e_value = analysis.sensitivity()["e_value"][0]
        assert e_value == pytest.approx(ratio + np.sqrt(ratio * (ratio - 1)), rel=0.02)


def test_a_cost_per_event_is_paid_on_orders_and_not_on_lines():
    study = shop(1_500)
    metrics = {name: METRICS[name] for name in ("revenue", "orders")}
    analysis = ll.analyze(study.cohort(metrics), **QUICK)
    asked = {"measure": "revenue", "horizon": 28, "depth": 0}
    gains = [
        ll.learn_policy(analysis, cost_per_event=cost, **asked).values["gain"][2] for cost in (0, 2)
    ]
    orders = analysis.rates(28, measure="orders")["estimate"][1]
    assert gains[0] - gains[1] == pytest.approx(2 * orders)
    unclear = ll.analyze(study.cohort(metrics | {"lines": ll.Count()}), **QUICK)
    with pytest.raises(ll.InputError, match="'orders', 'lines'"):
        ll.learn_policy(unclear, cost_per_event=2, **asked)


def test_a_low_cap_is_no_payback():
    rng = np.random.default_rng(0)
    people = pd.DataFrame({"id": range(2_000), "arm": np.arange(2_000) % 2, "sent": LAUNCH})
    buyers = np.repeat(people["id"], rng.poisson(6 * (1 + people["arm"]))).to_numpy()
    days = LAUNCH + pd.to_timedelta(rng.integers(0, 60, len(buyers)), "D")
    roles = {"id": "id", "treatment": "arm", "start": "sent", "time": "at", "cutoff": days.max()}
    orders = pd.DataFrame({"id": buyers, "at": days})
    cohort = ll.Cohort.from_events(people, orders, metrics={"few": ll.Count(cap=2)}, **roles)
    analysis = ll.analyze(cohort, **QUICK).about("few")
    early, late = analysis.ate([10, 59])["estimate"]
    assert late < 0.2 * early
    assert analysis.payback().empty
    assert "pull-forward" not in [doubt.check for doubt in analysis.doubts]


def test_empty_keys_are_named():
    study = shop(300)
    study.lines["order_id"] = study.lines["order_id"].mask(study.lines.index < 40)
    with pytest.warns(ll.LateliftWarning, match="'order_id' is empty in 40 rows"):
        study.cohort({"orders": ll.Count(distinct="order_id")})


def test_arms_averages_are_not_taken_for_people():
    frame = pd.DataFrame({"arm": ["control", "new"], "rate": [0.1, 0.101], "people": 1_000})
    cohort = ll.Cohort.from_frame(frame, treatment="arm", outcome="rate", count="people")
    with pytest.warns(ll.LateliftWarning, match="one value in each arm"):
        analysis = ll.analyze(cohort)
    assert ll.decide(analysis).action == "fix"


def test_a_metric_of_ones_own_must_name_its_columns():
    class Cost(ll.TotalMetric):
        def values(self, events):
            return events.numbers("cost")

    with pytest.raises(ll.InputError, match="'cost', which must be among its columns"):
        shop(100).cohort({"cost": Cost()})
    Cost.columns = "cost"
    assert "cost" in shop(100).cohort({"cost": Cost()}).measures
