"""Whom an average is about: everyone, those who could have had any arm, or one arm's own people."""

from dataclasses import replace
from functools import partial

import numpy as np

from latelift.cohort.eligibility import Eligibility
from latelift.inference.propensity import Weighting
from latelift.inference.scores import Scores, ScoreTable, then
from latelift.inference.source import Nuisances, ScoreSource
from latelift.parallel.parts import Parts
from latelift.types import Array


def overlap_weights(source: ScoreSource) -> Parts[Array]:
    """Small wherever any arm is unlikely (Li and Li, 2019)."""
    return source.nuisances.map(partial(_overlap, source.cohort.eligibility))


def treated_weights(arm: int, source: ScoreSource) -> Parts[Array]:
    """Each row's chance of the arm. They go with the scores of `among_treated`."""
    return source.nuisances.map(partial(_chance, source.weighting, source.cohort.eligibility, arm))


def among_treated(table: ScoreTable, arm: int) -> ScoreTable:
    """The efficient scores for those assigned to one arm (Hahn, 1998): predictions are averaged
    over its own rows, and corrections over all rows, by their chance of it."""
    return replace(table, compute=partial(then, table.compute, partial(_own_rows, arm)))


def _overlap(eligibility: Eligibility, chunk: Nuisances) -> Array:
    chances = chunk.propensity * eligibility.of_rows(chunk.rows)
    return 1 / (1 / np.maximum(chances, 1e-9)).sum(axis=1)


def _chance(weighting: Weighting, eligibility: Eligibility, arm: int, chunk: Nuisances) -> Array:
    return (weighting.propensity(chunk) * eligibility.of_rows(chunk.rows))[:, arm]


def _own_rows(arm: int, scores: Scores) -> Scores:
    base = (scores.rows.arm == arm) / scores.propensity[:, arm]
    predicted = base[:, None] * scores.predicted
    value = scores.value - scores.predicted + predicted
    return replace(scores, value=value, predicted=predicted, base=base)
