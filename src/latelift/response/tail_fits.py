"""Every smooth family fitted to one life table, and what they allow to come between them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import chdtrc

from latelift.arrays import Array
from latelift.response.families import LogLogistic, LogNormal, Weibull
from latelift.response.profile import Cells, Points, best_fit, profile

FAMILIES = (Weibull(), LogNormal(), LogLogistic())
FEWEST_CELLS, FEWEST_RESPONSES = 8, 10
MISFIT = 0.002  # the p-value below which a family does not describe the table
GROSS_MISFIT = 0.02  # in deviance per response, so that a huge table's tiny misfit does not count
LEFT_OUT = (0.0, 0.2, 0.4, 0.6, 0.75, 0.87, 0.94)  # shares of responses, earliest first
HOPELESS = 5.0  # a lag in log likelihood from which a family reaches no interval


@dataclass(frozen=True, eq=False)
class Description:
    """The families' `fits` to the `cells` that were kept, which are the latest.

    `described` is the share of responses in them, or 0 if no family fits even those. `gross` says
    that every family misses the whole table by far. Misfit that remains is `dispersion`, which
    divides the log likelihood.
    """

    cells: Cells
    fits: Sequence[Points]
    dispersion: float
    described: float
    gross: bool

    @property
    def lags(self) -> Array:
        """How far each family's log likelihood is behind the best."""
        values = np.array([fit.value[0] for fit in self.fits])
        return (values.max() - values) / self.dispersion

    @cached_property
    def _profiles(self) -> dict[int, tuple[Array, Array]]:
        close = np.flatnonzero(self.lags < HOPELESS).tolist()
        return {k: profile(FAMILIES[k], self.cells, self.fits[k]) for k in close}

    def later(self, z: float, handicaps: Array) -> tuple[float, float]:
        """The range of the chance of responding later, within `z` standard errors of the best."""
        curves = [
            (later, value / self.dispersion - handicaps[k])
            for k, (later, value) in self._profiles.items()
        ]
        top = max(value.max() for _, value in curves)
        ranges = [_within(later, np.sqrt(2 * (top - value)), z) for later, value in curves]
        return min(low for low, _ in ranges), max(high for _, high in ranges)


def describe(cells: Cells) -> Description:
    """Where no family fits the whole table, early cells are left out until one does.

    The tail is what matters here.
    """
    total, described, gross = cells.responses.sum(), 0.0, False
    before = np.append(0, np.cumsum(cells.responses)) / total
    for first in np.unique(np.searchsorted(before, LEFT_OUT)):
        late = cells.after(first)
        if first and (
            len(late.responses) < FEWEST_CELLS or late.responses.sum() < FEWEST_RESPONSES
        ):
            break
        used, fits = late, [best_fit(family, late) for family in FAMILIES]
        deviance = max(2 * (used.saturated - max(fit.value[0] for fit in fits)), 0)
        freedom = max(len(used.responses) - 3, 1)
        if chdtrc(freedom, deviance) > MISFIT:
            described = 1 - before[first]
            break
        gross = gross or (not first and deviance - freedom > GROSS_MISFIT * total)
    return Description(used, fits, max(deviance / freedom, 1.0), described, gross)


def _within(later: Array, distance: Array, z: float) -> tuple[float, float]:
    """Where a profile, in standard errors from the top, crosses z. (1, 0) if it is never within."""
    inside = np.flatnonzero(distance <= z)
    if not len(inside):
        return 1.0, 0.0

    # A fit whose delays have all ended long ago cannot be moved to expect more.
    top = 1.0 if later[-1] > 1e-4 else float(later[-1])

    def crossing(last: int, beyond: int, limit: float) -> float:
        if not 0 <= beyond < len(later):
            return limit
        return float(np.interp(z, distance[[last, beyond]], later[[last, beyond]]))

    return crossing(inside[0], inside[0] - 1, 0.0), crossing(inside[-1], inside[-1] + 1, top)
