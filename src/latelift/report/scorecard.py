"""The scorecard as text: a line for each metric and arm, in the metric's own unit."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from latelift.findings import Findings
from latelift.report.numbers import UNKNOWN, amount, limits, percent, points, signed_amount, when
from latelift.report.vocabulary import Row, Vocabulary, records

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
    labels = findings.about["labels"]
    by_metric = findings.scorecard.groupby("measure", sort=False)
    return [_entry(records(rows), labels, say) for _, rows in by_metric]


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


def _entry(rows: list[Row], labels: Mapping[str, str], say: Vocabulary) -> Entry:
    first = rows[0]
    horizon = first["horizon"]
    control = percent(first["control"]) if first["is_rate"] else amount(first["control"])
    return Entry(
        name=first["measure"],
        label=labels[first["measure"]],
        desirable=first["desirable"],
        when="" if np.isnan(horizon) else when(horizon, say.about["unit"]),
        control=_with_unit(control, "" if first["is_rate"] else first["unit"]),
        lines=[_line(row, say) for row in rows],
        notes=list(dict.fromkeys(row["note"] for row in rows if row["note"])),
    )


def _line(row: Row, say: Vocabulary) -> Line:
    shown = points if row["is_rate"] else signed_amount
    unit = "points" if row["is_rate"] else row["unit"]
    lift_limits = {"lower": row["lift_lower"], "upper": row["lift_upper"]}
    return Line(
        arm=say.arm(row["arm"]),
        effect=_with_unit(shown(row["estimate"]), unit),
        interval=limits(row, shown),
        lift=_relative(row["lift"]),
        lift_interval=limits(lift_limits, _relative),
        finding=NO_ANSWER if np.isnan(row["estimate"]) else row["finding"],
        verdict=row.get("verdict", ""),
    )


def _relative(lift: float) -> str:
    return UNKNOWN if np.isnan(lift) else f"{points(lift)}%"


def _with_unit(number: str, unit: str) -> str:
    return f"{number} {unit}" if unit and number != UNKNOWN else number
