"""Who took the treatment, which may differ from who was assigned to it."""

import numpy as np
import pandas as pd

from latelift.cohort.arms import Arms, find_label
from latelift.cohort.rows import Rows
from latelift.errors import InputError
from latelift.tables import values
from latelift.types import Array

CLEARLY_FEWER = 3.0  # standard errors


def took(column: pd.Series, arms: Arms) -> Array:
    """From the labels of the arms taken, or else from yes and no."""
    labels = values.labels(column).cat
    numbers = [find_label(label, arms.labels) for label in labels.categories.tolist()]
    if None not in numbers:
        return np.array([*numbers, 0])[labels.codes.to_numpy()] > 0
    return values.flags(column, "Give yes or no, or the label of the arm that was taken.") == 1


def refuse_reversed(column: pd.Series, sample: Rows, arms: Arms, assigned_share: float) -> None:
    """Refuse a flag that clearly more of the control have than of any other arm."""
    weight = np.bincount(sample.arm, sample.weight, len(arms))
    if len(arms) < 2 or not weight.all():
        return
    taken = took(column, arms)
    shares = np.bincount(sample.arm, sample.weight * taken) / weight
    overall = np.average(taken, weights=sample.weight)
    squares = np.bincount(sample.arm, sample.weight**2)
    variances = max(overall * (1 - overall), 0) * squares / weight**2 / assigned_share
    errors = np.sqrt(variances[0] + variances[1:])
    if np.all(shares[0] - shares[1:] > CLEARLY_FEWER * errors + 1e-9):
        raise InputError(
            f"Column {column.name!r}, given as received, is the wrong way round: by it, "
            f"{shares[0]:.0%} of the control took the treatment, and at most "
            f"{shares[1:].max():.0%} of another arm. If it flags those held out, give its "
            "opposite. Otherwise check control."
        )
