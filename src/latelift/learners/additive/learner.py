"""The additive learner: penalised splines, tuned by marginal likelihood (Wood, 2017)."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from latelift.arrays import Array
from latelift.cohort.arms import Arms
from latelift.cohort.encoding import Encoding
from latelift.errors import InputError
from latelift.learners.additive import solver
from latelift.learners.additive.design import Design, Pair
from latelift.learners.additive.pairs import with_pairs
from latelift.learners.additive.prior import Prior
from latelift.learners.additive.problem import Problem
from latelift.learners.additive.solver import Solution
from latelift.learners.likelihoods import Likelihood
from latelift.learners.protocol import Saved
from latelift.learners.task import Task
from latelift.parallel.parts import in_threads

# The sizes expected of intercepts, common and by arm: the logit's, the location's and a shape's.
INTERCEPTS = np.array([[3.0, 2.0], [2.0, 1.5], [1.5, 0.4]])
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

        def posed(likelihood: Likelihood) -> Problem:
            shaped = replace(design, n_narrow=likelihood.n_shapes)
            return Problem(shaped, replace(task, likelihood=likelihood))

        first = posed(candidates[0])
        output, column, term = first.design.layout
        start = np.zeros(first.design.size)
        start[(output < len(guess)) & (column == 0) & (term == 0)] = guess
        tuned = solver.tune(first.on_sample(), start, _prior(first.design))
        for _ in range(DISPERSION_ROUNDS):
            fitted = AdditiveFit(first.design, tuned.coefficients).parameters(rows.codes, rows.arm)
            likelihood = first.task.likelihood.dispersed(rows, fitted, tuned.dof)
            if likelihood is first.task.likelihood:
                break
            first = posed(likelihood)
            tuned = solver.tune(first.on_sample(), tuned.coefficients, tuned.prior)

        def contender(whole: Problem) -> Solution:
            problem, start = whole.on_sample(), np.zeros(whole.design.size)
            start[: design.size] = tuned.coefficients[: design.size]
            prior = replace(tuned.prior, fixed=_prior(problem.design).fixed)
            rough = solver.climb(problem, Solution.at(problem, start, prior), 0.5, 6)
            return solver.converge(
                problem, Solution.at(problem, rough.coefficients, prior), 0.2, 20
            )

        problems = [first, *map(posed, candidates[1:])]
        solutions = [tuned, *in_threads(contender, problems[1:])]
        best = int(np.argmax([solution.evidence for solution in solutions]))
        solution = solver.extend(problems[best], solutions[best], self.max_steps)
        fit = AdditiveFit.of(problems[best], solution)
        return replace(problems[best].task, anchor=fit, paired=fit)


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
        root = _root_covariance(problem, solution).astype(np.float32)
        return AdditiveFit(problem.design, solution.coefficients, root, solution, problem.task.size)

    def paired(self, task: Task) -> "AdditiveFit":
        """This fit to the task, with surfaces for the pairs of features that clearly interact."""
        assert self.solution is not None
        problem, solution = with_pairs(Problem(self.design, task), self.solution)
        return (
            AdditiveFit.of(problem, solver.extend(problem, solution))
            if problem.design.pairs
            else self
        )

    @cached_property
    def _lookup(self) -> tuple[Array, Array]:
        return self.design.lookup(self.coefficients)

    @property
    def intercepts(self) -> Array:
        """The parameters of an average row in an average arm."""
        _, column, term = self.design.layout
        return self.coefficients[(column == 0) & (term == 0)]

    def flattened(self) -> "AdditiveFit":
        """This fit without its features: each arm's parameters for an average row."""
        _, column, _ = self.design.layout
        return replace(self, coefficients=np.where(column == 0, self.coefficients, 0.0))

    def parameters(self, codes: Array, arm: Array) -> Array:
        group = self.design.groups(arm)
        return self.design.outputs(self._lookup, self.design.indicators(codes, group), group)

    def refit(self, task: Task) -> "AdditiveFit":
        if task.anchor is not None:
            return task.anchor
        assert self.solution is not None
        problem = Problem(self.design, task)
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


def _prior(design: Design) -> Prior:
    counts = [1, design.n_wide - 1, design.n_narrow]
    return Prior.start(design, np.repeat(INTERCEPTS, counts, axis=0))


def _root_covariance(problem: Problem, solution: Solution) -> Array:
    """The posterior's, widened wherever the gradient varies more than the likelihood implies."""
    root, task = solution.root_covariance, problem.task
    if not (task.clustered or task.likelihood.sandwich):
        return root
    excess = root.T @ (problem.gradient_variance(solution.coefficients) - solution.curvature) @ root
    values, directions = np.linalg.eigh(excess)
    return root @ directions * np.sqrt(1 + np.maximum(values, 0))
