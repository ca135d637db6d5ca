"""What every kind of outcome gives the estimator: doubly robust scores, and their support."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.special import chdtrc

from latelift.cohort.rows import Rows
from latelift.errors import InputError
from latelift.inference.propensity import Propensity, fit_propensity
from latelift.learners.folds import CrossFit
from latelift.learners.protocol import Fit, retuned
from latelift.learners.task import Task
from latelift.learners.training import Training
from latelift.parallel.parts import Parts, in_threads
from latelift.response.follow_up import Support, Tail
from latelift.types import Array

UNLIKELY = 1e-3  # the p-value from which groups count as different

Payoff = Callable[[Array], Array]
"""The value of a response after each delay, in the cohort's unit. Step k counts as k + 1/2."""


@dataclass(frozen=True)
class Estimand:
    """The mean, had everyone one arm, of a quantity that lies within `bounds`.

    `horizon` is infinite for "eventually", and NaN where time plays no part. `step` is the size of
    one notable outcome, such as one response.
    """

    horizon: float = np.nan
    bounds: tuple[float, float] = (-np.inf, np.inf)
    step: float = 0.0
    payoff: Payoff | None = None


@dataclass(frozen=True, eq=False)
class Scores:
    """One chunk's scores, with a column for each arm of each estimand.

    `predicted` is the outcome model's part of `value`, and `remainder` the part of that which lies
    past follow-up. With a `base` per row, the mean is a ratio: that of `value` over that of `base`.
    """

    rows: Rows
    value: Array
    predicted: Array
    propensity: Array  # (n, n_arms), as used in the scores
    remainder: Array | None = None
    base: Array | None = None

    def columns(self, at: Array) -> "Scores":
        late = None if self.remainder is None else self.remainder[:, at]
        return replace(
            self, value=self.value[:, at], predicted=self.predicted[:, at], remainder=late
        )


def aipw(rows: Rows, predicted: Array, residual: Array, propensity: Array) -> Array:
    """Augmented inverse propensity weighting (Robins, Rotnitzky and Zhao, 1994).

    `predicted` is (..., n, n_arms), and `residual` (..., n) is its error in the arm received.
    """
    value = predicted.astype(float)
    value[..., np.arange(len(rows)), rows.arm] += residual / rows.in_own_arm(propensity)
    return value


def notable(sizes: Array, weight: Array) -> float:
    """The typical size of the residuals that carry the variance: under heavy tails, the large."""
    return float(weight @ sizes**3 / (weight @ sizes**2 + 1e-300))


@dataclass(frozen=True, eq=False)
class ScoreTable:
    """Every row's scores, which `compute` makes of each of the `pieces` when they are read.

    The estimator reads each column as `slope * score + offset`.
    """

    source: "ScoreSource"
    estimands: Sequence[Estimand]
    arms: Array
    pieces: Parts[Any]
    compute: Callable[[Any], Scores]
    slope: Array | float = 1.0
    offset: Array | float = 0.0

    def map(self, function: Callable[[Scores], Any]) -> Parts[Any]:
        return self.pieces.map(partial(then, self.compute, function))

    def kept(self) -> "ScoreTable":
        """For scores that are read many times."""
        return replace(self, pieces=self.pieces.map(self.compute).kept(), compute=unchanged)

    def against_control(self, arm: int) -> "ScoreTable":
        """The control's column and one arm's, of a table of one estimand."""
        pair = np.array([0, arm])
        chosen = partial(then, self.compute, partial(Scores.columns, at=pair))
        return replace(self, arms=pair, compute=chosen)


@dataclass(frozen=True, eq=False)
class Nuisances:
    """A chunk of rows, with what models that have not seen them predict."""

    rows: Rows
    parameters: Array  # (n_arms, n_parameters, n) of the outcome model
    propensity: Array  # (n, n_arms), before clipping

    def take(self, at: Array) -> Self:
        by_row = {f.name: getattr(self, f.name)[at] for f in fields(self)[2:]}
        return type(self)(self.rows.take(at), self.parameters[:, :, at], **by_row)

    @staticmethod
    def average(chunks: Sequence["Nuisances"]) -> "Nuisances":
        names = [f.name for f in fields(chunks[0])[1:]]
        return replace(chunks[0], **{n: np.mean([getattr(c, n) for c in chunks], 0) for n in names})

    @property
    def own(self) -> Array:
        """(n_parameters, n): the parameters in the arm received."""
        return self.parameters[self.rows.arm, :, np.arange(len(self.rows))].T.astype(float)


