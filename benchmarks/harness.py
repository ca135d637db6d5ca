"""What every benchmark shares: a cache of finished runs, and tables written into the docs."""

import argparse
import hashlib
import json
import re
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import latelift
from latelift import LateliftWarning
from latelift.types import Json

RUNS = Path(__file__).parent / "runs"
DOCS = Path(__file__).parent.parent / "docs"
PAGE = "benchmarks.md"  # it has the main tables; the others are only printed
SOURCES = (Path(latelift.__file__).parent, Path(__file__).parent)  # the code that results rest on
_SOURCE_SUFFIXES = (".py", ".R", ".html", ".css")  # with grf's script and the report's templates


def source_digest(folders: Iterable[Path]) -> str:
    """A digest of the names and contents of the source files under `folders`."""
    digest = hashlib.sha256()
    for folder in folders:
        for file in sorted(folder.rglob("*")):
            if file.suffix in _SOURCE_SUFFIXES:
                digest.update(file.relative_to(folder).as_posix().encode())
                digest.update(hashlib.sha256(file.read_bytes()).digest())
    return digest.hexdigest()[:16]


# Taken as the code is loaded, so that an edit during a run is not credited with its results.
DIGEST = source_digest(SOURCES)


def cached(
    group: str, key: Mapping[str, object], compute: Callable[[], Json], digest: str | None = None
) -> Json:
    """The JSON-ready result of `compute()`, which runs only if `key` has no stored result.

    Each result is one file in `runs/<digest>/<group>/`, so a stopped benchmark resumes where it
    was, and results of other code are never used. Delete the files to measure the same code again.
    """
    name = ",".join(f"{field}={value}" for field, value in key.items())
    safe_name = re.sub(r"[^\w.,=+-]", "_", name)
    path = RUNS / (digest or DIGEST) / group / f"{safe_name}.json"
    if not path.exists():
        text = json.dumps(compute(), default=lambda value: value.tolist())
        path.parent.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_suffix(".part")
        unfinished.write_text(text, encoding="utf-8")
        unfinished.replace(path)
    return json.loads(path.read_text(encoding="utf-8"))


def in_batches(
    group: str, key: Mapping[str, object], study: Callable[[int], dict], count: int, size: int = 50
) -> pd.DataFrame:
    """A row for each of `count` seeds. Batches of them are cached."""

    def batch(first: int) -> list[dict]:
        return [study(seed) for seed in range(first, first + size)]

    rows = []
    for first in range(0, count, size):
        rows += cached(group, {**key, "first": first}, partial(batch, first))
    return pd.DataFrame(rows).astype(float)


def mean_sd(values: Iterable[float], digits: int = 3) -> str:
    """The mean and standard deviation over repetitions, or the value of a lone one."""
    runs = np.array(list(values), dtype=float)
    spread = f" ± {runs.std(ddof=1):.{digits}f}" if len(runs) > 1 else ""
    return f"{runs.mean():.{digits}f}{spread}"


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[object]], digits: int = 3) -> str:
    """A Markdown table. Floats are rounded to `digits`, and None is an empty cell."""

    def cell(value: object) -> str:
        if value is None:
            return ""
        return f"{value:.{digits}f}" if isinstance(value, float | np.floating) else str(value)

    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(cell, line)) + " |" for line in lines)


def publish(page: str, name: str, text: str) -> None:
    """Print `text`, and put it between `<!-- name -->` and `<!-- /name -->` in `docs/<page>`."""
    print(text)
    path = DOCS / page
    start = f"<!-- {name} -->"
    end = f"<!-- /{name} -->"
    before, _, rest = path.read_text(encoding="utf-8").partition(start)
    if end not in rest:
        raise ValueError(f"{path} needs a line {start} followed by a line {end}")
    _, _, after = rest.partition(end)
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
