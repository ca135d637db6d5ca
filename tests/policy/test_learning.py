import numpy as np
import pandas as pd
import pytest

import latelift as ll
from benchmarks.policy import CAMPAIGN, EFFECTS, baseline, judged, two_arms

NUMBERS = ["estimate", "lower", "upper"]


@pytest.fixture(scope="module")
def region():
    return two_arms(50_000, 0, baseline, EFFECTS["region"], confounded=True)


def test_gains_nine_tenths_of_the_best_under_confounding(analyze, region):
    analysis = analyze(region, features=["x1", "x2", "x3", "kind"])
    found = judged(analysis, region, cost=0.03, level=0.99)
    assert found["gain"] > 0.9 * found["best"]
    assert found["value_covered"]
    assert found["gain_covered"]
    assert (ll.learn_policy(analysis, cost=0.03).comparison["lower"][:2] > 0).all()


@pytest.mark.parametrize("days", [56, 10])
def test_everybody_is_the_average_effect_with_its_tail(analyze, days):
    analysis = analyze(ll.simulate.campaign(3_000, days=days))
    values = ll.learn_policy(analysis, value=40, cost=2).values.set_index("policy")
    everybody, effect = values.loc[["everybody: coupon", "everybody: reminder"]], analysis.ate()
    gains = everybody[["gain", "gain_lower", "gain_upper"]]
    np.testing.assert_allclose(gains["gain"], 40 * effect["estimate"] - 2, atol=1e-6)
    np.testing.assert_allclose(gains, 40 * effect[NUMBERS] - 2, atol=0.01)
    assert everybody["verdict"].tolist() == effect["verdict"].tolist()
    assert values.loc["nobody", "estimate"] == pytest.approx(40 * analysis.rates()["estimate"][0])
    assert values.loc["nobody", ["gain", "gain_lower", "gain_upper"]].tolist() == [0, 0, 0]


def test_too_early_warns_unless_there_is_a_horizon(analyze):
    analysis = analyze(ll.simulate.campaign(3_000, days=10))
    with pytest.warns(ll.LateliftWarning, match="too early"):
        assert ll.learn_policy(analysis).values["verdict"][0] == "too early"
    by_horizon = ll.learn_policy(analysis, horizon=5)
    assert not by_horizon.doubts
    assert "verdict" not in by_horizon.values


@pytest.mark.parametrize("depth", [2, None])
def test_the_blind_policy_pays_to_hurry_people(analysis, depth):
    policy = ll.learn_policy(analysis, value=40, cost={"coupon": 99, "reminder": 0.6}, depth=depth)
    learned, blind = policy.values["share_treated"].iloc[[0, -1]]
    assert learned < 0.5 < blind


def test_blind_rates_are_the_shares_seen_so_far(analysis):
    blind = analysis.source.delay_blind(analysis.source.at(None))
    (scores,), seen = blind.map(lambda s: s).gather(lambda s: s), analysis.cohort.summary
    for rates in (scores.value, scores.predicted):
        np.testing.assert_allclose(rates.mean(axis=0), seen["share_responded"], atol=0.008)


@pytest.mark.parametrize("depth", [2, None])
def test_a_discount_makes_sooner_worth_paying_for(analysis, campaign, depth):
    costs = {"coupon": 99, "reminder": 0.8}
    policy = ll.learn_policy(analysis, value=40, cost=costs, discount=0.05, depth=depth)
    chosen = policy.predict(campaign.X)
    assert np.mean(chosen == "reminder") > 0.7
    worth = 40 * np.exp(-0.05 * campaign.delays)
    gain = np.mean((chosen == "reminder") * (worth["reminder"] - 0.8 - worth["control"]))
    row = policy.values.iloc[0]
    assert abs(row["gain"] - gain) < row["gain_upper"] - row["gain_lower"]


def test_without_a_tree_it_follows_the_model(analysis, campaign):
    policy = ll.learn_policy(analysis, depth=None, horizon=30, **CAMPAIGN)
    net = {
        arm: 40 * analysis.model.response_rate(campaign.X, arm=arm, horizon=30) - cost
        for arm, cost in policy.options["cost"].items()
    }
    assert (policy.predict(campaign.X) == pd.DataFrame(net).idxmax(axis=1)).all()


@pytest.mark.parametrize("depth", [1, 2, 3, None])
@pytest.mark.parametrize(
    "limit", [{"share": 0.15}, {"budget": 9_000}, {"share": 0.1, "budget": 9e3}]
)
def test_limits_are_kept_and_used(analysis, campaign, depth, limit):
    policy = ll.learn_policy(
        analysis, value=100, cost={"coupon": 3, "reminder": 9}, depth=depth, **limit
    )
    chosen = pd.Series(policy.predict(campaign.X))
    used = {
        "share": np.mean(chosen != "control"),
        "budget": chosen.map(policy.options["cost"]).sum(),
    }
    assert 0.7 < max(used[name] / most for name, most in limit.items()) <= 1
    assert policy.values["share_treated"][0] == pytest.approx(used["share"])
    assert policy.values["within_limit"].tolist() == [True, True, False, False, True]


