"""The one prior of an additive model, and the normal prior that stands in for it in a fit.

Each curve has a spike and slabs, as `slabs` describes. Taking the stand-in out of the fit's
posterior leaves a score and an information for each coefficient, as in expectation propagation
(Minka, 2001). Those give the posterior over states exactly, and the next stand-in is the normal
prior that shrinks each coefficient as much as that posterior does.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import logsumexp, softmax

from latelift.learners.additive import slabs
from latelift.learners.additive.design import CONSTANT, FLAG, SURFACE, Design
from latelift.learners.additive.misfit import log_bayes_factor
from latelift.learners.additive.slabs import Role
from latelift.types import Array

FLAG_SIZE = 1.5  # the coefficient of a level or an arm, over that of a standardised number
LEAST_VARIANCE = 1e-6  # of an absent curve's term, in the stand-in
STRIDE = 0.7  # of the way to the next stand-in, in logs: curves that are alike would swing


class Scales(NamedTuple):
    """What is expected of each output before any row is seen."""

    intercepts: Array  # (n_outputs, 2): the size of the control's intercept, and of an arm's change
    units: Array  # (n_outputs,): a change that is as large as 1 is for a logit
    n_placed: int  # the first outputs; in the others, which are shapes, arms may well be alike
    alike: bool = False  # whether the curves of all outputs are of one population


def first_sizes(ranks: Array) -> Array:
    """Of a curve's terms, before the rows have said anything."""
    return 0.8 * slabs.TYPICAL_SIZE / ranks**1.3


class _Curves(NamedTuple):
    """How the coefficients that have a spike and slabs belong together."""

    learned: Array  # (size,): whether each coefficient is one of them
    units: Array  # (n_learned,)
    ranks: Array  # (n_learned,)
    curve: Array  # (n_learned,): the curve of each
    population: Array  # (n_curves,): the population of each
    role: Array  # (n_populations,)

    @staticmethod
    def of(design: Design, scales: Scales) -> "_Curves":
        is_intercept = design.layout.column == 0
        is_shape = (design.layout.output >= scales.n_placed) & (design.layout.term > 0)
        learned = ~is_intercept | is_shape
        output, column, term = (each[learned] for each in design.layout)
        orders = design.orders[column]
        owner = design.owners[column]

        found = owner >= len(design.tables) - len(design.pairs)
        by_feature = np.where(term == 0, Role.CONTROL, Role.TREATED)
        role = np.select([orders == CONSTANT, found], [Role.SHAPE, Role.FOUND], by_feature)
        block = np.minimum(
            output, 0 if scales.alike else scales.n_placed + 1
        )  # later shapes are one
        population, n_populations = _numbered(role, block, term > 0)
        curve, n_curves = _numbered(population, owner, term)

        ranks = np.where(orders == SURFACE, 2, np.maximum(orders, 1))
        return _Curves(
            learned=learned,
            units=scales.units[output]
            * np.where(np.isin(orders, (FLAG, CONSTANT)), FLAG_SIZE, 1.0),
            ranks=np.minimum(ranks, len(slabs.RANKS)),
            curve=curve,
            population=_shared(population, curve, n_curves),
            role=_shared(role, population, n_populations),
        )

    def posterior(self, log_factors: Array) -> tuple[Array, float]:
        """From each coefficient's log Bayes factor of each state: their chances, and the evidence.

        Both arrays are (n_learned, n_states).
        """
        by_curve = _summed(self.curve, log_factors)
        largest = by_curve.max(axis=1, keepdims=True)
        factors = np.exp(by_curve - largest)
        in_population = factors @ slabs.state_chances().T + 1e-300  # (n_curves, n_populations)
        with np.errstate(divide="ignore"):
            log_prior = np.log(slabs.population_chances()[self.role])
        log_joint = log_prior + _summed(self.population, np.log(in_population))
        evidence = logsumexp(log_joint, axis=1).sum() + largest.sum()

        without_own = softmax(log_joint, axis=1)[self.population] / in_population
        chances = factors * (without_own @ slabs.state_chances())
        chances /= chances.sum(axis=1, keepdims=True)
        return chances[self.curve], float(evidence)


