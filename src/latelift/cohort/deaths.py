"""A log of events that a competing event, such as death, ends for good (Ghosh and Lin, 2000).

From then on a total is known to grow no more, so nothing of it is missing. As in `competing`,
scores use the true times, and likelihoods how long the person would have been followed.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import pandas as pd

from latelift.cohort.competing import DatedCompeting, Leaving
from latelift.cohort.events import EventLog, Total
from latelift.cohort.first_response import ROUNDING, DatedResponse, Window
from latelift.cohort.outcome import Outcome
from latelift.cohort.roles import Roles
from latelift.cohort.rows import Rows
from latelift.cohort.timestamps import elapsed, instants
from latelift.tables.faults import Inspection
from latelift.types import Array


@dataclass(frozen=True)
class Lifetime(Leaving, Window):
    """Follow-up that the cut-off or the competing event ends."""

    def ending_total(self, total: Total) -> "MortalTotal":
        return MortalTotal(**vars(self), log=total.log)

    def ending_wait(self, wait: DatedResponse) -> DatedCompeting:
        """A response on the day of the competing event counts as a response."""
        event = wait.event & (wait.time <= self.time + ROUNDING)
        time = np.where(event, wait.time, self.time)
        waited = replace(self, time=time, rival=self.rival & ~event)
        return DatedCompeting(**vars(waited), event=event)

    def as_response(self) -> DatedResponse:
        """The competing event itself, whatever came before it."""
        return DatedResponse(self.time, self.rival, self.entry)


@dataclass(frozen=True)
class MortalTotal(Total, Lifetime):
    """Its `log` has nothing after the competing event."""


@dataclass(frozen=True)
class MortalLog(EventLog, DatedCompeting):
    """`rival` marks those who left before their first event, and the `lifetime` all who left."""

    lifetime: Lifetime

    @classmethod
    def read(cls, frame: pd.DataFrame, roles: Roles, check: Inspection) -> "MortalLog":
        first = DatedCompeting.read(frame, roles, check)
        events = EventLog.read(frame, roles, check)
        times = instants(frame, roles)
        age = elapsed(times.start, times.other, roles.unit)
        left = age <= events.window
        window = np.where(left, age, events.window)
        lifetime = Lifetime(time=window, entry=first.entry, rival=left, potential=window)
        return cls(**vars(first), window=window, log=events.log, lifetime=lifetime)

    @property
    def followed(self) -> Lifetime:
        return self.lifetime

    def until(self, window: Array) -> Self:
        return replace(super().until(window), lifetime=self.lifetime.until(window))

    @classmethod
    def completion(cls, sample: Rows) -> Callable[[Rows], "MortalLog"]:
        steps = [EventLog.completion(sample), DatedCompeting.completion(sample)]
        return partial(_completed, steps, Lifetime.completion(_lifetimes(sample)))


def _lifetimes(rows: Rows) -> Rows:
    return replace(rows, outcome=rows.outcome.lifetime)


def _completed(
    steps: list[Callable[[Rows], Outcome]], of_lifetime: Callable[[Rows], Outcome], rows: Rows
) -> MortalLog:
    for step in steps:
        rows = replace(rows, outcome=step(rows))
    return replace(rows.outcome, lifetime=of_lifetime(_lifetimes(rows)))
