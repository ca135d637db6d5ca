"""Studies as they are kept: python -m benchmarks.studies [TABLE ...]"""

import argparse
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit, stdtr

import latelift as ll
from benchmarks.deaths import Costs, analysed_log
from benchmarks.harness import PAGE, in_batches, markdown_table, publish
from benchmarks.late_starts import LANDMARK, LateStarts, drug_trial
from latelift.analysis import immortal_time

STUDIES = 400


def analysed(frame, **roles):
    return ll.analyze(ll.Cohort.from_frame(frame, **roles), learner="additive", n_jobs=1)


def coin(chance, rng):
    return (rng.random(len(chance)) < chance).astype(int)


@dataclass(frozen=True)
class Sites:
    """Each site's level moves the log odds of the arm and of the outcome alike. There is no effect.

    With `skew`, sizes fall off as a power of their rank. Sites differ in x by `in_x`.
    """

    n: int
    n_sites: int
    skew: float = 0.0
    in_x: float = 0.0

    def draw(self, seed):
        rng = np.random.default_rng(seed)
        sizes = np.arange(1.0, self.n_sites + 1) ** -self.skew
        site = rng.choice(self.n_sites, self.n, p=sizes / sizes.sum())
        level = rng.normal(0, 0.8, self.n_sites)[site]
        x = rng.normal(size=self.n) + self.in_x * level
        risk = level + 0.3 * x
        columns = {"x": x, "arm": coin(expit(risk), rng), "y": coin(expit(risk - 0.5), rng)}
        return pd.DataFrame(columns).assign(site=[f"s{number}" for number in site])

    features = ("x", "site")


@dataclass(frozen=True)
class Gaps:
    """x moves the arm and the outcome, and is missing in a `share` of rows: more often where z is
    high, or in the treated arm. There is no effect."""

    n: int
    share: float
    by_z: float = 0.0
    by_arm: float = 0.0

    def draw(self, seed):
        rng = np.random.default_rng(seed)
        z = rng.normal(size=self.n)
        x = 0.4 * z + rng.normal(size=self.n)
        arm = coin(expit(0.7 * x + 0.3 * z), rng)
        y = coin(expit(0.7 * x - 0.4 * z - 0.5), rng)
        log_odds = np.log(self.share / (1 - self.share)) + self.by_z * z + self.by_arm * (arm - 0.5)
        x[coin(expit(log_odds), rng) == 1] = np.nan
        return pd.DataFrame({"x": x, "z": z, "arm": arm, "y": y})

    features = ("x", "z")


CONFOUNDED = {
    "600 sites, 6,000 rows": Sites(6_000, 600),
    "the same, of unequal size and unlike in x": Sites(6_000, 600, skew=0.8, in_x=1.0),
    "5,000 sites, 15,000 rows": Sites(15_000, 5_000),
    "40% missing, 3,000 rows": Gaps(3_000, 0.4),
    "the same, by another feature and the arm": Gaps(3_000, 0.4, by_z=0.8, by_arm=0.6),
}


def confounded_study(design, seed):
    frame = design.draw(seed)
    effect = analysed(frame, treatment="arm", outcome="y", features=design.features).ate().iloc[0]
    means = frame.groupby("arm")["y"].mean()
    return {"plain": means[1] - means[0], **effect[["estimate", "std_error", "lower", "upper"]]}


def confounding():
    rows = []
    for name, design in CONFOUNDED.items():
        count = STUDIES // 2 if isinstance(design, Sites) else STUDIES
        study = partial(confounded_study, design)
        found = in_batches("confounding", {"design": name}, study, count)
        covered = (found["lower"] <= 0) & (found["upper"] >= 0)
        errors = found[["plain", "estimate"]].mean().tolist()
        spreads = [found["estimate"].std(), found["std_error"].mean()]
        rows.append([name, *(100 * np.array([*errors, *spreads, covered.mean()]))])
    header = ["confounder", "plain difference", "bias", "spread", "standard error", "coverage"]
    publish(PAGE, "studies-confounding", markdown_table(header, rows, digits=1))


@dataclass(frozen=True)
class Doses:
    """The dose and the log odds of responding both follow one `shape` of x. The dose itself adds a
    hump of this `height`. Follow-up is uniform up to 60 days."""

    shape: Callable[[np.ndarray], np.ndarray]
    height: float = 0.0
    n: int = 2_000

    def rate(self, x, dose):
        return expit(self.shape(x) - 0.5 + self.height * np.exp(-(((dose - 100) / 40) ** 2)))

    def draw(self, seed):
        rng = np.random.default_rng(seed)
        x = rng.uniform(-2, 2, self.n)
        dose = 100 + 25 * self.shape(x) + rng.normal(0, 25, self.n)
        delay = np.where(coin(self.rate(x, dose), rng), rng.exponential(10, self.n), np.inf)
        followed = rng.uniform(0, 60, self.n)
        columns = {"x": x, "noise": rng.normal(size=self.n), "dose": dose, "came": delay < followed}
        return pd.DataFrame(columns).assign(days=np.minimum(delay, followed))

    def truth(self, doses, horizon):
        x = np.linspace(-2, 2, 4_000)
        return np.array([self.rate(x, dose).mean() for dose in doses]) * -np.expm1(-horizon / 10)


