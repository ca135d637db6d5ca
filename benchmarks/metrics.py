"""Named metrics: python -m benchmarks.metrics [--data FOLDER] [coverage] [peer] [ten] [scale]

`peer` needs tea-tasting. TEA_PYTHON names a Python that has it, if this one does not.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from typer.testing import CliRunner

import latelift as ll
from benchmarks.harness import PAGE, cached, in_batches, markdown_table, publish, run_tables
from benchmarks.totals import HORIZON, PAST, ROLES, cdnow, dated
from latelift.cli import app

LATE = 21
CAP = 250
PAID = {"status": "paid"}
METRICS = {
    "orders": ll.Count(distinct="order", where=PAID),
    "revenue": ll.Total("total", where=PAID),
    "basket": ll.Ratio("revenue", "orders"),
    "capped": ll.Total("total", cap=CAP),
    "late": ll.Total("total", after=LATE),
    "stayed": ll.Responded(after=LATE),
}
FOUR_MORE = {
    "lines": ll.Count(),
    "cancelled": ll.Total("total", where={"status": "cancelled"}, desirable=False),
    "unsubscribed": ll.Responded("left", desirable=False),
    "tickets": ll.Mean("tickets", desirable=False),
}


@dataclass(frozen=True)
class Shop:
    """Repeat buyers, with a line for each item. They enter over `entry` days, of `days` in all.

    The treatment raises the pace by a fifth where x > 0, and every price by a twentieth.
    """

    n: int = 2_000
    entry: int = 45
    days: int = 45
    pace: float = 1 / 25
    spread: float = 0.6
    n_clusters: int = 0

    def draw(self, seed):
        rng = np.random.default_rng(seed)
        n = self.n
        x = rng.normal(size=n)
        n_units = self.n_clusters or n
        store = rng.integers(0, n_units, n) if self.n_clusters else np.arange(n)
        arm = rng.permutation(n_units)[store] % 2
        local = rng.gamma(16, 1 / 16, n_units)[store]
        pace = self.pace * local * rng.gamma(1, 1, n) * np.exp(0.4 * x - 0.08)
        sent = rng.integers(0, self.entry, n)
        leaves = np.where(rng.random(n) < 0.1, np.floor(rng.exponential(8, n)), np.nan)
        people = pd.DataFrame({"id": np.arange(n), "x": x, "store": store, "arm": arm})
        people["sent"] = dated(sent)
        people["left"] = dated(sent + leaves)
        people["tickets"] = rng.poisson(0.5, n)

        lifted = pace * (1 + 0.2 * arm * (x > 0))
        before = np.repeat(np.arange(n), rng.poisson(pace * (PAST + sent)))
        since = np.repeat(np.arange(n), rng.poisson(lifted * (self.days - sent)))
        buyer = np.append(before, since)
        day = np.append(rng.integers(-PAST, sent[before]), rng.integers(sent[since], self.days))
        paid = rng.random(len(buyer)) < 0.85
        order = np.repeat(np.arange(len(buyer)), 1 + rng.poisson(0.3, len(buyer)))
        who = buyer[order]
        price = 35 * rng.lognormal(-0.08, 0.4, n)[who]
        price *= rng.lognormal(-(self.spread**2) / 2, self.spread, len(order))
        price *= 1 + 0.05 * arm[who] * (day[order] >= sent[who])
        status = pd.Categorical.from_codes(paid[order].astype(int), ["cancelled", "paid"])
        lines = {"id": who, "order": order, "day": dated(day[order]), "status": status}
        return people, pd.DataFrame(lines).assign(total=price)

    def cohort(self, people, lines, metrics=METRICS):
        roles = ROLES | {"features": ["x"], "cutoff": dated(self.days - 1)}
        if self.n_clusters:
            roles["cluster"] = "store"
        return ll.Cohort.from_events(people, lines, metrics=metrics, **roles)


def by_person(people, lines, first, last):
    """Each person's metrics from their events of ages `first` to `last`, in plain pandas."""
    age = (lines["day"] - lines["id"].map(people["sent"])).dt.days
    within = lines[age.between(first, last)]
    paid = within[within["status"] == "paid"].groupby("id")
    columns = {
        "orders": paid["order"].nunique(),
        "revenue": paid["total"].sum(),
        "capped": within.groupby("id")["total"].sum().clip(upper=CAP),
        "late": lines[age.between(first + LATE, last)].groupby("id")["total"].sum(),
    }
    table = pd.DataFrame(columns).reindex(people["id"]).fillna(0)
    return table.assign(stayed=(table["late"] > 0).astype(float))


def true_effects(shop):
    """From 8,000,000 people with finished windows."""

    def levels(seed):
        large = replace(shop, n=1_000_000, entry=1, days=HORIZON + 1, n_clusters=0)
        people, lines = large.draw(10**6 + seed)
        return by_person(people, lines, 0, HORIZON).groupby(people["arm"]).mean()

    def effects():
        means = sum(levels(seed) for seed in range(8)) / 8
        means["basket"] = means["revenue"] / means["orders"]
        return (means.loc[1] - means.loc[0]).to_dict()

    return cached("metrics-truth", {"spread": shop.spread}, effects)


COVERAGE = {
    "unfinished windows": Shop(),
    "and skew": Shop(spread=1.3),
    "and 40 clusters": Shop(n_clusters=40),
}


def one_study(shop, seed):
    cohort = shop.cohort(*shop.draw(seed))
    analysis = ll.analyze(cohort, learner="additive", delay="weibull", n_jobs=1)
    card = analysis.scorecard(HORIZON).set_index("measure")
    truth = pd.Series(true_effects(shop))[card.index]
    return truth.between(card["lower"], card["upper"]).to_dict()


