"""A test day by day, with intervals that hold however often one looks."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from typing import Unpack

import numpy as np
import pandas as pd

from latelift.analysis.analysis import Analysis
from latelift.analysis.averages import OWN, tidy
from latelift.analysis.fitting import analyze
from latelift.analysis.hindcast import Hindcast, checked_metric
from latelift.cohort import Cohort, exposures, looks
from latelift.cohort.cohort import require_cohort
from latelift.decision.candidates import judge
from latelift.decision.deliberation import Deliberation
from latelift.decision.evidence import Evidence, followed_arms, lacking_follow_up
from latelift.decision.library import Library, read_library
from latelift.decision.record import Decision
from latelift.decision.terms import Terms, Weighing, guarded_names
from latelift.errors import InputError, Lack, LateliftWarning, cannot
from latelift.inference.estimator import whole_means
from latelift.inference.intervals import COLUMNS, Means, Row
from latelift.inference.sequential import information, planned_rows
from latelift.inference.source import ScoreSource
from latelift.learners.registry import DelayOption, LearnerOption
from latelift.learners.training import seed_from
from latelift.metrics.catalogue import goal_to_follow
from latelift.metrics.study import Fitting, once
from latelift.model.lenders import DRIFT, History, Lenders, lenders_of
from latelift.parallel.parts import threads
from latelift.response.horizons import checked_horizon
from latelift.types import Array, Label

BENEFIT = "stop for benefit"
HARM = "stop for harm"
GO_ON = "go on"
STOPS = {"passes": BENEFIT, "harms": HARM, "breaks a guardrail": HARM}  # by an arm's state
NOTHING_YET = "There are not yet responses in a control and another arm."


def monitor(
    cohort: Cohort | Analysis,
    *,
    horizon: float | None = None,
    planned: float | bool = True,
    measure: str | None = None,
    level: float = 0.95,
    every: float | None = None,
    cutoffs: Sequence[object] | None = None,
    library: Library | None = None,
    history: History = None,
    drift: float = DRIFT,
    learner: LearnerOption = "additive",
    delay: DelayOption = "auto",
    random_state: int | None = 0,
    n_jobs: int | None = None,
    **weighing: Unpack[Weighing],
) -> pd.DataFrame:
    """Each arm's effect at every look so far, and whether the test could have stopped there.

    Args:
        cohort: A `Cohort` with dates, or an `Analysis`, whose history is then used.
        horizon: Count responses up to this time; None for eventually. Fix it before the test.
        planned: The rows planned in all, or True for 20,000. Intervals hold at any size, and are
            narrowest near this one. Fix it before the test too.
        measure: The goal. By default that of `decide` where metrics or guardrails are named, and
            otherwise the response. One that has no end needs a horizon. A number known at once
            counts from its person's start.
        every: The time between looks, by default a day; or give the looks as `cutoffs`.
        library: As in `decide`. It bears on today's look alone.
        history, drift, learner, delay, random_state, n_jobs: As in `analyze`.
        weighing: `guardrails`, `minimum`, `value`, `cost` and the limits, as in `decide`.

    Returns:
        A row per `cutoff` and arm. It has the `rows` by then, `estimate`, `std_error`, `lower`,
        `upper` and `p_value`; the look's `action`, as in `decide`; and what that means for the
        arm, as its `decision`: "stop for benefit", "stop for harm" or "go on". A `note` says why a
        look has no answer. Earlier looks try no learned rule. Today's is `decide` itself, and its
        `instruction`, `reason` and `promise` are in the table's `attrs`. If it ships what harms
        another metric, a warning says so.

    Example:
        >>> monitor(cohort, horizon=14, planned=40_000).query("decision != 'go on'").head(1)
    """
    given = cohort if isinstance(cohort, Analysis) else None
    if isinstance(cohort, Analysis):
        history = cohort.lenders if history is None else history
        if cohort.measure != cohort.study.default:
            measure = measure or cohort.measure
        cohort = cohort.cohort
    _require_dates(cohort)
    guarded = guarded_names(weighing.get("guardrails"))
    measure = goal_to_follow(cohort, measure, guarded)
    measure = checked_metric(cohort, measure, checked_horizon(horizon), "monitor")
    size = planned_rows(planned, "planned")
    if size is None:
        raise InputError("planned must be the number of rows planned in all, or True.")
    terms = Terms.of(cohort, measure, horizon=horizon, sequential=size, level=level, **weighing)
    lifts = None if library is None else read_library(library, measure)
    if cutoffs is None:
        times = looks.look_times(cohort, every)
    else:
        times = looks.checked_cutoffs(cohort, cutoffs)

    with threads(n_jobs), warnings.catch_warnings(action="ignore", category=LateliftWarning):
        fitting = Fitting(learner, delay, seed_from(random_state))
        past = lenders_of(cohort, history, drift)
        judged = [terms.metrics[name] for name in (measure, *terms.margins)]
        if past and not given and not any(each.is_timed(terms.metrics) for each in judged):
            raise cannot("history", measure, Lack.TIME)
        course = _Course(looks.keyed(cohort), terms, times, fitting, past)
        course.hindcast(measure)  # refuses what cannot be followed
        if given is None or given.lenders is not past:
            given = _analysed(cohort, fitting, past, n_jobs)
        today = _today(given, terms, lifts)
        table = course.table(today)
    if today and today.decision.harms:
        warnings.warn(today.decision.instruction, LateliftWarning, stacklevel=2)
    return table


def looks_until(analysis: Analysis, decision: Decision) -> pd.DataFrame:
    """The table of `monitor`, ending in this analysis's effects and its sequential `decision`."""
    cohort = analysis.cohort
    terms = decision.terms
    _require_dates(cohort)
    horizon = checked_horizon(terms.horizon_of(terms.measure))
    checked_metric(cohort, terms.measure, horizon, "monitor")
    fitting = Fitting("additive", "auto", seed_from(analysis.model.random_state))
    times = looks.look_times(cohort, None)
    goal = analysis.about(terms.measure)
    course = _Course(looks.keyed(cohort), terms, times, fitting, analysis.lenders, goal.source)
    with threads(analysis.n_jobs), warnings.catch_warnings():
        warnings.simplefilter("ignore", LateliftWarning)
        return course.table(_Today.of(goal, decision))


