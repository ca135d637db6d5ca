"""Dealing out a rule's arms to a new list: within its limits, with a holdout, by known chances."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from latelift.cohort.arms import Arms
from latelift.errors import InputError
from latelift.policy.stakes import checked_amount
from latelift.types import Array, Json

STREAM = 2**41  # beside the seed, so that draws differ from any that the user makes with it
ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class Allowance:
    """A person in each arm `uses` (n_limits, n_arms) so much of each limit of size `room`."""

    uses: Array
    room: Array

    @staticmethod
    def of(options: Mapping[str, Json], arms: Arms, budget: float | None, n: int) -> "Allowance":
        """For a list of `n` people. The `budget` stands in for the policy's own."""
        costs = costs_of(options, arms)
        if budget is None:
            budget = options["budget"]
        elif any([*options["cost_per_response"].values(), *options["cost_per_event"].values()]):
            raise InputError("A budget covers cost alone, and this policy has costs per response.")
        elif not costs.any():
            raise InputError("A budget needs a cost, and this policy was learned without one.")
        uses = []
        room = []
        if budget is not None:
            uses.append(costs)
            room.append(checked_amount("budget", budget))
        if options["share"] is not None:
            uses.append(np.arange(len(arms)) > 0)
            room.append(options["share"] * n)
        return Allowance(np.array(uses, float).reshape(-1, len(arms)), np.array(room, float))

    def passed(self, counts: Array) -> Array:
        """(..., n_limits): whether so many people (..., n_arms) in each arm pass each limit."""
        return counts @ self.uses.T > self.room * (1 + 1e-12)

    def less(self, counts: Array) -> "Allowance":
        return Allowance(self.uses, np.maximum(self.room - self.uses @ counts, 0))

    def afforded(self, wanted: Array) -> Array:
        """Whole numbers of people by arm that fit. Arms that share a limit are cut alike."""
        counts = np.ceil(wanted - ROUNDING)
        for uses, room in zip(self.uses, self.room, strict=True):
            if uses @ counts > room:
                cut = np.floor(counts * room / (uses @ counts) + ROUNDING)
                counts = np.where(uses > 0, cut, counts)
        for arm in np.flatnonzero(counts + 1 <= wanted):  # what rounding has left over
            counts[arm] += 1
            counts[arm] -= self.passed(counts).any()
        return counts


def costs_of(options: Mapping[str, Json], arms: Arms) -> Array:
    return np.array([options["cost"][label] for label in arms.labels], float)


def dealt(
    arm: Array, gain: Array | None, allowance: Allowance, holdout: float, seed: int
) -> tuple[Array, Array]:
    """Each person's arm and its chance, from the rule's `arm` and, if known, its net `gain`.

    People are taken in order of gain per unit of the limit. Those tied for the last places, who
    are all where gains are unknown, draw for them. Each draw is a simple random sample from an
    arm's people, so a limit holds whatever is drawn, and every chance is exact.
    """
    n_arms = allowance.uses.shape[1]
    treated_share = 1 - holdout
    candidates = np.flatnonzero(arm)
    wanted = treated_share * np.bincount(arm[candidates], minlength=n_arms)
    binding = allowance.passed(np.ceil(wanted - ROUNDING))
    shares = allowance.uses[binding] / np.maximum(allowance.room[binding, None], 1e-100)
    load = shares.max(axis=0, initial=0)[arm[candidates]]
    priority = np.ones(len(candidates)) if gain is None else gain[candidates] / (load + 1e-100)
    _, rank = np.unique(np.where(load > 0, -priority, -np.inf), return_inverse=True)

    by_rank = np.zeros((rank.max(initial=0) + 1, n_arms))
    np.add.at(by_rank, (rank, arm[candidates]), 1)
    most_so_far = np.ceil(treated_share * by_rank.cumsum(axis=0) - ROUNDING)
    last = int(np.sum(~allowance.passed(most_so_far).any(axis=1)))  # the first rank not afforded
    sure = treated_share * by_rank[:last].sum(axis=0)
    tied = treated_share * by_rank[last : last + 1].sum(axis=0)
    drawn = np.minimum(allowance.less(np.ceil(sure - ROUNDING)).afforded(tied), tied)

    rng = np.random.default_rng([seed, STREAM])
    given = np.zeros_like(arm)
    chance = np.ones(len(arm))
    for people, expected in ((candidates[rank < last], sure), (candidates[rank == last], drawn)):
        for number in np.flatnonzero(expected):
            group = people[arm[people] == number]
            whole, fraction = divmod(round(expected[number], 9), 1)
            chosen = rng.choice(group, int(whole) + (rng.random() < fraction), replace=False)
            chance[group] = 1 - expected[number] / len(group)
            chance[chosen] = expected[number] / len(group)
            given[chosen] = number
    return given, chance.round(12)
