"""Small trials, strata, and few clusters."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import latelift as ll
from benchmarks.studies import Clusters, analysed, small_trial, t_test
from latelift.cli import main
from latelift.inference.sums import cluster_dof

KNOWN = {"treatment": "arm", "outcome": "y"}


def width(row):
    return row["upper"] - row["lower"]


def test_30_an_arm_have_the_interval_of_welchs_test():
    ratios = []
    for seed in range(10):
        frame = small_trial(seed, 1, 0.6)
        control, treated = (own["y"] for _, own in frame.groupby("arm"))
        welch = stats.ttest_ind(treated, control, equal_var=False)
        found = analysed(frame, **KNOWN).ate().iloc[0]
        assert found["estimate"] == pytest.approx(treated.mean() - control.mean(), abs=0.05)
        ratios.append(width(found) / np.ptp(welch.confidence_interval()))
    assert np.median(ratios) == pytest.approx(1, abs=0.03)


def test_a_skewed_outcome_keeps_its_guards():
    frame = small_trial(0, 1, 0).assign(y=lambda table: np.exp(2 * table["y"]))
    control, treated = (own["y"] for _, own in frame.groupby("arm"))
    welch = stats.ttest_ind(treated, control, equal_var=False)
    assert width(analysed(frame, **KNOWN).ate().iloc[0]) > 1.1 * np.ptp(welch.confidence_interval())


@pytest.mark.parametrize("n_strata", [5, 30])
def test_strata_give_the_stratified_test(n_strata):
    scores = []
    for seed in range(6):
        frame = small_trial(seed, n_strata, 1.0)
        p_value = analysed(frame, **KNOWN, strata=["site"]).ate()["p_value"][0]
        scores.append(stats.norm.isf([p_value / 2, t_test(frame) / 2]))
    own, classical = np.mean(scores, axis=0)
    assert own == pytest.approx(classical, rel=0.05)


@pytest.fixture(scope="module")
def uneven():
    """Later sites treat more people, and respond more. The treatment does nothing."""
    rng = np.random.default_rng(0)
    n = 3_000
    site = rng.integers(0, 6, n)
    start = pd.Timestamp("2026-01-01") + pd.to_timedelta(rng.integers(0, 40, n), unit="D")
    delay = pd.to_timedelta(rng.exponential(6, n).round(), unit="D")
    y = rng.random(n) < 0.1 + 0.12 * site
    columns = {"id": np.arange(n), "region": site // 3, "kind": site % 3, "x": rng.normal(size=n)}
    return pd.DataFrame(columns).assign(
        arm=1 * (rng.random(n) < 0.2 + 0.12 * site),
        y=1 * y,
        start=start,
        came=(start + delay).where(y),
    )


STRATA = {"treatment": "arm", "strata": ["region", "kind"], "id": "id"}
DATED = STRATA | {"start": "start", "response": "came", "cutoff": "2026-02-20"}


def test_the_effect_is_the_mean_of_the_stratas_own(uneven):
    means = uneven.groupby(["region", "kind", "arm"])["y"].mean().unstack()
    sizes = uneven.groupby(["region", "kind"]).size()
    found = analysed(uneven, **STRATA, outcome="y").ate()["estimate"][0]
    assert found == pytest.approx(np.average(means[1] - means[0], weights=sizes), abs=0.002)
    assert analysed(uneven, **KNOWN).ate()["lower"][0] > 0.1


def test_sampling_weights_do_not_look_like_a_broken_split(uneven):
    weighted = uneven.assign(w=1 + 4 * uneven["arm"])
    assert not analysed(weighted, **STRATA, outcome="y", weight="w").doubts[1:]


def test_a_late_response_is_compared_within_strata_by_every_question(uneven, tmp_path):
    analysis = analysed(uneven, **DATED, features=["x"])
    for table in (analysis.ate([10, None]), analysis.ate(10, by="region", level=0.99)):
        assert ((table["lower"] < 0) & (table["upper"] > 0)).all()
    assert analysis.hazard_ratio()["lower"][0] < 1
    assert ll.decide(analysis, horizon=10).action == "wait"
    analysis.model.save(tmp_path / "model")
    saved = ll.load(tmp_path / "model")
    np.testing.assert_allclose(saved.effect(uneven), analysis.model.effect(uneven))


def test_earlier_looks_have_the_strata_that_had_begun(uneven):
    later_sites = uneven["start"] + pd.to_timedelta(30 * (uneven["kind"] == 2), unit="D")
    frame = uneven.assign(start=later_sites, came=uneven["came"] + (later_sites - uneven["start"]))
    cohort = ll.Cohort.from_frame(frame, **DATED | {"cutoff": "2026-03-30"})
    looks = {"cutoffs": ["2026-01-28", "2026-02-15"], "horizon": 7, "learner": "additive"}
    said = ll.replay(cohort, **looks, delay="exponential", reuse=True)
    assert ((said["lower"] < 0) & (said["upper"] > 0)).all()


def test_dask_and_the_command_give_the_same_answer(uneven, tmp_path, monkeypatch):
    dd = pytest.importorskip("dask.dataframe")
    local = analysed(uneven, **STRATA, outcome="y").ate()
    spread = analysed(dd.from_pandas(uneven, npartitions=3), **STRATA, outcome="y").ate()
    pd.testing.assert_frame_equal(spread, local, atol=1e-6)

    monkeypatch.chdir(tmp_path)
    uneven.to_csv("trial.csv")
    (tmp_path / "trial.toml").write_text('strata = ["region", "kind"]', encoding="utf-8")
    options = "--treatment arm --outcome y --id id --learner additive --config trial.toml"
    monkeypatch.setattr("sys.argv", f"latelift analyze trial.csv {options} --out out".split())
    with pytest.raises(SystemExit):
        main()
    results = json.loads((tmp_path / "out" / "results.json").read_text(encoding="utf-8"))
    assert results["effects"][0]["lower"] == pytest.approx(local["lower"][0])
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert "within each region and kind" in page


@pytest.mark.parametrize(
    ("roles", "said"),
    [
        ({"observational": True}, "strata are for arms that were drawn at random"),
        ({"strata": "arm"}, "Take it out of strata"),
        ({"strata": "regio"}, "Did you mean 'region'"),
        ({"strata": "came"}, "'came' is empty in"),
    ],
)
def test_strata_that_cannot_be_are_refused(uneven, roles, said):
    with pytest.raises(ll.InputError, match=said):
        ll.Cohort.from_frame(uneven, **STRATA | roles, outcome="y")


def test_degrees_of_freedom_of_clusters_are_bell_and_mccaffreys():
    assert cluster_dof(np.full((4, 1), 0.25)) == pytest.approx(3)
    shares = np.array([0.6, 0.2, 0.15, 0.05])
    residuals = (shares / np.sqrt(1 - shares))[:, None] * (np.eye(4) - shares)
    values = np.linalg.eigvalsh(residuals @ residuals.T)
    assert cluster_dof(shares[:, None]) == pytest.approx(values.sum() ** 2 / (values @ values))


def test_four_treated_clusters_of_unequal_size_are_covered():
    design = Clusters(4, 1.0)
    found = pd.concat(analysed(design.draw(s), **KNOWN, cluster="site").ate() for s in range(60))
    assert ((found["lower"] < 0) & (found["upper"] > 0)).mean() > 0.9
