"""What the report says."""

import re
from dataclasses import replace

import numpy as np
import pytest

import latelift as ll
from latelift.figures import points
from latelift.findings import gather
from latelift.report import advice
from latelift.report.html import render
from latelift.report.text import summary
from tests.report.reading import text


def page_of(analysis, **options):
    page = render(gather(analysis, **{"replay": False, **options}))
    beside_sql = re.sub(r"<pre>.*?</pre>", "", page, flags=re.S)  # which tests for the text 'nan'
    assert not re.search(r"\b(nan|inf|None|NaT)\b", beside_sql)
    return page


@pytest.fixture(scope="module")
def page(found):
    return render(found)


def test_sections_come_in_order(page):
    assert re.findall(r'<(?:header|section) id="(\w+)"', page) == [
        *("answer", "curves", "horizon", "sooner", "strata", "groups", "benefits", "modifiers"),
        *("policy", "replay", "diagnostics", "assumptions"),
    ]


def test_it_opens_with_the_answer_and_the_verdict(page, fitted):
    answer, coupon = text(page, "answer"), points(fitted.ate()["estimate"][0])
    assert f"In the end, more people respond with coupon ({coupon} points)" in answer
    assert "no evidence of a change with reminder" in answer
    assert "do so sooner with reminder" in answer
    assert "Coupon does best where days_since_order is over" in answer
    assert "Follow-up is mature" in answer


def test_the_truth_is_shown_only_where_it_is_known(page, found):
    assert points(found.truth["effect"][2]) in text(page, "horizon")
    assert "truth" not in text(render(replace(found, truth=None)))


def test_an_eventual_effect_comes_with_its_verdict(page):
    rows = [row for row in re.findall(r"<tr>.*?</tr>", page, re.S) if "in the end" in row]
    charts = [svg for svg in re.findall(r"<svg.*?</svg>", page) if "in the end" in svg]
    assert len(rows) > 10 and len(charts) > 10
    assert all(re.search("mature|maturing|too early", part) for part in (*rows, *charts))


def test_too_early_leads_with_the_supported_horizon(trial):
    analysis = trial(end=4, n=3_000)
    assert analysis.verdict() == "too early"
    page = page_of(analysis)
    assert re.search(r"Within [\d.]+ days, more people respond with offer", text(page, "answer"))
    assert "too early to tell the eventual effect" in text(page, "answer")
    assert "in the end" not in text(page, "benefits")
    assert re.search(r"Wait about \d+ days.*a horizon up to [\d.]+ days", text(page, "answer"))


def test_no_evidence_is_said(trial):
    page = page_of(trial(lift=0))
    assert "no evidence that offer changes how many people respond" in text(page, "answer")
    assert "no evidence that the effect differs between people" in text(page, "answer")
    assert "no evidence that any one feature" in text(page, "modifiers")
    assert "which may be chance" in text(page, "answer")
    assert "everyone: control" in text(page, "policy")


@pytest.mark.parametrize(("lift", "judged"), [(0.5, "harm"), (-0.28, "benefit")])
def test_words_follow_a_bad_response(trial, lift, judged):
    page = page_of(trial(lift=lift, desirable=False))
    assert re.search(rf"have the event with offer \S+ points\), which is a {judged}", text(page))
    assert "Events prevented" in text(page, "benefits")
    assert "respond" not in text(page)


def test_a_rule_is_advised_only_where_it_beats_a_simpler_one(trial):
    analysis = trial(n=3_000)
    free, costly = (gather(analysis, replay=False, policy={"cost": cost}) for cost in (0, 0.3))
    assert free.decision.instruction == "Give offer to everyone."
    assert (free.policy.advice.rules, free.policy.advice.sql) == (
        "everyone: offer",
        "CASE WHEN TRUE THEN 'offer' END",
    )
    assert re.fullmatch(
        r"Give offer to the [45]\d% whom the rule picks, and control to the rest.",
        costly.decision.instruction,
    )
    assert advice.whom(costly)[0].startswith("Offer where x is over")
    assert costly.decision.reason.startswith("The learned rule is worth")
    assert costly.policy.advice.sql == costly.policy.sql


def test_the_box_and_the_sql_hold_the_advised_rule(trial):
    analysis = trial(lift=0)
    policy = ll.learn_policy(analysis, depth=None)
    page = text(page_of(analysis, policy=policy), "policy")
    assert "Until then, outside the test everyone: control" in page
    assert "THEN 'control' END" in page
    assert policy.rules() not in page


def test_with_no_evidence_it_says_what_would_settle_it(trial):
    found = gather(trial(lift=0.04, features=()), replay=False)
    assert found.decision.action == "wait"
    needed = f"about {found.decision.wait.rows:,.0f} more people"
    assert needed in text(render(found), "answer")
    assert needed in summary(found).splitlines()[0]


def test_good_reads_as_good_where_the_event_is_bad(trial):
    page = page_of(trial(lift=-0.28, desirable=False, features=()))
    assert "Percentage points (lower is better)" in page
    assert re.search(r"Time gained without the event.*? days \+\d", text(page, "horizon"))
    assert "responses" not in text(page)


def test_nothing_eventual_looks_settled_when_it_is_too_early(trial):
    page = page_of(trial(end=4, n=3_000))
    assert "%" not in text(page, "strata")
    assert "in the end too early not yet known" in text(page, "horizon")


