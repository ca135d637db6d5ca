"""What stops or bounds advice: no chance of an arm, a changed feature, a reversed flag."""

import duckdb
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import latelift as ll
from latelift.policy.learning import Choice
from latelift.policy.stakes import Stakes

GAIN = ("gain", "gain_lower", "gain_upper")


def cohort_of(frame, **roles):
    return ll.Cohort.from_frame(frame, **{"treatment": "arm", "outcome": "y"} | roles)


def analyzed(frame, learner="additive", **roles):
    return ll.analyze(cohort_of(frame, **roles), learner=learner, n_jobs=1)


def warned(analysis, check):
    return [doubt for doubt in analysis.doubts if doubt.check == check]


def holds(row, truth, names=("estimate", "lower", "upper")):
    """Within three standard errors, as there are dozens of such comparisons here."""
    estimate, lower, upper = row[list(names)]
    return abs(estimate - truth) < 3 * (upper - lower) / (2 * 1.96)


def open_to_all(analysis):
    stakes = Stakes.of(analysis.cohort, None, 1.0, 0.0, None, None, 0.0)
    return Choice.of(analysis, stakes, None, 2, 0.95).open_to_all.tolist()


# People with no chance of an arm


def offered(n=6_000, seed=0):
    """Half of those with a score over 0.6 get an offer. It gains them 4, and loses others 3."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"score": rng.random(n), "age": rng.integers(20, 70, n)})
    frame["chance"] = 0.5 * (frame["score"] > 0.6)
    treated = rng.random(n) < frame["chance"]
    frame["effect"] = np.where(frame["score"] > 0.6, 4.0, -3.0)
    frame["y"] = 5 * frame["score"] + treated * frame["effect"] + rng.normal(0, 3, n)
    return frame.assign(arm=np.where(treated, "offer", "control"))


@pytest.fixture(scope="module", params=[None, {"offer": "chance"}], ids=["estimated", "stated"])
def offer(request):
    return analyzed(offered(), features=["score", "age"], propensity=request.param)


@pytest.mark.parametrize("depth", [0, 2, None])
def test_no_rule_gives_an_arm_to_people_who_had_no_chance_of_it(offer, depth, tmp_path):
    with pytest.warns(ll.LateliftWarning, match=r"no chance of arm 'offer' where score is at most"):
        policy = ll.learn_policy(offer, cost=1, depth=depth)
    people = offered(20_000, seed=1)
    arms = policy.predict(people)
    given = arms == "offer"
    assert not given[people["score"] <= 0.6].any()
    assert given[people["score"] > 0.6].mean() > 0.95

    values = policy.values.set_index("policy")
    true_gain = np.mean(given * (people["effect"] - 1))
    assert holds(values.loc["learned"], true_gain, GAIN)
    assert values.loc["learned", "gain_lower"] > 0.7 * true_gain
    assert values.loc["everybody: offer", ["estimate", "gain", "gain_lower"]].isna().all()
    assert "no chance" in values.loc["everybody: offer", "note"]

    policy.save(tmp_path / "policy")
    assert (ll.load(tmp_path / "policy").predict(people) == arms).all()
    if depth is not None:
        assert (duckdb.sql(f"SELECT {policy.sql()} AS a FROM people").df()["a"] == arms).all()


def test_an_arm_that_some_had_no_chance_of_is_not_open_to_all(offer):
    assert open_to_all(offer) == [True, False]


def test_the_average_over_people_who_had_no_chance_cannot_be_told(offer):
    everyone = offer.ate().iloc[0]
    assert everyone[["estimate", "lower", "upper", "p_value"]].isna().all()
    assert "population='overlap'" in everyone["note"]
    for population in ("overlap", "treated"):
        table = offer.ate(population=population)
        assert holds(table.iloc[0], 4.0)
        assert table["std_error"][0] < 0.2
        assert "note" not in table
    assert offer.ate(by="score")["estimate"].notna().tolist() == [False, False, False, True]


def test_a_report_is_written_where_some_had_no_chance(offer, tmp_path):
    ll.write_report(offer, tmp_path / "report.html")
    assert "no chance of arm" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("depth", [2, None])
@pytest.mark.parametrize("stated", [False, True])
def test_each_arm_has_its_own_people_and_needs_a_control(depth, stated):
    rng = np.random.default_rng(2)
    n = 9_000
    frame = pd.DataFrame({"x": rng.random(n), "region": rng.choice(list("NESW"), n)})
    frame.loc[rng.random(n) < 0.1, "x"] = np.nan
    has_a = frame["x"].between(0.3, 0.8)
    has_b = frame["region"] != "N"
    has_control = frame["region"] != "S"
    chances = np.column_stack([has_control, has_a, has_b]).astype(float)
    chances /= chances.sum(axis=1, keepdims=True)
    arm = (rng.random(n)[:, None] > chances.cumsum(axis=1)[:, :2]).sum(axis=1)
    frame[["a", "b"]] = chances[:, 1:]
    frame["arm"] = np.array(["control", "a", "b"])[arm]
    frame["y"] = np.array([0, 2, 1])[arm] + rng.normal(0, 1, n)
    propensity = {"a": "a", "b": "b"} if stated else None
    analysis = analyzed(frame, features=["x", "region"], propensity=propensity)

    arms = ll.learn_policy(analysis, depth=depth).predict(frame)
    assert not (arms == "a")[~has_a].any()
    assert not (arms == "b")[~has_b].any()
    assert (arms == "control")[~has_control].all()
    assert (arms == "a")[has_a & has_control].mean() > 0.9
    assert open_to_all(analysis) == [True, False, False]


@pytest.mark.parametrize("propensity", [None, {1: "chance"}])
def test_an_edge_along_a_sum_of_features_is_kept_to(propensity):
    rng = np.random.default_rng(6)
    frame = pd.DataFrame(rng.normal(size=(12_000, 3)), columns=list("abc"))
    eligible = frame["a"] + frame["b"] > 0.5
    frame["chance"] = 0.5 * eligible
    frame["arm"] = (rng.random(len(frame)) < frame["chance"]).astype(int)
    frame["y"] = frame["arm"] + rng.normal(size=len(frame))
    analysis = analyzed(frame, features=list("abc"), propensity=propensity)
    given = ll.learn_policy(analysis).predict(frame) == 1
    assert given[~eligible].mean() < 0.005
    assert given[eligible].mean() > 0.7


def test_a_rule_for_a_ratio_keeps_to_those_who_had_a_chance():
    frame = offered().assign(visits=lambda table: 1 + table["age"] % 3)
    metrics = {
        "spend": ll.Mean("y"),
        "visits": ll.Mean("visits"),
        "per": ll.Ratio("spend", "visits"),
    }
    analysis = analyzed(frame, outcome=None, metrics=metrics, features="score")
    policy = ll.learn_policy(analysis, measure="per")
    given = policy.predict(frame) == "offer"
    assert not given[frame["score"] <= 0.6].any()
    assert holds(policy.values.iloc[0], 4 * given.mean() / frame["visits"].mean(), GAIN)


def test_an_arm_is_given_to_nobody_if_no_feature_says_who_had_a_chance():
    analysis = analyzed(offered(2_000), features=["age"], propensity={"offer": "chance"})
    policy = ll.learn_policy(analysis)
    assert policy.rules() == "everyone: control"
    assert "no feature says who" in policy.doubts[0].message


def ordinary(design, seed):
    """A table with fair overlap, its chances, and any further roles."""
    rng = np.random.default_rng(seed)
    n = 60 if design == "small" else 4_000
    frame = pd.DataFrame({"x": rng.normal(size=n), "z": rng.exponential(size=n) ** 3})
    frame["level"] = (rng.zipf(1.3, n) % 300).astype(str)
    frame["store"] = rng.integers(0, 24, n)
    frame["y"] = rng.normal(size=n)
    chance = np.full(n, 0.03 if design == "rare arm" else 0.5)
    draw = rng.random(n)
    roles = {}
    if design == "confounded":
        chance = 0.05 + 0.9 * expit(3 * frame["x"])
    elif design == "clusters":
        chance[:] = 0.25
        draw = rng.random(24)[frame["store"]]
        frame["x"] = rng.normal(size=24)[frame["store"]]
        frame["level"] = (frame["store"] % 9).astype(str)
        roles = {"cluster": "store"}
    elif design == "weights":
        roles = {"weight": "w"}
        frame["w"] = rng.lognormal(0, 1.5, n)
    frame = frame.assign(chance=chance, arm=(draw < chance).astype(int))
    if design == "counts":
        frame = frame.assign(x=frame["x"].round(), z=frame["z"] > 1, y=frame["y"] > 0, level="a")
        frame = frame.drop(columns="store").value_counts().reset_index()
        roles = {"count": "count"}
    return frame, roles | {"features": ["x", "z", "level"], "categorical": "level"}


@pytest.mark.parametrize(
    "design", ["confounded", "small", "rare arm", "clusters", "weights", "counts"]
)
def test_chance_alone_bars_nobody_and_drops_no_feature(design):
    for seed in range(6):
        frame, roles = ordinary(design, seed)
        assert cohort_of(frame, **roles).eligibility.ungated.all()
        assert len(cohort_of(frame, propensity={1: "chance"}, **roles).features) == 3


# A feature that the treatment changed

EFFECT = 0.3 * 0.4  # 30 points more open, and those who open respond 40 points more often


@pytest.fixture(scope="module")
def opened():
    rng = np.random.default_rng(3)
    n = 6_000
    frame = pd.DataFrame({"arm": rng.integers(0, 2, n), "age": rng.normal(size=n)})
    frame["opened"] = rng.random(n) < 0.2 + 0.3 * frame["arm"]
    return frame.assign(y=rng.random(n) < 0.1 + 0.4 * frame["opened"], own=0.5)


@pytest.mark.parametrize("propensity", [{1: 0.5}, "own"])
def test_a_changed_feature_is_named_and_not_adjusted_for(opened, propensity):
    with pytest.warns(ll.LateliftWarning, match="'opened' differs between the arms"):
        analysis = analyzed(opened, features=["age", "opened"], propensity=propensity)
    assert holds(analysis.ate().iloc[0], EFFECT)
    assert analysis.diagnostics.set_index("check").loc["after treatment", "status"] == "warning"
    assert analysis.model.feature_names_in_.tolist() == ["age"]
    assert ll.learn_policy(analysis, depth=None).features == ["age"]
    assert analysis.ate(by="opened")["opened"].tolist() == [False, True]

    advised = analyzed(opened, features="age", keep="opened", propensity=propensity)
    assert not advised.doubts
    pd.testing.assert_frame_equal(advised.ate(), analysis.ate())
    assert [ll.decide(each, depth=0).action for each in (analysis, advised)] == ["fix", "ship"]


def test_a_changed_feature_is_found_among_three_arms_with_one_column(opened):
    frame = opened.assign(arm=opened["arm"] * np.where(opened["age"].rank() % 2, 1, 2))
    frame["own"] = np.where(frame["arm"] > 0, 0.25, 0.5)
    cohort = cohort_of(frame, control=0, features=["age", "opened"], propensity="own")
    assert cohort.features == ["age"]


def test_a_derived_feature_that_the_treatment_changed_is_left_out():
    rng = np.random.default_rng(4)
    n = 3_000
    people = pd.DataFrame({"id": range(n), "arm": rng.integers(0, 2, n), "sent": "2026-02-01"})
    orders = people.loc[people.index.repeat(rng.poisson(2 + people["arm"])), ["id"]]
    days = rng.integers(0, 60, len(orders)).astype("m8[D]")  # the treatment began before `sent`
    orders["at"] = np.datetime64("2026-01-01") + days
    roles = {"id": "id", "treatment": "arm", "start": "sent", "time": "at", "cutoff": "2026-03-02"}
    cohort = ll.Cohort.from_events(people, orders, propensity={1: 0.5}, **roles)
    assert "past_count" not in cohort.features
    assert "'past_count'" in warned(cohort, "after treatment")[0].message
    analysis = ll.analyze(cohort, learner="additive", delay="weibull")
    assert holds(analysis.ate(20, measure="count").iloc[0], 21 / 60)


def test_a_broken_split_is_not_blamed_on_a_feature(opened):
    lost = (opened["arm"] == 1) & (opened.index % 3 == 0)
    analysis = analyzed(opened[~lost], features="age", propensity={1: 0.5})
    assert [doubt.check for doubt in analysis.doubts] == ["assignment"]


def test_without_stated_chances_the_assumption_is_said_where_it_matters(opened):
    (doubt,) = warned(analyzed(opened, features=["age", "opened"]), "assumption")
    assert "'opened'" in doubt.message
    assert "not to be random" in doubt.message
    assert "propensity" in doubt.remedy

    harmless = opened.assign(y=opened["age"] > 0)
    assert not warned(analyzed(harmless, features=["age", "opened"]), "assumption")
    metrics = {"bought": ll.Mean("bought")}
    both = analyzed(
        harmless.assign(bought=opened["y"]), features=["age", "opened"], metrics=metrics
    )
    (doubt,) = warned(both, "assumption")
    assert "'bought'" in doubt.message


def test_an_observational_study_says_so_and_is_adjusted():
    rng = np.random.default_rng(5)
    x = rng.normal(size=4_000)
    arm = rng.random(len(x)) < expit(x)
    frame = pd.DataFrame({"x": x, "arm": arm, "y": x + arm + rng.normal(size=len(x))})
    assert "observational=True" in warned(analyzed(frame, features="x"), "assumption")[0].remedy
    wrong = cohort_of(frame, features="x", propensity={True: 0.5})
    assert "observational=True" in wrong.doubts[0].remedy

    analysis = analyzed(frame, features="x", observational=True)
    assert not analysis.doubts
    assert holds(analysis.ate().iloc[0], 1.0)
    kept = cohort_of(frame, features="x", propensity={True: 0.5}, observational=True)
    assert kept.features == ["x"]


# The rule that follows the model


@pytest.mark.parametrize("seed", range(3))
def test_the_model_rule_agrees_with_the_models_effects(seed):
    rng = np.random.default_rng(seed)
    n = 3_000
    frame = pd.DataFrame(rng.normal(size=(n, 3)), columns=list("abc"))
    frame["arm"] = rng.integers(0, 2, n)
    frame["y"] = rng.random(n) < 0.05 + 0.7 * expit(2 * frame["a"]) + 0.08 * frame["arm"]
    analysis = analyzed(frame, "auto", features=list("abc"))
    effects = analysis.model.effect(frame)
    assert analysis.model.confirmed_[1] < 1

    policy = ll.learn_policy(analysis, cost=0.95 * effects.min(), depth=None)
    assert policy.predict(frame).all()
    assert holds(policy.values.iloc[0], 0.08 - 0.95 * effects.min(), GAIN)
    cost = np.quantile(effects, 0.4)
    given = ll.learn_policy(analysis, cost=cost, depth=None).predict(frame) == 1
    assert np.mean(given == (effects > cost)) > 0.99


# A flag the wrong way round


def test_a_holdout_flag_given_as_received_is_refused(opened):
    took = (opened["arm"] == 1) & (opened.index % 5 < 3)
    with pytest.raises(ll.InputError, match="'held_out', given as received, is the wrong way"):
        cohort_of(opened.assign(held_out=~took), received="held_out")
    assert "received" in cohort_of(opened.assign(took=took), received="took").measures
    unmoved = opened.assign(took=opened["age"] > 0)
    assert "received" in cohort_of(unmoved, received="took").measures
