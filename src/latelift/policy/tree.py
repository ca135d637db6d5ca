"""A decision tree over feature codes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from latelift.cohort import saving
from latelift.cohort.arms import Arms
from latelift.cohort.encoding import Encoding
from latelift.learners.protocol import Saved
from latelift.storage.archive import under, within
from latelift.types import Array


@dataclass(frozen=True)
class Split:
    """`left[c]` says whether code c of the feature numbered `feature` goes left."""

    feature: int
    left: tuple[bool, ...]

    def goes_left(self, codes: Array) -> Array:
        return np.array(self.left)[codes[:, self.feature]]


@dataclass(frozen=True)
class Leaf:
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
    left, right = assign(node.left, codes), assign(node.right, codes)
    return np.where(node.split.goes_left(codes), left, right)


def leaves(node: Node, path: Path = ()) -> Iterator[tuple[Path, Leaf]]:
    if isinstance(node, Leaf):
        yield path, node
    else:
        yield from leaves(node.left, (*path, (node.split, True)))
        yield from leaves(node.right, (*path, (node.split, False)))


@dataclass(frozen=True, eq=False)
class TreeRule:
    """A tree, with the encoding of just the features that it asks about."""

    root: Node
    encoding: Encoding
    arms: Arms

    @staticmethod
    def of(root: Node, encoding: Encoding, arms: Arms) -> "TreeRule":
        used = sorted({split.feature for path, _ in leaves(root) for split, _ in path})

        def renumbered(node: Node) -> Node:
            if isinstance(node, Leaf):
                return node
            split = replace(node.split, feature=used.index(node.split.feature))
            return Branch(split, renumbered(node.left), renumbered(node.right))

        return TreeRule(renumbered(root), Encoding([encoding.features[j] for j in used]), arms)

    def assign(self, codes: Array) -> Array:
        return assign(self.root, codes)

    def pack(self) -> Saved:
        cohort, arrays = saving.pack(self.encoding, self.arms)

        def keys(node: Node) -> dict[str, Any]:
            if isinstance(node, Leaf):
                return {"arm": node.arm, "share": node.share}
            split = {"feature": node.split.feature, "left": node.split.left}
            return {"split": split, "left": keys(node.left), "right": keys(node.right)}

        return {"tree": keys(self.root), "cohort": cohort}, under("cohort", arrays)

    @staticmethod
    def unpack(settings: Mapping[str, Any], arrays: Mapping[str, Array]) -> "TreeRule":
        encoding, arms = saving.unpack(settings["cohort"], within(arrays, "cohort"))

        def node(about: Mapping[str, Any]) -> Node:
            if "arm" in about:
                return Leaf(range(len(arms)).index(about["arm"]), float(about["share"]))
            split = Split(about["split"]["feature"], tuple(map(bool, about["split"]["left"])))
            if len(split.left) != encoding.features[split.feature].size:
                raise ValueError("a split does not match its feature")
            return Branch(split, node(about["left"]), node(about["right"]))

        return TreeRule(node(settings["tree"]), encoding, arms)
