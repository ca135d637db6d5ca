"""Charts with a named row for each estimate: an arm, a group, a policy or a cut-off."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd

from latelift.figures import Row, capitalised, chance, day, percent, span, when
from latelift.report.charts.canvas import TRUTH, Canvas
from latelift.report.differences import OF_THE_MEAN, profile_of
from latelift.report.svg import ACROSS, MUTED, Chart, Mark, Panel, band
from latelift.report.vocabulary import records
from latelift.types import Json

MOST_ROWS = 12
# Each differs in lightness too, for print in black and white.
STRATA = {"always": "#b0b8c4", "helped": "#3f9e96", "harmed": "#f5c983", "never": "#f0f2f5"}
BLIND = Mark("ring", colour=MUTED, text="delay-blind count")
PREDICTED = Mark("ring", colour=MUTED, text="predicted")
NO_ESTIMATE = {"estimate": np.nan, "lower": np.nan, "upper": np.nan}


def effects(canvas: Canvas, found: pd.DataFrame) -> Chart:
    marks = canvas.whiskers(found, canvas.scale)
    panel = Panel("", canvas.effect_title, "", marks, _arm_names(canvas, found))
    title = f"Each arm against {canvas.say.control}{canvas.say.dated(found)}"
    return Chart(title, [panel], canvas.whisker_keys(found))


def forest(canvas: Canvas, subgroups: pd.DataFrame) -> Chart:
    """A panel per arm. Each variable's row has its test of interaction. Its groups follow."""
    say = canvas.say
    panels = []
    for arm, own in canvas.each_arm(subgroups):
        rows: list[Row] = []
        names = []
        for variable, groups in own.groupby("variable", sort=False):
            p_value = chance(groups["p_interaction"].iloc[0])
            test = f"p {p_value}" if p_value.startswith("<") else f"p = {p_value}"
            rows.append({"arm": arm, **NO_ESTIMATE})
            names.append([f"{variable}:", f"interaction {test}"])
            for group in records(_largest(groups)):
                rows.append(group)
                names.append([str(group["group"]), f"{group['rows']:,} {say.in_all_arms}"])
        marks = canvas.whiskers(pd.DataFrame(rows), canvas.scale)
        panels.append(Panel(say.arm(arm), canvas.effect_title, "", marks, names))
    title = f"The effect{say.when(subgroups)} in each subgroup, against {say.control}"
    return Chart(title, panels, canvas.whisker_keys(subgroups), shared="x")


def more_and_sooner(
    canvas: Canvas,
    found: pd.DataFrame,
    delay: pd.DataFrame,
    blind: pd.DataFrame,
    truth: pd.DataFrame | None = None,
) -> Chart:
    """The effects `found` have one horizon. The other tables have the arms in the same order."""
    say = canvas.say
    more = [*canvas.whiskers(found, 100), _on_rows(BLIND, 100 * blind["estimate"])]
    sooner = canvas.whiskers(delay, 1)
    keys = [*canvas.whisker_keys(pd.concat([found, delay])), BLIND]
    if truth is not None:
        true_more = truth.loc[truth["horizon"] == found["horizon"].iloc[0], "effect"]
        true_sooner = truth.loc[truth["horizon"] == delay["horizon"].iloc[0], "delay_effect"]
        more.append(_on_rows(TRUTH, 100 * true_more))
        sooner.append(_on_rows(TRUTH, true_sooner))
        keys.append(TRUTH)
    names = _arm_names(canvas, found)
    delay_title = f"Change in delay, in {canvas.about.unit} {_below_zero(canvas)}"
    panels = [
        Panel(f"How many more,{say.when(found)}", canvas.effect_title, "", more, names),
        Panel("How much sooner", delay_title, "", sooner, names),
    ]
    return Chart(f"Each arm against {say.control} ({say.follow_up})", panels, keys)


def strata(canvas: Canvas, shares: pd.DataFrame) -> Chart:
    say = canvas.say
    marks = []
    for place, row in enumerate(records(shares)):
        top = [place - 0.36] * 2
        bottom = [place + 0.36] * 2
        start = 0.0
        for name, colour in STRATA.items():
            ends = (100 * start, 100 * (start + row[name]))
            bar = band(ends, top, bottom, colour, opacity=1)
            marks.append(replace(bar, text=f"{say.strata[name]}: {percent(row[name])}"))
            marks.append(Mark("label", ends, place, text=f"{row[name]:.0%}"))
            start += row[name]
    keys = [Mark("area", colour=colour, text=say.strata[name]) for name, colour in STRATA.items()]
    panel = Panel("", say.share_of_people, "", marks, _arm_names(canvas, shares), x_suffix="%")
    return Chart(f"Four kinds of people,{say.dated({'horizon': np.inf})}", [panel], keys)


def ranked_groups(canvas: Canvas, calibration: pd.DataFrame, predicted: bool = True) -> Chart:
    """`predicted` says that people were ranked by predicted effects, which can be drawn."""
    panels = []
    for arm, own in canvas.each_arm(calibration):
        ends = 100 * own["share"].cumsum().to_numpy()
        names = [[f"top {ends[0]:.0f}%"]]
        names += [[f"{start:.0f} to {end:.0f}%"] for start, end in pairwise(ends)]
        marks = canvas.whiskers(own, canvas.scale)
        if predicted:
            marks.append(_on_rows(PREDICTED, canvas.scale * own["predicted"]))
        panels.append(Panel(canvas.say.arm(arm), canvas.effect_title, "", marks, names))
    keys = canvas.whisker_keys(calibration) + [PREDICTED] * predicted
    ranked_by = "predicted benefit" if predicted else "score"
    title = f"Effect{canvas.say.dated(calibration)}, with people ranked by {ranked_by}"
    return Chart(title, panels, keys, shared="x")


