"""From a table of scores and weights on its rows to the arms' means, with every guard applied.

A group, a population, a policy and a ranking differ only in their weights.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from latelift.inference.intervals import MOST_INFLUENCE, Means
from latelift.inference.source import ScoreSource, ScoreTable
from latelift.inference.sums import Coefficients, Pass, Sums, cluster_covariance, row_covariance
from latelift.inference.support import with_support
from latelift.parallel.parts import Parts
from latelift.types import Array


@dataclass(frozen=True, eq=False)
class Strata:
    """Each row's number among `count` sets of rows, each of which has its own follow-up."""

    numbers: Parts[Array] | None = None
    count: int = 1
    _supports: dict[ScoreSource, Any] = field(default_factory=dict)

    def support(self, source: ScoreSource) -> Any:
        """How far each is followed. Several tables of one source share the work."""
        if source not in self._supports:
            self._supports[source] = source.support(self.numbers, self.count)
        return self._supports[source]


def group_means(
    table: ScoreTable, groups: Strata | None = None, tilt: Parts[Array] | None = None
) -> list[Means | None]:
    """Each group's means, with rows' weights multiplied by `tilt`; None where it has no weight."""
    groups = groups or Strata()
    read = _Read(table, None, _ones, groups, tilt)
    return [read.means([s], 0) if read.sums.weight[s] > 0 else None for s in range(groups.count)]


def weighted_means(
    table: ScoreTable,
    inputs: Parts[Array],
    coefficients: Coefficients,
    strata: Strata | None = None,
) -> list[Means]:
    """For each of the `coefficients` c of the rows' `inputs`, the cohort's means of c * score."""
    strata = strata or Strata()
    read = _Read(table, inputs, coefficients, strata, None)
    filled = np.flatnonzero(read.sums.weight > 0).tolist()
    return [read.means(filled, k) for k in range(read.sums.mass.shape[1])]


def whole_means(table: ScoreTable) -> Means:
    (means,) = group_means(table)
    assert means is not None
    return means


class _Read:
    """A table's sums, from which any statistic's means follow for any set of strata."""

    def __init__(
        self, table: ScoreTable, inputs: Any, coefficients: Coefficients, strata: Strata, tilt: Any
    ) -> None:
        self.table, self.cohort = table, table.source.cohort
        self.arms = np.tile(table.arms, len(table.estimands))
        self.estimands = [each for each in table.estimands for _ in table.arms]
        self.slope, self.offset = (
            np.resize(x, len(self.arms)) for x in (table.slope, table.offset)
        )
        columns = (self.arms, self.slope, self.offset)
        one = Pass(table.compute, *columns, coefficients, strata.count, self.cohort.clustered)
        pieces, beside = table.pieces, (inputs, strata.numbers, tilt)
        for parts in beside:
            pieces = pieces if parts is None else pieces.zip(parts)
        sums, frames = pieces.sum(partial(_summed, one, [parts is not None for parts in beside]))
        self.sums = Sums(*sums)
        self.clusters = pd.concat(frames).groupby(level=[0, 1]).sum() if frames else None
        self.support = strata.support(table.source)
        self._totals: dict[tuple[int, ...], Array] = {}

    def means(self, strata: Sequence[int], statistic: int) -> Means:
        each = Sums(
            *(x[strata] if k < 5 else x[strata, statistic] for k, x in enumerate(self.sums))
        )
        total, m = Sums(*(x.sum(axis=0) for x in each)), len(self.arms)
        base = total.moments[0] if total.moments[0] > 0 else np.nan
        effective = total.size**2 / np.where(total.seen > 0, total.seen, np.inf)
        if self.clusters is None:
            covariance, independent = row_covariance(total.moments, total.products)
            units, dof = total.units, np.minimum(independent - 1, effective / 2)
        else:
            found, first = self._by_cluster(tuple(strata)), m + statistic * (2 * m + 1)
            covariance, independent = cluster_covariance(found[:, first : first + m + 1])
            units = np.count_nonzero(found[:, :m], axis=0)
            own = np.count_nonzero(found[:, first + m + 1 : first + 2 * m + 1], axis=0)
            dof = np.minimum(np.minimum(independent - 1, effective / 2), 2 * (own - 1))

        # A sample that happens to lack its rarest rows, or has them clipped, looks too steady.
        steps = np.array([estimand.step for estimand in self.estimands])
        noise = (total.residual + 1e-12 * steps**2 / 4) / (total.own_size + 1e-12)
        lacking = np.maximum(total.expected - total.seen, 0) * noise * (self.slope / base) ** 2
        squares = np.where(total.seen > 0, total.seen, total.expected)
        influence = np.minimum(squares / (total.size * total.weight + 1e-300), MOST_INFLUENCE)

        low, high = self._bounds(total)
        labels = [self.cohort.arms.labels[arm] for arm in self.arms]
        unit = "cluster" if self.cohort.clustered else "row"
        notes = [
            "" if n > 1 else f"Arm {label!r} has {f'a single {unit}' if n else 'no rows'} here."
            for label, n in zip(labels, units, strict=True)
        ]
        varies = np.where(units > 1, 1.0, np.nan)
        means = Means.seen(
            value=np.where(units > 0, np.clip(total.moments[1:] / base, low, high), np.nan),
            covariance=(covariance + np.diag(lacking)) * np.outer(varies, varies),
            dof=np.maximum(dof, 1.0),
            influence=influence * steps * np.abs(self.slope),
            low=low,
            high=high,
            size=total.size / total.weight,
            notes=np.array(notes, object),
            rows=int(total.rows),
            base=float(base / total.weight),
        )
        if self.support is None:
            return means
        cells = [[self.support[s][arm] for arm in self.arms] for s in strata]
        return with_support(
            means, each, cells, list(zip(self.estimands, labels, self.slope, strict=True))
        )

    def _bounds(self, total: Sums) -> tuple[Array, Array]:
        """The least and the most that a weighted mean of scores within their bounds can be."""
        ends = np.sort(np.array([e.bounds for e in self.estimands]).T * self.slope + self.offset, 0)
        shares = np.array([total.size + total.mass, total.size - total.mass]) / (2 * total.weight)
        plus, minus = (
            s * np.where(s > 1e-12, x, 0.0) for s, x in zip(shares, (ends, ends[::-1]), strict=True)
        )
        low, high = plus - minus
        return low, high

    def _by_cluster(self, strata: tuple[int, ...]) -> Array:
        if strata not in self._totals:
            assert self.clusters is not None
            self._totals[strata] = self.clusters.loc[list(strata)].groupby(level=1).sum().to_numpy()
        return self._totals[strata]


def _ones(inputs: Array) -> Iterator[Array]:
    yield np.ones(len(inputs))


def _summed(one: Pass, given: Sequence[bool], piece: Any) -> Any:
    """Undoes the zips, last first."""
    beside = []
    for present in given[::-1]:
        piece, other = piece if present else (piece, None)
        beside.append(other)
    return one(piece, *beside[::-1])
