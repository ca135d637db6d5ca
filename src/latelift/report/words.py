"""The answer in plain sentences, for the terminal and the report alike."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from latelift.findings import Findings
from latelift.report.numbers import amount, limits, percent, points, span, when

Row = Mapping[str, Any]


def answer(findings: Findings, arm: Any) -> list[str]:
    """Two or three sentences on one arm: how many more, how much sooner, and the blind count."""
    effects = _of(findings.effects, arm)
    eventual, latest = effects[-1], effects[-2]
    early = eventual["verdict"] == "too early"
    first = _how_many(findings, latest if early else eventual)
    if early:
        second = (
            "It is too early to tell the eventual effect, which could be anywhere from "
            f"{limits(eventual)} points."
        )
    else:
        second = _how_soon(findings, arm)
    blind = _of(findings.delay_blind, arm)[0]["estimate"]
    return [first, second, f"A delay-blind count of responses so far says {points(blind)} points."]


def verdict(findings: Findings) -> str:
    """What the worst arm's follow-up allows, and how long to wait."""
    about = findings.about
    horizon = span(about["supported_horizon"], about["unit"])
    wait = span(findings.follow_up["wait"].max(), about["unit"])
    return {
        "mature": (
            f"Follow-up is mature: most responses have come within {horizon}, so eventual effects "
            "can be read, unless a second wave starts after follow-up ends."
        ),
        "maturing": (
            f"Follow-up is maturing: effects within {horizon} are firm, but eventual ones lean on "
            f"responses still to come. Roughly {wait} more would settle them."
        ),
        "too early": (
            f"It is too early for eventual effects: act on effects within {horizon}. Look again "
            f"after roughly {wait} more; responses may not level off even then."
        ),
    }[about["verdict"]]


def clear(row: Row) -> bool:
    """Whether an estimate's interval leaves out zero."""
    return bool(row["lower"] > 0 or row["upper"] < 0)


def _of(table: pd.DataFrame, arm: Any) -> list[Row]:
    return table[table["arm"] == arm].to_dict("records")


def _how_many(findings: Findings, effect: Row) -> str:
    about, arm = findings.about, effect["arm"]
    time, level = when(effect["horizon"], about["unit"]), f"{100 * about['level']:g}%"
    interval = f"{level} interval {limits(effect)}"
    names = [
        label if isinstance(label, str) else f"arm {label}" for label in (arm, about["control"])
    ]
    if np.isnan(effect["lower"]):
        return f"With {names[0]}, the rate {time} moves by {points(effect['estimate'])} points, but there is no interval."
    if not clear(effect):
        return (
            f"There is no evidence that {names[0]} changes how many respond {time}: "
            f"{points(effect['estimate'])} points against {names[1]} ({interval})."
        )
    rates = findings.rates[findings.rates["horizon"] == effect["horizon"]].set_index("arm")[
        "estimate"
    ]
    more = effect["estimate"] > 0
    judged = "" if about["desirable"] else ", which is a harm" if more else ", which is a benefit"
    return (
        f"With {names[0]}, {'more' if more else 'fewer'} respond {time}{judged}: "
        f"{percent(rates[arm])} against {percent(rates[about['control']])} with {names[1]}, or "
        f"{points(effect['estimate'])} points ({interval})."
    )


def _how_soon(findings: Findings, arm: Any) -> str:
    (delay,), unit = _of(findings.delay, arm), findings.about["unit"]
    capped = (
        "" if np.isinf(delay["horizon"]) else f", counting up to {span(delay['horizon'], unit)}"
    )
    if clear(delay):
        low, high = sorted(abs(delay[limit]) for limit in ("lower", "upper"))
        return (
            f"Those who would respond either way do so {amount(abs(delay['estimate']))} {unit} "
            f"{'sooner' if delay['estimate'] < 0 else 'later'} ({amount(low)} to {amount(high)}){capped}."
        )
    return f"There is no evidence of a change in how soon for those who respond either way{capped}."
