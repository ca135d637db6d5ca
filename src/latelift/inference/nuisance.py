"""Additive models of assignment and of follow-up, kept only where features predict them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from latelift.arrays import Array
from latelift.cohort.rows import Rows
from latelift.learners.additive import solver
from latelift.learners.additive.design import Design
from latelift.learners.additive.pairs import with_pairs
from latelift.learners.additive.prior import Prior
from latelift.learners.additive.problem import Problem, groups
from latelift.learners.additive.solver import Solution

INTERCEPT_SIZE = 4.0


@dataclass(frozen=True, eq=False)
class ByFold:
    """An additive model fitted without each fold."""

    design: Design
    lookups: Sequence[tuple[Array, Array]]
    seed: int

    def outputs(self, rows: Rows) -> Array:
        """(n_outputs, n): each row's outputs from the fit that has not seen it."""

        def predict(fold: int, some: Rows) -> Array:
            group = groups(self.design, some)
            indicators = self.design.indicators(some.codes, group)
            return self.design.outputs(self.lookups[fold], indicators, group)

        return out_of_fold(rows, len(self.lookups), self.seed, predict)


def out_of_fold(
    rows: Rows, n_folds: int, seed: int, predict: Callable[[int, Rows], Array]
) -> Array:
    """`predict(fold, its rows)` for every fold, put back in row order along the last axis."""
    folds = rows.fold(n_folds, seed)
    places = [np.flatnonzero(folds == fold) for fold in range(n_folds)]
    joined = np.concatenate([predict(k, rows.take(at)) for k, at in enumerate(places)], axis=-1)
    ordered = np.empty_like(joined)
    ordered[..., np.concatenate(places)] = joined
    return ordered


def tuned_if_predictive(
    problem: Problem, least_evidence: float, pairs: bool = True
) -> tuple[Problem, Solution] | None:
    """The problem with any pairs, and its solution on the sample; None if features add little.

    `least_evidence` is what they must add to the log marginal likelihood.
    """
    if len(problem.design.orders) == 1:
        return None
    sampled = problem.on_sample()
    flat = sampled.with_design(problem.design.without_features())
    null = solver.converge(flat, Solution.at(flat, np.zeros(flat.design.size), _prior(flat.design)))
    start = np.zeros(problem.design.size)
    start[problem.design.layout[1] == 0] = null.coefficients
    tuned = solver.tune(sampled, start, _prior(problem.design))
    if pairs:
        problem, tuned = with_pairs(problem, tuned)
    return (problem, tuned) if tuned.evidence > null.evidence + least_evidence else None


def by_fold(problem: Problem, tuned: Solution) -> ByFold:
    task, whole = problem.task, solver.extend(problem, tuned)
    fits = [
        solver.refit(problem.on(task.without(fold)), whole, task.size)
        for fold in range(task.n_folds)
    ]
    return ByFold(problem.design, [problem.design.lookup(f.coefficients) for f in fits], task.seed)


def _prior(design: Design) -> Prior:
    return Prior.start(design, np.full((design.n_wide, 2), INTERCEPT_SIZE), scale=0.4, alike=True)
