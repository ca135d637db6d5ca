"""Scores of an outcome that is known at once: plain AIPW."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from latelift.inference.propensity import Weighting
from latelift.inference.source import (
    Estimand,
    Nuisances,
    Payoff,
    Scores,
    ScoreSource,
    aipw,
    notable,
)
from latelift.learners.likelihoods import Bernoulli, Gaussian


class KnownSource(ScoreSource):
    def estimands(self, horizons: Any = None, payoff: Payoff | None = None) -> list[Estimand]:
        if horizons is not None or payoff is not None:
            self.cohort.require_times("A horizon or a discount")
        return [self._estimand]

    @cached_property
    def _estimand(self) -> Estimand:
        """Amounts that are never negative are taken not to be."""
        likelihood, rows = self.training.task.likelihood, self.sample.rows
        if isinstance(likelihood, Bernoulli):
            return Estimand(bounds=(0.0, 1.0), step=1.0)
        sizes = np.abs(rows.outcome.value - likelihood.mean(self.sample.own)) / likelihood.scale
        step = likelihood.scale * notable(sizes, rows.weight)
        negative = self.cohort.parts.sum(lambda some: int((some.outcome.value < 0).sum()))
        return Estimand(bounds=(-np.inf if negative else 0.0, np.inf), step=float(step))

    def scorer(self, estimands: Sequence[Estimand]) -> Callable[[Nuisances], Scores]:
        return partial(_scores, self.training.task.likelihood, self.weighting)


def _scores(likelihood: Bernoulli | Gaussian, weighting: Weighting, chunk: Nuisances) -> Scores:
    rows, propensity = chunk.rows, weighting.propensity(chunk)
    predicted = np.column_stack([likelihood.mean(own) for own in chunk.parameters.astype(float)])
    residual = rows.outcome.value - rows.in_own_arm(predicted)
    return Scores(rows, aipw(rows, predicted, residual, propensity), predicted, propensity)
