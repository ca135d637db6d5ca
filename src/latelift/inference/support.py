"""What unfinished follow-up adds to a mean's uncertainty, stratum by stratum and arm by arm."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from latelift.inference.intervals import MOST_INFLUENCE, NEGLIGIBLE, Means
from latelift.inference.source import Estimand
from latelift.inference.sums import Sums
from latelift.response.follow_up import VERDICTS, Support


def with_support(
    means: Means,
    sums: Sums,
    cells: Sequence[Sequence[Support]],
    columns: Sequence[tuple[Estimand, Any, float]],
) -> Means:
    """`cells[s][j]` is the follow-up of stratum s in the arm of column j.

    `columns` has each one's estimand, arm and slope. An arm's strata may all err the same way, so
    their room for error adds up in full.
    """
    weight, value, notes = sums.weight.sum(), means.value.copy(), means.notes.copy()
    influence, room, to_come = means.influence.copy(), np.zeros((2, len(value))), 0 * means.size
    verdict = np.array([0 if np.isinf(estimand.horizon) else -1 for estimand, _, _ in columns])
    borrowed = np.zeros(len(value), bool)
    for s, j in zip(*np.nonzero(sums.size > 0), strict=True):
        support, (estimand, arm, slope) = cells[s][j], columns[j]
        matters, mass = sums.size[s, j] >= NEGLIGIBLE * sums.size.max(), sums.mass[s, j] / weight
        level, moves = sums.level[s, j] / sums.weight[s], np.zeros(2)
        if support.loan and support.borrows(estimand.horizon):
            end = float(support.table.knots.clock.end(estimand.horizon))
            limits = support.loan.limits(end, whole=abs(mass) > 1 - 1e-9)
            remainder, borrowed[j] = sums.remainder[s, j] / weight, True
            moves = np.diff(limits) * remainder / limits[1]
            to_come[j] += slope * remainder * support.loan.conflict
            influence[j] = max(influence[j], means.influence[j] * (1 + limits[1]))
            if np.isinf(end):
                verdict[j] = max(verdict[j], VERDICTS.index(support.outlook.verdict) * matters)
        elif np.isinf(estimand.horizon):
            tail, payoff = support.tail, estimand.payoff
            late = 1.0 if payoff is None else max(float(payoff(np.array(tail.horizon))), 1e-300)
            modelled = sums.late[s, j] / sums.weight[s]
            # Where follow-up ends before the scores' horizon, the model has filled the gap too.
            filled = max(level - tail.seen - modelled, 0.0) * support.short
            remainder = sums.remainder[s, j] / weight + mass * filled
            expected = (modelled + filled) / late
            moves = np.array(tail.slack(expected)) * tail.exposure(remainder, late * mass, expected)
            moves[1] = late * mass if tail.unbounded else moves[1]
            to_come[j] += slope * remainder
            verdict[j] = max(verdict[j], VERDICTS.index(tail.verdict) * matters)
        elif estimand.horizon > 0 and not support.reaches(estimand.horizon):
            unit = support.table.knots.clock.unit
            said = f"Arm {arm!r} is followed for only {support.longest:g} {unit}"
            if len(cells) == 1:
                value[j], notes[j] = np.nan, notes[j] or f"{said} here."
            else:  # the model's guess at these rows may be wholly wrong
                moves = mass * np.array([abs(level), max(abs(level), estimand.step - level)])
                if actual := support.table.actual:  # but those who have left can add nothing
                    moves = mass * np.minimum(moves / mass, actual.silent[-1]) if mass else moves
                notes[j] = notes[j] or f"{said} in some of these rows." * bool(matters)
        elif estimand.horizon > support.horizon and matters:
            # Past the supported horizon, one more response would count for all who were lost.
            stands_for = 0.5 / max(support.followed(estimand.horizon), 1e-4)
            most = MOST_INFLUENCE * estimand.step * abs(slope) * means.size[j]
            influence[j] = max(influence[j], min(means.influence[j] * stands_for, most))
        room[:, j] += np.abs(slope * moves[:: 1 if slope * moves.sum() >= 0 else -1])
    down, up = np.fmin(room, [value - means.low, means.high - value])
    return replace(
        means,
        value=value,
        notes=notes,
        influence=influence,
        down=down,
        up=up,
        remainder=to_come,
        verdict=verdict,
        borrowed=borrowed,
        support=cells[0],
    )
