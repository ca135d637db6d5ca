import numpy as np
import pandas as pd
import pytest
from scipy import stats

import latelift as ll
from benchmarks.sooner import DELAYS, QUICK, RATES, trial

GAMMA, WAVE = DELAYS["gamma, mean 14"][0], DELAYS["a second wave at day 30"][0]
LIMITS = ["estimate", "lower", "upper"]


def past(delay=GAMMA, stretch=1.0, rates=(0.4, 0.1), seed=1, n=8_000):
    return trial(np.random.default_rng(seed), n, 30, rates, delay, stretch, wait=400)


def holds(table, truth):
    return bool(((table["lower"] <= truth) & (truth <= table["upper"])).all())


@pytest.fixture(scope="module")
def now():
    return trial(np.random.default_rng(0), 12_000, 20, RATES, GAMMA)


@pytest.fixture(scope="module")
def borrowing(now):
    return ll.analyze(now, history=past(), **QUICK)


def test_the_shape_is_borrowed_and_never_the_rate_or_the_effect(now, borrowing):
    (row,) = borrowing.ate().itertuples()
    assert holds(borrowing.rates(), RATES)
    assert row.lower < 0.05 < row.upper
    assert row.upper - row.lower < 0.1 < row.own_upper - row.own_lower
    assert (row.borrowed, row.verdict) == (True, "maturing")
    own = ll.analyze(now, **QUICK).ate()
    assert [row.own_estimate, row.own_lower, row.own_upper] == own[LIMITS].iloc[0].tolist()
    pd.testing.assert_frame_equal(borrowing.without_history.ate(), own)


def test_supported_horizons_borrow_nothing_and_later_ones_are_answered(borrowing):
    pd.testing.assert_frame_equal(borrowing.ate(7), borrowing.without_history.ate(7))
    assert holds(borrowing.rates(30), RATES * GAMMA.cdf(31))
    assert borrowing.ate([7, 30])["borrowed"].tolist() == [False, True]
    assert borrowing.rates([7, 18, 19, 30, 60, None])["estimate"][:6].is_monotonic_increasing
    lent, alone = borrowing.ate(30), borrowing.without_history.ate(30)
    assert lent["own_upper"][0] == alone["upper"][0]
    assert (lent["verdict"][0], alone["verdict"][0]) == ("projected", "projected")
    assert "finished studies" in lent["note"][0]


def test_forecast_pending_and_people_agree_with_the_rates(now, borrowing, tmp_path):
    forecast, rates = borrowing.forecast([None]), borrowing.rates()["estimate"]
    total = forecast["so_far"] + forecast["estimate"]
    np.testing.assert_allclose(total / now.summary["rows"], rates, rtol=0.03)
    borrowing.model.save(tmp_path / "model")
    for model in (borrowing.model, ll.load(tmp_path / "model")):
        assert model.pending(now).sum() == pytest.approx(total.sum())
        people = model.predict_frame(now)
        assert people["borrowed"].all()
        assert people["control_rate"].mean() == pytest.approx(rates[0], rel=0.1)


def test_a_wave_that_has_not_come_yet():
    now = trial(np.random.default_rng(0), 12_000, 14, RATES, WAVE)
    analysis = ll.analyze(now, history=past(WAVE), **QUICK)
    assert holds(analysis.rates(), RATES)
    assert (analysis.rates()["own_upper"] < RATES).all()
    assert analysis.verdict() == "maturing"
    soon, later = analysis.forecast([10, 40])["estimate"][:2]
    assert later > 2.5 * soon


@pytest.mark.parametrize("stretch", [0.2, 5])
def test_a_history_at_another_pace_is_named_and_let_go(now, stretch):
    with pytest.warns(ll.LateliftWarning, match="contradicts the history"):
        analysis = ll.analyze(now, history=past(stretch=stretch), **QUICK)
    assert holds(analysis.rates(), RATES)
    assert (analysis.borrowed["conflict"] > 0.9).all()


