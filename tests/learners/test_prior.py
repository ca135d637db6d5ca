"""The spike and slabs against exact sums, and what they and the free baseline are for."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, logsumexp

import latelift as ll
from latelift.learners.additive import slabs
from latelift.learners.additive.design import CONSTANT, Design
from latelift.learners.additive.prior import Prior, Scales

ROLES = {"treatment": "arm", "control": 0, "features": "x*"}


def test_every_grid_of_chances_adds_up_to_one():
    np.testing.assert_allclose(slabs.state_chances().sum(axis=1), 1)
    np.testing.assert_allclose(slabs.population_chances().sum(axis=1), 1)


@pytest.mark.parametrize("estimates", [(0.02, -0.05), (0.3, 0.1), (2.0, -0.25)])
def test_the_stand_in_has_the_exact_posterior_of_independent_estimates(estimates):
    estimates, error = np.array(estimates), 0.1
    tables = [np.ones((2, 1)), np.ones((2, 1))]  # two features, with a line each
    design = Design(tables, np.array([CONSTANT, 1, 1]), basis=np.ones((1, 1)), n_wide=1)
    first = Prior.start(design, Scales(np.ones((1, 2)), np.ones(1), n_placed=1))

    def posterior(prior):
        variance = 1 / (1 / prior.variances + 1 / error**2)
        return variance * np.append(0, estimates) / error**2, variance

    prior = first.updated(*posterior(first), stride=1.0)
    mean, variance = posterior(prior)

    states = slabs.state_variances()[0]
    own, other = (stats.norm.pdf(each, scale=np.sqrt(states + error**2)) for each in estimates)
    chances = slabs.state_chances()
    joint = (slabs.population_chances()[0] * (chances @ other)) @ chances * own
    gain = states / (states + error**2)
    exact_mean = np.average(gain * estimates[0], weights=joint)
    exact_square = np.average(gain * error**2 + (gain * estimates[0]) ** 2, weights=joint)
    assert mean[1] == pytest.approx(exact_mean)
    assert variance[1] + prior.doubt[1] == pytest.approx(exact_square - exact_mean**2)
    stand_in = stats.norm.logpdf(estimates, scale=np.sqrt(prior.variances[1:] + error**2)).sum()
    assert stand_in + prior.excess == pytest.approx(logsumexp(0, b=joint.sum()))


def people(seed, n=4_000, n_features=5):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(n, n_features))).add_prefix("x")
    return rng, frame.assign(arm=rng.integers(0, 2, n))


def test_one_modifier_among_many_idle_features_is_found_as_if_it_were_named():
    errors = []
    for seed in range(5):
        rng, frame = people(seed, n_features=20)
        effect = 0.3 * frame["x1"]
        frame["y"] = rng.normal(frame["x0"] + frame["arm"] * effect)
        model = ll.DelayedUplift("additive").fit(ll.Cohort.from_frame(frame, outcome="y", **ROLES))
        errors.append(np.mean((model.effect(frame) - effect) ** 2))
    if_named = 2 * 4 / len(frame)  # an intercept and a slope, each a difference between two halves
    assert np.mean(errors) < 2 * if_named


def hazards(rng, index):
    """Proportional hazards, on a baseline that is no power of time."""
    cumulative = rng.exponential(np.exp(-index))
    delay = np.interp(cumulative, [0, 0.3, 0.4, 1.5, 200], [0, 1, 4, 5, 300])
    return delay, 4.5, lambda index: -np.expm1(-0.95 * np.exp(index))


def odds(rng, index):
    delay = np.log1p(np.exp(rng.logistic(-1.5 * index))) ** 2
    return delay, np.log(2) ** 2, lambda index: expit(1.5 * index)


def counts(rng, index):
    def mean(index):
        return np.maximum(6 - 1.5 * index, 0.1)

    return rng.poisson(mean(index)), 5, lambda index: stats.poisson.cdf(5, mean(index))


@pytest.mark.parametrize("law", [hazards, odds, counts])
def test_a_free_baseline_follows_effects_that_do_not_stretch_time(law):
    rng, frame = people(0)
    level = 0.7 * frame["x0"]
    effect = 0.3 + 0.3 * frame["x1"]
    delay, horizon, responded = law(rng, level + frame["arm"] * effect)
    watched = rng.integers(3, 20, len(frame))
    frame = frame.assign(days=np.minimum(delay, watched), done=delay <= watched)
    cohort = ll.Cohort.from_frame(frame, duration="days", event="done", **ROLES)
    model = ll.DelayedUplift("additive").fit(cohort)
    truth = responded(level + effect) - responded(level)
    lower, upper = model.effect_interval(frame, horizon=horizon)
    assert model.family_.name == "transformation"
    assert (
        np.sqrt(np.mean((model.effect(frame, horizon=horizon) - truth) ** 2)) < 0.35 * truth.std()
    )
    assert np.mean((lower < truth) & (truth < upper)) > 0.9
