"""What learners maximise for a total that grows over time: least squares with exposures.

Everyone counts for as long as they were followed (Bang and Tsiatis, 2000).
"""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from latelift.cohort import Cohort
from latelift.cohort.clock import Clock
from latelift.cohort.outcome import Outcome
from latelift.cohort.rows import Rows
from latelift.learners.likelihoods import Likelihood
from latelift.metrics.total.mean_curve import MeanCurve
from latelift.types import Array


@dataclass(frozen=True)
class Departures(Outcome):
    """(n, 2), early and late: how far each row's total lies from its arm's, and its exposure."""

    residual: Array
    exposure: Array
    active: Array

    @property
    def so_far(self) -> Array:
        return self.active


@dataclass(frozen=True, eq=False)
class Exposed(Likelihood):
    """The two parameters are the `curve`'s departures, each in units of its `scale`."""

    curve: MeanCurve
    clock: Clock
    scale: Array
    sandwich: ClassVar[bool] = True

    @staticmethod
    def of(cohort: Cohort) -> "Exposed":
        draft = Exposed(MeanCurve.of(cohort), cohort.clock, np.ones(2))
        unscaled = draft.prepared(cohort.sample).outcome
        weight = cohort.sample.weight
        squares = weight @ unscaled.residual**2
        exposure = weight @ unscaled.exposure
        scale = np.sqrt(squares / np.maximum(exposure, 1e-300))
        next_to_nothing = 1e-9 * scale.max() or 1e-9  # for a part in which nothing varies
        return replace(draft, scale=np.where(scale > 0, scale, next_to_nothing))

    def prepared(self, rows: Rows) -> Rows:
        turn = self.curve.turn
        owner, records = rows.outcome.log.flat()
        is_late = self.clock.end(records[:, 0]) > turn * (1 + 1e-12)
        totals = np.bincount(2 * owner + is_late, records[:, 1], 2 * len(rows)).reshape(-1, 2)

        window = self.clock.end(rows.watched)
        arms_by_turn, _ = self.curve.at(np.minimum(window, turn))
        arms_by_end, exposure = self.curve.at(window)
        early = rows.in_own_arm(arms_by_turn.T)
        late = rows.in_own_arm(arms_by_end.T) - early
        residual = (totals - np.column_stack([early, late])) / self.scale
        active = rows.outcome.log.length > 0
        return replace(rows, outcome=Departures(residual, exposure.T, active))

    def gradient(self, rows: Rows, parameters: Array) -> tuple[Array, Array]:
        residual = rows.outcome.residual.T
        gradient = residual - rows.outcome.exposure.T * parameters
        return 0.5 * np.sum(parameters * (residual + gradient), axis=0), gradient

    def information(self, rows: Rows, parameters: Array) -> Array:
        """The two parts share no information, so the late one's sign is left to the row's hash."""
        early, late = np.sqrt(rows.outcome.exposure.T)
        sign = np.where(rows.key % np.uint64(2), 1, -1)
        return np.stack([early, sign * late])

    def start(self, rows: Rows) -> Array:
        return np.zeros(2)
