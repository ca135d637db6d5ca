"""What every benchmark shares: a cache of finished runs, and tables written into the docs."""

import argparse
import json
import re
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from latelift import LateliftWarning

RUNS = Path(__file__).parent / "runs"
DOCS = Path(__file__).parent.parent / "docs"


def cached(group: str, key: Mapping[str, Any], compute: Callable[[], Any]) -> Any:
    """The JSON-ready result of `compute()`, which runs only if `key` has no stored result.

    Each result is one file in `runs/<group>/`, so a stopped benchmark resumes where it was.
    Delete the files to measure again.
    """
    name = ",".join(f"{field}={value}" for field, value in key.items())
    path = RUNS / group / (re.sub(r"[^\w.,=+-]", "_", name) + ".json")
    if not path.exists():
        text = json.dumps(compute(), default=lambda value: value.tolist())
        path.parent.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(".part")
        unfinished.write_text(text, encoding="utf-8")
        unfinished.replace(path)
    return json.loads(path.read_text(encoding="utf-8"))


def in_batches(
    group: str, key: Mapping[str, Any], study: Callable[[int], dict], count: int, size: int = 50
) -> pd.DataFrame:
    """A row for each of `count` seeds. Batches of them are cached."""

    def batch(first: int) -> list[dict]:
        seeds = range(first, first + size)
        return cached(group, {**key, "first": first}, lambda: list(map(study, seeds)))

    return pd.DataFrame([row for first in range(0, count, size) for row in batch(first)]).astype(
        float
    )


def mean_sd(values: Iterable[float], digits: int = 3) -> str:
    """The mean and standard deviation over repetitions, or the value of a lone one."""
    runs = np.array(list(values), dtype=float)
    spread = f" ± {runs.std(ddof=1):.{digits}f}" if len(runs) > 1 else ""
    return f"{runs.mean():.{digits}f}{spread}"


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[Any]], digits: int = 3) -> str:
    """A Markdown table. Floats are rounded to `digits`, and None is an empty cell."""

    def cell(value: Any) -> str:
        if value is None:
            return ""
        return f"{value:.{digits}f}" if isinstance(value, float | np.floating) else str(value)

    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(cell, line)) + " |" for line in lines)


def publish(page: str, name: str, text: str) -> None:
    """Print `text`, and put it between `<!-- name -->` and `<!-- /name -->` in `docs/<page>`."""
    print(text)
    path = DOCS / page
    start, end = f"<!-- {name} -->", f"<!-- /{name} -->"
    before, _, rest = path.read_text(encoding="utf-8").partition(start)
    if end not in rest:
        raise ValueError(f"{path} needs a line {start} followed by a line {end}")
    after = rest.partition(end)[2]
    path.write_text(f"{before}{start}\n{text}\n{end}{after}", encoding="utf-8")


def run_tables(
    description: str, tables: Mapping[str, Callable], on_data: Callable[[Path], None], file: str
) -> None:
    """A command that makes the `tables` named, and runs `on_data` if given the folder of `file`."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("tables", nargs="*", help=", ".join(tables))
    parser.add_argument("--data", type=Path, help=f"a folder with {file}")
    options = parser.parse_args()
    warnings.simplefilter("ignore", LateliftWarning)
    for name in options.tables:
        tables[name]()
    if options.data:
        on_data(options.data)
