"""Studies that must not mislead the advice, and sound ones that must not draw its alarms."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import latelift as ll
from benchmarks.follow_up import LateEntry, Visits, analysed

KNOWN = {"treatment": "arm", "outcome": "y"}
DURATIONS = {"treatment": "arm", "duration": "days", "event": "status"}


def sites(n_sites, n, seed=0):
    """Sites that treat more also have higher outcomes. The treatment does nothing."""
    rng = np.random.default_rng(seed)
    site = rng.integers(n_sites, size=n)
    quality = rng.normal(size=n_sites)[site]
    arm = 1 * (rng.random(n) < expit(quality))
    return pd.DataFrame({"site": site, "arm": arm, "y": quality + rng.normal(size=n)})


def within_sites(frame):
    """The least-squares effect with a term for each site, and its true standard error."""
    within = frame[["arm", "y"]] - frame.groupby("site")[["arm", "y"]].transform("mean")
    squares = within["arm"] @ within["arm"]
    return within["arm"] @ within["y"] / squares, squares**-0.5


def fitted(frame, **roles):
    return ll.analyze(ll.Cohort.from_frame(frame, **roles), learner="additive", n_jobs=1)


def warned(analysis):
    return set(analysis.diagnostics.query("status == 'warning'")["check"])


def test_strata_with_one_arm_do_not_confound_the_rest():
    frame = sites(400, 2_400).assign(half=np.arange(2_400) % 2)
    analysis = fitted(frame, **KNOWN, strata=["site"], keep=["half"])
    whole = analysis.ate().iloc[0]
    effect, error = within_sites(frame)
    assert whole["estimate"] == pytest.approx(effect, abs=0.04)
    assert whole["std_error"] == pytest.approx(error, rel=0.15)
    halves = analysis.ate(by="half")
    assert halves["estimate"].mean() == pytest.approx(whole["estimate"], abs=0.02)


def test_strata_with_one_arm_add_nothing_to_a_hazard_ratio():
    frame = sites(60, 300)
    frame = frame.assign(days=np.exp(frame["y"]), status=np.arange(300) % 5 > 0)
    mixed = frame[frame.groupby("site")["arm"].transform("nunique") == 2]
    every, some = (
        fitted(rows, **DURATIONS, strata=["site"]).hazard_ratio()["estimate"][0]
        for rows in (frame, mixed)
    )
    assert len(mixed) < len(frame) and every == pytest.approx(some, rel=1e-4)


def test_strata_that_each_have_one_arm_are_refused():
    frame = sites(100, 400)
    with pytest.raises(ll.InputError, match="as cluster"):
        ll.Cohort.from_frame(frame.assign(arm=frame["site"] % 2), **KNOWN, strata=["site"])


@pytest.mark.parametrize("n_sites", [30, 150, 600])
def test_a_code_that_is_read_as_a_number_stops_the_advice(n_sites):
    frame = sites(n_sites, 3_000)
    decision = ll.decide(fitted(frame, **KNOWN, features=["site"]))
    assert decision.action == "fix" and "categorical" in decision.reason
    named = fitted(frame, **KNOWN, features=["site"], categorical=["site"])
    assert ll.decide(named).action != "fix"
    effect = named.ate().iloc[0]
    assert abs(effect["estimate"] - within_sites(frame)[0]) < effect["std_error"]


def test_an_amount_that_drives_the_arm_steeply_is_no_code():
    rng = np.random.default_rng(0)
    age = rng.integers(20, 80, 3_000)
    arm = rng.random(3_000) < expit((age - 50) / 4)
    frame = pd.DataFrame({"age": age, "arm": arm, "y": age / 20 + rng.normal(size=3_000)})
    checks = warned(fitted(frame, **KNOWN, features=["age"]))
    assert "balance" in checks and "codes" not in checks


@pytest.mark.parametrize("speed", [15, 50])
def test_a_much_faster_arm_is_no_sign_of_visits(speed):
    for seed in range(5):
        rng = np.random.default_rng(seed)
        arm = rng.integers(2, size=2_000)
        delay = rng.exponential(np.where(arm, 15 / speed, 15))
        status = (rng.random(2_000) < 0.4) & (delay < 60)
        frame = pd.DataFrame({"arm": arm, "days": np.where(status, delay, 60), "status": status})
        assert not ll.Cohort.from_frame(frame, **DURATIONS).doubts


@pytest.mark.parametrize(
    "design",
    [Visits(confounding=0), Visits(confounding=0, every=(14, 42)), LateEntry(confounding=0)],
    ids=str,
)
def test_unequal_watching_alone_draws_no_warning(design):
    for seed in range(3):
        analysis = analysed(design, design.draw(seed), **design.option)
        assert not warned(analysis) & {"censoring", "fit", "zeros", "coding"}


def test_an_arm_that_leaves_sooner_still_shows_between_visits():
    design = Visits(confounding=0)
    frame = design.draw(0)
    leaves = (frame["arm"] == 1) & (frame["clear"] >= 28) & (frame.index % 2 == 0)
    frame.loc[leaves, ["clear", "days", "status"]] = [28, 28, 0]
    assert "censoring" in warned(analysed(design, frame, **design.option))


def test_people_lost_before_a_rare_first_visit_are_not_taken_for_empty_cells():
    design = Visits(every=(14, 42))
    for seed in range(10):
        assert not ll.Cohort.from_frame(design.draw(seed), **DURATIONS, **design.option).doubts


def test_the_report_does_not_call_the_times_of_visits_exact(tmp_path):
    design = Visits(n=300)
    ll.write_report(analysed(design, design.draw(0), **design.option), tmp_path / "report.html")
    assert "known only between visits" in (tmp_path / "report.html").read_text(encoding="utf-8")
