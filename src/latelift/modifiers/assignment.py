"""The chance of each arm in a cohort with a plain outcome, which has no analysis to ask."""

from collections.abc import Callable

import numpy as np

from latelift.arrays import Array
from latelift.cohort import Cohort
from latelift.cohort.rows import Rows
from latelift.inference.crossfit import CLIP
from latelift.inference.propensity import fit_propensity


def fit_assignment(cohort: Cohort, seed: int) -> Callable[[Rows], Array]:
    """From rows to their (n, n_arms) propensities: known or out of fold, and kept off zero."""
    model = fit_propensity(cohort, seed, trees=True)
    return lambda rows: np.maximum(model.predict(rows), CLIP * model.shares)
