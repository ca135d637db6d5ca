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

CHUNK = 8192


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
        total = np.zeros((1 + self.networks[0]["delay"]["level"].shape[1], len(codes)))
        for first in range(0, len(codes), CHUNK):
            rows = slice(first, first + CHUNK)
            x = self.encoding.dense(codes[rows])
            for network in self.networks:
                total[:, rows] += forward(self.settings, network, x, arm[rows], basis)[0]
        return total / len(self.networks)

    def refit(self, task: Task) -> "NeuralFit":
        """Fresh networks, trained at the same penalties for the same numbers of steps."""
        require_extra("neural", "jax", "Training a network")
        from latelift.learners.neural.training import Trainer

        trainer = Trainer(self.settings, self.distance, task)
        networks = (trainer.for_steps(self.penalties, *member) for member in enumerate(self.steps))
        return replace(
            self, networks=tuple(networks), encoding=task.encoding, basis=task.arms.basis
        )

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
        return described, {
            f"{member}.{name}.{key}": array
            for member, network in enumerate(self.networks)
            for name, tower in network.items()
            for key, array in tower.items()
        }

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

        networks = tuple(
            {
                name: {key: read(f"{member}.{name}.{key}", shape) for key, shape in tower.items()}
                for name, tower in shapes.items()
            }
            for member in range(settings.n_networks)
        )
        rate, delay = described["penalties"]
        steps, converged = tuple(described["steps"]), described["converged"]
        distance = described["distance"]
        return cls(
            settings, distance, (rate, delay), steps, converged, networks, encoding, arms.basis
        )
