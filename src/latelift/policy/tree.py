"""The rule that is a tree."""

from collections.abc import Mapping
from dataclasses import dataclass

from latelift.cohort import saving
from latelift.cohort.arms import Arms
from latelift.cohort.encoding import Encoding
from latelift.cohort.tree import Node, assign, features_of, packed, renumbered, unpacked
from latelift.learners.protocol import Saved
from latelift.storage.archive import under, within
from latelift.types import Array, Json


@dataclass(frozen=True, eq=False)
class TreeRule:
    """A tree, with the encoding of just the features that it asks about."""

    root: Node
    encoding: Encoding
    arms: Arms

    @staticmethod
    def of(root: Node, encoding: Encoding, arms: Arms) -> "TreeRule":
        """From a tree whose splits number the features of the whole `encoding`."""
        used = sorted(features_of(root))
        features = [encoding.features[j] for j in used]
        return TreeRule(renumbered(root, used), Encoding(features), arms)

    def assign(self, codes: Array) -> Array:
        return assign(self.root, codes)

    def pack(self) -> Saved:
        cohort, arrays = saving.pack(self.encoding, self.arms)
        return {"tree": packed(self.root), "cohort": cohort}, under("cohort", arrays)

    @staticmethod
    def unpack(settings: Mapping[str, Json], arrays: Mapping[str, Array]) -> "TreeRule":
        encoding, arms = saving.unpack(settings["cohort"], within(arrays, "cohort"))
        return TreeRule(unpacked(settings["tree"], encoding, len(arms)), encoding, arms)
