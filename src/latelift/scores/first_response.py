"""Scores of a first response that may come late: by a horizon, or in the end."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from latelift.arrays import Array
from latelift.cohort import Cohort
from latelift.cohort.rows import Rows
from latelift.learners.training import Training
from latelift.parallel.parts import Parts
from latelift.response.cohort_tables import knots_of, life_tables, plain_tables
from latelift.response.follow_up import Support
from latelift.response.horizons import Horizons, Reach
from latelift.response.life_table import coarse
from latelift.scores.censoring import Censoring, fit_censoring
from latelift.scores.extrapolation import Extrapolation
from latelift.scores.ipcw import Followed, Scorer
from latelift.scores.propensity import Weighting
from latelift.scores.source import (
    Estimand,
    Nuisances,
    Payoff,
    Scores,
    ScoreSource,
    ScoreTable,
    aipw,
    unchanged,
)

N_CELLS = 20
LEAST_FOLLOWED = 0.03  # at a supported horizon, for all but the tenth who are lost soonest


class ResponseSource(ScoreSource):
    """`plain` are the arms' life tables. Those in `arms` are weighted to stand for everyone."""

    measure = "response"

    def __init__(self, cohort: Cohort, training: Training) -> None:
        super().__init__(cohort, training)
        task, knots = training.task, knots_of(cohort)
        self.censoring = censoring = fit_censoring(task, knots)
        self.nuisances = self.nuisances.map(partial(_followed, censoring)).kept()
        self.sample = _followed(censoring, self.sample)
        self.plain = plain_tables(cohort, knots)
        responses = np.sum([table.responses for table in self.plain], axis=0)
        edges = knots.ends[coarse(knots.ends, responses, N_CELLS)]
        scorer = Scorer(task.family, task.clock, censoring, edges, self.weighting)
        weighted = partial(_weighted, self.weighting)
        tables = life_tables(knots, len(cohort.arms), self.nuisances, weighted)
        self.arms = [Support(table, self._supported(arm)) for arm, table in enumerate(tables)]
        self.tails = [support.tail for support in self.arms]
        self.reach = Reach(task.clock, self.arms)
        self.extrapolation = Extrapolation.of(self.nuisances, scorer, self.tails)

    @property
    def firm_horizon(self) -> float:
        return self.reach.supported

    def estimands(self, horizons: Horizons = None, payoff: Payoff | None = None) -> list[Estimand]:
        times = self.reach.checked(horizons)
        return [Estimand(float(time), (0.0, 1.0), 1.0, payoff) for time in times]

    def scorer(self, estimands: Sequence[Estimand]) -> Callable[[Followed], Scores]:
        horizons = np.array([estimand.horizon for estimand in estimands])
        return partial(_scores, self.extrapolation, horizons, estimands[0].payoff)

    def support(self, strata: Parts[Array] | None, count: int) -> list[list[Support]]:
        return [self.arms] * count

    def delay_blind(self, table: ScoreTable) -> ScoreTable:
        """Scores of having responded so far. They still adjust for confounding."""
        horizon = table.estimands[0].horizon
        seen, expected = table.map(partial(_blind_totals, horizon)).sum(lambda totals: totals)
        blind = partial(_blind_scores, horizon, seen / np.maximum(expected, 1e-300))
        return replace(table, pieces=table.map(blind).kept(), compute=unchanged)

    def _supported(self, arm: int) -> int:
        risks, hazard = self.sample.risk[self.sample.rows.arm == arm], self.censoring.hazard
        followed = np.exp(-np.quantile(risks, 0.9) * hazard[arm, :-1]) >= LEAST_FOLLOWED
        return min(self.plain[arm].supported(), int(np.flatnonzero(followed)[-1]))


def _followed(censoring: Censoring, chunk: Nuisances) -> Followed:
    return Followed(chunk.rows, chunk.parameters, chunk.propensity, censoring.risk(chunk.rows))


def _weighted(weighting: Weighting, chunk: Followed) -> tuple[Rows, Array]:
    return chunk.rows, chunk.rows.weight * weighting.inverse(chunk)


def _scores(model: Extrapolation, horizons: Array, payoff: Payoff | None, chunk: Any) -> Scores:
    finite = np.isfinite(horizons)
    value, predicted, remainder = np.zeros((3, len(horizons), *chunk.propensity.shape))
    if finite.any():
        value[finite], predicted[finite] = model.scorer.at(chunk, horizons[finite], payoff)
    if not finite.all():
        remainder[~finite] = late = model.remainders(chunk, payoff)
        value[~finite], predicted[~finite] = (
            part + late for part in model.supported(chunk, payoff)
        )
    propensity = model.scorer.weighting.propensity(chunk)
    beyond = None if finite.all() else np.hstack(list(remainder))
    return Scores(
        chunk.rows, np.hstack(list(value)), np.hstack(list(predicted)), propensity, beyond
    )


def _blind_totals(horizon: float, chunk: Scores) -> tuple[Array, Array]:
    rows = chunk.rows
    by_arm = partial(np.bincount, rows.arm, minlength=chunk.value.shape[1])
    seen = rows.event & (rows.time <= horizon)
    return by_arm(rows.weight * seen), by_arm(rows.weight * rows.in_own_arm(chunk.predicted))


def _blind_scores(horizon: float, scale: Array, chunk: Scores) -> Scores:
    rows, predicted = chunk.rows, chunk.predicted * scale
    residual: Array = (rows.event & (rows.time <= horizon)) - rows.in_own_arm(predicted)
    return Scores(
        rows, aipw(rows, predicted, residual, chunk.propensity), predicted, chunk.propensity
    )
