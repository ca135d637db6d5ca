"""A decision's rules as text: the one to act on, and the one that was learned."""

from dataclasses import dataclass

import pandas as pd

from latelift.decision.record import Decision
from latelift.errors import Doubt
from latelift.findings.scope import with_verdict
from latelift.policy import Policy, wording
from latelift.policy.tree import TreeRule
from latelift.types import Json


@dataclass(frozen=True, eq=False)
class Advice:
    """`Decision.policy` as text. `policy` is "learned", "nobody" or "everybody: <arm>".

    A rule that follows the model has no `sql`, and no `audiences` to say who gets each arm.
    """

    policy: str
    rules: str
    sql: str | None
    audiences: list[dict[str, Json]]

    @staticmethod
    def of(decision: Decision, dialect: str) -> "Advice":
        policy = decision.policy
        chosen = decision.table.loc[decision.table["chosen"], "policy"]
        return Advice(
            policy=chosen.item() if decision.action == "ship" else "nobody",
            rules=policy.rules(),
            sql=sql_of(policy, dialect),
            audiences=wording.audiences(policy.rule) if isinstance(policy.rule, TreeRule) else [],
        )


@dataclass(frozen=True, eq=False)
class Rules:
    """The learned rule or, where none was tried, the advised one. Only `advice` is to act on."""

    rules: str
    sql: str | None
    values: pd.DataFrame
    comparison: pd.DataFrame
    options: dict[str, Json]
    advice: Advice

    @staticmethod
    def of(decision: Decision, dialect: str) -> "Rules":
        policy = decision.learned or decision.policy
        return Rules(
            rules=policy.rules(),
            sql=sql_of(policy, dialect),
            values=with_verdict(policy.values),
            comparison=with_verdict(policy.comparison),
            options=policy.options,
            advice=Advice.of(decision, dialect),
        )


def sql_of(policy: Policy, dialect: str) -> str | None:
    return policy.sql(dialect) if isinstance(policy.rule, TreeRule) else None


def doubts_about(decision: Decision) -> list[Doubt]:
    """Those of the rule to act on, and those that bear on learning any rule.

    Only advice can be reversed by a later horizon: not a rule that was passed over, nor a wait.
    """
    advised = decision.policy.doubts if decision.action in ("ship", "keep") else []
    learned = decision.learned.doubts if decision.learned else []
    general = [doubt for doubt in learned if doubt.check != "reversal"]
    return list(dict.fromkeys([*advised, *general]))
