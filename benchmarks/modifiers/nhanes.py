"""What each method finds to modify the effect of a BMI of 25 or more on C-reactive protein."""

import argparse
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import latelift as ll
from benchmarks.harness import cached, markdown_table

VARIANTS = {
    "dr": {},
    "dr, marginal": {"conditional": False},
    "mmd": {"method": "mmd"},
    "mmd, VAE": {"method": "mmd", "sampler": "vae"},
    "naive": {"method": "naive"},
    "si-em": {"method": "si-em"},
}
PUBLISHED = "age", "gender", "cigarettes"


def run(cohort, variant, seed):
    started = time.process_time()
    table = ll.find_modifiers(cohort, random_state=seed, n_jobs=1, **VARIANTS[variant])
    columns = table[["feature", "q_value", "selected", "kind"]].to_dict("list")
    return {"table": columns, "seconds": time.process_time() - started}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds nhanes_bmi_crp.csv.gz")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    cohort = ll.Cohort.read(
        options.data / "nhanes_bmi_crp.csv.gz",
        treatment="bmi_ge25",
        outcome="log2_crp",
        features=["*"],
    )
    rows = []
    for variant in VARIANTS:
        keys = [{"variant": variant, "seed": seed} for seed in range(options.runs)]
        runs = [cached("modifiers-nhanes", key, partial(run, cohort, **key)) for key in keys]
        tables = pd.concat(pd.DataFrame(r["table"]) for r in runs)
        q_values = tables.groupby("feature")["q_value"].median().sort_values()
        kinds = tables.groupby("feature")["kind"].agg(lambda kind: kind.mode()[0])
        found = [
            f"{name} ({kinds[name]})" if variant.startswith("dr") else name
            for name in q_values.index[q_values <= 0.05]
        ]
        seconds = np.median([r["seconds"] for r in runs])
        published = (f"{q_values[name]:.2g}" for name in PUBLISHED)
        rows.append([variant, ", ".join(found), *published, f"{seconds:.1f}"])
    header = ["method", "selected", *(f"q, {name}" for name in PUBLISHED), "seconds"]
    print(markdown_table(header, rows))


if __name__ == "__main__":
    main()
