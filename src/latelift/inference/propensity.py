"""The propensity score (Rosenbaum and Rubin, 1983): as given, or cross-fitted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

import numpy as np
from scipy.special import log_softmax, softmax

from latelift.cohort import Cohort
from latelift.cohort.eligibility import Eligibility
from latelift.cohort.rows import Rows
from latelift.errors import InputError
from latelift.inference.levels import (
    Factor,
    SmallLevels,
    fit_factors,
    with_factors,
    without_small_levels,
)
from latelift.inference.nuisance import cross_fitted_on_features
from latelift.learners.additive.design import Design
from latelift.learners.folds import CrossFit
from latelift.learners.likelihoods import Likelihood
from latelift.learners.protocol import Fit
from latelift.learners.task import Task
from latelift.parallel.parts import Parts
from latelift.response.calendar_time import Split
from latelift.types import Array

MOST_COEFFICIENTS = 6_000  # in the additive model of assignment
FEWEST_ROWS_FOR_TREES = 1_000  # in effect; with fewer, the additive model stands alone
CLIP = 0.02  # of an arm's share: the lowest propensity used, unless the arm is very large


class Assigned(Protocol):
    """Rows with their propensities, (n, n_arms), before clipping."""

    @property
    def rows(self) -> Rows: ...

    @property
    def propensity(self) -> Array: ...


@dataclass(frozen=True, eq=False)
class Multinomial(Likelihood):
    """The log odds of the arms' shares on the day, moved by parameters along `contrasts`."""

    split: Split
    contrasts: Array

    def logits(self, rows: Rows, parameters: Array) -> Array:
        return np.log(self.split.of_rows(rows).T) + self.contrasts @ parameters

    def gradient(self, rows: Rows, parameters: Array) -> tuple[Array, Array]:
        log_chances = log_softmax(self.logits(rows, parameters), axis=0)  # (n_arms, n)
        observed = self.contrasts[rows.arm].T
        expected = self.contrasts.T @ np.exp(log_chances)
        return rows.in_own_arm(log_chances.T), observed - expected

    def information(self, rows: Rows, parameters: Array) -> Array:
        """Gradients at their expected length. Those seen vanish too fast as an arm gets certain."""
        _, gradient = self.gradient(rows, parameters)
        chances = softmax(self.logits(rows, parameters), axis=0)
        expected_square = (1 - (chances**2).sum(axis=0)).clip(0)
        seen_square = np.maximum((gradient**2).sum(axis=0), 1e-300)
        return gradient * np.sqrt(expected_square / seen_square)

    def hessian(self, rows: Rows, parameters: Array, gradient: Array) -> Array:
        chances = softmax(self.logits(rows, parameters), axis=0)
        mean = self.contrasts.T @ chances
        mean_square = self.contrasts.T**2 @ chances
        return (mean_square - mean**2).clip(0)


@dataclass(frozen=True, eq=False)
class Weighting:
    """Propensities are clipped at `floor`, and then multiplied by `calibration`, arm by arm."""

    floor: Array
    calibration: Array

    def propensity(self, chunk: Assigned) -> Array:
        return np.maximum(chunk.propensity, self.floor) * self.calibration

    def inverse(self, chunk: Assigned) -> Array:
        """1 / e in the arm received."""
        return 1 / chunk.rows.in_own_arm(self.propensity(chunk))

    def totals(self, eligibility: Eligibility, chunk: Assigned) -> tuple[Array, Array]:
        """Among those who had a chance of each arm: its inverse weights, and everyone's weight."""
        rows = chunk.rows
        eligible = eligibility.of_rows(rows)
        inverse = rows.weight * rows.in_own_arm(eligible) * self.inverse(chunk)
        return np.bincount(rows.arm, inverse, len(self.floor)), rows.weight @ eligible


