"""Experiments as they are really run: ramps, waves, two speeds, late reports and stacked years."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit, logit

from benchmarks.designs import WEIBULL, Blend
from latelift.simulate import ArmTruth, Study, Truth, observe
from latelift.tables.dates import durations

LAUNCH = pd.Timestamp("2026-01-01")


@dataclass(frozen=True)
class Timing:
    """Two arms, entering evenly over `entry` days and cut off on day `cutoff`.

    `rate` and `pace` are functions of the table and the arm, and may read the hidden `day` of
    entry. Coverage is judged at `horizon`, and in the groups of `by`.
    """

    n: int = 2_000
    entry: int = 40
    cutoff: float = 45
    rate: Callable = lambda X, arm: 0.3 + 0.05 * arm
    pace: Callable = lambda X, arm: 6.0
    treated: Callable = lambda X: 0.5
    delay: Any = field(default=WEIBULL)
    resolution: float = 1.0
    horizon: float = 14
    by: str = "member"
    lags: int = 0
    sale: float = 0.0
    days: Callable | None = None

    def population(self, n=400_000, rng=None):
        rng = rng or np.random.default_rng(2**31)
        day = self.days(rng, n) if self.days else rng.integers(0, self.entry, n)
        X = pd.DataFrame({"x1": rng.normal(size=n), "member": rng.random(n) < 0.4, "day": day})
        return X.assign(year=np.where(day < 0, "last", "this"))

    @property
    def truth(self):
        def arm(a):
            def rate(X):
                chance = np.clip(self.rate(X, a) + np.zeros(len(X)), 0, 1 - 1e-12)
                return np.asarray(expit(logit(chance) + 0.5 * X["x1"]))

            return ArmTruth(
                rate, lambda X: np.asarray(self.pace(X, a) + np.zeros(len(X))), self.delay
            )

        return Truth({0: arm(0), 1: arm(1)}, self.resolution)

    def draw(self, seed) -> Study:
        rng = np.random.default_rng(seed)
        X = self.population(self.n, rng)
        arm = (rng.random(self.n) < self.treated(X)).astype(int)
        study = observe(X, self.truth, np.asarray(arm), self.cutoff - X["day"].to_numpy(), rng)
        delays = study.delays
        if self.sale:  # in the last week, some who were silent buy, whatever their arm
            extra = (self.cutoff - rng.integers(0, 7, self.n) - X["day"]).clip(lower=0)
            delays = delays.clip(upper=extra.where(rng.random(self.n) < self.sale, np.inf), axis=0)
        delay = delays.to_numpy()[np.arange(self.n), arm]
        delay = np.floor(delay) if self.resolution else delay

        def dated(days):
            return LAUNCH + durations(86_400 * np.where(days < 10_000, days, np.nan))

        lag, bought = rng.integers(0, self.lags + 1, self.n), X["day"] + delay
        known = bought + lag <= self.cutoff
        frame = X.assign(
            arm=arm, sent=dated(X["day"]), bought=dated(bought.where(known)), event=known
        )
        roles = {"treatment": "arm", "features": ["x1", "member"], "keep": ["year"]}
        roles |= {
            "start": "sent",
            "response": "bought",
            "cutoff": dated(np.array([self.cutoff]))[0],
        }
        if self.lags:
            frame, roles["reported"] = (
                frame.assign(loaded=dated((bought + lag).where(known))),
                "loaded",
            )
        # The forecast counts responses as they reach the table.
        return replace(study, frame=frame, roles=roles, delays=delays.add(lag, axis=0))


def lattice(times, weights):
    """Delays that fall on a few times only."""
    return stats.rv_discrete(values=(np.asarray(times), np.asarray(weights) / np.sum(weights)))


@dataclass(frozen=True)
class Steps:
    """A whole number of steps, placed in the middle of its step."""

    count: Any
    every: float = 1.0

    def cdf(self, t):
        return self.count.cdf(np.floor((t - 0.5) / self.every))

    def mean(self):
        return self.every * self.count.mean() + 0.5

    def rvs(self, size, random_state):
        return self.every * self.count.rvs(size=size, random_state=random_state) + 0.5


def everyone(X, arm):
    return 1.0


def unit(X, arm):
    return 1.0


_CONSTANT = Timing(
    n=120, entry=1, cutoff=1, rate=everyone, pace=lambda X, arm: 20.0, delay=stats.expon(),
    resolution=0.0, horizon=1,
)  # fmt: skip
_HEAPED = Timing(
    entry=1, cutoff=3, rate=lambda X, arm: 0.7 + 0.1 * arm, pace=unit, horizon=1,
    delay=Steps(lattice(range(20), [0.85**k * (0.1 if k % 2 else 1) for k in range(20)])),
)  # fmt: skip

TIMING = {
    "last year and this week": Timing(
        n=3_000,
        cutoff=7,
        days=lambda rng, n: rng.integers(0, 7, n) - 365 * (rng.random(n) < 0.5),
        rate=lambda X, arm: 0.3,
        pace=lambda X, arm: np.where((X["year"] == "this") & (arm == 1), 5.0, 10.0),
        horizon=4,
        by="year",
    ),
    "a ramp with drift": Timing(
        n=6_000,
        entry=42,
        cutoff=56,
        treated=lambda X: np.where(X["day"] < 21, 0.1, 0.5),
        rate=lambda X, arm: np.where(X["day"] < 21, 0.08, 0.14),
    ),
    "billing waves": Timing(
        entry=1, cutoff=85, rate=everyone, pace=unit, delay=Steps(stats.geom(0.05), 30), horizon=45
    ),
    "constant hazard, 60 an arm": _CONSTANT,
    "constant hazard, 20 an arm": replace(_CONSTANT, n=40, pace=lambda X, arm: 3.0),
    "four steps, heaped": _HEAPED,
    "two steps, heaped": replace(_HEAPED, cutoff=1),
    "a rush, then a trickle": Timing(
        n=4_000,
        entry=31,
        cutoff=60,
        rate=everyone,
        pace=unit,
        delay=Blend(stats.expon(scale=2), stats.expon(scale=2_000), 0.5),
    ),
    "minutes, then days": Timing(
        n=3_000,
        entry=30,
        cutoff=30,
        pace=unit,
        delay=Blend(stats.expon(scale=0.005), stats.expon(scale=4), 0.8),
        resolution=0.0,
        horizon=7,
    ),
    "reported late": Timing(entry=28, cutoff=30, lags=5, pace=lambda X, arm: 4.0, horizon=7),
    "a sale in the last week": Timing(rate=lambda X, arm: 0.3, sale=0.1),
}
