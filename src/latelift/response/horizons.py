"""The horizons that an analysis can answer for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from latelift.cohort.clock import Clock
from latelift.errors import InputError, warn
from latelift.response.follow_up import Support, common_horizon
from latelift.types import Array

Horizons = float | Sequence[float | None] | Array | None


@dataclass(frozen=True, eq=False)
class Reach:
    clock: Clock
    arms: Sequence[Support]

    @property
    def supported(self) -> float:
        return common_horizon([arm.horizon for arm in self.arms])

    def checked(self, horizons: Horizons) -> Array:
        """The horizons as numbers. Those near the end of follow-up warn, and those that the
        control or every other arm falls short of are refused."""
        times, clock = as_numbers(horizons), self.clock
        latest, ends = times[np.isfinite(times)].max(initial=0), [a.longest for a in self.arms]
        told = [arm.borrows(latest) or latest <= arm.horizon for arm in self.arms]
        if any(arm.borrows(latest) for arm in self.arms) and told[0] and any(told[1:]):
            return times
        supported = f"The supported horizon is {self.supported:g} {clock.unit}"
        control, *others = (arm.reaches(latest) for arm in self.arms)
        if clock.end(latest) > clock.end(max(ends)) * (1 + 1e-9) or not (control and any(others)):
            raise InputError(
                f"Horizon {latest:g} is past the end of follow-up, {min(ends[0], max(ends[1:])):g} "
                f"{clock.unit}. {supported}. Ask for that or less, or for the eventual effect."
            )
        if clock.end(latest) > clock.end(self.supported) * (1 + 1e-5):  # as printed, it passes
            warn(
                f"Few rows are followed as far as horizon {latest:g}. {supported}. "
                "Estimates beyond it are fragile."
            )
        return times

    def at(self, shares: Array) -> Array:
        """These shares of the supported horizon, on the recorded steps."""
        times, step = shares * self.supported, self.clock.resolution
        return np.unique(
            np.minimum(np.round(times / step) * step if step else times, self.supported)
        )


def as_numbers(horizons: Horizons) -> Array:
    """One horizon or several, with infinity for None."""
    given: Any = horizons if np.ndim(np.array(horizons, object)) else [horizons]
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
