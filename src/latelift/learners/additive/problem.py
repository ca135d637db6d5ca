"""An additive model's likelihood on some rows: its value, gradient and curvature, as sums."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse

from latelift.arrays import Array
from latelift.cohort.parts import LocalParts, Parts
from latelift.cohort.rows import Rows
from latelift.learners.additive.design import Design
from latelift.learners.task import Task

Likelihood = Callable[[Rows, Array], tuple[Array, Array]]
"""From rows and their outputs: each row's log likelihood, and its derivatives by the outputs."""

PIECE_ROWS = 10_000
CLUSTER_BUCKETS = 1_024


@dataclass(frozen=True, eq=False)
class Problem:
    """The likelihood of the task's rows, or with `sampled` of its sample alone.

    Weights are multiplied by `temper`, so that they count as much as the rows are worth.
    `information` stands in for the likelihood in the curvature, where it knows better slopes.
    """

    design: Design
    likelihood: Likelihood
    task: Task
    temper: float = 1.0
    sampled: bool = False
    information: Likelihood | None = None

    @staticmethod
    def of(design: Design, likelihood: Likelihood, task: Task) -> "Problem":
        return Problem(design, likelihood, task, task.worth)

    def on(self, task: Task) -> "Problem":
        return replace(self, task=task)

    def with_design(self, design: Design) -> "Problem":
        return replace(self, design=design)

    def on_sample(self) -> "Problem":
        """A cheaper problem with nearly the same solution, for the first steps."""
        if self.task.complete:
            return self
        temper = self.temper * len(self.task.sample) / self.task.size
        return replace(self, temper=temper, sampled=True)

    @cached_property
    def _sample(self) -> Parts[tuple[Rows, sparse.csr_array]]:
        rows = self.task.sample
        bounds = np.linspace(0, len(rows), len(rows) // PIECE_ROWS + 2).astype(int)
        pieces = [rows.take(slice(*bounds[i : i + 2])) for i in range(len(bounds) - 1)]
        return LocalParts(pieces).map(partial(_prepared, self.design))

    def evaluate(self, coefficients: Array) -> tuple[float, Array]:
        """The log likelihood and its gradient."""
        design = self.design
        terms = partial(_terms, design, self.likelihood, design.lookup(coefficients))
        if self.sampled or self.task.complete:
            value, gradient = self._sample.sum(terms)
        else:
            value, gradient = self.task.parts.sum(lambda rows: terms(_prepared(design, rows)))
        return self.temper * value, self.temper * gradient

    def curvature(self, coefficients: Array) -> Array:
        """The information, from outer products of the sample's gradients."""
        design, lookup = self.design, self.design.lookup(coefficients)

        likelihood = self.information or self.likelihood

        def products(piece: tuple[Rows, sparse.csr_array]) -> Array:
            rows, group, _, slopes = _slopes(design, likelihood, lookup, piece)
            return design.outer_products(slopes * np.sqrt(rows.weight), rows.codes, group)

        return self.temper * self._sample.sum(products)

    def sample_slopes(self, coefficients: Array) -> tuple[Array, Array]:
        """The group of each row of the sample, and its derivatives by the outputs."""
        slopes = partial(_slopes, self.design, self.likelihood, self.design.lookup(coefficients))
        _, group, _, found = zip(*self._sample.gather(slopes), strict=True)
        return np.concatenate(group), np.hstack(found)

    def clustered_variance(self, coefficients: Array) -> Array:
        """The variance of the gradient, where rows depend on one another within clusters."""
        design, likelihood, lookup = self.design, self.likelihood, self.design.lookup(coefficients)

        def by_bucket(rows: Rows) -> Array:
            _, group, _, slopes = _slopes(design, likelihood, lookup, _prepared(design, rows))
            bucket = (rows.unit % np.uint64(CLUSTER_BUCKETS)).astype(int)
            entries = (rows.weight.astype(np.float32), (bucket, np.arange(len(rows))))
            summing = sparse.csr_array(entries, shape=(CLUSTER_BUCKETS, len(rows)))
            return summing @ design.row_gradients(slopes, rows.codes, group)

        sums = self.temper * self.task.parts.sum(by_bucket).astype(float)
        return sums.T @ sums


def groups(design: Design, rows: Rows) -> Array:
    return rows.arm if len(design.basis) > 1 else np.zeros_like(rows.arm)


def _prepared(design: Design, rows: Rows) -> tuple[Rows, sparse.csr_array]:
    return rows, design.indicators(rows.codes, groups(design, rows))


def _slopes(
    design: Design, likelihood: Likelihood, lookup: Any, piece: tuple[Rows, sparse.csr_array]
) -> tuple[Rows, Array, Array, Array]:
    rows, indicators = piece
    group = groups(design, rows)
    with np.errstate(all="ignore"):  # a wild trial step is refused by its value
        return rows, group, *likelihood(rows, design.outputs(lookup, indicators, group))


def _terms(
    design: Design, likelihood: Likelihood, lookup: Any, piece: tuple[Rows, sparse.csr_array]
) -> tuple[float, Array]:
    rows, group, values, slopes = _slopes(design, likelihood, lookup, piece)
    if not np.isfinite(slopes).all():
        return -np.inf, np.zeros(design.size)
    return float(rows.weight @ values), design.gradient(slopes * rows.weight, piece[1], group)
