"""Scores of a first response that may come late: by a horizon, or in the end."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np

from latelift.errors import Lack, cannot
from latelift.inference.censoring import Censoring
from latelift.inference.fitted import Fitted
from latelift.inference.followed import Followed, FollowedSource
from latelift.inference.scores import Estimand, Payoff, Scores, ScoreTable, aipw, unchanged
from latelift.inference.source import ScoreSource
from latelift.learners.training import Training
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

    def __init__(self, fitted: Fitted, censoring: Censoring, rival: Training | None = None):
        """`rival` is the model of the event that rules this one out."""
        self.rival_family = rival.task.family if rival else None
        super().__init__(fitted, censoring, rival.cross_fit if rival else None)

    def _weigh(self) -> None:
        super()._weigh()
        ends = self.censoring.knots.ends
        counts = np.sum([table.responses for table in self.plain], axis=0)
        edges = ends[coarse(ends, counts, N_CELLS)]
        task = self.training.task
        self.ipcw = Scorer(
            task.family, task.clock, self.censoring, edges, self.weighting, self.rival_family
        )
        self.shapes = ()
        self.own = None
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
        arms = lend(self.arms, shapes, self.extrapolation.remainder)
        other = copy(self)
        other.shapes = shapes
        other.own = self
        other.arms = arms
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
        lent = []
        for place, horizon in enumerate(horizons):
            for number, arm in enumerate(self.arms):
                if arm.loan and arm.borrows(horizon):
                    lent.append(Lent(place, number, arm.loan))
        model = self.extrapolation if np.isinf(horizons).any() or lent else None
        return partial(_scores, self.ipcw, model, lent, horizons, estimands[0].payoff)

    def delay_blind(self, table: ScoreTable) -> ScoreTable:
        """Scores of having responded so far. They still adjust for confounding."""
        seen, expected = table.map(partial(_blind_totals, table.horizon)).sum(unchanged)
        blind = partial(_blind_scores, table.horizon, seen / np.maximum(expected, 1e-300))
        return replace(table, pieces=table.map(blind).kept(), compute=unchanged)


def responses(source: ScoreSource, purpose: str) -> ResponseSource:
    """The source, for a question that only a first response can answer."""
    if isinstance(source, ResponseSource):
        return source
    source.in_time(purpose)
    raise cannot(purpose, source.measure, Lack.DELAY)


class Lent(NamedTuple):
    """The `loan` of one `arm`, for the horizon in one `place` among those asked for."""

    place: int
    arm: int
    loan: Loan


def _scores(
    scorer: Scorer,
    model: Extrapolation | None,
    lent: Sequence[Lent],
    horizons: Array,
    payoff: Payoff | None,
    chunk: Followed,
) -> Scores:
    finite = np.isfinite(horizons)
    value, predicted, remainder = np.zeros((3, len(horizons), *chunk.propensity.shape))
    if finite.any():
        value[finite], predicted[finite] = scorer.at(chunk, horizons[finite], payoff)
    if model is not None:
        paid = np.array(model.supported(chunk, payoff))  # (2, n, n_arms): scores and predictions
        if not finite.all():
            late = model.remainders(chunk, payoff)
            remainder[~finite] = late
            value[~finite], predicted[~finite] = paid + late
        seen = np.array(model.supported(chunk)) if payoff and lent else paid
        for place, arm, loan in lent:
            end = float(scorer.clock.end(horizons[place]))
            late = seen[..., arm] * loan.paid(end, payoff)
            value[place, :, arm], predicted[place, :, arm] = paid[..., arm] + late
            remainder[place, :, arm] = late[0]
    return Scores(
        chunk.rows,
        value=np.hstack(list(value)),
        predicted=np.hstack(list(predicted)),
        propensity=scorer.weighting.propensity(chunk),
        remainder=None if model is None else np.hstack(list(remainder)),
    )


def _blind_totals(horizon: float, chunk: Scores) -> tuple[Array, Array]:
    rows = chunk.rows
    by_arm = partial(np.bincount, rows.arm, minlength=chunk.value.shape[1])
    seen = rows.event & (rows.time <= horizon)
    return by_arm(rows.weight * seen), by_arm(rows.weight * rows.in_own_arm(chunk.predicted))


def _blind_scores(horizon: float, scale: Array, chunk: Scores) -> Scores:
    rows = chunk.rows
    predicted = chunk.predicted * scale
    seen = rows.event & (rows.time <= horizon)
    value = aipw(rows, predicted, seen - rows.in_own_arm(predicted), chunk.propensity)
    return Scores(rows, value, predicted, chunk.propensity)
