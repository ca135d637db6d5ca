"""G(t | x, arm), the chance of still being followed: Kaplan-Meier by arm, to the power of a risk.

The risk comes from a proportional hazards model, and is 1 where features do not predict follow-up.
Events tied with a loss come first, and so are not at risk of it.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from latelift.cohort.rows import Rows
from latelift.inference.nuisance import on_every_row, tuned_if_predictive
from latelift.learners.additive import AdditiveFit, solver
from latelift.learners.additive.design import Design
from latelift.learners.additive.problem import Problem
from latelift.learners.cross_fitting import cross_fitted
from latelift.learners.folds import CrossFit
from latelift.learners.likelihoods import Likelihood
from latelift.learners.protocol import Fit
from latelift.learners.task import Task
from latelift.parallel.parts import LocalParts, Parts
from latelift.response.calendar_time import Split
from latelift.response.life_table import Knots, from_here_on
from latelift.types import Array

CERTAIN = 30.0  # the hazard at a knot at which every row left is lost
BASELINE_ROUNDS = 3  # of fitting the baseline and the risks in turn
LEAST_EVIDENCE = 4.0  # risks that are mere noise make late weights erratic
MOST_SHARE = 0.025  # of its arm: the most that one row's own risk makes it stand in for
MOST_HAZARD = float(np.log(100))  # no row stands in for more than 100 that were lost
JUST_BEFORE = 1 - 1e-12  # times an instant: earlier than it, whatever the rounding


@dataclass(frozen=True, eq=False)
class Censoring:
    """`hazard[arm, k]` is the baseline's cumulative hazard of loss before knot k.

    A row's own risk may raise its hazard only up to its arm's `ceiling`, so that no single row
    decides an estimate.
    """

    knots: Knots
    hazard: Array
    split: Split
    model: CrossFit[Fit] | None = None
    ceiling: Array | None = None

    def risk(self, rows: Rows) -> Array:
        """(n,): each row's hazard over the baseline's, from a model that has not seen it."""
        if self.model is None:
            return np.broadcast_to(1.0, len(rows))
        log_risk = self.model.predict(
            rows, lambda fit, at: fit.parameters(rows.codes[at], rows.arm[at])
        )
        return _risk(log_risk).astype(np.float32)

    def refitted(self, pieces: Parts[tuple[Rows, Array]]) -> "Censoring":
        """With the baseline of some rows, given with their risks."""
        counts = pieces.sum(partial(_exits, self.knots, self.split, len(self.hazard)))
        return replace(self, hazard=_cumulative_hazard(counts))

    def inverse(self, hazard: Array, risk: Array | float, arm: Array) -> Array:
        """1 / G, from the baseline's cumulative hazard."""
        if self.ceiling is not None:
            hazard = np.minimum(risk * hazard, np.maximum(self.ceiling[arm], hazard))
        return np.exp(np.minimum(hazard, MOST_HAZARD))

    def before(self, ends: Array) -> Array:
        """(n_arms, len(ends)): the cumulative hazard just before each end."""
        return self.hazard[:, np.searchsorted(self.knots.ends, ends * JUST_BEFORE)]

    def martingale(self, rows: Rows, risk: Array, ends: Array) -> Array:
        """(len(ends), n): the integral of dM / G, which is 1 - 1 / G while followed, then 1."""
        hazard = self.before(ends).T  # (len(ends), n_arms)
        if self.model is None:
            by_arm = self.inverse(hazard, 1.0, np.arange(len(self.hazard)))
            at_ends = by_arm.take(rows.arm, axis=1)
        else:
            at_ends = self.inverse(hazard.take(rows.arm, axis=1), risk, rows.arm)
        exit_knot = self.knots.index(rows)
        at_exit = self.inverse(self.hazard[rows.arm, exit_knot], risk, rows.arm)
        lost_at = np.where(rows.ended, np.inf, self.knots.ends[exit_knot])
        not_lost = lost_at >= ends[:, None] * JUST_BEFORE
        return 1 - np.minimum(at_ends, at_exit) * not_lost


