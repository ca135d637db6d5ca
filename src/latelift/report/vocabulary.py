"""What things are called in one study. A response that is bad is an event."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from latelift.figures import Row, Style, arm_name, capitalised, joined, when
from latelift.findings import About
from latelift.inference.projection import AS_BEFORE, ASSUMPTION
from latelift.policy.follow_through import COSTS
from latelift.response.follow_up import VERDICTS
from latelift.types import Json, Label

UNTOLD = "not yet known"
PER = 1_000  # people, for a policy's value
POPULATIONS = {
    "compliers": "Among compliers, who take the treatment only if assigned to it",
    "treated": "Among those assigned to each arm",
    "overlap": "Among those who could have had any arm",
}
ASPECTS = {"when": "how soon", "spread": "the spread", "shape": "the shape of the spread"}
POLICIES = {
    "learned": "the learned rule",
    "nobody": "treating nobody",
    "delay-blind": "delay-blind rule",
}


@dataclass(frozen=True)
class Vocabulary:
    about: About

    # The arms

    @property
    def control(self) -> str:
        return self.arm(self.about.control)

    def arm(self, label: Label) -> str:
        return arm_name(label, self.about.arms, self.about.columns.get("treatment"))

    def arms(self, labels: Iterable[Label], last: str = "and") -> str:
        return joined(map(self.arm, labels), last)

    @property
    def in_all_arms(self) -> str:
        """After a group's size, which is not that of the one arm beside it."""
        return "in both arms" if len(self.about.arms) == 2 else "in all arms"

    # The main metric

    @property
    def response(self) -> str:
        """One of whatever the metric counts."""
        return self.about.wording.one

    @property
    def responses(self) -> str:
        return "responses" if self.about.desirable else "events"

    @property
    def respond(self) -> str:
        return "respond" if self.about.desirable else "have the event"

    @property
    def origin(self) -> str:
        """What a response is: the column that has it, or else the metric's label."""
        if not self.about.is_own:
            return self.about.label
        columns = self.about.columns
        column = columns.get("event", columns.get("response", columns.get("time")))
        codes = self.about.codes.event
        return f"{column} = {joined(codes, 'or')}" if codes else str(column)

    @property
    def how_many(self) -> str:
        return f"how many {self.respond}" if self.about.timing else self.about.wording.quantity

    @property
    def how_many_people(self) -> str:
        return f"how many people {self.respond}" if self.about.timing else self.how_many

    @property
    def strata(self) -> dict[str, str]:
        return {
            "always": f"{self.respond} either way",
            "helped": "helped",
            "harmed": "harmed",
            "never": f"never {self.respond}",
        }

    def moved(self, more: bool, people: bool = False) -> str:
        if not self.about.timing:
            return f"{self.how_many} is {'higher' if more else 'lower'}"
        amount = "more" if more else "fewer"
        return f"{amount} people {self.respond}" if people else f"{amount} {self.respond}"

    def judged(self, more: bool) -> str:
        """More of a good thing needs no comment. With a bad one, readers must not have to think."""
        if self.about.desirable:
            return ""
        return ", which is a harm" if more else ", which is a benefit"

    def aspect(self, kind: str) -> str:
        """What a modifier of this kind changes the effect on."""
        return ASPECTS.get(kind, self.how_many)

    def own(self, message: str) -> str:
        """A warning in this study's words. What stands in quotes is the user's."""

        def renamed(found: re.Match[str]) -> str:
            return found[0] if found[0].startswith("'") else self.responses

        return re.sub(r"'[^']*'|\b(?<!a )responses\b", renamed, message)

    # Its numbers

    @property
    def style(self) -> Style:
        return Style(self.about.is_rate, self.about.measure_unit)

    @property
    def effect_unit(self) -> str:
        about = self.about
        if about.is_rate:
            return "percentage points" if about.is_own else f"percentage points of {about.label}"
        return f"{self.how_many} ({about.measure_unit})" if about.measure_unit else self.how_many

    @property
    def share_of_people(self) -> str:
        return "Share of people" if self.about.is_own else f"Share of people: {self.about.label}"

    @property
    def better(self) -> str:
        return "" if self.about.desirable else " (lower is better)"

    @property
    def level(self) -> str:
        return f"{100 * self.about.level:g}%"

    @property
    def interval(self) -> str:
        return f"{self.level} interval"

    # Time

    @property
    def follow_up(self) -> str:
        return f"follow-up {self.about.verdict}"

    def horizon(self, found: Row | pd.DataFrame) -> str:
        """Of a row or a table, for a place that shows the verdict too. Empty if it has none."""
        horizon = _horizon(found)
        return "" if np.isnan(horizon) else when(horizon, self.about.unit)

    def when(self, found: Row | pd.DataFrame) -> str:
        """The same after a space, for a sentence. It says so if the horizon is projected."""
        horizon = self.horizon(found)
        return horizon and f" {horizon}{' (projected)' if is_projected(found) else ''}"

    def dated(self, found: Row | pd.DataFrame) -> str:
        """The same, and an eventual one comes with its verdict: for groups, the worst of theirs."""
        if not np.isinf(_horizon(found)):
            return self.when(found)
        own = [verdict for verdict in _verdicts(found) if verdict in VERDICTS]
        verdict = max([str(self.about.verdict), *own], key=VERDICTS.index)
        where = "" if verdict == self.about.verdict else " in some groups"
        return f"{self.when(found)} (follow-up {verdict}{where})"

    def card_title(self, effect: Row) -> str:
        """What an arm's leading figure is a change in, and by when."""
        if self.about.timing:
            return capitalised(self.when(effect).strip())
        return f"Change in {self.how_many}{self.when(effect)}"

    # Policies

    @property
    def won(self) -> str:
        """What a gain in the metric is counted in."""
        about = self.about
        if not about.adds_up:
            return self.effect_unit if about.desirable else f"lower {self.effect_unit}"
        things = about.wording.things
        if not about.is_own and about.timing:
            things = f"{things} ({about.label})"
        elif about.measure_unit and about.measure_unit != things:
            things = f"{about.measure_unit} of {things}"
        return f"{things} {'won' if about.desirable else 'prevented'}"

    @property
    def per(self) -> int:
        """For how many people a gain is told. A ratio's is the same for any number."""
        return PER if self.about.adds_up else 1

    def gain(self, options: Mapping[str, Json]) -> str:
        """What a policy's value is counted in, once it is multiplied by `per`."""
        counted = "net value" if priced(options) else self.won
        return f"{counted} per {PER:,} people" if self.about.adds_up else counted

    def policy(self, name: str) -> str:
        for arm in self.about.arms:
            if name == f"everybody: {arm}":
                return f"{self.arm(arm)} for all"
        return POLICIES.get(name, name)


