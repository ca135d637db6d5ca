"""What stands beside a decision's own sentences. Nothing here works out what to do."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from latelift.figures import Row, Style, capitalised, joined, limits, signed_amount, span
from latelift.findings import Findings
from latelift.report.tables import ASSUMED, Table, told
from latelift.report.vocabulary import Vocabulary, assumption, is_projected, priced, records
from latelift.types import Label

MOST_AUDIENCES = 3  # on the first screen
BREAKS = "breaks a guardrail"
NOT_JUDGED = "not judged"
WITHHELD = "No effect is shown, as none can be trusted until that is mended."


@dataclass(frozen=True)
class Guard:
    """A guardrail. `state` is "within", "broken", "unsettled" or "not judged"."""

    label: str
    state: str
    figures: str


def featured(findings: Findings) -> list[Label]:
    """The arms that the decision is about."""
    decision = findings.decision
    return [] if decision.arm is None else list(dict.fromkeys([decision.arm, *decision.given]))


def whom(findings: Findings, most: int | None = MOST_AUDIENCES) -> list[str]:
    """A line for each kind of person that the advised rule treats, the largest first."""
    say = Vocabulary(findings.about)
    audiences = sorted(findings.policy.advice.audiences, key=lambda each: -each["share"])
    lines = [
        f"{capitalised(say.arm(each['arm']))} where {each['who']} ({_share(each['share'])})."
        for each in audiences
        if each["who"]
    ]
    if most and len(lines) > most:
        return [*lines[: most - 1], f"And {len(lines) - most + 1} smaller groups, listed below."]
    return lines


def rule_heading(findings: Findings) -> str:
    is_waiting = findings.decision.action == "wait"
    return "Until then, outside the test" if is_waiting else "The advised rule"


def guards(findings: Findings) -> list[Guard]:
    """Those of the candidate that the decision is about."""
    decision = findings.decision
    say = Vocabulary(findings.about)
    found = []
    for row in records(decision.guardrails):
        style = _style(findings, row["measure"])
        label = findings.about.labels[row["measure"]]
        margin = f"margin {style.difference_with_unit(row['margin']).lstrip('+')}"
        if decision.action == "fix":
            found.append(Guard(label, NOT_JUDGED, margin))
            continue
        effect = "not yet known"
        if not np.isnan(row["lower"]):
            effect = f"{style.difference(row['estimate'])} ({limits(row, style.difference)})"
            if _is_guard_projected(findings, row["measure"]):
                effect = f"projected {effect}"
        candidate = "the rule" if decision.targeted else say.arm(decision.arm)
        found.append(Guard(label, row["state"], f"{effect} with {candidate}, {margin}"))
    return found


def caution(findings: Findings) -> list[str]:
    """What was passed over and, beside an arm or a rule to ship, what its gain leaves out."""
    decision = findings.decision
    say = Vocabulary(findings.about)
    sentences = []
    ahead = decision.table[decision.table["estimate"] > decision.gain.estimate]
    barred = [say.policy(name) for name in ahead.loc[ahead["state"] == BREAKS, "policy"]]
    if barred:
        verb = "breaks" if len(barred) == 1 else "break"
        sentences.append(f"{capitalised(joined(barred))} would gain more, but {verb} a guardrail.")
    if decision.action != "ship":
        return sentences
    if findings.competing is not None:
        sentences.append("The gain does not count the competing event: see below.")
    if not priced(findings.policy.options):
        sentences.append(stakes(findings)[0])
    return sentences


def candidate_values(findings: Findings) -> pd.DataFrame:
    """The decision's candidates, under the names of `Policy.values`."""
    names = {"estimate": "gain", "lower": "gain_lower", "upper": "gain_upper"}
    return _judged_candidates(findings).rename(columns=names)