def test_many_arms_have_a_panel_each_and_the_advised_one_is_shown(trial):
    arms = [f"{'a long name ' * 4}{k} and a long ending {'to it ' * 6}".strip() for k in range(9)]
    analysis = trial(arms, n=4_500, lift=0.3, features=())
    found = gather(analysis, replay=False)
    hidden = found.effects.assign(p_value=np.where(found.effects["arm"] == arms[-1], 1.0, 0.0))
    page = render(replace(found, effects=hidden))
    assert f"<h2>{arms[-1]}</h2>" in page
    for width in (340, 840):
        for chart in (ll.charts.response_curves(analysis), ll.charts.effects(analysis)):
            names = re.findall(r">([^<]*(?:name|ending|…)[^<]*)</text>", chart.svg(width))
            assert len(set(names)) == len(names) >= 7


def test_no_code_or_control_character_shows(trial):
    page = page_of(trial(("control", "a\x1b[31m\u202eb")), by=["x"])
    assert not re.search("[\x00-\x08\x1b\u202e]", page)
    assert not re.search(r"np\.|\w\(\w+=", text(page_of(trial((0, 1)))))


@pytest.mark.parametrize("arms", [(False, True), (0, 1), (2.5, 0.0, 1000.5)])
def test_labels_that_are_not_text(trial, arms):
    page = page_of(trial(arms), policy={"horizon": 20})
    assert f"more people respond with arm = {arms[-1]} " in text(page, "answer")
    assert f"Give arm = {arms[-1]} to" in text(page, "policy")


def test_one_cluster_gives_no_intervals(trial):
    page = page_of(trial(cluster="site"), replay=True)
    assert "There are no intervals" in text(page, "answer")
    assert "no evidence" not in text(page, "answer")


def test_steps_that_do_not_apply_give_their_reason(trial):
    page = page_of(trial(features=()))
    assert "No features were given" in text(page, "benefits")
    assert "No features were given" in text(page, "modifiers")
    assert "Replay was turned off" in text(page, "replay")


def test_hundreds_of_features_stay_a_short_page(found):
    names = [f"x{k}" for k in range(200)]
    tables = {
        name: getattr(found, name).iloc[[-1] * len(names)].assign(feature=names)
        for name in ("modifiers", "balance")
    }
    page = render(
        replace(found, about=replace(found.about, features=names), profiles=None, **tables)
    )
    assert "the worst 12 of 200" in text(page, "diagnostics")
    assert "and 170 more" in text(page, "assumptions")
    assert len(page) < 300_000


def test_it_holds_no_row_and_does_not_grow_with_them(trial):
    small, large = (page_of(trial(n=n)) for n in (2_000, 10_000))
    assert "person-" not in large
    assert len(large) < 1.1 * len(small)


def test_write_report_takes_a_learned_policy(trial, tmp_path):
    analysis, path = trial(), tmp_path / "new" / "report.html"
    policy = ll.learn_policy(analysis, depth=None, share=0.2, discount=0.01)
    ll.write_report(analysis, path, horizons=np.array([5, 10]), policy=policy, replay=False)
    page = path.read_text(encoding="utf-8")
    assert policy.rules() in text(page, "policy")
    assert "At most 20% of people" in text(page, "policy")
    assert "within 5 days" in text(page, "horizon")


@pytest.mark.parametrize(
    "options",
    [{"horizons": -1}, {"by": "nowhere"}, {"level": 95}, {"policy": {"cost": -1}}, {"policy": 2}],
)
def test_a_refusal_leaves_the_earlier_report(fitted, tmp_path, options):
    path = tmp_path / "report.html"
    path.write_text("earlier")
    with pytest.raises(ll.InputError):
        ll.write_report(fitted, path, **options)
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("report.html", "earlier")]


def test_a_decision_already_made_is_shown_and_nothing_may_contradict_it(trial, tmp_path):
    analysis = trial()
    decision = ll.decide(analysis, horizon=10, minimum=0.5)
    page = page_of(analysis, decision=decision)
    assert f"Stay with control. {decision.reason}" in text(page, "answer")
    assert "within 10 days" in text(page, "horizon")
    path = tmp_path / "report.html"
    for option in ({"minimum": 0.1}, {"policy": {"cost": 1}}, {"sequential": True}):
        with pytest.raises(ll.InputError, match=f"has its own {next(iter(option))}"):
            ll.write_report(analysis, path, decision=decision, **option)
    with pytest.raises(ll.InputError, match="another cohort"):
        ll.write_report(trial(n=600), path, decision=decision)


def test_the_decision_is_about_the_longest_horizon(trial):
    analysis = trial(features=())
    for horizons, expected in [((), None), ((20, 5), 20), ((5, None), None)]:
        assert gather(analysis, horizons=horizons, replay=False).decision.horizon == expected


def test_the_terminal_says_for_whom(found):
    said = " ".join(summary(found).split())
    assert re.match(r"Give coupon to the \d+% whom the rule picks.*? - Coupon where", said)
    assert "does best where days_since_order" in said
    assert "costs 5 for coupon and 1 for reminder" in said
    assert found.policy.rules.split("\n")[0] in said
