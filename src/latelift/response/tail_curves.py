"""The curves on which an arm's responses may go on, and how well each fits its life table.

A curve is a smooth family of delays plus a steady floor. It is fitted to all of the table, or to
its later part alone, at a price for each cell that it leaves out. The counts are Poisson's, so a
curve's level has a closed form, and its two other parameters run over a grid.

Times are in multiples of the supported horizon.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import softmax, xlogy

from latelift.cohort.clock import INSTANT
from latelift.response.families import NUMPY, LogLocationScale, LogLogistic, LogNormal, Weibull
from latelift.response.life_table import LifeTable, coarse, share
from latelift.types import Array

AHEAD = np.append(1.0, 1 + np.geomspace(0.02, 1e4, 31))  # the last stands for "ever"
LATE = 1 / 3  # of the horizon: the window whose pace is the late pace

FAMILIES = (Weibull(), LogNormal(), LogLogistic())
FLOORS = np.array([0.0, 0.8, 1.2, 1.8])  # times the late pace
FLOOR_CHANCE = 0.3  # before any response
ALONE = (0.7, 0.95)  # a floor's share of a cell: from where, to where, it alone explains it
FEW = 4  # responses
OCCAM = 2.0  # in log likelihood, for each early cell that a curve leaves out
SAME_WITHIN = 0.03  # no family describes a cell more closely, however large the study

N_CELLS = 30  # the most that a table is gathered into
FEWEST_CELLS = 5  # in any fit: a family can follow fewer, whatever they hold
BOX = np.array([[-6.0, 4.0], [-1.2, 2.4]])  # of locations and of log precisions
N_POINTS = 11  # along each side of a grid
GRID = np.indices((N_POINTS, N_POINTS))[::-1].reshape(2, -1) / (N_POINTS - 1)  # in a unit box
N_GRIDS = 3  # each within the last
NEGLIGIBLE = 18.0  # in deviance: curves so far behind the best carry no weight


@dataclass(frozen=True, eq=False)
class Curves:
    """On the first axis, a curve for each of the `FLOORS`; on the second, all of the rest.

    `evidence` is each one's log likelihood, less what it pays for its freedom. Its smooth part
    brings the share `smooth` of the arm by each time `AHEAD`, on a last axis, and its floor the
    share `floor` in each unit of time. `shown` counts the responses that show the floor.
    `noise` is the relative variance of its level. Its `kind` is its family's number, and with a
    floor, that plus the number of families. `dispersion` is how many times Poisson's variance
    even the best of them leaves.
    """

    evidence: Array
    smooth: Array
    floor: Array
    shown: Array
    noise: Array
    kind: Array
    dispersion: float

    @cached_property
    def by_kind(self) -> Array:
        """The evidence for each kind of curve."""
        kinds = [self.evidence[self.kind == kind] for kind in range(2 * len(FAMILIES))]
        n_floors = np.repeat([1, len(FLOORS) - 1], len(FAMILIES))
        totals = [np.logaddexp.reduce(evidence) for evidence in kinds]
        return np.array(totals) - np.log(n_floors)

    def chances(self, handicaps: Array) -> Array:
        """Each curve's posterior chance, where each kind starts behind by its handicap."""
        prior = np.where(FLOORS > 0, FLOOR_CHANCE / (len(FLOORS) - 1), 1 - FLOOR_CHANCE)
        return softmax(self.evidence + np.log(prior)[:, None] - handicaps[self.kind])

    @cached_property
    def expected_shown(self) -> float:
        """The responses that show a floor, by these curves' own evidence."""
        return float(np.vdot(self.chances(np.zeros(2 * len(FAMILIES))), self.shown))

    @staticmethod
    def of(table: LifeTable, knot: int) -> "Curves | None":
        """None if the table is too small to tell one curve from another."""
        if not table.responses.any() or table.knots.ends[knot] <= 0:
            return None
        cells = _Cells.of(table, knot)
        if len(cells) < FEWEST_CELLS:
            return None
        before_the_middle = int(np.searchsorted(cells.edges, LATE + 1e-9)) - 1
        most_left_out = min(before_the_middle, len(cells) - FEWEST_CELLS)
        fits = [
            _Fit.of(family, cells, left_out)
            for left_out in np.unique([0, most_left_out // 2, most_left_out])
            for family in FAMILIES
        ]

        # What even the latest fits cannot follow, such as waves, makes all evidence count for less.
        least_deviance = min(fit.deviance.min() for fit in fits[-len(FAMILIES) :])
        dispersion = max(least_deviance / (len(cells) - most_left_out - 3), 1.0)
        each = [vars(fit.curves(dispersion)) for fit in fits]
        by_curve = [name for name in each[0] if name != "dispersion"]
        joined = {name: np.hstack([own[name] for own in each]) for name in by_curve}
        return Curves(**joined, dispersion=dispersion)


@dataclass(frozen=True, eq=False)
class _Cells:
    """Cell k runs from `edges[k]` to `edges[k + 1]`.

    `followed` is the number of rows that were followed through it, responders included.
    """

    edges: Array
    responses: Array
    followed: Array

    @staticmethod
    def of(table: LifeTable, knot: int) -> "_Cells":
        ends = table.knots.ends
        size = int(np.flatnonzero(table.at_risk > 0)[-1]) + 1
        bounds = coarse(ends[:size], table.responses[:size], N_CELLS)
        # Exact zeros, and the time before any response, join the first cell.
        bounds = bounds[(ends[bounds] > 0) & (np.cumsum(table.responses)[bounds] > 0)]
        responses, at_risk = table.cells(bounds)
        silent = np.append(1.0, np.cumprod(1 - share(responses, at_risk))[:-1])
        followed = np.maximum(at_risk, 1e-9) / np.maximum(silent, 1e-9)
        return _Cells(np.append(INSTANT, ends[bounds] / ends[knot]), responses, followed)

    def __len__(self) -> int:
        return len(self.responses)

    def after(self, first: int) -> "_Cells":
        return _Cells(self.edges[first:], self.responses[first:], self.followed[first:])

    @cached_property
    def exposure(self) -> Array:
        return self.followed * np.diff(self.edges)

    @cached_property
    def weights(self) -> Array:
        """Of each cell in the likelihood."""
        return 1 / (1 + self.responses * SAME_WITHIN**2)

    @property
    def typical(self) -> float:
        """The time of the median response."""
        counted = np.cumsum(self.responses + 1e-9)
        cell = np.searchsorted(counted, counted[-1] / 2)
        return float(self.edges[cell : cell + 2].mean())

    @cached_property
    def late_pace(self) -> float:
        """With one response added, so that a floor is never nothing."""
        inside = np.diff(self.edges.clip(1 - LATE)) / np.diff(self.edges)
        return float((inside @ self.responses + 1) / (inside @ self.exposure + 1e-9))


class _Shapes(NamedTuple):
    """A grid of one family's delays. `location` is a typical response's, on its standard scale."""

    family: LogLocationScale
    typical: float
    box: Array
    location: Array
    log_precision: Array

    @staticmethod
    def within(family: LogLocationScale, typical: float, box: Array) -> "_Shapes":
        lowest, highest = box.T[..., None]
        location, log_precision = lowest + (highest - lowest) * GRID
        return _Shapes(family, typical, box, location, log_precision)

    def around(self, chosen: Array) -> "_Shapes":
        points = np.array([self.location[chosen], self.log_precision[chosen]])
        step = np.ptp(self.box, axis=1) / (N_POINTS - 1)
        closer = np.column_stack([points.min(axis=1) - step, points.max(axis=1) + step])
        return self.within(self.family, self.typical, closer.clip(BOX[:, :1], BOX[:, 1:]))

    def waiting(self, times: Array, since: float) -> Array:
        """(n_shapes, n_times): of those who respond after `since`, the share still to respond."""
        log_times = np.log(np.append(since, times) / self.typical)
        standard = self.location[:, None] + np.exp(self.log_precision)[:, None] * log_times
        log_sf = self.family.standard_log_sf(standard, NUMPY)
        return np.exp(log_sf[:, 1:] - log_sf[:, :1])


@dataclass(frozen=True, eq=False)
class _Fit:
    """One family and each floor, through the `cells` of the `whole` that are not `left_out`."""

    shapes: _Shapes
    whole: _Cells
    left_out: int
    cells: _Cells

    @staticmethod
    def of(family: LogLocationScale, whole: _Cells, left_out: int) -> "_Fit":
        cells = whole.after(left_out)
        fit = _Fit(_Shapes.within(family, cells.typical, BOX), whole, left_out, cells)
        for _ in range(N_GRIDS - 1):
            deviance = fit.deviance.min(axis=0)
            fit = replace(fit, shapes=fit.shapes.around(deviance <= deviance.min() + NEGLIGIBLE))
        return fit

    @cached_property
    def deviance(self) -> Array:
        cells = self.cells
        _, _, expected = self._fitted
        counted = cells.weights * cells.responses
        saturated = xlogy(counted, cells.responses).sum() - counted.sum()
        return 2 * (saturated - np.log(expected) @ counted + expected @ cells.weights)

    def curves(self, dispersion: float) -> Curves:
        cells = self.cells
        level, floor, _ = self._fitted
        count = cells.responses.sum()
        share_of_box = np.ptp(self.shapes.box, axis=1).prod() / np.ptp(BOX, axis=1).prod()
        price = OCCAM * self.left_out - np.log(share_of_box)

        # A curve through all responses holds for ever. One through the last n, for n horizons.
        share_left_out = 1 - count / self.whole.responses.sum()
        lasts = (count + 1) / max(share_left_out, 1e-9)
        waiting = self.shapes.waiting(np.minimum(AHEAD, 1 + lasts), cells.edges[0])

        kind = FAMILIES.index(self.shapes.family) + len(FAMILIES) * (floor > 0)
        return Curves(
            evidence=-self.deviance / (2 * dispersion) - price,
            smooth=level[..., None] * (waiting[:, :1] - waiting),
            floor=np.broadcast_to(floor, level.shape),
            shown=self._shown(dispersion),
            noise=np.full(level.shape, dispersion / (count + 1)),
            kind=np.broadcast_to(kind, level.shape),
            dispersion=dispersion,
        )

    def _shown(self, dispersion: float) -> Array:
        """The responses that only the floor explains, in so far as they are steady: a floor that
        is reached only at the end, or that comes in lumps, counts as one response at most."""
        cells = self.cells
        _, floor, expected = self._fitted
        of_floor = floor[..., None] * cells.exposure / expected
        alone = ((of_floor - ALONE[0]) / (ALONE[1] - ALONE[0])).clip(0, 1)
        explained = alone @ cells.responses
        in_middle = alone @ np.diff(cells.edges.clip(LATE, 1 - LATE)) / LATE
        steady = in_middle * np.exp(-((dispersion - 1) ** 2))
        return explained * np.maximum(steady, 1 / (explained + FEW))

    @cached_property
    def _fitted(self) -> tuple[Array, Array, Array]:
        """The smooth part's level (n_floors, n_shapes), the floor (n_floors, 1), and the responses
        that both expect in each cell. Between them they have those seen, and half a response."""
        cells = self.cells
        total = cells.weights @ cells.responses + 0.5
        exposure = cells.weights @ cells.exposure
        floor = np.minimum(FLOORS * self.whole.late_pace, total / exposure)[:, None]
        waiting = self.shapes.waiting(cells.edges, cells.edges[0])
        due = -np.diff(waiting) * cells.followed + 1e-100  # (n_shapes, n_cells), at a level of 1
        level = (total - floor * exposure).clip(0) / (due @ cells.weights)
        expected = level[..., None] * due + (floor[..., None] * cells.exposure + 1e-300)
        return level, floor, expected
