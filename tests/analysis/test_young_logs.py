"""A log with dates but no times of day, in the first days of a test."""

import numpy as np
import pytest

import latelift as ll


@pytest.mark.parametrize("days", [0, 1, 2, 3, 5, 8, 13, 17])
def test_a_young_test_has_its_effect_at_every_age(days):
    study = ll.simulate.orders(4_000, entry=min(days + 1, 7), days=days, random_state=days)
    found = ll.analyze(study.cohort, learner="additive").ate(measure="amount")
    truth = study.true_averages([found["horizon"][0]])["effect"]
    assert np.all(np.abs(found["estimate"] - truth) < 3 * found["std_error"])


def test_monitoring_an_amount_starts_from_its_first_days():
    study = ll.simulate.orders(3_000, entry=10, days=14)
    looks = ll.monitor(study.cohort, measure="amount", horizon=3)
    assert looks["estimate"].notna().tolist() == [False] * 6 + [True] * 24
