"""Aspects of an effect, each as one number per row whose mean given the features is that aspect."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from latelift.arrays import Array
from latelift.cohort.parts import Parts
from latelift.cohort.rows import Rows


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
class Aspect:
    measure: Measure
    arm: int
    parts: Parts[PseudoOutcome]


@dataclass(frozen=True)
class ArmScores:
    """One measure's doubly robust scores on one chunk. Arrays are (n, n_arms)."""

    rows: Rows
    value: Array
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
        value = self.value[:, arm] - self.value[:, 0]
        return PseudoOutcome(self.rows, value, precision, relevance, self.least_variance * variance)


def aspects_of(
    measures: Sequence[Measure], scores: Parts[list[ArmScores]], n_arms: int
) -> list[Aspect]:
    """Every measure for every treated arm, from chunks that hold the measures' scores in order."""
    held = scores.kept()

    def aspect(place: int, arm: int) -> Aspect:
        return Aspect(measures[place], arm, held.map(lambda s: s[place].against_control(arm)))

    return [aspect(place, arm) for place in range(len(measures)) for arm in range(1, n_arms)]


def log_odds(rows: Rows, value: Array, predicted: Array, propensity: Array) -> ArmScores:
    """Scores of a probability, carried to its log odds by linearising at the prediction."""
    chance = np.clip(predicted, 1e-3, 1 - 1e-3)
    slope = chance * (1 - chance)
    return ArmScores(
        rows, np.log(chance / (1 - chance)) + (value - chance) / slope, propensity * slope
    )
