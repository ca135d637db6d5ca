"""The arms' mean scores, overall or by group, with all that is needed for their intervals."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from latelift.arrays import Array
from latelift.cohort import Cohort
from latelift.cohort.parts import Parts, threads
from latelift.errors import listing, warn
from latelift.inference.averages import Mean, Terms, means
from latelift.inference.delay import DelayContrasts
from latelift.inference.estimates import Levels
from latelift.inference.eventual import Ending
from latelift.inference.groups import Groups
from latelift.inference.scores import Crossfitted

Group = dict[str, Any]
"""A group's columns in a table of results; empty for the whole cohort."""

Found = Iterator[tuple[float, Group, Levels]]


@dataclass(frozen=True, eq=False)
class Summaries:
    cohort: Cohort
    parts: Parts[Crossfitted]
    ending: Ending
    n_jobs: int | None
    _known: dict[Hashable, list[tuple[Any, Mean]]] = field(default_factory=dict)

    def means(
        self,
        name: Hashable,
        columns: Callable[[Crossfitted], Array],
        by: Hashable,
        overlap: bool = False,
    ) -> list[tuple[Group, Mean]]:
        """The mean of `columns` in each group that has rows. It is remembered under `name`."""
        key = (name, repr(by), overlap)
        if key not in self._known:
            with threads(self.n_jobs):
                self._known[key] = self._computed(partial(_terms, columns, overlap), by)
        present = self._known[key]
        if by is None:
            return [({}, mean) for _, mean in present]
        if lone := [label for label, mean in present if np.isnan(mean.covariance).all()]:
            unit = "cluster" if self.cohort.clustered else "row"
            warn(f"In {by!r}, {listing(lone)} is a single {unit}, so no interval can be given.")
        return [({"group": label, "rows": mean.rows}, mean) for label, mean in present]

    def _computed(
        self, terms: Callable[[Crossfitted], Terms], by: Hashable
    ) -> list[tuple[Any, Mean]]:
        if by is None:
            return [(None, m) for m in means(self.parts, terms, self.cohort.clustered) if m]
        groups = Groups.of(self.cohort, by)
        pieces, grouped = self.parts.zip(self.cohort.tables), partial(_grouped, terms, groups)
        found = means(pieces, grouped, self.cohort.clustered, len(groups.labels))
        return [(label, mean) for label, mean in zip(groups.labels, found, strict=True) if mean]

    def delays(self, contrasts: DelayContrasts, by: Hashable) -> list[tuple[Group, Mean]]:
        name = ("delay", contrasts.reference, contrasts.limit)
        return self.means(name, partial(_delay_columns, contrasts), by)

    def delay_levels(self, contrasts: DelayContrasts, mean: Mean, arm: int) -> Levels:
        pair = np.array([contrasts.reference, arm])
        levels = self._as_observed(contrasts.levels(mean, arm), mean, pair)
        wider = np.sqrt(1 + self._shortfall(mean)[pair])
        return replace(levels, covariance=levels.covariance * np.outer(wider, wider))

    def _rates(self, horizons: Array, by: Hashable, overlap: bool) -> list[tuple[Group, Mean]]:
        columns = partial(_rate_columns, self.ending, horizons, overlap)
        return self.means(("rates", *horizons), columns, by, overlap)

    def rates(self, horizons: Array, by: Hashable, overlap: bool = False) -> Found:
        found = self._rates(horizons, by, overlap)
        for k, horizon in enumerate(horizons):
            for group, mean in found:
                yield float(horizon), group, self._rate_levels(mean, k, horizon)

    def curve(self, horizons: Array) -> tuple[list[Levels], Array]:
        """The levels at each horizon, and the covariance of them all, horizon by horizon."""
        ((_, mean),) = self._rates(horizons, None, False)
        size = len(horizons) * len(self.cohort.arms)
        each = [self._rate_levels(mean, k, horizon) for k, horizon in enumerate(horizons)]
        return each, mean.covariance[:size, :size]

    def time_responded(self, horizons: Array, by: Hashable) -> Found:
        """The mean time, up to each horizon, that is spent having responded."""
        for horizon in horizons:
            end = float(self.cohort.clock.end(horizon))
            columns = partial(_time_columns, self.ending, horizon)
            for group, mean in self.means(("time", horizon), columns, by):
                levels = self._levels(mean, 0)
                yield float(horizon), group, replace(levels, grain=levels.grain * end / 2)

    def _levels(self, mean: Mean, block: int) -> Levels:
        n_arms = len(self.cohort.arms)
        at, grain = slice(block * n_arms, (block + 1) * n_arms), mean.value[-n_arms:] / mean.weight
        levels = Levels.seen(mean.value[at], mean.covariance[at, at], mean.freedom, grain)
        return self._as_observed(levels, mean, np.arange(n_arms))

    def _as_observed(self, levels: Levels, mean: Mean, arms: Array) -> Levels:
        """An arm with no rows in a group has no level there, and one in one cluster no variance.

        Otherwise its variance is itself estimated from only so many rows or clusters.
        """
        own = arms - len(self.cohort.arms)
        grain = mean.value[own] / mean.weight
        freedom = np.minimum(mean.freedom, 0.5 / np.maximum(grain, 1e-300))
        present = varying = np.where(grain > 0, 1.0, np.nan)
        if mean.clusters is not None:
            freedom = np.minimum(freedom, 2 * (mean.clusters[own] - 1))
            varying = np.where(mean.clusters[own] > 1, 1.0, np.nan)
        covariance = levels.covariance * np.outer(varying, varying)
        return replace(levels, value=levels.value * present, covariance=covariance, freedom=freedom)

    def _shortfall(self, mean: Mean) -> Array:
        """By what share each arm's squared weights fall short of those expected.

        A sample that happens to lack its rarest rows, or has them clipped, looks too steady.
        """
        expected, seen = mean.value[-2 * len(self.cohort.arms) :].reshape(2, -1)
        return np.maximum(expected / np.where(seen > 0, seen, np.inf) - 1, 0)

    def _rate_levels(self, mean: Mean, block: int, horizon: float) -> Levels:
        levels, ending, n_arms = self._levels(mean, block), self.ending, len(self.cohort.arms)
        spread = np.clip(levels.value, 0, 1) * np.clip(1 - levels.value, 0, 1)
        unseen = self._shortfall(mean) * levels.grain * spread
        levels = replace(levels, covariance=levels.covariance + np.diag(unseen))
        if np.isfinite(horizon):
            # Past the supported horizon, one more response would count for all who were lost.
            hazard = ending.scorer.censoring.before(self.cohort.clock.end(np.array([horizon])))[
                :, 0
            ]
            lost = np.where(horizon > ending.horizons, np.exp(np.minimum(hazard, 10)) / 2, 1)
            return replace(levels, grain=np.minimum(levels.grain * np.maximum(lost, 1), 0.3))
        remainder = mean.value[-3 * n_arms : -2 * n_arms]
        down, up = ending.rate_slack(remainder, levels.value)
        settled = np.array([tail.verdict == "mature" for tail in ending.tails])
        return replace(levels, down=down, up=up, remainder=remainder, settled=settled)


