"""An arm's late pace, read from its scores at the supported horizon and at two earlier times."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from latelift.cohort.clock import Clock
from latelift.response.tail_curves import LATE
from latelift.types import Array

N_PAYOFFS = 64  # times at which a payoff is read, over a stretch


@dataclass(frozen=True)
class LatePace:
    """The late window is the `length` of time that ends with the supported `horizon`.

    The window before it is as long as `earlier`.
    """

    clock: Clock
    horizon: float
    length: float
    earlier: float

    @staticmethod
    def of(clock: Clock, horizon: float, share: float = LATE) -> "LatePace":
        """The window is this `share` of the horizon, in whole steps. It has two if it can, as times
        that are heaped leave every other step low."""
        end = float(clock.end(horizon))
        length = share * end
        if clock.resolution:
            length = min(max(round(length / clock.resolution), 2) * clock.resolution, end)
        return LatePace(clock, horizon, length, earlier=length)

    @property
    def opening(self) -> float:
        return float(self.clock.end(self.horizon)) - self.length

    @property
    def times(self) -> Array:
        """The recorded times that close the late window and the two before it. They may be below
        0, where every score is nothing."""
        return self.horizon - np.cumsum([0.0, self.length, self.earlier])

    def paces(self, scores: Array) -> Array:
        """(2, n), from the scores (3, n) at the `times`: the late pace, for each third of the
        horizon, and how much more that is than the pace before."""
        end = float(self.clock.end(self.horizon))
        latest, middle, earliest = scores * (self.times >= 0)[:, None]
        late = (latest - middle) / max(self.length, 1e-300)
        earlier_length = min(self.earlier, self.opening)
        before = (middle - earliest) / earlier_length if earlier_length > 1e-9 * end else late
        return LATE * end * np.array([late, late - before])

    def worth(self, time: float, payoff: Callable[[Array], Array] | None) -> float:
        """The mean payoff of what comes between the horizon and a later recorded time."""
        if payoff is None:
            return 1.0
        start, end = self.clock.end(np.array([self.horizon, time]))
        edges = np.linspace(start, end, N_PAYOFFS + 1)
        return float(payoff((edges[1:] + edges[:-1]) / 2).mean())
