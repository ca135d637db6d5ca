"""The paper's importance measure, its samplers and its two baselines."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import latelift as ll
from benchmarks.modifiers import designs
from latelift.modifiers import mmd, samplers
from latelift.modifiers.selective import selective_tests


def selected(cohort, **options):
    table = ll.find_modifiers(cohort, **options)
    return set(table.loc[table["selected"], "feature"])


def exact_importance(x, y, arm, weight, discrete):
    """The estimator with every pair of rows: no bins and no Fourier features."""

    def gaussian(values):
        gaps = np.abs(np.subtract.outer(values, values))
        return np.exp(-((gaps / np.median(gaps[gaps > 0])) ** 2) / 2)

    near = np.equal.outer(x, x) if discrete else gaussian(x)
    control, treated = (near * weight * (arm == a) for a in (0, 1))
    omega = treated / treated.sum(1, keepdims=True) - control / control.sum(1, keepdims=True)
    return np.var(np.sum(omega @ gaussian(y) * omega, axis=1), ddof=1)


@pytest.mark.parametrize("discrete", [False, True])
def test_importance_agrees_with_the_quadratic_time_estimator(discrete):
    rng = np.random.default_rng(0)
    x = rng.integers(-1, 3, 800) if discrete else rng.normal(size=800)
    chance = 0.3 + 0.4 * (x > 0)
    arm = (rng.random(800) < chance).astype(int)
    y = arm * (x + 1) + rng.normal(size=800)
    frame = pd.DataFrame({"x": x, "arm": arm, "y": y, "e0": 1 - chance, "e1": chance})
    cohort = ll.Cohort.from_frame(
        frame, treatment="arm", outcome="y", features=["x"], propensity={0: "e0", 1: "e1"}
    )
    # The Fourier features are random, so several draws of them are averaged.
    fast = [ll.find_modifiers(cohort, method="mmd", random_state=s).importance[0] for s in range(6)]
    exact = exact_importance(x, y, arm, 1 / np.where(arm, chance, 1 - chance), discrete)
    assert np.mean(fast) == pytest.approx(exact, rel=0.1)


def test_mmd_finds_the_posters_example_and_the_mean_based_baseline_does_not():
    cohort = designs.equal_means(np.random.default_rng(0), 1000).cohort
    assert selected(cohort, method="mmd") == {"x1"}
    assert selected(cohort, method="si-em") == set()


def test_only_the_naive_null_selects_a_modifiers_neighbour():
    rng = np.random.default_rng(0)
    x, arm = designs.normals(rng, 1500, 0.6, width=2), rng.integers(0, 2, 1500)
    cohort = designs.plain(x, arm, arm * (x.x1 + 2) + rng.normal(size=1500))
    assert selected(cohort, method="mmd") == selected(cohort, method="si-em") == {"x1"}
    assert selected(cohort, method="naive") == {"x1", "x2"}
    assert selected(cohort, method="mmd", sampler=samplers.marginal) == {"x1", "x2"}


@pytest.mark.parametrize("method", ["mmd", "naive", "si-em"])
def test_levels_gaps_and_constants(method):
    rng = np.random.default_rng(1)
    x = designs.normals(rng, 1200, width=2).assign(plan=rng.choice(list("abc"), 1200), same=1)
    x.loc[rng.random(1200) < 0.1, "x1"] = np.nan
    arm = rng.integers(0, 2, 1200)
    cohort = designs.plain(x, arm, 2 * arm * (x.plan == "b") + rng.normal(size=1200))
    assert selected(cohort, method=method, fdr=0.02) == {"plan"}


def test_sequential_p_values_are_valid_and_never_zero():
    rng = np.random.default_rng(0)
    table = np.tile(np.arange(256, dtype=np.uint8), (8, 1))

    def p_value(observed):
        return mmd._sequential_p(observed, lambda bins: bins.sum(axis=0), table, 199, rng)

    p_values = np.array([p_value(rng.integers(256, size=8).sum()) for _ in range(2000)])
    for level in (0.02, 0.1, 0.5):
        assert np.mean(p_values <= level) == pytest.approx(level, abs=3 * np.sqrt(level / 2000))
    assert p_value(1e9) == 1 / 200


@pytest.mark.parametrize("sampler", ["linear", "vae"])
@pytest.mark.parametrize("ordered", [True, False])
def test_samplers_learn_a_feature_from_the_others(sampler, ordered):
    if sampler == "vae":
        pytest.importorskip("optax")
        from latelift.modifiers.vae import conditional_vae as sample
    else:
        sample = samplers.linear
    rng = np.random.default_rng(0)
    others = rng.normal(size=(2000, 3)).astype(np.float32)
    cuts = stats.norm.ppf(np.linspace(0, 1, 9))
    bins = np.searchsorted(cuts, 0.8 * others[:, 0] + 0.6 * rng.normal(size=2000)) - 1
    truth = np.diff(stats.norm.cdf((cuts - 0.8 * others[:, :1]) / 0.6), axis=1)
    feature = samplers.Binned(bins, np.arange(8.0) if ordered else np.full(8, np.nan))
    chances = sample(feature, others, rng)
    np.testing.assert_allclose(chances.sum(axis=1), 1, atol=1e-4)
    assert np.abs(chances - truth).sum(axis=1).mean() < 0.25 * np.abs(1 / 8 - truth).sum(1).mean()


def test_selective_p_values_are_uniform_for_idle_features_that_the_lasso_kept():
    rng = np.random.default_rng(0)
    idle = []
    for _ in range(600):
        x, treatment = rng.normal(size=(200, 6)), rng.choice([-0.5, 0.5], 200)
        outcome = treatment * x[:, 0] + rng.normal(size=200)
        kept, p_values, _ = selective_tests(x, np.arange(6), outcome, treatment, rng)
        idle.extend(p_values[kept > 0])
    assert len(idle) > 100
    assert stats.kstest(idle, "uniform").pvalue > 0.01
