"""Past follow-up: python -m benchmarks.long_run [--data FOLDER] [designs] [one_more]"""

from functools import cache, partial

import numpy as np
import pandas as pd

import latelift as ll
from benchmarks.coverage import DESIGNS, followed, holds, percent, possible, truth_of
from benchmarks.cut_short import studies
from benchmarks.harness import PAGE, cached, in_batches, markdown_table, publish, run_tables

QUICK = {"learner": "additive", "n_jobs": 1}
MULTIPLES = (2, 4)  # of the longest follow-up
CUTS = (2, 4, 8)  # a real study's supported horizon, over the follow-up left to it


@cache
def true_effects(name):
    """The horizons past follow-up, and the effect by each."""
    design = DESIGNS[name]
    longest = followed(design, design.draw(0)).max()
    horizons = [multiple * longest for multiple in MULTIPLES]
    people = design.population(100_000)
    return horizons, [design.truth.effect(people, horizon=time).mean() for time in horizons]


def one_study(name, seed):
    design = DESIGNS[name]
    truth = truth_of(name)
    study = design.draw(seed)
    if not study.frame["event"].any():
        return {}
    analysis = ll.analyze(study.cohort, **QUICK)
    horizons, effects = true_effects(name)
    table = analysis.ate([*horizons, None])
    rates = analysis.rates()
    assert possible(table, -1) and possible(rates, 0)
    has_sale = getattr(design, "sale", 0)  # whose responses the true rate leaves out
    found = {"rate": np.nan if has_sale else holds(rates, truth["rate"])}
    for k, effect in enumerate([*effects, truth["eventual"]]):
        found[f"held {k}"] = holds(table[k : k + 1], effect)
        found[f"width {k}"] = table["upper"][k] - table["lower"][k]

    own_arm = study.frame["arm"].to_numpy()
    delay = study.delays.to_numpy()[np.arange(design.n), own_arm]
    silent = ~study.frame["event"].to_numpy()
    soon = delay <= followed(design, study) + design.horizon + design.resolution
    for wait, comes in {design.horizon: soon, None: np.isfinite(delay)}.items():
        to_come = np.bincount(own_arm, silent & comes)
        found["forecast" if wait else "all to come"] = holds(analysis.forecast([wait]), to_come)
    found["ratio"] = found["width 2"] / known_width(analysis, np.isfinite(delay))

    arms = analysis.model.follow_up_
    people = truth["people"][:2_000]
    seen = [
        design.truth.response_rate(people, arm=arm, horizon=horizon).mean()
        / design.truth.response_rate(people, arm=arm).mean()
        for arm, horizon in enumerate(arms["supported_horizon"])
    ]
    mature = (arms["verdict"] == "mature").to_numpy()
    falsely = mature & (np.array(seen) < 0.8)
    return found | {"in": np.mean(seen), "mature": mature.mean(), "falsely": falsely.mean()}


def known_width(analysis: ll.Analysis, eventually: np.ndarray) -> float:
    """The width of the doubly robust interval, had every eventual outcome been known."""
    table = analysis.source.at(None)
    (scores,) = table.pieces.gather(table.compute)
    rows, own = scores.rows, (np.arange(len(eventually)), scores.rows.arm)
    correction = (2 * rows.arm - 1) * (eventually - scores.predicted[own]) / scores.propensity[own]
    values = np.diff(scores.predicted)[:, 0] + correction
    residuals = rows.weight * (values - np.average(values, weights=rows.weight))
    return 2 * 1.96 * np.linalg.norm(pd.Series(residuals).groupby(rows.cluster).sum()) / len(rows)


