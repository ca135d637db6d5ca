"""Answering sooner: python -m benchmarks.sooner [--data FOLDER] [history] [looks] [plan] [speed]"""

import time
from functools import partial

import numpy as np
import pandas as pd
from scipy import stats

import latelift as ll
from benchmarks.designs import Blend
from benchmarks.harness import PAGE, cached, in_batches, markdown_table, publish, run_tables
from latelift.inference.estimator import whole_means
from latelift.metrics.response import history_checks
from latelift.model.lenders import lenders

LAUNCH = np.datetime64("2026-01-01", "s")
ROLES = {"treatment": "arm", "start": "sent", "response": "bought"}
QUICK = {"learner": "additive", "delay": "weibull", "n_jobs": 1}
RATES = np.array([0.2, 0.25])
# Each with the days of entry after which about half of the responses are in.
DELAYS = {
    "gamma, mean 14": (stats.gamma(2, scale=7), 28),
    "log-normal, median 9": (stats.lognorm(1, scale=9), 24),
    "a second wave at day 30": (Blend(stats.expon(scale=3), stats.norm(30, 1.5), 0.65), 14),
}
STRETCHES = {"0": 1, "±0.1": np.exp(0.1), "±0.2": np.exp(0.2), "±0.4": np.exp(0.4), "5 times": 5}


def trial(rng, n, days, rates, delay, stretch=1.0, shares=None, wait=0):
    """People enter evenly over `days`, and the table ends `wait` days after the last of them."""
    arm, sent = rng.choice(len(rates), n, p=shares), rng.integers(0, days, n)
    waited = np.floor(np.resize(stretch, len(rates))[arm] * delay.rvs(size=n, random_state=rng))
    bought = np.where(rng.random(n) < np.asarray(rates)[arm], sent + waited.clip(0, 5_000), 9_999)
    frame = pd.DataFrame({"arm": arm, "sent": dated(sent), "bought": dated(bought.astype(int))})
    return ll.Cohort.from_frame(frame, **ROLES, control=0, cutoff=dated(days - 1 + wait))


def dated(days):
    return LAUNCH + days * np.timedelta64(1, "D")


def one_loan(name, seed):
    """Each arm's history is slower or faster by a toss, or for "5 times" both alike."""
    (delay, days), rng = DELAYS[name], np.random.default_rng(seed)
    now = trial(rng, 20_000, days, RATES, delay)
    alone = ll.analyze(now, **QUICK)
    found = {"in": now.nonzero.sum() / (RATES.mean() * len(now))}
    for drift, stretch in STRETCHES.items():
        signs = rng.choice([-1.0, 1.0], 1 if drift == "5 times" else 2)
        past = trial(rng, 10_000, 30, [0.3, 0.3], delay, stretch**signs, wait=500)
        # As in `analyze`, without fitting the present again for each history.
        source = alone.source.borrowing(lenders(past, 0.1, "days").shapes("response", [0, 1]))
        means = whole_means(source.at(None))
        effect, rates = means.difference(1, 0, 0.95), [means.level(arm, 0.95) for arm in (0, 1)]
        found |= {
            f"held {drift}": effect["lower"] <= np.ptp(RATES) <= effect["upper"],
            f"rates {drift}": np.mean(
                [r["lower"] <= p <= r["upper"] for r, p in zip(rates, RATES, strict=True)]
            ),
            f"warned {drift}": any(c.status == "warning" for c in history_checks.run(source)),
            f"width {drift}": effect["upper"] - effect["lower"],
        }
    return found


def history():
    rows = []
    for name in DELAYS:
        found = in_batches("sooner-history", {"delay": name}, partial(one_loan, name), 400)
        for drift in STRETCHES:
            shares = [
                f"{100 * found[f'{c} {drift}'].mean():.1f}" for c in ("held", "rates", "warned")
            ]
            width = f"{100 * found[f'width {drift}'].median():.1f}"
            rows.append([name, f"{found['in'].mean():.0%}", drift, *shares, width])
    header = ["delay", "responses in", "true drift", "effect held", "rates held", "warned"]
    print(markdown_table([*header, "width"], rows))


WATCHED = {
    "10% respond": {"rates": [0.1, 0.1]},
    "0.5% respond": {"rates": [0.005, 0.005]},
    "3% respond, a tenth treated": {"rates": [0.03, 0.03], "shares": [0.9, 0.1]},
}


def one_watch(name, seed):
    """The first week has no answer, so 60 looks follow it."""
    cohort = trial(
        np.random.default_rng(seed), 8_000, 68, delay=stats.expon(scale=5), **WATCHED[name]
    )
    said = ll.monitor(cohort, horizon=7, planned=8_000, **QUICK).dropna(subset="estimate")
    last = said.iloc[-1]
    return {
        "looks": len(said),
        "stopped": (said["decision"] != "go on").any(),
        "fixed": (said["estimate"].abs() > 1.96 * said["std_error"]).any(),
        "ratio": (last["upper"] - last["lower"]) / (2 * 1.96 * last["std_error"]),
    }


def looks():
    rows = []
    for name in WATCHED:
        found = in_batches("sooner-looks", {"design": name}, partial(one_watch, name), 400)
        shares = [f"{100 * found[c].mean():.1f}" for c in ("stopped", "fixed")]
        rows.append([name, round(found["looks"].mean()), *shares, found["ratio"].median()])
    header = ["design", "looks", "ever stopped", "with fixed intervals", "width ratio at the end"]
    publish(PAGE, "looks", markdown_table(header, rows, digits=2))


