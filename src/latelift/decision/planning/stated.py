"""A metric's noise from a few numbers, or from the curve of a finished study."""

from numbers import Real

import numpy as np

from latelift.decision.planning.noise import Noise, OfBits, OfCurve
from latelift.errors import InputError
from latelift.model.lenders import DRIFT, History, lenders
from latelift.types import Array

N_STEPS = 400  # into which the horizon is cut


def of_rate(horizon: float | None, rate: float, delay: float | None) -> Noise:
    """With an exponential delay of this median. Without a horizon, it is known at once."""
    if horizon is None and delay:
        raise InputError("With a delay, give the horizon within which a response counts.")
    if horizon is not None and delay is None:
        raise InputError("Give rate and delay, mean and sd, or a finished study as history.")
    if horizon is None:
        return OfCurve(times=np.zeros(1), curve=_ending_at(rate, np.array([0.0, 1.0])))
    median = number("delay", delay, 0) if delay != 0 else 1e-9
    instants = _instants(horizon)
    curve = -np.expm1(-np.log(2) * instants / median)
    return OfCurve(times=_middles(instants), curve=_ending_at(rate, curve))


def of_spread(horizon: float | None, mean: float, sd: float | None) -> Noise:
    """With a horizon, it is a total that builds up evenly."""
    sd = number("sd", sd, 0)
    times = np.zeros(1) if horizon is None else _middles(_instants(horizon))
    return OfBits(times=times, step=sd, mean=mean, control=np.full(len(times), sd**2 / len(times)))


def of_past_curve(horizon: float, rate: float | None, history: History) -> Noise:
    """With the delays of a finished study's control, and its rate unless that is given."""
    shapes = lenders(history, DRIFT, "days").shapes("response", [None])
    if not shapes:
        raise InputError("The history has no first response with times. Name a metric as measure.")
    (shape,) = shapes
    instants = _instants(horizon)
    if shape is None or not shape.at(instants)[-1]:
        raise InputError(f"The history's control has too few responses by day {horizon:g}.")
    if horizon > shape.ends[-1] and shape.later[2] > 0.25:
        raise InputError(f"The history shows only {shape.ends[-1]:g} days, not {horizon:g}.")
    curve = shape.at(instants + shape.step * instants / horizon) * shape.rate
    curve = curve.clip(0, 0.999) if rate is None else _ending_at(rate, curve)
    return OfCurve(times=_middles(instants), curve=curve)


def number(name: str, value: object, low: float, high: float = np.inf) -> float:
    if isinstance(value, Real) and not isinstance(value, bool) and low < float(value) < high:
        return float(value)
    below = f" and below {high:g}" if np.isfinite(high) else ""
    raise InputError(f"{name} must be a number above {low:.3g}{below}, not {value!r}.")


def _instants(horizon: float) -> Array:
    return np.linspace(0, horizon, N_STEPS + 1)


def _middles(instants: Array) -> Array:
    return (instants[1:] + instants[:-1]) / 2


def _ending_at(rate: float, curve: Array) -> Array:
    return curve / curve[-1] * number("rate", rate, 0, 1)
