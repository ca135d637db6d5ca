"""Experiments as they are really run. Each piece of advice is tested by following it."""

from dataclasses import replace

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import latelift as ll
from benchmarks import coverage
from benchmarks.timing import TIMING, Timing


def quick(cohort):
    return ll.analyze(cohort, learner="additive")


def said(subject, check):
    return " ".join(f"{d.message} {d.remedy}" for d in subject.doubts if d.check == check)


def holds(table, truth):
    return bool(np.all((table["lower"] <= truth) & (truth <= table["upper"])))


def drawn(name, seed=0, **changes):
    return replace(TIMING[name], **changes).draw(seed)


def with_roles(study, **roles):
    return replace(study, roles=study.roles | roles).cohort


def came(study, design, wait):
    """How many silent rows of each arm respond within `wait` of the cut-off."""
    frame = study.frame
    delay = study.delays.to_numpy()[np.arange(len(frame)), frame["arm"]]
    soon = delay <= coverage.followed(design, study) + wait + design.resolution
    return np.bincount(frame["arm"], soon & ~frame["event"])


def test_a_group_has_its_own_follow_up():
    analysis = quick(drawn("last year and this week", n=20_000).cohort)
    eventual = analysis.ate(by="year").set_index("year")
    assert eventual["verdict"].to_dict() == {"last": "mature", "this": "too early"}
    assert holds(eventual, 0)
    assert holds(analysis.ate(), 0)
    with pytest.warns(ll.LateliftWarning, match="fragile"):
        by_day_60 = analysis.ate(60, by="year").set_index("year")
    assert by_day_60["verdict"].fillna("").to_dict() == {"last": "", "this": "projected"}
    assert holds(by_day_60, 0)


@pytest.fixture(scope="module")
def ramp():
    study = drawn("a ramp with drift", n=30_000)
    return study, quick(study.cohort)


def test_a_ramp_with_a_drifting_audience_shows_no_effect_and_is_dated(ramp, tmp_path):
    study, analysis = ramp
    assert study.cohort.delay_blind()["estimate"][0] > 0.02
    assert holds(analysis.ate([14, None], level=0.99), 0)
    assert not (ll.learn_policy(analysis).values["gain_lower"] > 0).any()
    assert "2026-01-22" in said(analysis, "split")
    assert "2026-01-22" in said(analysis, "drift")
    ll.write_report(analysis, tmp_path / "report.html", replay=False)
    assert "changes on 2026-01-22" in (tmp_path / "report.html").read_text()


def test_a_ramp_is_saved_and_runs_on_dask(ramp, tmp_path):
    study, analysis = ramp
    analysis.model.save(tmp_path / "model")
    loaded = ll.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.effect(study.frame), analysis.model.effect(study.frame))
    np.testing.assert_array_equal(
        loaded.pending(study.cohort), analysis.model.pending(study.cohort)
    )
    spread = quick(replace(study, frame=dd.from_pandas(study.frame, 3)).cohort)
    pd.testing.assert_frame_equal(spread.ate([14, None]), analysis.ate([14, None]), atol=1e-5)


def test_between_two_billing_waves_it_is_too_early():
    study = drawn("billing waves", n=10_000)
    analysis = quick(study.cohort)
    assert analysis.verdict() == "too early"
    assert "30, 60" in said(analysis, "waves")
    assert holds(analysis.forecast(30), came(study, TIMING["billing waves"], 30))


def test_a_few_events_under_a_constant_hazard_are_no_plateau():
    studies = [drawn("constant hazard, 60 an arm", seed) for seed in range(25)]
    model = ll.DelayedUplift("additive", delay="exponential")
    verdicts = [model.fit(s.cohort).follow_up_["verdict"] for s in studies if any(s.frame["event"])]
    assert set(pd.concat(verdicts)) == {"too early"}


@pytest.mark.parametrize("name", ["two steps, heaped", "four steps, heaped"])
def test_a_few_heaped_steps_give_wide_answers_that_agree(name):
    study = drawn(name, n=6_000)
    analysis, truth = quick(study.cohort), coverage.truth_of(name)
    rates, effect, forecast = analysis.rates(), analysis.ate(), analysis.forecast([None])
    assert analysis.verdict() == "too early"
    assert holds(rates, truth["rate"])
    assert holds(effect, truth["eventual"])
    assert effect["p_value"][0] > 0.05
    implied = (forecast["so_far"] + forecast["upper"]) / study.cohort.summary["rows"]
    np.testing.assert_allclose(implied, rates["upper"], atol=0.02)


