"""A table of counts gives the answers of the table that has a row for each person."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import latelift as ll
from benchmarks.counts import HORIZON, ROLES, chance_by, table_of, true_effect
from latelift.cli import app
from latelift.learners.folds import Folds

pytestmark = pytest.mark.filterwarnings("ignore::latelift.LateliftWarning")

QUICK = {"learner": "additive", "delay": "weibull"}
METRICS = {
    "spend": ll.Mean("spend", cap_quantile=0.95),
    "opened": ll.Mean("opened"),
    "per opener": ll.Ratio("spend", "opened"),
}
DESIGNS = {
    "plain": {"metrics": METRICS, "propensity": {"offer": 0.5}},
    "sampled": {},
    "weights": {"weight": "weight", "metrics": METRICS},
    "clusters": {"cluster": "store", "metrics": METRICS},
    "competing": {"competing": "closed_at", "received": "took"},
    "reported": {"reported": "reported_at"},
}
KINDS = pd.DataFrame({"visits": [0, 1, 2, 0, 1, 2], "member": [0, 0, 0, 1, 1, 1]})


def people_of(n_people):
    table = table_of(n_people, seed=1)
    people = table.loc[table.index.repeat(table.pop("people"))].reset_index(drop=True)
    rng = np.random.default_rng(2)
    offered = people["arm"] == "offer"
    closed = people["sent_at"] + pd.to_timedelta(rng.choice([2, 9], n_people), unit="D")
    return people.assign(
        spend=rng.poisson(4 + people["visits"] + offered * people["member"]),
        opened=rng.random(n_people) < 0.6,
        weight=rng.choice([0.5, 2.5], n_people),
        store=rng.integers(0, 40, n_people),
        closed_at=closed.where(rng.random(n_people) < 0.3),
        took=offered & (rng.random(n_people) < 0.7),
        reported_at=people["bought_at"] + pd.to_timedelta(rng.choice([0, 4], n_people), unit="D"),
    )


@cache
def analyses(design):
    """Of the table of counts, and of that table written out."""
    roles = ROLES | DESIGNS[design]
    people = people_of(120_000 if design == "sampled" else 24_000)
    named = [value for value in roles.values() if isinstance(value, str)]
    columns = [*named, *KINDS, *(["spend", "opened"] if "metrics" in roles else [])]
    table = people.groupby(columns, dropna=False).size().reset_index(name="people")
    written_out = table.loc[table.index.repeat(table["people"])]
    counted = ll.Cohort.from_frame(table, **roles, count="people")
    return ll.analyze(counted, **QUICK), ll.analyze(
        ll.Cohort.from_frame(written_out, **roles), **QUICK
    )


def policy(analysis, **options):
    return ll.learn_policy(analysis, horizon=HORIZON, cost=0.06, **options).values


def top_half(analysis):
    """The members, whatever the folds make of the near ties among them."""
    curves = ll.evaluate(analysis, horizon=HORIZON).curves.query("share == 0.5")
    return curves.rename(columns={"qini": "estimate", "qini_lower": "lower", "qini_upper": "upper"})


QUESTIONS = {
    "ate": lambda a: a.ate([3, HORIZON, None]),
    "rates": lambda a: a.rates(20),
    "lift": lambda a: a.lift(HORIZON, sequential=50_000),
    "curve": lambda a: a.curve([2, 5, 12]),
    "groups": lambda a: a.ate(HORIZON, by=["visits", "member"], population="treated"),
    "delay": lambda a: a.delay_ate(horizon=14),
    "forecast": lambda a: a.forecast([3, None]),
    "scorecard": lambda a: a.scorecard(HORIZON),
    "people": lambda a: a.model.predict_frame(KINDS, horizon=HORIZON),
    "ranking": lambda a: ll.evaluate(a, scores="member", horizon=HORIZON).summary,
    "own ranking": top_half,
    "tree": lambda a: policy(a, depth=1),
    "model rule": lambda a: policy(a, depth=None),
    "profiles": lambda a: ll.modifier_profiles(a, features=["member"], horizon=HORIZON),
    "monitor": lambda a: ll.monitor(a, measure="response", horizon=3, every=6, delay="weibull"),
    "replay": lambda a: ll.replay(a, horizon=3, cutoffs=["2026-01-12"], **QUICK),
}
# In standard errors. With late reports, the upper limits of the forecasts lie further apart.
LEEWAY = {"forecast": 0.25}
EXACT = ["arm", "rows", "so_far", "verdict", "decision", "finding", "policy"]


@pytest.mark.parametrize("question", QUESTIONS)
@pytest.mark.parametrize("design", DESIGNS)
def test_answers_are_those_of_the_table_written_out(design, question):
    found, wanted = map(QUESTIONS[question], analyses(design))
    pd.testing.assert_frame_equal(found.filter(EXACT), wanted.filter(EXACT))
    error = (wanted["upper"] - wanted["lower"]) / (2 * 1.96)
    assert (error > 0).any()
    for name in found.filter(["estimate", "effect", "lower", "upper"]):
        assert found[name].isna().equals(wanted[name].isna())
        gaps = (found[name] - wanted[name]).abs() / error
        assert gaps.max() < LEEWAY.get(question, 0.1), name


@pytest.mark.parametrize("design", DESIGNS)
def test_summaries_checks_and_modifiers_are_too(design):
    found, wanted = analyses(design)
    pd.testing.assert_frame_equal(found.cohort.summary, wanted.cohort.summary)
    assert found.cohort.metrics == wanted.cohort.metrics
    said = ["check", "measure", "status"]
    pd.testing.assert_frame_equal(found.diagnostics[said], wanted.diagnostics[said])
    of_people = found.diagnostics["check"].isin(["size", "assignment", "outliers", "overlap"])
    values = [each.diagnostics["value"][of_people] for each in (found, wanted)]
    np.testing.assert_allclose(*values, rtol=0.05)
    for measure in found.cohort.measures[:2]:
        tests = [ll.find_modifiers(each, measure=measure) for each in (found, wanted)]
        assert tests[0]["selected"].equals(tests[1]["selected"])
        logs = [np.log10(table["p_value"]) for table in tests]
        np.testing.assert_allclose(*logs, rtol=0.02, atol=0.15)


def test_results_for_a_cohort_have_a_row_for_each_person():
    found, wanted = analyses("plain")
    scores = found.scores(HORIZON)
    assert scores.index.equals(wanted.scores(HORIZON).index)
    np.testing.assert_allclose(scores.mean(), found.rates(HORIZON)["estimate"])
    effects = [each.model.effect(each.cohort, horizon=HORIZON) for each in (found, wanted)]
    np.testing.assert_allclose(*effects, atol=1e-4)
    pending = [each.model.pending(each.cohort).sum() for each in (found, wanted)]
    np.testing.assert_allclose(*pending, rtol=1e-3)


def test_a_ranking_may_be_given_by_row_or_by_person():
    analysis, _ = analyses("plain")
    table = analysis.cohort.given.frame(lambda piece: piece)
    by_person = table["member"].repeat(table["people"])
    wanted = ll.evaluate(analysis, scores="member", horizon=HORIZON).summary
    for scores in (table["member"][::-1], table["member"].to_numpy(), by_person, list(by_person)):
        found = ll.evaluate(analysis, scores=scores, horizon=HORIZON).summary
        pd.testing.assert_frame_equal(found, wanted)
    with pytest.raises(ll.InputError, match="differs between people of one row"):
        ll.evaluate(analysis, scores=np.arange(len(by_person)), horizon=HORIZON)


def test_folds_hold_out_people_at_random():
    table = table_of(10**8)
    cohort = ll.Cohort.from_frame(table, **ROLES, count="people")
    (rows,) = cohort.parts.gather(lambda chunk: chunk)
    fold = Folds.of(cohort, 0)(rows)
    sizes = pd.Series(rows.count).groupby([rows.cluster, fold]).sum().unstack(fill_value=0)
    expected = sizes.mean(axis=1).to_numpy()[:, None]
    chi_squares = ((sizes - expected) ** 2 / expected).sum(axis=1)
    assert chi_squares.mean() == pytest.approx(4, rel=0.06)  # an even split would give 0
    assert (Folds.of(cohort, 1)(rows) != fold).mean() > 0.7
    by_piece = dict(zip(zip(rows.cluster, rows.counts.piece, strict=True), fold, strict=True))
    drawn = zip(cohort.sample.cluster, cohort.sample.counts.piece, strict=True)
    assert Folds.of(cohort, 0)(cohort.sample).tolist() == [by_piece[each] for each in drawn]


def test_a_billion_people_take_the_room_of_their_rows(tmp_path):
    table = table_of(10**9)
    cohort = ll.Cohort.from_frame(table, **ROLES, count="people")
    assert len(cohort) == 10**9
    assert cohort.parts.sum(len) <= 5 * len(table)
    analysis = ll.analyze(cohort)
    effect = analysis.ate(HORIZON).iloc[0]
    assert effect["std_error"] < 3e-5
    assert abs(effect["estimate"] - true_effect()) < 3 * effect["std_error"]
    analysis.model.save(tmp_path / "model.latelift")
    effects = ll.load(tmp_path / "model.latelift").effect(KINDS, horizon=HORIZON)
    offer, control = (chance_by(HORIZON, arm, **KINDS) for arm in ("offer", "control"))
    np.testing.assert_allclose(effects, offer - control, atol=5e-4)
    with pytest.raises(ll.InputError, match="counts in 'people' add up to 1,000,000,000"):
        analysis.scores(HORIZON)


@pytest.mark.parametrize("people", [[1, 1, 1, 1], [3, 0, 2, 4], [9, 12, 14, 6], [10**11] * 4])
def test_four_rows_give_the_plain_difference(people):
    table = pd.DataFrame({"arm": [0, 0, 1, 1], "bought": [0, 1, 0, 1], "people": people})
    cohort = ll.Cohort.from_frame(table, treatment="arm", outcome="bought", count="people")
    effect = ll.analyze(cohort).ate().iloc[0]
    plain = people[3] / sum(people[2:]) - people[1] / sum(people[:2])
    assert cohort.delay_blind()["estimate"][0] == pytest.approx(plain)
    assert abs(effect["estimate"] - plain) < 0.5 * effect["std_error"]


def test_impossible_counts_and_repeated_ids_are_refused():
    table = table_of(10**6).assign(cell=lambda rows: rows.index // 2)
    with pytest.raises(ll.InputError, match="repeats an earlier id"):
        ll.Cohort.from_frame(table, **ROLES, count="people", id="cell")
    with pytest.raises(ll.InputError, match="'people' is over 1,000,000,000,000"):
        ll.Cohort.from_frame(table.assign(people=1e15), **ROLES, count="people")


def test_a_few_large_clusters_count_as_a_few_assignments():
    rng = np.random.default_rng(0)
    table = table_of(10**7).query("visits == 0 and member == 0")
    cities = []
    for city in range(40):
        own = table[table["arm"] == ["control", "offer"][city % 2]]
        traffic = rng.lognormal(0, 0.3, 31)[own["sent_at"].dt.day]
        cities.append(own.assign(city=city, people=rng.poisson(own["people"] * traffic)))
    roles = ROLES | {"features": [], "cluster": "city", "count": "people"}
    cohort = ll.Cohort.from_frame(pd.concat(cities, ignore_index=True), **roles)
    assert cohort.assigned_share * len(cohort) == pytest.approx(40)
    assert "split" not in ll.analyze(cohort, **QUICK).diagnostics["check"].tolist()


def test_the_command_counts_people_and_predicts_for_rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = table_of(10**9)
    table.to_csv("cells.csv", index=False)
    command = (
        "analyze cells.csv --treatment arm --features visits,member --count people --start sent_at "
        "--response bought_at --cutoff 2026-01-25 --learner additive --delay weibull --out out"
    )
    result = CliRunner().invoke(app, command.split())
    assert result.exit_code == 0, result.output
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert "1,000,000,000 people" in page
    assert pd.read_csv("out/predictions.csv")["people"].equals(table["people"])
