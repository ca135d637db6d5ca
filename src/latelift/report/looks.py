"""The tables of `monitor` and `plan`, as sentences and a chart.

Without a `style`, numbers are written as the table's `attrs` say.
"""

import numpy as np
import pandas as pd

from latelift.figures import Style, capitalised, day, limits, percent, points, when
from latelift.report.palette import COLOURS, NO_EFFECT
from latelift.report.svg import ACROSS, INK, Chart, Mark, Panel, band
from latelift.report.terminal import paragraph, table
from latelift.report.vocabulary import UNTOLD, is_untold, records
from latelift.types import Array, Label

MOST_LISTED = 12  # looks
WIDEST = 3  # times the median limit


def course(looks: pd.DataFrame) -> str:
    """The last look's action, and since when the looks have said so."""
    last = records(looks)[-1]
    said = f"The look of {day(last['cutoff'])} says {last['action']!r}"
    since = _since(looks)
    if since == last["cutoff"]:
        return f"{said}."
    return f"{said}, as has every look since {day(since)}."


def standings(looks: pd.DataFrame, style: Style | None = None) -> list[str]:
    """Each arm's effect at the last look."""
    style = style or _style(looks)
    sentences = []
    for last in records(looks.drop_duplicates("arm", keep="last")):
        size = UNTOLD if is_untold(last) else style.difference_with_unit(last["estimate"])
        effect = f"the effect{_when(looks)} is {size} ({limits(last, style.difference)})."
        now = last.get("note") or effect
        borrowed = " That borrows from history." if last.get("borrowed") else ""
        sentences.append(f"{capitalised(_named(last['arm']))}: {now}{borrowed}")
    return sentences


def summary(looks: pd.DataFrame, remark: str = "") -> str:
    """Today's decision, and a table of evenly spaced looks and of the first that agreed."""
    reason = f"{looks.attrs['reason']} {remark}".strip()
    sentences = [looks.attrs["instruction"], reason, looks.attrs["promise"]]
    opening = "\n".join(paragraph(sentence) for sentence in sentences if sentence)
    if looks["action"].iloc[-1] == "fix":
        return opening
    shown = _style(looks).difference
    cutoffs = looks["cutoff"].unique()
    stride = len(cutoffs) // MOST_LISTED + 1
    listed = looks["cutoff"].isin([*cutoffs[::-stride], _since(looks)])
    rows = [
        {
            "cut-off": day(row["cutoff"]),
            "arm": str(row["arm"]),
            "people": f"{row['rows']:,}",
            "effect": UNTOLD if is_untold(row) else shown(row["estimate"]),
            "interval": limits(row, shown),
            "action": row["action"],
        }
        for row in records(looks[listed])
    ]
    which = "The" if listed.all() else "Some of the"
    title = f"{which} {len(cutoffs)} looks. These intervals hold however often one looks."
    title += "\nLooks reuse earlier fits, so the last can differ a little from the decision."
    if looks["arm"].nunique() > 1:
        title += "\nEach is one arm's own, while the action allows for all the arms."
    so_far = "\n".join(map(paragraph, [course(looks), *standings(looks)]))
    return "\n\n".join([opening, so_far, f"{title}\n{table(rows)}"])


def chart(looks: pd.DataFrame, style: Style | None = None, y_title: str | None = None) -> Chart:
    style = style or _style(looks)
    if y_title is None:
        quantity = looks.attrs.get("quantity", "effect")
        y_title = "Percentage points" if style.is_rate else capitalised(quantity)
    first = looks["cutoff"].min()
    action = looks["action"].iloc[-1]
    is_settled = action in ("ship", "keep")
    settled_on = (_since(looks) - first).total_seconds() / 86_400
    treated_colours = COLOURS[1:]
    panels = []
    for number, (arm, own) in enumerate(looks.groupby("arm", sort=False)):
        colour = treated_colours[number % len(treated_colours)]
        own = own.dropna(subset="estimate")
        days = (own["cutoff"] - first).dt.total_seconds() / 86_400
        untold = [is_untold(row) for row in records(own)]
        estimate = style.scale * np.where(untold, np.nan, own["estimate"])
        lower, upper = _cut_off(style.scale * own[["lower", "upper"]].to_numpy().T)
        marks = [NO_EFFECT, band(days, lower, upper, colour), Mark("line", days, estimate, colour)]
        if is_settled:
            marks.append(Mark("dashed", settled_on, ACROSS, INK))
        panels.append(Panel(_named(arm), f"Days since {day(first)}", y_title, marks))
    interval = f"{100 * looks.attrs.get('level', 0.95):g}% interval, for every look at once"
    waited = any(map(is_untold, records(looks)))
    keys = [
        Mark("line", text="estimate, once it is not too early" if waited else "estimate"),
        Mark("area", opacity=0.18, text=interval),
    ]
    if is_settled:
        keys.append(Mark("dashed", text=f"{action!r} from here on"))
    return Chart(f"The effect{_when(looks)}, as known on each day", panels, keys, shared="xy")


def planned(plan: pd.DataFrame, goal: str, horizon: float | None) -> str:
    (row,) = records(plan)
    by = "" if horizon is None else f" {when(horizon, 'days')}"
    return paragraph(
        f"Run the test for {row['days']:g} days, which takes {row['rows']:,.0f} people. It then "
        f"has a chance of {percent(row['power'])} to find a lift of {points(row['lift'])}% in "
        f"{goal}{by}."
    )


def _since(looks: pd.DataFrame) -> pd.Timestamp:
    """The first of the unbroken run of looks that have the last one's action."""
    differs = looks["action"] != looks["action"].iloc[-1]
    differs_later = differs[::-1].cummax()[::-1]
    return looks.loc[~differs_later, "cutoff"].iloc[0]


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
