"""Models of assignment and of follow-up, kept only where features predict them."""

from dataclasses import replace

import numpy as np

from latelift.learners.additive import AdditiveFit, misfit, search, solver
from latelift.learners.additive.design import Design
from latelift.learners.additive.prior import Prior, Scales
from latelift.learners.additive.problem import Problem
from latelift.learners.additive.solver import Solution
from latelift.learners.boosted import grown
from latelift.learners.cross_fitting import TRIAL_FOLD, cross_fitted
from latelift.learners.folds import CrossFit
from latelift.learners.protocol import Fit
from latelift.learners.task import Task
from latelift.learners.trees import Growth

INTERCEPT_SIZE = 4.0  # the prior's scale for intercepts
UNIT = 0.5  # features move assignment and follow-up less than they move an outcome
LEAST_EVIDENCE = 1.5  # in log marginal likelihood; a needless model costs little here
GROWTH = Growth(learning_rate=0.15, n_leaves=8, rounds=150, leaf_rows=50)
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


def cross_fitted_on_features(task: Task, design: Design, trees: bool) -> CrossFit[Fit] | None:
    """An additive model, and with `trees` boosting on the sample; None if features add little."""
    # Smooth pairs suit the outcome model. Trees alone here catch the sharp edges that it blurs.
    tuned = tuned_if_predictive(Problem.of(design, task), LEAST_EVIDENCE, pairs=not trees)
    folds = task.folds
    additive = cross_fitted(on_every_row(*tuned), task.without, folds) if tuned else None
    if not trees:
        return additive
    sampled = task.sampled()
    flat = AdditiveFit(design, np.zeros(design.size))

    def rest(fold: int) -> Task:
        return replace(sampled.without(fold), paired=additive.models[fold] if additive else flat)

    trial = grown(rest(TRIAL_FOLD), GROWTH, sampled.only(TRIAL_FOLD))
    if not trial.forests:
        return additive
    return cross_fitted(trial, rest, folds, trial=True)


def on_every_row(problem: Problem, tuned: Solution) -> AdditiveFit:
    whole = solver.extend(problem, tuned)
    return AdditiveFit(problem.design, whole.coefficients, solution=whole, size=problem.task.size)


def _without_features(problem: Problem) -> Solution:
    flat = problem.without_features()
    start = Solution.at(flat, np.zeros(flat.design.size), _prior(flat.design))
    return solver.converge(flat, start)


def _prior(design: Design) -> Prior:
    intercept_sizes = np.full((design.n_wide, 2), INTERCEPT_SIZE)
    units = np.full(design.n_wide, UNIT)
    return Prior.start(design, Scales(intercept_sizes, units, design.n_wide, alike=True))