class ScoreSource(ABC):
    """The scores of one measure. `nuisances` covers every row, and `sample` the cohort's sample.

    `arms` says how far each is followed. A source that borrows has its `own` beside it, and one
    that is averaged over repeated cross-fits has that of its `first_split`.
    """

    arms: Sequence[Support] = ()
    own: "ScoreSource | None" = None
    first_split: "ScoreSource | None" = None

    def __init__(self, training: Training, sibling: "ScoreSource | None" = None) -> None:
        """A `sibling` is the source of another measure of the same rows, whose models it shares."""
        cohort, self.measure = training.cohort, training.cohort.measure
        self.cohort, self.training, self.fits = cohort, training, training.cross_fit
        self.task, calendar = Task.of(cohort, training.task.seed), training.calendar
        self.task = self.task.sampled() if training.task.size < len(cohort) else self.task
        self.propensity: Propensity = (
            sibling.propensity
            if sibling
            else fit_propensity(cohort, self.task, calendar.split, trees=training.trial is not None)
        )
        self.coded = coded = calendar.periods.coded if calendar.periods else unchanged
        self.predict: Callable[[Rows], Any] = partial(
            _nuisances, self.fits, coded, self.propensity.predict
        )
        self.nuisances: Parts[Any] = cohort.parts.map(self.predict).kept()
        self.sample: Any = self.predict(cohort.sample)
        self.weighting = self.propensity.weighting(cohort, self.nuisances)

    def within(self, chosen: Parts[Array]) -> Self:
        """The source of some rows alone."""
        return self.reading(self.nuisances.zip(chosen).map(lambda p: p[0].take(p[1])).kept())

    def reading(self, nuisances: Parts[Any]) -> Self:
        """The source of other rows, as `predict` gave them: the same models, with new weights."""
        other = copy(self)
        other.nuisances, other.first_split = nuisances, None
        other.weighting = self.propensity.weighting(self.cohort, nuisances)
        return other

    def retuned(self) -> Self:
        """With outcome models whose penalties, too, have not seen the rows that they predict.

        Shared penalties favour the features that happen to matter in the held-out fold. That does
        not bias a doubly robust mean, but it flatters a ranking by the predictions.
        """
        fits = replace(self.fits, models=in_threads(retuned, self.fits.models))
        other = copy(self)
        other.nuisances = self.nuisances.map(partial(_refitted, fits, self.coded))
        return other

    def averaged(self, others: Sequence[Self]) -> Self:
        """With each row's held-out predictions averaged over other cross-fits of the same rows."""
        pieces: Parts[Any] = self.nuisances.map(lambda chunk: [chunk])
        for other in others:
            pieces = pieces.zip(other.nuisances).map(lambda piece: [*piece[0], piece[1]])
        mean = self.reading(pieces.map(Nuisances.average).kept())
        mean.sample = Nuisances.average([source.sample for source in (self, *others)])
        mean.first_split = self
        return mean

    @property
    def tails(self) -> Sequence[Tail]:
        """What may still come in each arm, for a measure that has an end."""
        return ()

    def tells_apart(self, groups: Parts[Array], count: int) -> bool:
        """Whether groups differ in ways that shared weights miss, so that each needs its own."""
        pieces = self.nuisances.zip(groups)
        gap, variance = pieces.sum(partial(_imbalance, self.weighting.propensity, count))
        squares = gap**2 / np.maximum(variance, 1e-300) * self.cohort.assigned_share
        return bool(gap.size * chdtrc(1, squares.max()) < UNLIKELY)

    @abstractmethod
    def estimands(self, horizons: Any = None, payoff: Payoff | None = None) -> list[Estimand]:
        """One for each horizon that a user gave. Those that no data could answer are refused."""

    @abstractmethod
    def scorer(self, estimands: Sequence[Estimand]) -> Callable[[Any], Scores]:
        """From a chunk of `nuisances` to its scores. It goes to workers, so it holds no rows."""

    @property
    def firm_horizon(self) -> float | None:
        """The longest horizon that needs no extrapolation."""
        return None

    def table(self, estimands: Sequence[Estimand]) -> ScoreTable:
        arms = np.arange(len(self.cohort.arms))
        return ScoreTable(self, estimands, arms, self.nuisances, self.scorer(estimands))

    def at(self, horizon: Any, payoff: Payoff | None = None) -> ScoreTable:
        """The table for one horizon."""
        if np.ndim(horizon):
            raise InputError(f"Give one horizon here, not {horizon!r}.")
        return self.table(self.estimands(horizon, payoff))

    def support(self, strata: Parts[Array] | None, count: int) -> list[list[Support]] | None:
        """How far each stratum is followed in each arm; None where there is nothing to follow."""
        return None

    def delay_blind(self, table: ScoreTable) -> ScoreTable | None:
        """The scores of an analyst who reads "not yet" as "never", where that differs."""
        return None


def _imbalance(propensity: Callable[[Any], Array], count: int, piece: Any) -> tuple[Array, Array]:
    """By group and arm: how far the inverse weights miss the group's size, and the variance."""
    (chunk, group), rows = piece, piece[0].rows
    chances = propensity(chunk).T
    gaps = ((rows.arm == np.arange(len(chances))[:, None]) / chances - 1) * rows.weight
    noise = np.maximum(gaps**2, rows.weight**2 * np.abs(1 / chances - 1))
    gap, variance = (np.array([np.bincount(group, row, count) for row in x]) for x in (gaps, noise))
    return gap, variance


def unchanged(piece: Any) -> Any:
    return piece


def then(first: Callable[[Any], Any], second: Callable[[Any], Any], piece: Any) -> Any:
    return second(first(piece))


def _nuisances(
    fits: CrossFit[Fit],
    coded: Callable[[Rows], Rows],
    propensity: Callable[[Rows], Array],
    rows: Rows,
) -> Nuisances:
    chances = propensity(rows)
    return Nuisances(rows, _held_out(fits, coded(rows), chances.shape[1]), chances)


def _refitted(fits: CrossFit[Fit], coded: Callable[[Rows], Rows], chunk: Nuisances) -> Nuisances:
    return replace(chunk, parameters=_held_out(fits, coded(chunk.rows), len(chunk.parameters)))


def _held_out(fits: CrossFit[Fit], rows: Rows, n_arms: int) -> Array:
    def every_arm(fit: Fit, at: Array) -> Array:
        codes = rows.codes[at]
        each = [fit.parameters(codes, np.full(len(at), arm, np.int8)) for arm in range(n_arms)]
        return np.array(each, np.float32)

    return fits.predict(rows, every_arm)
