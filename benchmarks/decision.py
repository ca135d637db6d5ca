"""Deciding: python -m benchmarks.decision [--data FOLDER] [errors] [power] [promise] [plans]"""

from functools import cache, partial

import numpy as np
import pandas as pd
from scipy.stats import dunnett

import latelift as ll
from benchmarks.harness import PAGE, cached, in_batches, markdown_table, publish, run_tables
from benchmarks.metrics import FOUR_MORE, METRICS, Shop, true_effects
from benchmarks.totals import HORIZON, dated
from latelift.decision.candidates import Candidate, Estimate, judge
from latelift.decision.prior import fit_prior

RATE = 0.2
DAYS = 14
TESTS = 400
SHOP_METRICS = METRICS | FOUR_MORE
QUICK = {"learner": "additive", "n_jobs": 1}


def people(effects, each, seed, harm=0.0):
    """`each` people in the control and in an arm for each of the `effects` on the rate of `won`.

    They enter over two weeks. Every treated arm raises `lost`, a rate of 0.1, by `harm`.
    """
    rng = np.random.default_rng(seed)
    n = each * (len(effects) + 1)
    arm = rng.permutation(n) % (len(effects) + 1)
    frame = pd.DataFrame(rng.uniform(-1, 1, (n, 3)), columns=["x1", "x2", "x3"])
    frame["arm"] = arm
    frame["sent"] = dated(rng.integers(0, DAYS, n))
    frame["won"] = rng.random(n) < RATE + 0.1 * frame["x1"] + np.append(0, effects)[arm]
    frame["lost"] = rng.random(n) < 0.1 + harm * (arm > 0)
    return frame


def analysed(frame, **roles):
    cohort = ll.Cohort.from_frame(frame, treatment="arm", control=0, outcome="won", **roles)
    return ll.analyze(cohort, **QUICK)


def ships_nothing(n_arms, seed):
    frame = people(np.zeros(n_arms - 1), 1_000, seed)
    return {"ship": ll.decide(analysed(frame)).action == "ship"}


def ships_with_a_rule(n_arms, seed):
    frame = people(np.zeros(n_arms - 1), 400, seed)
    return {"ship": ll.decide(analysed(frame, features=["x*"])).action == "ship"}


def ships_at_any_look(n_arms, seed):
    frame = people(np.zeros(n_arms - 1), 400, seed)
    roles = {"treatment": "arm", "control": 0, "features": ["x*"], "start": "sent"}
    cohort = ll.Cohort.from_frame(
        frame, cutoff=dated(DAYS), metrics={"won": ll.Mean("won")}, **roles
    )
    looks = ll.monitor(cohort, planned=len(frame), n_jobs=1)
    return {"ship": (looks["action"] == "ship").any()}


def ships_harm(n_arms, seed):
    frame = people(np.full(n_arms - 1, 0.15), 1_000, seed, harm=0.02)
    analysis = analysed(frame, metrics={"lost": ll.Mean("lost", desirable=False)})
    decision = ll.decide(analysis, measure="outcome", guardrails={"lost": 0.02})
    return {"ship": decision.action == "ship"}


ARMS = (2, 5, 10, 20)
ERRORS = {
    "no effect": (ships_nothing, ARMS),
    "a gain, and harm at the margin": (ships_harm, (2, 10)),
    "no effect, and a learned rule": (ships_with_a_rule, (2, 10)),
    "the same, with daily looks": (ships_at_any_look, (2, 10)),
}


def errors():
    rows = []
    for name, (study, arms) in ERRORS.items():
        found = {
            k: in_batches("decision-errors", {"design": name, "arms": k}, partial(study, k), TESTS)
            for k in arms
        }
        rows.append([name, *(100 * found[k]["ship"].mean() if k in arms else None for k in ARMS)])
    header = ["design", *(f"{k} arms" for k in ARMS)]
    publish(PAGE, "decision-errors", markdown_table(header, rows, digits=1))


def one_good_arm(outcome, seed):
    frame = people([0.06, *np.zeros(9)], 1_000, seed)
    if outcome == "normal":
        frame["won"] = np.random.default_rng(seed).normal(0.14 * (frame["arm"] == 1))
    control, *treated = [arm.to_numpy(float) for _, arm in frame.groupby("arm")["won"]]
    test = dunnett(*treated, control=control, alternative="greater", random_state=0)
    decision = ll.decide(analysed(frame))
    return {
        "decide": decision.action == "ship" and decision.arm == 1,
        "dunnett": test.pvalue[0] < 0.025 and test.statistic.argmax() == 0,
    }


