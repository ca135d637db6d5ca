"""Writing files so that a failure leaves earlier ones whole."""

import gzip
import os
import re
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from latelift.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

FilePath = str | PathLike[str]

_DELIMITERS = {".csv": ",", ".tsv": "\t"}
# What a spreadsheet would run. A signed number is harmless, and stays as it is.
_FORMULA = re.compile(r"[\t\r]|\s*[=@]|\s*[-+](?![\d.,]*%?\Z)")


@contextmanager
def atomic(path: FilePath) -> Iterator[Path]:
    """A temporary path beside `path`, which takes its place only if the block succeeds."""
    target = Path(path).expanduser().resolve()
    temporary = target.parent / f".{secrets.token_hex(4)}-{target.name[-50:]}"
    try:
        if target.exists() and not target.is_file():
            raise InputError(f"Cannot write {path}: it is a folder or a device. Name a file.")
        target.parent.mkdir(parents=True, exist_ok=True)
        temporary.touch(exist_ok=False)
        if target.exists():
            temporary.chmod(target.stat().st_mode | 0o200)
        yield temporary
        temporary.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        with suppress(OSError):
            temporary.unlink()


@contextmanager
def atomic_folder(path: FilePath, pattern: str) -> Iterator[Path]:
    """Like `atomic`, for a folder. It replaces only one whose files all match `pattern`."""
    target = Path(path).expanduser().resolve()
    new, old = (target.parent / f".{secrets.token_hex(4)}-{target.name[-50:]}" for _ in range(2))
    try:
        if target.exists() and not all(f.match(pattern) and f.is_file() for f in target.iterdir()):
            raise InputError(f"Cannot write {path}: it holds other files. Name a new folder.")
        new.mkdir(parents=True)
        yield new
        if target.exists():
            target.rename(old)
        new.rename(target)
        shutil.rmtree(old, ignore_errors=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        shutil.rmtree(new, ignore_errors=True)


def remove_leftovers(path: Path) -> None:
    """The temporary files and folders of a writer of `path` that was killed."""
    own = re.compile(r"(\.[0-9a-f]{8}-)+" + re.escape(path.name[-50:]))
    for left in filter(lambda file: own.fullmatch(file.name), path.parent.glob(".*")):
        shutil.rmtree(left, ignore_errors=True) if left.is_dir() else left.unlink(missing_ok=True)


def refuse_overwrite(output: FilePath, inputs: Iterable[FilePath]) -> None:
    """Raise if `output` is one of `inputs`, under whatever name or link."""
    for source in inputs:
        with suppress(OSError):
            if Path(output).expanduser().samefile(Path(source).expanduser()):
                raise InputError(
                    f"Writing {output} would overwrite the input {source}. Choose another name."
                )


def check_writable(output: FilePath, inputs: Iterable[FilePath] = ()) -> None:
    """Refuse before the work, not after it."""
    refuse_overwrite(output, inputs)
    folder = next(p for p in Path(output).expanduser().resolve().parents if os.path.lexists(p))
    if not folder.is_dir():
        raise InputError(f"Cannot write {output}: {folder} must be a folder, and is a file.")
    if not os.access(folder, os.W_OK):
        raise InputError(f"Cannot write {output}: there is no permission to write in {folder}.")


def write_table(frame: "pd.DataFrame", path: FilePath) -> None:
    """Write the columns of `frame`, not its index, in the format that the name ends in.

    In CSV and TSV, text that a spreadsheet would run as a formula gets an apostrophe in front.
    """
    name = Path(path).name.lower()
    delimiter = _DELIMITERS.get(Path(name.removesuffix(".gz")).suffix)
    if delimiter is None and not name.endswith(".parquet"):
        raise InputError(
            f"Cannot tell which format to write {path} in. "
            "End its name in .csv, .tsv, .csv.gz, .tsv.gz or .parquet."
        )
    with atomic(path) as temporary:
        if delimiter is None:
            frame.to_parquet(temporary, index=False)
            return
        opener = gzip.open if name.endswith(".gz") else open
        with opener(temporary, "wt", encoding="utf-8", newline="") as stream:
            # With this line ending, cells that hold either of its characters are quoted.
            _inert(frame).to_csv(stream, sep=delimiter, index=False, lineterminator="\r\n")


def _inert(frame: "pd.DataFrame") -> "pd.DataFrame":
    import pandas as pd

    def as_text(value: object) -> object:
        return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value

    safe = frame.rename(columns=as_text)
    for position, dtype in enumerate(frame.dtypes):
        if dtype.kind in "OU":
            column = frame.iloc[:, position]
            if column.dtype != "category" or column.cat.categories.dtype.kind in "OU":
                cells = [as_text(cell) for cell in column.to_numpy(object)]
                safe.isetitem(position, pd.Series(cells, frame.index, dtype=object))
            else:
                safe.isetitem(position, column.cat.rename_categories(str))
    return safe
