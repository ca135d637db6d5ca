"""An analysis's scores at one horizon, and intervals for any weighted sum of them."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from latelift.arrays import Array
from latelift.cohort.parts import Parts
from latelift.errors import InputError
from latelift.inference import Analysis
from latelift.inference.estimates import COLUMNS, PSEUDO_RESPONSES, Levels
from latelift.inference.eventual import Ending
from latelift.inference.scores import Crossfitted, Payoff, Scores
from latelift.learners.task import Task
from latelift.response.follow_up import checked_horizon, worst

STEADY = 0.2  # of a tail's room: the part that everyone shares, whatever the model expects of them


@dataclass(frozen=True, eq=False)
class Scored(Scores):
    """`later` (n, n_arms) is the part of each score that is the model's guess at the tail."""

    later: Array
    fold: Array


class Exposure(NamedTuple):
    """How a statistic, the mean of c * score summed over arms, leans on each arm.

    `mass` is the mean of c, `later` that of c * later, and `reach` the size of c where it is not 0.
    """

    mass: Array
    later: Array
    reach: Array


class Evidence:
    """The scores, computed once, with the folds that they were cross-fitted on."""

    def __init__(self, analysis: Analysis, horizon: Any, payoff: Payoff | None = None) -> None:
        self.analysis, self.cohort, self.payoff = analysis, analysis.cohort, payoff
        self.horizon = checked_horizon(horizon)
        self.eventual = bool(np.isinf(self.horizon))
        task = Task.of(self.cohort, analysis.crossfit.propensity.seed)
        self.n_folds, ending = task.n_folds, analysis.ending if self.eventual else None
        scores = analysis.scores(self.horizon, payoff=payoff).zip(analysis.crossfit.parts)
        scored = partial(_scored, ending, payoff, task.n_folds, task.seed)
        self.parts: Parts[Scored] = scores.map(scored).kept()
        self.weight, *sums = self.parts.sum(_totals)
        self.mean, self.mean_later, squares = (total / self.weight for total in sums)
        self.grain = squares / self.weight

    def estimate(
        self, value: float, variance: float, freedom: float, exposure: Exposure, level: float
    ) -> dict[str, Any]:
        """The estimate columns. Eventual limits carry each arm's tail, as `Analysis.ate`'s do."""
        used = exposure.reach > 0
        if not used.any():
            return dict(zip(COLUMNS, (0.0, 0.0, 0.0, 0.0, 1.0), strict=True))
        variance += PSEUDO_RESPONSES * np.mean((exposure.reach * self.grain)[used] ** 2)
        # The first level is the sampled part. The others are the tails, which have slack alone.
        steady, whole, down, up, settled = self._tails
        slopes = np.append(1.0, (exposure.later + steady * exposure.mass) / whole)
        first = np.eye(len(slopes))[0]
        to_come = first * exposure.later.sum()
        sampled = (first * value, np.diag(first) * variance, freedom, 0 * first)
        return Levels(*sampled, down, up, to_come, settled).combination(slopes, level)

    def verdict(self, arms: Iterable[int]) -> dict[str, str]:
        """The `verdict` column of an answer about `arms` and the control; none by a horizon."""
        tails = [self.analysis.tails[arm] for arm in (0, *arms)]
        return {"verdict": worst(tails)} if self.eventual else {}

    @cached_property
    def _tails(self) -> tuple[Array, Array, Array, Array, Array]:
        ending = self.analysis.ending
        steady = STEADY * np.array([tail.high for tail in ending.tails]) + 1e-12
        worth = 1.0 if self.payoff is None else self.payoff(ending.horizons)
        rates = self.analysis.rates()["estimate"].to_numpy() if self.eventual else self.mean
        down, up = (np.append(0.0, room) for room in ending.rate_slack(ending.remainder, rates))
        settled = np.array([True, *(tail.verdict == "mature" for tail in ending.tails)])
        return steady * worth * self.eventual, ending.remainder + steady, down, up, settled


def require_analysis(analysis: object, purpose: str) -> None:
    if not isinstance(analysis, Analysis):
        raise InputError(
            f"{purpose} takes the result of analyze(cohort), not a {type(analysis).__name__}."
        )


def _scored(
    ending: Ending | None,
    payoff: Payoff | None,
    n_folds: int,
    seed: int,
    piece: tuple[Scores, Crossfitted],
) -> Scored:
    scores, chunk = piece
    later = ending.later(chunk, payoff) if ending else np.broadcast_to(0.0, scores.value.shape)
    return Scored(**vars(scores), later=later, fold=scores.rows.fold(n_folds, seed))


def _totals(chunk: Scored) -> tuple[float, Array, Array, Array]:
    weight, arm = chunk.rows.weight, chunk.rows.arm
    stands_for = weight / chunk.propensity[np.arange(len(arm)), arm]
    squares = np.bincount(arm, stands_for**2, chunk.value.shape[1])
    return float(weight.sum()), weight @ chunk.value, weight @ chunk.later, squares
