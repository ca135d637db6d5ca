"""Scores of a ratio of means, by the delta method (Deng, Knoblich and Lu, 2018).

With N and D a row's scores for the numerator and the denominator, r their ratio of means and d the
denominator's mean, the ratio's score is r + (N - r D) / d. That is exact only for the rows and the
arms that gave r and d, its pivot. So a group, a rule and a kind of person each get their own.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np

from latelift.errors import InputError, Lack, cannot
from latelift.inference.combined import PairedSource, paired, side_by_side
from latelift.inference.estimator import whole_means
from latelift.inference.intervals import Means
from latelift.inference.scores import Estimand, Lent, Payoff, Scores, ScoreTable, notable
from latelift.inference.source import ScoreSource
from latelift.parallel.parts import Parts
from latelift.response.horizons import Horizons, as_numbers
from latelift.types import Array

CLEAR = 3.0  # standard errors above zero, asked of a denominator: about ten events
MOST_AGREEMENT = 0.95  # the correlation of the errors of what the two parts borrow
LEAST_SHARE = 0.25  # of the arm's denominator: the least that a person's is taken to be

Pair = tuple[list[Estimand], list[Estimand]]
"""The numerator's estimands, and the denominator's."""


class Pivot(NamedTuple):
    """The ratio and the denominator's mean, for each column of scores."""

    ratio: Array
    denominator: Array

    @staticmethod
    def of(numerator: Array, denominator: Array) -> "Pivot":
        """Where there is nothing to divide by, any pivot does, as no ratio will be given."""
        usable = np.where(denominator > 0, denominator, 1.0)
        return Pivot(numerator / usable, usable)

    def linear(self, numerator: Array, denominator: Array) -> Array:
        return self.ratio + self.change(numerator, denominator)

    def change(self, numerator: Array, denominator: Array) -> Array:
        """In the ratio, where so much is added to each of its parts."""
        return (numerator - self.ratio * denominator) / self.denominator

    def personal(self, numerator: Array, denominator: Array) -> "Pivot":
        """For people with these predictions. A small denominator is too unsure to divide by."""
        steadied = np.maximum(denominator, LEAST_SHARE * self.denominator)
        return Pivot(Pivot(self.ratio, steadied).linear(numerator, denominator), steadied)


