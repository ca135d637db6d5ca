"""A predictor as the settings and arrays of a model file."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from latelift.archive import under, within
from latelift.arrays import Array
from latelift.cohort import saving as cohort_saving
from latelift.cohort.clock import Clock
from latelift.learners import registry
from latelift.learners.additive import AdditiveFit
from latelift.learners.protocol import Saved
from latelift.model import answers
from latelift.model.predictor import Predictor
from latelift.response.follow_up import Tail

_PLAIN = ("desirable", "inflation", "behind", "remainders", "restricted")


def pack(model: Predictor) -> Saved:
    settings: dict[str, Any] = {name: getattr(model, name) for name in _PLAIN}
    settings["clock"], settings["tails"] = vars(model.clock), [vars(tail) for tail in model.tails]
    settings["family"] = registry.describe(model.family)
    arrays: dict[str, Array] = {}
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
    model = Predictor(
        encoding,
        arms,
        Clock(**settings["clock"]),
        registry.restore(settings["family"]),
        registry.load_fit((settings["fit"], within(arrays, "fit")), encoding, arms),
        AdditiveFit.load((settings["anchor"], within(arrays, "anchor")), encoding, arms),
        [Tail(**tail) for tail in settings["tails"]],
        **{name: settings[name] for name in _PLAIN},
    )
    codes = np.array([[feature.size - 1 for feature in encoding.features]], np.uint8)
    tried = answers.everything(model, arms.labels[-1:], np.inf, 0.95, codes)
    if not all(np.isfinite(tried[name]).all() for name in ("effect", "lower", "upper")):
        raise ValueError("its predictions are not numbers")
    return model
