"""Where many numbers fall among a few ascending marks."""

import numpy as np

from latelift.types import Array

CELLS_PER_MARK = 8
CROWDED = -1  # in place of the count before a cell that has several marks


class Ruler:
    """A binary search of numbers in no order is slow, as the processor cannot foresee its turns.

    So the marks' range is cut into even cells, and a number is compared with the next mark from
    its cell's start. Only in cells with several marks is it searched for. A larger number is never
    in an earlier cell, so the answers are exact.
    """

    def __init__(self, marks: Array) -> None:
        self.marks = marks
        self._n_cells = CELLS_PER_MARK * len(marks)
        in_cell = np.bincount(self._cells(marks), minlength=self._n_cells + 1)
        before = np.cumsum(in_cell) - in_cell
        self._before = np.where(in_cell > 1, CROWDED, before).astype(np.int32)
        self._next_mark = np.append(marks, np.inf)

    def below(self, numbers: Array) -> Array:
        """(n,): how many marks lie below each number, as `np.searchsorted` counts them."""
        before = self._before.take(self._cells(numbers)).astype(np.intp)
        counts = before + (numbers > self._next_mark.take(before))
        searched = np.flatnonzero((before == CROWDED) | np.isnan(numbers))
        counts[searched] = np.searchsorted(self.marks, numbers[searched])
        return counts

    def _cells(self, numbers: Array) -> Array:
        """NaN is in the last."""
        if len(self.marks) < 2:
            return np.zeros(len(numbers), np.intp)
        first, last = self.marks[[0, -1]].astype(float)
        with np.errstate(all="ignore"):
            # Above 0 even where the range is infinite, or minus infinity would become NaN.
            cells_per_unit = max(self._n_cells / (last - first), np.finfo(float).tiny)
            position = (numbers - first) * cells_per_unit
        return np.fmin(position, self._n_cells).clip(0).astype(np.intp)
