"""Method "dr" among features that confound, predict or merely go along with a modifier."""

import argparse
from functools import partial

import numpy as np

import latelift as ll
from benchmarks.harness import cached, markdown_table
from benchmarks.modifiers.designs import DESIGNS


def run(design, n, seed):
    case = DESIGNS[design](np.random.default_rng(seed), n)
    table = ll.find_modifiers(case.cohort, random_state=seed, n_jobs=1, **case.options)
    found = table[table["selected"]]
    truth = found["feature"].map(case.modifiers)
    return {
        "false": truth.isna().sum() / max(len(found), 1),
        "found": (truth == found["kind"]).sum() / len(case.modifiers) if case.modifiers else None,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=50, help="at 2,000 rows")
    parser.add_argument("--large-runs", type=int, default=2, help="at 20,000 rows")
    options = parser.parse_args()
    rows = []
    for design, draw in DESIGNS.items():
        rows.append([draw.__doc__])
        for n, n_runs in ((2000, options.runs), (20_000, options.large_runs)):
            keys = [{"design": design, "n": n, "seed": seed} for seed in range(n_runs)]
            runs = [cached("modifiers-false", key, partial(run, **key)) for key in keys]
            found = None if runs[0]["found"] is None else np.mean([r["found"] for r in runs])
            rows[-1] += [np.mean([r["false"] for r in runs]), found]
    header = ["design", "false, 2,000 rows", "found", "false, 20,000 rows", "found"]
    print(markdown_table(header, rows, digits=2))


if __name__ == "__main__":
    main()
