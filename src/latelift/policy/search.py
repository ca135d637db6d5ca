"""The tree with the highest gain that keeps within a limit.

Two levels are searched exhaustively, as a first split may pay only through the second. A deeper
tree keeps the first split of that search, and searches again on each side. The limit is cut into
steps, and each node reports its best gain for every number of steps, so it is shared out exactly.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from latelift.cohort.tree import Branch, Leaf, Node, Path, Split, joined
from latelift.policy.histograms import GAINS, WEIGHT, Histograms
from latelift.policy.splits import Splits, noise
from latelift.policy.stakes import Stakes
from latelift.types import Array

N_STEPS = 200  # into which a limit is cut
SMALLEST_LEAF = 0.01  # as a share of people, unless the limit allows hardly more
FEWEST_ROWS = 20  # in a leaf


@dataclass(frozen=True, eq=False)
class Limits:
    """There are `steps` in all, and a unit of weight in each arm takes `usage` of them.

    A leaf needs the `least` weight, out of the `weight` of all rows.
    """

    steps: int
    usage: Array
    least: float
    weight: float


def grow(histograms: Histograms, stakes: Stakes, depth: int, without: int | None) -> Node:
    """The tree for the rows outside one fold, or for all."""
    (totals,) = histograms.sums((), [()], without)
    weight = float(totals[WEIGHT])
    if weight <= 0:
        return Leaf(0, 1.0)
    limits = _limits(stakes, weight)

    fixed: dict[Path, Split] = {}
    paths: list[Path] = [()]  # to the nodes that are still open
    for _ in range(depth - 2):
        subtrees = _best_subtrees(histograms, paths, limits, 2, without)
        paths = []
        for path, subtree in subtrees.items():
            if isinstance(subtree, Branch):
                fixed[path] = subtree.split
                paths += _sides(path, subtree.split)
            else:
                paths.append(path)
    subtrees = _best_subtrees(histograms, paths, limits, min(depth, 2), without)
    return _assembled((), fixed, subtrees)


def _limits(stakes: Stakes, weight: float) -> Limits:
    steps = N_STEPS if stakes.limited else 0
    smallest_share = min(SMALLEST_LEAF, 0.25 / max(stakes.load.max(), 1.0))
    least = max(weight * smallest_share, FEWEST_ROWS)
    return Limits(steps, steps * stakes.load / weight, least, weight)


def _best_subtrees(
    histograms: Histograms, paths: list[Path], limits: Limits, depth: int, without: int | None
) -> dict[Path, Node]:
    """A tree of up to two levels at each node, the best that the limit allows them together."""
    searches = [_Search(Splits.at(histograms, path, without), limits, depth) for path in paths]
    rooms = _shared([search.frontier for search in searches], limits.steps)
    return {
        path: search.best(room) for path, search, room in zip(paths, searches, rooms, strict=True)
    }


class _Search:
    """Every tree of up to two levels at one node.

    `left_sums[c, s, t]` sums channel c over the rows left of the first split s and of the second
    split t, and `right_sums` over those right of s and left of t. `left` and `right`, each
    (n_first_splits, steps + 1), are the frontiers of the first split's two sides.
    """

    def __init__(self, splits: Splits, limits: Limits, depth: int) -> None:
        self.splits = splits
        self.limits = limits
        # A level that the depth does not allow has only split 0, which is no split.
        n_splits = len(splits.hurdles)
        n_first = n_splits if depth == 2 else 1
        n_second = n_splits if depth >= 1 else 1
        self.left_sums = splits.joint[:, :n_first, :n_second]
        self.right_sums = self.left_sums[:, :1] - self.left_sums
        first_entry = self._entry(self.left_sums[:, None, :, 0])
        self.left = self._frontiers(self.left_sums) + first_entry.T
        self.right = self._frontiers(self.right_sums)

    @cached_property
    def frontier(self) -> Array:
        """The best gain within each number of steps."""
        return _pooled(self.left, self.right).max(axis=0)

    def best(self, room: int) -> Node:
        """The best tree within `room` steps."""
        gains = self.left[:, : room + 1] + self.right[:, room::-1]
        first, left_room = _argmax(gains)
        left = self._stump(self.left_sums[:, [first]], left_room)
        if first == 0:
            return left
        right = self._stump(self.right_sums[:, [first]], room - left_room)
        return joined(self.splits.split(first), left, right)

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
        gain = np.zeros(left.shape[1:])
        steps = np.zeros(left.shape[1:])
        for side, arm in zip((left, right), arms, strict=True):
            if arm:
                gain += side[GAINS][arm - 1]
                steps += side[WEIGHT] * self.limits.usage[arm]
        return gain, np.ceil(steps - 1e-9).clip(0, self.limits.steps + 1).astype(np.intp)

    def _frontiers(self, left: Array) -> Array:
        """(n_sets, steps + 1): the best gain of at most one split of each set of rows."""
        right = left[:, :, :1] - left
        entry = self._entry(left)
        if not self.limits.steps:  # each side takes its best arm
            gains = left[GAINS].max(axis=0, initial=0) + right[GAINS].max(axis=0, initial=0)
            return (entry + gains).max(axis=1, keepdims=True)

        # The best gain at exactly each number of steps. The last column is for too many.
        best = np.full((len(entry), self.limits.steps + 2), -np.inf)
        row_starts = np.arange(len(best))[:, None] * best.shape[1]
        for arms in self._arm_pairs():
            at = slice(1) if arms[0] == arms[1] else slice(None)  # one arm needs no split
            gain, steps = self._choice(left[:, :, at], right[:, :, at], arms)
            np.maximum.at(best.ravel(), (row_starts + steps).ravel(), (entry[:, at] + gain).ravel())
        return np.maximum.accumulate(best[:, :-1], axis=1)

    def _stump(self, left: Array, room: int) -> Node:
        """The best tree of at most one split within `room` steps, for one set of rows."""
        right = left[:, :, :1] - left
        entry = self._entry(left)
        pairs = self._arm_pairs()
        gains = []
        for arms in pairs:
            gain, steps = self._choice(left, right, arms)
            gains.append(np.where(steps <= room, entry + gain, -np.inf))
        pair, split = _argmax(np.vstack(gains))

        left_arm, right_arm = pairs[pair]
        left_leaf = Leaf(left_arm, float(left[WEIGHT, 0, split] / self.limits.weight))
        if split == 0:
            return left_leaf
        right_leaf = Leaf(right_arm, float(right[WEIGHT, 0, split] / self.limits.weight))
        return joined(self.splits.split(split), left_leaf, right_leaf)

    def _arm_pairs(self) -> list[tuple[int, ...]]:
        return list(product(range(len(self.limits.usage)), repeat=2))


def _argmax(matrix: Array) -> tuple[int, int]:
    """The row and the column of the largest entry."""
    return divmod(int(np.argmax(matrix)), matrix.shape[1])


def _pooled(first: Array, second: Array) -> Array:
    """The frontier of two nodes that share their steps, which are on the last axis."""
    size = first.shape[-1]
    both = first[..., :1] + second
    for used in range(1, size):
        rest = both[..., used:]
        np.maximum(rest, first[..., used, None] + second[..., : size - used], out=rest)
    return both


def _shared(frontiers: list[Array], room: int) -> list[int]:
    """The steps for each node that give the highest gain in all."""
    rests = [np.zeros(room + 1)]  # for each node, the frontier of those after it
    for frontier in reversed(frontiers[1:]):
        rests.insert(0, _pooled(frontier, rests[0]))
    rooms = []
    for frontier, rest in zip(frontiers, rests, strict=True):
        own = int(np.argmax(frontier[: room + 1] + rest[room::-1]))
        rooms.append(own)
        room -= own
    return rooms


def _sides(path: Path, split: Split) -> list[Path]:
    return [(*path, (split, side)) for side in (True, False)]


def _assembled(path: Path, fixed: dict[Path, Split], found: dict[Path, Node]) -> Node:
    if path in found:
        return found[path]
    left, right = (_assembled(side, fixed, found) for side in _sides(path, fixed[path]))
    return joined(fixed[path], left, right)
