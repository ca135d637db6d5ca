"""A shop's two exports: who was in a test, and an order log that reaches back before it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from latelift.cohort import Cohort
from latelift.simulate.campaign_data import LAUNCH

PAST, LAST = 90, 200  # the days of orders before the launch, and after each start
OFFER, PULLED, DISCOUNT = 14, 60, 0.2  # the coupon's days, those it draws orders from, and its cut


@dataclass(frozen=True, eq=False)
class OrderStudy:
    """`potential` has every order that each person would place under each arm, by its `age`."""

    people: pd.DataFrame
    orders: pd.DataFrame
    roles: dict[str, Any]
    potential: pd.DataFrame

    @cached_property
    def cohort(self) -> Cohort:
        return Cohort.from_events(self.people, self.orders, **self.roles)

    def true_totals(self, horizon: float, measure: str = "amount") -> pd.DataFrame:
        """Each person's count or amount by the horizon, with a column per arm."""
        early = self.potential[self.potential["age"] <= horizon].groupby(["customer", "arm"])
        totals = early["total"].agg("sum" if measure == "amount" else "size").unstack()
        return totals.reindex(self.people["customer"]).fillna(0.0)

    def true_averages(self, horizons: Sequence[float]) -> pd.DataFrame:
        """Each treated arm's true `effect` on the amount by each horizon."""
        means = pd.DataFrame({h: self.true_totals(h).mean() for h in horizons})
        effects = (means - means.loc["control"]).drop("control").rename_axis(columns="horizon")
        return effects.stack().rename("effect").reset_index()


def orders(
    n: int = 30_000, *, entry: int = 45, days: int = 120, random_state: int = 0
) -> OrderStudy:
    """Repeat buyers get nothing, a coupon or points, on one of `entry` days. The log ends on day
    `days` after the launch.

    The coupon takes a fifth off orders for two weeks. It wins no order: it only draws later ones
    forward. Points make members order more often, and do nothing for the others.
    """
    rng = np.random.default_rng(random_state)
    member, sent = rng.random(n) < 0.4, rng.integers(0, entry, n)
    arm = rng.choice(["control", "coupon", "points"], n)
    pace, basket = rng.gamma(1.2, 1 / 1.2, n) / 50, rng.lognormal(3.6, 0.35, n)

    def drawn(rate: Any, first: Any, last: int) -> pd.DataFrame:
        who = np.repeat(np.arange(n), rng.poisson(rate * (last - first)))
        age = rng.integers(np.broadcast_to(first, n)[who], last)
        total = basket[who] * rng.lognormal(0, 0.5, len(who))
        return pd.DataFrame({"customer": who + 1, "age": age, "total": total})

    past, usual = drawn(pace, -PAST - sent, 0), drawn(pace, 0, LAST)
    pulled = usual["age"].between(OFFER, PULLED) & (rng.random(len(usual)) < 0.35)
    coupon = usual.assign(age=usual["age"].mask(pulled, rng.integers(0, OFFER, len(usual))))
    coupon.loc[coupon["age"] < OFFER, "total"] *= 1 - DISCOUNT
    points = pd.concat([usual, drawn(0.3 * pace * member, 0, LAST)])
    logs = {"control": usual, "coupon": coupon, "points": points}
    potential = pd.concat([log.assign(arm=name) for name, log in logs.items()]).round(2)
    seen = pd.concat([past.round(2), potential[potential["arm"] == arm[potential["customer"] - 1]]])
    day = seen["age"] + sent[seen["customer"] - 1]
    log = seen.assign(ordered_at=LAUNCH + pd.to_timedelta(day, unit="D"))[day.to_numpy() <= days]
    people = pd.DataFrame({"customer": np.arange(1, n + 1), "arm": arm, "member": member})
    people["region"] = rng.choice(["north", "east", "south", "west"], n)
    people["sent_at"] = LAUNCH + pd.to_timedelta(sent, unit="D")
    roles = {"id": "customer", "treatment": "arm", "features": ["member", "region"]}
    roles |= {"start": "sent_at", "time": "ordered_at", "amount": "total"}
    roles["cutoff"] = str((LAUNCH + pd.Timedelta(days=days)).date())
    log = log[["customer", "ordered_at", "total"]].sort_values("ordered_at", kind="stable")
    return OrderStudy(people, log.reset_index(drop=True), roles, potential)
