"""Findings as plain text for a terminal."""

from collections.abc import Iterator

import pandas as pd

from latelift.figures import Style, counted, printable, span
from latelift.findings import Findings
from latelift.report import advice, differences, looks, maturity, scorecard, tables, words
from latelift.report.terminal import paragraph, table
from latelift.report.vocabulary import POPULATIONS, Vocabulary


def summary(findings: Findings) -> str:
    say = Vocabulary(findings.about)
    sections = [_opening(findings)]
    if findings.decision.action == "fix":
        sections.append(f"{advice.WITHHELD}\n{table(advice.sizes(findings))}")
    else:
        sections += _findings(findings, say)
    if findings.doubts:
        sections.append(_warnings(findings, say))
    return "\n\n".join(sections)


def replay(said: pd.DataFrame) -> str:
    """Of the table of `latelift.replay`."""
    style = Style(said.attrs["is_rate"], said.attrs["unit"])
    unit = "percentage points" if style.is_rate else style.unit
    title = f"Replay: effects{f' in {unit}' if unit else ''}, from what was known then"
    scored = [maturity.hindsight(said), *maturity.known_since(said, style)]
    prose = "\n".join(map(paragraph, [*scored, maturity.NOT_FOR_STOPPING]))
    return f"{printable(title)}\n{table(tables.replay(said, style))}\n\n{prose}"


def _opening(findings: Findings) -> str:
    decision = findings.decision
    lines = [paragraph(decision.instruction)]
    lines += [paragraph(line, "  - ") for line in advice.whom(findings, None)]
    lines += [paragraph(text) for text in (decision.reason, decision.promise) if text]
    for guard in advice.guards(findings):
        lines.append(paragraph(f"Guardrail on {guard.label}: {guard.state}; {guard.figures}."))
    lines += [paragraph(sentence) for sentence in advice.caution(findings)]
    return "\n".join(lines)


def _findings(findings: Findings, say: Vocabulary) -> list[str]:
    sections = [] if findings.scorecard is None else [_scorecard(findings, say)]
    sections += [paragraph(prose) for prose in _prose(findings, say)]
    sections += [f"{printable(title)}\n{table(rows)}" for title, rows in _tables(findings, say)]
    return [*sections, _whom_to_treat(findings, say)]


def _scorecard(findings: Findings, say: Vocabulary) -> str:
    title = f"Scorecard, against {say.control}, with {say.interval}s"
    if findings.about.sequential:
        title += " that hold however often one looks"
    notes = [paragraph(note, "  - ") for note in scorecard.notes(findings)]
    scope = paragraph(f"All that follows is about {findings.about.label} alone.")
    return "\n".join([paragraph(title), table(scorecard.table(findings)), *notes, scope])


def _prose(findings: Findings, say: Vocabulary) -> Iterator[str]:
    yield _study(findings, say)
    yield from words.landmark(findings)
    for sentences in maturity.projection(findings):
        yield f"{sentences} {maturity.tried(findings)}"
    for arm in findings.about.treated_arms:
        yield " ".join(words.answer(findings, arm))
    if findings.remark:
        yield findings.remark
    yield from words.rivals(findings)
    yield from words.paid_back(findings)
    unprojected = maturity.unprojected(findings, findings.modifiers)
    yield " ".join(
        [differences.who_gains(findings), *unprojected, *differences.unconfirmed(findings)]
    )
    if findings.about.timing:
        yield maturity.verdict(findings)
    yield from maturity.reach(findings)
    yield from maturity.borrowed(findings)
    if findings.looks is not None:
        yield " ".join([looks.course(findings.looks), *looks.standings(findings.looks, say.style)])
    if "looks" in findings.left_out:
        yield f"There are no daily looks: {findings.left_out['looks']}"


def _study(findings: Findings, say: Vocabulary) -> str:
    about = findings.about
    rows = counted(about.rows, "rows")
    features = counted(len(about.features), "features")
    learners = ", ".join(f"{name} {weight:.2f}" for name, weight in about.learner_weights.items())
    if not about.timing:
        return f"{rows}, {features}. The model has the learners {learners}."
    so_far = counted(findings.counts["responses"].sum(), say.responses) + " so far"
    if not about.is_own:
        so_far += f" ({about.label})"
    times = f"in steps of {span(about.resolution, about.unit)}" if about.resolution else "exact"
    if "last_negative" in about.columns:
        times = "known only between visits"
    return (
        f"{rows}, {so_far}, {features}. Times are {times}. The model has {about.delay_family} "
        f"delays and the learners {learners}."
    )


def _tables(findings: Findings, say: Vocabulary) -> Iterator[tuple[str, tables.Table]]:
    """Each with its title."""
    about = findings.about
    subject = "How many more" if about.timing else "The effect"
    title = f"{subject}, in {say.effect_unit} against {about.control}"
    if about.sequential:
        title += ", with intervals that hold however often one looks"
    yield title, tables.overall_effects(findings)
    if findings.payback is not None:
        yield "The cumulative effect over time", tables.course(findings)
    for column, grouped in findings.groups.items():
        yield f"By {column}", tables.effects(findings, grouped)
    if findings.subgroups is not None:
        yield "Tests of interaction", tables.interactions(findings)
    for name, among in findings.populations.items():
        yield POPULATIONS[name], tables.effects(findings, among)
    if findings.competing is not None:
        title = "Cumulative incidence" if about.timing else "Beside the competing event"
        yield title, tables.incidences(findings)
    has_status = "event" in about.columns  # as a trial's table has
    if has_status and findings.hazard_ratio is not None:
        yield tables.hazards_title(findings), tables.hazards(findings)
    if has_status and findings.medians is not None:
        yield f"The median time, in {about.unit}", tables.medians(findings)
    if about.timing:
        title = f"Change in delay, in {about.unit}, for those who {say.respond} either way"
        yield title, tables.delays(findings)
        yield "Follow-up", tables.follow_up(findings)


def _whom_to_treat(findings: Findings, say: Vocabulary) -> str:
    counted = f"Gains are in {say.gain(findings.policy.options)}, over treating nobody."
    stated = paragraph(" ".join([*advice.stakes(findings), counted]), "  ")
    heading = advice.rule_heading(findings)
    rule = [f"  {printable(line)}" for line in findings.policy.advice.rules.split("\n")]
    return "\n".join(["Whom to treat", stated, table(advice.candidates(findings)), heading, *rule])


def _warnings(findings: Findings, say: Vocabulary) -> str:
    messages = [say.own(f"{doubt.message} {doubt.remedy}") for doubt in findings.doubts]
    return "\n".join(["Warnings", *(paragraph(message, "  - ") for message in messages)])
