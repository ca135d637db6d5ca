"""Whether and when people respond, from the doubly robust scores of an analysis."""

from dataclasses import replace
from functools import partial

import numpy as np

from latelift.inference.source import Scores, ScoreSource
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


def delayed_aspects(source: ScoreSource, horizon: float, scale: str) -> list[Aspect]:
    """Response by `horizon`, and the mean delay among those who respond by then."""
    rate, time = (
        source.scorer(source.estimands(horizon, payoff)) for payoff in (None, np.positive)
    )
    score = partial(_scores, horizon=horizon, relative=scale == "odds")
    scores = source.nuisances.map(lambda chunk: score(rate(chunk), time(chunk)))
    return aspects_of(source, horizon, _MEASURES[scale], scores)


def _scores(rate: Scores, time: Scores, horizon: float, relative: bool) -> list[ArmScores]:
    """The mean delay is a ratio of two means, E[D 1(D <= t)] / P(D <= t), linearised here."""
    chance = np.maximum(rate.predicted, 1e-6)
    mean = np.maximum(time.predicted / chance, 1e-6 * horizon + 1e-300)
    when = replace(rate, value=mean + (time.value - mean * rate.value) / chance, predicted=mean)
    when = transformed(when, np.log(mean), 1 / mean) if relative else when
    whether = log_odds(rate) if relative else ArmScores(rate, rate.propensity)
    return [whether, ArmScores(when, rate.propensity * chance, relevance=chance)]
