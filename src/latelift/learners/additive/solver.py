"""Maximise a penalised likelihood, and choose its penalties.

Steps are Fisher scoring: the curvature comes from a sample, and BFGS corrects it from exact
gradients, so a large table is read only a few times (Nocedal and Wright, 2006).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import blas, cholesky, lapack

from latelift.learners.additive.prior import Prior
from latelift.learners.additive.problem import Problem
from latelift.types import Array

TOLERANCE = 2e-3  # the gain in log likelihood that may be left untaken
STEPS_PER_CURVATURE = 10
MOST_STEPS, MOST_REFIT_STEPS = 200, 25
TUNING_ROUNDS, STEPS_PER_TUNING = 8, 4
SETTLED = 0.002  # per coefficient: a gain that is far below the sampling error


@dataclass(frozen=True, eq=False)
class Posterior:
    """The normal approximation that a curvature and a prior give. Its algebra is done once."""

    curvature: Array
    prior: Prior

    @cached_property
    def factor(self) -> Array:
        """The upper Cholesky factor of the penalised curvature."""
        penalised = self.curvature.copy().T
        diagonal = np.diag_indices_from(penalised)
        # The curvature is summed in single precision, so its rounding must not outweigh the prior.
        penalised[diagonal] = penalised[diagonal] * (1 + 1e-5) + 1 / self.prior.variances
        return cholesky(penalised, overwrite_a=True, check_finite=False)

    def solve(self, vector: Array) -> Array:
        return blas.dtrsv(self.factor, blas.dtrsv(self.factor, vector, trans=1))

    @cached_property
    def root_covariance(self) -> Array:
        """R in single precision, where R @ R.T is the coefficients' covariance."""
        return lapack.strtri(self.factor.astype(np.float32), overwrite_c=True)[0]

    @cached_property
    def variance(self) -> Array:
        """Of each coefficient."""
        return np.einsum("ij,ij->i", self.root_covariance, self.root_covariance).astype(float)


@dataclass(frozen=True, eq=False)
class Solution:
    """Coefficients, with the likelihood's value, gradient and curvature near them."""

    coefficients: Array
    posterior: Posterior
    value: float
    gradient: Array
    steps: int = 0
    converged: bool = False

    @staticmethod
    def at(problem: Problem, coefficients: Array, prior: Prior) -> "Solution":
        posterior = Posterior(problem.curvature(coefficients), prior)
        return Solution(coefficients, posterior, *problem.evaluate(coefficients))

    @property
    def prior(self) -> Prior:
        return self.posterior.prior

    def under(self, prior: Prior) -> "Solution":
        return replace(self, posterior=Posterior(self.posterior.curvature, prior))

    @property
    def dof(self) -> float:
        """The effective number of coefficients."""
        return float(np.sum(1 - self.posterior.variance / self.prior.variances))

    @property
    def objective(self) -> float:
        return self.value - 0.5 * float(self.coefficients**2 @ (1 / self.prior.variances))

    @property
    def penalised_gradient(self) -> Array:
        return self.gradient - self.coefficients / self.prior.variances

    @property
    def step(self) -> Array:
        """To the maximum of the quadratic approximation."""
        return self.posterior.solve(self.penalised_gradient)

    @property
    def promise(self) -> float:
        """The gain that `step` should bring."""
        return 0.5 * float(self.penalised_gradient @ self.step)

    @property
    def evidence(self) -> float:
        """The log marginal likelihood, by Laplace's approximation."""
        factor, variances = self.posterior.factor, self.prior.variances
        return self.objective - float(np.log(np.diag(factor) * np.sqrt(variances)).sum())


def tune(problem: Problem, start: Array, prior: Prior) -> Solution:
    """Alternate between the coefficients and their prior until neither moves the other."""
    solution = climb(problem, Solution.at(problem, start, prior), 0.5, 6)
    for _ in range(TUNING_ROUNDS):
        solution = _retuned(refreshed(problem, solution))
        settled = solution.promise < max(0.25, SETTLED * problem.design.size)
        solution = climb(problem, solution, 0.1, 6)
        if settled:
            break
    return solution


