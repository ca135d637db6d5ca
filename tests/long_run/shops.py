"""A shop whose offer raises the pace of orders by a known amount."""

from functools import cache

import numpy as np
import pandas as pd

import latelift as ll

LAUNCH = pd.Timestamp("2026-01-01")
ROLES = {"id": "id", "treatment": "arm", "start": "sent", "time": "day", "past": 0}
QUICK = {"learner": "additive", "delay": "weibull"}
PACE = 0.05  # orders a day
BASKET = 20
LIFTS = {"control": 0.0, "offer": 0.6, "rival": 0.55}
METRICS = {"revenue": ll.Total("total", unit="EUR"), "left": ll.Responded("left", desirable=False)}


def exports(days, n=3_000, arms=("control", "offer"), put_off=0.0):
    """People leave at a steady pace, and a share `put_off` of the offer's on its first day."""
    rng = np.random.default_rng(days)
    people = pd.DataFrame({"id": range(n), "arm": rng.choice(arms, n), "sent": LAUNCH})
    people["member"] = rng.random(n) < 0.5
    pace = PACE * (1 + people["arm"].map(LIFTS).to_numpy())
    who = np.repeat(np.arange(n), rng.poisson(pace * days))
    ordered = LAUNCH + pd.to_timedelta(rng.uniform(0, days, len(who)), unit="D")
    orders = pd.DataFrame({"id": who, "day": ordered, "total": rng.gamma(8, BASKET / 8, len(who))})
    is_put_off = (people["arm"] == "offer") & (rng.random(n) < put_off)
    stays = np.where(is_put_off, rng.random(n), rng.exponential(1_000, n))
    left = LAUNCH + pd.to_timedelta(stays, unit="D")
    return people.assign(left=left.where(stays < days)), orders


def cohort(days, metrics=METRICS, features=(), **options):
    cutoff = LAUNCH + pd.Timedelta(days=days)
    tables = exports(days, **options)
    return ll.Cohort.from_events(
        *tables, cutoff=cutoff, metrics=metrics, features=list(features), **ROLES
    )


@cache
def analysed(days, **options):
    return ll.analyze(cohort(days, **options), **QUICK)


def truth(horizon):
    """The offer's effect on revenue."""
    return LIFTS["offer"] * PACE * BASKET * horizon
