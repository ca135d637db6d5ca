"""A confounder that is missing in many rows.

Those rows cannot be adjusted for it, so their scores are off. If it is missing at random, complete
rows that are otherwise like them stand in for them (Seaman and White, 2013): each of their scores
is moved by the difference between the two means.

A gap may instead mean something, as when there is no last purchase to date. The rows with gaps then
have other outcomes than their like, and are left as they are, with "missing" as a level of its own.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import expit, logit, ndtri

from latelift.cohort.encoding import Encoding
from latelift.cohort.known import Known
from latelift.cohort.roles import PAST
from latelift.cohort.rows import Rows
from latelift.inference.nuisance import LEAST_EVIDENCE, tuned_if_predictive
from latelift.inference.scores import Scores, ScoreTable, unchanged
from latelift.learners.additive import AdditiveFit
from latelift.learners.additive.design import Design
from latelift.learners.additive.problem import Problem
from latelift.learners.likelihoods import Bernoulli
from latelift.learners.task import Task
from latelift.types import Array

FEWEST_GAPS = 0.03  # of the rows
FEWEST_COMPLETE = 0.25  # the share that can stand in for the rest; and of any kind of people, half
NOTABLE_BIAS = 0.2  # in standard errors: less costs half a point of coverage
TRIED_ROWS = 4_000  # on which the bias is judged
UNLIKELY = 1e-3  # the p-value from which gaps tell of the outcome


@dataclass(frozen=True, eq=False)
class Gaps:
    """Of the `features` that are taken to be missing at random. `model` has the log odds of a gap
    in any of them, by the arm and the other features; without one, their `share` does."""

    features: Sequence[int]
    share: float
    model: AdditiveFit | None = None
    inflation: float = 1.0

    @staticmethod
    def of(features: Sequence[int], task: Task, sample: Scores) -> "Gaps":
        plain = Gaps(features, 0.0)
        share = float(np.average(plain.of_rows(sample.rows), weights=sample.rows.weight))
        marked = task.sampled().mapped(plain._marked)
        marked = replace(marked, likelihood=Bernoulli(), anchor=None, paired=None)
        design = Design.build(task.encoding, task.arms.basis, 1, 4)
        found = tuned_if_predictive(Problem.of(design, marked), LEAST_EVIDENCE, pairs=False)
        model = found and AdditiveFit(found[0].design, found[1].coefficients)
        gaps = Gaps(features, share, model)
        weight = sample.rows.weight
        standing_for = weight * gaps.stood_for(sample)
        squares = standing_for @ gaps.stood_for(sample)
        return replace(gaps, inflation=float(squares * weight.sum() / standing_for.sum() ** 2))

    def of_rows(self, rows: Rows) -> Array:
        return np.any(rows.codes[:, self.features] == 0, axis=1)

    def log_odds(self, rows: Rows, arm: Array) -> Array:
        if self.model is None:
            return np.full(len(rows), logit(self.share))
        return self.model.parameters(self._marked(rows).codes, arm)[0]

    def stood_for(self, scores: Scores) -> Array:
        """(n,): for a complete row, the inverse of its chance of being so, whatever its arm."""
        rows = scores.rows
        chances = scores.propensity / scores.propensity.sum(axis=1, keepdims=True)
        arms = range(chances.shape[1])
        complete = np.column_stack(
            [expit(-self.log_odds(rows, np.full(len(rows), a))) for a in arms]
        )
        inverse = np.sum(chances / np.maximum(complete, FEWEST_COMPLETE / 2), axis=1)
        return np.where(self.of_rows(rows), 0.0, inverse)

    def tell_of_outcome(self, rows: Rows) -> bool:
        """Whether, in some arm, rows with gaps have other outcomes than their like."""
        log_odds = self.log_odds(rows, rows.arm)
        pair = np.column_stack([self.of_rows(rows), rows.outcome.so_far]).astype(float)
        like = np.column_stack([np.ones(len(rows)), log_odds, expit(log_odds)])
        n_arms = rows.arm.max() + 1
        for arm in range(n_arms):
            own = rows.arm == arm
            root = np.sqrt(rows.weight[own, None])
            fit, *_ = np.linalg.lstsq(root * like[own], root * pair[own])
            products = rows.weight[own] * np.prod(pair[own] - like[own] @ fit, axis=1)
            _, cluster = np.unique(rows.cluster[own], return_inverse=True)
            squares = max(products @ products, np.sum(np.bincount(cluster, products) ** 2))
            if abs(products.sum()) > -ndtri(UNLIKELY / 2 / n_arms) * np.sqrt(squares):
                return True
        return False

    def fitted_to(self, table: ScoreTable) -> Callable[[Scores], Scores]:
        totals, weights = table.map(self._sums).sum(unchanged)
        stand_ins, own = totals / np.maximum(weights, 1e-300)[:, None]
        return partial(self._moved, stand_ins - own if weights.all() else 0 * own)

    def _sums(self, scores: Scores) -> tuple[Array, Array]:
        """Of the complete rows in so far as they stand for others, and of those others."""
        gap = self.of_rows(scores.rows)
        weights = scores.rows.weight * np.array([self.stood_for(scores) - ~gap, gap])
        return weights @ scores.value, weights.sum(axis=1)

    def _moved(self, shift: Array, scores: Scores) -> Scores:
        return replace(scores, value=scores.value + np.outer(self.of_rows(scores.rows), shift))

    def _marked(self, rows: Rows) -> Rows:
        """With the gap as the outcome, and the features that have it blank."""
        codes = rows.codes.copy()
        codes[:, self.features] = 0
        return replace(rows, codes=codes, outcome=Known(self.of_rows(rows).astype(float)))


@dataclass(frozen=True, eq=False)
class MissingConfounders:
    """Those for which complete rows stand in, as `gaps`; and the names of those that are `left`."""

    gaps: Gaps | None = None
    left: Sequence[Hashable] = ()

    @staticmethod
    def of(task: Task, score: Callable[[Rows], Scores]) -> "MissingConfounders":
        """`score` gives any rows' scores for one estimand. The worst confounder is taken first."""
        sample = score(task.sample)
        biases = dict(_biases(task, sample, score))
        gaps = None
        left = []
        for feature in sorted(biases, key=biases.__getitem__, reverse=True):
            wider = Gaps.of([*(gaps.features if gaps else ()), feature], task, sample)
            if wider.share > 1 - FEWEST_COMPLETE or wider.tell_of_outcome(task.sample):
                left.append(task.encoding.names[feature])
            else:
                gaps = wider
        return MissingConfounders(gaps, left)


