"""What a life table shows of its tail without any family: a plateau, the late pace, and waves.

Follow-up is sufficient when late responses have all but stopped (Maller and Zhou, 1996).
"""

import numpy as np
from scipy.special import gammaincinv

from latelift.response.life_table import LifeTable
from latelift.types import Array

LATE_SHARE = 0.25  # of the responses seen: the most that a plateau's last third may hold
WINDOWS = (2 / 3, 0.75, 0.85)  # the last shares of the horizon in which a trend is sought
RATIOS = np.linspace(0.025, 1, 40)
SMOOTH_Z, ROUGH_Z = 0.8, 2.3  # the trend's margin: small where a smooth family agrees with it
# Shares of all responses. Where the late ones are fewer, no family can vouch for their fall.
VOUCHED = (0.02, 0.05)
FEWEST_FOR_TREND = 7  # late responses; fewer cannot show how fast their pace is falling
WAVE_CELLS = 40


def shows_plateau(table: LifeTable, knot: int) -> bool:
    """Whether the last third's share of the responses is at most a quarter, with 95% confidence.

    The share is Kaplan-Meier's, as few rows may be followed that far. Its margin is Poisson's.
    """
    start, silent = _start(table, knot, 1 / 3), table.silent
    if start < 0 or silent[knot] == 1:
        return False
    late, seen = table.responses[start + 1 : knot + 1].sum(), table.responses[: knot + 1].sum()
    margin = (_most(late) - late) / seen
    return bool((silent[start] - silent[knot]) / (1 - silent[knot]) + margin <= LATE_SHARE)


def at_late_pace(table: LifeTable, knot: int, plateau: bool, smooth: bool) -> tuple[float, bool]:
    """The share still to come if the last third's hazard goes on falling as slowly as it may have
    fallen of late, which is everyone if it may not have; and whether enough responses show that.

    On a `plateau` with too few late responses for a trend, the hazard is taken to halve. A table
    that is not `smooth` may have waves, which fall badly for any one window, so several are tried.
    """
    silent, start = float(table.silent[knot]), _start(table, knot, 1 / 3)
    if start < 0:
        return silent, True
    firsts = [_start(table, knot, window) + 1 for window in WINDOWS[: 1 if smooth else None]]
    recent, seen = (table.responses[first : knot + 1].sum() for first in (firsts[0], 0))
    shown = not plateau or recent >= FEWEST_FOR_TREND
    doubt = float(np.interp(recent / max(seen, 1e-9), VOUCHED, [ROUGH_Z, SMOOTH_Z]))
    falling = plateau and smooth and _least_fall(table, firsts[0], knot, doubt) < 1
    z = SMOOTH_Z if falling else ROUGH_Z
    ratio = max(_least_fall(table, first, knot, z) for first in firsts) if shown else 0.5
    ratio = ratio if smooth else max(ratio, 0.5)  # a rough table may hide a slower pace
    (_, late), (_, at_risk) = table.cells(np.array([start, knot]))
    hazard = _most(late) / max(at_risk, 1e-9) * ratio / (1 - ratio) if ratio < 1 else np.inf
    if (beyond := table.responses[knot + 1 :].sum()) >= FEWEST_FOR_TREND:  # seen already
        hazard, shown = max(hazard, beyond / table.at_risk[knot + 1]), True
    return float(silent * -np.expm1(-hazard)), bool(shown)


def _least_fall(table: LifeTable, first: int, knot: int, z: float) -> float:
    """The largest ratio, per third of the horizon, that a score test of a log-linear hazard from
    knot `first` on does not reject."""
    ends, at = table.knots.ends, slice(first, knot + 1)
    widths, counts = np.diff(ends, prepend=0.0)[at], table.responses[at]
    if not counts.any():
        return 1.0
    time = (ends[at] - ends[first]) * 3 / ends[knot]
    weights = (table.at_risk[at] * widths + 1e-300) * RATIOS[:, None] ** time
    mean, square = (weights @ time**k / weights.sum(axis=1) for k in (1, 2))
    error = np.sqrt((square - mean**2).clip(0) / counts.sum())
    allowed = mean - z * error <= counts @ time / counts.sum() + 1e-9
    return float(RATIOS[min(int(allowed.sum()), len(RATIOS) - 1)])


def waves(table: LifeTable, knot: int) -> list[float]:
    """The times of the bursts of responses, if there are two or more with a lull between them.

    A burst's hazard is at least twice the lull's, by their 99% limits.
    """
    ends = table.knots.ends
    bounds = np.unique(
        np.searchsorted(ends, np.linspace(0, ends[knot], WAVE_CELLS + 1)[1:] * (1 - 1e-9))
    )
    counts, at_risk = table.cells(bounds)
    exposure = np.maximum(at_risk * np.diff(ends[bounds], prepend=0.0), 1e-300)
    lows, highs = gammaincinv(counts + 1e-9, 0.005) / exposure, _most(counts, 0.995) / exposure
    peaks, lull, rising = list[int](), 0.0, False
    for cell, (low, high) in enumerate(zip(lows, highs, strict=True)):
        if rising and high < lows[peaks[-1]] / 2:
            rising, lull = False, high
        elif rising and low > lows[peaks[-1]]:
            peaks[-1] = cell
        elif not rising and low > 2 * lull and counts[cell] >= 3:
            rising, peaks = True, [*peaks, cell]
        lull = min(lull, high)
    starts = np.append(0, bounds[:-1] + 1)
    knots = [starts[k] + np.argmax(table.responses[starts[k] : bounds[k] + 1]) for k in peaks]
    return [table.knots.time(int(k)) for k in knots] if len(knots) > 1 else []


def _start(table: LifeTable, knot: int, window: float) -> int:
    """The last knot before the final `window`, which spans two knots at least; -1 if none."""
    ends = table.knots.ends
    return min(int(np.searchsorted(ends, (1 - window + 1e-9) * ends[knot], "right")) - 1, knot - 2)


def _most(count: Array | float, level: float = 0.95) -> Array:
    """The one-sided Poisson limit."""
    return gammaincinv(count + 1, level)
