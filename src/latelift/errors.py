"""The error for bad input, and the warning for doubts about the statistics."""

import importlib.util
import inspect
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")


class InputError(ValueError):
    """The data or the options cannot be used. The message says why, and what to change."""


class LateliftWarning(UserWarning):
    """An answer was computed, but there is a reason to doubt it."""


@dataclass(frozen=True)
class Doubt:
    """A warning as it stands in results: the check that raised it, the finding and the remedy."""

    check: str
    message: str
    remedy: str

    def warn(self) -> None:
        warn(f"{self.message} {self.remedy}")


def warn(message: str) -> None:
    """Issue a `LateliftWarning` that points at the nearest caller outside this package."""
    package = str(Path(__file__).parent)
    frame, depth = inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(package):
        frame, depth = frame.f_back, depth + 1
    warnings.warn(message, LateliftWarning, stacklevel=depth)


def listing(values: Iterable[object], most: int = 8) -> str:
    """The first few values, quoted if they are text, for use in a message."""
    first = list(islice(values, most + 1))
    shown = [repr(str(v)[:60]) if isinstance(v, str) else str(v) for v in first[:most]]
    return ", ".join(shown) + (", ..." if len(first) > most else "")


def checked_level(level: object) -> float:
    if isinstance(level, float) and 0 < level < 1:
        return level
    raise InputError(f"level must be between 0 and 1, such as 0.95, not {level!r}.")


def by_measure(offered: Mapping[str, T], measure: object) -> T:
    """What stands for one measure. None is the first."""
    if measure is None:
        return next(iter(offered.values()))
    if isinstance(measure, str) and measure in offered:
        return offered[measure]
    raise InputError(
        f"measure must be one of {listing(offered)} here, not {measure!r}. A count needs a log of "
        "events (Cohort.from_events, --events), and an amount its column of amounts too. "
        "'competing' needs competing events, and 'received' the column received."
    )


def require_extra(extra: str, module: str, purpose: str) -> None:
    """Refuse, with the install command, when an optional dependency is absent."""
    if importlib.util.find_spec(module) is None:
        raise InputError(
            f"{purpose} needs latelift's '{extra}' extra. Install it from the latelift folder "
            f'with: pip install ".[{extra}]"'
        )
