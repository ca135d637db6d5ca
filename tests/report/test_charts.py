from xml.etree import ElementTree

import numpy as np
import pytest

import latelift as ll
from latelift.report.svg import ACROSS, Chart, Mark, Panel, ticks

SVG = "{http://www.w3.org/2000/svg}"


@pytest.fixture(scope="module")
def small(trial):
    return trial(("control", "letter", "offer"))


def marks(chart):
    return ElementTree.fromstring(chart.svg()).findall(f".//*[@class='marks']/{SVG}path")


def corners(path):
    return np.array([point.split() for point in path.get("d")[1:].split("L")], float)


@pytest.mark.parametrize(
    "name", sorted(set(ll.charts.__all__) - {"Chart", "incidences", "monitor"})
)
def test_each_chart_displays_and_saves(small, name, tmp_path):
    chart = getattr(ll.charts, name)(small, *["x"] * (name == "forest"))
    chart.save(path := tmp_path / "chart.svg")
    assert chart._repr_svg_() == chart._repr_html_() == path.read_text(encoding="utf-8")
    assert ElementTree.parse(path).findtext(f"{SVG}title") == chart.title
    assert marks(chart)


def test_curves_turn_dashed_at_the_supported_horizon(small):
    (panel,) = ll.charts.response_curves(small).panels
    seen, ahead = ([m for m in panel.marks if m.shape == shape] for shape in ("line", "dashed"))
    rates = 100 * small.rates(small.supported_horizon)["estimate"]
    for solid, dashed, rate in zip(seen, ahead, rates, strict=True):
        assert solid.x[-1] == dashed.x[0] == pytest.approx(small.supported_horizon)
        assert solid.y[-1] == dashed.y[0] == pytest.approx(rate, abs=0.01)
        assert solid.colour == dashed.colour


def test_an_arm_keeps_its_colour(small):
    colours = {key.text: key.colour for key in ll.charts.response_curves(small).legend}
    (panel,) = ll.charts.effect_by_horizon(small, arms=["offer"]).panels
    assert panel.marks[-1].colour == colours["offer"] != colours["letter"]


def test_scores_are_not_drawn_as_predicted_effects(small):
    own, given = ll.charts.ranked_groups(small), ll.charts.ranked_groups(small, scores="x")
    assert "ring" in [mark.shape for mark in own.panels[0].marks]
    assert "ring" not in [mark.shape for mark in given.panels[0].marks]


def test_refusals(small, tmp_path):
    with pytest.raises(ll.InputError, match="result of analyze"):
        ll.charts.strata(small.cohort)
    with pytest.raises(ll.InputError, match="treated arms"):
        ll.charts.fit(small, arms=["control"])
    with pytest.raises(ll.InputError, match=r"\.svg"):
        ll.charts.strata(small).save(tmp_path / "chart.png")


def test_points_land_in_proportion_and_unknown_ones_are_left_out():
    line = Mark("line", [0, 1, np.nan, 4], [0, 3, 1, 6])
    drawn = [line, Mark("line", ACROSS, 3), Mark("line", [np.nan, np.nan], 0)]
    points, rule = map(corners, marks(Chart("", [Panel("", "", "", drawn)])))
    assert (points[1] - points[0]) / (points[2] - points[0]) == pytest.approx([0.25, 0.5], abs=0.01)
    assert points[2, 1] < points[0, 1]
    assert rule[0, 0] == points[0, 0] and points[2, 0] < rule[1, 0] < 840


@pytest.mark.parametrize(
    ("ends", "expected"),
    [
        ((0, 53), [0, 20, 40]),
        ((-0.013, 0.02), [-0.01, 0, 0.01, 0.02]),
        ((-4e6, 0), [-4e6, -3e6, -2e6, -1e6, 0]),
    ],
)
def test_ticks_are_round(ends, expected):
    assert ticks(np.array(ends), 5) == pytest.approx(expected)


def test_a_control_character_does_not_break_the_file():
    chart = Chart("a\x00b", [Panel("", "", "", [Mark("dot", 1, 0)], [["<b>\x1b"]])])
    assert "<b>\\x1b" in ElementTree.fromstring(chart.svg()).itertext()
