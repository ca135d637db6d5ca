"""How far an arm is followed, what may still come after that, and the verdict.

The verdict is how much may still be added to the responses seen.
"""

from collections.abc import Callable, Iterable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import NamedTuple, TypeVar

import numpy as np

from latelift.cohort import Cohort
from latelift.errors import Doubt, listing
from latelift.response.awaited import Wave, awaited, chance_by, said_of
from latelift.response.ceiling import Ceiling, LateWindow, ceiling_of
from latelift.response.life_table import LifeTable
from latelift.response.loan import Loan
from latelift.response.tail_curves import AHEAD, LATE, Curves
from latelift.types import Array, Label

# Of an eventual answer, from the best to the worst; and then of a horizon past follow-up.
VERDICTS = ("mature", "maturing", "too early", "projected")
MATURE_SHARE = 0.8  # of the most that may respond in the end: seen, in a mature arm
EARLY_SHARE = 0.5  # likewise: with no more seen, it is too early
NEARLY_ALL = 0.9  # of those who can respond: with so many seen, no plateau is needed
EVERYONE = 0.98  # an eventual rate that cannot be told from 1
SHARED = 0.2  # of a tail's room: the part that everyone shares, whatever the model expects of them
CHANCE_GAP = 1.05  # rows that share one follow-up end at slightly different times, by chance
N_UNSEEN = 48  # times at which a payoff's unseen part is read


Amount = TypeVar("Amount", float, Array)


@dataclass(frozen=True)
class Tail:
    """One arm's share `seen` by its supported `horizon`, and from `low` to `high` still to come.

    Follow-up ends at `longest`. Both times are as recorded, in the cohort's unit. `plateau` says
    that the data rule out both the responses' doubling and their going on until everyone has
    responded. A `borrowed` range rests on finished studies
    that the arm agrees with. The share `gone` has had a competing event, and can add nothing.
    Any `waves` come on top of `high`. Times that are not `sound` show nothing of the tail.
    """

    horizon: float
    longest: float
    seen: float
    low: float
    high: float
    plateau: bool
    borrowed: bool = False
    gone: float = 0.0
    waves: Sequence[Wave] = ()
    sound: bool = True

    @property
    def with_waves(self) -> "Tail":
        """The tail whose `high` has the waves in it."""
        if not self.waves:
            return self
        still_silent = max(1 - self.gone - self.seen - self.high, 0.0)
        high = self.high + still_silent * float(chance_by(self.waves, np.inf))
        plateau = self.plateau and _is_plateau(self.seen, high)
        return replace(self, high=high, plateau=plateau, waves=())

    @property
    def verdict(self) -> str:
        if not self.sound:
            return "too early"
        if self.waves:
            return self.with_waves.verdict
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


def _is_plateau(seen: float, high: float) -> bool:
    return seen + high < min(seen / EARLY_SHARE, EVERYONE)


class Unseen(NamedTuple):
    """How far a share responded may lie below and above its estimate, for want of a look at some
    times within follow-up."""

    down: float
    up: float
    note: str


class Attrition(NamedTuple):
    """In an arm's late window: the share `staying`, with no competing event, and the cumulative
    `hazard` of one, with its standard `error`."""

    staying: float = 1.0
    hazard: float = 0.0
    error: float = 0.0


