import numpy as np
import pandas as pd
import pytest
from lifelines import MixtureCureFitter, WeibullFitter
from scipy import stats
from scipy.special import expit

import latelift as ll
from benchmarks.designs import ACCURACY, TWO_HUMPS, Design
from latelift.cohort import sampling


def rmse(estimate, truth):
    return np.sqrt(np.mean((estimate - truth) ** 2))


def test_auto_recovers_toy():
    train, test = ll.simulate.toy(23_000, n_features=5, random_state=11).split(3_000)
    model = ll.DelayedUplift().fit(train.cohort)
    assert rmse(model.effect(test.X), test.truth.effect(test.X)) < 0.06
    assert rmse(model.effect(test.X, horizon=2), test.truth.effect(test.X, horizon=2)) < 0.06
    assert rmse(model.delay_effect(test.X), test.truth.delay_effect(test.X)) < 0.17
    waiting = test.truth.waiting_effect(test.X, times=[0.5, 2])
    assert rmse(model.waiting_effect(test.X, times=[0.5, 2]), waiting) < 0.05
    assert list(model.weights_.index) == ["additive", "boosted"]


def test_trees_find_interactions_and_the_stack_follows_them():
    train, test = ACCURACY["interactions"].draw(0).split(8_000)
    truth = test.truth.effect(test.X)
    models = {
        learner: ll.DelayedUplift(learner, delay="weibull").fit(train.cohort)
        for learner in ("additive", "boosted", "auto")
    }
    errors = {learner: rmse(model.effect(test.X), truth) for learner, model in models.items()}
    assert errors["boosted"] < 0.85 * errors["additive"]
    assert errors["auto"] < 1.1 * errors["boosted"]
    assert models["auto"].weights_["boosted"] > 0.5
    lower, upper = models["auto"].effect_interval(test.X)
    assert np.mean((lower < truth) & (truth < upper)) > 0.88


def test_boosted_follows_effects_that_jump(tmp_path):
    train, test = ACCURACY["thresholds"].draw(7).split(3_000)
    additive, boosted = (
        ll.DelayedUplift(learner, delay="weibull").fit(train.cohort)
        for learner in ("additive", "boosted")
    )
    truth, found = test.truth.effect(test.X), boosted.effect(test.X)
    assert rmse(found, truth) < 0.7 * rmse(additive.effect(test.X), truth)
    boosted.save(tmp_path / "model.latelift")
    np.testing.assert_array_equal(ll.load(tmp_path / "model.latelift").effect(test.X), found)


@pytest.mark.parametrize(
    ("delay", "name"),
    [
        (stats.expon(), "exponential"),
        (stats.weibull_min(2), "weibull"),
        (stats.lognorm(0.7), "lognormal"),
        (stats.fisk(3), "loglogistic"),
        (stats.uniform(0, 2), "transformation"),
        (TWO_HUMPS, "mixture"),
    ],
)
def test_auto_chooses_the_family(delay, name):
    cohort = Design(n=6_000, delay=delay).draw(0).cohort
    assert ll.DelayedUplift("additive").fit(cohort).family_.name == name


def test_with_no_features_the_rate_is_the_mixture_cure_fit(colon):
    roles = {"treatment": "rx", "control": "Obs", "duration": "time", "event": "status"}
    model = ll.DelayedUplift(delay="weibull").fit(ll.Cohort.from_frame(colon, **roles))
    for arm, rows in colon.groupby("rx"):
        cure = MixtureCureFitter(WeibullFitter()).fit(rows["time"] + 0.5, rows["status"])
        assert model.response_rate(rows, arm=arm)[0] == pytest.approx(
            1 - cure.cured_fraction_, abs=0.004
        )


def test_the_last_day_of_a_short_study_counts_whole(cohort_of):
    rng, n = np.random.default_rng(0), 60_000
    day = np.where(rng.random(n) < 0.3, np.floor(rng.exponential(2.5, n)), np.inf)
    watched = rng.integers(0, 7, n)
    cohort = cohort_of(rng.integers(0, 2, n), np.minimum(day, watched), day <= watched)
    model = ll.DelayedUplift().fit(cohort)
    assert cohort.resolution == 1
    assert model.response_rate(cohort, arm=0)[0] == pytest.approx(0.3, abs=0.015)
    assert model.response_rate(cohort, arm=0, horizon=0)[0] == pytest.approx(
        0.3 * -np.expm1(-0.4), abs=0.005
    )


def test_a_feature_that_decides_the_response_is_not_shrunk_away():
    study = Design(n=600, base=lambda X: 60 * X["member"] - 30, follow_up=(20, 30)).draw(0)
    model = ll.DelayedUplift("additive", delay="weibull").fit(study.cohort)
    assert rmse(model.response_rate(study.X, arm=0), study.X["member"]) < 0.05


