"""First responses past follow-up: the projection, the verdict and the decision."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import latelift as ll

QUICK = {"learner": "additive", "delay": "weibull"}
ROLES = {"treatment": "arm", "duration": "time", "event": "event"}
LIMITS = ["estimate", "lower", "upper"]
TRICKLE = 1e-4  # a day
RUSH = np.array([0.10, 0.13])

pytestmark = pytest.mark.filterwarnings("ignore::latelift.LateliftWarning")


def table(arm, delay, followed, **more):
    times = {"time": np.minimum(delay, followed), "event": delay <= followed}
    return pd.DataFrame({"arm": arm, **times, **more})


def analysed(frame, **roles):
    return ll.analyze(ll.Cohort.from_frame(frame, **ROLES, **roles), **QUICK)


def widths(found):
    return (found["upper"] - found["lower"]).to_numpy()


def holds(found, truth):
    return bool(((found["lower"] <= truth) & (truth <= found["upper"])).all())


def trickle_table(n=200_000):
    """A rush that is over in weeks, and a trickle that both arms share. Followed for 90 days."""
    rng = np.random.default_rng(0)
    arm = np.arange(n) % 2
    rush = np.where(rng.random(n) < RUSH[arm], rng.exponential(7, n), np.inf)
    delay = np.minimum(rush, rng.exponential(1 / TRICKLE, n))
    return table(arm, delay, 90, member=rng.random(n) < 0.5, store=np.arange(n) % 400)


@cache
def trickle():
    return analysed(trickle_table(), keep=["member"])


def trickle_truth(day):
    return np.diff(RUSH)[0] * np.exp(-TRICKLE * day)


def test_what_the_arms_share_hardly_widens_their_difference():
    year = trickle().ate(365)
    assert year["verdict"].tolist() == ["projected"]
    assert "assumed to go on" in year["note"][0]
    assert holds(year, trickle_truth(365))
    assert widths(year)[0] < 0.013
    assert widths(trickle().rates(365)).min() > 2 * widths(year)[0]


def test_the_eventual_effect_is_the_far_end_of_the_projection():
    found = trickle().ate([60, 120, 365, 3_650, 1e7, None])
    assert (np.diff(widths(found)) > -1e-9).all()
    np.testing.assert_allclose(found[LIMITS].iloc[-2], found[LIMITS].iloc[-1], atol=1e-4)
    assert holds(found[-1:], 0.0)  # in the end, everyone has responded
    assert widths(found)[-1] < 0.15


def test_groups_lifts_and_curves_are_projected():
    groups = trickle().ate(365, by="member")
    assert groups["verdict"].tolist() == ["projected"] * 2
    assert holds(groups, trickle_truth(365))
    control = 1 - (1 - RUSH[0]) * np.exp(-TRICKLE * 365)
    assert holds(trickle().lift(365), trickle_truth(365) / control)
    curve = trickle().curve([30, 365])
    pd.testing.assert_frame_equal(curve[LIMITS], trickle().ate([30, 365])[LIMITS])
    assert (curve["band_lower"] <= curve["lower"]).all()


def test_clusters_weights_and_counts_are_projected_alike():
    frame = trickle_table(40_000).assign(time=lambda rows: np.floor(rows["time"]))
    plain = analysed(frame).ate(365)
    counted = frame.groupby(["arm", "time", "event"]).size().reset_index(name="people")
    np.testing.assert_allclose(
        analysed(counted, count="people").ate(365)[LIMITS], plain[LIMITS], atol=1e-3
    )
    weighted = analysed(frame.assign(weight=2.5), weight="weight").ate(365)
    np.testing.assert_allclose(weighted[LIMITS], plain[LIMITS], atol=1e-4)
    clustered = analysed(frame, cluster="store").ate(365)
    assert widths(clustered) == pytest.approx(widths(plain), rel=0.2)


def test_the_width_moves_smoothly_with_stragglers():
    rng = np.random.default_rng(0)
    arm = np.arange(2_000) % 2
    delay = np.where(rng.random(2_000) < 0.2 + 0.1 * arm, rng.exponential(5, 2_000), np.inf)
    silent = np.flatnonzero(np.isinf(delay) & (arm == 1))
    found = []
    for row, day in zip(silent, [np.inf, 65, 88, 72, 81, 68, 85], strict=False):
        delay[row] = day
        found.append(analysed(table(arm, delay, 90)).ate())
    found = pd.concat(found)
    assert np.abs(np.diff(np.log(widths(found)))).max() < np.log(1.5)
    assert widths(found)[-1] < 2 * widths(found)[0]
    assert (found["verdict"][:5] == "mature").all()


def test_a_large_study_that_has_levelled_off_is_mature_despite_a_few_late_events():
    rng = np.random.default_rng(0)
    delay = np.where(rng.random(100_000) < 0.2, rng.exponential(4, 100_000), np.inf)
    delay[:12] = rng.uniform(45, 90, 12)
    assert analysed(table(np.arange(100_000) % 2, delay, 90)).verdict() == "mature"


def test_a_rush_before_a_slow_majority_is_hardly_ever_mature():
    verdicts = []
    for seed in range(75):
        rng = np.random.default_rng(seed)
        mean = rng.choice([1, 200, np.inf], 600, p=[0.2, 0.3, 0.5])
        frame = table(np.arange(600) % 2, mean * rng.exponential(size=600), 30)
        verdicts += analysed(frame).follow_up["verdict"].tolist()
    assert verdicts.count("mature") <= 0.05 * len(verdicts)


def test_curves_that_are_about_to_cross_may_do_so():
    """The treated start faster and slow down, while the control speeds up."""
    delays = stats.weibull_min(1.6, scale=110), stats.weibull_min(0.7, scale=130)
    drawn = np.concatenate([each.rvs(5_000, random_state=arm) for arm, each in enumerate(delays)])
    analysis = analysed(table(np.repeat([0, 1], 5_000), drawn, 60))
    assert analysis.ate(55)["lower"][0] > 0
    truth = delays[1].cdf(150) - delays[0].cdf(150)
    assert truth < -0.1
    assert holds(analysis.ate(150), truth)
    assert ll.decide(analysis, horizon=150).action != "ship"


def test_the_decision_takes_a_projected_horizon_and_says_so_first():
    decision = ll.decide(trickle(), horizon=365)
    assert (decision.action, decision.horizon) == ("ship", 365)
    assert decision.projected_from == trickle().supported_horizon
    assert "projected from the first 90 days" in decision.instruction
    assert trickle().ate(365)["note"][0] in decision.reason
    assert decision.expected.lower == pytest.approx(trickle().ate(365)["lower"][0])
    assert ll.decide(trickle(), horizon=60).projected_from is None


def test_what_a_projection_cannot_settle_waits_for_more_follow_up():
    decision = ll.decide(trickle(), horizon=365, cost=trickle_truth(365))
    assert (decision.action, decision.wait.time) == ("wait", 90)


def test_daily_looks_wait_for_the_horizon():
    decision = ll.decide(trickle(), horizon=120, sequential=200_000)
    assert (decision.action, decision.wait.time, decision.projected_from) == ("wait", 30, None)
    assert "is not projected" in decision.reason


def test_a_library_does_not_narrow_a_projection():
    library = pd.DataFrame({"estimate": np.linspace(0.1, 0.3, 40), "std_error": 0.01})
    decision = ll.decide(trickle(), horizon=365, library=library)
    assert decision.expected == ll.decide(trickle(), horizon=365).expected
    assert "library is not used" in decision.reason


@pytest.mark.parametrize("days", [56, 100])
def test_an_offer_that_wins_subscribers_and_loses_them_sooner_is_not_shipped(days):
    rng = np.random.default_rng(0)
    arm = np.arange(20_000) % 2
    sent = pd.Timestamp("2026-01-01") + pd.to_timedelta(5 * rng.random(20_000), "D")
    people = pd.DataFrame({"id": range(20_000), "arm": arm, "sent": sent})
    joins, stays = np.array([0.3, 0.42]), np.array([0.9, 0.75])
    months = (rng.random(20_000) < joins[arm]) * rng.geometric(1 - stays[arm]).clip(0, 13)
    log = people.loc[people.index.repeat(months)]
    paid = log["sent"] + pd.to_timedelta(30 * log.groupby("id").cumcount() + 0.04, "D")
    cutoff = pd.Timestamp("2026-01-01") + pd.Timedelta(days=days)
    roles = {"id": "id", "treatment": "arm", "start": "sent", "time": "paid", "cutoff": cutoff}
    cohort = ll.Cohort.from_events(people, log[["id"]].assign(paid=paid), **roles)
    analysis = ll.analyze(cohort, **QUICK).about("count")
    truth = np.diff(joins * (1 - stays**13) / (1 - stays))[0]
    assert analysis.ate(45)["lower"][0] > 0 > truth
    assert ll.decide(analysis, horizon=365).action != "ship"
    if days > 60:  # a second renewal shows that the loss deepens
        assert analysis.ate(365)["lower"][0] < -analysis.ate()["estimate"][0]


def test_a_trough_between_weekly_lumps_is_no_plateau():
    rng = np.random.default_rng(0)
    days = np.arange(400)
    chances = np.where(days % 7 == 4, 12.0, 1.0) * np.exp(-days / 120) * (1 + 2 * (days == 4))
    delay = rng.choice(days, 12_000, p=chances / chances.sum()).astype(float)
    delay[rng.random(12_000) > 0.55] = np.inf
    rates = analysed(table(np.arange(12_000) % 2, delay, 28)).rates()
    assert (rates["verdict"] == "too early").all()
    assert holds(rates, 0.55)
