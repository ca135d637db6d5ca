"""The four kinds of people, from two response rates, and the arm that suits each person."""

from collections.abc import Sequence

import numpy as np

from latelift.types import Array

TIE = 0.03  # eventual rates this close, relative to the smaller, leave the choice to timing


def shares(control: Array, treated: Array, desirable: bool) -> dict[str, Array]:
    """Each stratum's share if the treatment moves a person one way only, and its bounds if not."""
    # The Frechet bounds on the share who respond under both arms fix those of the other strata.
    most = np.minimum(control, treated)
    least = np.maximum(control + treated - 1, 0)
    only_treated = (treated - most, treated - least)
    only_control = (control - most, control - least)
    always = (least, most)
    never = (1 - control - treated + least, 1 - control - treated + most)
    helped = only_treated if desirable else only_control
    harmed = only_control if desirable else only_treated

    columns = {"always": always[1], "helped": helped[0], "harmed": harmed[0], "never": never[1]}
    bounds = {"always": always, "helped": helped, "harmed": harmed, "never": never}
    for name, (lower, upper) in bounds.items():
        columns[f"{name}_lower"] = lower
        columns[f"{name}_upper"] = upper
    return {name: np.clip(column, 0, 1) for name, column in columns.items()}


def preferred(rates: Sequence[Array], delays: Sequence[Array], desirable: bool) -> Array:
    """The position of the best arm: by eventual rate, and among near ties by the delay."""
    sign = 1 if desirable else -1
    merit = sign * np.array(rates)
    tied = merit >= merit.max(axis=0) - TIE * np.min(rates, axis=0)
    return np.argmin(np.where(tied, sign * np.array(delays), np.inf), axis=0)