def profiles(canvas: Canvas, tests: pd.DataFrame, groups: pd.DataFrame) -> Chart:
    """A panel per profiled feature, for the arm and the kind with most evidence."""
    panels = []
    for test in records(tests):
        own = profile_of(test, groups)
        if len(own):
            panels.append(_profile(canvas, test, own))
    title = f"Effect{canvas.say.dated(tests)}, across each feature"
    return Chart(title, panels, [canvas.estimate_key])


def policy_values(canvas: Canvas, values: pd.DataFrame, options: Mapping[str, Json]) -> Chart:
    """Each policy's gain over treating nobody. Of those that treat everybody, the shown arms'."""
    say = canvas.say
    arm_of = {f"everybody: {arm}": arm for arm in canvas.about.treated_arms}
    gains = []
    names = []
    for row in records(values[values["policy"] != "nobody"]):
        arm = arm_of.get(row["policy"])
        if arm is None:
            names.append([say.policy(row["policy"])])
        elif arm in canvas.shown:
            names.append(
                [say.arm(arm), "for all" if row["within_limit"] else "for all, over limit"]
            )
        else:
            continue
        gain = {"estimate": row["gain"], "lower": row["gain_lower"], "upper": row["gain_upper"]}
        gains.append({**row, **gain, "arm": arm})
    table = pd.DataFrame(gains, dtype=object)
    panel = Panel("", capitalised(say.gain(options)), "", canvas.whiskers(table, say.per), names)
    counted = f",{say.dated(values)}" if "horizon" in values else ""
    return Chart(f"Gain over treating nobody{counted}", [panel], canvas.whisker_keys(table))


def replay(canvas: Canvas, said: pd.DataFrame) -> Chart:
    scale = canvas.scale
    panels = []
    for arm, own in canvas.each_arm(said):
        marks = [
            Mark("line", scale * own["later"].iloc[0], ACROSS),
            *canvas.whiskers(own, scale),
            _on_rows(BLIND, scale * own["delay_blind"]),
        ]
        names = [_cutoff_name(canvas, row) for row in records(own)]
        panels.append(Panel(canvas.say.arm(arm), canvas.effect_title, "", marks, names))
    later = f"seen later, {when(said['later_horizon'].iloc[0], canvas.about.unit)}"
    keys = [*canvas.whisker_keys(said), BLIND]
    if said["later"].notna().any():
        keys.append(Mark("line", text=later))
    title = f"The effect {canvas.say.horizon(said)}, as told at earlier cut-offs"
    return Chart(title, panels, keys, shared="x")


def balance(canvas: Canvas, gaps: pd.DataFrame) -> Chart:
    largest = gaps.groupby("feature", sort=False)[["before", "after"]].max()
    shown = largest.nlargest(MOST_ROWS, "after")
    before = Mark("ring", colour=MUTED, text="as seen")
    after = Mark("dot", text="after weighting")
    marks = [_on_rows(before, shown["before"]), _on_rows(after, shown["after"])]
    names = [[str(feature)] for feature in shown.index]
    title = f"Each feature's largest gap between an arm and {canvas.say.control}"
    if len(shown) < len(largest):
        title += f", for the worst {len(shown)} of {len(largest):,}"
    return Chart(title, [Panel("", "Standard deviations", "", marks, names)], [before, after])


def _profile(canvas: Canvas, test: Row, groups: pd.DataFrame) -> Panel:
    """A kind may be profiled by several statistics, of which the first is drawn."""
    statistic = groups["measure"].iloc[0]
    groups = _largest(groups[groups["measure"] == statistic])
    kind = test["kind"]
    aspect = canvas.say.aspect(kind)
    scale = 1
    if kind in OF_THE_MEAN:
        scale = canvas.scale
        x_title = canvas.effect_title
    elif kind == "when":
        aspect = "the delay"
        x_title = f"{canvas.about.unit.capitalize()} {_below_zero(canvas)}"
    else:
        x_title = statistic.capitalize()
    y_title = f"Effect of {canvas.say.arm(test['arm'])} on {aspect}"
    names = [[group] for group in groups["group"]]
    return Panel(str(test["feature"]), x_title, y_title, canvas.whiskers(groups, scale), names)


def _on_rows(key: Mark, values: pd.Series) -> Mark:
    """The key's shape at one value in each row, from the top."""
    return replace(key, x=values, y=np.arange(len(values)))


def _largest(groups: pd.DataFrame) -> pd.DataFrame:
    """The groups with most people, in their own order."""
    return groups.nlargest(MOST_ROWS, "rows").sort_index()


def _arm_names(canvas: Canvas, table: pd.DataFrame) -> list[list[str]]:
    return [[canvas.say.arm(arm)] for arm in table["arm"]]


def _cutoff_name(canvas: Canvas, row: Row) -> list[str]:
    cutoff = row["cutoff"]
    moment = day(cutoff) if isinstance(cutoff, pd.Timestamp) else span(cutoff, canvas.about.unit)
    return [moment, row["verdict"]] if isinstance(row.get("verdict"), str) else [moment]


def _below_zero(canvas: Canvas) -> str:
    return "(below 0 is sooner)" if canvas.about.desirable else "(below 0 is sooner, a harm)"
