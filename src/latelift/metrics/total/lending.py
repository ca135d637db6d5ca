"""Scores of a total past follow-up, with history.

An arm's score is the control's plus its effect. Each of those goes on by its loan as far as that is
trusted, and for the rest by today's own projection.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import repeat

import numpy as np
import pandas as pd

from latelift.inference.checks import Check
from latelift.inference.estimator import whole_means
from latelift.inference.followed import Followed, FollowedSource
from latelift.inference.scores import Estimand, Lent, Scores
from latelift.metrics.total.borrowing import N_EARLY, Loan, Unaided, lend
from latelift.metrics.total.onward import GAP_LASTS, Projector, Scorer
from latelift.metrics.total.path import Path, paths_by
from latelift.response.ceiling import Z95
from latelift.response.horizons import Reach
from latelift.types import Array, Label

LEAST_TRUST = 0.5  # with less, an answer is more its own than borrowed


@dataclass(frozen=True, eq=False)
class Lending:
    """By arm, the `loans`: of the control's level, and then of each effect. They take their means
    at the `early` horizons. Where there is none, `obstacles` say why."""

    reach: Reach
    early: Array
    loans: Sequence[Loan | None]
    obstacles: Sequence[str]

    @staticmethod
    def of(own: FollowedSource, past: Sequence[Sequence[Path]], drift: float) -> "Lending":
        reach = own.reach
        early = np.array([reach.at(np.array([k / N_EARLY]))[0] for k in range(1, N_EARLY + 1)])
        loans = []
        obstacles = []
        each = zip(paths_by(own, early), past, _unaided(own, past), strict=True)
        for arm, (today, like, unaided) in enumerate(each):
            is_thin = min(own.arms[0].horizon, own.arms[arm].horizon) < reach.supported
            loan = None if is_thin else lend(today, like, unaided, drift, GAP_LASTS if arm else 1.0)
            loans.append(loan)
            obstacles.append("" if loan else _obstacle(today, like))
        return Lending(reach, early, loans, obstacles)

    def at(self, horizon: float) -> list[Loan | None]:
        """Those that count by a horizon: for arms that, like the control, are projected to it."""
        arms = self.reach.arms
        ahead = [arms[0].projects(horizon) and arm.projects(horizon) for arm in arms]
        pairs = zip(self.loans, ahead, strict=True)
        return [loan if loan and loan.trust and is_ahead else None for loan, is_ahead in pairs]

    def stamped(self, estimand: Estimand) -> Estimand:
        """With each arm's trust, and the least doubt about its effect and the control's level."""
        end = float(self.reach.clock.end(estimand.horizon))
        loans = self.at(estimand.horizon)
        trusts = [loan.trust if loan else 0.0 for loan in loans]
        level, *effects = [loan.by(end, estimand.payoff)[1] if loan else 0.0 for loan in loans]
        lent = map(Lent, trusts, [0.0, *effects], repeat(trusts[0] * level))
        return replace(estimand, lent=tuple(lent))

    def table(self, labels: Sequence[Label]) -> pd.DataFrame:
        """That of `Analysis.borrowed`."""
        rows = []
        for label, loan, obstacle in zip(labels, self.loans, self.obstacles, strict=True):
            row = {"arm": label, "after": self.reach.supported, "share": 0.0, "note": obstacle}
            if loan:
                row["until"] = loan.until - self.reach.clock.resolution
                row |= {"share": loan.trust, "studies": loan.studies, "size": loan.size}
                row["conflict"] = loan.conflict
            rows.append(row)
        names = ["arm", "after", "until", "share", "studies", "size", "conflict", "note"]
        return pd.DataFrame(rows, columns=names)

    def checks(self, measure: str, labels: Sequence[Label]) -> Iterator[Check]:
        for arm, (label, loan) in enumerate(zip(labels, self.loans, strict=True)):
            path = f"The effect of arm {label!r} on" if arm else "The control's"
            yield self._check(f"{path} {measure!r}", loan, self.obstacles[arm])

    def _check(self, subject: str, loan: Loan | None, obstacle: str) -> Check:
        if loan is None:
            message = f"{subject} borrows nothing, as {obstacle}."
            return Check.of("history", True, 0.0, message, "Its projections are its own.")
        share = f"only {loan.trust:.0%} of its course" if loan.trust else "nothing"
        if loan.disagrees:
            message = (
                f"{subject} contradicts the history: so far, it has run another course. So it "
                f"borrows {share}."
            )
            remedy = "Check that the history holds like tests, or raise drift."
            return Check.of("history", True, loan.conflict, message, remedy)
        if loan.trust < LEAST_TRUST * (1 - loan.conflict):
            message = (
                f"{subject} is told better by its own projection than by so noisy a history. So it "
                f"borrows {share}."
            )
            return Check.of("history", False, loan.conflict, message, "")
        clock = self.reach.clock
        studies = "a past study" if loan.studies == 1 else f"{loan.studies} past studies"
        message = (
            f"{subject} borrows {loan.trust:.0%} of its course from {studies}, from "
            f"{self.reach.supported:g} to {loan.until - clock.resolution:g} {clock.unit}. So far "
            f"it is {loan.size:.2g} times theirs."
        )
        return Check.of("history", False, loan.conflict, message, "")


@dataclass(frozen=True, eq=False)
class Borrower:
    """The `own` projection's scores, moved by the loans. `early` scores the horizons that those
    read, and `paid` the last of them with the payoff."""

    own: Projector
    lending: Lending
    early: Scorer
    paid: Scorer

    def __call__(self, chunk: Followed) -> Scores:
        own = self.own(chunk)
        assert own.remainder is not None
        shape = (len(chunk.rows), *self.own.projected.shape)  # (n, n_horizons, n_arms)
        early = self.early(chunk)
        paid = self.paid(chunk)

        def moves(part: Callable[[Scores], Array]) -> Array:
            return self._moves(part(own).reshape(shape), part(early), part(paid))

        moved = moves(lambda scores: scores.value)
        return replace(
            own,
            value=own.value + moved,
            predicted=own.predicted + moves(lambda scores: scores.predicted),
            remainder=own.remainder + moved,
            doubts=self._doubts(own.remainder.reshape(shape), early.value),
        )

    def _moves(self, own: Array, early: Array, paid: Array) -> Array:
        """(n, n_columns): how far the loans take each column from its own projection."""
        moves = np.zeros(own.shape)
        for place, arm, loan, end in self._loans():
            weights, _ = loan.by(end, self.own.payoff)
            lent = _path(paid, arm) + _early(early, arm) @ weights
            moves[:, place, arm] = loan.trust * (lent - _path(own[:, place], arm))
        moves[..., 1:] += moves[..., :1] * self.own.projected[:, 1:]
        return moves.reshape(len(own), -1)

    def _doubts(self, remainder: Array, early: Array) -> Array:
        """(2, n, n_columns); see `Scores`. A control that is left to its own projection may add
        nothing, or twice as much."""
        doubts = np.zeros((2, *remainder.shape))
        level = remainder[..., 0] / Z95
        for place, arm, loan, end in self._loans():
            _, doubt = loan.by(end, self.own.payoff)
            sized = doubt * _early(early, arm) @ loan.sizing
            if arm:
                doubts[0, :, place, arm] = sized
            else:
                level[:, place] += loan.trust * (sized - level[:, place])
        doubts[1] = level[..., None] * self.own.projected
        return doubts.reshape(2, len(remainder), -1)

    def _loans(self) -> Iterator[tuple[int, int, Loan, float]]:
        """Each horizon's place, arm and loan, with the horizon's instant."""
        for place, horizon in enumerate(self.own.horizons):
            end = float(self.lending.reach.clock.end(horizon))
            for arm, loan in enumerate(self.lending.at(horizon)):
                if loan:
                    yield place, arm, loan, end


def _unaided(own: FollowedSource, past: Sequence[Sequence[Path]]) -> list[Unaided]:
    """Of the control's level, and of each effect."""
    (estimand,) = own.estimands()
    ends = [max((path.end for path in like), default=0.0) for like in past]
    horizons = np.maximum(np.array(ends) - own.cohort.clock.resolution, estimand.horizon)
    means = {
        horizon: whole_means(own.table([replace(estimand, horizon=horizon)]))
        for horizon in set(horizons.tolist())
    }
    rows = [
        means[horizon].difference(arm, 0, 0.95) if arm else means[horizon].level(0, 0.95)
        for arm, horizon in enumerate(horizons)
    ]
    return [Unaided(row["estimate"], row["std_error"]) for row in rows]


def _path(scores: Array, arm: int) -> Array:
    """The control's scores, or an arm's less those. Arms are on the last axis."""
    return scores[..., arm] - scores[..., 0] if arm else scores[..., 0]


def _early(scores: Array, arm: int) -> Array:
    """(n, N_EARLY + 1): what a loan's weights apply to."""
    by_horizon = scores.reshape(len(scores), N_EARLY, scores.shape[1] // N_EARLY)
    return np.pad(_path(by_horizon, arm), ((0, 0), (0, 1)), constant_values=1)


def _obstacle(today: Path, past: Sequence[Path]) -> str:
    if not past:
        return "no past test has such an arm"
    if max(path.end for path in past) <= today.end * (1 + 1e-9):
        return "the history is followed no further than it is"
    return "it is not followed well enough yet"
