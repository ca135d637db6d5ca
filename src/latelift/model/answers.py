"""The columns of each kind of prediction, for one chunk of coded rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from latelift.cohort import Cohort
from latelift.cohort.arms import nearest
from latelift.cohort.roles import pace
from latelift.cohort.rows import Rows
from latelift.errors import InputError
from latelift.metrics.predictor import Predictor
from latelift.metrics.response.predictor import CurePredictor
from latelift.metrics.response.strata import preferred, shares
from latelift.types import Array

Columns = dict[Any, Any]
LIMITS = ("effect", "lower", "upper")
N_CELLS = 64


def rate(model: Predictor, arm: Any, horizon: float, codes: Array) -> Columns:
    arms = (model.arms.control, arm) if model.shrinkage(arm) else (arm,)
    return {"rate": model.means(arms, [model.parameters(codes, a) for a in arms], horizon)[-1]}


def effect(model: Predictor, arm: Any, horizon: float, codes: Array) -> Columns:
    control, treated = model.means((model.arms.control, arm), _pair(model, arm, codes), horizon)
    return {"effect": treated - control}


def interval(model: Predictor, arm: Any, horizon: float, level: float, codes: Array) -> Columns:
    limits = model.effect_interval(codes, arm, _pair(model, arm, codes), horizon, level)
    return dict(zip(LIMITS, limits, strict=True))


def delay_effect(model: CurePredictor, arm: Any, codes: Array) -> Columns:
    control, treated = _pair(model, arm, codes)
    return {"delay_effect": model.mean_delay(treated) - model.mean_delay(control)}


def time_gained(model: CurePredictor, arm: Any, horizon: float, codes: Array) -> Columns:
    """A response counts for the time from the middle of its cell to the horizon."""
    clock, end = model.clock, float(model.clock.end(horizon))
    ends = np.unique(np.minimum(clock.end(np.linspace(0, 1, N_CELLS + 1) ** 2 * horizon), end))
    counts = end - ends + np.diff(ends, prepend=0.0) / 2
    control, treated = (model.counted(a, codes, ends, counts) for a in (model.arms.control, arm))
    if not (drawn := model.shrinkage(arm)):
        return {"time_gained": treated - control}
    average = -np.diff(counts, append=0.0) @ drawn.average(ends - clock.resolution)
    return {"time_gained": drawn.share * (treated - control) + (1 - drawn.share) * average}


def waiting_effect(model: CurePredictor, arm: Any, times: Array, codes: Array) -> Columns:
    control, treated = _pair(model, arm, codes)
    return dict(enumerate((model.waiting(treated, times) - model.waiting(control, times)).T))


def strata(model: CurePredictor, arm: Any, codes: Array) -> Columns:
    pair = _pair(model, arm, codes)
    control, treated = rates = model.means((model.arms.control, arm), pair, np.inf)
    best = preferred(rates, [model.mean_delay(parameters) for parameters in pair], model.desirable)
    labels = pd.Index([model.arms.control, arm]).to_numpy()
    return shares(control, treated, model.desirable) | {"preferred": labels[best]}


def everything(
    model: Predictor, arms: Sequence[Any], horizon: float, level: float, codes: Array
) -> Columns:
    labels = [model.arms.control, *arms]
    each = [model.parameters(codes, arm) for arm in labels]
    cure = model if isinstance(model, CurePredictor) else None
    means, noun = model.means(labels, each, horizon), "rate" if cure else "mean"
    best = np.argmax(np.array(means) * (1 if model.desirable else -1), axis=0)
    further: list[Columns] = [{}] * len(labels)
    if cure:
        rates, delays = (
            cure.means(labels, each, np.inf),
            [cure.mean_delay(p) for p in each],
        )
        best = preferred(rates, delays, cure.desirable)
        further = [
            {"delay_effect": delay - delays[0], **shares(rates[0], rate, cure.desirable)}
            for rate, delay in zip(rates, delays, strict=True)
        ]
    columns: Columns = {f"control_{noun}": means[0]}
    for k, arm in enumerate(arms, 1):
        limits = model.effect_interval(codes, arm, [each[0], each[k]], horizon, level)
        own = {f"treated_{noun}": means[k], **dict(zip(LIMITS, limits, strict=True)), **further[k]}
        columns |= {f"{name}_{arm}" if len(arms) > 1 else name: c for name, c in own.items()}
    columns["preferred"] = pd.Index(labels).to_numpy()[best]
    if cure:
        verdict = np.zeros(len(codes), np.int8)
        columns["verdict"] = pd.Categorical.from_codes(verdict, [cure.verdict(*labels)])
        if cure.loans:
            columns["borrowed"] = np.full(len(codes), any(cure.loan(a, horizon) for a in labels))
    return columns


def pending(model: CurePredictor, cohort: Cohort) -> Any:
    """A table of each row's chance of responding in the end. The cohort need not be the model's."""
    if not isinstance(cohort, Cohort) or cohort.plain:
        raise InputError("pending needs a Cohort with times, to know how long each row has waited.")
    if cohort.arms.continuous != model.arms.continuous:
        raise InputError("The model and the cohort must both have doses, or both have arms.")
    factor = 1 / pace(model.clock.unit, cohort.unit, "The model")
    if model.arms.continuous:
        numbers = nearest(np.array(model.arms.labels), np.array(cohort.arms.labels))
    else:
        numbers = np.array([model.arms.number(label) for label in cohort.arms.labels])

    def chances(piece: tuple[Rows, pd.DataFrame]) -> pd.DataFrame:
        rows, table = piece
        codes, outcome = (
            model.encoding.encode(table),
            replace(rows.outcome, time=rows.time * factor),
        )
        chance = (
            rows.event + model.chances(codes, numbers[rows.arm], outcome, np.array([np.inf]))[0]
        )
        return pd.DataFrame({"pending": chance}, index=table.index)

    return cohort.parts.zip(cohort.tables).frame(chances)


def dose_curve(model: Predictor, cohort: Cohort, doses: Any, horizon: float) -> pd.DataFrame:
    def totals(piece: tuple[Rows, pd.DataFrame]) -> Array:
        weight, codes, found = piece[0].weight, model.encoding.encode(piece[1]), []
        for dose in (model.arms.control, *doses):
            parameters = model.parameters(codes, dose)
            found.append([weight @ model.mean(dose, parameters, horizon)])
            if isinstance(model, CurePredictor):
                responders = weight * model.mean(dose, parameters, np.inf)
                found[-1] += [responders @ model.mean_delay(parameters), responders.sum()]
        return np.array(found)

    total, *timing = cohort.parts.zip(cohort.tables).sum(totals).T
    means, effects = total[1:] / len(cohort), (total[1:] - total[0]) / len(cohort)
    if not isinstance(model, CurePredictor):
        return pd.DataFrame({"dose": doses, "mean": means, "effect": effects})
    columns = {"dose": doses, "horizon": horizon, "rate": means, "effect": effects}
    delays, verdict = (timing[0] / timing[1])[1:], model.verdict(model.arms.control)
    return pd.DataFrame(columns | {"delay": delays, "verdict": verdict})


def _pair(model: Predictor, arm: Any, codes: Array) -> list[Array]:
    return [model.parameters(codes, a) for a in (model.arms.control, arm)]
