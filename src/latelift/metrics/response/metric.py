"""Whether a person responds by the horizon: the cohort's own response, or any other."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pandas as pd

from latelift.cohort import Cohort
from latelift.cohort.clock import Clock
from latelift.cohort.first_response import FirstResponse
from latelift.cohort.outcome import Outcome
from latelift.cohort.records import Records
from latelift.errors import InputError
from latelift.inference.checks import Check, calibration_check
from latelift.inference.fitted import Fitted, FittedSource
from latelift.inference.source import ScoreSource
from latelift.learners.likelihoods import Cure
from latelift.learners.registry import families_from
from latelift.learners.training import Training
from latelift.metrics.protocol import Aspects, FittedMetric, Wording
from latelift.metrics.response import checks, history_checks
from latelift.metrics.response.entered import EnteredSource
from latelift.metrics.response.predictor import CurePredictor
from latelift.metrics.response.scores import ResponseSource, responses
from latelift.metrics.response.visited import VisitedSource
from latelift.metrics.selection import OfEvents
from latelift.response.heap import Heaped, suspected
from latelift.response.onset import AfterOnset

if TYPE_CHECKING:
    from latelift.metrics.study import Past, Split

EARLIER = 1e-3  # of a typical delay: the onset of exact times, so that none falls right on it
FEWEST_ALIKE = 30  # responses: so many with one delay, and none with another, are no accident


@dataclass(frozen=True, kw_only=True)
class FirstEvent(FittedMetric):
    """The cohort's own first response. Subclasses read other ones."""

    has_delays: ClassVar[bool] = True
    aspects: ClassVar[Aspects] = "whether and when"

    def outcome(self, records: Records) -> Outcome:
        return records.own

    def train(self, cohort: Cohort, split: "Split") -> Training:
        rows = cohort.sample
        delays = cohort.clock.scaled(rows.time[rows.event])
        families = list(families_from(split.fitting.delay))
        if onset := self.onset(cohort):
            families = [AfterOnset(family, onset) for family in families]
        if len(delays) >= FEWEST_ALIKE and np.ptp(delays) == 0:
            families = families[:1]  # all would narrow without end, and none fit better
        heap = None if onset else suspected(rows.take(rows.outcome.shows_start), cohort.clock)
        if heap:
            families += [Heaped(family, heap) for family in families]
        opening = heap.end if heap else 0.0
        likelihoods = [Cure(family.adapted(delays), cohort.clock, opening) for family in families]
        return split.train(self, cohort, likelihoods)

    def onset(self, cohort: Cohort) -> float:
        """The scaled time before which the model has no response."""
        return float(cohort.clock.scaled(cohort.origin)) if cohort.origin else 0.0

    def require_something(self, name: str, cohort: Cohort) -> None:
        if not cohort.means.any():
            raise InputError(
                f"There are no responses {self.origin(name, cohort)} among the {len(cohort):,} "
                "rows, so there is nothing to learn yet. Check the column and the cut-off, or wait."
            )

    def origin(self, name: str, cohort: Cohort) -> str:
        roles = cohort.roles
        return "in the log" if roles.log else f"in column {roles.event or roles.response!r}"

    def rival(self, cohort: Cohort) -> str | None:
        """The name of the metric whose event rules this one out. With a log there is none, as
        its competing event may also come later."""
        competes = cohort.roles.competes and "competing" in cohort.measures
        return "competing" if competes and not cohort.roles.log else None

    def companion(self, cohort: Cohort) -> str | None:
        return self.rival(cohort) or super().companion(cohort)

    def fitted_source(self, fitted: Fitted, split: "Split") -> ResponseSource:
        name = self.rival(split.cohort)
        rival = split.training(name) if name else None
        if split.cohort.roles.entry is not None:
            return EnteredSource(fitted, split.own_censoring, rival, split.selection)
        if split.cohort.roles.last_negative is not None:
            return VisitedSource(fitted, split.own_censoring)
        return ResponseSource(fitted, split.own_censoring, rival)

    def fitted_predictor(self, name: str, split: "Split") -> CurePredictor:
        training = split.training(name)
        return CurePredictor.of(name, bool(self.desirable), training, *split.follow_up(name))

    def aided(self, source: FittedSource, past: "Past") -> ResponseSource:
        shapes = past.shapes(source.measure, source.cohort.arms.labels)
        return responses(source, "history").borrowing(shapes)

    def loans(self, source: ScoreSource) -> pd.DataFrame:
        if source.own is None:
            return super().loans(source)
        return history_checks.loans(responses(source, "borrowed"))

    def wording(self, name: str, is_rate: bool) -> Wording:
        one = "response" if self.desirable else "event"
        return Wording(f"the rate of {self.label or name}", one, f"{one}s")

    def model_checks(self, source: ScoreSource) -> Iterator[Check]:
        yield from checks.run(responses(source, "A check"))
        yield calibration_check(source)


@dataclass(frozen=True)
class Responded(OfEvents, FirstEvent):
    """The share of people with a first response by the horizon, or in the end.

    Args:
        column: A column of the people with the time of each one's response, empty if none has
            come. Without it, the response is a person's first event in the log.
        where: {column: a value or a list of values}, which such an event must match.
        after: Only a response at this time since the start, or later, counts. With a log, that is
            "any event from then on", as in retention.
        desirable: False where a response is bad, such as unsubscribing.

    Example:
        >>> Responded(after=21), Responded("unsubscribed_at", desirable=False)
    """

    column: Hashable = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.column is not None and self.where:
            raise InputError("where chooses among a log's events. Leave out either it or column.")

    def needs_log(self) -> bool:
        return self.column is None

    def people_columns(self) -> list[Hashable]:
        return [] if self.column is None else [self.column]

    date_columns = people_columns

    def outcome(self, records: Records) -> FirstResponse:
        if self.column is None:
            events, counted = self.real_events(records)
            return records.first_of(events.take(counted))
        return records.dated_in(self.column, self.after)

    def clock(self, name: str, cohort: Cohort) -> Clock:
        """A log's steps are read from all of its first events, of which this may have few."""
        rows = cohort.sampled(name, self.outcome)
        resolution = cohort.resolution if self.column is None else cohort.roles.resolution
        own = Clock.read(rows.time.clip(0), rows.event, cohort.unit, resolution)
        since_onset = (rows.time - self.after).clip(0)
        return Clock.read(since_onset, rows.event, cohort.unit, own.resolution)

    def onset(self, cohort: Cohort) -> float:
        onset = self.after / cohort.clock.scale
        return onset if cohort.clock.resolution else max(onset - EARLIER, 0.0)

    def origin(self, name: str, cohort: Cohort) -> str:
        return f"for metric {name!r}"

    def rival(self, cohort: Cohort) -> None:
        return None

    def fitted_source(self, fitted: Fitted, split: "Split") -> ResponseSource:
        return ResponseSource(fitted, split.window_censoring)