def test_eventually_never_silently_means_a_horizon():
    rates = quick(drawn("a rush, then a trickle", n=20_000).cohort).rates()
    assert set(rates["verdict"]) == {"too early"}
    assert (rates["upper"] > 0.999).all()


def test_two_speeds_are_forecast_and_pending_agrees():
    study = drawn("minutes, then days", n=20_000)
    analysis, frame = quick(study.cohort), study.frame
    assert holds(analysis.forecast(7, level=0.99), came(study, TIMING["minutes, then days"], 7))
    pending = np.bincount(frame["arm"], analysis.model.pending(study.cohort) - frame["event"])
    np.testing.assert_allclose(pending, analysis.forecast([None])["estimate"], rtol=1e-6)


@pytest.mark.parametrize("remedy", [{"reported": "loaded"}, {"lag": 5}])
def test_late_reports_are_noticed_and_either_remedy_mends_the_rate(remedy):
    study = drawn("reported late", n=40_000)
    frame, truth = study.frame, coverage.truth_of("reported late")
    rate = [study.truth.response_rate(truth["people"], arm=a, horizon=7).mean() for a in (0, 1)]
    unaware = quick(with_roles(study, reported=None))
    assert "oddly quiet" in said(unaware, "reporting")
    assert (unaware.rates(7)["upper"] < rate).all()
    aware = quick(with_roles(replace(study, frame=frame), **{"reported": None} | remedy))
    assert holds(aware.rates(7, level=0.995), rate)
    assert not said(aware, "reporting")


def test_a_sale_is_dated():
    analysis = quick(drawn("a sale in the last week", n=10_000).cohort)
    assert "from 2026-02-09 to 2026-02-15, as in a sale" in said(analysis, "calendar")


def test_a_steady_test_has_no_dated_warning():
    assert quick(Timing(n=10_000).draw(0).cohort).doubts == []


def test_a_delay_effect_stays_within_follow_up():
    delays = quick(ll.simulate.campaign(6_000, days=31).cohort).delay_ate()
    assert (delays[["lower", "upper"]].abs() <= 32).all(axis=None)


def test_pennsylvanias_delay_effects_are_within_a_week(studies):
    table = pd.read_csv(studies / "pennsylvania_bonus.csv.gz").eval("ended = inuidur1 < 52")
    roles = {"treatment": "tg", "control": 0, "duration": "inuidur1", "event": "ended"}
    delays = quick(ll.Cohort.from_frame(table, unit="weeks", **roles)).delay_ate()
    assert (delays["estimate"].abs() < 1.2).all()
    assert ((delays["upper"] - delays["lower"]) / 2).between(0.4, 0.9).all()


@pytest.mark.parametrize("rows", [2, 400])
def test_a_thin_arm_does_not_block_the_others(rows, tmp_path):
    study = Timing(n=4_000).draw(0)
    late = study.frame.query("day >= 38").sample(rows, replace=True, random_state=0)
    late = late.assign(arm=2, sent=late["sent"].max() + pd.Timedelta(days=4), bought=pd.NaT)
    frame = pd.concat([study.frame, late], ignore_index=True)
    analysis = quick(with_roles(replace(study, frame=frame), control=0))
    table = analysis.ate(28).set_index("arm")
    alone = quick(study.cohort).ate(28)
    assert table.loc[1, "estimate"] == pytest.approx(alone["estimate"][0], abs=0.005)
    assert np.isnan(table.loc[2, "estimate"])
    assert "Arm 2 " in table.loc[2, "note"]
    assert analysis.ate(365)["estimate"].isna().tolist() == [False, True]
    ll.write_report(analysis, tmp_path / "report.html", horizons=[28], replay=False)
    assert "much shorter time" in (tmp_path / "report.html").read_text()


@pytest.fixture(scope="module")
def steady():
    study = Timing(n=3_000).draw(1)
    frame = study.frame.assign(ended=lambda f: f["bought"].fillna(study.roles["cutoff"]))
    frame["days"] = (frame["ended"] - frame["sent"]).dt.days
    return replace(study, frame=frame)


def by_duration(frame, **roles):
    return ll.Cohort.from_frame(frame, treatment="arm", duration="days", **roles)


