"""Pairs of features that interact, as one learned column or as a smooth surface.

Trees need many rows to find a product of two features, which one coefficient describes. A score
test of every pair costs one matrix product. For the best few, products of simple shapes are weighed
by their Bayes factors, as in a single-effect regression (Wang et al., 2020).
"""

from functools import cache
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

MOST_PAIRS, MOST_FLAGS, MOST_BINS = 15, 12, 40
HOPELESS = 10.0  # the pairs that chance alone would put ahead of one that is not worth a look
# The prior chances of a line, a parabola, the rank, and a jump somewhere.
SHAPE_CHANCES = np.array([0.3, 0.1, 0.2, 0.4])
SURFACE_CHANCE, SURFACE_SIZE = 0.3, 0.1


class Binned(NamedTuple):
    """A feature's bin for each code and, by bin, its leading columns and its simple shapes."""

    bins: Array
    columns: Array
    orders: Array
    shapes: Array
    chances: Array


def pairs(misfit: Misfit) -> list[Term]:
    """The likeliest pairs. The evidence allows for the count of all pairs."""
    best, count = _screened(misfit)
    binned = cache(lambda feature: _binned(misfit, feature))
    found = in_threads(lambda pair: _term(misfit, *pair, *map(binned, pair)), best)
    return [term._replace(evidence=term.evidence - np.log(count)) for term in found]


def _screened(misfit: Misfit) -> tuple[list[tuple[int, int]], int]:
    """The pairs whose plain product best explains some block's gradient, and the count of all."""
    tables = [_leading(misfit.design, j, 1)[0] for j in range(misfit.codes.shape[1])]
    owners = np.repeat(np.arange(len(tables)), [table.shape[1] for table in tables])
    used = np.unique(owners)
    first, second = (used[side] for side in np.triu_indices(len(used), 1))
    every = list(zip(first.tolist(), second.tolist(), strict=True))
    if len(every) <= MOST_PAIRS:
        return every, len(every)
    columns = looked_up(tables, misfit.codes)
    squares, owned = columns**2, (owners[:, None] == np.arange(len(tables))).astype(float)
    sizes, widths = squares.mean(axis=0), owned.sum(axis=0)

    def test(gradient: Array) -> Array:
        pull = gradient.astype(np.float32)[:, None]
        weighted = pull * squares
        score, variance = columns.T @ (pull * columns), weighted.T @ weighted
        # With few responses the variance seen is often too low; independence gives a floor.
        typical = np.outer(sizes, sizes) * (pull**2).sum()
        statistic = score**2 / np.maximum(np.maximum(variance, 0.5 * typical), 1e-30)
        return chdtrc(widths[first] * widths[second], (owned.T @ statistic @ owned)[first, second])

    expected = (
        np.min(in_threads(test, list(misfit.gradients)), axis=0)
        * len(misfit.gradients)
        * len(every)
    )
    best = np.argsort(expected, kind="stable")[:MOST_PAIRS]
    return [every[k] for k in best if expected[k] < HOPELESS], len(every)


def _term(misfit: Misfit, first: int, second: int, one: Binned, other: Binned) -> Term:
    shape = (len(one.shapes), len(other.shapes))
    pair = Pair(first, second, one.bins * shape[1], other.bins)
    joint = pair.rows[misfit.codes[:, first]] + pair.columns[misfit.codes[:, second]]
    shares, scores, information = misfit.by_code(joint, shape[0] * shape[1])

    def products(left: Array, right: Array) -> tuple[Array, Array]:
        """The score and information of each product of two columns."""
        seen = (left**2).T @ information.reshape(-1, *shape) @ right**2
        typical = (
            (left**2).T @ shares.reshape(shape) @ right**2 * information.sum(axis=1)[:, None, None]
        )
        return left.T @ scores.reshape(-1, *shape) @ right, np.maximum(seen, 0.5 * typical)

    score, variance = products(one.shapes, other.shapes)
    factors = log_bayes_factor(score, variance)
    posterior = in_any_block(factors) + np.log(np.outer(one.chances, other.chances))
    single = logsumexp(posterior) + np.log1p(-SURFACE_CHANCE)
    orders = np.add.outer(one.orders, other.orders)
    each = log_bayes_factor(*products(one.columns, other.columns), SURFACE_SIZE)[:, orders <= 4]
    smooth = in_any_block(each.sum(axis=1)) + np.log(SURFACE_CHANCE)
    evidence = float(np.logaddexp(single, smooth))
    if smooth > single:
        table = np.kron(one.columns, other.columns)[:, orders.ravel() <= 4]
        return Term(pair, table, np.where(orders[orders <= 4] == 2, PRODUCT, SURFACE), evidence)
    block = np.argmax(factors.reshape(len(factors), -1)[:, np.argmax(posterior)])
    column = one.shapes @ (softmax(posterior) * np.sign(score[block])) @ other.shapes.T
    return Term(pair, standardised(column.reshape(-1, 1), shares), np.array([PRODUCT]), evidence)


def _leading(design: Design, feature: int, highest: int) -> tuple[Array, Array]:
    """A feature's smoothest columns, or its first flags, with their orders."""
    orders = design.orders[design.owners == feature]
    wanted = (orders <= highest) & (_only_flags(design, feature) | (orders != FLAG))
    kept = np.flatnonzero(wanted)[:MOST_FLAGS]
    return design.tables[feature][:, kept], np.maximum(orders[kept], 1)


def _binned(misfit: Misfit, feature: int) -> Binned:
    """Bin 0 of a number is for missing, where every shape is at its average."""
    (table, orders), flags = (
        _leading(misfit.design, feature, 3),
        _only_flags(misfit.design, feature),
    )
    if flags:
        table, bins = np.unique(table, axis=0, return_inverse=True)
    else:
        count = min(len(table), MOST_BINS)
        bins = np.append(0, 1 + np.arange(len(table) - 1) * (count - 1) // (len(table) - 1))
        table = np.array([table[bins == k].mean(axis=0) for k in range(count)])
    bins, table = bins.ravel(), table.astype(float)
    shares = np.bincount(bins[misfit.codes[:, feature]], minlength=len(table)) / len(misfit.codes)
    if flags:
        return Binned(
            bins, table, orders, standardised(table, shares), np.ones(len(orders)) / len(orders)
        )
    present, (places, chances) = shares[1:], cuts(shares[1:])
    steps = np.arange(len(present))[:, None] > places
    shapes = np.column_stack([table[1:, :2], np.cumsum(present) - present / 2, steps])
    prior = np.r_[SHAPE_CHANCES[: len(orders[:2])], SHAPE_CHANCES[2], SHAPE_CHANCES[3] * chances]
    shapes = np.pad(standardised(shapes, present), ((1, 0), (0, 0)))
    return Binned(bins, table, orders, shapes, prior / prior.sum())


def _only_flags(design: Design, feature: int) -> bool:
    return bool((design.orders[design.owners == feature] == FLAG).all())
