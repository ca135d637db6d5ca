"""Totals past follow-up: with history, for people, and through the commands."""

import json
import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import latelift as ll
from latelift.cli import app
from latelift.metrics.total.borrowing import Unaided, lend
from latelift.metrics.total.path import Path

LAUNCH = pd.Timestamp("2026-01-01")
ROLES = {"id": "id", "treatment": "arm", "start": "sent", "time": "day", "past": 0}
METRICS = {
    "revenue": ll.Total("total"),
    "orders": ll.Count(),
    "basket": ll.Ratio("revenue", "orders"),
}
QUICK = {"learner": "additive", "delay": "weibull"}
LIMITS = ["estimate", "lower", "upper"]
PACE = 0.05  # orders a day
BASKET = 20
YEAR = 363
LIFTS = {
    "lasting": lambda age: 0.8 + 0 * age,
    "fading": lambda age: 3 * np.exp(-age / 20),
    "late": lambda age: 0.8 * (age >= 100),
}

pytestmark = pytest.mark.filterwarnings("ignore::latelift.LateliftWarning")


def exports(kind, days, seed=0, n=3_000, size=1.0, arms=("control", "offer")):
    """Members, who are half of all, order more often under the last arm."""
    rng = np.random.default_rng([seed, days])
    people = pd.DataFrame({"id": range(n), "arm": rng.choice(arms, n), "sent": LAUNCH})
    people["member"] = rng.random(n) < 0.5
    moved = ((people["arm"] == arms[-1]) & people["member"]).to_numpy()
    lift = size * LIFTS[kind](np.arange(days))
    who, age = np.nonzero(rng.random((n, days)) < PACE * (1 + np.outer(moved, lift)))
    day = LAUNCH + pd.to_timedelta(age, unit="D")
    total = rng.gamma(8, BASKET / 8, len(who))
    return people, pd.DataFrame({"id": who, "day": day, "total": total})


@cache
def shop(kind, days, seed=0, features=(), **options):
    cutoff = LAUNCH + pd.Timedelta(days=days - 1)
    tables = exports(kind, days, seed, **options)
    return ll.Cohort.from_events(
        *tables, cutoff=cutoff, features=list(features), metrics=METRICS, **ROLES
    )


def truth(kind, horizon=YEAR, discount=0.0):
    """The average effect on revenue."""
    ages = np.arange(horizon + 1)
    return 0.5 * PACE * BASKET * LIFTS[kind](ages) @ np.exp(-discount * (ages + 0.5))


@cache
def finished(kind, count=3):
    sizes = (0.7, 1.0, 1.4)[:count]
    cohorts = [shop(kind, YEAR + 1, seed, size=size) for seed, size in enumerate(sizes)]
    return [ll.DelayedUplift(**QUICK).fit(cohort) for cohort in cohorts]


@cache
def analysed(kind, past=None):
    today = shop(kind, 56, features=("member",))
    return ll.analyze(today, history=past and finished(past), **QUICK).about("revenue")


def width(row, prefix=""):
    return row[f"{prefix}upper"] - row[f"{prefix}lower"]


@pytest.mark.parametrize(("kind", "at_most"), [("lasting", 0.8), ("fading", 0.5)])
def test_like_tests_narrow_the_years_value(kind, at_most):
    analysis = analysed(kind, kind)
    so_far, year = analysis.ate([50, YEAR]).to_dict("records")
    assert year["lower"] < truth(kind) < year["upper"]
    assert width(year) < at_most * width(year, "own_")
    assert (so_far["borrowed"], year["borrowed"], year["verdict"]) == (False, True, "projected")
    assert so_far["upper"] == pytest.approx(so_far["own_upper"])
    own = analysis.without_history.ate(YEAR).iloc[0]
    assert year["own_upper"] == pytest.approx(own["upper"])

    level = analysis.rates(YEAR).iloc[0]
    assert level["lower"] < PACE * BASKET * (YEAR + 1) < level["upper"]
    assert width(level) < 0.5 * width(level, "own_")
    assert analysis.borrowed["studies"].tolist() == [3, 3]
    assert analysis.borrowed["until"].tolist() == [YEAR, YEAR]


def test_an_effect_that_only_began_later_in_the_past_is_foreseen():
    year = analysed("late", "late").ate(YEAR).iloc[0]
    assert year["own_upper"] < truth("late")
    assert year["lower"] < truth("late") < year["upper"]