def _judged_candidates(findings: Findings) -> pd.DataFrame:
    """With the decision's horizon, and any verdict that bears on how they are shown."""
    decision = findings.decision
    table = decision.table.copy()
    table["within_limit"] = table["state"] != "not allowed"
    if findings.about.supported_horizon is not None:
        table["horizon"] = np.inf if decision.horizon is None else decision.horizon
    if decision.projected_from and is_projected(_decided_effects(findings)):
        table["verdict"] = "projected"
    elif decision.horizon is None and findings.about.verdict == "too early":
        table["verdict"] = "too early"
    return table


def candidates(findings: Findings) -> Table:
    say = Vocabulary(findings.about)
    assumed = assumption(_decided_effects(findings))

    def shown(per_person: float) -> str:
        return signed_amount(say.per * per_person)

    def cells(row: Row) -> dict[str, str]:
        is_told = bool(assumed) and not np.isnan(row["estimate"])
        return {
            "candidate": say.policy(row["policy"]),
            "treats": _share(row["share_treated"]),
            "gain": told(row, shown),
            "state": row["state"],
            "verdict": "projected" if is_told else "",
            ASSUMED: assumed if is_told else "",
        }

    return [cells(row) for row in records(_judged_candidates(findings))]


def sizes(findings: Findings) -> Table:
    """Each arm's people, which is all that a broken test can show."""
    return [
        {"arm": str(row["arm"]), "people": f"{row['rows']:,.0f}"}
        for row in records(findings.counts)
    ]


def _decided_effects(findings: Findings) -> pd.DataFrame:
    """The effects by the decision's horizon, if it has one."""
    effects = findings.effects
    if "horizon" not in effects:
        return effects
    return effects[effects["horizon"] == findings.decision.horizon]


def _is_guard_projected(findings: Findings, measure: str) -> bool:
    """By the scorecard, where that is about the guardrail's horizon."""
    horizon = findings.decision.terms.horizon_of(measure)
    return any(
        is_projected(row) and row["horizon"] == horizon
        for row in records(findings.scorecard)
        if row["measure"] == measure
    )


def _style(findings: Findings, measure: str) -> Style:
    """Of a guardrail, which is always on the scorecard."""
    row = next(row for row in records(findings.scorecard) if row["measure"] == measure)
    return Style(row["is_rate"], row["unit"])


def _share(share: float) -> str:
    return f"{share:.0%}" if 0.01 <= share <= 0.99 or share > 0.9995 else f"{share:.1%}"


def stakes(findings: Findings) -> list[str]:
    """What the rule was told about values, costs and limits."""
    say = Vocabulary(findings.about)
    options = findings.policy.options
    costs = [f"{cost:,.10g} for {say.arm(arm)}" for arm, cost in options["cost"].items() if cost]
    one = f"{'One' if findings.about.desirable else 'Preventing one'} {say.response}"
    price = f"treating one person costs {joined(costs)}" if costs else "treatment is free"
    sentences = [f"{one} is taken to be worth {options['value']:,.10g}, and {price}."]
    if not priced(options):
        aim = "a response to be good" if findings.about.desirable else "an event to be bad"
        if not findings.about.timing:
            aim = f"{'more' if findings.about.desirable else 'less'} to be good"
        sentences = [f"No costs were given, so treatment is taken to be free, and {aim}."]
    for name, each in (("cost_per_response", "who responds"), ("cost_per_event", "and event")):
        if own := [f"{c:,.10g} for {say.arm(a)}" for a, c in options.get(name, {}).items() if c]:
            sentences.append(f"It also costs {joined(own)} per person {each}.")
    if options["discount"]:
        step = span(1, findings.about.unit)
        sentences.append(
            f"That worth is discounted at a rate of {options['discount']:g} per {step}."
        )
    if options["budget"] is not None:
        sentences.append(f"The budget is {options['budget']:,.10g}.")
    if options["share"] is not None:
        sentences.append(f"At most {100 * options['share']:.10g}% of people may be treated.")
    if findings.decision.minimum:
        sentences.append(f"The least gain worth having is {findings.decision.minimum:g} a person.")
    return sentences
