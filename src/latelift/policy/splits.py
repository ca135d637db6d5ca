"""The splits on offer at a node, and the sums on the left of each pair of them."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from latelift.cohort.encoding import Feature
from latelift.policy.histograms import GAINS, VARIANCE, WEIGHT, Histograms
from latelift.policy.tree import Path, Split
from latelift.types import Array

MOST_FEATURES = 8  # searched in pairs at one node
MOST_SUBSETS = 60
HURDLE = 1.5  # the standard errors that a split must earn; it offsets the luck of being the best


@dataclass(frozen=True, eq=False)
class Offer:
    """One feature's splits: `masks` (n_splits, n_bins) mark the left side."""

    feature: int
    masks: Array
    hurdles: Array
    sums: Array  # (n_channels, n_bins)

    @property
    def promise(self) -> float:
        """The most by which a split's two sides differ, in standard errors over its hurdle."""
        left, whole = self.sums @ self.masks.T, self.sums.sum(axis=1, keepdims=True)
        excess = left[GAINS] - whole[GAINS] * left[WEIGHT] / whole[WEIGHT]
        return float(np.max(np.abs(excess) / (noise(left, whole) + 1e-12) - self.hurdles))


@dataclass(frozen=True, eq=False)
class Splits:
    """`joint[c, s, t]` sums channel c over the rows left of both s and t.

    Split 0 is no split: it sends every row left.
    """

    histograms: Histograms
    offers: list[Offer]
    joint: Array
    hurdles: Array

    @staticmethod
    def at(histograms: Histograms, path: Path, without: int | None) -> "Splits":
        singles = [(j,) for j in range(len(histograms.features))]
        whole, *each = histograms.sums(path, [(), *singles], without)
        offers = [_offer(j, histograms.features[j], sums) for j, sums in enumerate(each)]
        offers = sorted((o for o in offers if len(o.masks)), key=lambda offer: -offer.promise)
        offers = sorted(offers[:MOST_FEATURES], key=lambda offer: offer.feature)

        ends = np.cumsum([1, *(len(offer.masks) for offer in offers)])
        placed = list(zip(offers, map(slice, ends[:-1], ends[1:]), strict=True))
        joint = np.empty((len(whole), ends[-1], ends[-1]))
        joint[:, 0, 0] = whole
        for offer, at in placed:
            joint[:, 0, at] = joint[:, at, 0] = offer.sums @ offer.masks.T
            joint[:, at, at] = (offer.masks * offer.sums[:, None]) @ offer.masks.T
        pairs = list(combinations(placed, 2))
        tables = histograms.sums(
            path, [(a.feature, b.feature) for (a, _), (b, _) in pairs], without
        )
        for ((a, rows), (b, columns)), table in zip(pairs, tables, strict=True):
            joint[:, rows, columns] = a.masks @ table @ b.masks.T
            joint[:, columns, rows] = joint[:, rows, columns].transpose(0, 2, 1)
        hurdles = np.concatenate([[0.0], *(offer.hurdles for offer in offers)])
        return Splits(histograms, offers, joint, hurdles)

    def split(self, number: int) -> Split:
        """What the cohort never held goes with the median, or with the larger set of levels."""
        offer, mask = [(o, mask) for o in self.offers for mask in o.masks][number - 1]
        feature = self.histograms.features[offer.feature]
        left = mask[self.histograms.bins[offer.feature]] > 0
        if not feature.shares[0]:
            larger = feature.shares @ left > 0.5
            left[0] = larger if feature.categorical else left[feature.median_code]
        return Split(offer.feature, tuple(left.tolist()))


def noise(left: Array, whole: Array) -> Array:
    """The standard error of a side's gain, beyond its share of the whole's."""
    part, total = left[VARIANCE], whole[VARIANCE]
    return np.sqrt(np.maximum(part * (total - part), 0) / np.maximum(total, 1e-300))


def _offer(number: int, feature: Feature, sums: Array) -> Offer:
    bins, present = np.arange(sums.shape[1]), sums[WEIGHT] > 0
    if feature.categorical:
        # Levels in order of gain fit noise as well, by about 0.8 errors per root of their number.
        single = bins[present, None] == bins
        order = np.argsort(sums[GAINS][:, present] / sums[WEIGHT, present], axis=1, kind="stable")
        runs = np.cumsum(single[order], axis=1)[:, 1:-2].reshape(-1, len(bins))
        runs = runs[:: len(runs) // MOST_SUBSETS + 1]
        luck = max(0.8 * (np.sqrt(present.sum()) - np.sqrt(3)), 0.0)
        masks = np.vstack([single, runs])
        hurdles = HURDLE + luck * (np.arange(len(masks)) >= len(single))
    else:
        masks = bins <= bins[present, None]
        if present[0]:
            masks = np.vstack([masks, masks & (bins > 0)])
        hurdles = np.full(len(masks), HURDLE)
    held = masks @ present.astype(int)
    parting = (held > 0) & (held < present.sum())
    return Offer(number, masks[parting].astype(float), hurdles[parting], sums)
