"""The predictor of an outcome that is known at once."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from latelift.learners.likelihoods import Gaussian
from latelift.learners.training import Training
from latelift.metrics.predictor import Predictor
from latelift.types import Array


@dataclass(frozen=True, eq=False)
class MeanPredictor(Predictor):
    """The one parameter is a logit if `binary`, and otherwise (mean - centre) / scale."""

    binary: bool = True
    centre: float = 0.0
    scale: float = 1.0

    @staticmethod
    def of(training: Training) -> "MeanPredictor":
        shared, likelihood = Predictor.shared(training), training.task.likelihood
        if isinstance(likelihood, Gaussian):
            return MeanPredictor(
                **shared, binary=False, centre=likelihood.centre, scale=likelihood.scale
            )
        return MeanPredictor(**shared)

    def mean(self, arm: Any, parameters: Array, horizon: float) -> Array:
        return expit(parameters[0]) if self.binary else self.centre + self.scale * parameters[0]

    def mean_gradient(self, arm: Any, parameters: Array, horizon: float) -> Array:
        if self.binary:
            return expit(parameters) * expit(-parameters)
        return np.full(parameters.shape, self.scale)

    @property
    def largest_effect(self) -> float:
        return 1.0 if self.binary else np.inf
