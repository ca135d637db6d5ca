import numpy as np
import pandas as pd
import pytest

import latelift as ll
from benchmarks.policy import baseline, flat, two_arms

NUMBERS = ["estimate", "std_error", "lower", "upper", "p_value"]


def effects(analysis, horizon=None):
    return np.diff(analysis.scores(horizon))[:, 0]


@pytest.fixture(scope="module")
def small():
    return two_arms(1_500, 0, baseline, lambda X: 0.3 * (X["x2"] > 0).to_numpy(), confounded=True)


@pytest.fixture(scope="module")
def fitted(analyze, small):
    return analyze(small)


def test_finds_whom_the_coupon_wins(analysis):
    found = ll.evaluate(analysis)
    areas = found.summary.set_index(["arm", "metric"])
    assert (areas.loc["coupon", "lower"] > 0).all()
    assert (areas.loc["reminder", "lower"] < 0).all()
    assert set(areas["verdict"]) == {"mature"}
    assert found.heterogeneity.set_index("arm").loc["coupon", "p_value"] < 1e-4
    groups = found.calibration.query("arm == 'coupon'")
    assert groups["predicted"].is_monotonic_decreasing
    assert (abs(groups["predicted"] - groups["estimate"]) < 3 * groups["std_error"]).all()
    assert found.comparison is None
    assert "coupon" in found._repr_html_()


def test_areas_and_curves_match_a_plain_sort(fitted, small):
    scores = small.frame["x2"].to_numpy()
    found = ll.evaluate(fitted, scores=scores, horizon=20)
    ordered = effects(fitted, 20)[np.argsort(-scores)]
    n, counts = len(ordered), np.arange(1, len(ordered) + 1)
    toc = np.cumsum(ordered) / counts - ordered.mean()
    qini, area = found.summary.to_dict("records")
    assert qini["estimate"] == pytest.approx(np.mean(toc * counts / n))
    assert area["estimate"] == pytest.approx(toc.mean(), abs=1e-3)
    terms = (0.5 - (counts - 0.5) / n) * (ordered - ordered.mean())
    # The estimator adds a little variance for weights that the sample happens to lack.
    assert 1 <= qini["std_error"] / (terms.std() / np.sqrt(n)) < 1.03
    tops = np.round(found.curves["share"] * n).astype(int) - 1
    np.testing.assert_allclose(found.curves["toc"], toc[tops], atol=1e-9)
    np.testing.assert_allclose(found.curves["qini"], np.cumsum(ordered)[tops] / n, atol=1e-9)
    assert "verdict" not in found.summary


def test_the_true_ranking_covers_its_true_area_and_beats_noise(analysis, campaign):
    truth = campaign.truth.effect(campaign.X, arm="coupon")
    noise = np.random.default_rng(0).random(len(truth))
    found = ll.evaluate(analysis, scores=truth, arm="coupon", against=noise)
    area = np.mean((pd.Series(truth).rank(pct=True) - 0.5) * (truth - truth.mean()))
    qini = found.summary.iloc[0]
    assert abs(qini["estimate"] - area) < 3 * qini["std_error"]
    assert (found.comparison["lower"] > 0).all()
    assert not ll.evaluate(analysis, scores=truth, against=2 * truth).comparison["estimate"].any()


def test_a_constant_gains_nothing(fitted):
    found = ll.evaluate(fitted, scores=np.full(1_500, 0.3))
    assert not found.summary["estimate"].any()
    assert found.heterogeneity["p_value"].tolist() == [1.0]
    average = fitted.ate()
    np.testing.assert_allclose(found.curves["toc"], 0, atol=1e-12)
    np.testing.assert_allclose(found.curves["qini"], found.curves["share"] * average["estimate"][0])
    np.testing.assert_allclose(found.calibration["estimate"], average["estimate"])
    np.testing.assert_allclose(found.calibration[NUMBERS], average[NUMBERS], atol=1e-9)


def test_ties_are_one_block_whatever_the_row_order(analyze, small):
    frame = small.frame.assign(key=range(1_500), tied=(small.frame["x2"] > 1.3) * 1.0)
    first, second = (
        analyze(small, table, id="key", keep=["tied"])
        for table in (frame, frame.sort_values("event"))
    )
    for scores in ("tied", frame["tied"], None):
        one, other = (ll.evaluate(each, scores=scores) for each in (first, second))
        for name in ("summary", "curves", "calibration", "heterogeneity"):
            pd.testing.assert_frame_equal(getattr(one, name), getattr(other, name), atol=1e-6)
    tied = ll.evaluate(first, scores="tied")
    assert len(tied.calibration) == 2
    assert np.diff(tied.curves["qini"][2:], 2) == pytest.approx(0, abs=1e-12)


