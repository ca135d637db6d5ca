"""CFR-DF and T-DF. Each new setting or family costs a compilation, so the tests share them."""

import importlib.util
import subprocess
import sys
from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.spatial.distance import cdist
from scipy.special import expit

import latelift as ll
from latelift.learners.neural import CFRDF, TDF, NeuralFit
from latelift.learners.neural.balance import DISTANCES
from latelift.learners.neural.examples import starting_levels
from latelift.learners.neural.network import frozen, represent, start
from latelift.simulate.study import ArmTruth, Truth, observe
from tests.learners.training import train

SMALL = {"rate_layers": (16,), "delay_layers": (8,), "bends": 1, "n_networks": 1}
EXPONENTIAL = stats.expon()


def study(n=4000, *, n_arms=2, delay=EXPONENTIAL, scale=1.0, resolution=0.0):
    """Arm a lifts the logit by a (0.5 + 0.6 u) and shortens delays. `v` only assigns arms."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(n, 3)), columns=["u", "v", "w"])
    arms = {
        a: ArmTruth(
            rate=lambda X, a=a: expit(0.8 * X.w - 0.3 + a * (0.5 + 0.6 * X.u)).to_numpy(),
            scale=lambda X, a=a: scale * np.exp(0.3 * X.w - 0.4 * a).to_numpy(),
            delay=delay,
        )
        for a in range(n_arms)
    }
    arm = rng.binomial(n_arms - 1, expit(X.v + 0.5 * X.w))
    return observe(X, Truth(arms, resolution), arm, rng.exponential(4 * scale, n), rng)


def fit(cohort, learner=None, delay="exponential", random_state=0):
    learner = learner or TDF(**SMALL)
    return ll.DelayedUplift(learner=learner, delay=delay, random_state=random_state).fit(cohort)


def rmse(first, second):
    return np.sqrt(np.mean((first - second) ** 2))


def assert_learned(model, data, arm=1):
    """The eventual effect is well ahead of the best constant, and the delay effect is near."""
    truth, X = data.truth, data.X
    effect, sooner = truth.effect(X, arm=arm), truth.delay_effect(X, arm=arm)
    assert rmse(model.effect(X, arm=arm), effect) < 0.65 * effect.std()
    assert model.delay_effect(X, arm=arm).mean() == pytest.approx(sooner.mean(), rel=0.35)


@pytest.fixture(scope="module", autouse=True)
def quick_compilation():
    """These networks are so small that optimising their code takes longer than running it."""
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


@pytest.fixture(scope="module")
def data():
    return study()


@pytest.fixture(scope="module")
def model(data):
    return fit(data.cohort)


def test_the_network_learns_both_effects(model, data):
    assert_learned(model, data)


def test_the_network_learns_an_interaction_that_the_additive_fit_cannot():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(6000, 3)), columns=["u", "v", "w"])
    arms = {
        a: ArmTruth(
            lambda X, a=a: expit(2 * a * X.u * X.v).to_numpy(),
            lambda X: np.ones(len(X)),
            EXPONENTIAL,
        )
        for a in (0, 1)
    }
    data = observe(X, Truth(arms), rng.integers(2, size=len(X)), rng.exponential(4, len(X)), rng)
    network, additive = (
        rmse(fit(data.cohort, learner).effect(X), data.truth.effect(X))
        for learner in (None, "additive")
    )
    assert network < 0.4 * additive


def test_training_starts_from_the_mean_rate_where_logits_spread_widely():
    data = ll.simulate.toy(8000, n_features=20, mean_follow_up=5.0)
    task = train(data.cohort, "additive", "exponential", 0).task
    true = [data.truth.response_rate(data.X, arm=arm).mean() for arm in (0, 1)]
    np.testing.assert_allclose(expit(starting_levels(task)[:, 0]), true, atol=0.05)


@pytest.mark.filterwarnings("ignore:.*still improving")
def test_em_and_direct_training_reach_the_same_fit(data):
    """After as many steps. Early stopping would end each at its own lucky check."""
    steps = {"tolerance": 0.0, "max_steps": 200}
    em, direct = (fit(data.cohort, TDF(training=way, **SMALL, **steps)) for way in ("em", "direct"))
    assert 0 < rmse(em.effect(data.X), direct.effect(data.X)) < 0.002
    assert rmse(em.delay_effect(data.X), direct.delay_effect(data.X)) < 0.004


def test_a_seed_fixes_the_fit(model, data):
    assert np.array_equal(fit(data.cohort).effect(data.X), model.effect(data.X))
    assert not np.allclose(fit(data.cohort, random_state=1).effect(data.X), model.effect(data.X))


def test_weights_undo_the_oversampling_of_responders(data):
    frame = data.frame[data.frame.event | (data.frame.index % 3 == 0)]
    frame = frame.assign(weight=np.where(frame.event, 1.0, 3.0))
    weighted, unweighted = (
        fit(ll.Cohort.from_frame(frame, **data.roles, weight=weight))
        .response_rate(data.X, arm=0)
        .mean()
        for weight in ("weight", None)
    )
    true = data.truth.response_rate(data.X, arm=0).mean()
    assert weighted == pytest.approx(true, abs=0.04)
    assert unweighted > true + 0.15


def imbalance(fitted, cohort, tower):
    """The energy distance between two arms' representations, as a share of their spread."""
    rows = cohort.gathered().take(slice(1000))
    points = represent(fitted.networks[0][tower], cohort.encoding.dense(rows.codes), rows.arm)
    a, b = points[rows.arm == 0], points[rows.arm == 1]
    return 2 - (cdist(a, a).mean() + cdist(b, b).mean()) / cdist(a, b).mean()


