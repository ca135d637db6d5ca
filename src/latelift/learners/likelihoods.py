"""What learners maximise: the cure model for late responses, and two regressions."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np
from scipy.special import expit, logit

from latelift.cohort.clock import Clock
from latelift.cohort.rows import Rows
from latelift.response.families import Family, softplus
from latelift.response.likelihood import Prepared
from latelift.response.mixture import Mixture
from latelift.types import Array


class Likelihood(ABC):
    """A log likelihood per row, in `parameters` of shape (n_parameters, n_rows).

    The first parameters depend on features, and the last `n_shapes` on the arm alone. With
    `sandwich`, the likelihood is only a working model, and its variance is not to be trusted.
    """

    sandwich: ClassVar[bool] = False

    @property
    def n_shapes(self) -> int:
        return 0

    @property
    def reserve(self) -> bool:
        """Whether it is worth trying only where a flexible likelihood beats the simple ones."""
        return False

    @abstractmethod
    def gradient(self, rows: Rows, parameters: Array) -> tuple[Array, Array]:
        """Each row's log likelihood, and its derivatives in the shape of `parameters`."""

    def prepared(self, rows: Rows) -> Rows:
        """The rows as a task holds them, for a likelihood that needs less than their outcome."""
        return rows

    def on(self, rows: Rows) -> Callable[[Array], tuple[Array, Array]]:
        """`gradient` on rows that will be asked about many times."""
        return partial(self.gradient, rows)

    def information(self, rows: Rows, parameters: Array) -> Array:
        """Vectors whose outer products estimate the information; by default the gradient."""
        return self.gradient(rows, parameters)[1]

    def hessian(self, rows: Rows, parameters: Array, gradient: Array) -> Array:
        """For trees: a positive second derivative by each parameter that features may move."""
        return self.information(rows, parameters) ** 2

    def start(self, rows: Rows) -> Array:
        """The first guess at the intercept of each parameter that features move."""
        return np.zeros(1)

    def dispersed(self, rows: Rows, parameters: Array, dof: float) -> "Likelihood":
        """This likelihood with its noise estimated from a fit, or itself if that changes little."""
        return self


@dataclass(frozen=True)
class Cure(Likelihood):
    """The mixture cure model (Farewell, 1982): the logit of responding, then the delay's theta."""

    family: Family
    clock: Clock

    @property
    def n_shapes(self) -> int:
        return self.family.n_shapes

    @property
    def reserve(self) -> bool:
        return isinstance(self.family, Mixture)

    def gradient(self, rows: Rows, parameters: Array) -> tuple[Array, Array]:
        return self.on(rows)(parameters)

    def on(self, rows: Rows) -> Callable[[Array], tuple[Array, Array]]:
        return Prepared.of(self.family, self.clock.observed(rows))

    def hessian(self, rows: Rows, parameters: Array, gradient: Array) -> Array:
        """The logit's is EM's. The delay's blend a typical response's with the row's own."""
        rate = expit(parameters[0])
        sharpness = np.exp(-2 * parameters[2]) if self.n_shapes == 1 else 1.0
        location = 0.5 * (sharpness * (0.7 * rows.event + 0.1 * rate) + gradient[1] ** 2)
        shape = 0.5 * (gradient[2:3] ** 2 + 0.7 * rows.event + 0.1 * rate)
        return np.vstack([rate * (1 - rate), location, shape])

    def start(self, rows: Rows) -> Array:
        seen = np.average(rows.event, weights=rows.weight)
        return np.array([logit(np.clip(1.2 * seen, 1e-5, 0.9)), 0.0])


@dataclass(frozen=True)
class Bernoulli(Likelihood):
    """Logistic regression of an outcome of 0 and 1."""

    def mean(self, parameters: Array) -> Array:
        return expit(parameters[0])

    def gradient(self, rows: Rows, parameters: Array) -> tuple[Array, Array]:
        value = rows.outcome.value
        return value * parameters[0] - softplus(parameters[0]), value - expit(parameters)

    def information(self, rows: Rows, parameters: Array) -> Array:
        return np.sqrt(expit(parameters) * expit(-parameters))

    def start(self, rows: Rows) -> Array:
        return logit(np.clip([np.average(rows.outcome.value, weights=rows.weight)], 1e-5, 1 - 1e-5))


@dataclass(frozen=True, eq=False)
class Gaussian(Likelihood):
    """Least squares on (outcome - centre) / scale, whose noise has each arm's `variance`."""

    centre: float
    scale: float
    variance: Array
    sandwich: ClassVar[bool] = True

    def mean(self, parameters: Array) -> Array:
        return self.centre + self.scale * parameters[0]

    def gradient(self, rows: Rows, parameters: Array) -> tuple[Array, Array]:
        residual = (rows.outcome.value - self.mean(parameters)) / self.scale
        gradient = residual / self.variance[rows.arm]
        return -0.5 * residual * gradient, gradient[None]

    def information(self, rows: Rows, parameters: Array) -> Array:
        return self.variance[None, rows.arm] ** -0.5

    def dispersed(self, rows: Rows, parameters: Array, dof: float) -> "Gaussian":
        """Each arm's variance leans on the pooled one, as if by twenty more rows."""
        squares = rows.weight * ((rows.outcome.value - self.mean(parameters)) / self.scale) ** 2
        squares = squares / max(1 - dof / len(rows), 0.1)
        pooled, n_arms = max(squares.sum() / rows.weight.sum(), 1e-4), len(self.variance)
        total, weight = (np.bincount(rows.arm, each, n_arms) for each in (squares, rows.weight))
        variance = (total + 20 * pooled) / (weight + 20)
        variance = np.maximum(variance, 0.1 * pooled)
        alike = np.abs(np.log(variance / self.variance)).max() < 0.15
        return self if alike else replace(self, variance=variance)