@dataclass(frozen=True, eq=False)
class Prior:
    """`variances` (size,) is the stand-in. It leaves two things out of a fit's normal posterior.

    `doubt` (size,) is the variance that each coefficient has from not knowing its curve's state.
    `excess` is the log evidence under the spikes and slabs, less that under the stand-in.
    `overdispersion` (size,) is how many times its information each coefficient's score varies.
    """

    scales: Scales
    curves: _Curves
    variances: Array
    doubt: Array
    overdispersion: Array
    excess: float = 0.0

    @staticmethod
    def start(design: Design, scales: Scales) -> "Prior":
        curves = _Curves.of(design, scales)
        output, _, term = design.layout
        sizes = scales.intercepts[output, np.minimum(term, 1)]
        sizes[curves.learned] = curves.units * first_sizes(curves.ranks)
        ones = np.ones(design.size)
        return Prior(scales, curves, variances=sizes**2, doubt=0 * ones, overdispersion=ones)

    def widened(self, design: Design, wider: Design) -> "Prior":
        """This prior of `design`, for a design with more tables or more wide outputs."""
        fresh = Prior.start(wider, self.scales)
        known = design.carried(self.variances, wider)
        return replace(fresh, variances=np.where(known > 0, known, fresh.variances))

    def updated(self, mean: Array, variance: Array, stride: float = STRIDE) -> "Prior":
        """The next stand-in, from each coefficient's posterior mean and variance under this one."""
        curves = self.curves
        learned = curves.learned
        if not learned.any():
            return self
        before = self.variances[learned]
        noise = self.overdispersion[learned]
        score = (mean / variance)[learned] / noise
        information = np.maximum(1 / variance[learned] - 1 / before, 0) / noise

        states = slabs.state_variances()[curves.ranks - 1] * curves.units[:, None] ** 2
        chances, evidence = curves.posterior(
            log_bayes_factor(score[:, None], information[:, None], np.sqrt(states))
        )
        left = 1 / (1 + states * information[:, None])  # of a state's variance, by the rows
        gain = states * left  # times the score, it is the posterior mean in that state
        mean_gain = np.sum(chances * gain, axis=1)
        gain_variance = np.sum(chances * (gain - mean_gain[:, None]) ** 2, axis=1)
        mean_left = np.sum(chances * left, axis=1)
        matched = np.maximum(mean_gain / mean_left / noise, LEAST_VARIANCE)

        variances = self.variances.copy()
        variances[learned] = before * (matched / before) ** stride
        doubt = np.zeros(len(variances))
        # A stand-in that is narrowed to shrink noisy scores is also too sure, by the second term.
        doubt[learned] = gain_variance * score**2 + mean_gain * mean_left * (1 - 1 / noise)
        as_fitted = log_bayes_factor(
            noise * score, noise * information, np.sqrt(variances[learned])
        )
        excess = evidence - as_fitted.sum()
        return replace(self, variances=variances, doubt=doubt, excess=float(excess))


def _numbered(*keys: Array) -> tuple[Array, int]:
    """A number for each entry's combination of the keys, and the count of combinations."""
    distinct, numbers = np.unique(np.column_stack(keys), axis=0, return_inverse=True)
    return numbers.ravel(), len(distinct)


def _shared(values: Array, group: Array, n_groups: int) -> Array:
    """For each group, the value that all of its entries have."""
    shared = np.zeros(n_groups, int)
    shared[group] = values
    return shared


def _summed(group: Array, rows: Array) -> Array:
    n_rows = len(group)
    return sparse.csr_array((np.ones(n_rows), (group, np.arange(n_rows)))) @ rows
