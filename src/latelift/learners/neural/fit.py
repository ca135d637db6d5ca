"""Trained networks: their predictions in NumPy, and their saved form."""

from dataclasses import asdict, dataclass, replace
from typing import ClassVar

import numpy as np

from latelift.cohort.arms import Arms
from latelift.cohort.encoding import Encoding
from latelift.errors import InputError, require_extra
from latelift.learners.neural.network import Network, forward, layout
from latelift.learners.neural.settings import Settings
from latelift.learners.protocol import Saved
from latelift.learners.task import Task
from latelift.types import Array

CHUNK = 8192  # rows that pass through a network at once


@dataclass(frozen=True, eq=False)
class NeuralFit:
    """The average of a few networks.

    `penalties` are the chosen weights of `distance` on the rate's and the delay's representation,
    and `steps` is how long each network was trained.
    """

    settings: Settings
    distance: str | None
    penalties: tuple[float, float]
    steps: tuple[int, ...]
    converged: bool
    networks: tuple[Network, ...]
    encoding: Encoding
    basis: Array
    kind: ClassVar[str] = "neural"

    def parameters(self, codes: Array, arm: Array) -> Array:
        basis = self.basis.astype(np.float32)
        n_delay_parameters = self.networks[0]["delay"]["level"].shape[1]
        total = np.zeros((1 + n_delay_parameters, len(codes)))
        for first in range(0, len(codes), CHUNK):
            rows = slice(first, first + CHUNK)
            x = self.encoding.dense(codes[rows])
            for network in self.networks:
                parameters, _ = forward(self.settings, network, x, arm[rows], basis)
                total[:, rows] += parameters
        return total / len(self.networks)

    def refit(self, task: Task) -> "NeuralFit":
        """Fresh networks, trained at the same penalties for the same numbers of steps."""
        require_extra("neural", "jax", "Training a network")
        from latelift.learners.neural.training import Trainer

        trainer = Trainer(self.settings, self.distance, task)
        networks = tuple(
            trainer.for_steps(self.penalties, member, steps)
            for member, steps in enumerate(self.steps)
        )
        return replace(self, networks=networks, encoding=task.encoding, basis=task.arms.basis)

    def finish(self, task: Task) -> "NeuralFit":
        return self.refit(task)

    def save(self) -> Saved:
        described = {
            "settings": asdict(self.settings),
            "distance": self.distance,
            "penalties": list(self.penalties),
            "steps": list(self.steps),
            "converged": self.converged,
        }
        arrays: dict[str, Array] = {}
        for member, network in enumerate(self.networks):
            for name, tower in network.items():
                arrays |= {f"{member}.{name}.{key}": array for key, array in tower.items()}
        return described, arrays

    @classmethod
    def load(cls, saved: Saved, encoding: Encoding, arms: Arms) -> "NeuralFit":
        described, arrays = saved
        settings = Settings(**described["settings"])
        n_parameters = 1 + arrays["0.delay.level"].shape[-1]
        shapes = layout(settings, len(encoding.owners), arms.basis, n_parameters)

        def read(name: str, shape: tuple[int, ...]) -> Array:
            if arrays[name].shape != shape:
                raise InputError(f"The saved network is damaged: {name} is not of shape {shape}.")
            return arrays[name]

        def read_network(member: int) -> Network:
            network = {}
            for name, tower in shapes.items():
                network[name] = {
                    key: read(f"{member}.{name}.{key}", shape) for key, shape in tower.items()
                }
            return network

        rate_penalty, delay_penalty = described["penalties"]
        return cls(
            settings=settings,
            distance=described["distance"],
            penalties=(rate_penalty, delay_penalty),
            steps=tuple(described["steps"]),
            converged=described["converged"],
            networks=tuple(read_network(member) for member in range(settings.n_networks)),
            encoding=encoding,
            basis=arms.basis,
        )
