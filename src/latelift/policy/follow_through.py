"""What a fixed rule is worth on people who played no part in learning it."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from latelift.analysis import Analysis
from latelift.cohort.arms import Arms, find_label
from latelift.cohort.roles import pace as pace_of
from latelift.errors import InputError, by_measure, listing, warn
from latelift.policy.modelled import ModelRule
from latelift.policy.stakes import Stakes
from latelift.policy.tree import TreeRule
from latelift.policy.values import value_tables
from latelift.types import Array

COSTS = ("cost", "cost_per_response", "cost_per_event")
PAST_GAP = 0.1  # of the window of the past features: a larger change moves them noticeably


def fixed_values(
    rule: TreeRule | ModelRule,
    options: Mapping[str, Any],
    about: Mapping[str, Any],
    analysis: Analysis,
    horizon: float | None,
    level: float,
) -> pd.DataFrame:
    """`about` describes the cohort that the rule was learned on, as far as its file does."""
    cohort = analysis.cohort
    pace = pace_of(about.get("unit") or cohort.unit, cohort.unit, "The rule")
    if about.get("desirable", cohort.desirable) != cohort.desirable:
        raise InputError("The rule and the cohort disagree on whether the outcome is desirable.")
    past, now = (about.get("past") or 0) * pace, analysis.model.past_ or 0
    if past and now and abs(now / past - 1) > PAST_GAP:
        warn(
            f"The rule's past features span {past:g} {cohort.unit}, and this cohort's {now:g}. "
            f"Give from_events past={past:g}."
        )
    known = {label: _number(cohort.arms, label) for label in rule.arms.labels}
    if known[rule.arms.control] != 0:
        raise InputError(f"The rule's control, {rule.arms.control!r}, must be this cohort's too.")
    choices = cohort.tables.map(partial(_choices, rule, np.array([*known.values()]))).kept()
    if choices.sum(lambda arms: int((arms < 0).sum())):
        absent = listing(label for label, number in known.items() if number < 0)
        raise InputError(f"The rule gives arm {absent}, which nobody in this cohort had.")
    costs = {n: {a: c for a, c in options.get(n, {}).items() if known[a] >= 0} for n in COSTS}
    budget = options["budget"] and options["budget"] * len(cohort) / about.get("rows", len(cohort))
    limits = {"budget": budget, "share": options["share"], "discount": options["discount"] / pace}
    stakes = Stakes.of(cohort, options["value"], **costs, **limits)
    if horizon is None and options["horizon"] is not None:
        horizon = options["horizon"] * pace
    measure = by_measure(analysis.sources, options.get("measure")).measure
    net = stakes.net(analysis.sources, measure, horizon)
    return value_tables(net, stakes, {"learned": choices}, level, False)[0]


def _number(arms: Arms, label: Any) -> int:
    found = find_label(label, arms.labels)
    return -1 if found is None else found


def _choices(rule: TreeRule | ModelRule, numbers: Array, table: pd.DataFrame) -> Array:
    """Twice, as a fixed rule has no folds to differ from."""
    return np.tile(numbers[rule.assign(rule.encoding.encode(table))], (2, 1)).T
