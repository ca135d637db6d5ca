"""Can the eventual response rate be told yet? What may still come, and the verdict.

"Mature" needs a plateau that the life table shows by itself. Smooth families then narrow what may
still come to the union of their profile likelihood intervals, but never below the late pace,
which alone speaks where no family fits.
"""

from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import NamedTuple, TypeVar

import numpy as np

from latelift.errors import Doubt, listing
from latelift.response.life_table import LifeTable
from latelift.response.loan import Loan
from latelift.response.plateau import at_late_pace, shows_plateau
from latelift.response.tail_fits import FAMILIES, TailFits, fit_tail
from latelift.types import Array, Label

VERDICTS = ("mature", "maturing", "too early")  # from the best to the worst
MATURE_SHARE = 0.8  # of the most that may respond in the end: seen, in a mature arm
EARLY_SHARE = 0.5  # likewise: with no more seen, it is too early
NEARLY_ALL = 0.9  # of those who can respond: with so many seen, no plateau is needed
EVERYONE = 0.98  # an eventual rate that cannot be told from 1
Z95 = 1.959964  # the normal quantile of a two-sided 95% interval
Z_PLATEAU = 2.8  # a plateau is a strong claim, so it needs 99.5%
SHARED = 0.2  # of a tail's room: the part that everyone shares, whatever the model expects of them
CHANCE_GAP = 1.05  # rows that share one follow-up end at slightly different times, by chance
POWER_TAIL = 5.0  # a tail that falls as a power of time brings this many times a geometric one's
MOST_HANDICAP = 3.0  # in log likelihood, so that an arm's own clear evidence still wins


Amount = TypeVar("Amount", float, Array)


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
        most = self.seen + self.high
        if self.plateau or self.seen >= NEARLY_ALL * (1 - self.gone):
            return "mature" if self.seen >= MATURE_SHARE * most else "maturing"
        if self.borrowed and self.seen + self.low > EARLY_SHARE * most:
            return "maturing"
        return "too early"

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

    def exposure(self, remainder: Amount, mass: Amount | float, average: float) -> Amount:
        """How many times the `slack` falls on people of some `mass`, with this `remainder` to come.

        Most of it goes to those of whom the model expects more than the `average`.
        """
        shared = SHARED * self.high + 1e-12
        return (remainder + shared * mass) / (average + shared)


class _ToCome(NamedTuple):
    """The share still to respond: its 95% limits, and the most that a verdict must allow for."""

    low: float
    high: float
    utmost: float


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

    def with_loan(self, loan: Loan | None) -> "Support":
        """A copy, which keeps any `fits` and `tail`: they are slow, and no loan changes them."""
        lent = copy(self)
        lent.loan = loan
        return lent

    def reaches(self, time: float) -> bool:
        return time <= CHANCE_GAP * self.longest + self.table.knots.clock.resolution / 2

    def borrows(self, time: float) -> bool:
        """Whether the answer by a recorded time rests on the loan."""
        return self.loan is not None and self.loan.conflict < 1 and time > self.horizon

    def followed(self, time: float) -> float:
        """The share that is followed through a recorded time."""
        knots = self.table.knots
        knot = int(np.searchsorted(knots.ends, knots.clock.end(time) * (1 - 1e-12)))
        return float(self.table.followed[min(knot, len(knots.ends) - 1)])

    @cached_property
    def fits(self) -> TailFits | None:
        return fit_tail(self.table, self.knot)

    @cached_property
    def tail(self) -> Tail:
        silent = float(self.table.silent[self.knot])
        gone = float(self.table.gone[self.knot])
        seen = 1 - silent
        room = silent - gone

        levelled = shows_plateau(self.table, self.knot)
        low, high, utmost = self._to_come(silent, levelled)
        everyone_may = seen + utmost >= EVERYONE
        cannot_double = seen > EARLY_SHARE * (seen + utmost)
        tail = Tail(
            horizon=self.horizon,
            longest=self.longest,
            seen=seen,
            low=min(low, room),
            high=min(high, room),
            plateau=levelled and cannot_double and not everyone_may,
            gone=gone,
        )
        if tail.verdict == "too early":  # the interval allows whatever the verdict cannot rule out
            return replace(tail, high=room if everyone_may else min(utmost, room))
        return tail

    def _to_come(self, silent: float, plateau: bool) -> _ToCome:
        """What the late pace allows, narrowed or widened by the smooth families where they fit."""
        fits = self.fits
        smooth = fits is not None and fits.smooth
        paced, pace_shown = at_late_pace(self.table, self.knot, plateau, smooth)
        low = 0.0
        high = utmost = paced
        if fits is not None and paced < silent:
            low, high = fits.later(Z95, _handicaps(self.peers))
            _, utmost = fits.later(Z_PLATEAU, _handicaps(()))
            floor = paced if pace_shown else 0.0
            ceiling = POWER_TAIL * max(paced, low) if plateau else 1.0
            low = min(low, paced)
            high = float(np.clip(high, floor, ceiling))
            utmost = float(np.clip(utmost, floor, ceiling))
        seen = 1 - silent
        if not smooth and seen < MATURE_SHARE * (seen + high):  # the pace may stop falling
            high = max(high, POWER_TAIL * paced)
            utmost = max(utmost, POWER_TAIL * paced)
        return _ToCome(low, high, utmost)

    @property
    def outlook(self) -> Tail:
        if self.loan is None or not self.borrows(np.inf):
            return self.tail
        least, _, most = self.loan.limits(np.inf)
        seen = self.tail.seen
        return replace(
            self.tail, low=seen * least, high=seen * most, borrowed=self.loan.conflict < 0.5
        )


