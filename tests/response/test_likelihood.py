import numpy as np
import pytest
from scipy import integrate, stats

import latelift as ll
from latelift.cohort.clock import INSTANT, Observed
from latelift.response.likelihood import log_likelihood, log_likelihood_gradient, pending

DELAYS = np.random.default_rng(0).exponential(size=200)
KERNEL = ll.Kernel().adapted(DELAYS)
TRANSFORMATION = ll.Transformation().adapted(DELAYS)
SIMPLE = [ll.Exponential(), ll.Weibull(), ll.LogNormal(), ll.LogLogistic()]
FAMILIES = [*SIMPLE, TRANSFORMATION, KERNEL, ll.Mixture()]
each_family = pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.name)


def mixed_rows(family, n=60):
    """Silent rows, exact responses, responses within a step, and responses in the first step."""
    rng = np.random.default_rng(1)
    upper = rng.uniform(0.3, 3, n)
    lower = np.choose(np.arange(n) % 3, [upper, upper - 0.25, np.full(n, INSTANT)])
    return rng.normal(0, 0.4, (2 + family.n_shapes, n)), Observed(lower, upper, rng.random(n) < 0.6)


@each_family
def test_derivatives_match_finite_differences(family):
    parameters, seen = mixed_rows(family)
    value, gradient = log_likelihood_gradient(family, parameters, seen)
    np.testing.assert_allclose(value, log_likelihood(family, parameters, seen), atol=1e-10)
    for k, step in enumerate(1e-6 * np.eye(len(parameters))[:, :, None]):
        up, down = (log_likelihood(family, parameters + s, seen) for s in (step, -step))
        np.testing.assert_allclose(gradient[k], (up - down) / 2e-6, atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize(
    ("family", "shape", "value"),
    [
        (ll.Weibull(), 0, 7.0),
        (ll.LogNormal(), 0, 7.0),
        (ll.LogLogistic(), 0, -7.0),
        (TRANSFORMATION, 0, 7.0),
        (TRANSFORMATION, 1, -6.0),
        (ll.Mixture(), 1, -6.0),
        (ll.Mixture(), 1, 3.5),
        (ll.Mixture(), 2, -7.0),
    ],
)
def test_a_shape_past_its_limit_has_no_slope(family, shape, value):
    parameters, seen = mixed_rows(family)
    parameters[2 + shape] = value
    found, gradient = log_likelihood_gradient(family, parameters, seen)
    parameters[2 + shape] *= 1.1
    np.testing.assert_array_equal(log_likelihood_gradient(family, parameters, seen)[0], found)
    np.testing.assert_array_equal(gradient[2 + shape], 0)


@each_family
def test_density_survival_and_means_agree(family):
    theta = np.full((1 + family.n_shapes, 1), -0.5)

    def at(function):
        return lambda t: float(np.exp(function(np.array([t]), theta))[0])

    survival = at(family.log_sf)
    assert integrate.quad(at(family.log_pdf), 0, 1.5)[0] == pytest.approx(
        1 - survival(1.5), abs=1e-6
    )
    assert family.restricted_mean(2.0, theta)[0] == pytest.approx(
        integrate.quad(survival, 0, 2)[0], rel=1e-4
    )
    assert family.mean(theta)[0] == pytest.approx(integrate.quad(survival, 0, np.inf)[0], rel=1e-3)
    assert survival(1e6) < 1e-6


@pytest.mark.parametrize(
    ("family", "reference"),
    [
        (ll.Weibull(), stats.weibull_min(2, scale=np.e)),
        (ll.LogNormal(), stats.lognorm(0.5, scale=np.e)),
        (ll.LogLogistic(), stats.fisk(2, scale=np.e)),
    ],
)
def test_families_match_scipy(family, reference):
    t, theta = np.array([0.1, 1.0, 6.0]), np.array([[1.0], [np.log(0.5)]])
    np.testing.assert_allclose(family.log_sf(t, theta), reference.logsf(t))
    np.testing.assert_allclose(family.log_pdf(t, theta), reference.logpdf(t))


def test_pending_is_bayes_rule():
    seen = Observed(np.array([2.0, 2.0]), np.array([2.0, 2.0]), np.array([False, True]))
    waiting = 0.5 * np.exp(-2)
    np.testing.assert_allclose(
        pending(ll.Exponential(), np.zeros((2, 2)), seen), [waiting / (0.5 + waiting), 1]
    )


@pytest.mark.parametrize("r", [0.01, 0.3, 1.0, 4.0])
def test_a_transformation_with_a_straight_baseline_is_burrs_distribution(r):
    location, spread = 0.3, 0.2
    theta = np.array([[location, np.log(spread), np.log(2 * r), 0, 0, 0, 0, 0]]).T
    burr = stats.burr12(1 / spread, 1 / r, scale=np.exp(location) * r**-spread)
    times = np.array([0.01, 0.5, 1.0, 2.0])
    np.testing.assert_allclose(np.exp(TRANSFORMATION.log_sf(times, theta)), burr.sf(times))
    np.testing.assert_allclose(np.exp(TRANSFORMATION.log_pdf(times, theta)), burr.pdf(times))
    assert TRANSFORMATION.mean(theta)[0] == pytest.approx(burr.mean(), rel=2e-3)


def test_a_transformation_with_a_heavy_tail_has_no_mean():
    theta = np.array([[0, 0, np.log(2), 0, 0, 0, 0, 0]]).T
    assert TRANSFORMATION.mean(theta)[0] == np.inf


def test_tied_delays_share_their_knots():
    family = ll.Transformation().adapted(np.ones(50))
    assert family.knots == (1.0,)
    parameters, seen = mixed_rows(family)
    value, _ = log_likelihood_gradient(family, parameters, seen)
    np.testing.assert_allclose(value, log_likelihood(family, parameters, seen))


def test_knots_may_be_an_array():
    assert ll.Transformation(knots=np.array([0.5, 2])) == ll.Transformation(knots=(0.5, 2))


@pytest.mark.parametrize(
    "settings",
    [
        {"n_knots": 0},
        {"n_knots": 2.5},
        {"knots": (0, 1)},
        {"knots": (2, 1)},
        {"knots": (1, np.inf)},
    ],
)
def test_impossible_knots_are_refused(settings):
    with pytest.raises(ll.InputError, match="knots"):
        ll.Transformation(**settings)
