"""An arm's effects, drawn towards the average that the scores give."""

from dataclasses import dataclass

import numpy as np

from latelift.types import Array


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
        return self.share * treated + (1 - self.share) * alike
