"""The steps from an analysis to its decision."""

import warnings
from collections.abc import Mapping
from dataclasses import asdict, astuple, dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from latelift.analysis import Analysis
from latelift.decision import gates, waiting
from latelift.decision.candidates import Action, Candidate, Estimate, Guardrail, Harm, judge
from latelift.decision.evidence import Contrasts, Evidence, followed_arms
from latelift.decision.promise import FEWEST_LIFTS, Promises
from latelift.decision.record import Decision
from latelift.decision.terms import Terms, check_rate_margin
from latelift.decision.waiting import Wait
from latelift.decision.wording import FIX, NOT_PROJECTED, Wording
from latelift.errors import Doubt, InputError, LateliftWarning
from latelift.inference.projection import AS_BEFORE, ASSUMPTION
from latelift.metrics.catalogue import watched
from latelift.parallel.parts import Parts, threads
from latelift.policy import Policy
from latelift.policy.learning import Choice
from latelift.types import Array, Label

ESTIMATES = ["estimate", "std_error", "lower", "upper"]


@dataclass(frozen=True, eq=False)
class Deliberation:
    """`analysis` is about the goal. `lifts` are those of earlier tests."""

    analysis: Analysis
    terms: Terms
    lifts: pd.DataFrame | None = None
    goal_was_taken: bool = False

    def decision(self) -> Decision:
        with threads(self.analysis.n_jobs):
            for name, margin in self.terms.margins.items():
                if self.evidence.guarded[name].means:
                    if self.evidence.sources(name).is_rate:
                        check_rate_margin(name, margin)
                    self.analysis.about(name)  # raises any warnings about it
            with warnings.catch_warnings(action="ignore", category=LateliftWarning):
                return self._decision()

    def _decision(self) -> Decision:
        terms = self.terms
        action, chosen = self.ruling
        is_broken = action == "fix"
        instruction, reason = self._sentences()
        return Decision(
            action=action,
            arm=None if is_broken else chosen.arm,
            targeted=chosen.targeted and not is_broken,
            given=self.given,
            instruction=instruction,
            reason=reason,
            promise=self._promise() if action == "ship" else "",
            expected=Estimate() if is_broken else self._expected,
            gain=Estimate() if is_broken else chosen.gain,
            policy=self._policy,
            learned=self._learned[0] if self._learned else None,
            table=self._table(),
            guardrails=_guardrail_table(chosen.guardrails),
            harms={name: harm.effect for name, harm in self._harms.items()},
            wait=self._wait if action == "wait" else None,
            faults=self.faults,
            projected_from=self._projected_from,
            measure=terms.measure,
            horizon=self._horizon,
            minimum=terms.minimum,
            level=terms.level,
            sequential=terms.planned,
            terms=terms,
        )

    # The evidence

    @cached_property
    def faults(self) -> list[Doubt]:
        return gates.faults(self.analysis)

    @cached_property
    def choice(self) -> Choice:
        """Where the horizon has no answer, policies are valued by the supported one."""
        terms = self.terms
        source = self.analysis.source
        horizon = terms.horizon_of(terms.measure)
        if not followed_arms(source, horizon, terms.projects):
            horizon = source.firm_horizon
        return Choice.of(self.analysis, terms.stakes, horizon, terms.depth, terms.level)

    @cached_property
    def evidence(self) -> Evidence:
        cohort = self.analysis.cohort
        labels = list(cohort.arms.labels)
        allowed = self.choice.open_to_all
        return Evidence(self.terms, labels, allowed, self.choice.worth.sources, len(cohort))

    @cached_property
    def _guarded_choice(self) -> Choice:
        """An arm that breaks a guardrail reverses no advice by gaining more."""
        barred = tuple(arm.name for arm in self.evidence.arms if arm.having("broken"))
        return replace(self.choice, barred=barred)

    @cached_property
    def _learned(self) -> tuple[Policy, Parts[Array]] | None:
        if self.terms.tries_rule and self.evidence.gains.means and not self.faults:
            return self._guarded_choice.learned()
        return None

    @cached_property
    def _promises(self) -> Promises:
        terms = self.terms
        effects = self.evidence.effects(terms.measure)
        return Promises(effects, self.evidence.gains, terms.stakes.value, terms.level, self.lifts)

    @cached_property
    def candidates(self) -> list[Candidate]:
        arms = [self._promises.hoping(arm) for arm in self.evidence.arms]
        rule = self.evidence.rule(self.choice, *self._learned) if self._learned else None
        return [*arms, rule] if rule else arms

    # The ruling

    @cached_property
    def ruling(self) -> tuple[Action, Candidate]:
        action, chosen = judge(self.candidates, self.terms.minimum)
        if self.faults:
            return "fix", chosen
        if self._learned and self.candidates[-1].targeted and not chosen.targeted:
            _, choices = self._learned
            choice = self.choice
            lead = self.evidence.lead(choice, choice.worth, choices, chosen.name, self.terms.level)
            return judge(self.candidates, self.terms.minimum, targeting_pays=lead.lower > 0)
        return action, chosen

    @cached_property
    def given(self) -> list[Label]:
        """The treated arms that the advice gives to anyone."""
        action, chosen = self.ruling
        if action != "ship":
            return []
        if not (chosen.targeted and self._learned):
            return [chosen.arm]
        return self.evidence.arms_given(self._learned[1])

    @cached_property
    def _policy(self) -> Policy:
        action, chosen = self.ruling
        if action != "ship":
            return self._guarded_choice.everyone(0)
        if chosen.targeted and self._learned:
            return self._learned[0]
        return self._guarded_choice.everyone(self.analysis.cohort.arms.number(chosen.arm))

    @cached_property
    def _expected(self) -> Estimate:
        action, chosen = self.ruling
        rivals = [each.arm for each in self.evidence.arms]
        shown = action == "ship" and not chosen.targeted
        return self._promises.expected(chosen.arm, rivals, shown)

    @cached_property
    def _harms(self) -> dict[str, Harm]:
        """What is shipped is held against every other metric that the cohort was given.

        Limits widen past follow-up, and must not hide a harm that has been seen.
        """
        action, _ = self.ruling
        terms = self.terms
        weighed = [terms.measure, *terms.margins]
        others = [name for name in watched(self.analysis.cohort) if name not in weighed]
        harms = {}
        for name in others if action == "ship" else ():
            harm = self._harm(self.evidence, name) or self._harm(self.evidence.so_far(name), name)
            if harm:
                harms[name] = harm
        return harms

    @cached_property
    def _breaches(self) -> dict[str, Harm]:
        """The best arm's guardrails that are unsettled by the horizon, and broken so far."""
        _, chosen = self.ruling
        breaches = {}
        for name in () if chosen.targeted else chosen.having("unsettled"):
            if harm := self._harm(self.evidence.so_far(name), name, self.terms.margins[name]):
                breaches[name] = harm
        return breaches

    def _harm(self, evidence: Evidence | None, measure: str, margin: float = 0.0) -> Harm | None:
        """The chosen candidate's effect on a metric, if it is clearly worse than the `margin`."""
        if evidence is None:
            return None
        _, chosen = self.ruling
        terms = evidence.terms
        try:
            if chosen.targeted and self._learned:
                effect = evidence.rule_effect(self.choice, self._learned[1], measure, terms.level)
            else:
                effect = evidence.effects(measure).of(chosen.arm, terms.level)
        except InputError:  # the metric cannot be projected so far
            return None
        if Guardrail(effect, margin, bool(terms.metrics[measure].desirable)).standing != "broken":
            return None
        return Harm(effect, terms.horizon)

    @cached_property
    def _wait(self) -> Wait:
        _, chosen = self.ruling
        doubling = self._projected_from or np.inf  # after which a projection is worth another look
        short_by = max(
            min(each.short_by, doubling) if each.is_projected else each.short_by
            for each in self._contrasts.values()
        )
        if short_by:
            return Wait(time=waiting.rounded(short_by))
        if self._is_too_early and not chosen.wins(self.terms.minimum):
            return Wait(time=waiting.rounded(self.analysis.follow_up["wait"].max()))
        cohort = self.analysis.cohort
        return waiting.for_more_people(chosen, self.terms.minimum, cohort, self._horizon)

    @property
    def _contrasts(self) -> dict[str, Contrasts]:
        """Of the goal and the guardrails."""
        return self.evidence.guarded | {self.terms.measure: self.evidence.gains}

    @cached_property
    def _projected_from(self) -> float | None:
        """The supported horizon, if the goal or a guardrail is projected from it."""
        horizons = [
            self.evidence.sources(name).firm_horizon
            for name, contrasts in self._contrasts.items()
            if contrasts.is_projected or contrasts.is_borrowed
        ]
        return None if self.faults else min(filter(None, horizons), default=None)

    @property
    def _is_too_early(self) -> bool:
        is_eventual = self.terms.horizon is None and bool(self.analysis.source.tails)
        return is_eventual and self.analysis.verdict(self.ruling[1].arm) == "too early"

    @property
    def _horizon(self) -> float | None:
        """The goal's."""
        asked = self.terms.horizon_of(self.terms.measure)
        return self.choice.options["horizon"] if asked is None else asked

    # What is said

    def _sentences(self) -> tuple[str, str]:
        """The instruction and the reason."""
        action, chosen = self.ruling
        say = Wording(self.analysis, self.terms)
        if action == "fix":
            return FIX, say.doubts(self.faults)
        n_arms = sum(each.allowed for each in self.evidence.arms)
        tried = say.tried(n_arms) if len(self.candidates) > 1 else ""
        if action == "ship":
            reversals = [doubt for doubt in self._policy.doubts if doubt.check == "reversal"]
            drawbacks = say.drawbacks(chosen, list(self._harms), bool(reversals))
            instruction = say.ship(chosen, self.given, drawbacks)
            reasons = [*say.harm(chosen, self._harms), *(doubt.message for doubt in reversals)]
            reasons.append(say.shown(chosen, say.tried(n_arms)))
        elif action == "keep":
            instruction = say.keep()
            reasons = [say.ruled_out(chosen, self.candidates)]
        else:
            instruction = say.breached(chosen, list(self._breaches)) + say.wait(self._wait)
            reasons = [self._why_wait(say, tried), *say.breach(chosen, self._breaches)]
            reasons.append(say.how_long(self._wait))
            reasons += [say.too_early()] if self._is_too_early else []
        if self._projected_from:
            if action == "wait":
                reasons.append(say.projected("The figures are", self._projected_from))
            else:
                instruction += " " + say.projected("This is", self._projected_from)
            reasons.append(self._assumption)
        reasons.append(say.doubts(gates.assumptions(self.analysis)))
        reasons += [say.taken()] if self.goal_was_taken else []
        reasons += [] if self._uses_library or self.lifts is None else [self._why_no_library]
        return instruction, " ".join(filter(None, reasons))

    def _why_wait(self, say: Wording, tried: str) -> str:
        _, chosen = self.ruling
        if chosen.gain.is_known:
            return say.unsettled(chosen, tried)
        gains = self.evidence.gains
        if gains.short_by and not self.terms.projects:
            return f"{gains.why_not} {NOT_PROJECTED}"
        return gains.why_not or "There are too few people or responses to tell."

    @property
    def _assumption(self) -> str:
        """What the projections rest on."""
        borrowed = [each.is_borrowed for each in self._contrasts.values() if each.is_projected]
        return AS_BEFORE if all(borrowed) else ASSUMPTION

    @property
    def _uses_library(self) -> bool:
        return self._promises.by_library(self.ruling[1].arm) is not None

    @property
    def _why_no_library(self) -> str:
        assert self.lifts is not None
        if self.evidence.gains.is_projected:
            return "The library is not used, as its lifts were seen and this one is projected."
        if len(self.lifts) >= FEWEST_LIFTS:
            return "The library is not used, as this test has no lift to compare with it."
        return (
            f"The library is not used: it has {len(self.lifts)} lifts on this metric, and needs "
            f"{FEWEST_LIFTS}."
        )

    def _promise(self) -> str:
        n_lifts = len(self.lifts) if self.lifts is not None and self._uses_library else 0
        say = Wording(self.analysis, self.terms)
        _, chosen = self.ruling
        if self.evidence.gains.is_projected:
            return say.promised_range(chosen, self._expected)
        return say.promise(chosen, self._expected, n_lifts, len(self.evidence.arms))

    def _table(self) -> pd.DataFrame:
        action, chosen = self.ruling
        rows = []
        for each in self.candidates:
            state = "not trusted" if action == "fix" else each.state(self.terms.minimum)
            about = {"policy": each.name, "arm": each.arm, "share_treated": each.share}
            standing = {"state": state, "chosen": each is chosen and action != "fix"}
            rows.append(about | asdict(each.gain) | standing)
        return pd.DataFrame(rows)


def _guardrail_table(guardrails: Mapping[str, Guardrail]) -> pd.DataFrame:
    rows = [
        [name, *astuple(each.effect), each.margin, each.desirable, each.standing]
        for name, each in guardrails.items()
    ]
    return pd.DataFrame(rows, columns=["measure", *ESTIMATES, "margin", "desirable", "state"])
