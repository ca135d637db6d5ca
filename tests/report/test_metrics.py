"""Every metric as a report's main measure, in its scorecard, and in each chart."""

import json
import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import latelift as ll
from latelift.figures import points, signed_amount
from latelift.findings import gather
from latelift.report import scorecard
from latelift.report.as_json import dumps
from latelift.report.html import render
from latelift.report.text import summary
from tests.metrics.shop import LAUNCH, METRICS, PAID, Shop, shop
from tests.report.reading import text

QUICK = {"learner": "additive", "delay": "exponential"}
HOSTILE = "<b>[red]{{ 7*7 }}\x1b[31m"
NAMED = {
    "orders": METRICS["orders"],
    "revenue": ll.Total("total", where=PAID, unit="EUR"),
    "never": ll.Count(after=400),
    HOSTILE: ll.Mean("tickets", label=f"<i>{HOSTILE}", unit="<u>"),
} | {
    name: METRICS[name]
    for name in ("capped", "basket", "stayed", "unsubscribed", "tickets", "margin", "heavy")
}


@pytest.fixture(scope="module")
def exports():
    """The offer's harm is plain: everyone who gets it files one more ticket."""
    made = shop(2_000, entry=6, days=26)
    made.people["tickets"] += made.people["arm"] == "offer"
    return made


@pytest.fixture(scope="module")
def log(exports):
    return ll.analyze(exports.cohort(NAMED), **QUICK)


@pytest.fixture(scope="module")
def people(exports):
    """A cohort that has nothing but metrics."""
    metrics = {name: METRICS[name] for name in ("unsubscribed", "tickets")}
    roles = {"treatment": "arm", "features": ["age"], "start": "sent_at", "cutoff": exports.cutoff}
    return ll.analyze(ll.Cohort.from_frame(exports.people, metrics=metrics, **roles), **QUICK)


@pytest.fixture(scope="module")
def rivals():
    """The offer makes a fifth more people leave."""
    rng = np.random.default_rng(0)
    offer = np.arange(1_200) % 2 == 1
    start = LAUNCH + pd.to_timedelta(rng.integers(0, 6, len(offer)), "D")
    ended = pd.Series(start + pd.to_timedelta(rng.geometric(0.25, len(offer)), "D"))
    fate = rng.random(len(offer))
    frame = pd.DataFrame(
        {
            "arm": np.where(offer, "offer", "control"),
            "start": start,
            "bought": ended.where(fate > 0.6),
            "left": ended.where(fate < 0.1 + 0.2 * offer),
        }
    )
    roles = {"treatment": "arm", "start": "start", "response": "bought", "competing": "left"}
    return ll.analyze(ll.Cohort.from_frame(frame, cutoff="2026-02-01", **roles), **QUICK)


@pytest.fixture(scope="module")
def scored(log):
    return gather(log, horizons=[20])


@dataclass
class Case:
    cohort: str
    measure: str
    moves: str
    axis: str
    decision: str
    unit: str = ""
    timed: bool = True


BENEFIT = "says 'ship'"
HARM = "says 'keep'"
EVENT = "how many have the event|more have the event"
POINTS = "Percentage points of {} (lower is better)"
CASES = [
    Case("log", "orders", "the number of orders per person", "The number of orders per person", ""),
    Case(
        "log",
        "revenue",
        "revenue per person is higher",
        "Revenue per person (EUR)",
        BENEFIT,
        " EUR",
    ),
    Case(
        "log",
        "basket",
        r"\(revenue over orders\) is higher",
        "Basket (revenue over orders)",
        BENEFIT,
    ),
    Case("log", "margin", "margin per person is higher", "Margin per person", BENEFIT),
    Case(
        "log", "stayed", "many respond|more respond", "Percentage points of stayed", "", " points"
    ),
    Case("log", "unsubscribed", EVENT, POINTS.format("unsubscribed"), "", " points"),
    Case(
        "log",
        "tickets",
        "mean tickets is higher, which is a harm",
        "Mean tickets (lower is better)",
        HARM,
        timed=False,
    ),
    Case(
        "log",
        "heavy",
        "rate of heavy is higher, which is a harm",
        POINTS.format("heavy"),
        HARM,
        " points",
        timed=False,
    ),
    Case("people", "unsubscribed", EVENT, POINTS.format("unsubscribed"), "", " points"),
    Case(
        "people",
        "tickets",
        "mean tickets is higher, which is a harm",
        "Mean tickets (lower is better)",
        HARM,
        timed=False,
    ),
    Case(
        "rivals",
        "competing",
        "more have the event in the end, which is a harm",
        POINTS.format("the competing event"),
        HARM,
        " points",
    ),
]


