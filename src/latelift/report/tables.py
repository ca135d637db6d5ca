"""Findings as tables of text, for the terminal and the report. A table is a list of rows."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from latelift.findings import Findings
from latelift.report.numbers import (
    UNKNOWN,
    amount,
    chance,
    day,
    lapse,
    limits,
    percent,
    points,
    signed_amount,
    span,
    when,
)
from latelift.report.vocabulary import PER, Row, Vocabulary, records

Table = list[dict[str, str]]
UNTOLD = "not yet known"


def filled(rows: Table) -> list[str]:
    """The columns that have anything in them. Every row of a table has the same columns."""
    return [name for name in rows[0] if any(row[name] for row in rows)]


def effects(findings: Findings, found: pd.DataFrame) -> Table:
    """`found` is the overall effects, or those by group."""
    shown = Vocabulary(findings.about).shown
    blind, rows = {row["arm"]: row["estimate"] for row in records(findings.delay_blind)}, []
    named = found.columns[
        1 : found.columns.get_loc("horizon" if "horizon" in found else "estimate")
    ]
    for row in records(found):
        eventual, overall = np.isinf(row.get("horizon", 0)), "rows" not in row
        cells = _arm(row)
        if not overall:
            cells |= {"group": ", ".join(str(row[n]) for n in named), "people": _count(row["rows"])}
        cells |= _when(findings, row) | _signed(row, "effect", shown)
        cells |= _verdict(row) | {"without history": without_history(row, shown)}
        if "compliers" in row:
            cells["compliers"] = percent(row["compliers"])
        if "competing_estimate" in row:
            cells["competing event"] = with_limits(row, shown, "competing_")
        if found is findings.effects:
            cells["delay-blind"] = points(blind[row["arm"]]) if eventual else ""
        if found is findings.effects and findings.truth is not None:
            cells["truth"] = shown(_truth(findings, row["arm"], row["horizon"])["effect"])
        rows.append(cells | {"note": row.get("note", "")})
    return rows


def with_limits(row: Row, shown: Callable[[float], str], prefix: str = "") -> str:
    ends = {end: row[prefix + end] for end in ("lower", "upper")}
    estimate = row[prefix + "estimate"]
    return UNKNOWN if np.isnan(estimate) else f"{shown(estimate)} ({limits(ends, shown)})"


def incidences(findings: Findings) -> Table:
    """Each arm's share with the response and with the competing event."""
    response = Vocabulary(findings.about).response
    return [
        _arm(row)
        | _when(findings, row)
        | {response: with_limits(row, percent)}
        | {"competing event": with_limits(row, percent, "competing_")}
        for row in records(findings.rates)
        if np.isfinite(row["horizon"])
    ]


def interactions(findings: Findings) -> Table:
    return [
        _arm(row)
        | {"variable": str(row["variable"])}
        | _when(findings, row)
        | {"p, same effect in every group": chance(row["p_interaction"])}
        for row in records(findings.subgroups.drop_duplicates(["arm", "variable"]))
    ]


def without_history(row: Row, shown: Callable[[float], str], prefix: str = "") -> str:
    """The limits of a borrowed row's own answer."""
    if not row.get("borrowed") or f"own_{prefix}lower" not in row:
        return ""
    return limits({end: row[f"own_{prefix}{end}"] for end in ("lower", "upper")}, shown)


def means(findings: Findings) -> Table:
    """For an outcome without a delay: each arm as it stands, and had everyone had it."""
    shown, seen = Vocabulary(findings.about).mean, findings.counts.set_index("arm")
    return [
        _arm(row)
        | {"people": _count(seen["rows"][row["arm"]])}
        | _when(findings, row)
        | {"as seen": shown(seen["mean"][row["arm"]]) if "mean" in seen else ""}
        | _signed(row, "if everyone had it", shown)
        for row in records(findings.rates)
    ]


def course(findings: Findings) -> Table:
    """A few points of the curve, with a column per time."""
    shown, unit = Vocabulary(findings.about).shown, findings.about["unit"]
    return [
        {"arm": str(arm)}
        | {span(row["horizon"], unit): shown(row["estimate"]) for row in records(own)[::-3][::-1]}
        for arm, own in findings.curve.groupby("arm", sort=False)
    ]


def delays(findings: Findings) -> Table:
    rows = []
    for row in records(findings.delay):
        cells = _arm(row) | _signed(row, "change", lapse) | _verdict(row)
        if np.isfinite(row["horizon"]):
            cells["counted up to"] = span(row["horizon"], findings.about["unit"])
        if findings.truth is not None:
            cells["truth"] = lapse(_truth(findings, row["arm"], np.inf)["delay_effect"])
        rows.append(cells)
    return rows


def follow_up(findings: Findings) -> Table:
    coming = records(findings.forecast[np.isinf(findings.forecast["after"])])
    return [
        {
            **_arm(row),
            **_verdict(row),
            "supported": span(row["supported_horizon"], findings.about["unit"]),
            "eventual rate": _settled(row, percent),
            "still to come": _settled(more, _count),
        }
        for row, more in zip(records(findings.follow_up), coming, strict=True)
    ]


def replay(said: pd.DataFrame) -> Table:
    return [
        {
            "cut-off": _cutoff(row["cutoff"]),
            **_arm(row),
            **_signed(row, "said then", points),
            **_verdict(row),
            "without history": without_history(row, points),
            "delay-blind": points(row["delay_blind"]),
            "seen later": points(row["later"]),
        }
        for row in records(said)
    ]


