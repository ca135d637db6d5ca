"""An additive model's likelihood on some rows: its value, gradient and curvature, as sums."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from latelift.arrays import Array
from latelift.cohort.rows import Rows
from latelift.learners.additive.design import Design
from latelift.learners.likelihoods import Likelihood
from latelift.learners.task import Task
from latelift.parallel.parts import LocalParts, Parts

PIECE_ROWS = 10_000
CLUSTER_BUCKETS = 1_024


class Piece(NamedTuple):
    rows: Rows
    group: Array
    indicators: sparse.csr_array
    transposed: sparse.csc_array
    gradient: Callable[[Array], tuple[Array, Array]]


@dataclass(frozen=True, eq=False)
class Problem:
    """The likelihood of the task's rows, or with `sampled` of its sample alone."""

    design: Design
    task: Task
    sampled: bool = False

    def with_design(self, design: Design) -> "Problem":
        return replace(self, design=design)

    def on_sample(self) -> "Problem":
        """A cheaper problem with nearly the same solution, for the first steps."""
        return self if self.task.complete else replace(self, sampled=True)

    @property
    def _scale(self) -> float:
        """Multiplies the weights, so that they add up to the effective number of rows."""
        task = self.task
        return task.effective_share * (len(task.sample) / task.size if self.sampled else 1.0)

    @cached_property
    def _sample(self) -> Parts[Piece]:
        rows = self.task.sample
        bounds = np.linspace(0, len(rows), len(rows) // PIECE_ROWS + 2).astype(int)
        pieces = [rows.take(slice(*bounds[i : i + 2])) for i in range(len(bounds) - 1)]
        return LocalParts(pieces).map(partial(_prepared, self.design, self.task.likelihood))

    def evaluate(self, coefficients: Array) -> tuple[float, Array]:
        """The log likelihood and its gradient."""
        design, likelihood = self.design, self.task.likelihood
        terms = partial(_terms, design, design.lookup(coefficients))
        if self.sampled or self.task.complete:
            value, gradient = self._sample.sum(terms)
        else:
            value, gradient = self.task.parts.sum(
                lambda rows: terms(_prepared(design, likelihood, rows))
            )
        return self._scale * value, self._scale * gradient

    def curvature(self, coefficients: Array) -> Array:
        """The Fisher information, from the sample."""
        design, lookup = self.design, self.design.lookup(coefficients)

        def products(piece: Piece) -> Array:
            rows, group, indicators = piece[:3]
            with np.errstate(all="ignore"):
                outputs = design.outputs(lookup, indicators, group)
                roots = self.task.likelihood.information(rows, outputs)
            return design.outer_products(roots * np.sqrt(rows.weight), rows.codes, group)

        return self._scale * self._sample.sum(products)

    def sample_gradients(self, coefficients: Array) -> tuple[Array, Array]:
        """The group of each row of the sample, and its derivatives by the outputs."""
        at = partial(_at, self.design, self.design.lookup(coefficients))
        found = self._sample.gather(lambda piece: at(piece)[1])
        return self.design.groups(self.task.sample.arm), np.hstack(found)

    def gradient_variance(self, coefficients: Array) -> Array:
        """The middle of the sandwich (Liang and Zeger, 1986), over clusters or else over rows."""
        design, rows, likelihood = self.design, self.task.sample, self.task.likelihood
        at = partial(_at, design, design.lookup(coefficients))
        if not self.task.clustered:
            group, gradients = self.sample_gradients(coefficients)
            roots = gradients * np.sqrt(rows.weight)
            return self._scale * design.outer_products(roots, rows.codes, group)

        def by_bucket(rows: Rows) -> Array:
            piece = _prepared(design, likelihood, rows)
            bucket = (rows.cluster % np.uint64(CLUSTER_BUCKETS)).astype(int)
            entries = (rows.weight.astype(np.float32), (bucket, np.arange(len(rows))))
            summing = sparse.csr_array(entries, shape=(CLUSTER_BUCKETS, len(rows)))
            return summing @ design.row_gradients(at(piece)[1], rows.codes, piece.group)

        sums = self._scale * self.task.parts.sum(by_bucket).astype(float)
        return sums.T @ sums


def _prepared(design: Design, likelihood: Likelihood, rows: Rows) -> Piece:
    group = design.groups(rows.arm)
    indicators = design.indicators(rows.codes, group)
    return Piece(rows, group, indicators, indicators.T, likelihood.on(rows))


def _at(design: Design, lookup: Any, piece: Piece) -> tuple[Array, Array]:
    with np.errstate(all="ignore"):  # a wild trial step is refused by its value
        return piece.gradient(design.outputs(lookup, piece.indicators, piece.group))


def _terms(design: Design, lookup: Any, piece: Piece) -> tuple[float, Array]:
    (values, gradients), weight = _at(design, lookup, piece), piece.rows.weight
    if not np.isfinite(gradients).all():
        return -np.inf, np.zeros(design.size)
    return float(weight @ values), design.gradient(
        gradients * weight, piece.transposed, piece.group
    )
