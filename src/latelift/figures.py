"""Numbers, times and labels as people read them."""

import re
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import time
from typing import Any

import numpy as np
import pandas as pd

from latelift.types import Label

MOST_NAMED = 4
UNKNOWN = "n/a"  # in place of a missing number
NOISE = 1e-3  # standard errors: a number this small is 0 but for rounding

Row = Mapping[str, Any]
"""A row of a table of results, whose columns have many types."""

Shown = Callable[[float], str]


@dataclass(frozen=True)
class Style:
    """How one metric's numbers are written: rates in percent, and their differences in points."""

    is_rate: bool
    unit: str = ""

    @property
    def scale(self) -> int:
        return 100 if self.is_rate else 1

    @property
    def difference_unit(self) -> str:
        return "points" if self.is_rate else self.unit

    def level(self, value: float) -> str:
        return percent(value) if self.is_rate else amount(value)

    def difference(self, value: float) -> str:
        return points(value) if self.is_rate else signed_amount(value)

    def level_with_unit(self, value: float) -> str:
        return _with_unit(self.level(value), "" if self.is_rate else self.unit)

    def difference_with_unit(self, value: float) -> str:
        return _with_unit(self.difference(value), self.difference_unit)


def amount(value: float, *, signed: bool = False) -> str:
    """Three significant digits, or every digit of a larger whole part."""
    if np.isnan(value):
        return UNKNOWN
    sign = "+" if signed and value else ""
    if abs(value) >= 99.95:  # which would round to 100
        return f"{value:{sign},.0f}"
    return f"{value:{sign}.3g}"


def points(value: float, *, signed: bool = True) -> str:
    """A difference in rates, in percentage points. Small ones keep two significant digits."""
    if np.isnan(value):
        return UNKNOWN
    sign = "+" if signed else ""
    under_a_point = 0 < abs(value) < 0.00995
    decimals = 2 if under_a_point else 1
    return f"{100 * value:{sign}.{decimals}f}"


def percent(value: float) -> str:
    return UNKNOWN if np.isnan(value) else f"{points(value, signed=False)}%"


def relative(lift: float) -> str:
    return UNKNOWN if np.isnan(lift) else f"{points(lift)}%"


def whole(count: float) -> str:
    return UNKNOWN if np.isnan(count) else f"{count:,.0f}"


def counted(count: int, things: str) -> str:
    """A count with its noun: "1 response", "1,200 responses"."""
    return f"{count:,} {things.removesuffix('s') if count == 1 else things}"


def denoised(value: float, std_error: float) -> float:
    return 0.0 if abs(value) < NOISE * std_error else value


def span(time: float, unit: str) -> str:
    """A time with its unit: "1 day", "30 days"."""
    text = f"{time:,.0f}" if abs(time) >= 1000 else f"{time:.4g}"
    return f"{text} {unit.removesuffix('s') if text == '1' else unit}"


def when(horizon: float, unit: str) -> str:
    return "in the end" if np.isinf(horizon) else f"within {span(horizon, unit)}"


def lapse(time: float, *, signed: bool = True) -> str:
    """A change in delay, without its unit. Two significant digits are all that it deserves."""
    rounded = float(f"{time:.2g}") if abs(time) < 10 else np.round(time)
    return amount(rounded, signed=signed)


def signed_amount(value: float) -> str:
    return amount(value, signed=True)


def limits(row: Row, shown: Shown = points, prefix: str = "") -> str:
    """The interval of a row of estimates, whose columns may begin with a `prefix`."""
    lower = row[f"{prefix}lower"]
    upper = row[f"{prefix}upper"]
    if np.isnan(lower):
        return UNKNOWN
    if np.isinf(lower):
        return "no limits" if np.isinf(upper) else f"{shown(upper)} or less"
    return f"{shown(lower)} or more" if np.isinf(upper) else f"{shown(lower)} to {shown(upper)}"


def clear(row: Row, prefix: str = "") -> bool:
    """Whether that interval leaves out zero."""
    return bool(row[f"{prefix}lower"] > 0 or row[f"{prefix}upper"] < 0)


def chance(p_value: float) -> str:
    if np.isnan(p_value):
        return UNKNOWN
    return "< 0.001" if p_value < 0.001 else f"{p_value:.2g}"


def day(moment: pd.Timestamp) -> str:
    """A date, with the time of day if it has one."""
    return moment.strftime("%Y-%m-%d" if moment.time() == time() else "%Y-%m-%d %H:%M")


def printable(value: object) -> str:
    """Control characters in users' text are shown, not obeyed."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))


def capitalised(text: str) -> str:
    """Users' names keep their own capitals, and a column's name stays as it is."""
    return text if re.match(r"\S+ = ", text) else text[:1].upper() + text[1:]


def joined(names: Iterable[object], last: str = "and") -> str:
    """Names in a sentence: all of them, or the first few and how many more."""
    texts = list(map(str, names))
    if len(texts) > MOST_NAMED:
        named = texts[: MOST_NAMED - 1]
        texts = [*named, f"{len(texts) - len(named)} others"]
    if len(texts) < 2:
        return "".join(texts)
    return f"{', '.join(texts[:-1])} {last} {texts[-1]}"


def arm_name(label: Label, labels: Sequence[Label], column: Hashable) -> str:
    """Bare numbers, single letters, or yes and no would not read as names."""
    texts = [str(each).lower() for each in labels]
    all_bare = all(len(text) < 2 or text in ("yes", "no") for text in texts)
    return label if isinstance(label, str) and not all_bare else f"{column} = {label}"


def _with_unit(number: str, unit: str) -> str:
    return f"{number} {unit}" if unit and number != UNKNOWN else number
