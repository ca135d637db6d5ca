"""A note of each file, folder and query that is read, by which a later run can be told from it."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from latelift.parallel.parts import LocalParts, Parts, in_threads
from latelift.storage.files import FilePath
from latelift.tables.connections import Connection, without_passwords


@dataclass(frozen=True)
class Input:
    """Something that was read.

    Attributes:
        name: A path as it was given, or a database without its password.
        sha256: Of a file's bytes; of the names and bytes of the parts that a folder gave; or of
            the columns' names and the rows' hashes, in any order, for a frame or a `query`.
    """

    name: str
    sha256: str
    query: str | None = None

    @staticmethod
    def of_files(path: FilePath, files: Sequence[Path]) -> "Input":
        """`files` are those that the `path` stands for."""
        digests = in_threads(_file_digest, files)
        if Path(path).expanduser().is_file():
            return Input(str(path), digests[0])
        lines = []
        for file, digest in zip(files, digests, strict=True):
            keys = [folder for folder in file.parent.parts if "=" in folder]  # which are columns
            lines.append(f"{digest}  {'/'.join([*keys, file.name])}\n")
        listed = "".join(lines).encode(errors="surrogateescape")
        return Input(str(path), hashlib.sha256(listed).hexdigest())

    @staticmethod
    def of_query(connection: Connection, query: str, rows: pd.DataFrame) -> "Input":
        return Input(connection.shown, _rows_digest(LocalParts([rows])), without_passwords(query))

    @staticmethod
    def of_rows(name: str, rows: Parts[pd.DataFrame]) -> "Input":
        return Input(name, _rows_digest(rows))


_NOTED: ContextVar[list[Input] | None] = ContextVar("inputs", default=None)


@contextmanager
def noting() -> Iterator[list[Input]]:
    """The list of all that is read within the block."""
    inputs: list[Input] = []
    token = _NOTED.set(inputs)
    try:
        yield inputs
    finally:
        _NOTED.reset(token)


def note(describe: Callable[[], Input]) -> None:
    """Outside `noting`, no digest is worked out."""
    inputs = _NOTED.get()
    if inputs is not None and (found := describe()) not in inputs:
        inputs.append(found)


def note_file(path: FilePath) -> None:
    note(lambda: Input.of_files(path, [Path(path).expanduser()]))


def _file_digest(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _rows_digest(rows: Parts[pd.DataFrame]) -> str:
    """The same in any order of the rows, and however they are split."""
    names, *_ = rows.gather(lambda piece: list(piece.columns))
    total = sum(rows.gather(_sum_of_hashes)) % 2**64
    return hashlib.sha256(f"{names} {total}".encode()).hexdigest()


def _sum_of_hashes(rows: pd.DataFrame) -> int:
    objects = [name for name in rows if rows[name].dtype == object]  # which may hold lists
    as_text = rows.copy(deep=False)
    for name in objects:
        as_text[name] = rows[name].map(str)
    return int(pd.util.hash_pandas_object(as_text, index=False).to_numpy().sum())
