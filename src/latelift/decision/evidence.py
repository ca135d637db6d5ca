"""From the metrics' scores to candidates, with limits that hold for all of them at once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from latelift.cohort.arms import find_label
from latelift.decision.candidates import Candidate, Estimate, Guardrail
from latelift.decision.multiplicity import level_for_all, loadings, shared_out
from latelift.decision.terms import Terms
from latelift.errors import InputError
from latelift.figures import span
from latelift.inference.estimator import whole_means
from latelift.inference.intervals import Means
from latelift.inference.projection import AS_BEFORE
from latelift.inference.sequential import information, tail_area
from latelift.inference.source import ScoreSource
from latelift.parallel.parts import Parts
from latelift.policy import Policy
from latelift.policy.learning import Choice
from latelift.policy.stakes import Stakes
from latelift.policy.values import Worth
from latelift.response.horizons import as_numbers
from latelift.types import Array, Label

FURTHEST_DECIDED = 15  # supported horizons, such as a year from four weeks


@dataclass(frozen=True, eq=False)
class Contrasts:
    """Each of a metric's arms against the control. Without `means`, `why_not` says why."""

    labels: list[Label]
    means: Means | None = None
    followed: Sequence[int] = ()  # the arms that show the horizon
    why_not: str = ""
    short_by: float = 0.0  # how much longer follow-up must be to answer for the horizon

    @property
    def is_projected(self) -> bool:
        """From the test's own follow-up, with no history to show the horizon."""
        return self.means is not None and self.short_by > 0

    @property
    def is_borrowed(self) -> bool:
        """Whether every arm is projected, and on the course of a history."""
        if self.means is None:
            return False
        notes = [self.means.difference(arm, 0, 0.95).get("note", "") for arm in self.followed]
        return all(AS_BEFORE in str(note) for note in notes)

    def of(self, arm: Label, level: float) -> Estimate:
        number = find_label(arm, self.labels)
        if self.means is None or number is None or number not in self.followed:
            return Estimate()
        return Estimate.of(self.means.difference(number, 0, level))

    def covariance(self, arms: list[Label]) -> Array:
        """Of these arms' contrasts, all of which must be known."""
        assert self.means is not None
        numbers = [find_label(arm, self.labels) for arm in arms]
        unit = np.eye(len(self.labels))
        contrasts = unit[np.array(numbers, int)] - unit[0]
        shared = contrasts @ np.nan_to_num(self.means.covariance) @ contrasts.T
        errors = np.array([self.of(arm, 0.95).std_error for arm in arms])
        np.fill_diagonal(shared, errors**2)
        return shared

    def for_all(self, arms: list[Label], level: float) -> dict[Label, Estimate]:
        """Every arm's estimate, with limits that hold for the given `arms` at once."""
        known = [arm for arm in arms if 0 < self.of(arm, level).std_error < np.inf]
        each = level_for_all(loadings(self.covariance(known)), level) if known else level
        return {arm: self.of(arm, each) for arm in self.labels[1:]}


