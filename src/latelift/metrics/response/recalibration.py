"""A silent person's chance of responding, on the course that the arm's life table has shown.

A smooth family misses waves and second speeds, which a life table shows plainly. So the model says
only who is likelier than whom: over any stretch of time, a person's hazard is scaled by the ratio
of the hazard observed there to the hazard that the model expected of those at risk.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from latelift.cohort.clock import INSTANT, Clock
from latelift.cohort.rows import Rows
from latelift.response.families import Family
from latelift.response.follow_up import Tail
from latelift.response.life_table import LifeTable, share
from latelift.types import Array

MOST_ROWS = 1_500
BEYOND = np.append(1 + np.geomspace(0.01, 30, 23), 1e6)  # multiples of the horizon; then "ever"
EVEN_SHARE = 0.05  # of the observed hazard: where the model expects none, all share it alike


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

    @property
    def n_seen(self) -> int:
        return len(self.counts)

    @property
    def relative_variance(self) -> float:
        """Of the share that has responded by the horizon."""
        steps = np.diff(-np.expm1(-self.observed[: self.n_seen]))
        return float(np.sum(steps**2 / np.diff(self.counts).clip(1e-9)) / steps.sum() ** 2)

    @staticmethod
    def of(table: LifeTable, tail: Tail, family: Family, rows: Rows, parameters: Array) -> "Course":
        """From some of the arm's `rows` and their parameters. The tail is the model's, within
        what the verdict allows."""
        clock, fine = table.knots.clock, table.knots.ends
        knots = table.outline(tail.horizon)
        last = fine[knots].max(initial=INSTANT * clock.scale)
        ends = np.concatenate([[0.0], fine[knots], last * BEYOND])
        silent = _silent(family, clock, parameters, ends[:, None])
        starts = np.minimum(ends[:-1, None], ends[len(knots)] * (1 - 1e-9))
        at_risk = (clock.end(rows.watched) > starts) / np.maximum(
            silent[np.minimum(np.arange(len(starts)), len(knots))], 1e-9
        )
        weight = (at_risk + 1e-6) * rows.weight
        steps = np.log(np.sum(weight * silent[:-1], axis=1) / np.sum(weight * silent[1:], axis=1))
        expected = np.append(0.0, np.cumsum(steps))
        chance = -np.expm1(expected[len(knots)] - expected[len(knots) + 1 :])
        chance *= min(tail.high / max((1 - tail.seen) * chance[-1], 1e-300), 1.0)
        seen = np.append(0.0, -np.log(np.maximum(table.silent[knots], 1e-9)))
        counts = np.append(0.0, np.cumsum(table.responses)[knots])
        staying = np.append(1.0, 1 - share(table.gone, table.silent)[knots])
        return Course(ends, seen, expected, counts, staying).going_on(ends[len(seen) :], chance)

    def going_on(self, ends: Array, chances: Array) -> "Course":
        """This course, if one who is silent at its horizon has these `chances` by later `ends`."""
        seen, every = self.observed[: self.n_seen], np.append(self.ends[: self.n_seen], ends)
        observed = np.append(seen, seen[-1] - np.log1p(-chances.clip(0, 1 - 1e-9)))
        expected = np.interp(every, self.ends, self.expected)
        return replace(self, ends=every, observed=observed, expected=expected)

    def growing(self, ends: Array, growth: Array) -> "Course":
        """The same, from multiples of the responses so far. The first end is the horizon's."""
        odds = np.expm1(self.observed[self.n_seen - 1])
        later = ends > self.ends[self.n_seen - 1]
        return self.going_on(ends[later], odds * growth[later])

    def chances(
        self, family: Family, clock: Clock, parameters: Array, now: Array, until: Array
    ) -> Array:
        """(k, n): that a row with no event by the instant `now` responds by each of its `until`."""
        staying = np.interp(now, self.ends[: self.n_seen], self.staying)
        return share(-np.expm1(-self._hazard(family, clock, parameters, now, until)), staying)

    def _hazard(
        self, family: Family, clock: Clock, parameters: Array, now: Array, until: Array
    ) -> Array:
        until = np.clip(until, now, np.maximum(self.ends[-1], now))
        own = np.log(
            _silent(family, clock, parameters, now[None])
            / _silent(family, clock, parameters, until)
        )
        observed, expected = (
            np.interp(until, self.ends, curve) - np.interp(now, self.ends, curve)
            for curve in (self.observed, self.expected)
        )
        even = EVEN_SHARE * observed + 1e-12
        return observed * (own.clip(0) + even) / (expected + even)


def _silent(family: Family, clock: Clock, parameters: Array, ends: Array) -> Array:
    """(k, n): the chance of no response by the instants `ends`, (k, 1) or (k, n)."""
    log_sf = family.log_sf(np.maximum(ends / clock.scale, INSTANT), parameters[1:, None])
    return np.maximum(expit(-parameters[0]) + expit(parameters[0]) * np.exp(log_sf), 1e-9)
