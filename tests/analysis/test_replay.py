import numpy as np
import pandas as pd
import pytest

import latelift as ll
from benchmarks.designs import Design
from latelift.analysis import hindcast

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
    by_two = ll.replay(cohort, horizon=2, **QUICK)
    assert (by_two["verdict"] == "projected").tolist() == [True, False, False, False]
    assert by_two["covered"].all()


def test_bad_cut_offs_are_refused(campaign):
    with pytest.raises(ll.InputError, match="must lie between"):
        ll.replay(campaign.cohort, cutoffs=["2027-01-01"])
    with pytest.raises(ll.InputError, match="lengths of follow-up"):
        ll.replay(Design().draw(0).cohort, cutoffs=["2026-01-01"])


@pytest.mark.parametrize("dated", [True, False])
def test_reused_models_say_nearly_the_same_and_see_nothing_later(dated, monkeypatch):
    study = ll.simulate.campaign(6_000) if dated else ll.simulate.toy(6_000, n_features=3)
    cutoffs = ["2026-02-01", "2026-02-08", "2026-02-15"] if dated else [0.6, 1.0, 2.0]
    options = {"cutoffs": cutoffs, "learner": "additive", "horizon": 7 if dated else 0.5}
    exact, fits, fit = ll.replay(study.cohort, **options), [], hindcast.Study
    monkeypatch.setattr(hindcast, "Study", lambda *given: fits.append(1) or fit(*given))
    quick = ll.replay(study.cohort, reuse=True, **options)
    assert len(fits) == 1
    assert (abs(quick["estimate"] - exact["estimate"]) < 0.3 * exact["std_error"]).all()
    np.testing.assert_allclose(quick["std_error"], exact["std_error"], rtol=0.05)
    same = ["rows", "delay_blind"]
    pd.testing.assert_frame_equal(quick[same], exact[same])

    options["cutoffs"] = cutoffs[:2]
    blind = ll.replay(study.cohort.as_of(cutoffs[1]), reuse=True, **options)
    np.testing.assert_allclose(blind["estimate"], quick["estimate"][: len(blind)])
