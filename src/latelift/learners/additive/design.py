"""The linear algebra of additive models on coded features.

Each output is an intercept plus one curve per feature, and each coefficient is shared between
groups (arms) through a basis. A curve is a table by code, so predictions and gradients are sparse
products that cost the same however many spline terms there are.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple
from weakref import WeakValueDictionary

import numpy as np
from scipy import sparse

from latelift.cohort.encoding import Encoding, Feature, looked_up
from latelift.cohort.splines import smooth_basis
from latelift.types import Array

COMFORTABLE = 1_000  # coefficients whose curvature inverts in an instant
MOST_COEFFICIENTS = 2_600  # beyond these, features act alike in every arm

# Each column has an order. A spline term's is its rank, from 1. The others are:
FLAG = 0  # a level of a category, or a missing value
CONSTANT = -1  # the intercept
PRODUCT = -2  # a jump, or a pair's plain product
SURFACE = -3  # a rougher term of a pair's surface


class Layout(NamedTuple):
    """(size,) each: a coefficient's output, its column, and its term of the arms' basis."""

    output: Array
    column: Array
    term: Array


class Lookup(NamedTuple):
    """A model as tables to read its outputs from."""

    wide: Array  # (n_wide, n_groups * all codes)
    narrow: Array  # (n_narrow, n_groups)


class Pair(NamedTuple):
    """Two features, whose joint code is `rows[first's code] + columns[second's code]`.

    A jump in one feature is a pair of that feature with itself.
    """

    first: int
    second: int
    rows: Array
    columns: Array

    def joint(self, codes: Array) -> Array:
        """(n,): each row's joint code."""
        return self.rows[codes[:, self.first]] + self.columns[codes[:, self.second]]


class Term(NamedTuple):
    """A table that a design might gain, with its columns' orders and its log Bayes factor."""

    pair: Pair
    table: Array
    orders: Array
    evidence: float


