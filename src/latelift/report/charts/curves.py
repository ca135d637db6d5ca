"""Charts of curves with their bands: over time, or down a ranking of people."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from latelift.figures import capitalised
from latelift.report.charts.canvas import TRUTH, Canvas
from latelift.report.palette import NO_EFFECT
from latelift.report.svg import ACROSS, MUTED, Beneath, Chart, Mark, Panel, Shape, band
from latelift.report.vocabulary import is_projected, without_projected
from latelift.types import Array, Label

MOST_TOGETHER = 3  # treated arms' curves in one panel


@dataclass(frozen=True, eq=False)
class Curve:
    """In the axes' units."""

    x: Array
    y: Array
    lower: Array
    upper: Array

    @classmethod
    def of(cls, x: pd.Series, table: pd.DataFrame, y: str, prefix: str, scale: float) -> "Curve":
        """From the column `y`, and the limits whose names begin with `prefix`."""
        columns = table[[y, f"{prefix}lower", f"{prefix}upper"]].to_numpy(float)
        return cls(x.to_numpy(float), *(scale * columns.T))

    def from_origin(self) -> "Curve":
        """For what is 0 before the start, or with nobody treated."""
        return Curve(*(np.append(0.0, each) for each in (self.x, self.y, self.lower, self.upper)))

    def band(self, colour: str, opacity: float = 0.18) -> Mark:
        return band(self.x, self.lower, self.upper, colour, opacity)

    def edges(self, colour: str) -> list[Mark]:
        """The outline of a faint band, which print in black and white would lose."""
        return [Mark("rule", self.x, edge, colour, 0.5) for edge in (self.lower, self.upper)]

    def line(self, colour: str, text: str = "", shape: Shape = "line") -> Mark:
        return Mark(shape, self.x, self.y, colour, text=text)


def response_curves(canvas: Canvas, rates: pd.DataFrame, at_risk: pd.DataFrame) -> Chart:
    """Past a few arms the curves would merge, so each has a panel beside the control."""
    say = canvas.say
    control = canvas.about.control
    keys = canvas.arm_keys()
    panel = partial(_rates, canvas, rates, at_risk)
    if len(canvas.shown) > MOST_TOGETHER:
        panels = [panel([control, arm], say.arm(arm)) for arm in canvas.shown]
        keys = keys[:1]
    else:
        panels = [panel([control, *canvas.shown], "")]
    if rates["extrapolated"].any():
        keys.append(Mark("dashed", colour=MUTED, text=f"projected ({say.follow_up})"))
    title = f"How many would {say.respond} over time, if everyone had each arm"
    return Chart(title, panels, keys, shared="xy")


def incidences(canvas: Canvas, rates: pd.DataFrame) -> Chart:
    """`rates` has the competing event's beside the response's, over time."""
    panels = []
    for event, prefix in ((canvas.say.response, ""), ("competing event", "competing_")):
        bands = []
        lines = []
        for arm, colour in canvas.colours.items():
            curve = _rate(rates[rates["arm"] == arm], prefix).from_origin()
            bands.append(curve.band(colour))
            lines.append(canvas.arm_line(arm, curve.x, curve.y))
        marks = [*bands, *lines]
        panels.append(
            Panel(f"The {event}", canvas.time_title, "Share of people", marks, y_suffix="%")
        )
    title = "Which comes first, if everyone had each arm (cumulative incidence)"
    return Chart(title, panels, canvas.arm_keys(), shared="x")


def effect_by_horizon(
    canvas: Canvas, effects: pd.DataFrame, truth: pd.DataFrame | None = None
) -> Chart:
    """Solid while it rests on what was seen, and then dashed on a grey ground."""
    say = canvas.say
    near_the_top = canvas.scale * effects.filter(like="band_").replace(np.inf, np.nan).max().max()
    panels = []
    for arm, own in canvas.each_arm(effects.sort_values("horizon", kind="stable")):
        seen = without_projected(own)
        curve = Curve.of(seen["horizon"], seen, "estimate", "band_", canvas.scale)
        if canvas.about.adds_up:  # a ratio does not start from 0
            curve = curve.from_origin()
        colour = canvas.colour(arm)
        marks = [NO_EFFECT, curve.band(colour), curve.line(colour)]
        if is_projected(own):
            end = max(seen["horizon"], default=0.0)
            later = own[own["horizon"] >= end]
            ahead = Curve.of(later["horizon"], later, "estimate", "band_", canvas.scale)
            ground = _past_the_data(end, ahead.x[-1], near_the_top)
            marks = [*ground, *marks, ahead.band(colour, 0.09), *ahead.edges(colour)]
            marks.append(ahead.line(colour, shape="dashed"))
        if len(seen) == 1:  # a test's first day has no curve yet
            marks.append(Mark("line", curve.x[-1], (curve.lower[-1], curve.upper[-1]), colour))
            marks.append(Mark("dot", curve.x[-1], curve.y[-1], colour))
        if truth is not None:
            known = truth[(truth["arm"] == arm) & np.isfinite(truth["horizon"])]
            marks.append(Mark("cross", known["horizon"], canvas.scale * known["effect"]))
        panels.append(Panel(say.arm(arm), canvas.time_title, canvas.effect_title, marks))
    keys = [
        Mark("line", text="estimate"),
        Mark("area", opacity=0.18, text=f"{say.level} band for the whole curve"),
    ]
    if is_projected(effects):
        keys.insert(1, Mark("dashed", text="projected"))
    if truth is not None:
        keys.append(TRUTH)
    title = f"Effect on {say.how_many} by each time, against {say.control}"
    return Chart(title, panels, keys, shared="xy")


