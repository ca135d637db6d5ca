"""The report as a reader's browser shows it."""

from contextlib import contextmanager

import pytest

import latelift as ll
from latelift.report.html import render
from tests.metrics.shop import METRICS, shop

DESKTOP, PHONE, PRINTED = 1200, 360, 642  # the last is A4 within margins of 2 cm
SCRIPT, IMAGE = "<script>alert(1)</script>", "\"></svg><img src=x onerror='alert(2)'>{{ 7*7 }}"

# Each chart on show: its name, how many marks have a size, and any text that is cut off or tiny.
CHARTS = """[...document.querySelectorAll('svg')].filter(s => s.checkVisibility()).map(svg => {
    const box = element => element.getBoundingClientRect(), frame = box(svg);
    const outside = b => b.left < frame.left - 1 || b.right > frame.right + 1
        || b.top < frame.top - 1 || b.bottom > frame.bottom + 1;
    return {
        title: svg.querySelector('title').textContent,
        marks: [...svg.querySelectorAll('.marks')].map(
            panel => [...panel.children].filter(mark => box(mark).width > 4).length),
        unreadable: [...svg.querySelectorAll('text')]
            .filter(text => outside(box(text)) || box(text).height < 11).map(t => t.textContent),
    };
})"""


@contextmanager
def opened(browser, path, width):
    """The page with every fold open. It must stay silent, load nothing and fit the screen."""
    page, noise, requests = browser.new_page(viewport={"width": width, "height": 800}), [], []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda happening: noise.append(happening))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())
    page.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")
    yield page
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert noise == []
    assert requests == [path.as_uri()]
    page.close()


def drawn(page):
    charts = page.evaluate(CHARTS)
    assert len(charts) == page.locator("figure").count()
    for chart in charts:
        assert chart["title"] and min(chart["marks"]) > 0 and chart["unreadable"] == [], chart
    return charts


@pytest.mark.parametrize("width", [DESKTOP, PHONE])
def test_every_chart_draws(browser, found, tmp_path, width):
    path = tmp_path / "report.html"
    path.write_text(render(found), encoding="utf-8")
    with opened(browser, path, width) as page:
        assert len(drawn(page)) == 13
        for link in page.locator("a").all():
            assert page.locator(link.get_attribute("href")).count() == 1


@pytest.fixture(scope="module")
def guarded():
    """The demo's campaign, with a guardrail, and the same under a split that did not happen."""
    study = ll.simulate.campaign(12_000)
    metrics = {"unsubscribed": ll.Responded("unsubscribed_at", desirable=False)}

    def analysis(**roles):
        cohort = ll.Cohort.from_frame(study.frame, **study.roles, metrics=metrics, **roles)
        return ll.analyze(cohort, learner="additive", delay="weibull")

    with pytest.warns(ll.LateliftWarning):
        broken = analysis(propensity={"coupon": 0.3, "reminder": 0.3})
    return {"sound": analysis(), "broken": broken}


@pytest.mark.parametrize(
    ("action", "test", "options", "state"),
    [
        ("ship", "sound", {"horizon": 14, "guardrails": {"unsubscribed": 0.02}}, "within"),
        (
            "ship",
            "sound",
            {"horizon": 28, "share": 0.4, "guardrails": {"unsubscribed": 0.1}},
            "within",
        ),
        (
            "keep",
            "sound",
            {"horizon": 7, "minimum": 0.07, "guardrails": {"unsubscribed": 0.01}},
            "broken",
        ),
        ("wait", "sound", {"horizon": 14, "guardrails": {"unsubscribed": 0.004}}, "unsettled"),
        ("fix", "broken", {"guardrails": {"unsubscribed": 0.01}}, "not judged"),
    ],
)
def test_the_decision_fits_the_first_screen(
    browser, guarded, tmp_path, action, test, options, state
):
    decision = ll.decide(guarded[test], **options)
    assert decision.action == action
    path = tmp_path / "report.html"
    ll.write_report(guarded[test], path, decision=decision, replay=False)
    for width, height in [(1280, 720), (PHONE, 640)]:
        with opened(browser, path, width) as page:
            advice = page.locator("#advice")
            box = advice.bounding_box()
            assert box["y"] + box["height"] < height
            sentences = (decision.instruction, decision.reason, decision.promise)
            assert all(words in advice.inner_text() for words in (*sentences, state, "margin"))
            assert ("Coupon where" in advice.inner_text()) == ("share" in options)
            assert advice.locator("h2").inner_text() == decision.instruction


def test_print_cuts_nothing_off_and_unfolds_everything(browser, found, tmp_path):
    (path := tmp_path / "report.html").write_text(render(found), encoding="utf-8")
    with opened(browser, path, PRINTED) as page:
        page.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = false)")
        assert not page.locator("pre").is_visible()
        page.emulate_media(media="print")
        assert all(part.is_visible() for part in page.locator(".folded").all())
        for table in page.locator("table").all():
            assert table.bounding_box()["x"] + table.bounding_box()["width"] <= PRINTED


def test_names_stay_text(browser, trial, tmp_path):
    analysis, path = trial((IMAGE, SCRIPT), features=(f"{SCRIPT} x",)), tmp_path / "report.html"
    ll.write_report(
        analysis, path, title=f"</title>{SCRIPT}", by=f"{SCRIPT} x", policy={"cost": 0.3}
    )
    with opened(browser, path, DESKTOP) as page:
        drawn(page)
        assert page.locator("script, img").count() == 0
        assert page.title() == f"</title>{SCRIPT}"
        assert page.locator("article h2").inner_text() == SCRIPT
        assert IMAGE in page.locator("#horizon").inner_text()
        assert f"{SCRIPT} x" in page.locator(".rules").inner_text()
        assert f"{SCRIPT} x" in page.locator("#modifiers .wide text").all_text_contents()


def test_many_arms_with_long_names_fit_a_phone(browser, trial, tmp_path):
    arms = [f"{'a_very_long_name_for_an_arm_' * 3}{k}" for k in range(12)]
    path = tmp_path / "report.html"
    ll.write_report(trial(arms, n=1_800, features=()), path, replay=False)
    with opened(browser, path, PHONE) as page:
        drawn(page)
        assert arms[-1] in page.locator("article h2").all_inner_texts()
        assert page.locator("article").count() == 6
        assert page.locator("#sooner tbody tr").count() == 11
    assert path.stat().st_size < 1_000_000


@pytest.mark.parametrize("width", [DESKTOP, PHONE])
def test_the_scorecard_fits_and_its_names_stay_text(browser, tmp_path, width):
    metrics = {
        "revenue": ll.Total("total", label=SCRIPT, unit=IMAGE),
        "a_long_name_" * 8: METRICS["tickets"],
        "never": ll.Count(after=400),
    }
    cohort = shop(1_000).cohort(metrics, features=[], past=0)
    path = tmp_path / "report.html"
    ll.write_report(ll.analyze(cohort, learner="additive", delay="exponential"), path)
    with opened(browser, path, width) as page:
        drawn(page)
        assert page.locator("script, img").count() == 0
        said = page.locator("#scorecard").inner_text()
        assert all(words in said for words in (SCRIPT, IMAGE, "better", "worse", "no answer"))
