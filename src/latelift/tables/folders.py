"""The files that a folder or a pattern stands for."""

import glob
import os
import re
from pathlib import Path
from typing import NoReturn

from latelift.errors import InputError, listing, warn
from latelift.storage.files import FilePath
from latelift.tables.lakes import live_parts

PARQUET_SUFFIXES = (".parquet", ".pq", ".parq")


def parquet_files(path: FilePath) -> list[Path]:
    """The Parquet files that a file, a folder or a pattern stands for; part 2 before part 10."""
    path = Path(path).expanduser()
    if path.is_file():
        return [path]
    found = _files(path)
    if not found and not path.exists() and not glob.glob(str(path)):  # noqa: PTH207
        raise InputError(f"There is no file {path}. Check the name and the folder.")
    files = live_parts([file for file in found if file.suffix.lower() in PARQUET_SUFFIXES])
    if not files:
        raise InputError(
            f"{path} holds no .parquet files. A folder or a pattern works for Parquet only; "
            "otherwise name one file."
        )
    return sorted(files, key=_with_padded_numbers)


def warn_of_other_files(path: FilePath) -> None:
    """A part of the table may be among the files that `parquet_files` leaves out."""
    path = Path(path).expanduser()
    if path.is_file():
        return
    visible = [file for file in _files(path) if not _is_hidden(file.name)]
    others = sorted(file.name for file in visible if file.suffix.lower() not in PARQUET_SUFFIXES)
    if others:
        warn(
            f"Only the .parquet files of {path} are read, and not {listing(others, 3)}. If those "
            "are parts of the table, end their names in .parquet."
        )


def _files(path: Path) -> list[Path]:
    if path.is_dir():
        return _files_below(path)
    matched = map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
    files = []
    for match in matched:  # Spark saves a table as a folder, under a name such as may.parquet
        if not match.is_dir():
            files.append(match)
        elif not _is_hidden(match.name):
            files += _files_below(match)
    return list(dict.fromkeys(files))


def _files_below(top: Path) -> list[Path]:
    """Links are followed. A broken one is listed, so that reading it fails."""
    files = []
    for folder, subfolders, names in os.walk(top, onerror=_unreadable, followlinks=True):
        subfolders[:] = [name for name in subfolders if not _is_hidden(name)]
        files += [Path(folder, name) for name in names if not _is_hidden(name)]
    return files


def _is_hidden(name: str) -> bool:
    """Writers keep their notes under such names as _SUCCESS. A folder _arm=email is a key."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def _unreadable(error: OSError) -> NoReturn:
    raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from error


def _with_padded_numbers(file: Path) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file))
