"""What sources of outcomes in time share: the censoring model, and how far rows are followed."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from latelift.cohort.rows import Rows
from latelift.inference.censoring import Censoring
from latelift.inference.fitted import UNLIKELY, Fitted, FittedSource
from latelift.inference.propensity import Weighting
from latelift.inference.scores import then, unchanged
from latelift.inference.source import Nuisances
from latelift.learners.folds import CrossFit
from latelift.learners.protocol import Fit
from latelift.parallel.parts import Parts
from latelift.response.awaited import Wave, awaited
from latelift.response.calendar_time import Periods
from latelift.response.cohort_tables import differ_in_follow_up, knots_of, life_tables
from latelift.response.follow_up import Support, assess
from latelift.response.horizons import Reach
from latelift.response.life_table import Knots, LifeTable
from latelift.types import Array

MOST_CELLS = 500_000  # in all the strata's life tables together
LATER_KNOTS = 512  # for rows whose own times have not been looked at
SOONEST = 0.1  # the share of an arm that is lost soonest, which need not be followed
LEAST_FOLLOWED = 0.03  # the chance, for all the others, of being followed to a supported horizon
RISK_ROWS = 100_000  # enough to find that share


@dataclass(frozen=True, eq=False)
class Followed(Nuisances):
    risk: Array  # (n,) of loss to follow-up, in the arm received
    rival: Array  # (n, k): the parameters there of any competing event

    @property
    def plain_weight(self) -> Array:
        """As the table has it."""
        return self.rows.weight

    @property
    def starting_weight(self) -> Array:
        """Under which an arm's rows stand for all who began in it."""
        return self.rows.weight

    @property
    def comparable_weight(self) -> Array:
        """Over the propensity, it makes the arms' rows at risk stand for the same people."""
        return self.rows.weight


