"""Confounders with many levels or many gaps. There is no effect in any of these studies."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import latelift as ll
from benchmarks.studies import Gaps, Sites
from latelift.cohort.balance import level_gap

KNOWN = {"treatment": "arm", "outcome": "y"}


def analysed(frame, **roles):
    return ll.analyze(ll.Cohort.from_frame(frame, **roles), learner="additive")


def z_score(table):
    return (table["estimate"] / table["std_error"]).abs().max()


def check(analysis, name):
    return analysis.diagnostics.set_index("check").loc[name]


@pytest.fixture(scope="module")
def sites():
    return Sites(12_000, 600).draw(0).assign(id=np.arange(12_000))


@pytest.fixture(scope="module")
def by_site(sites):
    return analysed(sites, **KNOWN, features=["x", "site"], id="id")


def test_600_sites_are_adjusted_for(by_site):
    assert by_site.cohort.delay_blind()["estimate"][0] > 0.1
    assert by_site.ate()["std_error"][0] < 0.011
    for population in ("all", "treated", "overlap"):
        assert z_score(by_site.ate(population=population)) < 2.5
    groups = by_site.ate(by="x")
    together = np.average(groups["estimate"], weights=groups["rows"])
    assert together == pytest.approx(by_site.ate()["estimate"][0], abs=0.002)
    assert ll.decide(by_site).action != "ship"
    np.testing.assert_allclose(by_site.scores().mean(), by_site.rates()["estimate"])


def test_the_warning_on_sites_gives_the_plain_difference(by_site):
    plain = by_site.cohort.delay_blind()["estimate"][0]
    assert f"from {plain:+.3g} to" in check(by_site, "assumption")["message"]


@pytest.mark.parametrize("roles", [{}, {"cluster": "site"}, {"observational": True}])
def test_so_are_5000_of_three_rows_each(roles):
    effect = analysed(Sites(15_000, 5_000).draw(1), **KNOWN, features="site", **roles).ate()
    assert z_score(effect) < 2.5
    assert effect["std_error"][0] < 0.012


def test_so_are_they_for_a_late_response_and_in_a_table_of_counts(sites):
    rng = np.random.default_rng(0)
    delay = np.where(sites["y"], rng.exponential(5, len(sites)), np.inf)
    followed = rng.uniform(5, 40, len(sites))
    late = sites.assign(days=np.minimum(delay, followed), came=delay <= followed)
    timed = analysed(late, treatment="arm", duration="days", event="came", features="site")
    assert z_score(timed.ate([5, 20, None])) < 2.5
    cells = sites.groupby(["site", "arm", "y"]).size().reset_index(name="n")
    assert z_score(analysed(cells, **KNOWN, features="site", count="n").ate()) < 2.5


def test_a_trial_with_many_levels_loses_no_precision(sites):
    trial = sites.assign(arm=np.random.default_rng(3).integers(0, 2, len(sites)))
    with_sites, without = (analysed(trial, **KNOWN, features=f) for f in (["site"], []))
    assert with_sites.ate()["std_error"][0] <= without.ate()["std_error"][0]
    assert not with_sites.doubts


def test_balance_is_of_the_levels_as_given(sites, by_site):
    row = by_site.balance.set_index("feature").loc["site"]
    assert row["before"] == pytest.approx(0.75, abs=0.1)
    assert row["after"] < 0.1
    stated = {"features": "site", "propensity": {1: 0.5}}
    assert (
        check(analysed(sites, **KNOWN, **stated, observational=True), "balance").status == "warning"
    )
    assert ll.decide(analysed(sites, **KNOWN, **stated)).action == "fix"


def test_balance_sees_a_wave_that_leaves_the_means_equal():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 4_000)
    arm = rng.random(len(x)) < expit(1.5 * np.cos(8 * np.pi * x))
    frame = pd.DataFrame({"x": x, "arm": arm, "y": rng.normal(size=len(x))})
    assert check(analysed(frame, **KNOWN, features="x"), "balance").status == "warning"


@pytest.mark.parametrize("n_levels", [2, 40, 1_000])
def test_levels_of_a_random_arm_seldom_seem_to_differ(n_levels):
    rng = np.random.default_rng(0)
    level = rng.integers(0, n_levels, 2_000)
    weight = rng.lognormal(0, 0.7, len(level))
    signs = rng.choice([-1, 1], (1_000, len(level)))
    p_values = np.array([level_gap(level, weight * s, weight, None).p_value for s in signs])
    assert 0.002 < np.mean(p_values < 0.01) < 0.022


@pytest.mark.parametrize("design", [Gaps(30_000, 0.35), Gaps(30_000, 0.4, by_z=0.8, by_arm=0.6)])
def test_complete_rows_stand_in_where_a_confounder_is_missing_at_random(design):
    frame = design.draw(0).assign(lacks=lambda frame: frame["x"].isna())
    roles = {"features": ["x", "z"], "keep": "lacks", "observational": True}
    analysis = analysed(frame, **KNOWN, **roles)
    assert z_score(analysis.ate()) < 2.5
    assert z_score(analysis.ate(by="lacks")) < 2.5
    assert "missing at random" in check(analysis, "gaps")["message"]
    complete = analysed(frame.dropna(), **KNOWN, **roles).ate()
    assert analysis.ate()["std_error"][0] == pytest.approx(complete["std_error"][0], rel=0.15)


def test_a_gap_that_means_something_keeps_its_own_effect():
    frame = Gaps(20_000, 0.4).draw(0)
    lacks = frame["x"].isna()
    rng = np.random.default_rng(1)
    frame.loc[lacks, "arm"] = rng.integers(0, 2, lacks.sum())
    frame.loc[lacks, "y"] = 1 * (rng.random(lacks.sum()) < 0.1 + 0.2 * frame.loc[lacks, "arm"])
    analysis = analysed(frame, **KNOWN, features=["x", "z"], observational=True)
    assert analysis.ate()["estimate"][0] == pytest.approx(0.2 * lacks.mean(), abs=0.015)
    assert check(analysis, "gaps").status == "warning"
    assert "often missing" in ll.decide(analysis).reason


def test_gaps_in_a_feature_that_is_no_confounder_cost_nothing():
    frame = Gaps(5_000, 0.4).draw(0)
    frame["noise"] = np.random.default_rng(0).permutation(frame["x"])
    analysis = analysed(frame, **KNOWN, features=["noise", "z"])
    assert "gaps" not in analysis.diagnostics["check"].tolist()


def test_dask_gives_the_same_answer():
    dd = pytest.importorskip("dask.dataframe")
    frame = Sites(3_000, 300).draw(0).assign(id=np.arange(3_000))
    frame["x"] = (3 * frame["x"] + frame["arm"] + frame["y"]).mask(frame["id"] % 3 == 0)
    roles = KNOWN | {"features": ["x", "site"], "id": "id", "observational": True}
    local = analysed(frame, **roles)
    assert len(local.source.amendments) == 2
    spread = analysed(dd.from_pandas(frame, npartitions=2), **roles)
    pd.testing.assert_frame_equal(spread.ate(), local.ate(), atol=1e-4)