class RatioSource(PairedSource):
    """`first` is the numerator, and `second` the denominator. Each arm is its own pivot."""

    def __init__(
        self, measure: str, desirable: bool, numerator: ScoreSource, denominator: ScoreSource
    ) -> None:
        """It borrows from history only if each of its parts that has times is a total that does."""
        parts = [numerator, denominator]
        unaided = [part.own or part for part in parts]
        borrows = _borrows(numerator, denominator)
        first, second = parts if borrows else unaided
        self.own = RatioSource(measure, desirable, *unaided) if borrows else None
        super().__init__(first, second, leading=min(second, first, key=_how_far))
        self.measure = measure
        self.desirable = desirable
        if first.first_split and second.first_split:
            self.first_split = RatioSource(
                measure, desirable, first.first_split, second.first_split
            )
        self._pivots: dict[tuple[Estimand, ...], Pivot] = {}
        self._of_parts: dict[Hashable, Pair] = {}
        self._estimands: dict[Hashable, list[Estimand]] = {}
        self._held: dict[Hashable, tuple[ScoreTable, ScoreTable]] = {}

    def of(self, first: ScoreSource, second: ScoreSource) -> Self:
        return type(self)(self.measure, self.desirable, first, second)

    def estimands(self, horizons: Horizons = None, payoff: Payoff | None = None) -> list[Estimand]:
        """It has no eventual value, so None is the supported horizon."""
        if self.reach is None:
            if horizons is not None or payoff is not None:
                raise cannot("A horizon or a discount", self.measure, Lack.TIME)
            times = np.array([np.nan])
        else:
            times = as_numbers(horizons)
            times = np.where(np.isinf(times), self.reach.supported, times)
        key = (times.tobytes(), payoff)
        if key not in self._estimands:
            self._estimands[key] = self._found_estimands(times, payoff)
        return list(self._estimands[key])

    def _found_estimands(self, times: Array, payoff: Payoff | None) -> list[Estimand]:
        tops, bottoms = self._parts_at(times, payoff)
        denominators = self.second.on_sample(bottoms)
        steps = _steps(self.first.on_sample(tops), denominators, tops)
        bases = _bases(denominators, len(times))
        found = []
        for time, step, base, top, bottom in zip(times, steps, bases, tops, bottoms, strict=True):
            signed = min(top.bounds[0], bottom.bounds[0]) < 0
            bounds = (-np.inf if signed else 0.0, np.inf)
            found.append(Estimand(float(time), bounds, step, payoff, base=base))
        return found

    def table(self, estimands: Sequence[Estimand]) -> ScoreTable:
        return self._combined(estimands, partial(_linear, self._pivot(estimands)))

    def on_sample(self, estimands: Sequence[Estimand]) -> Scores:
        tops, bottoms = self._parts(estimands)
        pair = (self.first.on_sample(tops), self.second.on_sample(bottoms))
        return _personal(self._pivot(estimands), *pair)

    def borrows(self, arm: int, horizon: float) -> bool:
        return all(part.borrows(arm, horizon) for part in (self.first, self.second) if part.reach)

    def so_far(self) -> Array:
        bottom = self.second.so_far()
        return self.first.so_far() / np.where(bottom > 0, bottom, np.nan)

    def for_people(self, estimands: Sequence[Estimand]) -> ScoreTable:
        return self._combined(estimands, partial(_personal, self._pivot(estimands)))

    def for_groups(self, estimands: Sequence[Estimand]) -> ScoreTable:
        """The linear scores beside the denominator's, from which any group's ratio follows."""
        _, bottom = self._tables(estimands)
        linear = self.table(estimands)
        unbounded = [replace(each, bounds=(-np.inf, np.inf)) for each in linear.estimands]
        linear = replace(linear, estimands=unbounded)
        both = side_by_side([linear, bottom])
        low = np.repeat([each.bounds[0] for each in estimands], len(linear.arms))
        note = f"There is too little of {self.second.measure!r} here to divide by."
        return replace(both, finish=partial(_in_group, self._pivot(estimands), low, note))

    def around(self, choices: Parts[Array] | None = None) -> "RatioSource":
        if choices is None:
            choices = self.cohort.parts.map(lambda rows: np.zeros(len(rows), int))
        return _AroundRule(self, choices)

    def terms(self, horizon: float) -> dict[str, float]:
        around = self.around()
        ratio, denominator = around._pivot(around.estimands(horizon if self.reach else None))
        return {
            self.first.measure: float(1 / denominator[0]),
            self.second.measure: float(-ratio[0] / denominator[0]),
        }

    def require_outcomes(self, purpose: str) -> None:
        raise cannot(purpose, self.measure, Lack.PER_PERSON)

    def _parts(self, estimands: Sequence[Estimand]) -> Pair:
        return self._parts_at(np.array([each.horizon for each in estimands]), estimands[0].payoff)

    def _parts_at(self, times: Array, payoff: Payoff | None) -> Pair:
        key = (times.tobytes(), payoff)
        if key not in self._of_parts:
            tops = _estimands_of(self.first, times, payoff)
            self._of_parts[key] = (tops, _estimands_of(self.second, times, payoff))
        return self._of_parts[key]

    def _tables(self, estimands: Sequence[Estimand]) -> tuple[ScoreTable, ScoreTable]:
        """Those of one horizon are read many times, so the latest are held."""
        tops, bottoms = self._parts(estimands)
        if len(estimands) > 1:
            return self.first.table(tops), self.second.table(bottoms)
        key = (*tops, *bottoms)
        if key not in self._held:
            self._held.clear()
            self._held[key] = (self.first.table(tops).kept(), self.second.table(bottoms).kept())
        return self._held[key]

    def _combined(
        self, estimands: Sequence[Estimand], combine: Callable[[Scores, Scores], Scores]
    ) -> ScoreTable:
        top, bottom = self._tables(estimands)
        stamped = [replace(estimand, lent=()) for estimand in estimands]
        if self.own:
            pivot = self._pivot(estimands)
            by_estimand = (np.split(each, len(estimands)) for each in pivot)
            pivots = map(Pivot, *by_estimand)
            with_lent = partial(_with_lent, self._agreement)
            stamped = list(map(with_lent, stamped, top.estimands, bottom.estimands, pivots))
        return replace(paired(top, bottom, combine), source=self, estimands=stamped)

    @cached_property
    def _agreement(self) -> float:
        """The correlation of the parts' residuals, which stands for that of their loans' errors."""
        (tops, bottoms) = self._parts(self.estimands())
        top = self.first.on_sample(tops)
        bottom = self.second.on_sample(bottoms)
        residuals = np.array([top.residual, bottom.residual])
        (upper, both), (_, lower) = residuals * top.rows.weight @ residuals.T
        return float(min(both / np.sqrt(upper * lower + 1e-300), MOST_AGREEMENT))

    def _pivot(self, estimands: Sequence[Estimand]) -> Pivot:
        key = tuple(estimands)
        if key not in self._pivots:
            self._pivots[key] = self._found_pivot(estimands)
        return self._pivots[key]

    def _found_pivot(self, estimands: Sequence[Estimand]) -> Pivot:
        top, bottom = self._tables(estimands)
        return Pivot.of(top.plain_means(), bottom.plain_means())


