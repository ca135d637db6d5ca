"""What people who had no chance of an arm leave untold of its mean."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from latelift.inference.intervals import NEGLIGIBLE, Means
from latelift.types import Array, Label

UNSEEN = 1e-4  # of a mean's weight: so little changes no digit that is read


def with_positivity(means: Means, barred: Array, steps: Array, labels: Sequence[Label]) -> Means:
    """`barred` is the weight of those people in each mean, for whom it is the model's guess alone.

    For a few, the guess may be off by a whole step either way. For more, there is no answer.
    """
    share = barred / np.maximum(means.size, 1e-300)
    notes = means.notes.copy()
    for column in np.flatnonzero(share > UNSEEN).tolist():
        outcome = "cannot be told" if share[column] > NEGLIGIBLE else "is less sure"
        notes[column] = notes[column] or (
            f"{share[column]:.1%} of these people had no chance of arm {labels[column]!r}, so its "
            f"mean {outcome}. Ask ate for population='overlap', or 'treated'."
        )
    room = np.where(share > UNSEEN, barred * steps, 0.0)
    return replace(
        means,
        value=np.where(share > NEGLIGIBLE, np.nan, means.value),
        down=means.down + room,
        up=means.up + room,
        notes=notes,
    )
