"""A cohort's metrics, each fitted when it is first asked for, and all that their fits share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Protocol, TypeVar

from latelift.cohort import Cohort
from latelift.cohort.cohort import require_cohort
from latelift.cohort.records import Records
from latelift.cohort.rows import Rows
from latelift.errors import Lack, cannot, checked_measure
from latelift.inference.censoring import Censoring, fit_censoring
from latelift.inference.fitted import Fitted, FittedSource
from latelift.inference.propensity import Propensity, fit_propensity
from latelift.inference.selection import Lasting, Selection
from latelift.inference.source import ScoreSource
from latelift.learners.additive import Additive
from latelift.learners.likelihoods import Likelihood
from latelift.learners.neural import CFRDF, TDF
from latelift.learners.protocol import Learner
from latelift.learners.registry import DelayOption, LearnerOption, families_from, learner_from
from latelift.learners.task import Task
from latelift.learners.training import Training, members, train
from latelift.metrics.catalogue import metrics_of
from latelift.metrics.protocol import FittedMetric, Metric
from latelift.metrics.total.path import Path
from latelift.response.calendar_time import Calendar
from latelift.response.cohort_tables import knots_of
from latelift.response.follow_up import Support
from latelift.response.history import Shape
from latelift.types import Label

T = TypeVar("T")

SEED_STEP = 1_000_003  # so that the repeats of neighbouring seeds share no split


@dataclass(frozen=True)
class Fitting:
    """The options of `analyze`. With `sampled`, models are fitted to the cohort's sample alone."""

    learner: LearnerOption = "auto"
    delay: DelayOption = "auto"
    seed: int = 0
    repeats: int = 1
    sampled: bool = False

    def check(self, cohort: Cohort) -> None:
        learner_from(self.learner, cohort.arms)
        families_from(self.delay)


class Past(Protocol):
    """What finished studies lend to each arm: to a first response, and to a total."""

    @property
    def drift(self) -> float: ...

    def shapes(self, measure: str, labels: Sequence[Label]) -> Sequence[Shape | None]: ...

    def paths(self, measure: str, labels: Sequence[Label]) -> Sequence[Sequence[Path]]: ...


class Study:
    """Its metrics borrow from any `past`.

    Unless it is `analysed`, predictors work out their own follow-up, and need no propensity.
    """

    def __init__(
        self,
        cohort: Cohort,
        fitting: Fitting,
        past: Past | None = None,
        analysed: bool = True,
    ) -> None:
        require_cohort(cohort)
        cohort.require_comparison("Fitting")
        fitting.check(cohort)
        self.cohort = cohort
        self.fitting = fitting
        self.past = past
        self.analysed = analysed
        self.metrics = metrics_of(cohort)
        self.default = next(iter(self.metrics))
        self.has_delays = any(metric.has_delays for metric in self.metrics.values())
        if fitting.delay != "auto" and not self.has_delays:
            cohort.require_times("A delay family")
            raise cannot("A delay family", self.default, Lack.DELAY)
        seeds = [(fitting.seed + k * SEED_STEP) % 2**32 for k in range(fitting.repeats)]
        self.splits = [Split(self, seed) for seed in seeds]
        self._measured: dict[str, Cohort] = {}
        self._unaided: dict[str, FittedSource] = {}
        self._fitted: dict[str, FittedSource] = {}
        self._sources: dict[str, ScoreSource] = {}

    def name(self, measure: str | None) -> str:
        return checked_measure(list(self.metrics), measure)

    @cached_property
    def calendar(self) -> Calendar:
        return Calendar.of(self.cohort)

    def fitted_metric(self, name: str) -> FittedMetric:
        metric = self.metrics[name]
        assert isinstance(metric, FittedMetric)
        return metric

    def measured(self, name: str) -> Cohort:
        """The cohort with one fitted metric's outcome."""
        metric = self.fitted_metric(name)
        return once(self._measured, name, lambda: metric.measured(name, self.cohort))

    def source(self, name: str) -> ScoreSource:
        return once(self._sources, name, lambda: self.metrics[name].source(name, self.fitted))

    def fitted(self, name: str) -> FittedSource:
        """A fitted metric's scores, with anything that it borrows."""
        return once(self._fitted, name, lambda: self.borrowing(name, self.unaided(name)))

    def unaided(self, name: str) -> FittedSource:
        """Its own scores, averaged over the splits."""
        return once(self._unaided, name, lambda: self._averaged(name))

    def borrowing(self, name: str, source: FittedSource) -> FittedSource:
        """Some scores of a fitted metric, with what the past lends to it."""
        return source if self.past is None else self.fitted_metric(name).aided(source, self.past)

    def lent_to(self, name: str) -> Sequence[Shape | None]:
        return self.past.shapes(name, self.cohort.arms.labels) if self.past else ()

    def without_history(self) -> "Study":
        """The same fits, with nothing borrowed."""
        other = Study(self.cohort, self.fitting)
        other.calendar = self.calendar
        other.splits = [replace(split, study=other) for split in self.splits]
        other._measured = self._measured
        other._unaided = self._unaided
        return other

    def _averaged(self, name: str) -> FittedSource:
        first, *others = [split.source(name) for split in self.splits]
        return first.averaged(others) if others else first