def shown_three_ways(findings):
    """The page, the terminal's text on one line, and the JSON. None shows a stray value."""
    page = render(findings)
    said = " ".join(summary(findings).split())
    assert not re.search(r"\b(nan|inf|None|NaT)\b", page + said)
    return page, said, json.loads(dumps(findings), parse_constant=pytest.fail)


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.cohort}-{case.measure}")
def test_the_whole_report_on_each_metric(request, case):
    analysis = request.getfixturevalue(case.cohort)
    options = {"measure": case.measure, "sequential": 2_000}
    findings = gather(analysis, horizons=[20], replay=False, **options)
    page, said, results = shown_three_ways(findings)
    own = analysis.ate(20 if case.timed else None, **options).iloc[0]
    effect = (points if case.unit == " points" else signed_amount)(own["estimate"])

    assert results["about"]["measure"] == case.measure
    assert results["effects"][0]["estimate"] == pytest.approx(own["estimate"])
    (row,) = [row for row in results["scorecard"] if row["measure"] == case.measure]
    assert (row["lower"], row["upper"]) == pytest.approx((own["lower"], own["upper"]))
    assert effect + case.unit in text(page, "answer")
    assert effect + case.unit in said
    assert re.search(case.moves, said)
    assert re.search(case.moves, text(page, "answer"))
    assert case.axis in text(page, "looks")
    assert re.search(rf"the effect( within 20 days)? is \S+{case.unit} \(", text(page, "looks"))
    assert case.decision in text(page, "looks")
    assert f"says {findings.decision.action!r}" in text(page, "looks")
    if not analysis.about(case.measure).metric.desirable:  # the offer raises each of these
        assert BENEFIT not in said
        assert findings.decision.action in ("keep", "wait")


def test_responses_so_far_are_the_main_metrics(exports, log):
    count = (exports.people["unsubscribed_at"] <= exports.cutoff).sum()
    page, said, _ = shown_three_ways(gather(log, measure="unsubscribed", replay=False))
    assert f"{count} events so far (unsubscribed)" in text(page, "answer")
    assert f"{count} events so far (unsubscribed)" in said


def test_a_mean_as_seen_is_the_main_metrics(exports):
    roles = {"treatment": "arm", "outcome": "age", "metrics": {"tickets": METRICS["tickets"]}}
    analysis = ll.analyze(ll.Cohort.from_frame(exports.people, **roles), learner="additive")
    by_hand = exports.people.groupby("arm")["tickets"].mean()
    assert gather(analysis).counts["mean"].tolist() == pytest.approx(by_hand.tolist())


def test_a_ratios_gain_is_not_counted_per_thousand_people(log):
    findings = gather(log, measure="basket", horizons=[20], policy={"depth": 0})
    effect = signed_amount(log.ate(20, measure="basket")["estimate"][0]).removeprefix("+")
    assert f"offer for all 100% +{effect} (" in text(render(findings), "policy")
    assert "per 1,000" not in render(findings)


def test_a_total_says_its_cap_and_why_it_has_no_looks(log):
    page, said, _ = shown_three_ways(gather(log, measure="capped", sequential=True))
    assert "metric 'capped' has no end" in text(page, "looks")
    assert said.count("Each person counts for at most 150.") == 2  # once in the scorecard


