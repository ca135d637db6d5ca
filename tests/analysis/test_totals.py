"""Counts and amounts from a log of events."""

import json

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import latelift as ll
from benchmarks import totals
from latelift.cli import app

QUICK = {"learner": "additive", "delay": "weibull"}
MARGIN = {"measure": "amount", "value": 0.3, "cost": {"coupon": 0.1, "points": 1.0}}


@pytest.fixture(scope="module")
def shop():
    return ll.simulate.orders(15_000)


@pytest.fixture(scope="module")
def analysis(shop):
    return ll.analyze(shop.cohort, **QUICK)


def holds(table, truth):
    return bool(np.all((table["lower"] <= truth) & (truth <= table["upper"])))


def true_effects(shop, horizon, measure="amount"):
    each = shop.true_totals(horizon, measure)
    return each[["coupon", "points"]].sub(each["control"], axis=0)


@pytest.mark.parametrize("measure", ["count", "amount"])
def test_effects_hold_the_truth_and_agree_with_the_scores(shop, analysis, measure):
    for horizon in (14, 100):
        table = analysis.ate(horizon, measure=measure, level=0.995)
        assert holds(table, true_effects(shop, horizon, measure).mean().to_numpy())
    rates = analysis.rates(100, measure=measure)["estimate"].to_numpy()
    np.testing.assert_allclose(analysis.scores(100, measure=measure).mean(), rates)
    np.testing.assert_allclose(table["estimate"], rates[1:] - rates[0])
    np.testing.assert_allclose(
        analysis.lift(100, measure=measure)["estimate"], rates[1:] / rates[0] - 1
    )
    assert analysis.ate(measure=measure)["horizon"].between(110, 120).all()


def test_the_default_measure_is_the_first_response(shop, analysis):
    table = shop.cohort.tables.frame(lambda piece: piece)
    roles = {name: shop.roles[name] for name in ("id", "treatment", "start", "cutoff")}
    first = ll.Cohort.from_frame(
        table, response=shop.cohort.roles.response, features=shop.cohort.features, **roles
    )
    pd.testing.assert_frame_equal(
        analysis.ate([14, None]), ll.analyze(first, **QUICK).ate([14, None])
    )
    with pytest.raises(ll.InputError, match="from_events"):
        ll.analyze(first, **QUICK).ate(14, measure="amount")


def test_groups_people_rankings_and_modifiers_find_the_members(shop, analysis):
    asked, member = {"measure": "count", "horizon": 90}, shop.people["member"].to_numpy()
    truth = true_effects(shop, 90, "count")["points"].groupby(member).mean().to_numpy()
    assert holds(analysis.ate(by="member", level=0.995, **asked).query("arm == 'points'"), truth)
    effect = pd.Series(analysis.model.effect(shop.cohort, arm="points", **asked))
    np.testing.assert_allclose(effect.groupby(member).mean(), truth, atol=0.15)
    lower, upper = analysis.model.effect_interval(shop.cohort, arm="coupon", **asked)
    assert np.mean((lower < 0) & (upper > 0)) > 0.95
    assert ll.evaluate(analysis, arm="points", **asked).heterogeneity["p_value"][0] < 0.001
    assert ll.find_modifiers(analysis, **asked)["feature"][0] == "member"
    assert len(ll.modifier_profiles(analysis, features=["member"], **asked)) == 4


def test_unfinished_windows_make_it_surer_than_cuped():
    shop = totals.Shop(n=8_000)
    people, orders = shop.draw(0)
    ours = totals.quick(shop.cohort(people, orders)).ate(30, measure="amount")["std_error"][0]
    assert ours < 0.85 * totals.cuped(people, orders, totals.dated(44))[1]


def test_with_every_window_finished_and_no_features_it_is_the_plain_mean(shop):
    roles = shop.roles | {"features": [], "past": 0}
    analysis = ll.analyze(ll.Cohort.from_events(shop.people, shop.orders, **roles), **QUICK)
    each = shop.true_totals(60).to_numpy()[
        np.arange(15_000), pd.factorize(shop.people["arm"], sort=True)[0]
    ]
    seen = pd.Series(each).groupby(shop.people["arm"])
    rates = analysis.rates(60, measure="amount")
    np.testing.assert_allclose(rates["estimate"], seen.mean())
    np.testing.assert_allclose(rates["std_error"], seen.sem(), rtol=0.02)


def test_a_pull_forward_is_named_and_reverses_an_early_rule(analysis):
    (paid,) = analysis.payback(measure="amount").itertuples()
    assert (paid.arm, paid.peak > 0 > paid.effect) == ("coupon", True)
    assert "pull-forward" in [doubt.check for doubt in analysis.doubts]
    with pytest.warns(ll.LateliftWarning, match="later horizon reverses"):
        assert ll.learn_policy(analysis, horizon=14, **MARGIN).rules() == "everyone: coupon"
    late = ll.learn_policy(analysis, horizon=90, **MARGIN)
    assert "coupon" not in late.rules()
    assert late.doubts == []


@pytest.mark.parametrize(
    ("measure", "option", "charged"),
    [
        ("amount", "cost_per_response", "response"),
        ("amount", "cost_per_event", "count"),
        ("response", "cost_per_response", "response"),
    ],
)
def test_costs_are_paid_by_those_who_respond(analysis, measure, option, charged):
    stakes = {"measure": measure, "horizon": 30, "value": 20, "cost": 0.1, option: {"coupon": 8}}
    policy = ll.learn_policy(analysis, depth=1, **stakes)
    gained = 20 * analysis.ate(30, measure=measure)["estimate"][0]
    paid = 0.1 + 8 * analysis.rates(30, measure=charged)["estimate"][1]
    assert policy.values.set_index("policy")["gain"]["everybody: coupon"] == pytest.approx(
        gained - paid
    )


