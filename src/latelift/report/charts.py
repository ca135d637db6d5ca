"""Tables of results as charts. Rates and their differences are drawn in percent."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from latelift.report.numbers import chance, day, limits, percent, signed_amount, span, when
from latelift.report.palette import COLOURS, NO_EFFECT
from latelift.report.svg import ACROSS, INK, MUTED, Chart, Mark, Panel, Shape, band
from latelift.report.vocabulary import PER, Row, Vocabulary, capitalised, records

MOST_ARMS = len(COLOURS) - 1
MOST_ROWS, MOST_TOGETHER = 12, 3
STRATA = {"always": "#c3c9d2", "helped": "#5ab4ac", "harmed": "#d8a255", "never": "#eceef2"}
TRUTH = Mark("cross", text="truth")
BLIND = Mark("ring", colour=MUTED, text="delay-blind count")


class Charts:
    """The charts of one study. Curves are drawn for the control and the treated arms `shown`."""

    def __init__(self, about: Mapping[str, Any], shown: Sequence[Any]) -> None:
        self.about, self.unit, self.say = about, about["unit"], Vocabulary(about)
        self.shown, arms = shown, about["arms"]
        # An arm keeps its colour whichever others are shown, while there are colours for all.
        colours = dict(
            zip(arms if len(arms) <= len(COLOURS) else [arms[0], *shown], COLOURS, strict=False)
        )
        self.colours = {arm: colours[arm] for arm in (arms[0], *shown)}
        self.estimate = Mark("dot", text=f"estimate, {self.say.interval}")
        self.scale, self.effect_title = self.say.scale, capitalised(self.say.effect_unit)
        self.effect_title += self.say.better
        self.sooner = "sooner" if about["desirable"] else "sooner, a harm"
        self.time_title = f"{self.unit.capitalize()} since the start"

    @classmethod
    def featuring(
        cls, about: Mapping[str, Any], effects: pd.DataFrame, advised: Sequence[Any]
    ) -> "Charts":
        """The charts of the `advised` arms, and of those whose `effects` are clearest."""
        ranked = [*advised, *effects.sort_values("p_value", kind="stable")["arm"].tolist()]
        shown = list(dict.fromkeys(ranked))[:MOST_ARMS]
        return cls(about, [arm for arm in about["arms"][1:] if arm in shown])

    def colour(self, arm: Any) -> str:
        return self.colours.get(arm, INK)

    def response_curves(self, curves: pd.DataFrame) -> Chart:
        """Past a few arms the curves would merge, so each has a panel beside the control."""
        control, apart = self.about["control"], len(self.shown) > MOST_TOGETHER
        panels = [
            self._curves(curves, [control, *arms], self.say.arm(arms[0]) * apart)
            for arms in ([[arm] for arm in self.shown] if apart else [self.shown])
        ]
        ahead = Mark("dashed", colour=MUTED, text=f"extrapolated ({self.say.follow_up})")
        title = f"How many would {self.say.respond} over time, if everyone had each arm"
        keys = self._arm_keys("line")[: 1 if apart else None]
        return Chart(title, panels, [*keys, ahead], shared="xy")

    def _curves(self, curves: pd.DataFrame, arms: Sequence[Any], title: str) -> Panel:
        end, marks = curves.loc[~curves["extrapolated"], "horizon"].max(), []
        for arm in arms:
            own, colour = curves[curves["arm"] == arm], self.colour(arm)
            seen, ahead = own[own["horizon"] <= end], own[own["horizon"] >= end]
            parts: list[tuple[pd.DataFrame, Shape, float]]
            parts = [(self._from_zero(seen), "line", 0.2), (ahead, "dashed", 0.09)]
            for part, shape, opacity in parts:
                x, y, lower, upper = _columns(part, "horizon", "estimate", "lower", "upper")
                marks.append(band(x, lower, upper, colour, opacity))
                marks.append(Mark(shape, x, y, colour, text=self.say.arm(arm)))
        marks.sort(key=lambda mark: mark.shape != "area")
        beyond = (end, curves["horizon"].max())
        behind = [
            band((end, np.inf), [-np.inf] * 2, [np.inf] * 2, MUTED, 0.06),
            Mark("rule", end, ACROSS, MUTED),
            Mark("label", beyond, 6 * curves["estimate"].max(), MUTED, text="extrapolated"),
        ]
        y_title = f"Share of people{self.say.better}"
        return Panel(title, self.time_title, y_title, [*behind, *marks], y_suffix="%")

    def incidences(self, rates: pd.DataFrame) -> Chart:
        """`rates` has the competing event's beside the response's, over time."""
        panels = []
        for title, prefix in ((self.say.response, ""), ("competing event", "competing_")):
            bands, lines = [], []
            for arm, colour in self.colours.items():
                names = (prefix + name for name in ("estimate", "lower", "upper"))
                own = self._from_zero(rates[rates["arm"] == arm])
                x, y, lower, upper = _columns(own, "horizon", *names)
                bands.append(band(x, lower, upper, colour))
                lines.append(Mark("line", x, y, colour, text=self.say.arm(arm)))
            marks = [*bands, *lines]
            panels.append(
                Panel(f"The {title}", self.time_title, "Share of people", marks, y_suffix="%")
            )
        title = "Which comes first, if everyone had each arm (cumulative incidence)"
        return Chart(title, panels, self._arm_keys("line"), shared="x")

    def forest(self, subgroups: pd.DataFrame) -> Chart:
        """A panel per arm. Each variable's row has its test of interaction. Its groups follow."""
        panels = []
        for arm, own in self._each(subgroups):
            rows, names = list[Row](), list[list[str]]()
            for variable, groups in own.groupby("variable", sort=False):
                p_value = chance(groups["p_interaction"].iloc[0])
                shown = records(groups.nlargest(MOST_ROWS, "rows").sort_index())
                rows += [
                    dict(shown[0]) | dict.fromkeys(("estimate", "lower", "upper"), np.nan),
                    *shown,
                ]
                names += [[f"{variable}:", f"interaction p {'= ' * (p_value[0] != '<')}{p_value}"]]
                names += [[str(row["group"]), f"{row['rows']:,} people"] for row in shown]
            marks = self._whiskers(pd.DataFrame(rows), self.scale)
            panels.append(Panel(self.say.arm(arm), self.effect_title, "", marks, names))
        title = f"The effect{self.say.when(subgroups)} in each subgroup, against {self.say.control}"
        return Chart(title, panels, [self.estimate], shared="x")

    def effect_by_horizon(self, curve: pd.DataFrame, truth: pd.DataFrame | None = None) -> Chart:
        panels = []
        for arm, own in self._each(curve):
            names = ("horizon", "estimate", "band_lower", "band_upper")
            x, y, lower, upper = _columns(self._from_zero(own), *names, scale=self.scale)
            colour = self.colour(arm)
            marks = [NO_EFFECT, band(x, lower, upper, colour), Mark("line", x, y, colour)]
            if truth is not None:
                known = truth[(truth["arm"] == arm) & np.isfinite(truth["horizon"])]
                marks.append(Mark("cross", *_columns(known, "horizon", "effect", scale=self.scale)))
            panels.append(Panel(self.say.arm(arm), self.time_title, self.effect_title, marks))
        whole = f"{self.say.level} band for the whole curve"
        keys = [Mark("line", text="estimate"), Mark("area", opacity=0.18, text=whole)]
        title = f"Effect on {self.say.how_many} by each time, against {self.say.control}"
        return Chart(title, panels, keys + [TRUTH] * (truth is not None), shared="xy")

    def effects(self, effects: pd.DataFrame) -> Chart:
        names = [[self.say.arm(arm)] for arm in effects["arm"]]
        panel = Panel("", self.effect_title, "", self._whiskers(effects, self.scale), names)
        title = f"Each arm against {self.say.control}{self.say.dated(effects)}"
        return Chart(title, [panel], [self.estimate])

    def more_and_sooner(
        self,
        effects: pd.DataFrame,
        delay: pd.DataFrame,
        blind: pd.DataFrame,
        truth: pd.DataFrame | None = None,
    ) -> Chart:
        """`effects` has one horizon. The other tables have the arms in the same order."""
        horizon, place = effects["horizon"].iloc[0], np.arange(len(effects))
        names = [[self.say.arm(arm)] for arm in effects["arm"]]
        more = [*self._whiskers(effects, 100), replace(BLIND, x=100 * blind["estimate"], y=place)]
        sooner = self._whiskers(delay, 1)
        if truth is not None:
            for marks, at, true in (
                (more, horizon, 100 * truth["effect"]),
                (sooner, delay["horizon"].iloc[0], truth["delay_effect"]),
            ):
                if (same := truth["horizon"] == at).any():
                    marks.append(replace(TRUTH, x=true[same], y=place))
        sooner_title = f"Change in delay, in {self.unit} (below 0 is {self.sooner})"
        panels = [
            Panel(f"How many more, {when(horizon, self.unit)}", self.effect_title, "", more, names),
            Panel("How much sooner", sooner_title, "", sooner, names),
        ]
        keys = [self.estimate, BLIND, *[TRUTH] * (truth is not None)]
        return Chart(f"Each arm against {self.say.control} ({self.say.follow_up})", panels, keys)

    def strata(self, strata: pd.DataFrame) -> Chart:
        marks, rows = [], records(strata)
        for k, row in enumerate(rows):
            ends = 100 * np.cumsum([0, *(row[name] for name in STRATA)])
            for j, (name, colour) in enumerate(STRATA.items()):
                bar = band(ends[j : j + 2], [k - 0.36] * 2, [k + 0.36] * 2, colour, 1)
                marks.append(replace(bar, text=f"{self.say.strata[name]}: {percent(row[name])}"))
                marks.append(Mark("label", ends[j : j + 2], k, text=f"{row[name]:.0%}"))
        names = [[self.say.arm(row["arm"])] for row in rows]
        keys = [Mark("area", colour=c, text=self.say.strata[name]) for name, c in STRATA.items()]
        panel = Panel("", "Share of people", "", marks, names, x_suffix="%")
        return Chart(f"Four kinds of people,{self.say.dated({'horizon': np.inf})}", [panel], keys)

    def ranked_groups(self, calibration: pd.DataFrame, predicted: bool = True) -> Chart:
        """`predicted` says that people were ranked by predicted effects, which can be drawn."""
        panels, key = [], Mark("ring", colour=MUTED, text="predicted")
        for arm, own in self._each(calibration):
            ends = 100 * np.cumsum([0, *own["share"]])
            names = [[f"{ends[k]:.0f} to {ends[k + 1]:.0f}%"] for k in range(len(own))]
            names[0] = [f"top {ends[1]:.0f}%"]
            rings = replace(key, x=self.scale * own["predicted"], y=np.arange(len(own)))
            marks = self._whiskers(own, self.scale) + [rings] * predicted
            panels.append(Panel(self.say.arm(arm), self.effect_title, "", marks, names))
        dated = self.say.dated(calibration)
        title = (
            f"Effect{dated}, with people ranked by {'predicted benefit' if predicted else 'score'}"
        )
        return Chart(title, panels, [self.estimate] + [key] * predicted, shared="x")

    def ranking_curves(self, curves: pd.DataFrame, metric: str) -> Chart:
        """`metric` is "qini" or "toc"."""
        panels, qini = [], metric == "qini"
        y_title = (
            f"{capitalised(self.say.won)} per 100 people in all"
            if qini
            else capitalised(self.say.effect_unit)
        )
        for arm, own in self._each(curves):
            own = own.iloc[[0] * qini + list(range(len(own)))]
            x, y, lower, upper = _columns(
                own,
                "share",
                metric,
                f"{metric}_lower",
                f"{metric}_upper",
                scale=100 if qini else self.scale,
            )
            if qini:
                x[0] = y[0] = lower[0] = upper[0] = 0
            colour, at_random = self.colour(arm), Mark("dashed", (0, 100), (0, y[-1]), MUTED)
            marks = [band(x, lower, upper, colour), at_random, Mark("line", x, y, colour)]
            x_title = "Share treated, best ranked first"
            panels.append(Panel(self.say.arm(arm), x_title, y_title, marks, x_suffix="%"))
        keys = [
            Mark("line", text="by the ranking"),
            Mark("area", opacity=0.18, text=self.say.interval),
            Mark("dashed", colour=MUTED, text="at random"),
        ]
        what = "Qini curve: total benefit" if qini else "TOC curve: benefit above the average"
        title = f"{what}{self.say.dated(curves)}"
        return Chart(title, panels, keys, shared="xy")

    def profiles(self, modifiers: pd.DataFrame, profiles: pd.DataFrame) -> Chart:
        """A panel per profiled feature, for the arm and the kind with most evidence."""
        panels, keys = [], ["feature", "arm", "kind"]
        for test in records(modifiers):
            own = profiles[np.all([profiles[key] == test[key] for key in keys], axis=0)]
            own = own[own["measure"] == own["measure"].iloc[0]] if len(own) else own
            own = own.nlargest(MOST_ROWS, "rows").sort_index()
            if len(own):
                kind, arm = test["kind"], self.say.arm(test["arm"])
                marks = self._whiskers(own, self.scale if kind in ("whether", "mean") else 1)
                what = "the delay" if kind == "when" else self.say.aspect(kind)
                titles = dict.fromkeys(("whether", "mean"), self.effect_title)
                titles["when"] = f"{self.unit.capitalize()} (below 0 is {self.sooner})"
                x_title = titles.get(kind, own["measure"].iloc[0].capitalize())
                names = [[group] for group in own["group"]]
                y_title = f"Effect of {arm} on {what}"
                panels.append(Panel(str(test["feature"]), x_title, y_title, marks, names))
        title = f"Effect{self.say.dated(modifiers)}, across each feature"
        return Chart(title, panels, [self.estimate])

    def policy_values(self, values: pd.DataFrame, options: Mapping[str, Any]) -> Chart:
        arms = [None, None, *self.about["arms"][1:], None][: len(values)]
        gains = values.assign(
            arm=pd.Series(arms, dtype=object),
            estimate=values["gain"],
            lower=values["gain_lower"],
            upper=values["gain_upper"],
        ).drop(index=1)
        gains = gains[[arm is None or arm in self.colours for arm in gains["arm"]]]
        names = [
            [self.say.policy(row["policy"])]
            if row["arm"] is None
            else [self.say.arm(row["arm"]), "for all" + ", over limit" * (not row["within_limit"])]
            for row in records(gains)
        ]
        x_title = f"{capitalised(self.say.gain(options))} per {PER:,} people"
        panel = Panel("", x_title, "", self._whiskers(gains, PER), names)
        title = f"Gain over treating nobody{',' * ('horizon' in values)}{self.say.dated(values)}"
        return Chart(title, [panel], [self.estimate])

    def replay(self, said: pd.DataFrame) -> Chart:
        panels = []
        later = f"seen later, {when(said['later_horizon'].iloc[0], self.unit)}"
        for arm, own in self._each(said):
            seen = Mark("dashed", 100 * own["later"].iloc[0], ACROSS)
            rings = replace(BLIND, x=100 * own["delay_blind"], y=np.arange(len(own)))
            names = [[self._moment(row["cutoff"]), row["verdict"]] for row in records(own)]
            marks = [seen, *self._whiskers(own, 100), rings]
            panels.append(Panel(self.say.arm(arm), self.effect_title, "", marks, names))
        keys = [self.estimate, BLIND, Mark("dashed", text=later)]
        title = (
            f"The effect {when(said['horizon'].iloc[0], self.unit)}, as told at earlier cut-offs"
        )
        return Chart(title, panels, keys, shared="x")

    def fit(self, curves: pd.DataFrame) -> Chart:
        marks = []
        for arm, colour in self.colours.items():
            own = curves[curves["arm"] == arm]
            x, fitted, observed = _columns(own, "horizon", "fitted", "observed")
            marks += [Mark("line", x, fitted, colour), Mark("ring", x, observed, colour)]
        keys = [*self._arm_keys("line"), Mark("ring", colour=MUTED, text="seen (Kaplan-Meier)")]
        panel = Panel("", self.time_title, "Share of people", marks, y_suffix="%")
        return Chart("The model's curves beside what was seen", [panel], keys)

    def balance(self, balance: pd.DataFrame) -> Chart:
        worst = balance.groupby("feature", sort=False)[["before", "after"]].max()
        shown = worst.nlargest(MOST_ROWS, "after")
        keys = [Mark("ring", colour=MUTED, text="as seen"), Mark("dot", text="after weighting")]
        place = np.arange(len(shown))
        marks = [replace(k, x=shown[c], y=place) for k, c in zip(keys, shown, strict=True)]
        names = [[str(feature)] for feature in shown.index]
        some = f", for the worst {len(shown)} of {len(worst):,}" if len(shown) < len(worst) else ""
        title = f"Each feature's largest gap between an arm and {self.say.control}{some}"
        return Chart(title, [Panel("", "Standard deviations", "", marks, names)], keys)

    def _each(self, table: pd.DataFrame) -> Iterator[tuple[Any, pd.DataFrame]]:
        for arm in self.shown:
            if len(own := table[table["arm"] == arm]):
                yield arm, own

    def _arm_keys(self, shape: Shape) -> list[Mark]:
        return [Mark(shape, colour=c, text=self.say.arm(arm)) for arm, c in self.colours.items()]

    def _whiskers(self, table: pd.DataFrame, scale: float) -> list[Mark]:
        """A row's estimate and interval, in its arm's colour, against a rule at zero."""

        def shown(value: float) -> str:
            return signed_amount(scale * value)

        marks = [Mark("rule", 0, ACROSS, MUTED)]
        for k, row in enumerate(records(table)):
            colour, tip = (
                self.colour(row["arm"]),
                f"{shown(row['estimate'])} ({limits(row, shown)})",
            )
            marks.append(Mark("line", _ends(row, scale), k, colour))
            marks.append(Mark("dot", scale * row["estimate"], k, colour, text=tip))
        return marks

    def _moment(self, cutoff: Any) -> str:
        return day(cutoff) if isinstance(cutoff, pd.Timestamp) else span(cutoff, self.unit)

    def _from_zero(self, curve: pd.DataFrame) -> pd.DataFrame:
        """Nobody has responded before the start, so a curve begins at the origin."""
        numbers = curve.select_dtypes("number")
        return pd.concat([0 * numbers.head(1), numbers])


def _ends(row: Row, scale: float) -> tuple[float, float]:
    return scale * row["lower"], scale * row["upper"]


def _columns(table: pd.DataFrame, *names: str, scale: float = 100) -> list[Any]:
    scales = {"horizon": 1, "share": 100}
    return [table[name].to_numpy(float) * scales.get(name, scale) for name in names]
