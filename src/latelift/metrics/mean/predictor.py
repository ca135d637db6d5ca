"""The predictor of an outcome that is known at once."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import expit

from latelift.learners.likelihoods import Gaussian
from latelift.learners.protocol import Saved
from latelift.learners.training import Training
from latelift.metrics.fitted_predictor import FittedPredictor
from latelift.metrics.predictor import Common
from latelift.storage.archive import keyed, named
from latelift.types import Array, Label

_MEAN = {"binary": "binary", "centre": "centre", "scale": "scale"}


@dataclass(frozen=True, eq=False, kw_only=True)
class MeanPredictor(FittedPredictor):
    """The one parameter is a logit if `binary`, and otherwise (mean - centre) / scale."""

    binary: bool = True
    centre: float = 0.0
    scale: float = 1.0
    kind: ClassVar[str] = "mean"

    @staticmethod
    def of(measure: str, desirable: bool, training: Training) -> "MeanPredictor":
        fits = FittedPredictor.trained(measure, desirable, training)
        fitted = training.task.likelihood
        if isinstance(fitted, Gaussian):
            return MeanPredictor(**fits, binary=False, centre=fitted.centre, scale=fitted.scale)
        return MeanPredictor(**fits)

    def mean(self, arm: Label, parameters: Array, horizon: float) -> Array:
        if self.binary:
            return expit(parameters[0])
        return self.centre + self.scale * parameters[0].astype(float)

    def mean_gradient(self, arm: Label, parameters: Array, horizon: float) -> Array:
        if self.binary:
            return expit(parameters) * expit(-parameters)
        return np.full(parameters.shape, self.scale)

    @property
    def largest_effect(self) -> float:
        return 1.0 if self.binary else np.inf

    def pack_own(self) -> Saved:
        settings, arrays = super().pack_own()
        return settings | {"mean": keyed(self, _MEAN)}, arrays

    @classmethod
    def unpack_own(cls, saved: Saved, common: Common) -> "MeanPredictor":
        settings, _ = saved
        return cls(**cls.restored(saved, common), **named(settings["mean"], _MEAN))
