"""Waves that may still come: those that are due, and one like a wave of another arm.

A wave is a short stretch whose hazard is clearly several times that on both sides of it. Stretches
are shares of their own age, so the unit of time plays no part.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import gammaincinv, xlogy

from latelift.cohort.clock import Clock
from latelift.cohort.due import Ages
from latelift.response.life_table import LifeTable, share
from latelift.types import Array

STRIDE = 1.04  # from one age that is tried to the next
WIDTHS = (0.05, 0.25)  # of those stretches, as shares of their age; each has a step at least
SIDES = (0.75, 2.5)  # as multiples of that age: where the side before begins, and the other ends
SEVERAL = 3.0  # how many times the hazard beside it a wave has
CLEARLY = (1.5, 3.0)  # the z of that, from where a wave begins to count to where it counts in full
LARGER = 2.0  # how many times one that was seen a wave to come may be
AROUND = 0.1  # of its age: how early or late a wave that is due may be


@dataclass(frozen=True)
class Wave:
    """One that may still come, from the recorded `age` on. One that is not `due` is like another
    arm's.

    At most, it brings this `chance` of a response to one who is silent, or multiplies all that has
    come so far by 1 + `growth`.
    """

    age: float
    due: bool
    chance: float
    growth: float

    def times(self, factor: float) -> "Wave":
        return replace(self, chance=factor * self.chance, growth=factor * self.growth)


class _Stretches(NamedTuple):
    """An arm's responses, and its time at risk, in each of some stretches of time."""

    responses: Array
    exposure: Array

    @staticmethod
    def of(table: LifeTable, starts: Array, ends: Array) -> "_Stretches":
        knots = np.append(0.0, table.knots.ends)
        responded = np.append(0.0, np.cumsum(table.responses))
        exposed = np.append(0.0, np.cumsum(table.at_risk * np.diff(knots)))
        bounds = np.array([starts, ends])
        passed = np.searchsorted(knots, bounds * (1 + 1e-9), "right") - 1
        (responses,) = np.diff(responded[passed], axis=0)
        (exposure,) = np.diff(np.interp(bounds, knots, exposed), axis=0)
        return _Stretches(responses, exposure)

    @property
    def rate(self) -> Array:
        return self.responses / np.maximum(self.exposure, 1e-300)

    def exceeds(self, other: "_Stretches") -> Array:
        """From 0 to 1: how clearly the hazard is `SEVERAL` times the other's, by the deviance."""
        total = self.responses + other.responses
        expected = total * share(SEVERAL * self.exposure, SEVERAL * self.exposure + other.exposure)
        own = xlogy(self.responses, self.responses / np.maximum(expected, 1e-9))
        others = xlogy(other.responses, other.responses / np.maximum(total - expected, 1e-9))
        z = np.sign(self.responses - expected) * np.sqrt(2 * np.abs(own + others))
        return np.interp(z, CLEARLY, (0.0, 1.0))


@dataclass(frozen=True, eq=False)
class _Scan:
    """Stretches of one table between instants, with how `clear` a wave each is, and its `hazard`
    beyond that of its sides."""

    table: LifeTable
    starts: Array
    ends: Array
    inside: _Stretches
    clear: Array
    hazard: Array

    @staticmethod
    def of(table: LifeTable) -> "_Scan":
        earlier, starts, ends, later = _bounds(table)
        before = _Stretches.of(table, earlier, starts)
        inside = _Stretches.of(table, starts, ends)
        after = _Stretches.of(table, ends, later)
        clear = np.minimum(inside.exceeds(before), inside.exceeds(after))
        usual = np.minimum(before.rate, after.rate)
        hazard = (inside.rate - usual) * (ends - starts) + (after.rate - usual) * (later - ends)
        return _Scan(table, starts, ends, inside, clear, hazard.clip(0))

    def lacking_in(self, other: LifeTable) -> Array:
        """How clearly each stretch is a wave that the other table does not share."""
        theirs = _Stretches.of(other, self.starts, self.ends)
        # An arm that responds less at all other times has smaller heaps too.
        level = share(_outside(other, theirs), _outside(self.table, self.inside))
        lacking = self.inside.exceeds(theirs._replace(exposure=theirs.exposure * level))
        return np.minimum(self.clear, np.where(theirs.exposure > 0, lacking, 1.0))


def _bounds(table: LifeTable) -> tuple[Array, Array, Array, Array]:
    """The instants at which each stretch's sides and itself begin and end. None touches step 0."""
    clock = table.knots.clock
    step = clock.resolution
    last = max(table.knots.ends[table.last], 3 * step, 1e-9)
    first = max(2 * step, last / 1_000)
    ages = first * STRIDE ** np.arange(np.log(last / first) / np.log(STRIDE))

    def on_steps(instants: Array) -> Array:
        return clock.end(instants) - step

    starts, widths = (each.ravel() for each in np.meshgrid(np.unique(on_steps(ages)), WIDTHS))
    ends = clock.end(starts * (1 + widths))
    earlier = on_steps(SIDES[0] * starts)
    later = np.minimum(clock.end(SIDES[1] * starts), last)
    return earlier, starts, ends, np.maximum(later, ends)


