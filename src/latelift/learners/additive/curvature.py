"""The sum of the outer products of rows' gradients: exactly, or roughly at a fraction of the cost.

Both are first summed within each group, by that group's own weights, and then shared out.
"""

from collections.abc import Iterable
from functools import reduce

import numpy as np

from latelift.learners.additive.design import Design
from latelift.parallel.parts import in_threads, slices
from latelift.types import Array

BLOCK_ROWS = 5_000


def outer_products(design: Design, gradients: Array, codes: Array, group: Array) -> Array:
    """(size, size), from each row's derivatives by its outputs."""

    def products(at: Array) -> Array:
        spread = design.spread(gradients[:, at], codes[at])
        return spread.T @ spread

    return _shared(
        design,
        (reduce(np.add, in_threads(products, blocks)) for blocks in _blocks(design, group)),
    )


def column_correlations(design: Design, codes: Array, group: Array, weight: Array) -> list[Array]:
    """Each group's correlations between the design's columns, about 0."""

    def products(at: Array) -> Array:
        columns = design.columns(codes[at])
        columns *= np.sqrt(weight[at, None]).astype(np.float32)
        return columns.T @ columns

    return [_unit(reduce(np.add, in_threads(products, b))) for b in _blocks(design, group)]


def rough_products(
    design: Design, correlations: list[Array], crossed: Array, by_code: Array
) -> Array:
    """The products if gradients were independent of the features, scaled to the exact diagonal.

    This is a Kronecker product in each group (Martens and Grosse, 2015). `crossed` is (n_groups,
    n_outputs, n_outputs): the sums of the gradients' products. `by_code` is (n_groups, all codes,
    n_wide): the sums of their squares.
    """
    wide, width = design.n_wide, len(design.orders)
    output = np.append(np.repeat(np.arange(wide), width), wide + np.arange(design.n_narrow))
    column = np.append(np.tile(np.arange(width), wide), np.zeros(design.n_narrow, int))

    def products(columns: Array, outputs: Array, squares: Array) -> Array:
        sizes = np.sqrt(np.append(design.squares(squares).T, np.diag(outputs)[wide:]))
        scaled = (_unit(outputs)[:, output] * sizes).astype(np.float32)
        block = columns.take(column, 1).take(column, 0)
        block *= scaled[output]
        block *= sizes.astype(np.float32)[:, None]
        return block

    return _shared(design, map(products, correlations, crossed, by_code))


def _blocks(design: Design, group: Array) -> list[list[Array]]:
    own = (np.flatnonzero(group == number) for number in range(len(design.basis)))
    return [[rows[at] for at in slices(len(rows), BLOCK_ROWS)] for rows in own]


def _unit(products: Array) -> Array:
    sizes = np.sqrt(np.diag(products)).clip(1e-15)
    return products / sizes / sizes[:, None]


def _shared(design: Design, by_group: Iterable[Array]) -> Array:
    """From each group's products to the coefficients'."""
    basis, slots = design.basis.astype(np.float32), design.slots
    if design.specific:  # every slot has every term, so one matrix product does it
        shares, blocks = basis[:, :, None] * basis[:, None], np.array(list(by_group))
        total = np.tensordot(shares, blocks, (0, 0)).transpose(2, 0, 3, 1)
        return total.astype(float, order="C").reshape(design.size, design.size)
    total = np.zeros((design.size, design.size))
    for share, block in zip(basis[:, design.layout[2]], by_group, strict=True):
        total += block.take(slots, 0).take(slots, 1) * share * share[:, None]
    return total
