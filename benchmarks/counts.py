"""What one table of counts costs, for ever more people: python -m benchmarks.counts"""

import resource
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from multiprocessing import get_context

import numpy as np
import pandas as pd
from scipy.special import expit

import latelift as ll
from benchmarks.harness import cached, markdown_table

HORIZON = 7
N_STARTS = 8  # every other day
CUTOFF = pd.Timestamp("2026-01-25")
ROLES = {
    "treatment": "arm",
    "features": ["visits", "member"],
    "start": "sent_at",
    "response": "bought_at",
    "cutoff": CUTOFF,
}


def chance_by(day, arm, visits, member):
    """Of a response on or before a day. The offer helps members most, and hastens everyone."""
    rate = expit(-1.6 + 0.25 * visits + (arm == "offer") * (0.1 + 0.5 * member))
    mean_delay = 3.0 - 0.6 * (arm == "offer")
    return rate * -np.expm1(-(day + 1) / mean_delay)


def true_effect(horizon=HORIZON):
    visits, member = np.meshgrid(range(3), [0, 1])
    treated = chance_by(horizon, "offer", visits, member)
    return float(np.mean(treated - chance_by(horizon, "control", visits, member)))


def table_of(n_people, seed=0):
    """A row for each arm, kind of person, start and day of response, with its `people`."""
    rows = []
    for arm, visits, member, k in product(["control", "offer"], range(3), [0, 1], range(N_STARTS)):
        start = pd.Timestamp("2026-01-01") + pd.Timedelta(days=2 * k)
        dates = pd.date_range(start, CUTOFF)
        responded = chance_by(np.arange(len(dates)), arm, visits, member)
        shares = np.diff(responded, prepend=0.0, append=1.0)
        for date, share in zip([*dates, pd.NaT], shares, strict=True):
            rows.append((arm, visits, member, start, date, share))
    table = pd.DataFrame(rows, columns=["arm", "visits", "member", "sent_at", "bought_at", "share"])
    shares = table.pop("share")
    table["people"] = np.random.default_rng(seed).multinomial(n_people, shares / shares.sum())
    return table


def measured(n_people):
    """Seconds and peak megabytes of this process, and the error in standard errors."""
    warnings.simplefilter("ignore", ll.LateliftWarning)
    table = table_of(n_people)
    started = time.process_time()
    cohort = ll.Cohort.from_frame(table, **ROLES, count="people")
    effect = ll.analyze(cohort, n_jobs=1).ate(HORIZON).iloc[0]
    return {
        "rows": len(table),
        "seconds": time.process_time() - started,
        "megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
        "error": (effect["estimate"] - true_effect()) / effect["std_error"],
    }


def in_a_fresh_process(n_people):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(measured, n_people).result()


def main():
    rows = []
    for n_people in (10**3, 10**5, 10**7, 10**9):
        run = cached("counts", {"people": n_people}, partial(in_a_fresh_process, n_people))
        sizes = [f"{run['rows']:,}", f"{n_people:,}"]
        rows.append([*sizes, run["seconds"], round(run["megabytes"]), run["error"]])
    header = ["rows", "people", "seconds", "peak MB", "error, in standard errors"]
    print(markdown_table(header, rows, digits=1))


if __name__ == "__main__":
    main()
