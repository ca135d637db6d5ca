"""Arms can be told apart, each figure says what it is, and one thing has one number."""

import re
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import latelift as ll
from latelift.figures import limits, signed_amount
from latelift.findings import gather
from latelift.report import advice, looks, tables
from latelift.report.charts.rows import STRATA
from latelift.report.html import render
from latelift.report.lettering import text_width, wrapped_apart
from latelift.report.svg import NARROW, SYMBOLS
from latelift.report.vocabulary import Vocabulary, records
from tests.metrics.shop import METRICS, shop
from tests.report.reading import text

QUICK = {"learner": "additive", "delay": "exponential"}
NUMBERS = ["estimate", "lower", "upper"]
SVG = "{http://www.w3.org/2000/svg}"


def lettering(chart):
    """All that is written on it, run together."""
    root = ElementTree.fromstring(chart.svg(NARROW))
    return "".join(each.text for each in root.iter(f"{SVG}text")).replace(" ", "")


def test_long_names_are_written_whole(trial):
    arms = [f"2026_spring_reactivation_{kind}_with_free_shipping" for kind in ("no", "sms", "mail")]
    analysis = trial(arms)
    for chart in (ll.charts.response_curves, ll.charts.effects, ll.charts.effect_by_horizon):
        written = lettering(chart(analysis))
        assert all(arm in written for arm in arms)


@pytest.mark.parametrize("place", [0, 60, 200])
def test_longer_names_keep_the_part_that_differs(place):
    shared = "a_long_name_" * 17
    names = [shared[:place] + kind + shared[place:] for kind in ("coupon", "reminder")]
    coupon, reminder, control = wrapped_apart([*names, "control"], 140)
    assert "coupon" in "".join(coupon) and "reminder" in "".join(reminder)
    assert control == ["control"]
    assert all(text_width(line) <= 140.01 for line in coupon + reminder)


@pytest.mark.parametrize("name", ["response_curves", "fit"])
def test_curves_are_told_apart_without_colour(fitted, name):
    chart = getattr(ll.charts, name)(fitted)
    root = ElementTree.fromstring(chart.svg())
    keys = [key for key in chart.legend if key.text in fitted.cohort.arms.labels]
    assert len({SYMBOLS[key.symbol] for key in keys}) == 3
    for key in keys:
        for place in (".", ".//*[@class='marks']"):  # in the legend, and on the curve
            (drawn,) = root.findall(f"{place}/{SVG}path[@fill='{key.colour}']")[-1:]
            assert SYMBOLS[key.symbol] in drawn.get("d")


def test_the_kinds_of_people_differ_in_lightness():
    greys = [np.dot(list(bytes.fromhex(each[1:])), [0.3, 0.59, 0.11]) for each in STRATA.values()]
    assert np.diff(sorted(greys)).min() > 20


def test_the_last_look_is_the_effect_of_the_rest_of_the_page():
    cohort = ll.simulate.campaign(2_000, days=9).cohort
    findings = gather(ll.analyze(cohort, **QUICK), horizons=[3], sequential=4_000, replay=False)
    effects = findings.effects[findings.effects["horizon"] == 3]
    assert findings.looks[NUMBERS].tail(2).to_numpy() == pytest.approx(effects[NUMBERS].to_numpy())
    rates = records(findings.rates[np.isinf(findings.rates["horizon"])])
    for cells, rate in zip(tables.follow_up(findings), rates, strict=True):
        assert f"{100 * rate['lower']:.1f}%" in cells["eventual rate"]


@pytest.fixture(scope="module")
def slow_few():
    """Most responses are in, but not those of the fifth who gain, which come ten times as late."""
    rng = np.random.default_rng(0)
    n = 4_000
    frame = pd.DataFrame({"arm": np.arange(n) % 2, "slow": rng.random(n) < 0.2})
    chance = np.where(frame["slow"], 0.02 + 0.08 * frame["arm"], 0.7 - 0.1 * frame["arm"])
    delay = np.where(rng.random(n) < chance, rng.exponential(1 + 9 * frame["slow"]), np.inf)
    frame = frame.assign(time=np.minimum(delay, 15), event=delay <= 15)
    roles = {"treatment": "arm", "duration": "time", "event": "event", "features": ["slow"]}
    return ll.Cohort.from_frame(frame, **roles)


