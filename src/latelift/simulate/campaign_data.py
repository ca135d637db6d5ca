"""A lifelike marketing campaign, with named features and calendar dates."""

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit

from latelift.simulate.study import ArmTruth, Study, Truth, observe
from latelift.types import Array, Label

LAUNCH = pd.Timestamp("2026-01-05")  # the first day of sending


def campaign(n: int = 30_000, *, days: int = 56, random_state: int = 0) -> Study:
    """Customers get nothing, a coupon or a reminder, at random, on one of `days` days.

    The coupon wins buyers, above all lapsed customers and those on the basic plan. The reminder
    wins nobody: it only hurries those who would buy anyway, app users most. The table is cut off
    on the last day of sending, so many purchases are still to come.

    Two in a hundred unsubscribe, and with the reminder six. `unsubscribed_at` has the day, and is
    not among the study's roles.
    """
    rng = np.random.default_rng(random_state)
    X = _customers(n, rng)
    truth = _truth()
    sent_day = rng.integers(0, days, n)
    arm = rng.integers(0, len(truth.arms), n)
    last_day = days - 1
    study = observe(X, truth, arm, last_day - sent_day, rng)

    frame = study.frame.drop(columns=["duration", "event"])
    frame.insert(0, "customer", np.arange(1, n + 1))
    frame["sent_at"] = LAUNCH + pd.to_timedelta(sent_day, unit="D")
    waited = pd.to_timedelta(study.frame["duration"], unit="D")
    frame["bought_at"] = (frame["sent_at"] + waited).where(study.frame["event"])
    cutoff = LAUNCH + pd.Timedelta(days=last_day)
    apart = np.random.default_rng([random_state, 1])  # so that no other column depends on it
    frame["unsubscribed_at"] = _unsubscribed_at(frame, cutoff, apart)
    roles = {
        "treatment": "arm",
        "control": "control",
        "features": list(X.columns),
        "start": "sent_at",
        "response": "bought_at",
        "cutoff": str(cutoff.date()),
        "id": "customer",
    }
    return Study(frame, roles, truth, study.delays)


def _customers(n: int, rng: np.random.Generator) -> pd.DataFrame:
    age_unknown = rng.random(n) < 0.04
    age = 18 + np.round(rng.gamma(4, 6, n))
    return pd.DataFrame(
        {
            "age": np.where(age_unknown, np.nan, age),
            "past_spend": np.round(rng.lognormal(4.5, 0.9, n), 2),
            "days_since_order": np.round(rng.gamma(2, 45, n)),
            "plan": rng.choice(["basic", "plus", "premium"], n, p=[0.5, 0.35, 0.15]),
            "region": rng.choice(["north", "east", "south", "west"], n),
            "uses_app": rng.random(n) < 0.4,
        }
    )


def _unsubscribed_at(
    frame: pd.DataFrame, cutoff: pd.Timestamp, rng: np.random.Generator
) -> pd.Series:
    chance = np.where(frame["arm"] == "reminder", 0.06, 0.02)
    leaves = rng.random(len(frame)) < chance
    waited = np.floor(rng.exponential(3, len(frame)))
    day = frame["sent_at"] + pd.to_timedelta(waited, unit="D")
    return day.where(leaves & (day <= cutoff))


def _truth() -> Truth:
    delay = stats.weibull_min(1.3)
    arms: dict[Label, ArmTruth] = {
        "control": ArmTruth(_usual_rate, _pace, delay),
        "coupon": ArmTruth(_coupon_rate, _pace, delay),
        "reminder": ArmTruth(_usual_rate, _hurried_pace, delay),
    }
    return Truth(arms, resolution=1.0)


def _usual_rate(X: pd.DataFrame) -> Array:
    return expit(_appetite(X))


def _coupon_rate(X: pd.DataFrame) -> Array:
    lapsed = expit((X["days_since_order"] - 110) / 20)
    basic = X["plan"] == "basic"
    pull = 0.9 * lapsed + 0.35 * basic
    return expit(_appetite(X) + pull.to_numpy())


def _appetite(X: pd.DataFrame) -> Array:
    """The log odds of ever buying, without a coupon."""
    log_spend = np.log(X["past_spend"]) - 4.5
    premium = X["plan"] == "premium"
    log_odds = 0.5 * log_spend - 0.005 * X["days_since_order"] + 0.4 * premium - 0.6
    return log_odds.to_numpy()


def _pace(X: pd.DataFrame) -> Array:
    """The scale of the delay, in days."""
    centred_age = X["age"].fillna(42) - 42
    log_ratio = 0.004 * centred_age - 0.15 * X["uses_app"]
    return 15 * np.exp(log_ratio).to_numpy()


def _hurried_pace(X: pd.DataFrame) -> Array:
    return _pace(X) * np.where(X["uses_app"], 0.3, 0.55)
