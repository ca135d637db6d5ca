"""G(t | x, arm), the chance of still being followed: Kaplan-Meier by arm, to the power of a risk.

The risk comes from a proportional hazards model, and is 1 where features do not predict follow-up.
Events tied with a loss come first, and so are not at risk of it.
"""

from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from latelift.cohort.rows import Rows
from latelift.inference.nuisance import on_every_row, tuned_if_predictive
from latelift.learners.additive import AdditiveFit, solver
from latelift.learners.additive.design import Design
from latelift.learners.additive.problem import Problem
from latelift.learners.folds import CrossFit
from latelift.learners.likelihoods import Likelihood
from latelift.learners.protocol import Fit
from latelift.learners.task import Task
from latelift.parallel.parts import LocalParts, Parts
from latelift.response.calendar_time import Split
from latelift.response.life_table import Knots, from_here_on
from latelift.types import Array

CERTAIN = 30.0  # the hazard at a knot at which every row left is lost
BASELINE_ROUNDS = 3
LEAST_EVIDENCE = 4.0  # risks that are mere noise make late weights erratic
MOST_SHARE = 0.025  # of its arm: the most that one row's own risk makes it stand in for
MOST_HAZARD = float(np.log(100))  # no row stands in for more than 100 that were lost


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
        if self.model is None:
            return np.broadcast_to(1.0, len(rows))
        logs = self.model.predict(
            rows, lambda fit, at: fit.parameters(rows.codes[at], rows.arm[at])
        )
        return _risk(logs).astype(np.float32)

    def refitted(self, pieces: Parts[tuple[Rows, Array]]) -> "Censoring":
        """With the baseline of some rows, given with their risks."""
        knots, n_arms, split = self.knots, len(self.hazard), self.split

        def counts(piece: tuple[Rows, Array]) -> Array:
            (rows, risk), weight = piece, piece[0].weight * split.balancing(piece[0])
            return np.array(
                [knots.count(rows, w, rows.arm, n_arms) for w in (weight, weight * risk)]
            )

        return replace(self, hazard=_cumulative(pieces.sum(counts)))

    def inverse(self, hazard: Array, risk: Array | float, arm: Array) -> Array:
        """1 / G, from the baseline's cumulative hazard."""
        if self.ceiling is not None:
            hazard = np.minimum(risk * hazard, np.maximum(self.ceiling[arm], hazard))
        return np.exp(np.minimum(hazard, MOST_HAZARD))

    def before(self, ends: Array) -> Array:
        """(n_arms, len(ends)): the cumulative hazard just before each end."""
        return self.hazard[:, np.searchsorted(self.knots.ends, ends * (1 - 1e-12))]

    def martingale(self, rows: Rows, risk: Array, ends: Array) -> Array:
        """(len(ends), n): the integral of dM / G, which is 1 - 1 / G while followed, then 1."""
        hazard, index = self.before(ends), self.knots.index(rows)
        if self.model is None:
            reach = self.inverse(hazard.T, 1.0, np.arange(len(hazard)))[:, rows.arm]
        else:
            reach = self.inverse(hazard.T[:, rows.arm], risk, rows.arm)
        at_exit = self.inverse(self.hazard[rows.arm, index], risk, rows.arm)
        lost = ~rows.ended & (self.knots.ends[index] < ends[:, None] * (1 - 1e-12))
        return np.where(lost, 1.0, 1 - np.minimum(reach, at_exit))


@dataclass(frozen=True, eq=False)
class Loss(Likelihood):
    """Cox's (1972) model of loss to follow-up, in discrete time and on a fixed baseline."""

    baseline: Censoring

    def gradient(self, rows: Rows, parameters: Array) -> tuple[Array, Array]:
        index, risk = self.baseline.knots.index(rows), _risk(parameters)
        before, after = (self.baseline.hazard[rows.arm, index + k] for k in (0, 1))
        lost = ~rows.ended & (after > before) & (after - before < CERTAIN / 2)
        exposure = risk * np.where(before < CERTAIN / 2, before, 0.0)
        step = np.where(lost, np.minimum(risk * (after - before), CERTAIN), CERTAIN)
        chance = -np.expm1(-step)
        return np.log(chance) - exposure, (step * (1 - chance) / chance - exposure)[None]


def fit_censoring(task: Task, knots: Knots, split: Split) -> Censoring:
    """The time of entry fixes follow-up, so it cannot be a feature here. Where the `split` changes
    with it, rows are weighted to give each arm the follow-up of the whole cohort."""
    n_arms = len(task.arms)

    def baseline(model: CrossFit[Fit] | None) -> Censoring:
        draft = Censoring(knots, np.zeros((n_arms, 0)), split, model)
        return draft.refitted(task.parts.map(lambda rows: (rows, draft.risk(rows))))

    plain = baseline(None)
    if plain.hazard[:, :-1].max() == 0:  # all are followed to the end
        return plain
    task = replace(task, likelihood=Loss(plain), anchor=None, paired=None)
    design, rows = Design.build(task.encoding, task.arms.basis, 1, 4), task.sample
    if (found := tuned_if_predictive(Problem.of(design, task), LEAST_EVIDENCE)) is None:
        return plain
    problem, tuned = found
    for _ in range(BASELINE_ROUNDS):
        risk = _risk(
            AdditiveFit(problem.design, tuned.coefficients).parameters(rows.codes, rows.arm)
        )
        better = plain.refitted(LocalParts([(rows, risk)]))
        problem = problem.under(Loss(better))
        tuned = solver.tune(problem.cheaper(), tuned.coefficients, tuned.prior)
    whole = on_every_row(problem, tuned)
    fits = CrossFit.of(task.folds, lambda fold: cast(Fit, whole.refit(problem.task.without(fold))))
    sizes = np.bincount(rows.arm, rows.weight, n_arms) * task.effective_share
    return replace(baseline(fits), ceiling=np.log(np.maximum(sizes * MOST_SHARE, 4.0)))


def _risk(outputs: Array) -> Array:
    return np.exp(np.clip(outputs[0], -12, 12))


def _cumulative(counts: Array) -> Array:
    """The hazard that fits each knot best if those lost there share one risk. With all risks 1,
    this is Kaplan-Meier."""
    lost, lost_risk = counts[:, 0]
    staying = np.pad(from_here_on(counts[1].sum(axis=0))[:, 1:], ((0, 0), (0, 1)))
    with np.errstate(divide="ignore", invalid="ignore"):
        steps = np.where(staying > 0, np.log1p(lost_risk / staying) * lost / lost_risk, CERTAIN)
    return np.pad(np.cumsum(np.where(lost > 0, steps, 0.0), axis=1), ((0, 0), (1, 0)))
