"""One decision, through the commands."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import latelift as ll
from tests.decision.test_gates import offered
from tests.metrics.shop import LAUNCH
from tests.report.reading import text

PLAIN = "test.csv --treatment arm --outcome spend --learner additive"
LOG = (
    "people.csv --events orders.csv --id id --time at --amount total --treatment arm --past 0 "
    "--start sent --cutoff 2026-02-04 --learner additive --delay exponential"
)
CAMPAIGN = """
treatment = "arm"
start = "sent_at"
response = "bought_at"
cutoff = 2026-02-01
learner = "additive"
delay = "weibull"
replay = false

[metrics.unsubscribed]
kind = "responded"
column = "unsubscribed_at"
desirable = false
"""
RUNNING = "campaign.csv --config campaign.toml"


def analyzed(latelift, options, out="o"):
    """The results, the terminal's text and the page. All three must open with one decision."""
    status, printed, err = latelift(f"analyze {options} --out {out}")
    assert status == 0, err
    results = json.loads(Path(out, "results.json").read_text())
    page = Path(out, "report.html").read_text(encoding="utf-8")
    printed = " ".join(printed.split())
    decision = results["decision"]
    assert printed.startswith(decision["instruction"])
    for said in (printed, text(page, "answer")):
        assert decision["instruction"] in said
        assert decision["reason"] in said
    advice = results["policy"]["advice"]
    assert (advice["rules"], advice["sql"]) == (decision["rules"], decision["sql"])
    assert ll.load(Path(out, "decision.latelift")).rules() == decision["rules"]
    if decision["action"] != "ship":
        assert decision["rules"] == "everyone: control"
        assert not re.search(r"\bgive \S+ to|stop for", printed + text(page), re.I)
    return results, printed, page


def plain_test(arms, effects=0.0, seed=0):
    rng = np.random.default_rng(seed)
    spend = rng.normal(10, 4, len(arms)) + effects
    frame = pd.DataFrame({"arm": arms, "spend": spend, "age": rng.normal(size=len(arms))})
    frame.to_csv("test.csv", index=False)


@pytest.fixture
def discount(latelift):
    """It wins a fifth more buyers, who each pay 30% less."""
    rng = np.random.default_rng(0)
    cheap = np.arange(6_000) % 2 == 1
    arm = np.where(cheap, "discount", "control")
    people = pd.DataFrame({"id": np.arange(len(arm)), "arm": arm, "sent": LAUNCH})
    people.to_csv("people.csv", index=False)
    orders = people[["id"]].assign(
        at=LAUNCH + pd.to_timedelta(rng.geometric(0.3, len(arm)), "D"),
        total=(rng.gamma(20, 2, len(arm)) * np.where(cheap, 0.7, 1)).round(2),
    )
    orders[rng.random(len(arm)) < np.where(cheap, 0.48, 0.4)].to_csv("orders.csv", index=False)


@pytest.fixture
def campaign(latelift):
    ll.simulate.campaign(12_000, days=28).frame.to_csv("campaign.csv", index=False)
    Path("campaign.toml").write_text(CAMPAIGN)


def test_a_discount_that_loses_revenue_is_not_advised(latelift, discount):
    results, printed, _ = analyzed(latelift, LOG)
    assert (results["decision"]["action"], results["decision"]["measure"]) == ("keep", "amount")
    assert "taken to be metric 'amount'" in printed
    assert latelift(f"policy {LOG}").out.startswith("Stay with control.")
    watched = latelift(f"monitor {LOG} --horizon 14 --cutoffs 2026-02-04").out
    assert "taken to be metric 'amount'" in " ".join(watched.split())
    assert not watched.startswith("Give")


def test_an_arm_that_harms_another_metric_has_that_said_first(latelift, discount):
    results, printed, _ = analyzed(latelift, f"{LOG} --measure response --no-replay")
    assert results["decision"]["action"] == "ship"
    assert printed.startswith("Discount harms total")
    watched = " ".join(latelift(f"monitor {LOG} --cutoffs 2026-02-04").out.split())
    assert watched.startswith("Discount harms total")
    assert "taken to be metric 'response'. To follow 'amount'" in watched


