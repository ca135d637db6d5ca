"""The tables of `monitor` and `plan`, as sentences and a chart."""

import numpy as np
import pandas as pd

from latelift.report.numbers import day, limits, percent, points, signed_amount, when
from latelift.report.palette import COLOURS, NO_EFFECT
from latelift.report.svg import ACROSS, INK, Chart, Mark, Panel, band
from latelift.report.terminal import paragraph, table
from latelift.report.vocabulary import capitalised, records

MOST_LISTED = 12  # looks


def decisions(said: pd.DataFrame) -> list[str]:
    """For each arm: the first look at which it could stop, and where it stands now."""
    sentences, (shown, unit) = [], _style(said)
    for arm, own in said.groupby("arm", sort=False):
        stops, last = records(own[own["decision"] != "go on"]), records(own)[-1]
        advice = "go on"
        if stops:
            advice = (
                f"{stops[0]['decision']}, as the look of {day(stops[0]['cutoff'])} first showed"
            )
        now = last.get("note") or (
            f"On {day(last['cutoff'])}, the effect {_when(said)} is "
            f"{shown(last['estimate'])}{unit} ({limits(last, shown)})."
        )
        borrowed = " That borrows from history." * bool(last.get("borrowed"))
        sentences.append(f"{capitalised(_named(arm))}: {advice}. {now}{borrowed}")
    return sentences


def summary(said: pd.DataFrame) -> str:
    shown, cutoffs = _style(said)[0], said["cutoff"].unique()
    listed = cutoffs[:: -(len(cutoffs) // MOST_LISTED + 1)]
    firsts = said[said["decision"] != "go on"].drop_duplicates("arm")["cutoff"]
    rows = [
        {"cut-off": day(row["cutoff"]), "arm": str(row["arm"]), "people": f"{row['rows']:,}"}
        | {"effect": shown(row["estimate"]), "interval": limits(row, shown)}
        | {"decision": row["decision"]}
        for row in records(said[said["cutoff"].isin([*listed, *firsts])])
    ]
    title = f"Some of the {len(cutoffs)} looks. These intervals hold however often one looks."
    return "\n\n".join([*map(paragraph, decisions(said)), f"{title}\n{table(rows)}"])


def chart(said: pd.DataFrame) -> Chart:
    """The first looks' limits are so wide that they would flatten the rest, and are cut off."""
    scale, first, panels = 100 if _style(said)[1] else 1, said["cutoff"].min(), []
    for k, (arm, own) in enumerate(said.groupby("arm", sort=False)):
        own, colour = own.dropna(subset="estimate"), COLOURS[1 + k % (len(COLOURS) - 1)]
        x = (own["cutoff"] - first).dt.total_seconds() / 86_400
        y, *ends = (scale * own[name].to_numpy() for name in ("estimate", "lower", "upper"))
        sizes = np.abs(np.concatenate(ends))
        most = 3 * np.median(sizes[sizes < np.inf]) if (sizes < np.inf).any() else np.inf
        lower, upper = (np.where(np.abs(end) > most, np.copysign(np.inf, end), end) for end in ends)
        marks = [NO_EFFECT, band(x, lower, upper, colour), Mark("line", x, y, colour)]
        for at in x[own["decision"] != "go on"][:1]:
            marks.append(Mark("dashed", at, ACROSS, INK))
        y_title = "Percentage points" if scale > 1 else f"Mean {said.attrs['measure']}"
        panels.append(Panel(_named(arm), f"Days since {day(first)}", y_title, marks))
    level = f"{100 * said.attrs.get('level', 0.95):g}% interval, for every look at once"
    keys = [Mark("line", text="estimate"), Mark("area", opacity=0.18, text=level)]
    keys.append(Mark("dashed", text="first look to stop at"))
    return Chart(f"The effect {_when(said)}, as known on each day", panels, keys, shared="xy")


def planned(found: pd.DataFrame, horizon: float) -> str:
    (row,) = records(found)
    return paragraph(
        f"Run the test for {row['days']:g} days, which takes {row['rows']:,.0f} people. It then "
        f"has a chance of {percent(row['power'])} to find a lift of {points(row['lift'])}% in "
        f"responses {when(horizon, 'days')}."
    )


def _named(arm: object) -> str:
    return arm if isinstance(arm, str) else f"arm {arm}"


def _style(said: pd.DataFrame) -> tuple:
    total = not said.attrs.get("is_rate", True)
    return (signed_amount, "") if total else (points, " points")


def _when(said: pd.DataFrame) -> str:
    return when(said["horizon"].iloc[0], said.attrs.get("unit", "days"))
