import json

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from typer.testing import CliRunner

import latelift as ll
from benchmarks.policy import CAMPAIGN
from latelift.cli import app
from latelift.cohort.arms import Arms
from latelift.policy.tree import Branch, Leaf, Split, TreeRule

N = 1_200
NAME = 'it\'s a "name"'
RNG = np.random.default_rng(0)
COLUMNS = {  # as in training, and what else is met later
    "floats": (RNG.normal(size=N) * 1e-7, [np.nan, 1e9, -1e9]),
    "float32": (RNG.normal(size=N).astype(np.float32), np.float32([np.nan])),
    "gaps": (np.where(RNG.random(N) < 0.2, np.nan, RNG.integers(0, 3, N) + 0.1), [7.0]),
    "flags": (RNG.random(N) < 0.5, [True]),
    "words for flags": (RNG.choice(["yes", "no"], N), [None]),
    "levels": (RNG.choice(["O'Neil", 'a "b"', "café", "x"], N), ["new", None, " x ", "cafe\u0301"]),
    "levels with gaps": (RNG.choice(np.array(["a", "b", "c", None]), N), ["new", ""]),
    "pooled levels": ([f"s{k % 280}" for k in range(N)], ["new", None]),
    "numbered levels": (RNG.integers(1, 5, N), [np.nan, 9.0]),
}


def policy_of(root, encoding, labels=("no one's", "<b>", "c")):
    rule = TreeRule.of(root, encoding, Arms.discrete(labels, labels[0], "arm"))
    return ll.Policy(rule, pd.DataFrame(), pd.DataFrame(), {"cost": {}}, [])


def encoding_of(values, categorical=False):
    frame = pd.DataFrame({NAME: values, "arm": np.arange(N) % 2, "t": 1.0, "event": 1})
    roles = {"treatment": "arm", "duration": "t", "event": "event", "features": [NAME]}
    return ll.Cohort.from_frame(frame, categorical=[NAME] * categorical, **roles).encoding


def by_sql(policy, table):
    with duckdb.connect() as database:
        database.register("people", table)
        return [arm for (arm,) in database.sql(f"SELECT {policy.sql()} FROM people").fetchall()]


@pytest.mark.parametrize("kind", COLUMNS)
def test_sql_gives_the_same_arms(kind):
    seen, later = COLUMNS[kind]
    encoding = encoding_of(seen, "levels" in kind)
    (feature,) = encoding.features
    frame = pd.DataFrame({NAME: pd.concat([pd.Series(seen), pd.Series(later)], ignore_index=True)})
    if kind == "floats":
        frame.loc[: len(feature.edges) - 1, NAME] = feature.edges
    codes = np.arange(feature.size)
    masks = [codes <= cut for cut in (0, 1, feature.size // 2)]
    masks += [mask & (codes > 0) for mask in masks[1:]]
    for left in masks:
        if not (feature.shares[0] or feature.categorical):
            left[0] = left[feature.median_code]
        if left.any():
            root = Branch(Split(0, tuple(left.tolist())), Leaf(0, 0.5), Leaf(1, 0.5))
            policy = policy_of(root, encoding)
            arms = policy.predict(frame).tolist()
            assert by_sql(policy, frame) == arms
            assert by_sql(policy, pl.from_pandas(frame, nan_to_null=False).to_arrow()) == arms
            assert len(set(arms)) == 2


@pytest.mark.parametrize("labels", [(0, 1), (False, True), (0.5, 2), ("control", "it's")])
def test_labels_keep_their_type(labels):
    policy, frame = (
        policy_of(Leaf(1, 1.0), encoding_of(np.ones(N)), labels),
        pd.DataFrame({"x": [1]}),
    )
    assert by_sql(policy, frame) == policy.predict(frame).tolist() == [labels[1]]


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