@dataclass(frozen=True, eq=False)
class Evidence:
    """What `rows` people show. `sources` gives a metric's scores, or refuses with the reason.

    `allowed` has a flag for each of the `labels`: whether everyone may have that arm.
    """

    terms: Terms
    labels: list[Label]
    allowed: Array
    sources: Callable[[str], ScoreSource]
    rows: int

    @cached_property
    def gains(self) -> Contrasts:
        return self._contrasts(self.terms.measure, self.terms.stakes)

    @cached_property
    def guarded(self) -> dict[str, Contrasts]:
        return {name: self.effects(name) for name in self.terms.margins}

    def effects(self, measure: str) -> Contrasts:
        return self._contrasts(measure, None)

    def so_far(self, measure: str) -> "Evidence | None":
        """By a metric's supported horizon. None unless the decision looks further than that."""
        try:
            source = self.sources(measure)
        except InputError:
            return None
        supported = source.firm_horizon
        (horizon,) = as_numbers(self.terms.horizon_of(measure))
        if supported is None or horizon <= supported or (np.isinf(horizon) and not source.tails):
            return None
        return replace(self, terms=replace(self.terms, horizon=supported))

    @property
    def levels(self) -> tuple[float, float]:
        """Of the arms together, and of the rule."""
        any_arm = bool(self.allowed[1:].any())
        return shared_out(self.terms.level, arms=any_arm, rule=self.terms.tries_rule)

    @cached_property
    def arms(self) -> list[Candidate]:
        """A candidate for each treated arm."""
        level, _ = self.levels
        allowed = dict(zip(self.labels[1:], self.allowed[1:].tolist(), strict=True))
        tried = [arm for arm in allowed if allowed[arm]]
        gains = self.gains.for_all(tried, level)
        effects = {name: each.for_all(tried, level) for name, each in self.guarded.items()}
        candidates = []
        for arm in allowed:
            gain = gains.get(arm, Estimate())
            own = {name: by_arm.get(arm, Estimate()) for name, by_arm in effects.items()}
            guardrails = self._guardrails(own)
            candidates.append(
                Candidate(arm, gain, self._hoped(gain), guardrails, allowed=allowed[arm])
            )
        return candidates

    def rule(self, choice: Choice, policy: Policy, choices: Parts[Array]) -> Candidate | None:
        """None unless the rule tells people apart, and gains enough on rows that it never saw."""
        learned = policy.values.set_index("policy").loc["learned"]
        given = self.arms_given(choices)
        share = float(learned["share_treated"])
        if len(given) + (share < 1 - 1e-9) < 2 or not learned["gain"] > self.terms.minimum:
            return None
        _, level = self.levels
        effects = {
            name: self.rule_effect(choice, choices, name, level).times(1 / share)
            for name in self.terms.margins
        }
        gain = self.lead(choice, choice.worth, choices, "nobody", level)
        guardrails = self._guardrails(effects)
        return Candidate(given[0], gain, self._hoped(gain), guardrails, share, targeted=True)

    def arms_given(self, choices: Parts[Array]) -> list[Label]:
        """The treated arms that a rule gives to anyone, the commonest first."""
        rows = choices.sum(partial(_arm_counts, len(self.labels)))
        order = np.argsort(-rows, kind="stable")
        return [self.labels[arm] for arm in order if arm and rows[arm]]

    def rule_effect(
        self, choice: Choice, choices: Parts[Array], measure: str, level: float
    ) -> Estimate:
        """On one metric, per person in the cohort."""
        if self.effects(measure).means is None:
            return Estimate()
        free = Stakes.free(len(self.labels))
        worth = Worth(self.sources(measure), self.sources, free, self.terms.horizon_of(measure))
        return self.lead(choice, worth, choices, "nobody", level)

    def lead(
        self, choice: Choice, worth: Worth, choices: Parts[Array], against: str, level: float
    ) -> Estimate:
        """A rule's lead over another policy."""
        as_wide = 1 - 2 * tail_area(level, information(self.rows, self.terms.planned))
        _, leads = choice.valued(worth, {"learned": choices}, as_wide)
        return Estimate.of(dict(leads.set_index("against").loc[against]))

    def _hoped(self, gain: Estimate) -> float:
        """A projection's centre is no better founded than the rest of its interval."""
        return gain.lower if self.gains.is_projected else gain.estimate

    def _guardrails(self, effects: dict[str, Estimate]) -> dict[str, Guardrail]:
        terms = self.terms
        return {
            name: Guardrail(effect, terms.margins[name], bool(terms.metrics[name].desirable))
            for name, effect in effects.items()
        }

    def _contrasts(self, measure: str, stakes: Stakes | None) -> Contrasts:
        """Of the net value under these `stakes`; without any, of the metric itself."""
        horizon = self.terms.horizon_of(measure)
        try:
            source = self.sources(measure)
        except InputError as nothing_yet:
            return Contrasts(self.labels, why_not=str(nothing_yet))
        labels = list(source.cohort.arms.labels)
        short_by = lacking_follow_up(source, horizon)
        answered = followed_arms(source, horizon, self.terms.projects)
        if not answered:
            assert horizon is not None
            needed = _needed_to_project(source, horizon) if self.terms.projects else 0.0
            if lacking := lacking_follow_up(source, needed):
                source.estimands(horizon)  # refuses a horizon that no projection reaches
                why_not = _too_young(horizon, needed, source.cohort.unit)
                return Contrasts(labels, why_not=why_not, short_by=lacking)
            why_not = f"Too few people have been followed for {horizon:g} {source.cohort.unit}."
            return Contrasts(labels, why_not=why_not, short_by=short_by)
        if stakes is None:
            table = source.for_groups(source.estimands(horizon))
        else:
            present = np.array([find_label(label, self.labels) for label in labels])
            table = stakes.among(present).net(source, self.sources, horizon)
        looked = information(self.rows, self.terms.planned)
        means = replace(whole_means(table), information=looked)
        return Contrasts(labels, means, answered, short_by=short_by)


def lacking_follow_up(source: ScoreSource, horizon: float | None) -> float:
    """How much longer the control and some other arm must be followed to show the horizon."""
    control, *others = _gaps(source, horizon)
    return max(control, min(others))


def followed_arms(source: ScoreSource, horizon: float | None, projects: bool = False) -> list[int]:
    """The numbers of the treated arms that, with the control, show the horizon. If the decision
    `projects`, those that are followed for long enough to project to it count too."""

    def is_projected(arm: int) -> bool:
        if not projects or horizon is None:
            return False
        support = source.arms[arm]
        return support.projects(horizon) and support.horizon >= _needed_to_project(source, horizon)

    control, *others = (
        not gap or is_projected(arm) for arm, gap in enumerate(_gaps(source, horizon))
    )
    return [arm for arm, is_answered in enumerate(others, 1) if control and is_answered]


def _needed_to_project(source: ScoreSource, horizon: float) -> float:
    """The follow-up. A first response needs none, as its limits allow for all who are silent."""
    return 0.0 if source.tails else horizon / FURTHEST_DECIDED


def _too_young(horizon: float, needed: float, unit: str) -> str:
    return (
        f"To decide on {span(horizon, unit)} takes {span(needed, unit)} of follow-up, or a "
        "history. A test's first days cannot tell a gain from one that is paid back later."
    )


def _gaps(source: ScoreSource, horizon: float | None) -> list[float]:
    if horizon is None:
        return [0.0] * len(source.cohort.arms)
    return [_gap(source, arm, horizon) for arm in range(len(source.arms))]


def _gap(source: ScoreSource, arm: int, horizon: float) -> float:
    supported = source.arms[arm].horizon
    is_shown = horizon <= supported * (1 + 1e-5) or source.borrows(arm, horizon)
    return 0.0 if is_shown else horizon - supported


def _arm_counts(n_arms: int, choices: Array) -> Array:
    return np.bincount(choices[:, 1], minlength=n_arms)
