"""Confounders that are codes, such as a site's number, and were read as amounts.

No curve through such values can follow them, so most of the confounding stays.
"""

from collections.abc import Collection, Hashable, Iterator

import numpy as np
import pandas as pd

from latelift.cohort import Cohort
from latelift.cohort.encoding import Feature
from latelift.errors import listing
from latelift.inference.checks import Check
from latelift.types import Array

CODES = "codes"  # the name of the check


def checks(cohort: Cohort, unbalanced: Collection[Hashable]) -> Iterator[Check]:
    """Of the features that are still `unbalanced` after weighting by estimated chances."""
    rows = cohort.sample
    if rows.propensity.shape[1]:
        return
    names = [
        feature.name
        for feature, codes in zip(cohort.encoding.features, rows.codes.T, strict=True)
        if feature.name in unbalanced and _whole(feature) and _jumps(codes, rows.arm)
    ]
    if names:
        message = (
            f"Feature {listing(names)} is read as a number, but the arms' shares jump from each "
            "of its values to the next, and adjusting has not made the arms alike in it."
        )
        remedy = (
            "If it is a code, such as a site's, name it in categorical (--categorical). If whole "
            "groups got one arm, give their column as cluster (--cluster)."
        )
        yield Check.of(CODES, True, np.nan, message, remedy)


def _whole(feature: Feature) -> bool:
    return not feature.categorical and not np.any(feature.values[1:] % 1)


def _jumps(codes: Array, arm: Array) -> bool:
    """Whether the arms' shares are hardly more alike in neighbouring values than in any others.

    Von Neumann's (1941) ratio is 2 for a series in no order, and near 0 for a smooth one.
    """
    known = codes > 0
    shares = pd.crosstab(codes[known], arm[known], normalize="index").to_numpy()
    if len(shares) < 3:
        return False
    return bool(np.mean(np.diff(shares, axis=0) ** 2) > np.var(shares, axis=0).mean())
