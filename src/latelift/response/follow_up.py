"""Can the eventual response rate be told yet? What may still come, and the verdict.

"Mature" needs a plateau that the life table shows by itself. Smooth families then narrow what may
still come to the union of their profile likelihood intervals, but never below the late pace,
which alone speaks where no family fits.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from latelift.errors import Doubt, listing
from latelift.response.life_table import LifeTable
from latelift.response.loan import Loan
from latelift.response.plateau import at_late_pace, shows_plateau
from latelift.response.tail_fits import FAMILIES, TailFits, fit_tail
from latelift.types import Array

VERDICTS = ("mature", "maturing", "too early")
MATURE_SHARE, EARLY_SHARE = 0.8, 0.5  # of the most that may respond in the end
NEARLY_ALL, EVERYONE = 0.9, 0.98
Z95 = 1.959964
Z_PLATEAU = 2.8  # a plateau is a strong claim, so it needs 99.5%
SHARED = 0.2  # of a tail's room: the part that everyone shares, whatever the model expects of them
CHANCE_GAP = 1.05  # rows that share one follow-up end at slightly different times, by chance
POWER_TAIL = 5.0  # a tail that falls as a power of time brings this many times a geometric one's
MOST_HANDICAP = 3.0  # in log likelihood, so that an arm's own clear evidence still wins


@dataclass(frozen=True)
class Tail:
    """One arm's share `seen` by its supported `horizon`, and from `low` to `high` still to come.

    Follow-up ends at `longest`. Both times are as recorded, in the cohort's unit. `plateau` says
    that responses have levelled off, and that the data rule out both their doubling and their
    going on until everyone has responded. A `borrowed` range rests on finished studies
    that the arm agrees with. The share `gone` has had a competing event, and can add nothing.
    """

    horizon: float
    longest: float
    seen: float
    low: float
    high: float
    plateau: bool
    borrowed: bool = False
    gone: float = 0.0

    @property
    def verdict(self) -> str:
        if not (self.plateau or self.seen >= NEARLY_ALL * (1 - self.gone)):
            told = self.borrowed and self.seen + self.low > EARLY_SHARE * (self.seen + self.high)
            return "maturing" if told else "too early"
        return "mature" if self.seen >= MATURE_SHARE * (self.seen + self.high) else "maturing"

    @property
    def unbounded(self) -> bool:
        """Whether everyone may respond in the end."""
        return self.seen + self.high > 1 - 1e-9

    def slack(self, expected: float) -> tuple[float, float]:
        """How far below and above a model's `expected` remainder the truth may lie.

        Short of maturity every smooth family may be wrong together, and nothing more may come.
        """
        least = self.low if self.verdict == "mature" or self.borrowed else 0.0
        return max(expected - least, 0.0), max(self.high - expected, 0.0)

    def exposure(self, remainder: Any, mass: Any, average: float) -> Any:
        """How many times the `slack` falls on people of some `mass`, with this `remainder` to come.

        Most of it goes to those of whom the model expects more than the `average`.
        """
        shared = SHARED * self.high + 1e-12
        return (remainder + shared * mass) / (average + shared)


@dataclass(eq=False)
class Support:
    """How far some rows of one arm are followed: well through `knot`, and at all to `longest`.

    Arms tend to share their kind of tail, so a family that the `peers` reject starts behind. With
    `short`, these rows' horizon comes before the one at which their scores are taken. `tail` is
    what they show by themselves, and `outlook` the same with any `loan`.
    """

    table: LifeTable
    knot: int
    peers: Sequence["Support"] = ()
    short: bool = False
    loan: Loan | None = None

    @property
    def horizon(self) -> float:
        return self.table.knots.time(self.knot)

    @property
    def longest(self) -> float:
        return self.table.knots.time(self.table.last)

    def reaches(self, time: float) -> bool:
        return time <= CHANCE_GAP * self.longest + self.table.knots.clock.resolution / 2

    def borrows(self, time: float) -> bool:
        """Whether the answer by a recorded time rests on the loan."""
        return self.loan is not None and self.loan.conflict < 1 and time > self.horizon

    def followed(self, time: float) -> float:
        """The share that is followed through a recorded time."""
        ends = self.table.knots.ends
        knot = np.searchsorted(ends, self.table.knots.clock.end(time) * (1 - 1e-12))
        return float(self.table.followed[min(int(knot), len(ends) - 1)])

    @cached_property
    def fits(self) -> TailFits | None:
        return fit_tail(self.table, self.knot)

    @cached_property
    def tail(self) -> Tail:
        silent, plateau = float(self.table.silent[self.knot]), shows_plateau(self.table, self.knot)
        smooth = self.fits is not None and self.fits.smooth
        paced, shown = at_late_pace(self.table, self.knot, plateau, smooth)
        low, high, utmost = 0.0, paced, paced
        if paced < silent and self.fits:
            low, high = self.fits.later(Z95, _handicaps(self.peers))
            utmost = self.fits.later(Z_PLATEAU, _handicaps(()))[1]
            most = POWER_TAIL * max(paced, low) if plateau else 1.0
            low, (high, utmost) = min(low, paced), np.clip([high, utmost], paced * shown, most)
        seen = 1 - silent
        if not smooth and seen < MATURE_SHARE * (seen + high):  # the pace may stop falling
            high, utmost = np.maximum([high, utmost], POWER_TAIL * paced)
        everyone = seen + utmost >= EVERYONE
        plateau = plateau and not everyone and seen > EARLY_SHARE * (seen + utmost)
        gone = float(self.table.gone[self.knot])
        low, high, utmost = np.minimum([low, high, utmost], silent - gone).tolist()
        tail = Tail(self.horizon, self.longest, seen, low, high, bool(plateau), gone=gone)
        if tail.verdict == "too early":  # the interval allows whatever the verdict cannot rule out
            return replace(tail, high=silent - gone if everyone else utmost)
        return tail

    @property
    def outlook(self) -> Tail:
        if self.loan is None or not self.borrows(np.inf):
            return self.tail
        low, _, high = (self.tail.seen * x for x in self.loan.limits(np.inf))
        return replace(self.tail, low=low, high=high, borrowed=self.loan.conflict < 0.5)


def assess(tables: Sequence[LifeTable], knots: Sequence[int]) -> list[Support]:
    arms = [Support(table, knot) for table, knot in zip(tables, knots, strict=True)]
    for arm in arms:
        arm.peers = [other for other in arms if other is not arm]
    return arms


def _handicaps(arms: Sequence[Support]) -> Array:
    lags = np.sum([np.zeros(len(FAMILIES)), *(arm.fits.lags for arm in arms if arm.fits)], axis=0)
    return np.minimum(lags - lags.min(), MOST_HANDICAP)


def worst(tails: Iterable[Tail]) -> str:
    return max((tail.verdict for tail in tails), key=VERDICTS.index)


def well_followed(horizons: Sequence[float]) -> Array:
    """Which arms are followed at least half as far as the best comparison with the control is."""
    return np.array(horizons) >= min(horizons[0], max(horizons[1:], default=np.inf)) / 2


def common_horizon(horizons: Sequence[float]) -> float:
    """The supported horizon of a cohort, which one thin arm does not cut short."""
    return float(np.min(horizons, where=well_followed(horizons), initial=np.inf))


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
            (~well_followed([tail.horizon for tail in tails])).tolist(),
            "Arm {} is followed for a much shorter time than the others.",
            "It has no answer at their horizons. Check its label, or wait.",
        ),
    ]
    return [
        Doubt("follow-up", message.format(listing(np.array(labels, object)[arms])), remedy)
        for arms, message, remedy in checks
        if any(arms)
    ]
