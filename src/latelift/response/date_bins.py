"""Bins of dates, in seconds since 1970, that span a cohort's entry and follow-up."""

import numpy as np

from latelift.cohort import Cohort
from latelift.cohort.roles import SECONDS
from latelift.cohort.rows import Rows
from latelift.types import Array

MOST_BINS = 400  # the scans for changes cost the cube of this
DAY = 86_400  # seconds
MILLISECOND = 1e-3  # the narrowest bin, and the allowance for rounding at an edge


def bin_edges(cohort: Cohort) -> Array:
    """Bins of dates that end with the last one: whole days or steps, where that gives enough."""
    unit = SECONDS[cohort.unit]
    clock = cohort.clock

    def extent(rows: Rows) -> tuple[float, float]:
        entry = rows.outcome.entry
        departure = entry + unit * clock.end(rows.time)
        return entry.min(initial=np.inf), departure.max(initial=-np.inf)

    extents = cohort.parts.gather(extent)
    first = min(start for start, _ in extents)
    last = max(end for _, end in extents)
    length = last - first
    natural_step = DAY if length >= 6 * DAY else length / 48
    step = max(clock.resolution * unit, natural_step, MILLISECOND)
    width = step * np.ceil(length / step / MOST_BINS + 1e-9)
    n_bins = max(int(np.ceil(length / width - 1e-6)), 1)
    return last - width * np.arange(n_bins, -1, -1)


def bin_of(edges: Array, instants: Array) -> Array:
    return np.searchsorted(edges[1:-1], instants + MILLISECOND, "right")
