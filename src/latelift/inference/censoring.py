"""G(t | x, arm), the chance of still being followed: Kaplan-Meier by arm, to the power of a risk.

The risk comes from a proportional hazards model, and is 1 where features do not predict follow-up.
Responses tied with a loss come first, and so are not at risk of it.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from latelift.arrays import Array
from latelift.cohort.rows import Rows
from latelift.inference.nuisance import ByFold, by_fold, tuned_if_predictive
from latelift.learners.additive import solver
from latelift.learners.additive.design import Design
from latelift.learners.additive.problem import Problem
from latelift.learners.task import Task
from latelift.response.life_table import Knots, from_here_on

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
    model: ByFold | None = None
    ceiling: Array | None = None

    def risk(self, rows: Rows) -> Array:
        if self.model is None:
            return np.broadcast_to(1.0, len(rows))
        return _risk(self.model.outputs(rows)).astype(np.float32)

    def inverse(self, hazard: Array, risk: Array | float, arm: Array) -> Array:
        """1 / G, from the baseline's cumulative hazard."""
        if self.ceiling is not None:
            hazard = np.minimum(risk * hazard, np.maximum(self.ceiling[arm], hazard))
        return np.exp(np.minimum(hazard, MOST_HAZARD))

    def before(self, ends: Array) -> Array:
        """(n_arms, len(ends)): the cumulative hazard just before each end."""
        return self.hazard[:, np.searchsorted(self.knots.ends, ends * (1 - 1e-12))]


def fit_censoring(task: Task, knots: Knots) -> Censoring:
    n_arms = len(task.arms)

    def baseline(model: ByFold | None) -> Censoring:
        draft = Censoring(knots, np.zeros(0), model)
        counts = task.parts.sum(lambda rows: _counts(knots, n_arms, rows, draft.risk(rows)))
        return replace(draft, hazard=_cumulative(counts))

    plain = baseline(None)
    if plain.hazard[:, :-1].max() == 0:  # all are followed to the end
        return plain
    design = Design.build(task.encoding, task.arms.basis, 1, 4)
    problem = Problem.of(design, partial(_likelihood, plain), task)
    if (found := tuned_if_predictive(problem, LEAST_EVIDENCE)) is None:
        return plain
    (problem, tuned), rows = found, task.sample
    design = problem.design
    for _ in range(BASELINE_ROUNDS):
        lookup, indicators = (
            design.lookup(tuned.coefficients),
            design.indicators(rows.codes, rows.arm),
        )
        risk = _risk(design.outputs(lookup, indicators, rows.arm))
        better = Censoring(knots, _cumulative(_counts(knots, n_arms, rows, risk)))
        problem = replace(problem, likelihood=partial(_likelihood, better))
        tuned = solver.tune(problem.on_sample(), tuned.coefficients, tuned.prior)
    sizes = np.bincount(rows.arm, rows.weight, n_arms) * task.worth
    ceiling = np.log(np.maximum(sizes * MOST_SHARE, 4.0))
    return replace(baseline(by_fold(problem, tuned)), ceiling=ceiling)


def _risk(outputs: Array) -> Array:
    return np.exp(np.clip(outputs[0], -12, 12))


def _counts(knots: Knots, n_arms: int, rows: Rows, risk: Array) -> Array:
    return np.array([knots.count(rows, w, n_arms) for w in (rows.weight, rows.weight * risk)])


def _cumulative(counts: Array) -> Array:
    """The hazard that fits each knot best if those lost there share one risk. With all risks 1,
    this is Kaplan-Meier."""
    (lost, _), (lost_risk, responded_risk) = counts
    staying = np.pad(from_here_on(lost_risk + responded_risk)[:, 1:], ((0, 0), (0, 1)))
    with np.errstate(divide="ignore", invalid="ignore"):
        steps = np.where(staying > 0, np.log1p(lost_risk / staying) * lost / lost_risk, CERTAIN)
    return np.pad(np.cumsum(np.where(lost > 0, steps, 0.0), axis=1), ((0, 0), (1, 0)))


def _likelihood(baseline: Censoring, rows: Rows, outputs: Array) -> tuple[Array, Array]:
    index, risk = baseline.knots.index(rows), _risk(outputs)
    before, after = (baseline.hazard[rows.arm, index + k] for k in (0, 1))
    lost = ~rows.event & (after > before) & (after - before < CERTAIN / 2)
    exposure = risk * np.where(before < CERTAIN / 2, before, 0.0)
    step = np.where(lost, np.minimum(risk * (after - before), CERTAIN), CERTAIN)
    chance = -np.expm1(-step)
    return np.log(chance) - exposure, (step * (1 - chance) / chance - exposure)[None]
