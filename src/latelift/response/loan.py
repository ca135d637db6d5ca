"""What one arm borrows from finished studies: how far its responses will grow past follow-up."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from latelift.types import Array

EXPECTED = 2  # the middle row of `growth`


@dataclass(frozen=True, eq=False)
class Loan:
    """Responses after the supported horizon, as multiples of those seen by it.

    `growth` (5, len(ends)) has them by each instant, the first being that horizon and the last
    standing for "ever". Its middle row is expected, the two beside it are the arm's 95% limits, and
    the outer two are those of any part of the arm. `conflict` runs from 0, where the present agrees
    with the past, to 1, where nothing is borrowed. Delays are about `stretch` times the past's.
    """

    ends: Array
    growth: Array
    conflict: float
    stretch: float

    def expected(self, instants: Array | float) -> Array:
        return np.interp(instants, self.ends, self.growth[EXPECTED])

    def limits(self, instant: float, whole: bool = True) -> tuple[float, float, float]:
        """The least, the expected and the most, for the `whole` arm or for some of its people."""
        rows = self.growth[1:4] if whole else self.growth[::2]
        least, expected, most = (float(np.interp(instant, self.ends, row)) for row in rows)
        return least, expected, most

    def paid(self, instant: float, payoff: Callable[[Array], Array] | None) -> float:
        """`expected`, if a response after the delay t counts `payoff(t)` times."""
        if payoff is None:
            return float(self.expected(instant))
        ends = np.minimum(self.ends, instant)
        middles = (ends[1:] + ends[:-1]) / 2
        return float(payoff(middles) @ np.diff(self.expected(ends)))
