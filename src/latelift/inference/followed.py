"""What sources of outcomes in time share: the censoring model, and how far rows are followed."""

from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from latelift.cohort.rows import Rows
from latelift.inference.censoring import Censoring, fit_censoring
from latelift.inference.propensity import Weighting
from latelift.inference.source import UNLIKELY, Nuisances, ScoreSource, then
from latelift.learners.training import Training
from latelift.parallel.parts import Parts
from latelift.response.cohort_tables import differ_in_follow_up, knots_of, life_tables
from latelift.response.follow_up import Support, assess
from latelift.response.horizons import Reach
from latelift.response.life_table import Knots, LifeTable
from latelift.types import Array

MOST_CELLS = 500_000  # in all the strata's life tables together
LEAST_FOLLOWED, SOONEST = 0.03, 0.1  # at a supported horizon, for all but the share lost soonest


@dataclass(frozen=True, eq=False)
class Followed(Nuisances):
    risk: Array  # (n,) of loss to follow-up, in the arm received
    rival: Array  # (n, k): the parameters there of any competing event


class FollowedSource(ScoreSource):
    """`plain` are the arms' life tables. Those in `arms` are weighted to stand for everyone."""

    def __init__(self, training: Training, sibling: ScoreSource | None = None) -> None:
        super().__init__(training, sibling)
        self.censoring: Censoring = (
            sibling.censoring
            if isinstance(sibling, type(self))  # whose rows are lost at the same times
            else fit_censoring(self.task, knots_of(self.cohort), training.calendar.split)
        )
        rival = training.rival.cross_fit if training.rival else None
        followed = partial(_followed, self.censoring, rival, self.coded)
        self.nuisances, self.sample = self.nuisances.map(followed).kept(), followed(self.sample)
        self.predict = partial(then, self.predict, followed)
        self._assess()

    def reading(self, nuisances: Parts[Followed]) -> Self:
        other = super().reading(nuisances)
        other.censoring = self.censoring.refitted(nuisances.map(lambda c: (c.rows, c.risk)))
        other._assess()
        return other

    def on_knots(self, knots: Knots) -> Self:
        """For `reading` rows that are followed further than this source's."""
        other = copy(self)
        other.censoring = replace(self.censoring, knots=knots)
        return other

    def _assess(self) -> None:
        """Everything that follows from the weights and the follow-up of this source's rows."""
        knots, n_arms = self.censoring.knots, len(self.cohort.arms)
        self.plain = life_tables(
            knots, n_arms, self.nuisances, lambda c: (c.rows, c.rows.weight, c.rows.arm)
        )
        tables = life_tables(knots, n_arms, self.nuisances, partial(_weighted, self.weighting))
        self.arms = assess(tables, self._supported())
        self.reach = Reach(self.cohort.clock, self.arms)

    @property
    def firm_horizon(self) -> float:
        return self.reach.supported

    def support(self, strata: Parts[Array] | None, count: int) -> list[list[Support]]:
        """A stratum keeps its arm's horizon unless it is followed much less well by then."""
        if strata is None:
            return [list(self.arms)]
        n_arms = len(self.arms)
        knots = self.censoring.knots.thinned(max(MOST_CELLS // (count * n_arms), 64))
        sorted_out = partial(_by_stratum, self.weighting, n_arms)
        tables = life_tables(knots, count * n_arms, self.nuisances.zip(strata), sorted_out)

        def own(table: LifeTable, arm: Support) -> Support:
            end = arm.table.knots.ends[arm.knot]
            knot = max(int(np.searchsorted(knots.ends, end, "right")) - 1, 0)
            if table.followed[knot] < arm.table.followed[arm.knot] / 4:
                return Support(table, min(table.supported(), knot), self.arms, short=True)
            return Support(table, knot, self.arms, loan=arm.loan)

        return [list(map(own, tables[s * n_arms :], self.arms)) for s in range(count)]

    def tells_apart(self, groups: Parts[Array], count: int) -> bool:
        pieces, knots = self.nuisances.zip(groups), self.censoring.knots.thinned(64)
        tables = life_tables(knots, count, pieces, lambda p: (p[0].rows, p[0].rows.weight, p[1]))
        return differ_in_follow_up(tables) < UNLIKELY or super().tells_apart(groups, count)

    def _supported(self) -> list[int]:
        """Each arm's knot. It comes earlier where features mark out rows that are soon lost, or
        where a later campaign is stacked on an earlier one, whose course it need not follow."""
        step = np.uint64(len(self.cohort) // 100_000 + 1)
        picked = self.nuisances.gather(
            lambda c: np.array([c.risk, c.rows.arm])[:, c.rows.key % step == 0]
        )
        (risk, arm), knots = np.hstack(picked), []
        for a, (table, hazard) in enumerate(zip(self.plain, self.censoring.hazard, strict=True)):
            high = np.quantile(risk[arm == a], 1 - SOONEST) if (arm == a).any() else 1.0
            followed = np.exp(-high * hazard[:-1]) >= LEAST_FOLLOWED
            knots.append(min(table.supported(), int(np.flatnonzero(followed)[-1])))
        if resumed := self.training.calendar.resumed:
            latest = partial(_entered_since, resumed[-1])
            tables = life_tables(self.censoring.knots, len(knots), self.nuisances, latest)
            for a, (table, whole) in enumerate(zip(tables, self.plain, strict=True)):
                if table.at_risk[0] > SOONEST * whole.at_risk[0]:
                    knots[a] = min(knots[a], table.supported())
        return knots


def _followed(censoring: Censoring, rival: Any, coded: Any, chunk: Nuisances) -> Followed:
    rows, other = chunk.rows, np.zeros((0, len(chunk.rows)), np.float32)
    if rival is not None:
        codes = coded(rows).codes
        other = rival.predict(rows, lambda fit, at: fit.parameters(codes[at], rows.arm[at]))
    return Followed(rows, chunk.parameters, chunk.propensity, censoring.risk(rows), other.T)


def _entered_since(moment: float, chunk: Followed) -> tuple[Rows, Array, Array]:
    return chunk.rows, chunk.rows.weight * (chunk.rows.outcome.entry >= moment - 1), chunk.rows.arm


def _weighted(weighting: Weighting, chunk: Followed) -> tuple[Rows, Array, Array]:
    return chunk.rows, chunk.rows.weight * weighting.inverse(chunk), chunk.rows.arm


def _by_stratum(
    weighting: Weighting, n_arms: int, piece: tuple[Followed, Array]
) -> tuple[Rows, Array, Array]:
    rows, weight, arm = _weighted(weighting, piece[0])
    return rows, weight, piece[1].astype(int) * n_arms + arm
