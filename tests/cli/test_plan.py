import json

import pytest
from typer.testing import CliRunner

import latelift as ll
from latelift.cli import app
from tests.decision.test_plan import stores
from tests.metrics.shop import shop

TOML = """
id = "customer"
treatment = "arm"
start = "sent_at"
time = "at"
events = "not-yet.csv"
cutoff = "2027-01-01"
delay = "weibull"
horizon = [7, 28]

[guardrails]
tickets = 0.1

[metrics.tickets]
kind = "mean"
column = "tickets"
desirable = false

[metrics.revenue]
kind = "total"
column = "total"
"""


def planned(options):
    result = CliRunner().invoke(app, f"plan {options} --json".split(), catch_exceptions=False)
    (row,) = json.loads(result.stdout)
    return row


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_next_tests_file_plans_it_from_two_past_exports(tmp_path):
    study = shop(2_000, entry=5)
    study.people.to_csv("people.csv", index=False)
    study.lines.to_csv("lines.csv", index=False)
    (tmp_path / "test.toml").write_text(TOML)
    past = f"--history people.csv --history-events lines.csv --history-cutoff {study.cutoff.date()}"
    found = planned(f"--config test.toml {past} --lift 0.2 --per-day 100")
    metrics = {"tickets": ll.Mean("tickets", desirable=False), "revenue": ll.Total("total")}
    terms = {"measure": "revenue", "guardrails": {"tickets": 0.1}, "horizon": 28}
    history = study.cohort(metrics, features=[], amount=None)
    expected = ll.plan(history=history, lift=0.2, per_day=100, **terms).iloc[0]
    assert found == pytest.approx(expected.to_dict())


def test_clusters_count_and_are_never_ignored():
    stores(60, 0).to_csv("past.csv", index=False)
    asked = "--lift 0.2 --horizon 1 --per-day 100"
    past = f"{asked} --history past.csv --treatment arm --duration time --event event"
    by_store = stores(60, 0).groupby(["arm", "store"])["event"].mean().groupby("arm")
    design_effect = 100 * by_store.var().mean() / (0.2 * 0.8)
    found = planned(f"{past} --cluster store")["rows"] / planned(past)["rows"]
    assert found == pytest.approx(design_effect, rel=0.12)
    with pytest.raises(ll.InputError, match="--cluster-size and --icc"):
        planned(f"{asked} --rate 0.2 --delay 0 --cluster store")
