"""Aspects of an effect, each as one number per row whose mean given the features is that aspect."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from latelift.cohort.rows import Rows
from latelift.inference.scores import Estimand, Scores, ScoreTable
from latelift.inference.source import ScoreSource
from latelift.parallel.parts import Parts
from latelift.types import Array

_LEAST_CHANCE = 1e-3  # keeps log odds finite


@dataclass(frozen=True)
class PseudoOutcome:
    """One arm against the control, in one respect, on one chunk of rows."""

    rows: Rows
    value: Array
    precision: Array  # how much each row can tell; a function of the features alone
    relevance: Array  # each row's weight in the average that defines the aspect
    least_variance: Array  # tests assume this much noise, lest they pick up a model's slight errors


@dataclass(frozen=True)
class Measure:
    """What a pseudo-outcome compares, and its share of the evidence about a feature.

    A measure with no share is a check: the others of its kind count only as far as it agrees.
    """

    kind: str
    name: str
    share: float
    step: float = 0.0  # how far one response moves the outcome, where it is a rate


@dataclass(frozen=True)
class ArmScores:
    """One measure's doubly robust scores on one chunk. Arrays are (n, n_arms)."""

    scores: Scores
    information: Array  # the inverse of each score's variance, up to a factor
    focus: Array | None = None  # where each arm's measure changes; rows there count for more
    relevance: Array | None = None  # a row counts as much as in the arm where it counts least
    least_variance: float = 0.0  # of a score whose information is 1

    def against_control(self, arm: int) -> PseudoOutcome:
        pair = [0, arm]
        variance = np.sum(1 / self.information[:, pair], axis=1)
        precision = 1 / variance
        if self.focus is not None:
            precision *= self.focus[:, pair].sum(axis=1)
        relevance = np.ones(len(precision))
        if self.relevance is not None:
            relevance = self.relevance[:, pair].min(axis=1)
        value = self.scores.value[:, arm] - self.scores.value[:, 0]
        least_variance = self.least_variance * variance
        return PseudoOutcome(self.scores.rows, value, precision, relevance, least_variance)


@dataclass(frozen=True)
class Aspect:
    """One measure of one arm's effect: as scores for the estimator, and as a pseudo-outcome."""

    measure: Measure
    arm: int
    table: ScoreTable
    parts: Parts[PseudoOutcome]


def aspects_of(
    source: ScoreSource, horizon: float, measures: Sequence[Measure], scores: Parts[list[ArmScores]]
) -> list[Aspect]:
    """Every measure for every treated arm, from chunks that hold the measures' scores in order."""
    held = scores.kept()
    arms = np.arange(len(source.cohort.arms))

    def aspect(place: int, arm: int) -> Aspect:
        estimand = Estimand(horizon, step=measures[place].step)
        table = ScoreTable(source, [estimand], arms, held, lambda chunk: chunk[place].scores)
        parts = held.map(lambda chunk: chunk[place].against_control(arm))
        return Aspect(measures[place], arm, table.against_control(arm), parts)

    every = product(range(len(measures)), range(1, len(arms)))
    return [aspect(place, arm) for place, arm in every]


def transformed(scores: Scores, predicted: Array, gradient: Array) -> Scores:
    """Scores of a function of their mean, from its value and derivative at the prediction."""
    value = predicted + gradient * (scores.value - scores.predicted)
    return replace(scores, value=value, predicted=predicted)


def log_odds(scores: Scores) -> ArmScores:
    """Scores of the log odds, from those of a rate."""
    chance = np.clip(scores.predicted, _LEAST_CHANCE, 1 - _LEAST_CHANCE)
    variance = chance * (1 - chance)
    clipped = replace(scores, predicted=chance)
    odds = transformed(clipped, predicted=np.log(chance / (1 - chance)), gradient=1 / variance)
    return ArmScores(odds, scores.propensity * variance)
