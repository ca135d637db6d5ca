"""Real studies cut short, beside what Kaplan-Meier showed later.

python -m benchmarks.cut_short --data FOLDER
"""

import argparse
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import latelift as ll
from benchmarks.harness import cached, markdown_table

SHARES = (0.05, 0.1, 0.2, 0.3, 0.45, 0.6, 0.8)  # of the whole study's supported horizon
COUNTED = ["most in", "mature", "false", "short"]


def studies(folder):
    """Each study with a time, as a table of arm, time and event, and its control."""

    def read(name):
        return pd.read_csv(folder / name)

    def timed(table, arm, control, time, event):
        columns = {"arm": table[arm], "time": time, "event": event}
        found = pd.DataFrame({k: table[v] if isinstance(v, str) else v for k, v in columns.items()})
        return found.query("time >= 0"), control

    def dated(table, arm, control, start, response, end):
        start, response = (pd.to_datetime(table[name]) for name in (start, response))
        days = (response.fillna(pd.to_datetime(table.get(end, end))) - start).dt.days
        return timed(table, arm, control, days, response.notna())

    colon, rotterdam, mgus = read("colon.csv"), read("rotterdam.csv"), read("mgus2.csv")
    spells, twins = read("pennsylvania_bonus.csv.gz"), read("twins.csv.gz")
    twins = twins.melt(value_vars=["death_day_t0", "death_day_t1"])
    orders = read("cdnow_orders.csv.gz").astype({"ordered_on": "datetime64[s]"})
    days = orders.drop_duplicates([orders.columns[0], "ordered_on"]).groupby(orders.columns[0])
    buyers = pd.DataFrame({"first": days["ordered_on"].min()})
    buyers["second"] = days.nth(1).set_index(orders.columns[0])["ordered_on"]
    buyers["half"] = np.random.default_rng(0).integers(0, 2, len(buyers))
    return {
        "ACTG 320": timed(read("aids_actg320.csv"), "tx", 0, "time", "event"),
        "CDNOW, second order": dated(buyers, "half", 0, "first", "second", "1998-06-30"),
        "cgd, first infection": timed(
            read("cgd.csv").query("enum == 1"), "treat", "placebo", "tstop", "status"
        ),
        "colon, recurrence": timed(colon, "rx", "Obs", "recur_days", "recur"),
        "colon, death": timed(colon, "rx", "Obs", "death_days", "death"),
        "E1684": timed(read("e1684.csv"), "TRT", 0, "FAILTIME", "FAILCENS"),
        "Illinois": dated(
            read("illinois_bonus.csv.gz"), "arm", "control", "claimdt", "rehiredt", "1985-12-31"
        ),
        "mgus2, death": timed(mgus, "sex", "F", "futime", "death"),
        "Pennsylvania": timed(spells, "tg", 0, "inuidur1", spells["inuidur1"] < 52),
        "Rossi": timed(read("rossi.csv"), "fin", 0, "week", "arrest"),
        "Rotterdam, recurrence": timed(rotterdam, "chemo", 0, "rtime", "recur"),
        "Rotterdam, death": timed(rotterdam, "hormon", 0, "dtime", "death"),
        "smoking": timed(read("smoking_cessation.csv"), "grp", "patchOnly", "ttr", "relapse"),
        "twins": timed(
            twins, "variable", "death_day_t0", twins["value"].clip(0, 365), twins["value"] < 9999
        ),
        "UDCA": dated(read("udca.csv"), "trt", 0, "entry.dt", "worsen.dt", "last.dt"),
    }


def kaplan_meier(rows, time):
    seen = stats.CensoredData.right_censored(rows["time"], ~rows["event"].astype(bool))
    return float(stats.ecdf(seen).cdf.evaluate(time))


def judged(table, control):
    """A row per cut and arm. `later` is Kaplan-Meier's rate at the last supported horizon."""
    roles = {"treatment": "arm", "control": control, "duration": "time", "event": "event"}
    cohort, found = ll.Cohort.from_frame(table, **roles), []
    end = ll.analyze(cohort, learner="additive").supported_horizon
    for share in SHARES:
        if not (early := cohort.as_of(share * end)).summary["responses"].any():
            continue
        for row in ll.analyze(early, learner="additive").follow_up.itertuples():
            rows = table[table["arm"] == row.arm]
            later = kaplan_meier(rows, end)
            mature, most_in = (
                row.verdict == "mature",
                kaplan_meier(rows, share * end) / later >= 0.8,
            )
            found.append(
                {
                    "mature": mature,
                    "most in": most_in,
                    "false": mature and not most_in,
                    "short": max(later - row.upper, 0),
                }
            )
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of studies")
    warnings.simplefilter("ignore", ll.LateliftWarning)
    results = {
        name: pd.DataFrame(cached("cut-short", {"study": name}, partial(judged, *study)))
        for name, study in studies(parser.parse_args().data).items()
    }
    results["all"] = pd.concat(results)
    rows = [
        [name, len(found), *(found[COUNTED] > 1e-9).sum(), 100 * found["short"].max()]
        for name, found in results.items()
    ]
    header = [
        "study",
        "arms and cuts",
        "80% in",
        "mature",
        "falsely",
        "limit too low",
        "by at most",
    ]
    print(markdown_table(header, rows, digits=1))


if __name__ == "__main__":
    main()
