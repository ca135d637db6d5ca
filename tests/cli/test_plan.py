import json

import numpy as np
import pytest
from scipy import stats
from typer.testing import CliRunner

import latelift as ll
from benchmarks.decision import people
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


def test_a_guardrail_is_taken_for_no_goal(tmp_path):
    frame = people([0.0], 2_000, 0)
    frame.to_csv("past.csv", index=False)
    tables = [f'[metrics.{name}]\nkind = "mean"\ncolumn = "{name}"\n' for name in ("lost", "won")]
    (tmp_path / "test.toml").write_text("".join(tables))
    asked = "--config test.toml --history past.csv --treatment arm --lift 0.2 --per-day 100"
    asked += " --guardrail lost=0.03"
    assert planned(asked) == planned(f"{asked} --measure won")


def rows_for_t_test(variances, effect, size):
    """For a power of 0.8, from each arm's variance of the mean of a unit of `size` people."""
    units = np.arange(4, 10_000)
    shift = effect / np.sqrt(sum(variances) / (units / 2))
    power = stats.nct.sf(stats.t.isf(0.025, units - 2), units - 2, shift)
    return size * units[np.argmax(power >= 0.8)]


def test_clusters_count_and_are_never_ignored():
    frame = stores(60, 0)
    frame.to_csv("past.csv", index=False)
    asked = "--lift 0.2 --horizon 1 --per-day 100"
    past = f"{asked} --history past.csv --treatment arm --duration time --event event"
    rate = frame.loc[frame["arm"] == 0, "event"].mean()
    rates = np.array([rate, 1.2 * rate])
    of_person = rates * (1 - rates)
    by_store = frame.groupby(["arm", "store"])["event"].mean().groupby("arm")
    design_effect = 100 * by_store.var().mean() / frame.groupby("arm")["event"].var().mean()
    # Stores differ by a factor on the odds, so their rates' spread is proportional to p (1 - p).
    between = (design_effect - 1) * of_person**2 / of_person[0]
    of_store = (of_person + between) / 100

    alone = rows_for_t_test(of_person, 0.2 * rate, 1)
    together = rows_for_t_test(of_store, 0.2 * rate, 100)
    assert together > 3 * alone
    assert planned(past)["rows"] == pytest.approx(alone, abs=100)  # a day's people
    assert planned(f"{past} --cluster store")["rows"] == pytest.approx(together, abs=100)
    with pytest.raises(ll.InputError, match="--cluster-size and --icc"):
        planned(f"{asked} --rate 0.2 --delay 0 --cluster store")
