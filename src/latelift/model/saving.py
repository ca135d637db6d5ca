"""A predictor as the settings and arrays of a model file."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from latelift.cohort import saving as cohort_saving
from latelift.cohort.clock import Clock
from latelift.learners import registry
from latelift.learners.additive import AdditiveFit
from latelift.learners.protocol import Saved
from latelift.metrics.mean.predictor import MeanPredictor
from latelift.metrics.predictor import Predictor
from latelift.metrics.response.predictor import CurePredictor
from latelift.metrics.response.recalibration import Course
from latelift.metrics.shrinkage import Shrinkage
from latelift.metrics.total.predictor import TotalPredictor
from latelift.model import answers
from latelift.response.calendar_time import Periods
from latelift.response.follow_up import Tail
from latelift.response.loan import Loan
from latelift.response.mean_curve import MeanCurve
from latelift.storage.archive import keyed, named, under, within
from latelift.types import Array

# Each key in the file, and the attribute that it holds. Keys never change; attributes may.
_MODEL = {"desirable": "desirable", "inflation": "inflation", "behind": "behind"}
_CURE = {"remainders": "remainders", "restricted": "restricted"}
_CLOCK = {"unit": "unit", "scale": "scale", "resolution": "resolution", "earliest": "earliest"}
_TAIL = {"horizon": "horizon", "longest": "longest", "seen": "seen", "low": "low", "high": "high"}
_TAIL |= {"plateau": "plateau", "borrowed": "borrowed", "gone": "gone"}
_LOAN = {"ends": "ends", "growth": "growth"}
_FIT_OF_LOAN = {"conflict": "conflict", "stretch": "stretch"}
_PERIODS = {"cuts": "cuts", "shares": "shares"}
_COURSE = {"ends": "ends", "observed": "observed", "expected": "expected", "counts": "counts"}
_COURSE |= {"staying": "staying"}
_SHRINKAGE = {"horizons": "horizons", "averages": "averages", "bounds": "bounds"}
_MEAN = {"binary": "binary", "centre": "centre", "scale": "scale"}
_TOTAL = {"scale": "scale", "exposed": "exposed"}
_CURVE = {"ends": "ends", "total": "total", "exposure": "exposure"}
_TIMES = {"turn": "turn", "horizon": "horizon"}


def pack_each(models: Mapping[str, Predictor]) -> Saved:
    """The first measure's predictor, with the others under "measures"."""
    (measure, first), *others = models.items()
    settings, arrays = pack(first)
    settings |= {"measure": measure, "measures": {}}
    for name, model in others:
        settings["measures"][name], own = pack(model)
        arrays |= under(f"measures/{name}", own)
    return settings, arrays


def unpack_each(settings: Mapping[str, Any], arrays: Mapping[str, Array]) -> dict[str, Predictor]:
    models = {settings.get("measure", "response"): unpack(settings, arrays)}
    for name, about in settings.get("measures", {}).items():
        models[name] = unpack(about, within(arrays, f"measures/{name}"))
    return models


def pack(model: Predictor) -> Saved:
    settings, arrays = keyed(model, _MODEL), dict[str, Array]()
    settings["shares"] = {str(k): drawn.share for k, drawn in model.shrinkages.items()}
    for k, drawn in model.shrinkages.items():
        arrays |= under(f"shrinkage{k}", keyed(drawn, _SHRINKAGE))
    if model.periods:
        arrays |= under("periods", keyed(model.periods, _PERIODS))
    if isinstance(model, CurePredictor):
        settings |= keyed(model, _CURE) | {"clock": keyed(model.clock, _CLOCK)}
        settings["tails"] = [keyed(tail, _TAIL) for tail in model.tails]
        settings["family"] = registry.describe(model.family)
        for k, course in enumerate(model.courses):
            arrays |= under(f"course{k}", keyed(course, _COURSE))
        settings["loans"] = {str(k): keyed(x, _FIT_OF_LOAN) for k, x in model.loans.items()}
        for k, loan in model.loans.items():
            arrays |= under(f"loan{k}", keyed(loan, _LOAN))
    elif isinstance(model, TotalPredictor):
        settings |= {"clock": keyed(model.clock, _CLOCK), "total": keyed(model.curve, _TIMES)}
        arrays |= under("total", keyed(model, _TOTAL) | keyed(model.curve, _CURVE))
    else:
        settings["mean"] = keyed(model, _MEAN)
    for name, (about, own) in {
        "cohort": cohort_saving.pack(model.encoding, model.arms),
        "fit": registry.save_fit(model.fit),
        "anchor": model.anchor.save(),
    }.items():
        settings[name] = about
        arrays |= under(name, own)
    return settings, arrays


def unpack(settings: Mapping[str, Any], arrays: Mapping[str, Array]) -> Predictor:
    """The predictor, tried on one row so that damage shows now and not at some later call."""
    encoding, arms = cohort_saving.unpack(settings["cohort"], within(arrays, "cohort"))
    periods = Periods(**named(saved, _PERIODS)) if (saved := within(arrays, "periods")) else None
    fitted = periods.widened(encoding) if periods else encoding
    courses = (within(arrays, f"course{k}") for k in range(len(arms)))
    shared: dict[str, Any] = named(settings, _MODEL) | {
        "encoding": encoding,
        "arms": arms,
        "periods": periods,
        "shrinkages": {
            int(k): Shrinkage(share, **named(within(arrays, f"shrinkage{k}"), _SHRINKAGE))
            for k, share in settings.get("shares", {}).items()
        },
        "fit": registry.load_fit((settings["fit"], within(arrays, "fit")), fitted, arms),
        "anchor": AdditiveFit.load((settings["anchor"], within(arrays, "anchor")), fitted, arms),
    }
    model: Predictor
    if "mean" in settings:
        model = MeanPredictor(**shared, **named(settings["mean"], _MEAN))
    elif "total" in settings:
        saved, clock = within(arrays, "total"), Clock(**named(settings["clock"], _CLOCK))
        curve = MeanCurve(**named(saved, _CURVE), **named(settings["total"], _TIMES))
        model = TotalPredictor(**shared, **named(saved, _TOTAL), clock=clock, curve=curve)
    else:
        model = CurePredictor(
            **shared,
            **named(settings, _CURE),
            clock=Clock(**named(settings["clock"], _CLOCK)),
            family=registry.restore(settings["family"]),
            tails=[
                Tail(**named({"borrowed": False, "gone": 0.0} | tail, _TAIL))
                for tail in settings["tails"]
            ],
            courses=[Course(**named(course, _COURSE)) for course in courses if course],
            loans={
                int(k): Loan(**named(within(arrays, f"loan{k}"), _LOAN), **named(x, _FIT_OF_LOAN))
                for k, x in settings.get("loans", {}).items()
            },
        )
    codes = np.array([[feature.size - 1 for feature in encoding.features]], np.uint8)
    tried = answers.everything(model, arms.labels[-1:], np.inf, 0.95, codes)
    if not all(np.isfinite(tried[name]).all() for name in ("effect", "lower", "upper")):
        raise ValueError("its predictions are not numbers")
    return model
