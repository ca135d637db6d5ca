"""The scorecard as text: a line for each metric and arm, in the metric's own unit."""

from dataclasses import dataclass

import numpy as np

from latelift.figures import Row, Style, denoised, limits, relative
from latelift.findings import Findings
from latelift.report.tables import ASSUMED
from latelift.report.vocabulary import UNTOLD, Vocabulary, assumption, other_note, records

NO_ANSWER = "no answer"


@dataclass(frozen=True)
class Line:
    """One arm's effect on a metric. `finding` is "better", "worse", "unclear" or "no answer"."""

    arm: str
    effect: str
    interval: str
    lift: str
    lift_interval: str
    finding: str
    verdict: str
    assumption: str


@dataclass(frozen=True)
class Entry:
    """One metric, with a line for each treated arm. `control` is the control's level."""

    name: str
    label: str
    desirable: bool
    when: str
    control: str
    lines: list[Line]
    notes: list[str]

    @property
    def answered(self) -> bool:
        return any(line.finding != NO_ANSWER for line in self.lines)


def entries(findings: Findings) -> list[Entry]:
    assert findings.scorecard is not None
    say = Vocabulary(findings.about)
    by_metric = findings.scorecard.groupby("measure", sort=False)
    return [_entry(records(rows), say) for _, rows in by_metric]


def table(findings: Findings) -> list[dict[str, str]]:
    """For a terminal. A metric is named on its first line alone."""
    rows = []
    for entry in entries(findings):
        name = entry.name if entry.label == entry.name else f"{entry.label} ({entry.name})"
        heading = {"metric": name, "when": entry.when, "control": entry.control}
        for line in entry.lines:
            cells = {
                "arm": line.arm,
                "effect": line.effect,
                "interval": line.interval,
                "lift": line.lift,
                "finding": line.finding,
                "verdict": line.verdict,
                ASSUMED: line.assumption,
            }
            rows.append(heading | cells)
            heading = dict.fromkeys(heading, "")
    return rows


def notes(findings: Findings) -> list[str]:
    """Which way is better where it is down, and why any number is missing."""
    said = []
    for entry in entries(findings):
        remarks = entry.notes if entry.desirable else ["Lower is better.", *entry.notes]
        if remarks:
            said.append(f"{entry.label}: {' '.join(remarks)}")
    return said


def _entry(rows: list[Row], say: Vocabulary) -> Entry:
    first = rows[0]
    style = Style(first["is_rate"], first["unit"])
    return Entry(
        name=first["measure"],
        label=say.about.labels[first["measure"]],
        desirable=first["desirable"],
        when=say.horizon(first),
        control=style.level_with_unit(denoised(first["control"], first["std_error"])),
        lines=[_line(row, style, say) for row in rows],
        notes=list(dict.fromkeys(filter(None, map(other_note, rows)))),
    )


def _line(row: Row, style: Style, say: Vocabulary) -> Line:
    verdict = row.get("verdict", "")
    settled = verdict != "too early"
    return Line(
        arm=say.arm(row["arm"]),
        effect=style.difference_with_unit(row["estimate"]) if settled else UNTOLD,
        interval=limits(row, style.difference),
        lift=relative(row["lift"]) if settled else UNTOLD,
        lift_interval=limits(row, relative, "lift_"),
        finding=NO_ANSWER if np.isnan(row["estimate"]) else row["finding"],
        verdict=verdict,
        assumption=assumption(row),
    )
