from itertools import product

import numpy as np
import pytest

from latelift.cohort.encoding import Encoding, Feature
from latelift.cohort.tree import Leaf, assign
from latelift.parallel.parts import LocalParts
from latelift.policy import splits
from latelift.policy.histograms import Gains, Histograms
from latelift.policy.search import grow
from latelift.policy.stakes import Stakes


def tree(codes, net, depth, load=None, without=None):
    n, n_arms = net.shape
    encoding = Encoding([Feature.of_numbers(j, 1.0 * x, np.ones(n)) for j, x in enumerate(codes.T)])
    chunks = np.array_split(np.arange(n), 3)
    parts = LocalParts([Gains.of(codes[at], at % 2, np.ones(len(at)), net[at]) for at in chunks])
    stakes = Stakes(1.0, np.zeros(n_arms), np.zeros(n_arms) if load is None else load, 0.0, {})
    return grow(Histograms(parts, encoding, 2), stakes, depth, without)


def grid(*sizes, copies):
    return np.tile(
        np.array(list(product(*(range(1, k + 1) for k in sizes))), np.uint8), (copies, 1)
    )


@pytest.mark.parametrize("load", [[0, 0, 0], [0, 2, 2], [0, 4, 0.5]])
@pytest.mark.parametrize("seed", range(3))
def test_matches_trying_every_tree(monkeypatch, load, seed):
    monkeypatch.setattr(splits, "HURDLE", 0.0)
    cells, load = grid(5, 5, copies=1), np.array(load)
    net, rows = np.random.default_rng(seed).normal(size=(25, 3)), np.arange(25)
    cuts = [cells[:, j] <= cut for j in (0, 1) for cut in range(1, 6)]
    stumps = np.array([np.where(c, a, b) for c in cuts for a, b in product(range(3), repeat=2)])
    every = np.concatenate([np.where(c, stumps[:, None], stumps).reshape(-1, 25) for c in cuts])
    best = net[rows, every][load[every].mean(axis=1) <= 1].sum(axis=1).max()
    chosen = assign(tree(grid(5, 5, copies=20), np.tile(net, (20, 1)), 2, load), cells)
    assert load[chosen].mean() <= 1
    assert net[rows, chosen].sum() == pytest.approx(best)


def test_finds_a_first_split_that_pays_only_through_the_second():
    codes = grid(4, 4, 4, copies=30)
    wanted = (codes[:, 0] > 2) ^ (codes[:, 2] > 2)
    net = np.column_stack([0 * wanted, 2.0 * wanted - 1])
    assert (assign(tree(codes, net, 2), codes) == wanted).all()


def test_a_deeper_tree_finds_a_corner_among_many_features():
    codes = np.random.default_rng(0).integers(1, 5, (4_000, 14)).astype(np.uint8)
    wanted = (codes[:, [3, 9, 13]] > 2).all(axis=1)
    net = np.column_stack([0 * wanted, 1.4 * wanted - 0.4])
    assert (assign(tree(codes, net, 3), codes) == wanted).all()
    shallow, deep = (assign(tree(codes, net, d, np.array([0, 7.0])), codes) for d in (2, 4))
    assert deep.mean() <= 1 / 7
    assert deep @ net[:, 1] > shallow @ net[:, 1]


def test_noise_does_not_split_a_clear_gain():
    rng = np.random.default_rng(0)
    codes = rng.integers(1, 9, (5_000, 3)).astype(np.uint8)
    net = np.column_stack([np.zeros(5_000), rng.normal(0.3, 1, 5_000)])
    assert tree(codes, net, 2) == Leaf(1, 1.0)


def test_a_fold_has_no_say_in_its_own_tree():
    codes = grid(5, 5, copies=20)
    net = np.random.default_rng(0).normal(size=(500, 2)) + np.outer(codes[:, 0] - 3.0, [0, 1])
    changed = net - np.outer(np.arange(500) % 2, [0, 100])
    assert tree(codes, net, 2, without=1) == tree(codes, changed, 2, without=1)
    assert tree(codes, net, 2) != tree(codes, changed, 2)
