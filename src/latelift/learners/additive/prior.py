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

# First guesses at a coefficient's size, by the class of its column.
TYPICAL = np.array(
    [
        0.25,  # a flag
        0.2,  # a line
        0.08,  # a parabola
        0.04,  # the third and fourth spline terms
        0.02,  # rougher ones
        0.04,  # a pair's surface
        0.15,  # a pair's plain product
    ]
)
ORDER_CLASSES = np.array([0, 1, 2, 3, 3, 4, 5, 6, 0])  # negative orders count from the end
ARMS_DIFFER = 0.6  # the guess for what differs between arms, over that for what they share
# In coefficients: how firmly an order is held at its guess, in the common part and the other.
GUESS_WEIGHTS = np.array([0.4, 2.0])
POOLED_WEIGHT = 0.2  # how firmly a pooled factor is held at 1
LEAST_POOLED = 0.05  # how far a pooled factor may fade
STRIDE = 2.0  # the most that one step multiplies or divides a factor by
FEATURE_WEIGHT = 0.7  # how firmly a feature's own factor is held at 1
RELEARNING_STEPS = 12  # from the first guesses


def order_class(orders: Array) -> Array:
    """The place in `TYPICAL` of columns of these orders."""
    return ORDER_CLASSES[np.minimum(orders, 5)]


def _within_stride(factor: Array, before: Array) -> Array:
    return np.clip(factor, before / STRIDE, before * STRIDE)


@dataclass(frozen=True, eq=False)
class Prior:
    """A block is one output's common part, or the part in which its arms differ."""

    fixed: Array  # (size,): the intercepts' variances, and NaN where the variance is learned
    order: Array  # (n_learned,): each learned coefficient's place in `by_order`
    feature: Array  # (n_learned,): and its place in `by_feature`
    guesses: Array  # (n_blocks * n_classes,): the first guesses at `by_order`
    by_order: Array  # (n_blocks * n_classes,)
    by_feature: Array  # (n_blocks * n_tables,)
    alike: bool  # whether all outputs share the first one's blocks
    pooled: Array  # (2,): for the common parts, and for the others

    @staticmethod
    def start(
        design: Design, intercepts: Array, *, scale: float = 1.0, alike: bool = False
    ) -> "Prior":
        """`intercepts` (n_outputs, 2) has the sizes expected of the common and the arms' own.

        `scale` multiplies the first guesses. With `alike`, all outputs share their variances.
        """
        output, column, term = design.layout
        differs = np.minimum(term, 1)
        orders = design.orders[column]
        learned = orders != CONSTANT
        block = differs if alike else 2 * output + differs
        block = block[learned]
        sizes = np.append(TYPICAL, ARMS_DIFFER * TYPICAL) * scale
        guesses = np.tile(sizes, design.n_wide) ** 2
        return Prior(
            fixed=np.where(learned, np.nan, intercepts[output, differs] ** 2),
            order=block * len(TYPICAL) + order_class(orders[learned]),
            feature=block * len(design.tables) + design.owners[column[learned]],
            guesses=guesses,
            by_order=guesses / scale**2,
            by_feature=np.ones(2 * design.n_wide * len(design.tables)),
            alike=alike,
            pooled=np.ones(2),
        )

    def widened(self, design: Design, wider: Design) -> "Prior":
        """This prior of `design`, for a design with more tables or more wide outputs."""
        output, column, term = design.layout
        constant = column == 0
        differs = np.minimum(term[constant], 1)
        intercepts = np.ones((design.n_wide + design.n_narrow, 2))
        intercepts[output[constant], differs] = np.sqrt(self.fixed[constant])
        fresh = Prior.start(wider, intercepts, alike=self.alike)

        n_blocks = 2 * design.n_wide
        by_feature = np.ones((2 * wider.n_wide, len(wider.tables)))
        by_feature[:n_blocks, : len(design.tables)] = self.by_feature.reshape(n_blocks, -1)
        new_guesses = fresh.guesses[len(self.guesses) :]
        return replace(
            fresh,
            guesses=np.append(self.guesses, new_guesses),
            by_order=np.append(self.by_order, new_guesses),
            by_feature=by_feature.ravel(),
            pooled=self.pooled,
        )

    @cached_property
    def variances(self) -> Array:
        """(size,): each coefficient's prior variance."""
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
        part = np.arange(len(self.guesses)) // len(TYPICAL) % 2  # 0 if common, 1 if by arm

        def estimate(
            groups: Array, other_factor: Array, guess: Array, weight: Array | float
        ) -> Array:
            """Each group's factor, under an inverse gamma prior of some `weight` at the `guess`."""
            spread = np.bincount(groups, squares / other_factor, len(guess)) + weight * guess
            count = np.bincount(groups, determined, len(guess)) + weight
            return spread / count

        change = self._pooled_change(
            part[self.order], squares / self.variances[learned], determined
        )
        pooled = self.pooled * change

        guesses = self.guesses * pooled[part]
        by_order = estimate(self.order, self.by_feature[self.feature], guesses, GUESS_WEIGHTS[part])
        by_order = _within_stride(by_order, self.by_order * change[part])

        ones = np.ones_like(self.by_feature)
        by_feature = estimate(self.feature, by_order[self.order], ones, FEATURE_WEIGHT)
        by_feature = _within_stride(by_feature, self.by_feature)
        return replace(self, by_order=by_order, by_feature=by_feature, pooled=pooled)

    def _pooled_change(self, part: Array, standard_squares: Array, determined: Array) -> Array:
        """(2,): what multiplies the pooled factors. Their gamma priors let them fall freely."""
        seen = np.bincount(part, standard_squares, 2) + POOLED_WEIGHT
        expected = np.bincount(part, determined, 2) + POOLED_WEIGHT * self.pooled
        least = np.maximum(1 / STRIDE, LEAST_POOLED / self.pooled)
        return np.clip(seen / expected, least, STRIDE)

    def advanced(self, mean: Array, variance: Array, start: "Prior", steps: int) -> "Prior":
        """Several steps from `start`, given each coefficient's posterior under this prior.

        That prior is divided out, which leaves what the rows say of each coefficient, as in
        expectation propagation. So no step needs the rows or their curvature.
        """
        rows_precision = np.maximum(1 / variance - 1 / self.variances, 0)
        precision_times_mean = mean / variance
        prior = start
        for _ in range(steps):
            new_variance = 1 / (rows_precision + 1 / prior.variances)
            prior = prior.updated(new_variance * precision_times_mean, new_variance)
        return prior

    def relearned(self, mean: Array, variance: Array) -> "Prior":
        """The prior that the same rows would teach from the first guesses."""
        first = replace(
            self, by_order=self.guesses, by_feature=np.ones_like(self.by_feature), pooled=np.ones(2)
        )
        return self.advanced(mean, variance, first, RELEARNING_STEPS)