def coverage(studies):
    rows = []
    for name, shop in COVERAGE.items():
        held = in_batches("metrics-coverage", {"design": name}, partial(one_study, shop), studies)
        rows.append([name, *(100 * held[list(METRICS)].mean())])
    publish(PAGE, "metrics-coverage", markdown_table(["design", *METRICS], rows, digits=1))


def tea_tasting(people, lines):
    """Its estimate and standard error for each metric, with the past as CUPED's covariate."""
    past = by_person(people, lines, -PAST, -1).add_prefix("past_")
    table = by_person(people, lines, 0, HORIZON).join(past).assign(variant=people["arm"])
    python = os.environ.get("TEA_PYTHON", sys.executable)
    script = Path(__file__).parent / "peers" / "tea.py"
    answer = subprocess.run(
        [python, script], input=table.to_csv(), text=True, capture_output=True, check=True
    )
    return json.loads(answer.stdout)


def one_race(seed):
    shop = Shop(n=20_000, days=45 + HORIZON)
    people, lines = shop.draw(seed)
    card = ll.analyze(shop.cohort(people, lines), n_jobs=1).scorecard(HORIZON)
    theirs = tea_tasting(people, lines)
    found = {}
    for ours in card.itertuples():
        estimate, std_error = theirs[ours.measure]
        found[f"{ours.measure} gap"] = (ours.estimate - estimate) / std_error
        found[f"{ours.measure} ratio"] = ours.std_error / std_error
    return found


def against_tea_tasting():
    found = in_batches("metrics-peer", {"people": 20_000}, one_race, 10, 10)
    rows = []
    for name in METRICS:
        gap = found[f"{name} gap"]
        ratio = found[f"{name} ratio"]
        rows.append([name, gap.mean(), gap.abs().max(), ratio.mean(), ratio.max()])
    header = ["metric", "gap", "largest gap", "standard error over its", "worst"]
    print(markdown_table(header, rows, digits=2))


def seconds_to_scorecard(shop, tables, metrics):
    began = time.perf_counter()
    ll.analyze(shop.cohort(*tables, metrics)).scorecard(HORIZON)
    return time.perf_counter() - began


def one_and_ten(n):
    shop = Shop(n=n)
    tables = shop.draw(0)
    one = {"revenue": METRICS["revenue"]}
    ten = METRICS | FOUR_MORE
    return [min(seconds_to_scorecard(shop, tables, m) for _ in range(2)) for m in (one, ten)]


def ten_metrics():
    rows = []
    for n in (10_000, 100_000):
        one, ten = cached("metrics-ten", {"people": n}, partial(one_and_ten, n))
        rows.append([f"{n:,}", one, ten, ten / one])
    header = ["people", "one metric, s", "ten, s", "ratio"]
    print(markdown_table(header, rows, digits=1))


def timed_at_scale():
    shop = Shop(n=1_000_000, pace=0.057)
    people, lines = shop.draw(0)
    basket = {name: METRICS[name] for name in ("orders", "revenue", "basket")}
    whole = seconds_to_scorecard(shop, (people, lines), basket)
    cohort = shop.cohort(people, lines, None)
    table = cohort.tables.frame(lambda piece: piece)
    roles = {"treatment": "arm", "start": "sent", "response": cohort.roles.response, "id": "id"}
    roles |= {"features": cohort.features, "cutoff": cohort.roles.cutoff}
    began = time.perf_counter()
    ll.analyze(ll.Cohort.from_frame(table, **roles)).ate(HORIZON)
    return [len(lines), whole, time.perf_counter() - began]


def scale():
    events, whole, first = cached("metrics-scale", {"people": 1_000_000}, timed_at_scale)
    header = ["people", "events", "join and scorecard, s", "first response alone, s", "ratio"]
    rows = [["1,000,000", f"{events:,}", whole, first, whole / first]]
    print(markdown_table(header, rows, digits=1))


@cache
def cdnow_exports(folder):
    """CDNOW's customers, split at random into a test that they enter over a week of July 1997."""
    orders = cdnow(folder)
    rng = np.random.default_rng(0)
    people = pd.DataFrame({"id": orders["id"].unique()})
    people["arm"] = rng.integers(0, 2, len(people))
    people["sent"] = pd.Timestamp("1997-07-01") + pd.to_timedelta(people.index % 7, "D")
    return people, orders


def report_at_age(folder, age):
    """Whether the command ends in a report."""
    people, orders = cdnow_exports(folder)
    cutoff = people["sent"].min() + pd.Timedelta(days=age - 1)
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch)
        people[people["sent"] <= cutoff].to_csv(out / "people.csv", index=False)
        orders[orders["day"] <= cutoff].to_csv(out / "orders.csv", index=False)
        flags = [f"--{role}={column}" for role, column in ROLES.items()]
        flags += [f"--events={out / 'orders.csv'}", f"--cutoff={cutoff:%Y-%m-%d}", f"--out={out}"]
        command = ["analyze", str(out / "people.csv"), *flags, "--measure=amount"]
        result = CliRunner().invoke(app, command, catch_exceptions=False)
        return result.exit_code == 0 and (out / "report.html").exists()


def young_logs(folder):
    ages = range(1, 31)
    done = [cached("metrics-young", {"age": a}, partial(report_at_age, folder, a)) for a in ages]
    print(f"A report at {sum(done)} of {len(ages)} ages")


def main():
    tables = {"coverage": partial(coverage, 400), "peer": against_tea_tasting}
    tables |= {"ten": ten_metrics, "scale": scale}
    run_tables(__doc__, tables, young_logs, "cdnow_orders.csv.gz")


if __name__ == "__main__":
    main()
