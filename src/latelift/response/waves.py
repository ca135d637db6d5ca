"""Bursts of responses in a life table."""

import numpy as np
from scipy.special import gammaincinv

from latelift.response.life_table import LifeTable
from latelift.types import Array

WAVE_CELLS = 40  # of equal width, in which bursts are sought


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
    highs = gammaincinv(counts + 1, 0.995) / exposure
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
