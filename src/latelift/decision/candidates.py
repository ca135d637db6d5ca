"""What is known of each thing that could be shipped, and the rule that judges it.

The rule is that of Schultzberg, Ankargren and Franberg (2024): the goal must be better, and every
guardrail shown to be within its margin.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from latelift.inference.intervals import Row
from latelift.types import Label

Action = Literal["ship", "keep", "wait", "fix"]
Standing = Literal["within", "broken", "unsettled"]
State = Literal["passes", "unsettled", "too small", "harms", "breaks a guardrail", "not allowed"]


@dataclass(frozen=True)
class Estimate:
    estimate: float = np.nan
    std_error: float = np.nan
    lower: float = np.nan
    upper: float = np.nan

    @staticmethod
    def of(row: Row) -> "Estimate":
        numbers = (row[name] for name in ("estimate", "std_error", "lower", "upper"))
        return Estimate(*map(float, numbers))

    @property
    def is_known(self) -> bool:
        return bool(np.isfinite(self.lower) and np.isfinite(self.upper))

    def times(self, factor: float) -> "Estimate":
        lower, upper = sorted([factor * self.lower, factor * self.upper])
        return Estimate(factor * self.estimate, abs(factor) * self.std_error, lower, upper)


@dataclass(frozen=True)
class Guardrail:
    """The `effect` on one metric, among the people treated. `margin` is the most harm to accept."""

    effect: Estimate
    margin: float
    desirable: bool

    @property
    def harm(self) -> Estimate:
        return self.effect.times(-1.0 if self.desirable else 1.0)

    @property
    def standing(self) -> Standing:
        if self.harm.upper < self.margin:
            return "within"
        return "broken" if self.harm.lower > self.margin else "unsettled"


@dataclass(frozen=True)
class Harm:
    """An `effect` that is clearly for the worse by a `horizon`, which is as in `Terms`."""

    effect: Estimate
    horizon: float | None


@dataclass(frozen=True)
class Candidate:
    """One `arm` for everyone; or, if `targeted`, a learned rule that gives that arm most often.

    Attributes:
        gain: Its value less its cost, per person in the cohort, over the control's.
        hoped: The best guess at that gain, given any earlier tests.
        share: Of people whom it treats.
        allowed: Whether it keeps to the limits, and treats only those who had a chance of it.
    """

    arm: Label
    gain: Estimate
    hoped: float
    guardrails: Mapping[str, Guardrail] = field(default_factory=dict)
    share: float = 1.0
    targeted: bool = False
    allowed: bool = True

    @property
    def name(self) -> str:
        """As in `Policy.values`."""
        return "learned" if self.targeted else f"everybody: {self.arm}"

    def having(self, standing: Standing) -> list[str]:
        """The names of its guardrails that stand so."""
        return [name for name, each in self.guardrails.items() if each.standing == standing]

    def wins(self, minimum: float) -> bool:
        """Whether the goal is better by more than chance, and by enough."""
        return self.gain.lower > 0 and self.hoped >= minimum

    def state(self, minimum: float) -> State:
        if self.having("broken"):
            return "breaks a guardrail"
        if self.gain.upper < 0:
            return "harms"
        if self.gain.upper < minimum:
            return "too small"
        if not self.allowed:
            return "not allowed"
        return "passes" if self.wins(minimum) and not self.having("unsettled") else "unsettled"


def judge(
    candidates: Sequence[Candidate], minimum: float, targeting_pays: bool = False
) -> tuple[Action, Candidate]:
    """The action, and the candidate that it is about.

    An arm for everyone goes before a rule that stands no better, unless `targeting_pays`.
    """

    def merit(candidate: Candidate) -> tuple[bool, float]:
        return candidate.targeted == targeting_pays, np.nan_to_num(candidate.hoped, nan=-np.inf)

    passing = [each for each in candidates if each.state(minimum) == "passes"]
    if passing:
        return "ship", max(passing, key=merit)
    unsettled = [each for each in candidates if each.state(minimum) == "unsettled"]
    if unsettled:
        return "wait", max(unsettled, key=merit)
    return "keep", max(candidates, key=merit)
