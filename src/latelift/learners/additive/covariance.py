"""How far an additive fit's coefficients may be from the truth, for intervals on each person.

The posterior alone is too sure: it takes the learned prior as known, and the model as complete.
So room is left for one more term, of the size that the same rows would just fail to show.
"""

import numpy as np

from latelift.learners.additive.problem import Problem
from latelift.learners.additive.solver import Solution
from latelift.types import Array

# A term can go unnoticed while its square is this many times the intercepts' variance.
UNSEEN = 8.0


def root_covariance(problem: Problem, solution: Solution) -> Array:
    """R in single precision, where R @ R.T is the covariance."""
    posterior, design, task = solution.posterior, problem.design, problem.task
    root = posterior.root_covariance
    if task.clustered or task.likelihood.sandwich:  # wherever gradients vary more than implied
        excess = problem.gradient_variance(solution.coefficients) - posterior.curvature
        values, directions = np.linalg.eigh(root.T @ excess @ root)
        root = root @ directions * np.sqrt(1 + np.maximum(values, 0))
    if len(design.orders) > 1:
        intercepts = design.layout[1] == 0
        unseen = np.zeros((design.size, np.count_nonzero(intercepts)), np.float32)
        unseen[intercepts] = np.sqrt(UNSEEN) * np.linalg.qr(root[intercepts].T).R.T
        root = np.hstack([root, unseen])
    return root.astype(np.float32)
