"""Counts and amounts: python -m benchmarks.totals [--data FOLDER] [coverage] [cuped]"""

from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import pandas as pd
from scipy.special import expit

import latelift as ll
from benchmarks.harness import PAGE, in_batches, markdown_table, publish, run_tables

LAUNCH = pd.Timestamp("2026-01-01")
HORIZON = 30
PAST = 90
ROLES = {"id": "id", "treatment": "arm", "start": "sent", "time": "day", "amount": "total"}


@dataclass(frozen=True)
class Shop:
    """Repeat buyers who enter over `entry` days, with the log ending on the last of them.

    Each has a lasting pace and basket. The treatment raises the pace by a fifth where x > 0.
    """

    n: int = 2_000
    entry: int = 45
    pace: float = 1 / 25
    spread: float = 0.6
    refunds: float = 0.0
    confounding: float = 0.0
    n_clusters: int = 0

    def draw(self, seed):
        rng, n = np.random.default_rng(seed), self.n
        people = pd.DataFrame({"id": np.arange(n), "x": rng.normal(size=n)})
        arm = (rng.random(n) < expit(self.confounding * people["x"])).astype(int)
        pace = self.pace * rng.gamma(1, 1, n) * np.exp(0.4 * people["x"] - 0.08)
        if self.n_clusters:
            people["store"] = store = rng.integers(0, self.n_clusters, n)
            arm = rng.permutation(self.n_clusters)[store] % 2
            pace *= rng.gamma(16, 1 / 16, self.n_clusters)[store]
        sent, basket = rng.integers(0, self.entry, n), rng.lognormal(-0.08, 0.4, n)
        lifted = pace * (1 + 0.2 * arm * (people["x"] > 0))
        logs = []
        for rate, first, last in (
            (pace, -PAST + 0 * sent, sent),
            (lifted, sent, self.entry + 0 * sent),
        ):
            who = np.repeat(np.arange(n), rng.poisson(rate * (last - first)))
            total = 50 * basket[who] * rng.lognormal(-(self.spread**2) / 2, self.spread, len(who))
            total *= np.where(rng.random(len(who)) < self.refunds, -1, 1)
            logs.append(
                pd.DataFrame(
                    {"id": who, "day": rng.integers(first[who], last[who]), "total": total}
                )
            )
        orders = pd.concat(logs, ignore_index=True)
        return people.assign(arm=arm, sent=dated(sent)), orders.assign(day=dated(orders["day"]))

    def cohort(self, people, orders):
        extra = {"cluster": "store"} if self.n_clusters else {}
        cutoff = dated(self.entry - 1)
        return ll.Cohort.from_events(
            people, orders, features=["x"], cutoff=cutoff, **ROLES, **extra
        )

    def effect(self, measure):
        """E[exp(0.4 x - 0.08); x > 0] is the normal distribution function at 0.4."""
        events = self.pace * (HORIZON + 1) * 0.2 * 0.6554217
        return events * (1 - self.refunds if measure == "count" else 50 * (1 - 2 * self.refunds))


def dated(days):
    return LAUNCH + pd.to_timedelta(days, unit="D")


COVERAGE = {
    "skewed": Shop(spread=1.3),
    "refunds": Shop(refunds=0.15),
    "confounded": Shop(confounding=0.8),
    "40 clusters": Shop(n_clusters=40),
}


def quick(cohort):
    return ll.analyze(cohort, learner="additive", delay="weibull", n_jobs=1)


def one_study(name, seed):
    shop, found = COVERAGE[name], {}
    analysis = quick(shop.cohort(*shop.draw(seed)))
    for measure in ("count", "amount"):
        (row,) = analysis.ate(HORIZON, measure=measure).itertuples()
        truth = shop.effect(measure)
        found |= {measure: row.lower <= truth <= row.upper, f"{measure} se": row.std_error}
        found[f"{measure} error"] = row.estimate - truth
    return found


