"""Doubly robust scores: what they are of, and a table of every row's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from latelift.cohort.rows import Rows
from latelift.parallel.parts import Parts
from latelift.types import Array

if TYPE_CHECKING:
    from latelift.inference.intervals import Means
    from latelift.inference.source import ScoreSource

T = TypeVar("T")
U = TypeVar("U")
V = TypeVar("V")

Payoff = Callable[[Array], Array]
"""The value of a response after each delay, in the cohort's unit. Step k counts as k + 1/2."""


def unchanged(piece: T) -> T:
    return piece


def then(first: Callable[[T], U], second: Callable[[U], V], piece: T) -> V:
    return second(first(piece))


class Lent(NamedTuple):
    """One arm's `trust` in the history of a total, from 0 to 1, and the least standard deviations
    of what it borrows: of its `effect`, and of the `level` that all arms share."""

    trust: float = 0.0
    effect: float = 0.0
    level: float = 0.0


@dataclass(frozen=True)
class Estimand:
    """The mean, had everyone one arm, of a quantity that lies within `bounds`.

    `horizon` is infinite for "eventually", and NaN where time plays no part. `step` is the size of
    one notable outcome, such as one response. Squares are summed about the `centre`. Of a projected
    ratio, `base` has the shares of its denominator that came so far and in the late window.
    Residuals that are `normal` need no guard against rare or large outcomes.
    """

    horizon: float = np.nan
    bounds: tuple[float, float] = (-np.inf, np.inf)
    step: float = 0.0
    payoff: Payoff | None = None
    centre: float = 0.0
    base: tuple[float, float] = (1.0, 0.0)
    lent: tuple[Lent, ...] = ()  # by arm, in a table that borrows
    normal: bool = False

    @property
    def is_rate(self) -> bool:
        return self.bounds == (0, 1)


@dataclass(frozen=True, eq=False)
class Scores:
    """One chunk's scores, with a column for each arm of each estimand.

    `predicted` is the outcome model's part of `value`, and `remainder` the part of that which lies
    past follow-up. `paces` (2, n, n_columns) go with a projection; see `LatePace.paces`.
    With a `base` per row, the mean is a ratio: that of `value` over that of `base`.
    """

    rows: Rows
    value: Array
    predicted: Array
    propensity: Array  # (n, n_arms), as used in the scores
    remainder: Array | None = None
    base: Array | None = None
    paces: Array | None = None
    doubts: Array | None = None  # like `paces`: each row's part in a `Lent` effect's and level's

    @property
    def residual(self) -> Array:
        """(n,): the outcome less its prediction, in the arm received. For one estimand."""
        return self.rows.in_own_arm((self.value - self.predicted) * self.propensity)

    def columns(self, at: Array) -> "Scores":
        late = None if self.remainder is None else self.remainder[:, at]
        paces = None if self.paces is None else self.paces[..., at]
        doubts = None if self.doubts is None else self.doubts[..., at]
        chosen = replace(self, value=self.value[:, at], predicted=self.predicted[:, at])
        return replace(chosen, remainder=late, paces=paces, doubts=doubts)

    def ahead_with(self, other: "Scores", mix: Callable[[Array, Array], Array]) -> "Scores":
        """These scores, with what lies past follow-up a linear `mix` of theirs and the other's."""

        def mixed(own: Array | None, others: Array | None) -> Array | None:
            given = others if own is None else own
            if given is None:
                return None
            leading = given.shape[:-2]
            own = np.zeros(leading + self.value.shape) if own is None else own
            others = np.zeros(leading + other.value.shape) if others is None else others
            return mix(own, others)

        remainder = mixed(self.remainder, other.remainder)
        paces = mixed(self.paces, other.paces)
        doubts = mixed(self.doubts, other.doubts)
        return replace(self, remainder=remainder, paces=paces, doubts=doubts)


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

    The estimator reads each column as `slope * score + offset`, and gives a group's means of the
    columns to `finish`.
    """

    source: "ScoreSource"
    estimands: Sequence[Estimand]
    arms: Array
    pieces: Parts[Any]
    compute: Callable[[Any], Scores]
    slope: Array | float = 1.0
    offset: Array | float = 0.0
    finish: Callable[["Means"], "Means"] = unchanged

    @property
    def horizon(self) -> float:
        """Of a table of one estimand."""
        return self.estimands[0].horizon

    @property
    def width(self) -> int:
        return len(self.estimands) * len(self.arms)

    def map(self, function: Callable[[Scores], T]) -> Parts[T]:
        return self.pieces.map(partial(then, self.compute, function))

    def kept(self) -> "ScoreTable":
        """For scores that are read many times."""
        return replace(self, pieces=self.pieces.map(self.compute).kept(), compute=unchanged)

    def against_control(self, arm: int) -> "ScoreTable":
        """The control's column and one arm's, of a table of one estimand."""
        pair = np.array([0, arm])
        chosen = partial(then, self.compute, partial(Scores.columns, at=pair))
        return replace(self, arms=pair, compute=chosen)

    def plain_means(self) -> Array:
        """Each column's weighted mean, with none of the estimator's guards."""
        total, weight = self.map(_totals).sum(unchanged)
        return total / weight


def _totals(chunk: Scores) -> tuple[Array, float]:
    return chunk.rows.weight @ chunk.value, float(chunk.rows.weight.sum())
