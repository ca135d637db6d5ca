import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import latelift as ll
from benchmarks.designs import Design

ESTIMATES = ["arm", "horizon", "estimate", "std_error", "lower", "upper", "p_value"]


def quick(cohort):
    return ll.analyze(cohort, learner="additive", delay="weibull")


def failed(analysis):
    return set(analysis.diagnostics.query("status == 'warning'")["check"])


def test_the_campaign_is_read_rightly(analysis, campaign):
    truth = campaign.true_averages([7])
    table = analysis.ate([7, None], level=0.99)
    assert list(table.columns) == [*ESTIMATES, "verdict"]
    assert truth["effect"].between(table["lower"], table["upper"]).all()
    assert table["verdict"].fillna("").tolist() == ["", "mature"] * 2
    delays = analysis.delay_ate(level=0.99)
    assert (
        truth["delay_effect"]
        .dropna()
        .reset_index(drop=True)
        .between(delays["lower"], delays["upper"])
        .all()
    )
    assert campaign.cohort.delay_blind().set_index("arm").loc["reminder", "estimate"] > 0.02
    assert not failed(analysis)


def test_contrasts_are_functions_of_the_same_rates(analysis):
    control, coupon, reminder = analysis.rates(14)["estimate"]
    assert analysis.lift(14)["estimate"].tolist() == pytest.approx(
        [coupon / control - 1, reminder / control - 1]
    )
    against = analysis.ate(14, reference="reminder").set_index("arm")["estimate"]
    assert against.to_dict() == pytest.approx(
        {"control": control - reminder, "coupon": coupon - reminder}
    )
    curve = analysis.curve(np.arange(15)).query("arm == 'reminder'")
    area = curve["estimate"].sum() - curve["estimate"].iloc[-1] / 2
    assert analysis.time_gained(14)["estimate"].iloc[1] == pytest.approx(area, rel=0.01)
    assert (curve["band_upper"] > curve["upper"]).all()


@pytest.mark.parametrize(("by", "n_groups"), [("plan", 3), ("age", 5), ("uses_app", 2)])
def test_groups_average_to_the_whole(analysis, by, n_groups):
    groups = analysis.ate(by=by).query("arm == 'coupon'")
    assert groups[by].nunique() == n_groups
    assert np.average(groups["estimate"], weights=groups["rows"]) == pytest.approx(
        analysis.ate()["estimate"][0]
    )


def test_p_values_agree_with_intervals(analysis):
    for table in (
        analysis.ate([7, None], by="region"),
        analysis.delay_ate(by="plan"),
        analysis.lift(),
    ):
        assert ((table["p_value"] < 0.05) == (table["lower"] * table["upper"] > 0)).all()


def test_the_forecast_holds_what_comes(analysis, campaign):
    frame = campaign.frame
    delay = campaign.delays.to_numpy()[
        np.arange(len(frame)), campaign.delays.columns.get_indexer(frame["arm"])
    ]
    waited = (pd.Timestamp(campaign.roles["cutoff"]) - frame["sent_at"]).dt.days
    table = analysis.forecast([7, None], level=0.99)
    for row in table.itertuples():
        came = (
            (frame["arm"] == row.arm) & frame["bought_at"].isna() & (delay < waited + 1 + row.after)
        )
        assert row.lower < came.sum() < row.upper < 2 * came.sum()
    assert table["date"].iloc[0] == pd.Timestamp("2026-03-08")
    assert (analysis.follow_up["wait"] == 0).all()


def test_short_follow_up_says_so_and_allows_that_nothing_more_comes():
    study = ll.simulate.campaign(9_000, days=10)
    with pytest.warns(ll.LateliftWarning, match="too early"):
        analysis = ll.analyze(study.cohort, learner="additive")
    control = analysis.follow_up.iloc[0]
    assert control["verdict"] == "too early"
    assert control["lower"] < control["seen"] < 0.28 < control["upper"]
    assert 4 < control["wait"] < 200
    curves = analysis.response_curves().query("arm == 'control'")
    assert curves.query("extrapolated")["upper"].is_monotonic_increasing


def test_sensitivity(analysis):
    coupon, reminder = analysis.sensitivity().itertuples()
    ratio = coupon.rate_ratio
    assert coupon.e_value == pytest.approx(ratio + np.sqrt(ratio * (ratio - 1)))
    assert coupon.e_value > coupon.e_value_interval > reminder.e_value_interval == 1
    table = (
        analysis.delay_sensitivity().query("arm == 'coupon' and defiers == 0").set_index("ratio")
    )
    assert table.loc[1.0, "estimate"] == pytest.approx(analysis.delay_ate()["estimate"][0])
    assert table["estimate"].is_monotonic_decreasing  # slower newcomers hide a faster core


def test_an_infinite_mean_is_restricted_and_says_so(cohort_of):
    rng = np.random.default_rng(0)
    arm = rng.integers(0, 2, 6_000)
    delays = np.exp(1.3 * rng.logistic(size=6_000) - arm)
    seen = np.where(rng.random(6_000) < 0.5, delays, np.inf)
    with pytest.warns(ll.LateliftWarning, match="cut off at the supported horizon"):
        analysis = ll.analyze(cohort_of(arm, np.minimum(seen, 30), seen <= 30), delay="loglogistic")
    (row,) = analysis.delay_ate(level=0.99).itertuples()
    assert row.horizon == 30
    assert (
        row.lower
        < np.diff(pd.Series(np.minimum(delays, 30)).groupby(arm).mean()).item()
        < row.upper
    )


