"""The additive learner: splines (Wood, 2017), each under a spike and slabs."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from typing import ClassVar

import numpy as np

from latelift.cohort.arms import Arms
from latelift.cohort.encoding import Encoding
from latelift.cohort.rows import Rows
from latelift.errors import InputError
from latelift.learners.additive import search, solver
from latelift.learners.additive.contest import afresh, best_basis, best_family
from latelift.learners.additive.covariance import root_covariance
from latelift.learners.additive.design import Design, Lookup, Pair
from latelift.learners.additive.prior import Prior
from latelift.learners.additive.problem import Problem
from latelift.learners.additive.solver import Solution
from latelift.learners.likelihoods import Likelihood
from latelift.learners.protocol import Saved
from latelift.learners.task import Task
from latelift.types import Array

DISPERSION_ROUNDS = 4  # the most times that the noise is estimated and the model tuned again


@dataclass(frozen=True)
class Additive:
    """One curve per feature for the control, and one for what each treatment changes in it.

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
        return task.require_anchor()

    def anchor(self, task: Task, candidates: Sequence[Likelihood]) -> Task:
        """The task, with the likelihood that has the highest evidence, and the fit under it."""
        n_terms = self.n_terms or _usual_terms(task.sample)
        winners = []  # among the candidates in which features move as many parameters
        for n_wide, alike in groupby(candidates, lambda each: len(each.start(task.sample))):
            leader, *others = alike
            design = Design.build(task.encoding, task.arms.from_control, n_wide, n_terms)
            first, tuned = _tuned_with_noise(Problem.of(design, task).under(leader))
            first, tuned = best_basis(first, tuned, task.arms.basis)
            winners.append(best_family(first, tuned, others))

        problem, solution = max(winners, key=lambda entry: entry.solution.evidence)
        solution = solver.extend(problem, solution, self.max_steps)
        fit = AdditiveFit.of(problem, solution)
        return replace(problem.task, anchor=fit, paired=fit)


def _usual_terms(rows: Rows) -> int:
    """From 4 spline terms at about 300 responses, to 10 at 100,000."""
    responses = rows.weight @ rows.outcome.informative
    return int(np.interp(np.log10(responses + 1), [2.5, 3.5, 5], [4, 7, 10]))


def _tuned_with_noise(problem: Problem) -> tuple[Problem, Solution]:
    """Alternate between tuning the model and estimating its noise, where the likelihood has any."""
    rows = problem.task.sample
    tuned = afresh(problem)
    for _ in range(DISPERSION_ROUNDS):
        fit = AdditiveFit(problem.design, tuned.coefficients)
        parameters = fit.parameters(rows.codes, rows.arm)
        likelihood = problem.task.likelihood.dispersed(rows, parameters, tuned.dof)
        if likelihood is problem.task.likelihood:
            break
        problem = problem.under(likelihood)
        tuned = solver.tune(problem.cheaper(), tuned.coefficients, tuned.prior)
    return problem, tuned


@dataclass(frozen=True, eq=False)
class AdditiveFit:
    """The coefficients' covariance is `root @ root.T`. A loaded fit only predicts.

    Others keep their `solution`, and their task's `size`, `likelihood` and `effective_rows`.
    """

    design: Design
    coefficients: Array
    root: Array = field(default_factory=lambda: np.zeros((0, 0)))
    solution: Solution | None = None
    size: float = 0.0
    likelihood: Likelihood | None = None
    effective_rows: float = 0.0
    kind: ClassVar[str] = "additive"

    @staticmethod
    def of(problem: Problem, solution: Solution) -> "AdditiveFit":
        task = problem.task
        return AdditiveFit(
            design=problem.design,
            coefficients=solution.coefficients,
            solution=solution,
            size=task.size,
            likelihood=task.likelihood,
            effective_rows=task.effective_share * float(task.sample.weight.sum()),
        )

    @property
    def solved(self) -> Solution:
        """The `solution`, of a fit that was made in this process."""
        assert self.solution is not None
        return self.solution

    def with_covariance(self, task: Task) -> "AdditiveFit":
        """This fit to the task, with the `root` that intervals need."""
        problem = Problem.of(self.design, task)
        return replace(self, root=root_covariance(problem, self.solved))

    def paired(self, task: Task) -> "AdditiveFit":
        """This fit to the task, with the jumps, pairs and moving shape that are clearly there."""
        first = Problem.of(self.design, task)
        problem, solution = search.with_moving_shape(first, self.solved)
        problem, solution = search.with_terms(problem, solution)
        if problem is first:
            return self
        return AdditiveFit.of(problem, solver.extend(problem, solution))

    @cached_property
    def _lookup(self) -> Lookup:
        return self.design.lookup(self.coefficients)

    @property
    def intercepts(self) -> Array:
        """The parameters of an average row in an average arm."""
        constants = self.design.weights(self.coefficients)[:, 0]
        return constants @ self.design.basis.mean(axis=0)

    def parameters(self, codes: Array, arm: Array) -> Array:
        group = self.design.groups(arm)
        indicators = self.design.indicators(codes, group)
        return self.design.outputs(self._lookup, indicators, group)

    def refit(self, task: Task) -> "AdditiveFit":
        if task.anchor is not None:
            return task.anchor
        problem = Problem.of(self.design, task)
        return AdditiveFit.of(problem, solver.refit(problem, self.solved, self.size))

    finish = refit

    def retuned(self) -> "AdditiveFit":
        assert self.likelihood is not None
        tuned = self.solved.prior
        first = replace(Prior.start(self.design, tuned.scales), overdispersion=tuned.overdispersion)
        coefficients = solver.relearned(self.solved, first, self.likelihood, self.effective_rows)
        return AdditiveFit(self.design, coefficients)

    def save(self) -> Saved:
        design = self.design
        arrays = {f"table{j}": table for j, table in enumerate(design.tables)}
        arrays |= {"orders": design.orders, "coefficients": self.coefficients, "root": self.root}
        for k, pair in enumerate(design.pairs):
            arrays |= {f"rows{k}": pair.rows, f"columns{k}": pair.columns}
        settings = {
            "n_wide": design.n_wide,
            "n_shapes": design.n_narrow,
            "specific": design.specific,
            "basis": design.basis.tolist(),
            "pairs": [(pair.first, pair.second) for pair in design.pairs],
        }
        return settings, arrays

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
        matching = [len(table) for table in tables] == sizes
        if negative or not matching or not 0 <= settings["n_shapes"] < 1_000:
            raise ValueError("the curves do not match the features")
        n_wide = settings["n_wide"]
        design = Design(
            tables=tables,
            orders=arrays["orders"],
            basis=np.array(settings["basis"], float).reshape(len(arms), -1),
            n_wide=n_wide,
            n_narrow=settings["n_shapes"],
            specific=settings["specific"],
            pairs=pairs,
        )
        return cls(design, arrays["coefficients"], arrays["root"])
