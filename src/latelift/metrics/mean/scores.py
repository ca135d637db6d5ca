"""Scores of an outcome that is known at once: plain AIPW."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from latelift.errors import Lack, cannot
from latelift.inference.fitted import FittedSource
from latelift.inference.propensity import Weighting
from latelift.inference.scores import Estimand, Payoff, Scores, aipw, notable
from latelift.inference.source import Nuisances
from latelift.learners.likelihoods import Bernoulli, Gaussian
from latelift.response.horizons import Horizons
from latelift.types import Array

LEAST_ROOM = 2.0  # standard deviations
NOT_NORMAL = 0.01  # a p-value


class KnownSource(FittedSource):
    def estimands(self, horizons: Horizons = None, payoff: Payoff | None = None) -> list[Estimand]:
        if horizons is not None or payoff is not None:
            raise cannot("A horizon or a discount", self.measure, Lack.TIME)
        return [self._estimand]

    @property
    def _likelihood(self) -> Bernoulli | Gaussian:
        task = self.training.task
        if isinstance(task.likelihood, Bernoulli):
            return task.likelihood
        return task.likelihood_as(Gaussian)

    @cached_property
    def _estimand(self) -> Estimand:
        """Amounts that are never negative are taken not to be."""
        likelihood = self._likelihood
        if isinstance(likelihood, Bernoulli):
            return Estimand(bounds=(0.0, 1.0), step=1.0)
        rows = self.sample.rows
        residuals = (rows.outcome.value - likelihood.mean(self.sample.own)) / likelihood.scale
        if self.cohort.n_strata > 1:
            residuals -= pd.Series(residuals).groupby(rows.stratum).transform("mean").to_numpy()
        step = float(likelihood.scale * notable(np.abs(residuals), rows.weight))
        low = -np.inf if self._least < 0 else 0.0
        room = (self.cohort.means.min() - low) / likelihood.scale
        normal = _look_normal(residuals, room) and len(rows) == len(self.cohort)
        return Estimand(bounds=(low, np.inf), step=step, centre=likelihood.centre, normal=normal)

    @cached_property
    def _least(self) -> float:
        return min(self.cohort.parts.gather(lambda rows: rows.outcome.value.min(initial=np.inf)))

    @property
    def deviation(self) -> float | None:
        """Zero is no arbitrary point if the outcome starts there, as flags and spending do."""
        if self._least == 0:
            return None
        rows = self.cohort.sample
        within_arm = rows.outcome.value - self.cohort.means[rows.arm]
        return float(np.sqrt(np.average(within_arm**2, weights=rows.weight)))

    def scorer(self, estimands: Sequence[Estimand]) -> Callable[[Nuisances], Scores]:
        return partial(_scores, self._likelihood, self.weighting, len(estimands))


def _look_normal(residuals: Array, room: float) -> bool:
    """By their skew and kurtosis (Jarque and Bera, 1980). A few rows may hide both, but not that
    the mean has little `room` above the least that is possible."""
    deviation = residuals.std()
    if not 0 < LEAST_ROOM * deviation < room:
        return False
    standard = (residuals - residuals.mean()) / deviation
    excess = max(np.mean(standard**4) - 3, 0.0)  # light tails do no harm
    statistic = len(residuals) * (np.mean(standard**3) ** 2 / 6 + excess**2 / 24)
    return bool(chdtrc(2, statistic) > NOT_NORMAL)


def _scores(
    likelihood: Bernoulli | Gaussian, weighting: Weighting, copies: int, chunk: Nuisances
) -> Scores:
    """Beside a metric with several horizons, the scores are the same at each."""
    rows = chunk.rows
    propensity = weighting.propensity(chunk)
    predicted = np.column_stack([likelihood.mean(own) for own in chunk.parameters.astype(float)])
    residual = rows.outcome.value - rows.in_own_arm(predicted)
    value = aipw(rows, predicted, residual, propensity)
    return Scores(rows, np.tile(value, copies), np.tile(predicted, copies), propensity)
