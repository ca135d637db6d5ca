"""An arm's effects, drawn towards the average that the scores give."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from latelift.response import life_table
from latelift.types import Array

Curve = Callable[[float], Array]
"""From a horizon to each person's mean by it, as the model has it."""


@dataclass(frozen=True, eq=False)
class Shrinkage:
    """A `share` of each effect is the model's, and the rest is the average effect.

    That is `averages` by the ascending `horizons`, of which the last may be infinite. A mean stays
    within `bounds`.
    """

    share: float
    horizons: Array
    averages: Array
    bounds: Array

    def average(self, horizon: Array | float) -> Array:
        finite = np.isfinite(self.horizons)
        if not finite.any():
            return self.averages[-1]
        by = np.interp(horizon, self.horizons[finite], self.averages[finite])
        return np.where(np.isinf(horizon), self.averages[-1], by)

    def treated(self, control: Array, treated: Array, horizon: float) -> Array:
        """The arm's mean, from the model's for it and for the control."""
        low = np.minimum(self.bounds[0], control)
        high = np.maximum(self.bounds[1], control)
        alike = np.clip(control + self.average(horizon), low, high)
        return self._mixed(alike, treated)

    def rising(self, control: Curve, treated: Curve, times: Array) -> Array:
        """(len(times), n): `treated`, for a chance of having responded, which cannot fall.

        An average effect that fades can outrun a person's own curve. So the chance is at most what
        it comes to by any later one of the `horizons`.
        """
        knots = self._knots(times)
        drawn = [self.treated(control(knot), treated(knot), knot) for knot in knots]
        least_ahead = np.minimum.accumulate(drawn[::-1])[::-1]  # (n_knots, n)

        chances = []
        for time, after in zip(times, np.searchsorted(knots, times), strict=True):
            before = max(after - 1, 0)
            if time < knots[after] and self.average(time) < self.average(knots[before]):
                # Between two horizons, the effect fades only as fast as the person's curve rises.
                span = (knots[before], time, knots[after])
                start, now, end = (self._mixed(control(t), treated(t)) for t in span)
                progress = life_table.share(now - start, end - start).clip(0)
                rise = least_ahead[after] - least_ahead[before]
                chance = least_ahead[before] + progress * rise
            else:
                chance = self.treated(control(time), treated(time), time)
            chances.append(np.minimum(chance, least_ahead[after]))
        return np.array(chances)

    def _knots(self, times: Array) -> Array:
        """The `horizons` around the times, and the later ones at which a chance can be least."""
        first, last = np.searchsorted(self.horizons, [times.min(), times.max()])
        lowest_so_far = np.minimum.accumulate(self.averages[last:])
        new_lows = self.horizons[last + 1 :][np.diff(lowest_so_far) < 0]
        return np.append(self.horizons[max(first - 1, 0) : last + 1], new_lows)

    def _mixed(self, common: Array, own: Array) -> Array:
        return self.share * own + (1 - self.share) * common
