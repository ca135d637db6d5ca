"""The penalties of an additive model, as prior variances chosen by marginal likelihood.

A coefficient's variance is the product of two learned numbers: one for its order (lines, parabolas,
rougher terms, levels) and one for its feature. Both are separate for each output, and for the part
common to the arms against the parts in which they differ. The orders' numbers lean on first guesses
times a `pooled` factor for each of those two parts, which fades where the rows show nothing.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from latelift.learners.additive.design import CONSTANT, Design
from latelift.types import Array

# First guesses at a coefficient's size, for flags, lines, parabolas, rougher and rougher terms,
# and then a pair's surface and plain product, whose negative orders count from the end.
TYPICAL = np.array([0.25, 0.2, 0.08, 0.04, 0.02, 0.04, 0.15])
ORDER_CLASSES = np.array([0, 1, 2, 3, 3, 4, 5, 6, 0])
# In coefficients: how firmly an order is held at its guess, in the common part and the other.
GUESS_WEIGHTS = np.array([0.4, 2.0])
POOLED_WEIGHT, LEAST_POOLED = 0.2, 0.05
STRIDE = 2.0  # the most that one step multiplies or divides a factor by
FEATURE_WEIGHT = 0.7  # how firmly a feature's own factor is held at 1
RELEARNING_STEPS = 12


def order_class(orders: Array) -> Array:
    """The place in `TYPICAL` of columns of these orders."""
    return ORDER_CLASSES[np.minimum(orders, 5)]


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
    pooled: Array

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
        order = block * len(TYPICAL) + order_class(orders[learned])
        feature = block * len(design.tables) + design.owners[column[learned]]
        guesses = np.tile(np.append(TYPICAL, 0.6 * TYPICAL) * scale, design.n_wide) ** 2
        ones = np.ones(2 * design.n_wide * len(design.tables))
        return Prior(fixed, order, feature, guesses, guesses / scale**2, ones, alike, np.ones(2))

    def widened(self, design: Design, wider: Design) -> "Prior":
        """This prior of `design`, for a design with more tables or more wide outputs."""
        output, column, term = design.layout
        intercepts = np.ones((design.n_wide + design.n_narrow, 2))
        own = column == 0
        intercepts[output[own], np.minimum(term[own], 1)] = np.sqrt(self.fixed[own])
        fresh = Prior.start(wider, intercepts, alike=self.alike)
        by_feature = fresh.by_feature.reshape(-1, len(wider.tables))
        by_feature[: 2 * design.n_wide, : len(design.tables)] = self.by_feature.reshape(
            2 * design.n_wide, -1
        )
        guesses, by_order = (
            np.append(own, fresh.guesses[len(own) :]) for own in (self.guesses, self.by_order)
        )
        return replace(
            fresh,
            guesses=guesses,
            by_order=by_order,
            by_feature=by_feature.ravel(),
            pooled=self.pooled,
        )

    @cached_property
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

        def estimate(groups: Array, other: Array, guess: Array, weight: Array | float) -> Array:
            spread = np.bincount(groups, squares / other, len(guess)) + weight * guess
            return spread / (np.bincount(groups, determined, len(guess)) + weight)

        # The pooled factors have gamma priors, which let them fall freely. The others' are inverse.
        part = np.arange(len(self.guesses)) // len(TYPICAL) % 2
        seen = np.bincount(part[self.order], squares / self.variances[learned], 2) + POOLED_WEIGHT
        expected = np.bincount(part[self.order], determined, 2) + POOLED_WEIGHT * self.pooled
        change = np.clip(
            seen / expected, np.maximum(1 / STRIDE, LEAST_POOLED / self.pooled), STRIDE
        )
        guesses, before = self.guesses * (self.pooled * change)[part], self.by_order * change[part]
        by_order = estimate(self.order, self.by_feature[self.feature], guesses, GUESS_WEIGHTS[part])
        by_order = np.clip(by_order, before / STRIDE, before * STRIDE)
        ones = np.ones_like(self.by_feature)
        by_feature = estimate(self.feature, by_order[self.order], ones, FEATURE_WEIGHT)
        by_feature = np.clip(by_feature, self.by_feature / STRIDE, self.by_feature * STRIDE)
        return replace(self, by_order=by_order, by_feature=by_feature, pooled=self.pooled * change)

    def advanced(self, mean: Array, variance: Array, start: "Prior", steps: int) -> "Prior":
        """Several steps from `start`, given each coefficient's posterior under this prior.

        That prior is divided out, which leaves what the rows say of each coefficient, as in
        expectation propagation. So no step needs the rows or their curvature.
        """
        precision, pull = np.maximum(1 / variance - 1 / self.variances, 0), mean / variance
        for _ in range(steps):
            spread = 1 / (precision + 1 / start.variances)
            start = start.updated(spread * pull, spread)
        return start

    def relearned(self, mean: Array, variance: Array) -> "Prior":
        """The prior that the same rows would teach from the first guesses."""
        first = replace(
            self, by_order=self.guesses, by_feature=np.ones_like(self.by_feature), pooled=np.ones(2)
        )
        return self.advanced(mean, variance, first, RELEARNING_STEPS)
