"""What things are called in one study. A response that is bad is an event."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from latelift.report.numbers import when

Row = Mapping[str, Any]
PER = 1_000  # people, for a policy's value
MOST_NAMED = 4


class Vocabulary:
    def __init__(self, about: Mapping[str, Any]) -> None:
        self.about, good = about, about["desirable"]
        self.response = "response" if good else "event"
        self.responses = f"{self.response}s"
        self.respond = "respond" if good else "have the event"
        self.won = "responses won" if good else "events prevented"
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

    @staticmethod
    def arm(label: Any) -> str:
        """A bare number or truth value would not read as a name."""
        return label if isinstance(label, str) else f"arm {label}"

    def dated(self, horizon: float) -> str:
        """When an effect is counted. An eventual one comes with its verdict."""
        verdict = f" ({self.follow_up})" if np.isinf(horizon) else ""
        return when(horizon, self.about["unit"]) + verdict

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


def priced(options: Mapping[str, Any]) -> bool:
    return bool(options["value"] != 1 or options["discount"] or any(options["cost"].values()))


def joined(names: Sequence[Any], last: str = "and") -> str:
    """Names in a sentence: all of them, or the first few and how many more."""
    texts = list(map(str, names))
    if len(texts) > MOST_NAMED:
        texts = [*texts[: MOST_NAMED - 1], f"{len(texts) - MOST_NAMED + 1} others"]
    return f" {last} ".join(filter(None, [", ".join(texts[:-1]), *texts[-1:]]))


def records(table: pd.DataFrame) -> list[Row]:
    return table.to_dict("records")
