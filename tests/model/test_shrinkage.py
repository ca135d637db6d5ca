import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import latelift as ll
from latelift.findings import gather
from latelift.metrics.shrinkage import Shrinkage
from latelift.report.html import render

ROLES = {"treatment": "arm", "control": 0, "features": "x*"}


def people(n, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(n, 4))).add_prefix("x")
    return rng, frame.assign(arm=rng.integers(0, 3, n))


def chance(frame):
    """Arm 1 adds the same to everyone's chance, and arm 2 does not."""
    varied = (frame["arm"] == 2) * 0.3 * np.tanh(2 * frame["x1"])
    return 0.3 + 0.4 * expit(2 * frame["x0"]) + 0.08 * (frame["arm"] == 1) + varied


@pytest.fixture(scope="module")
def late():
    rng, frame = people(7_500, 0)
    delay = np.where(rng.random(len(frame)) < chance(frame), rng.geometric(0.2, len(frame)), np.inf)
    watched = rng.integers(5, 45, len(frame))
    frame = frame.assign(days=np.minimum(delay, watched), done=delay <= watched)
    return frame, ll.analyze(ll.Cohort.from_frame(frame, duration="days", event="done", **ROLES))


def test_only_the_arm_whose_effect_differs_keeps_its_differences(late):
    frame, analysis = late
    assert analysis.model.confirmed_[1] < 0.5
    assert analysis.model.confirmed_[2] == 1
    assert analysis.model.effect(frame, arm=2).std() > 0.15


@pytest.fixture(scope="module")
def unshrunk(late):
    return ll.DelayedUplift(["additive", "boosted"]).fit(late[1].cohort)


@pytest.mark.parametrize("horizon", [3, 10, None])
def test_what_is_not_kept_of_an_effect_is_the_average_effect(late, unshrunk, horizon):
    frame, analysis = late
    share = analysis.model.confirmed_[1]
    own = unshrunk.effect(frame, arm=1, horizon=horizon)
    mixed = share * own + (1 - share) * analysis.ate(horizon)["estimate"][0]
    effects = analysis.model.effect(frame, arm=1, horizon=horizon)
    assert np.abs(effects - mixed).mean() < 0.001
    assert effects.std() < 0.005
    assert len(np.unique(effects)) > 1_000  # they can still be ranked


def test_every_prediction_tells_the_same_story(late):
    (frame, analysis), days = late, range(11)
    model, rows = analysis.model, frame.head(200)
    table, effect = model.predict_frame(rows, arm=1), model.effect(rows, arm=1)
    rates = [model.response_rate(rows, arm=arm) for arm in (0, 1)]
    strata = model.strata(rows, arm=1)
    for same in (table["effect"], rates[1] - rates[0], strata["helped"] - strata["harmed"]):
        np.testing.assert_allclose(same, effect, atol=1e-12)
    assert ((table["lower"] < effect) & (effect < table["upper"])).all()
    by_day = np.array([0 * effect, *(model.effect(rows, arm=1, horizon=day) for day in days)])
    gained = model.time_gained(rows, arm=1, horizon=days[-1])
    np.testing.assert_allclose(gained, np.trapezoid(by_day, axis=0), atol=0.003)


def test_fit_and_a_saved_file_shrink_as_analyze_does(late, tmp_path):
    frame, analysis = late
    analysis.model.save(tmp_path / "model.latelift")
    expected = analysis.model.effect(frame, arm=1, horizon=7)
    for model in (ll.load(tmp_path / "model.latelift"), ll.DelayedUplift().fit(analysis.cohort)):
        assert model.confirmed_.equals(analysis.model.confirmed_)
        np.testing.assert_allclose(model.effect(frame, arm=1, horizon=7), expected, atol=1e-4)


def test_the_report_says_whose_predictions_are_averages(late):
    findings = gather(late[1], replay=False)
    assert findings.about.confirmed == late[1].model.confirmed_.tolist()
    assert render(findings, None).count("close to its average effect") == 1


def test_a_named_learner_keeps_its_own_predictions(late):
    assert (ll.DelayedUplift("additive").fit(late[1].cohort).confirmed_ == 1).all()


def test_an_outcome_known_at_once_is_shrunk_too():
    gaps = []
    for seed in range(12):
        rng, frame = people(6_000, seed)
        frame["y"] = rng.normal(np.sin(2 * frame["x0"]) + 2 * chance(frame))
        analysis = ll.analyze(ll.Cohort.from_frame(frame, outcome="y", **ROLES))
        assert analysis.model.confirmed_[2] == 1
        effects = analysis.model.effect(frame, arm=1)
        gaps.append(np.abs(effects - analysis.ate()["estimate"][0]).mean())
    assert np.mean(np.less(gaps, 0.001)) > 0.6


def test_a_total_is_shrunk_at_every_horizon():
    rng, frame = people(3_000, 2)
    frame = frame.assign(id=frame.index, start=pd.Timestamp("2026-01-01"))
    orders = frame.loc[frame.index.repeat(rng.poisson(4 * chance(frame)))]
    orders["at"] = orders["start"] + pd.to_timedelta(rng.integers(0, 30, len(orders)), "D")
    log = {"id": "id", "start": "start", "time": "at", "cutoff": "2026-01-30"}
    analysis = ll.analyze(ll.Cohort.from_events(frame, orders, **ROLES, **log))
    for horizon in (9, 25):
        effects = analysis.model.effect(frame, arm=1, horizon=horizon, measure="count")
        average = analysis.ate(horizon, measure="count")["estimate"][0]
        assert np.abs(effects - average).mean() < 0.002


def test_a_shrunken_rate_stays_possible():
    drawn = Shrinkage(
        0.0, np.array([1.0, 3.0, np.inf]), np.array([-0.1, -0.3, 0.2]), np.array([0, 1])
    )
    control = np.array([0.05, 0.5, 0.95])
    np.testing.assert_allclose(drawn.treated(control, control, 2.0), [0, 0.3, 0.75])
    np.testing.assert_allclose(drawn.treated(control, control, np.inf), [0.25, 0.7, 1])


def test_a_feature_with_no_values_confirms_nothing():
    rng, frame = people(12, 0)
    frame = frame[["arm"]].assign(x=np.nan, y=rng.lognormal(0, 2, 12), arm=np.arange(12) % 2)
    with np.errstate(over="raise"):
        analysis = ll.analyze(ll.Cohort.from_frame(frame, outcome="y", **ROLES))
    assert analysis.model.confirmed_[1] == pytest.approx(0.01)


def test_a_few_huge_outcomes_do_not_pass_for_differences_between_people():
    spreads = []
    for seed in range(12):
        rng, frame = people(3_000, seed)
        frame["arm"] %= 2
        frame["y"] = np.exp(0.7 * frame["x0"]) * rng.lognormal(-1.125, 1.5, len(frame))
        analysis = ll.analyze(ll.Cohort.from_frame(frame, outcome="y", **ROLES), n_jobs=1)
        spreads.append(analysis.model.effect(frame).std() / analysis.ate()["std_error"][0])
    assert max(spreads) < 1