@pytest.mark.parametrize(("kind", "past"), [("lasting", "fading"), ("fading", "lasting")])
def test_an_unlike_history_is_named_and_lends_nothing(kind, past):
    analysis = analysed(kind, past)
    year = analysis.ate(YEAR).iloc[0]
    assert not year["borrowed"]
    np.testing.assert_allclose(
        year[LIMITS].astype(float), year[[f"own_{x}" for x in LIMITS]].astype(float), rtol=0.01
    )
    assert any("'offer' on 'revenue' contradicts" in doubt.message for doubt in analysis.doubts)


def path(gains, noise=0.01):
    """With these gains in each 20 days."""
    count = len(gains)
    steps = np.tril(np.ones((count, count)))
    return Path("offer", 20.0 * np.arange(1, count + 1), steps @ gains, noise * steps @ steps.T)


def lent(today, past, instant=200.0):
    loan = lend(path(today), past, Unaided(0.0, 100.0), drift=0.1, lasting=0.5)
    weights, doubt = loan.by(instant)
    return weights @ np.append(path(today).mean, 1), doubt, loan


def test_the_size_is_todays_and_the_course_the_pasts():
    gains = np.array([8, 4, 2, 1, 1, 1, 1, 1, 1, 1.0])
    for size in (0.3, 1, 2):
        later, _, loan = lent(size * gains[:3], [path(gains), path(2 * gains), path(gains / 2)])
        assert later == pytest.approx(7 * size, rel=0.03)
        assert loan.conflict == 0


def test_few_noisy_or_scattered_tests_leave_more_doubt():
    even = np.ones(10)
    _, three, _ = lent(even[:3], [path(even, 1e-4)] * 3)
    _, one, _ = lent(even[:3], [path(even, 1e-4)])
    _, noisy, _ = lent(even[:3], [path(even, 0.5)] * 3)
    scattered = [path(np.append(even[:3], pace * even[3:]), 1e-4) for pace in (0.2, 1, 1.8)]
    _, apart, _ = lent(even[:3], scattered)
    assert 0 < three < min(one, noisy)
    assert one > 0.2 * 7
    assert apart > 0.5 * 7


def test_trust_falls_smoothly_as_the_present_departs():
    past = [path(np.ones(10))] * 3
    trusts = [lent(np.array([1 + k, 1, 1 - k]), past)[2].trust for k in np.linspace(0, 0.6, 61)]
    assert (trusts[0], trusts[-1]) == (1, 0)
    assert np.abs(np.diff(trusts)).max() < 0.15


def test_a_short_test_lends_as_far_as_it_goes():
    later, _, loan = lent(np.ones(3), [path(np.ones(5)), path(np.ones(10))])
    assert later == pytest.approx(7, rel=0.03)
    assert (loan.studies, loan.until) == (2, 200)
    assert lend(path(np.ones(3)), [path(np.ones(3))], Unaided(0, 1), 0.1, 0.5) is None


def test_past_the_historys_end_the_pace_may_stop_or_go_on():
    table = analysed("lasting", "lasting").ate([YEAR, YEAR + 1, 2 * YEAR])
    end, next_day, later = table.to_dict("records")
    assert width(next_day) == pytest.approx(width(end), rel=0.02)
    assert later["lower"] < truth("lasting")
    assert later["upper"] > truth("lasting", 2 * YEAR)


def test_cohorts_analyses_and_saved_models_lend_the_same(tmp_path):
    past = shop("fading", YEAR + 1, 1, size=1.0, arms=("control", "last spring's"))
    analysis = ll.analyze(past, **QUICK)
    analysis.model.save(tmp_path / "past")
    found = [
        ll.analyze(shop("fading", 56), history=each, **QUICK).ate(YEAR, measure="revenue")
        for each in (past, analysis, ll.load(tmp_path / "past"))
    ]
    assert found[0]["borrowed"].all()
    for other in found[1:]:
        pd.testing.assert_frame_equal(other, found[0])


def test_of_several_arms_only_one_with_a_like_label_borrows():
    today = shop("fading", 56, arms=("control", "new", "offer"))
    analysis = ll.analyze(today, history=finished("fading"), **QUICK).about("revenue")
    table = analysis.ate(YEAR)
    assert table["borrowed"].tolist() == [False, True]
    assert table["upper"][0] == pytest.approx(table["own_upper"][0], rel=1e-3)
    assert "no past test has such an arm" in analysis.borrowed["note"][1]


