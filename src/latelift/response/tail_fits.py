"""Every smooth family fitted to one life table, and what they allow to come between them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from latelift.cohort.clock import INSTANT
from latelift.response.families import LogLogistic, LogNormal, Weibull
from latelift.response.life_table import LifeTable, coarse, share
from latelift.response.profile import Cells, Profile, profile
from latelift.types import Array

FAMILIES = (Weibull(), LogNormal(), LogLogistic())  # from the lightest tail to the heaviest
N_CELLS = 36  # the most that a table is gathered into
FEWEST_CELLS = 8  # that must remain when early ones are left out
FEWEST_RESPONSES = 10  # likewise
MISFIT = 0.002  # the p-value below which a family does not describe the table
GOOD_FIT = 0.03  # the p-value above which it describes the table well
LEFT_OUT = (0.0, 0.3, 0.6, 0.85)  # shares of responses, earliest first


@dataclass(frozen=True, eq=False)
class TailFits:
    """Each family's profile. Misfit that remains is `dispersion`, which divides the likelihood."""

    profiles: Sequence[Profile]
    dispersion: float
    smooth: bool  # whether some family fits the whole table well

    @property
    def lags(self) -> Array:
        """How far each family's log likelihood is behind the best."""
        values = np.array([each.value.max() for each in self.profiles])
        return (values.max() - values) / self.dispersion

    def later(self, z: float, handicaps: Array) -> tuple[float, float]:
        """The range of the share still to come, within `z` standard errors of the best fit."""
        behind = list(zip(self.profiles, handicaps * self.dispersion, strict=True))
        top = max(fit.value.max() - handicap for fit, handicap in behind)
        ranges = [fit.within(top + handicap, self.dispersion, z) for fit, handicap in behind]
        return min(low for low, _ in ranges), max(high for _, high in ranges)


def fit_tail(table: LifeTable, knot: int) -> TailFits | None:
    """The tail past a knot. The earliest cells are left out until some family fits the rest.

    None if no family fits even the latest responses, or the table is too small to tell.
    """
    cells = _cells(table, knot)
    if cells is None:
        return None
    share_before = np.append(0, np.cumsum(cells.responses)) / cells.responses.sum()
    for first in np.unique(np.searchsorted(share_before, LEFT_OUT)):
        late = cells.after(first)
        whole = first == 0
        too_few = len(late.responses) < FEWEST_CELLS or late.responses.sum() < FEWEST_RESPONSES
        if too_few and not whole:
            break
        profiles = [profile(family, late) for family in FAMILIES]
        best = max(fit.value.max() for fit in profiles)
        deviance = max(2 * (late.saturated - best), 0)
        dof = max(len(late.responses) - 3, 1)
        p_value = chdtrc(dof, deviance)
        if p_value > MISFIT:
            dispersion = max(deviance / dof, 1.0)
            return TailFits(profiles, dispersion, smooth=bool(whole and p_value > GOOD_FIT))
    return None


def _cells(table: LifeTable, knot: int) -> Cells | None:
    ends = table.knots.ends
    if not table.responses.any() or ends[knot] <= 0:
        return None
    size = int(np.flatnonzero(table.at_risk > 0)[-1]) + 1
    bounds = coarse(ends[:size], table.responses[:size], N_CELLS)
    bounds = bounds[ends[bounds] > 0]  # exact zeros join the first cell
    if len(bounds) < 4:
        return None
    responses, at_risk = table.cells(bounds)
    silent = np.append(1.0, np.cumprod(1 - share(responses, at_risk))[:-1])
    exposure = np.maximum(at_risk, 1e-9) / np.maximum(silent, 1e-9)
    return Cells(np.append(INSTANT, ends[bounds] / ends[knot]), responses, exposure)
