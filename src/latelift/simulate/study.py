"""A simulated study, and the truth that it was drawn from."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from latelift.cohort import Cohort
from latelift.types import Array

PerRow = Callable[[pd.DataFrame], Array]


@dataclass(frozen=True)
class ArmTruth:
    """One arm: each person's eventual rate, and delays of `scale(X)` times a draw from `delay`.

    `delay` is a frozen SciPy distribution, or anything else with `cdf`, `rvs` and `mean`.
    """

    rate: PerRow
    scale: PerRow
    delay: Any


@dataclass(frozen=True)
class Truth:
    """The true answers, under the names that `DelayedUplift` uses. The first arm is the control.

    `resolution` is the step in which times are recorded; horizon k then means through step k.
    """

    arms: Mapping[Hashable, ArmTruth]
    resolution: float = 0.0

    def response_rate(
        self, X: pd.DataFrame, *, arm: Hashable, horizon: float | None = None
    ) -> Array:
        truth = self.arms[arm]
        if horizon is None or np.isinf(horizon):
            return truth.rate(X)
        return truth.rate(X) * truth.delay.cdf((horizon + self.resolution) / truth.scale(X))

    def effect(
        self, X: pd.DataFrame, *, horizon: float | None = None, arm: Hashable = None
    ) -> Array:
        control, treated = (self.response_rate(X, arm=a, horizon=horizon) for a in self._pair(arm))
        return treated - control

    def delay_effect(self, X: pd.DataFrame, *, arm: Hashable = None) -> Array:
        control, treated = (self.arms[a] for a in self._pair(arm))
        return treated.scale(X) * treated.delay.mean() - control.scale(X) * control.delay.mean()

    def waiting_effect(self, X: pd.DataFrame, *, times: list[float], arm: Hashable = None) -> Array:
        ends = np.asarray(times) + self.resolution
        control, treated = (self.arms[a] for a in self._pair(arm))
        done = [a.delay.cdf(ends / a.scale(X)[:, None]) for a in (control, treated)]
        return done[0] - done[1]

    def delay_ate(self, X: pd.DataFrame, *, arm: Hashable = None) -> float:
        """The delay effect averaged over those who respond either way."""
        always = np.minimum(*(self.arms[a].rate(X) for a in self._pair(arm)))
        return float(np.average(self.delay_effect(X, arm=arm), weights=always))

    def draw_delays(self, X: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
        """Each row's delay under every arm, drawn independently; infinite for "never"."""
        delays = {}
        for label, arm in self.arms.items():
            delay = arm.scale(X) * arm.delay.rvs(size=len(X), random_state=rng)
            delays[label] = np.where(rng.random(len(X)) < arm.rate(X), delay, np.inf)
        return pd.DataFrame(delays, index=X.index)

    def _pair(self, arm: Hashable) -> tuple[Hashable, Hashable]:
        control, first, *_ = self.arms
        return control, first if arm is None else arm


@dataclass(frozen=True)
class Study:
    """The table that an analyst would hold, the roles of its columns, and what lies behind it.

    `delays` has each row's delay under every arm, which no analyst sees.
    """

    frame: pd.DataFrame
    roles: Mapping[str, Any]
    truth: Truth
    delays: pd.DataFrame

    @cached_property
    def cohort(self) -> Cohort:
        return Cohort.from_frame(self.frame, **self.roles)

    @property
    def X(self) -> pd.DataFrame:
        return self.frame[list(self.roles["features"])]

    def true_averages(self, horizons: Sequence[float] = ()) -> pd.DataFrame:
        """Each arm's true effect over these rows, by horizon and eventually, and on the delay."""
        rows = [
            {
                "arm": arm,
                "horizon": horizon,
                "effect": self.truth.effect(self.X, arm=arm, horizon=horizon).mean(),
                "delay_effect": self.truth.delay_ate(self.X, arm=arm)
                if np.isinf(horizon)
                else np.nan,
            }
            for arm in list(self.truth.arms)[1:]
            for horizon in (*horizons, np.inf)
        ]
        return pd.DataFrame(rows)

    def split(self, n_test: int) -> tuple["Study", "Study"]:
        """The first rows for training, and the last `n_test` for testing."""
        cut = len(self.frame) - n_test
        train, test = (
            replace(self, frame=self.frame.iloc[rows], delays=self.delays.iloc[rows])
            for rows in (slice(cut), slice(cut, None))
        )
        return train, test


def observe(
    X: pd.DataFrame, truth: Truth, arm: Array, follow_up: Array, rng: np.random.Generator
) -> Study:
    """Draw responses for people in the arms numbered `arm`, and stop watching at `follow_up`."""
    delays = truth.draw_delays(X, rng)
    delay = delays.to_numpy()[np.arange(len(X)), arm]
    if truth.resolution:
        delay, follow_up = (
            np.floor(t / truth.resolution) * truth.resolution for t in (delay, follow_up)
        )
    labels = pd.Index(list(truth.arms))
    frame = X.assign(
        arm=labels.to_numpy()[arm], duration=np.minimum(delay, follow_up), event=delay <= follow_up
    )
    roles = {
        "treatment": "arm",
        "control": labels.tolist()[0],
        "features": list(X.columns),
        "duration": "duration",
        "event": "event",
    }
    return Study(frame, roles, truth, delays)
