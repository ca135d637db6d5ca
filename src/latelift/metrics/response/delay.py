"""Scores of the mean delay among those who respond under both of two arms.

With w = min(p0, p1) and m_a the mean delay among responders, that is E[w m_a] / E[w], a mean within
a principal stratum (Frangakis and Rubin, 2002). Each model quantity gets its doubly robust
correction up to the supported horizon. After that only the model speaks.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import expit

from latelift.cohort.rows import Rows
from latelift.inference.followed import Followed
from latelift.inference.source import Estimand, Scores, ScoreTable
from latelift.metrics.response.extrapolation import Extrapolation
from latelift.metrics.response.scores import ResponseSource
from latelift.types import Array

LEAST_RATE = 1e-9


@dataclass(frozen=True, eq=False)
class _Delays:
    """Each (n, n_arms). Errors are the corrections to the model's `rate` and mean `delay`."""

    rows: Rows
    propensity: Array
    rate: Array
    rate_error: Array
    delay: Array
    delay_error: Array
    remainder: Array
    overrun: Array


def delay_tables(source: ResponseSource, reference: int, limit: float) -> Iterator[ScoreTable]:
    """For each other arm, three estimands: the mean delay, with longer ones counted as `limit`;
    the share who respond after the supported horizon; and the mean time by which they overrun it.
    """
    pieces = source.nuisances.map(partial(_delays, source.extrapolation, limit)).kept()
    estimands = [Estimand(bounds=(0.0, float(source.cohort.clock.end(limit))))] * 3
    for arm in range(len(source.cohort.arms)):
        if arm != reference:
            pair = np.array([reference, arm])
            yield ScoreTable(source, estimands, pair, pieces, partial(_scores, pair))


def _delays(model: Extrapolation, horizon: float, chunk: Followed) -> _Delays:
    family, clock = model.scorer.family, model.scorer.clock
    limit, ends = float(clock.end(horizon)), clock.end(model.horizons)
    responded, predicted = model.supported(chunk)
    timed = model.supported(chunk, partial(np.minimum, limit))[0]
    later, parameters = model.remainders(chunk), chunk.parameters.astype(float)

    def mean_within(theta: Array, end: float) -> Array:
        if np.isinf(end):
            return clock.scale * family.mean(theta)
        return clock.scale * family.restricted_mean(end / clock.scale, theta)

    rate, cut = expit(parameters[:, 0]).T, np.minimum(ends, limit)
    whole = np.column_stack([mean_within(theta, limit) for theta in parameters[:, 1:]])
    early = np.column_stack(list(map(mean_within, parameters[:, 1:], cut)))
    early_time = rate * early - (rate - predicted) * cut
    overrun = model.trust * rate * np.maximum(whole - early, 0)
    late_time = later * cut + overrun
    rate = np.maximum(predicted + later, LEAST_RATE)
    delay = (early_time + late_time) / rate
    error = (timed + late_time - delay * (responded + later)) / rate
    propensity = model.scorer.weighting.propensity(chunk)
    return _Delays(
        chunk.rows, propensity, rate, responded - predicted, delay, error, later, overrun
    )


def _scores(pair: Array, chunk: _Delays) -> Scores:
    rate = chunk.rate[:, pair]
    either = rate.min(axis=1, keepdims=True)
    # Near a tie the two arms' corrections are averaged, as either may be the smaller.
    lower = expit(10 * np.diff(np.log(rate))) * [1, -1] + [0, 1]
    base = either + (lower * chunk.rate_error[:, pair]).sum(axis=1, keepdims=True)
    late = [either / rate * part[:, pair] for part in (chunk.remainder, chunk.overrun)]
    predicted = np.hstack([base * chunk.delay[:, pair], *late])
    value = predicted + np.pad(either * chunk.delay_error[:, pair], ((0, 0), (0, 4)))
    return Scores(chunk.rows, value, predicted, chunk.propensity, base=base[:, 0])