def power():
    rows = []
    for outcome in ("normal", "0/1"):
        study = partial(one_good_arm, outcome)
        found = in_batches("decision-power", {"outcome": outcome}, study, TESTS)
        rows.append([outcome, *(100 * found.mean())])
    header = ["outcome", "`decide`", "Dunnett's test"]
    print(markdown_table(header, rows, digits=1))


CLOSE = {
    "none differs": np.zeros(10),
    "all gain alike": np.full(10, 0.04),
    "gains from 0 to 3 points": np.linspace(0, 0.03, 10),
}


def one_promise(effects, seed):
    decision = ll.decide(analysed(people(effects, 1_000, seed)))
    truth = effects[decision.arm - 1]
    expected = decision.expected
    return {
        "raw": (decision.gain.estimate - truth) / decision.gain.std_error,
        "expected": (expected.estimate - truth) / decision.gain.std_error,
        "held": expected.lower <= truth <= expected.upper,
    }


def promise():
    rows = []
    for name, effects in CLOSE.items():
        study = partial(one_promise, effects)
        found = in_batches("decision-promise", {"design": name}, study, TESTS)
        biases = found[["raw", "expected"]].median()
        rows.append([name, *biases, f"{100 * found['held'].mean():.1f}"])
    header = ["ten arms", "bias of `ate`", "bias of `expected`", "its coverage"]
    print(markdown_table(header, rows, digits=2))


PLANS = {
    "revenue": {"measure": "revenue"},
    "the basket": {"measure": "basket"},
    "revenue, in stores of 50": {"measure": "revenue"},
    "revenue, with two guardrails": {
        "measure": "revenue",
        "guardrails": {"tickets": 0.07, "unsubscribed": 0.035},
    },
}


