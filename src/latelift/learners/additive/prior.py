"""The penalties of an additive model, as prior variances chosen by marginal likelihood.

A coefficient's variance is the product of two learned numbers: one for its order (lines, parabolas,
rougher terms, levels) and one for its feature. Both are separate for each output, and for the part
common to the arms against the parts in which they differ.
"""

from dataclasses import dataclass, replace

import numpy as np

from latelift.arrays import Array
from latelift.learners.additive.design import CONSTANT, Design

# First guesses at a coefficient's size, for flags, lines, parabolas, rougher and rougher terms,
# and then a pair's surface and plain product, whose negative orders count from the end.
TYPICAL = np.array([0.25, 0.2, 0.08, 0.04, 0.02, 0.04, 0.15])
ORDER_CLASSES = np.array([0, 1, 2, 3, 3, 4, 5, 6, 0])
GUESS_WEIGHT = 0.4  # in coefficients; it keeps a variance from collapsing to zero by chance
STRIDE = 2.0  # the most that one step multiplies or divides a factor by
FEATURE_WEIGHT = 1.0  # how firmly a feature's own factor is held at 1
RELEARNING_STEPS = 12


@dataclass(frozen=True, eq=False)
class Prior:
    """`fixed` holds the intercepts' variances, and NaN where the variance is learned."""

    fixed: Array
    order: Array
    feature: Array
    guesses: Array
    by_order: Array
    by_feature: Array
    alike: bool

    @staticmethod
    def start(
        design: Design, intercepts: Array, *, scale: float = 1.0, alike: bool = False
    ) -> "Prior":
        """`intercepts` (n_outputs, 2) has the sizes expected of the common and the arms' own.

        `scale` multiplies the first guesses. With `alike`, all outputs share their variances.
        """
        output, column, term = design.layout
        differs, orders = np.minimum(term, 1), design.orders[column]
        fixed = np.where(orders == CONSTANT, intercepts[output, differs] ** 2, np.nan)
        learned = orders != CONSTANT
        block = (differs + (0 if alike else 2 * output))[learned]
        order = block * len(TYPICAL) + ORDER_CLASSES[np.minimum(orders[learned], 5)]
        feature = block * len(design.tables) + design.owners[column[learned]]
        guesses = np.tile(np.append(TYPICAL, 0.6 * TYPICAL) * scale, design.n_wide) ** 2
        ones = np.ones(2 * design.n_wide * len(design.tables))
        return Prior(fixed, order, feature, guesses, guesses / scale**2, ones, alike)

    def widened(self, design: Design, wider: Design) -> "Prior":
        """This prior of `design`, for a design with more tables."""
        output, column, term = design.layout
        intercepts = np.ones((design.n_wide + design.n_narrow, 2))
        own = column == 0
        intercepts[output[own], np.minimum(term[own], 1)] = np.sqrt(self.fixed[own])
        fresh = Prior.start(wider, intercepts, alike=self.alike)
        by_feature = fresh.by_feature.reshape(-1, len(wider.tables))
        by_feature[:, : len(design.tables)] = self.by_feature.reshape(len(by_feature), -1)
        return replace(
            fresh, guesses=self.guesses, by_order=self.by_order, by_feature=by_feature.ravel()
        )

    @property
    def variances(self) -> Array:
        variances = self.fixed.copy()
        variances[np.isnan(self.fixed)] = self.by_order[self.order] * self.by_feature[self.feature]
        return variances

    def updated(self, mean: Array, variance: Array) -> "Prior":
        """MacKay's (1992) step, from each coefficient's posterior mean and variance.

        The step is bounded: where features predict almost perfectly, a free one swings for ever.
        """
        learned = np.isnan(self.fixed)
        squares = mean[learned] ** 2
        determined = np.clip(1 - variance / self.variances, 0, 1)[learned]

        def estimate(groups: Array, other: Array, guess: Array, weight: float) -> Array:
            spread = np.bincount(groups, squares / other, len(guess)) + weight * guess
            return spread / (np.bincount(groups, determined, len(guess)) + weight)

        by_order = estimate(self.order, self.by_feature[self.feature], self.guesses, GUESS_WEIGHT)
        by_order = np.clip(by_order, self.by_order / STRIDE, self.by_order * STRIDE)
        ones = np.ones_like(self.by_feature)
        by_feature = estimate(self.feature, by_order[self.order], ones, FEATURE_WEIGHT)
        by_feature = np.clip(by_feature, self.by_feature / STRIDE, self.by_feature * STRIDE)
        return replace(self, by_order=by_order, by_feature=by_feature)

    def relearned(self, mean: Array, variance: Array) -> "Prior":
        """The prior that the same rows would teach from the first guesses.

        Each coefficient's own prior is divided out of its posterior, which leaves what the rows
        say of it, as in expectation propagation. So no step needs the rows or their curvature.
        """
        precision, pull = np.maximum(1 / variance - 1 / self.variances, 0), mean / variance
        prior = replace(self, by_order=self.guesses, by_feature=np.ones_like(self.by_feature))
        for _ in range(RELEARNING_STEPS):
            spread = 1 / (precision + 1 / prior.variances)
            prior = prior.updated(spread * pull, spread)
        return prior
