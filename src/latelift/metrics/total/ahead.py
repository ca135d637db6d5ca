"""What a predictor knows of a total past follow-up: the averages of `ate`, and how people differ.

A person's departure from the average goes on by the same linear rule as the scores do.
"""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import make_interp_spline

from latelift.inference.estimator import whole_means
from latelift.metrics.total.path import N_COLUMNS
from latelift.metrics.total.scores import TotalSource
from latelift.parallel.parts import slices
from latelift.types import Array

FURTHER = np.geomspace(1, 64, 20)  # times follow-up; between these, answers run straight
UNKNOWN = 1e100  # the reach of limits that cannot be told
N_BLOCKS = 4  # of columns, that a projected mean takes in the estimator


@dataclass(frozen=True, eq=False)
class Ahead:
    """By ascending `instants` on the last axis, of which the first ends follow-up.

    `total` has each arm's mean, which is that of people whose departures are the `centre` (n_arms,
    2). `exposure` (n_arms, 2, n) is to a departure from there: for the control to its own, and for
    another arm to its effect's. `reach` (2, n_arms, n) is how far the average effect's 95% limits
    lie below and above it. `trust` is each arm's in the history. `furthest` has the fields
    of `Furthest`.
    """

    instants: Array
    total: Array
    centre: Array
    exposure: Array
    reach: Array
    trust: Array
    furthest: Array

    @staticmethod
    def of(source: TotalSource, centre: Array) -> "Ahead":
        curve = source.course.curve
        clock = source.cohort.clock
        n_arms = len(source.arms)
        loans = source.lending.loans if source.lending else [None] * n_arms
        first = curve.ends[-1] * (1 + 1e-6) + clock.resolution
        turns = [loan.until for loan in loans if loan and loan.until > first]
        instants = np.append(first * FURTHER, turns)
        horizons = np.unique(clock.end(instants - clock.resolution)) - clock.resolution

        last_total = curve.total[:, -1] + centre @ curve.exposure[:, -1]
        totals = [last_total]
        reaches = [np.zeros((2, n_arms))]
        for batch in slices(len(horizons), max(N_COLUMNS // (N_BLOCKS * n_arms), 1)):
            joint = whole_means(source.table(source.estimands_by(horizons[batch])))
            for start in range(0, len(joint.value), n_arms):
                means = joint.columns(slice(start, start + n_arms))
                rows = [means.difference(arm, 0, 0.95) for arm in range(1, n_arms)]
                down = [row["estimate"] - row["lower"] for row in rows]
                up = [row["upper"] - row["estimate"] for row in rows]
                totals.append(np.where(np.isfinite(means.value), means.value, last_total))
                reaches.append(np.array([[0.0, *down], [0.0, *up]]))

        last_exposure = np.tile(curve.exposure[:, -1], (n_arms, 1))
        exposures = [last_exposure, *(_exposure(source, horizon) for horizon in horizons)]
        return Ahead(
            instants=np.append(curve.ends[-1], clock.end(horizons)),
            total=np.stack(totals, axis=-1),
            centre=centre,
            exposure=np.stack(exposures, axis=-1),
            reach=np.fmin(np.stack(reaches, axis=-1), UNKNOWN),
            trust=np.array([loan.trust if loan else 0.0 for loan in loans]),
            furthest=np.array(source.furthest),
        )

    def read(self, curves: Array, instants: Array | float) -> Array:
        """Some of its curves, which go straight on after the last instant."""
        return make_interp_spline(self.instants, curves, k=1, axis=-1)(instants)


def _exposure(source: TotalSource, horizon: float) -> Array:
    """(n_arms, 2), by one horizon."""
    clock = source.cohort.clock

    def by(times: Array) -> Array:
        return source.course.curve.at(clock.end(times))[1].T

    lending = source.lending
    found = []
    for arm, late in enumerate(source.onward.late):
        shared, gap = source.onward.windows(arm, horizon)
        at_times = by(late.times.clip(0))
        own = at_times[0] + (gap if arm else shared) * late.paces(at_times)[0]
        if lending and (loan := lending.loans[arm]):
            early = by(lending.early)
            weights, _ = loan.by(float(clock.end(horizon)))
            own += loan.trust * (early[-1] + weights[:-1] @ early - own)
        found.append(own)
    return np.array(found)
