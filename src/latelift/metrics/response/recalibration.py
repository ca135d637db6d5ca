"""A silent person's chance of responding, on the course that the arm's life table has shown.

A smooth family misses waves and second speeds, which a life table shows plainly. So the model says
only who is likelier than whom: over any stretch of time, a person's hazard is scaled by the ratio
of the hazard observed there to the hazard that the model expected of those at risk.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np
from scipy.special import expit

from latelift.cohort.clock import BEFORE_START, INSTANT, Clock
from latelift.cohort.rows import Rows
from latelift.parallel.parts import Parts, add, slices
from latelift.response.families import Family
from latelift.response.follow_up import Tail
from latelift.response.life_table import LifeTable, share
from latelift.types import Array

BEYOND = np.append(1 + np.geomspace(0.01, 30, 23), 1e6)  # multiples of the horizon; then "ever"
EVEN_SHARE = 0.05  # of the observed hazard: where the model expects none, all share it alike
BLOCK_ROWS = 512  # a block's ends-by-rows arrays stay in the processor's cache

InArm = Callable[[Rows], tuple[Rows, Array]]
"""From a chunk to those of its rows that are in one arm, and their fitted parameters."""


@dataclass(frozen=True, eq=False)
class Course:
    """One arm's cumulative hazards at ascending `ends`.

    The first `n_seen` ends are within follow-up, and `counts` has the responses up to each of them.
    Of those without a response by then, the share `staying` has had no competing event either.
    """

    ends: Array
    observed: Array
    expected: Array
    counts: Array
    staying: Array
    even_share: float = EVEN_SHARE
    drift: float = 0.0  # how far its pace may lie from the study's, beyond sampling error

    @property
    def n_seen(self) -> int:
        return len(self.counts)

    @property
    def relative_variance(self) -> float:
        """Of the share that has responded by the horizon."""
        responded = -np.expm1(-self.observed[: self.n_seen])
        steps = np.diff(responded)
        responses = np.diff(self.counts).clip(1e-9)
        return float(np.sum(steps**2 / responses) / steps.sum() ** 2)

    @staticmethod
    def of(
        table: LifeTable, tail: Tail, family: Family, parts: Parts[Rows], in_arm: InArm
    ) -> "Course":
        """The tail is the model's, within what the verdict allows.

        What is expected comes from every row, as what is observed does. The noise of a sample would
        pass whole into a forecast, whose own error shrinks as the table grows.
        """
        clock = table.knots.clock
        knots = table.outline(tail.horizon)
        seen_ends = table.knots.ends[knots]
        later_ends = seen_ends.max(initial=INSTANT * clock.scale) * BEYOND
        ends = np.concatenate([[0.0], seen_ends, later_ends])
        last_seen = len(knots)
        expected_silent = partial(_expected_silent, family, clock, ends, last_seen, in_arm)
        entering, remaining = parts.sum(expected_silent)
        expected = np.append(0.0, np.cumsum(np.log(entering / remaining)))

        chances = -np.expm1(expected[last_seen] - expected[last_seen + 1 :])
        remainder = max((1 - tail.seen) * chances[-1], 1e-300)
        allowed = min(tail.high / remainder, 1.0)

        so_far = Course(
            ends,
            observed=np.append(0.0, -np.log(np.maximum(table.silent[knots], 1e-9))),
            expected=expected,
            counts=np.append(0.0, np.cumsum(table.responses)[knots]),
            staying=np.append(1.0, 1 - share(table.gone, table.silent)[knots]),
        )
        return so_far.going_on(later_ends, chances * allowed)

    def going_on(self, ends: Array, chances: Array) -> "Course":
        """This course, if one who is silent at its horizon has these `chances` by later `ends`."""
        all_ends = np.append(self.ends[: self.n_seen], ends)
        seen = self.observed[: self.n_seen]
        later = seen[-1] - np.log1p(-chances.clip(0, 1 - 1e-9))
        expected = np.interp(all_ends, self.ends, self.expected)
        return Course(all_ends, np.append(seen, later), expected, self.counts, self.staying)

    def growing(self, ends: Array, growth: Array) -> "Course":
        """The same, from multiples of the responses so far. The first end is the horizon's."""
        odds = np.expm1(self.observed[self.n_seen - 1])
        later = ends > self.ends[self.n_seen - 1]
        return self.going_on(ends[later], odds * growth[later])

    def chances(
        self, family: Family, clock: Clock, parameters: Array, now: Array, until: Array
    ) -> Array:
        """(k, n): that a row with no event by the instant `now` responds by each of its `until`."""
        hazard = self._hazard(family, clock, parameters, now, until)
        staying = np.interp(now, self.ends[: self.n_seen], self.staying)
        return share(-np.expm1(-hazard), staying)

    def _hazard(
        self, family: Family, clock: Clock, parameters: Array, now: Array, until: Array
    ) -> Array:
        """(k, n): each row's own hazard from `now` to `until`, times observed over expected."""
        until = np.clip(until, now, np.maximum(self.ends[-1], now))

        def rise(curve: Array) -> Array:
            return np.interp(until, self.ends, curve) - np.interp(now, self.ends, curve)

        silent_now = _silent(family, clock, parameters, now[None])
        silent_then = _silent(family, clock, parameters, until)
        own = np.log(silent_now / silent_then).clip(0)
        observed = rise(self.observed)
        even = self.even_share * observed + 1e-12
        return observed * (own + even) / (rise(self.expected) + even)


def _expected_silent(
    family: Family, clock: Clock, ends: Array, last_seen: int, in_arm: InArm, chunk: Rows
) -> tuple[Array, Array]:
    """The weight at risk that the model expects to be silent as each cell begins, and as it ends.

    Past the end numbered `last_seen`, those at risk there stand for all.
    """
    rows, parameters = in_arm(chunk)
    blocks = [
        _expected_in_block(family, clock, ends, last_seen, rows.take(at), parameters[:, at])
        for at in slices(len(rows), BLOCK_ROWS)
    ]
    return reduce(add, blocks)


def _expected_in_block(
    family: Family, clock: Clock, ends: Array, last_seen: int, rows: Rows, parameters: Array
) -> tuple[Array, Array]:
    silent = _silent(family, clock, parameters, ends[:, None])  # (n_ends, n)
    starts = np.minimum(ends[:-1, None], ends[last_seen] * (1 - 1e-9))
    silent_at_start = silent[np.minimum(np.arange(len(starts)), last_seen)]
    watched = clock.end(rows.watched) > starts
    if rows.entered is not None:
        watched &= rows.entered < np.minimum(ends[1:, None], ends[last_seen])
    at_risk = watched / np.maximum(silent_at_start, 1e-9)
    weight = (at_risk + 1e-6) * rows.weight
    entering = np.vecdot(weight, silent[:-1])
    remaining = np.vecdot(weight, silent[1:])
    return entering, remaining


def _silent(family: Family, clock: Clock, parameters: Array, ends: Array) -> Array:
    """(k, n): the chance of no response by the instants `ends`, (k, 1) or (k, n)."""
    log_sf = family.log_sf(np.maximum(ends / clock.scale, BEFORE_START), parameters[1:, None])
    never = expit(-parameters[0])
    not_yet = expit(parameters[0]) * np.exp(log_sf)
    return np.maximum(never + not_yet, 1e-9)
