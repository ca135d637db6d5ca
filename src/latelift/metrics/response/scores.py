"""Scores of a first response that may come late: by a horizon, or in the end."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from latelift.inference.followed import Followed, FollowedSource
from latelift.inference.source import Estimand, Payoff, Scores, ScoreTable, aipw, unchanged
from latelift.metrics.response.extrapolation import Extrapolation
from latelift.metrics.response.ipcw import Scorer
from latelift.parallel.parts import Parts
from latelift.response.borrowing import PART_DRIFT, lend
from latelift.response.follow_up import Tail
from latelift.response.history import Shape
from latelift.response.horizons import Horizons
from latelift.response.life_table import coarse
from latelift.response.loan import Loan
from latelift.types import Array

N_CELLS = 20


class ResponseSource(FollowedSource):
    """With `shapes` from finished studies, scores past the supported horizon are those at it,
    scaled up by each arm's loan. `extrapolation` is always the model's own."""

    shapes: Sequence[Shape | None] = ()

    def _assess(self) -> None:
        super()._assess()
        knots, task = self.censoring.knots, self.training.task
        responses = np.sum([table.responses for table in self.plain], axis=0)
        edges = knots.ends[coarse(knots.ends, responses, N_CELLS)]
        rival = self.training.rival.task.family if self.training.rival else None
        self.ipcw = Scorer(task.family, task.clock, self.censoring, edges, self.weighting, rival)
        self.shapes, self.own = (), None
        vars(self).pop("extrapolation", None)

    @cached_property
    def extrapolation(self) -> Extrapolation:
        return Extrapolation.of(self.nuisances, self.ipcw, [arm.tail for arm in self.arms])

    @property
    def tails(self) -> Sequence[Tail]:
        return [arm.outlook for arm in self.arms]

    def borrowing(self, shapes: Sequence[Shape | None]) -> Self:
        if not shapes:
            return self
        arms, other = lend(self.arms, shapes, self.extrapolation.remainder), copy(self)
        other.shapes, other.own, other.arms = shapes, self, arms
        if isinstance(self.first_split, ResponseSource):
            other.first_split = self.first_split.borrowing(shapes)
        other.reach = replace(self.reach, arms=arms)
        return other

    def within(self, chosen: Parts[Array]) -> Self:
        wider = [shape and shape.widened(PART_DRIFT) for shape in self.shapes]
        return super().within(chosen).borrowing(wider)

    def tells_apart(self, groups: Parts[Array], count: int) -> bool:
        """A group that borrows may keep a pace of its own."""
        return bool(self.shapes) or super().tells_apart(groups, count)

    def estimands(self, horizons: Horizons = None, payoff: Payoff | None = None) -> list[Estimand]:
        times = self.reach.checked(horizons)
        return [Estimand(float(time), (0.0, 1.0), 1.0, payoff) for time in times]

    def scorer(self, estimands: Sequence[Estimand]) -> Callable[[Followed], Scores]:
        horizons = np.array([estimand.horizon for estimand in estimands])
        loans = [[a.loan if a.borrows(time) else None for a in self.arms] for time in horizons]
        beyond = np.isinf(horizons).any() or any(map(any, loans))
        model = self.extrapolation if beyond else None
        return partial(_scores, self.ipcw, model, loans, horizons, estimands[0].payoff)

    def delay_blind(self, table: ScoreTable) -> ScoreTable:
        """Scores of having responded so far. They still adjust for confounding."""
        horizon = table.estimands[0].horizon
        seen, expected = table.map(partial(_blind_totals, horizon)).sum(lambda totals: totals)
        blind = partial(_blind_scores, horizon, seen / np.maximum(expected, 1e-300))
        return replace(table, pieces=table.map(blind).kept(), compute=unchanged)


def _scores(
    scorer: Scorer,
    model: Extrapolation | None,
    loans: Sequence[Sequence[Loan | None]],
    horizons: Array,
    payoff: Payoff | None,
    chunk: Any,
) -> Scores:
    finite = np.isfinite(horizons)
    value, predicted, remainder = np.zeros((3, len(horizons), *chunk.propensity.shape))
    if finite.any():
        value[finite], predicted[finite] = scorer.at(chunk, horizons[finite], payoff)
    if model is not None:
        paid = np.array(model.supported(chunk, payoff))
        if not finite.all():
            remainder[~finite] = late = model.remainders(chunk, payoff)
            value[~finite], predicted[~finite] = paid + late
        lent = [(k, a, x) for k, each in enumerate(loans) for a, x in enumerate(each) if x]
        seen = np.array(model.supported(chunk)) if payoff and lent else paid
        for k, arm, loan in lent:
            late = seen[..., arm] * loan.paid(float(scorer.clock.end(horizons[k])), payoff)
            value[k, :, arm], predicted[k, :, arm] = paid[..., arm] + late
            remainder[k, :, arm] = late[0]
    propensity = scorer.weighting.propensity(chunk)
    beyond = None if model is None else np.hstack(list(remainder))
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
