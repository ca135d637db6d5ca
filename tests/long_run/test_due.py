"""Waves past follow-up: those that are `due`, and one that only another arm has shown."""

import json

import numpy as np
import pandas as pd
import pytest

import latelift as ll
from latelift.findings import gather
from latelift.report.html import render
from latelift.response.awaited import awaited, chance_by
from latelift.response.cohort_tables import knots_of, plain_tables
from tests.cli.conftest import latelift  # noqa: F401

LAUNCH = pd.Timestamp("2026-01-01")
ROLES = {"treatment": "arm", "control": "short", "start": "sent", "response": "paid", "id": "key"}
QUICK = {"learner": "additive", "delay": "weibull"}
LONG = {"long": 30}
TRUTH = 0.8 * (0.26 - 0.18)  # of those who do not pay at once, more do after the long trial


def some(rng, chance, delays):
    return np.where(rng.random(len(delays)) < chance, delays, np.inf)


def trials(n=6_000, seed=0):
    """A fifth pay within days. Of the others, some pay when their trial of 7 or 30 days ends."""
    rng = np.random.default_rng(seed)
    long = np.arange(n) % 2 == 1
    at_end = some(rng, np.where(long, 0.26, 0.18), np.where(long, 30, 7) + rng.exponential(0.7, n))
    delay = np.floor(np.minimum(some(rng, 0.2, rng.exponential(1.5, n)), at_end))
    sent = LAUNCH + pd.to_timedelta(rng.integers(0, 5, n), "D")
    paid = sent + pd.to_timedelta(np.where(np.isinf(delay), np.nan, delay), "D")
    columns = {"key": range(n), "arm": np.where(long, "long", "short"), "x": rng.integers(0, 2, n)}
    return pd.DataFrame(columns).assign(sent=sent, paid=paid)


def on_day(day, frame=None, **roles):
    cutoff = LAUNCH + pd.Timedelta(days=day)
    frame = trials() if frame is None else frame
    return ll.Cohort.from_frame(frame, **ROLES, features="x", cutoff=cutoff, **roles)


def holds(table, truth=TRUTH):
    return ((table["lower"] < truth) & (truth < table["upper"])).all()


@pytest.fixture(scope="module")
def declared():
    return ll.analyze(on_day(28, due=LONG), **QUICK)


def test_a_wave_that_is_due_is_allowed_for(declared):
    assert declared.follow_up["verdict"].tolist() == ["mature", "too early"]
    for table in (declared.ate(), declared.ate([31, 365]), declared.ate(by="x")):
        assert holds(table)
        assert table["note"].str.contains("'long' has a wave due at age 30").all()
    assert ll.decide(declared).action == "wait"
    assert declared.follow_up["wait"][1] >= 34 - declared.follow_up["supported_horizon"][1] - 1
    assert "wave due at age 30" in render(gather(declared, replay=False), None)


def test_it_widens_nothing_before_its_age_and_no_other_arm(declared):
    none_due = ll.analyze(on_day(28, due=[]), **QUICK)
    pd.testing.assert_frame_equal(declared.ate([14, 29]), none_due.ate([14, 29]))
    assert declared.ate()["estimate"][0] == none_due.ate()["estimate"][0]
    assert declared.rates()["upper"][0] == pytest.approx(none_due.rates()["upper"][0])
    assert none_due.ate()["upper"][0] < 0


def test_a_wave_in_one_arm_alone_keeps_the_other_from_mature():
    analysis = ll.analyze(on_day(28), **QUICK)
    short, long = analysis.follow_up["verdict"]
    assert short == "mature" != long
    assert holds(analysis.ate([60, None]))
    assert "has not had a wave" in analysis.ate()["note"][0]
    assert ll.decide(analysis).action == "wait"


@pytest.mark.parametrize("due", [None, LONG, [7, 30]])
def test_once_it_is_over_the_answer_is_mature(due):
    table = ll.analyze(on_day(80, due=due), **QUICK).ate()
    assert holds(table)
    assert table["verdict"][0] == "mature"
    assert table["upper"][0] - table["lower"][0] < 0.07


