"""The doubly robust score of E[m(D) 1(D <= h)] under each arm, with censoring (Tsiatis, 2006).

D is the delay, infinite for "never", h a horizon and m a payoff, 1 by default. Write Q(u) for the
model's chance of silence through u, V(u) for its expected payoff by u, and G for the chance of
being followed. A row seen until U, in the arm that it received, gives

    Z = [responded by h] m(U) / G(U-)  +  sum over u < h of  (V(h) - V(u)) / Q(u) * dM(u) / G(u),

where dM is the martingale of loss to follow-up. With the propensity e, its score is
V(h) + [received the arm] (Z - V(h)) / e. The mean is right if either the response model, or both e
and G, are. With no losses Z is the outcome itself, and with no features its mean is Kaplan-Meier's.

With competing events, Q is the chance of no event of any kind, and the mean is Aalen-Johansen's
(Ozenne et al., 2020).

The model's part is held constant within a few cells of time, while G keeps every knot. That keeps
both identities exact, and memory linear in the rows.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from latelift.cohort.clock import INSTANT, Clock
from latelift.inference.censoring import Censoring
from latelift.inference.followed import Followed
from latelift.inference.propensity import Weighting
from latelift.inference.source import Payoff, aipw
from latelift.response.families import Family
from latelift.response.likelihood import response_rate
from latelift.types import Array

BLOCK_ROWS = 4_096  # a block's cells-by-rows arrays stay in the processor's cache


@dataclass(frozen=True, eq=False)
class Scorer:
    """`edges` are the ascending ends of the cells of time. `rival` is a competing event's."""

    family: Family
    clock: Clock
    censoring: Censoring
    edges: Array
    weighting: Weighting
    rival: Family | None = None

    def at(
        self, chunk: Followed, horizons: Array, payoff: Payoff | None = None
    ) -> tuple[Array, Array]:
        """Scores and predictions, each (len(horizons), n, n_arms), at finite horizons."""
        rows, ends = chunk.rows, self.clock.end(horizons)
        edges = np.union1d(self.edges[self.edges < ends.max()], ends)
        picks = np.searchsorted(edges, ends)
        predicted = np.empty((len(ends), len(rows), len(chunk.parameters)))
        observed, own = np.empty((len(ends), len(rows))), chunk.own
        for start in range(0, len(rows), BLOCK_ROWS):
            at = slice(start, start + BLOCK_ROWS)
            for arm, parameters in enumerate(chunk.parameters[:, :, at].astype(float)):
                if payoff is None:
                    predicted[:, at, arm] = self._responded(parameters, ends)
                else:
                    predicted[:, at, arm] = self._paid(parameters, edges, payoff)[0][picks]
            block = chunk.take(at)  # type: ignore[arg-type]
            observed[:, at] = self._completed(block, own[:, at], edges, picks, payoff)
        residual = observed - predicted[:, np.arange(len(rows)), rows.arm]
        return aipw(rows, predicted, residual, self.weighting.propensity(chunk)), predicted

    def _responded(self, parameters: Array, ends: Array) -> Array:
        return response_rate(self.family, parameters, np.maximum(ends / self.clock.scale, INSTANT))

    def _paid(self, parameters: Array, edges: Array, payoff: Payoff) -> tuple[Array, Array, Array]:
        """V and the response rate at each edge, and the payoff within each cell."""
        responded = self._responded(parameters, edges)
        value = payoff(edges - np.diff(edges, prepend=0.0) / 2)[:, None]
        return np.cumsum(value * np.diff(responded, axis=0, prepend=0.0), axis=0), responded, value

    def _completed(
        self, chunk: Followed, own: Array, edges: Array, picks: Array, payoff: Payoff | None
    ) -> Array:
        """Z, at the edges numbered `picks`."""
        censoring, step, rows, risk = self.censoring, self.clock.resolution, chunk.rows, chunk.risk
        end, index = self.clock.end(rows.time), censoring.knots.index(rows)
        inverse_g = censoring.inverse(censoring.hazard[rows.arm, index], risk, rows.arm)
        value = 1.0 if payoff is None else payoff(end - step / 2)
        completed = (rows.event & (end <= edges[picks, None] * (1 + 1e-12))) * (value * inverse_g)
        if not censoring.before(edges).any():
            return completed
        integral = censoring.martingale(rows, risk, edges)
        starts = np.append(0.0, edges[:-1])
        middles = np.maximum((starts + edges - step) / 2, starts)
        by_middle = self._responded(own, middles)
        silent = 1 - by_middle
        if self.rival is not None:  # the two fits may overlap, but all who will respond are there
            times = np.maximum(middles / self.clock.scale, INSTANT)
            gone = response_rate(self.rival, chunk.rival.T, times)
            silent = np.maximum(silent - gone, expit(own[0]) - by_middle)
        weights = np.diff(integral, axis=0, prepend=0.0) / np.maximum(silent, 1e-9)
        if payoff is None:
            at_horizon, at_middle = self._responded(own, edges[picks]), by_middle
        else:
            paid, responded, value = self._paid(own, edges, payoff)
            at_horizon, at_middle = paid[picks], paid - value * (responded - by_middle)
        within = (np.arange(len(edges)) <= picks[:, None]).astype(float)
        return completed + at_horizon * (within @ weights) - within @ (weights * at_middle)
