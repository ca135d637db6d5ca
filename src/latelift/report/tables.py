"""Findings as tables of text, for the terminal and the report. A table is a list of rows."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from latelift.figures import (
    UNKNOWN,
    Row,
    Shown,
    Style,
    amount,
    chance,
    day,
    denoised,
    lapse,
    limits,
    percent,
    points,
    relative,
    signed_amount,
    span,
    when,
    whole,
)
from latelift.findings import Findings
from latelift.report.maturity import moment
from latelift.report.vocabulary import (
    UNTOLD,
    Vocabulary,
    assumption,
    is_eventual,
    is_projected,
    is_untold,
    other_note,
    records,
    rows_of,
)

Cells = dict[str, str]
Table = list[Cells]
ASSUMED = "(assumed)"  # the key of a cell that is told beneath its table
CURVES = {"qini": "Qini", "toc": "TOC"}


def filled(rows: Sequence[Mapping[str, object]]) -> list[str]:
    """The columns that have anything in them. Every row of a table has the same columns."""
    return [name for name in rows[0] if name != ASSUMED and any(row[name] for row in rows)]


def footnote(rows: Sequence[Mapping[str, object]]) -> str:
    """What a table's projected figures rest on; empty if it has none."""
    sentences = dict.fromkeys(str(row[ASSUMED]) for row in rows if row.get(ASSUMED))
    return " ".join(["Projected figures were not seen.", *sentences]) if sentences else ""


# Effects on the main metric


def overall_effects(findings: Findings) -> Table:
    """With the delay-blind count beside each eventual effect, and any known truth."""
    say = Vocabulary(findings.about)
    table = []
    for row in records(findings.effects):
        cells = _arm(row) | _effect(row, say)
        (blind,) = rows_of(findings.delay_blind, row["arm"])
        cells["delay-blind"] = points(blind["estimate"]) if is_eventual(row) else ""
        if findings.truth is not None:
            truth = _truth(findings, row, row["horizon"])
            cells["truth"] = say.style.difference(truth["effect"])
        table.append(cells | _note(row))
    return table


def effects(findings: Findings, found: pd.DataFrame) -> Table:
    """Those in groups, whose columns stand right after the arm's, or in another population."""
    say = Vocabulary(findings.about)
    end = found.columns.get_loc("horizon" if "horizon" in found else "estimate")
    grouping = found.columns[1:end]
    table = []
    for row in records(found):
        cells = _arm(row)
        if "rows" in row:
            cells["group"] = ", ".join(str(row[column]) for column in grouping)
            cells[f"people {say.in_all_arms}"] = whole(row["rows"])
        table.append(cells | _effect(row, say) | _note(row))
    return table


def interactions(findings: Findings) -> Table:
    assert findings.subgroups is not None
    say = Vocabulary(findings.about)
    tested = findings.subgroups.columns.intersection(["arm", "variable", "horizon"])
    return [
        {
            **_arm(row),
            "variable": str(row["variable"]),
            **_when(row, say),
            "p, same effect in every group": chance(row["p_interaction"]),
            **_projected(row),
        }
        for row in records(findings.subgroups.drop_duplicates(tested))
    ]


def means(findings: Findings) -> Table:
    """Each arm's level had everyone had it, and for a number known at once, as it stands."""
    say = Vocabulary(findings.about)
    shown = say.style.level
    table = []
    for row in records(findings.rates):
        (seen,) = rows_of(findings.counts, row["arm"])
        cells = {
            **_arm(row),
            "people": whole(seen["rows"]),
            **_when(row, say),
            "as seen": "" if "horizon" in row else shown(seen["mean"]),
            **_estimate(row, "if everyone had it", shown),
            **_projected(row),
        }
        table.append(cells)
    return table


def course(findings: Findings) -> Table:
    """Every third point of the curve as seen, counting back from the last. A column per time."""
    assert findings.curve is not None
    about = findings.about
    seen = findings.curve[findings.curve["horizon"] <= about.supported_horizon]
    shown = Vocabulary(about).style.difference
    table = []
    for arm in about.treated_arms:
        cells = {"arm": str(arm)}
        for row in reversed(rows_of(seen, arm)[::-3]):
            effect = denoised(row["estimate"], row["std_error"])
            cells[span(row["horizon"], about.unit)] = shown(effect)
        table.append(cells)
    return table


def lift(findings: Findings) -> Table:
    say = Vocabulary(findings.about)
    return [
        _arm(row) | _when(row, say) | _estimate(row, "change", relative) | verdict_cells(row)
        for row in records(findings.lift)
    ]


def confounding(findings: Findings) -> Table:
    say = Vocabulary(findings.about)
    return [
        {
            **_arm(row),
            **_when(row, say),
            "to erase it": amount(row["e_value"]) if np.isfinite(row["e_value"]) else "no limit",
            "to reach zero": amount(row["e_value_interval"]),
            **verdict_cells(row),
        }
        for row in records(findings.sensitivity)
    ]


