"""The stack: several learners' parameters, averaged with weights that held-out rows choose.

This is stacking (Breiman, 1996), on the scale of the likelihood's parameters.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from scipy.optimize import minimize

from latelift.errors import InputError
from latelift.learners.protocol import Fit, Learner, retuned
from latelift.learners.task import Task
from latelift.types import Array

NEGLIGIBLE = 0.02  # of an even share: a member with less weight is dropped


@dataclass(frozen=True)
class Stack:
    """Learners to weigh by held-out likelihood. Where they tie, the first takes the weight."""

    learners: Sequence[Learner]
    name: ClassVar[str] = "stack"

    def __post_init__(self) -> None:
        if not self.learners:
            raise InputError("A stack needs at least one learner.")

    def fit(self, task: Task, validation: Task) -> "StackFit":
        fits = [learner.fit(task, validation) for learner in self.learners]
        weights = _weights(fits, validation)
        weights = np.where(weights < NEGLIGIBLE / len(fits), 0.0, weights)
        names = [getattr(learner, "name", type(learner).__name__) for learner in self.learners]
        kept = [fit for fit, weight in zip(fits, weights, strict=True) if weight]
        return StackFit(names, weights / weights.sum(), kept)


@dataclass(frozen=True, eq=False)
class StackFit:
    """`fits` has the members whose weight is not zero."""

    names: Sequence[str]
    weights: Array
    fits: Sequence[Fit]
    kind: ClassVar[str] = "stack"

    def parameters(self, codes: Array, arm: Array) -> Array:
        members = [fit.parameters(codes, arm) for fit in self.fits]
        return np.tensordot(self.weights[self.weights > 0], members, 1)

    def refit(self, task: Task) -> "StackFit":
        return replace(self, fits=[fit.refit(task) for fit in self.fits])

    def retuned(self) -> "StackFit":
        return replace(self, fits=[retuned(fit) for fit in self.fits])

    def finish(self, task: Task) -> "StackFit":
        return replace(self, fits=[fit.finish(task) for fit in self.fits])


def _weights(fits: Sequence[Fit], validation: Task) -> Array:
    """The weights, adding up to 1, whose mix has the highest likelihood on the held-out sample."""
    rows = validation.sample
    members = np.stack([fit.parameters(rows.codes, rows.arm) for fit in fits])
    first_alone = np.eye(len(fits))[0]
    if np.allclose(members, members[0]):
        return first_alone
    row_weight = rows.weight / np.sqrt(rows.weight.sum() or 1.0)  # suits the solver's tolerance

    def loss(weights: Array) -> tuple[float, Array]:
        mixed = np.tensordot(weights, members, 1)  # (n_parameters, n_rows)
        value, gradient = validation.likelihood.gradient(rows, mixed)
        by_weights = np.tensordot(members, gradient * row_weight, 2)
        return -float(row_weight @ value), -by_weights

    found = minimize(
        loss,
        x0=np.full(len(fits), 1 / len(fits)),
        jac=True,
        bounds=[(0, 1)] * len(fits),
        constraints={"type": "eq", "fun": lambda weights: weights.sum() - 1},
        method="SLSQP",
    )
    loss_alone, _ = loss(first_alone)
    return found.x if found.fun <= loss_alone else first_alone
