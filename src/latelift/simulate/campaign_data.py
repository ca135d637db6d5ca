"""A lifelike marketing campaign, with named features and calendar dates."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit

from latelift.simulate.study import ArmTruth, Study, Truth, observe
from latelift.types import Array

LAUNCH = pd.Timestamp("2026-01-05")


def campaign(n: int = 30_000, *, days: int = 56, random_state: int = 0) -> Study:
    """Customers get nothing, a coupon or a reminder, at random, on one of `days` days.

    The coupon wins buyers, above all lapsed customers and those on the basic plan. The reminder
    wins nobody: it only hurries those who would buy anyway, app users most. The table is cut off
    on the last day of sending, so many purchases are still to come.
    """
    rng = np.random.default_rng(random_state)
    X = pd.DataFrame(
        {
            "age": np.where(rng.random(n) < 0.04, np.nan, 18 + np.round(rng.gamma(4, 6, n))),
            "past_spend": np.round(rng.lognormal(4.5, 0.9, n), 2),
            "days_since_order": np.round(rng.gamma(2, 45, n)),
            "plan": rng.choice(["basic", "plus", "premium"], n, p=[0.5, 0.35, 0.15]),
            "region": rng.choice(["north", "east", "south", "west"], n),
            "uses_app": rng.random(n) < 0.4,
        }
    )
    delay = stats.weibull_min(1.3)
    truth = Truth(
        {
            "control": ArmTruth(lambda x: expit(_appetite(x)), _pace, delay),
            "coupon": ArmTruth(lambda x: expit(_appetite(x) + _coupon_pull(x)), _pace, delay),
            "reminder": ArmTruth(lambda x: expit(_appetite(x)), _hurried_pace, delay),
        },
        resolution=1.0,
    )
    sent = rng.integers(0, days, n)
    study = observe(X, truth, rng.integers(0, 3, n), days - 1 - sent, rng)

    frame = study.frame.drop(columns=["duration", "event"])
    frame.insert(0, "customer", np.arange(1, n + 1))
    frame["sent_at"] = LAUNCH + pd.to_timedelta(sent, unit="D")
    waited = pd.to_timedelta(study.frame["duration"], unit="D")
    frame["bought_at"] = (frame["sent_at"] + waited).where(study.frame["event"])
    roles = {
        "treatment": "arm",
        "control": "control",
        "features": list(X.columns),
        "start": "sent_at",
        "response": "bought_at",
        "cutoff": str((LAUNCH + pd.Timedelta(days=days - 1)).date()),
        "id": "customer",
    }
    return replace(study, frame=frame, roles=roles)


def _appetite(X: pd.DataFrame) -> Array:
    spend = 0.5 * (np.log(X["past_spend"]) - 4.5)
    return (spend - 0.005 * X["days_since_order"] + 0.4 * (X["plan"] == "premium") - 0.6).to_numpy()


def _coupon_pull(X: pd.DataFrame) -> Array:
    return (
        0.9 * expit((X["days_since_order"] - 110) / 20) + 0.35 * (X["plan"] == "basic")
    ).to_numpy()


def _pace(X: pd.DataFrame) -> Array:
    return 15 * np.exp(0.004 * (X["age"].fillna(42) - 42) - 0.15 * X["uses_app"]).to_numpy()


def _hurried_pace(X: pd.DataFrame) -> Array:
    return _pace(X) * np.where(X["uses_app"], 0.3, 0.55)
