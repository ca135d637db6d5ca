"""What follow-up allows, what history adds and how earlier answers fared, in plain sentences."""

import numpy as np
import pandas as pd

from latelift.figures import Row, Style, amount, day, joined, limits, span
from latelift.findings import Findings
from latelift.report.vocabulary import Vocabulary, assumption, is_projected, records, rows_of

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
    if about.timing or about.supported_horizon is None or findings.projected_horizon:
        return []
    horizon = span(about.supported_horizon, about.unit)
    return [f"Follow-up reaches {horizon}. The effect may grow or fade after that."]


def projection(findings: Findings) -> list[str]:
    """Where the data end, and what the figures past that rest on."""
    about = findings.about
    if findings.projected_horizon is None:
        return []
    assert about.supported_horizon is not None
    return [
        f"Follow-up reaches {span(about.supported_horizon, about.unit)}, so the figures for "
        f"{span(findings.projected_horizon, about.unit)} are projected, not seen. "
        f"{assumption(findings.effects)}"
    ]


def unprojected(findings: Findings, table: pd.DataFrame | None) -> list[str]:
    """Beside a projection, for a `table` of differences between people."""
    if findings.projected_horizon is None or table is None:
        return []
    time = Vocabulary(findings.about).when(table)
    far = span(findings.projected_horizon, findings.about.unit)
    return [f"Differences between people are judged{time}, and are not projected to {far}."]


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


def tried(findings: Findings) -> str:
    """Beside a projection: how the like of it fared in this test's own replay."""
    if findings.projected_horizon is None or findings.replay is None:
        return ""
    time = Vocabulary(findings.about).horizon(findings.replay)
    fared = hindsight(findings.replay)
    return f"As a check, earlier cut-offs were asked for the effect {time}. {fared}"


def hindsight(replay: pd.DataFrame) -> str:
    """How the replay's intervals fared."""
    if replay["later"].isna().all():
        return "The whole table does not show this horizon either, so nothing can be scored."
    scored = replay.dropna(subset="covered")
    if not len(scored):
        return "Nothing could have been said at any of those cut-offs."
    projected = scored.loc[scored["verdict"] == "projected", "covered"]
    kind = "projected" if len(projected) == len(scored) else "early"
    held = f"Of {len(scored)} {kind} intervals, {scored['covered'].sum()} held what was seen later."
    if len(projected) in (0, len(scored)):
        return held
    return f"{held} Of the {len(projected)} that were projected, {projected.sum()} did."


def known_since(replay: pd.DataFrame, style: Style) -> list[str]:
    """Where projections are scored: how early each arm's effect could have been known."""
    scored = replay.dropna(subset="later")
    if not is_projected(scored):
        return []
    sentences = []
    for arm in scored["arm"].unique().tolist():
        rows = rows_of(scored, arm)
        later = style.difference_with_unit(rows[0]["later"])
        opening = f"The effect of {arm}, later seen to be {later},"
        first = next((row for row in rows if row["known"]), None)
        if first is None:
            sentences.append(
                f"{opening} was not known by the last cut-off: the range then "
                f"{_shortfall(rows[-1])}."
            )
        else:
            how = "projected" if is_projected(first) else "seen"
            sentences.append(
                f"{opening} could have been known from cut-off {moment(first['cutoff'])}, {how} as "
                f"{limits(first, style.difference)}. From then on, each range held it and left "
                "out zero."
            )
    return sentences


def moment(cutoff: pd.Timestamp | float) -> str:
    return day(cutoff) if isinstance(cutoff, pd.Timestamp) else amount(cutoff)


def _shortfall(said: Row) -> str:
    if pd.isna(said["covered"]):
        return "could not be told"
    return "held zero too" if said["covered"] else "missed it"