def test_groups_add_up_and_each_has_its_own_size():
    analysis = analysed("lasting", "lasting")
    groups = analysis.ate(YEAR, by="member")
    whole = analysis.ate(YEAR)["estimate"][0]
    assert np.average(groups["estimate"], weights=groups["rows"]) == pytest.approx(whole)
    truths = np.array([0, 2 * truth("lasting")])
    assert ((groups["lower"] < truths) & (truths < groups["upper"])).all()
    assert width(groups)[1] > 1.2 * width(groups)[0]


def test_the_scorecard_borrows_for_counts_and_ratios():
    card = analysed("fading", "fading").scorecard(YEAR).set_index("measure")
    truths = pd.Series(
        {"revenue": truth("fading"), "orders": truth("fading") / BASKET, "basket": 0}
    )
    assert card["borrowed"].all()
    assert ((card["lower"] < truths) & (truths < card["upper"])).all()


@pytest.mark.parametrize("past", [None, "fading"])
def test_peoples_effects_agree_with_the_average_and_widen(past, tmp_path):
    analysis = analysed("fading", past)
    people, _ = exports("fading", 56)
    analysis.model.save(tmp_path / "model")
    model = pickle.loads(pickle.dumps(ll.load(tmp_path / "model")))
    widths = []
    for horizon in (50, 120, YEAR, 1_000):
        average = analysis.ate(horizon).iloc[0]
        table = model.predict_frame(people, horizon=horizon)
        assert table["effect"].mean() == pytest.approx(
            average["estimate"], abs=0.05 * width(average)
        )
        truths = 2 * truth("fading", horizon) * people["member"]
        assert truths.between(table["lower"], table["upper"]).all()
        treated = model.response_rate(people, arm="offer", horizon=horizon)
        np.testing.assert_allclose(treated, table["treated_mean"])
        widths.append(width(table).mean())
    assert widths == sorted(widths)
    baskets = model.effect(people, horizon=YEAR, measure="basket")
    average = analysis.ate(YEAR, measure="basket").iloc[0]
    assert baskets.mean() == pytest.approx(average["estimate"], abs=0.2 * width(average))


@pytest.mark.parametrize("depth", [2, None])
@pytest.mark.parametrize("discount", [0.0, 0.004])
def test_a_rule_for_the_year_treats_those_who_repay_it_in_time(depth, discount):
    """By day 55 nobody has repaid the cost."""
    analysis = analysed("lasting", "lasting")
    policy = ll.learn_policy(analysis, horizon=YEAR, cost=80, discount=discount, depth=depth)
    given = policy.predict(pd.DataFrame({"member": [False, True]}))
    assert list(given) == ["control", "offer"]
    learned = policy.values.iloc[0]
    assert learned["gain_lower"] < truth("lasting", discount=discount) - 40 < learned["gain_upper"]
    assert width(learned, "gain_") < width(learned, "own_gain_")


def test_history_settles_a_decision_that_the_test_alone_cannot():
    terms = {"horizon": YEAR, "minimum": 2 * truth("lasting", 55), "guardrails": {"orders": 1}}
    assert ll.decide(analysed("lasting"), **terms).action == "wait"
    assert ll.decide(analysed("lasting", "lasting"), **terms).action == "ship"


def test_one_command_reads_past_tests_and_their_logs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, days in {"now": 56, "spring": YEAR + 1, "autumn": 200}.items():
        people, orders = exports("fading", days)
        people.to_csv(f"{name}.csv", index=False)
        orders.to_csv(f"{name}-orders.csv", index=False)
    command = (
        "analyze now.csv --events now-orders.csv --id id --treatment arm --start sent --time day "
        f"--amount total --past 0 --cutoff 2026-02-25 --learner additive --horizon {YEAR} --out o "
        "--history spring.csv --history autumn.csv --history-events spring-orders.csv"
    )
    result = CliRunner().invoke(app, f"{command} --history-events autumn-orders.csv")
    assert result.exit_code == 0, result.output
    assert "borrowed from history" in " ".join(result.output.split())
    effects = json.loads((tmp_path / "o" / "results.json").read_text())["effects"]
    (year,) = [row for row in effects if row["horizon"] == YEAR]
    history = [shop("fading", YEAR + 1), shop("fading", 200)]
    expected = ll.analyze(shop("fading", 56), history=history, **QUICK).ate(YEAR, measure="revenue")
    assert year["upper"] == pytest.approx(expected["upper"][0], rel=1e-3)
