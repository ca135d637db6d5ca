"""What things are called in one study. A response that is bad is an event."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from latelift.policy.follow_through import COSTS
from latelift.report.numbers import amount, percent, points, signed_amount, when

Row = Mapping[str, Any]
PER = 1_000  # people, for a policy's value
MOST_NAMED = 4
POPULATIONS = {
    "compliers": "Among compliers, who take the treatment only if assigned to it",
    "treated": "Among those assigned to each arm",
    "overlap": "Among those who could have had any arm",
}


class Vocabulary:
    def __init__(self, about: Mapping[str, Any]) -> None:
        self.about, good = about, about["desirable"]
        self.response = "response" if good else "event"
        self.responses = f"{self.response}s"
        self.respond = "respond" if good else "have the event"
        self.won = "responses won" if good else "events prevented"
        codes, columns = about["codes"]["event"], about["columns"]
        self.column = columns.get("event", columns.get("response", columns.get("time")))
        self.column = f"{self.column} = {joined(codes, 'or')}" if codes else self.column
        self.timing = about["timing"]
        self.how_many, self.how_many_people = (
            f"how many {n}{self.respond}" for n in ("", "people ")
        )
        if not self.timing:
            wording = about["wording"]
            self.response = wording["one"]
            self.how_many = self.how_many_people = wording["quantity"]
            self.won = f"{wording['things']} {'won' if good else 'prevented'}"
        # Rates are shown in percent, and their differences in points.
        self.scale, self.points = (100, " points") if about["is_rate"] else (1, "")
        self.shown = points if about["is_rate"] else signed_amount
        self.mean = percent if about["is_rate"] else amount
        self.effect_unit = "percentage points" if about["is_rate"] else self.how_many
        self.better = "" if good else " (lower is better)"
        self.control = self.arm(about["control"])
        self.follow_up = f"follow-up {about['verdict']}"
        self.level = f"{100 * about['level']:g}%"
        self.interval = f"{self.level} interval"
        self.strata = {
            "always": f"{self.respond} either way",
            "helped": "helped",
            "harmed": "harmed",
            "never": f"never {self.respond}",
        }

    def arm(self, label: Any) -> str:
        """Bare numbers, single letters, or yes and no would not read as names."""
        texts = [str(each).lower() for each in self.about["arms"]]
        bare = not isinstance(label, str) or all(len(x) < 2 or x in ("yes", "no") for x in texts)
        return f"{self.about['columns']['treatment']} = {label}" if bare else label

    def own(self, message: str) -> str:
        """A warning in this study's words. What stands in quotes is the user's."""
        return re.sub(r"'[^']*'|\b(?<!a )responses\b", self._renamed, message)

    def _renamed(self, found: re.Match) -> str:
        return found[0] if found[0][0] == "'" else self.responses

    def change(self, value: float) -> str:
        return self.shown(value) + self.points

    def moved(self, more: bool, people: bool = False) -> str:
        if not self.timing:
            return f"{self.how_many} is {'higher' if more else 'lower'}"
        return f"{'more' if more else 'fewer'} {'people ' * people}{self.respond}"

    def aspect(self, kind: str) -> str:
        """What a modifier of this kind changes the effect on."""
        named = {"when": "how soon", "spread": "the spread", "shape": "the shape of the spread"}
        return named.get(kind, self.how_many)

    def when(self, found: Any) -> str:
        """Of a row or a table: its horizon after a space, or nothing if it has none."""
        return f" {when(_horizon(found), self.about['unit'])}" if "horizon" in found else ""

    def dated(self, found: Any) -> str:
        """The same, and an eventual one comes with its verdict."""
        eventual = "horizon" in found and np.isinf(_horizon(found))
        return self.when(found) + f" ({self.follow_up})" * bool(eventual)

    def judged(self, more: bool) -> str:
        """More of a good thing needs no comment. With a bad one, readers must not have to think."""
        return "" if self.about["desirable"] else ", which is a " + ("harm" if more else "benefit")

    def gain(self, options: Mapping[str, Any]) -> str:
        """What a policy's value is measured in."""
        return "net value" if priced(options) else self.won

    def policy(self, name: str) -> str:
        arms = {f"everybody: {arm}": f"{self.arm(arm)} for all" for arm in self.about["arms"]}
        return {
            "learned": "learned rule",
            "nobody": "treating nobody",
            "delay-blind": "delay-blind rule",
            **arms,
        }.get(name, name)


def _horizon(found: Any) -> float:
    return float(np.ravel(found["horizon"])[0])


def capitalised(text: str) -> str:
    """Users' names keep their own capitals, and a column's name stays as it is."""
    return text if re.match(r"\S+ = ", text) else text[:1].upper() + text[1:]


def priced(options: Mapping[str, Any]) -> bool:
    costs = (cost for name in COSTS for cost in options.get(name, {}).values())
    return bool(options["value"] != 1 or options["discount"] or any(costs))


def joined(names: Sequence[Any], last: str = "and") -> str:
    """Names in a sentence: all of them, or the first few and how many more."""
    texts = list(map(str, names))
    if len(texts) > MOST_NAMED:
        texts = [*texts[: MOST_NAMED - 1], f"{len(texts) - MOST_NAMED + 1} others"]
    return f" {last} ".join(filter(None, [", ".join(texts[:-1]), *texts[-1:]]))


def records(table: pd.DataFrame) -> list[Row]:
    return table.to_dict("records")
