"""Run one experiment, and write its table or plot into docs/benchmarks-cfr-df.md."""

import argparse
import importlib
import warnings
from pathlib import Path

from benchmarks.harness import publish
from latelift import LateliftWarning

# Each experiment's module. They load on demand, so that `speed` pays for JAX's import itself.
EXPERIMENTS = {
    "defaults": "defaults",
    "speed": "defaults",
    "table2": "tables",
    "table3": "tables",
    "table4": "tables",
    "table7": "tables",
    "soundness": "tables",
    "figure2": "figures",
    "figure4": "figures",
    "twins": "twins",
}
NEED_DATA = ("table4", "twins")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.paper", description=__doc__)
    parser.add_argument("experiment", choices=EXPERIMENTS)
    parser.add_argument("--repetitions", type=int, help="3 unless given; 10 for `defaults`")
    parser.add_argument("--data", type=Path, help="the folder that holds the real studies")
    options = parser.parse_args()
    name = options.experiment
    if name in NEED_DATA and options.data is None:
        parser.error(f"{name} needs --data")

    experiment = getattr(importlib.import_module(f"benchmarks.paper.{EXPERIMENTS[name]}"), name)
    repetitions = options.repetitions or (10 if name == "defaults" else 3)
    folder = [options.data] if name in NEED_DATA else []
    with warnings.catch_warnings(action="ignore", category=LateliftWarning):
        publish("benchmarks-cfr-df.md", name, experiment(repetitions, *folder))


if __name__ == "__main__":
    main()
