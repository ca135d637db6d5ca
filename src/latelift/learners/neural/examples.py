"""A task's rows and arms as the single-precision arrays that the networks train on."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from latelift.cohort.clock import Observed, Silences
from latelift.cohort.rows import Rows
from latelift.learners.likelihoods import Cure
from latelift.learners.task import Task
from latelift.types import Array

NARROWEST = 1e-3  # single precision cannot weigh an interval below this share of its end
DOSE_GROUPS = 4  # runs of neighbouring doses, between which representations are balanced
LEVEL_ROWS = 500  # over which the starting levels are averaged
LEAST_RATE = 1e-6  # keeps a starting logit finite


class Examples(NamedTuple):
    """Rows on the first axis, or batches on the first and rows on the second."""

    x: Array
    arm: Array
    weight: Array
    seen: Observed

    @classmethod
    def of(cls, task: Task, rows: Rows) -> "Examples":
        """`rows` in the order of their keys, so that their order in the table changes nothing."""
        rows = rows.take(np.argsort(rows.key, kind="stable"))
        lower, upper, event, silences = task.likelihood_as(Cure).observed(rows)
        as_exact = event & (upper - lower < NARROWEST * upper)
        middle = (lower + upper) / 2
        lower = np.where(as_exact, middle, lower).astype(np.float32)
        upper = np.where(as_exact, middle, upper).astype(np.float32)
        silences = silences and Silences(*(each.astype(np.float32) for each in silences))
        return cls(
            x=task.encoding.dense(rows.codes),
            arm=rows.arm.astype(np.int32),
            weight=rows.weight.astype(np.float32),
            seen=Observed(lower, upper, event, silences),
        )

    def take(self, rows: Array) -> "Examples":
        return Examples(self.x[rows], self.arm[rows], self.weight[rows], self.seen.take(rows))

    def rounds(
        self, n_batches: int, batch_size: int, rng: np.random.Generator
    ) -> Iterator["Examples"]:
        """Endless stacks of batches, from one shuffled pass over the rows after another."""
        waiting = np.empty(0, int)
        wanted = n_batches * batch_size
        while True:
            while len(waiting) < wanted:
                waiting = np.concatenate([waiting, rng.permutation(len(self.arm))])
            rows, waiting = np.split(waiting, [wanted])
            yield self.take(rows.reshape(n_batches, batch_size))


def balance_groups(task: Task) -> Array:
    """(n_groups, n_arms): each arm on its own or, for doses, a few runs of neighbouring levels."""
    n_arms = len(task.arms)
    if not task.arms.continuous:
        return np.eye(n_arms, dtype=np.float32)
    group_of_level = np.arange(n_arms) * DOSE_GROUPS // n_arms
    return np.eye(DOSE_GROUPS, dtype=np.float32)[:, group_of_level]


def starting_levels(task: Task) -> Array:
    """(n_arms, n_parameters): in each arm, the anchor's mean rate and its responders' mean delay.

    The mean logit would not do. Where people differ much it stands for a rate near 1, at which the
    rate has no gradient, and the delay network comes to explain all silence as slowness.
    """
    anchor = task.require_anchor()
    rows = task.sample
    codes = rows.codes[np.argsort(rows.key, kind="stable")[:LEVEL_ROWS]]

    def level(arm: int) -> Array:
        parameters = anchor.parameters(codes, np.full(len(codes), arm))
        rate = np.clip(expit(parameters[0]), LEAST_RATE, 1 - LEAST_RATE)
        responders_theta = parameters[1:] @ rate / rate.sum()
        return np.append(logit(rate.mean()), responders_theta)

    return np.stack([level(arm) for arm in range(len(task.arms))])
