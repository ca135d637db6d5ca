"""Can the eventual response rate be told yet? What may still come, and the verdict.

Families that fit the past equally well can disagree about the future, so the range of what may
still come is the union of their profile likelihood intervals.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from latelift.arrays import Array
from latelift.cohort.clock import INSTANT
from latelift.errors import Doubt, InputError, listing
from latelift.response.families import LogLogistic, LogNormal, Weibull
from latelift.response.life_table import LifeTable, coarse
from latelift.response.profile import Cells, best_fit, profile

VERDICTS = ("mature", "maturing", "too early")
MATURE_SHARE, EARLY_SHARE = 0.8, 0.5
FAMILIES = (Weibull(), LogNormal(), LogLogistic())
Z95 = 1.959964
N_CELLS, FEWEST_CELLS = 36, 8
MISFIT = 0.002  # the p-value below which a family does not describe the table
LEFT_OUT = (0.0, 0.2, 0.4, 0.6, 0.75, 0.87, 0.94)  # shares of responses, earliest first


@dataclass(frozen=True)
class Tail:
    """One arm's share `seen` by its supported `horizon`, and from `low` to `high` still to come.

    Follow-up ends at `longest`. Both times are as recorded, in the cohort's unit.
    """

    horizon: float
    longest: float
    seen: float
    low: float
    high: float

    @property
    def verdict(self) -> str:
        ceiling = self.seen + self.high
        if self.seen <= EARLY_SHARE * ceiling or (ceiling >= 0.98 and self.seen < 0.9):
            return "too early"
        return "mature" if self.seen >= MATURE_SHARE * ceiling else "maturing"

    def slack(self, expected: float) -> tuple[float, float]:
        """How far below and above a model's `expected` remainder the truth may lie.

        Short of maturity every smooth family may be wrong together, and nothing more may come.
        """
        least = self.low if self.verdict == "mature" else 0.0
        return max(expected - least, 0.0), max(self.high - expected, 0.0)


def worst(tails: Iterable[Tail]) -> str:
    return max((tail.verdict for tail in tails), key=VERDICTS.index)


def assess(table: LifeTable, supported: int) -> Tail:
    """The tail beyond the knot `supported`. Later rows inform it too."""
    ends, clock = table.knots.ends, table.knots.clock
    silent, size = float(table.silent[supported]), int(np.flatnonzero(table.at_risk > 0)[-1]) + 1
    bounds = coarse(ends[:size], table.responses[:size], N_CELLS)
    bounds = bounds[ends[bounds] > 0]  # exact zeros join the first cell
    low, high = 0.0, 1.0
    if len(bounds) >= 3 and table.responses.any():
        edges = np.append(INSTANT, ends[bounds] / clock.scale)
        horizon = max(ends[supported] / clock.scale, INSTANT)
        low, high = _later(Cells(edges, *table.cells(bounds), horizon))
    recorded = ends[[supported, table.last]] - clock.resolution
    return Tail(*recorded.tolist(), 1 - silent, silent * low, silent * high)


def doubts(labels: Sequence[object], tails: Sequence[Tail]) -> list[Doubt]:
    """A doubt for the arms with no responses, and for those whose follow-up is short."""
    found = []
    if none := [label for label, tail in zip(labels, tails, strict=True) if not tail.seen]:
        message = f"Arm {listing(none)} has no responses, so its timing cannot be learned."
        found.append(Doubt("responses", message, "Check that its responses are recorded, or wait."))
    for verdict, meaning in (
        ("too early", "cannot be told yet"),
        ("maturing", "is still uncertain"),
    ):
        if arms := [label for label, t in zip(labels, tails, strict=True) if t.verdict == verdict]:
            message = (
                f"Follow-up is {verdict!r} in arm {listing(arms)}: the eventual effect {meaning}."
            )
            found.append(Doubt("follow-up", message, "Act on the effect by horizon, or wait."))
    return found


def checked_horizon(horizon: object) -> float:
    """A horizon as a number; None is infinity."""
    if horizon is None:
        return float("inf")
    if isinstance(horizon, int | float | np.integer | np.floating) and horizon >= 0:
        return float(horizon)
    raise InputError(
        f"A horizon must be a time of 0 or more, or None for eventual, not {horizon!r}."
    )


def _later(cells: Cells) -> tuple[float, float]:
    """The 95% range of the chance of responding later.

    Where no family describes the whole table, the earliest cells are left out until one does:
    the tail is what matters. Any misfit that remains widens the range.
    """
    before = np.append(0, np.cumsum(cells.responses)) / cells.responses.sum()
    for first in np.unique(np.searchsorted(before, LEFT_OUT)):
        late = cells.after(first)
        if first and (len(late.responses) < FEWEST_CELLS or late.responses.sum() < 10):
            break
        used, fits = late, [best_fit(family, late) for family in FAMILIES]
        deviance = 2 * (used.saturated - max(fit.value[0] for fit in fits))
        freedom = max(len(used.responses) - 3, 1)
        if chdtrc(freedom, max(deviance, 0)) > MISFIT:
            break
    dispersion = max(deviance / freedom, 1.0)
    leader = max(fit.value[0] for fit in fits)
    curves = [
        profile(family, used, fit)
        for family, fit in zip(FAMILIES, fits, strict=True)
        if fit.value[0] > leader - 4 * dispersion
    ]
    top = max(value.max() for _, value in curves)
    ranges = [_within(later, np.sqrt(2 * (top - value) / dispersion)) for later, value in curves]
    return min(low for low, _ in ranges), max(high for _, high in ranges)


def _within(later: Array, distance: Array) -> tuple[float, float]:
    """Where a profile, in standard errors from the top, crosses the 95% line. (1, 0) if never."""
    inside = np.flatnonzero(distance <= Z95)
    if not len(inside):
        return 1.0, 0.0

    def crossing(last: int, beyond: int, limit: float) -> float:
        if not 0 <= beyond < len(later):
            return limit
        return float(np.interp(Z95, distance[[last, beyond]], later[[last, beyond]]))

    return crossing(inside[0], inside[0] - 1, 0.0), crossing(inside[-1], inside[-1] + 1, 1.0)
