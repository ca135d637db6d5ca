"""Peak memory and time against the number of rows, with 100 features."""

import time
import tracemalloc
from functools import partial

import latelift as ll
from benchmarks.harness import cached, markdown_table

SIZES = 25_000, 100_000
METHODS = ("dr",)


def run(n, method):
    study = ll.simulate.lin_var(n, n_features=100)
    cohort = study.cohort
    tracemalloc.start()
    started = time.process_time()
    table = ll.find_modifiers(cohort, method=method, n_jobs=1)
    seconds, peak = time.process_time() - started, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    selected = table.loc[table["selected"], "feature"].tolist()
    return {"megabytes": peak / 1e6, "seconds": seconds, "selected": selected}


def main():
    rows = []
    for n in SIZES:
        keys = [{"n": n, "method": method} for method in METHODS]
        runs = [cached("modifiers-memory", key, partial(run, **key)) for key in keys]
        rows.append([f"{n:,}", *(f"{r['megabytes']:.0f} MB, {r['seconds']:.0f} s" for r in runs)])
    print(markdown_table(["rows", *METHODS], rows))


if __name__ == "__main__":
    main()
