"""The columns of each kind of prediction, for one chunk of coded rows."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from latelift.cohort import Cohort
from latelift.cohort.arms import nearest
from latelift.cohort.roles import pace
from latelift.cohort.rows import Rows
from latelift.errors import InputError
from latelift.metrics.predictor import Predictions, Predictor
from latelift.metrics.response.predictor import CurePredictor
from latelift.metrics.response.strata import preferred, shares
from latelift.types import Array, Label, Table

LIMITS = ("effect", "lower", "upper")
N_CELLS = 64  # of time, for the time gained


def rate(model: Predictor, arm: Label, horizon: float, codes: Array) -> Predictions:
    arms = (model.arms.control, arm) if model.needs_control(arm, horizon) else (arm,)
    fitted = [model.parameters(codes, each) for each in arms]
    return {"rate": model.means(arms, fitted, horizon)[-1]}


def effect(model: Predictor, arm: Label, horizon: float, codes: Array) -> Predictions:
    control, treated = model.means((model.arms.control, arm), _pair(model, arm, codes), horizon)
    return {"effect": treated - control}


def interval(
    model: Predictor, arm: Label, horizon: float, level: float, codes: Array
) -> Predictions:
    limits = model.effect_interval(codes, arm, _pair(model, arm, codes), horizon, level)
    return dict(zip(LIMITS, limits, strict=True))


def delay_effect(model: CurePredictor, arm: Label, codes: Array) -> Predictions:
    control, treated = _pair(model, arm, codes)
    return {"delay_effect": model.mean_delay(treated) - model.mean_delay(control)}


def time_gained(model: CurePredictor, arm: Label, horizon: float, codes: Array) -> Predictions:
    """A response counts for the time from the middle of its cell to the horizon."""
    clock = model.clock
    end = float(clock.end(horizon))
    ends = np.unique(np.minimum(clock.end(np.linspace(0, 1, N_CELLS + 1) ** 2 * horizon), end))
    counts = end - ends + np.diff(ends, prepend=0.0) / 2
    arms = (model.arms.control, arm)
    control, treated = model.curves(arms, _pair(model, arm, codes), ends - clock.resolution)
    return {"time_gained": -np.diff(counts, append=0.0) @ (treated - control)}


def waiting_effect(model: CurePredictor, arm: Label, times: Array, codes: Array) -> Predictions:
    control, treated = _pair(model, arm, codes)
    changes = model.waiting(treated, times) - model.waiting(control, times)
    return {str(k): change for k, change in enumerate(changes.T)}


def strata(model: CurePredictor, arm: Label, codes: Array) -> Predictions:
    arms = (model.arms.control, arm)
    pair = _pair(model, arm, codes)
    rates = model.means(arms, pair, np.inf)
    best = preferred(rates, [model.mean_delay(parameters) for parameters in pair], model.desirable)
    labels = pd.Index(arms).to_numpy()
    return {**shares(rates[0], rates[1], model.desirable), "preferred": labels[best]}


def everything(
    model: Predictor, arms: Sequence[Label], horizon: float, level: float, codes: Array
) -> Predictions:
    labels = [model.arms.control, *arms]
    fitted = [model.parameters(codes, arm) for arm in labels]
    means = model.means(labels, fitted, horizon)
    details = model.details(labels, fitted, horizon)
    columns: Predictions = {f"control_{model.noun}": means[0]}
    for k, arm in enumerate(arms, 1):
        limits = model.effect_interval(codes, arm, [fitted[0], fitted[k]], horizon, level)
        own: Predictions = {f"treated_{model.noun}": means[k]}
        own.update(zip(LIMITS, limits, strict=True))
        own.update(details.by_arm[k])
        ending = f"_{arm}" if len(arms) > 1 else ""
        columns |= {f"{name}{ending}": column for name, column in own.items()}
    columns["preferred"] = pd.Index(labels).to_numpy()[details.best]
    return columns | details.overall


def pending(model: CurePredictor, cohort: Cohort) -> Table:
    """A table of each row's chance of responding in the end. The cohort need not be the model's."""
    if cohort.arms.continuous != model.arms.continuous:
        raise InputError("The model and the cohort must both have doses, or both have arms.")
    model.encoding.require_past(cohort.encoding.past)
    factor = 1 / pace(model.clock.unit, cohort.unit, "The model")
    if model.arms.continuous:
        numbers = nearest(np.array(model.arms.labels), np.array(cohort.arms.labels))
    else:
        numbers = np.array([model.arms.number(label) for label in cohort.arms.labels])

    def chances(piece: tuple[Rows, pd.DataFrame]) -> pd.DataFrame:
        rows, table = piece
        codes = model.encoding.encode(table)
        outcome = replace(rows.outcome, time=rows.time * factor)
        (to_come,) = model.chances(codes, numbers[rows.arm], outcome, np.array([np.inf]))
        return pd.DataFrame({"pending": rows.event + to_come}, index=table.index)

    return cohort.per_person(cohort.parts.zip(cohort.tables), chances)


def dose_curve(
    model: Predictor, cohort: Cohort, doses: Sequence[float], horizon: float
) -> pd.DataFrame:
    model.encoding.require_past(cohort.encoding.past)
    summed = partial(_dose_sums, model, [model.arms.control, *doses], horizon)
    sums = cohort.parts.zip(cohort.tables).sum(summed)
    control, *means = sums[:, 0] / cohort.summary["weight"].sum()
    curve = pd.DataFrame({"dose": doses, model.noun: means, "effect": np.array(means) - control})
    return model.dose_table(curve, sums[1:], horizon)


def _dose_sums(
    model: Predictor, doses: Sequence[float], horizon: float, piece: tuple[Rows, pd.DataFrame]
) -> Array:
    rows, table = piece
    codes = model.encoding.encode(table)
    each = [model.dose_sums(d, model.parameters(codes, d), rows.weight, horizon) for d in doses]
    return np.array(each)


def _pair(model: Predictor, arm: Label, codes: Array) -> list[Array]:
    return [model.parameters(codes, model.arms.control), model.parameters(codes, arm)]