@dataclass(frozen=True, eq=False)
class Loss(Likelihood):
    """Cox's (1972) model of loss to follow-up, in discrete time and on a fixed baseline."""

    baseline: Censoring

    def gradient(self, rows: Rows, parameters: Array) -> tuple[Array, Array]:
        exit_knot = self.baseline.knots.index(rows)
        before = self.baseline.hazard[rows.arm, exit_knot]
        jump = self.baseline.hazard[rows.arm, exit_knot + 1] - before
        risk = _risk(parameters)
        exposure = risk * np.where(before < CERTAIN / 2, before, 0.0)

        # A loss says nothing of a row's risk at a knot where everyone is lost.
        lost = ~rows.ended & (jump > 0) & (jump < CERTAIN / 2)
        own_jump = np.where(lost, np.minimum(risk * jump, CERTAIN), CERTAIN)
        chance = -np.expm1(-own_jump)
        log_likelihood = np.log(chance) - exposure
        slope = own_jump * (1 - chance) / chance - exposure
        return log_likelihood, slope[None]


def fit_censoring(task: Task, knots: Knots, split: Split) -> Censoring:
    """The time of entry fixes follow-up, so it cannot be a feature here. Where the `split` changes
    with it, rows are weighted to give each arm the follow-up of the whole cohort."""
    kaplan_meier = _with_baseline(task, knots, split, None)
    if kaplan_meier.hazard[:, :-1].max() == 0:  # all are followed to the end
        return kaplan_meier
    model = _fit_risks(task, kaplan_meier)
    if model is None:
        return kaplan_meier
    sample = task.sample
    arm_sizes = np.bincount(sample.arm, sample.weight, len(task.arms)) * task.effective_share
    ceiling = np.log(np.maximum(arm_sizes * MOST_SHARE, 4.0))
    return replace(_with_baseline(task, knots, split, model), ceiling=ceiling)


def _with_baseline(
    task: Task, knots: Knots, split: Split, model: CrossFit[Fit] | None
) -> Censoring:
    """The baseline of all rows, under the risks that `model` gives them."""
    draft = Censoring(knots, np.zeros((len(task.arms), 0)), split, model)
    return draft.refitted(task.parts.map(lambda rows: (rows, draft.risk(rows))))


def _fit_risks(task: Task, kaplan_meier: Censoring) -> CrossFit[Fit] | None:
    """Each fold's proportional hazards model; None if the features do not predict loss."""
    task = replace(task, likelihood=Loss(kaplan_meier), anchor=None, paired=None)
    design = Design.build(task.encoding, task.arms.basis, 1, 4)
    found = tuned_if_predictive(Problem.of(design, task), LEAST_EVIDENCE)
    if found is None:
        return None
    problem, tuned = found
    sample = task.sample
    for _ in range(BASELINE_ROUNDS):
        fit = AdditiveFit(problem.design, tuned.coefficients)
        risk = _risk(fit.parameters(sample.codes, sample.arm))
        baseline = kaplan_meier.refitted(LocalParts([(sample, risk)]))
        problem = problem.under(Loss(baseline))
        tuned = solver.tune(problem.cheaper(), tuned.coefficients, tuned.prior)
    whole = on_every_row(problem, tuned)
    return cross_fitted(whole, problem.task.without, task.folds)


def _risk(outputs: Array) -> Array:
    return np.exp(np.clip(outputs[0], -12, 12))


def _exits(knots: Knots, split: Split, n_arms: int, piece: tuple[Rows, Array]) -> Array:
    """(2, n_kinds, n_arms, n_knots): the rows that leave at each knot, by weight and by risk.

    The first kind of exit is loss to follow-up.
    """
    rows, risk = piece
    weight = rows.weight * split.balancing(rows)
    by_weight = knots.count(rows, weight, rows.arm, n_arms)
    by_risk = knots.count(rows, weight * risk, rows.arm, n_arms)
    return np.array([by_weight, by_risk])


def _cumulative_hazard(exits: Array) -> Array:
    """The hazard that fits each knot best if those lost there share one risk. With all risks 1,
    this is Kaplan-Meier."""
    by_weight, by_risk = exits
    lost = by_weight[0]
    lost_risk = by_risk[0]
    risk_set = from_here_on(by_risk.sum(axis=0))
    staying = np.pad(risk_set[:, 1:], ((0, 0), (0, 1)))
    with np.errstate(divide="ignore", invalid="ignore"):
        jumps = np.where(staying > 0, np.log1p(lost_risk / staying) * lost / lost_risk, CERTAIN)
    jumps = np.where(lost > 0, jumps, 0.0)
    return np.pad(np.cumsum(jumps, axis=1), ((0, 0), (1, 0)))
