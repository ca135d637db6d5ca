import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import latelift as ll
from latelift.cli import main

ROLES = "--treatment arm --start sent_at --response bought_at --cutoff 2026-03-01"
QUICK = f"{ROLES} --features age,plan --features days_* --learner additive --delay weibull"


@pytest.fixture
def run(latelift):
    """Run a command in a folder that has `campaign.csv`; return its status and both streams."""
    ll.simulate.campaign(2_500).frame.to_csv("campaign.csv", index=False)
    return latelift


def test_demo_shows_the_truth_and_the_blind_count(run, tmp_path):
    status, out, err = run("demo --rows 4000 --learner additive")
    assert status == 0
    assert all(word in out for word in ("truth", "delay-blind", "sooner", "mature"))
    assert "Guardrail on unsubscribed" in out
    assert "Fitting" in err
    written = {path.name for path in (tmp_path / "latelift-demo").iterdir()}
    saved = {"model.latelift", "decision.latelift"}
    assert written == {"report.html", "results.json", "predictions.csv", *saved}


def test_analyze_then_predict(run, tmp_path):
    status, out, _ = run(
        f"analyze campaign.csv {QUICK} --id customer --horizon 7 --by region "
        "--no-replay --out o --json"
    )
    results = json.loads(out)
    assert status == 0
    assert results == json.loads((tmp_path / "o/results.json").read_text())
    assert [row["horizon"] for row in results["effects"]] == [7, "inf"] * 2
    assert all(row["verdict"] for row in results["effects"][1::2])
    assert len(results["groups"]["region"]) == 16

    assert run("predict o/model.latelift campaign.csv --id customer --out new.parquet")[0] == 0
    written, again = pd.read_csv("o/predictions.csv"), pd.read_parquet("new.parquet")
    assert again["customer"].equals(written["customer"])
    np.testing.assert_allclose(again["effect_coupon"], written["effect_coupon"], atol=1e-5)
    records = json.loads(
        run("predict o/model.latelift campaign.csv --arm coupon --horizon 7 --json")[1]
    )
    expected = ll.load("o/model.latelift").effect(
        pd.read_csv("campaign.csv"), arm="coupon", horizon=7
    )
    np.testing.assert_allclose([row["effect"] for row in records], expected)


def test_a_config_file_holds_the_options_and_flags_win(run, tmp_path):
    (tmp_path / "options.toml").write_text(
        'treatment = "arm"\nstart = "sent_at"\nresponse = "bought_at"\ncutoff = 2026-03-01\n'
        'features = ["age", "plan"]\nlearner = "additive"\ndelay = "lognormal"\nhorizon = [7, 14]\n'
        "desirable = false\nreplay = false\npropensity = {coupon = 0.333, reminder = 0.333}\n"
    )
    results = json.loads(
        run("analyze campaign.csv --config options.toml --delay weibull --json")[1]
    )
    about = results["about"]
    assert (about["delay_family"], about["desirable"], about["known_assignment"]) == (
        "weibull",
        False,
        True,
    )
    assert len(results["effects"]) == 6
    (tmp_path / "options.toml").write_text('treatmnet = "arm"')
    status, _, err = run("analyze campaign.csv --config options.toml")
    assert status == 2
    assert "'treatmnet'" in err


def test_replay(run):
    status, out, _ = run(f"replay campaign.csv {QUICK} --cutoffs 2026-01-12,2026-02-20")
    assert status == 0
    assert out.count("2026-01-12") == 2
    assert "too early" in out


def test_fit_gives_the_curve_of_a_dose(run):
    options = ROLES.replace("--treatment arm", "--dose days_since_order")
    status, out, _ = run(f"fit campaign.csv {options} --delay weibull --out dose.latelift --json")
    rates = [row["rate"] for row in json.loads(out)]
    assert status == 0
    assert rates[0] > rates[5]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"analyze absent.csv {ROLES}", "no file absent.csv"),
        (f"analyze campaign.csv {ROLES} --features agee", "Did you mean 'age'"),
        (f"analyze campaign.csv {ROLES} --control Control", "'control', 'coupon', 'reminder'"),
        (f"analyze campaign.csv {QUICK} --horizon -9", "0 or more"),
        (f"analyze campaign.csv {ROLES} --out campaign.csv", "must be a folder"),
        (f"analyze campaign.csv {ROLES} --propensity 0.5", "ARM=VALUE"),
        (
            "analyze campaign.csv --treatment arm --start sent_at --response bought_at",
            "latest time",
        ),
        (f"fit campaign.csv {ROLES} --out campaign.csv", "would overwrite the input"),
        ("predict campaign.csv campaign.csv", "not a latelift file"),
    ],
)
def test_bad_input_exits_with_2_and_a_message(run, command, message):
    status, out, err = run(command)
    assert (status, out) == (2, "")
    assert message in err


def test_a_failed_run_leaves_earlier_outputs_whole(run, tmp_path, monkeypatch):
    command = f"analyze campaign.csv {QUICK} --no-replay --out o"
    run(command)
    before = {path.name: path.read_bytes() for path in (tmp_path / "o").iterdir()}

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(ll.DelayedUplift, "predict_frame", interrupt)
    assert run(f"{command} --horizon 3")[0] != 0
    assert {path.name: path.read_bytes() for path in (tmp_path / "o").iterdir()} == before


def test_labels_cannot_become_formulas(run):
    frame = pd.read_csv("campaign.csv").replace({"coupon": "=1+1"})
    frame.to_csv("campaign.csv", index=False)
    run(f"fit campaign.csv {QUICK} --out m")
    run("predict m campaign.csv --keep arm --out p.csv")
    table = pd.read_csv("p.csv")
    assert "'=1+1" in set(table["arm"]) & set(table["preferred"])


