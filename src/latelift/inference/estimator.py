"""From a table of scores and weights on its rows to the arms' means, with every guard applied.

A group, a population, a policy and a ranking differ only in their weights.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from latelift.inference.intervals import MOST_INFLUENCE, NO_VERDICT, Means
from latelift.inference.positivity import with_positivity
from latelift.inference.projection import Projection
from latelift.inference.scores import Lent, Scores, ScoreTable, then
from latelift.inference.source import ScoreSource
from latelift.inference.sums import (
    Coefficients,
    Pass,
    Piece,
    Summed,
    Sums,
    cluster_covariance,
    cluster_dof,
    row_covariance,
)
from latelift.inference.support import with_support
from latelift.parallel.parts import Parts
from latelift.response.follow_up import Support
from latelift.types import Array

N_SHARED_SUMS = 5  # the first fields of `Sums`, which are the same for every statistic


@dataclass(frozen=True, eq=False)
class Strata:
    """Each row's number among `count` sets of rows, each of which has its own follow-up."""

    numbers: Parts[Array] | None = None
    count: int = 1
    _supports: dict[ScoreSource, list[list[Support]] | None] = field(default_factory=dict)

    def support(self, source: ScoreSource) -> list[list[Support]] | None:
        """How far each is followed. Several tables of one source share the work."""
        if source not in self._supports:
            self._supports[source] = source.support(self.numbers, self.count)
        return self._supports[source]


def group_means(
    table: ScoreTable, groups: Strata | None = None, tilt: Parts[Array] | None = None
) -> list[Means | None]:
    """Each group's means, with rows' weights multiplied by `tilt`; None where it has no weight."""
    read = _Read(table, None, _ones, groups or Strata(), tilt)
    return [
        table.finish(read.means([group], 0)) if weight > 0 else None
        for group, weight in enumerate(read.sums.weight)
    ]


def weighted_means(
    table: ScoreTable,
    inputs: Parts[Array],
    coefficients: Coefficients,
    strata: Strata | None = None,
) -> list[Means]:
    """For each of the `coefficients` c of the rows' `inputs`, the cohort's means of c * score."""
    read = _Read(table, inputs, coefficients, strata or Strata(), None)
    filled = np.flatnonzero(read.sums.weight > 0).tolist()
    n_statistics = read.sums.mass.shape[1]
    return [read.means(filled, statistic) for statistic in range(n_statistics)]


def whole_means(table: ScoreTable) -> Means:
    (means,) = group_means(table)
    assert means is not None
    return means


class _Spread(NamedTuple):
    """The sampling error of the moments' means, and each column's independent `units`."""

    covariance: Array
    dof: Array
    most_dof: float
    units: Array


