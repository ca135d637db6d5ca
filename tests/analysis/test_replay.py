import numpy as np
import pandas as pd
import pytest

import latelift as ll
from benchmarks.designs import Design

QUICK = {"learner": "additive", "delay": "weibull"}
THEN = pd.Timestamp("2026-01-25")
SAID = ["estimate", "lower", "upper", "verdict"]


def test_it_says_what_an_analysis_of_that_day_said(campaign, analysis):
    table = ll.replay(analysis, cutoffs=["2026-01-25"], **QUICK)
    begun = campaign.frame[campaign.frame["sent_at"] <= THEN]
    then = ll.Cohort.from_frame(begun, **{**campaign.roles, "cutoff": THEN})
    pd.testing.assert_frame_equal(
        table[SAID], ll.analyze(then, **QUICK).ate()[SAID], check_dtype=False
    )
    np.testing.assert_allclose(table["delay_blind"], then.delay_blind()["estimate"])
    np.testing.assert_allclose(table["later"], analysis.ate(analysis.supported_horizon)["estimate"])
    assert table["covered"].all()


def test_nothing_after_the_cut_off_leaks(campaign):
    frame = campaign.frame.copy()
    frame.loc[frame["bought_at"] > THEN, "bought_at"] = pd.NaT
    frame.loc[frame["sent_at"] > THEN, ["past_spend", "plan"]] = (1e6, "later plan")
    cohorts = (campaign.cohort, ll.Cohort.from_frame(frame, **campaign.roles))
    real, changed = (ll.replay(cohort, cutoffs=[THEN], **QUICK) for cohort in cohorts)
    pd.testing.assert_frame_equal(real[[*SAID, "delay_blind"]], changed[[*SAID, "delay_blind"]])


def test_with_durations_it_shortens_follow_up():
    cohort = Design().draw(0).cohort
    table = ll.replay(cohort, cutoffs=[0, 0.5, 5], **QUICK)
    assert table["verdict"].tolist() == ["too early", "too early", "mature"]
    assert table["estimate"].isna().tolist() == [True, False, False]
    assert table["supported_horizon"][1] == 0.5
    assert ll.replay(cohort, horizon=2, **QUICK)["estimate"].isna().tolist() == [
        True,
        False,
        False,
        False,
    ]


def test_bad_cut_offs_are_refused(campaign):
    with pytest.raises(ll.InputError, match="must lie between"):
        ll.replay(campaign.cohort, cutoffs=["2027-01-01"])
    with pytest.raises(ll.InputError, match="lengths of follow-up"):
        ll.replay(Design().draw(0).cohort, cutoffs=["2026-01-01"])
