"""Cox's (1972) model with the arm as its one term, from counts at each time.

Counts add up over the pieces of a table, so no step needs the rows in one place. With the shares p
of the risk set that the arms hold under their hazard ratios, an event in arm a scores 1[a] - p.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from latelift.types import Array

MOST_TURNS = 64  # in which tied events leave; more are spread evenly over so many
MOST_STEPS = 50
ENDLESS = 20.0  # a log hazard ratio that the likelihood would only raise further


class Turns(NamedTuple):
    """Efron's (1977) rule: the tied events of a `cell` leave its risk set in turn, each with the
    same `weight`. By a turn, a share of them is `gone`."""

    cell: Array
    gone: Array
    weight: Array


@dataclass(frozen=True, eq=False)
class RiskSets:
    """A cell is one time in one `stratum`, in ascending order of both. By cell and arm, there is
    the weight that `leaves` then, that of the `events` among it, and their number, `tied`. Those
    who enter just after a cell count as a negative weight that leaves in it."""

    stratum: Array
    knot: Array
    leaves: Array
    events: Array
    tied: Array

    def of_arms(self, arms: Sequence[int]) -> "RiskSets":
        leaves, events, tied = (each[:, arms] for each in (self.leaves, self.events, self.tied))
        return replace(self, leaves=leaves, events=events, tied=tied)

    def so_far(self, by_cell: Array) -> Array:
        """Running sums within each stratum."""
        return pd.DataFrame(by_cell).groupby(self.stratum).cumsum().to_numpy()

    @cached_property
    def at_risk(self) -> Array:
        backwards = pd.DataFrame(self.leaves[::-1]).groupby(self.stratum[::-1]).cumsum()
        return backwards.to_numpy()[::-1].clip(0)

    @cached_property
    def turns(self) -> Turns:
        tied = self.tied.sum(axis=1)
        n_turns = np.minimum(tied, MOST_TURNS).astype(int)
        cell = np.repeat(np.arange(len(tied)), n_turns)
        turn = np.arange(len(cell)) - np.searchsorted(cell, cell)
        gone = (turn + 0.5) / n_turns[cell] - 0.5 / tied[cell]
        return Turns(cell, gone, self.events.sum(axis=1)[cell] / n_turns[cell])

    def untied(self) -> "RiskSets":
        """With each cell's events as one, as the log-rank test takes them."""
        first_arm = np.eye(self.tied.shape[1])[0]
        return replace(self, tied=np.outer(self.tied.any(axis=1), first_arm))

    def by_then(self) -> Array:
        """For each cell, Kaplan-Meier's share of everyone that had an event before it."""
        knots, place = np.unique(self.knot, return_inverse=True)
        leaves, events = (
            np.bincount(place, each.sum(axis=1)) for each in (self.leaves, self.events)
        )
        at_risk = np.cumsum(leaves[::-1])[::-1]
        silent = np.cumprod(1 - events / np.maximum(at_risk, 1e-300))
        return 1 - np.append(1.0, silent[: len(knots) - 1])[place]

    def log_rank(self) -> tuple[Array, Array]:
        """Each arm's observed less expected events, and their hypergeometric covariance."""
        everyone = np.maximum(self.at_risk.sum(axis=1), 1e-300)
        events = self.events.sum(axis=1)
        shares = self.at_risk / everyone[:, None]
        weight = events * (everyone - events) / np.maximum(everyone - 1, 1)
        return self.events.sum(axis=0) - events @ shares, _spread(shares, weight)


@dataclass(frozen=True, eq=False)
class Cox:
    """The model at some `log_ratios`, of which the first arm's is 0."""

    sets: RiskSets
    log_ratios: Array

    @staticmethod
    def fitted(sets: RiskSets) -> "Cox":
        """By Newton's method, in steps of at most 1. Without a maximum it runs on to `ENDLESS`."""
        model = Cox(sets, np.zeros(sets.events.shape[1]))
        for _ in range(MOST_STEPS):
            step = model.covariance @ model.score(np.ones(len(sets.knot)))
            size = np.abs(step).max()
            if size < 1e-10 or np.abs(model.log_ratios).max() > ENDLESS:
                break
            model = Cox(sets, model.log_ratios + step / max(size, 1.0))
        return model

    @cached_property
    def _risks(self) -> Array:
        """(n_turns, n_arms)."""
        cell, gone, _ = self.sets.turns
        present = self.sets.at_risk[cell] - gone[:, None] * self.sets.events[cell]
        return present * np.exp(self.log_ratios)

    @cached_property
    def _shares(self) -> Array:
        return self._risks / self._risks.sum(axis=1, keepdims=True)

    def score(self, times: Array) -> Array:
        """(n_arms,): for log ratios that are multiplied by each cell's `times`."""
        cell, _, weight = self.sets.turns
        return times @ self.sets.events - (times[cell] * weight) @ self._shares

    def information(self, times: Array) -> Array:
        cell, _, weight = self.sets.turns
        return _spread(self._shares, times[cell] * weight)

    @cached_property
    def covariance(self) -> Array:
        """Of the `log_ratios`, were the rows independent and of weight 1."""
        information = self.information(np.ones(len(self.sets.knot)))
        return np.pad(np.linalg.pinv(information[1:, 1:]), (1, 0))

    def drift(self) -> Array:
        """Each arm's chi-square, of one degree of freedom, for a log ratio that changes in step
        with the share who have had an event (Grambsch and Therneau, 1994)."""
        times = self.sets.by_then()
        crossed = self.information(times)
        left = np.diag(self.information(times**2) - crossed @ self.covariance @ crossed)
        return self.score(times) ** 2 / np.where(left > 1e-9, left, np.nan)

    def residuals(self) -> Array:
        """(n_cells, n_arms, 2, n_arms): the part in the score of a person of each arm who leaves in
        each cell, without and with an event (Lin and Wei, 1989)."""
        cell, gone, weight = self.sets.turns
        n_cells, n_arms = self.sets.events.shape

        def by_cell(factor: Array) -> Array:
            """The sums of 1 and of the shares, under a factor for each turn."""
            columns = [factor, *(factor * self._shares.T)]
            return np.column_stack([np.bincount(cell, column, n_cells) for column in columns])

        def about_shares(sums: Array) -> Array:
            return sums[:, :1, None] * np.eye(n_arms) - sums[:, None, 1:]

        hazard = weight / self._risks.sum(axis=1)
        ratios = np.exp(self.log_ratios)[:, None]
        silent = -ratios * about_shares(self.sets.so_far(by_cell(hazard)))
        spared = ratios * about_shares(by_cell(hazard * gone))
        own = about_shares(by_cell(1 / np.bincount(cell, minlength=n_cells)[cell]))
        return np.stack([silent, silent + spared + own], axis=2)


def _spread(shares: Array, weight: Array) -> Array:
    """The weighted sum of the multinomial covariances of these shares."""
    return np.diag(weight @ shares) - (shares.T * weight) @ shares
