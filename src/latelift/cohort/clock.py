"""Between recorded times, in the cohort's unit, and the scaled intervals that models see."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from latelift.types import Array

INSTANT = 1e-12  # stands for time zero, where logarithms need a positive number
BEFORE_START = 0.9 * INSTANT  # when even a response at time zero has not yet come
MOST_STEPS = 100_000  # times on a finer grid than this count as exact
SLACK = 1e-3  # of a step: rounding error that a recorded time may carry
FEWEST_FOR_STEP = 30  # responses, whose own times can show the step
MOST_DIVISIONS = 60  # of the closest gap between times, in the search for their step


class Timed(Protocol):
    """Rows that are followed for a first response, or their outcome."""

    @property
    def time(self) -> Array: ...

    @property
    def event(self) -> Array: ...

    @property
    def watched(self) -> Array: ...


class Silences(NamedTuple):
    """Each (n_rows, k): a row's likelihood is multiplied by the chance of silence through each of
    its scaled `times`, to these `powers`. A power of -1 makes it conditional on that silence."""

    times: Array
    powers: Array


class Observed(NamedTuple):
    """What was seen of each row, in scaled time. All arrays have shape (n_rows,).

    A responder's delay lies in [lower, upper), or is exact where the two are equal. A silent row
    was silent through `upper`.
    """

    lower: Array
    upper: Array
    event: Array
    silences: Silences | None = None

    def take(self, rows: Array) -> "Observed":
        silences = self.silences and Silences(*(each[rows] for each in self.silences))
        return Observed(self.lower[rows], self.upper[rows], self.event[rows], silences)

    def lumped(self, end: float) -> "Observed":
        """The same, where a response by `end` is known only to have come by then."""
        early = self.event & (self.upper <= end)
        lower = np.where(early, BEFORE_START, self.lower)
        return self._replace(lower=lower, upper=np.where(early, end, self.upper))


@dataclass(frozen=True)
class Clock:
    """`scale` is a typical delay. Times are recorded in steps of `resolution`, or exactly if 0.

    Among exact times, a response at zero came at some time before `earliest`.
    """

    unit: str
    scale: float
    resolution: float
    earliest: float

    @staticmethod
    def read(time: Array, event: Array, unit: str, resolution: float | None) -> "Clock":
        if resolution is None:
            resolution = _resolution(time, event)
        # Without responses, the times followed stand in for the delays.
        for candidates in (time[event] + resolution, time + resolution, np.ones(1)):
            delays = candidates[candidates > 0]
            if len(delays):
                break
        return Clock(
            unit,
            scale=float(np.median(delays)),
            resolution=float(resolution),
            earliest=float(delays.min()),
        )

    def end(self, time: Array | float) -> Array:
        """The instant at which a recorded time is over: step k lasts until k + 1."""
        if not self.resolution:
            return np.maximum(time, 0.0)
        steps = np.floor(np.asarray(time) / self.resolution + SLACK) + 1
        return np.maximum(steps, 0.0) * self.resolution

    def scaled(self, time: Array | float) -> Array:
        """`end`, on the models' scale."""
        return np.maximum(self.end(time) / self.scale, INSTANT)

    def observed(self, rows: Timed) -> Observed:
        upper = self.scaled(rows.watched)
        if self.resolution:
            lower = upper - self.resolution / self.scale
            return Observed(np.maximum(lower, BEFORE_START), upper, rows.event)
        instant = rows.event & (rows.time == 0)
        lower = np.where(instant, BEFORE_START, upper)
        return Observed(lower, np.where(instant, self.earliest / self.scale, upper), rows.event)


def _resolution(time: Array, event: Array) -> float:
    """A cut-off may fall within a step. But responses that skip whole units are waves."""
    of_responses = _step(time[event]) if event.sum() >= FEWEST_FOR_STEP else 0.0
    if 0 < of_responses <= 1:
        return of_responses
    return _step(time) or of_responses


def _step(time: Array) -> float:
    """The largest step of which all times are multiples, or 0 where there is none."""
    distinct = np.unique(np.append(time, 0.0))
    longest = distinct[-1]
    if len(distinct) < 3:
        return 1.0 if longest % 1 == 0 else 0.0
    gaps = np.diff(distinct)
    closest = gaps[gaps > 1e-9 * longest].min()
    for divisor in range(1, MOST_DIVISIONS + 1):
        n_steps = round(longest / closest * divisor)
        if n_steps > MOST_STEPS:
            break
        steps = distinct / longest * n_steps
        if np.abs(steps - np.round(steps)).max() < SLACK / 2:
            return float(f"{longest / n_steps:.15g}")
    return 0.0