class _AroundRule(RatioSource):
    """Every arm's scores have one pivot: the ratio under a rule's `choices`."""

    def __init__(self, whole: RatioSource, choices: Parts[Array]) -> None:
        super().__init__(whole.measure, whole.desirable, whole.first, whole.second)
        self.whole = whole
        self.choices = choices
        self._of_parts = whole._of_parts
        self._estimands = whole._estimands
        self._held = whole._held

    def of(self, first: ScoreSource, second: ScoreSource) -> "_AroundRule":
        return _AroundRule(self.whole.of(first, second), self.choices)

    def estimands(self, horizons: Horizons = None, payoff: Payoff | None = None) -> list[Estimand]:
        """Away from the pivot, a mean of these scores may be of either sign."""
        found = super().estimands(horizons, payoff)
        return [replace(each, bounds=(-np.inf, np.inf)) for each in found]

    def _found_pivot(self, estimands: Sequence[Estimand]) -> Pivot:
        means = whole_means(self.whole.for_groups(estimands))
        open_to_all = np.tile(self.cohort.eligibility.ungated, len(estimands))
        if np.isnan(means.value[open_to_all]).any():
            raise InputError(
                f"Metric {self.measure!r} cannot be told in every arm yet. "
                f"{next(filter(None, means.notes), '')}"
            )
        top, bottom = self._tables(estimands)
        return Pivot.of(_under(top, self.choices), _under(bottom, self.choices))


def _borrows(*parts: ScoreSource) -> bool:
    timed = [part for part in parts if part.reach]
    return bool(timed) and all(part.own and not part.is_rate for part in timed)


def _with_lent(
    agreement: float, estimand: Estimand, top: Estimand, bottom: Estimand, pivot: Pivot
) -> Estimand:
    """The parts borrow apart from the same tests, so their errors have some `agreement`."""
    lent = []
    for arm, (ratio, denominator) in enumerate(zip(*pivot, strict=True)):
        upper, lower = (part.lent[arm] if part.lent else Lent(1.0) for part in (top, bottom))
        above = np.array(upper[1:])
        below = abs(ratio) * np.array(lower[1:])
        doubts = np.sqrt(above**2 + below**2 - 2 * agreement * above * below) / denominator
        lent.append(Lent(min(upper.trust, lower.trust), *doubts.tolist()))
    return replace(estimand, lent=tuple(lent))


def _how_far(source: ScoreSource) -> float:
    return source.reach.supported if source.reach else np.inf


def _estimands_of(part: ScoreSource, times: Array, payoff: Payoff | None) -> list[Estimand]:
    """A part that is known at once is the same by every horizon."""
    return part.estimands(times, payoff) if part.reach else part.estimands() * len(times)