class FollowedSource(FittedSource):
    """The life tables in `arms` are weighted to stand for everyone."""

    nuisances: Parts[Followed]
    sample: Followed
    reach: Reach

    def __init__(
        self,
        fitted: Fitted,
        censoring: Censoring,
        rival: CrossFit[Fit] | None = None,
        finish: Callable[[Followed], Followed] = unchanged,
    ):
        """Only the risks of `censoring` are kept, as the baseline is these rows' own."""
        self.censoring = replace(censoring, knots=knots_of(fitted.training.cohort))
        periods = fitted.training.calendar.periods
        followed = partial(_followed, censoring, rival, periods)
        super().__init__(fitted, partial(then, followed, finish))

    def reading_later(self, nuisances: Parts[Nuisances], longest: float) -> Self:
        other = copy(self)
        other.amendments = self.amendments
        knots = Knots.regular(longest, self.cohort.clock, LATER_KNOTS)
        other.censoring = replace(self.censoring, knots=knots)
        return other.reading(nuisances)

    def _weigh(self) -> None:
        super()._weigh()
        self.censoring = self.censoring.refitted(self.nuisances.map(lambda c: (c.rows, c.risk)))
        knots = self.censoring.knots
        n_arms = len(self.cohort.arms)
        self.plain = life_tables(knots, n_arms, self.nuisances, _unweighted)
        tables = life_tables(knots, n_arms, self.nuisances, partial(_weighted, self.weighting))
        supported = self._supported()
        self.arms = assess(tables, supported, self.cohort, self._awaited(supported))
        self.reach = Reach(self.cohort.clock, self.arms)

    def _awaited(self, supported: Sequence[int]) -> list[list[Wave]]:
        """Each arm's waves that may come after its knot."""
        return awaited(self.plain, supported, self.cohort.due)

    def support(self, strata: Parts[Array] | None, count: int) -> list[list[Support]]:
        """A stratum keeps its arm's horizon unless it is followed much less well by then."""
        if strata is None or count == 1:
            return [list(self.arms)]
        n_arms = len(self.arms)
        knots = self.censoring.knots.thinned(max(MOST_CELLS // (count * n_arms), 64))
        sorted_out = partial(_by_stratum, self.weighting, n_arms)
        tables = life_tables(knots, count * n_arms, self.nuisances.zip(strata), sorted_out)

        def own(table: LifeTable, arm: Support) -> Support:
            end = arm.table.knots.ends[arm.knot]
            knot = max(int(np.searchsorted(knots.ends, end, "right")) - 1, 0)
            part = partial(Support, table, peers=self.arms, waves=arm.waves, sound=arm.sound)
            if table.followed[knot] < arm.table.followed[arm.knot] / 4:
                return part(min(table.supported(), knot), short=True)
            return part(knot, loan=arm.loan)

        return [list(map(own, tables[s * n_arms :], self.arms)) for s in range(count)]

    def tells_apart(self, groups: Parts[Array], count: int) -> bool:
        knots = self.censoring.knots.thinned(64)
        tables = life_tables(knots, count, self.nuisances.zip(groups), _by_group)
        return differ_in_follow_up(tables) < UNLIKELY or super().tells_apart(groups, count)

    def _supported(self) -> list[int]:
        """Each arm's knot. It comes earlier where features mark out rows that are soon lost, or
        where a later campaign is stacked on an earlier one, whose course it need not follow."""
        step = len(self.cohort) // RISK_ROWS + 1
        risks, arms = np.hstack(self.nuisances.gather(partial(_some_risks, step)))
        knots = []
        for arm, table in enumerate(self.plain):
            own = risks[arms == arm]
            high_risk = np.quantile(own, 1 - SOONEST) if len(own) else 1.0
            followed = np.exp(-high_risk * self.censoring.hazard[arm, :-1]) >= LEAST_FOLLOWED
            knots.append(min(table.supported(), int(np.flatnonzero(followed)[-1])))
        resumed = self.training.calendar.resumed
        if resumed:
            latest = partial(_entered_since, resumed[-1])
            tables = life_tables(self.censoring.knots, len(knots), self.nuisances, latest)
            for arm, table in enumerate(tables):
                if table.at_risk[0] > SOONEST * self.plain[arm].at_risk[0]:
                    knots[arm] = min(knots[arm], table.supported())
        return knots


def _followed(
    censoring: Censoring, rival: CrossFit[Fit] | None, periods: Periods | None, chunk: Nuisances
) -> Followed:
    rows = chunk.rows
    other = np.zeros((0, len(rows)), np.float32)
    if rival is not None:
        codes = periods.coded(rows).codes if periods else rows.codes
        other = rival.predict(rows, lambda fit, at: fit.parameters(codes[at], rows.arm[at]))
    return Followed(rows, chunk.parameters, chunk.propensity, censoring.risk(rows), other.T)


def _some_risks(step: int, chunk: Followed) -> Array:
    return np.array([chunk.risk, chunk.rows.arm])[:, chunk.rows.one_in(step)]


# Each of these gives a chunk's rows, their weights, and the life table that each belongs to.


def _unweighted(chunk: Followed) -> tuple[Rows, Array, Array]:
    return chunk.rows, chunk.plain_weight, chunk.rows.arm


def _entered_since(moment: float, chunk: Followed) -> tuple[Rows, Array, Array]:
    rows = chunk.rows
    return rows, rows.weight * (rows.outcome.entry >= moment - 1), rows.arm


def _weighted(weighting: Weighting, chunk: Followed) -> tuple[Rows, Array, Array]:
    return chunk.rows, chunk.comparable_weight * weighting.inverse(chunk), chunk.rows.arm


def _by_group(piece: tuple[Followed, Array]) -> tuple[Rows, Array, Array]:
    chunk, group = piece
    return chunk.rows, chunk.plain_weight, group


def _by_stratum(
    weighting: Weighting, n_arms: int, piece: tuple[Followed, Array]
) -> tuple[Rows, Array, Array]:
    chunk, stratum = piece
    rows, weight, arm = _weighted(weighting, chunk)
    return rows, weight, stratum.astype(int) * n_arms + arm
