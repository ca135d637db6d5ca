"""The doubly robust curve in a dose."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import latelift as ll
from benchmarks.studies import DOSE_ROLES, DOSED, DOSES, Doses, step
from latelift.cli import app


def analysed(frame, **roles):
    delay = "auto" if "outcome" in roles else "exponential"
    return ll.analyze(ll.Cohort.from_frame(frame, **roles), delay=delay)


def assert_holds(curve, truth, widest):
    assert ((curve["estimate"] - truth).abs() < 3 * curve["std_error"]).all(), curve
    assert curve["std_error"].max() < widest


@pytest.fixture(scope="module")
def frame():
    return Doses(step).draw(0).assign(id=np.arange(2_000))


@pytest.fixture(scope="module")
def analysis(frame):
    return analysed(frame, **DOSE_ROLES, id="id", control=100)


@pytest.mark.parametrize("name", DOSED)
def test_a_dose_that_follows_a_step_or_a_wave_gets_its_true_curve(name):
    design = replace(DOSED[name], n=12_000)
    curve = analysed(design.draw(0), **DOSE_ROLES, control=100).dose_curve(DOSES, horizon=30)
    truth = design.truth(DOSES, 30)
    assert curve["dose"].tolist() == DOSES
    assert_holds(curve, truth, widest=0.05)
    effects = truth - truth[2]
    slack = 0.25 * (curve["effect_upper"] - curve["effect_lower"]) + 1e-12
    assert (
        (curve["effect_lower"] - slack < effects) & (effects < curve["effect_upper"] + slack)
    ).all()


def test_a_few_random_doses_get_their_own_means():
    rng = np.random.default_rng(0)
    dose = rng.choice([0, 10, 80], 900)
    frame = pd.DataFrame({"dose": dose, "y": 1e6 + rng.normal(dose == 10, 1)})
    curve = analysed(frame, dose="dose", outcome="y").dose_curve([0, 10, 80])
    groups = frame.groupby("dose")["y"]
    np.testing.assert_allclose(curve["estimate"], groups.mean(), rtol=0, atol=0.005)
    np.testing.assert_allclose(curve["std_error"], groups.sem(), rtol=0.05)


def test_none_may_differ_from_a_little_of_a_skewed_dose():
    rng = np.random.default_rng(0)
    x = rng.normal(size=6_000)
    dose = rng.lognormal(0.4 * x, 0.8) * (rng.logistic(size=len(x)) < 0.5 + x)
    y = rng.normal(x + (dose > 0) + 0.5 * np.log1p(dose))
    frame = pd.DataFrame({"x": x, "dose": dose, "y": y})
    asked = np.array([0, 0.5, 1, 3])
    curve = analysed(frame, dose="dose", outcome="y", features="x").dose_curve(asked)
    assert_holds(curve, x.mean() + (asked > 0) + 0.5 * np.log1p(asked), widest=0.08)


def test_counts_add_people_and_copies_in_a_cluster_do_not():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"dose": rng.integers(0, 20, 800), "y": rng.integers(0, 2, 800), "n": 4})
    roles = {"dose": "dose", "outcome": "y"}
    copies = pd.concat([frame] * 4).reset_index()

    def error(table, **more):
        return analysed(table, **roles, **more).dose_curve([10])["std_error"][0]

    assert error(frame, count="n") == pytest.approx(error(copies), rel=0.01)
    assert error(copies, cluster="index") == pytest.approx(2 * error(copies), rel=0.05)


def test_a_total_has_a_curve():
    rng = np.random.default_rng(0)
    start = pd.Timestamp("2026-01-01") + pd.to_timedelta(rng.uniform(0, 30, 2_000), "D")
    people = pd.DataFrame({"id": range(2_000), "at": start, "dose": rng.uniform(1, 3, 2_000)})
    orders = people.loc[people.index.repeat(rng.poisson(2 * people["dose"]))]
    orders = orders.assign(
        when=orders["at"] + pd.to_timedelta(rng.uniform(0, 40, len(orders)), "D")
    )
    roles = {"id": "id", "start": "at", "time": "when", "cutoff": "2026-02-05", "past": 0}
    cohort = ll.Cohort.from_events(people, orders[["id", "when"]], dose="dose", **roles)
    curve = ll.analyze(cohort).dose_curve([1.5, 2.5], horizon=20, measure="count")
    assert_holds(curve, [1.5, 2.5], widest=0.12)


def test_what_needs_arms_is_refused(analysis):
    questions = [analysis.ate, analysis.scorecard, analysis.medians, lambda: analysis.diagnostics]
    questions += [lambda: ll.decide(analysis), lambda: ll.charts.effects(analysis)]
    questions += [lambda: ll.analyze(analysis.cohort, repeats=2)]
    for question in questions:
        with pytest.raises(ll.InputError, match="discrete arms"):
            question()
    with pytest.raises(ll.InputError, match="every dose is followed to"):
        analysis.dose_curve([100], horizon=365)
    with pytest.raises(ll.InputError, match="Give a dose from"):
        analysis.dose_curve([1_000])


def test_the_model_is_saved_and_warns_of_its_own_curve(analysis, tmp_path):
    analysis.model.save(tmp_path / "dose.latelift")
    with pytest.warns(ll.LateliftWarning, match="the model's alone"):
        ll.load(tmp_path / "dose.latelift").dose_curve(analysis.cohort, doses=[100], horizon=30)


def test_dask_and_the_command_give_the_same_curve(frame, analysis, tmp_path):
    dd = pytest.importorskip("dask.dataframe")
    wanted = analysis.dose_curve([75, 125], horizon=30)
    spread = analysed(dd.from_pandas(frame, 2), **DOSE_ROLES, id="id", control=100)
    pd.testing.assert_frame_equal(spread.dose_curve([75, 125], horizon=30), wanted, atol=1e-3)

    frame.to_parquet(tmp_path / "doses.parquet")
    roles = "--dose dose --duration days --event came --features x,noise --id id --control 100"
    asked = "--delay exponential --at 75,125 --horizon 30 --json"
    result = CliRunner().invoke(app, f"doses {tmp_path}/doses.parquet {roles} {asked}".split())
    pd.testing.assert_frame_equal(pd.DataFrame(json.loads(result.stdout)), wanted, atol=1e-6)