@dataclass(frozen=True, eq=False)
class Propensity:
    """The arms' shares in each period of entry, moved by an additive model and by trees.

    Those do not see the `small_levels`, which move the chances in turn by their `factors`.
    Chances that are the shares of strata move `by_date` too.
    """

    model: Multinomial
    fits: CrossFit[Fit] | None = None
    small_levels: Sequence[SmallLevels] = ()
    factors: Sequence[Factor] = ()
    by_date: bool = False

    def predict(self, rows: Rows) -> Array:
        """(n, n_arms), each row from models that have not seen it."""
        if self.by_date:
            moved = rows.propensity * self.model.split.of_rows(rows) / self.model.split.overall
            return (moved / moved.sum(axis=1, keepdims=True)).astype(np.float32)
        if rows.propensity.shape[1] > 1:
            return rows.propensity
        modelled = with_factors(self.factors, self.modelled, rows)
        if not rows.propensity.shape[1]:
            return modelled
        # The chance of the arm received is stated, and the model shares out the rest.
        received = rows.arm[:, None] == np.arange(modelled.shape[1])
        others = np.where(received, 0, modelled + np.float32(1e-12))
        rest = (1 - rows.propensity) * others / others.sum(axis=1, keepdims=True)
        return np.where(received, rows.propensity, rest)

    def modelled(self, rows: Rows) -> Array:
        if self.fits is None:
            return self.model.split.of_rows(rows)
        codes = without_small_levels(self.small_levels, rows).codes
        moves = self.fits.predict(rows, lambda fit, at: fit.parameters(codes[at], rows.arm[at]))
        return softmax(self.model.logits(rows, moves), axis=0).T.astype(np.float32)

    def weighting(self, cohort: Cohort, nuisances: Parts[Any]) -> Weighting:
        """Estimated weights are scaled to add up to the cohort in each arm (Hajek, 1971)."""
        sizes = cohort.summary["rows"].to_numpy()
        floor = self.model.split.overall * np.minimum(CLIP, 10 / np.sqrt(sizes))
        clipped = Weighting(floor, np.ones(len(sizes)))
        if cohort.sample.propensity.shape[1]:
            return clipped
        by_arm, whole = nuisances.sum(partial(clipped.totals, cohort.eligibility))
        return Weighting(floor, np.where(by_arm > 0, by_arm / np.maximum(whole, 1e-300), 1.0))


def fit_propensity(cohort: Cohort, task: Task, split: Split, *, trees: bool) -> Propensity:
    """With `trees`, boosting on the sample also looks for what the additive model misses."""
    small_levels = [] if task.sample.propensity.shape[1] else SmallLevels.of(cohort)
    if not small_levels:
        return _by_features(cohort, task, split, trees)
    task = task.mapped(partial(without_small_levels, small_levels))
    base = replace(_by_features(cohort, task, split, trees), small_levels=small_levels)
    return replace(base, factors=fit_factors(cohort, small_levels, task.folds, base.modelled))


def _by_features(cohort: Cohort, task: Task, split: Split, trees: bool) -> Propensity:
    model = Multinomial(split, task.arms.basis[:, 1:])
    if cohort.roles.strata and not cohort.roles.chances:
        return Propensity(model, by_date=bool(len(split.cuts)))
    if task.sample.propensity.shape[1] > 1 or not task.encoding.features:
        return Propensity(model)
    design = Design.build(task.encoding, np.ones((1, 1)), len(task.arms) - 1, 5)
    if design.size > MOST_COEFFICIENTS:
        if task.sample.propensity.shape[1]:
            return Propensity(model)
        raise InputError(
            f"{len(task.arms)} arms by {len(task.encoding.features)} features are too many to "
            "estimate the assignment. Give it as propensity, or use fewer features."
        )
    share = task.effective_share * cohort.assigned_share
    task = replace(task, effective_share=share, likelihood=model, anchor=None, paired=None)
    trees = trees and len(task.sample) * share >= FEWEST_ROWS_FOR_TREES
    return Propensity(model, cross_fitted_on_features(task, design, trees))
