"""Sums of each row's gains over the bins of one feature or two, fold by fold.

They are all that a tree search reads, and the same sums serve every fold's tree.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from latelift.cohort.encoding import Encoding, Feature
from latelift.cohort.tree import Path
from latelift.parallel.parts import Parts
from latelift.types import Array

N_BINS = 40  # at most, for a feature's values

# The channels: what is summed over rows.
WEIGHT = 0
VARIANCE = 1
GAINS = slice(2, None)  # one for each treated arm

Axes = tuple[int, ...]
"""The features that one table of sums is cut by."""


@dataclass(frozen=True, eq=False)
class Gains:
    """`channels` (1 + n_arms, n): each row's weight, its noise, and each treated arm's gain."""

    codes: Array
    fold: Array
    channels: Array

    @staticmethod
    def of(codes: Array, fold: Array, weight: Array, net: Array, count: Array | int = 1) -> "Gains":
        """For rows of `count` people.

        An arm whose cost is infinite loses a little for everyone, and adds no noise.
        """
        gains = (net[:, 1:] - net[:, :1]).T
        barred = np.isinf(gains)
        gains = np.where(barred, -1e-9, gains) * weight
        noise = np.sum(gains**2, axis=0) / np.maximum(np.sum(~barred, axis=0), 1) / count
        return Gains(codes, fold, channels=np.vstack([weight, noise, gains]))


class Histograms:
    """`bins[j]` gives the bin of each of feature j's codes. Missing values have bin 0."""

    def __init__(self, parts: Parts[Gains], encoding: Encoding, n_folds: int) -> None:
        self.parts = parts.kept()
        self.features = encoding.features
        self.n_folds = n_folds
        self.bins = [_bins(feature) for feature in encoding.features]
        self._known: dict[tuple[Path, Axes], Array] = {}

    def sums(self, path: Path, wanted: Sequence[Axes], without: int | None) -> list[Array]:
        """(n_channels, *bins) for each set of features, over a node's rows outside one fold."""
        new = [axes for axes in wanted if (path, axes) not in self._known]
        if new:
            tables = self.parts.sum(partial(_sums, self.bins, self.n_folds, path, new))
            for axes, table in zip(new, tables, strict=True):
                self._known[path, axes] = table
        kept = np.arange(self.n_folds) != without
        return [self._known[path, axes][:, kept].sum(axis=1) for axes in wanted]


def _bins(feature: Feature) -> Array:
    """Numbers in bins of equal share. Past the commonest levels, the rest share a bin."""
    present = feature.shares[1:]
    if len(present) <= N_BINS:
        return np.arange(feature.size)
    if feature.categorical:
        rank = np.argsort(np.argsort(-present, kind="stable"))
        places = np.minimum(rank, N_BINS - 1)
    else:
        mid_rank = (np.cumsum(present) - present / 2) / present.sum()
        places = np.floor(mid_rank * N_BINS)
    _, consecutive = np.unique(places, return_inverse=True)
    return np.append(0, consecutive + 1)


def _sums(
    bins: Sequence[Array], n_folds: int, path: Path, wanted: Sequence[Axes], chunk: Gains
) -> tuple[Array, ...]:
    """(n_channels, n_folds, *bins) for each set of features, over the chunk's rows at a node."""
    for split, side in path:
        at = split.goes_left(chunk.codes) == side
        chunk = Gains(chunk.codes[at], chunk.fold[at], chunk.channels.compress(at, axis=1))
    fold = chunk.fold.astype(np.intp)
    binned = {j: bins[j].astype(np.uint8)[chunk.codes[:, j]] for j in set().union(*wanted)}

    def table(axes: Axes) -> Array:
        cell = fold
        shape = [n_folds]
        for j in axes:
            n_bins = int(bins[j].max()) + 1
            cell = cell * n_bins + binned[j]
            shape.append(n_bins)
        n_cells = int(np.prod(shape))
        sums = [np.bincount(cell, channel, n_cells) for channel in chunk.channels]
        return np.array(sums).reshape(-1, *shape)

    return tuple(table(axes) for axes in wanted)
