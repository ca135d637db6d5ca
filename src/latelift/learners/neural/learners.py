"""CFR-DF and T-DF as learners: their options, and the choice of the balance penalties."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from latelift.errors import InputError, require_extra, warn
from latelift.learners.likelihoods import Cure
from latelift.learners.neural.examples import Examples
from latelift.learners.neural.fit import NeuralFit
from latelift.learners.neural.network import Network, Tower, forward
from latelift.learners.neural.settings import PAPER, Settings
from latelift.learners.task import Task
from latelift.response.likelihood import log_likelihood

if TYPE_CHECKING:
    from latelift.learners.neural.training import Trained


@dataclass(frozen=True, kw_only=True)
class TDF(Settings):
    """Networks for the response rate and the delay, fitted to the delayed-response likelihood.

    This is CFR-DF without its balance penalties, and takes its other options. The manual's page
    on the neural learners describes them.
    """

    name: ClassVar[str] = "t-df"

    @classmethod
    def paper(cls, **changes: Any) -> Self:
        """The paper's literal settings. It stops early and far from the best fit."""
        return cls(**PAPER | changes)

    def fit(self, task: Task, validation: Task) -> NeuralFit:
        return _fit(self.name, self.shared(), None, (0.0,), (0.0,), task, validation)


@dataclass(frozen=True, kw_only=True)
class CFRDF(Settings):
    """Counterfactual regression with delayed feedback.

    The loss is minus the mean log likelihood, plus a penalty times the `distance` ("mmd" or
    "wasserstein") between the arms' representations, once for the rate's and once for the delay's.
    `rate_penalty` and `delay_penalty` are each a number, or several to choose from by held-out
    likelihood. The manual's page on the neural learners describes the other options.
    """

    distance: str = "mmd"
    rate_penalty: float | tuple[float, ...] = (0.001, 0.01, 0.1)
    delay_penalty: float | tuple[float, ...] = (0.001, 0.01, 0.1)
    name: ClassVar[str] = "cfr-df"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._choice("distance", ("mmd", "wasserstein"))
        self._numbers("rate_penalty", least=0)
        self._numbers("delay_penalty", least=0)

    @classmethod
    def paper(cls, **changes: Any) -> Self:
        """The paper's literal settings, with its penalties for TOY. It stops early."""
        changes.setdefault("rate_penalty", 0.01)
        changes.setdefault("delay_penalty", 0.1)
        return cls(**PAPER | changes)

    def fit(self, task: Task, validation: Task) -> NeuralFit:
        rates = np.ravel(self.rate_penalty).tolist()
        delays = np.ravel(self.delay_penalty).tolist()
        return _fit(self.name, self.shared(), self.distance, rates, delays, task, validation)


def _fit(
    name: str,
    settings: Settings,
    distance: str | None,
    rate_penalties: Sequence[float],
    delay_penalties: Sequence[float],
    task: Task,
    validation: Task,
) -> NeuralFit:
    """Choose the penalties, and then train every network at them."""
    _require_trainable(name, settings, task)
    from latelift.learners.neural.training import Trainer

    trainer = Trainer(settings, distance, task)
    held_out = Examples.of(validation, validation.sample)

    def score(network: Network) -> float:
        parameters, _ = forward(settings, network, held_out.x, held_out.arm, trainer.basis)
        by_row = log_likelihood(task.family, parameters.astype(float), held_out.seen)
        return float(held_out.weight @ by_row)

    @cache
    def train(penalties: tuple[float, float], member: int) -> "Trained":
        if settings.tolerance is None:
            return trainer.until_best(penalties, member, score)
        return trainer.until_still(penalties, member, settings.tolerance)

    def first_network(penalties: tuple[float, float]) -> Network:
        return train(penalties, 0).network

    penalties = _best_penalties(rate_penalties, delay_penalties, first_network, score)
    members = [train(penalties, member) for member in range(settings.n_networks)]
    converged = all(member.converged for member in members)
    if not converged:
        warn(
            f"The {name} learner was still improving after {settings.max_steps:,} steps. "
            "Raise max_steps."
        )
    return NeuralFit(
        settings=settings,
        distance=distance,
        penalties=penalties,
        steps=tuple(member.steps for member in members),
        converged=converged,
        networks=tuple(member.network for member in members),
        encoding=task.encoding,
        basis=task.arms.basis,
    )


def _require_trainable(name: str, settings: Settings, task: Task) -> None:
    if not isinstance(task.likelihood, Cure):
        raise InputError(
            f"The {name} learner is for responses that come late. Use 'auto', 'additive' or "
            "'boosted' for an outcome known at once."
        )
    for module in ("jax", "optax"):
        require_extra("neural", module, f"The {name} learner")
    if settings.architecture == "paper" and task.arms.continuous:
        raise InputError(
            "The paper's architecture has a representation for each arm, so it cannot take doses. "
            "Use architecture='shared'."
        )


def _best_penalties(
    rate_penalties: Sequence[float],
    delay_penalties: Sequence[float],
    train: Callable[[tuple[float, float]], Network],
    score: Callable[[Network], float],
) -> tuple[float, float]:
    """The pair of penalties whose towers score best together.

    Each penalty acts on its own tower. So one network is trained for each place in the two lists,
    and every rate tower is then scored with every delay tower: a grid for the cost of its diagonal.
    """
    rate_towers: dict[float, Tower] = {}
    delay_towers: dict[float, Tower] = {}
    for place in range(max(len(rate_penalties), len(delay_penalties))):
        rate = rate_penalties[min(place, len(rate_penalties) - 1)]
        delay = delay_penalties[min(place, len(delay_penalties) - 1)]
        network = train((rate, delay))
        rate_towers[rate] = network["rate"]
        delay_towers[delay] = network["delay"]

    def score_together(penalties: tuple[float, float]) -> float:
        rate, delay = penalties
        return score({"rate": rate_towers[rate], "delay": delay_towers[delay]})

    return max(product(rate_towers, delay_towers), key=score_together)
