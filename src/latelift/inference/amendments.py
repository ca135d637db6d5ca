"""What the design of a study adds to the scores that its outcome model gives."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from latelift.inference.scores import Scores, ScoreTable
from latelift.types import Array


class Amendment(Protocol):
    """It changes the scores' values, and leaves the predictions as the model gave them.

    Rows' amended scores are not independent, so a mean has `inflation` times the variance that
    they show.
    """

    @property
    def inflation(self) -> float: ...

    def fitted_to(self, table: ScoreTable) -> Callable[[Scores], Scores]:
        """From a table of all the cohort's rows: what amends any chunk of them."""


def by_estimand(scores: Scores, columns: Array) -> Array:
    """(n, n_estimands, n_arms), from an array in the shape of the scores."""
    n_arms = scores.propensity.shape[1]
    return columns.reshape(len(columns), columns.shape[1] // n_arms, n_arms)


def residuals(scores: Scores) -> Array:
    """(n, n_estimands): the outcome less its prediction, in the arm received."""
    corrections = by_estimand(scores, scores.value - scores.predicted)
    own = scores.rows.in_own_arm(corrections.transpose(0, 2, 1))
    return own * scores.rows.in_own_arm(scores.propensity)[:, None]


def surprises(scores: Scores) -> Array:
    """(n, n_arms): how far each score falls for each unit by which its prediction rises."""
    received = scores.rows.arm[:, None] == np.arange(scores.propensity.shape[1])
    return received / scores.propensity - 1


def value_under(scores: Scores, shift: Array) -> Array:
    """The scores' values, had the predictions been higher by `shift` (n, n_estimands, n_arms)."""
    change = shift * surprises(scores)[:, None]
    return scores.value - change.reshape(scores.value.shape)
