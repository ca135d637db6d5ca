"""Run one experiment, and print its tables or say where its plot is."""

import argparse
import warnings
from pathlib import Path

from benchmarks.harness import PAGE, publish
from benchmarks.paper import defaults, figures, tables, twins
from benchmarks.paper.methods import OURS, RIVALS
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
TABLES = ("table2", "table3", "table4", "table7")
NEED_DATA = ("table4", "twins")
IN_THE_MANUAL = ("table2", "table2-rivals", "table4")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.paper", description=__doc__)
    parser.add_argument("experiment", choices=EXPERIMENTS)
    parser.add_argument("--repetitions", type=int, help="10 for our learners' errors, or else 3")
    parser.add_argument("--rivals", action="store_true", help="a table's other methods")
    parser.add_argument("--data", type=Path, help="the folder that holds the real studies")
    options = parser.parse_args()
    name = options.experiment
    if name in NEED_DATA and options.data is None:
        parser.error(f"{name} needs --data")

    rivals = options.rivals and name in TABLES
    repetitions = options.repetitions or (10 if name in ("defaults", *TABLES) and not rivals else 3)
    methods = [RIVALS if rivals else OURS] if name in TABLES else []
    folder = [options.data] if name in NEED_DATA else []
    with warnings.catch_warnings(action="ignore", category=LateliftWarning):
        text = EXPERIMENTS[name](*methods, repetitions, *folder)

    marker = f"{name}-rivals" if rivals else name
    if marker in IN_THE_MANUAL:
        pehe, _, other_errors = text.partition("\n\n")
        publish(PAGE, marker, pehe)
        print(f"\n{other_errors}")
    else:
        print(text)


if __name__ == "__main__":
    main()
