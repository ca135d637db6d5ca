"""The average effect on the delay, among those who respond under both arms.

With w = min(p0, p1) and m_a the mean delay among responders, it is E[w (m1 - m0)] / E[w]. Each
model quantity gets its doubly robust correction up to the supported horizon. After that only the
model speaks, and the interval allows for a tail that is smaller or larger, and shorter or longer.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import expit

from latelift.arrays import Array
from latelift.inference.averages import Mean
from latelift.inference.estimates import Levels
from latelift.inference.eventual import Ending
from latelift.inference.scores import Crossfitted

STRETCH = 2.0  # how many times longer or shorter than the model's the tail's delays may be
LEAST_RATE = 1e-9
WIDTH = 7  # columns per arm


@dataclass(frozen=True, eq=False)
class DelayContrasts:
    """Each arm against `reference`. Delays count as `limit` where they are longer than that."""

    ending: Ending
    reference: int
    limit: float

    def columns(self, chunk: Crossfitted) -> Array:
        """(n, n_arms * WIDTH): per arm, the terms whose means `levels` needs."""
        ending, family, clock = self.ending, self.ending.scorer.family, self.ending.scorer.clock
        limit, ends = float(clock.end(self.limit)), clock.end(ending.horizons)
        responded, predicted = ending.supported(chunk)
        timed = ending.supported(chunk, partial(np.minimum, limit))[0]
        later, parameters = ending.later(chunk), chunk.parameters.astype(float)

        def mean_within(theta: Array, end: float) -> Array:
            if np.isinf(end):
                return clock.scale * family.mean(theta)
            return clock.scale * family.restricted_mean(end / clock.scale, theta)

        rate, cut = expit(parameters[:, 0]).T, np.minimum(ends, limit)
        whole = np.column_stack([mean_within(theta, limit) for theta in parameters[:, 1:]])
        early = np.column_stack(list(map(mean_within, parameters[:, 1:], cut)))
        early_time = rate * early - (rate - predicted) * cut
        overrun = ending.trust * rate * np.maximum(whole - early, 0)
        late_time = later * cut + overrun
        rate = np.maximum(predicted + later, LEAST_RATE)
        delay = (early_time + late_time) / rate
        error = (timed + late_time - delay * (responded + later)) / rate

        blocks = []
        for arm in range(len(ends)):
            pair = [self.reference, arm]
            either = rate[:, pair].min(axis=1, keepdims=True)
            # Near a tie the two arms' corrections are averaged, as either may be the smaller.
            lower = expit(10 * np.diff(np.log(rate[:, pair]))) * [1, -1] + [0, 1]
            scored = either + (lower * (responded - predicted)[:, pair]).sum(axis=1, keepdims=True)
            share = either / rate[:, pair]
            total = scored * delay[:, pair] + either * error[:, pair]
            blocks += [scored, total, share * later[:, pair], share * overrun[:, pair]]
        return np.hstack(blocks)

    def either(self, mean: Mean, arm: int) -> float:
        """The share who respond under both the arm and the reference."""
        return float(mean.value[WIDTH * arm])

    def levels(self, mean: Mean, arm: int) -> Levels:
        """The reference's and the arm's mean delay, among those who respond under both."""
        at, pair = slice(WIDTH * arm, WIDTH * arm + 3), [self.reference, arm]
        either, *totals = mean.value[at]
        if either * mean.rows < 0.5:
            return Levels.seen(np.full(2, np.nan), np.full((2, 2), np.nan), 1.0, np.zeros(2))
        delays = np.array(totals) / either
        slopes = np.column_stack([-delays, np.eye(2)]) / either
        covariance = slopes @ mean.covariance[at, at] @ slopes.T
        later, overrun = mean.value[WIDTH * arm + 3 : WIDTH * (arm + 1)].reshape(2, 2) / either
        down, up, to_come = np.transpose(list(map(self._moves, pair, delays, later, overrun)))
        settled = np.array([self.ending.tails[a].verdict == "mature" for a in pair])
        return Levels(delays, covariance, mean.freedom, np.zeros(2), down, up, to_come, settled)

    def _moves(
        self, arm: int, delay: float, later: float, overrun: float
    ) -> tuple[float, float, float]:
        """How far the tail may lower and raise an arm's mean delay, and how much of it it is now.

        `later` is the share of responders after the horizon, and `overrun` their time past it.
        """
        tail, clock = self.ending.tails[arm], self.ending.scorer.clock
        limit, expected = float(clock.end(self.limit)), self.ending.remainder[arm]
        end = min(float(clock.end(tail.horizon)), limit)
        later = min(later, 0.99)
        early = (delay - later * end - overrun) / (1 - later)
        excess = overrun / later if later > 1e-9 else 0.0

        def mean_if(remainder: float, past: float) -> float:
            share = remainder / max(tail.seen + remainder, LEAST_RATE)
            return (1 - share) * early + share * min(end + past, limit)

        down, up = tail.slack(expected)
        # More responses to come than the model expects must also come later.
        stretch = STRETCH * max(1.0, (expected + up) / max(tail.seen, LEAST_RATE))
        least = mean_if(expected - down, excess / STRETCH)
        most, now = mean_if(expected + up, stretch * max(excess, early)), mean_if(expected, excess)
        return now - least, most - now, delay - early
