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
from latelift.inference.scores import Estimand, Scores, ScoreTable
from latelift.metrics.response.extrapolation import Extrapolation
from latelift.metrics.response.scores import ResponseSource
from latelift.types import Array

LEAST_RATE = 1e-9  # the smallest response rate that is divided by
TIE_SHARPNESS = 10  # per unit of log rate: how fast the smaller of two rates takes over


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
    longest = float(source.cohort.clock.end(limit))
    estimands = [Estimand(bounds=(0.0, longest))] * 3
    for arm in range(len(source.cohort.arms)):
        if arm != reference:
            pair = np.array([reference, arm])
            yield ScoreTable(source, estimands, pair, pieces, partial(_scores, pair))


def _delays(model: Extrapolation, horizon: float, chunk: Followed) -> _Delays:
    clock = model.scorer.clock
    limit = float(clock.end(horizon))
    cut = np.minimum(clock.end(model.horizons), limit)  # (n_arms,): where the scores stop

    # Scores and the model's predictions up to the cut. From here on, all are (n, n_arms).
    rate_score, early_rate = model.supported(chunk)
    time_score, _ = model.supported(chunk, partial(np.minimum, limit))
    late_rate = model.remainders(chunk)

    parameters = chunk.parameters.astype(float)
    eventual_rate = expit(parameters[:, 0]).T
    mean_to_limit = _restricted_means(model, parameters, np.full(len(cut), limit))
    mean_to_cut = _restricted_means(model, parameters, cut)

    # Expected delays, counting 0 for anyone who does not respond before the cut, or after it.
    early_time = eventual_rate * mean_to_cut - (eventual_rate - early_rate) * cut
    overrun = model.trust * eventual_rate * np.maximum(mean_to_limit - mean_to_cut, 0)
    late_time = late_rate * cut + overrun

    rate = np.maximum(early_rate + late_rate, LEAST_RATE)
    delay = (early_time + late_time) / rate
    return _Delays(
        rows=chunk.rows,
        propensity=model.scorer.weighting.propensity(chunk),
        rate=rate,
        rate_error=rate_score - early_rate,
        delay=delay,
        delay_error=(time_score + late_time - delay * (rate_score + late_rate)) / rate,
        remainder=late_rate,
        overrun=overrun,
    )


def _restricted_means(model: Extrapolation, parameters: Array, ends: Array) -> Array:
    """(n, n_arms): the mean delay of responders, with longer ones counted as their arm's end."""
    family = model.scorer.family
    scale = model.scorer.clock.scale
    columns = []
    for theta, end in zip(parameters[:, 1:], ends, strict=True):
        mean = family.mean(theta) if np.isinf(end) else family.restricted_mean(end / scale, theta)
        columns.append(scale * mean)
    return np.column_stack(columns)


def _scores(pair: Array, chunk: _Delays) -> Scores:
    rate = chunk.rate[:, pair]  # (n, 2)
    both = rate.min(axis=1, keepdims=True)  # w
    # Near a tie the two arms' corrections are averaged, as either may be the smaller.
    first_is_smaller = expit(TIE_SHARPNESS * np.diff(np.log(rate)))
    is_smaller = np.hstack([first_is_smaller, 1 - first_is_smaller])
    base = both + (is_smaller * chunk.rate_error[:, pair]).sum(axis=1, keepdims=True)

    delay = base * chunk.delay[:, pair]
    correction = both * chunk.delay_error[:, pair]
    late_share = both / rate * chunk.remainder[:, pair]
    overrun = both / rate * chunk.overrun[:, pair]
    predicted = np.hstack([delay, late_share, overrun])
    value = np.hstack([delay + correction, late_share, overrun])
    return Scores(chunk.rows, value, predicted, chunk.propensity, base=base[:, 0])
