"""Metrics in the TOML file, through every command."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import latelift as ll
from tests.metrics import own_metric
from tests.metrics.shop import METRICS, shop

QUICK = 'treatment = "arm"\nlearner = "additive"\n'
DATED = QUICK + 'id = "customer"\nstart = "sent_at"\ncutoff = 2026-02-19\n'
JOINED = (
    DATED + 'delay = "weibull"\nfeatures = ["member", "age"]\nevents = "lines.csv"\ntime = "at"\n'
)
FIVE = """
[metrics.orders]
kind = "count"
distinct = "order_id"
where = { status = ["paid", "shipped"] }

[metrics.revenue]
kind = "total"
column = "total"
where.status = ["paid", "shipped"]
unit = "EUR"

[metrics.basket]
kind = "ratio"
numerator = "revenue"
denominator = "orders"

[metrics.unsubscribed]
kind = "responded"
column = "unsubscribed_at"
desirable = false

[metrics.tickets]
kind = "mean"
column = "tickets"
desirable = false
"""
OWN = """
[metrics.margin]
kind = "code/own.py:Margin"
where = { status = ["paid", "shipped"] }

[metrics.heavy]
kind = "code/own.py:Heavy"
least = 2
"""
NAMES = ["orders", "revenue", "basket", "unsubscribed", "tickets"]
SHOP = "people.csv --config settings/shop.toml"


def configure(text):
    Path("settings/shop.toml").write_text(text, encoding="utf-8")


@pytest.fixture(autouse=True)
def exports(latelift):
    """Two exports, and in another folder the TOML file and a user's own metrics."""
    study = shop(1_500)
    study.people.to_csv("people.csv", index=False)
    study.lines.to_csv("lines.csv", index=False)
    Path("settings/code").mkdir(parents=True)
    shutil.copy(own_metric.__file__, "settings/code/own.py")
    configure(JOINED + FIVE)
    return study


def results(finished):
    assert finished.status == 0, finished.err
    return json.loads(finished.out)


def refusal(finished):
    assert (finished.status, finished.out) == (2, "")
    return finished.err


def test_two_exports_and_five_metrics_give_a_scorecard(latelift, exports):
    status, out, _ = latelift(f"analyze {SHOP} --horizon 21 --out o")
    assert status == 0
    page = Path("o/report.html").read_text(encoding="utf-8")
    assert all(name in out.lower() and name in page.lower() for name in NAMES)

    card = pd.DataFrame(json.loads(Path("o/results.json").read_text())["scorecard"])
    cohort = exports.cohort({name: METRICS[name] for name in NAMES}, amount=None)
    expected = ll.analyze(cohort, learner="additive", delay="weibull").scorecard(21)
    assert card["measure"].tolist() == NAMES
    np.testing.assert_allclose(card["estimate"], expected["estimate"], rtol=1e-6)
    plain = exports.levels(21, ["arm"])[NAMES]
    difference = (plain.loc["offer"] - plain.loc["control"]).to_numpy()
    assert (np.abs(card["estimate"] - difference) < 1.5 * card["std_error"]).all()

    assert ll.load("o/model.latelift").measures_[0] == "revenue"


@pytest.mark.parametrize("unit", ["days", "weeks"])
def test_a_saved_model_predicts_every_metric_in_its_unit(latelift, exports, unit):
    configure(f'unit = "{unit}"\namount = "total"\n' + JOINED + FIVE + OWN)
    assert latelift(f"fit {SHOP} --out model").status == 0
    shutil.rmtree("settings/code")  # predicting runs none of the user's code
    model = ll.load("model")
    cohort = exports.cohort({}, unit=unit)
    for name in [*NAMES, "margin", "heavy", "response", "amount"]:
        rows = pd.DataFrame(results(latelift(f"predict model {SHOP} --measure {name} --json")))
        expected = model.effect(cohort, measure=name)
        np.testing.assert_allclose(rows.sort_values("customer")["effect"], expected, atol=1e-9)
    assert "'orders', 'response'" in refusal(latelift(f"predict model {SHOP} --measure order"))