def test_horizons_warn_at_the_edge_and_are_projected_beyond():
    study = Design(n=8_000, follow_up=(0, 30), pace=lambda X: 2 + 0 * X["x1"]).draw(0)
    analysis = quick(study.cohort)
    supported = f"supported horizon is {analysis.supported_horizon:g}"
    assert 25 < analysis.supported_horizon < 29.9
    with pytest.warns(ll.LateliftWarning, match=supported):
        analysis.ate(29.9)
    assert analysis.ate(60)["verdict"].tolist() == ["projected"]


def test_poor_overlap_has_its_own_warning_and_remedy():
    study = Design(n=8_000, assignment=lambda X: 5.3 * np.sign(X["x1"])).draw(0)
    with pytest.warns(ll.LateliftWarning, match=r"Overlap is poor in [\d,]+ rows.*Clipping raised"):
        analysis = quick(study.cohort)
    (row,) = analysis.ate(1, population="overlap", level=0.99).itertuples()
    assert row.lower < study.truth.effect(study.X.assign(x1=0), horizon=1).mean() < row.upper


def test_a_feature_that_decides_the_arm_leaves_no_confident_answer():
    study = Design(n=600, assignment=lambda X: 60 * X["member"] - 30).draw(0)
    analysis = quick(study.cohort)
    assert {"overlap", "balance"} <= failed(analysis)
    effect = analysis.ate(1).iloc[0]
    assert effect[["estimate", "lower", "upper"]].isna().all()
    assert "cannot be told" in effect["note"]


def test_known_propensities_are_used_and_checked(cohort_of):
    rng, n = np.random.default_rng(0), 9_000
    chances = {"control": 0.5, "email": 0.3, "sms": 0.2}
    arm = rng.choice(list(chances), n, p=list(chances.values()))
    delay = np.where(rng.random(n) < 0.2 + 0.2 * (arm == "sms"), rng.exponential(1, n), np.inf)
    columns = (arm, np.minimum(delay, 8), delay <= 8)
    analysis = quick(cohort_of(*columns, propensity=chances))
    assert analysis.ate().set_index("arm")["estimate"].to_dict() == pytest.approx(
        {"email": 0, "sms": 0.2}, abs=0.03
    )
    assert "assignment" not in failed(analysis)
    assert "assignment" in failed(
        quick(cohort_of(*columns, propensity={"email": 0.25, "sms": 0.25}))
    )


def test_diagnostics_notice_uneven_follow_up_and_a_wrong_family():
    study = Design(n=6_000).draw(0)
    frame = study.frame
    limit = np.where(frame["arm"] == 1, np.random.default_rng(0).uniform(0, 4, len(frame)), np.inf)
    cut = frame.assign(
        duration=np.minimum(frame["duration"], limit),
        event=frame["event"] & (frame["duration"] <= limit),
    )
    assert "censoring" in failed(quick(replace(study, frame=cut).cohort))
    assert "fit" in failed(ll.analyze(study.cohort, learner="additive", delay="exponential"))
    balance = quick(study.cohort).balance.set_index("feature").loc["x1"]
    assert balance["after"] < 0.05 < 0.3 < balance["before"]


def test_clustered_errors_hold_in_subgroups_and_one_cluster_gives_none():
    study = Design(n=8_000, n_clusters=40).draw(0)
    clustered = quick(study.cohort)
    naive = quick(replace(study, roles={**study.roles, "cluster": None}).cohort)
    errors = [analysis.ate(1, by="member")["std_error"] for analysis in (clustered, naive)]
    assert (errors[0] > 1.3 * errors[1]).all()
    with pytest.warns(ll.LateliftWarning, match="single cluster"):
        stores = clustered.ate(1, by="store")
    assert len(stores) == 40
    assert stores[["std_error", "lower", "upper", "p_value"]].isna().all(axis=None)


def test_an_arm_that_is_one_cluster_gives_no_interval():
    study = Design(n=1_000, n_clusters=2).draw(0)
    analysis = quick(study.cohort)
    assert "clusters" in failed(analysis)
    for table in (analysis.ate([1, None]), analysis.delay_ate()):
        assert table["lower"].isna().all()


def test_a_long_silence_after_a_single_day_of_responses_is_mature(cohort_of):
    event = np.arange(2_000) % 5 < 2
    cohort = cohort_of(np.arange(2_000) % 2, np.where(event, 7, 60), event)
    assert ll.analyze(cohort).verdict() == "mature"


def test_no_responses_at_all_or_in_one_arm(cohort_of):
    rng = np.random.default_rng(0)
    arm, duration = np.repeat(["control", "offer"], 300), rng.uniform(0, 10, 600)
    with pytest.raises(ll.InputError, match="no responses"):
        ll.analyze(cohort_of(arm, duration, np.zeros(600)))
    with pytest.raises(ll.InputError, match="only 'control'"):
        ll.analyze(cohort_of(arm[:300], duration[:300], np.ones(300)))
    with pytest.warns(ll.LateliftWarning, match="'offer' has no responses"):
        analysis = ll.analyze(cohort_of(arm, duration, (arm == "control") & (duration < 2)))
    for table in (analysis.rates([5, None]), analysis.ate([5, None])):
        assert (table["upper"] - table["lower"] > 0.005).all()
    assert analysis.verdict("offer") == "too early"


def test_zero_is_an_instant_response(cohort_of):
    analysis = ll.analyze(
        cohort_of(np.repeat([0, 1], 100), np.tile([0, 1, 4, 7], 50), np.ones(200))
    )
    np.testing.assert_allclose(
        analysis.rates([0, 4, 7])["estimate"], [0.25, 0.75, 1] * 2, atol=0.01
    )


def test_distinct_times_need_no_rows_by_times_array():
    cohort = Design(n=50_000).draw(0).cohort
    tracemalloc.start()
    quick(cohort).curve()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50_000 * 8 * 600
