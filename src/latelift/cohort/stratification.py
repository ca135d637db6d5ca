"""The strata within which arms were drawn, and each arm's share of them."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from latelift.cohort.arms import Arms
from latelift.cohort.binding import Bound
from latelift.errors import InputError
from latelift.parallel.parts import Parts
from latelift.types import Array

TELLING = 10  # draws of an arm that a stratum should have had, for having none to be by design


@dataclass(frozen=True, eq=False)
class Stratification:
    """For each of the ascending `keys`, the arms' `shares` of its stratum.

    One that lacks an arm by chance is `incomplete`, and has the shares of the whole study. Such
    strata cannot be pooled: that would compare those that treat most with those that treat fewest.
    Comparisons within strata rest on a share `compared` of the people.
    """

    keys: Array
    shares: Array
    incomplete: Array
    compared: float

    @staticmethod
    def of(bound: Parts[Bound], arms: Arms, assigned_share: float) -> "Stratification":
        cells = pd.concat(bound.gather(partial(_by_stratum, arms))).groupby(level=0).sum()
        people = cells.pop("people").to_numpy()
        weight = cells.to_numpy()
        overall = weight.sum(axis=0) / weight.sum()
        expected = np.outer(people * assigned_share, overall)
        lacking = weight == 0
        incomplete = lacking.any(axis=1) & ~(lacking & (expected >= TELLING)).any(axis=1)
        if incomplete.any() and ((~lacking).sum(axis=1) < 2).all():
            raise InputError(
                "No stratum has two arms, so none allows a comparison. If whole groups got one "
                "arm, give their column as cluster (--cluster), and not as strata."
            )
        own = weight / np.maximum(weight.sum(axis=1, keepdims=True), 1e-300)
        mixed = np.sum(own * (1 - own), axis=1) / max(overall @ (1 - overall), 1e-300)
        compared = np.average(np.where(incomplete, np.minimum(mixed, 1), 1), weights=people)
        shares = np.where(incomplete[:, None], overall, own)
        return Stratification(cells.index.to_numpy(), shares, incomplete, float(compared))

    def of_rows(self, bound: Bound) -> Array:
        return np.searchsorted(self.keys, bound.stratum).astype(np.int32)


def _by_stratum(arms: Arms, bound: Bound) -> pd.DataFrame:
    """The weight in each arm, and the number of `people`."""
    weight = np.eye(len(arms))[arms.numbers(bound.treatment)] * bound.total_weight[:, None]
    return pd.DataFrame(weight).assign(people=bound.counts.count).groupby(bound.stratum).sum()
