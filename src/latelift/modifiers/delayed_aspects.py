"""Whether and when people respond, from the doubly robust scores of an analysis."""

from functools import partial

import numpy as np

from latelift.arrays import Array
from latelift.inference import Analysis
from latelift.inference.scores import Scores
from latelift.modifiers.pseudo_outcomes import ArmScores, Aspect, Measure, aspects_of, log_odds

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


def delayed_aspects(analysis: Analysis, horizon: float, scale: str) -> list[Aspect]:
    """Response by `horizon`, and the mean delay among those who respond by then."""
    pairs = analysis.scores(horizon).zip(analysis.scores(horizon, payoff=_delay))
    scores = pairs.map(partial(_scores, horizon=horizon, relative=scale == "odds"))
    return aspects_of(_MEASURES[scale], scores, len(analysis.cohort.arms))


def _delay(times: Array) -> Array:
    return times


def _scores(pair: tuple[Scores, Scores], horizon: float, relative: bool) -> list[ArmScores]:
    """The mean delay is a ratio of two means, E[D 1(D <= t)] / P(D <= t), linearised here."""
    rate, time = pair
    rows, propensity = rate.rows, rate.propensity
    chance = np.maximum(rate.predicted, 1e-6)
    mean = np.maximum(time.predicted / chance, 1e-6 * horizon + 1e-300)
    surprise = (time.value - mean * rate.value) / chance
    when = np.log(mean) + surprise / mean if relative else mean + surprise
    whether = (
        log_odds(rows, rate.value, rate.predicted, propensity)
        if relative
        else ArmScores(rows, rate.value, propensity)
    )
    return [whether, ArmScores(rows, when, propensity * chance, relevance=chance)]
