"""How far an additive fit's coefficients may be from the truth, for intervals on each person.

That is their posterior, with the doubt about which curves are there. It still takes the model as
complete, so room is left for a jump or a pair that the search would just miss, and for the error
in the shape of each one that it found.
"""

import numpy as np

from latelift.learners.additive.design import Design
from latelift.learners.additive.problem import Problem
from latelift.learners.additive.solver import Solution
from latelift.types import Array

UNSEEN = 2.0  # the expected square of what the search misses, in intercepts' variances


def root_covariance(problem: Problem, solution: Solution) -> Array:
    """R in single precision, where R @ R.T is the covariance."""
    root = solution.posterior.root_covariance
    widening = np.eye(len(root)) + _from_doubt(solution)
    if problem.task.clustered or problem.task.likelihood.sandwich:
        widening += _from_sandwich(problem, solution)
    root = root @ np.linalg.cholesky(widening)
    if problem.design.has_features:
        root = np.hstack([root, _unseen_term(root, problem.design)])
    return root.astype(np.float32)


def _from_doubt(solution: Solution) -> Array:
    """What the prior's `doubt` adds, in the posterior's standard coordinates.

    Where a coefficient moves, the others follow by their posterior regression on it.
    """
    posterior = solution.posterior
    moves = np.sqrt(solution.prior.doubt) / posterior.variance
    directions = posterior.root_covariance * moves[:, None]
    return directions.T @ directions


def _from_sandwich(problem: Problem, solution: Solution) -> Array:
    """Likewise, for each direction in which gradients vary more than the curvature implies."""
    root = solution.posterior.root_covariance
    excess = problem.gradient_variance(solution.coefficients) - solution.posterior.curvature
    eigenvalues, directions = np.linalg.eigh(root.T @ excess @ root)
    return directions * np.maximum(eigenvalues, 0) @ directions.T


def _unseen_term(root: Array, design: Design) -> Array:
    """(size, n_intercepts): further columns, which add a multiple of the intercepts' variance."""
    intercepts = design.layout.column == 0
    square_root = np.linalg.qr(root[intercepts].T).R.T  # (n_intercepts, n_intercepts)
    unseen = np.zeros((design.size, np.count_nonzero(intercepts)), np.float32)
    unseen[intercepts] = np.sqrt(UNSEEN * (1 + len(design.pairs))) * square_root
    return unseen
