"""Every metric, a user's own among them, through every question."""

import pickle

import numpy as np
import pandas as pd
import pytest

import latelift as ll
from tests.metrics.shop import METRICS, UNTIMED, shop

NAMES = ["response", "count", "amount", *METRICS]
RESPONSES = ("response", "stayed", "unsubscribed")
RATIOS = ("basket", "per buyer")
every_metric = pytest.mark.parametrize("measure", NAMES)


def horizon_of(measure):
    return None if measure in UNTIMED else 28


@pytest.fixture(scope="module")
def study():
    study = shop(4_000)
    study.people["took"] = (study.people["arm"] == "offer") & (study.people["age"] < 70)
    return study


@pytest.fixture(scope="module")
def analysis(study):
    return ll.analyze(study.cohort(received="took"), delay="weibull")


@pytest.fixture(scope="module")
def truth():
    """Levels by arm, and by arm and membership, in a far larger shop with finished windows."""
    large = shop(200_000, entry=1, days=28, seed=1)
    levels = large.levels(28, ["arm"]), large.levels(28, ["arm", "member"])
    lines = large.lines[large.lines["at"] >= large.people["sent_at"].min()]
    counts = lines.groupby("customer").size().reindex(large.people["customer"], fill_value=0)
    for table, groups in zip(levels, (["arm"], ["arm", "member"]), strict=True):
        table["count"] = counts.groupby([large.people[g].to_numpy() for g in groups]).mean()
    return levels


