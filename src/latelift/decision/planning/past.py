"""Metrics' noise as a past cohort shows it, after its features have explained what they can."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import orth

from latelift.cohort import Cohort
from latelift.cohort.first_response import ROUNDING
from latelift.cohort.outcome import Outcome
from latelift.cohort.records import Records
from latelift.cohort.roles import pace
from latelift.cohort.rows import Rows
from latelift.decision.planning.noise import Noise, OfBits
from latelift.errors import InputError, Lack, cannot
from latelift.inference.scores import notable
from latelift.metrics.catalogue import metrics_of
from latelift.metrics.protocol import FittedMetric, Metric
from latelift.types import Array

N_TIMES = 30  # at which what is known so far is read
FEWEST_FINISHED = 50  # people in the control
DEGREE = 4  # of the polynomial in each feature, which stands for the splines of the analysis
ROWS_PER_TERM = 50  # with fewer, the degree is lower
GROWTH = 1.5  # of an amount's variance with its mean: 1 for more events, and 2 for larger ones


@dataclass(frozen=True, eq=False)
class Past:
    """Some `measures` of a cohort, among those followed to the `horizon`, which is in days."""

    cohort: Cohort
    measures: Sequence[str]
    horizon: float | None

    def noise(self, measure: str) -> Noise:
        rows = self._people
        level, terms = self._linearised(measure)
        residual = self._residual(measure)
        variance = self._mean(residual**2)
        if not variance > 0:
            raise InputError(f"Metric {measure!r} is the same for everyone in the history.")
        times = self._times if self._is_timed(measure) else np.zeros(1)
        left = [variance]  # what is still unknown before the start, and at each time
        for time in times[:-1]:
            so_far = np.column_stack([self._so_far(part, time) for part in terms])
            left.append(self._mean(self._unexplained(residual, self._adjusted(so_far)) ** 2))
        bits = -np.diff(np.minimum.accumulate([*left, 0.0]))
        first = self._so_far(next(iter(terms)))
        is_rate = np.isin(first, (0, 1)).all() and len(terms) == 1
        starts_at_zero = self._is_timed(measure) or first.min() == 0
        return OfBits(
            times=(times + np.append(times[0], times[:-1] + self._step)) / 2 / self._pace,
            step=1.0 if is_rate else notable(np.abs(residual), self._in_control),
            clustering=(cluster_size(self.cohort) - 1) * cluster_correlation(rows, residual),
            mean=level,
            control=bits,
            growth=GROWTH if starts_at_zero else 0.0,
            is_rate=bool(is_rate),
        )

    @property
    def correlation(self) -> Array:
        """Of the measures' errors, each in its better direction."""
        signs = [1 if self._metrics[name].desirable else -1 for name in self.measures]
        residuals = np.array([self._residual(name) for name in self.measures])
        covariance = np.atleast_2d(np.cov(residuals, aweights=self._people.weight))
        scale = signs * np.sqrt(np.diag(covariance))
        return covariance / np.outer(scale, scale)

    @cached_property
    def _metrics(self) -> dict[str, Metric]:
        return metrics_of(self.cohort)

    def _is_timed(self, measure: str) -> bool:
        return self._metrics[measure].is_timed(self._metrics)

    @cached_property
    def _pace(self) -> float:
        """How many of the cohort's units make a day."""
        return 1.0 if self.horizon is None else pace("days", self.cohort.unit, "A plan")

    @property
    def _step(self) -> float:
        return self.cohort.resolution if self.horizon is not None else 0.0

    @cached_property
    def _times(self) -> Array:
        """In the cohort's unit, and on its steps."""
        assert self.horizon is not None
        end = self.horizon * self._pace
        times = np.linspace(0, end, N_TIMES + 1)
        if self._step:
            times = np.minimum(np.round(times / self._step) * self._step, end)
        return np.unique(times)

    @cached_property
    def _finished(self) -> Array:
        """A flag for each row of the cohort's sample."""
        timed = [name for name in self.measures if self._is_timed(name)]
        if self.horizon is None and timed:
            raise cannot("A plan", timed[0], Lack.END)
        if self.horizon is None:
            return np.ones(len(self.cohort.sample), bool)
        if not timed:
            raise cannot("A horizon", self.measures[0], Lack.TIME)
        for role in self.cohort.roles.moments:
            raise InputError(
                f"A history with {role} lends a plan only its response's curve. Leave measure and "
                "guardrails out."
            )
        if self.cohort.calendar is None:
            raise InputError(
                "To plan for a measure or with guardrails, the history needs each person's start "
                "and the cutoff. With durations alone, leave measure and guardrails out."
            )
        window = self.cohort.sampled("", Records.window).watched
        return window >= self._times[-1] - ROUNDING

    @cached_property
    def _people(self) -> Rows:
        rows = self.cohort.sample.take(self._finished)
        if np.sum(rows.arm == 0) < FEWEST_FINISHED:
            raise InputError(
                f"The history's control has {np.sum(rows.arm == 0)} people who were followed to "
                f"the horizon, and a plan needs {FEWEST_FINISHED}. Give a longer or a larger one."
            )
        return rows

    @cached_property
    def _outcomes(self) -> dict[str, Outcome]:
        return {}

    def _so_far(self, part: str, time: float | None = None) -> Array:
        """Each person's outcome of a fitted metric by a time; by default the horizon."""
        metric = self._metrics[part]
        assert isinstance(metric, FittedMetric)
        if part not in self._outcomes:
            self._outcomes[part] = metric.measured(part, self.cohort).sample.outcome[self._finished]
        outcome = self._outcomes[part]
        if self.horizon is not None:
            end = self._times[-1] if time is None else time
            outcome = outcome.until(np.full(len(self._people), end))
        return outcome.so_far.astype(float)

    def _linearised(self, measure: str) -> tuple[float, dict[str, float]]:
        def level(part: str) -> float:
            return self._mean(self._so_far(part))

        return self._metrics[measure].linearised(measure, level)

    def _residual(self, measure: str) -> Array:
        _, terms = self._linearised(measure)
        parts = np.column_stack([self._so_far(part) for part in terms])
        return self._adjusted(parts @ list(terms.values()))

    @cached_property
    def _known_at_start(self) -> Array:
        """(n, k): an orthonormal basis of the arms and the features, under the weights."""
        rows = self._people
        arms = np.eye(len(self.cohort.arms))[rows.arm]
        features = self.cohort.encoding.dense(rows.codes)
        degree = int(np.clip(len(rows) / ROWS_PER_TERM / max(features.shape[1], 1), 1, DEGREE))
        columns = np.hstack([arms, *(features**power for power in range(1, degree + 1))])
        return orth(columns * np.sqrt(rows.weight)[:, None], rcond=1e-5)

    def _adjusted(self, values: Array) -> Array:
        """Less what the arm and the features explain, and scaled up for what they do by chance."""
        basis = self._known_at_start
        root = np.sqrt(self._people.weight)
        scaled = values.T * root
        n, k = basis.shape
        return ((scaled - scaled @ basis @ basis.T) / root).T * np.sqrt(n / max(n - k, 1))

    def _unexplained(self, values: Array, by: Array) -> Array:
        root = np.sqrt(self._in_control)
        slopes, *_ = np.linalg.lstsq(by * root[:, None], values * root)
        return values - by @ slopes

    def _mean(self, values: Array) -> float:
        return float(np.average(values, weights=self._in_control))

    @cached_property
    def _in_control(self) -> Array:
        """Weights. The other arms help only with features' slopes and with correlations."""
        return self._people.weight * (self._people.arm == 0)


def cluster_size(cohort: Cohort) -> float:
    """That of the average person's cluster; 1 unless whole clusters share an arm."""
    if cohort.assigned_share == 1:
        return 1.0
    rows = cohort.sample
    _, cluster = np.unique(rows.cluster, return_inverse=True)
    sizes = np.bincount(cluster, rows.weight)
    pairs = np.sum(sizes**2) - np.sum(rows.weight**2)
    return float(1 + pairs / rows.weight.sum() ** 2 * len(cohort))


def cluster_correlation(rows: Rows, residual: Array) -> float:
    """Between two people of one cluster. Taking out the arms' means hid some of it."""
    _, cluster = np.unique(rows.cluster, return_inverse=True)
    weighted = rows.weight * residual
    sizes = np.bincount(cluster, rows.weight)
    pairs = np.sum(sizes**2) - np.sum(rows.weight**2)
    if pairs < 1e-9 * np.sum(sizes**2):
        return 0.0
    freedom = max(1 - len(np.unique(rows.arm)) / len(sizes), 0.5)
    between = np.sum(np.bincount(cluster, weighted) ** 2) / freedom
    variance = np.average(residual**2, weights=rows.weight)
    return float(np.clip((between - np.sum(weighted**2)) / pairs / variance, 0, 1))
