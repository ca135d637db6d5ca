"""Parquet files as one table. What the parts share is decided once, for memory and Dask alike."""

import operator
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
from pyarrow.fs import LocalFileSystem

from latelift.errors import InputError, listing
from latelift.storage.files import FilePath
from latelift.tables.columns import typed
from latelift.tables.folders import parquet_files, warn_of_other_files
from latelift.tables.frames import from_arrow
from latelift.tables.headers import column_names, is_wanted
from latelift.tables.inputs import Input, note
from latelift.types import Table

PART_BYTES = 128 * 2**20  # of row groups, unpacked, in one partition on Dask
_UNNAMED_INDEX = r"^__(index_level_\d+|null_dask_index)__$"  # as pandas and Dask save it
_FORMAT = ds.ParquetFileFormat(
    read_options=ds.ParquetReadOptions(coerce_int96_timestamp_unit="us"),  # "ns" ends in 2262
    default_fragment_scan_options=ds.ParquetFragmentScanOptions(pre_buffer=False),
)


class Part(NamedTuple):
    """Some row groups of a file, the `first` row's number, and the values that its folders give."""

    file: str
    groups: list[int]
    first: int
    keys: dict[str, pa.Scalar]

    def fragment(self) -> ds.Fragment:
        conditions = [
            ds.field(name) == value for name, value in self.keys.items() if value.is_valid
        ]
        known = reduce(operator.and_, conditions, ds.scalar(True))
        return _FORMAT.make_fragment(self.file, LocalFileSystem(), known, self.groups)


@dataclass(frozen=True, eq=False)
class Layout:
    """The columns to read, with their types, and what to call them."""

    schema: pa.Schema
    names: Sequence[str]

    def frame(self, *parts: Part) -> pd.DataFrame:
        """The rows of consecutive `parts`, indexed by their number in the whole table."""
        fragments = [part.fragment() for part in parts]
        dataset = ds.FileSystemDataset(fragments, self.schema, _FORMAT, LocalFileSystem())
        table = dataset.to_table().rename_columns(list(self.names))
        first = parts[0].first
        return from_arrow(table).set_axis(pd.RangeIndex(first, first + len(table), name="row"))


def read_parquet(path: FilePath, wanted: Sequence[str]) -> pd.DataFrame:
    layout, parts = _planned(path, wanted)
    return layout.frame(*parts)


def read_on_dask(path: str, wanted: Sequence[str] = ()) -> Table:
    """A Parquet file, folder or pattern, which every worker must see under the same path."""
    import dask
    import dask.dataframe as dd

    from latelift.parallel.distributed import AS_THEY_ARE

    try:
        layout, parts = _planned(path, wanted)
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"On Dask the table must be Parquet, and {path} is not: {error}") from None
    with dask.config.set(AS_THEY_ARE):
        no_rows = layout.frame(parts[0]._replace(groups=[]))
        return dd.from_map(layout.frame, parts, meta=no_rows, enforce_metadata=False)


def _planned(path: FilePath, wanted: Sequence[str]) -> tuple[Layout, list[Part]]:
    files = [file.absolute() for file in parquet_files(path)]
    warn_of_other_files(path)
    dataset = ds.dataset(
        [file.as_posix() for file in files],
        schema=pa.schema([]),  # or the first file's would be taken for all
        format=_FORMAT,
        partitioning=_hive_partitioning(files),
    )
    note(lambda: Input.of_files(path, files))
    fragments = list(dataset.get_fragments())
    schemas = [fragment.physical_schema for fragment in fragments]
    _require_same_columns(files, schemas)
    keys = _folder_keys(fragments, dataset.partitioning.schema.names, schemas[0].names)

    names = _names([*schemas[0].names, *keys], path, wanted)
    types = {}
    for name in names:
        if name in keys:
            types[name] = keys[name].type
        else:
            types[name] = _common_type([schema.field(name).type for schema in schemas])
    layout = Layout(pa.schema(types), list(names.values()))
    return layout, _parts(fragments, {name: keys[name] for name in names if name in keys})


