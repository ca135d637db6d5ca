"""The next campaign's list, and reading its outcomes back."""

from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from typer.testing import CliRunner

import latelift as ll
from latelift.cli import app

COSTS = {"control": 0.0, "call": 2.0, "mail": 0.5}
SAVED = sorted(Path(__file__).parents[1].glob("compatibility/format-*/*policy*.latelift"))


def people(n, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame({"x": rng.random(n), "young": rng.random(n) < 0.4}, np.arange(n) + 100)


def effects(frame, arm):
    """Calls suit the young, the more the higher x. Mail suits others with a high x."""
    call = np.where(frame["young"], 3 + 4 * frame["x"], 0.0)
    mail = np.where(~frame["young"] & (frame["x"] > 0.5), 2.0, -1.0)
    return np.select([arm == "call", arm == "mail"], [call, mail], 0.0)


def analyzed(frame, seed, **roles):
    noise = np.random.default_rng(seed).normal(size=len(frame))
    frame = frame.assign(y=frame["x"] + effects(frame, frame["arm"]) + noise)
    roles |= {"treatment": "arm", "outcome": "y", "features": ["x", "young"]}
    return ll.analyze(ll.Cohort.from_frame(frame, **roles), learner="additive", n_jobs=1)


def spent(assigned):
    return assigned["arm"].map(COSTS).sum()


@pytest.fixture(scope="module")
def first():
    arms = np.random.default_rng(1).choice(list(COSTS), 4_000)
    return analyzed(people(4_000, 0).assign(arm=arms), 2)


@pytest.fixture(scope="module", params=[2, None], ids=["tree", "model"])
def policy(request, first):
    return ll.learn_policy(first, cost=COSTS, depth=request.param)


def test_without_limits_it_is_the_rule(policy):
    X = people(500, 3)
    assigned = policy.assign(X)
    assert assigned.index.equals(X.index)
    assert (assigned["arm"] == policy.predict(X)).all()
    assert (assigned["propensity"] == 1).all()
    assert policy.assign(X[:0], budget=5).shape == (0, 2)


@pytest.mark.parametrize("budget", [0, 1.9, 50, 333.3])
def test_the_budget_is_kept_and_used(policy, budget):
    X = people(1_000, 3)
    wanted = policy.predict(X)
    for seed in range(5):
        assigned = policy.assign(X, budget=budget, holdout=0.1, random_state=seed)
        assert budget - 5 < spent(assigned) <= budget
        assert ((assigned["arm"] == wanted) | (assigned["arm"] == "control")).all()
        assert (assigned["propensity"][wanted == "control"] == 1).all()


@pytest.mark.parametrize("budget", [None, 21])
def test_the_recorded_chances_are_the_frequencies(policy, budget):
    X = pd.concat([people(20, 4)] * 2, ignore_index=True)  # with ties
    draws = [policy.assign(X, budget=budget, holdout=0.3, random_state=k) for k in range(600)]
    arms = np.array([each["arm"] for each in draws])
    recorded = np.array([each["propensity"] for each in draws])
    frequencies = np.array([np.mean(arms == drawn, axis=0) for drawn in arms])
    assert (recorded < 1).any()
    assert (np.abs(frequencies - recorded) <= 4 * np.sqrt(recorded * (1 - recorded) / 600)).all()


def test_a_holdout_is_its_share_of_those_to_be_treated(policy):
    X = people(2_000, 5)
    assigned = policy.assign(X, holdout=0.05, random_state=1)
    wanted = assigned[policy.predict(X) != "control"]
    held = wanted["arm"] == "control"
    assert abs(held.sum() - 0.05 * len(wanted)) < 2
    assert (wanted["propensity"] == np.where(held, 0.05, 0.95)).all()
    pd.testing.assert_frame_equal(assigned, policy.assign(X, holdout=0.05, random_state=1))


def test_a_model_rule_prefers_those_who_gain_most_for_their_cost(first):
    X = people(2_000, 6)
    gains = {}
    for depth in (2, None):
        rule = ll.learn_policy(first, cost=COSTS, depth=depth)
        assigned = rule.assign(X, budget=600, random_state=0)
        gains[depth] = effects(X, assigned["arm"]).sum() - spent(assigned)
    assert gains[None] > 1.3 * gains[2]


@pytest.mark.parametrize("depth", [2, None])
def test_a_policys_own_limits_hold_on_a_longer_list(first, depth):
    X = people(9_000, 7)
    limited = ll.learn_policy(first, cost=COSTS, budget=1_500, depth=depth)
    with pytest.warns(ll.LateliftWarning, match="budget is 1,500.* use assign"):
        limited.predict(X)
    assert 1_490 < spent(limited.assign(X, random_state=0)) <= 1_500
    assert 1_990 < spent(limited.assign(X, budget=2_000, random_state=0)) <= 2_000

    few = ll.learn_policy(first, cost=COSTS, share=0.2, depth=depth)
    keen = X[X["young"] & (X["x"] > 0.5)]
    assert 0.19 < np.mean(few.assign(keen, random_state=0)["arm"] != "control") <= 0.2


def test_tables_of_every_kind_get_the_same_arms(policy):
    X = people(300, 8).reset_index(drop=True)
    options = {"budget": 80, "holdout": 0.1, "random_state": 1}
    expected = policy.assign(X, **options)
    for table in (pl.from_pandas(X), pa.Table.from_pandas(X)):
        pd.testing.assert_frame_equal(policy.assign(table, **options), expected)
    with pytest.raises(ll.InputError, match="Dask"):
        policy.assign(dd.from_pandas(X, 2), **options)


def test_bad_options_are_refused(first, policy):
    X = people(10, 9)
    for options in ({"holdout": 5}, {"holdout": -0.1}, {"budget": -1}, {"random_state": "a"}):
        with pytest.raises(ll.InputError, match=next(iter(options))):
            policy.assign(X, **options)
    with pytest.raises(ll.InputError, match="needs a cost"):
        ll.learn_policy(first, depth=0).assign(X, budget=10)


@pytest.mark.parametrize("file", SAVED, ids=lambda file: f"{file.parent.name}/{file.stem}")
def test_saved_policies_of_every_format_assign(file):
    saved = ll.load(file)
    rows = pd.read_csv(file.parent / "rows.csv")
    assigned = saved.assign(rows, holdout=0.2, random_state=0)
    left = assigned["arm"] == saved.rule.arms.control
    assert (left | (assigned["arm"] == saved.predict(rows))).all()
    assert assigned["propensity"].between(0, 1, inclusive="right").all()


@pytest.mark.parametrize("two_arms", [True, False])
@pytest.mark.parametrize("budget", [None, 3_000])
def test_the_assigned_table_goes_back_in(policy, budget, two_arms):
    X = people(8_000, 10)
    if two_arms:
        X = X[policy.predict(X) != "mail"]
    assigned = policy.assign(X, budget=budget, holdout=0.2, random_state=3)
    second = analyzed(X.join(assigned), 11, propensity="propensity")
    assert not {"assignment", "after treatment"} & {doubt.check for doubt in second.doubts}
    assert second.ate()["estimate"].isna().all()

    arms = pd.Series(policy.predict(X), X.index)
    gain = policy.evaluate(second, level=0.99).iloc[0]
    truth = np.mean(effects(X, arms) - arms.map(COSTS))
    if budget and policy.options["depth"] is None:  # those past the budget had no chance
        assert np.isnan(gain["gain"])
        assert "no chance" in gain["note"]
    else:
        assert gain["gain_lower"] < truth < gain["gain_upper"] < truth + 0.15

    cost = {arm: COSTS[arm] for arm in second.cohort.arms.labels}
    again = pd.Series(ll.learn_policy(second, cost=cost).predict(X), X.index)
    treated = again != "control"
    assert np.mean((assigned["propensity"] == 1)[treated]) < 0.02
    assert np.mean((again == arms)[assigned["propensity"] < 1]) > 0.85


@pytest.mark.parametrize("n_arms", [2, 3])
def test_one_column_of_chances_undoes_hidden_targeting_and_checks_the_split(n_arms):
    rng = np.random.default_rng(12)
    n = 6_000
    keen = rng.random(n) < 0.5
    control = np.where(keen, 0.2, 0.7)
    arm = (rng.random(n) > control) * rng.integers(1, n_arms, n)
    frame = pd.DataFrame({"arm": arm, "y": keen + arm + rng.normal(size=n)})
    frame["p"] = np.where(arm == 0, control, (1 - control) / (n_arms - 1))

    def analysis(table):
        roles = {"treatment": "arm", "control": 0, "outcome": "y", "propensity": "p"}
        return ll.analyze(ll.Cohort.from_frame(table, **roles), learner="additive")

    whole = analysis(frame)
    table = whole.ate(level=0.99)
    assert ((table["lower"] < table["arm"]) & (table["arm"] < table["upper"])).all()
    assert not whole.doubts
    lost = analysis(frame[(arm == 0) | (rng.random(n) < 0.7)])
    assert "assignment" in [doubt.check for doubt in lost.doubts]
    with pytest.raises(ll.InputError, match="the arm that the row got"):
        analysis(frame.assign(p=frame["p"] * (arm > 0)))


def test_the_command_writes_the_list_and_reads_it_back(policy, tmp_path):
    saved, listed, out = (str(tmp_path / name) for name in ("policy", "list.csv", "out.csv"))
    X = people(1_500, 13).rename_axis("key").reset_index()
    X.to_csv(listed, index=False)
    policy.save(saved)
    command = ["assign", saved, listed, "--budget", "500", "--holdout", "0.2", "--seed", "1"]
    run = CliRunner().invoke
    assert run(app, [*command, "--id", "key", "--keep", "x,young", "--out", out]).exit_code == 0
    written = pd.read_csv(out)
    expected = X.join(policy.assign(X, budget=500, holdout=0.2, random_state=1))
    pd.testing.assert_frame_equal(written, expected, check_dtype=False)
    for given in (listed, saved):
        assert isinstance(run(app, [*command, "--out", given]).exception, ll.InputError)

    written.assign(y=effects(written, written["arm"]) + written["x"]).to_csv(out, index=False)
    roles = ["--treatment", "arm", "--outcome", "y", "--features", "x,young", "--observational"]
    found = run(app, ["policy", out, *roles, "--propensity", "propensity", "--evaluate", saved])
    assert found.exit_code == 0, found.exception
    assert "learned" in found.stdout