def counts(findings: Findings) -> Table:
    so_far = f"{Vocabulary(findings.about).responses} so far"
    return [
        _arm(row)
        | {"people": _count(row["rows"]), so_far: _count(row["responses"])}
        | {"share": percent(row["share_responded"])}
        for row in records(findings.counts)
    ]


def forecast(findings: Findings) -> Table:
    def by(row: Row) -> str:
        dated = not pd.isna(row.get("date"))
        return f"by {day(row['date'])}" if dated else when(row["after"], findings.about["unit"])

    return [
        _arm(row)
        | {"when": by(row)}
        | _signed(row, "more", _count)
        | _verdict(row)
        | {"without history": without_history(row, _count)}
        for row in records(findings.forecast)
    ]


def lift(findings: Findings) -> Table:
    def shown(value: float) -> str:
        return UNKNOWN if np.isnan(value) else f"{points(value)}%"

    return [
        _arm(row) | _when(findings, row) | _signed(row, "change", shown) | _verdict(row)
        for row in records(findings.lift)
    ]


def time_gained(findings: Findings) -> Table:
    """Where the event is bad, the gain is in time without it."""
    found = findings.time_gained
    if not findings.about["desirable"]:
        found = found.assign(
            estimate=-found["estimate"], lower=-found["upper"], upper=-found["lower"]
        )
    return [
        _arm(row) | _when(findings, row) | _signed(row, findings.about["unit"], lapse)
        for row in records(found)
    ]


def strata(findings: Findings) -> Table:
    def share(row: Row, name: str) -> str:
        bounds = (percent(row[f"{name}_{end}"]) for end in ("lower", "upper"))
        return f"{percent(row[name])}, with bounds of {' and '.join(bounds)}"

    names = Vocabulary(findings.about).strata
    return [
        _arm(row) | _verdict(row) | {title: share(row, name) for name, title in names.items()}
        for row in records(findings.strata)
    ]


def areas(findings: Findings) -> Table:
    assert findings.evaluation is not None
    tests = {row["arm"]: row["p_value"] for row in records(findings.evaluation.heterogeneity)}
    return [
        _arm(row)
        | {"curve": {"qini": "Qini", "toc": "TOC"}[row["metric"]]}
        | _signed(row, "area", Vocabulary(findings.about).shown)
        | _verdict(row)
        | {"p, same effect for all": chance(tests[row["arm"]]) * (row["metric"] == "qini")}
        for row in records(findings.evaluation.summary)
    ]


def modifiers(findings: Findings, tests: pd.DataFrame) -> Table:
    aspect = Vocabulary(findings.about).aspect
    return [
        {
            "feature": str(row["feature"]),
            "changes the effect on": aspect(row["kind"]) if row["selected"] else "no evidence",
            "most for": str(row["arm"]) if row["selected"] else "",
            "q-value": chance(row["q_value"]),
            "tested with": row["tested_with"],
        }
        for row in records(tests)
    ]


def policies(findings: Findings) -> Table:
    def shown(value: float) -> str:
        return signed_amount(PER * value)

    say, rows = Vocabulary(findings.about), []
    leads = {row["against"]: row for row in records(findings.policy.comparison)}
    for row in records(findings.policy.values):
        name = say.policy(row["policy"]) + " (over the limit)" * (not row["within_limit"])
        cells = {"rule": name, "treats": percent(row["share_treated"])}
        cells |= {"gain": shown(row["gain"])} | _verdict(row)
        cells["without history"] = without_history(row, shown, "gain_")
        lead = _signed(leads.get(row["policy"], row), "learned rule's lead", shown)
        rows.append(cells | (lead if row["policy"] in leads else dict.fromkeys(lead, "")))
    return rows


def confounding(findings: Findings) -> Table:
    return [
        _arm(row)
        | _when(findings, row)
        | {"to erase it": amount(row["e_value"]), "to reach zero": amount(row["e_value_interval"])}
        | _verdict(row)
        for row in records(findings.sensitivity)
    ]


def delay_sensitivity(findings: Findings) -> Table:
    return [
        _arm(row)
        | {
            "others take": f"{row['ratio']:.0%} as long",
            "moved both ways": f"{row['defiers']:.0%}",
        }
        | _signed(row, "change", lapse)
        | _verdict(row)
        for row in records(findings.delay_sensitivity)
    ]


def _arm(row: Row) -> dict[str, str]:
    return {"arm": str(row["arm"])}


def _when(findings: Findings, row: Row) -> dict[str, str]:
    return {"when": Vocabulary(findings.about).when(row).strip()}


def _verdict(row: Row) -> dict[str, str]:
    return {"verdict": "" if pd.isna(row.get("verdict")) else row["verdict"]}


def _signed(row: Row, title: str, shown: Callable[[float], str]) -> dict[str, str]:
    untold = row.get("verdict") == "too early" and not np.isnan(row["lower"])
    eventual = np.isinf(row.get("horizon", row.get("after", 0)))
    return {
        title: UNTOLD if untold and eventual else shown(row["estimate"]),
        "interval": limits(row, shown),
    }


def _settled(row: Row, shown: Callable[[float], str]) -> str:
    early = row["verdict"] == "too early"
    return f"anywhere from {limits(row, shown)}" if early else with_limits(row, shown)


def _count(value: float) -> str:
    return UNKNOWN if np.isnan(value) else f"{value:,.0f}"


def _cutoff(cutoff: Any) -> str:
    return day(cutoff) if isinstance(cutoff, pd.Timestamp) else amount(cutoff)


def _truth(findings: Findings, arm: Any, horizon: float) -> Row:
    assert findings.truth is not None
    return next(r for r in records(findings.truth) if (r["arm"], r["horizon"]) == (arm, horizon))
