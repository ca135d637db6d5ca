"""The choice between delay families, by the evidence for the additive model under each."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from latelift.learners.additive import search, solver
from latelift.learners.additive.design import Design
from latelift.learners.additive.prior import Prior
from latelift.learners.additive.problem import Problem
from latelift.learners.additive.solver import Solution
from latelift.learners.likelihoods import Likelihood
from latelift.parallel.parts import in_threads
from latelift.types import Array

# The sizes expected of intercepts, common and by arm: the logit's, the location's and a shape's.
INTERCEPTS = np.array([[3.0, 2.0], [2.0, 1.5], [1.5, 0.4]])
OUT_OF_REACH = 15.0  # in evidence, past three times what further steps promise
CLEAR_LEAD = 20.0  # asked of a reserve, whose slower part can pass for those who never respond
AS_MUCH = 5.0  # in evidence: a shortfall that chance gives where features do little


class Entry(NamedTuple):
    """The problem under one family, and the solution of its `cheaper` form."""

    problem: Problem
    solution: Solution


def first_prior(design: Design) -> Prior:
    counts = [1, design.n_wide - 1, design.n_narrow]
    return Prior.start(design, np.repeat(INTERCEPTS, counts, axis=0))


def afresh(problem: Problem) -> Solution:
    """The `cheaper` problem tuned from the first guesses, in which features do nothing."""
    design = problem.design
    guess = problem.task.likelihood.start(problem.task.sample)
    output, column, term = design.layout
    common_intercept = (output < len(guess)) & (column == 0) & (term == 0)
    start = np.zeros(design.size)
    start[common_intercept] = guess
    return solver.tune(problem.cheaper(), start, first_prior(design))


def best_family(first: Problem, tuned: Solution, others: Sequence[Likelihood]) -> Entry:
    """The others start from the solution that is `tuned` for the first.

    One that is held in `reserve` is slow to fit, and is tried only if a flexible family wins.
    """
    rivals = [first.under(likelihood) for likelihood in others if not likelihood.reserve]
    raced = in_threads(lambda rival: _raced(rival, tuned), rivals)
    best = max([Entry(first, tuned), *raced], key=_evidence)

    n_shapes = best.problem.design.n_narrow
    if n_shapes < first.design.n_narrow and not first.costly:
        # With few rows, a needless shape can lead the penalties astray, and they stay there.
        restarted = Entry(best.problem, afresh(best.problem))
        best = max(best, restarted, key=_evidence)
    if n_shapes <= 1:
        return best

    reserves = [first.under(likelihood) for likelihood in others if likelihood.reserve]
    for problem in reserves:
        start, prior = _start_from(tuned, problem.design)
        reserve = Entry(problem, solver.tune(problem.cheaper(), start, prior))
        if _displaces(reserve, best):
            return reserve
    return best


def _evidence(entry: Entry) -> float:
    return entry.solution.evidence


def _start_from(tuned: Solution, design: Design) -> tuple[Array, Prior]:
    """Another family's curves and penalties, with this family's shapes at zero."""
    n_shared = np.count_nonzero(design.layout.output < design.n_wide)
    start = np.zeros(design.size)
    start[:n_shared] = tuned.coefficients[:n_shared]
    return start, replace(tuned.prior, fixed=first_prior(design).fixed)


def _raced(problem: Problem, leader: Solution) -> Entry:
    """Climb from the leader's solution, and give up early if its evidence is out of reach."""
    cheaper = problem.cheaper()
    start, prior = _start_from(leader, problem.design)
    solution = Solution.at(cheaper, start, prior)
    for steps in (2, 4):
        solution = solver.climb(cheaper, solution, tolerance=0.5, most_steps=steps)
        if solution.evidence + 3 * solution.promise < leader.evidence - OUT_OF_REACH:
            return Entry(problem, solution)
    solution = solver.refreshed(cheaper, solution)
    return Entry(problem, solver.converge(cheaper, solution, tolerance=0.2, most_steps=20))


def _displaces(reserve: Entry, best: Entry) -> bool:
    """Whether it leads clearly, and features explain as much under it.

    Both have their first shapes moving, as features often decide between two speeds. A reserve can
    lead just by fitting a heap on one day. That pins its location, so features cannot move it.
    """
    own = _evidence_with_moving_shape(reserve)
    other = _evidence_with_moving_shape(best)
    if not own - other > CLEAR_LEAD:
        return False
    own_explained = own - _evidence_without_features(reserve)
    other_explained = other - _evidence_without_features(best)
    return own_explained > other_explained - AS_MUCH


def _evidence_with_moving_shape(entry: Entry) -> float:
    _, solution = search.with_moving_shape(entry.problem, entry.solution)
    return solution.evidence


def _evidence_without_features(entry: Entry) -> float:
    bare = entry.problem.without_features()
    intercepts = entry.solution.coefficients[entry.problem.design.layout.column == 0]
    start = Solution.at(bare, intercepts, first_prior(bare.design))
    solution = solver.converge(bare, start, tolerance=0.05)
    return solver.refreshed(bare, solution).evidence
