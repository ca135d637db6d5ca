"""How well a model's effects fit people whom it has not seen."""

from functools import partial

import numpy as np
import pandas as pd

from latelift.cohort import Cohort
from latelift.errors import InputError, Lack, cannot
from latelift.inference.scores import Scores
from latelift.metrics.predictor import Predictor
from latelift.metrics.protocol import FittedMetric
from latelift.metrics.study import Fitting, Study
from latelift.types import Array


def effect_loss(model: Predictor, cohort: Cohort) -> float:
    """The mean squared gap between predicted effects and doubly robust scores, over people and
    treated arms. It is the effects' own squared error, plus a constant.

    The scores come from the same additive fit to `cohort`, whichever model is judged.
    """
    study = Study(cohort, Fitting("additive"))
    cohort.arms.require_discrete("score")
    measure = study.name(model.measure)
    if not isinstance(study.metrics[measure], FittedMetric):
        raise cannot("score", measure, Lack.PER_PERSON)
    if list(cohort.arms.labels) != list(model.arms.labels):
        raise InputError("score needs a cohort with the model's arms, and the same control.")
    model.encoding.require_past(cohort.encoding.past)

    source = study.source(measure)
    firm = source.firm_horizon
    horizon = None if firm is None else min(firm, model.supported_horizon)
    squares = partial(_squared_gaps, model, model.checked(horizon, *model.arms.labels))
    scores = source.at(horizon).map(lambda chunk: chunk)
    total, weight = scores.zip(cohort.tables).sum(squares)
    return float(total / weight)


def _squared_gaps(
    model: Predictor, horizon: float, piece: tuple[Scores, pd.DataFrame]
) -> tuple[Array, Array]:
    """Their weighted sum in one chunk, and its weight."""
    scores, table = piece
    arms = model.arms.labels
    codes = model.encoding.encode(table)
    fitted = [model.parameters(codes, arm) for arm in arms]
    errors = scores.value - np.column_stack(model.means(arms, fitted, horizon))  # (n, n_arms)
    gaps = errors[:, 1:] - errors[:, :1]
    weight = scores.rows.weight
    return weight @ (gaps**2).mean(axis=1), weight.sum()