@dataclass(frozen=True, eq=False)
class Design:
    """`tables[j]` is (codes, terms) for feature j, and `orders` describes their columns in turn.

    The first `n_wide` outputs depend on features, and the next `n_narrow` on the group alone.
    `basis` is (n_groups, n_terms). Unless `specific`, features act alike in every group.
    The last tables belong to the `pairs`, if any.
    """

    tables: Sequence[Array]
    orders: Array
    basis: Array
    n_wide: int
    n_narrow: int = 0
    specific: bool = True
    pairs: Sequence[Pair] = ()

    @staticmethod
    def build(encoding: Encoding, basis: Array, n_wide: int, n_terms: int) -> "Design":
        """With up to `n_terms` terms for a number; fewer where there are many features."""
        per_column = n_wide * basis.shape[1]
        for terms, levels in _plans(n_terms):
            n_columns = sum(
                min(feature.size - 1, levels if feature.categorical else terms)
                for feature in encoding.features
            )
            size = n_columns * per_column
            if size <= (COMFORTABLE if terms > 3 else MOST_COEFFICIENTS):
                break
        built = [_table(feature, terms, levels) for feature in encoding.features]
        tables = [table for table, _ in built]
        orders = np.concatenate([[CONSTANT], *(order for _, order in built)]).astype(int)
        return Design(tables, orders, basis, n_wide, specific=size <= MOST_COEFFICIENTS)

    @property
    def has_features(self) -> bool:
        return len(self.orders) > 1

    @property
    def _weights_shape(self) -> tuple[int, int, int]:
        return self.n_wide + self.n_narrow, len(self.orders), self.basis.shape[1]

    def groups(self, arm: Array) -> Array:
        """Each row's group: its arm, unless the model does not look at arms."""
        return arm if len(self.basis) > 1 else np.zeros_like(arm)

    def weights(self, coefficients: Array) -> Array:
        """(n_outputs, n_columns, n_terms), with 0 where the design has no coefficient."""
        weights = np.zeros(self._weights_shape)
        weights[self.layout] = coefficients
        return weights

    def carried(self, coefficients: Array, wider: "Design") -> Array:
        """The same model in a design with more columns, or more outputs that features move."""
        n_further = len(wider.orders) - len(self.orders)
        padded = np.pad(self.weights(coefficients), ((0, 0), (0, n_further), (0, 0)))
        return padded[wider.layout]

    def with_terms(self, terms: Sequence[Term]) -> "Design":
        return replace(
            self,
            tables=[*self.tables, *(term.table.astype(np.float32) for term in terms)],
            orders=np.concatenate([self.orders, *(term.orders for term in terms)]),
            pairs=[*self.pairs, *(term.pair for term in terms)],
        )

    def without_features(self) -> "Design":
        return replace(self, tables=[table[:, :0] for table in self.tables], orders=self.orders[:1])

    @cached_property
    def layout(self) -> Layout:
        """Every output has intercepts, and the wide ones have curves. Narrow outputs come last."""
        output, column, term = np.indices(self._weights_shape).reshape(3, -1)
        is_intercept = column == 0
        is_curve = (output < self.n_wide) & (self.specific | (term == 0))
        used = is_intercept | is_curve
        return Layout(output[used], column[used], term[used])

    @property
    def size(self) -> int:
        """The number of coefficients."""
        return len(self.layout.output)

    @cached_property
    def owners(self) -> Array:
        """The feature behind each column; -1 for the constant."""
        widths = [1, *(table.shape[1] for table in self.tables)]
        return np.repeat(np.arange(-1, len(self.tables)), widths)

    @cached_property
    def _stacked(self) -> sparse.csr_array:
        """(all codes, columns): the tables along a diagonal, after one entry for the constant."""
        return sparse.csr_array(sparse.block_diag([np.ones((1, 1)), *self.tables]))

    @cached_property
    def slots(self) -> Array:
        """Each coefficient's column in `spread`."""
        output, column, _ = self.layout
        wide_before = np.minimum(output, self.n_wide)
        narrow_before = output - wide_before
        return wide_before * len(self.orders) + narrow_before + column

    def _with_pairs(self, codes: Array) -> Array:
        """(n, n_tables): the features' codes, and then the pairs'."""
        if not self.pairs:
            return codes
        joint = [pair.joint(codes).astype(np.uint16) for pair in self.pairs]
        return np.column_stack([codes, *joint])

    def indicators(self, codes: Array, group: Array) -> sparse.csr_array:
        """(n, n_groups * all codes): a one for the constant and for each feature's code."""
        codes = self._with_pairs(codes)
        n_rows, n_tables = codes.shape
        n_codes = self._stacked.shape[0]
        table_starts = np.cumsum([0, 1, *map(len, self.tables)], dtype=np.int32)[:-1]
        group_starts = np.arange(len(self.basis), dtype=np.int32) * n_codes

        places = (group_starts[:, None] + table_starts).take(group, axis=0)
        places[:, 1:] += codes
        row_starts = np.arange(0, places.size + 1, n_tables + 1, dtype=np.int32)
        shape = (n_rows, len(self.basis) * n_codes)
        return sparse.csr_array((_ones(places.size), places.ravel(), row_starts), shape=shape)

    def lookup(self, coefficients: Array) -> Lookup:
        by_group = self.weights(coefficients) @ self.basis.T  # (n_outputs, n_columns, n_groups)
        wide = [(self._stacked @ weights).T.ravel() for weights in by_group[: self.n_wide]]
        return Lookup(wide=np.stack(wide), narrow=by_group[self.n_wide :, 0])

    @staticmethod
    def outputs(lookup: Lookup, indicators: sparse.csr_array, group: Array) -> Array:
        """(n_outputs, n)."""
        wide = [indicators @ table for table in lookup.wide]
        return np.vstack([*wide, lookup.narrow.take(group, axis=1)])

    def by_entry(self, gradients: Array, transposed: sparse.csc_array, group: Array) -> Lookup:
        """The derivative by each entry of the `lookup`, from derivatives by each row's outputs."""
        n_groups = len(self.basis)
        wide = [transposed @ gradient for gradient in gradients[: self.n_wide]]
        narrow = [np.bincount(group, gradient, n_groups) for gradient in gradients[self.n_wide :]]
        return Lookup(wide=np.array(wide), narrow=np.reshape(narrow, (-1, n_groups)))

    def gradient(self, by_entry: Lookup) -> Array:
        """From there, the derivative by each coefficient."""
        n_groups = len(self.basis)
        by_group = np.zeros((self.n_wide + self.n_narrow, len(self.orders), n_groups))
        for k, by_code in enumerate(by_entry.wide):
            by_group[k] = self.sums(by_code.reshape(n_groups, -1).T)
        by_group[self.n_wide :, 0] = by_entry.narrow
        return (by_group @ self.basis)[self.layout]

    @cached_property
    def _gatherer(self) -> sparse.csr_array:
        return self._stacked.T.tocsr()

    def sums(self, by_code: Array) -> Array:
        """Each column's sum, from the weight that each code has."""
        return self._gatherer @ by_code

    def squares(self, by_code: Array) -> Array:
        """Likewise, its sum of squares."""
        return self._gatherer.power(2) @ by_code

    def columns(self, codes: Array) -> Array:
        """(n, n_columns) float32, the constant first."""
        tables = [np.ones((1, 1), np.float32), *self.tables]
        with_constant = np.pad(self._with_pairs(codes), ((0, 0), (1, 0)))
        return looked_up(tables, with_constant)

    def spread(self, gradients: Array, codes: Array) -> Array:
        """(n, n_wide * n_columns + n_narrow): each row's derivatives by one group's weights."""
        gradients = gradients.astype(np.float32)
        columns = self.columns(codes)
        width = len(self.orders)
        spread = np.empty((len(codes), self.n_wide * width + self.n_narrow), np.float32)
        for k in range(self.n_wide):
            np.multiply(columns, gradients[k, :, None], out=spread[:, k * width : (k + 1) * width])
        spread[:, self.n_wide * width :] = gradients[self.n_wide :].T
        return spread

    def in_groups(self, mixture: Sequence[tuple[int, float]]) -> sparse.csr_array:
        """From the coefficients to the weights that `spread` is by, in a mix of groups."""
        terms = np.sum([weight * self.basis[group] for group, weight in mixture], axis=0)
        shares = terms[self.layout.term].astype(np.float32)
        return sparse.csr_array((shares, (self.slots, np.arange(self.size))))

    def row_gradients(self, gradients: Array, codes: Array, group: Array) -> Array:
        """(n, size): the terms of `gradient`, row by row."""
        shares = self.basis[:, self.layout.term].astype(np.float32)
        return self.spread(gradients, codes).take(self.slots, axis=1) * shares[group]


