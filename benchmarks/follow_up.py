"""Delayed entry, and responses that are found at visits: python -m benchmarks.follow_up"""

import warnings
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd
from scipy.special import expit

import latelift as ll
from benchmarks.harness import PAGE, in_batches, markdown_table, publish
from benchmarks.studies import STUDIES, coin

LAST_DAY = 112


@dataclass(frozen=True, kw_only=True)
class People:
    """x moves the arm, the response and dropout, and z the response. The arm adds `effect` times
    1 + z / 2 to the log odds of responding. With `deaths`, a competing event may come first."""

    n: int = 1_500
    effect: float = 0.5
    confounding: float = 0.6
    deaths: float = 0.0
    horizon: float = 56

    def waits(self, x, z, arm, rng):
        """Until the response, and until death."""
        responds = coin(expit(0.3 + 0.7 * x - 0.4 * z + self.effect * arm * (1 + z / 2)), rng)
        delay = 28 * np.exp(-0.3 * x) * rng.gamma(1.5, 1 / 1.5, len(x))
        with np.errstate(divide="ignore"):
            death = rng.exponential(size=len(x)) / (self.deaths * np.exp(0.4 * z + 0.3 * arm))
        return np.where(responds, delay, np.inf), death

    def people(self, rng):
        x, z = rng.normal(size=(2, self.n))
        arm = coin(expit(self.confounding * x), rng)
        delay, death = self.waits(x, z, arm, rng)
        stay = rng.exponential(150 * np.exp(-0.5 * x))
        return pd.DataFrame({"x": x, "z": z, "arm": arm}), delay, death, stay

    def rate(self, x, z, arm):
        """Of each person, by the horizon, as one draw."""
        delay, death = self.waits(x, z, arm, np.random.default_rng(0))
        return delay <= np.minimum(death, self.horizon)

    @cached_property
    def truth(self):
        """The control's rate, and the effect, among all who began."""
        x, z = np.random.default_rng(1).normal(size=(2, 1_000_000))
        control, treated = (self.rate(x, z, arm).mean() for arm in (0, 1))
        return control, treated - control


@dataclass(frozen=True, kw_only=True)
class LateEntry(People):
    """A share `at_once` is seen from the start. Others enter within some days, by arm, which x
    stretches `by_x`."""

    within: tuple[float, float] = (20, 40)
    at_once: float = 0.2
    by_x: float = 0.0

    def draw(self, seed):
        rng = np.random.default_rng(seed)
        frame, delay, death, stay = self.people(rng)
        latest = np.take(self.within, frame["arm"]) * np.exp(self.by_x * frame["x"])
        entry = rng.uniform(0, latest) * (rng.random(self.n) >= self.at_once)
        ends = np.array([np.minimum(entry + stay, LAST_DAY), delay, death])
        frame = frame.assign(entered=entry, days=ends.min(axis=0), status=ends.argmin(axis=0))
        return frame[frame["days"] > entry]

    @property
    def option(self):
        return {"entry": "entered"}


@dataclass(frozen=True, kw_only=True)
class Visits(People):
    """Each arm is seen `every` so many days, give or take the `jitter`. A share of the visits is
    `missed`."""

    every: tuple[float, float] = (7, 28)
    jitter: float = 0.0
    missed: float = 0.0

    def draw(self, seed):
        rng = np.random.default_rng(seed)
        frame, delay, _, stay = self.people(rng)
        turns = np.arange(1, LAST_DAY // min(self.every) + 1)
        planned = np.outer(np.take(self.every, frame["arm"]), turns)
        visits = planned + np.round(rng.uniform(-self.jitter, self.jitter, planned.shape))
        kept = (planned <= np.minimum(stay, LAST_DAY)[:, None]) & (visits > 0)
        kept &= rng.random(planned.shape) >= self.missed
        positive = visits >= delay[:, None]
        clear = np.max(visits, axis=1, where=kept & ~positive, initial=0)
        found = np.min(visits, axis=1, where=kept & positive, initial=np.inf)
        status = np.isfinite(found).astype(int)
        return frame.assign(clear=clear, days=np.where(status, found, clear), status=status)

    @property
    def option(self):
        return {"last_negative": "clear"}


def analysed(design, frame, **roles):
    codes = {"event_value": 1, "competing_value": 2} if design.deaths else {}
    given = {"treatment": "arm", "duration": "days", "event": "status", "features": ["x", "z"]}
    cohort = ll.Cohort.from_frame(frame, **given | codes | roles)
    return ll.analyze(cohort, learner="additive", delay="weibull", n_jobs=1)


DESIGNS = {
    "entry: later in one arm; no effect": LateEntry(effect=0),
    "entry: nobody is seen from the start": LateEntry(at_once=0),
    "entry: later where x is high": LateEntry(by_x=0.5),
    "entry: with competing deaths": LateEntry(deaths=0.008),
    "visits: weekly and four-weekly; no effect": Visits(effect=0),
    "visits: up to ten days off, a fifth missed": Visits(every=(21, 28), jitter=10, missed=0.2),
}


def study(design, seed):
    analysis = analysed(design, design.draw(seed), **design.option)
    rate = analysis.rates(design.horizon).iloc[0]
    effect = analysis.ate(design.horizon).iloc[0]
    true_rate, true_effect = design.truth
    return {
        "error": effect["estimate"] - true_effect,
        "std_error": effect["std_error"],
        "covered": effect["lower"] <= true_effect <= effect["upper"],
        "rate_error": rate["estimate"] - true_rate,
        "rate_covered": rate["lower"] <= true_rate <= rate["upper"],
    }


def main():
    warnings.simplefilter("ignore", ll.LateliftWarning)
    rows = []
    for name, design in DESIGNS.items():
        found = 100 * in_batches("follow-up", {"design": name}, partial(study, design), STUDIES)
        mean = found.mean()
        of_effect = [mean["error"], found["error"].std(), mean["std_error"], mean["covered"]]
        rows.append([name, *of_effect, mean["rate_covered"]])
    header = ["design", "bias", "spread", "standard error", "the effect", "the control's rate"]
    publish(PAGE, "follow-up", markdown_table(header, rows, digits=1))


if __name__ == "__main__":
    main()
