"""The predictor of a metric that has an outcome model of its own."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from latelift.learners import registry
from latelift.learners.additive import AdditiveFit
from latelift.learners.protocol import Fit, Saved
from latelift.learners.training import Training
from latelift.metrics.predictor import Common, Predictor
from latelift.metrics.schedule import Schedule
from latelift.parallel.parts import slices
from latelift.response.calendar_time import Periods
from latelift.response.ceiling import Z95
from latelift.storage.archive import keyed, named, under, within
from latelift.types import Array, Label

GAP_SHARE = 0.5  # of its gap to the additive fit: a fit that beats it is still off by about half
INTERVAL_ROWS = 4_096
CLOCK = {"unit": "unit", "scale": "scale", "resolution": "resolution", "earliest": "earliest"}
_PERIODS = {"cuts": "cuts", "shares": "shares"}


class WithFits(Common):
    """The fields of every `FittedPredictor`."""

    fit: Fit
    anchor: AdditiveFit
    inflation: float
    behind: bool
    periods: Periods | None


@dataclass(frozen=True, eq=False, kw_only=True)
class FittedPredictor(Predictor):
    """`anchor` is the additive fit with its pairs, whose covariance the intervals start from.

    `inflation` and `behind` are described in `Training`. With `periods`, the fits take the period
    of entry as a last feature, and rows that lack it get the average over the periods.
    """

    fit: Fit
    anchor: AdditiveFit
    inflation: float
    behind: bool
    periods: Periods | None

    @staticmethod
    def trained(measure: str, desirable: bool, training: Training) -> WithFits:
        return WithFits(
            measure=measure,
            desirable=desirable,
            encoding=training.cohort.encoding,
            arms=training.cohort.arms,
            shrinkages={},
            fit=training.final,
            anchor=training.paired,
            inflation=training.inflation,
            behind=training.behind,
            periods=training.calendar.periods,
        )

    @abstractmethod
    def mean_gradient(self, arm: Label, parameters: Array, horizon: float) -> Array:
        """The derivatives of `mean` by each parameter."""

    @property
    def largest_effect(self) -> float:
        return 1.0

    @property
    def gap_share(self) -> float:
        """Of a prediction's gap to the additive fit, that counts as its error."""
        return 1.0 if self.behind else GAP_SHARE

    @property
    def outcome_fit(self) -> Fit:
        return self.fit

    def slack(self, arm: Label, parameters: Array, horizon: float) -> tuple[Array, Array]:
        """How far what follow-up has not shown may lower and raise `mean`."""
        return np.zeros(1), np.zeros(1)

    def schedule(self, horizon: float, discount: float) -> Schedule:
        """How a policy counts the outcome."""
        return Schedule(np.array([horizon]), np.ones((len(self.arms), 1)))

    def expected(self, codes: Array, schedule: Schedule) -> Array:
        """(n, n_arms): each arm's outcome, counted by the schedule."""
        horizon = float(schedule.ends[-1])
        means = [self.mean(arm, self.parameters(codes, arm), horizon) for arm in self.arms.labels]
        return schedule.counts[:, -1] * np.column_stack(means)

    def parameters(self, codes: Array, arm: Label, fit: Fit | None = None) -> Array:
        fit = fit or self.fit
        if self.periods and codes.shape[1] == len(self.encoding.features):
            periods = range(1, len(self.periods.shares) + 1)
            each = [self.parameters(_with_period(codes, k), arm, fit) for k in periods]
            return np.tensordot(self.periods.shares, each, 1)
        numbers, weights = zip(*self.arms.mixture(arm), strict=True)
        each = [fit.parameters(codes, np.full(len(codes), k, np.int8)) for k in numbers]
        return np.tensordot(weights, each, 1)

    def signal(self, codes: Array, arm: Label, horizons: Array) -> float:
        """The additive fit's. What other learners add has no posterior, and may be one whale."""
        pair = (self.arms.control, arm)
        additive = [self.parameters(codes, each, self.anchor) for each in pair]
        spread = 0.0
        error = 0.0
        for horizon in horizons:
            control, treated = self.means(pair, additive, horizon)
            spread += np.var(treated - control)
            error += self._variance(codes, pair, additive, horizon).mean()
        return float(np.sqrt(spread / (self.inflation * error + 1e-300)))

    def effect_interval(
        self, codes: Array, arm: Label, fitted: Sequence[Array], horizon: float, level: float
    ) -> tuple[Array, Array, Array]:
        """The limits allow for sampling error, the learner's flexibility and the tail."""
        pair = (self.arms.control, arm)
        control, treated = self.means(pair, fitted, horizon)
        effect = treated - control

        additive = [self.parameters(codes, each, self.anchor) for each in pair]
        smooth = self.mean(arm, additive[1], horizon) - self.mean(pair[0], additive[0], horizon)
        gap = (effect - smooth) * self.gap_share
        variance = self.inflation * self._variance(codes, pair, additive, horizon) + gap**2

        control_down, control_up = self.slack(pair[0], fitted[0], horizon)
        down, up = self.slack(arm, fitted[1], horizon)
        z = ndtri(0.5 + level / 2)
        lower = effect - z * np.sqrt(variance + (down**2 + control_up**2) / Z95**2)
        upper = effect + z * np.sqrt(variance + (up**2 + control_down**2) / Z95**2)
        most = self.largest_effect
        return effect, np.maximum(lower, -most), np.minimum(upper, most)

    def _variance(
        self, codes: Array, pair: tuple[Label, Label], parameters: list[Array], horizon: float
    ) -> Array:
        """The additive fit's posterior variance of the effect, by the delta method."""
        gradients = [
            self.mean_gradient(pair[0], parameters[0], horizon),
            -self.mean_gradient(pair[1], parameters[1], horizon),
        ]
        return self._spread(codes, pair, gradients)

    def _spread(self, codes: Array, pair: tuple[Label, Label], gradients: Sequence[Array]) -> Array:
        """The same, of what moves with each arm's parameters by these `gradients`."""
        design = self.anchor.design
        if self.periods:
            codes = _with_period(codes, 0)  # a missing level is the average
        roots = [design.in_groups(self.arms.mixture(arm)) @ self.anchor.root for arm in pair]
        root = np.vstack(roots)
        if root.shape[1] > 2 * len(root):  # with many arms, a square root is far smaller
            root = np.transpose(np.linalg.qr(root.T, mode="r"))
        variance = np.empty(len(codes))
        for at in slices(len(codes), INTERVAL_ROWS):
            spread = np.hstack([design.spread(own[:, at], codes[at]) for own in gradients])
            variance[at] = np.square(spread @ root).sum(axis=1)
        return variance

    def pack_own(self) -> Saved:
        fit, fit_arrays = registry.save_fit(self.fit)
        anchor, anchor_arrays = self.anchor.save()
        settings = {
            "fit": fit,
            "anchor": anchor,
            "inflation": self.inflation,
            "behind": self.behind,
        }
        arrays = under("fit", fit_arrays) | under("anchor", anchor_arrays)
        if self.periods:
            arrays |= under("periods", keyed(self.periods, _PERIODS))
        return settings, arrays

    @staticmethod
    def restored(saved: Saved, common: Common) -> WithFits:
        settings, arrays = saved
        cuts = within(arrays, "periods")
        periods = Periods(**named(cuts, _PERIODS)) if cuts else None
        encoding = periods.widened(common["encoding"]) if periods else common["encoding"]
        fit = (settings["fit"], within(arrays, "fit"))
        anchor = (settings["anchor"], within(arrays, "anchor"))
        return WithFits(
            **common,
            fit=registry.load_fit(fit, encoding, common["arms"]),
            anchor=AdditiveFit.load(anchor, encoding, common["arms"]),
            inflation=settings["inflation"],
            behind=settings["behind"],
            periods=periods,
        )


def _with_period(codes: Array, code: int) -> Array:
    return np.pad(codes, ((0, 0), (0, 1)), constant_values=code)