@pytest.mark.parametrize("name", [*NAMES, "margin"])
def test_every_command_takes_every_metric(latelift, exports, name):
    configure(JOINED + FIVE + OWN)
    horizon = None if name == "tickets" else 14
    asked = f"{SHOP} --measure {name} --json" + (" --horizon 14" if horizon else "")
    cohort = exports.cohort({each: METRICS[each] for each in [*NAMES, "margin"]}, amount=None)
    analysis = ll.analyze(cohort, learner="additive", delay="weibull")
    effect = analysis.ate(horizon, measure=name).iloc[0]

    (look,) = results(latelift(f"monitor {asked} --cutoffs 2026-02-19"))
    assert look["estimate"] == pytest.approx(effect["estimate"], abs=0.3 * effect["std_error"])
    assert results(latelift(f"policy {asked}"))["options"]["measure"] == name
    tests = pd.DataFrame(results(latelift(f"modifiers {asked}")))
    expected = ll.find_modifiers(analysis, measure=name, horizon=horizon)
    np.testing.assert_allclose(tests["p_value"], expected["p_value"], rtol=1e-5, atol=1e-12)
    replayed = latelift(f"replay {asked} --cutoffs 2026-02-10")
    if horizon is None:
        assert "'tickets'" in refusal(replayed)
    else:
        assert results(replayed)[0]["later"] == pytest.approx(effect["estimate"])


def test_a_users_metric_reaches_dask_workers(latelift, exports):
    exports.people.to_parquet("people.parquet")
    exports.lines.to_parquet("lines.parquet")
    configure(JOINED + OWN + FIVE)
    command = "monitor people.parquet --events lines.parquet --config settings/shop.toml"
    command += " --horizon 14 --cutoffs 2026-02-19 --json"
    (here,) = results(latelift(command))
    (there,) = results(latelift(f"{command} --scheduler local"))
    assert there["estimate"] == pytest.approx(here["estimate"], rel=1e-5)


def test_a_metrics_column_is_no_feature(latelift, exports):
    configure(JOINED + FIVE)
    assert latelift(f"fit {SHOP} --features * --past 0 --out model").status == 0
    assert list(ll.load("model").feature_names_in_) == ["age", "member", "store"]
    named = latelift(f"fit {SHOP} --features age,tickets --out model")
    assert "metric 'tickets', so it cannot be a feature" in refusal(named)


def test_a_table_lends_to_a_metric_without_the_other_metrics_columns(latelift):
    old = shop(3_000, days=120, seed=1).people
    old[["customer", "arm", "sent_at", "unsubscribed_at"]].to_csv("old.csv", index=False)
    plan = "plan --horizon 14 --per-day 500 --lift 0.3 --history old.csv --json"
    monitor = "monitor people.csv --history old.csv --cutoffs 2026-01-25 --json"
    configure(DATED + 'response = "unsubscribed_at"\ndesirable = false\n')
    as_role = [results(latelift(f"{each} --config settings/shop.toml")) for each in (plan, monitor)]
    configure(DATED + FIVE[FIVE.index("[metrics.unsubscribed]") :])
    for command, expected in zip((plan, monitor), as_role, strict=True):
        assert results(latelift(f"{command} --config settings/shop.toml")) == expected
    configure(DATED + 'events = "lines.csv"\ntime = "at"\n' + FIVE)
    assert "model that analyze" in refusal(latelift(f"{plan} --config settings/shop.toml"))


