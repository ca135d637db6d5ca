"""Cross-fitting: the folds, and models that each leave one out (Chernozhukov et al., 2018)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from latelift.cohort import Cohort
from latelift.cohort.counts import N_FOLDS
from latelift.cohort.hashes import scramble
from latelift.cohort.rows import Rows
from latelift.parallel.parts import in_threads
from latelift.types import Array

M = TypeVar("M", covariant=True)

LARGE = 200_000  # rows from which three folds lose nothing against five
FEW_UNITS = 200  # with more rows or clusters, a hash fills the folds evenly enough
# Each fold is ranked by a model of the others, so a pair of rows meets twice: once in each role.
# Where the ranking is all noise, that doubles the variance of its area.
SHARED_FOLDS = 2.0


@dataclass(frozen=True, eq=False)
class Folds:
    """A row's fold follows from a hash of its cluster, so it is the same wherever the row stands.

    A few `units` are `dealt` out in turn instead, arm by arm, so that no fold is left empty.
    A lone cluster cannot be held out, and so is split `by_row`. In a table of counts, each row's
    pieces go to the folds in turn, so that people are held out `by_piece`.
    """

    count: int
    seed: int
    units: Array
    dealt: Array
    by_row: bool
    by_piece: bool = False

    @staticmethod
    def of(cohort: Cohort, seed: int) -> "Folds":
        rows = cohort.sample
        count = 5 if len(cohort) < LARGE else 3
        by_row = bool(rows.cluster.min() == rows.cluster.max())
        no_units = rows.key[:0]
        if cohort.counted and (by_row or not cohort.clustered):
            folds = Folds(N_FOLDS, seed, no_units, np.zeros(0, int), by_row=False, by_piece=True)
            if len(np.unique(folds(rows))) == N_FOLDS:  # as it is for all but a handful of people
                return folds
        units, first_row = np.unique(rows.key if by_row else rows.cluster, return_index=True)
        if len(units) > FEW_UNITS:
            return Folds(count, seed, units=no_units, dealt=np.zeros(0, int), by_row=by_row)
        count = min(count, len(units))
        by_arm_then_hash = np.lexsort([scramble(units, seed), rows.arm[first_row]])
        turn = np.argsort(by_arm_then_hash)
        return Folds(count, seed, units=units, dealt=turn % count, by_row=by_row)

    def __call__(self, rows: Rows) -> Array:
        """(n_rows,): each row's fold."""
        units = rows.key if self.by_row else rows.cluster
        if len(self.units):
            fold = self.dealt[np.searchsorted(self.units[:-1], units)]
        else:
            fold = scramble(units, self.seed) % np.uint64(self.count)
        if self.by_piece:
            fold = (fold + rows.counts.piece) % np.uint64(self.count)
        return fold.astype(np.int8)


@dataclass(frozen=True, eq=False)
class CrossFit(Generic[M]):
    """`models[k]` has not seen fold k."""

    models: Sequence[M]
    folds: Folds

    @staticmethod
    def of(folds: Folds, fit: Callable[[int], M], threaded: bool = True) -> "CrossFit[M]":
        """Fits that spread their own work over the threads should not be `threaded` too."""
        numbers = range(folds.count)
        models = in_threads(fit, numbers) if threaded else [fit(fold) for fold in numbers]
        return CrossFit(models, folds)

    def predict(self, rows: Rows, predict: Callable[[M, Array], Array]) -> Array:
        """`predict(model, positions of its fold's rows)`, in row order along the last axis."""
        fold = self.folds(rows)
        places = [np.flatnonzero(fold == k) for k in range(len(self.models))]
        joined = np.concatenate(
            [predict(model, own) for model, own in zip(self.models, places, strict=True)], axis=-1
        )
        ordered = np.empty_like(joined)
        ordered[..., np.concatenate(places)] = joined
        return ordered
