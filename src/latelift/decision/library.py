"""The lifts of earlier tests: from a table, or from the `results.json` files that they left."""

import json
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from latelift.errors import InputError, listing
from latelift.tables import values
from latelift.tables.frames import as_pandas
from latelift.tables.inputs import note_file
from latelift.tables.reading import read_table
from latelift.types import Json, Table

COLUMNS = ["estimate", "std_error"]

Library = Table | str | PathLike[str] | Sequence[Table | str | PathLike[str]]
"""A table of lifts, a file of one, a `results.json`, a folder of those, or a list of any."""


def read_library(library: Library, measure: str, besides: Path | None = None) -> pd.DataFrame:
    """The `estimate` and `std_error` of each lift that is known. Of results, those on `measure`.

    `besides` is the file for the present test's own results, which is no earlier test.
    """
    given = library if isinstance(library, list | tuple) else [library]
    tables = [_numbers(_table(each, measure, besides)) for each in given]
    lifts = pd.concat([pd.DataFrame(np.zeros((0, 2)), columns=COLUMNS), *tables])
    if (lifts["estimate"] < -1).any() or (lifts["std_error"] < 0).any():
        raise InputError(
            "The library has a lift below -1, or a std_error below 0. Give lifts as shares, as "
            "analysis.lift does: 0.02 is 2% more."
        )
    known = np.isfinite(lifts).all(axis=1) & (lifts["estimate"] > -1) & (lifts["std_error"] > 0)
    return lifts[known].reset_index(drop=True)


def _table(given: Table | str | PathLike[str], measure: str, besides: Path | None) -> pd.DataFrame:
    if not isinstance(given, str | PathLike):
        return as_pandas(given)
    path = Path(given)
    own = besides.resolve() if besides else None
    holds_own = own is not None and own.is_relative_to(path.resolve())
    if not (path.is_dir() or holds_own or path.suffix.lower() == ".json"):
        return read_table(path)
    is_folder = path.is_dir() or holds_own
    files = sorted(path.rglob("[!.]*.json")) if is_folder else [path]  # unfinished ones are hidden
    others = [file for file in files if file.resolve() != own]
    results = [found for found in map(_results, others) if found]
    if not results and not holds_own:
        raise InputError(f"The library {str(path)!r} has no results.json of latelift analyze.")
    lifts = [lift for each in results for lift in _lifts(each, measure)]
    return pd.DataFrame(lifts, columns=COLUMNS).drop_duplicates()


def _numbers(table: pd.DataFrame) -> pd.DataFrame:
    if not set(COLUMNS) <= set(table.columns):
        raise InputError(
            "A library needs the columns 'estimate' and 'std_error' of each earlier test's lift, "
            f"and has {listing(table.columns)}."
        )
    return pd.DataFrame({name: values.numbers(table[name]) for name in COLUMNS})


def _results(file: Path) -> Json | None:
    """None for JSON of another kind."""
    try:
        content = json.loads(file.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"The library's file {str(file)!r} cannot be read: {error}") from None
    if not (isinstance(content, dict) and {"about", "lift"} <= set(content)):
        return None
    note_file(file)
    return content


def _lifts(results: Json, measure: str) -> list[list[float]]:
    """One for each arm. A test that could not be trusted has none."""
    if (results.get("decision") or {}).get("action") == "fix":
        return []
    if results["about"].get("measure", "response") == measure:
        table = pd.DataFrame(results["lift"])
        if "horizon" in table:  # an eventual lift's error holds a tail, and not chance alone
            horizons = table["horizon"].astype(float)
            table = table[horizons == horizons[np.isfinite(horizons)].max()]
        return table[COLUMNS].to_numpy(float).tolist()
    rows = [row for row in results.get("scorecard") or () if row["measure"] == measure]
    return [[row["lift"], row["lift_std_error"]] for row in rows]