def test_a_folder_of_parquet_on_local_workers(run, tmp_path):
    frame = pd.read_csv("campaign.csv")
    (tmp_path / "parts").mkdir()
    for part in range(2):
        frame.iloc[part::2].to_parquet(f"parts/{part}.parquet")
    options = f"{QUICK} --id customer --no-replay --json"
    status, out, _ = run(f"analyze parts {options} --scheduler local --out o")
    there, here = (
        pd.DataFrame(json.loads(text)["effects"])
        for text in (out, run(f"analyze parts {options}")[1])
    )
    assert status == 0
    pd.testing.assert_frame_equal(there, here, rtol=1e-5)
    assert (
        sorted(pd.read_parquet("o/predictions.parquet")["customer"]) == frame["customer"].tolist()
    )


def test_help_imports_nothing_heavy():
    script = "import sys, latelift.cli; print(*{'numpy', 'pandas', 'sklearn'} & set(sys.modules))"
    assert (
        subprocess.run(
            [sys.executable, "-c", script], capture_output=True, check=True
        ).stdout.strip()
        == b""
    )


def test_plan_then_monitor_with_history(run, tmp_path):
    status, out, _ = run("plan --rate 0.1 --lift 0.2 --horizon 14 --delay 5 --per-day 300")
    assert (status, out.split(",")[0]) == (0, "Run the test for 32 days")
    old = ll.simulate.campaign(2_500, days=120, random_state=1).frame
    old.to_csv("old.csv", index=False)
    status, out, _ = run(f"plan --lift 0.2 --horizon 14 --per-day 300 --history old.csv {ROLES}")
    assert (status, "Run the test" in out) == (0, True)
    options = f"campaign.csv {QUICK} --history old.csv"
    status, out, _ = run(f"monitor {options} --planned 2500 --every 7 --out looks")
    assert (status, "Coupon: " in out, "borrows from history" in out) == (0, True, True)
    assert {path.name for path in (tmp_path / "looks").iterdir()} == {"monitor.svg", "monitor.csv"}
    status, out, _ = run(f"analyze {options} --sequential 2500 --horizon 7 --no-replay --out o")
    page = (tmp_path / "o/report.html").read_text(encoding="utf-8")
    assert all("without history" in text and "however often" in text for text in (out, page))
    assert "Day by day" in page
    assert run(f"replay campaign.csv {QUICK} --history o/model.latelift")[1].count("not for stop")


def test_a_saved_rule_is_valued_on_the_next_campaign(run):
    assert run(f"policy campaign.csv {QUICK} --value 50 --cost 3 --horizon 14 --out rule")[0] == 0
    study = ll.simulate.campaign(2_500, random_state=1)
    study.frame.to_csv("next.csv", index=False)
    values = json.loads(run(f"policy next.csv {QUICK} --evaluate rule --json")[1])["values"]
    chosen = ll.load("rule").predict(study.X)
    truth = sum(
        np.mean((chosen == arm) * (50 * study.truth.effect(study.X, arm=arm, horizon=14) - 3))
        for arm in ("coupon", "reminder")
    )
    assert values[0]["gain_lower"] <= truth <= values[0]["gain_upper"]


def test_the_demo_of_orders_names_the_pull_forward(run):
    status, out, _ = run("demo --orders --rows 8000 --learner additive --delay weibull")
    assert (status, "Coupon pulls events forward" in out) == (0, True)


def test_nothing_stale_is_left_and_the_folder_is_checked_first(run, tmp_path):
    command = f"analyze campaign.csv {QUICK} --no-replay --title Spring --out"
    status, _, err = run(f"{command} campaign.csv/sub")
    assert (status, "must be a folder" in err, "Fitting" in err) == (2, True, False)
    run(f"{command} o")
    assert (
        max(map(len, (tmp_path / "o/predictions.csv").read_text().splitlines()[1].split(","))) < 14
    )
    (tmp_path / "o/.0123abcd-report.html").write_text("left by a run that was killed")
    (tmp_path / "o/.notes").write_text("the user's")
    run(f"{command} o --parquet")
    written = {path.name for path in (tmp_path / "o").iterdir()}
    assert written == {
        ".notes",
        "report.html",
        "results.json",
        "predictions.parquet",
        "model.latelift",
        "decision.latelift",
    }
    assert "<h1>Spring</h1>" in (tmp_path / "o/report.html").read_text(encoding="utf-8")


def test_redirected_sql_is_utf8_whatever_the_console(tmp_path):
    frame = ll.simulate.campaign(2_500).frame.replace({"coupon": "Łódź"})
    frame.to_csv(tmp_path / "t.csv", index=False)
    command = [sys.executable, "-m", "latelift", "policy", "t.csv", *QUICK.split(), "--sql"]
    settings = os.environ | {"PYTHONIOENCODING": "cp1252"}
    done = subprocess.run(command, cwd=tmp_path, env=settings, capture_output=True, check=True)
    assert "'Łódź'" in done.stdout.decode("utf-8")


def test_a_pattern_is_not_expanded_on_windows(monkeypatch):
    given = {}
    monkeypatch.setattr("latelift.cli.app", lambda **options: given.update(options))
    main()
    assert given["windows_expand_args"] is False


def test_a_missing_argument_is_named(latelift):
    """Typer before 0.18, with Click from 8.3, passed None to the command."""
    status, _, err = latelift("predict")
    assert status == 2
    assert "Missing argument" in err
