"""A simulated study, and the truth that it was drawn from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import pandas as pd

from latelift.cohort import Cohort
from latelift.types import Array, Label

PerRow = Callable[[pd.DataFrame], Array]  # from features to a value for each row


class Distribution(Protocol):
    """What is used of a frozen SciPy distribution."""

    def cdf(self, x: Array, /) -> Array: ...

    def rvs(self, *, size: int, random_state: np.random.Generator) -> Array: ...

    def mean(self) -> float: ...


@dataclass(frozen=True)
class ArmTruth:
    """One arm: each person's eventual rate, and delays of `scale(X)` times a draw from `delay`.

    `delay` is a frozen SciPy distribution, or anything else with `cdf`, `rvs` and `mean`.
    """

    rate: PerRow
    scale: PerRow
    delay: Distribution


@dataclass(frozen=True)
class Truth:
    """The true answers, under the names that `DelayedUplift` uses. The first arm is the control.

    `resolution` is the step in which times are recorded; horizon k then means through step k.
    """

    arms: Mapping[Label, ArmTruth]
    resolution: float = 0.0

    def response_rate(self, X: pd.DataFrame, *, arm: Label, horizon: float | None = None) -> Array:
        """Each row's chance of responding by `horizon`, under one arm."""
        truth = self.arms[arm]
        if horizon is None or np.isinf(horizon):
            return truth.rate(X)
        end = horizon + self.resolution
        return truth.rate(X) * truth.delay.cdf(end / truth.scale(X))

    def effect(self, X: pd.DataFrame, *, horizon: float | None = None, arm: Label = None) -> Array:
        """Each row's rate under the arm, less that under the control."""
        control, treated = self._labels(arm)
        treated_rate = self.response_rate(X, arm=treated, horizon=horizon)
        control_rate = self.response_rate(X, arm=control, horizon=horizon)
        return treated_rate - control_rate

    def delay_effect(self, X: pd.DataFrame, *, arm: Label = None) -> Array:
        """Each row's mean delay under the arm, less that under the control."""
        control, treated = self._pair(arm)
        treated_mean = treated.scale(X) * treated.delay.mean()
        control_mean = control.scale(X) * control.delay.mean()
        return treated_mean - control_mean

    def waiting_effect(self, X: pd.DataFrame, *, times: list[float], arm: Label = None) -> Array:
        """The change in a responder's chance of still waiting at each time: (n_rows, n_times)."""
        ends = np.asarray(times) + self.resolution
        control, treated = self._pair(arm)
        control_done = control.delay.cdf(ends / control.scale(X)[:, None])
        treated_done = treated.delay.cdf(ends / treated.scale(X)[:, None])
        return control_done - treated_done

    def delay_ate(self, X: pd.DataFrame, *, arm: Label = None) -> float:
        """The delay effect averaged over those who respond either way."""
        control, treated = self._pair(arm)
        always = np.minimum(control.rate(X), treated.rate(X))
        return float(np.average(self.delay_effect(X, arm=arm), weights=always))

    def draw_delays(self, X: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
        """Each row's delay under every arm, drawn independently; infinite for "never"."""
        delays = {}
        for label, arm in self.arms.items():
            delay = arm.scale(X) * arm.delay.rvs(size=len(X), random_state=rng)
            responds = rng.random(len(X)) < arm.rate(X)
            delays[label] = np.where(responds, delay, np.inf)
        return pd.DataFrame(delays, index=X.index)

    def _labels(self, arm: Label) -> tuple[Label, Label]:
        """The control's, and that of `arm`, which is the first treated arm unless given."""
        control, first_treated, *_ = self.arms
        treated = first_treated if arm is None else arm
        return control, treated

    def _pair(self, arm: Label) -> tuple[ArmTruth, ArmTruth]:
        control, treated = self._labels(arm)
        return self.arms[control], self.arms[treated]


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
        """The table, read with its roles."""
        return Cohort.from_frame(self.frame, **self.roles)

    @property
    def X(self) -> pd.DataFrame:
        """The table's features."""
        return self.frame[list(self.roles["features"])]

    def true_averages(self, horizons: Sequence[float] = ()) -> pd.DataFrame:
        """Each arm's true effect over these rows, by horizon and eventually, and on the delay."""
        X = self.X
        _, *treated_arms = self.truth.arms
        rows = []
        for arm in treated_arms:
            for horizon in (*horizons, np.inf):
                effect = self.truth.effect(X, arm=arm, horizon=horizon).mean()
                on_delay = self.truth.delay_ate(X, arm=arm) if np.isinf(horizon) else np.nan
                rows.append(
                    {"arm": arm, "horizon": horizon, "effect": effect, "delay_effect": on_delay}
                )
        return pd.DataFrame(rows)

    def split(self, n_test: int) -> tuple["Study", "Study"]:
        """The first rows for training, and the last `n_test` for testing."""
        cut = len(self.frame) - n_test
        return self._rows(slice(cut)), self._rows(slice(cut, None))

    def _rows(self, rows: slice) -> "Study":
        return Study(self.frame.iloc[rows], self.roles, self.truth, self.delays.iloc[rows])


def observe(
    X: pd.DataFrame, truth: Truth, arm: Array, follow_up: Array, rng: np.random.Generator
) -> Study:
    """Draw responses for people in the arms numbered `arm`, and stop watching at `follow_up`."""
    delays = truth.draw_delays(X, rng)
    delay = delays.to_numpy()[np.arange(len(X)), arm]
    if truth.resolution:
        delay = np.floor(delay / truth.resolution) * truth.resolution
        follow_up = np.floor(follow_up / truth.resolution) * truth.resolution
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
