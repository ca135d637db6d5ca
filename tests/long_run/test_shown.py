"""A projection in the report, the terminal, the charts and the replay."""

import json
import re
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import latelift as ll
from latelift.cli import app
from tests.long_run.shops import LAUNCH, QUICK, analysed, cohort, exports, truth

LIMITS = ["estimate", "lower", "upper"]

pytestmark = pytest.mark.filterwarnings("ignore::latelift.LateliftWarning")


@pytest.fixture(scope="module")
def shown(tmp_path_factory):
    """What one command says of a year, from eight weeks."""
    folder = tmp_path_factory.mktemp("year")
    people, orders = exports(56)
    people.to_csv(folder / "people.csv", index=False)
    orders.to_csv(folder / "orders.csv", index=False)
    options = (
        "--id id --treatment arm --start sent --time day --amount total --features member "
        "--cutoff 2026-02-26 --learner additive --delay weibull --horizon 365"
    )
    files = [folder / "people.csv", "--events", folder / "orders.csv", "--out", folder / "out"]
    result = CliRunner().invoke(app, ["analyze", *map(str, files), *options.split()])
    assert result.exit_code == 0, result.output
    page = (folder / "out" / "report.html").read_text()
    return SimpleNamespace(
        terminal=" ".join(result.stdout.split()),
        page=" ".join(re.sub(r"<[^>]+>", " ", page).split()),
        results=json.loads((folder / "out" / "results.json").read_text()),
    )


def shapes(chart):
    """The first panel's marks, by their shape."""
    found = {}
    for mark in chart.panels[0].marks:
        found.setdefault(mark.shape, []).append(mark)
    return found


def test_the_results_have_what_was_seen_beside_the_projection(shown):
    seen, year = shown.results["effects"]
    assert (seen["horizon"], seen["verdict"]) == (pytest.approx(56), None)
    assert (year["horizon"], year["verdict"]) == (365, "projected")
    assert seen["lower"] < truth(56) < seen["upper"]
    assert year["lower"] < truth(365) < year["upper"]
    decision = shown.results["decision"]
    assert (decision["action"], decision["horizon"]) == ("ship", 365)
    assert decision["projected_from"] == seen["horizon"]
    (scored,) = [row for row in shown.results["scorecard"] if row["measure"] == "amount"]
    for other in (scored, shown.results["curve"][-1], decision["expected"]):
        assert [other[name] for name in LIMITS] == pytest.approx([year[name] for name in LIMITS])


@pytest.mark.parametrize("where", ["terminal", "page"])
def test_the_reader_is_told_first_that_it_is_projected(shown, where):
    text = getattr(shown, where)
    year = shown.results["effects"][-1]
    first = text.index("Give offer to everyone. This is projected from the first 56 days.")
    assert first < text.index("Scorecard")
    assert "Follow-up reaches 56 days, so the figures for 365 days are projected, not seen" in text
    assert f"+{year['lower']:.3g} to +{year['upper']:.3g}" in text
    assert "to follow their trend or to die out, with no new wave" in text


def test_the_reports_ranking_and_replay_keep_to_what_was_seen(shown):
    for table in ("modifiers", "replay"):
        assert {round(row["horizon"]) for row in shown.results[table]} == {56}
    assert "are not projected to 365 days" in shown.terminal


def test_modifiers_keep_to_the_supported_horizon():
    analysis = ll.analyze(cohort(56, features=["member"]), **QUICK).about("revenue")
    with pytest.warns(ll.LateliftWarning, match="modifiers are not projected"):
        asked = ll.find_modifiers(analysis, horizon=365)
    seen = ll.find_modifiers(analysis, horizon=analysis.supported_horizon)
    pd.testing.assert_frame_equal(asked, seen)


def test_a_grid_leads_up_to_its_end():
    analysis = analysed(56)
    seen = analysis.grid()
    year = analysis.grid(until=365)
    assert year[: len(seen)].tolist() == seen.tolist()
    assert year[-1] == 365
    assert (np.diff(year) > 0).all()
    assert (year > 56).sum() > 4
    assert analysis.grid(until=30).tolist() == [*seen[seen < 30], 30]


def test_response_curves_are_the_rates():
    analysis = analysed(56)
    curves = analysis.response_curves(until=365)
    assert (curves["extrapolated"] == (curves["verdict"] == "projected")).all()
    for horizon in (analysis.grid()[5], 365):
        drawn = curves.loc[curves["horizon"] == horizon, LIMITS]
        np.testing.assert_allclose(drawn, analysis.rates(horizon)[LIMITS])


@pytest.mark.parametrize(
    ("draw", "measure"),
    [(ll.charts.effect_by_horizon, "revenue"), (ll.charts.response_curves, "response")],
)
def test_curves_are_dashed_from_where_the_data_end(draw, measure):
    marks = shapes(draw(analysed(56), horizon=365, measure=measure))
    for solid, dashed in zip(marks["line"], marks["dashed"], strict=True):
        assert solid.x[-1] == dashed.x[0] == pytest.approx(56)
        assert solid.y[-1] == dashed.y[0]
        assert dashed.x[-1] == 365
    assert "dashed" not in shapes(draw(analysed(56), horizon=50, measure=measure))


def test_a_projected_effect_is_drawn_unlike_one_that_was_seen():
    year = shapes(ll.charts.effects(analysed(56), horizon=365, measure="revenue"))
    seen = shapes(ll.charts.effects(analysed(56), horizon=50, measure="revenue"))
    assert {"dashed", "diamond"} <= set(year) - set(seen)


def test_the_replay_scores_projections_by_what_was_seen_later():
    cutoffs = [LAUNCH + pd.Timedelta(days=days) for days in (0.25, 25, 56)]
    said = ll.replay(analysed(56), measure="revenue", horizon=50, cutoffs=cutoffs, **QUICK)
    later = analysed(56).ate(50, measure="revenue")["estimate"][0]
    assert said["verdict"].fillna("seen").tolist() == ["projected", "projected", "seen"]
    assert said["later"].tolist() == pytest.approx([later] * 3)
    assert said["covered"].all()
    assert said["lower"][0] < 0
    assert said["known"].tolist() == [False, True, True]


def test_the_replay_does_not_score_one_projection_by_another():
    cutoffs = [LAUNCH + pd.Timedelta(days=25)]
    with pytest.warns(ll.LateliftWarning, match="does not reach horizon 365"):
        said = ll.replay(analysed(56), measure="revenue", horizon=365, cutoffs=cutoffs, **QUICK)
    assert said["estimate"].notna().all()
    assert said[["later", "covered", "known"]].isna().all(axis=None)
