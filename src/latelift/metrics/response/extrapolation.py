"""Scores past follow-up: the score at the supported horizon, plus the model's remainder."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from latelift.inference.followed import Followed
from latelift.inference.scores import Payoff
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
        untested = Extrapolation(scorer, tails, np.ones(len(tails)), np.zeros(len(tails)))
        total, weight = parts.sum(untested._totals)
        expected = np.maximum(total / max(weight, 1e-300), 1e-300)
        allowed = np.minimum(expected, [tail.high for tail in tails])
        return Extrapolation(scorer, tails, trust=allowed / expected, remainder=allowed)

    @property
    def horizons(self) -> Array:
        return np.array([tail.horizon for tail in self.tails])

    def remainders(self, chunk: Followed, payoff: Payoff | None = None) -> Array:
        """(n, n_arms): the expected payoff from responses after each arm's supported horizon."""
        columns = [
            expit(parameters[0]) * self._paid_after(horizon, parameters[1:], payoff)
            for parameters, horizon in zip(chunk.parameters, self.horizons, strict=True)
        ]
        return np.column_stack(columns) * self.trust

    def remainder_by(self, chunk: Followed, arm: int, time: float, payoff: Payoff | None) -> Array:
        """(n,): the same in one arm, up to a recorded time."""
        parameters = chunk.parameters[arm].astype(float)
        clock = self.scorer.clock
        start, end = clock.scaled(np.array([self.horizons[arm], time]))
        edges = np.geomspace(start, end, 2 if payoff is None else len(TAIL_EDGES))
        waiting = np.exp(self.scorer.family.log_sf(edges[:, None], parameters[1:, None]))
        middles = (edges[1:] + edges[:-1]) / 2 * clock.scale
        worth = np.ones(1) if payoff is None else payoff(middles)
        return self.trust[arm] * expit(parameters[0]) * (worth @ -np.diff(waiting, axis=0))

    def supported(self, chunk: Followed, payoff: Payoff | None = None) -> tuple[Array, Array]:
        """Scores and predictions, each (n, n_arms), at each arm's own supported horizon."""
        (value,), (predicted,) = self.scorer.at(chunk, self.horizons[None], payoff)
        return value, predicted

    def _paid_after(self, horizon: float, theta: Array, payoff: Payoff | None) -> Array:
        """(n,): the payoff expected after the horizon of one who responds in the end.

        `theta` has the parameters of the delay.
        """
        clock = self.scorer.clock
        multiples = TAIL_EDGES[:1] if payoff is None else TAIL_EDGES
        edges = clock.scaled(horizon) * multiples
        log_waiting = self.scorer.family.log_sf(edges[:, None], theta[:, None].astype(float))
        waiting = np.exp(log_waiting)  # (n_edges, n)
        if payoff is None:
            return waiting[0]
        middles = np.append(np.sqrt(edges[1:] * edges[:-1]), edges[-1]) * clock.scale
        in_cell = -np.diff(waiting, axis=0, append=0.0)
        return payoff(middles) @ in_cell

    def _totals(self, chunk: Followed) -> tuple[Array, float]:
        """Each arm's weighted sum of remainders, and the sum of the weights."""
        weight = chunk.rows.weight
        return weight @ self.remainders(chunk), weight.sum()
