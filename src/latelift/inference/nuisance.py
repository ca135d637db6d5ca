"""Additive models of assignment and of follow-up, kept only where features predict them."""

import numpy as np

from latelift.learners.additive import AdditiveFit, misfit, search, solver
from latelift.learners.additive.design import Design
from latelift.learners.additive.prior import Prior
from latelift.learners.additive.problem import Problem
from latelift.learners.additive.solver import Solution

INTERCEPT_SIZE = 4.0  # the prior's scale for intercepts
WORTH_FITTING = 0.1  # a p-value; features that miss it would seldom show the evidence asked for


def tuned_if_predictive(
    problem: Problem, least_evidence: float, pairs: bool = True
) -> tuple[Problem, Solution] | None:
    """The problem with any `pairs`, and its `cheaper` solution; None if features add little.

    `least_evidence` is what they must add to the log marginal likelihood.
    """
    if len(problem.design.orders) == 1:
        return None
    sampled = problem.cheaper()
    null = _without_features(problem)
    start = np.zeros(problem.design.size)
    intercepts = problem.design.layout[1] == 0
    start[intercepts] = null.coefficients

    doubtful = misfit.p_value(sampled, start, slice(None)) > WORTH_FITTING
    if doubtful and not (pairs and search.clear_terms(sampled, start)):
        return None
    tuned = solver.tune(sampled, start, _prior(problem.design))
    if pairs:
        problem, tuned = search.with_terms(problem, tuned)
    if tuned.evidence > null.evidence + least_evidence:
        return problem, tuned
    return None


def on_every_row(problem: Problem, tuned: Solution) -> AdditiveFit:
    whole = solver.extend(problem, tuned)
    return AdditiveFit(problem.design, whole.coefficients, solution=whole, size=problem.task.size)


def _without_features(problem: Problem) -> Solution:
    flat = problem.without_features()
    start = Solution.at(flat, np.zeros(flat.design.size), _prior(flat.design))
    return solver.converge(flat, start)


def _prior(design: Design) -> Prior:
    intercept_sizes = np.full((design.n_wide, 2), INTERCEPT_SIZE)
    return Prior.start(design, intercept_sizes, scale=0.4, alike=True)