def step(x):
    return np.where(x > 0.3, 1.0, -0.7)


def wave(x):
    return np.sin(5 * x)


DOSED = {
    "a step, no effect": Doses(step),
    "a wave, no effect": Doses(wave),
    "a wave, and a hump in the dose": Doses(wave, height=1.0),
}
DOSES = [50, 75, 100, 125, 150]
DOSE_ROLES = {"dose": "dose", "duration": "days", "event": "came", "features": ["x", "noise"]}


def dose_study(design, seed):
    cohort = ll.Cohort.from_frame(design.draw(seed), **DOSE_ROLES)
    curve = ll.analyze(cohort, delay="exponential", n_jobs=1).dose_curve(DOSES, horizon=30)
    truth = design.truth(DOSES, 30)
    covered = (curve["lower"] <= truth) & (truth <= curve["upper"])
    error = curve["estimate"] - truth
    return {
        **dict(zip(map(str, DOSES), covered, strict=True)),
        "rise": error.iloc[-1] - error.iloc[0],
        "width": (curve["upper"] - curve["lower"]).mean(),
    }


def doses():
    rows = []
    for name, design in DOSED.items():
        found = in_batches("doses", {"design": name}, partial(dose_study, design), STUDIES)
        rows.append([name, *(100 * found.mean())])
    header = ["the dose follows", *(f"at {dose}" for dose in DOSES), "false rise", "mean width"]
    print(markdown_table(header, rows, digits=1))


def small_trial(seed, n_strata, effect, size=60):
    """Arms are drawn in equal halves of each stratum. Strata differ by as much as people do."""
    rng = np.random.default_rng(seed)
    site = np.arange(size) * n_strata // size
    arm = np.arange(size) % 2
    y = rng.normal(size=n_strata)[site] + effect * arm + rng.normal(size=size)
    return pd.DataFrame({"site": site, "arm": arm, "y": y}).sample(frac=1, random_state=seed)


def t_test(frame):
    """The p-value of the arm in least squares with a term for each stratum."""
    centred = frame[["arm", "y"]] - frame.groupby("site")[["arm", "y"]].transform("mean")
    squares = centred["arm"] @ centred["arm"]
    slope = centred["arm"] @ centred["y"] / squares
    dof = len(frame) - frame["site"].nunique() - 1
    variance = np.sum((centred["y"] - slope * centred["arm"]) ** 2) / dof / squares
    return 2 * stdtr(dof, -abs(slope) / np.sqrt(variance))


SMALL = {"no strata": 1, "5 strata": 5, "30 pairs": 30}
EFFECT = 0.62  # standard deviations, at which the t-test has a power of about 65%


def small_study(n_strata, seed):
    frame = small_trial(seed, n_strata, EFFECT)
    strata = ["site"] if n_strata > 1 else []
    found = analysed(frame, treatment="arm", outcome="y", strata=strata).ate().iloc[0]
    covered = found["lower"] <= EFFECT <= found["upper"]
    return {"own": found["p_value"] < 0.05, "t": t_test(frame) < 0.05, "covered": covered}


def small():
    rows = []
    for name, n_strata in SMALL.items():
        found = in_batches("small", {"design": name}, partial(small_study, n_strata), STUDIES)
        rows.append([name, *(100 * found.mean())])
    header = ["30 an arm", "power", "the t-test's", "coverage"]
    print(markdown_table(header, rows, digits=1))


@dataclass(frozen=True)
class Clusters:
    """20 clusters whose log sizes have this `spread`. A fifth of the variance is theirs."""

    n_treated: int
    spread: float
    binary: bool = False
    within: bool = False  # whether each cluster has both arms

    def draw(self, seed):
        rng = np.random.default_rng(seed)
        cluster = np.repeat(np.arange(20), np.ceil(rng.lognormal(3.3, self.spread, 20)).astype(int))
        y = rng.normal(0, 0.5, 20)[cluster] + rng.normal(size=len(cluster))
        arm = 1 * (cluster < self.n_treated)
        if self.within:
            arm = rng.integers(0, 2, len(cluster))
            y += arm * rng.normal(0, 0.3, 20)[cluster]
        return pd.DataFrame({"site": cluster, "arm": arm, "y": 1 * (y > 0.5) if self.binary else y})


CLUSTERED = {
    "4 treated, of unequal size": Clusters(4, 1.0),
    "the same, with an outcome of 0 or 1": Clusters(4, 1.0, binary=True),
    "10 treated, of one size": Clusters(10, 0.0),
    "both arms in each, of unequal size and effect": Clusters(0, 1.0, within=True),
}


