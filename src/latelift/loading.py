"""Open a saved model or policy."""

from os import PathLike
from typing import Any

from latelift.migrations import upgraded
from latelift.model import DelayedUplift
from latelift.policy import Policy
from latelift.storage import archive

_KINDS = {"model": DelayedUplift.restore, "policy": Policy.restore}


def load(path: str | PathLike[str]) -> Any:
    """The `DelayedUplift` or `Policy` that was saved at `path`. No code in the file is run."""
    return archive.read(path, _restored)


def _restored(content: archive.Content) -> object:
    restore = _KINDS[content.kind]
    content = upgraded(content)
    return restore(content.settings, content.arrays)
