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
        """The horizons as numbers. Those near the end of follow-up warn, and those that the
        control or every other arm falls short of are refused."""
        times = as_numbers(horizons)
        latest = times[np.isfinite(times)].max(initial=0)
        if self._told_by_history(latest):
            return times
        clock = self.clock
        supported = f"The supported horizon is {self.supported:g} {clock.unit}"
        control, *others = self.arms
        longest_other = max(arm.longest for arm in others)
        past_all = clock.end(latest) > clock.end(max(control.longest, longest_other)) * (1 + 1e-9)
        comparable = control.reaches(latest) and any(arm.reaches(latest) for arm in others)
        if past_all or not comparable:
            end = min(control.longest, longest_other)
            raise InputError(
                f"Horizon {latest:g} is past the end of follow-up, {end:g} {clock.unit}. "
                f"{supported}. Ask for that or less, or for the eventual effect."
            )
        if clock.end(latest) > clock.end(self.supported) * (1 + 1e-5):  # as printed, it passes
            warn(
                f"Few rows are followed as far as horizon {latest:g}. {supported}. "
                "Estimates beyond it are fragile."
            )
        return times

    def _told_by_history(self, time: float) -> bool:
        """Whether some arm borrows by then, and so the control and another can be compared."""
        borrows = [arm.borrows(time) for arm in self.arms]
        control, *others = [arm.borrows(time) or time <= arm.horizon for arm in self.arms]
        return any(borrows) and control and any(others)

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
