"""The effect across a feature's values."""

import numpy as np
import pytest

import latelift as ll
from benchmarks.modifiers import designs


@pytest.fixture(scope="module")
def cohort():
    rng = np.random.default_rng(0)
    x = designs.normals(rng, 6000, width=2).assign(plan=rng.choice(["basic", "plus"], 6000))
    arm = designs.assigned(rng, 0.5 * x.x2)
    noise = np.where((arm == 1) & (x.plan == "plus"), 3, 1) * rng.normal(size=6000)
    gap = rng.random(6000) < 0.1
    outcome = x.x2 + arm * (1 + 2 * x.x1.mask(gap, 1)) + noise
    return designs.plain(x.assign(x1=x.x1.mask(gap)), arm, outcome)


def test_the_selected_features_are_profiled_around_the_truth(cohort):
    table = ll.modifier_profiles(cohort, level=0.999)
    assert set(table["feature"]) == {"x1", "plan"}
    mean = table.query("feature == 'x1' and kind == 'mean'")
    assert mean["rows"].sum() == len(cohort)
    assert mean["value"].isna().tolist() == [False] * 4 + [True]
    assert (1 + 2 * mean["value"].fillna(1)).between(mean["lower"], mean["upper"]).all()
    spread = table.query("feature == 'plan' and kind == 'spread'").set_index("group")
    np.testing.assert_allclose(spread.loc[["basic", "plus"], "estimate"], [0, np.log(3)], atol=0.1)
    assert (spread["upper"] - spread["lower"]).max() < 0.3


def test_no_features_give_the_same_columns(cohort):
    empty, one = (ll.modifier_profiles(cohort, features=names) for names in ([], "x2"))
    assert empty.empty
    assert list(empty.columns) == list(one.columns)
    assert set(one["feature"]) == {"x2"}


def test_an_unknown_feature_is_refused(cohort):
    with pytest.raises(ll.InputError, match=r"'age' is not among.*'plan'"):
        ll.modifier_profiles(cohort, features=["age"])