class _Read:
    """A table's sums, from which any statistic's means follow for any set of strata.

    `arms`, `estimands`, `slope` and `offset` are by column.
    """

    def __init__(
        self,
        table: ScoreTable,
        inputs: Parts[Array] | None,
        coefficients: Coefficients,
        strata: Strata,
        tilt: Parts[Array] | None,
    ) -> None:
        self.cohort = table.source.cohort
        self.inflation = table.source.inflation
        self.arms = np.tile(table.arms, len(table.estimands))
        self.estimands = [each for each in table.estimands for _ in table.arms]
        self.normal = all(estimand.normal for estimand in table.estimands)
        self.slope = np.resize(table.slope, table.width)
        self.offset = np.resize(table.offset, table.width)
        self.followed = table.source.arms
        self.support = strata.support(table.source)

        # All of an estimand's arms lose the same amount, so that no contrast between them moves.
        centres = np.array([estimand.centre for estimand in self.estimands])
        levels = np.where(centres == 0, 0.0, self.slope * centres + self.offset)
        self.centre = np.repeat(levels.reshape(-1, len(table.arms)).mean(axis=1), len(table.arms))
        compute = table.compute
        if self.centre.any():
            compute = partial(then, compute, partial(_less, self.centre / self.slope))

        one = Pass(
            compute,
            self.arms,
            self.slope,
            self.offset,
            coefficients,
            strata.count,
            self.cohort.clustered,
            self.cohort.eligibility,
        )
        beside = (inputs, strata.numbers, tilt)
        pieces = table.pieces
        for parts in beside:
            if parts is not None:
                pieces = pieces.zip(parts)
        given = [parts is not None for parts in beside]
        sums, frames = pieces.sum(partial(_summed, one, given))
        self.sums = Sums(*sums)
        self.clusters = pd.concat(frames).groupby(level=[0, 1]).sum() if frames else None
        self._by_cluster: dict[tuple[int, ...], Array] = {}

    def means(self, strata: Sequence[int], statistic: int) -> Means:
        shared = [sums[strata] for sums in self.sums[:N_SHARED_SUMS]]
        own = [sums[strata, statistic] for sums in self.sums[N_SHARED_SUMS:]]
        each = Sums(*shared, *own)
        total = Sums(*(sums.sum(axis=0) for sums in each))
        base = total.moments[0] if total.moments[0] > 0 else np.nan
        width = len(self.arms)
        value = total.moments[1 : 1 + width] / base + self.centre * (total.mass / total.weight)
        joint, dof, most_dof, units = self._spread(total, tuple(strata), statistic)
        covariance = joint[:width, :width]

        # A sample that happens to lack its rarest rows, or has them clipped, looks too steady.
        steps = np.array([estimand.step for estimand in self.estimands])
        noise = (total.residual + 1e-12 * steps**2 / 4) / (total.own_size + 1e-12)
        lacking = np.maximum(total.expected - total.seen, 0) * noise * (self.slope / base) ** 2
        squares = np.where(total.seen > 0, total.seen, total.expected)
        influence = np.minimum(squares / (total.size * total.weight + 1e-300), MOST_INFLUENCE)

        low, high = self._bounds(total)
        labels = [self.cohort.arms.labels[arm] for arm in self.arms]
        varies = np.where(units > 1, 1.0, np.nan)
        zeros = np.zeros(len(value))
        means = Means(
            value=np.where(units > 0, np.clip(value, low, high), np.nan),
            covariance=(covariance + np.diag(lacking)) * np.outer(varies, varies),
            dof=np.maximum(np.minimum(dof, most_dof), 1.0),
            influence=influence * steps * np.abs(self.slope),
            low=low,
            high=high,
            size=total.size / total.weight,
            notes=np.array(list(map(self._note, labels, units)), object),
            down=zeros,  # nothing is owed to a tail until `with_support`
            up=zeros,
            remainder=zeros,
            verdict=np.full(len(value), NO_VERDICT),
            borrowed=np.zeros(len(value), bool),
            rows=int(total.rows),
            base=float(base / total.weight),
            normal=self.normal,
            arms=self.arms.tolist() if self.normal or self.cohort.clustered else (),
            most_dof=max(most_dof, 1.0),
        )
        if len(joint) > width:
            means = replace(means, projection=self._projection(total, joint, lacking))
        if self.support is not None:
            cells = []
            for stratum in strata:
                by_arm = self.support[stratum]
                cells.append([by_arm[arm] for arm in self.arms])
            columns = list(zip(self.estimands, labels, self.slope, strict=True))
            whole = [self.followed[arm] for arm in self.arms]
            means = with_support(means, each, cells, whole, columns)
        return with_positivity(means, total.barred / total.weight, steps * abs(self.slope), labels)

    def _spread(self, total: Sums, strata: tuple[int, ...], statistic: int) -> _Spread:
        effective = total.size**2 / np.where(total.seen > 0, total.seen, np.inf)
        of_rows = effective - 1 if self.normal else effective / 2
        if self.clusters is None:
            covariance, independent = row_covariance(total.moments, total.products)
            covariance *= self.inflation
            most_dof = (independent - 1) / self.inflation
            return _Spread(covariance, of_rows / self.inflation, most_dof, total.units)
        if strata not in self._by_cluster:
            summed = self.clusters.loc[list(strata)].groupby(level=1).sum()
            self._by_cluster[strata] = summed.to_numpy()
        # A cluster has its own rows by column; then by statistic, its moments and their weights.
        found = self._by_cluster[strata]
        width = len(self.arms)
        first = width + statistic * (len(total.moments) + width)
        last = first + len(total.moments)
        moments = found[:, first:last]
        own = found[:, last : last + width]
        leverage = own / np.maximum(own.sum(axis=0), 1e-300)
        covariance, independent = cluster_covariance(moments)
        covariance *= self.inflation
        dof = np.minimum(cluster_dof(leverage), of_rows) / self.inflation
        most_dof = (independent - 1) / self.inflation
        return _Spread(covariance, dof, most_dof, np.count_nonzero(found[:, :width], axis=0))

    def _projection(self, total: Sums, joint: Array, lacking: Array) -> Projection:
        """With no column projected yet: `with_support` says which are, and how far."""
        width = len(self.arms)
        mass = total.mass / total.weight
        so_far, pace, change = total.moments[1 + width :].reshape(3, width) / total.moments[0]
        covariance = joint[width:, width:].reshape(3, width, 3, width).copy()
        covariance[0, :, 0] += np.diag(lacking)
        base_so_far, base = np.transpose([estimand.base for estimand in self.estimands])
        columns = zip(self.estimands, self.arms, strict=True)
        lent = [estimand.lent[arm] if estimand.lent else Lent() for estimand, arm in columns]
        trust, *least = np.transpose(lent)
        carried = total.doubts / total.weight
        doubts = np.where(np.abs(carried) > np.abs(least * mass), carried, least * mass)
        return Projection(
            so_far=so_far + self.centre * mass,
            offset=self.offset * mass,
            pace=pace,
            change=change,
            windows=np.zeros(width),
            mass=self.slope * mass,
            room=np.full(width, np.inf),
            down=np.zeros(width),
            up=np.zeros(width),
            base=base,
            base_so_far=base_so_far,
            is_control=self.arms == 0,
            trust=trust,
            effect_doubt=self.slope * doubts[0],
            level_doubt=self.slope * doubts[1],
            leaving=np.zeros(width),
            leaving_error=np.zeros(width),
            covariance=covariance,
        )

    def _note(self, label: object, units: int) -> str:
        if units > 1:
            return ""
        if not units:
            return f"Arm {label!r} has no rows here."
        return f"Arm {label!r} has a single {'cluster' if self.cohort.clustered else 'row'} here."

    def _bounds(self, total: Sums) -> tuple[Array, Array]:
        """The least and the most that a weighted mean of scores within their bounds can be."""
        bounds = np.array([estimand.bounds for estimand in self.estimands]).T
        ends = np.sort(bounds * self.slope + self.offset, axis=0)
        positive = (total.size + total.mass) / (2 * total.weight)
        negative = (total.size - total.mass) / (2 * total.weight)
        added = positive * np.where(positive > 1e-12, ends, 0.0)
        taken = negative * np.where(negative > 1e-12, ends[::-1], 0.0)
        low, high = added - taken
        return low, high


def _ones(inputs: Array) -> Iterator[Array]:
    yield np.ones(len(inputs))


def _less(centre: Array, scores: Scores) -> Scores:
    shift = centre if scores.base is None else scores.base[:, None] * centre
    return replace(scores, value=scores.value - shift, predicted=scores.predicted - shift)


def _summed(one: Pass[Piece], given: Sequence[bool], piece: Any) -> Summed:
    """Undoes the zips, last first."""
    beside = []
    for present in given[::-1]:
        piece, other = piece if present else (piece, None)
        beside.append(other)
    return one(piece, *beside[::-1])
