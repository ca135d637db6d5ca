"""Outcomes known at once, through every question."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from typer.testing import CliRunner

import latelift as ll
from benchmarks.known import ACCURACY, COVERAGE, cohort_of
from latelift.cli import app

SMOOTH = ACCURACY["smooth"]


@pytest.fixture(scope="module")
def frame():
    return SMOOTH.draw(4_000, 0)


@pytest.fixture(scope="module")
def fitted(frame):
    return ll.analyze(cohort_of(frame))


def test_without_features_it_is_welchs_test():
    rng = np.random.default_rng(0)
    arm = rng.integers(0, 2, 20_000)
    outcome = rng.normal(0.02 * arm, 1 + arm)
    frame = pd.DataFrame({"arm": arm, "outcome": outcome})
    table = ll.analyze(ll.Cohort.from_frame(frame, treatment="arm", outcome="outcome")).ate()
    welch = stats.ttest_ind(outcome[arm == 1], outcome[arm == 0], equal_var=False)
    assert list(table) == ["arm", "estimate", "std_error", "lower", "upper", "p_value"]
    expected = welch.confidence_interval()
    np.testing.assert_allclose(table[["lower", "upper"]].iloc[0], expected, atol=2e-4)


def test_confounding_is_removed_and_scores_average_to_the_rates(fitted, frame):
    (row,), truth = fitted.ate().itertuples(), SMOOTH.effect(frame).mean()
    assert abs(row.estimate - truth) < 3 * row.std_error
    assert abs(fitted.cohort.delay_blind()["estimate"][0] - truth) > 5 * row.std_error
    scores = fitted.scores()
    assert (list(scores), scores.index.equals(frame.index)) == ([0, 1], True)
    np.testing.assert_allclose(scores.mean(), fitted.rates()["estimate"])


def test_the_summary_has_means_by_arm(fitted, frame):
    means = frame.groupby("arm")["outcome"].mean()
    np.testing.assert_allclose(fitted.cohort.summary["mean"], means)
    assert fitted.cohort.delay_blind()["estimate"].item() == pytest.approx(means[1] - means[0])


def test_per_person_effects_and_their_intervals_survive_saving(fitted, frame, tmp_path):
    fitted.model.save(tmp_path / "model")
    table, truth = ll.load(tmp_path / "model").predict_frame(frame), SMOOTH.effect(frame)
    pd.testing.assert_frame_equal(table, fitted.model.predict_frame(frame))
    assert np.sqrt(np.mean((table["effect"] - truth) ** 2)) < 0.5 * truth.std()
    assert np.mean((table["lower"] < truth) & (truth < table["upper"])) > 0.9


def test_the_unit_of_the_outcome_changes_nothing(fitted, frame):
    cents = ll.analyze(cohort_of(frame.assign(outcome=100 * frame["outcome"] - 7_000)))
    limits = ["estimate", "lower", "upper"]
    np.testing.assert_allclose(cents.ate()[limits], 100 * fitted.ate()[limits], rtol=1e-4)
    np.testing.assert_allclose(
        cents.model.effect(frame), 100 * fitted.model.effect(frame), atol=0.02
    )


@pytest.mark.parametrize("depth", [2, None])
def test_a_policy_treats_those_who_repay_the_cost(fitted, frame, depth, tmp_path):
    policy, net = (
        ll.learn_policy(fitted, value=2, cost=1.3, depth=depth),
        2 * SMOOTH.effect(frame) - 1.3,
    )
    policy.save(tmp_path / "policy")
    gain = np.mean(net * ll.load(tmp_path / "policy").predict(frame))
    assert gain > 0.85 * np.maximum(net, 0).mean()
    assert policy.values["policy"].tolist() == ["learned", "nobody", "everybody: 1"]
    assert policy.values["gain_lower"][0] < gain < policy.values["gain_upper"][0]


def test_rankings_and_modifiers_find_the_heterogeneity(fitted):
    assert (ll.evaluate(fitted).summary["lower"] > 0).all()
    assert set(ll.find_modifiers(fitted, fdr=0.01).query("selected")["feature"]) == {"x2", "x3"}


def test_a_flag_stays_within_zero_and_one():
    frame = COVERAGE["0/1, 3% ones"].draw(120, 1)
    analysis = ll.analyze(cohort_of(frame))
    rates = analysis.rates()
    assert ((rates["lower"] >= 0) & (rates["upper"] > rates["estimate"] + 0.02)).all()
    assert (analysis.model.response_rate(frame, arm=0) > 0).all()


def test_dask_gives_the_answers_of_memory(frame):
    dd = pytest.importorskip("dask.dataframe")
    roles = {"treatment": "arm", "outcome": "outcome", "features": ["x[0-3]"], "id": "index"}
    here, there = (
        ll.analyze(ll.Cohort.from_frame(table, **roles), learner="additive")
        for table in (frame.reset_index(), dd.from_pandas(frame.reset_index(), npartitions=3))
    )
    pd.testing.assert_frame_equal(there.ate(by="x2"), here.ate(by="x2"), rtol=1e-6)
    np.testing.assert_allclose(there.scores().compute(), here.scores(), atol=1e-6)


@pytest.mark.parametrize(
    "ask",
    [
        lambda a: a.ate(7),
        lambda a: a.delay_ate(),
        lambda a: a.forecast(),
        lambda a: a.time_gained(),
        lambda a: a.curve(),
        lambda a: a.verdict(),
        lambda a: a.model.effect(a.cohort, horizon=7),
        lambda a: a.model.strata(a.cohort),
        lambda a: ll.replay(a),
        lambda a: ll.learn_policy(a, discount=0.1),
        lambda a: ll.analyze(a.cohort, delay="weibull"),
        lambda a: ll.analyze(a.cohort, learner="t-df"),
    ],
)
def test_questions_about_time_are_refused(fitted, ask):
    with pytest.raises(ll.InputError, match=r"known at once|has none"):
        ask(fitted)


def test_one_command_gives_a_report_and_a_rule(frame, tmp_path):
    frame.rename(columns={"outcome": "spend"}).to_csv(tmp_path / "table.csv", index=False)
    options = "--treatment arm --outcome spend --features x0,x1,x2 --value 2 --cost 1.3 --by x2"
    command = ["analyze", str(tmp_path / "table.csv"), *options.split(), "--out", str(tmp_path)]
    result = CliRunner().invoke(app, command, catch_exceptions=False)
    assert "mean spend is higher" in result.output
    assert "x2 >" in json.loads((tmp_path / "results.json").read_text())["policy"]["rules"]
    page = (tmp_path / "report.html").read_text(encoding="utf-8").partition("</style>")[2]
    assert not [
        word for word in ("follow-up", "respond", "points", " nan", ">nan", "None") if word in page
    ]
    assert list(pd.read_csv(tmp_path / "predictions.csv"))[1:4] == [
        "control_mean",
        "treated_mean",
        "effect",
    ]