def test_folds_alone_are_no_ranking(analyze, small):
    found = ll.evaluate(analyze(small, features=[]))
    np.testing.assert_allclose(found.summary["estimate"], 0, atol=1e-12)
    assert found.heterogeneity["p_value"].tolist() == [1.0]


def test_equal_effects_are_seldom_called_different(analyze):
    studies = (two_arms(600, seed, flat, lambda X: 0.1, confounded=True) for seed in range(8))
    found = [ll.evaluate(analyze(study, features=["x1", "x3"])) for study in studies]
    assert sum(each.heterogeneity["p_value"][0] < 0.05 for each in found) <= 2


def test_a_bad_response_turns_benefit_round(analyze, fitted, small):
    bad = analyze(small, desirable=False)
    turned, plain = (ll.evaluate(each, scores="x2") for each in (bad, fitted))
    np.testing.assert_allclose(turned.summary["estimate"], -plain.summary["estimate"])
    own = ll.evaluate(bad)
    assert (own.summary["estimate"] > 0).all()
    assert own.calibration["predicted"].is_monotonic_increasing


def test_copies_in_a_cluster_add_no_certainty(analyze, small):
    copies = pd.concat([small.frame.assign(person=range(1_500))] * 3, ignore_index=True)
    roles = {"features": ["x2"], "propensity": {0: 0.5, 1: 0.5}}
    errors = [
        ll.evaluate(each, scores="x2", horizon=20).summary["std_error"]
        for each in (analyze(small, copies, cluster="person", **roles), analyze(small, **roles))
    ]
    np.testing.assert_allclose(*errors, rtol=0.1)


def test_an_interaction_that_no_feature_shows_is_found():
    study = two_arms(6_000, 0, flat, lambda X: 0.3 * np.sign(X["x1"] * X["x2"]).to_numpy(), False)
    cohort = ll.Cohort.from_frame(study.frame, **study.roles | {"features": ["x1", "x2"]})
    analysis = ll.analyze(cohort, delay="weibull", n_jobs=1)
    assert ll.evaluate(analysis).heterogeneity["p_value"][0] < 1e-4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scores": np.ones(7)}, "1,500 rows"),
        ({"scores": np.r_[np.nan, np.ones(1_499)]}, "missing or infinite for 1 rows"),
        ({"against": "elsewhere"}, "Name the column in keep"),
        ({"scores": pd.Series(1.0, range(5, 1_505))}, "index"),
        ({"arm": 0}, "control"),
        ({"arm": "promo"}, "no arm"),
        ({"horizon": -5}, "0 or more"),
        ({"level": 95}, "level"),
    ],
)
def test_refusals(fitted, options, message):
    with pytest.raises(ll.InputError, match=message):
        ll.evaluate(fitted, **options)


def test_a_cohort_is_not_an_analysis(fitted):
    with pytest.raises(ll.InputError, match="analyze"):
        ll.evaluate(fitted.cohort)


def test_a_fold_is_ranked_by_a_model_that_its_outcomes_did_not_tune():
    """An effect along x0 is planted in fold 0 alone, whose own model must not learn of it."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(2_000, 9)), columns=[*(f"x{j}" for j in range(8)), "y"])
    frame = frame.assign(arm=rng.integers(0, 2, 2_000), id=np.arange(2_000))

    def predicted(frame):
        cohort = ll.Cohort.from_frame(frame, treatment="arm", outcome="y", features="x*", id="id")
        source = ll.analyze(cohort, learner="additive").source
        first = np.concatenate(cohort.parts.gather(source.folds)) == 0
        tables = (each.at(None) for each in (source, source.retuned()))
        return first, [
            np.diff(t.map(lambda c: c.predicted).gather(np.copy)[0])[first] for t in tables
        ]

    first, before = predicted(frame)
    planted = frame["y"] + first * (frame["arm"] - 0.5) * frame["x0"] * 3
    same, after = predicted(frame.assign(y=planted))
    shared, retuned = np.std(np.subtract(after, before), axis=(1, 2))
    assert (same == first).all()
    assert retuned < shared / 3
