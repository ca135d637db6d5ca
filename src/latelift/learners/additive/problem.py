"""An additive model's likelihood on some rows: its value, gradient and curvature, as sums."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from latelift.cohort.rows import Rows
from latelift.learners.additive.curvature import column_correlations, outer_products, rough_products
from latelift.learners.additive.design import Design
from latelift.learners.likelihoods import Likelihood
from latelift.learners.task import Task
from latelift.parallel.parts import LocalParts, Parts
from latelift.types import Array

PIECE_ROWS = 10_000
CLUSTER_BUCKETS = 1_024
COSTLY = 5e8  # rows times a group's coefficients squared; from here a curvature outweighs its steps


class Piece(NamedTuple):
    rows: Rows
    group: Array
    indicators: sparse.csr_array
    transposed: sparse.csc_array


Gradient = Callable[[Array], tuple[Array, Array]]


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows as a design's columns see them. Every likelihood and output shares this."""

    design: Design
    rows: Rows

    @cached_property
    def pieces(self) -> Parts[Piece]:
        bounds = np.linspace(0, len(self.rows), len(self.rows) // PIECE_ROWS + 2).astype(int)
        pieces = [self.rows.take(slice(*bounds[i : i + 2])) for i in range(len(bounds) - 1)]
        return LocalParts(pieces).map(partial(_prepared, self.design))

    @cached_property
    def group(self) -> Array:
        return self.design.groups(self.rows.arm)

    @cached_property
    def correlations(self) -> list[Array]:
        return column_correlations(self.design, self.rows.codes, self.group, self.rows.weight)


@dataclass(frozen=True, eq=False)
class Problem:
    """The likelihood of the task's rows, or with `sampled` of its sample alone.

    A `rough` curvature serves for steps and first penalties, but not for intervals.
    """

    design: Design
    task: Task
    sample: Sample
    sampled: bool = False
    rough: bool = False

    @staticmethod
    def of(design: Design, task: Task) -> "Problem":
        return Problem(design, task, Sample(design, task.sample))

    def with_design(self, design: Design) -> "Problem":
        same = design.tables is self.design.tables
        sample = self.sample if same else Sample(design, self.task.sample)
        return replace(self, design=design, sample=sample)

    def under(self, likelihood: Likelihood) -> "Problem":
        design = replace(self.design, n_narrow=likelihood.n_shapes)
        return replace(self, design=design, task=replace(self.task, likelihood=likelihood))

    @property
    def costly(self) -> bool:
        return len(self.task.sample) * (self.design.n_wide * len(self.design.orders)) ** 2 > COSTLY

    def cheaper(self) -> "Problem":
        """A problem with nearly the same solution, for the first steps."""
        return replace(self, sampled=not self.task.complete, rough=self.costly)

    def without_features(self) -> "Problem":
        """The intercepts alone, on the same rows as the `cheaper` problem."""
        return replace(self.cheaper().with_design(self.design.without_features()), rough=False)

    @property
    def scale(self) -> float:
        """Multiplies the weights, so that they add up to the effective number of rows."""
        task = self.task
        return task.effective_share * (len(task.sample) / task.size if self.sampled else 1.0)

    @cached_property
    def _pieces(self) -> Parts[tuple[Piece, Gradient]]:
        return self.sample.pieces.map(lambda piece: (piece, self.task.likelihood.on(piece.rows)))

    def evaluate(self, coefficients: Array) -> tuple[float, Array]:
        """The log likelihood and its gradient."""
        design, likelihood = self.design, self.task.likelihood
        terms = partial(_terms, design, design.lookup(coefficients))
        if self.sampled or self.task.complete:
            value, gradient = self._pieces.sum(lambda piece: terms(*piece))
        else:
            value, gradient = self.task.parts.sum(
                lambda rows: terms(_prepared(design, rows), likelihood.on(rows))
            )
        return self.scale * value, self.scale * gradient

    def curvature(self, coefficients: Array) -> Array:
        """The Fisher information, from the sample."""
        design, sample, lookup = self.design, self.sample, self.design.lookup(coefficients)
        n_groups = len(design.basis)

        def roots(piece: Piece) -> Array:
            with np.errstate(all="ignore"):
                outputs = design.outputs(lookup, piece.indicators, piece.group)
                found = self.task.likelihood.information(piece.rows, outputs)
            return found * np.sqrt(self.scale * piece.rows.weight)

        def sums(piece: Piece) -> tuple[Array, Array]:
            every = roots(piece)
            own = (every[:, piece.group == number] for number in range(n_groups))
            squares = np.column_stack([piece.transposed @ r**2 for r in every[: design.n_wide]])
            return np.array([r @ r.T for r in own]), squares.reshape(n_groups, -1, design.n_wide)

        if self.rough:
            return rough_products(design, sample.correlations, *sample.pieces.sum(sums))
        every = np.hstack(sample.pieces.gather(roots))
        return outer_products(design, every, sample.rows.codes, sample.group)

    def sample_gradients(self, coefficients: Array) -> Array:
        """The derivatives of each row of the sample by the outputs."""
        at = partial(_at, self.design, self.design.lookup(coefficients))
        return np.hstack(self._pieces.gather(lambda piece: at(*piece)[1]))

    def gradient_variance(self, coefficients: Array) -> Array:
        """The middle of the sandwich (Liang and Zeger, 1986), over clusters or else over rows."""
        design, rows, likelihood = self.design, self.task.sample, self.task.likelihood
        at = partial(_at, design, design.lookup(coefficients))
        if not self.task.clustered:
            roots = self.sample_gradients(coefficients) * np.sqrt(self.scale * rows.weight)
            return outer_products(design, roots, rows.codes, self.sample.group)

        def by_bucket(rows: Rows) -> Array:
            piece = _prepared(design, rows)
            bucket = (rows.cluster % np.uint64(CLUSTER_BUCKETS)).astype(int)
            entries = (rows.weight.astype(np.float32), (bucket, np.arange(len(rows))))
            summing = sparse.csr_array(entries, shape=(CLUSTER_BUCKETS, len(rows)))
            gradients = at(piece, likelihood.on(rows))[1]
            return summing @ design.row_gradients(gradients, rows.codes, piece.group)

        sums = self.scale * self.task.parts.sum(by_bucket).astype(float)
        return sums.T @ sums


def _prepared(design: Design, rows: Rows) -> Piece:
    group = design.groups(rows.arm)
    indicators = design.indicators(rows.codes, group)
    return Piece(rows, group, indicators, indicators.T)


def _at(design: Design, lookup: Any, piece: Piece, gradient: Gradient) -> tuple[Array, Array]:
    with np.errstate(all="ignore"):  # a wild trial step is refused by its value
        return gradient(design.outputs(lookup, piece.indicators, piece.group))


def _terms(design: Design, lookup: Any, piece: Piece, gradient: Gradient) -> tuple[float, Array]:
    (values, gradients), weight = _at(design, lookup, piece, gradient), piece.rows.weight
    if not np.isfinite(gradients).all():
        return -np.inf, np.zeros(design.size)
    return float(weight @ values), design.gradient(
        gradients * weight, piece.transposed, piece.group
    )
