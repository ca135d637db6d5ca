"""The predictor of a ratio: a person's expected numerator over their expected denominator."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from latelift.cohort.rows import Rows
from latelift.errors import Lack, cannot
from latelift.learners.protocol import Fit, Saved
from latelift.metrics.predictor import Common, Predictor, pack_all, unpack_all
from latelift.metrics.ratio.scores import Pivot
from latelift.metrics.total.ahead import FURTHER
from latelift.response.ceiling import Z95
from latelift.response.horizons import checked_horizon
from latelift.types import Array, Label

N_TYPICAL = 400  # made-up people, whose predictions stand for an arm's


@dataclass(frozen=True, eq=False, kw_only=True)
class RatioPredictor(Predictor):
    """The parameters are the numerator's, and then the denominator's.

    The two fits err apart, which alone makes ratios differ. So only what held-out scores confirm
    of those differences is kept, whatever the learner.
    """

    numerator: Predictor
    denominator: Predictor
    kind: ClassVar[str] = "ratio"
    always_confirmed: ClassVar[bool] = True

    @property
    def outcome_fit(self) -> Fit:
        return self.numerator.outcome_fit

    @property
    def _timed_parts(self) -> list[Predictor]:
        return [part for part in (self.numerator, self.denominator) if part.timed]

    @property
    def supported_horizon(self) -> float:
        return min((part.supported_horizon for part in self._timed_parts), default=np.inf)

    def checked(self, horizon: float | None, *arms: Label) -> float:
        if horizon is not None and not self.timed:
            raise cannot("A horizon", self.measure, Lack.TIME)
        by = checked_horizon(horizon)
        by = self.supported_horizon if np.isinf(by) else by
        for part in self._timed_parts:
            part.checked(by, *arms)
        return by

    def horizons(self, rows: Rows, count: int) -> Array:
        """From a little after the start, when there is something to divide by."""
        if not self.timed:
            return super().horizons(rows, count)
        return np.linspace(0, self.supported_horizon, count + 1)[1:]

    def horizons_after(self, horizon: float) -> Array:
        return horizon * FURTHER[1:] if self.timed else np.zeros(0)

    def parameters(self, codes: Array, arm: Label) -> Array:
        top = self.numerator.parameters(codes, arm)
        return np.vstack([top, self.denominator.parameters(codes, arm)])

    def mean(self, arm: Label, parameters: Array, horizon: float) -> Array:
        return self._pivot(arm, parameters, horizon).ratio

    def signal(self, codes: Array, arm: Label, horizons: Array) -> float:
        pair = (self.arms.control, arm)
        fitted = [self.parameters(codes, each) for each in pair]
        spread = 0.0
        error = 0.0
        for horizon in horizons:
            effect, lower, upper = self.effect_interval(codes, arm, fitted, horizon, 0.95)
            spread += np.var(effect)
            error += np.mean(((upper - lower) / (2 * Z95)) ** 2)
        return float(np.sqrt(spread / (error + 1e-300)))

    def effect_interval(
        self, codes: Array, arm: Label, fitted: Sequence[Array], horizon: float, level: float
    ) -> tuple[Array, Array, Array]:
        """By the delta method from the parts' intervals, as if their errors were independent.

        They mostly err together, which cancels in a ratio, so the limits are on the wide side.
        """
        control, treated = self.means((self.arms.control, arm), fitted, horizon)
        tops, bottoms = zip(*map(self._split, fitted), strict=True)
        _, *top = self.numerator.effect_interval(codes, arm, tops, horizon, level)
        _, *bottom = self.denominator.effect_interval(codes, arm, bottoms, horizon, level)
        ratio, denominator = self._pivot(arm, fitted[1], horizon)
        width = np.hypot(top[1] - top[0], ratio * (bottom[1] - bottom[0])) / denominator
        effect = treated - control
        return effect, effect - width / 2, effect + width / 2

    def _pivot(self, arm: Label, parameters: Array, horizon: float) -> Pivot:
        top, bottom = self._part_means(arm, self.parameters(self._typical, arm), horizon)
        whole = Pivot.of(top.mean(keepdims=True), bottom.mean(keepdims=True))
        return whole.personal(*self._part_means(arm, parameters, horizon))

    def _part_means(self, arm: Label, parameters: Array, horizon: float) -> tuple[Array, Array]:
        top, bottom = self._split(parameters)
        return self.numerator.mean(arm, top, horizon), self.denominator.mean(arm, bottom, horizon)

    def _split(self, parameters: Array) -> tuple[Array, Array]:
        return parameters[: self._n_top], parameters[self._n_top :]

    @cached_property
    def _typical(self) -> Array:
        return self.encoding.typical_codes(N_TYPICAL)

    @cached_property
    def _n_top(self) -> int:
        return len(self.numerator.parameters(self._typical[:1], self.arms.control))

    def pack_own(self) -> Saved:
        return pack_all([self.numerator, self.denominator])

    @classmethod
    def unpack_own(cls, saved: Saved, common: Common) -> "RatioPredictor":
        numerator, denominator = unpack_all(*saved)
        return cls(**common, numerator=numerator, denominator=denominator)
