"""Curves that make sense: they never fall, and a heap of responses at zero is part of them."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import latelift as ll
from latelift.cohort.clock import BEFORE_START, Observed
from latelift.learners.registry import FAMILIES
from latelift.metrics.predictor import Predictor
from latelift.metrics.response import metric
from latelift.response.heap import Heap, Heaped
from latelift.response.likelihood import log_likelihood, log_likelihood_gradient

SAVED = Path(__file__).parents[1] / "compatibility"
HORIZONS = [*np.arange(0, 70, 1.7), 100, 365, 1e4, 1e9, None]


def rates(model, people, arm, horizons=HORIZONS):
    return np.array([model.response_rate(people, arm=arm, horizon=h) for h in horizons])


@pytest.fixture(scope="module")
def campaign():
    study = ll.simulate.campaign(4_000)
    return study, ll.DelayedUplift().fit(study.cohort)


def test_no_rate_falls_under_the_default_learner(campaign):
    study, model = campaign
    assert model.confirmed_["coupon"] < 1
    for arm in ("control", "coupon", "reminder"):
        assert np.diff(rates(model, study.X.head(300), arm), axis=0).min() > -1e-12


def test_effects_are_differences_of_rates_and_no_less_accurate(campaign):
    study, model = campaign
    people = study.X.head(1_000)
    predictor = model.predictor_
    codes = predictor.encoding.encode(people)
    pair = ("control", "coupon")
    fitted = [predictor.parameters(codes, arm) for arm in pair]
    errors = []
    for horizon in (3, 7, 14, 21, 28, np.inf):
        effect = model.effect(people, arm="coupon", horizon=horizon)
        control, treated = (model.response_rate(people, arm=a, horizon=horizon) for a in pair)
        np.testing.assert_allclose(effect, treated - control, atol=1e-12)
        falling = Predictor.means(predictor, pair, fitted, horizon)[1] - control
        truth = study.truth.effect(people, arm="coupon", horizon=horizon)
        errors.append([np.mean((each - truth) ** 2) for each in (effect, falling)])
    kept_rising, left_to_fall = np.mean(errors, axis=0)
    assert kept_rising <= left_to_fall


def test_no_rate_falls_however_the_average_effect_swings(campaign):
    study, model = campaign
    rng = np.random.default_rng(0)
    drawn = model.predictor_.shrinkage("coupon")
    swinging = replace(drawn, share=0.01, averages=rng.normal(0, 0.3, len(drawn.averages)))
    clock = replace(model.predictor_.clock, resolution=0.0)
    predictor = replace(model.predictor_, shrinkages={1: swinging}, clock=clock)
    codes = predictor.encoding.encode(study.X.head(20))
    pair = ("control", "coupon")
    fitted = [predictor.parameters(codes, arm) for arm in pair]
    times = np.union1d(np.geomspace(1e-3, 1e6, 300), drawn.horizons)
    one_by_one = np.array([predictor.means(pair, fitted, time)[1] for time in times])
    assert np.diff(one_by_one, axis=0).min() > -1e-12
    assert 0 <= one_by_one.min() <= one_by_one.max() <= 1
    np.testing.assert_allclose(predictor.curves(pair, fitted, times)[1], one_by_one, atol=1e-12)


@pytest.mark.parametrize("folder", ["format-2", "format-3"])
@pytest.mark.parametrize("name", ["unconfirmed", "borrowing", "stack", "cfr-df"])
def test_no_rate_of_a_saved_model_falls(folder, name):
    model = ll.load(SAVED / folder / f"{name}.latelift")
    people = pd.read_csv(SAVED / folder / "rows.csv")
    for arm in ("control", "high"):
        assert np.diff(rates(model, people, arm, HORIZONS[::2]), axis=0).min() > -1e-12


ROLES = {"treatment": "arm", "features": "x*", "duration": "days", "event": "done", "id": "key"}
CLOCKS = ["days", "exact", "minutes"]


def heaped(clock, n=6_000, share=lambda frame: 0.3, shape=1.0):
    """A `share` of responses comes at once: on day 0, at exactly 0, or within minutes. The others
    take 10 days in the control and 7 in the arm, so that the delay effect is -2.1 by default."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(n, 2))).add_prefix("x")
    frame = frame.assign(arm=rng.integers(0, 2, n), key=range(n))
    at_once = rng.lognormal(-5, 1.5, n) if clock == "minutes" else 0.0
    later = np.where(frame["arm"], 7, 10) * rng.weibull(shape, n)
    delay = np.where(rng.random(n) < share(frame), at_once, later)
    delay[rng.random(n) > expit(frame["x0"] / 2)] = np.inf
    watched = rng.uniform(20, 90, n)
    if clock == "days":
        delay, watched = np.floor([delay, watched])
    return frame.assign(days=np.minimum(delay, watched), done=delay <= watched)


