"""The rule to act on: the learned one only if nothing simpler does as well."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import ndtri

from latelift.cohort.tree import Leaf
from latelift.policy import wording
from latelift.policy.policy import Policy
from latelift.policy.tree import TreeRule

POWER = 0.8


@dataclass(frozen=True, eq=False)
class Advice:
    """`policy` names a row of `Policy.values`: "learned", "nobody" or "everybody: <arm>".

    `rules` and `sql` state it, and `audiences` says who gets each arm, where a tree does. `rival`
    is the best policy that treats everybody. If the advice is "nobody" but some policy looks
    `promising`, the test would need `times` as many rows to show that gain.
    """

    policy: str
    rules: str
    sql: str | None
    audiences: list[dict[str, Any]]
    rival: str | None
    promising: str | None = None
    times: float | None = None


def advise(policy: Policy, dialect: str) -> Advice:
    from latelift.policy.sql import case_expression

    values, leads = policy.values.set_index("policy"), policy.comparison.set_index("against")
    everybody = [f"everybody: {arm}" for arm in policy.rule.arms.labels[1:]]
    allowed = values.loc[everybody].query("within_limit")["estimate"].dropna()
    rival, name = allowed.idxmax() if len(allowed) else None, "nobody"
    if values["gain_lower"]["learned"] > 0:
        name = "learned"
    if rival and values["gain_lower"][rival] > 0 and not leads["lower"][rival] > 0:
        name = rival
    rule = policy.rule
    if name != "learned":
        rule = TreeRule.of(Leaf(["nobody", *everybody].index(name), 1.0), rule.encoding, rule.arms)
    if not isinstance(rule, TreeRule):
        return Advice(name, policy.rules(), None, [], rival)
    stated = (wording.rules(rule), case_expression(rule, dialect), wording.audiences(rule))
    advice = Advice(name, *stated, rival)
    hopes = values.loc[[*allowed.index, "learned"]].query("gain > 0 and gain_lower < gain")
    if name != "nobody" or not len(hopes):
        return advice
    short = ((hopes["gain"] - hopes["gain_lower"]) / hopes["gain"]).round(9)
    margin = 1 + ndtri(POWER) / ndtri(0.5 + policy.options["level"] / 2)
    return replace(advice, promising=short.idxmin(), times=float(np.square(short.min() * margin)))
