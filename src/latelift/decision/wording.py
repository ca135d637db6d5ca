"""A decision in plain sentences."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from latelift.analysis import Analysis
from latelift.decision.candidates import Candidate, Estimate, Harm
from latelift.decision.terms import Terms
from latelift.decision.waiting import HOPELESS, Wait
from latelift.errors import Doubt
from latelift.figures import Style, amount, arm_name, capitalised, joined, span, when, whole
from latelift.types import Label

FIX = "Fix the test before acting on it."
NOT_PROJECTED = "A test with daily looks waits for its horizon, and is not projected to it."


@dataclass(frozen=True, eq=False)
class Wording:
    """The sentences about one analysis, under some terms."""

    analysis: Analysis
    terms: Terms

    # Instructions

    def ship(self, chosen: Candidate, arms: Sequence[Label], drawbacks: Sequence[str]) -> str:
        """Any drawback comes before the advice."""
        given = joined(map(self.arm, arms), "or")
        advice = f"give {given} to everyone."
        if chosen.targeted:
            rest = f", and {self.control} to the rest" if chosen.share < 0.9995 else ""
            advice = f"give {given} to the {_share(chosen.share)} whom the rule picks{rest}."
        if drawbacks:
            return f"{capitalised(joined(drawbacks))}. Only if you accept that, {advice}"
        return capitalised(advice)

    def drawbacks(self, chosen: Candidate, harmed: Sequence[str], reversed: bool) -> list[str]:
        found = []
        if harmed:
            found.append(f"{self.name(chosen)} harms {joined(map(self.quantity, harmed))}")
        if reversed:
            found.append("a later horizon reverses this advice")
        return found

    def keep(self) -> str:
        return f"Stay with {self.control}."

    def projected(self, opening: str, seen: float) -> str:
        return f"{opening} projected from the first {self._time(seen)}."

    def breached(self, chosen: Candidate, measures: Sequence[str]) -> str:
        """What comes before "wait", if anything."""
        if not measures:
            return ""
        guarded = joined(map(self.quantity, measures))
        return f"So far, {self.name(chosen)} breaks the guardrail on {guarded}. "

    def wait(self, wait: Wait) -> str:
        if np.isfinite(wait.time):
            return f"Wait about {self._time(wait.time)}."
        if np.isfinite(wait.rows):
            return f"Wait for about {whole(wait.rows)} more people."
        return "Wait: the test cannot tell yet."

    # Reasons

    def tried(self, n_arms: int) -> str:
        """The candidates, where there was more than one."""
        arms = "an arm" if n_arms == 1 else f"{n_arms} arms"
        if self.terms.tries_rule and n_arms:
            return f"{arms} and a rule"
        return arms if n_arms > 1 else ""

    def shown(self, chosen: Candidate, tried: str) -> str:
        allowing = [f"for trying {tried}"] if tried else []
        if self.terms.planned:
            allowing.append("for daily looks")
        allowance = f", allowing {joined(allowing)}" if allowing else ""
        sentences = [f"{self.standing(chosen)}, which is more than chance{allowance}."]
        if chosen.guardrails:
            sentences.append("Every guardrail is shown to be within its margin.")
        return " ".join(sentences)

    def ruled_out(self, chosen: Candidate, candidates: Sequence[Candidate]) -> str:
        state = chosen.state(self.terms.minimum)
        if state == "breaks a guardrail":
            name = chosen.having("broken")[0]
            reason = (
                f"{capitalised(self.name(chosen))} breaks a guardrail: {self._guard(chosen, name)}."
            )
        elif state == "not allowed":
            reason = (
                f"{capitalised(self.name(chosen))} cannot go to everyone, as that would pass a "
                "limit or treat people who had no chance of it, and no rule was found that gains "
                "by choosing among them."
            )
        elif state == "harms":
            reason = f"{self.standing(chosen)}, which is a loss."
        else:
            reason = f"{self.standing(chosen)}, so it cannot reach the minimum of {self._minimum}."
        return reason + (" No other arm can be shipped either." if len(candidates) > 1 else "")

    def unsettled(self, chosen: Candidate, tried: str) -> str:
        best = " is the best so far. It" if tried else ""
        standing = self.standing(chosen, best)
        if chosen.wins(self.terms.minimum):
            name = chosen.having("unsettled")[0]
            return f"{standing}. But a guardrail is not settled: {self._guard(chosen, name)}."
        if chosen.gain.lower > 0:
            return f"{standing}, and the gain may fall short of the minimum of {self._minimum}."
        allowance = f" among {tried}" if tried else ""
        return f"{standing}, which may be chance{allowance}."

    def how_long(self, wait: Wait) -> str:
        if np.isinf(wait.rows):
            reason = f"To settle it would take over {HOPELESS} times as many people."
            cure = " Name the least gain worth having as minimum, and the test can end in 'keep'."
            return reason if self.terms.minimum else reason + cure
        if np.isnan(wait.rows):
            return f"Look again in about {self._time(wait.time)}." if wait.time > 0 else ""
        pace = f", or {self._time(wait.time)} at the pace so far," if wait.time > 0 else ""
        return f"If the estimates are right, about {whole(wait.rows)} more people{pace} will tell."

    def too_early(self) -> str:
        supported = span(self.analysis.supported_horizon, self.analysis.cohort.unit)
        return f"Many responses may be still to come: a horizon up to {supported} can tell sooner."

    def harm(self, chosen: Candidate, harms: Mapping[str, Harm]) -> list[str]:
        name = capitalised(self.name(chosen))
        return [
            f"{name} {self._harmful(measure, harm)}: metric {measure!r} is clearly worse."
            for measure, harm in harms.items()
        ]

    def breach(self, chosen: Candidate, breaches: Mapping[str, Harm]) -> list[str]:
        name = capitalised(self.name(chosen))
        return [
            f"{name} {self._harmful(measure, harm)}, which is already past the margin."
            for measure, harm in breaches.items()
        ]

    def promised_range(self, chosen: Candidate, expected: Estimate) -> str:
        """A projection's centre is no promise."""
        if chosen.targeted or not expected.is_known:
            return ""
        measure = self.terms.measure
        style = self._style(measure)
        return (
            f"Expect anything from {style.difference(expected.lower)} to "
            f"{style.difference_with_unit(expected.upper)} in {self.quantity(measure)}"
            f"{self._when(measure)} from {self.arm(chosen.arm)}."
        )

    def promise(self, chosen: Candidate, expected: Estimate, n_lifts: int, n_arms: int) -> str:
        """`n_lifts` is 0 unless a library was used."""
        if chosen.targeted or not expected.is_known:
            return ""
        measure = self.terms.measure
        basis = ", allowing for its having been chosen" if n_arms > 1 else ""
        if n_lifts:
            basis = f", given how {n_lifts:,} earlier lifts turned out"
        return (
            f"Expect {self._size(measure, expected)} in {self.quantity(measure)}"
            f"{self._when(measure)} from {self.arm(chosen.arm)}{basis}."
        )

    def taken(self) -> str:
        return f"No goal was named, so it is taken to be metric {self.terms.measure!r}."

    def doubts(self, doubts: Sequence[Doubt]) -> str:
        return " ".join(f"{doubt.message} {doubt.remedy}" for doubt in doubts)

    # Parts

    @property
    def control(self) -> str:
        return self.arm(self.analysis.cohort.arms.control)

    def arm(self, label: Label) -> str:
        cohort = self.analysis.cohort
        return arm_name(label, cohort.arms.labels, cohort.roles.treatment)

    def name(self, candidate: Candidate) -> str:
        return "the learned rule" if candidate.targeted else self.arm(candidate.arm)

    def quantity(self, measure: str) -> str:
        return self.terms.metrics[measure].wording(measure, self._style(measure).is_rate).quantity

    def standing(self, candidate: Candidate, aside: str = "") -> str:
        """What it does for the goal: in net value if there are prices, and else in the metric."""
        name = capitalised(self.name(candidate)) + aside
        measure = self.terms.measure
        gain = candidate.gain
        stakes = self.terms.stakes
        if not stakes.priced:
            return f"{name} {self.change(measure, gain.times(stakes.value))}"
        worth = f"{amount(gain.estimate)} ({amount(gain.lower)} to {amount(gain.upper)})"
        return f"{name} is worth {worth} a person{self._when(measure)}, net of costs"

    def change(self, measure: str, effect: Estimate) -> str:
        size = self._size(measure, effect)
        return f"changes {self.quantity(measure)}{self._when(measure)} by {size}"

    def _harmful(self, measure: str, harm: Harm) -> str:
        by_then = replace(self, terms=replace(self.terms, horizon=harm.horizon))
        return by_then.change(measure, harm.effect)

    def _guard(self, candidate: Candidate, measure: str) -> str:
        guardrail = candidate.guardrails[measure]
        if not guardrail.effect.is_known:
            return f"the effect on metric {measure!r} cannot be told yet"
        margin = self._style(measure).difference_with_unit(guardrail.margin).lstrip("+")
        return f"it {self.change(measure, guardrail.effect)}, and the margin is {margin}"

    def _size(self, measure: str, effect: Estimate) -> str:
        style = self._style(measure)
        limits = f"{style.difference(effect.lower)} to {style.difference(effect.upper)}"
        return f"{style.difference_with_unit(effect.estimate)} ({limits})"

    def _style(self, measure: str) -> Style:
        source = self.analysis.study.source(measure)
        return Style(source.is_rate, self.terms.metrics[measure].unit or "")

    def _when(self, measure: str) -> str:
        source = self.analysis.study.source(measure)
        (estimand,) = source.estimands(self.terms.horizon_of(measure))
        if np.isnan(estimand.horizon):
            return ""
        return f" {when(estimand.horizon, self.analysis.cohort.unit)}"

    def _time(self, time: float) -> str:
        return span(time, self.analysis.cohort.unit)

    @property
    def _minimum(self) -> str:
        terms = self.terms
        if terms.stakes.priced:
            return amount(terms.minimum)
        return self._style(terms.measure).difference_with_unit(terms.minimum).lstrip("+")


def _share(share: float) -> str:
    return f"{share:.0%}" if 0.01 <= share <= 0.99 or share > 0.9995 else f"{share:.1%}"