def fitted(frame, learner="additive", delay="weibull"):
    return ll.DelayedUplift(learner, delay=delay).fit(ll.Cohort.from_frame(frame, **ROLES))


@pytest.mark.parametrize("clock", CLOCKS)
def test_a_heap_on_day_zero_leaves_the_delay_effect_right(clock, tmp_path):
    frame = heaped(clock, 12_000)
    analysis = ll.analyze(ll.Cohort.from_frame(frame, **ROLES))
    analysis.model.save(tmp_path / "model")
    effects = analysis.model.delay_effect(frame)
    assert effects.mean() == pytest.approx(-2.1, abs=0.5)  # two standard errors
    np.testing.assert_allclose(ll.load(tmp_path / "model").delay_effect(frame), effects, rtol=1e-5)

    average = analysis.delay_ate().iloc[0]
    assert average["lower"] < -2.1 < average["upper"]
    control = frame[frame["arm"] == 0]
    for horizon in (0.5 if clock == "minutes" else 0, 3):
        seen = np.mean(control["done"] & (control["days"] <= horizon))
        predicted = analysis.model.response_rate(control, arm=0, horizon=horizon)
        assert predicted.mean() == pytest.approx(seen, abs=0.01)
    assert np.diff(rates(analysis.model, frame.head(50), 1), axis=0).min() > -1e-12


@pytest.mark.parametrize(
    ("learner", "delay", "clock"),
    [
        *(("additive", family, CLOCKS[k % 3]) for k, family in enumerate(FAMILIES)),
        ("boosted", "weibull", "days"),
        (ll.TDF(n_networks=1, max_steps=500), "weibull", "exact"),
        (ll.CFRDF(n_networks=1, max_steps=500), "weibull", "minutes"),
    ],
    ids=lambda part: getattr(part, "name", part),
)
def test_features_move_the_heap_under_every_learner_and_family(learner, delay, clock):
    if not isinstance(learner, str):
        pytest.importorskip("jax")
    frame = heaped(clock, 4_000, lambda frame: expit(1.5 * frame["x1"] - 1))
    model = fitted(frame, learner, delay)
    in_heap = expit(1.5 * frame["x1"] - 1)
    by_day_1 = expit(frame["x0"] / 2) * (in_heap + (1 - in_heap) * -np.expm1(-1 / 10))
    predicted = model.response_rate(frame, arm=0, horizon=0 if clock == "days" else 1)
    assert model.family_.name == delay
    assert isinstance(model.predictor_.family, Heaped)
    assert np.abs(predicted - by_day_1).mean() < 0.025


def test_a_heap_is_fitted_alike_on_dask():
    dd = pytest.importorskip("dask.dataframe")
    frame = heaped("minutes", 2_000)
    expected = fitted(frame).delay_effect(frame)
    found = fitted(dd.from_pandas(frame, npartitions=3)).delay_effect(frame)
    np.testing.assert_allclose(found, expected, atol=1e-3)


@pytest.mark.parametrize("clock", ["days", "exact"])
@pytest.mark.parametrize("shape", [0.5, 1.0, 2.0])
def test_a_steep_start_is_no_heap(clock, shape, monkeypatch):
    frame = heaped(clock, 4_000, lambda frame: 0.0, shape)
    found = fitted(frame).delay_effect(frame)
    monkeypatch.setattr(metric, "suspected", lambda rows, clock: None)
    np.testing.assert_array_equal(found, fitted(frame).delay_effect(frame))


@pytest.mark.parametrize("name", FAMILIES)
def test_the_gradient_and_the_mean_of_a_heaped_family(name):
    rng = np.random.default_rng(0)
    family = Heaped(FAMILIES[name](), Heap((BEFORE_START, 0.01, 0.1))).adapted(rng.gamma(2, 1, 99))
    lower = np.array([BEFORE_START, 0.05, 0.5, 1.0, 2.0])
    upper = np.array([0.1, 0.05, 0.5, 1.5, 2.0])
    seen = Observed(lower, upper, np.array([True, False, True, True, False]))
    parameters = rng.normal(0, 0.3, (2 + family.n_shapes, 5))
    value, gradient = log_likelihood_gradient(family, parameters, seen)
    np.testing.assert_allclose(value, log_likelihood(family, parameters, seen))
    for k, step in enumerate(1e-6 * np.eye(len(parameters))[:, :, None]):
        up, down = (log_likelihood(family, parameters + s, seen) for s in (step, -step))
        np.testing.assert_allclose(gradient[k], (up - down) / 2e-6, atol=1e-6)

    times = np.linspace(1e-9, 3, 30_001)
    waiting = np.exp(family.log_sf(times[:, None], parameters[1:, None]))
    area = np.trapezoid(waiting, times, axis=0)
    np.testing.assert_allclose(family.restricted_mean(3, parameters[1:]), area, rtol=1e-3)
