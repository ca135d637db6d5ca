"""A guard that holds for the average effect holds for every question."""

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import latelift as ll
from benchmarks.designs import Design
from latelift.cli import app
from latelift.findings import gather
from latelift.learners.folds import Folds

QUICK = {"learner": "additive", "delay": "weibull"}


def test_the_gain_of_everybody_has_the_interval_of_the_average_effect():
    study = Design(n=3_000, assignment=lambda X: 6.9 * np.sign(X["x1"])).draw(0)
    analysis = ll.analyze(study.cohort, **QUICK)
    for horizon in (1.0, None):
        everybody = ll.learn_policy(analysis, horizon=horizon).values.iloc[2]
        np.testing.assert_allclose(
            everybody[["gain", "gain_lower", "gain_upper", "gain_p_value"]].astype(float),
            analysis.ate(horizon)[["estimate", "lower", "upper", "p_value"]].iloc[0],
        )


def test_a_rule_that_leans_on_poor_overlap_is_as_unsure_as_its_group():
    design = Design(
        n=3_000, assignment=lambda X: 6.9 * np.sign(X["x1"]), gain=lambda X: 2 * X["x2"]
    )
    analysis = ll.analyze(design.draw(0).cohort, **QUICK)
    learned = ll.learn_policy(analysis, horizon=1.0).values.iloc[0]
    (whole,) = analysis.ate(1.0).itertuples()
    width = learned["gain_upper"] - learned["gain_lower"]
    assert width > 0.6 * np.sqrt(learned["share_treated"]) * (whole.upper - whole.lower)


@pytest.mark.parametrize("seed", range(4))
def test_an_arm_that_is_one_cluster_supports_no_claim(seed):
    study = Design(n=1_500, n_clusters=3, gain=lambda X: 2 + X["x2"]).draw(seed)
    analysis = ll.analyze(study.cohort, **QUICK)
    found = gather(analysis, replay=False)
    assert "single cluster" in found.effects["note"].iloc[0]
    assert found.effects["lower"].isna().all()
    assert found.policy.rules == "everyone: 0"
    assert np.isnan(found.policy.values["gain_lower"][2])
    assert found.decision.action == "wait"
    assert "too few people" in found.decision.reason
    assert found.evaluation.summary["lower"].isna().all()
    assert not found.varied_arms and not found.modifiers["selected"].any()


@pytest.mark.parametrize("depth", [2, None])
def test_an_arm_of_two_responders_agrees_with_its_rates_and_gets_no_rule(depth):
    study = Design(n=1_000).draw(0)
    frame = study.frame.copy()
    frame.loc[:1, ["arm", "duration", "event"]] = (2, 0.4, True)
    analysis = ll.analyze(ll.Cohort.from_frame(frame, **study.roles), **QUICK)
    rates, effects = analysis.rates(1.0)["estimate"], analysis.ate(1.0)
    np.testing.assert_allclose(effects["estimate"], rates[1:] - rates[0])
    assert effects["lower"][1] < 0
    with pytest.warns(ll.LateliftWarning, match="gives nobody arm 2"):
        policy = ll.learn_policy(analysis, horizon=1.0, depth=depth)
    assert 2 not in policy.predict(frame)


@pytest.mark.parametrize("heaviest", [1e6, 1e3, 1e2])
def test_one_huge_weight_finds_no_modifiers_and_is_named(heaviest):
    roles = {"treatment": "arm", "outcome": "y", "features": ["x*"], "weight": "w"}
    selected = 0
    for seed in range(5):
        rng = np.random.default_rng(seed)
        frame = pd.DataFrame(rng.normal(size=(1_000, 4))).add_prefix("x")
        frame = frame.assign(arm=rng.integers(0, 2, 1_000), y=rng.normal(size=1_000), w=1.0)
        frame.loc[7, "w"] = heaviest
        cohort = ll.Cohort.from_frame(frame, **roles)
        selected += ll.find_modifiers(cohort)["selected"].sum()
    assert not selected
    assert heaviest < 1e3 or f"largest, {heaviest:g}," in cohort.doubts[0].message


def test_few_clusters_fill_every_fold_so_the_learner_asked_for_runs():
    class Marked:
        def fit(self, task, validation=None):
            self.anchor = task.anchor
            return self

        refit = finish = fit

        def parameters(self, codes, arm):
            return self.anchor.parameters(codes, arm)

    cohort = Design(n=400, n_clusters=8).draw(0).cohort
    for seed in range(20):
        assert set(Folds.of(cohort, seed)(cohort.sample)) == set(range(5))
    for clusters in (1, 2, 8):
        frame = Design(n=400).draw(0).frame.assign(store=np.arange(400) % clusters)
        few = ll.Cohort.from_frame(frame, **Design().draw(0).roles, cluster="store")
        assert isinstance(
            ll.DelayedUplift(Marked(), delay="weibull").fit(few).predictor_.fit, Marked
        )


@pytest.mark.parametrize("slip", [{"learner": "addtive"}, {"delay": "weibul"}, {"n_jobs": 0}])
def test_replay_refuses_a_slip_in_its_options(analysis, slip):
    with pytest.raises(ll.InputError, match="must be"):
        ll.replay(analysis, **slip)


def test_the_order_of_dates_is_decided_once():
    days = np.where(np.arange(33_000) < 20_000, 25, 3)
    frame = pd.DataFrame({"arm": np.arange(33_000) % 2, "sent": [f"{d}/02/2026" for d in days]})
    frame["bought"] = np.where(days == 3, "05/02/2026", None)
    roles = {"treatment": "arm", "start": "sent", "response": "bought", "cutoff": "2026-03-01"}
    dd = pytest.importorskip("dask.dataframe")
    for table in (frame, dd.from_pandas(frame, npartitions=4)):
        cohort = ll.Cohort.from_frame(table, **roles)
        assert cohort.calendar[0] == pd.Timestamp("2026-02-03")
        assert set(cohort.sample.time) == {2, 4}


def test_the_decimal_mark_is_decided_once_and_saved(tmp_path):
    rng = np.random.default_rng(0)
    income, arm = rng.integers(1_000, 9_000, 33_000), rng.integers(0, 2, 33_000)
    text = [f"{x // 1000}.{x % 1000:03}" for x in income]
    text[0] += ",5"
    frame = pd.DataFrame(
        {"arm": arm, "income": text, "y": arm * income / 1e3 + rng.normal(size=33_000)}
    )
    cohort = ll.Cohort.from_frame(frame, treatment="arm", outcome="y", features=["income"])
    ll.DelayedUplift("additive").fit(cohort).save(tmp_path / "model")
    model = ll.load(tmp_path / "model")
    np.testing.assert_allclose(model.effect(cohort)[-50:], income[-50:] / 1e3, atol=0.15)
    assert model.effect(pd.DataFrame({"income": ["5.234"]})) == pytest.approx(5.234, abs=0.1)


def test_a_model_without_features_predicts_a_row_for_each_row(tmp_path):
    study = Design(n=300).draw(0)
    cohort = ll.Cohort.from_frame(study.frame, **study.roles | {"features": []})
    ll.DelayedUplift(**QUICK).fit(cohort).save(tmp_path / "model")
    study.frame.to_csv(tmp_path / "rows.csv", index=False)
    paths = [str(tmp_path / name) for name in ("model", "rows.csv", "out.csv")]
    CliRunner().invoke(app, ["predict", *paths[:2], "--out", paths[2]], catch_exceptions=False)
    assert len(pd.read_csv(paths[2])) == 300