_ONES: WeakValueDictionary[int, Array] = WeakValueDictionary()


def _ones(size: int) -> Array:
    """Matrices of about one size share theirs, which then stay in the processor's cache."""
    step = 2 ** max(size.bit_length() - 3, 0)
    room = (size // step + 1) * step
    ones = _ONES.get(room)
    if ones is None:
        ones = np.ones(room)
        ones.flags.writeable = False
        _ONES[room] = ones
    return ones[:size]


def _plans(n_terms: int) -> list[tuple[int, int]]:
    """Spline terms for a number and levels for a category, from the richest to the leanest."""
    few = min(n_terms, 3)
    all_levels = [(terms, 255) for terms in range(n_terms, few - 1, -1)]
    return [*all_levels, (few, 64), (min(n_terms, 2), 16), (1, 4)]


def _table(feature: Feature, n_terms: int, n_levels: int) -> tuple[Array, Array]:
    """A feature's columns by code, and their orders. A missing number sits at the average."""
    flags = feature.indicators(n_levels)
    present = feature.shares[1:]
    curves = np.zeros((feature.size, 0))
    if not feature.categorical and np.count_nonzero(present) > 1:
        smooth = smooth_basis(feature.values[1:], present / present.sum(), n_terms)
        curves = np.vstack([np.zeros(smooth.shape[1]), smooth])
    orders = np.append(np.arange(1, curves.shape[1] + 1), np.full(flags.shape[1], FLAG))
    return np.hstack([curves, flags]).astype(np.float32), orders
