"""Train one network on a task, and decide when to stop."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import repeat
from typing import NamedTuple

import jax
import numpy as np

from latelift.errors import InputError
from latelift.learners.neural.examples import Examples, balance_groups, starting_levels
from latelift.learners.neural.network import Network, frozen, start
from latelift.learners.neural.objective import Constants, Program, advance, first_state, unpacked
from latelift.learners.neural.settings import Settings
from latelift.learners.task import Task

STEPS_IN_ROUND = 25  # that compiled code takes before it returns
MOST_ROUNDS_IN_CHECK = 40  # between two looks at the held-out likelihood
MOST_PEOPLE = 1_000_000  # of a table of counts, who are written out for the batches
LEAST_MEMORY = 50  # in steps, of the network's running average


class _Progress(NamedTuple):
    """After a round: the steps so far, the network's running average, and the round's losses."""

    steps: int
    average: Network
    losses: jax.Array | None


class Trained(NamedTuple):
    """A network, the steps that led to it, and whether training ended before `max_steps`."""

    network: Network
    steps: int
    converged: bool


class Trainer:
    """Holds a task's rows, and trains any number of networks on them.

    Network `member` has its own starting weights and order of rows, the same at any penalties.
    """

    def __init__(self, settings: Settings, distance: str | None, task: Task) -> None:
        self.settings = settings
        self.seed = task.seed
        one_step = replace(settings, max_steps=1, patience=1, n_networks=1)  # no step reads these
        self.program = Program(one_step, task.family, distance)
        self.examples = Examples.of(task, task.people(MOST_PEOPLE))
        self.basis = task.arms.basis.astype(np.float32)
        self.groups = balance_groups(task)
        self.levels = starting_levels(task)

        n_rows = len(self.examples.arm)
        self.effective_rows = n_rows * task.effective_share
        self.batch_size = settings.batch_size or n_rows
        self.steps_in_round = STEPS_IN_ROUND if settings.tolerance is None else 1
        rounds_in_epoch = round(n_rows / (self.batch_size * STEPS_IN_ROUND))
        self.steps_in_check = STEPS_IN_ROUND * int(
            np.clip(rounds_in_epoch, 1, MOST_ROUNDS_IN_CHECK)
        )

    def until_best(
        self, penalties: tuple[float, float], member: int, score: Callable[[Network], float]
    ) -> Trained:
        """The network of the highest `score`, once that has stopped rising."""
        best = None
        best_score = -np.inf
        best_steps = 0
        for steps, average, _ in self._course(penalties, member):
            if steps % self.steps_in_check and steps < self.settings.max_steps:
                continue
            network = self._frozen(average)
            value = score(network)
            if value > best_score:
                best = network
                best_score = value
                best_steps = steps
            elif steps - best_steps >= self.settings.patience * self.steps_in_check:
                break
        if best is None:
            raise InputError("The network's likelihood was never finite. Lower learning_rate.")
        return Trained(best, best_steps, converged=best_steps < self.settings.max_steps)

    def until_still(self, penalties: tuple[float, float], member: int, tolerance: float) -> Trained:
        """The network at the first step that moves the loss by at most `tolerance`."""
        before = np.inf
        for steps, average, losses in self._course(penalties, member):
            loss = np.asarray(losses).item()
            if abs(loss - before) <= tolerance:
                return Trained(self._frozen(average), steps, True)
            before = loss
        return Trained(self._frozen(average), steps, False)

    def for_steps(self, penalties: tuple[float, float], member: int, wanted: int) -> Network:
        """The network after the `wanted` number of steps."""
        reached = next(each for each in self._course(penalties, member) if each.steps >= wanted)
        return self._frozen(reached.average)

    def _course(self, penalties: tuple[float, float], member: int) -> Iterator[_Progress]:
        """One network's training, round by round until `max_steps`."""
        rng = np.random.default_rng([self.seed % 2**63, member])
        n_inputs = self.examples.x.shape[1]
        network = start(self.settings, n_inputs, self.basis, self.levels, rng)
        memory = max(self.steps_in_check, LEAST_MEMORY) if self.settings.batch_size else 1
        constants = Constants(
            start=network,
            basis=self.basis,
            groups=self.groups,
            penalties=np.array(penalties, np.float32),
            n_rows=np.array(self.effective_rows, np.float32),
            memory=np.array(memory, np.float32),
        )
        constants = jax.device_put(constants)
        rounds = self.examples.rounds(self.steps_in_round, self.batch_size, rng)
        if self.settings.batch_size is None:
            rounds = repeat(jax.device_put(next(rounds)))

        state = first_state(network)
        for done in range(0, self.settings.max_steps, self.steps_in_round):
            state, losses = advance(self.program, constants, state, next(rounds))
            average = unpacked(np.asarray(state.average), network)
            yield _Progress(done + self.steps_in_round, average, losses)

    def _frozen(self, network: Network) -> Network:
        return {name: frozen(tower, self.examples.x) for name, tower in network.items()}
