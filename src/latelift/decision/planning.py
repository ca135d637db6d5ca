"""How long a test must run, from the variance that Kaplan-Meier's rate will have (Greenwood's).

People enter evenly until the day of the analysis, so the last of them are hardly followed.
"""

from bisect import bisect_left
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import ndtr

from latelift.errors import InputError, checked_level
from latelift.inference.intervals import PSEUDO_RESPONSES
from latelift.inference.sequential import AT_PLAN, multiplier
from latelift.model.lenders import DRIFT, lenders
from latelift.response.life_table import LEAST_FOLLOWED, STEADINESS
from latelift.types import Array

N_STEPS = 400  # into which the horizon is cut
LONGEST = 36_500  # days that a test may take


def plan(
    *,
    horizon: float,
    per_day: float,
    rate: float | None = None,
    delay: float | None = None,
    lift: float | None = None,
    days: float | None = None,
    power: float = 0.8,
    level: float = 0.95,
    arms: int | None = None,
    shares: Any = None,
    sequential: bool = False,
    history: Any = None,
) -> pd.DataFrame:
    """The days and rows needed to find a lift, or the smallest lift that some days can find.

    Args:
        horizon: The days within which a response counts.
        per_day: How many people enter each day, in all arms together.
        rate: The control's response rate by the horizon.
        delay: The median delay in days, taken to be exponential; 0 for none.
        lift: The relative change in the rate to find: 0.2 is a fifth more, and -0.2 a fifth fewer.
        days: In place of `lift`, the days until the analysis. Give both to get their power.
        power: The chance that the interval of `level` leaves out zero, for each treated arm.
        arms: How many, with the control; by default 2.
        shares: Each arm's share of people, the control's first; by default equal.
        sequential: Whether intervals must hold however often one looks. The power is then that of
            the last look; earlier ones add a little.
        history: A finished study, as in `analyze`. Its control gives the delay, and the rate too
            unless that is given.

    Returns:
        One row, with `days`, `rows`, `power` and `lift`.

    Example:
        >>> plan(rate=0.1, lift=0.2, horizon=14, delay=5, per_day=300)
    """
    horizon = _number("horizon", horizon, 0, LONGEST)
    per_day = _number("per_day", per_day, 0)
    level = checked_level(level)
    power = _number("power", power, 1 - level, 1)
    instants = np.linspace(0, horizon, N_STEPS + 1)
    if history is None:
        curve = _exponential_curve(instants, rate, delay)
    elif delay is None:
        curve = _past_curve(instants, rate, history)
    else:
        raise InputError("history gives the delay. Give one of the two.")
    z = multiplier(level, AT_PLAN if sequential else 0.0)
    design = _Design(instants, curve, _shares(arms, shares), per_day, z)

    if lift is not None:
        design.check_lift(lift)
    if days is not None:
        days = design.checked_days(days)
    elif lift is not None:
        days = design.fewest_days(lift, power)
    else:
        raise InputError("Give the lift to find, or the days that the test may take.")
    if lift is None:
        lift = design.smallest_lift(days, power)
    row = {
        "days": days,
        "rows": round(days * per_day),
        "power": design.power(days, lift),
        "lift": float(lift),
    }
    return pd.DataFrame([row])


