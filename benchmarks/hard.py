"""Random designs that are meant to be hard for per-person effects.

Each draw has its own features, baseline, surfaces and sizes. Effects are faint beside the noise,
and act on a scale that the learners are not told: a hazard, an odds, a count or a level.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit, ndtr

import latelift as ll

ROWS, TEST_ROWS = 5_000, 2_000
CONDITIONS = ("jumps", "5% treated", "confounding", "no heterogeneity")
LAWS = ("proportional hazards", "proportional odds", "added hazards", "counts")
RESPONSE_KINDS = (*LAWS, *CONDITIONS, "heavy censoring")
OUTCOMES = ("a normal outcome", "a 0/1 outcome", "a skewed outcome")
KNOWN_KINDS = (*OUTCOMES, *CONDITIONS)
TOTAL_KINDS = ("a lasting effect", "a fading effect", *CONDITIONS)
WINDOW = 30  # days, by which a total is counted
LAUNCH = pd.Timestamp("2026-01-01")

# Shapes of one standard normal feature, each with a spread of about 1.
SMOOTH = (
    lambda a: a,
    lambda a: a,
    lambda a: 3.5 * ndtr(a) - 1.7,
    lambda a: 1.7 * np.maximum(a, 0) - 0.7,
    lambda a: 1.5 * np.tanh(a),
    lambda a: 0.7 * (a * a - 1),
    lambda a: 0.7 * np.exp(0.8 * a) - 1,
)


class Study(NamedTuple):
    """`table` is what grf is given, and `truth` has the effects on the `new` rows."""

    cohort: ll.Cohort
    table: pd.DataFrame
    new: pd.DataFrame
    horizon: float | None
    truth: np.ndarray


def timed_study(table, new, horizon, truth):
    roles = {"treatment": "arm", "duration": "duration", "event": "event", "features": ["x*"]}
    return Study(ll.Cohort.from_frame(table, **roles), table, new, float(horizon), truth)


class People(NamedTuple):
    """`level` is what the features do in every arm, and `effect` what the treatment adds."""

    features: pd.DataFrame
    arm: np.ndarray
    level: np.ndarray
    effect: np.ndarray
    other: np.ndarray  # one more surface


def surface(rng, latent, n_terms, jumps):
    """A sum of shapes of the first few features, whose spread is about 1."""
    sizes = rng.normal(size=n_terms)
    total = np.zeros(len(latent))
    for size, feature in zip(sizes / np.linalg.norm(sizes), rng.permutation(5), strict=False):
        own = latent[:, feature]
        step = 2.0 * (own > rng.uniform(-0.8, 0.8)) - 1
        smooth = SMOOTH[rng.integers(len(SMOOTH))](own)
        total += size * (step if jumps and rng.random() < 0.7 else smooth)
    return total.clip(-3, 3)


def people(rng, kind):
    n_rows = ROWS + TEST_ROWS
    n_features = rng.choice([5, 5, 10])
    shared = rng.uniform(0, 0.6)
    latent = rng.normal(size=(n_rows, n_features)) * np.sqrt(1 - shared**2)
    latent += shared * rng.normal(size=(n_rows, 1))
    recorded = ndtr(latent) if rng.random() < 0.5 else latent
    features = pd.DataFrame(recorded).add_prefix("x")

    jumps = kind == "jumps" or rng.random() < 0.2
    level = rng.uniform(0.2, 0.7) * surface(rng, latent, rng.integers(1, 6), jumps)
    differences = rng.uniform(0.1, 0.4) * surface(rng, latent, rng.integers(1, 4), jumps)
    effect = rng.uniform(-0.5, 0.5) + differences * (kind != "no heterogeneity")
    other = surface(rng, latent, 2, jumps)
    log_odds = {"5% treated": -2.95, "confounding": level / level.std() + 0.5 * other}.get(kind, 0)
    arm = (rng.random(n_rows) < np.clip(expit(log_odds), 0.03, 0.97)).astype(int)
    return People(features, arm, level, effect, other)


def cumulative_hazard(rng) -> Callable:
    """A baseline whose hazard wanders up and down, on top of a power of time."""
    grid = np.linspace(-14, 6, 801)
    wander = np.interp(grid, np.linspace(-3, 2, 6), rng.normal(0, 0.6, 6))
    values = np.cumsum(np.exp(rng.uniform(0.6, 1.8) * grid + wander))
    values *= 0.7 / np.interp(0, grid, values)
    return lambda time: np.interp(np.log(time), grid, values)


@dataclass(frozen=True)
class Response:
    kind: str
    draw: int

    def law(self, rng, own):
        """The chance of having responded, as a function of the arm and the time."""
        name = self.kind if self.kind in LAWS else rng.choice(LAWS)
        baseline = cumulative_hazard(rng)
        typical_count = rng.uniform(1, 8)
        ever = 1.0 if rng.random() < 0.6 else expit(rng.uniform(0, 1.5) + 0.4 * own.other)

        def by(arm, time):
            risk = np.exp(own.level + arm * own.effect)
            if name == "proportional hazards":
                return -np.expm1(-baseline(time) * risk)
            if name == "proportional odds":
                return 1 - 1 / (1 + baseline(time) * risk**1.5)
            if name == "added hazards":
                added = np.maximum(1 + own.level + arm * own.effect, 0.05)
                return -np.expm1(-0.4 * baseline(time) - 0.4 * time * added)
            mean = typical_count - np.sqrt(typical_count) * (own.level + arm * own.effect)
            return stats.poisson.cdf(np.floor(time), np.maximum(mean, 0.1))

        def responded(arm, time):
            if self.kind == "no heterogeneity":  # the same number of points for everyone
                lift = 0.15 * np.abs(own.effect) * -np.expm1(-time)
                return 0.9 * ever * by(0, time) + arm * lift
            return ever * by(arm, time)

        return responded, name == "counts"

    def study(self):
        rng = np.random.default_rng([1, RESPONSE_KINDS.index(self.kind), self.draw])
        own = people(rng, self.kind)
        responded, whole = self.law(rng, own)
        delay = inverted(lambda time: responded(own.arm, time), rng.random(len(own.arm)))
        finite = delay[np.isfinite(delay)]
        heavy = self.kind == "heavy censoring"
        stay = np.exp(0.4 * own.other - 0.3 * own.arm) if heavy else rng.uniform(2, 6)
        watched = rng.exponential(np.quantile(finite + whole, 0.5) * stay, len(delay))
        watched = np.minimum(watched, 3 * np.quantile(finite + whole, 0.8))
        horizon = np.quantile(finite, rng.uniform(0.3, 0.5 if heavy else 0.7))
        if whole:
            delay, watched, horizon = (np.floor(t + 1e-6) for t in (delay, watched, horizon))
        table = own.features.assign(
            arm=own.arm, duration=np.minimum(delay, watched), event=delay <= watched
        )[:ROWS]
        truth = responded(1, horizon + 1e-9) - responded(0, horizon + 1e-9)
        return timed_study(table, own.features[ROWS:], horizon, truth[ROWS:])


def inverted(responded, chance, latest_log=6.0):
    """The time at which each chance is reached, by bisection; infinite if it never is."""
    low = np.full(len(chance), -12.0)
    high = np.full(len(chance), latest_log)
    for _ in range(30):
        middle = (low + high) / 2
        reached = responded(np.exp(middle)) >= chance
        low = np.where(reached, low, middle)
        high = np.where(reached, middle, high)
    return np.where(high < latest_log, np.exp(high), np.inf)


@dataclass(frozen=True)
class Known:
    """An outcome that is known at once."""

    kind: str
    draw: int

    def study(self):
        rng = np.random.default_rng([2, KNOWN_KINDS.index(self.kind), self.draw])
        own = people(rng, self.kind)
        name = self.kind if self.kind in OUTCOMES else rng.choice(OUTCOMES)
        base = rng.uniform(-2, 0)
        link = {
            "a normal outcome": lambda index: index,
            "a 0/1 outcome": lambda index: 0.9 * ndtr(base / 2 + index),
            "a skewed outcome": lambda index: np.exp(0.7 * index),
        }[name]
        control = link(own.level)
        alike = self.kind == "no heterogeneity"
        effect = 0.15 * np.abs(own.effect) if alike else link(own.level + own.effect) - control
        mean = control + own.arm * effect
        if name == "a normal outcome":
            outcome = mean + rng.normal(size=len(mean)) * np.exp(0.2 * own.other)
        elif name == "a 0/1 outcome":
            outcome = (rng.random(len(mean)) < mean).astype(float)
        else:
            outcome = mean * rng.lognormal(-0.32, 0.8, len(mean))
        table = own.features.assign(arm=own.arm, outcome=outcome)[:ROWS]
        cohort = ll.Cohort.from_frame(table, treatment="arm", outcome="outcome", features=["x*"])
        return Study(cohort, table, own.features[ROWS:], None, effect[ROWS:])


@dataclass(frozen=True)
class Total:
    """Revenue from a log of orders. grf is given those whose window is over."""

    kind: str
    draw: int

    def study(self):
        rng = np.random.default_rng([3, TOTAL_KINDS.index(self.kind), self.draw])
        own = people(rng, self.kind)
        fading = self.kind == "a fading effect"
        days = np.arange(2 * WINDOW)
        left = np.exp(-days / 12)[:, None] if fading else np.ones((len(days), 1))
        pace = rng.uniform(0.05, 0.2)
        control = pace * np.exp(0.7 * own.level)
        lifted = control * np.expm1(own.effect * left)  # (n_days, n)
        if self.kind == "no heterogeneity":
            lifted = 0.5 * pace * np.abs(own.effect) * left
        frailty = rng.gamma(2, 0.5, len(control))
        counts = rng.poisson((control + own.arm * lifted) * frailty)[:, :ROWS]
        entered = rng.integers(0, 2 * WINDOW, ROWS)
        counts[days[:, None] + entered >= 2 * WINDOW] = 0

        day, person = (np.repeat(each, counts[counts > 0]) for each in np.nonzero(counts))
        amount = rng.lognormal(-0.18, 0.6, len(day))
        start = LAUNCH + pd.to_timedelta(entered, unit="D")
        table = own.features[:ROWS].assign(arm=own.arm[:ROWS])
        orders = {"id": person, "at": start[person] + pd.to_timedelta(day, unit="D")}
        cohort = ll.Cohort.from_events(
            table.assign(id=np.arange(ROWS), start=start),
            pd.DataFrame(orders).assign(amount=amount),
            id="id",
            treatment="arm",
            start="start",
            time="at",
            amount="amount",
            features=["x*"],
            cutoff=LAUNCH + pd.Timedelta(days=2 * WINDOW - 1),
        )
        total = np.bincount(person, amount * (day <= WINDOW), ROWS)
        finished = table.assign(outcome=total)[entered + WINDOW < 2 * WINDOW]
        truth = lifted[: WINDOW + 1].sum(axis=0)
        return Study(cohort, finished, own.features[ROWS:], float(WINDOW), truth[ROWS:])
