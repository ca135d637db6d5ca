"""Open a saved model or policy."""

from os import PathLike
from typing import Any

from latelift import archive
from latelift.model import DelayedUplift


def load(path: str | PathLike[str]) -> Any:
    """The `DelayedUplift` or `Policy` that was saved at `path`. No code in the file is run."""
    return archive.read(path, {"model": DelayedUplift.restore})
