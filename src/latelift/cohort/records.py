"""What a metric is given of some people: their columns, their follow-up and their events."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from latelift.cohort.deaths import Lifetime
from latelift.cohort.definition import Columns
from latelift.cohort.events import EventLog, Ragged, Total
from latelift.cohort.first_response import ROUNDING, DatedResponse, Window, from_timestamps
from latelift.cohort.known import DatedKnown, Known
from latelift.cohort.outcome import Outcome
from latelift.cohort.roles import Roles
from latelift.tables.faults import Inspection
from latelift.types import Array


@dataclass(frozen=True)
class Events:
    """Events between their people's starts and the cut-off, by person and then by time.

    Attributes:
        person: The position of each event's person.
        age: The time since that person's start, in the cohort's unit.
        value: What the event adds to the metric.
    """

    person: Array
    age: Array
    value: Array

    def take(self, chosen: Array) -> "Events":
        return Events(self.person[chosen], self.age[chosen], self.value[chosen])

    def firsts(self, key: Array) -> Array:
        """A flag for each person's first event with each `key`."""
        pairs = pd.DataFrame({"person": self.person, "key": key})
        return ~pairs.duplicated().to_numpy()


@dataclass(frozen=True, eq=False)
class Records:
    """One chunk of people, for the metric called `name`. `own` is the cohort's own outcome."""

    name: str
    table: pd.DataFrame
    roles: Roles
    own: Outcome
    check: Inspection

    @property
    def people(self) -> Columns:
        return Columns(self.table, self.roles.formats)

    def events(self) -> Events:
        """Every event, with its amount as its value; 1 where the log has no amounts."""
        log = self._log
        return Events(log.owners(), log.column(0), log.column(1))

    def marks(self) -> dict[str, Array]:
        """What the metric's `marks` gave for each of the `events`."""
        assert self.roles.log is not None
        places = enumerate(self.roles.log.marks, start=2)
        return {mark: self._log.column(k) for k, (name, mark) in places if name == self.name}

    def window(self) -> Window:
        """How long each person has been followed, whether or not they responded."""
        if isinstance(self.own, EventLog):
            return self.own.followed
        return Window.read(self.table, self.roles, Inspection(self.table.index))

    def known(self, value: Array) -> Known:
        """The outcome of a number for each person."""
        if self.roles.start is None:
            return Known(value)
        return DatedKnown(value, self.own.entry)  # type: ignore[attr-defined]

    def total(self, steps: Events) -> Total:
        """The outcome that grows by each step's value, at its age."""
        window = self.window()
        records = np.column_stack([steps.age, steps.value])
        total = Total(window.time, window.entry, Ragged.of(steps.person, records, len(self.table)))
        return window.ending_total(total) if isinstance(window, Lifetime) else total

    def first_of(self, events: Events) -> DatedResponse:
        """The outcome of each person's first of some events."""
        first = np.full(len(self.table), np.inf)
        np.minimum.at(first, events.person, events.age)
        return self._responding(first, np.isfinite(first))

    def dated_in(self, column: object, after: float = 0.0) -> DatedResponse:
        """The outcome of a response whose time stands in one of the people's columns. It counts
        only if it came so long `after` the start."""
        roles = replace(self.roles.bare(), response=column)
        timing = from_timestamps(self.table, roles, self.check)
        too_soon = timing.time < after - ROUNDING
        return self._responding(timing.time, timing.event & ~too_soon)

    def _responding(self, age: Array, responded: Array) -> DatedResponse:
        window = self.window()
        wait = DatedResponse(np.where(responded, age, window.time), responded, window.entry)
        return window.ending_wait(wait) if isinstance(window, Lifetime) else wait

    @property
    def _log(self) -> Ragged:
        assert isinstance(self.own, EventLog)
        return self.own.log
