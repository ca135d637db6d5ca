"""The terms that the additive model gains, and the curvature that it is solved with."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import latelift as ll
from benchmarks import outside
from latelift.learners.additive import misfit
from latelift.learners.additive.curvature import outer_products
from latelift.learners.additive.problem import Problem
from latelift.learners.likelihoods import Cure
from tests.learners.training import train


def trained(mean, n=4_000, seed=0, width=4, noise=np.random.Generator.standard_normal):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(n, width))).add_prefix("x")
    frame = frame.assign(arm=rng.integers(0, 2, n), kind=rng.choice(list("abc"), n))
    frame["y"] = mean(frame) + noise(rng, n)
    frame.loc[::20, "x0"] = np.nan
    features = [*frame.filter(like="x"), "kind"]
    cohort = ll.Cohort.from_frame(frame, treatment="arm", outcome="y", features=features)
    return train(cohort, "additive", "auto", 0)


def terms(training):
    names, pairs = training.cohort.features, training.paired.design.pairs
    return {frozenset((names[pair.first], names[pair.second])) for pair in pairs}


def test_a_jump_is_found_where_it_is():
    training = trained(lambda f: f["x1"] + 1.5 * f["arm"] * (f["x0"] > 0.4))
    assert terms(training) == {frozenset(["x0"])}
    place = training.cohort.features.index("x0")
    values, step = (
        training.cohort.encoding.features[place].values,
        training.paired.design.tables[-1],
    )
    assert values[1:][np.argmax(np.diff(step[1:, 0]))] == pytest.approx(0.4, abs=0.05)
    assert step[0, 0] == 0  # missing sits at the average
    assert not training.doubts


@pytest.mark.parametrize("width", [4, 12])
@pytest.mark.parametrize(
    ("mean", "pair"),
    [
        (lambda f: f["arm"] * 0.5 * f["x1"] * f["x2"], ["x1", "x2"]),
        (lambda f: f["arm"] * (f["x1"] > 0.5) * f["x3"], ["x1", "x3"]),
        (lambda f: (f["kind"] == "b") * f["x2"], ["kind", "x2"]),
    ],
)
def test_a_pair_is_found_among_few_features_or_many(mean, pair, width):
    assert terms(trained(mean, width=width)) == {frozenset(pair)}


@pytest.mark.parametrize(
    "noise", [np.random.Generator.standard_normal, lambda rng, n: rng.lognormal(0, 1.5, n)]
)
def test_smooth_sums_seldom_gain_a_term(noise):
    def mean(frame):
        return np.sin(frame["x1"]) + 0.3 * frame["arm"] * frame["x2"] ** 2

    assert sum(bool(terms(trained(mean, 600, seed, noise=noise))) for seed in range(40)) <= 2


def test_the_test_of_features_holds_its_level_and_has_power():
    def p_value(seed, slope):
        training = trained(lambda f: slope * f["x1"], 400, seed)
        problem = Problem.of(training.task.anchor.design, training.task)
        start = training.task.anchor.coefficients * (problem.design.layout[1] == 0)
        return misfit.p_value(problem, start, slice(None))

    assert np.mean([p_value(seed, 0.0) < 0.1 for seed in range(40)]) <= 0.2
    assert p_value(0, 0.4) < 0.001


@pytest.mark.parametrize(
    ("kind", "family"), [("crossing hazards", "transformation"), ("two speeds", "mixture")]
)
def test_features_move_the_shape_where_they_do(kind, family):
    cohort, _, new, horizon, truth = outside.Design(kind, 1001).study()
    auto, additive = (ll.DelayedUplift(name).fit(cohort) for name in ("auto", "additive"))
    assert (auto.family_.name, auto.predictor_.anchor.design.n_wide) == (family, 3)
    errors = [np.std(model.effect(new, horizon=horizon) - truth) for model in (auto, additive)]
    assert errors[0] < 0.8 * errors[1]


@pytest.mark.parametrize("heap", [stats.uniform(7, 1), stats.norm(30, 1.5)], ids=["day", "week"])
def test_a_heap_on_one_date_leaves_features_their_effect_on_the_delay(heap):
    rng, n, horizon = np.random.default_rng(5), 6_000, 20
    x, arm = rng.normal(size=n), rng.integers(0, 2, n)

    def usual(arm):
        return stats.gamma(1.5, scale=18 * np.exp(-0.5 * arm * x))

    delay = np.where(rng.random(n) < 0.3, heap.rvs(n, rng), usual(arm).rvs(n, rng))
    delay = np.where(rng.random(n) < 0.6, np.floor(delay), np.inf)
    table = pd.DataFrame({"x": x, "arm": arm, "days": delay.clip(0, 200), "done": delay <= 200})
    roles = {"treatment": "arm", "duration": "days", "event": "done", "features": ["x"]}
    model = ll.DelayedUplift().fit(ll.Cohort.from_frame(table, **roles))
    truth = 0.6 * 0.7 * (usual(1).cdf(horizon + 1) - usual(0).cdf(horizon + 1))
    lower, upper = model.effect_interval(table, horizon=horizon)
    assert np.std(model.effect(table, horizon=horizon) - truth) < 0.4 * np.std(truth)
    assert np.mean((lower <= truth) & (truth <= upper)) > 0.9


def test_a_shape_that_features_leave_alone_stays_fixed():
    study = ll.simulate.toy(5_000, n_features=4)
    assert train(study.cohort, "additive", "weibull", 0).paired.design.n_wide == 2


@pytest.fixture(scope="module")
def fitted():
    task = train(ll.simulate.campaign(3_000).cohort, "additive", "weibull", 0).task
    return task, task.anchor.design, task.anchor.coefficients


@pytest.mark.parametrize("specific", [True, False])
def test_the_curvature_is_the_sum_over_rows(fitted, specific):
    design, rows = fitted[1], fitted[0].sample
    design = replace(design, specific=specific)
    gradients = stats.norm.rvs(size=(3, len(rows)), random_state=0)
    each = design.row_gradients(gradients, rows.codes, rows.arm).astype(float)
    found = outer_products(design, gradients, rows.codes, rows.arm)
    np.testing.assert_allclose(found, each.T @ each, atol=0.05)


def test_the_rough_curvature_has_the_diagonal_and_leads_to_the_same_fit(fitted, monkeypatch):
    task, design, coefficients = fitted
    problem = Problem.of(design, task)
    exact, rough = (replace(problem, rough=r).curvature(coefficients) for r in (False, True))
    np.testing.assert_allclose(np.diag(rough), np.diag(exact), rtol=1e-3, atol=1e-6)
    assert np.linalg.eigvalsh(rough)[0] > -1e-5 * rough.max()

    study, effects = ll.simulate.campaign(3_000), []
    for costly in (np.inf, 0):
        monkeypatch.setattr("latelift.learners.additive.problem.COSTLY", costly)
        model = ll.DelayedUplift("additive", delay="weibull").fit(study.cohort)
        effects.append(model.effect(study.X, arm="coupon"))
    assert np.std(np.subtract(*effects)) < 0.1 * np.std(effects[0])


@pytest.mark.filterwarnings("ignore::latelift.LateliftWarning")
@pytest.mark.parametrize("whole_days", [True, False])
def test_one_delay_for_all_needs_no_search_and_few_passes(whole_days, monkeypatch):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"arm": rng.integers(0, 2, 2_000), "x": rng.normal(size=2_000)})
    followed = rng.integers(0, 20, 2_000) if whole_days else rng.uniform(0, 20, 2_000)
    delay = 3 if whole_days else 3.3
    frame["event"] = (rng.random(2_000) < 0.3 + 0.1 * frame["arm"]) & (delay <= followed)
    frame["time"] = np.where(frame["event"], delay, followed)
    roles = {"treatment": "arm", "features": ["x"], "duration": "time", "event": "event"}
    passes = []
    evaluate = Problem.evaluate

    def counted(problem, coefficients):
        passes.append(problem.task.likelihood)
        return evaluate(problem, coefficients)

    monkeypatch.setattr(Problem, "evaluate", counted)
    analysis = ll.analyze(ll.Cohort.from_frame(frame, **roles), learner="additive")
    assert {each.family.name for each in passes if isinstance(each, Cure)} == {"weibull"}
    assert len(passes) < 1_500
    early, late = analysis.ate([2, 10], level=0.99).itertuples()
    assert early.estimate == pytest.approx(0, abs=1e-3)
    assert late.lower < 0.1 < late.upper