def coverage(studies):
    rows = []
    for name in COVERAGE:
        found = in_batches("totals-coverage", {"design": name}, partial(one_study, name), studies)
        rows.append([name, *(f"{100 * found[m].mean():.1f}" for m in ("count", "amount"))])
    print(markdown_table(["design", "count", "amount"], rows))


def cuped(people, orders, cutoff):
    """The effect and its standard error from finished windows, adjusted for past spending."""
    finished = people[people["sent"] + pd.Timedelta(days=HORIZON) <= cutoff].set_index("id")
    age = (orders["day"] - orders["id"].map(finished["sent"])).dt.days
    after, before = (
        orders[age.between(*ends)].groupby("id")["total"].sum().reindex(finished.index).fillna(0)
        for ends in ((0, HORIZON), (-PAST, -1))
    )
    arms = (after - np.polyfit(before, after, 1)[0] * before).groupby(finished["arm"])
    return np.diff(arms.mean()).item(), np.sqrt((arms.var() / arms.size()).sum())


def one_race(entry, seed):
    shop = Shop(n=20_000, entry=entry)
    people, orders = shop.draw(seed)
    analysis = ll.analyze(shop.cohort(people, orders), n_jobs=1)
    ours = analysis.ate(HORIZON, measure="amount")["std_error"][0]
    return {"ours": ours, "cuped": cuped(people, orders, dated(entry - 1))[1]}


def against_cuped():
    rows = []
    for entry in (35, 45, 60, 120, 360):
        found = in_batches("totals-cuped", {"entry": entry}, partial(one_race, entry), 10, 10)
        ratio = found["ours"] / found["cuped"]
        rows.append([entry, *found.mean(), ratio.mean(), ratio.max()])
    header = ["days of entry", "latelift", "CUPED", "ratio", "worst ratio"]
    publish(PAGE, "totals-cuped", markdown_table(header, rows, digits=2))


@cache
def cdnow(folder):
    orders = pd.read_csv(folder / "cdnow_orders.csv.gz", parse_dates=["ordered_on"])
    return (
        orders.iloc[:, [0]]
        .set_axis(["id"], axis=1)
        .assign(day=orders["ordered_on"], total=orders["dollars"])
    )


def cdnow_split(folder, seed, lift=0.0):
    """A test that starts over 45 days from July 1997. Treated orders are `lift` larger.

    Returns the cohort and the true effect on the amount.
    """
    orders, rng = cdnow(folder), np.random.default_rng(seed)
    people = pd.DataFrame({"id": orders["id"].unique()})
    first, n = pd.Timestamp("1997-07-01"), len(people)
    people["sent"] = first + pd.to_timedelta(rng.integers(0, 45, n), unit="D")
    people["arm"] = rng.integers(0, 2, n)
    own = people.set_index("id").loc[orders["id"]].reset_index()
    age = (orders["day"] - own["sent"]).dt.days
    effect = lift * orders["total"][age.between(0, HORIZON)].sum() / n
    orders = orders.assign(total=orders["total"] * (1 + lift * own["arm"] * (age >= 0)))
    cutoff = first + pd.Timedelta(days=44)
    return ll.Cohort.from_events(people, orders, cutoff=cutoff, **ROLES), effect


def one_split(folder, lift, seed):
    cohort, effect = cdnow_split(folder, seed, lift)
    (row,) = quick(cohort).ate(HORIZON, measure="amount").itertuples()
    return {"held": row.lower <= effect <= row.upper, "found": row.lower > 0 or row.upper < 0}


def real_log(folder):
    rows = []
    for lift, count in ((0.0, 400), (0.3, 100)):
        found = in_batches("totals-cdnow", {"lift": lift}, partial(one_split, folder, lift), count)
        rows.append([f"{lift:.0%}", count, *(f"{100 * share:.1f}" for share in found.mean())])
    header = ["effect put in", "splits", "interval holds it", "interval leaves out zero"]
    print(markdown_table(header, rows))


def main():
    tables = {"coverage": partial(coverage, 400), "cuped": against_cuped}
    run_tables(__doc__, tables, real_log, "cdnow_orders.csv.gz")


if __name__ == "__main__":
    main()
