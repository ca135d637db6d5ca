"""The mean outcome had everyone one dose, doubly robust (Kennedy, Ma, McHugh and Small, 2017).

Features bear on the dose through its cross-fitted mean, the index (Imai and van Dyk, 2004). The
outcome model is a surface over the dose and the index, plus a cross-fitted function of the
features. The curve is that model's mean over everyone, plus its residuals near each dose, weighted
by the inverse density of that dose given the index.

All of that is linear in the outcomes, with a weight for each cell of dose and index. So the
variance allows for fitting the surface, which counts where some could hardly have had a dose.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from latelift.cohort import Cohort
from latelift.cohort.arms import Arms
from latelift.cohort.encoding import Feature
from latelift.cohort.known import Known
from latelift.cohort.rows import Rows
from latelift.cohort.splines import smooth_basis, tamed
from latelift.inference.intervals import MOST_INFLUENCE, NO_VERDICT, Means
from latelift.inference.nuisance import cross_fitted_on_features
from latelift.inference.scores import Estimand, Scores
from latelift.inference.source import ScoreSource
from latelift.learners.additive.design import Design
from latelift.learners.folds import CrossFit
from latelift.learners.likelihoods import Gaussian
from latelift.learners.protocol import Fit
from latelift.learners.task import Task
from latelift.parallel.parts import Parts
from latelift.types import Array

N_TERMS = 8  # of a feature's curve, in the models of the dose and of the outcome
INDEX_TERMS = 6  # of the surface, along the index
HEAP = 0.1  # the share of people from which one dose, such as none, has a term of its own
BANDWIDTH = 1.5  # times n^(-1/4) standard deviations: narrow enough to leave little bias
STRATUM_ROWS = 200  # with a like index, among whom a dose's density is counted
MOST_STRATA = 20
LEAST_DENSITY = 0.1  # of a dose's density overall: nobody stands for more than ten others
MOST_UNLIKELY = 0.1  # the share of people who may fall short of it, without a note

Regression = Callable[[Rows], Array]
"""Each row's fitted value, from a model that has not seen it."""


class Placed(NamedTuple):
    """Some rows, each with its dose's `level`, its index's `bin` and its `outcome` by a horizon.

    The outcome is less the function of the features, which is `fitted`.
    """

    rows: Rows
    level: Array
    bin: Array
    outcome: Array
    fitted: Array


@dataclass(frozen=True, eq=False)
class DoseIndex:
    """The expected dose, on a scale with light tails, and its `bins`."""

    expected: Regression
    bins: Feature

    @staticmethod
    def of(cohort: Cohort, task: Task) -> "DoseIndex":
        scaled = _positions(cohort.arms, cohort.summary["weight"].to_numpy())
        of_doses = replace(task, parts=cohort.parts, sample=cohort.sample)
        expected = _regression(of_doses.mapped(partial(_with_dose, scaled)))
        sample = cohort.sample
        return DoseIndex(expected, Feature.of_numbers("index", expected(sample), sample.weight))

    def bin_of(self, rows: Rows) -> Array:
        return np.searchsorted(self.bins.edges, self.expected(rows))


@dataclass(frozen=True, eq=False)
class Surface:
    """Least squares on cells, whose `weight` and weighted `total` are (n_levels, n_bins).

    `by_dose` and `by_index` are the terms along each, from a constant and a line.
    """

    weight: Array
    total: Array
    by_dose: Array
    by_index: Array

    @staticmethod
    def of(arms: Arms, index: DoseIndex, pieces: Parts[Placed]) -> "Surface":
        values = index.bins.values[1:]
        weight, total = pieces.sum(partial(_by_cell, (len(arms), len(values))))
        shares = weight / weight.sum()
        heaps = np.eye(len(arms))[:, shares.sum(axis=1) > HEAP]
        curves = smooth_basis(values, shares.sum(axis=0), INDEX_TERMS)
        by_index = np.column_stack([np.ones(len(values)), curves])
        return Surface(weight, total, np.hstack([arms.basis, heaps]), by_index)

    @cached_property
    def terms(self) -> Array:
        """(n_levels, n_bins, n_terms): the two sets of curves, and the product of their lines."""
        dose = self.by_dose[:, None]
        index = self.by_index[None, :, 1:]
        blocks = (dose, index, dose[..., 1:2] * index[..., :1])
        full = [np.broadcast_to(each, (*self.weight.shape, each.shape[-1])) for each in blocks]
        return np.concatenate(full, axis=-1)

    @cached_property
    def projection(self) -> Array:
        """(n_levels, n_bins, n_terms): how far a unit of a cell's total moves each coefficient."""
        gram = np.einsum("lb,lbi,lbj->ij", self.weight, self.terms, self.terms, optimize=True)
        return self.terms @ np.linalg.pinv(gram, 1e-10, hermitian=True)

    @cached_property
    def fitted(self) -> Array:
        return np.vecdot(self.terms, np.tensordot(self.total, self.projection, 2))

    def calibrated(self, local: Array, mixture: Array) -> Array:
        """Cells' weights for the surface's mean at a `mixture` of levels, plus its residuals under
        the weights `local`."""
        shares = self.weight.sum(axis=0) / self.weight.sum()
        wanted = np.tensordot(np.outer(mixture, shares), self.terms, 2)
        reached = np.tensordot(local * self.weight, self.terms, 2)
        return local + self.projection @ (wanted - reached)


