"""The spike and the slabs: every way in which a feature's curve may matter, on a grid.

A curve is in one state. It is absent (the spike), or it has a size and a profile, which says how
fast its terms fade from the line to the roughest. Curves of one role share a population: the share
that are present, their usual size, and their taste in profiles (George and McCulloch, 1997).
"""

from enum import IntEnum
from functools import cache
from itertools import product

import numpy as np
from scipy.special import softmax

from latelift.types import Array


class Role(IntEnum):
    """What a curve describes."""

    CONTROL = 0  # a feature, in the control and so in every arm
    TREATED = 1  # how a treatment changes that
    FOUND = 2  # a jump or a pair, which is there because the rows asked for it
    SHAPE = 3  # how a treatment changes the shape of the delays


SIZES = np.geomspace(0.01, 3.0, 12)  # of a curve's first coefficient, in logits or the like
RANKS = np.arange(1, 65)  # of a curve's terms
PROFILES = np.array(
    [
        RANKS == 1,  # a line
        RANKS**-1.5,  # a gentle curve
        RANKS <= 2,  # a line and a parabola
        RANKS == 2,  # a bowl
        np.maximum(RANKS - 1, 1) ** -1.5,  # a hump
        RANKS**-0.5,  # anything
    ]
)
USUAL_TASTE = np.array([0.5, 0.25, 0.08, 0.03, 0.07, 0.07])  # the chance of each profile
# A population has the usual taste, or mostly keeps to one profile.
TASTES = np.vstack([USUAL_TASTE, 0.8 * np.eye(len(PROFILES)) + 0.2 * USUAL_TASTE])
TASTE_CHANCES = np.append(0.4, 0.6 * USUAL_TASTE)
SHARES = np.array([0.0, 0.1, 0.3, 0.6, 1.0])  # of a population's curves, that are present
SHARE_CHANCES = {
    Role.CONTROL: [0.2, 0.15, 0.2, 0.2, 0.25],
    Role.TREATED: [0.15, 0.15, 0.3, 0.25, 0.15],
    Role.FOUND: [0.0, 0.0, 0.0, 0.5, 0.5],
    Role.SHAPE: [0.5, 0.0, 0.0, 0.0, 0.5],
}
TYPICAL_SIZE = 0.25
BETWEEN_POPULATIONS = 0.8  # the standard deviation of log sizes
WITHIN_POPULATION = 0.6  # likewise


@cache
def state_variances() -> Array:
    """(n_ranks, n_states): the variance of a curve's term in each state, the spike first."""
    slabs = (SIZES[:, None, None] * PROFILES).reshape(-1, len(RANKS))
    return np.vstack([np.zeros(len(RANKS)), slabs]).T ** 2


@cache
def state_chances() -> Array:
    """(n_populations, n_states)."""
    around = [_size_chances(usual, WITHIN_POPULATION) for usual in SIZES]
    rows = []
    for share, sizes, taste in product(SHARES, around, TASTES):
        rows.append(np.append(1 - share, share * np.outer(sizes, taste)))
    return np.array(rows)


@cache
def population_chances() -> Array:
    """(n_roles, n_populations)."""
    usual_sizes = _size_chances(TYPICAL_SIZE, BETWEEN_POPULATIONS)
    given_share = np.kron(usual_sizes, TASTE_CHANCES)
    return np.array([np.kron(SHARE_CHANCES[role], given_share) for role in Role])


def _size_chances(centre: float, spread: float) -> Array:
    """A log-normal distribution on `SIZES`."""
    return softmax(-0.5 * (np.log(SIZES / centre) / spread) ** 2)
