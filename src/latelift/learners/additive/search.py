"""Add to an additive model what its gradients clearly ask for: jumps, pairs, a moving shape."""

from dataclasses import replace

import numpy as np

from latelift.learners.additive import misfit, solver
from latelift.learners.additive.design import MOST_COEFFICIENTS, Design, Term
from latelift.learners.additive.jumps import jumps
from latelift.learners.additive.pairs import pairs
from latelift.learners.additive.problem import Problem
from latelift.learners.additive.solver import Solution
from latelift.types import Array

# Log Bayes factors. Chance reaches the first about once in a hundred searches.
CLEAR, LIKELY = 2.0, 1.0
ROUNDS, MOST_TERM_COEFFICIENTS = 3, 600
SHAPE_LEVEL = 0.01


def clear_terms(
    problem: Problem, coefficients: Array, room: int = MOST_TERM_COEFFICIENTS
) -> list[Term]:
    """The likely jumps and pairs that fit in `room` coefficients, if any one of them is clear."""
    design, gradients = problem.design, misfit.Misfit.of(problem, coefficients)
    found = sorted([*jumps(gradients), *pairs(gradients)], key=lambda term: -term.evidence)
    if not found or not found[0].evidence >= CLEAR:
        return []
    copies = design.n_wide * (design.basis.shape[1] if design.specific else 1)
    used = np.cumsum([copies * len(term.orders) for term in found])
    return [
        t for t, total in zip(found, used, strict=True) if t.evidence >= LIKELY and total <= room
    ]


def with_terms(problem: Problem, solution: Solution) -> tuple[Problem, Solution]:
    """The problem with its jumps and pairs, and the solution of its `cheaper` form."""
    most = problem.design.size + MOST_TERM_COEFFICIENTS
    for _ in range(ROUNDS):
        terms = clear_terms(problem.cheaper(), solution.coefficients, most - problem.design.size)
        if not terms:
            break
        problem, solution = _widened(problem, solution, problem.design.with_terms(terms))
    return problem, solution


def with_moving_shape(problem: Problem, solution: Solution) -> tuple[Problem, Solution]:
    """The same, with the first of the delay's shapes moved by features, if they clearly move it."""
    design, first = problem.design, slice(problem.design.n_wide, problem.design.n_wide + 1)
    if not design.n_narrow or len(design.orders) == 1:
        return problem, solution
    wider = replace(design, n_wide=design.n_wide + 1, n_narrow=design.n_narrow - 1)
    if wider.size > MOST_COEFFICIENTS or not (
        misfit.p_value(problem, solution.coefficients, first) < SHAPE_LEVEL
    ):
        return problem, solution
    return _widened(problem, solution, wider)


def _widened(problem: Problem, solution: Solution, wider: Design) -> tuple[Problem, Solution]:
    design, problem = problem.design, problem.with_design(wider)
    start, prior = (
        design.carried(solution.coefficients, wider),
        solution.prior.widened(design, wider),
    )
    return problem, solver.tune(problem.cheaper(), start, prior)