@pytest.fixture(scope="module")
def saved(analysis, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.latelift"
    analysis.model.save(path)
    return ll.load(path)


def near(table, truth):
    return (np.abs(table["estimate"] - np.asarray(truth)) < 3.5 * table["std_error"]).all()


@every_metric
def test_averages_and_groups_hold_the_truth(analysis, truth, measure):
    whole, by_member = (levels[measure] for levels in truth)
    asked = {"horizon": horizon_of(measure), "measure": measure}
    assert near(analysis.rates(**asked), whole)
    for population in ("all", "treated", "overlap"):
        assert near(analysis.ate(population=population, **asked), whole["offer"] - whole["control"])
    assert near(analysis.lift(**asked), whole["offer"] / whole["control"] - 1)
    assert near(analysis.subgroups("member", **asked), by_member["offer"] - by_member["control"])
    means = analysis.scores(**asked).mean()
    np.testing.assert_allclose(means, analysis.rates(**asked)["estimate"], rtol=1e-6)
    assert analysis.sensitivity(**asked)["e_value"][0] >= 1


@every_metric
def test_the_scorecard_says_what_ate_says(analysis, measure):
    card = analysis.scorecard(28, measures=NAMES).set_index("measure").loc[measure]
    effect = analysis.ate(horizon_of(measure), measure=measure).iloc[0]
    assert (
        card[["estimate", "lower", "upper"]].tolist()
        == effect[["estimate", "lower", "upper"]].tolist()
    )
    assert card["lift"] == pytest.approx(card["estimate"] / card["control"])
    bad = measure in ("unsubscribed", "tickets", "heavy")
    assert card["finding"] == ("worse" if bad else "better")


@pytest.fixture(scope="module")
def without_past(study):
    """With no past orders among the features, a person's true effect is that of their group."""
    return ll.analyze(study.cohort(past=0), delay="weibull")


@every_metric
def test_peoples_intervals_hold_their_effects(study, without_past, truth, measure):
    asked = {"horizon": horizon_of(measure), "measure": measure}
    lower, upper = without_past.model.effect_interval(study.people, **asked)
    by_member = truth[1][measure]
    true_effect = study.people["member"].map(by_member["offer"] - by_member["control"])
    assert np.mean((lower <= true_effect) & (true_effect <= upper)) > 0.75


@every_metric
def test_people_get_effects_that_a_saved_model_repeats(analysis, saved, measure):
    asked = {"horizon": horizon_of(measure), "measure": measure}
    table = analysis.model.predict_frame(analysis.cohort, **asked)
    pd.testing.assert_frame_equal(table, saved.predict_frame(analysis.cohort, **asked))
    member = analysis.cohort.tables.frame(lambda people: people["member"])
    # A ratio's `ate` weighs people by their denominator, and members order twice as often.
    of_group = analysis.ate(by="member", **asked).set_index("member")["estimate"]
    std_error = analysis.ate(**asked)["std_error"].iloc[0]
    assert abs(table["effect"].mean() - member.map(of_group).mean()) < 3 * std_error


@every_metric
def test_rankings_and_modifiers_find_members_only_where_they_differ(analysis, measure):
    asked = {"horizon": horizon_of(measure), "measure": measure}
    found = ll.find_modifiers(analysis, fdr=0.01, **asked).set_index("feature")
    ranked = ll.evaluate(analysis, scores="member", **asked).summary.iloc[0]
    assert not found["selected"]["age"]
    if measure in ("count", "amount", "revenue", "basket", "per buyer", "margin"):
        assert found["selected"]["member"]
        assert ranked["lower"] > 0
    if measure in ("tickets", "heavy", "unsubscribed"):
        assert not found["selected"].any()
        assert abs(ranked["estimate"]) < 3 * ranked["std_error"]
    assert len(ll.evaluate(analysis, **asked).curves) == 20
    assert len(ll.modifier_profiles(analysis, features=["member"], **asked)) >= 2


@every_metric
@pytest.mark.parametrize("depth", [1, None])
def test_a_policy_goes_the_way_that_is_better(analysis, measure, depth, tmp_path):
    asked = {"horizon": horizon_of(measure), "measure": measure}
    policy = ll.learn_policy(analysis, depth=depth, **asked)
    bad = measure in ("unsubscribed", "tickets", "heavy")
    effect = analysis.ate(**asked)["estimate"][0]
    values = policy.values.set_index("policy")
    assert values["gain"]["everybody: offer"] == pytest.approx(-effect if bad else effect)
    assert (values["share_treated"]["learned"] < 0.3) == bad
    policy.save(tmp_path / "policy")
    again = ll.load(tmp_path / "policy")
    assert (again.predict(analysis.cohort) == policy.predict(analysis.cohort)).all()
    assert again.evaluate(analysis)["gain"][2] == pytest.approx(values["gain"]["everybody: offer"])


@every_metric
def test_the_last_look_agrees_with_the_analysis(analysis, measure):
    horizon = None if measure in UNTIMED else 16
    cutoffs = ["2026-02-05", "2026-02-12", "2026-02-19"]
    looks = ll.monitor(analysis, measure=measure, horizon=horizon, cutoffs=cutoffs, delay="weibull")
    whole = analysis.ate(horizon, measure=measure, sequential=True).iloc[0]
    last = looks.iloc[-1]
    assert abs(last["estimate"] - whole["estimate"]) < 0.5 * whole["std_error"]
    assert last["std_error"] == pytest.approx(whole["std_error"], rel=0.1)
    if measure in ("unsubscribed", "tickets"):
        assert last["decision"] == "stop for harm"


def refused_or_answered(question, measure, answerable):
    if answerable:
        assert len(question())
    else:
        with pytest.raises(ll.InputError, match=f"metric {measure!r}"):
            question()


@every_metric
def test_what_a_metric_cannot_answer_is_refused_by_name(analysis, measure):
    cohort, model, asked = analysis.cohort, analysis.model, {"measure": measure}
    timed, response = measure not in UNTIMED, measure in RESPONSES
    replayed = {"cutoffs": ["2026-02-12"], "learner": "additive", "delay": "weibull", "horizon": 16}
    questions = [
        (timed, lambda: analysis.ate([7, 28], **asked)),
        (timed, lambda: analysis.curve(**asked)),
        (timed, lambda: analysis.payback(**asked).columns),
        (timed, lambda: model.effect(cohort, horizon=20, **asked)),
        (timed, lambda: ll.replay(analysis, **replayed, **asked).dropna(subset="estimate")),
        (response, lambda: analysis.delay_ate(**asked)),
        (response, lambda: analysis.time_gained(**asked)),
        (response, lambda: analysis.hazard_ratio(**asked)),
        (response, lambda: analysis.log_rank(**asked)),
        (response, lambda: analysis.medians(**asked)),
        (response, lambda: analysis.at_risk(**asked)),
        (response, lambda: analysis.forecast(**asked)),
        (response, lambda: analysis.verdict(**asked)),
        (response, lambda: analysis.response_curves(**asked)),
        (response, lambda: analysis.delay_sensitivity(**asked)),
        (response, lambda: analysis.about(measure).follow_up),
        (response, lambda: model.pending(cohort, **asked)),
        (response, lambda: model.strata(cohort, **asked)),
        (response, lambda: model.delay_effect(cohort, **asked)),
        (
            response or measure == "heavy",
            lambda: ll.find_modifiers(analysis, scale="odds", **asked),
        ),
        (measure not in RATIOS, lambda: analysis.ate(population="compliers", **asked)),
        (
            timed and measure not in RATIOS,
            lambda: ll.learn_policy(analysis, horizon=28, discount=0.01, **asked).values,
        ),
        (
            timed,
            lambda: ll.learn_policy(analysis, horizon=28, cost_per_event=0.01, **asked).values,
        ),
    ]
    for answerable, question in questions:
        refused_or_answered(question, measure, answerable)


def test_a_metric_that_the_history_lacks_borrows_nothing_and_says_so(study):
    cohort = study.cohort({"orders": METRICS["orders"]})
    analysis = ll.analyze(cohort, history=study.cohort({}), learner="additive", delay="weibull")
    own = analysis.without_history.ate(14, measure="orders")
    pd.testing.assert_frame_equal(analysis.ate(14, measure="orders"), own)
    card = analysis.scorecard(14)
    assert card["estimate"][0] == own["estimate"][0]
    assert "borrows nothing" in card["note"][0]
    assert (analysis.about("orders").borrowed["share"] == 0).all()


def test_metrics_are_fitted_when_first_asked_for_and_share_their_nuisances(study):
    analysis = ll.analyze(study.cohort(), learner="additive", delay="weibull")
    (split,) = analysis.study.splits
    assert list(split._trainings) == ["response"]
    analysis.ate(14, measure="basket")
    assert list(split._trainings) == ["response", "revenue", "orders"]
    sources = [analysis.study.fitted(name) for name in ("revenue", "orders", "stayed")]
    assert len({id(source.propensity) for source in sources}) == 1
    assert list(split._censorings) == ["own", "window"]


def test_a_copied_model_has_every_metric_and_no_rows(analysis):
    copy = pickle.loads(pickle.dumps(analysis.model))
    assert not hasattr(copy.predictors_, "study")
    effects = [m.effect(analysis.cohort, measure="basket") for m in (copy, analysis.model)]
    np.testing.assert_array_equal(*effects)
