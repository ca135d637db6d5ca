"""A source of scores that has an outcome model of its own."""

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from scipy.special import chdtrc

from latelift.cohort.rows import Rows
from latelift.inference.amendments import Amendment
from latelift.inference.gaps import MissingConfounders, with_gaps
from latelift.inference.levels import LevelEffects
from latelift.inference.propensity import Propensity, Weighting
from latelift.inference.scores import Estimand, Scores, ScoreTable, then, unchanged
from latelift.inference.source import Nuisances, ScoreSource
from latelift.inference.stratified import StratumEffects
from latelift.learners.folds import CrossFit
from latelift.learners.protocol import Fit, retuned
from latelift.learners.task import Task
from latelift.learners.training import Training
from latelift.parallel.parts import Parts, in_threads
from latelift.response.life_table import LifeTable
from latelift.types import Array

UNLIKELY = 1e-3  # the p-value from which groups count as different


@dataclass(frozen=True, eq=False)
class Fitted:
    """One metric's outcome model, beside the propensity that all of a cohort's metrics share."""

    measure: str
    desirable: bool
    training: Training
    propensity: Propensity


class FittedSource(ScoreSource):
    """`predict` makes the nuisances of any rows.

    `plain` are the arms' life tables, where rows are followed over time. A source of some rows
    alone takes its amendments from the `whole`.
    """

    plain: Sequence[LifeTable] = ()
    whole: "FittedSource | None" = None

    def __init__(self, fitted: Fitted, finish: Callable[[Nuisances], Nuisances] = unchanged):
        """`finish` adds whatever else the scores need to a chunk's nuisances."""
        training = fitted.training
        periods = training.calendar.periods
        self.measure = fitted.measure
        self.desirable = fitted.desirable
        self.training = training
        self.cohort = training.cohort
        self.fits = training.cross_fit
        self.folds = self.fits.folds
        self.propensity = fitted.propensity
        self.coded: Callable[[Rows], Rows] = periods.coded if periods else unchanged
        self.predict = partial(_nuisances, self.fits, self.coded, self.propensity, finish)
        self.nuisances = self.cohort.parts.map(self.predict).kept()
        self.sample = self.predict(self.cohort.sample)
        self._weigh()

    def _weigh(self) -> None:
        """Work out all that follows from which rows this source has."""
        self.weighting = self.propensity.weighting(self.cohort, self.nuisances)

    @abstractmethod
    def scorer(self, estimands: Sequence[Estimand]) -> Callable[[Any], Scores]:
        """From a chunk of `nuisances` to its scores. It goes to workers, so it holds no rows."""

    def table(self, estimands: Sequence[Estimand]) -> ScoreTable:
        table = self._modelled(estimands)
        if not self.amendments:
            return table
        whole = self.whole._modelled(estimands) if self.whole else table
        for amendment in self.amendments:
            amend = amendment.fitted_to(whole)
            whole = replace(whole, compute=partial(then, whole.compute, amend))
            table = replace(table, compute=partial(then, table.compute, amend))
        return table

    def _modelled(self, estimands: Sequence[Estimand]) -> ScoreTable:
        arms = np.arange(len(self.cohort.arms))
        return ScoreTable(self, estimands, arms, self.nuisances, self.scorer(estimands))

    @cached_property
    def amendments(self) -> Sequence[Amendment]:
        strata = StratumEffects.of(self.cohort)
        found = (strata, self._level_effects(), self.missing_confounders.gaps)
        return [amendment for amendment in found if amendment]

    @cached_property
    def missing_confounders(self) -> MissingConfounders:
        if self.propensity.fits is None or not with_gaps(self.cohort.encoding):
            return MissingConfounders()
        scorer = self.scorer(self.estimands(self.firm_horizon))
        task = Task.of(self.cohort, self.folds.seed)
        return MissingConfounders.of(task, partial(then, self.predict, scorer))

    def _level_effects(self) -> LevelEffects | None:
        """They cost precision, which arms that may be random are spared unless it matters."""
        if not self.propensity.factors:
            return None
        effects = LevelEffects(self.propensity.factors, self.cohort.encoding, self.sample)
        if self.cohort.roles.observational:
            return effects
        table = self._modelled(self.estimands(self.firm_horizon))
        return effects if effects.matter(table) else None

    @property
    def inflation(self) -> float:
        return math.prod(amendment.inflation for amendment in self.amendments)

    def unamended(self) -> Self:
        other = copy(self)
        other.amendments = ()
        return other

    def on_sample(self, estimands: Sequence[Estimand]) -> Scores:
        return self.scorer(estimands)(self.sample)

    def so_far(self) -> Array:
        total, weight = self.nuisances.sum(_plain_sums)
        return total / np.where(weight > 0, weight, np.nan)

    def within(self, chosen: Parts[Array]) -> Self:
        part = self.reading(self.nuisances.zip(chosen).map(_chosen).kept())
        part.whole = self.whole or self
        if strata := self._small_strata:
            part.amendments = (replace(strata, only_incomplete=True),)
        return part

    @property
    def _small_strata(self) -> StratumEffects | None:
        """Their effects would draw groups together, so groups have them only where they must."""
        strata = StratumEffects.of(self.cohort)
        return strata if strata and strata.small else None

    def reading(self, nuisances: Parts[Nuisances]) -> Self:
        """The source of other rows, as `predict` gave them: the same models, with new weights."""
        other = copy(self)
        other.amendments = self.amendments
        other.nuisances = nuisances
        other.first_split = None
        other._weigh()
        return other

    def reading_later(self, nuisances: Parts[Nuisances], longest: float) -> Self:
        """The same, for rows that are followed further than this source's: up to `longest`."""
        return self.reading(nuisances)

    def retuned(self) -> Self:
        fits = replace(self.fits, models=in_threads(retuned, self.fits.models))
        other = copy(self)
        other.nuisances = self.nuisances.map(partial(_refitted, fits, self.coded))
        return other

    def averaged(self, others: Sequence[Self]) -> Self:
        """With each row's held-out predictions averaged over other cross-fits of the same rows."""
        pieces: Parts[list[Nuisances]] = self.nuisances.map(lambda chunk: [chunk])
        for other in others:
            pieces = pieces.zip(other.nuisances).map(lambda piece: [*piece[0], piece[1]])
        mean = self.reading(pieces.map(Nuisances.average).kept())
        mean.sample = Nuisances.average([source.sample for source in (self, *others)])
        mean.first_split = self
        return mean

    def tells_apart(self, groups: Parts[Array], count: int) -> bool:
        if self._small_strata:
            return True
        gap, variance = self.nuisances.zip(groups).sum(partial(_imbalance, self.weighting, count))
        squares = gap**2 / np.maximum(variance, 1e-300) * self.cohort.assigned_share
        return bool(gap.size * chdtrc(1, squares.max()) < UNLIKELY)


