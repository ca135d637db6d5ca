"""The tree with the highest gain that keeps within a limit.

Two levels are searched exhaustively, as a first split may pay only through the second. A deeper
tree keeps the first split of that search, and searches again on each side. The limit is cut into
steps, and each node reports its best gain for every number of steps, so it is shared out exactly.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from latelift.policy.histograms import GAINS, WEIGHT, Histograms
from latelift.policy.splits import Splits, noise
from latelift.policy.stakes import Stakes
from latelift.policy.tree import Branch, Leaf, Node, Path, Split, joined
from latelift.types import Array

N_STEPS = 200
SMALLEST_LEAF, FEWEST_ROWS = 0.01, 20


@dataclass(frozen=True, eq=False)
class Limits:
    """There are `steps` in all, and a unit of weight in each arm takes `usage` of them."""

    steps: int
    usage: Array
    least: float
    weight: float


def grow(histograms: Histograms, stakes: Stakes, depth: int, without: int | None) -> Node:
    """The tree for the rows outside one fold, or for all."""
    weight = float(histograms.sums((), [()], without)[0][WEIGHT])
    if weight <= 0:
        return Leaf(0, 1.0)
    steps = N_STEPS if stakes.limited else 0
    least = weight * min(SMALLEST_LEAF, 0.25 / max(stakes.load.max(), 1.0))
    limits = Limits(steps, steps * stakes.load / weight, max(least, FEWEST_ROWS), weight)
    fixed: dict[Path, Split] = {}
    paths: list[Path] = [()]
    while True:
        nodes = [_Search(Splits.at(histograms, p, without), limits, min(depth, 2)) for p in paths]
        rooms = _shared([node.frontier for node in nodes], steps)
        found = {p: node.best(room) for p, node, room in zip(paths, nodes, rooms, strict=True)}
        if depth <= 2:
            return _assembled((), fixed, found)
        fixed |= {path: node.split for path, node in found.items() if isinstance(node, Branch)}
        paths = [new for p in paths for new in (_sides(p, fixed[p]) if p in fixed else [p])]
        depth -= 1


class _Search:
    """Every tree of up to two levels at one node."""

    def __init__(self, splits: Splits, limits: Limits, depth: int) -> None:
        self.splits, self.limits = splits, limits
        joint = splits.joint[:, : None if depth == 2 else 1, : None if depth else 1]
        self.sides = (joint, joint[:, :1] - joint)
        entry = self._entry(joint[:, None, :, 0])
        self.left, self.right = (self._frontiers(side) for side in self.sides)
        self.left += entry.T

    @cached_property
    def frontier(self) -> Array:
        """The best gain within each number of steps."""
        return _pooled(self.left, self.right).max(axis=0)

    def best(self, room: int) -> Node:
        gains = self.left[:, : room + 1] + self.right[:, room::-1]
        root, used = map(int, np.unravel_index(np.argmax(gains), gains.shape))
        left = self._stump(self.sides[0][:, [root]], used)
        if root == 0:
            return left
        right = self._stump(self.sides[1][:, [root]], room - used)
        return joined(self.splits.split(root), left, right)

    def _entry(self, left: Array) -> Array:
        """(n_sets, n_splits): less the hurdle of each split of each set of rows, or -inf if it
        leaves too few on a side. `left` is (n_channels, n_sets, n_splits)."""
        whole = left[:, :, :1]
        enough = np.minimum(left[WEIGHT], whole[WEIGHT] - left[WEIGHT]) >= self.limits.least
        enough[:, 0] = True
        hurdles = self.splits.hurdles[: left.shape[2]]
        return np.where(enough, -hurdles * noise(left, whole), -np.inf)

    def _choice(self, left: Array, right: Array, arms: tuple[int, ...]) -> tuple[Array, Array]:
        """The gain and the steps of giving two arms to the sides of each split."""
        gain, steps = np.zeros(left.shape[1:]), np.zeros(left.shape[1:])
        for side, arm in zip((left, right), arms, strict=True):
            if arm:
                gain += side[GAINS][arm - 1]
                steps += side[WEIGHT] * self.limits.usage[arm]
        return gain, np.ceil(steps - 1e-9).clip(0, self.limits.steps + 1).astype(np.intp)

    def _frontiers(self, left: Array) -> Array:
        """(n_sets, steps + 1): the best gain of at most one split of each set of rows."""
        right, entry = left[:, :, :1] - left, self._entry(left)
        if not self.limits.steps:
            gains = sum(side[GAINS].max(axis=0, initial=0) for side in (left, right))
            return (entry + gains).max(axis=1, keepdims=True)
        best = np.full((len(entry), self.limits.steps + 2), -np.inf)
        starts = np.arange(len(best))[:, None] * best.shape[1]
        for arms in product(range(len(self.limits.usage)), repeat=2):
            at = slice(1 if arms[0] == arms[1] else None)  # one arm needs no split
            gain, steps = self._choice(left[:, :, at], right[:, :, at], arms)
            np.maximum.at(best.ravel(), (starts + steps).ravel(), (entry[:, at] + gain).ravel())
        return np.maximum.accumulate(best[:, :-1], axis=1)

    def _stump(self, left: Array, room: int) -> Node:
        right, entry = left[:, :, :1] - left, self._entry(left)[0]
        pairs = list(product(range(len(self.limits.usage)), repeat=2))
        choices = (self._choice(left, right, arms) for arms in pairs)
        gains = np.array([np.where(s[0] <= room, entry + g[0], -np.inf) for g, s in choices])
        pair, number = map(int, np.unravel_index(np.argmax(gains), gains.shape))
        first, second = (
            Leaf(arm, float(side[WEIGHT, 0, number] / self.limits.weight))
            for arm, side in zip(pairs[pair], (left, right), strict=True)
        )
        return joined(self.splits.split(number), first, second) if number else first


def _pooled(first: Array, second: Array) -> Array:
    """The frontier of two nodes that share their steps, which are on the last axis."""
    both, size = first[..., :1] + second, first.shape[-1]
    for used in range(1, size):
        rest = both[..., used:]
        np.maximum(rest, first[..., used, None] + second[..., : size - used], out=rest)
    return both


def _shared(frontiers: list[Array], room: int) -> list[int]:
    """The steps for each node that give the highest gain in all."""
    rests = [np.zeros(room + 1)]
    for frontier in frontiers[:0:-1]:
        rests.append(_pooled(frontier, rests[-1]))
    rooms = []
    for frontier, rest in zip(frontiers, rests[::-1], strict=True):
        rooms.append(int(np.argmax(frontier[: room + 1] + rest[room::-1])))
        room -= rooms[-1]
    return rooms


def _sides(path: Path, split: Split) -> list[Path]:
    return [(*path, (split, side)) for side in (True, False)]


def _assembled(path: Path, fixed: dict[Path, Split], found: dict[Path, Node]) -> Node:
    if path in found:
        return found[path]
    left, right = (_assembled(side, fixed, found) for side in _sides(path, fixed[path]))
    return joined(fixed[path], left, right)
