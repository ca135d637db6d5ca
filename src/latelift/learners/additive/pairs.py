"""Pairs of features that interact beyond doubt, added to an additive model as smooth surfaces.

Trees need many rows to find a product of two features, which one coefficient describes. A score
test of every pair costs one matrix product, so those that pass join the model before trees start.
"""

from dataclasses import replace

import numpy as np
from scipy.special import chdtrc

from latelift.arrays import Array
from latelift.cohort.encoding import looked_up
from latelift.learners.additive import solver
from latelift.learners.additive.design import FLAG, PRODUCT, SURFACE, Design, Pair
from latelift.learners.additive.problem import Problem
from latelift.learners.additive.solver import Solution

FALSE_PAIRS = 0.01  # the chance of finding any pair where there is none
FURTHER_PAIRS = 1.0  # false pairs to put up with, once one is certain
MOST_PAIRS, MOST_COEFFICIENTS = 12, 600
MOST_FLAGS, MOST_BINS = 12, 40


def with_pairs(problem: Problem, solution: Solution) -> tuple[Problem, Solution]:
    """The model with its interacting pairs, tuned on the sample; unchanged if there are none."""
    design, sampled = problem.design, problem.on_sample()
    tables, orders, pairs = list(design.tables), [design.orders], list[Pair]()
    room = MOST_COEFFICIENTS // (design.n_wide * design.basis.shape[1])
    for first, second in _interacting(sampled, solution.coefficients):
        pair, table, order = _surface(design, first, second)
        if len(order) <= room:
            tables, orders, pairs = [*tables, table], [*orders, order], [*pairs, pair]
            room -= len(order)
    if not pairs:
        return problem, solution
    wider = replace(design, tables=tables, orders=np.concatenate(orders), pairs=pairs)
    start = np.zeros(wider.size)
    start[wider.layout[1] < len(design.orders)] = solution.coefficients
    problem = problem.with_design(wider)
    return problem, solver.tune(problem.on_sample(), start, solution.prior.widened(design, wider))


def _leading(design: Design, feature: int, highest: int) -> tuple[Array, Array]:
    """A feature's smoothest columns, or its first flags, with their orders."""
    orders = design.orders[design.owners == feature]
    wanted = (orders <= highest) & (_only_flags(design, feature) | (orders != FLAG))
    kept = np.flatnonzero(wanted)[:MOST_FLAGS]
    return design.tables[feature][:, kept], np.maximum(orders[kept], 1)


def _interacting(problem: Problem, coefficients: Array) -> list[tuple[int, int]]:
    """Pairs whose product explains the gradient, in all arms alike or between them; best first."""
    design, rows = problem.design, problem.task.sample
    tables = [_leading(design, j, 1)[0] for j in range(len(design.tables))]
    owners = np.repeat(np.arange(len(tables)), [table.shape[1] for table in tables])
    if len(np.unique(owners)) < 2:
        return []
    columns, (group, gradients) = (
        looked_up(tables, rows.codes),
        problem.sample_gradients(coefficients),
    )
    squares, owned = columns**2, (owners[:, None] == np.arange(len(tables))).astype(float)
    sizes, widths = squares.mean(axis=0), owned.sum(axis=0)
    terms = design.basis[group, : 3 if design.specific else 1]
    terms = np.column_stack([terms[:, 0], terms[:, 1:] - terms[:, 1:].mean(axis=0)])
    tests, dof = [], np.maximum(np.outer(widths, widths), 1)
    for gradient in gradients[: min(design.n_wide, 4)]:
        for term in terms.T:
            pull = (rows.weight * gradient * term).astype(np.float32)[:, None]
            score, variance = columns.T @ (pull * columns), squares.T @ (pull**2 * squares)
            # With few responses the variance seen is often too low; independence gives a floor.
            typical = np.outer(sizes, sizes) * (pull**2).sum()
            statistic = score**2 / np.maximum(np.maximum(variance, 0.5 * typical), 1e-30)
            tests.append(chdtrc(dof, owned.T @ statistic @ owned))
    first, second = np.triu_indices(len(tables), 1)
    expected = np.min(tests, axis=0)[first, second] * len(tests) * len(first)
    best = np.argsort(expected, kind="stable")[:MOST_PAIRS]
    if expected[best[0]] > FALSE_PAIRS:
        return []
    return [(int(first[k]), int(second[k])) for k in best if expected[k] < FURTHER_PAIRS]


def _surface(design: Design, first: int, second: int) -> tuple[Pair, Array, Array]:
    """The pair's joint code, and its table: products of the two features' smoothest columns."""
    bins, tables, orders = zip(_binned(design, first), _binned(design, second), strict=True)
    total = np.add.outer(*orders).ravel()
    kept = total <= 4
    pair = Pair(first, second, bins[0] * len(tables[1]), bins[1])
    return pair, np.kron(*tables)[:, kept], np.where(total[kept] == 2, PRODUCT, SURFACE)


def _binned(design: Design, feature: int) -> tuple[Array, Array, Array]:
    """Each code's bin, and the feature's leading columns by bin, with their orders."""
    table, orders = _leading(design, feature, 3)
    if len(table) <= MOST_BINS or _only_flags(design, feature):
        table, bins = np.unique(table, axis=0, return_inverse=True)
        return bins.ravel(), table, orders
    neighbours = np.linspace(1, MOST_BINS, len(table) - 1, endpoint=False).astype(int)
    bins = np.append(0, neighbours)  # missing keeps a bin of its own
    return bins, np.array([table[bins == k].mean(axis=0) for k in range(MOST_BINS)]), orders


def _only_flags(design: Design, feature: int) -> bool:
    return bool((design.orders[design.owners == feature] == FLAG).all())