def test_predictions_and_forecasts_allow_for_it_also_when_saved(declared, tmp_path):
    people = trials().head(5)
    declared.model.save(tmp_path / "model")
    fitted = ll.DelayedUplift(**QUICK).fit(declared.cohort)
    for model in (declared.model, ll.load(tmp_path / "model"), fitted):
        assert model.follow_up_["verdict"].tolist() == ["mature", "too early"]
        assert holds(model.predict_frame(people))
        assert holds(model.predict_frame(people, horizon=35))
        assert (model.predict_frame(people, horizon=29)["upper"] < 0).all()

    long = trials().query("arm == 'long'")
    came = long["paid"].between(LAUNCH + pd.Timedelta(days=29), LAUNCH + pd.Timedelta(days=38))
    forecast = declared.forecast([1, 10]).query("arm == 'long'")
    assert forecast["upper"].iloc[0] < 20
    assert holds(forecast.tail(1), came.sum())


def test_earlier_looks_and_dask_keep_it():
    cohort = on_day(80, due=LONG)
    day_6 = LAUNCH + pd.Timedelta(days=6)
    assert cohort.as_of(day_6).due == [None, (30.0,)]
    for reuse in (False, True):
        replayed = ll.replay(cohort, cutoffs=["2026-01-29"], reuse=reuse, **QUICK)
        assert holds(replayed)
        assert replayed["upper"].iloc[0] > 0.5
    looks = ll.monitor(cohort, every=14, horizon=60, **QUICK)
    assert set(looks["action"].iloc[:3]) == {"wait"}

    dd = pytest.importorskip("dask.dataframe")
    spread = ll.analyze(on_day(28, dd.from_pandas(trials(), npartitions=2), due=LONG), **QUICK)
    assert spread.ate()["upper"][0] > 0.5


def test_only_a_history_that_had_the_wave_stands_in_for_it():
    past = trials(20_000, seed=1)
    without = past.assign(paid=past["paid"].where(past["paid"] < LAUNCH + pd.Timedelta(days=29)))
    uppers = []
    for history in (past, without):
        table = ll.analyze(on_day(28, due=LONG), history=on_day(90, history), **QUICK).ate()
        assert holds(table)
        uppers.append(table["upper"][0])
    assert uppers[0] < 0.25 < 0.5 < uppers[1]


def to_come(delays, watched=28.0, due=None, step=1.0):
    """The most that waves may bring to a silent person of each arm."""
    arm = np.repeat([0, 1], len(delays[0]))
    delay = np.concatenate(delays)
    delay = np.floor(delay) if step else delay
    table = pd.DataFrame({"arm": arm, "time": np.minimum(delay, watched), "done": delay <= watched})
    cohort = ll.Cohort.from_frame(table, treatment="arm", duration="time", event="done", due=due)
    tables = plain_tables(cohort, knots_of(cohort))
    waves = awaited(tables, [table.supported() for table in tables], cohort.due)
    return [float(chance_by(each, np.inf)) for each in waves]


@pytest.mark.parametrize("n", [500, 20_000])
@pytest.mark.parametrize("step", [0, 1])
def test_humps_heaps_at_zero_and_shared_heaping_are_no_waves(n, step):
    rng = np.random.default_rng(0)
    smooth = some(rng, 0.3, rng.exponential(4, n))
    weekly = np.where(rng.random(n) < 0.5, np.ceil(smooth / 7) * 7, smooth)
    pairs = [
        (some(rng, 0.4, rng.lognormal(2, 0.35, n)), smooth),
        (some(rng, 0.4, 10 * rng.weibull(4, n)), smooth),
        (np.where(rng.random(n) < 0.2, 0.0, smooth), smooth),
        (weekly, some(rng, 0.25, weekly)),
    ]
    assert np.max([to_come(pair, step=step) for pair in pairs]) < 0.01


def test_a_wave_is_found_in_any_unit_and_grows_smoothly():
    rng = np.random.default_rng(0)
    smooth = some(rng, 0.2, rng.exponential(3, 2_000))
    silent = np.flatnonzero(np.isinf(smooth))
    at_end = 7 + rng.exponential(0.5, len(silent))

    def with_wave(count):
        delays = smooth.copy()
        delays[silent[:count]] = at_end[:count]
        return np.array([delays, smooth])

    found = np.array([to_come(with_wave(count), step=0) for count in [*range(50, 130), 196]])
    assert not found[:, 0].any()
    assert found[0, 1] == 0 < 0.05 < found[-2, 1] < found[-1, 1]
    assert np.abs(np.diff(found[:-1, 1])).max() < 0.01  # for one more response
    assert to_come(24 * with_wave(196), 24 * 28, step=0) == pytest.approx(found[-1], abs=1e-6)


