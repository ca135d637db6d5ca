"""Scores of a first response that may come late: by a horizon, or in the end."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from latelift.arrays import Array
from latelift.response.horizons import Horizons
from latelift.response.life_table import coarse
from latelift.scores.extrapolation import Extrapolation
from latelift.scores.followed import Followed, FollowedSource
from latelift.scores.ipcw import Scorer
from latelift.scores.source import Estimand, Payoff, Scores, ScoreTable, aipw, unchanged

N_CELLS = 20


class ResponseSource(FollowedSource):
    def _assess(self) -> None:
        super()._assess()
        knots, task = self.censoring.knots, self.training.task
        responses = np.sum([table.responses for table in self.plain], axis=0)
        edges = knots.ends[coarse(knots.ends, responses, N_CELLS)]
        scorer = Scorer(task.family, task.clock, self.censoring, edges, self.weighting)
        self.tails = [support.tail for support in self.arms]
        self.extrapolation = Extrapolation.of(self.nuisances, scorer, self.tails)

    def estimands(self, horizons: Horizons = None, payoff: Payoff | None = None) -> list[Estimand]:
        times = self.reach.checked(horizons)
        return [Estimand(float(time), (0.0, 1.0), 1.0, payoff) for time in times]

    def scorer(self, estimands: Sequence[Estimand]) -> Callable[[Followed], Scores]:
        horizons = np.array([estimand.horizon for estimand in estimands])
        return partial(_scores, self.extrapolation, horizons, estimands[0].payoff)

    def delay_blind(self, table: ScoreTable) -> ScoreTable:
        """Scores of having responded so far. They still adjust for confounding."""
        horizon = table.estimands[0].horizon
        seen, expected = table.map(partial(_blind_totals, horizon)).sum(lambda totals: totals)
        blind = partial(_blind_scores, horizon, seen / np.maximum(expected, 1e-300))
        return replace(table, pieces=table.map(blind).kept(), compute=unchanged)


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
