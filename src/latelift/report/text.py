"""Findings as plain text for a terminal."""

from collections.abc import Iterator

import pandas as pd

from latelift.findings import Findings
from latelift.report import advice, looks, scorecard, tables, words
from latelift.report.numbers import printable, span
from latelift.report.terminal import paragraph, table
from latelift.report.vocabulary import POPULATIONS, Vocabulary


def summary(findings: Findings) -> str:
    return "\n\n".join(_sections(findings))


def replay(said: pd.DataFrame) -> str:
    title = "Replay: effects in percentage points, from what was known then"
    return f"{title}\n{table(tables.replay(said))}\n\n{paragraph(words.NOT_FOR_STOPPING)}"


def _sections(findings: Findings) -> Iterator[str]:
    about, unit, say = findings.about, findings.about["unit"], Vocabulary(findings.about)
    yield _opening(findings)
    if findings.scorecard is not None:
        yield _scorecard(findings, say)
    step = f"in steps of {span(about['resolution'], unit)}" if about["resolution"] else "exact"
    weights = ", ".join(f"{name} {weight:.2f}" for name, weight in about["learner_weights"].items())
    rows, features = f"{about['rows']:,} rows", f"{len(about['features'])} features"
    if say.timing:
        yield paragraph(
            f"{rows}, {findings.counts['responses'].sum():,} {say.responses} so far, {features}. "
            f"Times are {step}. The model has {about['delay_family']} delays and the learners "
            f"{weights}."
        )
    else:
        yield paragraph(f"{rows}, {features}. The model has the learners {weights}.")
    for arm in about["arms"][1:]:
        yield paragraph(" ".join(words.answer(findings, arm)))
    yield from map(paragraph, [*words.rivals(findings), *words.paid_back(findings)])
    yield paragraph(" ".join([words.who_gains(findings), *words.unconfirmed(findings)]))
    if say.timing:
        yield paragraph(words.verdict(findings))
    yield from map(paragraph, words.borrowed(findings))
    if findings.looks is not None:
        yield from map(paragraph, looks.decisions(findings.looks))

    title = f"{'How many more' if say.timing else 'The effect'}, in {printable(say.effect_unit)}"
    effects = table(tables.effects(findings, findings.effects))
    looked = ", with intervals that hold however often one looks" * bool(about["sequential"])
    yield f"{title} against {printable(about['control'])}{looked}\n{effects}"
    if findings.payback is not None:
        yield f"The cumulative effect over time\n{table(tables.course(findings))}"
    for column, grouped in findings.groups.items():
        yield f"By {printable(column)}\n{table(tables.effects(findings, grouped))}"
    if findings.subgroups is not None:
        yield f"Tests of interaction\n{table(tables.interactions(findings))}"
    for name, among in findings.populations.items():
        yield f"{POPULATIONS[name]}\n{table(tables.effects(findings, among))}"
    if findings.competing is not None:
        yield f"Cumulative incidence\n{table(tables.incidences(findings))}"
    if say.timing:
        title = f"Change in delay, in {unit}, for those who {say.respond} either way"
        yield f"{title}\n{table(tables.delays(findings))}"
        yield f"Follow-up\n{table(tables.follow_up(findings))}"
    stated = [*advice.stakes(findings), *advice.losses(findings)]
    yield "\n".join(["Whom to treat", paragraph(" ".join(stated), "  "), *_rule(findings)])
    if findings.doubts:
        notes = [
            paragraph(say.own(f"{doubt.message} {doubt.remedy}"), "  - ")
            for doubt in findings.doubts
        ]
        yield "\n".join(["Warnings", *notes])


def _opening(findings: Findings) -> str:
    lines = [paragraph(line, "  - ") for line in advice.whom(findings, None)]
    why = " ".join([*advice.worth(findings), *advice.caution(findings)])
    return "\n".join([paragraph(advice.headline(findings)), *lines, paragraph(why)])


def _scorecard(findings: Findings, say: Vocabulary) -> str:
    title = paragraph(f"Scorecard, against {say.control}, with {say.interval}s")
    notes = [paragraph(note, "  - ") for note in scorecard.notes(findings)]
    main = findings.about["labels"][findings.about["measure"]]
    scope = paragraph(f"The advice, and all that follows, are about {main} alone.")
    return "\n".join([title, table(scorecard.table(findings)), *notes, scope])


def _rule(findings: Findings) -> list[str]:
    return [f"  {printable(line)}" for line in findings.policy.advice.rules.split("\n")]
