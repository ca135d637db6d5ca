"""Train one network on a task, and decide when to stop."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import repeat
from typing import Any, NamedTuple

import jax
import numpy as np

from latelift.errors import InputError
from latelift.learners.neural.examples import Examples, balance_groups, starting_levels
from latelift.learners.neural.network import Network, frozen, start
from latelift.learners.neural.objective import Constants, Program, advance, first_state, unpacked
from latelift.learners.neural.settings import Settings
from latelift.learners.task import Task

STEPS_IN_ROUND = 25
MOST_ROUNDS_IN_CHECK = 40
LEAST_MEMORY = 50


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
        self.settings, self.seed = settings, task.seed
        one_step = replace(settings, max_steps=1, patience=1, n_networks=1)  # no step reads these
        self.program = Program(one_step, task.family, distance)
        self.examples = Examples.of(task, task.gathered())
        self.basis = task.arms.basis.astype(np.float32)
        self.groups, self.levels = balance_groups(task), starting_levels(task)

        n_rows = len(self.examples.arm)
        self.effective_rows = n_rows * task.effective_share
        self.batch_size = settings.batch_size or n_rows
        self.round = STEPS_IN_ROUND if settings.tolerance is None else 1
        epoch = round(n_rows / (self.batch_size * STEPS_IN_ROUND))
        self.check = STEPS_IN_ROUND * int(np.clip(epoch, 1, MOST_ROUNDS_IN_CHECK))

    def until_best(
        self, penalties: tuple[float, float], member: int, score: Callable[[Network], float]
    ) -> Trained:
        """The network of the highest `score`, once that has stopped rising."""
        best, best_score, best_steps = None, -np.inf, 0
        for steps, average, _ in self._course(penalties, member):
            if steps % self.check and steps < self.settings.max_steps:
                continue
            network = self._frozen(average)
            if (value := score(network)) > best_score:
                best, best_score, best_steps = network, value, steps
            elif steps - best_steps >= self.settings.patience * self.check:
                break
        if best is None:
            raise InputError("The network's likelihood was never finite. Lower learning_rate.")
        return Trained(best, best_steps, best_steps < self.settings.max_steps)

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
        course = self._course(penalties, member)
        return next(self._frozen(average) for steps, average, _ in course if steps >= wanted)

    def _course(
        self, penalties: tuple[float, float], member: int
    ) -> Iterator[tuple[int, Network, Any]]:
        """After each round until `max_steps`: the steps so far, the running average, the losses."""
        rng = np.random.default_rng([self.seed % 2**63, member])
        n_inputs = self.examples.x.shape[1]
        network = start(self.settings, n_inputs, self.basis, self.levels, rng)
        memory = max(self.check, LEAST_MEMORY) if self.settings.batch_size else 1
        numbers = (np.array(n, np.float32) for n in (penalties, self.effective_rows, memory))
        constants = jax.device_put(Constants(network, self.basis, self.groups, *numbers))
        rounds = self.examples.rounds(self.round, self.batch_size, rng)
        if self.settings.batch_size is None:
            rounds = repeat(jax.device_put(next(rounds)))
        state = first_state(network)
        for done in range(0, self.settings.max_steps, self.round):
            state, losses = advance(self.program, constants, state, next(rounds))
            yield done + self.round, unpacked(np.asarray(state.average), network), losses

    def _frozen(self, network: Network) -> Network:
        return {name: frozen(tower, self.examples.x) for name, tower in network.items()}