def test_a_broken_split_gets_fix_and_no_finding(latelift):
    arms = np.repeat(["control", "offer"], [5_400, 6_600])
    plain_test(arms, effects=arms == "offer")
    stated = f"{PLAIN} --features age --propensity offer=0.5"
    results, printed, page = analyzed(latelift, stated)
    assert (results["decision"]["action"], results["decision"]["arm"]) == ("fix", None)
    assert "6,600" in text(page, "answer")
    assert re.findall(r'<section id="(\w+)"', page) == ["diagnostics", "assumptions"]
    assert "is higher" not in printed + page
    exported = latelift(f"policy {stated} --sql")
    assert "Fix the test" in exported.err
    assert "is not the advice" in exported.err


def test_a_feature_that_the_treatment_changed_is_named_first(latelift):
    rng = np.random.default_rng(0)
    treated = np.arange(3_000) % 2
    opened = rng.random(len(treated)) < 0.2 + 0.4 * treated
    plain_test(np.where(treated, "offer", "control"), effects=3 * opened)
    pd.read_csv("test.csv").assign(opened=opened).to_csv("test.csv", index=False)
    unstated = analyzed(latelift, f"{PLAIN} --features opened")[0]["decision"]
    assert "'opened'" in unstated["reason"]
    stated = f"{PLAIN} --propensity offer=0.5"
    decision = analyzed(latelift, f"{stated} --features opened")[0]["decision"]
    assert decision["action"] == "fix"
    assert decision["reason"].startswith("Feature 'opened'")
    expected = analyzed(latelift, f"{stated} --keep opened")[0]["decision"]["expected"]
    assert expected["lower"] < 3 * 0.4 < expected["upper"]


def test_the_next_list_has_only_people_who_had_a_chance_and_keeps_to_its_budget(latelift):
    offered(3_000).to_csv("test.csv", index=False)
    asked = "test.csv --treatment arm --outcome y --features score --learner additive"
    decision = analyzed(latelift, f"{asked} --cost 1 --budget 1300")[0]["decision"]
    assert decision["action"] == "ship"
    upcoming = offered(9_000, seed=1)
    upcoming.to_csv("next.csv", index=False)
    listing = "o/decision.latelift next.csv --out list.csv"
    assert "budget is 1,300" in " ".join(latelift(f"predict {listing}").err.split())
    assert latelift(f"assign {listing}").status == 0
    given = pd.read_csv("list.csv")["arm"] == "offer"
    assert given.sum() == 1_300
    assert upcoming.loc[given, "score"].min() > 0.6

    upcoming.assign(person=np.arange(len(upcoming)) // 2).to_csv("next.csv", index=False)
    status, _, err = latelift(f"assign {listing} --id person")
    assert status == 2
    assert "a person could get two" in " ".join(err.split())


def test_a_holdout_flag_given_as_received_is_refused(latelift):
    plain_test(np.tile(["control", "offer"], 500))
    frame = pd.read_csv("test.csv")
    took = (frame["arm"] == "offer") & (frame["age"] > 0)
    frame.assign(held_out=~took).to_csv("test.csv", index=False)
    status, out, err = latelift(f"analyze {PLAIN} --received held_out")
    assert (status, out) == (2, "")
    assert "wrong way round" in " ".join(err.split())


@pytest.mark.parametrize("seed", range(4))
def test_none_of_twelve_identical_arms_is_shipped(latelift, seed):
    arms = np.repeat(["control", *"abcdefghijk"], 1_000)
    plain_test(arms, seed=seed)
    results, _, _ = analyzed(latelift, PLAIN)
    assert results["decision"]["action"] == "wait"
    assert len(results["decision"]["table"]) == 11


def test_a_running_test_has_one_instruction_about_one_horizon(latelift, campaign):
    asked = f"{RUNNING} --measure response --sequential 20000"
    results, _, page = analyzed(latelift, f"{asked} --horizon 7 --horizon 3")
    decision = results["decision"]
    assert (decision["action"], decision["arm"], decision["horizon"]) == ("ship", "reminder", 7)
    assert {look["horizon"] for look in results["looks"]} == {7}
    assert results["looks"][-1]["action"] == "ship"
    assert "says 'ship'" in text(page, "looks")
    watched = latelift(f"monitor {asked} --horizon 7 --every 9").out
    assert " ".join(watched.split()).startswith(decision["instruction"])
    assert decision["promise"] in " ".join(watched.split())

    results, printed, _ = analyzed(latelift, f"{asked} --horizon 35")
    assert (results["decision"]["action"], results["decision"]["horizon"]) == ("wait", 35)
    assert re.match(r"Wait about \d+ days", printed)


def test_a_guardrail_changes_the_advice_of_every_command(latelift, campaign):
    asked = f"{RUNNING} --horizon 14"
    results, printed, page = analyzed(latelift, f"{asked} --guardrail unsubscribed=0.02")
    decision = results["decision"]
    assert (decision["measure"], decision["arm"]) == ("response", "coupon")
    assert [row["state"] for row in decision["table"]] == ["passes", "breaks a guardrail"]
    assert "Guardrail on unsubscribed: within" in printed
    assert "margin 2.0 points" in text(page, "answer")

    Path("campaign.toml").write_text(f"{CAMPAIGN}\n[guardrails]\nunsubscribed = 0.02\n")
    assert analyzed(latelift, asked)[0]["decision"] == decision
    learned = latelift(f"policy {asked}").out
    assert learned.startswith("Give coupon to everyone.")
    assert "is not the advice" in learned
    looks = json.loads(latelift(f"monitor {asked} --cutoffs 2026-02-01 --json").out)
    assert looks[1]["decision"] != "stop for benefit"
    assert analyzed(latelift, f"{asked} --minimum 0.5")[0]["decision"]["action"] == "keep"


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--guardrail unsubscribed", "NAME=MARGIN"),
        ("--guardrail unsubscribed=1%", "must be a finite number"),
        ("--guardrail unsub=0.01", "'unsubscribed'"),
        ("--measure unsubscribed --guardrail unsubscribed=0.01", "is the goal"),
        ("--minimum -1", "minimum must be"),
        ("--library campaign.csv", "'estimate' and 'std_error'"),
        ("--library .", "has no results.json"),
    ],
)
def test_bad_terms_are_refused_before_the_fit(latelift, campaign, option, message):
    status, out, err = latelift(f"analyze {RUNNING} {option}")
    assert (status, out) == (2, "")
    assert message in err
    assert "Fitting" not in err


