"""Who came to be in a table with delayed entry, and the weights that undo it.

Someone with features x in arm a enters at a time drawn from g(. | x, a), if they are still silent.
So they are in the table with the chance b(x, a), the mean over g of the model's silence. With the
table's own propensities e, a row stands for the sum over arms of e / b of those who began. Among
these, b / e balances the arms, and g(entry | a) / g(entry | x, a) frees entry of the features.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import log_softmax, ndtri

from latelift.cohort import Cohort
from latelift.cohort.clock import Clock
from latelift.cohort.competing import Competing
from latelift.cohort.late_entry import LateEntry
from latelift.cohort.records import Records
from latelift.cohort.rows import Rows
from latelift.inference.censoring import Censoring, fit_censoring
from latelift.inference.followed import Followed
from latelift.inference.nuisance import LEAST_EVIDENCE, on_every_row, tuned_if_predictive
from latelift.learners.additive import AdditiveFit, solver
from latelift.learners.additive.design import Design
from latelift.learners.additive.problem import Problem
from latelift.learners.cross_fitting import cross_fitted
from latelift.learners.folds import CrossFit
from latelift.learners.likelihoods import Likelihood
from latelift.learners.protocol import Fit
from latelift.learners.task import Task
from latelift.learners.training import Training
from latelift.response.calendar_time import Split
from latelift.response.cohort_tables import knots_of
from latelift.response.families import Family
from latelift.response.likelihood import response_rate
from latelift.types import Array

N_BANDS = 8  # of the times of entry in each arm
BASELINE_ROUNDS = 3  # of fitting the bands' odds and the features' effects in turn
LEAST_CHANCE = 0.02  # of lasting until entry: no row stands for more than 50
MOST_RATIO = 10.0  # by which an unlikely time of entry raises a row's weight


@dataclass(frozen=True, eq=False)
class Entered(Followed):
    """The weights of the `rows` stand for all who began, and `given` are those of the table."""

    given: Array
    lasted: Array  # (n,): the chance of no event until the row's own entry
    relative: Array  # (n,): what multiplies the inverse propensity

    @property
    def plain_weight(self) -> Array:
        return self.given

    @property
    def starting_weight(self) -> Array:
        return self.given / self.lasted

    @property
    def comparable_weight(self) -> Array:
        return self.rows.weight * self.relative


@dataclass(frozen=True, eq=False)
class Lasting:
    """The held-out models of each kind of event that keeps a person from entering."""

    clock: Clock
    models: Sequence[tuple[Family, CrossFit[Fit]]]

    @staticmethod
    def of(trainings: Sequence[Training]) -> "Lasting":
        models = [(each.task.family, each.cross_fit) for each in trainings]
        return Lasting(trainings[0].task.clock, models)

    def through(self, rows: Rows, arm: Array, times: Array) -> Array:
        """(k, n): the chance in each row's `arm` of no event by its `times` of entry, (k, n)."""
        gone = np.zeros(times.shape)
        for family, fits in self.models:
            parameters = fits.predict(rows, lambda fit, at: fit.parameters(rows.codes[at], arm[at]))
            ever = response_rate(family, parameters, np.inf)
            gone -= ever * np.expm1(family.log_sf(self.clock.scaled(times), parameters[1:, None]))
        return np.maximum(1 - gone * (times > 0), LEAST_CHANCE)

    def until_entry(self, rows: Rows) -> Array:
        return self.through(rows, rows.arm, rows.outcome.entered[None])[0]


@dataclass(frozen=True, eq=False)
class Bands(Likelihood):
    """Each arm's times of entry among all who began, in bands that end at the `edges`.

    By arm and band there are the mean `times`, the `shares` and the `odds`, which features tilt
    towards the early or the late bands.
    """

    edges: Array
    times: Array
    shares: Array
    odds: Array

    @staticmethod
    def of(rows: Rows, n_arms: int) -> "Bands":
        edges = np.zeros((n_arms, N_BANDS - 1))
        weight, total = np.zeros((2, n_arms, N_BANDS))
        for arm in np.unique(rows.arm[rows.weight > 0]):
            own = rows.take(rows.arm == arm)
            entered = own.outcome.entered
            levels = np.arange(1, N_BANDS) / N_BANDS
            edges[arm] = np.quantile(entered, levels, weights=own.weight, method="inverted_cdf")
            band = np.searchsorted(edges[arm], entered)
            weight[arm] = np.bincount(band, own.weight, N_BANDS)
            total[arm] = np.bincount(band, own.weight * entered, N_BANDS)
        weight += 1e-12
        shares = weight / weight.sum(axis=1, keepdims=True)
        return Bands(edges, total / weight, shares, shares)

    @property
    def scores(self) -> Array:
        """The normal scores of the bands' middles."""
        return ndtri((np.cumsum(self.shares, axis=1) - self.shares / 2).clip(0.01, 0.99))

    def number(self, rows: Rows) -> Array:
        return np.sum(rows.outcome.entered[:, None] > self.edges[rows.arm], axis=1)

    def log_chances(self, arm: Array, tilt: Array) -> Array:
        """(n, N_BANDS)."""
        return log_softmax(np.log(self.odds)[arm] + tilt[:, None] * self.scores[arm], axis=1)

    def gradient(self, rows: Rows, parameters: Array) -> tuple[Array, Array]:
        log_chances = self.log_chances(rows.arm, parameters[0])
        scores = self.scores[rows.arm]
        own = (np.arange(len(rows)), self.number(rows))
        slope = scores[own] - np.sum(np.exp(log_chances) * scores, axis=1)
        return log_chances[own], slope[None]

    def matching(self, rows: Rows, tilt: Array) -> "Bands":
        """With odds under which these rows' tilted chances come nearer to the `shares`."""
        in_arm = (rows.arm == np.arange(len(self.odds))[:, None]) * rows.weight
        expected = in_arm @ np.exp(self.log_chances(rows.arm, tilt)) + 1e-12
        expected /= expected.sum(axis=1, keepdims=True)
        return replace(self, odds=self.odds * self.shares / expected)


