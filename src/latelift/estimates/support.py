"""What unfinished follow-up adds to a mean's uncertainty, stratum by stratum and arm by arm."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from latelift.arrays import Array
from latelift.estimates.intervals import NEGLIGIBLE, Means
from latelift.estimates.sums import Sums
from latelift.response.follow_up import VERDICTS, Support
from latelift.scores.source import Estimand


def with_support(
    means: Means,
    sums: Sums,
    cells: Sequence[Sequence[Support]],
    estimands: Sequence[Estimand],
    slope: Array,
) -> Means:
    """`cells[s][j]` is the follow-up of stratum s in the arm of column j.

    An arm's strata may all err the same way, so their room for error adds up in full.
    """
    weight, influence = sums.weight.sum(), means.influence.copy()
    down, up, to_come = np.zeros((3, len(estimands)))
    verdict = np.array([0 if np.isinf(estimand.horizon) else -1 for estimand in estimands])
    for s, j in zip(*np.nonzero(sums.size > 0), strict=True):
        support, estimand = cells[s][j], estimands[j]
        matters = sums.size[s, j] >= NEGLIGIBLE * sums.size.max()
        if np.isinf(estimand.horizon):
            tail = support.tail
            late = (
                1.0 if estimand.payoff is None else float(estimand.payoff(np.array(tail.horizon)))
            )
            expected = sums.late[s, j] / sums.weight[s] / max(late, 1e-300)
            exposure = tail.exposure(sums.remainder[s, j], late * sums.mass[s, j], expected)
            room = np.array(tail.slack(expected)) * slope[j] * exposure / weight
            down[j], up[j] = np.array([down[j], up[j]]) + np.abs(
                room[:: 1 if room.sum() >= 0 else -1]
            )
            to_come[j] += slope[j] * sums.remainder[s, j] / weight
            verdict[j] = max(verdict[j], VERDICTS.index(tail.verdict) * matters)
        elif estimand.horizon > support.horizon and matters:
            # Past the supported horizon, one more response would count for all who were lost.
            stands_for = 0.5 / max(support.followed(estimand.horizon), 1e-4)
            most = max(0.3 * estimand.step * abs(slope[j]) * means.size[j], means.influence[j])
            influence[j] = max(influence[j], min(means.influence[j] * stands_for, most))
    down, up = np.fmin(down, means.value - means.low), np.fmin(up, means.high - means.value)
    tails = {"down": down, "up": up, "remainder": to_come, "verdict": verdict}
    return replace(means, influence=influence, support=cells[0], **tails)