class DoseCurve:
    """Of the outcome that a `source` of the cohort in bands gives each row, for one estimand."""

    def __init__(
        self, cohort: Cohort, index: DoseIndex, source: ScoreSource, estimand: Estimand, task: Task
    ) -> None:
        self.cohort = cohort
        self.estimand = estimand
        self.size = task.size * task.effective_share
        scores = source.unamended().table([estimand])
        pieces = cohort.parts.zip(scores.map(_completed)).map(partial(_placed, index)).kept()
        sample = _placed(index, (cohort.sample, _completed(source.on_sample([estimand]))))

        left = partial(_less_surface, Surface.of(cohort.arms, index, pieces).fitted)
        rest = _regression(replace(task, parts=pieces.map(left).kept(), sample=left(sample)))
        self.pieces = pieces.map(partial(_less_features, rest)).kept()
        self.surface = Surface.of(cohort.arms, index, self.pieces)

    def means(self, doses: list[float]) -> Means:
        surface = self.surface
        mixtures = np.array([self._mixture(dose) for dose in doses])
        local, unlikely = zip(*map(self._local, mixtures), strict=True)
        weights = np.stack(list(map(surface.calibrated, local, mixtures)), axis=-1)
        by_bin = (mixtures @ surface.fitted).T / surface.weight.sum()  # (n_bins, n_doses)
        features = self.pieces.sum(lambda piece: piece.rows.weight @ piece.fitted)
        value = np.tensordot(surface.total, weights, 2) + features / surface.weight.sum()

        centre = surface.weight.sum(axis=0) @ by_bin + features / surface.weight.sum()
        leverage = np.vecdot(surface.terms, surface.projection)
        errors = _Errors(
            weights, surface.fitted, leverage, by_bin, centre, float(surface.weight.sum())
        )
        covariance, squares, fourths = self._sums(errors)
        units = squares**2 / np.maximum(fourths, 1e-300)
        low, high = np.outer(self.estimand.bounds, np.ones(len(doses)))
        zeros = np.zeros(len(doses))
        return Means(
            value=np.clip(value, low, high),
            covariance=covariance,
            dof=np.maximum(units - 1, 1.0),
            influence=np.minimum(squares, MOST_INFLUENCE) * self.estimand.step,
            low=low,
            high=high,
            size=np.ones(len(doses)),
            notes=np.array(list(map(_note, doses, unlikely)), object),
            down=zeros,
            up=zeros,
            remainder=zeros,
            verdict=np.full(len(doses), NO_VERDICT),
            borrowed=np.zeros(len(doses), bool),
            rows=len(self.cohort),
            base=1.0,
        )

    def _mixture(self, dose: float) -> Array:
        numbers, weights = zip(*self.cohort.arms.mixture(dose), strict=True)
        return np.bincount(numbers, weights, len(self.cohort.arms))

    def _local(self, mixture: Array) -> tuple[Array, float]:
        """Cells' weights near one dose, and the share of people who were unlikely to get it."""
        weight = self.surface.weight
        by_level = weight.sum(axis=1)
        positions = _positions(self.cohort.arms, by_level)
        distance = (positions - mixture @ positions) / (BANDWIDTH * self.size**-0.25)
        squares = np.where(by_level > 0, distance**2, np.inf)
        kernel = np.exp((squares.min() - squares) / 2)

        by_bin = weight.sum(axis=0)
        n_strata = np.clip(self.size // STRATUM_ROWS, 1, MOST_STRATA)
        stratum = ((np.cumsum(by_bin) - by_bin / 2) / by_bin.sum() * n_strata).astype(int)
        sizes = np.maximum(np.bincount(stratum, by_bin), 1e-300)
        near = np.bincount(stratum, kernel @ weight) / sizes
        density = near[stratum] / (kernel @ by_level / by_level.sum())
        local = np.outer(kernel, 1 / np.maximum(density, LEAST_DENSITY))
        unlikely = float(np.average(density < LEAST_DENSITY, weights=by_bin))
        return local / np.sum(local * weight), unlikely

    def _sums(self, errors: "_Errors") -> tuple[Array, Array, Array]:
        if not self.cohort.clustered:
            return self.pieces.sum(lambda piece: _moments(errors(piece), piece.rows.count))
        frames = self.pieces.gather(
            lambda piece: pd.DataFrame(errors(piece)).groupby(piece.rows.cluster).sum()
        )
        by_cluster = pd.concat(frames).groupby(level=0).sum().to_numpy()
        covariance, squares, fourths = _moments(by_cluster, np.ones(len(by_cluster)))
        units = squares**2 / np.maximum(fourths, 1e-300)
        bessel = np.sqrt(units / np.maximum(units - 1, 1e-9))
        return covariance * np.outer(bessel, bessel), squares, fourths


@dataclass(frozen=True, eq=False)
class _Errors:
    """A row's part in each mean's error: through its residual, and as one of everyone."""

    weights: Array  # (n_levels, n_bins, n_doses)
    fitted: Array
    leverage: Array
    by_bin: Array  # the surface at each dose, over the `total` weight
    centre: Array
    total: float

    def __call__(self, piece: Placed) -> Array:
        """(n, 2 * n_doses): those parts, and then the weights on its outcome."""
        rows = piece.rows
        cell = (piece.level, piece.bin)
        leverage = np.minimum(self.leverage[cell] * rows.weight / rows.count, 0.99)
        residual = (piece.outcome - self.fitted[cell]) / np.sqrt(1 - leverage)
        own = self.by_bin[piece.bin] + (piece.fitted[:, None] - self.centre) / self.total
        parts = self.weights[cell] * residual[:, None] + own
        return rows.weight[:, None] * np.hstack([parts, self.weights[cell]])


def _moments(terms: Array, count: Array) -> tuple[Array, Array, Array]:
    """Over people: the products of their errors, and their weights' squares and fourth powers."""
    errors, weights = np.hsplit(terms / count[:, None], 2)
    return (errors.T * count) @ errors, count @ weights**2, count @ weights**4


def _note(dose: float, unlikely: float) -> str:
    if unlikely <= MOST_UNLIKELY:
        return ""
    return f"For the {unlikely:.0%} who were unlikely to get {dose:g}, this rests on the model."


def _positions(arms: Arms, weight: Array) -> Array:
    return tamed(np.array(arms.labels), weight / weight.sum())


def _regression(task: Task) -> Regression:
    """Of the outcome of a task's rows on their features, by curves and then trees."""
    sample = task.sample
    centre = float(np.average(sample.outcome.value, weights=sample.weight))
    variance = np.average((sample.outcome.value - centre) ** 2, weights=sample.weight)
    likelihood = Gaussian(centre, float(np.sqrt(variance)) or 1.0, np.ones(1))
    fits = None
    if task.encoding.features:
        design = Design.build(task.encoding, np.ones((1, 1)), 1, N_TERMS)
        fits = cross_fitted_on_features(replace(task, likelihood=likelihood), design, trees=True)
    return partial(_regressed, likelihood, fits)


def _regressed(likelihood: Gaussian, fits: CrossFit[Fit] | None, rows: Rows) -> Array:
    if fits is None:
        return np.full(len(rows), likelihood.centre)
    arm = np.zeros_like(rows.arm)
    return likelihood.mean(
        fits.predict(rows, lambda fit, at: fit.parameters(rows.codes[at], arm[at]))
    )


def _with_outcome(rows: Rows, outcome: Array) -> Rows:
    return replace(rows, arm=np.zeros_like(rows.arm), outcome=Known(outcome))


def _with_dose(positions: Array, rows: Rows) -> Rows:
    return _with_outcome(rows, positions[rows.arm])


def _completed(scores: Scores) -> Array:
    """Each row's outcome, with what follow-up has not shown made up."""
    return scores.rows.in_own_arm(scores.predicted) + scores.residual


def _placed(index: DoseIndex, piece: tuple[Rows, Array]) -> Placed:
    rows, outcome = piece
    return Placed(rows, rows.arm.astype(int), index.bin_of(rows), outcome, np.zeros(len(rows)))


def _less_surface(fitted: Array, piece: Placed) -> Rows:
    return _with_outcome(piece.rows, piece.outcome - fitted[piece.level, piece.bin])


def _less_features(regression: Regression, piece: Placed) -> Placed:
    fitted = regression(piece.rows)
    return piece._replace(outcome=piece.outcome - fitted, fitted=fitted)


def _by_cell(shape: tuple[int, int], piece: Placed) -> Array:
    cell = np.ravel_multi_index((piece.level, piece.bin), shape)
    weights = (piece.rows.weight, piece.rows.weight * piece.outcome)
    return np.array([np.bincount(cell, each, np.prod(shape)).reshape(shape) for each in weights])