def priced(options: Mapping[str, Json]) -> bool:
    """Whether a policy was given any value, cost or discount."""
    has_costs = any(any(options.get(name, {}).values()) for name in COSTS)
    return bool(options["value"] != 1 or options["discount"] or has_costs)


def records(table: pd.DataFrame | None) -> list[Row]:
    """A table that was not made has no rows."""
    return [] if table is None else table.to_dict("records")


def rows_of(table: pd.DataFrame | None, arm: Label) -> list[Row]:
    return [] if table is None or table.empty else records(table[table["arm"] == arm])


def each_horizon(table: pd.DataFrame) -> list[pd.DataFrame]:
    return [rows for _, rows in table.groupby("horizon")] if "horizon" in table else [table]


def is_projected(found: Row | pd.DataFrame) -> bool:
    """Of a row, or of any row of a table."""
    return "projected" in _verdicts(found)


def is_eventual(row: Row) -> bool:
    """A forecast's rows have a wait, `after`, in place of a horizon."""
    return bool(np.isinf(row.get("horizon", row.get("after", 0))))


def is_untold(row: Row) -> bool:
    """Where it is too early for an eventual figure, only its limits are given."""
    return is_eventual(row) and row.get("verdict") == "too early" and row["lower"] < row["upper"]


def without_projected(table: pd.DataFrame) -> pd.DataFrame:
    return table[table["verdict"] != "projected"] if "verdict" in table else table


def assumption(found: Row | pd.DataFrame) -> str:
    """What the projected figures of a row or a table rest on; empty if there are none."""
    rows = records(found) if isinstance(found, pd.DataFrame) else [found]
    sentences = [
        AS_BEFORE if AS_BEFORE in row.get("note", "") else ASSUMPTION
        for row in rows
        if is_projected(row)
    ]
    return " ".join(dict.fromkeys(sentences))


def other_note(row: Row) -> str:
    """A row's note, but for the assumption, which is told once for its table."""
    return " ".join(row.get("note", "").replace(assumption(row), "").split())


def _verdicts(found: Row | pd.DataFrame) -> list[str]:
    return np.array(found.get("verdict"), object, ndmin=1).tolist()


def _horizon(found: Row | pd.DataFrame) -> float:
    return float(np.ravel(found["horizon"])[0]) if "horizon" in found else np.nan
