"""Pairs of features that interact, as one learned column or as a smooth surface.

Trees need many rows to find a product of two features, which one coefficient describes. A score
test of every pair costs one matrix product. For the best few, products of simple shapes are weighed
by their Bayes factors, as in a single-effect regression (Wang et al., 2020).
"""

from functools import cache
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, logsumexp, softmax

from latelift.cohort.encoding import looked_up
from latelift.learners.additive.design import FLAG, PRODUCT, SURFACE, Design, Pair, Term
from latelift.learners.additive.misfit import (
    Misfit,
    cuts,
    in_any_block,
    log_bayes_factor,
    standardised,
)
from latelift.parallel.parts import in_threads
from latelift.types import Array

MOST_PAIRS = 15  # that pass the screen
MOST_FLAGS = 12  # of one category, that a pair may use
MOST_BINS = 40  # of one number, in a pair's table
HOPELESS = 10.0  # the pairs that chance alone would put ahead of one that is not worth a look
# The prior chances of a line, a parabola, the rank, and a jump somewhere.
SHAPE_CHANCES = np.array([0.3, 0.1, 0.2, 0.4])
SURFACE_CHANCE = 0.3  # the prior chance of a surface, against one column
SURFACE_SIZE = 0.1  # expected of each of a surface's coefficients
SURFACE_DEGREE = 4  # the most that the orders of a surface's two factors add up to


class Binned(NamedTuple):
    """A feature's bin for each code and, by bin, its leading columns and its simple shapes."""

    bins: Array  # (n_codes,)
    columns: Array  # (n_bins, n_columns)
    orders: Array  # (n_columns,)
    shapes: Array  # (n_bins, n_shapes)
    chances: Array  # (n_shapes,): each shape's prior chance


def pairs(misfit: Misfit) -> list[Term]:
    """The likeliest pairs. The evidence allows for the count of all pairs."""
    best, count = _screened(misfit)

    @cache
    def binned(feature: int) -> Binned:
        return _binned(misfit, feature)

    def term_of(features: tuple[int, int]) -> Term:
        first, second = features
        return _term(misfit, first, second, binned(first), binned(second))

    found = in_threads(term_of, best)
    return [term._replace(evidence=term.evidence - np.log(count)) for term in found]


def _screened(misfit: Misfit) -> tuple[list[tuple[int, int]], int]:
    """The pairs whose plain product best explains some block's gradient, and the count of all."""
    n_features = misfit.codes.shape[1]
    tables = [_leading(misfit.design, feature, highest=1)[0] for feature in range(n_features)]
    owners = np.repeat(np.arange(n_features), [table.shape[1] for table in tables])
    every = list(combinations(np.unique(owners).tolist(), 2))
    if len(every) <= MOST_PAIRS:
        return every, len(every)

    first, second = np.array(every).T
    columns = looked_up(tables, misfit.codes)  # (n, n_columns)
    squares = columns**2
    mean_squares = squares.mean(axis=0)
    owned = (owners[:, None] == np.arange(n_features)).astype(float)  # (n_columns, n_features)
    widths = owned.sum(axis=0)
    dof = widths[first] * widths[second]

    def score_test(block: Array) -> Array:
        """Each pair's p-value in one block."""
        gradient = block.astype(np.float32)[:, None]
        score = columns.T @ (gradient * columns)
        weighted = gradient * squares
        seen = weighted.T @ weighted
        # With few responses the variance seen is often too low; independence gives a floor.
        if_independent = np.outer(mean_squares, mean_squares) * (gradient**2).sum()
        variance = np.maximum(seen, 0.5 * if_independent)
        by_columns = score**2 / np.maximum(variance, 1e-30)
        by_features = owned.T @ by_columns @ owned
        return chdtrc(dof, by_features[first, second])

    p_values = np.min(in_threads(score_test, list(misfit.gradients)), axis=0)
    ahead_by_chance = p_values * len(misfit.gradients) * len(every)
    best = np.argsort(ahead_by_chance, kind="stable")[:MOST_PAIRS]
    return [every[k] for k in best if ahead_by_chance[k] < HOPELESS], len(every)


