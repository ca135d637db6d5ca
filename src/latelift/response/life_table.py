"""Responses and losses to follow-up, counted per arm on a fine, bounded grid of times."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from latelift.cohort.clock import Clock
from latelift.cohort.rows import Rows
from latelift.cohort.splines import spread_points
from latelift.types import Array

MOST_KNOTS, OUTLINE_CELLS = 4_096, 72
LEAST_FOLLOWED = 0.05  # the share of an arm that must be followed through a supported horizon
STEADINESS = 3.5  # times the root of an arm's rows: then one response moves it by half an error
FEWEST_AT_RISK = 10


@dataclass(frozen=True, eq=False)
class Knots:
    """Ascending ends of recorded times, in the cohort's unit. A row counts at the next one."""

    ends: Array
    clock: Clock

    @staticmethod
    def of(times: Array, longest: float, clock: Clock) -> "Knots":
        """The times seen, and a few within any long gap, as silence there is evidence too."""
        ends = spread_points(clock.end(np.append(times, longest)), MOST_KNOTS)
        regular = clock.end(np.linspace(0, longest, 21)[1:-1])
        gaps = np.diff(ends, prepend=0.0)[np.searchsorted(ends, regular)]
        return Knots(np.union1d(ends, regular[gaps > 0.2 * longest]), clock)

    @staticmethod
    def regular(longest: float, clock: Clock, most: int) -> "Knots":
        """Every step up to `longest`, or `most` even ones."""
        return Knots(np.unique(clock.end(np.linspace(0, longest, most))), clock)

    def time(self, knot: int) -> float:
        """The recorded time that ends at a knot."""
        return max(float(f"{self.ends[knot] - self.clock.resolution:.15g}"), 0.0)

    def thinned(self, most: int) -> "Knots":
        """At most about `most` of these knots, the last among them."""
        stride = -(-len(self.ends) // most)
        return Knots(self.ends[::-1][::stride][::-1], self.clock)

    def index(self, rows: Rows) -> Array:
        return np.minimum(np.searchsorted(self.ends, self.clock.end(rows.time)), len(self.ends) - 1)

    def count(self, rows: Rows, weight: Array, group: Array, n_groups: int) -> Array:
        """(3, n_groups, n_knots): the weight that is lost, responds, and leaves at each knot."""
        shape = (3, n_groups, len(self.ends))
        cells = np.ravel_multi_index((rows.event + 2 * rows.left, group, self.index(rows)), shape)
        return np.bincount(cells, weight, np.prod(shape)).reshape(shape).astype(float)


@dataclass(frozen=True, eq=False)
class LifeTable:
    """One arm. At a knot, responses come before losses. Counts are in effective rows.

    With competing events, `actual` is the table of first events of any kind. In this one, those who
    left stay at risk and are lost as the others are, so that Kaplan-Meier's curve becomes
    Aalen-Johansen's (Geskus, 2011).
    """

    knots: Knots
    lost: Array
    responses: Array
    actual: "LifeTable | None" = None

    @staticmethod
    def of(knots: Knots, lost: Array, responses: Array, left: Array) -> "LifeTable":
        if not left.any():
            return LifeTable(knots, lost, responses)
        actual = LifeTable(knots, lost, responses + left)
        followed = actual.followed
        carried = np.cumsum(left / np.maximum(followed, 1e-300))
        return LifeTable(knots, lost - carried * np.diff(followed, append=0.0), responses, actual)

    @cached_property
    def gone(self) -> Array:
        """The share that has left by each knot."""
        return (self.silent - (self.actual or self).silent).clip(0)

    @staticmethod
    def by_arm(knots: Knots, counts: Array, squares: Array) -> list["LifeTable"]:
        """From `Knots.count` and each arm's sum of squared weights."""
        scaled = counts * (counts.sum(axis=(0, 2)) / np.maximum(squares, 1e-300))[:, None]
        return [LifeTable.of(knots, *arm) for arm in scaled.transpose(1, 0, 2)]

    @cached_property
    def at_risk(self) -> Array:
        return from_here_on(self.lost + self.responses)

    @cached_property
    def silent(self) -> Array:
        """Kaplan-Meier: the chance of no response through each knot."""
        return np.cumprod(1 - share(self.responses, self.at_risk))

    @cached_property
    def followed(self) -> Array:
        """The chance of being followed up to each knot: G just before it."""
        stays = 1 - share(self.lost, self.at_risk - self.responses)
        return np.append(1.0, np.cumprod(stays)[:-1] * (self.at_risk[0] > 0))

    @property
    def last(self) -> int:
        """The last knot up to which the arm can be said to be followed."""
        return int(np.flatnonzero(self.followed > 1e-9)[-1])

    def supported(self) -> int:
        """The last knot up to which enough of the arm is followed, and enough rows are at risk."""
        followed, at_risk = self.followed, self.at_risk
        enough = (followed * np.sqrt(at_risk[0]) >= STEADINESS) & (at_risk >= FEWEST_AT_RISK)
        return int(np.flatnonzero((followed >= 0.5) | enough & (followed >= LEAST_FOLLOWED))[-1])

    def outline(self, horizon: float) -> Array:
        """A few knots up to a recorded time, between which the curve is nearly straight."""
        ends = self.knots.ends
        size = max(int(np.searchsorted(ends, self.knots.clock.end(horizon) * (1 + 1e-9))), 1)
        spikes = np.flatnonzero(self.responses[1:size] > 0.02 * self.responses.sum())
        knots = np.union1d(coarse(ends[:size], self.responses[:size], OUTLINE_CELLS), spikes)
        return knots[ends[knots] > 0]

    def cells(self, bounds: Array) -> tuple[Array, Array]:
        """Responses and effective rows at risk in the cells that end at the knots `bounds`.

        Their ratio is Kaplan-Meier's chance of responding within the cell.
        """
        starts, size = np.append(0, bounds[:-1] + 1), bounds[-1] + 1
        at_risk, responses = self.at_risk[:size], self.responses[:size]
        chance = 1 - np.multiply.reduceat(1 - share(responses, at_risk), starts)
        width = np.diff(self.knots.ends[:size], prepend=0.0) + 1e-12 * self.knots.clock.scale
        average = np.add.reduceat(at_risk * width, starts) / np.add.reduceat(width, starts)
        responses = np.add.reduceat(responses, starts)
        return responses, np.where(chance > 0, responses / np.maximum(chance, 1e-300), average)


def from_here_on(counts: Array) -> Array:
    """Sums from each knot to the last."""
    return np.cumsum(counts[..., ::-1], axis=-1)[..., ::-1]


def share(part: Array, whole: Array) -> Array:
    """part / whole within [0, 1], and 0 where the part is nothing."""
    return part / np.maximum(np.maximum(whole, part), 1e-300)


def coarse(ends: Array, responses: Array, n_cells: int) -> Array:
    """Positions of up to `n_cells` knots, the last among them, spread by time and by responses."""
    place = ends / (ends[-1] or 1.0) + np.cumsum(responses) / (responses.sum() or 1.0)
    picks = np.searchsorted(place, np.linspace(0, place[-1], n_cells + 1)[1:-1] * (1 - 1e-9))
    return np.union1d(picks, len(ends) - 1)
