import json

import pandas as pd
import pytest
from typer.testing import CliRunner

import latelift as ll
from latelift import findings
from latelift.cli import app
from latelift.report.as_json import dumps


def test_tables_are_those_of_the_library(fitted, found):
    pd.testing.assert_frame_equal(found.modifiers, ll.find_modifiers(fitted))
    pd.testing.assert_frame_equal(found.evaluation.summary, ll.evaluate(fitted).summary)
    selected = found.modifiers.loc[found.modifiers["selected"], "feature"]
    assert set(found.profiles["feature"]) == set(selected) != set()
    assert found.varied_arms == ["coupon"]
    assert set(found.left_out) == {"replay"}


def test_json_is_strict(found):
    results = json.loads(dumps(found), parse_constant=pytest.fail)
    assert results["policy"]["options"]["cost"] == {"control": 0, "coupon": 5, "reminder": 1}
    assert results["evaluation"]["summary"][0]["horizon"] == "inf"


def test_a_step_that_refuses_does_not_sink_the_rest(trial, monkeypatch):
    def refuse(*_, **__):
        raise ll.InputError("Too few rows.")

    monkeypatch.setattr(findings.steps, "find_modifiers", refuse)
    found = findings.gather(trial(), replay=False)
    assert found.modifiers is None
    assert found.left_out["modifiers"] == "Too few rows."
    assert found.varied_arms == ["offer"]


def test_analyze_takes_the_stakes_and_writes_the_report(tmp_path):
    ll.simulate.campaign(3_000).frame.to_csv(table := tmp_path / "campaign.csv", index=False)
    command = [
        *("analyze", str(table), "--out", str(tmp_path), "--json", "--no-replay"),
        *("--treatment=arm", "--start=sent_at", "--response=bought_at", "--cutoff=2026-03-01"),
        *("--features=days_since_order", "--learner=additive", "--delay=weibull"),
        *("--value=50", "--cost=coupon=5,reminder=1", "--share=0.3", "--depth=1"),
    ]
    policy = json.loads(CliRunner().invoke(app, command, catch_exceptions=False).stdout)["policy"]
    assert policy["options"]["depth"] == 1
    assert policy["values"][0]["share_treated"] <= 0.3
    assert "costs 5 for coupon" in (tmp_path / "report.html").read_text(encoding="utf-8")

    refused = CliRunner().invoke(app, [*command, "--cost=letter=1"])
    assert isinstance(refused.exception, ll.InputError)
    assert "Fitting" not in refused.output