def _term(misfit: Misfit, first: int, second: int, one: Binned, other: Binned) -> Term:
    """A surface or one column, whichever is likelier, with the evidence for either."""
    grid = (len(one.shapes), len(other.shapes))
    pair = Pair(first, second, rows=one.bins * grid[1], columns=other.bins)
    shares, scores, information = misfit.by_code(pair.joint(misfit.codes), grid[0] * grid[1])
    total_information = information.sum(axis=1)[:, None, None]

    def products(left: Array, right: Array) -> tuple[Array, Array]:
        """(n_blocks, n_left, n_right): the score and information of each product of two columns."""
        score = left.T @ scores.reshape(-1, *grid) @ right
        seen = (left**2).T @ information.reshape(-1, *grid) @ right**2
        if_independent = (left**2).T @ shares.reshape(grid) @ right**2 * total_information
        return score, np.maximum(seen, 0.5 * if_independent)

    shape_score, shape_information = products(one.shapes, other.shapes)
    shape_factors = log_bayes_factor(shape_score, shape_information)
    log_posterior = in_any_block(shape_factors) + np.log(np.outer(one.chances, other.chances))
    for_column = logsumexp(log_posterior) + np.log1p(-SURFACE_CHANCE)

    degrees = np.add.outer(one.orders, other.orders)
    in_surface = degrees <= SURFACE_DEGREE
    surface_score, surface_information = products(one.columns, other.columns)
    surface_factors = log_bayes_factor(surface_score, surface_information, SURFACE_SIZE)
    by_block = surface_factors[:, in_surface].sum(axis=1)
    for_surface = in_any_block(by_block) + np.log(SURFACE_CHANCE)

    evidence = float(np.logaddexp(for_column, for_surface))
    if for_surface > for_column:
        table = np.kron(one.columns, other.columns)[:, in_surface.ravel()]
        orders = np.where(degrees[in_surface] == 2, PRODUCT, SURFACE)
        return Term(pair, table, orders, evidence)

    # Average the products, each turned as its score is in the block that shows the best of them.
    best_product = np.argmax(log_posterior)
    block = np.argmax(shape_factors.reshape(len(shape_factors), -1)[:, best_product])
    signed_chances = softmax(log_posterior) * np.sign(shape_score[block])
    column = one.shapes @ signed_chances @ other.shapes.T
    return Term(pair, standardised(column.reshape(-1, 1), shares), np.array([PRODUCT]), evidence)


def _leading(design: Design, feature: int, highest: int) -> tuple[Array, Array]:
    """A feature's smoothest columns, or its first flags, with their orders."""
    orders = design.orders[design.owners == feature]
    wanted = (orders <= highest) & (_only_flags(design, feature) | (orders != FLAG))
    kept = np.flatnonzero(wanted)[:MOST_FLAGS]
    return design.tables[feature][:, kept], np.maximum(orders[kept], 1)


def _binned(misfit: Misfit, feature: int) -> Binned:
    table, orders = _leading(misfit.design, feature, highest=3)
    bin_feature = _binned_flags if _only_flags(misfit.design, feature) else _binned_number
    return bin_feature(table, orders, misfit.codes[:, feature])


def _binned_flags(table: Array, orders: Array, codes: Array) -> Binned:
    """Codes with the same flags share a bin. Each flag is a shape, and all are as likely."""
    columns, bins = np.unique(table, axis=0, return_inverse=True)
    columns = columns.astype(float)
    bins = bins.ravel()
    shares = np.bincount(bins[codes], minlength=len(columns)) / len(codes)
    chances = np.ones(len(orders)) / len(orders)
    return Binned(bins, columns, orders, standardised(columns, shares), chances)


def _binned_number(table: Array, orders: Array, codes: Array) -> Binned:
    """Neighbouring codes share a bin. Bin 0 is for missing, where every shape is at its average."""
    n_bins = min(len(table), MOST_BINS)
    n_present = len(table) - 1
    bins = np.append(0, 1 + np.arange(n_present) * (n_bins - 1) // n_present)
    columns = np.array([table[bins == k].mean(axis=0) for k in range(n_bins)], float)
    present = np.bincount(bins[codes], minlength=n_bins)[1:] / len(codes)

    line_and_parabola = columns[1:, :2]
    rank = np.cumsum(present) - present / 2
    places, place_chances = cuts(present)
    steps = np.arange(len(present))[:, None] > places
    shapes = standardised(np.column_stack([line_and_parabola, rank, steps]), present)
    shapes = np.pad(shapes, ((1, 0), (0, 0)))

    smooth_chances = SHAPE_CHANCES[: line_and_parabola.shape[1]]
    rank_chance, jump_chance = SHAPE_CHANCES[2:]
    chances = np.r_[smooth_chances, rank_chance, jump_chance * place_chances]
    return Binned(bins, columns, orders, shapes, chances / chances.sum())


def _only_flags(design: Design, feature: int) -> bool:
    return bool((design.orders[design.owners == feature] == FLAG).all())
