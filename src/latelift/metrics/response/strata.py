"""The four kinds of people, from two response rates, and the arm that suits each person."""

from collections.abc import Sequence

import numpy as np

from latelift.types import Array

TIE = 0.03  # eventual rates this close, relative to the smaller, leave the choice to timing


def shares(control: Array, treated: Array, desirable: bool) -> dict[str, Array]:
    """Each stratum's share if the treatment moves a person one way only, and its bounds if not."""
    most, least = np.minimum(control, treated), np.maximum(control + treated - 1, 0)
    more, fewer = ("helped", "harmed") if desirable else ("harmed", "helped")
    ranges = {
        "always": (least, most),
        more: (treated - most, treated - least),
        fewer: (control - most, control - least),
        "never": (1 - control - treated + least, 1 - control - treated + most),
    }
    names = ("always", "helped", "harmed", "never")
    columns = {name: ranges[name][name in ("always", "never")] for name in names}
    for name in names:
        columns[f"{name}_lower"], columns[f"{name}_upper"] = ranges[name]
    return {name: np.clip(column, 0, 1) for name, column in columns.items()}


def preferred(rates: Sequence[Array], delays: Sequence[Array], desirable: bool) -> Array:
    """The position of the best arm: by eventual rate, and among near ties by the delay."""
    sign = 1 if desirable else -1
    merit = sign * np.array(rates)
    tied = merit >= merit.max(axis=0) - TIE * np.min(rates, axis=0)
    return np.argmin(np.where(tied, sign * np.array(delays), np.inf), axis=0)
