"""Scores of a first response that may come late: by a horizon, or in the end."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product
from typing import NamedTuple, Self

import numpy as np

from latelift.errors import Lack, cannot
from latelift.inference.censoring import Censoring
from latelift.inference.checks import Check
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
from latelift.response.late_pace import LatePace
from latelift.response.life_table import coarse
from latelift.response.loan import Loan
from latelift.types import Array

N_CELLS = 20


class ResponseSource(FollowedSource):
    """With `shapes` from finished studies, scores past the supported horizon are those at it,
    scaled up by each arm's loan. `extrapolation` is always the model's own."""

    shapes: Sequence[Shape | None] = ()

    def __init__(
        self,
        fitted: Fitted,
        censoring: Censoring,
        rival: Training | None = None,
        finish: Callable[[Followed], Followed] = unchanged,
    ):
        """`rival` is the model of the event that rules this one out."""
        self.rival_family = rival.task.family if rival else None
        super().__init__(fitted, censoring, rival.cross_fit if rival else None, finish)

    def _weigh(self) -> None:
        super()._weigh()
        ends = self.censoring.knots.ends
        counts = np.sum([table.responses for table in self.plain], axis=0)
        edges = ends[coarse((ends - self.cohort.origin).clip(0), counts, N_CELLS)]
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

    def timing_checks(self) -> Iterator[Check]:
        """Of what the way in which rows were watched leaves untold."""
        yield from ()

    @property
    def between_visits(self) -> float:
        """A long wait from one look at a row to the next; 0 where rows are watched throughout."""
        return 0.0

    def dating_error(self, arm: int, times: Array) -> Array:
        """The standard error of an arm's life table that comes of not knowing responses' times."""
        return np.zeros(len(times))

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
        projected = []
        for (place, horizon), (number, arm) in product(enumerate(horizons), enumerate(self.arms)):
            if arm.loan and arm.borrows(horizon):
                lent.append(Lent(place, number, arm.loan))
            elif arm.projects(horizon):
                projected.append(Projected(place, number, self._allowed(number, horizon)))
        is_eventual = bool(np.isinf(horizons).any())
        model = self.extrapolation if is_eventual or lent or projected else None
        paced = bool(projected) or (is_eventual and any(arm.is_open for arm in self.arms))
        return _Scorer(self.ipcw, model, lent, projected, paced, horizons, estimands[0].payoff)

    def _allowed(self, number: int, horizon: float) -> float:
        """The share of the model's remainder by a horizon that fits under an arm's ceiling."""
        remainders = self.extrapolation.remainder_by(self.sample, number, horizon, None)
        expected = np.average(remainders, weights=self.sample.rows.weight)
        return min(self.arms[number].tail_by(horizon).high / max(expected, 1e-300), 1.0)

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


class Projected(NamedTuple):
    """Likewise, for an arm that goes on by its own model, of which a share is `allowed`."""

    place: int
    arm: int
    allowed: float


@dataclass(frozen=True, eq=False)
class _Scorer:
    """Scores by the `horizons`. Without a `model`, all are within follow-up."""

    ipcw: Scorer
    model: Extrapolation | None
    lent: Sequence[Lent]
    projected: Sequence[Projected]
    paced: bool
    horizons: Array
    payoff: Payoff | None

    def __call__(self, chunk: Followed) -> Scores:
        propensity = self.ipcw.weighting.propensity(chunk)
        if self.model is None:
            value, predicted = self.ipcw.at(chunk, self.horizons, self.payoff)
            return Scores(chunk.rows, _side_by_side(value), _side_by_side(predicted), propensity)

        n_rows, n_arms = propensity.shape
        # Each is (n_horizons, n, n_arms), with a column's rows together in memory.
        value, predicted, remainder = np.zeros((3, len(self.horizons), n_arms, n_rows)).mT
        places = [place for place, _, _ in (*self.lent, *self.projected)]
        arms_ahead = np.bincount(places, minlength=len(self.horizons))
        followed = np.isfinite(self.horizons) & (arms_ahead < n_arms)
        if followed.any():
            value[followed], predicted[followed] = self.ipcw.at(
                chunk, self.horizons[followed], self.payoff
            )
        paid = np.array(self.model.supported(chunk, self.payoff))  # scores and predictions
        for place, arm, late in self._remainders(self.model, chunk, paid):
            value[place, :, arm], predicted[place, :, arm] = paid[..., arm] + late
            remainder[place, :, arm] = late[0]
        return Scores(
            chunk.rows,
            value=_side_by_side(value),
            predicted=_side_by_side(predicted),
            propensity=propensity,
            remainder=_side_by_side(remainder),
            paces=self._paces(self.model, chunk) if self.paced else None,
        )

    def _remainders(
        self, model: Extrapolation, chunk: Followed, paid: Array
    ) -> Iterator[tuple[int, int, Array]]:
        """For each place and arm past follow-up: what is added to its scores and predictions."""
        for place in np.flatnonzero(np.isinf(self.horizons)).tolist():
            for arm, late in enumerate(model.remainders(chunk, self.payoff).T):
                yield place, arm, late[None]
        for place, arm, allowed in self.projected:
            late = model.remainder_by(chunk, arm, self.horizons[place], self.payoff)
            yield place, arm, allowed * late[None]
        seen = np.array(model.supported(chunk)) if self.payoff and self.lent else paid
        for place, arm, loan in self.lent:
            end = float(self.ipcw.clock.end(self.horizons[place]))
            yield place, arm, seen[..., arm] * loan.paid(end, self.payoff)

    def _paces(self, model: Extrapolation, chunk: Followed) -> Array:
        windows = [LatePace.of(self.ipcw.clock, horizon) for horizon in model.horizons]
        times = np.column_stack([late.times.clip(0) for late in windows])  # (3, n_arms)
        scores, _ = self.ipcw.at(chunk, times)
        paces = [late.paces(scores[..., arm]) for arm, late in enumerate(windows)]
        columns = [
            pace * (late.worth(horizon, self.payoff) if np.isfinite(horizon) else 1.0)
            for horizon in self.horizons
            for late, pace in zip(windows, paces, strict=True)
        ]
        return np.stack(columns, axis=1).mT


def _side_by_side(by_horizon: Array) -> Array:
    """From (n_horizons, n, n_arms) to (n, n_columns)."""
    n_horizons, n_rows, n_arms = by_horizon.shape
    return by_horizon.mT.reshape(n_horizons * n_arms, n_rows).T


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
