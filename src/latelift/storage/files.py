"""Writing files so that a failure leaves earlier ones whole."""

import gzip
import os
import re
import secrets
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from latelift.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

FilePath = str | PathLike[str]

_DELIMITERS = {".csv": ",", ".tsv": "\t"}  # by suffix
_NAME_KEPT = 50  # characters of a name in its temporary one, which must not grow too long
# What a spreadsheet would run. A signed number is harmless, and stays as it is.
_FORMULA = re.compile(r"[\t\r]|\s*[=@]|\s*[-+](?![\d.,]*%?\Z)")


@contextmanager
def atomic(path: FilePath) -> Iterator[Path]:
    """A temporary path beside `path`, which takes its place only if the block succeeds."""
    target = Path(path).expanduser().resolve()
    temporary = _temporary_beside(target)
    try:
        if target.exists() and not target.is_file():
            raise InputError(f"Cannot write {path}: it is a folder or a device. Name a file.")
        target.parent.mkdir(parents=True, exist_ok=True)
        temporary.touch(exist_ok=False)
        if target.exists():
            temporary.chmod(target.stat().st_mode | stat.S_IWUSR)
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
    new = _temporary_beside(target)
    old = _temporary_beside(target)
    try:
        earlier = target.iterdir() if target.exists() else ()
        if not all(file.match(pattern) and file.is_file() for file in earlier):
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
    temporary_name = re.compile(r"(\.[0-9a-f]{8}-)+" + re.escape(path.name[-_NAME_KEPT:]))
    for hidden in path.parent.glob(".*"):
        if not temporary_name.fullmatch(hidden.name):
            continue
        if hidden.is_dir():
            shutil.rmtree(hidden, ignore_errors=True)
        else:
            hidden.unlink(missing_ok=True)


def _temporary_beside(target: Path) -> Path:
    return target.parent / f".{secrets.token_hex(4)}-{target.name[-_NAME_KEPT:]}"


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
    above = Path(output).expanduser().resolve().parents
    folder = next(parent for parent in above if os.path.lexists(parent))
    if not folder.is_dir():
        raise InputError(f"Cannot write {output}: {folder} must be a folder, and is a file.")
    if not os.access(folder, os.W_OK):
        raise InputError(f"Cannot write {output}: there is no permission to write in {folder}.")


def write_table(frame: "pd.DataFrame", path: FilePath) -> None:
    """Write the columns of `frame`, not its index, in the format that the name ends in.

    In CSV and TSV, text that a spreadsheet would run as a formula gets an apostrophe in front.
    """
    from latelift.storage.delimited import as_text

    name = Path(path).name.lower()
    suffix = Path(name.removesuffix(".gz")).suffix
    delimiter = _DELIMITERS.get(suffix)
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
            stream.writelines(as_text(_inert(frame), delimiter))


def _inert(frame: "pd.DataFrame") -> "pd.DataFrame":
    """A copy of `frame` in which no name and no cell would be run as a formula."""
    safe = frame.copy(deep=False)
    safe.columns = frame.columns.map(_inert_cell)
    for position, dtype in enumerate(frame.dtypes):
        if dtype.kind in "OU":
            safe.isetitem(position, _inert_column(frame.iloc[:, position]))
    return safe


def _inert_column(column: "pd.Series") -> "pd.Series":
    import pandas as pd

    if column.dtype == "category" and column.cat.categories.dtype.kind not in "OU":
        return column.cat.rename_categories(str)  # or a gap would turn 1 into 1.0
    cells = [_inert_cell(cell) for cell in column.to_numpy(object)]
    return pd.Series(cells, column.index, dtype=object)


def _inert_cell(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value
