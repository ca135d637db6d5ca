"""The paper's four synthetic designs: power, false discoveries and time, for every method."""

import argparse
import time
from functools import partial

import numpy as np

import latelift as ll
from benchmarks.harness import PAGE, cached, markdown_table, publish

SIZES = 500, 1000, 2000
METHODS = "dr", "mmd", "naive", "si-em"
# The true and the false positive rates at each size, read from the paper's figure.
PUBLISHED = {
    "lin_mean": ((0.57, 0.79, 0.97), (0.03, 0.07, 0.10)),
    "nonlin_mean": ((0.83, 0.94, 0.98), (0.03, 0.04, 0.02)),
    "lin_var": ((0.53, 0.73, 0.91), (0.07, 0.07, 0.08)),
    "nonlin_var": ((0.29, 0.56, 0.91), (0.03, 0.04, 0.07)),
}


def run(design, n, seed, method):
    study = getattr(ll.simulate, design)(n, random_state=seed)
    cohort = study.cohort
    started = time.process_time()
    table = ll.find_modifiers(cohort, method=method, random_state=seed, n_jobs=1)
    seconds = time.process_time() - started
    table = table.set_index("feature").loc[study.features]
    return {
        "p_value": table["p_value"].to_numpy(),
        "selected": table["selected"].to_numpy(),
        "true": table.index.isin(study.modifiers),
        "seconds": seconds,
    }


def rates(runs, allowed):
    """Rates at the method's own threshold, and power at the one with `allowed` false positives."""
    p, selected, true = (np.array([r[k] for r in runs]) for k in ("p_value", "selected", "true"))
    false_shares = (selected & ~true).sum(axis=1) / np.maximum(selected.sum(axis=1), 1)
    return {
        "true": selected[true].mean(),
        "false": selected[~true].mean(),
        "fdr": false_shares.mean(),
        "matched": np.mean(p[true] < np.quantile(p[~true], allowed, method="lower")),
        "seconds": np.mean([r["seconds"] for r in runs]),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=50)
    n_runs = parser.parse_args().runs
    for method in METHODS:
        run("lin_mean", 300, 0, method)  # imports stay out of the times

    cells = {}
    for design, (powers, allowances) in PUBLISHED.items():
        for n, power, allowed in zip(SIZES, powers, allowances, strict=True):
            runs = {method: [] for method in METHODS}
            for seed in range(n_runs):
                for method in METHODS:
                    key = {"design": design, "n": n, "seed": seed, "method": method}
                    runs[method].append(cached("modifiers-power", key, partial(run, **key)))
            cell = {method: rates(runs[method], allowed) for method in METHODS}
            cells[design, n] = cell | {"paper": {"true": power, "false": allowed}}

    def table(columns):
        rows = [[*key, *(cell[a][b] for a, b in columns.values())] for key, cell in cells.items()]
        return markdown_table(["design", "rows", *columns], rows, digits=2)

    publish(PAGE, "modifiers-power", table({m: (m, "true") for m in ("paper", *METHODS)}))
    matched = {m: (m, "matched") for m in METHODS[:3]}
    print(table({"paper's false positive rate": ("paper", "false")} | matched))
    rows = [
        [*key, *(f"{cell[m]['fdr']:.3f} ({cell[m]['false']:.3f})" for m in METHODS)]
        for key, cell in cells.items()
    ]
    means = (np.mean([cell[m]["fdr"] for cell in cells.values()]) for m in METHODS)
    print(markdown_table(["design", "rows", *METHODS], [*rows, ["mean", "", *means]]))

    rows = []
    for n in SIZES:
        taken = {m: np.mean([cells[d, n][m]["seconds"] for d in PUBLISHED]) for m in METHODS}
        rows.append([n, *(f"{taken[m]:.2f} ({taken[m] / taken['si-em']:.1f})" for m in METHODS)])
    print(markdown_table(["rows", *METHODS], rows))


if __name__ == "__main__":
    main()
