"""Scores for "in the end": the score at the supported horizon, plus the model's remainder."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from latelift.inference.followed import Followed
from latelift.inference.source import Payoff
from latelift.metrics.response.ipcw import Scorer
from latelift.parallel.parts import Parts
from latelift.response.follow_up import Tail
from latelift.types import Array

TAIL_EDGES = np.geomspace(1, 30, 13)  # the cells after the horizon, in multiples of it


@dataclass(frozen=True, eq=False)
class Extrapolation:
    """`trust` scales an arm's remainders down where they exceed what its life table allows.

    `remainder` is each arm's mean remainder, so scaled.
    """

    scorer: Scorer
    tails: Sequence[Tail]
    trust: Array
    remainder: Array

    @staticmethod
    def of(parts: Parts[Followed], scorer: Scorer, tails: Sequence[Tail]) -> "Extrapolation":
        draft = Extrapolation(scorer, tails, np.ones(len(tails)), np.zeros(len(tails)))
        total, weight = parts.sum(
            lambda c: (c.rows.weight @ draft.remainders(c), c.rows.weight.sum())
        )
        expected = np.maximum(total / max(weight, 1e-300), 1e-300)
        allowed = np.minimum(expected, [tail.high for tail in tails])
        return replace(draft, trust=allowed / expected, remainder=allowed)

    @property
    def horizons(self) -> Array:
        return np.array([tail.horizon for tail in self.tails])

    def remainders(self, chunk: Followed, payoff: Payoff | None = None) -> Array:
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

    def supported(self, chunk: Followed, payoff: Payoff | None = None) -> tuple[Array, Array]:
        """Scores and predictions, each (n, n_arms), at each arm's own supported horizon."""
        horizons, own = np.unique(self.horizons, return_inverse=True)
        value, predicted = self.scorer.at(chunk, horizons, payoff)
        arms = np.arange(len(own))
        return value[own, :, arms].T, predicted[own, :, arms].T