def cluster_study(design, seed):
    found = analysed(design.draw(seed), treatment="arm", outcome="y", cluster="site").ate().iloc[0]
    return dict(found[["estimate", "lower", "upper"]])


def clusters():
    rows = []
    for name, design in CLUSTERED.items():
        found = in_batches("clusters", {"design": name}, partial(cluster_study, design), STUDIES)
        covered = (found["lower"] <= 0) & (found["upper"] >= 0)
        width = (found["upper"] - found["lower"]).median() / (2 * 1.96 * found["estimate"].std())
        rows.append([name, 100 * covered.mean(), f"{width:.2f}"])
    header = ["20 clusters", "coverage", "median width"]
    print(markdown_table(header, rows, digits=1))


def scored(found, truth, prefix=""):
    """An estimate's error, and whether its interval holds the truth."""
    lower, upper = found[f"{prefix}lower"], found[f"{prefix}upper"]
    error = found[f"{prefix}estimate"] - truth
    return {f"{prefix}error": error, f"{prefix}covered": lower <= truth <= upper}


LATE = {"no effect": LateStarts(), "a hazard ratio of 0.6": LateStarts(effect=np.log(0.6))}
LIVES = {"duration": "days", "event": "died"}


def landmark_study(design, seed):
    frame = design.draw(seed)
    late = {"treated_at": "wait", "landmark": LANDMARK}
    found = analysed(frame, **late, **LIVES, features=["x"]).ate(90).iloc[0]
    return {"std_error": found["std_error"], **scored(found, design.truth(90))}


def landmark():
    rows = []
    for name, design in LATE.items():
        found = in_batches("landmark", {"design": name}, partial(landmark_study, design), STUDIES)
        spreads = [found["error"].std(), found["std_error"].mean()]
        figures = [design.truth(90), found["error"].mean(), *spreads, found["covered"].mean()]
        rows.append([name, *(100 * np.array(figures))])
    header = ["the treatment has", "true effect", "bias", "spread", "standard error", "coverage"]
    print(markdown_table(header, rows, digits=1))


def ever_treated(mean_wait, seed, n):
    return LateStarts(mean_wait=mean_wait, n=n).draw(seed).rename(columns={"ever": "arm"})


STOPPED = {
    **{
        f"ever treated, after {days} days on average": partial(ever_treated, days)
        for days in (5, 30)
    },
    **{
        f"drawn at the start, with a hazard ratio of {ratio}": partial(drug_trial, ratio)
        for ratio in (1.0, 0.6, 0.3)
    },
}


def stop_study(draw, n, seed):
    cohort = ll.Cohort.from_frame(draw(seed, n), treatment="arm", **LIVES)
    return {"stopped": any(immortal_time.checks(cohort, "response"))}


def stops():
    sizes = (100, 400, 3_000)
    rows = []
    for name, draw in STOPPED.items():
        keys = [{"design": name, "n": n} for n in sizes]
        found = [in_batches("stops", k, partial(stop_study, draw, k["n"]), STUDIES) for k in keys]
        rows.append([name, *(100 * each["stopped"].mean() for each in found)])
    header = ["the arm is", *(f"{n:,} people" for n in sizes)]
    publish(PAGE, "studies-stops", markdown_table(header, rows, digits=1))


MORTAL = {
    "doubles deaths": Costs(),
    "quadruples deaths, and adds 70% to visits": Costs(deaths=4.0, visits=1.7),
}


def death_study(design, seed):
    analysis = analysed_log(*design.draw(seed), features=["x"], observational=True)
    seen, projected = (row for _, row in analysis.ate([150, 540], measure="amount").iterrows())
    cost, deaths = design.truth(150)
    ahead = scored(projected, design.truth(540)[0])
    return {
        **scored(seen, cost),
        **scored(seen, deaths, "competing_"),
        "std_error": seen["std_error"],
        "projected": ahead["covered"],
    }


def deaths():
    rows = []
    for name, design in MORTAL.items():
        found = in_batches("deaths", {"design": name}, partial(death_study, design), STUDIES)
        errors = [found["error"].mean(), found["error"].std(), found["std_error"].mean()]
        coverages = 100 * found[["covered", "competing_covered", "projected"]].mean()
        rows.append([name, *(f"{x:.2f}" for x in (design.truth(150)[0], *errors)), *coverages])
    header = ["the drug", "true effect", "bias", "spread", "standard error", "coverage"]
    table = markdown_table([*header, "of deaths", "by day 540"], rows, digits=1)
    print(table)


TABLES = {
    table.__name__: table
    for table in (confounding, small, clusters, doses, landmark, stops, deaths)
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help=", ".join(TABLES))
    warnings.simplefilter("ignore", ll.LateliftWarning)
    for name in parser.parse_args().tables or TABLES:
        TABLES[name]()


if __name__ == "__main__":
    main()
