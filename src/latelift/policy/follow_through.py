"""What a fixed rule is worth on people who played no part in learning it."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from latelift.analysis import Analysis
from latelift.cohort.arms import Arms, find_label
from latelift.cohort.roles import pace as pace_of
from latelift.errors import InputError, listing
from latelift.policy.modelled import ModelRule
from latelift.policy.stakes import Stakes
from latelift.policy.tree import TreeRule
from latelift.policy.values import Worth, value_tables
from latelift.types import Array, Label

COSTS = ("cost", "cost_per_response", "cost_per_event")


def fixed_values(
    rule: TreeRule | ModelRule,
    options: Mapping[str, Any],
    about: Mapping[str, Any],
    analysis: Analysis,
    horizon: float | None,
    level: float,
) -> pd.DataFrame:
    """`about` describes the cohort that the rule was learned on, as far as its file does."""
    analysis = analysis.about(options["measure"])
    cohort = analysis.cohort
    source = analysis.source
    pace = pace_of(about.get("unit") or cohort.unit, cohort.unit, "The rule")
    if about.get("desirable", source.desirable) != source.desirable:
        raise InputError("The rule and the cohort disagree on whether the outcome is desirable.")
    rule.encoding.require_past(cohort.encoding.past)
    numbers = {label: _number(cohort.arms, label) for label in rule.arms.labels}
    if numbers[rule.arms.control] != 0:
        raise InputError(f"The rule's control, {rule.arms.control!r}, must be this cohort's too.")
    choices = cohort.tables.map(partial(_choices, rule, np.array([*numbers.values()]))).kept()
    if choices.sum(lambda arms: int((arms < 0).sum())):
        absent = listing(label for label, number in numbers.items() if number < 0)
        raise InputError(f"The rule gives arm {absent}, which nobody in this cohort had.")

    def known_arms(option: str) -> dict[Label, float]:
        return {arm: cost for arm, cost in options[option].items() if numbers[arm] >= 0}

    budget = options["budget"]
    if budget:
        budget *= len(cohort) / about.get("rows", len(cohort))
    stakes = Stakes.of(
        cohort,
        source.measure,
        value=options["value"],
        budget=budget,
        share=options["share"],
        discount=options["discount"] / pace,
        **{option: known_arms(option) for option in COSTS},
    )
    if horizon is None and options["horizon"] is not None:
        horizon = options["horizon"] * pace
    worth = Worth(source, analysis.study.source, stakes, horizon)
    values, _ = value_tables(worth, {"learned": choices}, level, tuned_together=False)
    return values


def _number(arms: Arms, label: Label) -> int:
    found = find_label(label, arms.labels)
    return -1 if found is None else found


def _choices(rule: TreeRule | ModelRule, numbers: Array, table: pd.DataFrame) -> Array:
    """Twice, as a fixed rule has no folds to differ from."""
    return np.tile(numbers[rule.assign(rule.encoding.encode(table))], (2, 1)).T
