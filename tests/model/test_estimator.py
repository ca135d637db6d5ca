import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import latelift as ll
from latelift.metrics.response.strata import preferred, shares


@pytest.fixture(scope="module")
def model(analysis):
    return analysis.model


def test_it_is_a_scikit_learn_estimator(model, campaign):
    fresh = clone(model).set_params(learner=[ll.Additive(n_terms=2), "boosted"])
    assert clone(fresh).get_params()["learner"] == [ll.Additive(n_terms=2), "boosted"]
    with pytest.raises(NotFittedError):
        fresh.effect(campaign.X)


def test_analyze_holds_the_model_that_fit_gives(model, campaign):
    alone = ll.DelayedUplift().fit(campaign.cohort)
    np.testing.assert_array_equal(
        alone.predict(campaign.X, arm="coupon"), model.effect(campaign.X, arm="coupon")
    )


def test_answers_agree_with_one_another(model, campaign):
    X = campaign.X.iloc[::40]
    table = model.predict_frame(X, arm="coupon", horizon=10)
    rates = [model.response_rate(X, arm=arm, horizon=10) for arm in ("control", "coupon")]
    assert table.index.equals(X.index)
    np.testing.assert_allclose(table["effect"], rates[1] - rates[0])
    np.testing.assert_allclose(
        table[["lower", "upper"]].T, model.effect_interval(X, arm="coupon", horizon=10)
    )
    np.testing.assert_allclose(table["helped"] - table["harmed"], model.effect(X, arm="coupon"))
    np.testing.assert_allclose(table[["always", "helped", "harmed", "never"]].sum(axis=1), 1)
    assert (table["verdict"] == "mature").all()
    every = model.predict_frame(X)
    np.testing.assert_allclose(
        every["delay_effect_reminder"], model.delay_effect(X, arm="reminder")
    )


def test_the_reminder_hurries_and_wins_nobody(model, campaign):
    X = campaign.X
    assert abs(model.effect(X, arm="reminder").mean()) < 0.03
    assert model.delay_effect(X, arm="reminder").mean() == pytest.approx(-7, abs=1.3)
    assert (model.waiting_effect(X, times=[3, 14], arm="reminder") < 0).all()


def test_pending_is_calibrated_on_a_fresh_batch_of_one_arm(model):
    fresh = ll.simulate.campaign(12_000, days=10, random_state=5)
    rows = fresh.frame["arm"] == "coupon"
    chances = model.pending(ll.Cohort.from_frame(fresh.frame[rows], **fresh.roles))
    responded = fresh.frame.loc[rows, "bought_at"].notna().to_numpy()
    assert (chances[responded] == 1).all()
    later = np.isfinite(fresh.delays.loc[rows, "coupon"].to_numpy()[~responded])
    assert chances[~responded].mean() == pytest.approx(later.mean(), abs=0.035)


def test_a_prediction_does_not_depend_on_its_batch_or_frame(model, campaign):
    X = campaign.X.iloc[:60]
    whole, some = model.effect(X, arm="coupon"), (X["plan"] != "premium").to_numpy()
    np.testing.assert_allclose(model.effect(X[some].iloc[:, ::-1], arm="coupon"), whole[some])
    for frame in (pl.from_pandas(X), pa.Table.from_pandas(X)):
        np.testing.assert_allclose(model.effect(frame, arm="coupon"), whole)
    assert model.predict_frame(X.iloc[:0]).shape[0] == 0


def test_unseen_levels_and_new_gaps_are_named_and_kept(model, campaign):
    X = campaign.X.iloc[:3].assign(plan=["basic", "plus", "gold"])
    with pytest.warns(ll.LateliftWarning, match="'plan'.*'gold'"):
        odd = model.effect(X, arm="coupon")
    np.testing.assert_allclose(odd[:2], model.effect(X.iloc[:2], arm="coupon"))
    with pytest.warns(ll.LateliftWarning, match="'past_spend' has missing"):
        assert np.isfinite(model.effect(X.iloc[:2].assign(past_spend=np.nan), arm="coupon")).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m, X: m.effect(X), "Give arm as one of 'coupon', 'reminder'"),
        (lambda m, X: m.effect(X, arm="Coupon"), "no arm 'Coupon'"),
        (lambda m, X: m.effect(X.drop(columns="age"), arm="coupon"), "lacks the features 'age'"),
        (lambda m, X: m.effect(X, arm="coupon", horizon=-1), "horizon"),
        (lambda m, X: m.effect(X.to_numpy(), arm="coupon"), "ndarray"),
        (lambda m, X: m.effect_interval(X, arm="coupon", level=95), "level"),
        (lambda m, X: m.pending(X), "needs a Cohort"),
        (lambda m, X: clone(m).fit(X), "Give a Cohort"),
    ],
)
def test_bad_calls_name_the_fix(model, campaign, call, message):
    with pytest.raises(ll.InputError, match=message):
        call(model, campaign.X.iloc[:5])


@pytest.mark.parametrize(
    "options", [{"learner": "forest"}, {"delay": "gamma"}, {"n_jobs": 0}, {"learner": []}]
)
def test_bad_options_are_refused(campaign, options):
    with pytest.raises(ll.InputError):
        ll.DelayedUplift(**options).fit(campaign.cohort)


def test_an_eventual_effect_from_short_follow_up_warns():
    study = ll.simulate.campaign(3_000, days=8)
    model = ll.DelayedUplift("additive").fit(study.cohort)
    with pytest.warns(ll.LateliftWarning, match="too early"):
        model.effect(study.X, arm="coupon")
    with pytest.warns(ll.LateliftWarning, match="past the supported horizon"):
        model.effect(study.X, arm="coupon", horizon=30)


def test_strata_and_their_bounds():
    control, treated = np.array([0.2, 0.9]), np.array([0.5, 0.6])
    table = pd.DataFrame(shares(control, treated, desirable=True))
    np.testing.assert_allclose(table.iloc[:, :4], [[0.2, 0.3, 0, 0.5], [0.6, 0, 0.3, 0.1]])
    np.testing.assert_allclose(table[["always_lower", "always_upper"]], [[0, 0.2], [0.5, 0.6]])
    np.testing.assert_allclose(table[["harmed_lower", "harmed_upper"]], [[0, 0.2], [0.3, 0.4]])
    np.testing.assert_allclose(shares(control, treated, desirable=False)["helped"], table["harmed"])


def test_the_preferred_arm_follows_the_rate_and_then_the_delay():
    rates = [np.array([0.2, 0.5, 0.4]), np.array([0.3, 0.4, 0.4])]
    delays = [np.array([1.0, 5.0, 5.0]), np.array([9.0, 1.0, 2.0])]
    assert preferred(rates, delays, desirable=True).tolist() == [1, 0, 1]
    assert preferred(rates, delays, desirable=False).tolist() == [0, 1, 0]


def test_nested_settings_and_any_whole_number_of_jobs(campaign):
    model = ll.DelayedUplift("additive", delay="weibull", n_jobs=np.int64(1))
    model.set_params(learner__n_terms=2)
    assert (model.learner, model.get_params()["learner__n_terms"]) == (ll.Additive(n_terms=2), 2)
    first = model.fit(campaign.cohort).effect(campaign.X, arm="coupon")
    assert model.n_features_in_ == len(campaign.cohort.features)
    again = model.set_params(n_jobs=-2).fit(campaign.cohort).effect(campaign.X, arm="coupon")
    assert (first == again).all()
    with pytest.raises(ValueError, match="no setting 'depth'"):
        model.set_params(learner__depth=2)
