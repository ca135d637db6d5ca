"""Findings and tables as plain text for a terminal."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from latelift.findings import Findings
from latelift.report import words
from latelift.report.numbers import amount, limits, percent, points, signed_amount, span, when

WIDTH = 96


def summary(findings: Findings) -> str:
    return "\n\n".join(_sections(findings))


def table(rows: pd.DataFrame | Sequence[Mapping[Any, Any]]) -> str:
    """Aligned columns. Control characters in users' text are shown, not sent to the terminal."""
    frame = pd.DataFrame(rows)
    columns = [[printable(name), *map(_cell, frame[name].tolist())] for name in frame]
    padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns]
    return "\n".join("  " + "  ".join(line).rstrip() for line in zip(*padded, strict=True))


def printable(value: Any) -> str:
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))


def paragraph(text: str, first: str = "") -> str:
    indent = " " * len(first)
    return textwrap.fill(printable(text), WIDTH, initial_indent=first, subsequent_indent=indent)


def replay(said: pd.DataFrame) -> str:
    rows = [
        {
            "cut-off": row["cutoff"],
            "arm": row["arm"],
            "said then": points(row["estimate"]),
            "interval": limits(row),
            "verdict": row["verdict"],
            "delay-blind": points(row["delay_blind"]),
            "seen later": points(row["later"]),
        }
        for row in said.to_dict("records")
    ]
    return "Replay: effects in percentage points, from what was known then\n" + table(rows)


def _cell(value: Any) -> str:
    if pd.isna(value):
        return ""
    if isinstance(value, pd.Timestamp):
        return str(value.date() if value == value.normalize() else value)
    return amount(value) if isinstance(value, float) else printable(value)


def _sections(findings: Findings) -> Iterator[str]:
    about, unit = findings.about, findings.about["unit"]
    step = f"in steps of {span(about['resolution'], unit)}" if about["resolution"] else "exact"
    weights = ", ".join(f"{name} {weight:.2f}" for name, weight in about["learner_weights"].items())
    yield paragraph(
        f"{about['rows']:,} rows, {findings.counts['responses'].sum():,} responses so far, "
        f"{len(about['features'])} features. Times are {step}. The model has "
        f"{about['delay_family']} delays and the learners {weights}."
    )
    for arm in about["arms"][1:]:
        yield paragraph(" ".join(words.answer(findings, arm)))
    yield paragraph(words.verdict(findings))

    title = f"How many more, in percentage points against {printable(about['control'])}"
    yield f"{title}\n{table(_effects(findings, findings.effects))}"
    for column, effects in findings.groups.items():
        yield f"By {printable(column)}\n{table(_effects(findings, effects))}"
    yield f"Change in delay, in {unit}, for those who respond either way\n{table(_delays(findings))}"
    yield f"Follow-up\n{table(_follow_up(findings))}"
    if findings.doubts:
        notes = [paragraph(f"{doubt.message} {doubt.remedy}", "  - ") for doubt in findings.doubts]
        yield "\n".join(["Warnings", *notes])


def _truth(findings: Findings, arm: Any, column: str, horizon: float = np.inf) -> float:
    assert findings.truth is not None
    return findings.truth.set_index(["arm", "horizon"]).loc[(arm, horizon), column]


def _effects(findings: Findings, effects: pd.DataFrame) -> list[dict[str, Any]]:
    blind, rows = findings.delay_blind.set_index("arm")["estimate"], []
    for row in effects.to_dict("records"):
        eventual, overall = np.isinf(row["horizon"]), "rows" not in row
        cells = {"arm": row["arm"]} | ({} if overall else {"group": row[effects.columns[1]]})
        cells |= {"when": when(row["horizon"], findings.about["unit"])}
        cells |= {"effect": points(row["estimate"]), "interval": limits(row)}
        cells["verdict"] = row["verdict"]
        if overall:
            cells["delay-blind"] = points(blind[row["arm"]]) if eventual else ""
        if overall and findings.truth is not None:
            cells["truth"] = points(_truth(findings, row["arm"], "effect", row["horizon"]))
        rows.append(cells)
    return rows


def _delays(findings: Findings) -> list[dict[str, Any]]:
    rows = []
    for row in findings.delay.to_dict("records"):
        cells = {"arm": row["arm"], "change": signed_amount(row["estimate"])}
        cells |= {"interval": limits(row, signed_amount), "verdict": row["verdict"]}
        if np.isfinite(row["horizon"]):
            cells["counted up to"] = span(row["horizon"], findings.about["unit"])
        if findings.truth is not None:
            cells["truth"] = signed_amount(_truth(findings, row["arm"], "delay_effect"))
        rows.append(cells)
    return rows


def _follow_up(findings: Findings) -> list[dict[str, Any]]:
    coming = findings.forecast[np.isinf(findings.forecast["after"])].to_dict("records")
    return [
        {
            "arm": row["arm"],
            "verdict": row["verdict"],
            "supported": span(row["supported_horizon"], findings.about["unit"]),
            "eventual rate": f"{percent(row['estimate'])} ({limits(row, percent)})",
            "still to come": f"{more['estimate']:,.0f} ({limits(more, '{:,.0f}'.format)})",
        }
        for row, more in zip(findings.follow_up.to_dict("records"), coming, strict=True)
    ]
