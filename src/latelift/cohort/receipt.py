"""Who took the treatment, which may differ from who was assigned to it."""

import numpy as np
import pandas as pd

from latelift.cohort.arms import Arms, find_label
from latelift.tables import values
from latelift.types import Array


def took(column: pd.Series, arms: Arms) -> Array:
    """From the labels of the arms taken, or else from yes and no."""
    labels = values.labels(column).cat
    numbers = [find_label(label, arms.labels) for label in labels.categories.tolist()]
    if None not in numbers:
        return np.array([*numbers, 0])[labels.codes.to_numpy()] > 0
    return values.flags(column, "Give yes or no, or the label of the arm that was taken.") == 1
