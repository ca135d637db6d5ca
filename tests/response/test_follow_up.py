import numpy as np
import pytest

from latelift.response import follow_up
from latelift.response.cohort_tables import knots_of, plain_tables


def tail_of(cohort_of, rate, delays, watched, seed=0):
    rng = np.random.default_rng(seed)
    delay = np.where(rng.random(len(delays)) < rate, delays, np.inf)
    cohort = cohort_of(np.zeros(len(delay)), np.minimum(delay, watched), delay <= watched)
    (table,) = plain_tables(cohort, knots_of(cohort))
    return follow_up.assess([table], [table.supported()])[0].tail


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


def test_a_steady_trickle_after_a_rush_may_go_on_until_all_have_responded(cohort_of):
    rng = np.random.default_rng(4)
    delays = np.where(
        rng.random(8_000) < 0.5, rng.uniform(0, 1, 8_000), rng.exponential(100, 8_000)
    )
    tail = tail_of(cohort_of, 1.0, delays, 4.0)
    assert (tail.verdict, tail.unbounded) == ("too early", True)
