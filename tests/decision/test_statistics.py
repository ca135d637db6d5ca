"""Limits for all arms, the winner's estimate and the prior, against references and the truth."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import norm, t

from latelift.decision.multiplicity import critical_value, loadings
from latelift.decision.prior import fit_prior
from latelift.decision.winner import hybrid

HYBRID = json.loads((Path(__file__).parents[1] / "references" / "hybrid.json").read_text())


@pytest.mark.parametrize(("arms", "tabled"), [(1, 1.645), (2, 1.916), (5, 2.234), (9, 2.417)])
def test_equal_arms_have_dunnetts_one_sided_values(arms, tabled):
    covariance = 1 + np.eye(arms)
    assert critical_value(loadings(covariance), 0.05) == pytest.approx(tabled, abs=0.002)


def test_unequal_arms_pass_their_limit_as_often_as_stated():
    covariance = 4 + np.diag([0.2, 1.0, 1.0, 30.0])
    errors = np.random.default_rng(0).multivariate_normal(np.zeros(4), covariance, 400_000)
    largest = (errors / np.sqrt(np.diag(covariance))).max(axis=1)
    limit = critical_value(loadings(covariance), 0.025)
    assert np.mean(largest > limit) == pytest.approx(0.025, abs=0.001)


@pytest.mark.parametrize("case", HYBRID)
def test_the_winners_estimate_is_that_of_multiple_inference(case):
    estimates = np.array(case["estimates"])
    covariance = 1 + np.diag(case["own"])
    error = np.sqrt(np.diag(covariance))[estimates.argmax()]
    found = estimates.max() + error * hybrid(estimates, covariance, 0.95)
    np.testing.assert_allclose(found, case["limits"], atol=0.06 * error)  # it simulates its reach


def test_a_runaway_winner_and_a_tie():
    covariance = 1 + np.eye(3)
    far = hybrid(np.array([40.0, 0, 0]), covariance, 0.95)
    np.testing.assert_allclose(far, [-far[2], 0, far[2]], atol=1e-6)
    assert norm.isf(0.025) < far[2] < norm.isf(0.0225)  # a tenth of the error goes to the reach
    lower, estimate, upper = hybrid(np.zeros(3), covariance, 0.95)
    assert -3.3 < lower <= estimate < upper <= 3.3


@pytest.mark.parametrize(("degrees", "scale"), [(1.5, 0.01), (30, 0.05), (4, 0.0001)])
def test_a_prior_keeps_the_promise_of_tests_that_won(degrees, scale):
    rng = np.random.default_rng(0)
    truth = scale * t.rvs(degrees, size=12_000, random_state=rng)
    error = rng.uniform(0.02, 0.06, len(truth))
    seen = rng.normal(truth, error)
    prior = fit_prior(seen[:2_000], error[:2_000])
    won = 2_000 + np.flatnonzero(seen[2_000:] > 1.96 * error[2_000:])[:300]
    promised = np.array([prior.given(seen[k], error[k]).mean for k in won])
    raw_excess = np.mean(seen[won] - truth[won])
    assert abs(np.mean(promised - truth[won])) < 0.2 * raw_excess


def test_a_short_library_says_little():
    posterior = fit_prior(np.array([0.02, -0.03, 0.05, 0.0, -0.01]), np.full(5, 0.03)).given(
        0.3, 0.03
    )
    assert posterior.quantile(0.025) < 0.3 < posterior.quantile(0.975)
