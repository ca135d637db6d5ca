"""How far an additive fit's coefficients may be from the truth, for intervals on each person.

The posterior alone is too sure: it takes the learned prior as known, and the model as complete.
So room is left for one more term, of the size that the same rows would just fail to show.
"""

import numpy as np

from latelift.learners.additive.design import Design
from latelift.learners.additive.problem import Problem
from latelift.learners.additive.solver import Solution
from latelift.types import Array

# A term can go unnoticed while its square is this many times the intercepts' variance.
UNSEEN = 8.0


def root_covariance(problem: Problem, solution: Solution) -> Array:
    """R in single precision, where R @ R.T is the covariance."""
    root = solution.posterior.root_covariance
    if problem.task.clustered or problem.task.likelihood.sandwich:
        root = _sandwiched(root, problem, solution)
    if problem.design.has_features:
        root = np.hstack([root, _unseen_term(root, problem.design)])
    return root.astype(np.float32)


def _sandwiched(root: Array, problem: Problem, solution: Solution) -> Array:
    """The root, widened in each direction where gradients vary more than the curvature implies."""
    excess = problem.gradient_variance(solution.coefficients) - solution.posterior.curvature
    eigenvalues, directions = np.linalg.eigh(root.T @ excess @ root)
    return root @ directions * np.sqrt(1 + np.maximum(eigenvalues, 0))


def _unseen_term(root: Array, design: Design) -> Array:
    """(size, n_intercepts): further columns, which add `UNSEEN` times the intercepts' variance."""
    intercepts = design.layout.column == 0
    square_root = np.linalg.qr(root[intercepts].T).R.T  # (n_intercepts, n_intercepts)
    unseen = np.zeros((design.size, np.count_nonzero(intercepts)), np.float32)
    unseen[intercepts] = np.sqrt(UNSEEN) * square_root
    return unseen
