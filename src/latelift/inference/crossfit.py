"""Fit the response, propensity and censoring models on shared folds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from latelift.arrays import Array
from latelift.cohort import Cohort
from latelift.cohort.parts import Parts
from latelift.cohort.rows import Rows
from latelift.inference.censoring import Censoring, fit_censoring
from latelift.inference.nuisance import out_of_fold
from latelift.inference.propensity import Propensity, fit_propensity
from latelift.inference.scores import Crossfitted, Scorer
from latelift.learners.protocol import Fit
from latelift.learners.training import Training
from latelift.model.life_tables import knots_of, life_tables, plain_tables
from latelift.response.life_table import LifeTable, coarse

N_CELLS = 20
CLIP = 0.02  # of an arm's share: the lowest propensity used, unless the arm is very large
LEAST_FOLLOWED = 0.03  # at a supported horizon, for all but the tenth who are lost soonest


@dataclass(frozen=True, eq=False)
class Crossfit:
    """`plain` are the arms' life tables, and `tables` the same weighted to stand for everyone.

    `supported` is the knot of each arm's supported horizon. `sample` is the cohort's sample.
    `fits` are the response models that have not seen each fold.
    """

    parts: Parts[Crossfitted]
    fits: Sequence[Fit]
    sample: Crossfitted
    scorer: Scorer
    propensity: Propensity
    plain: Sequence[LifeTable]
    tables: Sequence[LifeTable]
    supported: Sequence[int]


def crossfit(cohort: Cohort, training: Training) -> Crossfit:
    task, knots, n_arms = training.task, knots_of(cohort), len(cohort.arms)
    propensity = fit_propensity(cohort, task.seed, trees=training.trial is not None)
    censoring = fit_censoring(task, knots)
    fits = training.fold_fits()
    predict = partial(_predicted, fits, propensity, censoring)
    parts = cohort.parts.map(predict).kept()

    plain = plain_tables(cohort, knots)
    edges = knots.ends[coarse(knots.ends, np.sum([t.responses for t in plain], axis=0), N_CELLS)]
    sizes = cohort.summary["rows"].to_numpy()
    floor = propensity.shares * np.minimum(CLIP, 10 / np.sqrt(sizes))
    scorer = Scorer(task.family, task.clock, censoring, edges, floor, np.ones(n_arms))
    if propensity.estimated(cohort.sample):  # so that each arm's weights add up to the cohort
        totals = parts.sum(partial(_weight_by_arm, scorer))
        scorer = replace(scorer, calibration=totals / len(cohort))

    tables = life_tables(knots, n_arms, parts, partial(_reweighted, scorer))
    sample = predict(cohort.sample)
    supported = [_supported(table, censoring, sample, arm) for arm, table in enumerate(plain)]
    return Crossfit(parts, fits, sample, scorer, propensity, plain, tables, supported)


def _predicted(
    fits: Sequence[Fit], propensity: Propensity, censoring: Censoring, rows: Rows
) -> Crossfitted:
    def every_arm(fold: int, some: Rows) -> Array:
        arms = [np.full(len(some), arm, np.int8) for arm in range(len(propensity.shares))]
        return np.array([fits[fold].parameters(some.codes, arm) for arm in arms], np.float32)

    parameters = out_of_fold(rows, len(fits), propensity.seed, every_arm)
    return Crossfitted(rows, parameters, propensity.predict(rows), censoring.risk(rows))


def _reweighted(scorer: Scorer, chunk: Crossfitted) -> tuple[Rows, Array]:
    return chunk.rows, chunk.rows.weight * scorer.inverse_weight(chunk)


def _weight_by_arm(scorer: Scorer, chunk: Crossfitted) -> Array:
    return np.bincount(chunk.rows.arm, _reweighted(scorer, chunk)[1], len(scorer.floor))


def _supported(table: LifeTable, censoring: Censoring, sample: Crossfitted, arm: int) -> int:
    risks = sample.risk[sample.rows.arm == arm]
    followed = np.exp(-np.quantile(risks, 0.9) * censoring.hazard[arm, :-1]) >= LEAST_FOLLOWED
    return min(table.supported(), int(np.flatnonzero(followed)[-1]))
