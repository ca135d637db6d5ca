"""The splits on offer at a node, and the sums on the left of each pair of them."""

from dataclasses import dataclass
from itertools import combinations, pairwise

import numpy as np

from latelift.cohort.encoding import Feature
from latelift.cohort.tree import Path, Split
from latelift.policy.histograms import GAINS, VARIANCE, WEIGHT, Histograms
from latelift.types import Array

MOST_FEATURES = 8  # searched in pairs at one node
MOST_SUBSETS = 60  # of several levels, for one categorical feature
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
        left = self.sums @ self.masks.T
        whole = self.sums.sum(axis=1, keepdims=True)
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
        offers = _most_promising(
            [_offer(j, histograms.features[j], sums) for j, sums in enumerate(each)]
        )
        ends = np.cumsum([1, *(len(offer.masks) for offer in offers)])
        places = {o.feature: slice(*span) for o, span in zip(offers, pairwise(ends), strict=True)}

        joint = np.empty((len(whole), ends[-1], ends[-1]))
        joint[:, 0, 0] = whole
        for offer in offers:
            at = places[offer.feature]
            joint[:, 0, at] = joint[:, at, 0] = offer.sums @ offer.masks.T
            joint[:, at, at] = (offer.masks * offer.sums[:, None]) @ offer.masks.T

        pairs = list(combinations(offers, 2))
        wanted = [(first.feature, second.feature) for first, second in pairs]
        tables = histograms.sums(path, wanted, without)
        for (first, second), table in zip(pairs, tables, strict=True):
            block = first.masks @ table @ second.masks.T
            joint[:, places[first.feature], places[second.feature]] = block
            joint[:, places[second.feature], places[first.feature]] = block.transpose(0, 2, 1)
        hurdles = np.concatenate([[0.0], *(offer.hurdles for offer in offers)])
        return Splits(histograms, offers, joint, hurdles)

    def split(self, number: int) -> Split:
        """What the cohort never held goes with the median, or with the larger set of levels."""
        numbered = [(offer.feature, mask) for offer in self.offers for mask in offer.masks]
        j, mask = numbered[number - 1]
        feature = self.histograms.features[j]
        left = mask[self.histograms.bins[j]] > 0
        never_missing = not feature.shares[0]
        if never_missing:
            larger = feature.shares @ left > 0.5
            left[0] = larger if feature.categorical else left[feature.median_code]
        return Split(j, tuple(left.tolist()))


def noise(left: Array, whole: Array) -> Array:
    """The standard error of a side's gain, beyond its share of the whole's."""
    part = left[VARIANCE]
    total = whole[VARIANCE]
    return np.sqrt(np.maximum(part * (total - part), 0) / np.maximum(total, 1e-300))


def _most_promising(offers: list[Offer]) -> list[Offer]:
    """Those to search in pairs, in the order of their features."""
    splittable = [offer for offer in offers if len(offer.masks)]
    best = sorted(splittable, key=lambda offer: -offer.promise)[:MOST_FEATURES]
    return sorted(best, key=lambda offer: offer.feature)


def _offer(number: int, feature: Feature, sums: Array) -> Offer:
    """The splits that leave some rows on each side."""
    present = sums[WEIGHT] > 0
    masks, hurdles = _subsets(sums, present) if feature.categorical else _thresholds(present)
    bins_left = masks @ present.astype(int)
    parting = (bins_left > 0) & (bins_left < present.sum())
    return Offer(number, masks[parting].astype(float), hurdles[parting], sums)


def _subsets(sums: Array, present: Array) -> tuple[Array, Array]:
    """Masks and hurdles: each level alone, and the lowest few levels by each arm's mean gain."""
    singles = np.eye(len(present), dtype=bool)[present]
    mean_gains = sums[GAINS][:, present] / sums[WEIGHT, present]
    order = np.argsort(mean_gains, axis=1, kind="stable")
    runs = np.cumsum(singles[order], axis=1)[:, 1:-2].reshape(-1, len(present))
    runs = runs[:: len(runs) // MOST_SUBSETS + 1]
    # Levels in order of gain fit noise as well, by about 0.8 errors per root of their number.
    luck = max(0.8 * (np.sqrt(present.sum()) - np.sqrt(3)), 0.0)
    hurdles = np.repeat([HURDLE, HURDLE + luck], [len(singles), len(runs)])
    return np.vstack([singles, runs]), hurdles


def _thresholds(present: Array) -> tuple[Array, Array]:
    """Masks and hurdles: up to each bin of a number, with any missing values on either side."""
    bins = np.arange(len(present))
    masks = bins <= bins[present, None]
    if present[0]:
        masks = np.vstack([masks, masks & (bins > 0)])
    return masks, np.full(len(masks), HURDLE)