def _tilt(chunk: Crossfitted) -> Array:
    """The overlap weight: small wherever any arm is unlikely."""
    return 1 / (1 / np.maximum(chunk.propensity, 1e-9)).sum(axis=1)


def _terms(columns: Callable[[Crossfitted], Array], overlap: bool, chunk: Crossfitted) -> Terms:
    weight = chunk.rows.weight * _tilt(chunk) if overlap else chunk.rows.weight
    return Terms(columns(chunk), weight, chunk.rows.unit)


def _grouped(
    terms: Callable[[Crossfitted], Terms], groups: Groups, piece: tuple[Crossfitted, pd.DataFrame]
) -> Terms:
    return replace(terms(piece[0]), group=groups.numbers(piece[1]))


def _squares(ending: Ending, chunk: Crossfitted, overlap: bool = False) -> Array:
    """Two blocks whose means, over the total weight, are 1 / each arm's effective rows.

    The first is as expected from the propensities, and the second as the arms fell.
    """
    rows, squares = chunk.rows, np.zeros(chunk.propensity.shape)
    squares[np.arange(len(rows)), rows.arm] = ending.scorer.inverse_weight(chunk) ** 2
    expected = 1 / np.maximum(chunk.propensity, ending.scorer.floor)
    weight = rows.weight * _tilt(chunk) if overlap else rows.weight
    return weight[:, None] * np.hstack([expected, squares])


def _rate_columns(ending: Ending, horizons: Array, overlap: bool, chunk: Crossfitted) -> Array:
    """A block of scores per horizon, then the remainders, then `_squares`."""
    finite, blocks = np.isfinite(horizons), np.empty((len(horizons), *chunk.propensity.shape))
    later = np.zeros(chunk.propensity.shape)
    if finite.any():
        blocks[finite] = ending.scorer.at(chunk, horizons[finite])[0]
    if not finite.all():
        later = ending.later(chunk)
        blocks[~finite] = ending.supported(chunk)[0] + later
    return np.hstack([*blocks, later, _squares(ending, chunk, overlap)])


def _delay_columns(contrasts: DelayContrasts, chunk: Crossfitted) -> Array:
    return np.hstack([contrasts.columns(chunk), _squares(contrasts.ending, chunk)])


def _time_columns(ending: Ending, horizon: float, chunk: Crossfitted) -> Array:
    since = partial(np.subtract, ending.scorer.clock.end(horizon))
    return np.hstack([ending.scores(horizon, since, chunk).value, _squares(ending, chunk)])
