"""Numbers, times and labels as people read them."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

UNKNOWN = "n/a"  # in place of a missing number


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


def limits(row: Mapping[str, Any], shown: Callable[[float], str] = points) -> str:
    """The interval of a row of estimates."""
    if np.isnan(row["lower"]):
        return UNKNOWN
    return f"{shown(row['lower'])} to {shown(row['upper'])}"


def chance(p_value: float) -> str:
    if np.isnan(p_value):
        return UNKNOWN
    return "< 0.001" if p_value < 0.001 else f"{p_value:.2g}"


def day(moment: pd.Timestamp) -> str:
    """A date, with the time of day if it has one."""
    return moment.strftime("%Y-%m-%d" if moment == moment.normalize() else "%Y-%m-%d %H:%M")


def printable(value: object) -> str:
    """Control characters in users' text are shown, not obeyed."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))
