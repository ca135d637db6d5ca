"""The additive learner: penalised splines, tuned by marginal likelihood (Wood, 2017)."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from latelift.cohort.arms import Arms
from latelift.cohort.encoding import Encoding
from latelift.errors import InputError
from latelift.learners.additive import search, solver
from latelift.learners.additive.contest import afresh, best_family
from latelift.learners.additive.covariance import root_covariance
from latelift.learners.additive.design import Design, Pair
from latelift.learners.additive.problem import Problem
from latelift.learners.additive.solver import Solution
from latelift.learners.likelihoods import Likelihood
from latelift.learners.protocol import Saved
from latelift.learners.task import Task
from latelift.types import Array

DISPERSION_ROUNDS = 4


@dataclass(frozen=True)
class Additive:
    """One curve per feature, with a part common to the arms and a shrunken part for each.

    `n_terms` is the most spline terms for a number; by default it grows with the responses.
    A fit that has not converged after `max_steps` steps says so.
    """

    n_terms: int | None = None
    max_steps: int = solver.MOST_STEPS
    name: ClassVar[str] = "additive"

    def __post_init__(self) -> None:
        if (self.n_terms is not None and self.n_terms < 1) or self.max_steps < 1:
            raise InputError("The additive learner's n_terms and max_steps must be 1 or more.")

    def fit(self, task: Task, validation: Task) -> "AdditiveFit":
        return task.anchor

    def anchor(self, task: Task, candidates: Sequence[Likelihood]) -> Task:
        """The task, with the likelihood that has the highest evidence, and the fit under it."""
        rows, guess = task.sample, candidates[0].start(task.sample)
        responses = rows.weight @ (rows.outcome.so_far != 0)
        n_terms = self.n_terms or int(np.interp(np.log10(responses + 1), [2.5, 5], [3, 10]))
        design = Design.build(task.encoding, task.arms.basis, len(guess), n_terms)

        posed = Problem.of(design, task).under
        first = posed(candidates[0])
        tuned = afresh(first)
        for _ in range(DISPERSION_ROUNDS):
            fitted = AdditiveFit(first.design, tuned.coefficients).parameters(rows.codes, rows.arm)
            likelihood = first.task.likelihood.dispersed(rows, fitted, tuned.dof)
            if likelihood is first.task.likelihood:
                break
            first = posed(likelihood)
            tuned = solver.tune(first.cheaper(), tuned.coefficients, tuned.prior)

        problem, solution = best_family(first, tuned, candidates[1:])
        solution = solver.extend(problem, solution, self.max_steps)
        fit = AdditiveFit.of(problem, solution)
        return replace(problem.task, anchor=fit, paired=fit)


@dataclass(frozen=True, eq=False)
class AdditiveFit:
    """The coefficients' covariance is `root @ root.T`. A loaded fit has no `solution`."""

    design: Design
    coefficients: Array
    root: Array = field(default_factory=lambda: np.zeros((0, 0)))
    solution: Solution | None = None
    size: float = 0.0
    kind: ClassVar[str] = "additive"

    @staticmethod
    def of(problem: Problem, solution: Solution) -> "AdditiveFit":
        size = problem.task.size
        return AdditiveFit(problem.design, solution.coefficients, solution=solution, size=size)

    def with_covariance(self, task: Task) -> "AdditiveFit":
        """This fit to the task, with the `root` that intervals need."""
        assert self.solution is not None
        return replace(self, root=root_covariance(Problem.of(self.design, task), self.solution))

    def paired(self, task: Task) -> "AdditiveFit":
        """This fit to the task, with the jumps, pairs and moving shape that are clearly there."""
        assert self.solution is not None
        first = Problem.of(self.design, task)
        problem, solution = search.with_terms(*search.with_moving_shape(first, self.solution))
        return (
            self if problem is first else AdditiveFit.of(problem, solver.extend(problem, solution))
        )

    @cached_property
    def _lookup(self) -> tuple[Array, Array]:
        return self.design.lookup(self.coefficients)

    @property
    def intercepts(self) -> Array:
        """The parameters of an average row in an average arm."""
        _, column, term = self.design.layout
        return self.coefficients[(column == 0) & (term == 0)]

    def parameters(self, codes: Array, arm: Array) -> Array:
        group = self.design.groups(arm)
        return self.design.outputs(self._lookup, self.design.indicators(codes, group), group)

    def refit(self, task: Task) -> "AdditiveFit":
        if task.anchor is not None:
            return task.anchor
        assert self.solution is not None
        problem = Problem.of(self.design, task)
        solution = solver.refit(problem, self.solution, self.size)
        return replace(self, coefficients=solution.coefficients, solution=solution, size=task.size)

    finish = refit

    def retuned(self) -> "AdditiveFit":
        assert self.solution is not None
        return AdditiveFit(self.design, solver.relearned(self.solution))

    def save(self) -> Saved:
        design = self.design
        arrays = {f"table{j}": table for j, table in enumerate(design.tables)}
        arrays |= {"orders": design.orders, "coefficients": self.coefficients, "root": self.root}
        for k, pair in enumerate(design.pairs):
            arrays |= {f"rows{k}": pair.rows, f"columns{k}": pair.columns}
        pairs = [(pair.first, pair.second) for pair in design.pairs]
        shape = {"n_wide": design.n_wide, "n_shapes": design.n_narrow, "specific": design.specific}
        return {**shape, "pairs": pairs}, arrays

    @classmethod
    def load(cls, saved: Saved, encoding: Encoding, arms: Arms) -> "AdditiveFit":
        settings, arrays = saved
        pairs = [
            Pair(first, second, arrays[f"rows{k}"], arrays[f"columns{k}"])
            for k, (first, second) in enumerate(settings["pairs"])
        ]
        sizes = [feature.size for feature in encoding.features]
        sizes += [pair.rows.max() + pair.columns.max() + 1 for pair in pairs]
        tables = [arrays[f"table{j}"] for j in range(len(sizes))]
        negative = any(min(pair.rows.min(), pair.columns.min()) < 0 for pair in pairs)
        if list(map(len, tables)) != sizes or negative or not 0 <= settings["n_shapes"] < 1_000:
            raise ValueError("the curves do not match the features")
        n_wide = settings.get("n_wide", 2)  # format 1 has the cure model alone
        shape = (arms.basis, n_wide, settings["n_shapes"], settings["specific"], pairs)
        return cls(Design(tables, arrays["orders"], *shape), arrays["coefficients"], arrays["root"])