@pytest.mark.parametrize("repeats", [1, 2])
def test_the_qini_curve_ends_in_the_average_effect(slow_few, repeats):
    analysis = ll.analyze(slow_few, repeats=repeats, **QUICK)
    end = ll.evaluate(analysis).curves.iloc[-1]
    (effect,) = records(analysis.ate())
    found = end[["qini", "qini_lower", "qini_upper"]].tolist()
    assert found == pytest.approx([effect[name] for name in NUMBERS])
    assert end["verdict"] == effect["verdict"]


def test_a_ranking_that_is_too_early_is_told_by_the_supported_horizon(slow_few):
    analysis = ll.analyze(slow_few, **QUICK)
    assert analysis.verdict() != "too early"
    assert "too early" in ll.evaluate(analysis).calibration["verdict"].tolist()
    evaluation = gather(analysis, replay=False).evaluation
    assert set(evaluation.curves["horizon"]) == {analysis.supported_horizon}
    assert "within" in ll.charts.qini(analysis).title


def test_a_title_has_the_verdict_of_what_is_drawn(found):
    say = Vocabulary(found.about)
    curves = found.evaluation.curves
    assert say.dated(curves.assign(verdict="mature")) == " in the end (follow-up mature)"
    assert "follow-up maturing in some groups" in say.dated(curves.assign(verdict="maturing"))


def test_a_subgroups_size_says_whom_it_counts(found):
    (basic, *_) = tables.effects(found, found.groups["plan"])
    size = basic["people in all arms"]
    assert f"{size} in all arms" in text(render(found), "groups")


def test_a_lead_stands_with_its_own_interval(found):
    leads = {row["against"]: row for row in records(found.policy.comparison)}
    for cells, row in zip(tables.policies(found), records(found.policy.values), strict=True):
        assert "interval" not in cells
        if lead := leads.get(row["policy"]):
            interval = limits(lead, lambda value: signed_amount(1_000 * value))
            assert cells["the learned rule's lead over it"].endswith(f"({interval})")


@pytest.mark.parametrize("measure", ["orders", "revenue"])
def test_a_card_says_what_it_counts(measure):
    cohort = shop(600).cohort({measure: METRICS[measure]}, features=[], past=0)
    page = render(gather(ll.analyze(cohort, **QUICK), measure=measure, horizons=[14]))
    assert re.search(rf"<dt>Change in [\w ]*{measure} per person within 14 days</dt>", page)


def test_what_is_not_yet_known_has_no_point(fitted, found):
    assert {"too early"} == set(found.replay["verdict"])
    known = found.replay.assign(verdict=["too early", "too early", "mature", "mature"])
    chart = ll.charts.replay(fitted, table=known)
    for panel in chart.panels:
        assert [mark.y for mark in panel.marks if mark.shape == "dot"] == [1]
        assert [mark.y for mark in panel.marks if mark.shape == "dashed"] == [0]
    assert "notyetknown" in lettering(chart)

    daily = known.assign(action="wait")
    for panel in looks.chart(daily).panels:
        assert np.isnan(panel.marks[-1].y).tolist() == [True, False]
    assert all("not yet known" in line for line in looks.standings(daily[:2]))
    values = found.policy.values.assign(verdict="too early")
    gains = tables.policies(replace(found, policy=replace(found.policy, values=values)))
    assert [row["gain"] for row in gains[:2]] == ["not yet known", "0"]  # learned, and nobody
    early = replace(found, about=replace(found.about, verdict="too early"))
    assert all(row["gain"].startswith("anywhere from") for row in advice.candidates(early))