@pytest.mark.parametrize("distance", ["mmd", "wasserstein"])
def test_each_penalty_draws_its_own_representations_together(data, distance):
    def imbalances(rate, delay):
        learner = CFRDF(distance=distance, rate_penalty=rate, delay_penalty=delay, **SMALL)
        training = train(data.cohort, learner, "exponential", 0)
        longer = replace(training.trial, steps=(300,)).refit(training.task)
        return np.array([imbalance(longer, data.cohort, tower) for tower in ("rate", "delay")])

    free = imbalances(0, 0)
    rate, delay = imbalances(2, 0) / free, imbalances(0, 2) / free
    assert rate[0] < 0.5 < rate[1]
    assert delay[1] < 0.5 < delay[0]


def test_held_out_likelihood_turns_down_a_ruinous_penalty(data):
    learner = CFRDF(rate_penalty=(1000, 0.01), delay_penalty=0.01, **SMALL)
    assert train(data.cohort, learner, "exponential", 0).final.penalties == (0.01, 0.01)


@pytest.mark.parametrize("name", ["mmd", "wasserstein"])
def test_distances_ignore_scale_and_absent_groups(name):
    distance = jax.jit(DISTANCES[name])
    points, group = np.random.default_rng(0).normal(size=(200, 2)), np.arange(200) % 2
    apart, mass = points + 2 * group[:, None], np.eye(3)[:, group]  # the third group is empty
    assert distance(apart, mass) > distance(points, mass) + 0.3
    assert float(distance(0.1 * apart, mass)) == pytest.approx(
        float(distance(apart, mass)), rel=0.01
    )
    assert distance(apart, mass[::-1]) == 0


@pytest.mark.parametrize(
    ("family", "shape"),
    [
        ("weibull", {"delay": stats.weibull_min(2)}),
        ("lognormal", {"delay": stats.lognorm(0.5), "scale": 5.0, "resolution": 1.0}),
        ("loglogistic", {"delay": stats.fisk(4)}),
        ("kernel", {"delay": stats.gamma(3, scale=1 / 3), "scale": 5.0, "resolution": 1.0}),
    ],
)
def test_every_family_follows_the_response_curve(family, shape):
    data = study(**shape)
    model = fit(data.cohort, delay=family)
    assert_learned(model, data)
    for horizon in np.array([0.4, 1.0, 2.0]) * shape.get("scale", 1.0):
        ours, true = (m.response_rate(data.X, arm=1, horizon=horizon) for m in (model, data.truth))
        assert ours.mean() == pytest.approx(true.mean(), abs=0.03)


def test_several_arms():
    data = study(9000, n_arms=3)
    model = fit(data.cohort, CFRDF(**SMALL))
    for arm in (1, 2):
        assert_learned(model, data, arm)


