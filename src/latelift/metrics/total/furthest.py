"""How far a total can be projected."""

from typing import NamedTuple

import numpy as np

from latelift.errors import InputError
from latelift.figures import span
from latelift.response.tail_curves import AHEAD


class Furthest(NamedTuple):
    """The last horizon that any projection's `courses` reach, and the last that a `cap` allows."""

    courses: float
    cap: float

    @staticmethod
    def of(end: float, level: float, cap: float | None) -> "Furthest":
        """For a mean that has reached `level` by the `end` of follow-up.

        A projection does not slow as people reach a cap, so it stops halfway there.
        """
        halfway = (1 + cap / level) / 2 if cap and level else np.inf
        return Furthest(end * float(AHEAD[-1]), end * halfway)

    def check(self, measure: str, horizon: float, unit: str) -> None:
        if horizon > self.courses:
            raise InputError(
                f"Horizon {horizon:g} is over {AHEAD[-1] - 1:,.0f} times the follow-up of metric "
                f"{measure!r}, which is too far to project. Horizons are in {unit}."
            )
        if horizon > self.cap:
            raise InputError(
                f"Metric {measure!r} cannot be projected past {span(self.cap, unit)}, as many "
                "people would reach its cap. Raise the cap, or give cap_quantile in its place."
            )
