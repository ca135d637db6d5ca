"""Modifiers of whether and of when people respond."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import latelift as ll
from benchmarks.modifiers import designs
from latelift.simulate import ArmTruth, Truth, observe


def found(table):
    selected = table[table["selected"]]
    return dict(zip(selected["feature"], selected["kind"], strict=True))


@pytest.fixture(scope="module")
def analysis():
    return ll.analyze(designs.delayed(np.random.default_rng(0), 8000).cohort, learner="additive")


def test_whether_is_told_from_when(analysis):
    table = ll.find_modifiers(analysis, fdr=0.01)
    assert found(table) == {"x1": "whether", "x2": "when"}
    evidence = table.set_index("feature")
    assert evidence.loc["x1", "p_when"] > 0.01
    assert evidence.loc["x2", "p_whether"] > 0.01
    assert set(table["verdict"]) == {"mature"}
    assert set(table["horizon"]) == {analysis.supported_horizon}


def test_at_an_early_horizon_hurrying_changes_whether(analysis):
    table = ll.find_modifiers(analysis, horizon=2).set_index("feature")
    assert table.loc["x2", "p_whether"] < 1e-6


def test_on_the_odds_scale_predictors_of_odds_and_pace_modify_nothing():
    rng = np.random.default_rng(0)
    x = designs.normals(rng, 12_000, width=3)

    def arm(a):
        return ArmTruth(
            rate=lambda f: expit(f.x1 - 1.8 + 1.5 * a).to_numpy(),
            scale=lambda f: np.exp(1 + 0.3 * f.x2 - 0.8 * a).to_numpy(),
            delay=stats.weibull_min(2),
        )

    truth = Truth({0: arm(0), 1: arm(1)})
    study = observe(x, truth, rng.integers(0, 2, len(x)), rng.uniform(5, 40, len(x)), rng)
    analysis = ll.analyze(study.cohort, learner="additive")
    assert found(ll.find_modifiers(analysis, fdr=0.01)) == {"x1": "whether", "x2": "when"}
    assert found(ll.find_modifiers(analysis, fdr=0.01, scale="odds")) == {}


def test_a_cohort_is_analysed_first():
    cohort = designs.delayed(np.random.default_rng(1), 800).cohort
    pd.testing.assert_frame_equal(ll.find_modifiers(cohort), ll.find_modifiers(ll.analyze(cohort)))


def test_the_profile_of_whether_is_the_effect_by_group(analysis):
    profile = ll.modifier_profiles(analysis, features=["x1", "x2"])
    whether = profile.query("feature == 'x1' and kind == 'whether'")
    by_group = analysis.ate(horizon=analysis.supported_horizon, by="x1")
    np.testing.assert_allclose(whether["estimate"], by_group["estimate"], atol=1e-6)
    when = profile.query("feature == 'x2' and kind == 'when'")
    truth = -3 * expit(3 * when["value"]) * stats.weibull_min(1.5).mean()
    assert (abs(when["estimate"] - truth) < 3.5 * when["std_error"]).all()
    assert when["std_error"].max() < 0.5
