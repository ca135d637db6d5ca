"""Maximise a penalised likelihood, and choose its penalties.

Steps are Fisher scoring: the curvature comes from a sample, and BFGS corrects it from exact
gradients, so a large table is read only a few times (Nocedal and Wright, 2006).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, cholesky, lapack

from latelift.learners.additive.prior import STRIDE, Prior
from latelift.learners.additive.problem import Problem
from latelift.learners.likelihoods import Likelihood
from latelift.types import Array

TOLERANCE = 2e-3  # the gain in log likelihood that may be left untaken
STEPS_PER_CURVATURE = 10  # before the curvature is summed again
MOST_STEPS = 200  # of a fit, unless the learner says otherwise
MOST_REFIT_STEPS = 25  # on the curvature of other rows
TUNING_ROUNDS = 8  # the most alternations between coefficients and prior
STEPS_PER_TUNING = 2  # of the prior, in each round
SETTLED = 0.002  # per coefficient: a gain that is far below the sampling error
STEP_LENGTHS = 0.4 ** np.arange(16)  # tried in turn, as shares of the full step
SUFFICIENT = 1e-3  # Armijo's constant: the share of its promise that a step must keep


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
        """The penalised curvature's inverse, times a vector."""
        halfway = blas.dtrsv(self.factor, vector, trans=1)
        return blas.dtrsv(self.factor, halfway)

    @cached_property
    def root_covariance(self) -> Array:
        """R in single precision, where R @ R.T is the coefficients' covariance."""
        inverse, _ = lapack.strtri(self.factor.astype(np.float32), overwrite_c=True)
        return inverse

    @cached_property
    def variance(self) -> Array:
        """Of each coefficient. Where the prior is narrow it is nearly all the diagonal's term, and
        what the rows add lies in its last digits. So that term is in double precision."""
        beside = np.triu(self.root_covariance, 1)
        return np.diag(self.factor) ** -2.0 + np.einsum("ij,ij->i", beside, beside)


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
        value, gradient = problem.evaluate(coefficients)
        return Solution(coefficients, posterior, value, gradient)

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
        """The penalised log likelihood."""
        penalty = 0.5 * float(self.coefficients**2 @ (1 / self.prior.variances))
        return self.value - penalty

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
        narrowing = np.diag(self.posterior.factor) * np.sqrt(self.prior.variances)
        occam_penalty = float(np.log(narrowing).sum())
        return self.objective - occam_penalty + self.prior.excess


def tune(problem: Problem, start: Array, prior: Prior) -> Solution:
    """Alternate between the coefficients and their prior until neither moves the other."""
    solution = Solution.at(problem, start, prior)
    solution = climb(problem, solution, tolerance=0.5, most_steps=6)
    for _ in range(TUNING_ROUNDS):
        solution = with_better_prior(refreshed(problem, solution))
        settled = solution.promise < max(0.25, SETTLED * problem.design.size)
        solution = climb(problem, solution, tolerance=0.1, most_steps=6)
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
        steps = solution.steps
        solution = climb(problem, refreshed(problem, solution), tolerance, STEPS_PER_CURVATURE)
        if solution.steps == steps:  # stuck: another round would repeat this one exactly
            break
    return solution


def refit(problem: Problem, solution: Solution, size: float) -> Solution:
    """The same model on the problem's rows, starting from its solution on `size` other rows."""
    value, gradient = problem.evaluate(solution.coefficients)
    start = Solution(solution.coefficients, solution.posterior, value, gradient)
    share = problem.task.size / size
    tolerance = 5 * _tolerance(problem)
    near = climb(problem, start, tolerance, MOST_REFIT_STEPS, share)
    if not near.converged:
        return converge(problem, refreshed(problem, near), tolerance)
    return replace(near, posterior=Posterior(solution.posterior.curvature * share, near.prior))


class _Secant(NamedTuple):
    """A step that was taken, and how far the penalised gradient fell along it."""

    step: Array
    change: Array


