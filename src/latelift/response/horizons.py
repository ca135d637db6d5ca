"""The horizons that an analysis can answer for."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from latelift.cohort.clock import Clock
from latelift.errors import InputError, warn
from latelift.response.follow_up import Support, common_horizon
from latelift.types import Array

Horizons = float | Sequence[float | None] | Array | None


@dataclass(frozen=True, eq=False)
class Reach:
    """How far each of the `arms` is followed, the control first."""

    clock: Clock
    arms: Sequence[Support]

    @property
    def supported(self) -> float:
        return common_horizon([arm.horizon for arm in self.arms])

    def checked(self, horizons: Horizons) -> Array:
        """The horizons as numbers. Those near the end of follow-up warn."""
        times = as_numbers(horizons)
        latest = max(filter(self._is_fragile, times), default=None)
        if latest is not None:
            warn(
                f"Few rows are followed as far as horizon {latest:g}. The supported horizon is "
                f"{self.supported:g} {self.clock.unit}. Estimates beyond it are fragile."
            )
        return times

    def projects(self, time: float) -> bool:
        """Whether a recorded time lies past some arm's follow-up."""
        return any(arm.projects(time) for arm in self.arms)

    def _is_fragile(self, time: float) -> bool:
        """Whether it is past the supported horizon, yet told by some arm's own few rows."""
        is_past = self.clock.end(time) > self.clock.end(self.supported) * (1 + 1e-5)  # as printed
        thin = [arm for arm in self.arms if time > arm.horizon and not arm.borrows(time)]
        return bool(is_past and any(arm.reaches(time) for arm in thin))

    def at(self, shares: Array) -> Array:
        """These shares of the supported horizon, on the recorded steps."""
        times = shares * self.supported
        step = self.clock.resolution
        if step:
            times = np.round(times / step) * step
        return np.unique(np.minimum(times, self.supported))


def as_numbers(horizons: Horizons) -> Array:
    """One horizon or several, with infinity for None."""
    given = np.atleast_1d(np.array(horizons, object))
    if not len(given):
        raise InputError("The list of horizons is empty.")
    return np.array([checked_horizon(time) for time in given])


def checked_horizon(horizon: object) -> float:
    """A horizon as a number; None is infinity."""
    if horizon is None:
        return float("inf")
    if isinstance(horizon, int | float | np.integer | np.floating) and horizon >= 0:
        return float(horizon)
    raise InputError(f"A horizon is a time of 0 or more, or None for eventual, not {horizon!r}.")