@dataclass(eq=False)
class Support:
    """How far some rows of one arm are followed: well through `knot`, and at all to `longest`.

    The `peers` are the cohort's other arms, or for a part of an arm, all of them. With
    `short`, these rows' horizon comes before the one at which their scores are taken. A `thin`
    arm is followed for too much less time than the others to be projected beside them. `tail` is
    what they show by themselves, and `outlook` the same with any `loan`. `unseen` takes a horizon.
    """

    table: LifeTable
    knot: int
    peers: Sequence["Support"] = ()
    short: bool = False
    thin: bool = False
    loan: Loan | None = None
    waves: Sequence[Wave] = ()
    sound: bool = True
    unseen: Callable[[float], Unseen] | None = None

    @property
    def horizon(self) -> float:
        return self.table.knots.time(self.knot)

    @property
    def longest(self) -> float:
        return self.table.knots.time(self.table.last)

    def with_loan(self, loan: Loan | None, waves: Sequence[Wave] | None = None) -> "Support":
        """A copy, which keeps any `curves` and `tail`: they are slow, and no loan changes them.

        `waves` are those that the loan leaves to come.
        """
        lent = copy(self)
        lent.loan = loan
        lent.waves = self.waves if waves is None else waves
        return lent

    def reaches(self, time: float) -> bool:
        """Whether these rows are followed to a time, or end short of their peers only by chance."""
        clock = self.table.knots.clock
        longest_of_all = max(each.longest for each in (self, *self.peers))
        past_all = clock.end(time) > clock.end(longest_of_all) * (1 + 1e-9)
        return not past_all and time <= CHANCE_GAP * self.longest + clock.resolution / 2

    def projects(self, time: float) -> bool:
        """Whether a recorded time, not "ever", is answered for past follow-up."""
        return bool(0 < time < np.inf and not self.reaches(time) and not self.thin)

    @property
    def end(self) -> float:
        """The instant at which the supported horizon is over."""
        return float(self.table.knots.ends[self.knot])

    def multiple(self, time: float) -> float:
        """A recorded time, in supported horizons."""
        return float(self.table.knots.clock.end(time)) / max(self.end, 1e-300)

    def windows_to(self, time: float) -> float:
        """How many times the late window fits between the supported horizon and a recorded time."""
        return (min(self.multiple(time), AHEAD[-1]) - 1) / LATE

    def borrows(self, time: float) -> bool:
        """Whether the answer by a recorded time rests on the loan."""
        return self.loan is not None and self.loan.conflict < 1 and time > self.horizon

    def followed(self, time: float) -> float:
        """The share that is followed through a recorded time."""
        knots = self.table.knots
        knot = int(np.searchsorted(knots.ends, knots.clock.end(time) * (1 - 1e-12)))
        return float(self.table.followed[min(knot, len(knots.ends) - 1)])

    def unseen_by(self, horizon: float, payoff: Callable[[Array], Array] | None) -> Unseen:
        """With a `payoff`, what is unseen at each earlier time counts by the payoff's fall then."""
        if self.unseen is None:
            return Unseen(0.0, 0.0, "")
        if payoff is None:
            return self.unseen(horizon)
        edges = np.linspace(0, min(horizon, self.longest), N_UNSEEN + 1)
        each = [self.unseen(time) for time in np.append(edges[1:] - edges[1] / 2, horizon)]
        falls = np.abs(np.diff(payoff(edges), append=0.0))
        down, up, notes = zip(*each, strict=True)
        return Unseen(float(falls @ down), float(falls @ up), max(notes, key=bool))

    @cached_property
    def attrition(self) -> Attrition:
        table = self.table
        if table.actual is None:
            return Attrition()
        ends = table.knots.ends
        gone = np.interp([(1 - LATE) * self.end, self.end], ends, table.gone, left=0)
        opening, closing = np.maximum(1 - gone, 1e-3)
        hazard = np.log(opening / closing)
        at_risk = max(np.interp((1 - LATE / 2) * self.end, ends, table.actual.at_risk), 1.0)
        events = hazard * at_risk
        return Attrition(np.sqrt(opening * closing), hazard, np.sqrt(events + 1) / at_risk)

    @cached_property
    def curves(self) -> Curves | None:
        return Curves.of(self.table, self.knot)

    @cached_property
    def ceiling(self) -> Ceiling:
        peers = [peer.curves for peer in self.peers if peer.curves]
        return ceiling_of(self.table, self.knot, self.curves, peers)

    @cached_property
    def tail(self) -> Tail:
        seen = 1 - float(self.table.silent[self.knot])
        high = float(self.ceiling.most[-1])
        return Tail(
            horizon=self.horizon,
            longest=self.longest,
            seen=seen,
            low=min(float(self.ceiling.least[-1]), high),
            high=high,
            plateau=_is_plateau(seen, high),
            gone=float(self.table.gone[self.knot]),
            waves=self.waves,
            sound=self.sound,
        )

    @property
    def is_open(self) -> bool:
        """Whether more may still come than the standard error of the share seen."""
        tail = self.tail
        return bool(tail.high**2 * self.table.size > tail.seen * (1 - tail.seen))

    def tail_by(self, time: float) -> Tail:
        """The `tail`, as far as a recorded time. The pace may stop at once."""
        if np.isinf(time):
            return self.tail
        return replace(self.tail, low=0.0, high=self.ceiling.at(self.multiple(time)))

    @cached_property
    def windows_left(self) -> float:
        """How many late windows it would take, at their hazard, to reach the ceiling."""
        tail = self.tail
        room = 1 - tail.seen - tail.gone
        late = LateWindow.of(self.table, self.knot)
        if tail.high >= room * (1 - 1e-9) or late.most <= 0:
            return np.inf
        hazard = np.log1p((late.share + late.most) / 2 / room) * LATE / late.length
        return float(-np.log1p(-tail.high / room) / hazard)

    @property
    def outlook(self) -> Tail:
        if self.loan is None or not self.borrows(np.inf):
            return self.tail
        least, _, most = self.loan.limits(np.inf)
        seen = self.tail.seen
        lent = replace(self.tail, low=seen * least, high=seen * most, waves=self.waves)
        return replace(lent, borrowed=self.loan.conflict < 0.5)


def assess(
    tables: Sequence[LifeTable],
    knots: Sequence[int],
    cohort: Cohort | None = None,
    waves: Sequence[Sequence[Wave]] | None = None,
) -> list[Support]:
    """Each arm's `waves` are by default those of the responses in the tables."""
    if waves is None:
        waves = awaited(tables, knots, cohort.due if cohort else [None] * len(tables))
    sound = not (cohort and cohort.has_filled_zeros)
    arms = [
        Support(table, knot, waves=own, sound=sound)
        for table, knot, own in zip(tables, knots, waves, strict=True)
    ]
    for arm, is_followed in zip(arms, well_followed([arm.horizon for arm in arms]), strict=True):
        arm.thin = not is_followed
        arm.peers = [other for other in arms if other is not arm]
    return arms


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
    for label, tail in zip(labels, tails, strict=True):
        if tail.waves and tail.verdict != "mature":
            remedy = wait if tail.waves[0].due else f"{wait} Give due, if you know when one comes."
            found.append(Doubt("follow-up", f"Arm {label!r} {said_of(tail.waves)}.", remedy))
    check(
        ~well_followed([tail.horizon for tail in tails]),
        "Arm {} is followed for a much shorter time than the others.",
        "It has no answer at their horizons. Check its label, or wait.",
    )
    return found