def test_the_main_measure_is_money_unless_another_is_chosen(log, scored):
    assert scored.about.measure == "revenue"
    assert "taken to be metric 'revenue'" in scored.decision.reason
    assert gather(log.about("tickets")).about.measure == "tickets"
    policy = ll.learn_policy(log, measure="tickets")
    assert gather(log, policy=policy).about.measure == "tickets"
    with pytest.raises(ll.InputError, match="policy is for metric 'tickets'"):
        gather(log, policy=policy, measure="revenue")
    with pytest.raises(ll.InputError, match="policy is for metric 'tickets'"):
        ll.charts.policy_values(log, policy=policy, measure="revenue")


def test_the_scorecard_is_the_librarys_in_each_metrics_unit(log, scored):
    table = log.scorecard(20)
    pd.testing.assert_frame_equal(scored.scorecard, table)
    revenue = table.set_index("measure").loc["revenue"]
    page, said, _ = shown_three_ways(scored)
    expected = f"{revenue['control']:.3g} EUR offer {revenue['estimate']:+.3g} EUR"
    assert expected in said
    assert expected in text(page, "scorecard")
    findings = {entry.name: entry.lines[0].finding for entry in scorecard.entries(scored)}
    assert (findings["revenue"], findings["tickets"]) == ("better", "worse")
    assert "✗ worse" in text(page, "scorecard")


def test_a_metric_that_cannot_answer_gives_its_reason(scored):
    page, said, _ = shown_three_ways(scored)
    assert "no answer Metric 'never' is 0 for all 2,000 people" in text(page, "scorecard")
    assert "never: Metric 'never' is 0 for all 2,000 people" in said


def test_metrics_names_stay_text(log):
    page, said, _ = shown_three_ways(gather(log, measure=HOSTILE))
    assert not re.search("<[iu]>|<b>\\[|\x1b", page)
    assert "<i><b>[red]{{ 7*7 }}\\x1b[31m" in text(page, "scorecard")
    assert "<i><b>[red]{{ 7*7 }}\\x1b[31m" in said
    assert "\x1b" not in said


def test_one_metric_has_no_scorecard(trial):
    page, said, results = shown_three_ways(gather(trial(features=()), replay=False))
    assert results["scorecard"] is None
    assert "Scorecard" not in page + said


# Charts

OF_RESPONSES = {"response_curves", "more_and_sooner", "strata", "fit"}
OVER_TIME = {"effect_by_horizon", "replay"}
AXES = {"revenue": "EUR", "basket": "revenue over orders", "stayed": "stayed", "tickets": "tickets"}


@pytest.mark.parametrize("measure", AXES)
@pytest.mark.parametrize("name", sorted(set(ll.charts.__all__) - {"Chart", "monitor", "balance"}))
def test_each_chart_names_its_metric_or_refuses_it(log, name, measure):
    options = {
        "forest": {"variables": "member"},
        "profiles": {"features": ["member"]},
        "replay": {"horizon": 3},
    }.get(name, {})
    refused = (
        name == "incidences"
        or (name in OF_RESPONSES and measure != "stayed")
        or (name in OVER_TIME and measure == "tickets")
    )
    draw = getattr(ll.charts, name)
    if refused:
        with pytest.raises(ll.InputError, match=f"needs .* metric '{measure}'"):
            draw(log, measure=measure, **options)
        return
    chart = draw(log, measure=measure, **options)
    panel = chart.panels[0]
    assert AXES[measure].lower() in (panel.x_title + panel.y_title).lower()
    assert not re.search(r"\bnan\b", chart.svg())


