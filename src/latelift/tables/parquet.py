"""Parquet files as one table. What the parts share is decided once, for memory and Dask alike."""

import glob
import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from latelift.errors import InputError, listing
from latelift.storage.files import FilePath
from latelift.tables.columns import typed
from latelift.tables.frames import from_arrow
from latelift.tables.headers import column_names

SUFFIXES = (".parquet", ".pq", ".parq")
PART_BYTES = 128 * 2**20
NO_KEY = "__HIVE_DEFAULT_PARTITION__"


class Part(NamedTuple):
    """Some row groups of a file, the `first` row's number, and the values that its folders give."""

    file: str
    groups: list[int]
    first: int
    keys: dict[str, pa.Scalar]


@dataclass(frozen=True, eq=False)
class Layout:
    """The columns to read, with their types, and what to call them."""

    schema: pa.Schema
    names: Sequence[str]

    def table(self, part: Part) -> pa.Table:
        own = [name for name in self.schema.names if name not in part.keys]
        table = _opened(part.file).read_row_groups(part.groups, own, use_pandas_metadata=False)
        columns = [
            pa.repeat(part.keys[f.name], len(table)) if f.name in part.keys else table[f.name]
            for f in self.schema
        ]
        return pa.table(columns, names=self.schema.names).cast(self.schema)

    def frame(self, *parts: Part) -> pd.DataFrame:
        table = pa.concat_tables(map(self.table, parts)).rename_columns(list(self.names))
        rows = pd.RangeIndex(parts[0].first, parts[0].first + len(table), name="row")
        return from_arrow(table).set_axis(rows)


def read_parquet(path: FilePath, wanted: Sequence[str]) -> pd.DataFrame:
    layout, parts = _planned(path, wanted)
    return layout.frame(*parts)


def read_on_dask(path: str, wanted: Sequence[str] = ()) -> Any:
    """A Parquet file, folder or pattern, which every worker must see under the same path."""
    import dask
    import dask.dataframe as dd

    from latelift.parallel.distributed import AS_THEY_ARE

    try:
        layout, parts = _planned(path, wanted)
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"On Dask the table must be Parquet, and {path} is not: {error}") from None
    with dask.config.set(AS_THEY_ARE):
        meta = layout.frame(parts[0]._replace(groups=[]))
        return dd.from_map(layout.frame, parts, meta=meta, enforce_metadata=False)


def parquet_files(path: FilePath) -> list[Path]:
    """The Parquet files that a file, a folder or a pattern stands for; part 2 before part 10."""
    path = Path(path).expanduser()
    if path.is_file():
        return [path]
    if path.is_dir():
        found = [
            file
            for file in path.rglob("*")
            if not any(part.startswith(("_", ".")) for part in file.relative_to(path).parts)
        ]
    else:
        found = [Path(name) for name in glob.glob(str(path), recursive=True)]  # noqa: PTH207
    if not found and not path.exists():
        raise InputError(f"There is no file {path}. Check the name and the folder.")
    files = [file for file in found if file.suffix.lower() in SUFFIXES and file.is_file()]
    if not files:
        raise InputError(
            f"{path} holds no .parquet files. A folder or a pattern works for Parquet only; "
            "otherwise name one file."
        )
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(20), str(file)))


def _opened(file: str) -> pq.ParquetFile:
    return pq.ParquetFile(file, coerce_int96_timestamp_unit="us")  # nanoseconds end in 2262


def _planned(path: FilePath, wanted: Sequence[str]) -> tuple[Layout, list[Part]]:
    files = [file.absolute() for file in parquet_files(path)]
    opened = (_opened(str(file)) for file in files)
    schemas, metadata = zip(*((file.schema_arrow, file.metadata) for file in opened), strict=True)
    for file, schema in zip(files, schemas, strict=True):
        column_names(schema.names, file)
        if differing := set(schema.names) ^ set(schemas[0].names):
            raise InputError(
                f"{file} and {files[0]} are not parts of one table: only one of them has "
                f"{listing(sorted(differing))}. Read files that have the same columns."
            )
    keys = _folder_keys(files, schemas[0].names)
    every = [*schemas[0].names, *keys]
    shown = [re.sub(r"^__(index_level_\d+|null_dask_index)__$", "", name) for name in every]
    names = {every[k]: name for k, name in column_names(shown, path, wanted).items()}
    names = _needed(names, wanted)
    types = [
        keys[n].type if n in keys else _common([s.field(n).type for s in schemas]) for n in names
    ]
    parts, first = [], 1
    for k, (file, about) in enumerate(zip(files, metadata, strict=True)):
        groups = [about.row_group(g) for g in range(about.num_row_groups)]
        block = np.cumsum([group.total_byte_size for group in groups]) // PART_BYTES
        for numbers in [list(run) for _, run in groupby(range(len(groups)), block.item)] or [[]]:
            parts.append(Part(str(file), numbers, first, {n: keys[n][k] for n in keys}))
            first += sum(groups[g].num_rows for g in numbers)
    return Layout(pa.schema(zip(names, types, strict=True)), list(names.values())), parts


def _needed(names: dict[str, str], wanted: Sequence[str]) -> dict[str, str]:
    """Those wanted. If some name is not there, all, so that its error can list them."""
    matches = [
        [k for k, name in names.items() if name == w or fnmatchcase(name, w)] for w in wanted
    ]
    slipped = any(not own and not w[:1].isdigit() for own, w in zip(matches, wanted, strict=True))
    kept = set().union(*matches)
    return names if slipped or not kept else {k: name for k, name in names.items() if k in kept}


def _common(types: Sequence[pa.DataType]) -> pa.DataType:
    """A column is a category only if every part stores it as one."""
    if not all(pa.types.is_dictionary(kind) or pa.types.is_null(kind) for kind in types):
        types = [kind.value_type if pa.types.is_dictionary(kind) else kind for kind in types]
    schemas = [pa.schema([("", kind)]) for kind in set(types)]
    return pa.unify_schemas(schemas, promote_options="permissive").field(0).type


def _folder_keys(files: Sequence[Path], taken: Sequence[str]) -> dict[str, pa.Array]:
    """Folders such as arm=email, as a value for each file. A file's own column comes first."""
    found = [dict(p.split("=", 1) for p in file.parent.parts if "=" in p[1:]) for file in files]
    columns = {}
    for name in dict.fromkeys(name for own in found for name in own if unquote(name) not in taken):
        texts = [
            None if (text := own.get(name, NO_KEY)) == NO_KEY else unquote(text) for own in found
        ]
        columns[unquote(name)] = typed(pa.array(texts, pa.string()), ".")[0]
    return columns
