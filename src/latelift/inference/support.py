"""What unfinished follow-up adds to a mean's uncertainty, stratum by stratum and arm by arm."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from latelift.inference.intervals import MOST_INFLUENCE, NEGLIGIBLE, NO_VERDICT, Means
from latelift.inference.scores import Estimand
from latelift.inference.sums import Sums
from latelift.response.follow_up import VERDICTS, Support
from latelift.response.loan import Loan
from latelift.types import Label


@dataclass(frozen=True)
class _Cell:
    """One stratum in one column of scores."""

    estimand: Estimand
    support: Support
    mass: float  # its weight in the mean
    level: float  # its own mean score
    late: float  # the part of `level` that lies past follow-up
    remainder: float  # what that part adds to the mean


@dataclass(frozen=True)
class _Doubt:
    """What a cell's follow-up leaves open: how far the mean score may move, and what is to come."""

    down: float = 0.0
    up: float = 0.0
    remainder: float = 0.0
    verdict: int = NO_VERDICT


def with_support(
    means: Means,
    sums: Sums,
    cells: Sequence[Sequence[Support]],
    columns: Sequence[tuple[Estimand, Label, float]],
) -> Means:
    """`cells[s][j]` is the follow-up of stratum s in the arm of column j.

    `columns` has each one's estimand, arm and slope. An arm's strata may all err the same way, so
    their room for error adds up in full.
    """
    value = means.value.copy()
    notes = means.notes.copy()
    influence = means.influence.copy()
    down = np.zeros(len(value))
    up = np.zeros(len(value))
    to_come = 0 * means.size
    borrowed = np.zeros(len(value), bool)
    eventual = [np.isinf(estimand.horizon) for estimand, _, _ in columns]
    verdict = np.where(eventual, 0, NO_VERDICT)

    total_weight = sums.weight.sum()
    for s, j in np.argwhere(sums.size > 0):
        estimand, arm, slope = columns[j]
        horizon = estimand.horizon
        support = cells[s][j]
        matters = sums.size[s, j] >= NEGLIGIBLE * sums.size.max()
        cell = _Cell(
            estimand,
            support,
            mass=sums.mass[s, j] / total_weight,
            level=sums.level[s, j] / sums.weight[s],
            late=sums.late[s, j] / sums.weight[s],
            remainder=sums.remainder[s, j] / total_weight,
        )

        doubt = _Doubt()
        if support.loan and support.borrows(horizon):
            doubt, growth = _borrowed_tail(cell, support.loan)
            borrowed[j] = True
            influence[j] = max(influence[j], means.influence[j] * (1 + growth))
        elif np.isinf(horizon):
            doubt = _own_tail(cell)
        elif horizon > 0 and not support.reaches(horizon):
            unit = support.table.knots.clock.unit
            too_short = f"Arm {arm!r} is followed for only {support.longest:g} {unit}"
            if len(cells) == 1:
                value[j] = np.nan
                notes[j] = notes[j] or f"{too_short} here."
            else:
                doubt = _unfollowed(cell)
                if matters:
                    notes[j] = notes[j] or f"{too_short} in some of these rows."
        elif horizon > support.horizon and matters:
            # Past the supported horizon, one more response would count for all who were lost.
            stands_for = 0.5 / max(support.followed(horizon), 1e-4)
            most = MOST_INFLUENCE * estimand.step * abs(slope) * means.size[j]
            influence[j] = max(influence[j], min(means.influence[j] * stands_for, most))

        same_way = slope * (doubt.down + doubt.up) >= 0  # a negative weight swaps the two
        down[j] += abs(slope * (doubt.down if same_way else doubt.up))
        up[j] += abs(slope * (doubt.up if same_way else doubt.down))
        to_come[j] += slope * doubt.remainder
        if matters:
            verdict[j] = max(verdict[j], doubt.verdict)

    return replace(
        means,
        value=value,
        notes=notes,
        influence=influence,
        down=np.fmin(down, value - means.low),
        up=np.fmin(up, means.high - value),
        remainder=to_come,
        verdict=verdict,
        borrowed=borrowed,
        support=cells[0],
    )


def _borrowed_tail(cell: _Cell, loan: Loan) -> tuple[_Doubt, float]:
    """The doubt, and the growth that the loan expects of the responses so far."""
    support = cell.support
    end = float(support.table.knots.clock.end(cell.estimand.horizon))
    least, growth, most = loan.limits(end, whole=abs(cell.mass) > 1 - 1e-9)
    doubt = _Doubt(
        down=(growth - least) * cell.remainder / growth,
        up=(most - growth) * cell.remainder / growth,
        remainder=cell.remainder * loan.conflict,
        verdict=VERDICTS.index(support.outlook.verdict) if np.isinf(end) else NO_VERDICT,
    )
    return doubt, growth


def _own_tail(cell: _Cell) -> _Doubt:
    """For "in the end": the model's remainder, against what the life table allows."""
    tail = cell.support.tail
    payoff = cell.estimand.payoff
    late_payoff = 1.0 if payoff is None else max(float(payoff(np.array(tail.horizon))), 1e-300)

    # Where follow-up ends before the scores' horizon, the model has filled the gap too.
    filled = max(cell.level - tail.seen - cell.late, 0.0) if cell.support.short else 0.0
    remainder = cell.remainder + cell.mass * filled
    expected = (cell.late + filled) / late_payoff
    if_all_respond = late_payoff * cell.mass
    exposure = tail.exposure(remainder, if_all_respond, expected)
    fewer, more = tail.slack(expected)
    return _Doubt(
        down=fewer * exposure,
        up=if_all_respond if tail.unbounded else more * exposure,
        remainder=remainder,
        verdict=VERDICTS.index(tail.verdict),
    )


def _unfollowed(cell: _Cell) -> _Doubt:
    """For rows that are not followed to the horizon: the model's guess may be wholly wrong."""
    down = abs(cell.level)
    up = max(down, cell.estimand.step - cell.level)
    actual = cell.support.table.actual
    if actual:  # those who have left can add nothing
        down, up = np.minimum([down, up], actual.silent[-1])
    return _Doubt(cell.mass * down, cell.mass * up)
