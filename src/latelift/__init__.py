"""Treatment effects when responses come late.

Public names load on first use, so importing the package costs almost nothing.
"""

import importlib
from typing import TYPE_CHECKING, Any

from latelift.errors import InputError, LateliftWarning
from latelift.version import __version__

if TYPE_CHECKING:
    from latelift import simulate
    from latelift.cohort import Cohort
    from latelift.inference import Analysis, analyze
    from latelift.model import DelayedUplift
    from latelift.modifiers import find_modifiers, modifier_profiles

_HOMES = {
    "Analysis": "inference",
    "Cohort": "cohort",
    "analyze": "inference",
    "DelayedUplift": "model",
    "find_modifiers": "modifiers",
    "modifier_profiles": "modifiers",
}

__all__ = [
    "Analysis",
    "Cohort",
    "analyze",
    "DelayedUplift",
    "InputError",
    "LateliftWarning",
    "__version__",
    "find_modifiers",
    "modifier_profiles",
    "simulate",
]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"latelift.{_HOMES[name]}"), name)
    if name in __all__:
        return importlib.import_module(f"latelift.{name}")
    raise AttributeError(f"module 'latelift' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
