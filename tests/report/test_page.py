"""What the report says."""

import html
import re
from dataclasses import replace

import numpy as np
import pytest

import latelift as ll
from latelift.findings import gather
from latelift.report import words
from latelift.report.html import render
from latelift.report.numbers import points
from latelift.report.text import summary


def text(page, section=None):
    if section:
        page = re.search(rf'id="{section}">(.*?)</(section|header)>', page, re.S)[1]
    prose = html.unescape(re.sub(r"<style>.*</style>|<[^>]*>", " ", page, flags=re.S))
    return " ".join(prose.split())


def page_of(analysis, **options):
    page = render(gather(analysis, **{"replay": False, **options}))
    assert not re.search(r"\b(nan|inf|None|NaT)\b", page)
    return page


@pytest.fixture(scope="module")
def page(found):
    return render(found)


def test_sections_come_in_order(page):
    assert re.findall(r'<(?:header|section) id="(\w+)"', page) == [
        *("answer", "curves", "horizon", "sooner", "strata", "benefits", "modifiers"),
        *("policy", "replay", "diagnostics", "assumptions"),
    ]


def test_it_opens_with_the_answer_and_the_verdict(page, fitted):
    answer, coupon = text(page, "answer"), points(fitted.ate()["estimate"][0])
    assert f"In the end, more people respond with coupon ({coupon} points)" in answer
    assert "no evidence of a change with reminder" in answer
    assert "do so sooner with reminder" in answer
    assert "differs with days_since_order" in answer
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
    assert "in the end" not in text(page, "benefits") + text(page, "policy")


def test_no_evidence_is_said(trial):
    page = page_of(trial(lift=0))
    assert "no evidence that offer changes how many people respond" in text(page, "answer")
    assert "no evidence that the effect differs between people" in text(page, "answer")
    assert "no evidence that any one feature" in text(page, "modifiers")
    assert "no evidence that any rule beats treating nobody" in text(page, "policy")


@pytest.mark.parametrize(("lift", "judged"), [(0.5, "harm"), (-0.28, "benefit")])
def test_words_follow_a_bad_response(trial, lift, judged):
    page = page_of(trial(lift=lift, desirable=False))
    assert re.search(rf"have the event with offer \S+ points\), which is a {judged}", text(page))
    assert "Events prevented" in text(page, "benefits")
    assert "respond" not in text(page)


def test_a_rule_is_advised_only_where_it_beats_a_simpler_one(trial):
    analysis = trial(n=3_000)
    free, costly = (gather(analysis, replay=False, policy={"cost": cost}) for cost in (0, 0.3))
    assert words.decision(free)[0] == "The evidence supports a simple rule: offer for all."
    assert words.decision(costly)[0] == "The evidence supports the learned rule."
    assert words.decision(costly)[-1].startswith("It beats offer for all by")


@pytest.mark.parametrize("arms", [(False, True), (0, 1), (2.5, 0.0, 1000.5)])
def test_labels_that_are_not_text(trial, arms):
    page = page_of(trial(arms))
    assert f"more people respond with arm {arms[-1]} " in text(page, "answer")
    assert f"arm {arms[-1]} for all" in text(page, "policy")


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
    page = render(replace(found, about=found.about | {"features": names}, profiles=None, **tables))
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
    [{"horizons": 1e6}, {"by": "nowhere"}, {"level": 95}, {"policy": {"cost": -1}}, {"policy": 2}],
)
def test_a_refusal_leaves_the_earlier_report(fitted, tmp_path, options):
    path = tmp_path / "report.html"
    path.write_text("earlier")
    with pytest.raises(ll.InputError):
        ll.write_report(fitted, path, **options)
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("report.html", "earlier")]


def test_the_terminal_says_for_whom(found):
    said = " ".join(summary(found).split())
    assert "differs with days_since_order" in said
    assert "costs 5 for coupon and 1 for reminder" in said
    assert found.policy.rules.split("\n")[0] in said
