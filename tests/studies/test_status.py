"""Status columns as people save them, and rows that were censored on their first day."""

import numpy as np
import pandas as pd
import pytest

import latelift as ll

TIMES = {"treatment": "arm", "duration": "days", "event": "status"}


def trial(codes, n=300):
    """Rows take the `codes` in turn."""
    rng = np.random.default_rng(0)
    status = pd.Series(list(codes) * (n // len(codes)), dtype=object)
    return pd.DataFrame(
        {"arm": rng.integers(0, 2, n), "days": rng.integers(1, 90, n), "status": status}
    )


@pytest.mark.parametrize(
    ("codes", "given", "said"),
    [
        (["relapse", "death"], {"competing_value": "Death"}, "Did you mean 'death'"),
        (["relapse", "death"], {"competing_value": "died"}, "No row has 'died'"),
        (["relapse", "death"], {"competing_value": ["death", "moved"]}, "No row has 'moved'"),
        (["relapse", "alive"], {"censored_value": ["alive", "lost"]}, "as censored_value"),
        (["relapse", "alive"], {"event_value": ["relapse", "death"]}, "as event_value"),
        ([1, 2], {"event_value": 1, "competing_value": 3}, "No row has '3'"),
    ],
)
def test_a_code_that_matches_no_row_is_refused(codes, given, said):
    with pytest.raises(ll.InputError, match=said):
        ll.Cohort.from_frame(trial(codes), **TIMES, **{"event_value": "relapse"} | given)


@pytest.mark.parametrize(
    ("codes", "event", "competing"),
    [
        (["relapse", "death", "alive", "Relapse ", "DEATH.", "Alive"], "relapse", "death"),
        (["1.00", "2.00", "0.00"], 1, 2),
        (["1,0", "2,0", "0,0"], 1, 2),
        (["01", "02", "00", "1", "2", "0"], "1", 2.0),
        ([b"relapse ", b"death   ", b"alive   "], "relapse", "death"),
        (["1:RECURRED", "2:DECEASED", "0:LIVING"], "1:RECURRED", "2:DECEASED"),
        (["d", "D", "none"], "d", "D"),
    ],
)
def test_a_code_is_read_in_each_of_its_spellings(codes, event, competing):
    cohort = ll.Cohort.from_frame(
        trial(codes), **TIMES, event_value=event, competing_value=competing
    )
    rows = cohort.gathered()
    np.testing.assert_array_equal(rows.event + 2 * rows.left, [1, 2, 0] * 100)


def test_another_spelling_of_death_is_not_censoring():
    frame = trial(["relapse", "death", "Death"])
    cohort = ll.Cohort.from_frame(frame, **TIMES, event_value="relapse", competing_value="death")
    assert cohort.gathered().left.sum() == 200


@pytest.mark.parametrize("mark", ["NA", ".", "Unknown"])
def test_a_mark_for_missing_is_censoring_only_if_it_is_listed(mark):
    frame = trial(["relapse", "death", mark])
    codes = {"event_value": "relapse", "competing_value": "death"}
    with pytest.raises(ll.InputError, match="'status' is empty in 100 rows"):
        ll.Cohort.from_frame(frame, **TIMES, **codes)
    assert len(ll.Cohort.from_frame(frame, **TIMES, **codes, censored_value=mark)) == 300


def oncology(seed, n=400, mean_follow_up=2_000):
    """Most progress, and one in twenty has no scan after baseline."""
    rng = np.random.default_rng(seed)
    delay = np.ceil(rng.exponential(150, n))
    followed = np.ceil(rng.exponential(mean_follow_up, n)) * (rng.random(n) > 0.05)
    return pd.DataFrame(
        {
            "arm": rng.integers(0, 2, n),
            "days": np.minimum(delay, followed),
            "status": 1 * (delay <= followed),
        }
    )


@pytest.mark.parametrize("mean_follow_up", [600, 2_000, 20_000])
def test_rows_censored_on_day_0_do_not_make_the_flag_look_reversed(mean_follow_up):
    for seed in range(20):
        assert not ll.Cohort.from_frame(oncology(seed, 400, mean_follow_up), **TIMES).doubts


def test_rows_censored_on_day_0_change_no_check_and_no_rate():
    frame = oncology(1)
    every = ll.analyze(ll.Cohort.from_frame(frame, **TIMES), learner="additive")
    followed = ll.analyze(
        ll.Cohort.from_frame(frame.query("days > 0"), **TIMES), learner="additive"
    )
    assert [doubt.check for doubt in every.doubts] == [doubt.check for doubt in followed.doubts]
    rates = [each.rates([30, 180])["estimate"] for each in (every, followed)]
    np.testing.assert_allclose(*rates, atol=0.003)


def test_a_reversed_flag_is_still_seen_beside_rows_of_day_0():
    frame = oncology(2)
    frame["status"] = 1 * ((frame["days"] > 120) | (frame["days"] == 0))
    frame["days"] = frame["days"].clip(upper=121)
    (doubt,) = ll.Cohort.from_frame(frame, **TIMES).doubts
    assert "may mark censoring" in doubt.message