PLANS = {
    "two arms": {},
    "slow responses, a short test": {"delay": 20, "lift": 0.3, "per_day": 400},
    "three arms, shares 2:1:1": {"shares": [0.5, 0.25, 0.25], "lift": 0.3},
    "sequential": {"sequential": True, "lift": 0.3},
}


def asked(name):
    return {"rate": 0.1, "lift": 0.2, "horizon": 14, "delay": 5, "per_day": 300} | PLANS[name]


def one_planned(name, seed):
    given, (plan,) = asked(name), ll.plan(**asked(name)).itertuples()
    delay, shares = stats.expon(scale=given["delay"] / np.log(2)), given.get("shares", [0.5, 0.5])
    rates = given["rate"] / delay.cdf(given["horizon"] + 1) * np.ones(len(shares))
    rates[-1] *= 1 + given["lift"]
    cohort = trial(np.random.default_rng(seed), plan.rows, plan.days, rates, delay, shares=shares)
    looked = plan.rows if given.get("sequential") else None
    decision = ll.decide(ll.analyze(cohort, **QUICK), horizon=given["horizon"], sequential=looked)
    return {"found": decision.action == "ship"}


def plans():
    rows = []
    for name in PLANS:
        (plan,) = ll.plan(**asked(name)).itertuples()
        found = in_batches("sooner-plan", {"design": name}, partial(one_planned, name), 400)
        powers = [f"{100 * power:.1f}" for power in (plan.power, found["found"].mean())]
        rows.append([name, plan.days, f"{plan.rows:,}", *powers])
    header = ["design", "days", "rows", "planned power", "simulated power"]
    print(markdown_table(header, rows))


def timed():
    def seconds(work):
        began = time.process_time()
        work()
        return time.process_time() - began

    cohort = ll.simulate.campaign(40_000, days=60).cohort
    ll.analyze(ll.simulate.campaign(2_000).cohort)
    return [
        seconds(lambda: ll.analyze(cohort, n_jobs=1).ate(14)),
        seconds(lambda: ll.monitor(cohort, horizon=14, planned=40_000, n_jobs=1)),
        seconds(lambda: ll.plan(**asked("two arms"))),
    ]


def speed():
    once, watched, planned = cached("sooner-speed", {"rows": 40_000}, timed)
    header = ["`analyze`, s", "`monitor`, 60 looks, s", "ratio", "`plan`, s"]
    print(markdown_table(header, [[once, watched, watched / once, planned]]))


def first_day(cohort, arm, **options):
    """The day of the first stop, counted from the first start."""
    said = ll.monitor(cohort, planned=len(cohort), **options)
    stops = said[(said["arm"] == arm) & (said["decision"] == "stop for benefit")]["cutoff"]
    return (stops.iloc[0] - cohort.calendar[0]).days if len(stops) else None


def demo_days(seed):
    cohort = ll.simulate.campaign(random_state=seed).cohort
    past = ll.simulate.campaign(days=180, random_state=1_000 + seed).cohort
    return [first_day(cohort, "coupon", history=each) or np.inf for each in (past, None)]


def real(folder):
    """In Illinois the earlier half of the claimants are the history of the later half."""
    table = pd.read_csv(folder / "illinois_bonus.csv.gz", parse_dates=["claimdt", "rehiredt"])
    roles = {"treatment": "arm", "start": "claimdt", "response": "rehiredt", "cutoff": "1985-12-31"}
    roles["invalid"] = "drop"  # a few are rehired before their claim
    later = table["claimdt"] > table["claimdt"].median()
    past, now = (ll.Cohort.from_frame(table[rows], **roles) for rows in (~later, later))
    early = now.as_of(now.calendar[0] + pd.Timedelta(weeks=8))
    found = zip(
        ll.analyze(early, history=past).ate().itertuples(),
        ll.analyze(now).ate()["estimate"],
        strict=True,
    )
    rows = [
        [row.arm, f"{100 * final:+.1f}"]
        + [
            f"{100 * a:+.1f} to {100 * b:+.1f}"
            for a, b in ((row.lower, row.upper), (row.own_lower, row.own_upper))
        ]
        for row, final in found
    ]
    print(markdown_table(["arm", "final", "with history", "without"], rows))

    demo = np.median(
        [cached("sooner-days", {"seed": s}, partial(demo_days, s)) for s in range(10)], 0
    )
    rows = [["demo: the coupon wins buyers in the end", *(f"{day:g}" for day in demo)]]
    whole = ll.Cohort.from_frame(table, **roles)
    for name, cohort in (("later half", now), ("everyone", whole)):
        for horizon, said in ((77, "by day 77"), (None, "in the end")):
            histories = (past, None) if cohort is now else (None,)
            days = [
                first_day(cohort, "claimant_bonus", horizon=horizon, every=7, history=h)
                for h in histories
            ]
            days = [""] * (cohort is whole) + [day or "never" for day in days]
            rows.append([f"Illinois, {name}: the claimant's bonus helps {said}", *days])
    print(markdown_table(["decision", "with history", "without"], rows))


def main():
    tables = {"history": history, "looks": looks, "plan": plans, "speed": speed}
    run_tables(__doc__, tables, real, "illinois_bonus.csv.gz")


if __name__ == "__main__":
    main()
