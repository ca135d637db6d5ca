"""An additive model's likelihood on some rows: its value, gradient and curvature, as sums."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from latelift.cohort.rows import Rows
from latelift.learners.additive.curvature import column_correlations, outer_products, rough_products
from latelift.learners.additive.design import Design, Lookup
from latelift.learners.likelihoods import Gradient, Likelihood
from latelift.learners.task import Task
from latelift.parallel.parts import LocalParts, Parts
from latelift.types import Array

PIECE_ROWS = 10_000  # the most rows of the sample that a thread takes at once
CLUSTER_BUCKETS = 1_024  # clusters are merged by hash into these, to bound the sandwich's cost
COSTLY = 5e8  # rows times a group's coefficients squared; from here a curvature outweighs its steps


class Piece(NamedTuple):
    """Some rows, with each one's group and its `Design.indicators`."""

    rows: Rows
    group: Array
    indicators: sparse.csr_array
    transposed: sparse.csc_array


class _Posed(NamedTuple):
    """A piece, and the likelihood on its rows."""

    piece: Piece
    likelihood: Gradient

    def at(self, lookup: Lookup) -> tuple[Array, Array]:
        """Each row's log likelihood, and its derivatives by the outputs."""
        with np.errstate(all="ignore"):  # a wild trial step is refused by its value
            outputs = Design.outputs(lookup, self.piece.indicators, self.piece.group)
            return self.likelihood(outputs)


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows as a design's columns see them. Every likelihood and output shares this."""

    design: Design
    rows: Rows

    @cached_property
    def pieces(self) -> Parts[Piece]:
        n_pieces = len(self.rows) // PIECE_ROWS + 1
        bounds = np.linspace(0, len(self.rows), n_pieces + 1).astype(int)
        pieces = [self.rows.take(slice(start, end)) for start, end in pairwise(bounds)]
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
        width = self.design.n_wide * len(self.design.orders)
        return len(self.task.sample) * width**2 > COSTLY

    def cheaper(self) -> "Problem":
        """A problem with nearly the same solution, for the first steps."""
        return replace(self, sampled=not self.task.complete, rough=self.costly)

    def without_features(self) -> "Problem":
        """The intercepts alone, on the same rows as the `cheaper` problem."""
        bare = self.cheaper().with_design(self.design.without_features())
        return replace(bare, rough=False)

    @property
    def scale(self) -> float:
        """Multiplies the weights, so that they add up to the effective number of rows."""
        task = self.task
        share_read = len(task.sample) / task.size if self.sampled else 1.0
        return task.effective_share * share_read

    @cached_property
    def _pieces(self) -> Parts[_Posed]:
        likelihood = self.task.likelihood
        return self.sample.pieces.map(lambda piece: _Posed(piece, likelihood.on(piece.rows)))

    def evaluate(self, coefficients: Array) -> tuple[float, Array]:
        """The log likelihood and its gradient."""
        design = self.design
        likelihood = self.task.likelihood
        totals = partial(_totals, design, design.lookup(coefficients))
        if self.sampled or self.task.complete:
            value, by_entry = self._pieces.sum(totals)
        else:
            value, by_entry = self.task.parts.sum(
                lambda rows: totals(_posed(design, likelihood, rows))
            )
        gradient = design.gradient(Lookup(*by_entry))
        return self.scale * value, self.scale * gradient

    def curvature(self, coefficients: Array) -> Array:
        """(size, size): the Fisher information, from the sample."""
        design = self.design
        sample = self.sample
        roots_of = partial(self._information_roots, design.lookup(coefficients))
        if self.rough:
            crossed, by_code = sample.pieces.sum(
                lambda piece: _rough_sums(design, piece, roots_of(piece))
            )
            return rough_products(design, sample.correlations, crossed, by_code)
        roots = np.hstack(sample.pieces.gather(roots_of))
        return outer_products(design, roots, sample.rows.codes, sample.group)

    def _information_roots(self, lookup: Lookup, piece: Piece) -> Array:
        """(n_outputs, n): vectors whose outer products add up to the weighted information."""
        with np.errstate(all="ignore"):
            outputs = Design.outputs(lookup, piece.indicators, piece.group)
            roots = self.task.likelihood.information(piece.rows, outputs)
        return roots * np.sqrt(self.scale * piece.rows.weight)

    def sample_gradients(self, coefficients: Array) -> Array:
        """(n_outputs, n): the derivatives of each row of the sample by the outputs."""
        lookup = self.design.lookup(coefficients)
        return np.hstack(self._pieces.gather(lambda posed: posed.at(lookup)[1]))

    def overdispersion(self, coefficients: Array) -> Array:
        """(size,): the variance of each coefficient's score over its information, and 1 at least.

        A treatment's curve is measured against the control's, so it has the noise of all rows too.
        """
        design = self.design
        lookup = design.lookup(coefficients)

        def squares(posed: _Posed) -> Array:
            """Of the gradients by code, and the same as the likelihood expects them."""
            piece = posed.piece
            seen = posed.at(lookup)[1] * np.sqrt(self.scale * piece.rows.weight)
            expected = self._information_roots(lookup, piece)
            return np.array([_squares_by_code(design, piece, each) for each in (seen, expected)])

        by_code = self._pieces.sum(squares)
        by_group = np.array([[design.squares(group) for group in each] for each in by_code])
        seen, expected = np.einsum("sgco,gt->soct", by_group, design.basis**2)
        ratios = seen / np.maximum(expected, 1e-300)  # (n_outputs, n_columns, n_terms)
        return np.maximum(ratios, ratios[:, :, :1]).clip(1)[design.layout]

    def gradient_variance(self, coefficients: Array) -> Array:
        """The middle of the sandwich (Liang and Zeger, 1986), over clusters or else over rows."""
        design = self.design
        if not self.task.clustered:
            rows = self.task.sample
            roots = self.sample_gradients(coefficients) * np.sqrt(self.scale * rows.weight)
            return outer_products(design, roots, rows.codes, self.sample.group)
        by_bucket = partial(_by_bucket, design, self.task.likelihood, design.lookup(coefficients))
        sums = self.scale * self.task.parts.sum(by_bucket).astype(float)
        return sums.T @ sums


