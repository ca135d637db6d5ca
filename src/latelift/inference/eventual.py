"""Scores for "in the end": the score at the supported horizon, plus the model's remainder."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from latelift.arrays import Array
from latelift.cohort.parts import Parts
from latelift.inference.scores import Crossfitted, Payoff, Scorer, Scores
from latelift.response.follow_up import Tail

TAIL_EDGES = np.geomspace(1, 30, 13)  # the cells after the horizon, in multiples of it


@dataclass(frozen=True, eq=False)
class Ending:
    """`trust` scales an arm's remainders down where they exceed what its life table allows.

    `remainder` is each arm's mean remainder, so scaled.
    """

    scorer: Scorer
    tails: Sequence[Tail]
    trust: Array
    remainder: Array

    @staticmethod
    def of(parts: Parts[Crossfitted], scorer: Scorer, tails: Sequence[Tail]) -> "Ending":
        draft = Ending(scorer, tails, np.ones(len(tails)), np.zeros(len(tails)))
        total, weight = parts.sum(lambda c: (c.rows.weight @ draft.later(c), c.rows.weight.sum()))
        expected = np.maximum(total / weight, 1e-300)
        allowed = np.minimum(expected, [tail.high for tail in tails])
        return replace(draft, trust=allowed / expected, remainder=allowed)

    @property
    def horizons(self) -> Array:
        return np.array([tail.horizon for tail in self.tails])

    def later(self, chunk: Crossfitted, payoff: Payoff | None = None) -> Array:
        """(n, n_arms): the expected payoff from responses after each arm's supported horizon."""
        family, clock, columns = self.scorer.family, self.scorer.clock, []
        for parameters, horizon in zip(chunk.parameters, self.horizons, strict=True):
            ends = clock.scaled(horizon) * (TAIL_EDGES[:1] if payoff is None else TAIL_EDGES)
            waiting = np.exp(family.log_sf(ends[:, None], parameters[1:, None].astype(float)))
            if payoff is None:
                paid = waiting[0]
            else:
                middles = np.append(np.sqrt(ends[1:] * ends[:-1]), ends[-1]) * clock.scale
                paid = payoff(middles) @ -np.diff(waiting, axis=0, append=0.0)
            columns.append(expit(parameters[0]) * paid)
        return np.column_stack(columns) * self.trust

    def supported(self, chunk: Crossfitted, payoff: Payoff | None = None) -> tuple[Array, Array]:
        """Scores and predictions, each (n, n_arms), at each arm's own supported horizon."""
        horizons, own = np.unique(self.horizons, return_inverse=True)
        value, predicted = self.scorer.at(chunk, horizons, payoff)
        arms = np.arange(len(own))
        return value[own, :, arms].T, predicted[own, :, arms].T

    def scores(self, horizon: float, payoff: Payoff | None, chunk: Crossfitted) -> Scores:
        """The scores at any horizon, infinity included."""
        if np.isinf(horizon):
            later = self.later(chunk, payoff)
            value, predicted = (array + later for array in self.supported(chunk, payoff))
        else:
            value, predicted = (a[0] for a in self.scorer.at(chunk, np.array([horizon]), payoff))
        return Scores(chunk.rows, value, predicted, self.scorer.propensity(chunk))

    def slack(self, remainder: Array) -> tuple[Array, Array]:
        """Room for error below and above, in a group whose mean remainders are `remainder`."""
        down, up = np.transpose(
            [t.slack(r) for t, r in zip(self.tails, self.remainder, strict=True)]
        )
        steady = 0.2 * np.array([tail.high for tail in self.tails]) + 1e-12
        ratio = np.maximum((remainder + steady) / (self.remainder + steady), 1.0)
        return np.minimum(down * ratio, remainder), up * ratio

    def rate_slack(self, remainder: Array, rates: Array) -> tuple[Array, Array]:
        """`slack` for eventual rates. An arm with no plateau may yet reach a rate of one."""
        down, up = self.slack(remainder)
        unbounded = [tail.unbounded for tail in self.tails]
        return down, np.where(unbounded, np.maximum(up, 1 - rates), up)
