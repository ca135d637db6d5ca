"""The tables of `monitor` and `plan`, as sentences and a chart.

Without a `style`, numbers are written as the table's `attrs` say.
"""

import numpy as np
import pandas as pd

from latelift.decision.monitoring import GO_ON
from latelift.figures import Style, capitalised, day, limits, percent, points, when
from latelift.report.palette import COLOURS, NO_EFFECT
from latelift.report.svg import ACROSS, INK, Chart, Mark, Panel, band
from latelift.report.terminal import paragraph, table
from latelift.report.vocabulary import records
from latelift.types import Array, Label

MOST_LISTED = 12  # looks
WIDEST = 3  # times the median limit


def decisions(looks: pd.DataFrame, style: Style | None = None) -> list[str]:
    """For each arm: the first look at which it could stop, and where it stands now."""
    style = style or _style(looks)
    sentences = []
    for arm, own in looks.groupby("arm", sort=False):
        stops = records(own[own["decision"] != GO_ON])
        advice = GO_ON
        if stops:
            first = stops[0]
            advice = f"{first['decision']}, as the look of {day(first['cutoff'])} first showed"
        last = records(own)[-1]
        now = last.get("note") or (
            f"On {day(last['cutoff'])}, the effect{_when(looks)} is "
            f"{style.difference_with_unit(last['estimate'])} ({limits(last, style.difference)})."
        )
        borrowed = " That borrows from history." if last.get("borrowed") else ""
        sentences.append(f"{capitalised(_named(arm))}: {advice}. {now}{borrowed}")
    return sentences


def summary(looks: pd.DataFrame) -> str:
    """The decisions, and a table of evenly spaced looks and of each arm's first stop."""
    shown = _style(looks).difference
    cutoffs = looks["cutoff"].unique()
    stride = len(cutoffs) // MOST_LISTED + 1
    first_stops = looks[looks["decision"] != GO_ON].drop_duplicates("arm")["cutoff"]
    listed = looks["cutoff"].isin([*cutoffs[::-stride], *first_stops])
    rows = [
        {
            "cut-off": day(row["cutoff"]),
            "arm": str(row["arm"]),
            "people": f"{row['rows']:,}",
            "effect": shown(row["estimate"]),
            "interval": limits(row, shown),
            "decision": row["decision"],
        }
        for row in records(looks[listed])
    ]
    title = f"Some of the {len(cutoffs)} looks. These intervals hold however often one looks."
    return "\n\n".join([*map(paragraph, decisions(looks)), f"{title}\n{table(rows)}"])


def chart(looks: pd.DataFrame, style: Style | None = None, y_title: str | None = None) -> Chart:
    style = style or _style(looks)
    if y_title is None:
        quantity = looks.attrs.get("quantity", "effect")
        y_title = "Percentage points" if style.is_rate else capitalised(quantity)
    first = looks["cutoff"].min()
    treated_colours = COLOURS[1:]
    panels = []
    for number, (arm, own) in enumerate(looks.groupby("arm", sort=False)):
        colour = treated_colours[number % len(treated_colours)]
        own = own.dropna(subset="estimate")
        days = (own["cutoff"] - first).dt.total_seconds() / 86_400
        estimate = style.scale * own["estimate"].to_numpy()
        lower, upper = _cut_off(style.scale * own[["lower", "upper"]].to_numpy().T)
        marks = [NO_EFFECT, band(days, lower, upper, colour), Mark("line", days, estimate, colour)]
        stops = days[own["decision"] != GO_ON]
        if len(stops):
            marks.append(Mark("dashed", stops.iloc[0], ACROSS, INK))
        panels.append(Panel(_named(arm), f"Days since {day(first)}", y_title, marks))
    interval = f"{100 * looks.attrs.get('level', 0.95):g}% interval, for every look at once"
    keys = [
        Mark("line", text="estimate"),
        Mark("area", opacity=0.18, text=interval),
        Mark("dashed", text="first look to stop at"),
    ]
    return Chart(f"The effect{_when(looks)}, as known on each day", panels, keys, shared="xy")


def planned(plan: pd.DataFrame, horizon: float) -> str:
    (row,) = records(plan)
    return paragraph(
        f"Run the test for {row['days']:g} days, which takes {row['rows']:,.0f} people. It then "
        f"has a chance of {percent(row['power'])} to find a lift of {points(row['lift'])}% in "
        f"responses {when(horizon, 'days')}."
    )


def _cut_off(ends: Array) -> Array:
    """The first looks' limits are so wide that they would flatten the rest: they go to the edge."""
    sizes = np.abs(ends)
    finite = sizes[np.isfinite(sizes)]
    most = WIDEST * np.median(finite) if len(finite) else np.inf
    return np.where(sizes > most, np.copysign(np.inf, ends), ends)


def _named(arm: Label) -> str:
    return arm if isinstance(arm, str) else f"arm {arm}"


def _style(looks: pd.DataFrame) -> Style:
    return Style(looks.attrs.get("is_rate", True))


def _when(looks: pd.DataFrame) -> str:
    """After a space, or nothing for a number known at once."""
    horizon = looks["horizon"].iloc[0] if "horizon" in looks else np.nan
    return "" if np.isnan(horizon) else f" {when(horizon, looks.attrs.get('unit', 'days'))}"
