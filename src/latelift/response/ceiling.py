"""The most of an arm that may still respond, by each time past its supported horizon.

It is read from all of the curves that fit the life table, each by its weight, so it moves smoothly
with the data. No curve is believed against a large share of late responses: follow-up is
sufficient only when those have all but stopped (Maller and Zhou, 1996).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaincinv, ndtri

from latelift.response.life_table import LifeTable
from latelift.response.tail_curves import AHEAD, FAMILIES, FEW, LATE, Curves
from latelift.types import Array

Z95 = 1.959964  # the normal quantile of a two-sided 95% interval
MOST_HANDICAP = 3.0  # in log likelihood, so that an arm's own clear evidence still wins
LASTING = 15.0  # responses that show a floor: with so many, each counts e times as much
ROOT = 4  # of an amount to come: on that scale, a far-fetched curve does not drown the others
END_SHARE = 0.064  # of a normal distribution: its mean lies at the 95% limit
LATE_SHARE = 0.25  # of the responses seen: a late window with so many is followed by another
LUMPY = (3.0, 10.0)  # dispersions over which it comes to count twice: it may be a trough
STEEPNESS = 6  # the power of that share by which the number of further windows grows


@dataclass(frozen=True, eq=False)
class Ceiling:
    """The 95% limits of the share that responds after the horizon, by each time `AHEAD`.

    `misfit` is how far the share that the curves expect next lies above what the late pace says.
    """

    least: Array
    most: Array
    misfit: float = 0.0

    def at(self, multiple: float) -> float:
        """The most, by a multiple of the horizon."""
        return float(np.interp(multiple, AHEAD, self.most))


@dataclass(frozen=True)
class LateWindow:
    """The last third of the horizon, or its last two steps if those are longer.

    `length` is in horizons. The `share` of the arm responded in it, and `most` is that share's
    limit, one standard error up. The share `followed` is followed into it.
    """

    length: float
    share: float
    most: float
    followed: float

    @staticmethod
    def of(table: LifeTable, knot: int) -> "LateWindow":
        ends = np.append(0.0, table.knots.ends[: knot + 1])
        silent = np.append(1.0, table.silent[: knot + 1])
        opening = int(np.searchsorted(ends, (1 - LATE + 1e-9) * ends[-1], "right")) - 1
        opening = max(min(opening, len(ends) - 3), 0)
        late = table.responses[opening : knot + 1].sum()
        one_response = (1 - silent[-1]) / max(table.responses[: knot + 1].sum(), 1e-9)
        share = float(silent[opening] - silent[-1])
        margin = (gammaincinv(late + 1, 0.84) - late) * one_response
        length = 1 - ends[opening] / max(ends[-1], 1e-300)
        return LateWindow(length, share, share + margin, float(table.followed[opening]))


def ceiling_of(
    table: LifeTable, knot: int, curves: Curves | None, peers: Sequence[Curves]
) -> Ceiling:
    """Arms tend to share their kind of tail, so one that the `peers` reject starts behind."""
    silent = float(table.silent[knot])
    room = silent - float(table.gone[knot])
    nothing = np.zeros(len(AHEAD))
    if silent == 1:
        return Ceiling(nothing, np.where(AHEAD > 1, room, 0.0), misfit=room)
    late = LateWindow.of(table, knot)
    windows_ahead = (AHEAD - 1) / late.length
    late_share = late.most / (1 - silent)
    if curves is None:  # there are too few steps for them
        further = max(_further(late_share), _at_its_own_slowing(table, knot) / late.length, 1.0)
        return Ceiling(nothing, np.minimum(late.most * np.minimum(windows_ahead, further), room))

    lumpiness = float(np.interp(curves.dispersion, LUMPY, [1.0, 2.0]))
    unabated = late.most * np.minimum(windows_ahead, _further(lumpiness * late_share))
    least, expected, most = _limits(curves, peers, room, late.followed)
    most = np.maximum.accumulate(np.maximum(most, unabated))
    next_window = float(np.interp(1 + late.length, AHEAD, expected))
    return Ceiling(least, np.minimum(most, room), misfit=max(next_window - late.share, 0.0))


def _further(late_share: float) -> float:
    """How many more windows may follow one that holds this share of the responses."""
    return (late_share / LATE_SHARE) ** STEEPNESS


def _at_its_own_slowing(table: LifeTable, knot: int) -> float:
    """For how many horizons the late pace lasts in effect, if the hazard goes on falling as it did
    into the last third, in whole steps. The fall is taken at its 95% limit."""
    ends = np.append(0.0, table.knots.ends[: knot + 1])
    opening = min(np.searchsorted(ends, (1 - LATE - 1e-9) * ends[-1]), len(ends) - 2)
    length = ends[-1] - ends[opening]
    edges = ends[-1] - length * np.array([2, 1, 0])
    hazards = -np.log(np.append(1.0, table.silent[: knot + 1]).clip(1e-12))
    counts = np.append(0.0, np.cumsum(table.responses[: knot + 1]))
    middle, late = np.diff(np.interp(edges, ends, hazards))
    n_middle, n_late = np.diff(np.interp(edges, ends, counts))
    error = np.sqrt(1 / (n_middle + 1) + 1 / (n_late + 1))
    kept = late / max(middle, 1e-300) * np.exp(ndtri(0.95) * error)
    kept = min(kept, 1.0) * n_middle / (n_middle + FEW)  # a few responses show no steady pace
    return float(length / max(ends[-1], 1e-300) * kept / (1 - kept))


def _limits(curves: Curves, peers: Sequence[Curves], room: float, followed: float) -> Array:
    """(3, len(AHEAD)): the least, the expected and the most, over the curves.

    `followed` is the share of the arm that is followed into the late window.
    """
    weights = _weights(curves, peers)

    # A few stragglers do not show a floor. It lasts a horizon for each response that shows it, were
    # everyone followed, and dozens of them make it last for ever.
    by_peers = [each.expected_shown for each in peers]
    shown = max(np.vdot(weights, curves.shown), np.mean(by_peers) if peers else 0.0)
    lasts = followed * shown * np.exp(min(shown / LASTING, 20.0))
    kept = weights > 1e-7
    amounts = curves.smooth[kept] + curves.floor[kept, None] * np.minimum(AHEAD - 1, lasts)

    weights = weights[kept] / weights[kept].sum()
    roots = np.minimum(amounts, room).clip(0) ** (1 / ROOT)  # (n_kept, len(AHEAD))
    mean = weights @ roots
    of_level = Z95 * mean * np.sqrt(weights @ curves.noise[kept]) / ROOT
    least = mean - np.hypot(_upper_end(-roots, weights) + mean, of_level)
    most = mean + np.hypot(_upper_end(roots, weights) - mean, of_level)
    return np.array([least, mean, most]).clip(0) ** ROOT


def _upper_end(values: Array, weights: Array) -> Array:
    """The mean of each column's highest values. Unlike a quantile, it has no jumps."""
    order = np.argsort(-values, axis=0)
    reached = np.minimum(np.cumsum(weights[order], axis=0), END_SHARE)
    within = np.diff(reached, axis=0, prepend=0.0) / END_SHARE
    return np.sum(within * np.take_along_axis(values, order, axis=0), axis=0)


def _weights(curves: Curves, peers: Sequence[Curves]) -> Array:
    """Each curve's posterior chance."""
    from_peers = sum((peer.by_kind for peer in peers), np.zeros(2 * len(FAMILIES)))
    handicaps = np.minimum(from_peers.max() - from_peers, MOST_HANDICAP)
    return curves.chances(handicaps)
