"""What unfinished follow-up adds to a mean's uncertainty, stratum by stratum and arm by arm."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from latelift.inference.intervals import MOST_INFLUENCE, NEGLIGIBLE, NO_VERDICT, Means
from latelift.inference.projection import Projection
from latelift.inference.scores import Estimand
from latelift.inference.sums import Sums
from latelift.response.awaited import Wave, chance_by, said_of
from latelift.response.ceiling import Z95
from latelift.response.follow_up import VERDICTS, Support
from latelift.response.loan import Loan
from latelift.response.tail_curves import LATE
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
    may_be_shared: bool = False  # with the other arms, so that it leaves their gap as it is


def with_support(
    means: Means,
    sums: Sums,
    cells: Sequence[Sequence[Support]],
    arms: Sequence[Support],
    columns: Sequence[tuple[Estimand, Label, float]],
) -> Means:
    """`cells[s][j]` is the follow-up of stratum s in the arm of column j, and `arms[j]` that of
    the whole arm.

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
    own_slack = np.zeros((2, len(value)))  # the part of `down` and `up` that is each ceiling's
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
        whole_arm = arms[j]
        if support.loan and support.borrows(horizon):
            doubt, growth = _borrowed_tail(cell, support.loan)
            borrowed[j] = True
            influence[j] = max(influence[j], means.influence[j] * (1 + growth))
        elif np.isinf(horizon) or whole_arm.projects(horizon):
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
        slack = np.abs(slope * np.array([doubt.down, doubt.up]))[:: 1 if same_way else -1]
        if doubt.may_be_shared and not whole_arm.thin and _has_pace(means, estimand):
            own_slack[:, j] += slack
        else:
            down[j] += slack[0]
            up[j] += slack[1]
        to_come[j] += slope * doubt.remainder
        is_ahead = np.isinf(horizon) or support.borrows(horizon) or whole_arm.projects(horizon)
        waves = [wave for wave in whole_arm.waves if is_ahead and wave.age <= horizon]
        if waves:  # no other arm need share them
            slack = slope * _from_waves(cell, waves)
            (up if slack > 0 else down)[j] += abs(slack)
            if np.isinf(estimand.bounds[0]):  # such as refunds
                (down if slack > 0 else up)[j] += abs(slack)
            if waves[0].due or whole_arm.outlook.verdict != "mature":
                notes[j] = notes[j] or f"Arm {arm!r} {said_of(waves)}. The limits allow for that."
        if whole_arm.unseen and estimand.step:
            unseen = whole_arm.unseen_by(horizon, estimand.payoff)
            worth = slope * cell.mass
            down[j] += max(worth * unseen.down, -worth * unseen.up)
            up[j] += max(worth * unseen.up, -worth * unseen.down)
            notes[j] = notes[j] or unseen.note
        if matters:
            verdict[j] = max(verdict[j], doubt.verdict)

    projection = means.projection
    if projection:
        own_down, own_up = np.fmin(own_slack, [value - means.low, means.high - value])
        projection = _ahead(replace(projection, down=own_down, up=own_up), means, arms, columns)
    return replace(
        means,
        projection=projection,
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
        verdict=_verdict(support, cell.estimand.horizon),
    )
    return doubt, growth


def _verdict(support: Support, horizon: float) -> int:
    if np.isinf(horizon):
        return VERDICTS.index(support.outlook.verdict)
    return VERDICTS.index("projected") if support.projects(horizon) else NO_VERDICT


def _has_pace(means: Means, estimand: Estimand) -> bool:
    """Whether the arms are bounded together too. What a discounted rate has room for is unknown."""
    has_ceiling = np.isfinite(estimand.bounds[1])
    return means.projection is not None and not (has_ceiling and estimand.payoff)


def _ahead(
    projection: Projection,
    means: Means,
    arms: Sequence[Support],
    columns: Sequence[tuple[Estimand, Label, float]],
) -> Projection:
    """With how far each column is projected, the room that it has, and its pace's least error."""
    windows = projection.windows.copy()
    room = projection.room.copy()
    covariance = projection.covariance.copy()
    leaving, error = np.zeros((2, len(windows)))
    for j, (arm, (estimand, _, slope)) in enumerate(zip(arms, columns, strict=True)):
        horizon = estimand.horizon
        is_ahead = np.isinf(horizon) or arm.projects(horizon)
        if not (is_ahead and _has_pace(means, estimand)) or arm.thin or arm.borrows(horizon):
            continue
        windows[j] = arm.windows_to(horizon)
        mass = projection.mass[j]
        doubt = means.influence[j] / arm.followed(arm.horizon * (1 - LATE / 2))  # of one response
        if estimand.is_rate:
            windows[j] = min(windows[j], max(each.windows_left for each in (arm, *arm.peers)))
            doubt = np.hypot(doubt, Z95 * arm.ceiling.misfit * mass)
            one_signed = abs(mass) >= (1 - 1e-9) * abs(slope) * means.size[j]
            left = mass * (1 - arm.tail.gone) - (projection.so_far[j] - projection.offset[j])
            room[j] = np.sign(mass) * max(left * np.sign(mass), 1e-9) if one_signed else np.inf
        else:
            _, leaving[j], error[j] = arm.attrition
        covariance[1, j, 1, j] += doubt**2
        covariance[2, j, 2, j] += 2 * doubt**2
    projection = replace(projection, leaving=leaving, leaving_error=error)
    return replace(projection, windows=windows, room=room, covariance=covariance)


def _own_tail(cell: _Cell) -> _Doubt:
    """Past follow-up: the model's remainder, against what the life table allows by then."""
    horizon = cell.estimand.horizon
    verdict = _verdict(cell.support, horizon) if np.isinf(horizon) else VERDICTS.index("projected")
    if np.isinf(cell.estimand.bounds[1]):  # no ceiling bounds it
        return _Doubt(np.inf, np.inf, cell.remainder, verdict, may_be_shared=True)
    tail = cell.support.tail_by(horizon)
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
        verdict=verdict,
        may_be_shared=not cell.support.short,
    )


def _from_waves(cell: _Cell, waves: Sequence[Wave]) -> float:
    """The most that they add to the mean score."""
    estimand = cell.estimand
    first = np.array(waves[0].age)
    worth = 1.0 if estimand.payoff is None else float(estimand.payoff(first))
    if np.isfinite(estimand.bounds[1]):
        tail = cell.support.tail
        return worth * cell.mass * (1 - tail.gone - tail.seen) * float(chance_by(waves, np.inf))
    growth = sum(wave.growth for wave in waves)
    if np.isinf(growth):
        return float(np.copysign(np.inf, cell.mass))
    return cell.mass * abs(cell.level - cell.late) * growth


def _unfollowed(cell: _Cell) -> _Doubt:
    """For rows that are not followed to the horizon: the model's guess may be wholly wrong."""
    down = abs(cell.level)
    up = max(down, cell.estimand.step - cell.level)
    actual = cell.support.table.actual
    if actual:  # those who have left can add nothing
        down, up = np.minimum([down, up], actual.silent[-1])
    return _Doubt(cell.mass * down, cell.mass * up)
