"""What cannot be answered is refused, with the way out."""

import importlib.util

import pytest

import latelift as ll

FRAME = ll.simulate.lin_mean(300, n_features=5).frame.assign(
    key=range(300), three=lambda f: f.key % 3, store=lambda f: f.key % 6, one=1.0
)


def cohort(frame=FRAME, **changes):
    roles = {"treatment": "arm", "outcome": "outcome", "features": ["x*"]}
    return ll.Cohort.from_frame(frame, **roles | changes)


@pytest.mark.parametrize("method", ["mmd", "naive", "si-em"])
@pytest.mark.parametrize(
    ("roles", "named"),
    [
        ({"treatment": "three", "control": 0}, "more than two arms"),
        ({"cluster": "store"}, "clusters"),
        ({"weight": "key"}, "weights"),
        ({"outcome": None, "duration": "key", "event": "one"}, "come late"),
    ],
)
def test_the_papers_methods_name_the_one_that_can(method, roles, named):
    with pytest.raises(ll.InputError, match=f"'{method}' cannot take .*{named}.*'dr'"):
        ll.find_modifiers(cohort(**roles), method=method)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "lasso"}, "'si-em'"),
        ({"fdr": 5}, "between 0 and 1"),
        ({"random_state": -1}, "whole number"),
        ({"scale": "ratio"}, "'odds'"),
        ({"scale": "odds"}, "0 and 1"),
        ({"horizon": 7}, "no horizon"),
        ({"sampler": "vae"}, "'mmd'"),
        ({"method": "mmd", "sampler": "gan"}, "'linear'"),
        ({"method": "si-em", "conditional": False}, "'dr'"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ll.InputError, match=message):
        ll.find_modifiers(cohort(), **options)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (lambda: FRAME, "Cohort.from_frame"),
        (lambda: cohort(features=[]), "needs features"),
        (lambda: cohort(outcome="one"), "every row"),
        (lambda: cohort(FRAME.head(12)), "10 in every arm"),
        (lambda: cohort(FRAME[FRAME.arm == 1]), "two arms"),
        (lambda: cohort(treatment=None, dose="key"), "discrete arms"),
    ],
)
def test_cohorts_with_nothing_to_test(source, message):
    with pytest.raises(ll.InputError, match=message):
        ll.find_modifiers(source())


def test_the_vae_names_its_extra(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(ll.InputError, match="neural"):
        ll.find_modifiers(cohort(), method="mmd", sampler="vae")


def test_too_little_data_is_said():
    with pytest.warns(ll.LateliftWarning, match="6 clusters"):
        assert not ll.find_modifiers(cohort(cluster="store"))["selected"].any()
    wide = ll.simulate.lin_var(60, n_features=80).cohort
    with pytest.warns(ll.LateliftWarning, match="conditional=False"):
        assert not ll.find_modifiers(wide)["selected"].any()