def _plain_sums(chunk: Nuisances) -> Array:
    rows = chunk.rows
    n_arms = chunk.propensity.shape[1]
    total = np.bincount(rows.arm, rows.weight * rows.outcome.so_far, n_arms)
    return np.array([total, np.bincount(rows.arm, rows.weight, n_arms)])


def _chosen(piece: tuple[Nuisances, Array]) -> Nuisances:
    chunk, chosen = piece
    return chunk.take(chosen)


def _imbalance(
    weighting: Weighting, count: int, piece: tuple[Nuisances, Array]
) -> tuple[Array, Array]:
    """By arm and group: how far the inverse weights miss the group's size, and the variance."""
    chunk, group = piece
    rows = chunk.rows
    chances = weighting.propensity(chunk).T
    received = rows.arm == np.arange(len(chances))[:, None]
    gaps = (received / chances - 1) * rows.weight
    noise = np.maximum(gaps**2, rows.weight**2 * np.abs(1 / chances - 1)) / rows.count

    def by_group(values: Array) -> Array:
        return np.array([np.bincount(group, of_arm, count) for of_arm in values])

    return by_group(gaps), by_group(noise)


def _nuisances(
    fits: CrossFit[Fit],
    coded: Callable[[Rows], Rows],
    propensity: Propensity,
    finish: Callable[[Nuisances], Nuisances],
    rows: Rows,
) -> Nuisances:
    chances = propensity.predict(rows)
    parameters = _held_out(fits, coded(rows), n_arms=chances.shape[1])
    return finish(Nuisances(rows, parameters, chances))


def _refitted(fits: CrossFit[Fit], coded: Callable[[Rows], Rows], chunk: Nuisances) -> Nuisances:
    return replace(chunk, parameters=_held_out(fits, coded(chunk.rows), len(chunk.parameters)))


def _held_out(fits: CrossFit[Fit], rows: Rows, n_arms: int) -> Array:
    def every_arm(fit: Fit, at: Array) -> Array:
        codes = rows.codes[at]
        each = [fit.parameters(codes, np.full(len(at), arm, np.int8)) for arm in range(n_arms)]
        return np.array(each, np.float32)

    return fits.predict(rows, every_arm)
