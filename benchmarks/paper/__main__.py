"""Run one experiment, and write its table or plot into docs/benchmarks-cfr-df.md."""

import argparse
import warnings
from pathlib import Path

from benchmarks.harness import publish
from benchmarks.paper import defaults, figures, tables, twins
from latelift import LateliftWarning

EXPERIMENTS = {
    "defaults": defaults.defaults,
    "table2": tables.table2,
    "table3": tables.table3,
    "table4": tables.table4,
    "table7": tables.table7,
    "soundness": tables.soundness,
    "figure2": figures.figure2,
    "figure4": figures.figure4,
    "twins": twins.twins,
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

    repetitions = options.repetitions or (10 if name == "defaults" else 3)
    folder = [options.data] if name in NEED_DATA else []
    with warnings.catch_warnings(action="ignore", category=LateliftWarning):
        publish("benchmarks-cfr-df.md", name, EXPERIMENTS[name](repetitions, *folder))


if __name__ == "__main__":
    main()