@pytest.mark.parametrize("depth", [2, None])
def test_a_saved_rule_is_valued_on_the_next_campaign(analysis, depth, tmp_path):
    stakes = MARGIN | {"horizon": 60, "cost_per_event": {"points": 0.5}}
    policy, later = (
        ll.learn_policy(analysis, depth=depth, **stakes),
        ll.simulate.orders(6_000, random_state=1),
    )
    policy.save(tmp_path / "rule")
    values = ll.load(tmp_path / "rule").evaluate(ll.analyze(later.cohort, **QUICK), level=0.99)
    net = 0.3 * true_effects(later, 60) - [0.1, 1.0]
    net["points"] -= 0.5 * later.true_totals(60, "count")["points"]
    arms = policy.predict(later.cohort)
    gain = sum(np.mean(net[arm].to_numpy() * (arms == arm)) for arm in net)
    assert list(values.columns) == list(policy.values.columns)
    assert values["gain_lower"][0] < gain < values["gain_upper"][0]
    assert values["share_treated"][0] == pytest.approx(np.mean(arms != "control"))


def test_a_saved_model_keeps_every_measure(shop, analysis, tmp_path):
    analysis.model.save(tmp_path / "model")
    loaded = ll.load(tmp_path / "model")
    assert loaded.past_ == 90
    for measure in shop.cohort.measures:
        found, own = (
            m.predict_frame(shop.cohort, horizon=30, measure=measure)
            for m in (loaded, analysis.model)
        )
        pd.testing.assert_frame_equal(found, own)
    with pytest.raises(ll.InputError, match="with_past"):
        loaded.effect(shop.people, arm="coupon")


def test_dask_gives_the_same_answers():
    shop = ll.simulate.orders(3_000)
    tables = (dd.from_pandas(shop.people, 2), dd.from_pandas(shop.orders, 3))
    spread, local = (
        ll.analyze(cohort, **QUICK).ate([14, 100], measure="amount")
        for cohort in (ll.Cohort.from_events(*tables, **shop.roles), shop.cohort)
    )
    pd.testing.assert_frame_equal(spread, local, atol=1e-4)


def test_a_few_people_who_carry_the_estimate_are_named():
    shop = ll.simulate.orders(2_000)
    orders = shop.orders.copy()
    orders.loc[len(orders) // 2 + 1_000, "total"] = 1e5
    for cap, warned in ((None, True), (300, False)):
        cohort = ll.Cohort.from_events(shop.people, orders, cap=cap, **shop.roles)
        assert ("outliers" in [d.check for d in ll.analyze(cohort, **QUICK).doubts]) == warned


def test_cgd_is_nelson_aalens(studies):
    spells = pd.read_csv(studies / "cgd.csv", parse_dates=["random"])
    spells["at"] = spells["random"] + pd.to_timedelta(spells["tstop"], unit="D")
    people = spells.drop_duplicates("id", keep="last").rename(columns={"at": "last"})
    roles = {"id": "id", "treatment": "treat", "control": "placebo", "start": "random"}
    cohort = ll.Cohort.from_events(
        people, spells.query("status == 1"), time="at", cutoff="last", **roles
    )
    rates = ll.analyze(cohort).rates(300, measure="count")
    np.testing.assert_allclose(rates["estimate"], [0.893, 0.279], atol=0.001)
    np.testing.assert_allclose(rates["std_error"], [0.168, 0.073], atol=0.016)


def test_an_effect_put_into_cdnow_is_found(studies):
    cohort, effect = totals.cdnow_split(studies, 0, lift=0.5)
    table = totals.quick(cohort).ate(30, measure="amount", level=0.99)
    assert holds(table, effect)
    assert table["lower"][0] > 0


def test_the_coupon_is_advised_against_from_two_files(shop, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shop.people.to_csv("people.csv", index=False)
    shop.orders.to_csv("orders.csv", index=False)

    def run(command):
        result = CliRunner().invoke(app, command.split(), catch_exceptions=False)
        return " ".join(result.stdout.split())

    log = "people.csv --events orders.csv --time ordered_at --amount total --id customer"
    log += " --start sent_at"
    table = f"{log} --treatment arm --features member --cutoff {shop.roles['cutoff']}"
    table += " --learner additive --delay weibull"
    asked = f"analyze {table} --measure amount --value 0.3 --cost 0.1 --horizon 14 --out out"
    text = run(f"{asked} --horizon 90")
    page = (tmp_path / "out" / "report.html").read_text()
    assert "Coupon pulls events forward" in text
    assert "Coupon pulls events forward" in page
    results = json.loads((tmp_path / "out" / "results.json").read_text())
    assert "coupon" not in results["policy"]["rules"] + results["decision"]["rules"]
    assert results["decision"]["arm"] == "points"

    assert run(asked).startswith("A later horizon reverses this advice.")
    run(f"predict out/model.latelift {log} --measure amount --horizon 14 --out again.csv")
    pd.testing.assert_frame_equal(
        pd.read_csv("again.csv"), pd.read_csv("out/predictions.csv"), check_like=True
    )