def converge(
    problem: Problem, solution: Solution, tolerance: float = TOLERANCE, most_steps: int = MOST_STEPS
) -> Solution:
    """The maximum under the solution's own prior. `converged` says whether it was reached."""
    solution = climb(problem, solution, tolerance, min(STEPS_PER_CURVATURE, most_steps))
    for _ in range(most_steps // STEPS_PER_CURVATURE - 1):
        if solution.converged:
            break
        solution = climb(problem, refreshed(problem, solution), tolerance, STEPS_PER_CURVATURE)
    return solution


def refit(problem: Problem, solution: Solution, size: float) -> Solution:
    """The same model on the problem's rows, starting from its solution on `size` other rows."""
    value, gradient = problem.evaluate(solution.coefficients)
    start = replace(solution, value=value, gradient=gradient, steps=0)
    share, tolerance = problem.task.size / size, 5 * _tolerance(problem)
    near = climb(problem, start, tolerance, MOST_REFIT_STEPS, share)
    scaled = replace(near, posterior=Posterior(solution.posterior.curvature * share, near.prior))
    return scaled if near.converged else converge(problem, refreshed(problem, near), tolerance)


def climb(
    problem: Problem, solution: Solution, tolerance: float, most_steps: int, share: float = 1.0
) -> Solution:
    """Limited-memory BFGS from a `share` of the solution's curvature, shortening any step that does
    not gain."""
    here, memory = solution, list[tuple[Array, Array]]()

    def solve(vector: Array) -> Array:
        return solution.posterior.solve(vector) / share

    for _ in range(most_steps):
        direction = _direction(solve, here.penalised_gradient, memory)
        promised = float(direction @ here.penalised_gradient)
        if promised < 2 * tolerance:
            return replace(here, converged=True)
        for length in 0.4 ** np.arange(16):
            coefficients = here.coefficients + length * direction
            value, gradient = problem.evaluate(coefficients)
            there = replace(here, coefficients=coefficients, value=value, gradient=gradient)
            if there.objective >= here.objective + 1e-3 * length * promised:
                break
        else:
            break
        step, change = length * direction, here.penalised_gradient - there.penalised_gradient
        if step @ change > 1e-3 * length**2 * promised:
            memory.append((step, change))
        here = replace(there, steps=here.steps + 1)
    return replace(here, converged=False)


def _direction(
    solve: Callable[[Array], Array], penalised_gradient: Array, memory: list[tuple[Array, Array]]
) -> Array:
    if not memory:
        return solve(penalised_gradient)
    step, change = memory[-1]
    along = (step @ penalised_gradient) / (step @ change)
    inner = _direction(solve, penalised_gradient - along * change, memory[:-1])
    return inner + (along - (change @ inner) / (step @ change)) * step


def refreshed(problem: Problem, solution: Solution) -> Solution:
    return replace(
        solution, posterior=Posterior(problem.curvature(solution.coefficients), solution.prior)
    )


def _retuned(solution: Solution) -> Solution:
    """A better prior, found on the likelihood's quadratic approximation without reading rows."""
    mean, variance = solution.coefficients + solution.step, solution.posterior.variance
    return solution.under(solution.prior.advanced(mean, variance, solution.prior, STEPS_PER_TUNING))


def relearned(solution: Solution) -> Array:
    """The coefficients under a prior that owes nothing to any rows but the solution's own."""
    solution = solution.under(solution.prior)  # so that its factor is not kept
    mean, variance = solution.coefficients + solution.step, solution.posterior.variance
    return solution.coefficients + solution.under(solution.prior.relearned(mean, variance)).step


def extend(problem: Problem, solution: Solution, most_steps: int = MOST_STEPS) -> Solution:
    """From a solution of the `cheaper` problem to that of the problem itself."""
    if not problem.task.complete:
        rough = replace(problem, rough=problem.costly)
        solution = Solution.at(rough, solution.coefficients, solution.prior)
        for _ in range(2):
            solution = climb(rough, _retuned(solution), 1.0, 2)
    if problem.costly or not problem.task.complete:
        solution = _retuned(refreshed(problem, solution))
    return converge(problem, solution, _tolerance(problem), most_steps)


def _tolerance(problem: Problem) -> float:
    """Where each step reads a large table, stop once the rest is far below the sampling error."""
    return TOLERANCE if problem.task.complete else 0.05
