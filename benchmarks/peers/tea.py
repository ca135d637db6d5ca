"""tea-tasting with CUPED: a row per person on standard input, and each metric's effect out."""

import json
import sys

import pandas as pd
import tea_tasting as tt

MEANS = ("orders", "revenue", "capped", "late", "stayed")


def main():
    metrics = {name: tt.Mean(name, f"past_{name}") for name in MEANS}
    metrics["basket"] = tt.RatioOfMeans("revenue", "orders", "past_revenue", "past_orders")
    results = tt.Experiment(metrics).analyze(pd.read_csv(sys.stdin))
    found = {}
    for name, result in results.items():
        found[name] = [result.effect_size, result.effect_size / result.statistic]
    json.dump(found, sys.stdout)


if __name__ == "__main__":
    main()
