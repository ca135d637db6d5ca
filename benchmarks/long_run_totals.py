"""Totals past follow-up: python -m benchmarks.long_run_totals [--data FOLDER] [shops]"""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

import latelift as ll
from benchmarks.harness import PAGE, in_batches, markdown_table, publish, run_tables
from benchmarks.totals import ROLES, cdnow, dated
from latelift.inference.estimator import whole_means
from latelift.metrics.study import Fitting, Study
from latelift.metrics.total.path import Paths
from latelift.model.lenders import DRIFT
from latelift.parallel.parts import threads

STUDIES = 200
POOL = 80  # finished tests of each kind, from which every study draws its history
SEEN = 56  # days
YEAR = 364
OFFER = 14  # days into which orders are pulled


@dataclass(frozen=True, eq=False)
class Customers:
    """A year of the orders of `count` people, by `who` and `age`. Tests draw from them."""

    count: int
    who: np.ndarray
    age: np.ndarray
    total: np.ndarray

    @staticmethod
    def simulated(count=200_000):
        """Repeat buyers with a lasting pace and basket each."""
        rng = np.random.default_rng(0)
        who = np.repeat(np.arange(count), rng.poisson(rng.gamma(1, YEAR / 40, count)))
        total = rng.lognormal(3.6, 0.4, count)[who] * rng.lognormal(0, 0.5, len(who))
        return Customers(count, who, rng.integers(0, YEAR, len(who)), total)

    @staticmethod
    def of_cdnow(folder):
        """From the first of April 1997, by when all had made their first purchase."""
        orders = cdnow(folder).sort_values("id")
        who, ids = pd.factorize(orders["id"])
        age = (orders["day"] - pd.Timestamp("1997-04-01")).dt.days.to_numpy()
        kept = (age >= 0) & (age < YEAR)
        return Customers(len(ids), who[kept], age[kept], orders["total"].to_numpy()[kept])

    @cached_property
    def daily(self):
        """Spending per person on each day."""
        return np.bincount(self.age, self.total, YEAR) / self.count

    @cached_property
    def firsts(self):
        return np.searchsorted(self.who, np.arange(self.count + 1))

    def drawn(self, n, rng):
        """With replacement, so that the truth is that of all of them."""
        people = rng.integers(0, self.count, n)
        lengths = np.diff(self.firsts)[people]
        shift = self.firsts[people] - (np.cumsum(lengths) - lengths)
        at = np.arange(lengths.sum()) + np.repeat(shift, lengths)
        return np.repeat(np.arange(n), lengths), self.age[at], self.total[at]


@dataclass(frozen=True)
class Effect:
    """Orders are larger by `lift`, which falls by `fading` a day. A share `pulled` of those up to
    day `until` move into the offer's two weeks."""

    lift: float = 0.0
    fading: float = 0.0
    pulled: float = 0.0
    until: float = 90.0

    def like(self, rng):
        """Another test of the kind. Sizes differ by about a quarter, and paces by 15%."""
        size = rng.lognormal(0, 0.25)
        pace = rng.lognormal(0, 0.15)
        fading = self.fading * pace + rng.normal(0, 0.2 / YEAR)
        return replace(
            self,
            lift=self.lift * size,
            fading=fading,
            pulled=min(self.pulled * size, 1),
            until=self.until / pace,
        )

    def applied(self, age, total, treated, rng):
        moved = treated & (age >= OFFER) & (age < self.until) & (rng.random(len(age)) < self.pulled)
        age = np.where(moved, rng.integers(0, OFFER, len(age)), age)
        return age, total * (1 + treated * self.lift * np.exp(-self.fading * age))

    def truth(self, customers):
        """By the end of the year, when all that was pulled forward has been paid back."""
        return customers.daily @ (self.lift * np.exp(-self.fading * np.arange(YEAR)))


EFFECTS = {
    "lasting": Effect(lift=0.4),
    "fading": Effect(lift=1.0, fading=1 / 25),
    "pulled forward": Effect(pulled=0.4),
}
HISTORIES = {
    "lasting": [(3, "lasting"), (1, "lasting"), (3, "fading")],
    "fading": [(3, "fading"), (3, "lasting")],
    "pulled forward": [(3, "pulled forward")],
    "none": [(3, "lasting")],
}
"""For each of today's effects: how many past tests, and of which kind."""