def test_earlier_waves_bound_a_later_one_and_it_fades_as_it_is_seen():
    rng = np.random.default_rng(0)
    monthly = 30.0 * rng.geometric(0.05, (2, 5_000))
    assert to_come(monthly, 25, [30, 60]) == [1, 1]
    assert all(0.05 < chance < 0.15 for chance in to_come(monthly, 45, [30, 60]))
    during = [to_come(monthly, day, [30])[0] for day in (29, 30, 31, 32, 33)]
    assert (np.diff(during) < 0).all()
    assert during[-1] == 0


def renewals(cutoff, due):
    """All buy now and then. A plan renews monthly in one arm, and after 90 days in the other."""
    rng = np.random.default_rng(0)
    people = trials(2_000).assign(sent=LAUNCH)
    casual = people.sample(6_000, replace=True, random_state=0)
    orders = [casual.assign(day=rng.integers(0, 120, len(casual)), total=10.0)]
    for arm, days, price in [("short", (30, 60, 90), 10.0), ("long", (90,), 40.0)]:
        members = people[(people["arm"] == arm) & (people["x"] == 1)]
        orders += [members.assign(day=day, total=price) for day in days]
    log = pd.concat(orders).assign(at=lambda f: LAUNCH + pd.to_timedelta(f["day"], "D"))
    roles = {name: ROLES[name] for name in ("treatment", "control", "start", "id")}
    cutoff = LAUNCH + pd.Timedelta(days=cutoff)
    return ll.Cohort.from_events(
        people, log, time="at", amount="total", cutoff=cutoff, due=due, **roles
    )


def test_a_renewal_past_follow_up_widens_a_total():
    analysis = ll.analyze(renewals(56, {"short": [30, 60, 90], "long": 90}), **QUICK)
    monthly_only, both = analysis.ate([75, 100], measure="amount").to_dict("records")
    assert -30 < monthly_only["lower"] < -10 < monthly_only["upper"] < 10
    assert both["upper"] == np.inf
    assert "'long' has a wave due at age 90" in both["note"]
    assert ll.decide(analysis, measure="amount", horizon=100).action == "wait"


@pytest.mark.parametrize(
    ("due", "complaint"),
    [
        ({"lnog": 30}, "due names the arm 'lnog', but the arms are 'short', 'long'"),
        (-1, "above 0, not -1"),
        ([30, np.nan], "not nan"),
        ({"long": "30 days"}, "in days and above 0, not '30 days'"),
        (True, "not True"),
    ],
)
def test_an_impossible_due_is_refused(due, complaint):
    with pytest.raises(ll.InputError, match=complaint):
        on_day(28, trials(100), due=due)


def test_due_needs_times_and_arms():
    frame = trials(100)
    with pytest.raises(ll.InputError, match="needs start or duration"):
        ll.Cohort.from_frame(frame, treatment="arm", control="short", outcome="x", due=30)
    with pytest.raises(ll.InputError, match="due by arm needs discrete arms"):
        ll.Cohort.from_frame(frame, dose="x", start="sent", response="paid", due={1: 30})


@pytest.mark.parametrize(
    ("flags", "toml"),
    [
        ("--due long=30,60 --due short=", ""),
        ("", "due = {long = [30, 60], short = []}"),
        ("", "due = 30"),
    ],
)
def test_the_flag_and_the_key(latelift, tmp_path, flags, toml):  # noqa: F811
    trials(1_000).to_csv(tmp_path / "test.csv", index=False)
    keys = [f"{name} = {json.dumps(value)}" for name, value in (ROLES | QUICK).items()]
    (tmp_path / "test.toml").write_text("\n".join([*keys, "cutoff = 2026-01-29", toml]))
    command = "fit test.csv --config test.toml --out model.latelift"
    latelift(f"{command} {flags}")
    short, long = ll.load(tmp_path / "model.latelift").predictor_.tails
    assert long.waves[0].age == 30
    assert bool(short.waves) == (toml == "due = 30")
    assert "not both" in str(latelift(f"{command} --due 30,long=60"))
    assert "takes AGE" in str(latelift(f"{command} --due soon"))