# First responses


def counts(findings: Findings) -> Table:
    responses = Vocabulary(findings.about).responses
    return [
        {
            **_arm(row),
            "people": whole(row["rows"]),
            f"{responses} so far": whole(row["responses"]),
            "share": percent(row["share_responded"]),
        }
        for row in records(findings.counts)
    ]


def incidences(findings: Findings) -> Table:
    """Each arm's share with the response, or its total, and its share with the competing event."""
    say = Vocabulary(findings.about)
    name = say.response if findings.about.timing else findings.about.label
    return [
        {
            **_arm(row),
            **_when(row, say),
            name: _with_limits(row, say.style.level),
            "competing event": _with_limits(row, percent, "competing_"),
            **_projected(row),
        }
        for row in records(findings.rates)
        if not is_eventual(row)
    ]


def delays(findings: Findings) -> Table:
    table = []
    for row in records(findings.delay):
        cells = _arm(row) | _estimate(row, "change", lapse) | verdict_cells(row)
        if not is_eventual(row):
            cells["counted up to"] = span(row["horizon"], findings.about.unit)
        if findings.truth is not None:
            cells["truth"] = lapse(_truth(findings, row, np.inf)["delay_effect"])
        table.append(cells)
    return table


def hazards_title(findings: Findings) -> str:
    kind = "Cause-specific hazard ratios" if findings.about.competing else "Hazard ratios"
    return f"{kind}, against {Vocabulary(findings.about).control}"


def hazards(findings: Findings) -> Table:
    table = []
    for row in records(findings.hazard_ratio):
        (test,) = rows_of(findings.log_rank, row["arm"])
        cells = _arm(row) | _estimate(row, "hazard ratio", amount)
        if "competing_estimate" in row:
            other = limits(row, amount, "competing_")
            cells["of the competing event"] = f"{amount(row['competing_estimate'])} ({other})"
        cells["p, log-rank"] = chance(test["p_value"])
        cells["p, same ratio at all times"] = chance(row["p_proportional"])
        table.append(cells | _note(row))
    return table


def medians(findings: Findings) -> Table:
    table = []
    for row in records(findings.medians):
        median = "not reached" if np.isnan(row["estimate"]) else amount(row["estimate"])
        table.append(_arm(row) | {"median": median, "interval": limits(row, amount)})
    return table


def follow_up(findings: Findings) -> Table:
    """The rates are those of every other table, at the report's level."""
    rates = filter(is_eventual, records(findings.rates))
    forecasts = filter(is_eventual, records(findings.forecast))
    return [
        {
            **_arm(row),
            **verdict_cells(row),
            "supported": span(row["supported_horizon"], findings.about.unit),
            "eventual rate": _if_settled(rate, percent),
            "still to come": _if_settled(to_come, whole),
        }
        for row, rate, to_come in zip(records(findings.follow_up), rates, forecasts, strict=True)
    ]


def forecast(findings: Findings) -> Table:
    def by(row: Row) -> str:
        if pd.isna(row.get("date")):
            return when(row["after"], findings.about.unit)
        return f"by {day(row['date'])}"

    return [
        {
            **_arm(row),
            "when": by(row),
            **_estimate(row, "more", whole),
            **verdict_cells(row),
            "without history": without_history(row, whole),
        }
        for row in records(findings.forecast)
    ]


def time_gained(findings: Findings) -> Table:
    """Where the event is bad, the gain is in time without it."""
    say = Vocabulary(findings.about)
    gains = findings.time_gained
    assert gains is not None
    if not findings.about.desirable:
        gains = gains.assign(
            estimate=-gains["estimate"], lower=-gains["upper"], upper=-gains["lower"]
        )
    return [
        _arm(row) | _when(row, say) | _estimate(row, findings.about.unit, lapse) | _projected(row)
        for row in records(gains)
    ]


def strata(findings: Findings) -> Table:
    table = []
    for row in records(findings.strata):
        cells = _arm(row) | verdict_cells(row)
        for name, title in Vocabulary(findings.about).strata.items():
            lower = percent(row[f"{name}_lower"])
            upper = percent(row[f"{name}_upper"])
            cells[title] = f"{percent(row[name])}, with bounds of {lower} and {upper}"
        table.append(cells)
    return table


def delay_sensitivity(findings: Findings) -> Table:
    return [
        {
            **_arm(row),
            "others take": f"{row['ratio']:.0%} as long",
            "moved both ways": f"{row['defiers']:.0%}",
            **_estimate(row, "change", lapse),
            **verdict_cells(row),
        }
        for row in records(findings.delay_sensitivity)
    ]