def test_the_additive_learner_owns_up_to_interactions():
    train, test = Design(n=8_000, gain=lambda X: X["x1"] * X["x2"]).draw(0).split(2_000)
    with pytest.warns(ll.LateliftWarning, match="'x1' and 'x2' interact"):
        model = ll.DelayedUplift("additive", delay="weibull").fit(train.cohort)
    (lower, upper), truth = model.effect_interval(test.X), test.truth.effect(test.X)
    assert np.mean((lower < truth) & (truth < upper)) > 0.9


def test_a_fit_that_stops_early_says_so():
    cohort = Design(delay=stats.lognorm(1.5)).draw(0).cohort
    with pytest.warns(ll.LateliftWarning, match="not converged"):
        model = ll.DelayedUplift(ll.Additive(max_steps=1), delay="weibull").fit(cohort)
    assert "convergence" in [doubt.check for doubt in model.doubts_]


def test_tuning_on_a_sample_gives_the_fit_to_all_rows(monkeypatch):
    study = Design(n=12_000).draw(0)
    whole = ll.DelayedUplift("additive", delay="weibull").fit(study.cohort)
    monkeypatch.setattr(sampling, "SAMPLE_ROWS", 2_500)
    cohort = ll.Cohort.from_frame(study.frame, **study.roles)
    assert len(cohort.sample) < 3_000
    sampled = ll.DelayedUplift("additive", delay="weibull").fit(cohort)
    assert rmse(sampled.effect(study.X), whole.effect(study.X)) < 0.004


def test_weights_count_like_repeated_rows(cohort_of):
    frame = Design(n=3_000).draw(1).frame
    weight = np.where(frame["event"], 3, 1)
    repeated = frame.loc[frame.index.repeat(weight)]
    cohorts = (
        cohort_of(frame["arm"], frame["duration"], frame["event"], {"w": weight}, weight="w"),
        cohort_of(*(repeated[name].to_numpy() for name in ("arm", "duration", "event"))),
    )
    rates = [ll.DelayedUplift(delay="weibull").fit(c).response_rate(frame)[0] for c in cohorts]
    assert rates[0] == pytest.approx(rates[1], abs=0.002)


@pytest.fixture(scope="module")
def dosed():
    rng, n = np.random.default_rng(0), 12_000
    x = rng.normal(size=n)
    dose = np.clip(5 + x + rng.normal(0, 2.5, n), 0, 10)
    delay = np.where(
        rng.random(n) < dose_rate(x, dose), rng.exponential(np.exp(-0.1 * dose)), np.inf
    )
    watched = rng.uniform(0, 6, n)
    columns = {"x": x, "mg": dose, "days": np.minimum(delay, watched), "event": delay <= watched}
    frame = pd.DataFrame(columns)
    return frame, ll.Cohort.from_frame(
        frame, dose="mg", features=["x"], duration="days", event="event"
    )


def dose_rate(x, dose):
    return expit(-1 + 0.5 * x + 1.5 * np.sin(dose / 4))


def test_doses_give_smooth_curves(dosed, tmp_path):
    frame, cohort = dosed
    model, X = ll.DelayedUplift().fit(cohort), frame.iloc[:500]
    for dose in (1.0, 4.3, 9.0):
        assert rmse(model.response_rate(X, arm=dose), dose_rate(X["x"], dose)) < 0.035
    truth = dose_rate(X["x"], 4.3) - dose_rate(X["x"], 0)
    lower, upper = model.effect_interval(X, arm=4.3)
    assert np.mean((lower < truth) & (truth < upper)) > 0.8
    curve = model.dose_curve(cohort, doses=[0, 6])
    assert curve["effect"].tolist() == pytest.approx(
        [0, (dose_rate(frame["x"], 6) - dose_rate(frame["x"], 0)).mean()], abs=0.05
    )
    np.testing.assert_allclose(
        model.dose_curve(cohort, doses=[3, 7])["delay"], np.exp([-0.3, -0.7]), rtol=0.1
    )
    model.save(tmp_path / "dose.latelift")
    np.testing.assert_array_equal(
        ll.load(tmp_path / "dose.latelift").effect(X, arm=2), model.effect(X, arm=2)
    )
    assert model.pending(cohort).mean() == pytest.approx(
        dose_rate(frame["x"], frame["mg"]).mean(), abs=0.015
    )


def test_what_needs_arms_refuses_doses(dosed):
    frame, cohort = dosed
    for refused in (ll.replay, ll.DelayedUplift("boosted", delay="exponential").fit):
        with pytest.raises(ll.InputError, match="discrete arms"):
            refused(cohort)
    with pytest.raises(ll.InputError, match="dose from 0 to 10"):
        ll.DelayedUplift(delay="exponential").fit(cohort).effect(frame, arm=25)