def test_earlier_results_are_a_library_and_a_runs_own_are_not(latelift):
    arms = np.repeat(["control", *"abcdefghij"], 200)
    for seed in range(3):
        plain_test(arms, seed=seed)
        analyzed(latelift, PLAIN, f"tests/{seed}")
    arms = np.repeat(["control", "offer"], 600)
    plain_test(arms, effects=1.0 * (arms == "offer"))
    alone = analyzed(latelift, PLAIN)[0]["decision"]
    first, again = (analyzed(latelift, f"{PLAIN} --library tests", "tests/now") for _ in range(2))
    assert "30 earlier lifts" in first[0]["decision"]["promise"]
    assert first[0]["decision"]["expected"]["estimate"] < alone["expected"]["estimate"]
    assert again[0]["decision"] == first[0]["decision"]

    results, _, _ = analyzed(latelift, f"{PLAIN} --library new", "new/first")
    assert "it has 0 lifts" in results["decision"]["reason"]


def test_the_results_of_an_earlier_release_are_a_library(latelift, campaign):
    Path("tests").mkdir()
    shutil.copy(Path(__file__).with_name("earlier_results.json"), "tests/results.json")
    results, _, _ = analyzed(latelift, f"{RUNNING} --measure response --library tests")
    assert "it has 2 lifts" in results["decision"]["reason"]


def test_predictions_name_their_metric_and_horizon(latelift, discount):
    analyzed(latelift, f"{LOG} --horizon 7")
    written = pd.read_csv("o/predictions.csv")
    assert (set(written["measure"]), set(written["horizon"])) == ({"amount"}, {7})

    predict = "predict o/model.latelift people.csv --out p.csv"
    assert "metric 'response' in the end" in latelift(predict).err
    predict += " --measure amount"
    assert "metric 'amount' by horizon 30" in latelift(predict).err
    assert set(pd.read_csv("p.csv")["horizon"]) == {30}
    latelift(f"{predict} --horizon 7")
    np.testing.assert_allclose(pd.read_csv("p.csv")["effect"], written["effect"], rtol=1e-4)
