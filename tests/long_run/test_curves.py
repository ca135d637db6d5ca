"""Curves that make sense: they never fall, and a heap of responses at zero is part of them."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import latelift as ll
from latelift.metrics.predictor import Predictor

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
    assert model.confirmed_["reminder"] < 1
    for arm in ("control", "coupon", "reminder"):
        assert np.diff(rates(model, study.X.head(300), arm), axis=0).min() > -1e-12


def test_effects_are_differences_of_rates_and_no_less_accurate(campaign):
    study, model = campaign
    people = study.X.head(1_000)
    predictor = model.predictor_
    codes = predictor.encoding.encode(people)
    pair = ("control", "reminder")
    fitted = [predictor.parameters(codes, arm) for arm in pair]
    errors = []
    for horizon in (3, 7, 14, 21, 28, np.inf):
        effect = model.effect(people, arm="reminder", horizon=horizon)
        control, treated = (model.response_rate(people, arm=a, horizon=horizon) for a in pair)
        np.testing.assert_allclose(effect, treated - control, atol=1e-12)
        falling = Predictor.means(predictor, pair, fitted, horizon)[1] - control
        truth = study.truth.effect(people, arm="reminder", horizon=horizon)
        errors.append([np.mean((each - truth) ** 2) for each in (effect, falling)])
    kept_rising, left_to_fall = np.mean(errors, axis=0)
    assert kept_rising <= left_to_fall


def test_no_rate_falls_however_the_average_effect_swings(campaign):
    study, model = campaign
    rng = np.random.default_rng(0)
    drawn = model.predictor_.shrinkage("reminder")
    swinging = replace(drawn, share=0.01, averages=rng.normal(0, 0.3, len(drawn.averages)))
    clock = replace(model.predictor_.clock, resolution=0.0)
    predictor = replace(model.predictor_, shrinkages={2: swinging}, clock=clock)
    codes = predictor.encoding.encode(study.X.head(20))
    pair = ("control", "reminder")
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
