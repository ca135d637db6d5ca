"""The one record that the terminal, the report, `results.json` and the exported SQL all show."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from html import escape

import pandas as pd

from latelift.decision.candidates import Action, Estimate
from latelift.decision.terms import Terms
from latelift.decision.waiting import Wait
from latelift.errors import Doubt
from latelift.policy import Policy
from latelift.types import Label


@dataclass(frozen=True, eq=False, kw_only=True)
class Decision:
    """The result of `decide`.

    Attributes:
        action: "ship", "keep" (the control), "wait", or "fix" (the test cannot be trusted).
        arm: The arm to ship, or else the best so far; None for "fix". Of a rule, its commonest.
        targeted: Whether the decision is about a learned rule, and not one arm for everyone.
        given: The treated arms that `policy` gives to anyone, the commonest first.
        instruction: What to do, in one sentence.
        reason: Why.
        promise: The sentence that gives `expected`; empty where there is nothing to expect yet.
        expected: That arm's effect on the measure, allowing for its having been chosen.
        gain: The value less the cost, per person, of that arm for everyone or of the rule. Its
            limits hold for all candidates at once.
        policy: The rule to act on. Unless the action is "ship", it gives everyone the control.
        learned: The rule that was tried as a candidate, if any was.
        table: A row for each candidate `policy`, with its gain, its `state`, and whether it is
            the one `chosen`.
        guardrails: A row for each guardrail of that one: the effect, the `margin` and the `state`.
        harms: The other metrics that it clearly makes worse, with its effect on each: by the
            horizon or, where that is unclear, by the supported one.
        wait: For "wait", about how much more `time`, or how many more `rows`.
        faults: For "fix", what is broken.
        projected_from: The supported horizon, if the goal or a guardrail is projected from it.
        horizon: None for "in the end", and for a number known at once.
        sequential: The rows planned in all, where limits hold however often one looks.
        terms: The checked arguments of `decide`.
    """

    action: Action
    arm: Label
    targeted: bool
    given: Sequence[Label]
    instruction: str
    reason: str
    promise: str
    expected: Estimate
    gain: Estimate
    policy: Policy
    learned: Policy | None
    table: pd.DataFrame
    guardrails: pd.DataFrame
    harms: Mapping[str, Estimate] = field(default_factory=dict)
    wait: Wait | None = None
    faults: Sequence[Doubt] = ()
    projected_from: float | None = None
    measure: str
    horizon: float | None
    minimum: float
    level: float
    sequential: float | None
    terms: Terms

    def __str__(self) -> str:
        return "\n".join(self._lines)

    def __repr__(self) -> str:
        return f"{self}\n\n{self.table.to_string(index=False)}"

    def _repr_html_(self) -> str:
        paragraphs = "".join(f"<p>{escape(line)}</p>" for line in self._lines)
        return paragraphs + self.table.to_html(index=False)

    @property
    def _lines(self) -> list[str]:
        rules = self.policy.rules().splitlines() if self.targeted and self.action == "ship" else []
        return [line for line in (self.instruction, *rules, self.reason, self.promise) if line]
