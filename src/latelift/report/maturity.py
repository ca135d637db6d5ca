"""What follow-up allows, what history adds and how earlier answers fared, in plain sentences."""

import numpy as np
import pandas as pd

from latelift.figures import joined, limits, span
from latelift.findings import Findings
from latelift.report.vocabulary import Vocabulary, records

NOT_FOR_STOPPING = (
    "Each of these intervals holds for one look alone. They are not for stopping a test early: "
    "monitoring gives intervals that are."
)


def verdict(findings: Findings) -> str:
    """Of a first response: what the worst arm's follow-up allows, and how long to wait."""
    about = findings.about
    assert findings.follow_up is not None and about.supported_horizon is not None
    responses = Vocabulary(about).responses
    horizon = span(about.supported_horizon, about.unit)
    longest_wait = findings.follow_up["wait"].max()
    wait = span(longest_wait, about.unit)
    if about.verdict == "mature":
        return (
            f"Follow-up is mature: most {responses} have come within {horizon}, so eventual "
            "effects can be read, unless a second wave starts after follow-up ends."
        )
    if about.verdict == "maturing":
        return (
            f"Follow-up is maturing: effects within {horizon} are firm, but eventual ones lean on "
            f"{responses} still to come. Roughly {wait} more would settle them."
        )
    if longest_wait > max(about.supported_horizon, about.resolution):
        outlook = f"{responses.capitalize()} show no sign of ending, so waiting may not settle it."
    else:
        outlook = f"Roughly {wait} more may settle them, if {responses} level off by then."
    return f"It is too early for eventual effects: those within {horizon} are firm. {outlook}"


def reach(findings: Findings) -> list[str]:
    """Of a metric that has no end, and so no verdict: how far the test has been followed."""
    about = findings.about
    if about.timing or about.supported_horizon is None:
        return []
    horizon = span(about.supported_horizon, about.unit)
    return [f"Follow-up reaches {horizon}. The effect may grow or fade after that."]


def borrowed(findings: Findings) -> list[str]:
    """What history has added, and what is known without it."""
    if findings.borrowed is None:
        return []
    loans = findings.borrowed[findings.borrowed["share"] > 0]
    if not len(loans):
        return ["Nothing could be borrowed from the history."]
    say = Vocabulary(findings.about)
    after = span(loans["after"].min(), findings.about.unit)
    if "until" in loans:
        effects = loans[loans.index > 0]
        if not len(effects):
            return ["No effect could borrow its course from the history."]
        until = span(effects["until"].min(), findings.about.unit)
        arms = joined([say.arm(arm) for arm in effects["arm"]])
        return [
            f"How the effect of {arms} goes on from {after} to {until} is borrowed from history."
        ]
    least = f"{loans['share'].min():.0%}"
    most = f"{loans['share'].max():.0%}"
    share = least if least == most else f"{least} to {most}"
    lent = (
        f"The timing of {say.responses} after {after} is borrowed from history: {share} of an "
        "arm's total."
    )
    eventual = findings.effects[np.isinf(findings.effects["horizon"])]
    unaided = [
        f"{say.arm(row['arm'])} could be anywhere from {limits(row, prefix='own_')}"
        for row in records(eventual)
        if row.get("borrowed") and not np.isnan(row["own_lower"])
    ]
    if not unaided:
        return [lent]
    return [f"{lent} Without it, the eventual effect of {joined(unaided)} points."]


def hindsight(replay: pd.DataFrame) -> str:
    """How the replay's intervals fared."""
    covered = replay["covered"].dropna()
    if not len(covered):
        return "Nothing could have been said at any of those cut-offs."
    return f"Of {len(covered)} early intervals, {covered.sum()} held what was seen later."
