"""scikit-learn's searches, and a machine on which LightGBM does not load."""

import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV

import latelift as ll
from tests.metrics.shop import METRICS, shop

QUICK = {"learner": "additive", "delay": "exponential"}


def trial(n, seed=0, **roles):
    """The true effect is 2 where x is above 0, and nothing elsewhere."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"arm": rng.integers(0, 2, n), "x": rng.normal(size=n), "n": 2})
    frame["y"] = 2 * frame["arm"] * (frame["x"] > 0) + rng.normal(size=n)
    roles = {"treatment": "arm", "outcome": "y", "features": ["x"]} | roles
    return frame, ll.Cohort.from_frame(frame, **roles)


def test_scores_differ_as_the_true_squared_errors_do():
    frame, held_out = trial(6_000, seed=1)
    truth = 2 * (frame["x"] > 0)
    models = [ll.DelayedUplift("additive").fit(trial(2_000, features=f)[1]) for f in (["x"], [])]
    errors = [np.mean((model.effect(frame) - truth) ** 2) for model in models]
    gain = models[0].score(held_out) - models[1].score(held_out)
    assert gain == pytest.approx(errors[1] - errors[0], abs=0.15)
    assert gain > 0.5


def test_grid_search_splits_a_cohort_and_refits_the_best():
    study = ll.simulate.campaign(1_500)
    grid = {"delay": ["exponential", "weibull"]}
    search = GridSearchCV(ll.DelayedUplift(**QUICK), grid, cv=2, error_score="raise")
    search.fit(study.cohort)
    halves = (study.frame[:750], study.frame[750:])
    first, second = (ll.Cohort.from_frame(half, **study.roles) for half in halves)
    by_hand = ll.DelayedUplift(**QUICK).fit(second).score(first)
    assert search.cv_results_["split0_test_score"][0] == pytest.approx(by_hand, rel=0.01)
    assert search.best_estimator_.family_.name == search.best_params_["delay"]


def test_a_part_of_a_log_keeps_its_events():
    made = shop(600)
    cohort = made.cohort({name: METRICS[name] for name in ("revenue", "orders", "basket")})
    model = ll.DelayedUplift(**QUICK).fit(cohort[:300])
    whole, rest = cohort.summary, cohort[np.arange(600) >= 300].summary
    assert (whole["responses"] - rest["responses"]).equals(cohort[:300].summary["responses"])
    assert model.score(cohort[300:], measure="revenue") < -100  # in squared money
    assert model.score(cohort[300:], measure="orders") > -100
    with pytest.raises(ll.InputError, match="ratio of means"):
        model.score(cohort[300:], measure="basket")


def test_what_cannot_be_split_or_scored_is_refused():
    frame, cohort = trial(200)
    with pytest.raises(ll.InputError, match="Split its table"):
        trial(200, count="n")[1][:100]
    model = ll.DelayedUplift("additive").fit(cohort)
    with pytest.raises(ll.InputError, match="Give a Cohort"):
        model.score(frame)
    with pytest.raises(ll.InputError, match="same control"):
        model.score(trial(200, control=1)[1])


def test_without_openmp_the_cure_is_named(monkeypatch, tmp_path):
    failure = "dlopen(lib_lightgbm.dylib, 0x0006): Library not loaded: @rpath/libomp.dylib"
    (tmp_path / "lightgbm.py").write_text(f"raise OSError({failure!r})")
    monkeypatch.syspath_prepend(tmp_path)
    for name in ("lightgbm", "latelift.learners.boosting_library"):
        monkeypatch.delitem(sys.modules, name, raising=False)
    _, cohort = trial(3_000)
    for learner in ("boosted", "auto"):
        with pytest.raises(ll.InputError, match="brew install libomp"):
            ll.analyze(cohort, learner=learner)
    assert ll.analyze(cohort, learner="additive").ate()["estimate"].item() > 0
