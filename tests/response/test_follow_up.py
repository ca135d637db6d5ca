import numpy as np
import pytest
from scipy import optimize

import latelift as ll
from latelift.response import follow_up
from latelift.response.cohort_tables import knots_of, plain_tables
from latelift.response.profile import Cells, best_fit, profile


def tail_of(cohort_of, rate, delays, watched, seed=0):
    rng = np.random.default_rng(seed)
    delay = np.where(rng.random(len(delays)) < rate, delays, np.inf)
    cohort = cohort_of(np.zeros(len(delay)), np.minimum(delay, watched), delay <= watched)
    (table,) = plain_tables(cohort, knots_of(cohort))
    return follow_up.assess([table], [table.supported()])[0]


@pytest.mark.parametrize(
    ("watched", "verdict"), [(0.5, "too early"), (1.45, "maturing"), (4, "mature")]
)
def test_the_verdict_improves_with_follow_up(cohort_of, watched, verdict):
    tail = tail_of(cohort_of, 0.4, np.random.default_rng(1).weibull(1.3, 30_000), watched)
    assert tail.verdict == verdict
    assert tail.seen - 0.01 < 0.4 < tail.seen + tail.high + 0.01


def test_without_a_plateau_it_is_never_mature(cohort_of):
    rng = np.random.default_rng(2)
    for seed in range(10):
        tail = tail_of(cohort_of, 1.0, rng.gamma(1.5, 1, 800), rng.uniform(0, 2, 800), seed)
        assert tail.verdict != "mature"


def test_a_second_hump_that_is_under_way_is_not_missed(cohort_of):
    rng = np.random.default_rng(3)
    delays = np.where(
        rng.random(8_000) < 0.5, rng.exponential(0.2, 8_000), rng.normal(3, 0.5, 8_000)
    )
    tail = tail_of(cohort_of, 0.5, np.abs(delays), 2.7)
    assert tail.verdict != "mature"
    assert tail.seen + tail.high > 0.5


def test_a_slow_trickle_after_a_rush_is_mature_and_says_so(cohort_of):
    rng = np.random.default_rng(4)
    delays = np.where(
        rng.random(8_000) < 0.5, rng.uniform(0, 1, 8_000), rng.exponential(100, 8_000)
    )
    tail = tail_of(cohort_of, 1.0, delays, 4.0)
    assert (tail.verdict, tail.trickle) == ("mature", True)
    assert "trickle" in follow_up.doubts(["a"], [tail])[0].message


def test_the_profile_matches_a_general_optimiser():
    family, edges = ll.Weibull(), np.linspace(1e-12, 2, 13)
    silent = 1000 * (0.6 + 0.4 * np.exp(-(edges**1.2)))
    cells = Cells(edges, np.round(-np.diff(silent)), np.round(silent[:-1]), 2.0)
    later, value = profile(family, cells, best_fit(family, cells))

    def constrained(q):
        def loss(theta):
            log_sf = family.log_sf(edges, theta[:, None])
            quiet = 1 - q + q * np.exp(log_sf - log_sf[-1])
            return -cells.log_likelihood(1 - quiet[1:] / quiet[:-1])

        return -optimize.minimize(loss, np.zeros(2), method="Nelder-Mead").fun

    near = np.flatnonzero(value > value.max() - 4)[::4]
    np.testing.assert_allclose(value[near], [constrained(q) for q in later[near]], atol=0.03)