def test_every_form_of_history_gives_one_answer(now, borrowing, tmp_path):
    finished = ll.analyze(past(), **QUICK)
    finished.model.save(tmp_path / "past")
    for history in (finished, finished.model, [ll.load(tmp_path / "past")]):
        found = ll.analyze(now, history=history, **QUICK).ate()
        np.testing.assert_allclose(found[LIMITS], borrowing.ate()[LIMITS], atol=1e-6)
    fitted = ll.DelayedUplift("additive", delay="weibull").fit(now, history=past())
    assert fitted.effect(now)[0] == pytest.approx(borrowing.model.effect(now)[0], abs=1e-3)


def test_a_model_of_format_1_serves(cohort_of, request):
    old = ll.load(request.path.parents[1] / "compatibility/format-1/additive.latelift")
    rng = np.random.default_rng(0)
    delay = np.where(rng.random(6_000) < 0.3, np.floor(rng.exponential(5, 6_000)), np.inf)
    cohort = cohort_of(np.arange(6_000) % 2, np.minimum(delay, 3), delay <= 3)
    rates = ll.analyze(cohort, history=old, **QUICK).rates()
    assert holds(rates, 0.3)
    assert rates["upper"][0] < 0.5 < rates["own_upper"][0]


def test_units_are_converted_or_refused(now, borrowing, cohort_of):
    rows = past().gathered()
    hours = cohort_of(rows.arm, 24 * rows.time, rows.event, unit="hours")
    found = ll.analyze(now, history=hours, **QUICK).ate()
    np.testing.assert_allclose(found[LIMITS], borrowing.ate()[LIMITS], atol=1e-6)
    with pytest.raises(ll.InputError, match="history is in cycles and the cohort in days"):
        ll.analyze(now, history=cohort_of(rows.arm, rows.time, rows.event, unit="cycles"))


def test_a_small_history_and_scattered_ones_widen_the_interval(now, borrowing):
    def width(history):
        return np.ptp(ll.analyze(now, history=history, **QUICK).rates()[LIMITS].iloc[1])

    usual = np.ptp(borrowing.rates()[LIMITS].iloc[1])
    assert width(past(n=300)) > 1.2 * usual
    scattered = [past(stretch=s, seed=k) for k, s in enumerate([0.7, 1, 1.4])]
    assert (ll.analyze(now, history=scattered, **QUICK).borrowed["drift"] > 0.2).all()


def test_an_unfinished_history_settles_nothing(now):
    unfinished = trial(np.random.default_rng(2), 3_000, 10, RATES, GAMMA)
    with pytest.warns(ll.LateliftWarning, match="followed no further"):
        assert ll.analyze(now, history=unfinished, **QUICK).verdict() == "too early"


def test_groups_policies_and_replay_gain():
    study = ll.simulate.campaign(12_000, days=16)
    history = ll.simulate.campaign(9_000, days=150, random_state=1).cohort
    analysis = ll.analyze(study.cohort, history=history, **QUICK)
    groups = analysis.ate(by="uses_app").query("arm == 'reminder'")
    assert holds(groups, 0)
    assert (groups["upper"] < groups["own_upper"]).all()
    gains = ll.learn_policy(analysis, value=50, cost=1).values.set_index("policy")
    coupon = gains.loc["everybody: coupon"]
    assert coupon["gain_lower"] < 50 * 0.096 - 1 < coupon["gain_upper"]
    assert coupon["own_gain_lower"] < coupon["gain_lower"]
    assert coupon["gain_upper"] < coupon["own_gain_upper"]
    said = ll.replay(analysis, cutoffs=["2026-01-17"], **QUICK)
    assert said["borrowed"].all()
    assert not said["for_stopping"].any()


def test_a_discount_counts_borrowed_responses_at_their_time(borrowing):
    delay = stats.gamma(2, scale=7)
    expected = RATES * delay.expect(lambda t: np.exp(-0.05 * t))
    found = borrowing.scores(payoff=lambda t: np.exp(-0.05 * t)).mean()
    np.testing.assert_allclose(found, expected, rtol=0.1)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"history": []}, "empty"), ({"history": "old.csv"}, "not a str"), ({"drift": -1}, "drift")],
)
def test_refusals(now, options, message):
    with pytest.raises(ll.InputError, match=message):
        ll.analyze(now, **{"history": now} | options)
