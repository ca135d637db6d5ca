"""What a life table shows of its tail without any family: a plateau, the late pace, and waves.

Follow-up is sufficient when late responses have all but stopped (Maller and Zhou, 1996).
"""

import numpy as np
from scipy.special import gammaincinv

from latelift.response.life_table import LifeTable
from latelift.types import Array

LATE_SHARE = 0.25  # of the responses seen: the most that a plateau's last third may hold
WINDOWS = (2 / 3, 0.75, 0.85)  # the last shares of the horizon in which a trend is sought
RATIOS = np.linspace(0.025, 1, 40)  # tried for the hazard's fall over a third of the horizon
SMOOTH_Z = 0.8  # the trend's margin where a smooth family agrees with it
ROUGH_Z = 2.3  # and elsewhere
# Shares of all responses. Where the late ones are fewer, no family can vouch for their fall.
VOUCHED = (0.02, 0.05)
FEWEST_FOR_TREND = 7  # late responses; fewer cannot show how fast their pace is falling
WAVE_CELLS = 40  # of equal width, in which bursts are sought


def shows_plateau(table: LifeTable, knot: int) -> bool:
    """Whether the last third's share of the responses is at most a quarter, with 95% confidence.

    The share is Kaplan-Meier's, as few rows may be followed that far. Its margin is Poisson's.
    """
    start = _start(table, knot, 1 / 3)
    silent = table.silent
    if start < 0 or silent[knot] == 1:
        return False
    late_share = (silent[start] - silent[knot]) / (1 - silent[knot])
    late = table.responses[start + 1 : knot + 1].sum()
    seen = table.responses[: knot + 1].sum()
    margin = (_most(late) - late) / seen
    return bool(late_share + margin <= LATE_SHARE)


def at_late_pace(table: LifeTable, knot: int, plateau: bool, smooth: bool) -> tuple[float, bool]:
    """The share still to come if the last third's hazard goes on falling as slowly as it may have
    fallen of late, which is everyone if it may not have; and whether enough responses show that.

    On a `plateau` with too few late responses for a trend, the hazard is taken to halve. A table
    that is not `smooth` may have waves, which fall badly for any one window, so several are tried.
    """
    silent = float(table.silent[knot])
    start = _start(table, knot, 1 / 3)
    if start < 0:
        return silent, True
    ratio, shown = _late_fall(table, knot, plateau, smooth)
    responses, at_risk = table.cells(np.array([start, knot]))
    last_third = _most(responses[-1]) / max(at_risk[-1], 1e-9)
    hazard_to_come = last_third * ratio / (1 - ratio) if ratio < 1 else np.inf

    seen_beyond = table.responses[knot + 1 :].sum()
    if seen_beyond >= FEWEST_FOR_TREND:
        hazard_to_come = max(hazard_to_come, seen_beyond / table.at_risk[knot + 1])
        shown = True
    return float(silent * -np.expm1(-hazard_to_come)), shown


def _late_fall(table: LifeTable, knot: int, plateau: bool, smooth: bool) -> tuple[float, bool]:
    """The most that a third's hazard may be of the one before, and whether responses show it."""
    windows = WINDOWS[:1] if smooth else WINDOWS
    firsts = [_start(table, knot, window) + 1 for window in windows]
    recent = table.responses[firsts[0] : knot + 1].sum()
    if plateau and recent < FEWEST_FOR_TREND:
        return 0.5, False

    seen = table.responses[: knot + 1].sum()
    vouching_z = float(np.interp(recent / max(seen, 1e-9), VOUCHED, [ROUGH_Z, SMOOTH_Z]))
    falling = plateau and smooth and _least_fall(table, firsts[0], knot, vouching_z) < 1
    z = SMOOTH_Z if falling else ROUGH_Z
    ratio = max(_least_fall(table, first, knot, z) for first in firsts)
    if not smooth:  # a rough table may hide a slower pace
        ratio = max(ratio, 0.5)
    return ratio, True


def _least_fall(table: LifeTable, first: int, knot: int, z: float) -> float:
    """The largest ratio, per third of the horizon, that a score test of a log-linear hazard from
    knot `first` on does not reject."""
    ends = table.knots.ends
    window = slice(first, knot + 1)
    counts = table.responses[window]
    if not counts.any():
        return 1.0
    time = (ends[window] - ends[first]) * 3 / ends[knot]  # in thirds of the horizon
    mean_seen = counts @ time / counts.sum()

    # Under each ratio: the mean time of a response, and the standard error of its estimate.
    exposure = table.at_risk[window] * np.diff(ends, prepend=0.0)[window] + 1e-300
    expected = exposure * RATIOS[:, None] ** time  # (n_ratios, n_knots)
    mean = expected @ time / expected.sum(axis=1)
    mean_square = expected @ time**2 / expected.sum(axis=1)
    error = np.sqrt((mean_square - mean**2).clip(0) / counts.sum())
    n_allowed = int(np.count_nonzero(mean - z * error <= mean_seen + 1e-9))
    return float(RATIOS[min(n_allowed, len(RATIOS) - 1)])


def waves(table: LifeTable, knot: int) -> list[float]:
    """The times of the bursts of responses, if there are two or more with a lull between them.

    A burst's hazard is at least twice the lull's, by their 99% limits.
    """
    ends = table.knots.ends
    marks = np.linspace(0, ends[knot], WAVE_CELLS + 1)[1:] * (1 - 1e-9)
    bounds = np.unique(np.searchsorted(ends, marks))
    counts, at_risk = table.cells(bounds)
    exposure = np.maximum(at_risk * np.diff(ends[bounds], prepend=0.0), 1e-300)
    lows = gammaincinv(counts + 1e-9, 0.005) / exposure
    highs = _most(counts, 0.995) / exposure
    peaks = _peaks(counts, lows, highs)
    if len(peaks) < 2:
        return []

    starts = np.append(0, bounds[:-1] + 1)
    times = []
    for cell in peaks:
        busiest = np.argmax(table.responses[starts[cell] : bounds[cell] + 1])
        times.append(table.knots.time(int(starts[cell] + busiest)))
    return times


def _peaks(counts: Array, lows: Array, highs: Array) -> list[int]:
    """The highest cell of each burst, from the limits of each cell's hazard."""
    peaks: list[int] = []
    lull = 0.0
    in_burst = False
    for cell, (low, high) in enumerate(zip(lows, highs, strict=True)):
        if in_burst and high < lows[peaks[-1]] / 2:
            in_burst = False
            lull = high
        elif in_burst and low > lows[peaks[-1]]:
            peaks[-1] = cell
        elif not in_burst and low > 2 * lull and counts[cell] >= 3:
            in_burst = True
            peaks.append(cell)
        lull = min(lull, high)
    return peaks


def _start(table: LifeTable, knot: int, window: float) -> int:
    """The last knot before the final `window`, which spans two knots at least; -1 if none."""
    ends = table.knots.ends
    opening = (1 - window + 1e-9) * ends[knot]
    before = int(np.searchsorted(ends, opening, "right")) - 1
    return min(before, knot - 2)


def _most(count: Array | float, level: float = 0.95) -> Array:
    """The one-sided Poisson limit."""
    return gammaincinv(count + 1, level)
