"""The choice between delay families, and between bases of the arms, by the evidence for each."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from latelift.learners.additive import search, solver
from latelift.learners.additive.prior import Prior, Scales
from latelift.learners.additive.problem import Problem
from latelift.learners.additive.solver import Solution
from latelift.learners.likelihoods import Likelihood
from latelift.parallel.parts import in_threads
from latelift.types import Array

# The sizes expected of the control's intercept and of an arm's change to it: for the logit or the
# mean, for the other parameters that features move, and for a shape.
INTERCEPTS = np.array([[3.0, 2.0], [2.0, 1.5], [1.5, 1.5]])
LEANING = 1.0  # the log prior odds that effects are simplest as changes to the control
OUT_OF_REACH = 15.0  # in evidence, past three times what further steps promise
CLEAR_LEAD = 20.0  # asked of a reserve, whose slower part can pass for those who never respond
AS_MUCH = 5.0  # in evidence: a shortfall that chance gives where features do little


class Entry(NamedTuple):
    """The problem under one family, and the solution of its `cheaper` form."""

    problem: Problem
    solution: Solution


def first_prior(problem: Problem) -> Prior:
    design = problem.design
    units = problem.task.likelihood.units(problem.task.sample)
    n_placed = len(units)
    n_shapes = design.n_wide + design.n_narrow - n_placed
    intercepts = np.repeat(INTERCEPTS, [1, n_placed - 1, n_shapes], axis=0)
    return Prior.start(design, Scales(intercepts, np.append(units, np.ones(n_shapes)), n_placed))


def afresh(problem: Problem) -> Solution:
    """The `cheaper` problem tuned from the first guesses, in which features do nothing."""
    design = problem.design
    guess = problem.task.likelihood.start(problem.task.sample)
    output, column, term = design.layout
    common_intercept = (output < len(guess)) & (column == 0) & (term == 0)
    start = np.zeros(design.size)
    start[common_intercept] = guess
    return solver.tune(problem.cheaper(), start, first_prior(problem))


def best_basis(first: Problem, tuned: Solution, other: Array) -> Entry:
    """The `other` basis spans the same arms, but has the prior expect other curves to be absent."""
    design = first.design
    if not (design.has_features and design.specific) or np.array_equal(design.basis, other):
        return Entry(first, tuned)
    rival = replace(first, design=replace(design, basis=other))
    by_arm = design.weights(tuned.coefficients) @ design.basis.T
    start = (by_arm @ np.linalg.inv(other).T)[design.layout]
    prior = replace(first_prior(rival), overdispersion=tuned.prior.overdispersion)
    solution = Solution.at(rival.cheaper(), start, prior)
    for _ in range(2):
        solution = solver.with_better_prior(solution)
    if solution.evidence + solution.promise < tuned.evidence + LEANING:
        return Entry(first, tuned)
    retuned = Entry(rival, solver.tune(rival.cheaper(), start, solution.prior))
    return max(Entry(first, tuned), retuned, key=_evidence)


def best_family(first: Problem, tuned: Solution, others: Sequence[Likelihood]) -> Entry:
    """The others start from the solution that is `tuned` for the first.

    One held in `reserve` is slow to fit, and is tried only if a flexible family is far ahead.
    """
    rivals = [first.under(likelihood) for likelihood in others if not likelihood.reserve]
    raced = in_threads(lambda rival: _raced(rival, tuned), rivals)
    entries = [Entry(first, tuned), *raced]
    best = max(entries, key=_evidence)

    n_shapes = best.problem.design.n_narrow
    if n_shapes < first.design.n_narrow and not first.costly:
        # With few rows, a needless shape can lead the penalties astray, and they stay there.
        restarted = Entry(best.problem, afresh(best.problem))
        best = max(best, restarted, key=_evidence)
    simple = [entry for entry in entries if entry.problem.design.n_narrow <= 1]
    if n_shapes <= 1 or _evidence(best) < max(map(_evidence, simple), default=-np.inf) + CLEAR_LEAD:
        return best

    reserves = [first.under(likelihood) for likelihood in others if likelihood.reserve]
    for problem in reserves:
        start, prior = _start_from(tuned, problem, n_outputs=problem.design.n_wide)
        reserve = Entry(problem, solver.tune(problem.cheaper(), start, prior))
        if _displaces(reserve, best):
            return reserve
    return best


def _evidence(entry: Entry) -> float:
    return entry.solution.evidence


def _start_from(tuned: Solution, problem: Problem, n_outputs: int) -> tuple[Array, Prior]:
    """Another family's coefficients and penalties for the first outputs, and zeros for the rest."""
    design = problem.design
    n_shared = np.count_nonzero(design.layout.output < n_outputs)
    start = np.zeros(design.size)
    start[:n_shared] = tuned.coefficients[:n_shared]
    fresh = first_prior(problem)
    variances = np.append(tuned.prior.variances[:n_shared], fresh.variances[n_shared:])
    return start, replace(fresh, variances=variances, excess=tuned.prior.excess)


def _raced(problem: Problem, leader: Solution) -> Entry:
    """Climb from the leader's solution, and give up early if its evidence is out of reach."""
    cheaper = problem.cheaper()
    start, prior = _start_from(leader, problem, n_outputs=problem.design.n_wide + 1)  # a spread
    solution = Solution.at(cheaper, start, prior)
    for steps in (2, 4):
        solution = solver.climb(cheaper, solution, tolerance=0.5, most_steps=steps)
        if solution.evidence + 3 * solution.promise < leader.evidence - OUT_OF_REACH:
            return Entry(problem, solution)
    solution = solver.with_better_prior(solver.refreshed(cheaper, solution))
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
    start = Solution.at(bare, intercepts, first_prior(bare))
    solution = solver.converge(bare, start, tolerance=0.05)
    return solver.refreshed(bare, solution).evidence