def cohort_of(customers, effect, n, days, rng):
    """A test that began for everyone on one day, seen for `days`."""
    arm = rng.integers(0, 2, n)
    who, age, total = customers.drawn(n, rng)
    age, total = effect.applied(age, total, arm[who] == 1, rng)
    people = pd.DataFrame({"id": np.arange(n), "arm": arm, "sent": dated(0)})
    seen = age < days
    orders = pd.DataFrame({"id": who[seen], "day": dated(age[seen]), "total": total[seen]})
    return ll.Cohort.from_events(people, orders, cutoff=dated(days - 1), past=0, **ROLES)


def amounts(cohort):
    """The scores behind `ate`, with no time spent on the first response or the checks."""
    return Study(cohort, Fitting("additive")).source("amount")


@dataclass(frozen=True, eq=False)
class Market:
    """Tests of `n` of some `customers` each."""

    name: str
    customers: Customers
    n: int

    @cached_property
    def finished(self):
        """By kind, the paths of tests that ran for the year."""
        rng = np.random.default_rng(1)

        def paths(effect):
            cohort = cohort_of(self.customers, effect.like(rng), self.n, YEAR, rng)
            return Paths.of(amounts(cohort)).each

        return {kind: [paths(effect) for _ in range(POOL)] for kind, effect in EFFECTS.items()}

    def study(self, kind, seed):
        rng = np.random.default_rng([2, seed])
        effect = EFFECTS.get(kind, Effect()).like(rng)
        cohort = cohort_of(self.customers, effect, self.n, SEEN, rng)
        truth = effect.truth(self.customers)
        own = amounts(cohort)
        estimands = own.estimands(YEAR - 1)
        picked = rng.choice(POOL, 3, replace=False)
        found = {"truth": truth}
        for number, (count, past_kind) in enumerate([(0, kind), *HISTORIES[kind]]):
            past = [self.finished[past_kind][k] for k in picked[:count]]
            source = own.borrowing(list(zip(*past, strict=True)), DRIFT)
            row = whole_means(source.table(estimands)).difference(1, 0, 0.95)
            found[f"held {number}"] = row["lower"] <= truth <= row["upper"]
            found[f"width {number}"] = row["upper"] - row["lower"]
            found[f"warned {number}"] = bool(past) and source.lending.loans[1].disagrees
        return found

    def table(self):
        rows = []
        for kind, histories in HISTORIES.items():
            key = {"market": self.name, "effect": kind}
            with threads(1):
                found = in_batches("long-run-totals", key, partial(self.study, kind), STUDIES)
            names = ["none", *(f"{count} {past_kind}" for count, past_kind in histories)]
            for number, name in enumerate(names):
                width = found[f"width {number}"].median()
                rows.append(
                    [
                        kind,
                        found["truth"].median(),
                        name,
                        100 * found[f"held {number}"].mean(),
                        width,
                        f"{width / found['width 0'].median():.2f}",
                        100 * found[f"warned {number}"].mean() if number else None,
                    ]
                )
        header = ["effect", "truth", "history", "held", "width", "over that with none", "warned"]
        return markdown_table(header, rows, digits=1)


def job_corps(folder):
    """Each week in work is an event."""
    people = pd.read_csv(folder / "jobcorps_weekly.csv.gz")
    in_work = people.filter(regex="^emp_").to_numpy() > 0
    people = pd.DataFrame({"id": people.index, "arm": people["assigned"], "sent": dated(0)})
    who, week = np.nonzero(in_work)
    log = pd.DataFrame({"id": who, "day": dated(7 * week), "total": 1})
    arms = pd.Series(in_work.sum(axis=1)).groupby(people["arm"]).mean()
    rows = []
    for quarters in (4, 6, 8):
        cutoff = dated(91 * quarters - 1)
        cohort = ll.Cohort.from_events(people, log, cutoff=cutoff, past=0, **ROLES)
        analysis = ll.analyze(cohort, learner="additive", delay="weibull", n_jobs=1)
        so_far, later = analysis.ate([91 * quarters - 1, 7 * 208 - 1], measure="count").itertuples()
        interval = f"{later.lower:.1f} to {later.upper:.1f}"
        rows.append([quarters, so_far.estimate, later.estimate, interval, arms[1] - arms[0]])
    header = ["quarters seen", "effect by then", "projected", "interval", "truth"]
    print(markdown_table(header, rows, digits=1))


def shops():
    print(Market("shops", Customers.simulated(), 4_000).table())


def real_logs(folder):
    job_corps(folder)
    publish(PAGE, "long-run-cdnow", Market("cdnow", Customers.of_cdnow(folder), 10_000).table())


def main():
    files = "cdnow_orders.csv.gz and jobcorps_weekly.csv.gz"
    run_tables(__doc__, {"shops": shops}, real_logs, files)


if __name__ == "__main__":
    main()