def _steps(top: Scores, bottom: Scores, tops: Sequence[Estimand]) -> list[float]:
    """For each estimand, how far one notable row moves the ratio, times the number of rows."""
    weight = top.rows.weight / top.rows.weight.sum()
    pivot = Pivot.of(weight @ top.value, weight @ bottom.value)
    linear = _linear(pivot, top, bottom)
    steps = []
    for columns, estimand in zip(
        np.split(np.arange(len(pivot.ratio)), len(tops)), tops, strict=True
    ):
        size = notable(np.abs(linear.columns(columns).residual), weight)
        # Rows that all have the same ratio so far do not show that the next one will.
        least = LEAST_SHARE * estimand.step / pivot.denominator[columns].mean()
        steps.append(float(max(size, least)))
    return steps


def _bases(bottom: Scores, n_estimands: int) -> list[tuple[float, float]]:
    """For each estimand, the shares of the denominator that came so far and in the late window."""
    if bottom.paces is None or bottom.remainder is None:
        return [Estimand().base] * n_estimands
    parts = np.array([bottom.value, bottom.remainder, bottom.paces[0]])
    whole, later, late = (bottom.rows.weight @ parts).reshape(3, n_estimands, -1).sum(axis=2)
    whole = np.maximum(whole, 1e-300)
    return list(zip((1 - later / whole).tolist(), (late / whole).clip(0).tolist(), strict=True))


def _linear(pivot: Pivot, top: Scores, bottom: Scores) -> Scores:
    value = pivot.linear(top.value, bottom.value)
    ahead = top.ahead_with(bottom, pivot.change)
    return replace(ahead, value=value, predicted=pivot.linear(top.predicted, bottom.predicted))


def _personal(pivot: Pivot, top: Scores, bottom: Scores) -> Scores:
    own = pivot.personal(top.predicted, bottom.predicted)
    ahead = top.ahead_with(bottom, own.change)
    return replace(ahead, value=own.linear(top.value, bottom.value), predicted=own.ratio)


def _under(table: ScoreTable, choices: Parts[Array]) -> Array:
    """For each column, its estimand's mean if every row had its chosen arm."""
    pieces = table.pieces.map(table.compute).zip(choices)
    total, weight = pieces.sum(partial(_chosen_totals, len(table.arms)))
    return np.repeat(total / weight, len(table.arms))


def _chosen_totals(n_arms: int, piece: tuple[Scores, Array]) -> tuple[Array, float]:
    scores, arms = piece
    by_arm = scores.value.reshape(len(arms), scores.value.shape[1] // n_arms, n_arms)
    return scores.rows.weight @ by_arm[np.arange(len(arms)), :, arms], scores.rows.weight.sum()


def _in_group(pivot: Pivot, low: Array, note: str, both: Means) -> Means:
    """A group's ratios, from its means of the linear scores and then of the denominator's."""
    width = len(pivot.ratio)
    linear = both.columns(slice(width))
    bottom = both.columns(slice(width, None))
    with np.errstate(invalid="ignore", divide="ignore"):
        z = bottom.value / np.sqrt(np.diag(bottom.covariance).clip(0) + bottom.influence**2)
    clear = z >= CLEAR
    divisor = np.where(clear, bottom.value, np.nan)
    gain = pivot.denominator / divisor
    departure = (linear.value - pivot.ratio) * gain

    jacobian = np.nan_to_num(np.hstack([np.diag(gain), np.diag(-departure / divisor)]))
    covariance = jacobian @ np.nan_to_num(both.covariance) @ jacobian.T
    known = np.where(clear, 1.0, np.nan)
    value = np.maximum(pivot.ratio + departure, low)
    projection = linear.projection
    return replace(
        linear,
        value=value,
        projection=projection and projection.moved(value, linear.value, np.nan_to_num(gain)),
        covariance=covariance * np.outer(known, known),
        dof=np.where(clear, np.minimum(linear.dof, z**2 - 1), 1.0),
        arms=(),  # the doubt in each denominator is not lessened by the other's
        influence=linear.influence * np.nan_to_num(gain),
        low=low,
        notes=np.where(clear | (linear.notes != ""), linear.notes, note),
    )
