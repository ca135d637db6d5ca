"""What is advised past follow-up, and what is too far to project."""

import pytest

import latelift as ll
from tests.long_run.shops import QUICK, analysed, cohort, truth

pytestmark = pytest.mark.filterwarnings("ignore::latelift.LateliftWarning")


@pytest.mark.parametrize("horizon", [365, None])
def test_a_wide_projection_does_not_hide_a_harm_that_was_seen(horizon):
    analysis = analysed(56, put_off=0.06)
    assert analysis.ate(horizon, measure="left")["lower"][0] < 0
    decision = ll.decide(analysis, horizon=horizon)
    seen = analysis.ate(56, measure="left").iloc[0]
    assert decision.instruction.startswith("Offer harms the rate of left.")
    assert "the rate of left within 56 days" in decision.reason
    assert decision.harms["left"].lower == pytest.approx(seen["lower"])
    assert not ll.decide(analysed(56), horizon=horizon).harms


def test_a_guardrail_that_is_broken_so_far_is_said_first():
    terms = {"horizon": 365, "guardrails": {"left": 0.02}}
    decision = ll.decide(analysed(56, put_off=0.06), **terms)
    assert decision.action == "wait"
    assert decision.instruction.startswith("So far, offer breaks the guardrail on the rate of left")
    assert "within 56 days by +" in decision.reason
    harmless = ll.decide(analysed(56), **terms)
    assert harmless.instruction == "Wait about 56 days."
    assert "projected from the first 56 days" in harmless.reason


def test_two_days_do_not_decide_a_year():
    analysis = analysed(2, n=20_000)
    assert ll.decide(analysis, horizon=2).action == "ship"
    decision = ll.decide(analysis, horizon=365)
    assert (decision.action, decision.wait.time) == ("wait", 23)
    assert "takes 24.33 days of follow-up" in decision.reason
    assert ll.decide(analysed(25), horizon=365).action == "ship"


def test_a_projection_promises_a_range_that_holds_for_any_winner():
    analysis = analysed(56, arms=("control", "offer", "rival"))
    decision = ll.decide(analysis, horizon=365)
    assert decision.action == "ship"
    assert decision.expected.lower == pytest.approx(decision.gain.lower)
    assert 0 < decision.expected.lower < truth(365) < decision.expected.upper
    assert decision.promise.startswith(f"Expect anything from +{decision.gain.lower:.3g} to")


def test_advice_that_rests_on_a_history_says_that_it_is_projected():
    analysis = ll.analyze(cohort(56), history=[cohort(200)], **QUICK)
    decision = ll.decide(analysis, horizon=180)
    assert decision.instruction.endswith("This is projected from the first 56 days.")
    assert "the course of the finished studies" in decision.reason
    assert ll.decide(analysis, horizon=50).projected_from is None


def test_a_total_is_not_projected_through_its_cap(tmp_path):
    metrics = {
        "revenue": ll.Total("total", cap_quantile=0.999),
        "capped": ll.Total("total", cap=200),
    }
    analysis = ll.analyze(cohort(56, metrics), **QUICK)
    assert (analysis.rates(70, measure="capped")["upper"] < 200).all()
    analysis.model.save(tmp_path / "model.latelift")
    saved = ll.load(tmp_path / "model.latelift").about("capped")
    for ask in (
        lambda: analysis.rates(365, measure="capped"),
        lambda: ll.decide(analysis, measure="capped", horizon=365),
        lambda: saved.effect(analysis.cohort, horizon=365),
    ):
        with pytest.raises(ll.InputError, match=r"'capped' cannot be projected past .* its cap"):
            ask()
    year = analysis.scorecard(365)
    assert year["estimate"].notna().tolist() == [True, False]
    assert year["control"][0] > analysis.cohort.metrics["revenue"].cap
    assert "Within follow-up, each person counts for at most" in year["note"][0]
    assert ll.decide(analysis, horizon=365).action == "ship"


def test_a_horizon_in_the_wrong_unit_is_refused():
    year_in_seconds = 365 * 86_400
    with pytest.raises(ll.InputError, match=r"too far to project. Horizons are in days"):
        analysed(56).ate(year_in_seconds, measure="revenue")
    with pytest.raises(ll.InputError, match="too far to project"):
        ll.decide(analysed(56), horizon=year_in_seconds)
