"""Can the eventual response rate be told yet? What may still come, and the verdict.

Families that fit the past equally well can disagree about the future, so the range of what may
still come is the union of their profile likelihood intervals.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from latelift.arrays import Array
from latelift.cohort.clock import INSTANT
from latelift.errors import Doubt, listing
from latelift.response.life_table import LifeTable, coarse, share
from latelift.response.profile import Cells
from latelift.response.tail_fits import FAMILIES, Description, describe

VERDICTS = ("mature", "maturing", "too early")
MATURE_SHARE, EARLY_SHARE = 0.8, 0.5  # of the most that may respond in the end
NEARLY_ALL, EVERYONE = 0.9, 0.98
Z95 = 1.959964
Z_PLATEAU = 2.8  # a plateau is a strong claim, so it needs 99.5%
N_CELLS = 36
SHARED = 0.2  # of a tail's room: the part that everyone shares, whatever the model expects of them
MOST_HANDICAP = 3.0  # in log likelihood, so that an arm's own clear evidence still wins
TRICKLE = 0.07  # of the responses seen: the most that a trickle adds in half as long again


@dataclass(frozen=True)
class Tail:
    """One arm's share `seen` by its supported `horizon`, and from `low` to `high` still to come.

    Follow-up ends at `longest`. Both times are as recorded, in the cohort's unit. `plateau` says
    that the data rule out both everyone responding and responses doubling. With `trickle`, a few
    responses keep coming with no sign of an end, and `high` lets them go on for half as long again.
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
        if not (self.plateau or self.seen >= NEARLY_ALL):
            return "too early"
        return "mature" if self.seen >= MATURE_SHARE * (self.seen + self.high) else "maturing"

    @property
    def unbounded(self) -> bool:
        """Whether everyone may respond in the end."""
        return self.seen + self.high > 1 - 1e-9

    def slack(self, expected: float) -> tuple[float, float]:
        """How far below and above a model's `expected` remainder the truth may lie.

        Short of maturity every smooth family may be wrong together, and nothing more may come.
        """
        least = self.low if self.verdict == "mature" else 0.0
        return max(expected - least, 0.0), 1.0 if self.unbounded else max(self.high - expected, 0.0)

    def exposure(self, remainder: Any, mass: Any, average: float) -> Any:
        """How many times the `slack` falls on people of some `mass`, with this `remainder` to come.

        Most of it goes to those of whom the model expects more than the `average`.
        """
        shared = (1e6 if self.unbounded else SHARED) * self.high + 1e-12
        return (remainder + shared * mass) / (average + shared)


@dataclass(frozen=True, eq=False)
class Support:
    """How far some rows of one arm are followed: well through `knot`, and at all to `longest`."""

    table: LifeTable
    knot: int

    @property
    def horizon(self) -> float:
        return self.table.knots.time(self.knot)

    @property
    def longest(self) -> float:
        return self.table.knots.time(self.table.last)

    def followed(self, time: float) -> float:
        """The share that is followed through a recorded time."""
        ends = self.table.knots.ends
        knot = np.searchsorted(ends, self.table.knots.clock.end(time) * (1 - 1e-12))
        return float(self.table.followed[min(int(knot), len(ends) - 1)])

    @cached_property
    def tail(self) -> Tail:
        return assess([self.table], [self.knot])[0]


def worst(tails: Iterable[Tail]) -> str:
    return max((tail.verdict for tail in tails), key=VERDICTS.index)


def assess(tables: Sequence[LifeTable], supported: Sequence[int]) -> list[Tail]:
    """Each arm's tail beyond its knot `supported`. Later rows inform it too.

    Arms tend to share the kind of their tail, so a family that other arms reject starts behind.
    """
    fits = [describe(cells) if cells else None for cells in map(_cells, tables, supported)]
    lags = np.array([fit.lags if fit else np.zeros(len(FAMILIES)) for fit in fits])
    others = lags.sum(axis=0) - lags
    handicaps = np.minimum(others - others.min(axis=1, keepdims=True), MOST_HANDICAP)
    return list(map(_tail, tables, supported, fits, handicaps))


def _cells(table: LifeTable, supported: int) -> Cells | None:
    """The table in a few cells, or None if it says nothing about the course of responses."""
    ends, scale = table.knots.ends, table.knots.clock.scale
    size = int(np.flatnonzero(table.at_risk > 0)[-1]) + 1
    bounds = coarse(ends[:size], table.responses[:size], N_CELLS)
    bounds = bounds[ends[bounds] > 0]  # exact zeros join the first cell
    if len(bounds) < 3 or not table.responses.any():
        return None
    edges = np.append(INSTANT, ends[bounds] / scale)
    return Cells(edges, *table.cells(bounds), max(ends[supported] / scale, INSTANT))


def _tail(table: LifeTable, supported: int, fit: Description | None, handicaps: Array) -> Tail:
    silent, step = float(table.silent[supported]), table.knots.clock.resolution
    horizon, longest = (
        float(f"{table.knots.ends[k] - step:.15g}") for k in (supported, table.last)
    )
    tail = Tail(horizon, longest, 1 - silent, 0.0, silent, plateau=False)
    if fit is None:
        return tail
    utmost = silent * fit.later(Z_PLATEAU, 0 * handicaps)[1]
    everyone = tail.seen + utmost >= EVERYONE
    plateau = bool(not everyone and tail.seen > EARLY_SHARE * (tail.seen + utmost))
    low, high = fit.later(Z95, handicaps * plateau)
    tail = replace(tail, low=silent * low, high=silent * high, plateau=plateau)
    if tail.verdict == "too early":  # the interval allows whatever the verdict cannot rule out
        tail = replace(tail, high=silent if everyone else utmost)
    if not fit.gross:
        return tail
    # No family describes these delays, so the pace of the latest responses has a say.
    paced = silent * _at_late_pace(table, supported)
    if tail.verdict != "mature" and paced <= TRICKLE * tail.seen:
        return replace(tail, low=0.0, high=paced, plateau=True, trickle=True)
    return tail if fit.described > 0.2 else replace(tail, low=0.0, high=max(tail.high, paced))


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


def _at_late_pace(table: LifeTable, supported: int) -> float:
    """The chance of responding if the last quarter's pace held for half as long as the horizon."""
    ends = table.knots.ends
    before = int(np.searchsorted(ends, 0.75 * ends[supported], "right")) - 1
    if not 0 <= before < supported:
        return 1.0
    responses, at_risk = (cell[1] for cell in table.cells(np.array([before, supported])))
    chance = float(share(responses + np.sqrt(responses) + 1, at_risk))
    return float(1 - (1 - chance) ** (0.5 * ends[supported] / (ends[supported] - ends[before])))
