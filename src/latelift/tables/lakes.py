"""Folders that keep replaced parts beside the live ones, with a log that tells them apart."""

from collections.abc import Sequence
from pathlib import Path

from latelift.errors import InputError

DELTA_LOG = "_delta_log"
OTHER_LOGS = {
    "metadata/*.metadata.json": "an Iceberg table",
    ".hoodie": "a Hudi table",
    "_spark_metadata": "the output of a Spark stream",
}


def live_parts(files: Sequence[Path]) -> list[Path]:
    """Those of these files that no table's log has replaced or never took in."""
    folders = {folder for file in files for folder in file.resolve().parents}
    for folder in folders:
        _refuse_other_logs(folder)
    live = {folder: _delta_parts(folder) for folder in folders if (folder / DELTA_LOG).is_dir()}

    def is_live(file: Path) -> bool:
        table = next((folder for folder in file.parents if folder in live), None)
        return table is None or file in live[table]

    return [file for file in files if is_live(file.resolve())]


def _refuse_other_logs(folder: Path) -> None:
    for pattern, kind in OTHER_LOGS.items():
        if any(folder.glob(pattern)):
            raise InputError(
                f"{folder} is {kind}, whose files may hold rows that were replaced. Export its "
                "rows to Parquet with the tool that wrote it."
            )


def _delta_parts(folder: Path) -> set[Path]:
    try:
        from deltalake import DeltaTable
        from deltalake.exceptions import DeltaError
    except ImportError:
        raise InputError(
            f"{folder} is a Delta table. To read it, install latelift with its delta extra."
        ) from None
    try:
        names = DeltaTable(folder).to_pyarrow_dataset().files
    except DeltaError as error:
        raise InputError(
            f"Cannot read the Delta table {folder}. Export its rows to Parquet with the tool that "
            f"wrote it. The cause: {error}"
        ) from None
    parts = {(folder / name).resolve() for name in names}
    for part in parts:
        if not part.is_file():
            raise InputError(f"The Delta table {folder} lacks its part {part}. Copy all of it.")
    return parts
