"""Simulated designs that are harder than TOY, each with its truth."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit

from latelift.simulate import ArmTruth, Study, Truth, observe

PerRow = Callable[[pd.DataFrame], Any]


@dataclass(frozen=True)
class Blend:
    """A mixture of two delay distributions, with `share` from the first."""

    first: Any
    second: Any
    share: float

    def cdf(self, t):
        return self.share * self.first.cdf(t) + (1 - self.share) * self.second.cdf(t)

    def mean(self):
        return self.share * self.first.mean() + (1 - self.share) * self.second.mean()

    def rvs(self, size, random_state):
        draws = [
            part.rvs(size=size, random_state=random_state) for part in (self.first, self.second)
        ]
        return np.where(random_state.random(size) < self.share, *draws)


# Each has a mean near 1.
WEIBULL = stats.weibull_min(1.3, scale=1.08)
GAMMA = stats.gamma(3, scale=1 / 3)
LOGNORMAL = stats.lognorm(0.8, scale=0.73)
SUDDEN_STOP = stats.truncexpon(1.0, scale=2.4)
TWO_HUMPS = Blend(stats.lognorm(0.4, scale=0.35), stats.gamma(20, scale=0.1), 0.6)


@dataclass(frozen=True)
class Design:
    """Two arms. The functions of the features give logits, or logs of times.

    Follow-up is uniform between the ends of `follow_up`, times exp(`stretch`). With clusters,
    `site` is a hidden effect that the rows of one share.
    """

    n: int = 2_000
    n_noise: int = 0
    base: PerRow = lambda X: -0.5 + 0.6 * X["x1"] + 0.4 * np.sin(1.5 * X["x2"])
    gain: PerRow = lambda X: 0.3 + 0.3 * X["member"] + 0.2 * X["x2"]
    pace: PerRow = lambda X: 0.15 * X["x1"]
    hurry: PerRow = lambda X: 0.3 + 0 * X["x1"]
    assignment: PerRow = lambda X: 0.5 * X["x1"] - 0.3 * X["x2"]
    stretch: PerRow = lambda X: 0 * X["x1"]
    delay: Any = field(default=WEIBULL)
    follow_up: tuple[float, float] = (1.5, 8.0)
    resolution: float = 0.0
    n_clusters: int = 0
    weighted: bool = False
    horizon: float = 1.0
    by: str = "member"

    def features(self, n: int, rng: np.random.Generator) -> pd.DataFrame:
        """`x3` and later are noise unless a design uses them."""
        X = pd.DataFrame(rng.normal(size=(n, 2 + self.n_noise))).rename(
            columns=lambda j: f"x{j + 1}"
        )
        X["member"] = rng.random(n) < 0.4
        if self.n_noise:
            X["region"] = rng.choice(list("abcdefgh"), n)
        return X

    @property
    def truth(self) -> Truth:
        def arm(a: int) -> ArmTruth:
            return ArmTruth(
                lambda X: np.asarray(expit(self.base(X) + a * self.gain(X) + X.get("site", 0))),
                lambda X: np.asarray(np.exp(self.pace(X) - a * self.hurry(X))),
                self.delay,
            )

        return Truth({0: arm(0), 1: arm(1)}, self.resolution)

    def population(self, n: int = 400_000) -> pd.DataFrame:
        rng = np.random.default_rng(2**31)
        X = self.features(n, rng)
        return X.assign(site=rng.normal(0, SITE_SPREAD, n)) if self.n_clusters else X

    def draw(self, seed: int) -> Study:
        """Whole clusters share an arm. With `weighted`, members are sampled thrice as often."""
        rng, n = np.random.default_rng(seed), self.n
        X = self.features(n, rng)
        roles: dict[str, Any] = {"features": list(X.columns)}
        if self.weighted:
            X["member"] = rng.random(n) < 2 / 3
            X["weight"], roles["weight"] = np.where(X["member"], 1.0, 3.0), "weight"
        arm = rng.random(n) < np.asarray(expit(self.assignment(X)))
        if self.n_clusters:
            X["store"], roles["cluster"] = rng.integers(0, self.n_clusters, n), "store"
            X["site"] = rng.normal(0, SITE_SPREAD, self.n_clusters)[X["store"]]
            arm = rng.permutation(self.n_clusters)[X["store"]] % 2
        watched = rng.uniform(*self.follow_up, n) * np.asarray(np.exp(self.stretch(X)))
        study = observe(X, self.truth, arm.astype(int), watched, rng)
        return replace(study, roles={**study.roles, **roles})


SITE_SPREAD = 0.5
SHORT = (0.0, 1.6)

COVERAGE = {
    "gamma delays, in steps": Design(delay=GAMMA, resolution=0.25),
    "sudden stop": Design(delay=SUDDEN_STOP),
    "two humps": Design(delay=TWO_HUMPS),
    "fixed follow-up": Design(follow_up=(3.1, 3.1)),
    "short follow-up": Design(follow_up=SHORT),
    "poor overlap": Design(assignment=lambda X: 2 * X["x1"] - X["x2"]),
    "small arms": Design(n=300, assignment=lambda X: -1 + 0.3 * X["x1"]),
    "rare responses": Design(n=6_000, base=lambda X: -5 + 0.6 * X["x1"]),
    "follow-up by features": Design(
        stretch=lambda X: -0.45 * np.tanh(X["x1"]), follow_up=(0.0, 6.0)
    ),
    "clusters, weights": Design(n_clusters=40, weighted=True),
    "no plateau": Design(
        base=lambda X: 30 + 0 * X["x1"], pace=lambda X: 1.5 + 0.5 * X["x1"], follow_up=(0.0, 5.0)
    ),
}

_LARGE = Design(n=23_000, n_noise=6, follow_up=(0.0, 4.0))
_TANGLED = replace(
    _LARGE,
    base=lambda X: -0.3 + 0.8 * X["x1"] * X["x2"] + 0.5 * X["x3"],
    gain=lambda X: 0.4 + 0.9 * X["x3"] * X["x4"].clip(-1, 1) + 0.5 * X["member"] * X["x1"],
    hurry=lambda X: 0.3 + 0.25 * np.tanh(X["x1"] * X["x5"]),
    assignment=lambda X: 0.5 * X["x1"] + 0.5 * np.tanh(X["x1"] * X["x2"]),
)

ACCURACY = {
    "interactions": _TANGLED,
    "thresholds": replace(
        _LARGE,
        base=lambda X: -1 + 1.2 * (X["x1"] > 0.3) + 0.8 * ((X["x2"] > 0) & (X["x3"] < 0.5)),
        gain=lambda X: 1.5 * ((X["x1"] > -0.5) & (X["x4"] > 0)) - 0.7 * (X["x5"] > 1),
        pace=lambda X: 0.4 * (X["x2"] > 0),
    ),
    "categories": replace(
        _LARGE,
        base=lambda X: -0.6 + 0.8 * X["region"].isin(list("abc")) + 0.4 * X["x1"],
        gain=lambda X: np.where(
            X["region"].isin(list("adg")), 0.9 + 0.7 * X["x2"], -0.4 * X["member"]
        ),
    ),
    "two humps": replace(
        _LARGE, delay=TWO_HUMPS, gain=lambda X: 0.4 + 0.6 * X["x2"] - 0.5 * X["x3"].abs()
    ),
    "follow-up by features": replace(
        _TANGLED, delay=LOGNORMAL, stretch=lambda X: 0.5 * np.tanh(X["x3"]) + 0.2
    ),
    "long follow-up": replace(_TANGLED, follow_up=(30.0, 40.0)),
}