@pytest.mark.parametrize("direction", ["", "--undesirable"])
def test_the_advice_on_capping_an_outcome_works(latelift, exports, direction):
    spend = exports.by_hand(21)["amount"].to_numpy()
    exports.people.assign(**{"net spend": spend}).to_csv("people.csv", index=False)
    exports.people.assign(**{"net spend": spend.clip(0, 80)}).to_csv("capped.csv", index=False)
    configure(QUICK)
    outcome = f"--outcome 'net spend' {direction}"
    expected = results(latelift(f"analyze capped.csv --config settings/shop.toml {outcome} --json"))
    advice = refusal(latelift(f"analyze {SHOP} {outcome} --cap 80"))
    assert direction in advice
    configure(QUICK + advice[advice.index("[metrics") :])
    found = results(latelift(f"analyze {SHOP} --json"))
    assert found["effects"] == expected["effects"]
    assert found["about"]["desirable"] == expected["about"]["desirable"]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ('column = "total"', "kind must be one of 'count', 'total', 'ratio', 'responded', 'mean'"),
        ('kind = "sum"', "and it is 'sum'"),
        ("kind = 3", "and it is 3"),
        ('kind = "total"', "needs the key 'column'"),
        ('kind = "count"\ncolumn = "total"', "has no key 'column'. Its keys are 'desirable'"),
        ('kind = "count"\nhorizon = 7', "above the file's first table"),
        ('kind = "count"\ncap = "10"', "cap must be a number"),
        ('kind = "count"\ncap = true', "cap must be a number"),
        ('kind = "count"\ncap = -1', "cap must be a number above 0"),
        ('kind = "count"\ndesirable = "no"', "desirable must be true or false"),
        ('kind = "count"\nlabel = 7', "label must be text"),
        ('kind = "count"\ndistinct = ["a", "b"]', "distinct must be the name of one column"),
        ('kind = "count"\nwhere = "status = paid"', "where must be a table"),
        ('kind = "count"\nwhere = { total = { above = 5 } }', "a value or a list of values"),
        ('kind = "count"\nwhere = { status = [] }', "a value or a list of values"),
        ('kind = "absent.py:Margin"', "There is no file"),
        ('kind = "code/own.py:Profit"', "defines no 'Profit'"),
        ('kind = "code/own.py:np"', "must be a subclass"),
        ('kind = "code/own.py:Heavy"\nleast = 1.5', "least must be a whole number"),
        ('kind = "code/broken.py:Margin"', "Line 2 of"),
        ('kind = "code/empty.py:Margin"', "must define 'values'"),
    ],
)
def test_a_bad_table_is_named(latelift, table, message):
    Path("settings/code/broken.py").write_text("import latelift\nMargin = latelift.Totl\n")
    Path("settings/code/empty.py").write_text("import latelift\nMargin = latelift.TotalMetric\n")
    configure(f"{JOINED}{FIVE}\n[metrics.mine]\n{table}")
    err = refusal(latelift(f"analyze {SHOP}"))
    assert "In [metrics.mine] of" in err
    assert message in err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (JOINED + 'metrics = ["orders"]', "each metric is a table"),
        (JOINED + '[metrics]\nkind = "count"', "A metric is one table"),
        (DATED + FIVE, "Metric 'orders' needs a log of events"),
        (JOINED + FIVE.replace('"order_id"', '"order"'), "for metric 'orders'. Did you mean"),
        (JOINED + FIVE.replace('"tickets"', '"ticket"'), "for metric 'tickets'. Did you mean"),
    ],
)
def test_metrics_that_do_not_fit_the_tables_are_refused(latelift, text, message):
    configure(text)
    assert message in refusal(latelift(f"analyze {SHOP}"))


def test_a_model_lends_its_first_event_whichever_metric_leads(latelift):
    plan = "plan --horizon 14 --per-day 500 --lift 0.1 --history model --json"
    monitor = f"monitor {SHOP} --history model --cutoffs 2026-01-25 --json"
    said = []
    for metrics in ("", FIVE, FIVE[FIVE.index("[metrics.unsubscribed]") :]):
        configure(JOINED + metrics)
        assert latelift(f"fit {SHOP} --out model").status == 0
        said.append([results(latelift(plan)), results(latelift(f"{monitor} --measure response"))])
    assert said[0] == said[1] == said[2]
    assert "'tickets' is known at once" in refusal(latelift(f"{monitor} --measure tickets"))


def test_spellings_of_the_files_change_nothing(latelift, exports):
    command = f"monitor {SHOP} --measure basket --horizon 14 --cutoffs 2026-02-19 --json"
    (expected,) = results(latelift(command))
    lines = exports.lines.copy()
    spellings = ["PAID", " paid ", "Paid.", "\uff50aid", "paid\xa0"]
    paid = lines["status"] == "paid"
    lines.loc[paid, "status"] = np.resize(spellings, paid.sum())
    lines["order_id"] = lines["order_id"].map("9000000000000000{:05}".format)
    lines.rename(columns=str.upper).to_csv("lines.csv", index=False, sep=";", decimal=",")
    exports.people.to_csv("people.csv", index=False, date_format="%d/%m/%Y")
    toml = (JOINED + FIVE).replace('"shipped"', '" Shipped"').replace('"count"', '"Count"')
    Path("settings/shop.toml").write_text(toml, encoding="utf-8-sig", newline="\r\n")
    (found,) = results(latelift(command))
    for name in ("rows", "estimate", "std_error"):
        assert found[name] == pytest.approx(expected[name], rel=1e-9)


