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
        seen, weight = draft.prepared(cohort.sample).outcome, cohort.sample.weight
        scale = np.sqrt(weight @ seen.residual**2 / np.maximum(weight @ seen.exposure, 1e-300))
        return replace(draft, scale=np.where(scale > 0, scale, 1e-9 * scale.max() or 1e-9))

    def prepared(self, rows: Rows) -> Rows:
        window, turn, n = self.clock.end(rows.time), self.curve.turn, len(rows)
        owner, records = rows.outcome.log.flat()
        late = self.clock.end(records[:, 0]) > turn * (1 + 1e-12)
        totals = np.bincount(2 * owner + late, records[:, 1], 2 * n).reshape(n, 2)
        (early, _), (whole, exposure) = map(self.curve.at, (np.minimum(window, turn), window))
        early, whole = rows.in_own_arm(early.T), rows.in_own_arm(whole.T)
        residual = (totals - np.column_stack([early, whole - early])) / self.scale
        active = rows.outcome.log.length > 0
        return replace(rows, outcome=Departures(residual, exposure.T, active))

    def gradient(self, rows: Rows, parameters: Array) -> tuple[Array, Array]:
        residual, exposure = rows.outcome.residual.T, rows.outcome.exposure.T
        gradient = residual - exposure * parameters
        return 0.5 * np.sum(parameters * (residual + gradient), axis=0), gradient

    def information(self, rows: Rows, parameters: Array) -> Array:
        """The two parts share no information, so the late one's sign is left to the row's hash."""
        roots = np.sqrt(rows.outcome.exposure.T)
        return np.stack([roots[0], np.where(rows.key % np.uint64(2), roots[1], -roots[1])])

    def start(self, rows: Rows) -> Array:
        return np.zeros(2)
