"""latelift modifiers."""

import json
import sys

import pandas as pd
import pytest

import latelift as ll
from latelift.cli import main

PLAIN = "plain.csv --treatment arm --outcome outcome --features *"
LATE = (
    "late.csv --treatment arm --start sent_at --response bought_at --cutoff 2026-03-01 "
    "--features plan,uses_app --learner additive"
)


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """Run the command beside two tables; return its status and both streams."""
    monkeypatch.chdir(tmp_path)
    ll.simulate.lin_mean(600, n_features=6).frame.to_csv("plain.csv", index=False)
    ll.simulate.campaign(1500).frame.to_csv("late.csv", index=False)

    def run(options):
        monkeypatch.setattr(sys, "argv", ["latelift", "modifiers", *options.split()])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, *capsys.readouterr()

    return run


@pytest.mark.parametrize("method", ["dr", "mmd", "naive", "si-em"])
def test_json_is_the_librarys_table(run, method):
    status, out, _ = run(f"{PLAIN} --method {method} --json")
    cohort = ll.Cohort.read("plain.csv", treatment="arm", outcome="outcome", features=["*"])
    assert status == 0
    assert json.loads(out) == ll.find_modifiers(cohort, method=method).to_dict("records")


def test_the_summary_names_the_modifiers_and_their_profiles_are_written(run):
    status, out, _ = run(f"{PLAIN} --fdr 0.001 --profiles profiles.csv")
    assert status == 0
    assert "x1 (mean)" in out
    assert set(pd.read_csv("profiles.csv")["feature"]) == {"x1", "x2", "x3", "x4", "x5"}


def test_late_responses_state_their_horizon(run):
    status, out, _ = run(f"{LATE} --horizon 21")
    assert status == 0
    assert "up to 21 days" in " ".join(out.split())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (f"{LATE} --method mmd", "Use method 'dr'"),
        (f"{PLAIN} --delay weibull", "needs the time of each response"),
        (f"{PLAIN} --profiles plain.csv", "plain.csv"),
    ],
)
def test_bad_input_exits_with_2(run, options, message):
    status, out, err = run(options)
    assert (status, out) == (2, "")
    assert message in err