def with_gaps(encoding: Encoding) -> list[int]:
    """The features that are often missing. Those made from a log are so for a known reason."""
    return [
        number
        for number, feature in enumerate(encoding.features)
        if FEWEST_GAPS <= feature.shares[0] < 1 - FEWEST_GAPS and feature.name not in PAST
    ]


def _biases(
    task: Task, sample: Scores, score: Callable[[Rows], Scores]
) -> Iterator[tuple[int, float]]:
    """Each feature whose gaps could leave a notable bias, with that in standard errors.

    Without the feature, a mean errs by the covariance of its parts in the two models. Shuffling it
    among the rows that have it shows twice that.
    """
    rows = sample.rows
    effects = sample.value[:, 1:] - sample.value[:, :1]
    spread = np.average((effects - effects.mean(axis=0)) ** 2, axis=0, weights=rows.weight)
    error = np.sqrt(spread / (task.size * task.effective_share)) + 1e-300
    for feature in with_gaps(task.encoding):
        known = np.flatnonzero(rows.codes[:, feature])[:TRIED_ROWS]
        tried = rows.take(known)
        codes = tried.codes.copy()
        codes[:, feature] = np.roll(
            codes[:, feature], 1
        )  # the sample is in the order of its hashes
        shuffled = score(replace(tried, codes=codes))
        chances = sample.propensity[known]
        in_chance = 2 * (chances - shuffled.propensity) / (chances + shuffled.propensity)
        in_outcome = sample.predicted[known] - shuffled.predicted
        by_arm = tried.weight @ (in_chance * in_outcome) / (2 * tried.weight.sum() + 1e-300)
        bias = task.encoding.features[feature].shares[0] * (by_arm[1:] - by_arm[0])
        if (worst := float(np.max(np.abs(bias) / error))) > NOTABLE_BIAS:
            yield feature, worst