@pytest.mark.parametrize(("measure", "scale"), [("revenue", 1), ("heavy", 100)])
def test_an_effect_is_drawn_in_its_metrics_unit(log, measure, scale):
    (panel,) = ll.charts.effects(log, measure=measure).panels
    (dot,) = [mark for mark in panel.marks if mark.shape == "dot"]
    assert dot.x == pytest.approx(scale * log.ate(measure=measure)["estimate"][0])


def test_charts_that_are_the_same_for_any_metric_check_its_name(log):
    assert ll.charts.balance(log, measure="basket").svg() == ll.charts.balance(log).svg()
    looks = ll.monitor(log, measure="tickets", every=10)
    assert ll.charts.monitor(looks, measure="tickets").panels[0].y_title == "Mean tickets"
    with pytest.raises(ll.InputError, match="not 'basket'"):
        ll.charts.monitor(looks, measure="basket")
    with pytest.raises(ll.InputError, match="not 'nothing'"):
        ll.charts.balance(log, measure="nothing")


# Logs with next to nothing in them


def one_order():
    whole = shop(600)
    return Shop(whole.people, whole.lines[whole.lines["at"] > "2026-02-01"].head(1), whole.cutoff)


def no_money():
    whole = shop(600)
    return Shop(whole.people, whole.lines.assign(total=0.0), whole.cutoff)


def one_day():
    return shop(600, entry=1, days=1)


def certain(results, path=""):
    """Where an interval has no width. Treating nobody gains exactly 0 over treating nobody."""
    if isinstance(results, list):
        return [found for item in results for found in certain(item, path)]
    if not isinstance(results, dict):
        return []
    found = [place for key, item in results.items() for place in certain(item, f"{path}.{key}")]
    for prefix in ("", "band_", "lift_"):
        lower = results.get(f"{prefix}lower")
        if lower is not None and lower == results[f"{prefix}upper"]:
            found.append((path, results))
    return [(place, row) for place, row in found if not place.startswith(".policy")]


@pytest.mark.parametrize(
    ("make", "measure", "named"),
    [
        (one_order, "response", "1 response so far"),
        (one_order, "count", "has 0 responses"),
        (one_order, "amount", "has 0 responses"),
        (no_money, None, "Metric 'amount' is 0 for all 600 people"),
        (no_money, "count", "Metric 'amount' is 0 for all 600 people"),
        (one_day, "response", "too early for eventual effects: those within 1 day are firm"),
        (one_day, "count", "Follow-up reaches 1 day"),
        (one_day, "amount", "Follow-up reaches 1 day"),
    ],
)
def test_a_thin_log_is_named_and_nothing_is_certain(make, measure, named):
    findings = gather(ll.analyze(make().cohort(None), **QUICK), measure=measure, by=["member"])
    page, said, results = shown_three_ways(findings)
    assert named in said
    assert named in text(page)
    assert certain(results) == []
    assert not re.search(r"(?<![\d.,+-])([+-]?[\d.]+) to \1(?![\d,]|\.\d)", said)


def test_amounts_of_zero_are_refused_as_the_measure_and_passed_over_as_the_first(tmp_path):
    metrics = {name: METRICS[name] for name in ("revenue", "basket", "orders")}
    analysis = ll.analyze(no_money().cohort(metrics), **QUICK)
    with pytest.raises(ll.InputError, match="Metric 'revenue' is 0 for all 600 people"):
        ll.write_report(analysis, tmp_path / "report.html", measure="revenue")
    page, said, _ = shown_three_ways(gather(analysis))
    passed_over = "metric 'revenue' has no answer, so the goal is taken to be 'orders'."
    assert passed_over in text(page, "answer")
    assert passed_over in said


def test_a_ratio_with_nothing_to_divide_by_does_not_sink_the_report():
    metrics = {name: METRICS[name] for name in ("basket", "revenue", "orders", "tickets")}
    page, _, results = shown_three_ways(gather(ll.analyze(one_order().cohort(metrics), **QUICK)))
    assert results["about"]["measure"] == "revenue"
    assert "too little of 'orders' here to divide by" in text(page, "scorecard")
