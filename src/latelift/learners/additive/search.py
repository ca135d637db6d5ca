"""Add to an additive model what its gradients clearly ask for: jumps, pairs, a moving shape."""

from dataclasses import replace

from latelift.learners.additive import misfit, solver
from latelift.learners.additive.design import MOST_COEFFICIENTS, Design, Term
from latelift.learners.additive.jumps import jumps
from latelift.learners.additive.pairs import pairs
from latelift.learners.additive.problem import Problem
from latelift.learners.additive.solver import Solution
from latelift.types import Array

CLEAR = 2.0  # a log Bayes factor that chance reaches about once in a hundred searches
LIKELY = 1.0  # the log Bayes factor that admits a term, once another is clear
ROUNDS = 3  # of searching and refitting
MOST_TERM_COEFFICIENTS = 600  # that all jumps and pairs together may add
SHAPE_LEVEL = 0.01  # of the test that features move the delay's shape


def clear_terms(
    problem: Problem, coefficients: Array, room: int = MOST_TERM_COEFFICIENTS
) -> list[Term]:
    """The likely jumps and pairs that fit in `room` coefficients, if any one of them is clear."""
    gradients = misfit.Misfit.of(problem, coefficients)
    found = sorted([*jumps(gradients), *pairs(gradients)], key=lambda term: -term.evidence)
    if not found or not found[0].evidence >= CLEAR:
        return []
    design = problem.design
    per_column = design.n_wide * (design.basis.shape[1] if design.specific else 1)
    chosen = []
    for term in found:
        room -= per_column * len(term.orders)
        if term.evidence >= LIKELY and room >= 0:
            chosen.append(term)
    return chosen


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
    design = problem.design
    if not design.n_narrow or not design.has_features:
        return problem, solution
    wider = replace(design, n_wide=design.n_wide + 1, n_narrow=design.n_narrow - 1)
    if wider.size > MOST_COEFFICIENTS:
        return problem, solution
    first_shape = slice(design.n_wide, design.n_wide + 1)
    if misfit.p_value(problem, solution.coefficients, first_shape) < SHAPE_LEVEL:
        return _widened(problem, solution, wider)
    return problem, solution


def _widened(problem: Problem, solution: Solution, wider: Design) -> tuple[Problem, Solution]:
    start = problem.design.carried(solution.coefficients, wider)
    prior = solution.prior.widened(problem.design, wider)
    widened = problem.with_design(wider)
    return widened, solver.tune(widened.cheaper(), start, prior)
