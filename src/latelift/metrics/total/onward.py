"""Scores of a total past follow-up: its score at the supported horizon, and so many late paces.

The control's pace is expected to go on falling as it has, by a power of time. Of an arm's gap from
that pace, half as much is expected: midway between its stopping and its keeping step. A clear gain
is paid back at most once. These are the estimates; `inference/projection.py` has their limits.

With competing events, all that is said of those who have had none. Each arm goes on losing them at
its late hazard.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from latelift.inference.followed import Followed
from latelift.inference.projection import CLEAR_GAIN
from latelift.inference.scores import Payoff, Scores
from latelift.metrics.total.mean_curve import MeanCurve
from latelift.parallel.parts import Parts
from latelift.response.follow_up import Support
from latelift.response.late_pace import LatePace
from latelift.response.tail_curves import LATE
from latelift.types import Array

LEAST_LATE = 1 / 8  # of all that came: the late window reaches back until it holds so much
GAP_LASTS = 0.5  # of its keeping step, which is what an arm's gap is expected to do
N_TIMES = 64  # at which the pace ahead is read

Scorer = Callable[[Followed], Scores]
Within = Callable[[Array, Payoff | None], Scorer]
"""The scorer of some horizons within follow-up."""


@dataclass(frozen=True, eq=False)
class Onward:
    """Each arm's `late` window. The control's pace falls as time to the `power`, and an arm's gap
    from it lasts for at most `repaid_in` windows. `paces` gives each row's, (2, 2, n, n_arms):
    of its score, and then of its prediction. An arm has `staying` times the control's share of
    people with no competing event, and loses them at this `hazard` per unit of time."""

    late: Sequence[LatePace]
    paces: Callable[[Followed], Array]
    power: float
    repaid_in: Array
    staying: Array
    hazard: Array

    @staticmethod
    def of(
        within: Within, nuisances: Parts[Followed], arms: Sequence[Support], curve: MeanCurve
    ) -> "Onward":
        late = [_late_pace(curve, arm) for arm in arms]
        times, places = np.unique([each.times.clip(0) for each in late], return_inverse=True)
        at_times = partial(_at_times, within(times, None), places.reshape(-1, 3))
        paces = partial(_paces, at_times, late)

        sums, squared_gains, weight = nuisances.sum(partial(_sums, at_times, late))
        so_far, pace, change = sums / weight
        gain = so_far - so_far[0]
        clear = (gain / np.sqrt(squared_gains / weight**2 + 1e-300) - CLEAR_GAIN).clip(0, 1)
        staying = np.array([arm.attrition.staying for arm in arms]) / arms[0].attrition.staying
        hazard = np.array([arm.attrition.hazard / (LATE * arm.end + 1e-300) for arm in arms])
        repaid = np.maximum(staying * pace[0] - pace, 0) * clear  # in each window
        repaid_in = np.divide(gain, repaid, out=np.full(len(arms), np.inf), where=repaid > 0)
        power = _power(late[0], pace.sum(), change.sum(), hazard.mean())
        return Onward(late, paces, power, repaid_in, staying, hazard)

    def windows(self, arm: int, horizon: float) -> tuple[float, float]:
        """How many of the control's late paces, and of the arm's gap from it, are expected."""
        late = self.late[arm]
        start, end = late.clock.end(np.array([late.horizon, horizon]))
        times = np.linspace(start, end, N_TIMES)
        middle = max(start - late.length / 2, 1e-300)
        paces = (times / middle) ** self.power * np.exp(-self.hazard[arm] * (times - middle))
        shared = np.mean(paces) * (end - start) / (LATE * start + 1e-300)
        return float(shared), float(min(GAP_LASTS * shared, self.repaid_in[arm]))


@dataclass(frozen=True, eq=False)
class Projector:
    """`followed` scores each of the `horizons`, or where an arm is `projected`, its supported one.

    `places` (n_horizons, n_arms) are where those stand among its own.
    """

    followed: Scorer
    onward: Onward
    horizons: Array
    projected: Array
    places: Array
    payoff: Payoff | None

    @staticmethod
    def of(
        within: Within,
        onward: Onward,
        arms: Sequence[Support],
        horizons: Array,
        payoff: Payoff | None,
    ) -> "Projector":
        projected = np.array([[arm.projects(horizon) for arm in arms] for horizon in horizons])
        scored_at = np.where(projected, [arm.horizon for arm in arms], horizons[:, None])
        times, places = np.unique(scored_at, return_inverse=True)
        places = places.reshape(projected.shape)
        return Projector(within(times, payoff), onward, horizons, projected, places, payoff)

    def __call__(self, chunk: Followed) -> Scores:
        n_arms = self.places.shape[1]
        so_far = self.followed(chunk).columns((self.places * n_arms + np.arange(n_arms)).ravel())
        own = self.onward.paces(chunk)
        added = np.zeros((2, *so_far.value.shape))  # to the scores, and to the predictions
        paces = np.zeros(added.shape)
        for place, arm in np.argwhere(self.projected):
            horizon = self.horizons[place]
            shared, gap = self.onward.windows(arm, horizon)
            worth = self.onward.late[arm].worth(horizon, self.payoff)
            pace = worth * own[:, 0]
            column = place * n_arms + arm
            as_control = self.onward.staying[arm] * pace[..., 0]
            added[..., column] = shared * as_control + gap * (pace[..., arm] - as_control)
            paces[..., column] = worth * own[0, ..., arm]
        value, predicted = added + np.array([so_far.value, so_far.predicted])
        return replace(so_far, value=value, predicted=predicted, remainder=added[0], paces=paces)


def _late_pace(curve: MeanCurve, arm: Support) -> LatePace:
    late = LatePace.of(arm.table.knots.clock, arm.horizon, _late_share(curve, arm.end))
    past_any_lull = late.opening * _late_share(curve, late.opening)
    return replace(late, earlier=max(late.length, past_any_lull))


def _late_share(curve: MeanCurve, end: float) -> float:
    """Of the time up to `end`. It is longer after a lull, as between two monthly renewals."""
    within = curve.ends <= end * (1 + 1e-9)
    steps = np.abs(np.diff(curve.total[:, within].sum(axis=0)))
    from_each_on = np.cumsum(steps[::-1])[::-1]
    enough = np.flatnonzero(from_each_on >= LEAST_LATE * steps.sum())
    opening = curve.ends[enough[-1]] if len(enough) else end
    return float(np.clip(1 - opening / max(end, 1e-300), LATE, 1.0))


def _power(late: LatePace, pace: float, change: float, hazard: float) -> float:
    """Of time, by which the pace fell from the window before the late one, beyond what the `hazard`
    of leaving took. It never rises."""
    middle_before = (late.opening + max(late.opening - late.earlier, 0.0)) / 2
    middle = late.opening + late.length / 2
    before = (pace - change) * np.exp(-hazard * (middle - middle_before))
    if not 0 < pace < before:
        return 0.0
    return float(np.log(pace / before) / np.log(middle / middle_before))


def _at_times(scorer: Scorer, places: Array, chunk: Followed) -> Array:
    """(2, n_arms, 3, n): each arm's scores and predictions at the times of its late window."""
    n_arms = len(places)
    scores = scorer(chunk)
    columns = places * n_arms + np.arange(n_arms)[:, None]
    return np.array([scores.value.T[columns], scores.predicted.T[columns]])


def _paces(
    at_times: Callable[[Followed], Array], late: Sequence[LatePace], chunk: Followed
) -> Array:
    each = [
        [window.paces(own) for window, own in zip(late, part, strict=True)]
        for part in at_times(chunk)
    ]
    return np.moveaxis(np.array(each), 1, -1)


def _sums(
    at_times: Callable[[Followed], Array], late: Sequence[LatePace], chunk: Followed
) -> tuple[Array, Array, float]:
    """By arm: the sums of the scores so far, the paces and their changes; the sum of the squared
    gains over the control; and the weight."""
    rows = chunk.rows
    scores, _ = at_times(chunk)
    paces = [window.paces(own) for window, own in zip(late, scores, strict=True)]
    so_far = scores[:, 0]
    sums = np.vstack([so_far @ rows.weight, (np.array(paces) @ rows.weight).T])
    return sums, (so_far - so_far[0]) ** 2 @ (rows.weight**2 / rows.count), rows.weight.sum()
