"""Open a saved model or policy."""

from os import PathLike
from typing import Any

from latelift.model import DelayedUplift
from latelift.policy import Policy
from latelift.storage import archive


def load(path: str | PathLike[str]) -> Any:
    """The `DelayedUplift` or `Policy` that was saved at `path`. No code in the file is run."""
    builders: dict[str, Any] = {"model": DelayedUplift.restore, "policy": Policy.restore}
    return archive.read(path, builders)