def test_numbers_as_text_in_parquet_take_the_decimal_mark(latelift, exports):
    grams = exports.people["age"].map("{},000".format)
    exports.people.assign(grams=grams).to_parquet("p.parquet")
    configure(QUICK + '[metrics.grams]\nkind = "mean"\ncolumn = "grams"')
    command = "fit p.parquet --config settings/shop.toml --out model"
    assert "--decimal" in refusal(latelift(command))
    for mark, factor in ((",", 1), (".", 1_000)):
        assert latelift(f"{command} --decimal {mark}").status == 0
        mean = ll.load("model").response_rate(exports.people, arm="control")[0]
        age = exports.people.query("arm == 'control'")["age"].mean()
        assert mean == pytest.approx(factor * age, rel=0.05)


def test_an_orders_lines_are_no_repeats_but_a_doubled_export_is(latelift, exports):
    lines = exports.lines.drop_duplicates(["order_id", "total"])
    lines.to_csv("lines.csv", index=False)
    assert "repeat" not in latelift(f"fit {SHOP} --out model").err
    pd.concat([lines, lines.query("status == 'paid'")[:40]]).to_csv("lines.csv", index=False)
    warned = latelift(f"fit {SHOP} --out model").err
    assert "'revenue' adds up rows of the log that repeat another: 40." in warned


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('treatment =\xa0"arm"\n'.encode(), "line 1, column 12), in 'treatment =\\xa0"),
        ('treatment = "arm"'.encode("utf-16"), "save the file as UTF-8"),
        (b"[metrics.a]\n[metrics.a]\n", "in '[metrics.a]'"),
    ],
)
def test_a_file_that_is_no_toml_has_its_fault_shown(latelift, content, message):
    Path("settings/shop.toml").write_bytes(content)
    assert message in refusal(latelift(f"analyze {SHOP}"))


def test_a_flag_without_effect_is_refused_and_another_commands_key_is_not(latelift):
    configure("horizon = 14\nvalue = 3\ndrift = 0.2\npast = 0\n" + JOINED + FIVE)
    assert latelift(f"fit {SHOP} --out model").status == 0
    assert latelift(f"policy {SHOP} --out rule").status == 0
    assert latelift(f"policy {SHOP} --evaluate rule").status == 0
    assert latelift(f"predict rule {SHOP} --out arms.csv").status == 0
    for command, flag in [
        (f"analyze {SHOP}", "--drift 0.2"),
        (f"replay {SHOP}", "--history-cutoff 2026-01-01"),
        (f"fit {SHOP} --out other --history model", "--history-cutoff 2026-01-01"),
        (f"monitor {SHOP} --cutoffs 2026-02-01", "--every 7"),
        (f"analyze {SHOP} --scheduler local", "--sheet People"),
        (f"policy {SHOP} --evaluate rule", "--measure revenue"),
        (f"policy {SHOP} --evaluate rule", "--cost 2"),
        (f"predict rule {SHOP}", "--measure revenue"),
        (f"predict rule {SHOP}", "--horizon 7"),
        (f"predict model {SHOP}", "--events lines.csv"),
        ("predict model people.csv", "--start 2026-03-01"),
        ("predict model people.csv", "--amount total"),
    ]:
        assert flag.split()[0] in refusal(latelift(f"{command} {flag}"))


def test_numbers_are_printed_on_their_metrics_own_scale(latelift):
    replay = f"replay {SHOP} --measure basket --horizon 14 --cutoffs 2026-02-10"
    (said,) = results(latelift(f"{replay} --json"))
    printed = latelift(replay).out
    assert "percentage points" not in printed
    assert f" {said['later']:+.3g}" in printed

    monitor = f"monitor {SHOP} --measure tickets --cutoffs 2026-02-19"
    (look,) = results(latelift(f"{monitor} --json"))
    printed = latelift(f"{monitor} --out looks").out
    assert printed.startswith("Stay with control.")
    assert f" {look['estimate']:+.3g}" in printed


def test_metrics_of_the_people_alone_give_a_report(latelift, exports):
    configure(DATED + FIVE[FIVE.index("[metrics.unsubscribed]") :])
    found = results(latelift(f"analyze {SHOP} --no-replay --out o --json"))
    assert [row["measure"] for row in found["scorecard"]] == ["unsubscribed", "tickets"]
    seen = (exports.people["unsubscribed_at"] <= exports.cutoff).sum()
    assert sum(row["responses"] for row in found["counts"]) == seen
    assert "tickets" in Path("o/report.html").read_text(encoding="utf-8")
