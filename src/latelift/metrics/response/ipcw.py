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
from latelift.inference.scores import Payoff, aipw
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
        """Scores and predictions, each (k, n, n_arms), at finite horizons.

        Those are (k,), or (k, n_arms) where each arm has its own.
        """
        rows = chunk.rows
        n_arms = len(chunk.parameters)
        ends = self.clock.end(horizons)
        edges = np.union1d(self.edges[self.edges < ends.max()], ends)
        # Each horizon's place among the edges, and among the places that any arm asks for.
        picks = np.broadcast_to(np.searchsorted(edges, ends).T, (n_arms, len(ends)))
        asked = np.unique(picks)
        among_asked = np.searchsorted(asked, picks.T)  # (k, n_arms)
        own = chunk.own

        predicted = np.empty((len(ends), n_arms, len(rows))).mT  # rows lie together in memory
        completed = np.empty((len(ends), len(rows)))
        for start in range(0, len(rows), BLOCK_ROWS):
            at = slice(start, start + BLOCK_ROWS)
            for arm, parameters in enumerate(chunk.parameters[:, :, at].astype(float)):
                predicted[:, at, arm] = self._predicted(parameters, edges, picks[arm], payoff)
            at_asked = self.completed(chunk.take(at), own[:, at], edges, asked, payoff)
            of_own_arm = among_asked.take(rows.arm[at], axis=1)
            completed[:, at] = np.take_along_axis(at_asked, of_own_arm, axis=0)
        residual = completed - predicted[:, np.arange(len(rows)), rows.arm]
        return aipw(rows, predicted, residual, self.weighting.propensity(chunk)), predicted

    def completed(
        self, chunk: Followed, own: Array, edges: Array, picks: Array, payoff: Payoff | None
    ) -> Array:
        """Z, (len(picks), n). `own` has the parameters in the arm received."""
        exit_time = self.clock.end(chunk.rows.time)
        value = 1.0 if payoff is None else payoff(exit_time - self.clock.resolution / 2)
        weighted = self.responses(chunk, edges[picks]) * value
        if chunk.rows.entered is None and not self.censoring.before(edges).any():
            return weighted
        return weighted + self._augmentation(chunk, own, edges, picks, payoff)

    def responses(self, chunk: Followed, ends: Array) -> Array:
        """(len(ends), n): 1 / G for a row that responded by each instant."""
        rows = chunk.rows
        hazard = self.censoring.hazard[rows.arm, self.censoring.knots.index(rows)]
        inverse_g = self.censoring.inverse(hazard, chunk.risk, rows.arm)
        responded = rows.event & (self.clock.end(rows.time) <= ends[:, None] * (1 + 1e-12))
        return responded * inverse_g

    def martingale(self, chunk: Followed, edges: Array) -> Array:
        return self.censoring.martingale(chunk.rows, chunk.risk, edges)

    def _predicted(
        self, parameters: Array, edges: Array, picks: Array, payoff: Payoff | None
    ) -> Array:
        """V(h), (len(picks), n), at the edges numbered `picks`."""
        if payoff is None:
            return self._responded(parameters, edges[picks])
        responded = self._responded(parameters, edges)
        return _paid(responded, cell_payoffs(edges, payoff))[picks]

    def _augmentation(
        self, chunk: Followed, own: Array, edges: Array, picks: Array, payoff: Payoff | None
    ) -> Array:
        """The second term of Z, (len(picks), n), with V and Q read at each cell's middle."""
        starts = np.append(0.0, edges[:-1])
        middles = np.maximum((starts + edges - self.clock.resolution) / 2, starts)
        by_middle = self._responded(own, middles)  # (n_cells, n)
        silent = 1 - by_middle
        if self.rival is not None:  # the two fits may overlap, but all who will respond are there
            gone = response_rate(self.rival, chunk.rival.T, self._scaled(middles))
            silent = np.maximum(silent - gone, expit(own[0]) - by_middle)

        integral = self.martingale(chunk, edges)
        weights = np.diff(integral, axis=0, prepend=0.0) / np.maximum(silent, 1e-9)  # dM / (G Q)
        if payoff is None:
            at_horizon = self._responded(own, edges[picks])
            at_middle = by_middle
        else:
            responded = self._responded(own, edges)
            payoffs = cell_payoffs(edges, payoff)
            paid = _paid(responded, payoffs)
            at_horizon = paid[picks]
            at_middle = paid - payoffs * (responded - by_middle)
        within = (np.arange(len(edges)) <= picks[:, None]).astype(float)  # (len(picks), n_cells)
        return at_horizon * (within @ weights) - within @ (weights * at_middle)

    def _responded(self, parameters: Array, ends: Array) -> Array:
        """(len(ends), n): the model's chance of a response by each instant."""
        return response_rate(self.family, parameters, self._scaled(ends))

    def _scaled(self, instants: Array) -> Array:
        return np.maximum(instants / self.clock.scale, INSTANT)


def cell_payoffs(edges: Array, payoff: Payoff) -> Array:
    """(n_cells, 1): the payoff of a response in the middle of each cell."""
    widths = np.diff(edges, prepend=0.0)
    return payoff(edges - widths / 2)[:, None]


def _paid(responded: Array, payoffs: Array) -> Array:
    """V at each edge, (n_cells, n), from the chance of a response by then."""
    in_cell = np.diff(responded, axis=0, prepend=0.0)
    return (np.tri(len(payoffs)) * payoffs.T) @ in_cell  # a running sum, but quicker