def climb(
    problem: Problem, solution: Solution, tolerance: float, most_steps: int, share: float = 1.0
) -> Solution:
    """Limited-memory BFGS, starting from a `share` of the solution's curvature."""

    def solve(vector: Array) -> Array:
        return solution.posterior.solve(vector) / share

    here = solution
    memory: list[_Secant] = []
    for _ in range(most_steps):
        direction = _direction(solve, here.penalised_gradient, memory)
        slope = float(direction @ here.penalised_gradient)
        if slope < 2 * tolerance:
            return replace(here, converged=True)
        found = _line_search(problem, here, direction, slope)
        if found is None:
            break
        there, length = found
        step = length * direction
        change = here.penalised_gradient - there.penalised_gradient
        if step @ change > 1e-3 * length**2 * slope:  # else the curvature would not stay positive
            memory.append(_Secant(step, change))
        here = there
    return replace(here, converged=False)


def _line_search(
    problem: Problem, here: Solution, direction: Array, slope: float
) -> tuple[Solution, float] | None:
    """The solution after the longest step that gains enough, and that step's length."""
    for length in STEP_LENGTHS:
        coefficients = here.coefficients + length * direction
        value, gradient = problem.evaluate(coefficients)
        there = Solution(coefficients, here.posterior, value, gradient, steps=here.steps + 1)
        if there.objective >= here.objective + SUFFICIENT * length * slope:
            return there, length
    return None


def _direction(solve: Callable[[Array], Array], gradient: Array, memory: list[_Secant]) -> Array:
    """BFGS's two-loop recursion: the corrected inverse curvature, times the gradient."""
    if not memory:
        return solve(gradient)
    step, change = memory[-1]
    curvature = step @ change
    along = (step @ gradient) / curvature
    inner = _direction(solve, gradient - along * change, memory[:-1])
    return inner + (along - (change @ inner) / curvature) * step


def refreshed(problem: Problem, solution: Solution) -> Solution:
    """The solution, with the curvature summed again at its coefficients."""
    curvature = problem.curvature(solution.coefficients)
    prior = solution.prior
    if problem.task.likelihood.sandwich:  # else a skewed outcome's noise would pass for curves
        prior = replace(prior, overdispersion=problem.overdispersion(solution.coefficients))
    return replace(solution, posterior=Posterior(curvature, prior))


def with_better_prior(solution: Solution, stride: float = STRIDE) -> Solution:
    """The prior is found on the likelihood's quadratic approximation, without reading rows."""
    for _ in range(STEPS_PER_TUNING):
        mean = solution.coefficients + solution.step
        prior = solution.prior.updated(mean, solution.posterior.variance, stride)
        solution = solution.under(prior)
    return solution


def relearned(solution: Solution, first: Prior, likelihood: Likelihood, n_rows: float) -> Array:
    """The coefficients under a prior and a noise that are learned from the solution's own rows.

    Those are `n_rows` in effect, and learning starts from the `first` prior. A prior or a noise
    that other rows helped to estimate would carry their outcomes into every penalty.
    """
    # The curvature is other rows'. Where few of them inform a coefficient it can be far too low,
    # but a likelihood that levels off, as a logit's does, has about as much curvature as slope.
    curvature = solution.posterior.curvature + np.diag(np.abs(solution.gradient))
    solution = replace(solution, posterior=Posterior(curvature, solution.prior))
    dispersion = likelihood.dispersion(solution.value, n_rows - solution.dof)
    if dispersion != 1:
        posterior = Posterior(curvature / dispersion, solution.prior)
        value = solution.value / dispersion
        solution = Solution(solution.coefficients, posterior, value, solution.gradient / dispersion)
    return solution.coefficients + with_better_prior(solution.under(first), stride=1.0).step


def extend(problem: Problem, solution: Solution, most_steps: int = MOST_STEPS) -> Solution:
    """From a solution of the `cheaper` problem to that of the problem itself."""
    if not problem.task.complete:
        rough = replace(problem, rough=problem.costly)
        solution = Solution.at(rough, solution.coefficients, solution.prior)
        for _ in range(2):
            solution = climb(rough, with_better_prior(solution), tolerance=1.0, most_steps=2)
    if problem.costly or not problem.task.complete:
        solution = with_better_prior(refreshed(problem, solution))
    return converge(problem, solution, _tolerance(problem), most_steps)


def _tolerance(problem: Problem) -> float:
    """Where each step reads a large table, stop once the rest is far below the sampling error."""
    return TOLERANCE if problem.task.complete else 0.05
