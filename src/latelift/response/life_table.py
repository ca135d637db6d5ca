"""Responses and losses to follow-up, counted per arm on a fine, bounded grid of times."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from latelift.cohort.clock import Clock
from latelift.cohort.rows import Rows
from latelift.cohort.ruler import Ruler
from latelift.cohort.splines import spread_points
from latelift.types import Array

MOST_KNOTS = 4_096  # of a life table
OUTLINE_CELLS = 72  # that are enough to draw its curve
SPIKE = 0.02  # of all responses: so many at one time are not drawn as a slope
LEAST_FOLLOWED = 0.05  # the share of an arm that must be followed through a supported horizon
STEADINESS = 3.5  # times the root of an arm's rows: then one response moves it by half an error
FEWEST_AT_RISK = 10  # effective rows, at a supported horizon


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

    def before_spikes(self, delays: Array) -> "Knots":
        """With the start of each step that holds many `delays`, which may follow a long lull."""
        step = self.clock.resolution
        if not step:
            return self
        ends, counts = np.unique(self.clock.end(delays), return_counts=True)
        spikes = ends[(counts > max(SPIKE * len(delays), FEWEST_AT_RISK)) & (ends > step)]
        return Knots(np.union1d(self.ends, self.clock.end(spikes - 2 * step)), self.clock)

    def time(self, knot: int) -> float:
        """The recorded time that ends at a knot."""
        time = self.ends[knot] - self.clock.resolution
        without_rounding_error = float(f"{time:.15g}")
        return max(without_rounding_error, 0.0)

    def thinned(self, most: int) -> "Knots":
        """At most about `most` of these knots, the last among them."""
        stride = math.ceil(len(self.ends) / most)
        from_the_last = self.ends[::-stride]
        return Knots(from_the_last[::-1], self.clock)

    @cached_property
    def _ruler(self) -> Ruler:
        return Ruler(self.ends)

    def index(self, rows: Rows) -> Array:
        """(n_rows,): the knot at which each row counts."""
        next_knot = self._ruler.below(self.clock.end(rows.time))
        return np.minimum(next_knot, len(self.ends) - 1)

    def first(self, rows: Rows) -> Array:
        """(n_rows,): the knot from which each row is at risk. One that never is has the knot after
        its own."""
        entered = rows.entered
        if entered is None:
            return np.zeros(len(rows), int)
        after_entry = np.searchsorted(self.ends, self.clock.end(entered), "right") * (entered > 0)
        return np.minimum(after_entry, self.index(rows) + ~rows.ended)

    def entries(self, rows: Rows, weight: Array, group: Array, n_groups: int) -> Array:
        """(n_groups, n_knots): the weight that comes to be at risk just after each knot."""
        shape = (n_groups, len(self.ends) + 1)
        if rows.entered is None:
            return np.zeros(shape)[:, 1:]
        cells = np.ravel_multi_index((group, self.first(rows)), shape)
        return np.bincount(cells, weight, np.prod(shape)).reshape(shape)[:, 1:].astype(float)

    def count(self, rows: Rows, weight: Array, group: Array, n_groups: int) -> Array:
        """(3, n_groups, n_knots): the weight that is lost, responds, and leaves at each knot."""
        shape = (3, n_groups, len(self.ends))
        fate = rows.event + 2 * rows.left
        cells = np.ravel_multi_index((fate, group, self.index(rows)), shape)
        return np.bincount(cells, weight, np.prod(shape)).reshape(shape).astype(float)


@dataclass(frozen=True, eq=False)
class LifeTable:
    """One arm. At a knot, responses come before losses. Counts are in effective rows.

    With competing events, `actual` is the table of first events of any kind. In this one, those who
    left stay at risk and are lost as the others are, so that Kaplan-Meier's curve becomes
    Aalen-Johansen's (Geskus, 2011). With delayed entry, some are `entering` just after each knot.
    """

    knots: Knots
    lost: Array
    responses: Array
    actual: "LifeTable | None" = None
    entering: Array | None = None

    @staticmethod
    def of(
        knots: Knots, lost: Array, responses: Array, left: Array, entering: Array | None = None
    ) -> "LifeTable":
        if entering is not None and not entering.any():
            entering = None
        if not left.any():
            return LifeTable(knots, lost, responses, entering=entering)
        actual = LifeTable(knots, lost, responses + left, entering=entering)
        followed = actual.followed if entering is None else actual.in_view(actual.silent)
        left_so_far = np.cumsum(left / np.maximum(followed, 1e-300))  # had nobody been lost
        leaving = left_so_far * -np.diff(followed, append=0.0)
        if entering is not None:
            entering = entering - np.minimum(leaving, 0)
        return LifeTable(knots, lost + leaving.clip(0), responses, actual, entering)

    @staticmethod
    def pooled(tables: Sequence["LifeTable"]) -> "LifeTable":
        lost = np.sum([table.lost for table in tables], axis=0)
        responses = np.sum([table.responses for table in tables], axis=0)
        entering = sum((each.entering for each in tables if each.entering is not None), 0 * lost)
        return LifeTable.of(tables[0].knots, lost, responses, 0 * lost, entering)

    @cached_property
    def gone(self) -> Array:
        """The share that has left by each knot."""
        return (self.silent - (self.actual or self).silent).clip(0)

    @staticmethod
    def by_arm(knots: Knots, counts: Array, entries: Array, squares: Array) -> list["LifeTable"]:
        """From `Knots.count`, `Knots.entries` and each arm's sum of squared weights."""
        effective_per_weight = counts.sum(axis=(0, 2)) / np.maximum(squares, 1e-300)  # Kish's
        lost, responses, left = counts * effective_per_weight[:, None]
        entering = entries * effective_per_weight[:, None]
        by_arm = zip(lost, responses, left, entering, strict=True)
        return [LifeTable.of(knots, *each) for each in by_arm]

    @cached_property
    def at_risk(self) -> Array:
        to_leave = from_here_on(self.lost + self.responses)
        if self.entering is None:
            return to_leave
        at_risk = to_leave - from_here_on(self.entering)
        return np.where(at_risk > 1e-11 * to_leave, at_risk, 0.0)

    @cached_property
    def thin(self) -> Array:
        """Flags the knots at which few are at risk, although many more are later."""
        most_to_come = np.maximum.accumulate(self.at_risk[::-1])[::-1]
        enough = min(FEWEST_AT_RISK, most_to_come[0] / 4)
        return (self.at_risk < enough) & (most_to_come >= 2 * enough)

    def in_view(self, silent: Array) -> Array:
        """The rows that would be at risk at each knot had none responded, by a curve of silence."""
        silent_before = np.append(1.0, silent[:-1])
        known = silent_before > 1e-12
        in_view = self.at_risk[known] / silent_before[known]
        return np.append(in_view, np.full(np.count_nonzero(~known), in_view[-1]))

    @cached_property
    def _steadily_in_view(self) -> Array:
        return self.in_view(np.cumprod(1 - share(self.responses, self.at_risk) * ~self.thin))

    @cached_property
    def size(self) -> float:
        """The rows that are followed from the start. With delayed entry, the most in view."""
        if self.entering is None:
            return float(self.at_risk[0])
        enough = self.at_risk >= min(FEWEST_AT_RISK, self.at_risk.max())
        return float(self._steadily_in_view[enough].max())

    @cached_property
    def silent(self) -> Array:
        """Kaplan-Meier: the chance of no response through each knot."""
        return np.cumprod(1 - share(self.responses, self.at_risk))

    @cached_property
    def followed(self) -> Array:
        """The chance of being followed up to each knot: G just before it."""
        if self.entering is not None:
            return share(self._steadily_in_view + 1e-300, np.array(self.size))
        return self.not_lost

    @cached_property
    def not_lost(self) -> Array:
        """The same from losses alone, whenever the rows came into view."""
        stays = 1 - share(self.lost, self.at_risk - self.responses)
        after_each = np.cumprod(stays) if self.at_risk.any() else np.zeros(len(stays))
        return np.append(1.0, after_each[:-1])

    @cached_property
    def last(self) -> int:
        """The last knot up to which the arm can be said to be followed."""
        return int(np.flatnonzero(self.followed > 1e-9)[-1])

    def supported(self) -> int:
        """The last knot up to which enough of the arm is followed, and enough rows are at risk."""
        followed = self.followed
        steady = followed * np.sqrt(self.size) >= STEADINESS
        enough = steady & (self.at_risk >= FEWEST_AT_RISK) & (followed >= LEAST_FOLLOWED)
        return int(np.flatnonzero(enough | (followed >= 0.5))[-1])

    def outline(self, horizon: float) -> Array:
        """A few knots up to a recorded time, between which the curve is nearly straight."""
        ends = self.knots.ends
        end = self.knots.clock.end(horizon) * (1 + 1e-9)
        size = max(int(np.searchsorted(ends, end)), 1)
        spread_out = coarse(ends[:size], self.responses[:size], OUTLINE_CELLS)
        before_spikes = np.flatnonzero(self.responses[1:size] > SPIKE * self.responses.sum())
        knots = np.union1d(spread_out, before_spikes)
        return knots[ends[knots] > 0]

    def cells(self, bounds: Array) -> tuple[Array, Array]:
        """Responses and effective rows at risk in the cells that end at the knots `bounds`.

        Their ratio is Kaplan-Meier's chance of responding within the cell.
        """
        starts = np.append(0, bounds[:-1] + 1)
        size = bounds[-1] + 1
        at_risk = self.at_risk[:size]
        hazard = share(self.responses[:size], at_risk)
        responses = np.add.reduceat(self.responses[:size], starts)
        chance = 1 - np.multiply.reduceat(1 - hazard, starts)
        implied_at_risk = responses / np.maximum(chance, 1e-300)

        # A cell without responses implies nothing, so it takes the average over its time.
        width = np.diff(self.knots.ends[:size], prepend=0.0) + 1e-12 * self.knots.clock.scale
        average_at_risk = np.add.reduceat(at_risk * width, starts) / np.add.reduceat(width, starts)
        return responses, np.where(chance > 0, implied_at_risk, average_at_risk)


def from_here_on(counts: Array) -> Array:
    """Sums from each knot to the last."""
    return np.cumsum(counts[..., ::-1], axis=-1)[..., ::-1]


def share(part: Array, whole: Array) -> Array:
    """part / whole within [0, 1], and 0 where the part is nothing."""
    return part / np.maximum(np.maximum(whole, part), 1e-300)


def coarse(ends: Array, responses: Array, n_cells: int) -> Array:
    """Positions of up to `n_cells` knots, the last among them, spread by time and by responses."""
    by_time = ends / (ends[-1] or 1.0)
    by_responses = np.cumsum(responses) / (responses.sum() or 1.0)
    progress = by_time + by_responses
    marks = np.linspace(0, progress[-1], n_cells + 1)[1:-1] * (1 - 1e-9)
    return np.union1d(np.searchsorted(progress, marks), len(ends) - 1)