def designs(count=200):
    effects, ends = [], []
    for name in DESIGNS:
        found = in_batches("long-run", {"design": name}, partial(one_study, name), count)
        held = [percent(found[f"held {k}"]) for k in range(3)]
        widths = [f"{100 * found[f'width {k}'].median():.1f}" for k in range(3)]
        effects.append([name, *held, *widths, f"{found['ratio'].median():.2f}"])
        columns = ("mature", "falsely", "rate", "forecast", "all to come")
        ends.append([name, f"{found['in'].mean():.0%}", *(percent(found[c]) for c in columns)])
    header = ["design", "twice", "four times", "eventual", "width, twice", "four times", "eventual"]
    publish(PAGE, "long run", markdown_table([*header, "ratio"], effects))
    header = ["design", "responses in", "mature", "falsely", "eventual rate", "forecast", "in all"]
    print(markdown_table(header, ends))


def widths_with_one_more(name, seed):
    """The eventual effect's width, over that before one silent row responds at a random time."""
    design = DESIGNS[name]
    study = design.draw(seed)
    delay = study.delays.to_numpy()[np.arange(design.n), study.frame["arm"]]
    watched = followed(design, study)
    frame = pd.DataFrame({"arm": study.frame["arm"], "event": delay <= watched})
    frame["time"] = np.minimum(delay, watched)
    if design.resolution:
        frame["time"] = np.floor(frame["time"] / design.resolution) * design.resolution
    if frame.groupby("arm")["event"].sum().min() < 50:
        return {}

    def width(table):
        cohort = ll.Cohort.from_frame(table, treatment="arm", duration="time", event="event")
        (row,) = ll.analyze(cohort, delay="weibull", **QUICK).ate().itertuples()
        return row.upper - row.lower

    rng = np.random.default_rng(seed)
    time = rng.choice(frame["time"][~frame["event"]]) * rng.random()
    time = np.floor(time / design.resolution) * design.resolution if design.resolution else time
    row = rng.choice(frame.index[~frame["event"] & (frame["time"] >= time)])
    changed = frame.copy()
    changed.loc[row, ["time", "event"]] = time, True
    return {"ratio": width(changed) / width(frame)}


def one_more():
    found = [
        in_batches("one-more", {"design": name}, partial(widths_with_one_more, name), 50)
        for name in DESIGNS
    ]
    change = (pd.concat(found)["ratio"].dropna() - 1).abs()
    row = [len(change), *(f"{each:.1%}" for each in (*change.quantile([0.5, 0.99]), change.max()))]
    header = ["studies", "median change", "99th percentile", "largest", "over a half"]
    print(markdown_table(header, [[*row, (change > 0.5).sum()]]))


def projected(table, control):
    """A row per cut and treated arm, beside the whole study's effect by its supported horizon."""
    roles = {"treatment": "arm", "control": control, "duration": "time", "event": "event"}
    cohort = ll.Cohort.from_frame(table, **roles)
    whole = ll.analyze(cohort, **QUICK)
    end = whole.supported_horizon
    later = whole.ate(end)
    found = []
    for cut in CUTS:
        early = cohort.as_of(end / cut)
        if not early.summary["responses"].any():
            continue
        said = ll.analyze(early, **QUICK).ate(end)
        held = later["estimate"].between(said["lower"], said["upper"])
        widths = said.eval("upper - lower") / later.eval("upper - lower")
        found += [{"cut": cut, "held": h, "width": w} for h, w in zip(held, widths, strict=True)]
    return found


def real_studies(folder):
    each = {
        name: pd.DataFrame(cached("projected", {"study": name}, partial(projected, *study)))
        for name, study in studies(folder).items()
    }
    found = pd.concat(each, names=["study"]).reset_index()
    rows = []
    for cut, own in found.groupby("cut"):
        missed = "; ".join(own["study"][~own["held"]].unique())
        width = own.groupby("study")["width"].median().median()
        rows.append([f"1/{cut}", len(own), own["held"].sum(), width, missed])
    header = ["follow-up", "effects", "held", "median width", "not held in"]
    publish(PAGE, "projected", markdown_table(header, rows, digits=2))


if __name__ == "__main__":
    tables = {"designs": designs, "one_more": one_more}
    run_tables(__doc__, tables, real_studies, "the studies")