def _hive_partitioning(files: Sequence[Path]) -> ds.Partitioning:
    """Of folders such as arm=email. Values are text, as Arrow would make one of site=01 and 1."""
    paths = [file.as_posix() for file in files]
    # Arrow refuses a key with none but null values, so here they are text like any other.
    keys = ds.HivePartitioning.discover(null_fallback="/")
    factory = ds.FileSystemDatasetFactory(
        LocalFileSystem(), paths, _FORMAT, ds.FileSystemFactoryOptions(partitioning=keys)
    )
    names = factory.inspect_schemas()[-1].names  # the files' own come before it
    return ds.partitioning(pa.schema(dict.fromkeys(names, pa.string())), flavor="hive")


def _folder_keys(
    fragments: Sequence[ds.Fragment], names: Sequence[str], taken: Sequence[str]
) -> dict[str, pa.Array]:
    """Each key's value for each file, typed like a column. A file's own column comes first."""
    found = [ds.get_partition_keys(fragment.partition_expression) for fragment in fragments]
    keys = {}
    for name in names:
        if name not in taken:
            text = pa.array([own.get(name) for own in found], pa.string())
            keys[name] = typed(text, ".").values
    return keys


def _require_same_columns(files: Sequence[Path], schemas: Sequence[pa.Schema]) -> None:
    for file, schema in zip(files, schemas, strict=True):
        column_names(schema.names, file)  # refuses a repeated name
        differing = set(schema.names) ^ set(schemas[0].names)
        if differing:
            raise InputError(
                f"{file} and {files[0]} are not parts of one table: only one of them has "
                f"{listing(sorted(differing))}. Read files that have the same columns."
            )


def _names(stored: Sequence[str], path: FilePath, wanted: Sequence[str]) -> dict[str, str]:
    """The stored name of each column to read, and what to call it.

    If some wanted name is not there, all are read, so that its error can list them.
    """
    header = [re.sub(_UNNAMED_INDEX, "", name) for name in stored]
    called = column_names(header, path, wanted)
    names = {stored[position]: name for position, name in called.items()}
    for pattern in wanted:
        could_be_a_value = pattern[:1].isdigit()  # such as a cut-off
        if not could_be_a_value and not any(is_wanted(name, [pattern]) for name in names.values()):
            return names
    needed = {key: name for key, name in names.items() if is_wanted(name, wanted)}
    return needed or names


def _common_type(types: Sequence[pa.DataType]) -> pa.DataType:
    """A column is a category only if every part stores it as one."""
    if not all(pa.types.is_dictionary(kind) or pa.types.is_null(kind) for kind in types):
        types = [kind.value_type if pa.types.is_dictionary(kind) else kind for kind in types]
    types = [pa.large_string() if pa.types.is_string_view(kind) else kind for kind in types]
    schemas = [pa.schema([("", kind)]) for kind in set(types)]
    return pa.unify_schemas(schemas, promote_options="permissive").field(0).type


def _parts(fragments: Sequence[ds.ParquetFileFragment], keys: Mapping[str, pa.Array]) -> list[Part]:
    parts = []
    first = 1
    for position, fragment in enumerate(fragments):
        own_keys = {name: values[position] for name, values in keys.items()}
        groups = fragment.row_groups
        for run in _runs([group.total_byte_size for group in groups]):
            parts.append(Part(fragment.path, run, first, own_keys))
            first += sum(groups[number].num_rows for number in run)
    return parts


def _runs(sizes: Sequence[int]) -> list[list[int]]:
    """The numbers of a file's row groups, in runs of about `PART_BYTES`. There is always one."""
    if not sizes:
        return [[]]
    block = np.cumsum(sizes) // PART_BYTES
    return [list(run) for _, run in groupby(range(len(sizes)), key=block.item)]
