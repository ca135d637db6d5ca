import json

import duckdb
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import latelift as ll
from benchmarks.policy import CAMPAIGN
from latelift.cli import app
from latelift.cohort.tree import Branch, Leaf, Split
from tests.policy.test_sql import COLUMNS, NAME, encoding_of, policy_of


def by_sql(policy, table):
    with duckdb.connect() as database:
        database.register("people", table)
        return [arm for (arm,) in database.sql(f"SELECT {policy.sql()} FROM people").fetchall()]


def test_rules_read_as_ranges_and_stay_text():
    encoding = encoding_of(COLUMNS["gaps"][0])
    inner = Branch(Split(0, (False, True, True, False)), Leaf(1, 0.3), Leaf(2, 0.5))
    policy = policy_of(Branch(Split(0, (False, True, False, False)), Leaf(0, 0.2), inner), encoding)
    assert str(policy).splitlines() == [
        f"if {NAME} <= 0.6: no one's (20% of people)",
        f"if 0.6 < {NAME} <= 1.6: <b> (30% of people)",
        f"if ({NAME} > 1.6 or missing): c (50% of people)",
    ]
    assert "<b>" not in policy._repr_html_()


def test_a_learned_tree_runs_in_sql_and_needs_only_its_columns(analysis, campaign):
    policy = ll.learn_policy(analysis, depth=3, **CAMPAIGN)
    frame = campaign.X.mask(np.random.default_rng(0).random(campaign.X.shape) < 0.1)
    frame.loc[::7, ["plan", "region"]] = "new"
    assert 0 < len(policy.features) < frame.shape[1]
    assert by_sql(policy, frame) == policy.predict(frame[policy.features]).tolist()
    with pytest.raises(ll.InputError, match="lacks"):
        policy.predict(frame.drop(columns=policy.features[0]))


@pytest.mark.parametrize("depth", [2, None])
def test_saved_and_loaded(analysis, campaign, tmp_path, depth):
    policy = ll.learn_policy(analysis, depth=depth, share=0.4, discount=0.01, **CAMPAIGN)
    policy.save(tmp_path / "policy.latelift")
    loaded = ll.load(tmp_path / "policy.latelift")
    assert (loaded.predict(campaign.X) == policy.predict(campaign.X)).all()
    assert (loaded.rules(), loaded.options) == (policy.rules(), policy.options)
    pd.testing.assert_frame_equal(loaded.values, policy.values)
    if depth is None:
        with pytest.raises(ll.InputError, match="no SQL form"):
            loaded.sql()


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ll.simulate.campaign(4_000).frame.to_csv("in.csv", index=False)
    common = "policy in.csv --treatment arm --start sent_at --response bought_at "
    common += "--cutoff 2026-03-01 --features days_*,plan --learner additive --delay weibull "
    return lambda more: CliRunner().invoke(app, common + more, catch_exceptions=False).stdout


def test_the_command_saves_what_predict_uses(run):
    result = json.loads(run("--value 40 --cost coupon=3,reminder=0.2 --out p.latelift --json"))
    assert result["values"][0]["policy"] == "learned"
    assert result["options"]["cost"] == {"control": 0, "coupon": 3, "reminder": 0.2}
    CliRunner().invoke(app, "predict p.latelift in.csv --out arms.csv", catch_exceptions=False)
    in_sql = duckdb.connect().sql(f"SELECT {result['sql']} AS arm FROM 'in.csv'").df()["arm"]
    assert pd.read_csv("arms.csv")["assigned"].tolist() == in_sql.tolist()


def test_the_command_prints_words_or_sql(run):
    assert "everybody: coupon (over the limit)" in run("--cost 0.01 --share 0.2 --depth none")
    assert run("--sql").startswith("CASE")
    assert "`days_since_order`" in run("--sql --dialect mysql --value 40 --cost 4")


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("--depth deep", "whole number"),
        ("--cost cheap", "finite number"),
        ("--depth none --sql", "needs a tree"),
        ("--out in.csv", "in.csv"),
        ("--out .", "must be a file"),
    ],
)
def test_the_command_refuses(run, more, message):
    with pytest.raises(ll.InputError, match=message):
        run(more)