@cache
def planned(name):
    """The plan from a past test of the same shop, and a shop of the size that it asks for."""
    store = 50 if "stores" in name else None
    past = Shop(n=40_000, entry=5, n_clusters=40_000 // store if store else 0)
    history = past.cohort(*past.draw(10**6), SHOP_METRICS)
    measure = PLANS[name]["measure"]
    control = ll.analyze(history, **QUICK).rates(HORIZON, measure=measure)["estimate"][0]
    lift = true_effects(Shop())[measure] / control
    plan = ll.plan(history=history, horizon=HORIZON, lift=lift, per_day=80, **PLANS[name]).iloc[0]
    rows = int(plan["rows"])
    days = int(plan["days"])
    return plan, Shop(n=rows, entry=days, days=days, n_clusters=rows // store if store else 0)


def one_planned(name, seed):
    _, shop = planned(name)
    wanted = ["revenue", *PLANS[name].get("guardrails", ())]
    wanted += ["orders", "basket"] if "basket" in name else []
    cohort = shop.cohort(*shop.draw(seed), {each: SHOP_METRICS[each] for each in wanted})
    analysis = ll.analyze(cohort, delay="weibull", **QUICK)
    return {"ship": ll.decide(analysis, horizon=HORIZON, **PLANS[name]).action == "ship"}


def plans():
    rows = []
    for name in PLANS:
        plan, shop = planned(name)
        found = in_batches("decision-plan", {"design": name}, partial(one_planned, name), 200)
        rows.append(
            [name, shop.days, f"{shop.n:,}", 100 * plan["power"], 100 * found["ship"].mean()]
        )
    header = ["goal", "days", "rows", "planned power", "simulated power"]
    publish(PAGE, "decision-plan", markdown_table(header, rows, digits=1))


@cache
def upworthy_halves(folder):
    """Each arm's impressions and clicks, split at random into a first half and a later one."""
    arms = pd.read_csv(folder / "upworthy_tests.csv.gz")
    half = arms["impressions"] // 2
    misses = arms["impressions"] - arms["clicks"]
    clicks = np.random.default_rng(0).hypergeometric(arms["clicks"], misses, half)
    later = (arms["clicks"] - clicks) / (arms["impressions"] - half)
    halves = arms.assign(impressions=half, clicks=clicks, later=later)
    return halves[halves.groupby("test")["clicks"].transform("sum") > 0]


def lifts_of(arms):
    control = arms[arms["arm"] == 0].set_index("test").loc[arms["test"]].set_axis(arms.index)
    ratio = (arms["clicks"] / arms["impressions"]) / (control["clicks"] / control["impressions"])
    variance = sum(1 / each["clicks"] - 1 / each["impressions"] for each in (arms, control))
    lifts = pd.DataFrame({"estimate": ratio - 1, "std_error": ratio * np.sqrt(variance)})
    return lifts[arms["arm"] > 0]


def one_headline_test(folder, number):
    """Its library is 1,000 lifts of other tests."""
    arms = upworthy_halves(folder)
    is_own = arms["test"] == arms["test"].unique()[number]
    own = arms[is_own].set_index("arm")
    counts = pd.concat([own["clicks"], own["impressions"] - own["clicks"]], keys=[1, 0])
    frame = counts.rename_axis(["won", "arm"]).reset_index(name="people")
    analysis = analysed(frame[frame["people"] > 0], count="people")
    library = lifts_of(arms[~is_own]).sample(1_000, random_state=number)
    alone = ll.decide(analysis)
    informed = ll.decide(analysis, library=library)
    later = own["later"] - own["later"][0]
    return {
        "ship": alone.action == "ship",
        "raw": alone.gain.estimate,
        "hybrid": alone.expected.estimate,
        "later": later[alone.arm],
        "library": informed.expected.estimate,
        "later with library": later[informed.arm],
    }


def upworthy(folder):
    found = in_batches("decision-upworthy", {}, partial(one_headline_test, folder), 1_850)
    rows = []
    for name, chosen in (("that lead", found["raw"] > 0), ("that ship", found["ship"] > 0)):
        total = found[chosen].sum()
        ratios = [total["raw"] / total["later"], total["hybrid"] / total["later"]]
        rows.append([name, chosen.sum(), *ratios, total["library"] / total["later with library"]])
    header = ["best arms", "tests", "`ate`", "`expected`", "with a library"]
    publish(PAGE, "decision-upworthy", markdown_table(header, rows, digits=2))


def asos_lifts(snapshots):
    """Log ratios and their standard errors, a row for each treated arm and metric."""
    sides = [snapshots.filter(regex=f"_{side}$").to_numpy().T for side in "ct"]
    variance = sum(variance / (count * mean**2) for count, mean, variance in sides)
    lift = np.log(snapshots["mean_t"] / snapshots["mean_c"])
    return pd.DataFrame({"lift": lift, "error": np.sqrt(variance)})


def asos_looks(folder):
    """ASOS gives means and variances, not rows. So each arm goes to the rule as one candidate."""
    keys = ["experiment_id", "variant_id", "metric_id"]
    table = pd.read_csv(folder / "asos_experiments.csv.gz").dropna().sort_values("time_since_start")
    table = table[table.groupby(keys)["time_since_start"].transform("max") >= 28]
    early = table[table["time_since_start"] <= 14].groupby(keys).last()
    final = table.groupby(keys).last().loc[early.index]
    both = asos_lifts(early).join(asos_lifts(final), rsuffix="_end").replace(np.inf, np.nan)
    both = both[both["error"] > 0].dropna().reset_index()

    def action(lift, error, hoped):
        gain = Estimate(lift, error, lift - 1.96 * error, lift + 1.96 * error)
        return judge([Candidate("treated", gain, hoped)], minimum=0.0)[0]

    rows = []
    for row in both.itertuples():
        like = both["metric_id"] == row.metric_id
        others = both[like & (both["experiment_id"] != row.experiment_id)]
        prior = fit_prior(others["lift_end"].to_numpy(), others["error_end"].to_numpy())
        learned = prior.given(row.lift, row.error).mean
        at_end = action(row.lift_end, row.error_end, row.lift_end)
        for library, hoped in (("none", row.lift), ("the other tests", learned)):
            said = {"library": library, "early": action(row.lift, row.error, hoped), "end": at_end}
            rows.append(said | {"promised": hoped, "final": row.lift_end})
    return rows


def asos(folder):
    found = pd.DataFrame(cached("decision-asos", {}, partial(asos_looks, folder)))
    rows = []
    for library, own in found.groupby("library"):
        shipped = own[own["early"] == "ship"]
        gains = own[own["end"] == "ship"]
        rows.append(
            [
                library,
                f"{(own['early'] == own['end']).sum()} of {len(own)}",
                f"{(gains['early'] == 'ship').sum()} of {len(gains)}",
                f"{(shipped['final'] > 0).sum()} of {len(shipped)}",
                shipped["promised"].sum() / shipped["final"].sum(),
            ]
        )
    header = ["library", "same action", "gains found", "shipped, and ahead at the end"]
    header.append("promised over final")
    print(markdown_table(header, rows, digits=2))


def real_tests(folder):
    asos(folder)
    upworthy(folder)


def main():
    tables = {"errors": errors, "power": power, "promise": promise, "plans": plans}
    run_tables(__doc__, tables, real_tests, "upworthy_tests.csv.gz and asos_experiments.csv.gz")


if __name__ == "__main__":
    main()
