from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from lifelines import KaplanMeierFitter
from lifelines.utils import restricted_mean_survival_time
from scipy.special import logit

import latelift as ll
from benchmarks.designs import Design

ROLES = {"treatment": "rx", "control": "Obs", "duration": "time", "event": "status"}


def whole(analysis, *arguments, **options):
    table = analysis.source.at(*arguments or [None], **options)
    (scores,) = table.pieces.gather(table.compute)
    return scores


@pytest.mark.parametrize("step", [1, 90])
def test_with_no_features_it_is_kaplan_meier(colon, step):
    table = colon.assign(time=colon["time"] // step * step)
    analysis, times = ll.analyze(ll.Cohort.from_frame(table, **ROLES)), [0, 360, 720, 1800, 2520]
    rates, areas = analysis.rates(times).set_index("arm"), {}
    for arm, rows in table.groupby("rx"):
        km = KaplanMeierFitter().fit(rows["time"], rows["status"])
        np.testing.assert_allclose(rates.loc[arm, "estimate"], 1 - km.predict(times), atol=0.002)
        greenwood = np.diff(km.confidence_interval_.asof(1800)).item() / 3.92
        assert rates.loc[arm, "std_error"].iloc[3] == pytest.approx(greenwood, rel=0.04)
        areas[arm] = restricted_mean_survival_time(km, 1800) + km.predict(1800) * step / 2
    gained = analysis.time_gained(1800).set_index("arm")["estimate"]
    assert gained["Lev+5FU"] == pytest.approx(areas["Obs"] - areas["Lev+5FU"], abs=3)


def test_kaplan_meier_is_exact_whatever_the_response_model(colon):
    fitted = ll.analyze(ll.Cohort.from_frame(colon, **ROLES)).source
    wrong = replace(fitted.sample, parameters=np.full_like(fitted.sample.parameters, 0.7))
    scores = fitted.extrapolation.scorer.at(wrong, np.array([2500.0]))[0][0]
    rows = colon[colon["rx"] == "Obs"]
    km = KaplanMeierFitter().fit(rows["time"], rows["status"])
    assert scores[:, 0].mean() == pytest.approx(1 - km.predict(2500), abs=1e-9)


def test_with_no_censoring_it_is_aipw():
    study = Design().draw(0)
    analysis = ll.analyze(study.cohort, learner="additive")
    scores, frame = whole(analysis, 1.0), study.frame
    outcome = (frame["event"] & (frame["duration"] <= 1)).to_numpy()[:, None]
    received = frame[["arm"]].to_numpy() == [0, 1]
    aipw = scores.predicted + received * (outcome - scores.predicted) / scores.propensity
    np.testing.assert_allclose(scores.value, aipw, atol=1e-12)
    (row,), differences = analysis.ate(1.0).itertuples(), np.diff(aipw)
    assert row.estimate == pytest.approx(differences.mean())
    assert row.std_error == pytest.approx(differences.std(ddof=1) / np.sqrt(len(frame)), rel=0.02)


@pytest.fixture(scope="module")
def confounded():
    """Both assignment and follow-up depend strongly on a feature that drives the response."""
    design = Design(
        n=120_000,
        base=lambda X: 1.2 * X["x1"],
        assignment=lambda X: 0.8 * X["x1"],
        follow_up=(0.0, 4.0),
        resolution=0.125,
    )
    rng = np.random.default_rng(0)
    X = design.features(design.n, rng)
    arm = (rng.random(design.n) < 1 / (1 + np.exp(-design.assignment(X)))).astype(int)
    study = ll.simulate.observe(
        X, design.truth, arm, rng.exponential(np.exp(0.5 - 0.4 * X["x1"])), rng
    )
    return study, ll.analyze(study.cohort, learner="additive", delay="weibull").source


@pytest.mark.parametrize("wrong", ["response", "propensity", "censoring", "response censoring"])
def test_one_wrong_model_leaves_no_bias_but_two_do(confounded, wrong):
    study, fitted = confounded
    scorer = fitted.extrapolation.scorer
    if "censoring" in wrong:
        scorer = replace(
            scorer, censoring=replace(scorer.censoring, hazard=1e-9 * scorer.censoring.hazard)
        )

    def total(chunk):
        if "response" in wrong:
            constants = np.array([logit(0.15), 1.0, 0.5])[:, None]
            chunk = replace(chunk, parameters=np.broadcast_to(constants, chunk.parameters.shape))
        if "propensity" in wrong:
            chunk = replace(chunk, propensity=np.full(chunk.propensity.shape, 0.5))
        return scorer.at(chunk, np.array([1.5]))[0][0].sum(axis=0)

    rates = fitted.nuisances.sum(total) / len(study.frame)
    truth = [study.truth.response_rate(study.X, arm=arm, horizon=1.5).mean() for arm in (0, 1)]
    bias = np.abs(rates - truth).max()
    assert bias > 0.05 if " " in wrong else bias < 0.008


def test_a_payoff_weighs_each_response_by_its_delay():
    study = Design(n=30_000, follow_up=(0.0, 6.0)).draw(0)
    analysis = ll.analyze(study.cohort, learner="additive", delay="exponential")
    for horizon in (2.0, np.inf):
        truth = (np.exp(-0.5 * study.delays) * (study.delays <= horizon)).mean()
        scores = whole(analysis, horizon, payoff=lambda t: np.exp(-0.5 * t))
        np.testing.assert_allclose(scores.value.mean(axis=0), truth, atol=0.009)


def test_trees_remove_confounding_by_an_interaction():
    def tangle(X):
        return 1.2 * np.sign(X["x1"] * X["x2"])

    study = Design(n=8_000, base=tangle, assignment=tangle).draw(0)
    analysis = ll.analyze(study.cohort, delay="weibull")
    propensity = pd.Series(whole(analysis).propensity[:, 1]).groupby(tangle(study.X)).mean()
    assert propensity.tolist() == pytest.approx([0.23, 0.77], abs=0.05)
    (row,) = analysis.ate().itertuples()
    assert row.estimate == pytest.approx(study.truth.effect(study.X).mean(), abs=0.035)
