"""Whether and when people respond, from the doubly robust scores of an analysis."""

from dataclasses import replace
from functools import partial

import numpy as np

from latelift.inference.scores import Scores, unchanged
from latelift.inference.source import ScoreSource
from latelift.modifiers.basis import Basis
from latelift.modifiers.pseudo_outcomes import (
    ArmScores,
    Aspect,
    Measure,
    aspects_of,
    log_odds,
    transformed,
)

_MEASURES = {
    "difference": (
        Measure("whether", "difference in response rates", 0.5, step=1.0),
        Measure("when", "difference in mean delays", 0.5),
    ),
    "odds": (
        Measure("whether", "log odds ratio", 0.5),
        Measure("when", "log ratio of mean delays", 0.5),
    ),
}


def delayed_aspects(
    source: ScoreSource, basis: Basis, horizon: float | None, scale: str
) -> list[Aspect]:
    """Response by `horizon`, and the mean delay among those who respond by then."""
    rate = source.at(horizon)
    time = source.at(horizon, payoff=np.positive)
    score = partial(_scores, horizon=rate.horizon, relative=scale == "odds")
    both = rate.map(unchanged).zip(time.map(unchanged))
    return aspects_of(source, rate.horizon, _MEASURES[scale], both.map(lambda pair: score(*pair)))


def _scores(rate: Scores, time: Scores, horizon: float, relative: bool) -> list[ArmScores]:
    """The mean delay is a ratio of two means, E[D 1(D <= t)] / P(D <= t), linearised here."""
    chance = np.maximum(rate.predicted, 1e-6)
    mean = np.maximum(time.predicted / chance, 1e-6 * horizon + 1e-300)
    when = replace(rate, value=mean + (time.value - mean * rate.value) / chance, predicted=mean)
    whether = ArmScores(rate, rate.propensity)
    if relative:
        when = transformed(when, np.log(mean), 1 / mean)
        whether = log_odds(rate)
    return [whether, ArmScores(when, rate.propensity * chance, relevance=chance)]
