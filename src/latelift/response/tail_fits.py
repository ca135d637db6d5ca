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

FAMILIES = (Weibull(), LogNormal(), LogLogistic())
N_CELLS, FEWEST_CELLS, FEWEST_RESPONSES = 36, 8, 10
MISFIT = 0.002  # the p-value below which a family does not describe the table
GOOD_FIT = 0.03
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
        behind = handicaps * self.dispersion
        top = max(each.value.max() - lag for each, lag in zip(self.profiles, behind, strict=True))
        pairs = zip(self.profiles, behind, strict=True)
        lows, highs = zip(
            *(each.within(top + lag, self.dispersion, z) for each, lag in pairs), strict=True
        )
        return min(lows), max(highs)


def fit_tail(table: LifeTable, knot: int) -> TailFits | None:
    """The tail past a knot. The earliest cells are left out until some family fits the rest.

    None if no family fits even the latest responses, or the table is too small to tell.
    """
    if (cells := _cells(table, knot)) is None:
        return None
    before = np.append(0, np.cumsum(cells.responses)) / cells.responses.sum()
    for first in np.unique(np.searchsorted(before, LEFT_OUT)):
        late = cells.after(first)
        if first and (
            len(late.responses) < FEWEST_CELLS or late.responses.sum() < FEWEST_RESPONSES
        ):
            break
        profiles = [profile(family, late) for family in FAMILIES]
        deviance = max(2 * (late.saturated - max(each.value.max() for each in profiles)), 0)
        dof = max(len(late.responses) - 3, 1)
        if (p_value := chdtrc(dof, deviance)) > MISFIT:
            return TailFits(
                profiles, max(deviance / dof, 1.0), smooth=not first and p_value > GOOD_FIT
            )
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