def test_an_end_date_given_as_the_response_is_named(steady):
    assert "given an end date" in said(with_roles(steady, response="ended"), "coding")
    assert not steady.cohort.doubts


@pytest.mark.parametrize("name", ["CNSR", "flag"])
def test_a_censoring_flag_given_as_the_event_is_named(steady, name):
    frame = steady.frame.assign(**{name: 1 - steady.frame["event"]})
    assert "may mark censoring" in said(by_duration(frame, event=name), "coding")


def test_dropping_all_who_are_silent_is_never_advised(steady):
    frame = steady.frame.assign(days=lambda f: f["days"].where(f["event"]))
    with pytest.raises(ll.InputError, match="time for which it has been followed") as refusal:
        by_duration(frame, event="event")
    assert "drop" not in str(refusal.value)
    assert "left out" in said(by_duration(frame, event="event", invalid="drop"), "coding")
    mended = by_duration(steady.frame, event="event")
    pd.testing.assert_frame_equal(mended.summary, steady.cohort.summary)


def test_total_charges_are_a_leak_and_the_day_of_entry_is_not(steady):
    price = np.random.default_rng(0).uniform(20, 110, len(steady.frame))
    frame = steady.frame.assign(charges=price * (1 + steady.frame["days"]), price=price)
    named = said(
        by_duration(frame, event="event", features=["charges", "price", "day"]), "features"
    )
    assert "'charges'" in named
    assert "'price'" not in named
    assert "'day'" not in named


def test_several_rows_a_person_are_sent_to_from_events(steady):
    frame = pd.concat([steady.frame, steady.frame.query("event")]).rename_axis("who").reset_index()
    with pytest.raises(ll.InputError, match=r"one row a person.*from_events") as refusal:
        with_roles(replace(steady, frame=frame), id="who")
    assert not any(word in str(refusal.value) for word in ("cluster", "drop"))
    mended = with_roles(replace(steady, frame=frame.drop_duplicates("who")), id="who")
    pd.testing.assert_frame_equal(mended.summary, steady.cohort.summary)


def test_rotterdams_imbalance_does_not_pass(studies):
    roles = {"treatment": "hormon", "duration": "dtime", "event": "death"}
    features = ["year", "age", "meno", "size", "grade", "nodes", "pgr", "er"]
    analysis = ll.analyze(ll.Cohort.read(studies / "rotterdam.csv", features=features, **roles))
    assert analysis.diagnostics.set_index("check").loc["balance", "status"] != "ok"


@pytest.mark.parametrize("cut", [2.6, 3.2, 4.2, 5.2, 10.4])
def test_a_rush_and_then_a_steady_hazard_in_whole_weeks_may_reach_everyone(cohort_of, cut):
    rng = np.random.default_rng(0)
    weeks = np.where(rng.random(6_000) < 0.15, 1, rng.geometric(0.05, 6_000))
    cohort = cohort_of(np.arange(6_000) % 2, np.minimum(weeks, cut), weeks <= cut)
    found = ll.analyze(cohort, learner="additive").follow_up
    assert cohort.resolution == 1
    assert found["verdict"].tolist() == ["too early"] * 2
    assert (found["upper"] > 0.99).all()


def test_the_forecast_of_a_large_table_is_as_close_as_its_interval_says():
    """Beside what the true model expects, only the life table's error is left.

    The table is sorted by arm, so that some of its chunks lack one.
    """
    n = 300_000
    rng = np.random.default_rng(0)
    arm = np.arange(n) * 2 // n
    x = rng.normal(size=n)
    rate = expit(-1 + 0.3 * arm + 1.5 * x)
    delay = np.floor(rng.exponential(4, n))
    followed = rng.integers(0, 15, n)
    event = (rng.random(n) < rate) & (delay <= followed)
    time = np.where(event, delay, followed)
    frame = pd.DataFrame({"arm": arm, "x": x, "time": time, "event": event})
    roles = {"treatment": "arm", "features": ["x"], "duration": "time", "event": "event"}
    cohort = ll.Cohort.from_frame(frame, **roles)
    forecast = ll.analyze(cohort, learner="additive", delay="exponential").forecast(3)

    not_yet = rate * np.exp(-(followed + 1) / 4)
    chance = not_yet / (1 - rate + not_yet) * -np.expm1(-3 / 4)
    assert holds(forecast, np.bincount(arm, chance * ~event))