@pytest.fixture(scope="module")
def dosed():
    """The response rate peaks at a dose of 5, and delays shorten with the dose."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=6000)
    dose = np.clip(rng.uniform(0, 10, len(x)) + 0.5 * x, 0, 10)
    responds = rng.random(len(x)) < expit(0.5 * x + 1 - 0.1 * (dose - 5) ** 2)
    delay = np.where(responds, rng.exponential(np.exp(-0.1 * dose)), np.inf)
    seen = rng.exponential(4, len(x))
    frame = pd.DataFrame({"x": x, "mg": dose, "t": np.minimum(delay, seen), "e": delay <= seen})
    return ll.Cohort.from_frame(frame, dose="mg", features=["x"], duration="t", event="e")


def test_doses_give_smooth_curves(dosed):
    model, X = fit(dosed, CFRDF(**SMALL)), pd.DataFrame({"x": [0.0]})
    for dose in (1.0, 3.3, 5.0, 9.0):
        true = expit(1 - 0.1 * (dose - 5) ** 2)
        assert model.response_rate(X, arm=dose)[0] == pytest.approx(true, abs=0.06)
    assert model.delay_effect(X, arm=8.0)[0] == pytest.approx(np.exp(-0.8) - 1, abs=0.2)


def test_the_papers_architecture_refuses_doses(dosed):
    with pytest.raises(ll.InputError, match="cannot take doses"):
        fit(dosed, CFRDF.paper())


def test_the_papers_settings_stop_on_the_training_loss(data):
    training = train(data.cohort, TDF.paper(), "exponential", 0)
    rate, delay = (training.final.networks[0][tower] for tower in ("rate", "delay"))
    assert [rate[f"weight{i}"].shape for i in range(3)] == [(2, 3, 3)] * 3
    assert "weight1" in delay and "weight2" not in delay
    assert training.final.converged and 1 < training.final.steps[0] < 200


def test_folding_batch_normalisation_into_the_weights_changes_no_output():
    rng = np.random.default_rng(0)
    x, arm = rng.normal(2, 3, (50, 4)), rng.integers(2, size=50)
    tower = start(TDF.paper(), 4, np.eye(2), np.zeros((2, 2)), rng)["rate"]
    alone = represent(frozen(tower, x), x[:1], arm[:1])
    np.testing.assert_allclose(alone, represent(tower, x, arm)[:1], atol=1e-6)


def test_a_fit_that_runs_out_of_steps_says_so(data):
    with pytest.warns(ll.LateliftWarning, match="Raise max_steps"):
        fit(data.cohort, TDF(max_steps=25, **SMALL))


def test_a_saved_model_predicts_the_same_without_jax(model, data, tmp_path):
    model.save(tmp_path / "model.latelift")
    data.X.to_parquet(tmp_path / "X.parquet")
    script = (
        "import sys; sys.modules['jax'] = sys.modules['optax'] = None\n"
        "import latelift, numpy, pandas\n"
        "model = latelift.load('model.latelift')\n"
        "numpy.save('effect.npy', model.effect(pandas.read_parquet('X.parquet')))"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    np.testing.assert_allclose(np.load(tmp_path / "effect.npy"), model.effect(data.X), atol=1e-6)


def test_saved_arrays_of_the_wrong_shape_are_refused(data):
    settings, arrays = train(data.cohort, TDF(**SMALL), "exponential", 0).final.save()
    arrays["0.rate.head"] = arrays["0.rate.head"][1:]
    with pytest.raises(ll.InputError, match="damaged"):
        NeuralFit.load((settings, arrays), data.cohort.encoding, data.cohort.arms)


@pytest.mark.parametrize("learner", ["cfr-df", "t-df"])
def test_without_the_extra_the_message_says_what_to_install(data, learner, monkeypatch):
    find = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util,
        "find_spec",
        lambda name, *rest: None if name == "jax" else find(name, *rest),
    )
    with pytest.raises(ll.InputError, match=r"pip install .*\[neural\]"):
        fit(data.cohort, learner)


@pytest.mark.parametrize(
    "option",
    [
        {"distance": "cosine"},
        {"training": "sgd"},
        {"rate_penalty": -1},
        {"delay_penalty": ()},
        {"rate_layers": (8, 0)},
        {"n_networks": 1.5},
        {"learning_rate": float("nan")},
    ],
    ids=str,
)
def test_a_bad_option_is_named(option):
    with pytest.raises(ll.InputError, match=next(iter(option))):
        CFRDF(**option)