def assess(tables: Sequence[LifeTable], knots: Sequence[int]) -> list[Support]:
    arms = [Support(table, knot) for table, knot in zip(tables, knots, strict=True)]
    for arm in arms:
        arm.peers = [other for other in arms if other is not arm]
    return arms


def _handicaps(arms: Sequence[Support]) -> Array:
    """(n_families,): how far each family starts behind, for its misfit in these arms."""
    lags = np.zeros(len(FAMILIES))
    for arm in arms:
        if arm.fits is not None:
            lags += arm.fits.lags
    return np.minimum(lags - lags.min(), MOST_HANDICAP)


def worst(tails: Iterable[Tail]) -> str:
    return max((tail.verdict for tail in tails), key=VERDICTS.index)


def well_followed(horizons: Sequence[float]) -> Array:
    """Which arms are followed at least half as far as the best comparison with the control is."""
    control, *treated = horizons
    best_comparison = min(control, max(treated, default=np.inf))
    return np.array(horizons) >= best_comparison / 2


def common_horizon(horizons: Sequence[float]) -> float:
    """The supported horizon of a cohort, which one thin arm does not cut short."""
    return float(np.min(horizons, where=well_followed(horizons), initial=np.inf))


def doubts(labels: Sequence[Label], tails: Sequence[Tail]) -> list[Doubt]:
    """What the arms' tails give reason to doubt."""
    found = []

    def check(applies: Iterable[bool], message: str, remedy: str) -> None:
        arms = list(compress(labels, applies))
        if arms:
            found.append(Doubt("follow-up", message.format(listing(arms)), remedy))

    wait = "Act on the effect by horizon, or wait."
    check(
        [not tail.seen for tail in tails],
        "Arm {} has no responses, so its timing cannot be learned.",
        "Check that its responses are recorded, or wait.",
    )
    check(
        [tail.verdict == "too early" for tail in tails],
        "Follow-up is 'too early' in arm {}: the eventual effect cannot be told yet.",
        wait,
    )
    check(
        [tail.verdict == "maturing" for tail in tails],
        "Follow-up is 'maturing' in arm {}: the eventual effect leans on responses to come.",
        wait,
    )
    check(
        ~well_followed([tail.horizon for tail in tails]),
        "Arm {} is followed for a much shorter time than the others.",
        "It has no answer at their horizons. Check its label, or wait.",
    )
    return found