def replay(said: pd.DataFrame, style: Style) -> Table:
    shown = style.difference
    return [
        {
            "cut-off": moment(row["cutoff"]),
            **_arm(row),
            **_estimate(row, "said then", shown),
            **verdict_cells(row),
            "without history": without_history(row, shown),
            "delay-blind": shown(row["delay_blind"]),
            "seen later": shown(row["later"]),
            "held": "" if pd.isna(row["covered"]) else ("yes" if row["covered"] else "no"),
        }
        for row in records(said)
    ]


# Who benefits, and whom to treat


def areas(findings: Findings) -> Table:
    """An arm's test of heterogeneity stands on its first row."""
    assert findings.evaluation is not None
    shown = Vocabulary(findings.about).style.difference
    table = []
    for row in records(findings.evaluation.summary):
        (test,) = rows_of(findings.evaluation.heterogeneity, row["arm"])
        cells = {
            **_arm(row),
            "curve": CURVES[row["metric"]],
            **_estimate(row, "area", shown),
            **verdict_cells(row),
            "p, same effect for all": chance(test["p_value"]) if row["metric"] == "qini" else "",
        }
        table.append(cells)
    return table


def modifiers(findings: Findings, tests: pd.DataFrame) -> Table:
    say = Vocabulary(findings.about)
    return [
        {
            "feature": str(row["feature"]),
            "changes the effect on": say.aspect(row["kind"]) if row["selected"] else "no evidence",
            "most for": str(row["arm"]) if row["selected"] else "",
            "q-value": chance(row["q_value"]),
            "tested with": row["tested_with"],
        }
        for row in records(tests)
    ]


def policies(findings: Findings) -> Table:
    """A gain's interval is left to the table of candidates, where it allows for the others."""
    say = Vocabulary(findings.about)
    leads = {row["against"]: row for row in records(findings.policy.comparison)}

    def shown(value: float) -> str:
        return signed_amount(say.per * value)

    table = []
    for row in records(findings.policy.values):
        name = say.policy(row["policy"])
        untold = is_untold({**row, "lower": row["gain_lower"], "upper": row["gain_upper"]})
        lead = leads.get(row["policy"])
        cells = {
            "rule": name if row["within_limit"] else f"{name} (over the limit)",
            "treats": percent(row["share_treated"]),
            "gain": UNTOLD if untold else shown(row["gain"]),
            **verdict_cells(row),
            "gain without history": without_history(row, shown, "gain_"),
            "the learned rule's lead over it": told(lead, shown) if lead else "",
        }
        table.append(cells)
    return table


# Cells


def without_history(row: Row, shown: Shown, prefix: str = "") -> str:
    """The limits of a borrowed row's own answer."""
    if not row.get("borrowed") or f"own_{prefix}lower" not in row:
        return ""
    return limits(row, shown, f"own_{prefix}")


def told(row: Row, shown: Shown) -> str:
    """An estimate and its own interval, in one cell."""
    return _if_settled(row, shown) if is_untold(row) else _with_limits(row, shown)


def _effect(row: Row, say: Vocabulary) -> Cells:
    shown = say.style.difference
    cells = _when(row, say) | _estimate(row, "effect", shown) | verdict_cells(row)
    cells["without history"] = without_history(row, shown)
    if "compliers" in row:
        cells["compliers"] = percent(row["compliers"])
    if "competing_estimate" in row:
        cells["competing event"] = _with_limits(row, points, "competing_")
    return cells


def _estimate(row: Row, title: str, shown: Shown) -> Cells:
    estimate = UNTOLD if is_untold(row) else shown(row["estimate"])
    return {title: estimate, "interval": limits(row, shown)}


def _with_limits(row: Row, shown: Shown, prefix: str = "") -> str:
    estimate = row[f"{prefix}estimate"]
    return UNKNOWN if np.isnan(estimate) else f"{shown(estimate)} ({limits(row, shown, prefix)})"


def _if_settled(row: Row, shown: Shown) -> str:
    if row["verdict"] == "too early":
        return f"anywhere from {limits(row, shown)}"
    return _with_limits(row, shown)


def _arm(row: Row) -> Cells:
    return {"arm": str(row["arm"])}


def _when(row: Row, say: Vocabulary) -> Cells:
    return {"when": say.horizon(row)}


def verdict_cells(row: Row) -> Cells:
    verdict = "" if pd.isna(row.get("verdict")) else row["verdict"]
    return {"verdict": verdict, ASSUMED: assumption(row)}


def _projected(row: Row) -> Cells:
    """The verdict, in a table that shows no other."""
    return verdict_cells(row if is_projected(row) else {})


def _note(row: Row) -> Cells:
    return {"note": other_note(row)}


def _truth(findings: Findings, row: Row, horizon: float) -> Row:
    return next(true for true in rows_of(findings.truth, row["arm"]) if true["horizon"] == horizon)
