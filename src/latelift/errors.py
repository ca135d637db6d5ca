"""The error for bad input, and the warning for doubts about the statistics."""

import importlib.util
import inspect
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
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
    frame = inspect.currentframe()
    depth = 1
    while frame is not None and frame.f_code.co_filename.startswith(package):
        frame = frame.f_back
        depth += 1
    warnings.warn(message, LateliftWarning, stacklevel=depth)


def listing(values: Iterable[object], most: int = 8) -> str:
    """The first few values, quoted if they are text, for use in a message."""
    first = list(islice(values, most + 1))
    shown = [repr(str(v)[:100]) if isinstance(v, str) else str(v) for v in first[:most]]
    return ", ".join(shown) + (", ..." if len(first) > most else "")


def checked_level(level: object) -> float:
    if isinstance(level, float) and 0 < level < 1:
        return level
    raise InputError(f"level must be between 0 and 1, such as 0.95, not {level!r}.")


def by_measure(offered: Mapping[str, T], measure: object) -> T:
    """What stands for one measure. None is the first."""
    return offered[checked_measure(list(offered), measure)]


def checked_measure(names: Sequence[str], measure: object) -> str:
    if measure is None:
        return names[0]
    if isinstance(measure, str) and measure in names:
        return measure
    raise InputError(
        f"measure must be one of {listing(names, 30)} here, not {measure!r}. Other metrics are "
        "named in metrics. A count needs a log of events (Cohort.from_events, --events), and an "
        "amount its column of amounts too. 'competing' needs competing events, and 'received' the "
        "column received."
    )


class Lack(Enum):
    """What keeps a metric from answering a question, and what to do then."""

    TIME = "needs responses with times, and {} is known at once, so it has no horizon"
    DELAY = "needs the time of each response, and {} is no first response. A Responded is one"
    END = "needs a horizon, as {} has no end. Give one"
    ODDS = "needs an outcome of 0 and 1, or responses, and {} is neither. Use scale='difference'"
    PER_PERSON = "needs an outcome for each person, and {} is a ratio of means. Ask of its parts"
    DOSES = "needs discrete arms for {}. Group the doses into bands, and give those as treatment"
    RIVAL = "needs a first response that a competing event rules out, and {} is not one"


def cannot(purpose: str, measure: str, lack: Lack) -> InputError:
    """The one refusal of a question that a metric cannot answer."""
    return InputError(f"{purpose} {lack.value.format(f'metric {measure!r}')}.")


def require_extra(extra: str, module: str, purpose: str) -> None:
    """Refuse, with the install command, when an optional dependency is absent."""
    if importlib.util.find_spec(module) is None:
        raise InputError(
            f"{purpose} needs latelift's '{extra}' extra. Install it from the latelift folder "
            f'with: pip install ".[{extra}]"'
        )
