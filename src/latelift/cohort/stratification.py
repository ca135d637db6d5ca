"""The strata within which arms were drawn, and each arm's share of them."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from latelift.cohort.arms import Arms
from latelift.cohort.binding import Bound
from latelift.parallel.parts import Parts
from latelift.types import Array

TELLING = 10  # draws of an arm that a stratum should have had, for having none to be by design


@dataclass(frozen=True, eq=False)
class Stratification:
    """For each of the ascending `keys`, the `numbers` of its stratum, and by number the `shares`.

    Strata that lack an arm by chance allow no comparison by themselves, and so count as one.
    """

    keys: Array
    numbers: Array
    shares: Array

    @staticmethod
    def of(bound: Parts[Bound], arms: Arms, assigned_share: float) -> "Stratification":
        cells = pd.concat(bound.gather(partial(_by_stratum, arms))).groupby(level=0).sum()
        people = cells.pop("people").to_numpy()
        weight = cells.to_numpy()
        expected = np.outer(people * assigned_share, weight.sum(axis=0) / weight.sum())
        lacking = weight == 0
        pooled = lacking.any(axis=1) & ~(lacking & (expected >= TELLING)).any(axis=1)
        _, numbers = np.unique(np.where(pooled, -1, np.arange(len(cells))), return_inverse=True)
        totals = pd.DataFrame(weight).groupby(numbers).sum().to_numpy(copy=True)
        if pooled.any() and not totals[0].all():
            totals[0] = weight.sum(axis=0)
        shares = totals / totals.sum(axis=1, keepdims=True)
        return Stratification(cells.index.to_numpy(), numbers.astype(np.int32), shares)

    def of_rows(self, bound: Bound) -> Array:
        return self.numbers[np.searchsorted(self.keys, bound.stratum)]


def _by_stratum(arms: Arms, bound: Bound) -> pd.DataFrame:
    """The weight in each arm, and the number of `people`."""
    weight = np.eye(len(arms))[arms.numbers(bound.treatment)] * bound.total_weight[:, None]
    return pd.DataFrame(weight).assign(people=bound.counts.count).groupby(bound.stratum).sum()
