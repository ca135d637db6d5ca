"""A decision tree over feature codes."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from latelift.cohort.encoding import Encoding
from latelift.types import Array, Json


@dataclass(frozen=True)
class Split:
    """`left[c]` says whether code c of the feature numbered `feature` goes left."""

    feature: int
    left: tuple[bool, ...]

    def goes_left(self, codes: Array) -> Array:
        return np.array(self.left)[codes[:, self.feature]]


@dataclass(frozen=True)
class Leaf:
    """The `share` of people who end here, and the number of the arm that they get."""

    arm: int
    share: float


@dataclass(frozen=True)
class Branch:
    split: Split
    left: "Node"
    right: "Node"


Node = Leaf | Branch
Path = tuple[tuple[Split, bool], ...]
"""The way to a node: each split, and whether it was left by its left side."""


def joined(split: Split, left: Node, right: Node) -> Node:
    """A branch, or one leaf if both sides give the same arm."""
    if isinstance(left, Leaf) and isinstance(right, Leaf) and left.arm == right.arm:
        return Leaf(left.arm, left.share + right.share)
    return Branch(split, left, right)


def assign(node: Node, codes: Array) -> Array:
    """Each row's arm number."""
    if isinstance(node, Leaf):
        return np.full(len(codes), node.arm, np.int8)
    left = assign(node.left, codes)
    right = assign(node.right, codes)
    return np.where(node.split.goes_left(codes), left, right)


def leaves(node: Node, path: Path = ()) -> Iterator[tuple[Path, Leaf]]:
    if isinstance(node, Leaf):
        yield path, node
    else:
        yield from leaves(node.left, (*path, (node.split, True)))
        yield from leaves(node.right, (*path, (node.split, False)))


def features_of(node: Node) -> set[int]:
    if isinstance(node, Leaf):
        return set()
    return {node.split.feature} | features_of(node.left) | features_of(node.right)


def renumbered(node: Node, used: list[int]) -> Node:
    if isinstance(node, Leaf):
        return node
    split = Split(used.index(node.split.feature), node.split.left)
    return Branch(split, renumbered(node.left, used), renumbered(node.right, used))


def packed(node: Node) -> Json:
    if isinstance(node, Leaf):
        return {"arm": node.arm, "share": node.share}
    split = {"feature": node.split.feature, "left": node.split.left}
    return {"split": split, "left": packed(node.left), "right": packed(node.right)}


def unpacked(saved: Json, encoding: Encoding, n_arms: int) -> Node:
    """Raises ValueError for an arm or a split that the policy cannot have."""
    if "arm" in saved:
        arm = range(n_arms).index(saved["arm"])
        return Leaf(arm, float(saved["share"]))
    goes_left = tuple(bool(side) for side in saved["split"]["left"])
    split = Split(saved["split"]["feature"], goes_left)
    if len(split.left) != encoding.features[split.feature].size:
        raise ValueError("a split does not match its feature")
    left = unpacked(saved["left"], encoding, n_arms)
    right = unpacked(saved["right"], encoding, n_arms)
    return Branch(split, left, right)
