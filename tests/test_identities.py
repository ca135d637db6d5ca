"""Changes to a table that must change no answer."""

import numpy as np
import pandas as pd
import pytest

import latelift as ll
from benchmarks.designs import Design

TOLERANCE = 1e-4


@pytest.fixture(scope="module", params=[0.0, 0.125], ids=["exact times", "steps"])
def study(request):
    design = Design(
        n=2_500, base=lambda X: X["x1"] * X["x2"], weighted=True, resolution=request.param
    )
    drawn = design.draw(3)
    frame = drawn.frame.assign(
        key=np.arange(design.n), arm=drawn.frame["arm"].map({0: "a", 1: "b"})
    )
    return frame, {**drawn.roles, "id": "key", "control": "a"}


def answers(frame, roles, unit=1.0, **options):
    analysis = ll.analyze(ll.Cohort.from_frame(frame, **roles), **options)
    people = frame.sort_values("key").iloc[:50]
    limits = ["estimate", "lower", "upper"]
    return np.concatenate(
        [
            analysis.ate([unit, None])[limits].to_numpy().ravel(),
            analysis.delay_ate()[limits].to_numpy().ravel() / unit,
            *analysis.model.effect_interval(people),
            analysis.model.delay_effect(people) / unit,
        ]
    )


@pytest.fixture(scope="module")
def expected(study):
    return answers(*study)


def test_order_index_names_and_the_scale_of_weights(study, expected):
    frame, roles = study
    changed = frame.sample(frac=1, random_state=0).iloc[:, ::-1]
    changed = changed.assign(
        weight=changed["weight"] * 1e4, arm=changed["arm"].map({"a": "z", "b": "y"})
    )
    changed.index = pd.Index(["same"] * len(frame))
    turned = {**roles, "control": "z", "features": roles["features"][::-1]}
    np.testing.assert_allclose(answers(changed, turned), expected, atol=TOLERANCE)


def test_the_unit_of_time(study, expected):
    frame, roles = study
    seconds = frame.assign(duration=frame["duration"] * 86_400)
    np.testing.assert_allclose(answers(seconds, roles, unit=86_400), expected, atol=TOLERANCE)


def test_threads_change_nothing():
    study = Design(n=70_000, base=lambda X: X["x1"] * X["x2"]).draw(0)
    frame, options = study.frame.assign(key=study.frame.index), {"delay": "weibull"}
    options["learner"] = ["additive", ll.Boosted(max_rounds=8)]
    one, two = (answers(frame, study.roles, n_jobs=n_jobs, **options) for n_jobs in (1, 2))
    np.testing.assert_array_equal(one, two)


def test_without_an_id_row_order_moves_estimates_by_a_fraction_of_their_error(study):
    frame, roles = study
    first, second = (
        ll.analyze(ll.Cohort.from_frame(table, **{**roles, "id": None})).ate([1, None])
        for table in (frame, frame.iloc[::-1])
    )
    assert ((first["estimate"] - second["estimate"]).abs() < 0.5 * first["std_error"]).all()