@dataclass(frozen=True, eq=False)
class Split:
    """One set of folds, with the propensity and the censoring model that its metrics share."""

    study: Study
    seed: int
    _trainings: dict[str, Training] = field(default_factory=dict)
    _censorings: dict[str, Censoring] = field(default_factory=dict)
    _propensities: dict[str, Propensity] = field(default_factory=dict)
    _selections: dict[str, Selection] = field(default_factory=dict)

    @property
    def cohort(self) -> Cohort:
        return self.study.cohort

    @property
    def fitting(self) -> Fitting:
        return self.study.fitting

    def training(self, name: str) -> Training:
        metric = self.study.fitted_metric(name)
        cohort = self.study.measured(name)
        if name not in self._trainings:
            metric.require_something(name, cohort)
            self._trainings[name] = metric.train(cohort, self)
        return self._trainings[name]

    def train(
        self,
        metric: Metric,
        cohort: Cohort,
        likelihoods: Sequence[Likelihood],
        prepare: Callable[[Rows], Rows] | None = None,
    ) -> Training:
        learner = self._learner(metric)
        return train(cohort, self._task(cohort), self.study.calendar, learner, likelihoods, prepare)

    def source(self, name: str) -> FittedSource:
        metric = self.study.fitted_metric(name)
        fitted = Fitted(name, bool(metric.desirable), self.training(name), self.propensity)
        return metric.fitted_source(fitted, self)

    def follow_up(self, name: str) -> tuple[Sequence[Support], Sequence[Shape | None]]:
        """For a predictor: the arms as the analysis found them, or else what they may borrow."""
        if self.study.analysed:
            return self.study.fitted(name).arms, ()
        return (), self.study.lent_to(name)

    @property
    def propensity(self) -> Propensity:
        def fit() -> Propensity:
            trees = not isinstance(learner_from(self.fitting.learner, self.cohort.arms), Additive)
            split = self.study.calendar.split
            return fit_propensity(self.cohort, self._task(self.cohort), split, trees=trees)

        return once(self._propensities, "arms", fit)

    @property
    def own_censoring(self) -> Censoring:
        """Of the cohort's own response, whose follow-up may be known only until it came."""

        def fit() -> Censoring:
            if self.cohort.roles.entry is None:
                return self._censoring(self.cohort)
            split = self.study.calendar.split
            return self.selection.censoring(self.cohort, self._task(self.cohort), split)

        return once(self._censorings, "own", fit)

    @property
    def selection(self) -> Selection:
        """With delayed entry: who lasted until it."""

        def fit() -> Selection:
            names = [name for name in ("response", "competing") if name in self.cohort.measures]
            lasting = Lasting.of([self.training(name) for name in names])
            return Selection.fitted(self._task(self.cohort), lasting)

        return once(self._selections, "own", fit)

    @property
    def window_censoring(self) -> Censoring:
        """Of everything else, for which each person's whole window is known."""

        def fit() -> Censoring:
            return self._censoring(self.cohort.measured("", Records.window, self.cohort.clock))

        return once(self._censorings, "window", fit)

    def _censoring(self, cohort: Cohort) -> Censoring:
        return fit_censoring(self._task(cohort), knots_of(cohort), self.study.calendar.split)

    def _task(self, cohort: Cohort) -> Task:
        task = Task.of(cohort, self.seed)
        return task.sampled() if self.fitting.sampled else task

    def _learner(self, metric: Metric) -> Learner:
        """The neural learners describe a first response. Beside one, other metrics get "auto"."""
        learner = learner_from(self.fitting.learner, self.cohort.arms)
        neural = any(isinstance(member, CFRDF | TDF) for member in members(learner))
        if neural and self.study.has_delays and not metric.has_delays:
            return learner_from("auto", self.cohort.arms)
        return learner


def once(known: dict[str, T], name: str, make: Callable[[], T]) -> T:
    if name not in known:
        known[name] = make()
    return known[name]
