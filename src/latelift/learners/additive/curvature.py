"""The sum of the outer products of rows' gradients: exactly, or roughly at a fraction of the cost.

Both are first summed within each group, by that group's own weights, and then shared out.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import reduce

import numpy as np

from latelift.learners.additive.design import Design
from latelift.parallel.parts import in_threads, slices
from latelift.types import Array

BLOCK_ROWS = 5_000  # whose columns a thread holds at once


def outer_products(design: Design, gradients: Array, codes: Array, group: Array) -> Array:
    """(size, size), from each row's derivatives by its outputs."""

    def products(at: Array) -> Array:
        spread = design.spread(gradients[:, at], codes[at])
        return spread.T @ spread

    return _shared(design, _summed_by_group(products, design, group))


def column_correlations(design: Design, codes: Array, group: Array, weight: Array) -> list[Array]:
    """Each group's correlations between the design's columns, about 0."""

    def products(at: Array) -> Array:
        columns = design.columns(codes[at])
        columns *= np.sqrt(weight[at, None]).astype(np.float32)
        return columns.T @ columns

    return [_correlations(total) for total in _summed_by_group(products, design, group)]


def rough_products(
    design: Design, correlations: list[Array], crossed: Array, by_code: Array
) -> Array:
    """The products if gradients were independent of the features, scaled to the exact diagonal.

    This is a Kronecker product in each group (Martens and Grosse, 2015). `crossed` is (n_groups,
    n_outputs, n_outputs): the sums of the gradients' products. `by_code` is (n_groups, all codes,
    n_wide): the sums of their squares.
    """
    n_wide = design.n_wide
    width = len(design.orders)
    # The output and the column behind each of a group's weights, in the order of `Design.spread`.
    output = np.append(np.repeat(np.arange(n_wide), width), n_wide + np.arange(design.n_narrow))
    column = np.append(np.tile(np.arange(width), n_wide), np.zeros(design.n_narrow, int))

    def products(of_columns: Array, of_outputs: Array, squares: Array) -> Array:
        diagonal = np.append(design.squares(squares).T, np.diag(of_outputs)[n_wide:])
        sizes = np.sqrt(diagonal)
        scaled = (_correlations(of_outputs)[:, output] * sizes).astype(np.float32)
        block = of_columns.take(column, axis=1).take(column, axis=0)
        block *= scaled[output]
        block *= sizes.astype(np.float32)[:, None]
        return block

    return _shared(design, map(products, correlations, crossed, by_code))


def _summed_by_group(
    function: Callable[[Array], Array], design: Design, group: Array
) -> Iterator[Array]:
    """For each group in turn, the sum of `function(positions)` over blocks of its rows."""
    for number in range(len(design.basis)):
        own = np.flatnonzero(group == number)
        blocks = [own[at] for at in slices(len(own), BLOCK_ROWS)]
        yield reduce(np.add, in_threads(function, blocks))


def _correlations(products: Array) -> Array:
    sizes = np.sqrt(np.diag(products)).clip(1e-15)
    return products / sizes / sizes[:, None]


def _shared(design: Design, by_group: Iterable[Array]) -> Array:
    """From each group's products to the coefficients'."""
    basis = design.basis.astype(np.float32)
    if design.specific:  # every slot has every term, so one matrix product does it
        shares = basis[:, :, None] * basis[:, None]  # (n_groups, n_terms, n_terms)
        blocks = np.array(list(by_group))  # (n_groups, n_slots, n_slots)
        total = np.tensordot(shares, blocks, (0, 0)).transpose(2, 0, 3, 1)
        return total.astype(float, order="C").reshape(design.size, design.size)
    slots = design.slots
    total = np.zeros((design.size, design.size))
    for share, block in zip(basis[:, design.layout.term], by_group, strict=True):
        total += block.take(slots, axis=0).take(slots, axis=1) * share * share[:, None]
    return total
