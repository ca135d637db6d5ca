"""Silent rows whose duration was filled with 0, against rows that truly were lost on day 0."""

import numpy as np
import pandas as pd
import pytest

import latelift as ll

ROLES = {"treatment": "arm", "duration": "days", "event": "done"}


def table(n=4_000, rates=(0.3, 0.4), longest=60, seed=0, whole_days=True):
    rng = np.random.default_rng(seed)
    arm = np.arange(n) % 2
    delay = np.where(rng.random(n) < np.take(rates, arm), rng.exponential(5, n), np.inf)
    watched = rng.uniform(0, longest, n)
    if whole_days:
        delay, watched = np.floor([delay, watched])
    return pd.DataFrame({"arm": arm, "days": np.minimum(delay, watched), "done": delay <= watched})


def filled(frame, where=True):
    return frame.assign(days=frame["days"].mask(~frame["done"] & where, 0))


def checks(frame, **roles):
    return [doubt.check for doubt in ll.Cohort.from_frame(frame, **roles or ROLES).doubts]


@pytest.mark.parametrize("whole_days", [True, False])
def test_filled_zeros_are_named_and_stop_the_advice(whole_days, tmp_path):
    with pytest.warns(ll.LateliftWarning, match="100% of the rows without a response have 0 in"):
        cohort = ll.Cohort.from_frame(filled(table(whole_days=whole_days)), **ROLES)
    analysis = ll.analyze(cohort)
    analysis.model.save(tmp_path / "model")
    for table_of_arms in (
        analysis.follow_up,
        analysis.ate(),
        ll.load(tmp_path / "model").follow_up_,
    ):
        assert set(table_of_arms["verdict"]) == {"too early"}
    decision = ll.decide(analysis)
    assert decision.action == "fix"
    assert "0 in 'days'" in str(decision)


def test_zeros_are_found_in_one_arm_in_part_of_the_rows_and_in_dates():
    frame = table()
    assert checks(filled(frame, frame["arm"] == 1)) == ["zeros"]
    assert checks(filled(frame, frame.index % 3 == 0)) == ["coding"]
    assert checks(filled(table(80))) == ["zeros"]
    start = pd.Timestamp("2026-01-01")
    dated = frame.assign(start=start, end=start + pd.to_timedelta(filled(frame)["days"], "D"))
    assert checks(dated, treatment="arm", start="start", end="end", event="done") == ["zeros"]


@pytest.mark.parametrize("longest", [1, 2, 3, 7])
def test_the_newcomers_of_a_young_test_are_no_fault(longest):
    assert not checks(table(longest=longest))


@pytest.mark.parametrize("n", [60, 400])
@pytest.mark.parametrize("longest", [30, 300])
def test_a_few_lost_on_day_0_mislead_no_check(n, longest):
    for seed in range(10):
        frame = table(n, (1.0, 1.0), longest, seed)
        lost = np.random.default_rng([seed, 1]).random(n) < 0.05
        lost[0] = True
        frame.loc[lost, ["days", "done"]] = 0, False
        assert not checks(frame)
