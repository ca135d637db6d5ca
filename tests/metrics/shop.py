"""A shop's exports, with a line for each item, and every metric as plain pandas works it out."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

import latelift as ll
from tests.metrics.own_metric import ActiveWeeks, Heavy, Margin

LAUNCH = pd.Timestamp("2026-01-05")
PAID = {"status": ["paid", "shipped"]}
METRICS = {
    "orders": ll.Count(distinct="order_id", where=PAID),
    "revenue": ll.Total("total", where=PAID),
    "capped": ll.Total("total", cap=150),
    "late": ll.Total("total", after=14),
    "basket": ll.Ratio("revenue", "orders"),
    "per buyer": ll.Ratio("amount", "response"),
    "stayed": ll.Responded(after=14),
    "unsubscribed": ll.Responded("unsubscribed_at", desirable=False),
    "tickets": ll.Mean("tickets", desirable=False),
    "margin": Margin(where=PAID),
    "weeks": ActiveWeeks(),
    "heavy": Heavy(2),
}
UNTIMED = ("tickets", "heavy")


@dataclass
class Shop:
    people: pd.DataFrame
    lines: pd.DataFrame
    cutoff: pd.Timestamp

    def cohort(self, metrics=METRICS, **options):
        roles = {"id": "customer", "treatment": "arm", "features": ["member", "age"]}
        roles |= {"start": "sent_at", "time": "at", "amount": "total", "cutoff": self.cutoff}
        return ll.Cohort.from_events(self.people, self.lines, metrics=metrics, **roles | options)

    def by_hand(self, horizon):
        """A row per person and a column per metric. Windows must be finished."""
        people = self.people.set_index("customer")
        lines = self.lines.join(people["sent_at"], on="customer")
        lines["age"] = (lines["at"] - lines["sent_at"]).dt.days
        lines = lines[lines["age"].between(0, horizon)]
        paid = lines[lines["status"].isin(PAID["status"])]
        late = lines[lines["age"] >= 14]
        columns = {
            "orders": paid.groupby("customer")["order_id"].nunique(),
            "revenue": paid.groupby("customer")["total"].sum(),
            "amount": lines.groupby("customer")["total"].sum(),
            "late": late.groupby("customer")["total"].sum(),
            "margin": (paid["total"] - paid["cost"]).groupby(paid["customer"]).sum(),
            "weeks": (lines["age"] // 7).groupby(lines["customer"]).nunique(),
        }
        table = pd.DataFrame(columns).reindex(people.index).fillna(0)
        return table.assign(
            capped=table["amount"].clip(upper=150),
            response=table["amount"] > 0,
            stayed=table["late"] > 0,
            unsubscribed=(people["unsubscribed_at"] - people["sent_at"]).dt.days <= horizon,
            tickets=people["tickets"],
            heavy=people["tickets"] >= 2,
        ).astype(float)

    def levels(self, horizon, groups):
        """Each metric in each group of people."""
        means = self.by_hand(horizon).groupby([self.people[g].to_numpy() for g in groups]).mean()
        means["basket"] = means["revenue"] / means["orders"]
        means["per buyer"] = means["amount"] / means["response"]
        return means


def shop(n=3_000, entry=20, days=45, seed=0, treated=0.5, stores=None):
    """The offer adds an item to members' orders, a fifth to everyone's pace, and some annoyance."""
    rng = np.random.default_rng(seed)
    store = rng.integers(0, stores, n) if stores else np.arange(n)
    offer = (rng.random(store.max() + 1) < treated)[store]
    local = rng.gamma(20, 1 / 20, store.max() + 1)[store]
    member = rng.random(n) < 0.4
    sent = rng.integers(0, entry, n)
    pace = rng.gamma(1.2, 1 / 1.2, n) * local * (1 + member) / 40
    leaves = np.floor(rng.exponential(8, n))
    leaves[rng.random(n) > 0.05 + 0.05 * offer] = np.nan
    people = pd.DataFrame(
        {
            "customer": np.arange(n),
            "store": store,
            "arm": np.where(offer, "offer", "control"),
            "member": member,
            "age": rng.integers(18, 80, n),
            "sent_at": LAUNCH + pd.to_timedelta(sent, "D"),
            "unsubscribed_at": LAUNCH + pd.to_timedelta(sent + leaves, "D"),
            "tickets": rng.poisson(0.5 + 0.2 * offer),
        }
    )
    before = np.repeat(np.arange(n), rng.poisson(pace * (60 + sent)))
    since = np.repeat(np.arange(n), rng.poisson(pace * (1 + 0.2 * offer) * (days + 1 - sent)))
    buyer = np.append(before, since)
    day = np.append(rng.integers(-60, sent[before]), rng.integers(sent[since], days + 1))
    n_items = 1 + rng.poisson(0.5, len(buyer)) + (offer & member)[buyer] * (day >= sent[buyer])
    order = np.repeat(np.arange(len(buyer)), n_items)
    status = rng.choice(["paid", "shipped", "cancelled"], len(buyer), p=[0.5, 0.35, 0.15])
    total = (rng.lognormal(2.8, 0.3, n)[buyer[order]] * rng.lognormal(0, 0.6, len(order))).round(2)
    lines = pd.DataFrame(
        {
            "customer": buyer[order],
            "order_id": order,
            "at": LAUNCH + pd.to_timedelta(day[order], "D"),
            "status": status[order],
            "total": total,
            "cost": (total * rng.uniform(0.4, 1.1, len(order))).round(2),
        }
    )
    return Shop(people, lines, LAUNCH + pd.Timedelta(days=days))