def _outside(table: LifeTable, inside: _Stretches) -> Array:
    """The share of rows that responded at other times, with one more so that it is never 0."""
    return (table.responses.sum() - inside.responses + 1) / max(table.size, 1.0)


def awaited(
    tables: Sequence[LifeTable], knots: Sequence[int], due: Sequence[Ages | None]
) -> list[list[Wave]]:
    """For each arm, the waves of responses that may come after its supported knot: those that are
    `due` or, where nothing was said of the arm, one like another arm's."""
    scans = [_Scan.of(table) for table in tables]
    found = []
    for scan, knot, ages in zip(scans, knots, due, strict=False):
        table = scan.table
        if ages is None:
            peers = [other for other in scans if other is not scan]
            hazards = {table.knots.time(knot): _like_peers(scan, peers)}
        else:
            now = table.knots.ends[knot]
            hazards = _bounded(ages, table.knots.clock, now, partial(_most_hazard, table))
        silent = table.silent[knot]
        odds = (silent - table.gone[knot]) / max(1 - silent, 1e-9)
        chances = {age: float(-np.expm1(-hazard)) for age, hazard in hazards.items() if hazard > 0}
        is_due = ages is not None
        found.append([Wave(age, is_due, p, float(p * odds)) for age, p in chances.items()])
    return found


def awaited_in_total(
    ends: Array, total: Array, clock: Clock, now: float, due: Ages | None
) -> list[Wave]:
    """Those `due` after the instant `now`, in an arm with this mean `total` by the `ends`."""

    def growth(start: float, end: float) -> float:
        before, after, so_far = np.interp([start, end, now], ends, total)
        return abs((after - before) / so_far) if after != before and so_far else np.inf

    most = _bounded(due or (), clock, now, growth)
    return [Wave(age, True, 1.0, float(each)) for age, each in most.items()]


def _bounded(
    due: Ages, clock: Clock, now: float, size: Callable[[float, float], float]
) -> dict[float, float]:
    """The most that each wave may bring which is not over by the instant `now`.

    Earlier waves bound it, and so does any part of it that has been seen. `size` is of what came
    between two instants.
    """
    windows = {age: _window(clock, age) for age in due}
    earlier = [size(start, end) for start, end in windows.values() if end <= now]
    like_earlier = LARGER * max(earlier, default=np.inf)
    most = {}
    for age, (start, end) in windows.items():
        if now <= age:
            most[age] = like_earlier
        elif now < end:
            most[age] = min(like_earlier, size(start, now) * (end - now) / (now - age))
    return most


def _window(clock: Clock, age: float) -> tuple[float, float]:
    """The instants between which a wave comes that is due at a recorded time."""
    start = clock.end(age * (1 - AROUND)) - clock.resolution
    return float(start), over_by(clock, age)


def over_by(clock: Clock, age: float) -> float:
    return float(clock.end(age * (1 + AROUND)))


def _most_hazard(table: LifeTable, start: float, end: float) -> float:
    """The 95% limit of the cumulative hazard between two instants."""
    responses, exposure = _Stretches.of(table, np.array(start), np.array(end))
    return float(gammaincinv(responses + 1, 0.95) * (end - start) / max(exposure, 1e-300))


def _like_peers(own: _Scan, peers: Sequence[_Scan]) -> float:
    """The hazard of a wave that another arm has shown, unless this one has had its own instead."""
    hazard = 0.0
    for peer in peers:
        if peer.clear.any():
            seen = np.max(peer.lacking_in(own.table) * peer.hazard)
            had_own = np.max(own.lacking_in(peer.table))
            hazard = max(hazard, float(LARGER * seen * (1 - had_own)))
    return hazard


def untold(waves: Sequence[Wave], past: Callable[[Array], Array], conflict: float) -> list[Wave]:
    """The waves, as far as a loan does not stand in for them. For one that is due it does only if
    the `past`, a share of responses by instants, had a wave at that age too."""
    left = []
    for wave in waves:
        bounds = wave.age * np.array([SIDES[0], 1, 1 + WIDTHS[-1] + AROUND]) * (1 - AROUND)
        before, inside = np.diff(past(bounds)) / np.maximum(np.diff(bounds), 1e-300)
        is_told = not wave.due or inside > SEVERAL * before + 1e-3 / wave.age
        left.append(wave.times(conflict) if is_told else wave)
    return [wave for wave in left if wave.chance]


def chance_by(waves: Sequence[Wave], time: Array | float) -> Array:
    """The most that the waves bring by a recorded time, to one who is silent."""
    missed = np.ones(np.shape(time))
    for wave in waves:
        missed = missed * (1 - wave.chance * (time >= wave.age))
    return 1 - missed


def said_of(waves: Sequence[Wave]) -> str:
    """What follows "Arm 'a'" in a sentence about its waves."""
    if not waves[0].due:
        return "has not had a wave of responses like another arm's, and may yet"
    return f"has a wave due at age {waves[0].age:g}, and has not been followed through it"