@pytest.mark.parametrize("depth", [2, None])
@pytest.mark.parametrize("options", [{"share": 0}, {"cost": 1e-3, "budget": 0}, {"cost": 5}])
def test_nobody_when_nothing_is_affordable(analysis, campaign, depth, options):
    policy = ll.learn_policy(analysis, depth=depth, **options)
    assert set(policy.predict(campaign.X)) == {"control"}
    assert policy.values["gain"][0] == 0


@pytest.mark.parametrize("depth", [2, None])
def test_a_bad_response_turns_the_policy(analyze, depth):
    study = two_arms(3_000, 0, baseline, lambda X: np.where(X["x2"] > 0, 0.2, -0.2), False)
    policy = ll.learn_policy(analyze(study, features=["x2"], desirable=False), depth=depth)
    assert np.mean(policy.predict(study.X) == (study.X["x2"] <= 0)) > 0.9
    assert policy.values["gain_lower"][0] > 0 > policy.values["estimate"][0]


@pytest.mark.parametrize("depth", [2, None])
def test_people_who_look_alike_are_not_parted(analyze, depth):
    study = two_arms(1_000, 0, baseline, lambda X: 0.3, False)
    analysis = analyze(study, features=[])
    assert ll.learn_policy(analysis, depth=depth).predict(study.X).all()
    assert not ll.learn_policy(analysis, depth=depth, share=0.5).predict(study.X).any()


def test_weights_count_as_people(analyze):
    study = two_arms(4_000, 0, baseline, lambda X: np.where(X["x2"] > 0, 0.3, -0.2), False)
    frame = study.frame.assign(w=np.where(study.frame["x2"] > 0, 1, 9))
    policy = ll.learn_policy(analyze(study, frame, features=["x1"], weight="w"), depth=0)
    assert policy.rules() == "everyone: 0"


def test_partitions_change_nothing(analyze):
    dd = pytest.importorskip("dask.dataframe")
    study = ll.simulate.campaign(3_000)
    lazy, features = dd.from_pandas(study.frame, npartitions=2), ["days_since_order", "plan"]
    here, there = (analyze(study, frame, features=features) for frame in (study.frame, lazy))
    for options in ({"depth": 2}, {"depth": None}):
        one, other = (ll.learn_policy(a, share=0.3, **options, **CAMPAIGN) for a in (here, there))
        pd.testing.assert_frame_equal(one.values, other.values, atol=1e-4)
        assert (other.predict(lazy).compute().to_numpy() == one.predict(study.frame)).all()
    one, other = (ll.evaluate(a, arm="coupon", against="days_since_order") for a in (here, there))
    pd.testing.assert_frame_equal(one.comparison, other.comparison, atol=1e-4)
    with pytest.raises(ll.InputError, match="keep"):
        ll.evaluate(there, scores=np.ones(3_000))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"value": -1}, "value"),
        ({"value": 0}, "desirable=False"),
        ({"cost": float("nan")}, "cost"),
        ({"cost": {"Coupon": 1}}, "no arm 'Coupon'"),
        ({"cost": {"control": 1}}, "must cost 0"),
        ({"budget": 100}, "needs a cost"),
        ({"share": 20}, "0.2 for 20%"),
        ({"depth": 9}, "0 to 4"),
        ({"depth": 1.5}, "whole number"),
        ({"discount": -0.1}, "discount"),
        ({"horizon": -4}, "0 or more"),
    ],
)
def test_refusals(analysis, options, message):
    with pytest.raises(ll.InputError, match=message):
        ll.learn_policy(analysis, **options)


def test_a_rule_learned_from_noise_is_not_flattered():
    """Penalties tuned on all rows would lead each fold's tree to that fold's own luck."""

    def gain(seed):
        rng = np.random.default_rng(seed)
        frame = pd.DataFrame(rng.normal(size=(600, 20))).add_prefix("x")
        frame = frame.assign(arm=rng.integers(0, 2, 600), y=rng.normal(size=600))
        cohort = ll.Cohort.from_frame(frame, treatment="arm", outcome="y", features="x*")
        analysis = ll.analyze(cohort, learner="additive", n_jobs=1)
        return ll.learn_policy(analysis, depth=1).values["gain"][0]

    gains = pd.Series(map(gain, range(120)))
    assert gains.mean() < 2 * gains.sem()
