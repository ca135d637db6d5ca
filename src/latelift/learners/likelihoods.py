"""What learners maximise: the cure model for late responses, and two regressions."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np
from scipy.special import expit, logit

from latelift.cohort.clock import INSTANT, Clock, Observed
from latelift.cohort.rows import Rows
from latelift.response.families import Family, softplus
from latelift.response.heap import Heaped
from latelift.response.likelihood import Prepared
from latelift.response.mixture import Mixture
from latelift.types import Array

LEAST_RATE = 1e-5  # keeps a first guess at a logit finite
USUAL_SPREAD = 1.28  # of log delays: an exponential's, whose location is a log hazard
UNITS = (0.1, 3.0)  # the least and the most that other spreads make of the location's unit
PRIOR_ROWS = 20  # how many rows the pooled variance counts for in each arm's own
SAME_VARIANCE = 0.15  # in logs: a smaller change is not worth another fit

Gradient = Callable[[Array], tuple[Array, Array]]
"""From parameters to each row's log likelihood, and its derivatives in their shape."""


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

    def on(self, rows: Rows) -> Gradient:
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

    def units(self, rows: Rows) -> Array:
        """For the same parameters, a change that is about as large as 1 is for a logit."""
        return np.ones(len(self.start(rows)))

    def dispersed(self, rows: Rows, parameters: Array, dof: float) -> "Likelihood":
        """This likelihood with its noise estimated from a fit, or itself if that changes little."""
        return self

    def dispersion(self, log_likelihood: float, residual_dof: float) -> float:
        """How many times the assumed variance a fit's rows show; 1 if there is none to estimate."""
        return 1.0


@dataclass(frozen=True)
class Cure(Likelihood):
    """The mixture cure model (Farewell, 1982): the logit of responding, then the delay's theta.

    When a response came within the `opening`, in scaled time, does not matter to it.
    """

    family: Family
    clock: Clock
    opening: float = 0.0

    @property
    def n_shapes(self) -> int:
        return self.family.unshifted.n_shapes

    @property
    def heaped(self) -> bool:
        """Whether there is a share of responses at zero, which features move too."""
        return isinstance(self.family, Heaped)

    @property
    def reserve(self) -> bool:
        return isinstance(self.family.unshifted, Mixture)

    def gradient(self, rows: Rows, parameters: Array) -> tuple[Array, Array]:
        return self.on(rows)(parameters)

    def on(self, rows: Rows) -> Gradient:
        return Prepared.of(self.family, self.observed(rows))

    def observed(self, rows: Rows) -> Observed:
        seen = rows.outcome.observed(self.clock)
        return seen.lumped(self.opening) if self.opening else seen

    def hessian(self, rows: Rows, parameters: Array, gradient: Array) -> Array:
        """The logit's is EM's. The delay's blend a typical response's with the row's own."""
        rate = expit(parameters[0])
        first_shape = 2 + self.heaped
        precision = np.exp(-2 * parameters[-1]) if self.n_shapes == 1 else 1.0  # of the log delay
        typical = 0.7 * rows.event + 0.1 * rate  # a silent row says little of the delay
        by_logit = rate * (1 - rate)
        by_location = 0.5 * (precision * typical + gradient[1] ** 2)
        at_once = expit(parameters[2:first_shape])  # empty if there is no heap
        by_heap = 0.5 * (at_once * (1 - at_once) * typical + gradient[2:first_shape] ** 2)
        by_first_shape = 0.5 * (typical + gradient[first_shape:][:1] ** 2)  # likewise
        return np.vstack([by_logit, by_location, by_heap, by_first_shape])

    def units(self, rows: Rows) -> Array:
        """Where log delays spread little, features move their location little."""
        lower, upper, event, _ = self.observed(rows)
        later = event & (lower > INSTANT) if self.heaped else event
        log_delays = np.log((lower + upper)[later] / 2)
        spread = np.clip(log_delays.std() / USUAL_SPREAD, *UNITS) if later.sum() > 1 else 1.0
        return np.array([1.0, spread, 1.0])[: 2 + self.heaped]

    def start(self, rows: Rows) -> Array:
        """A rate a fifth above the share seen so far, and a delay of one time scale."""
        seen = np.average(rows.event, weights=rows.weight)
        rate = np.clip(1.2 * seen, LEAST_RATE, 0.9)
        if not self.heaped:
            return np.array([logit(rate), 0.0])
        lower, upper, event, _ = self.observed(rows)
        later = rows.weight * (event & (lower > INSTANT))
        log_delay = np.average(np.log(upper), weights=later)  # the heap may have set the scale
        heap_share = 1 - later.sum() / (rows.weight @ event)
        return np.array([logit(rate), log_delay, logit(np.clip(heap_share, LEAST_RATE, 0.9))])


@dataclass(frozen=True)
class Bernoulli(Likelihood):
    """Logistic regression of an outcome of 0 and 1."""

    def mean(self, parameters: Array) -> Array:
        return expit(parameters[0])

    def gradient(self, rows: Rows, parameters: Array) -> tuple[Array, Array]:
        outcome = rows.outcome.value
        log_odds = parameters[0]
        log_likelihood = outcome * log_odds - softplus(log_odds)
        return log_likelihood, outcome - expit(parameters)

    def information(self, rows: Rows, parameters: Array) -> Array:
        return np.sqrt(expit(parameters) * expit(-parameters))

    def start(self, rows: Rows) -> Array:
        rate = np.average(rows.outcome.value, weights=rows.weight)
        return logit(np.clip([rate], LEAST_RATE, 1 - LEAST_RATE))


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
        residual = self._residual(rows, parameters)
        gradient = residual / self.variance[rows.arm]
        return -0.5 * residual * gradient, gradient[None]

    def information(self, rows: Rows, parameters: Array) -> Array:
        return self.variance[None, rows.arm] ** -0.5

    def dispersed(self, rows: Rows, parameters: Array, dof: float) -> "Gaussian":
        """Each arm's variance leans on the pooled one, as if by `PRIOR_ROWS` more rows."""
        residual_share = max(1 - dof / len(rows), 0.1)  # of the degrees of freedom
        squares = rows.weight * self._residual(rows, parameters) ** 2 / residual_share
        pooled = max(squares.sum() / rows.weight.sum(), 1e-4)

        n_arms = len(self.variance)
        arm_squares = np.bincount(rows.arm, squares, n_arms)
        arm_weight = np.bincount(rows.arm, rows.weight, n_arms)
        variance = (arm_squares + PRIOR_ROWS * pooled) / (arm_weight + PRIOR_ROWS)
        variance = np.maximum(variance, 0.1 * pooled)
        if np.abs(np.log(variance / self.variance)).max() < SAME_VARIANCE:
            return self
        return Gaussian(self.centre, self.scale, variance)

    def dispersion(self, log_likelihood: float, residual_dof: float) -> float:
        """Pearson's estimate. It leans on the assumed variance, as if by `PRIOR_ROWS` more rows."""
        chi_square = -2 * log_likelihood
        return (chi_square + PRIOR_ROWS) / (max(residual_dof, 0.0) + PRIOR_ROWS)

    def _residual(self, rows: Rows, parameters: Array) -> Array:
        return (rows.outcome.value - self.mean(parameters)) / self.scale