@dataclass(frozen=True, eq=False)
class Selection:
    """`tilts` is None where features do not predict the time of entry."""

    lasting: Lasting
    bands: Bands
    tilts: CrossFit[Fit] | None = None

    @staticmethod
    def fitted(task: Task, lasting: Lasting) -> "Selection":
        task = _reweighted(task, partial(_over, lasting))
        bands = Bands.of(task.sample, len(task.arms))
        design = Design.build(task.encoding, task.arms.basis, 1, 4)
        problem = Problem.of(design, replace(task, likelihood=bands))
        found = tuned_if_predictive(problem, LEAST_EVIDENCE, pairs=False)
        if found is None:
            return Selection(lasting, bands)
        problem, tuned = found
        sample = task.sample
        for _ in range(BASELINE_ROUNDS):
            fit = AdditiveFit(problem.design, tuned.coefficients)
            bands = bands.matching(sample, fit.parameters(sample.codes, sample.arm)[0])
            problem = problem.under(bands)
            tuned = solver.tune(problem.cheaper(), tuned.coefficients, tuned.prior)
        tilts = cross_fitted(on_every_row(problem, tuned), problem.task.without, task.folds)
        return Selection(lasting, bands, tilts)

    def _entry_chances(self, rows: Rows, arm: Array) -> Array:
        """(n, N_BANDS): g, in each row's `arm`."""
        if self.tilts is None:
            return self.bands.shares[arm]
        (tilt,) = self.tilts.predict(rows, lambda fit, at: fit.parameters(rows.codes[at], arm[at]))
        return np.exp(self.bands.log_chances(arm, tilt))

    def _entry_ratio(self, rows: Rows) -> Array:
        band = self.bands.number(rows)
        chance = self._entry_chances(rows, rows.arm)[np.arange(len(rows)), band]
        return np.minimum(self.bands.shares[rows.arm, band] / (chance + 1e-300), MOST_RATIO)

    def _seen_chances(self, rows: Rows) -> Array:
        """(n, n_arms): b. Without features, it would differ only with the fold."""
        chances = np.ones((len(rows), len(self.bands.times)))
        for number, times in enumerate(self.bands.times if rows.codes.shape[1] else ()):
            arm = np.full(len(rows), number, np.int8)
            lasted = self.lasting.through(rows, arm, np.repeat(times[:, None], len(rows), axis=1))
            chances[:, number] = np.sum(self._entry_chances(rows, arm) * lasted.T, axis=1)
        return chances

    def stood_for(self, rows: Rows, propensity: Array) -> Array:
        return _stood_for(propensity, self._seen_chances(rows))

    def entered(self, scale: float, chunk: Followed) -> Entered:
        """`scale` keeps the sum of the weights as it was."""
        rows = chunk.rows
        seen = self._seen_chances(rows)
        weight = scale * rows.weight * _stood_for(chunk.propensity, seen)
        return Entered(
            **vars(replace(chunk, rows=replace(rows, weight=weight))),
            given=rows.weight,
            lasted=self.lasting.until_entry(rows),
            relative=rows.in_own_arm(seen) * self._entry_ratio(rows),
        )

    def censoring(self, cohort: Cohort, task: Task, split: Split) -> Censoring:
        """Of the time since entry. Rows are weighted so that entry is free of the features, or else
        a common last day would pass for dropout that they predict."""
        task = _reweighted(task, self._freeing).mapped(_since_entry)
        since = cohort.measured("", _own_since_entry, cohort.clock)
        return fit_censoring(task, knots_of(since), split)

    def _freeing(self, rows: Rows) -> Array:
        return self._entry_ratio(rows) / self.lasting.until_entry(rows)


def _stood_for(propensity: Array, seen: Array) -> Array:
    return np.sum(propensity / seen, axis=1) / propensity.sum(axis=1, dtype=float)


def _over(lasting: Lasting, rows: Rows) -> Array:
    return 1 / lasting.until_entry(rows)


def _reweighted(task: Task, factor: Callable[[Rows], Array]) -> Task:
    """With the rows' weights times a `factor`, and again of mean 1."""
    before = task.sample.weight
    after = before * factor(task.sample)
    scale = before.sum() / after.sum()
    kept = before.sum() / (before @ (scale * factor(task.sample)) ** 2)
    weighted = task.mapped(partial(_times, scale, factor))
    return replace(weighted, effective_share=task.effective_share * kept)


def _times(scale: float, factor: Callable[[Rows], Array], rows: Rows) -> Rows:
    return replace(rows, weight=scale * rows.weight * factor(rows))


def _restarted(outcome: LateEntry) -> Competing:
    time = outcome.time - outcome.entered
    return Competing(time, outcome.event, outcome.rival, time)


def _since_entry(rows: Rows) -> Rows:
    return replace(rows, outcome=_restarted(rows.outcome))


def _own_since_entry(records: Records) -> Competing:
    assert isinstance(records.own, LateEntry)
    return _restarted(records.own)
