"""Time and memory beside the peers, and against rows and features: python -m benchmarks.speed"""

import argparse
import subprocess
import sys
import time
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import pandas as pd

import latelift as ll
from benchmarks import peers
from benchmarks.designs import ACCURACY
from benchmarks.harness import PAGE, cached, markdown_table, publish

TEST_ROWS = 3_000
AUTO, ADDITIVE = "latelift analyze auto", "latelift analyze additive"
NAMES = {
    "grf": "grf causal survival forest, one horizon",
    "econml": "EconML causal forest, delay-blind",
    "lightgbm": "LightGBM T-learner, delay-blind",
    "latelift fit auto": "`DelayedUplift().fit` and predictions",
    AUTO: "`analyze`, every horizon, with intervals",
    ADDITIVE: "the same with `additive`",
    "latelift fit cfr-df": "`cfr-df`, compilation included",
}


@lru_cache(1)
def data(design: str, rows: int, features: int):
    if design == "TOY":
        return ll.simulate.toy(rows + TEST_ROWS, n_features=features).split(TEST_ROWS)
    return (
        replace(ACCURACY[design], n=rows + TEST_ROWS, n_noise=features - 4).draw(0).split(TEST_ROWS)
    )


def measured(
    method: str, rows: int, features: int, design: str = "TOY", repeats: int = 1
) -> pd.Series:
    """The median over fresh processes."""
    key = {"method": method, "design": design, "rows": rows, "features": features}
    runs = [
        cached(
            "speed", key | {"run": run}, lambda: peers.run(method, *data(design, rows, features))
        )
        for run in range(repeats)
    ]
    return pd.DataFrame(runs).median(numeric_only=True)


def toy() -> str:
    found = {m: measured(m, 20_000, 10, repeats=1 if m in ("grf", "econml") else 3) for m in NAMES}
    rows = [
        [
            NAMES[method],
            f"{run['seconds']:.2f}",
            f"{found['grf']['seconds'] / run['seconds']:.1f}",
            f"{run['megabytes']:.0f}",
            run.get("eventual"),
            run.get("by_horizon"),
        ]
        for method, run in found.items()
    ]
    header = [
        "work",
        "seconds",
        "times faster than grf",
        "peak MB",
        "RMSE, eventual",
        "RMSE, t = 2",
    ]
    return markdown_table(header, rows)


def _line(rows: int, features: int, design: str = "TOY") -> list:
    auto, additive, blind = (
        measured(m, rows, features, design) for m in (AUTO, ADDITIVE, "lightgbm")
    )
    seconds = [f"{run['seconds']:.1f}" for run in (auto, additive, blind)]
    memory = [f"{auto['table']:,.0f}", f"{auto['megabytes']:,.0f}"]
    ratio = f"{auto['seconds'] / blind['seconds']:.1f}"
    return [*seconds, ratio, *memory, auto["eventual"]]


_COLUMNS = [
    "`auto`, s",
    "`additive`, s",
    "T-learner, s",
    "`auto` / T-learner",
    "table MB",
    "peak MB",
    "RMSE",
]


def by_rows() -> str:
    lines = [[f"{rows:,}", *_line(rows, 20)] for rows in (10_000, 100_000, 1_000_000)]
    tangled = ["1,000,000, interactions", *_line(1_000_000, 20, "interactions")]
    return markdown_table(["rows", *_COLUMNS], [*lines, tangled])


def by_features() -> str:
    lines = [[features, *_line(20_000, features)] for features in (10, 30, 100, 300)]
    return markdown_table(["features", *_COLUMNS], lines)


def start_up() -> str:
    commands = {
        "import pandas": [sys.executable, "-c", "import pandas"],
        "import latelift": [sys.executable, "-c", "import latelift"],
        "latelift --help": [Path(sys.executable).with_name("latelift"), "--help"],
    }

    def seconds(command: list) -> float:
        began = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        return time.perf_counter() - began

    best = {name: min(seconds(command) for _ in range(5)) for name, command in commands.items()}
    rows = [[f"`{name}`", taken, taken / best["import pandas"]] for name, taken in best.items()]
    return markdown_table(["command", "seconds", "against pandas"], rows, digits=2)


TABLES = {"speed": toy, "rows": by_rows, "features": by_features, "start-up": start_up}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help=f"any of {', '.join(TABLES)}; by default all")
    for name in parser.parse_args().tables or TABLES:
        if name == "start-up":
            print(start_up())
        else:
            publish(PAGE, name, TABLES[name]())