def fit(canvas: Canvas, fitted_curves: pd.DataFrame) -> Chart:
    marks = []
    for arm, colour in canvas.colours.items():
        own = fitted_curves[fitted_curves["arm"] == arm]
        marks.append(canvas.arm_line(arm, own["horizon"], 100 * own["fitted"]))
        marks.append(Mark("ring", own["horizon"], 100 * own["observed"], colour))
    keys = [*canvas.arm_keys(), Mark("ring", colour=MUTED, text="seen (Kaplan-Meier)")]
    panel = Panel("", canvas.time_title, canvas.say.share_of_people, marks, y_suffix="%")
    return Chart("The model's curves beside what was seen", [panel], keys)


def qini(canvas: Canvas, ranking: pd.DataFrame) -> Chart:
    """`ranking` is the table `Evaluation.curves`."""
    adds_up = canvas.about.adds_up
    scale = 100 if adds_up else 1
    y_title = capitalised(canvas.say.won) + (" per 100 people in all" if adds_up else "")
    curves = {
        arm: Curve.of(100 * own["share"], own, "qini", "qini_", scale).from_origin()
        for arm, own in canvas.each_arm(ranking)
    }
    title = f"Qini curve: total benefit{canvas.say.dated(ranking)}"
    return _down_a_ranking(canvas, curves, title, y_title)


def toc(canvas: Canvas, ranking: pd.DataFrame) -> Chart:
    curves = {
        arm: Curve.of(100 * own["share"], own, "toc", "toc_", canvas.scale)
        for arm, own in canvas.each_arm(ranking)
    }
    title = f"TOC curve: benefit above the average{canvas.say.dated(ranking)}"
    return _down_a_ranking(canvas, curves, title, capitalised(canvas.say.effect_unit))


def _down_a_ranking(canvas: Canvas, curves: dict[Label, Curve], title: str, y_title: str) -> Chart:
    x_title = "Share treated, best ranked first"
    panels = []
    for arm, curve in curves.items():
        colour = canvas.colour(arm)
        at_random = Mark("dashed", (0, 100), (0, curve.y[-1]), MUTED)
        marks = [curve.band(colour), at_random, curve.line(colour)]
        panels.append(Panel(canvas.say.arm(arm), x_title, y_title, marks, x_suffix="%"))
    keys = [
        Mark("line", text="by the ranking"),
        Mark("area", opacity=0.18, text=canvas.say.interval),
        Mark("dashed", colour=MUTED, text="at random"),
    ]
    return Chart(title, panels, keys, shared="xy")


def _rates(
    canvas: Canvas, rates: pd.DataFrame, at_risk: pd.DataFrame, arms: Sequence[Label], title: str
) -> Panel:
    """Solid while they rest on what was seen, and then dashed on a grey ground."""
    supported = rates.loc[~rates["extrapolated"], "horizon"].max()
    goes_on = rates["extrapolated"].any()
    bands = []
    lines = []
    counts = []
    for arm in arms:
        own = rates[rates["arm"] == arm]
        colour = canvas.colour(arm)
        name = canvas.say.arm(arm)
        seen = _rate(own[own["horizon"] <= supported]).from_origin()
        bands.append(seen.band(colour, 0.2))
        lines.append(canvas.arm_line(arm, seen.x, seen.y))
        if goes_on:
            ahead = _rate(own[own["horizon"] >= supported])
            bands += [ahead.band(colour, 0.09), *ahead.edges(colour)]
            lines.append(ahead.line(colour, name, "dashed"))
        followed = at_risk[at_risk["arm"] == arm]
        counts.append(canvas.arm_line(arm, followed["horizon"], followed["at_risk"]))
    near_the_floor = 6 * rates["estimate"].max()
    ground = _past_the_data(supported, rates["horizon"].max(), near_the_floor) if goes_on else []
    y_title = canvas.say.share_of_people + canvas.say.better
    marks = [*ground, *bands, *lines]
    beneath = Beneath("Number at risk", counts)
    return Panel(title, canvas.time_title, y_title, marks, y_suffix="%", beneath=beneath)


def _past_the_data(start: float, end: float, height: float) -> list[Mark]:
    """The ground of a projection, with its name at a `height`."""
    return [
        band((start, np.inf), [-np.inf] * 2, [np.inf] * 2, MUTED, 0.06),
        Mark("rule", start, ACROSS, MUTED),
        Mark("label", (start, end), height, MUTED, text="projected"),
    ]


def _rate(rates: pd.DataFrame, prefix: str = "") -> Curve:
    return Curve.of(rates["horizon"], rates, f"{prefix}estimate", prefix, 100)
