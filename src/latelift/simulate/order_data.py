"""A shop's two exports: who was in a test, and an order log that reaches back before it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from latelift.cohort import Cohort
from latelift.simulate.campaign_data import LAUNCH
from latelift.types import Array

PAST = 90  # days of orders before the launch
LAST = 200  # days of orders after each start
OFFER = 14  # days for which the coupon holds
PULLED = 60  # the last day from which it draws orders forward
PULLED_SHARE = 0.35  # of the orders up to then
DISCOUNT = 0.2  # the coupon's cut
POINTS_LIFT = 0.3  # the share by which points raise a member's rate of orders


@dataclass(frozen=True, eq=False)
class OrderStudy:
    """`potential` has every order that each person would place under each arm, by its `age`."""

    people: pd.DataFrame
    orders: pd.DataFrame
    roles: dict[str, Any]
    potential: pd.DataFrame

    @cached_property
    def cohort(self) -> Cohort:
        """The people, joined with their orders."""
        return Cohort.from_events(self.people, self.orders, **self.roles)

    def true_totals(self, horizon: float, measure: str = "amount") -> pd.DataFrame:
        """Each person's count or amount by the horizon, with a column per arm."""
        early = self.potential[self.potential["age"] <= horizon]
        amounts = early.groupby(["customer", "arm"])["total"]
        totals = amounts.agg("sum" if measure == "amount" else "size").unstack()
        return totals.reindex(self.people["customer"]).fillna(0.0)

    def true_averages(self, horizons: Sequence[float]) -> pd.DataFrame:
        """Each treated arm's true `effect` on the amount by each horizon."""
        means = pd.DataFrame({horizon: self.true_totals(horizon).mean() for horizon in horizons})
        effects = means.drop("control") - means.loc["control"]  # (treated arms, horizons)
        return effects.rename_axis(columns="horizon").stack().rename("effect").reset_index()


def orders(
    n: int = 30_000, *, entry: int = 45, days: int = 120, random_state: int = 0
) -> OrderStudy:
    """Repeat buyers get nothing, a coupon or points, on one of `entry` days. The log ends on day
    `days` after the launch.

    The coupon takes a fifth off orders for two weeks. It wins no order: it only draws later ones
    forward. Points make members order more often, and do nothing for the others.
    """
    rng = np.random.default_rng(random_state)
    member = rng.random(n) < 0.4
    sent_day = rng.integers(0, entry, n)
    arm = rng.choice(["control", "coupon", "points"], n)
    rate = rng.gamma(1.2, 1 / 1.2, n) / 50  # orders a day
    basket = rng.lognormal(3.6, 0.35, n)  # the median amount of an order

    past = _draw_orders(rate, basket, -PAST - sent_day, 0, rng).round(2)
    potential = _potential_orders(rate, basket, member, rng)
    in_own_arm = potential["arm"] == arm[potential["customer"] - 1]
    placed = pd.concat([past, potential[in_own_arm]])
    log = _order_log(placed, sent_day, days)

    people = pd.DataFrame(
        {
            "customer": np.arange(1, n + 1),
            "arm": arm,
            "member": member,
            "region": rng.choice(["north", "east", "south", "west"], n),
            "sent_at": LAUNCH + pd.to_timedelta(sent_day, unit="D"),
        }
    )
    cutoff = LAUNCH + pd.Timedelta(days=days)
    roles = {
        "id": "customer",
        "treatment": "arm",
        "features": ["member", "region"],
        "start": "sent_at",
        "time": "ordered_at",
        "amount": "total",
        "cutoff": str(cutoff.date()),
    }
    return OrderStudy(people, log, roles, potential)


def _draw_orders(
    rate: Array, basket: Array, first: Array | int, last: int, rng: np.random.Generator
) -> pd.DataFrame:
    """A Poisson process for each person, at ages from `first` to just before `last`.

    An order's age is its day, counted from the person's start.
    """
    n_people = len(rate)
    n_orders = rng.poisson(rate * (last - first))
    who = np.repeat(np.arange(n_people), n_orders)
    age = rng.integers(np.broadcast_to(first, n_people)[who], last)
    total = basket[who] * rng.lognormal(0, 0.5, len(who))
    return pd.DataFrame({"customer": who + 1, "age": age, "total": total})


def _potential_orders(
    rate: Array, basket: Array, member: Array, rng: np.random.Generator
) -> pd.DataFrame:
    """Everyone's orders from their start on, under every arm."""
    usual = _draw_orders(rate, basket, 0, LAST, rng)
    with_coupon = _with_coupon(usual, rng)
    extra = _draw_orders(POINTS_LIFT * rate * member, basket, 0, LAST, rng)
    logs = {"control": usual, "coupon": with_coupon, "points": pd.concat([usual, extra])}
    return pd.concat([log.assign(arm=name) for name, log in logs.items()]).round(2)


def _with_coupon(usual: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    tempted = rng.random(len(usual)) < PULLED_SHARE
    pulled = usual["age"].between(OFFER, PULLED) & tempted
    age = usual["age"].mask(pulled, rng.integers(0, OFFER, len(usual)))
    total = usual["total"].mask(age < OFFER, usual["total"] * (1 - DISCOUNT))
    return usual.assign(age=age, total=total)


def _order_log(placed: pd.DataFrame, sent_day: Array, last_day: int) -> pd.DataFrame:
    """The orders up to `last_day` after the launch, by date, as the shop would export them."""
    day = placed["age"] + sent_day[placed["customer"] - 1]
    dated = placed.assign(ordered_at=LAUNCH + pd.to_timedelta(day, unit="D"))
    log = dated.loc[day.to_numpy() <= last_day, ["customer", "ordered_at", "total"]]
    return log.sort_values("ordered_at", kind="stable", ignore_index=True)
