"""Can the eventual response rate be told yet? What may still come, and the verdict.

Families that fit the past equally well can disagree about the future, so the range of what may
still come is the union of their profile likelihood intervals.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from latelift.arrays import Array
from latelift.cohort.clock import INSTANT
from latelift.errors import Doubt, InputError, listing
from latelift.response.families import LogLogistic, LogNormal, Weibull
from latelift.response.life_table import LifeTable, coarse, share
from latelift.response.profile import Cells, best_fit, profile

VERDICTS = ("mature", "maturing", "too early")
MATURE_SHARE, EARLY_SHARE = 0.8, 0.5
FAMILIES = (Weibull(), LogNormal(), LogLogistic())
Z95 = 1.959964
Z_PLATEAU = 2.8  # a plateau is a strong claim, so it needs 99.5%
N_CELLS, FEWEST_CELLS = 36, 8
MISFIT = 0.002  # the p-value below which a family does not describe the table
GROSS_MISFIT = 0.02  # in deviance per response, so that a huge table's tiny misfit does not count
LEFT_OUT = (0.0, 0.2, 0.4, 0.6, 0.75, 0.87, 0.94)  # shares of responses, earliest first
TRICKLE = 0.07  # of the responses seen: the most that a trickle adds in half as long again


@dataclass(frozen=True)
class Tail:
    """One arm's share `seen` by its supported `horizon`, and from `low` to `high` still to come.

    Follow-up ends at `longest`. Both times are as recorded, in the cohort's unit. `plateau` says
    that the data rule out nearly everyone responding in the end. With `trickle`, a few responses
    keep coming with no sign of an end, and `high` lets them go on for half as long again.
    """

    horizon: float
    longest: float
    seen: float
    low: float
    high: float
    plateau: bool
    trickle: bool = False

    @property
    def verdict(self) -> str:
        ceiling = self.seen + self.high
        if self.seen <= EARLY_SHARE * ceiling or not (self.plateau or self.seen >= 0.9):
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
    horizon, longest = (
        float(f"{ends[k] - clock.resolution:.15g}") for k in (supported, table.last)
    )
    unknown = Tail(horizon, longest, 1 - silent, 0.0, silent, plateau=False)
    bounds = coarse(ends[:size], table.responses[:size], N_CELLS)
    bounds = bounds[ends[bounds] > 0]  # exact zeros join the first cell
    if len(bounds) < 3 or not table.responses.any():
        return unknown

    edges = np.append(INSTANT, ends[bounds] / clock.scale)
    later = _later(Cells(edges, *table.cells(bounds), max(ends[supported] / clock.scale, INSTANT)))
    plateau = bool(silent * (1 - later.utmost) > 0.02)
    tail = replace(unknown, low=silent * later.low, high=silent * later.high, plateau=plateau)
    if not later.gross:
        return tail
    # No family describes these delays, so the pace of the latest responses has a say.
    paced = silent * _at_late_pace(table, supported)
    if tail.verdict != "mature" and paced <= TRICKLE * tail.seen:
        return replace(tail, low=0.0, high=paced, plateau=True, trickle=True)
    return tail if later.described > 0.2 else replace(tail, low=0.0, high=max(tail.high, paced))


def doubts(labels: Sequence[object], tails: Sequence[Tail]) -> list[Doubt]:
    """What the arms' tails give reason to doubt."""
    wait = "Act on the effect by horizon, or wait."
    checks = [
        (
            [not tail.seen for tail in tails],
            "Arm {} has no responses, so its timing cannot be learned.",
            "Check that its responses are recorded, or wait.",
        ),
        (
            [tail.verdict == "too early" for tail in tails],
            "Follow-up is 'too early' in arm {}: the eventual effect cannot be told yet.",
            wait,
        ),
        (
            [tail.verdict == "maturing" for tail in tails],
            "Follow-up is 'maturing' in arm {}: the eventual effect leans on responses to come.",
            wait,
        ),
        (
            [tail.trickle for tail in tails],
            "A trickle of late responses goes on in arm {}.",
            "Eventual intervals allow for it to last half as long again, but not for ever.",
        ),
    ]
    return [
        Doubt("follow-up", message.format(listing(np.array(labels, object)[arms])), remedy)
        for arms, message, remedy in checks
        if any(arms)
    ]


def checked_horizon(horizon: object) -> float:
    """A horizon as a number; None is infinity."""
    if horizon is None:
        return float("inf")
    if isinstance(horizon, int | float | np.integer | np.floating) and horizon >= 0:
        return float(horizon)
    raise InputError(f"A horizon is a time of 0 or more, or None for eventual, not {horizon!r}.")


class _Later(NamedTuple):
    """The chance of responding later: its 95% range, and the top of its 99.5% range.

    `described` is the share of responses, the latest, that some family fits. `gross` says that all
    of them miss the whole table by far.
    """

    low: float
    high: float
    utmost: float
    described: float
    gross: bool


def _later(cells: Cells) -> _Later:
    """Where no family fits the whole table, early cells are left out until one does.

    The tail is what matters here. Any misfit that remains widens the range.
    """
    total, described, gross = cells.responses.sum(), 0.0, False
    before = np.append(0, np.cumsum(cells.responses)) / total
    for first in np.unique(np.searchsorted(before, LEFT_OUT)):
        late = cells.after(first)
        if first and (len(late.responses) < FEWEST_CELLS or late.responses.sum() < 10):
            break
        used, fits = late, [best_fit(family, late) for family in FAMILIES]
        leader = max(fit.value[0] for fit in fits)
        deviance, freedom = max(2 * (used.saturated - leader), 0), max(len(used.responses) - 3, 1)
        if chdtrc(freedom, deviance) > MISFIT:
            described = 1 - before[first]
            break
        gross = gross or (not first and deviance - freedom > GROSS_MISFIT * total)
    dispersion = max(deviance / freedom, 1.0)
    curves = [
        profile(family, used, fit)
        for family, fit in zip(FAMILIES, fits, strict=True)
        if fit.value[0] > leader - 5 * dispersion
    ]
    top = max(value.max() for _, value in curves)
    distances = [(later, np.sqrt(2 * (top - value) / dispersion)) for later, value in curves]
    usual, strict = (np.array([_within(*d, z) for d in distances]) for z in (Z95, Z_PLATEAU))
    low, high, utmost = map(float, (usual[:, 0].min(), usual[:, 1].max(), strict[:, 1].max()))
    return _Later(low, high, utmost, described, gross)


def _within(later: Array, distance: Array, z: float) -> tuple[float, float]:
    """Where a profile, in standard errors from the top, crosses z. (1, 0) if it is never within."""
    inside = np.flatnonzero(distance <= z)
    if not len(inside):
        return 1.0, 0.0

    def crossing(last: int, beyond: int, limit: float) -> float:
        if not 0 <= beyond < len(later):
            return limit
        return float(np.interp(z, distance[[last, beyond]], later[[last, beyond]]))

    return crossing(inside[0], inside[0] - 1, 0.0), crossing(inside[-1], inside[-1] + 1, 1.0)


def _at_late_pace(table: LifeTable, supported: int) -> float:
    """The chance of responding if the last quarter's pace held for half as long as the horizon."""
    ends = table.knots.ends
    before = int(np.searchsorted(ends, 0.75 * ends[supported], "right")) - 1
    if not 0 <= before < supported:
        return 1.0
    responses, at_risk = (cell[1] for cell in table.cells(np.array([before, supported])))
    chance = float(share(responses + np.sqrt(responses) + 1, at_risk))
    return float(1 - (1 - chance) ** (0.5 * ends[supported] / (ends[supported] - ends[before])))