@dataclass(frozen=True, eq=False)
class _Design:
    """`curve` is the control's rate by each instant. `shares` are its and the smallest arm's."""

    instants: Array
    curve: Array
    shares: Array
    per_day: float
    z: float

    @property
    def largest_lift(self) -> float:
        """That at which everyone responds."""
        return 1 / self.curve[-1] - 1

    def supports(self, days: float) -> bool:
        """Whether the horizon will be a supported one."""
        followed = 1 - self.instants[-1] / days
        rows = days * self.per_day * self.shares.min()
        return followed >= 0.5 or followed >= max(LEAST_FOLLOWED, STEADINESS / np.sqrt(rows))

    def power(self, days: float, lift: float) -> float:
        silent = 1 - np.outer([1, 1 + lift], self.curve)  # (2, n_instants)
        rows = days * self.per_day * self.shares  # (2,)
        middles = (self.instants[1:] + self.instants[:-1]) / 2
        followed = 1 - middles / days
        greenwood = silent[:, -1] ** 2 * (np.diff(1 / silent) @ (1 / followed)) / rows
        variance = greenwood + PSEUDO_RESPONSES / 2 / rows**2
        shift = abs(lift) * self.curve[-1] / np.sqrt(variance.sum())
        return float(ndtr(shift - self.z) + ndtr(-shift - self.z))

    def fewest_days(self, lift: float, power: float) -> int:
        return _fewest(lambda days: self.supports(days) and self.power(days, lift) >= power)

    def smallest_lift(self, days: float, power: float) -> float:
        most = 0.999 * self.largest_lift
        if self.power(days, most) < power:
            raise InputError(f"No lift can be found in {days:g} days. Allow more days or people.")
        return brentq(lambda lift: self.power(days, lift) - power, 0, most)

    def check_lift(self, lift: float) -> None:
        if _number("lift", lift, -1) == 0:
            raise InputError("lift must not be 0: no test can find that.")
        if lift >= self.largest_lift:
            raise InputError(f"A lift of {lift:g} on a rate of {self.curve[-1]:.3g} passes 100%.")

    def checked_days(self, days: float) -> float:
        days = _number("days", days, 0, LONGEST + 1)
        if not self.supports(days):
            horizon = self.instants[-1]
            raise InputError(
                f"After {days:g} days, too few people will have been followed for {horizon:g}. "
                f"Allow at least {_fewest(self.supports)} days, or shorten the horizon."
            )
        return days


def _exponential_curve(instants: Array, rate: float | None, delay: float | None) -> Array:
    """The control's rate by each instant, from its median delay."""
    if rate is None or delay is None:
        raise InputError("Give rate and delay, or a finished study as history.")
    median = _number("delay", delay, 0) if delay != 0 else 1e-9
    return _ending_at(rate, -np.expm1(-np.log(2) * instants / median))


def _past_curve(instants: Array, rate: float | None, history: Any) -> Array:
    """The control's rate by each instant, as it was in a finished study."""
    horizon = instants[-1]
    (shape,) = lenders(history, DRIFT, "days").shapes([None])
    if shape is None or not shape.at(horizon):
        raise InputError(f"The history's control has too few responses by day {horizon:g}.")
    if horizon > shape.ends[-1] and shape.later[2] > 0.25:
        raise InputError(f"The history shows only {shape.ends[-1]:g} days, not {horizon:g}.")
    curve = shape.at(instants + shape.step * instants / horizon) * shape.rate
    return curve.clip(0, 0.999) if rate is None else _ending_at(rate, curve)


def _ending_at(rate: float, curve: Array) -> Array:
    return curve / curve[-1] * _number("rate", rate, 0, 1)


def _shares(arms: int | None, shares: Any) -> Array:
    """The control's share of people, and the smallest other arm's."""
    if arms is not None and not (isinstance(arms, Integral) and 2 <= int(arms) <= 1_000):
        raise InputError(f"arms counts the control too, so it must be 2 or more, not {arms!r}.")
    if shares is None:
        return np.full(2, 1 / (arms or 2))
    given = list(shares.values() if isinstance(shares, Mapping) else np.ravel(shares))
    each = np.array([_number("Each of shares", share, 0) for share in given])
    if len(each) < 2 or (arms is not None and len(each) != arms):
        raise InputError(f"Give one share for each arm, the control's first, not {shares!r}.")
    if each.max() < 1 and abs(each.sum() - 1) > 0.021:
        raise InputError(f"shares add up to {each.sum():g}. Give fractions of 1, or whole ratios.")
    return np.array([each[0], each[1:].min()]) / each.sum()


def _fewest(enough: Callable[[int], bool]) -> int:
    if not enough(LONGEST):
        raise InputError("That would take over 100 years. Plan for a larger lift, or more people.")
    return bisect_left(range(1, LONGEST + 1), True, key=enough) + 1


def _number(name: str, value: object, low: float, high: float = np.inf) -> float:
    if isinstance(value, Real) and not isinstance(value, bool) and low < float(value) < high:
        return float(value)
    below = f" and below {high:g}" if np.isfinite(high) else ""
    raise InputError(f"{name} must be a number above {low:.3g}{below}, not {value!r}.")
