"""How noisy an arm's mean of a metric will be, when people enter evenly until the analysis.

A person's outcome by the horizon becomes known bit by bit. Each bit's variance is divided by the
share of people who have been followed that far (Tsiatis, 2006). For a first response that is
Greenwood's formula.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from latelift.inference.intervals import PSEUDO_RESPONSES
from latelift.types import Array


@dataclass(frozen=True, eq=False, kw_only=True)
class Noise(ABC):
    """`times` are the days at which the bits come. `step` is the size of one notable outcome.

    `clustering` is the variance that each person gains from the others in their cluster, as a
    multiple of their own.
    """

    times: Array
    step: float
    is_rate: bool = False
    clustering: float = 0.0

    @property
    @abstractmethod
    def level(self) -> float:
        """The control's."""

    @property
    @abstractmethod
    def largest_lift(self) -> float: ...

    @abstractmethod
    def bits(self, lift: float) -> Array:
        """The variance that becomes known at each of the `times`, in an arm with this lift."""

    def shared(self, lift: float) -> float:
        """What `clustering` multiplies. Clusters' rates differ by a factor on the odds, and so
        spread out faster than a person's variance grows."""
        own = self.bits(lift).sum()
        return own**2 / self.bits(0.0).sum() if self.is_rate else own

    def variance(self, days: float, rows: float, lift: float) -> float:
        bits = self.bits(lift)
        followed = 1 - self.times / days
        per_person = bits @ (1 / followed) + self.clustering * self.shared(lift)
        return float(per_person / rows + PSEUDO_RESPONSES / 2 * (self.step / rows) ** 2)


@dataclass(frozen=True, eq=False, kw_only=True)
class OfCurve(Noise):
    """A first response. `curve` is the control's rate before each of the `times`, and after."""

    curve: Array
    step: float = 1.0
    is_rate: bool = True

    @property
    def level(self) -> float:
        return float(self.curve[-1])

    @property
    def largest_lift(self) -> float:
        """That at which everyone responds."""
        return 1 / self.level - 1

    def bits(self, lift: float) -> Array:
        silent = 1 - (1 + lift) * self.curve
        return silent[-1] ** 2 * np.diff(1 / silent)


@dataclass(frozen=True, eq=False, kw_only=True)
class OfBits(Noise):
    """Any metric, whose variance grows as its `mean` to the power `growth`, or as a rate's does."""

    mean: float
    control: Array  # the bits
    growth: float = 0.0

    @property
    def level(self) -> float:
        return self.mean

    @property
    def largest_lift(self) -> float:
        return 1 / self.mean - 1 if self.is_rate else 1_000.0

    def bits(self, lift: float) -> Array:
        if self.is_rate:
            return self.control * (1 + lift) * (1 - self.mean * (1 + lift)) / (1 - self.mean)
        return self.control * (1 + lift) ** self.growth
