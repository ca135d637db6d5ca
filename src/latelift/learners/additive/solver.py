"""Maximise a penalised likelihood, and choose its penalties.

Steps are Fisher scoring: the curvature comes from a sample, and BFGS corrects it from exact
gradients, so a large table is read only a few times (Nocedal and Wright, 2006).
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import cho_solve, lapack

from latelift.arrays import Array
from latelift.learners.additive.prior import Prior
from latelift.learners.additive.problem import Problem

TOLERANCE = 2e-3  # the gain in log likelihood that may be left untaken
STEPS_PER_CURVATURE = 10
MOST_STEPS = 200
TUNING_ROUNDS = 8


@dataclass(frozen=True, eq=False)
class Solution:
    """Coefficients, with the likelihood's value, gradient and curvature near them."""

    coefficients: Array
    prior: Prior
    curvature: Array
    value: float
    gradient: Array
    steps: int = 0
    converged: bool = False

    @staticmethod
    def at(problem: Problem, coefficients: Array, prior: Prior) -> "Solution":
        return Solution(
            coefficients, prior, problem.curvature(coefficients), *problem.evaluate(coefficients)
        )

    @cached_property
    def factor(self) -> Array:
        """The Cholesky factor of the penalised curvature."""
        penalised = self.curvature.copy()
        diagonal = np.diag_indices_from(penalised)
        # The curvature is summed in single precision, so its rounding must not outweigh the prior.
        penalised[diagonal] = penalised[diagonal] * (1 + 1e-5) + 1 / self.prior.variances
        return np.linalg.cholesky(penalised)

    def solve(self, vector: Array) -> Array:
        return cho_solve((self.factor.T, False), vector, check_finite=False)

    @property
    def root_covariance(self) -> Array:
        """R, where R @ R.T is the coefficients' posterior covariance."""
        return lapack.dtrtri(self.factor.T)[0]

    @property
    def variance(self) -> Array:
        """Each coefficient's posterior variance."""
        return (self.root_covariance**2).sum(axis=1)

    @property
    def pull(self) -> Array:
        """What `solve` turns into the maximum of the quadratic approximation, under any prior."""
        return self.curvature @ self.coefficients + self.gradient

    @property
    def dof(self) -> float:
        """The effective number of coefficients."""
        return float(np.sum(1 - self.variance / self.prior.variances))

    @property
    def objective(self) -> float:
        return self.value - 0.5 * float(self.coefficients**2 @ (1 / self.prior.variances))

    @property
    def penalised_gradient(self) -> Array:
        return self.gradient - self.coefficients / self.prior.variances

    @property
    def evidence(self) -> float:
        """The log marginal likelihood, by Laplace's approximation."""
        occam = np.log(np.diag(self.factor)).sum() + 0.5 * np.log(self.prior.variances).sum()
        return self.objective - float(occam)


def tune(problem: Problem, start: Array, prior: Prior) -> Solution:
    """Alternate between the coefficients and their prior until neither moves the other."""
    solution = climb(problem, Solution.at(problem, start, prior), 0.5, 6)
    for _ in range(TUNING_ROUNDS):
        solution = _retuned(_refreshed(problem, solution))
        settled = solution.penalised_gradient @ solution.solve(solution.penalised_gradient) < 0.5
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
        solution = climb(problem, _refreshed(problem, solution), tolerance, STEPS_PER_CURVATURE)
    return solution


def refit(problem: Problem, solution: Solution, size: float) -> Solution:
    """The same model on the problem's rows, starting from its solution on `size` other rows."""
    value, gradient = problem.evaluate(solution.coefficients)
    curvature = solution.curvature * problem.task.size / size
    start = replace(solution, curvature=curvature, value=value, gradient=gradient, steps=0)
    return converge(problem, start, 5 * _tolerance(problem))


def climb(problem: Problem, solution: Solution, tolerance: float, most_steps: int) -> Solution:
    """Limited-memory BFGS from the solution's curvature, halving any step that does not gain."""
    here, memory = solution, list[tuple[Array, Array]]()
    for _ in range(most_steps):
        direction = _direction(solution, here.penalised_gradient, memory)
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
    solution: Solution, penalised_gradient: Array, memory: list[tuple[Array, Array]]
) -> Array:
    if not memory:
        return solution.solve(penalised_gradient)
    step, change = memory[-1]
    along = (step @ penalised_gradient) / (step @ change)
    inner = _direction(solution, penalised_gradient - along * change, memory[:-1])
    return inner + (along - (change @ inner) / (step @ change)) * step


def _refreshed(problem: Problem, solution: Solution) -> Solution:
    return replace(solution, curvature=problem.curvature(solution.coefficients))


def _retuned(solution: Solution) -> Solution:
    """A better prior, found on the likelihood's quadratic approximation without reading rows."""
    pull = solution.pull
    for _ in range(3):
        prior = solution.prior.updated(solution.solve(pull), solution.variance)
        solution = replace(solution, prior=prior)
    return solution


def relearned(solution: Solution) -> Array:
    """The coefficients under a prior that owes nothing to any rows but the solution's own."""
    solution = replace(solution)  # so that its factor is not kept
    pull = solution.pull
    prior = solution.prior.relearned(solution.solve(pull), solution.variance)
    return replace(solution, prior=prior).solve(pull)


def extend(problem: Problem, solution: Solution, most_steps: int = MOST_STEPS) -> Solution:
    """From a solution tuned on the problem's sample to the solution on all its rows."""
    if not problem.task.complete:
        solution = Solution.at(problem, solution.coefficients, solution.prior)
        for _ in range(2):
            solution = climb(problem, _retuned(solution), 1.0, 2)
        solution = _retuned(_refreshed(problem, solution))
    return converge(problem, solution, _tolerance(problem), most_steps)


def _tolerance(problem: Problem) -> float:
    """Where each step reads a large table, stop once the rest is far below the sampling error."""
    return TOLERANCE if problem.task.complete else 0.05