@dataclass(frozen=True, eq=False)
class _Today:
    """The whole cohort's decision. `allowed` flags each arm that everyone may have."""

    decision: Decision
    allowed: Array
    is_rate: bool

    @staticmethod
    def of(analysis: Analysis, decision: Decision) -> "_Today":
        allowed = Deliberation(analysis, decision.terms).choice.open_to_all
        return _Today(decision, allowed, analysis.source.is_rate)


@dataclass(frozen=True, eq=False)
class _Course:
    """A test's metrics at each of its looks. Any `final` scores give the whole cohort's effects."""

    cohort: Cohort
    terms: Terms
    times: Sequence[looks.Cutoff]
    fitting: Fitting
    past: Lenders | None
    final: ScoreSource | None = None
    _hindcasts: dict[str, Hindcast] = field(default_factory=dict)

    def hindcast(self, measure: str) -> Hindcast:
        made = partial(Hindcast, self.cohort, measure, self.times, self.fitting, self.past, True)
        return once(self._hindcasts, measure, made)

    def table(self, today: _Today | None) -> pd.DataFrame:
        terms = self.terms
        table = tidy([row for k in range(len(self.times)) for row in self.look(k, today)])
        metric = terms.metrics[terms.measure]
        is_rate = today.is_rate if today else metric.has_delays
        table.attrs = {
            "level": terms.level,
            "unit": self.cohort.unit,
            "measure": terms.measure,
            "planned": terms.planned,
            "is_rate": is_rate,
            "quantity": metric.wording(terms.measure, is_rate).quantity,
            "instruction": today.decision.instruction if today else "Wait.",
            "reason": today.decision.reason if today else NOTHING_YET,
            "promise": today.decision.promise if today else "",
        }
        return table

    def look(self, k: int, today: _Today | None) -> list[Row]:
        """A row for each arm. A look at the whole cohort has `today`'s decision."""
        terms = self.terms
        labels = list(self.cohort.arms.labels)
        count = self.hindcast(terms.measure).rows(k)
        sources = cache(partial(self._source, k))
        allowed = today.allowed if today else terms.stakes.load <= 1
        evidence = Evidence(terms, labels, allowed, sources, count)
        if today and self.cohort.calendar and self.times[k] >= self.cohort.calendar[1]:
            action = today.decision.action
            states = today.decision.table["state"].tolist()
            shipped = today.decision.given
            final = self.final
        else:
            action, _ = judge(evidence.arms, terms.minimum)
            action = "fix" if self._was_broken(k, today) else action
            states = [candidate.state(terms.minimum) for candidate in evidence.arms]
            shipped = []
            final = None

        effects, why_not = self._effects(sources, final, information(count, terms.planned))
        horizon = checked_horizon(terms.horizon)
        is_timed = terms.metrics[terms.measure].is_timed(terms.metrics)
        rows = []
        for arm, own_state in zip(labels[1:], states, strict=False):
            about = {"cutoff": self.times[k], "arm": arm}
            about |= {"horizon": horizon if is_timed else np.nan, "rows": count}
            effect = dict.fromkeys(COLUMNS, np.nan) | effects.get(arm, {"note": why_not})
            state = "passes" if arm in shipped else own_state
            decision = GO_ON if action == "fix" else STOPS.get(state, GO_ON)
            rows.append(about | effect | {"decision": decision, "action": action})
        return rows

    def _was_broken(self, k: int, today: _Today | None) -> bool:
        """Today's faults were there all along, except that people come into a second arm later."""
        faults = today.decision.faults if today else ()
        return self._too_mixed[k] or any(fault.check != exposures.TWO_ARMS for fault in faults)

    @cached_property
    def _too_mixed(self) -> Array:
        return exposures.too_mixed(self.cohort.given, self.cohort.roles, self.times)

    def _source(self, k: int, measure: str) -> ScoreSource:
        """Refused, with the reason, while there is none."""
        hindcast = self.hindcast(measure)
        by = self.terms.horizon_of(measure) or 0.0
        if hindcast.past is None and 1.01 * hindcast.longest(k) < by:
            raise InputError(self._too_early)
        source = hindcast.source(k)
        if source is None:
            raise InputError(NOTHING_YET)
        return source

    def _effects(
        self, sources: Callable[[str], ScoreSource], final: ScoreSource | None, looked: float
    ) -> tuple[dict[Label, Row], str]:
        """The arms' effects on the goal, each by itself, and why any other has none."""
        horizon = self.terms.horizon_of(self.terms.measure)
        try:
            source = sources(self.terms.measure)
        except InputError as refusal:
            return {}, str(refusal)
        source = final or source
        if lacking_follow_up(source, horizon):
            return {}, self._too_early
        estimands = source.estimands(horizon)

        def means_of(some: ScoreSource) -> Means:
            return replace(whole_means(some.for_groups(estimands)), information=looked)

        means = means_of(source)
        unaided = means_of(source.own) if source.own else None
        effects = {}
        for arm in followed_arms(source, horizon):
            row = means.difference(arm, 0, self.terms.level)
            if unaided and "borrowed" in row:
                alone = unaided.difference(arm, 0, self.terms.level)
                row |= {f"own_{name}": alone[name] for name in OWN}
            effects[source.cohort.arms.labels[arm]] = row
        return effects, self._too_early

    @property
    def _too_early(self) -> str:
        by = checked_horizon(self.terms.horizon)
        return f"Too few people have been followed for {by:g} {self.cohort.unit}."


def _analysed(
    cohort: Cohort, fitting: Fitting, past: Lenders | None, n_jobs: int | None
) -> Analysis | None:
    """None while there is nothing to learn."""
    try:
        return analyze(
            cohort,
            learner=fitting.learner,
            delay=fitting.delay,
            random_state=fitting.seed,
            history=past,
            n_jobs=n_jobs,
        )
    except InputError:
        return None


def _today(analysis: Analysis | None, terms: Terms, lifts: pd.DataFrame | None) -> _Today | None:
    if analysis is None:
        return None
    try:
        own = analysis.about(terms.measure)
    except InputError:
        return None
    return _Today.of(own, Deliberation(own, terms, lifts).decision())


def _require_dates(cohort: Cohort) -> None:
    require_cohort(cohort)
    cohort.arms.require_discrete("monitor")
    cohort.require_comparison("monitor")
    if cohort.calendar is None:
        raise InputError(
            "monitor needs dates, to know what was known on each day. Give start, response and "
            "cutoff. Without dates, ask for ate(sequential=...) at each look."
        )