def _prepared(design: Design, rows: Rows) -> Piece:
    group = design.groups(rows.arm)
    indicators = design.indicators(rows.codes, group)
    return Piece(rows, group, indicators, indicators.T)


def _posed(design: Design, likelihood: Likelihood, rows: Rows) -> _Posed:
    return _Posed(_prepared(design, rows), likelihood.on(rows))


def _totals(design: Design, lookup: Lookup, posed: _Posed) -> tuple[float, Lookup]:
    """A piece's log likelihood, and its gradient by the entries of the lookup."""
    values, gradients = posed.at(lookup)
    if not np.isfinite(gradients).all():
        return -np.inf, Lookup(np.zeros_like(lookup.wide), np.zeros_like(lookup.narrow))
    piece = posed.piece
    weight = piece.rows.weight
    by_entry = design.by_entry(gradients * weight, piece.transposed, piece.group)
    return float(weight @ values), by_entry


def _rough_sums(design: Design, piece: Piece, roots: Array) -> tuple[Array, Array]:
    """A piece's part of the two sums that `rough_products` takes."""
    n_groups = len(design.basis)
    crossed = []
    for group in range(n_groups):
        own = roots[:, piece.group == group]
        crossed.append(own @ own.T)
    return np.array(crossed), _squares_by_code(design, piece, roots[: design.n_wide])


def _by_bucket(design: Design, likelihood: Likelihood, lookup: Lookup, rows: Rows) -> Array:
    """(CLUSTER_BUCKETS, size): the weighted gradients, summed within buckets of clusters."""
    posed = _posed(design, likelihood, rows)
    _, gradients = posed.at(lookup)
    bucket = (rows.cluster % np.uint64(CLUSTER_BUCKETS)).astype(int)
    entries = (rows.weight.astype(np.float32), (bucket, np.arange(len(rows))))
    summing = sparse.csr_array(entries, shape=(CLUSTER_BUCKETS, len(rows)))
    return summing @ design.row_gradients(gradients, rows.codes, posed.piece.group)


def _squares_by_code(design: Design, piece: Piece, roots: Array) -> Array:
    """(n_groups, all codes, len(roots)): the sums of the rows' squares."""
    squares = np.column_stack([piece.transposed @ root**2 for root in roots])
    return squares.reshape(len(design.basis), -1, len(roots))
