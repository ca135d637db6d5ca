"""Each row's chance of each arm: as given, or cross-fitted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import log_softmax, softmax

from latelift.arrays import Array
from latelift.cohort import Cohort
from latelift.cohort.encoding import Encoding
from latelift.cohort.rows import Rows
from latelift.errors import InputError
from latelift.inference.nuisance import ByFold, by_fold, out_of_fold, tuned_if_predictive
from latelift.learners.additive.design import Design
from latelift.learners.additive.problem import Problem
from latelift.learners.task import Task
from latelift.learners.trees import Growth, Stop, categories, tree_inputs

MOST_COEFFICIENTS = 6_000
LEAST_EVIDENCE = 1.5
FEWEST_ROWS_FOR_TREES = 1_000
GROWTH = Growth(learning_rate=0.15, n_leaves=8, rounds=150)


@dataclass(frozen=True, eq=False)
class Propensity:
    """The arms' `shares`, moved by an additive model and then by trees where those predict."""

    shares: Array
    contrasts: Array
    encoding: Encoding
    seed: int
    additive: ByFold | None = None
    boosters: Sequence[Any] = ()

    def estimated(self, rows: Rows) -> bool:
        return not rows.propensity.shape[1]

    def predict(self, rows: Rows) -> Array:
        """(n, n_arms), each row from models that have not seen it."""
        if not self.estimated(rows):
            return rows.propensity
        if self.additive is None and not self.boosters:
            return np.broadcast_to(self.shares, (len(rows), len(self.shares)))
        logits = self.logits(rows)
        if self.boosters:
            logits = logits + out_of_fold(rows, len(self.boosters), self.seed, self._moves).T
        return softmax(logits, axis=1).astype(np.float32)

    def logits(self, rows: Rows) -> Array:
        """Before the trees."""
        if self.additive is None:
            return np.tile(np.log(self.shares), (len(rows), 1))
        return (self.contrasts @ self.additive.outputs(rows)).T

    def _moves(self, fold: int, rows: Rows) -> Array:
        if not len(rows):
            return np.zeros((len(self.shares), 0))
        inputs = tree_inputs(self.encoding, rows.codes, 0 * rows.arm)
        return self.boosters[fold].predict(inputs, raw_score=True, num_threads=1).T


def fit_propensity(cohort: Cohort, seed: int, *, trees: bool = False) -> Propensity:
    """With `trees`, boosting also looks for interactions that the additive model misses."""
    task, weights = Task.of(cohort, seed), cohort.summary["weight"].to_numpy()
    model = Propensity(weights / weights.sum(), task.arms.basis[:, 1:], task.encoding, seed)
    if not model.estimated(task.sample) or not task.encoding.features:
        return model
    design = Design.build(task.encoding, np.ones((1, 1)), len(task.arms) - 1, 5)
    if design.size > MOST_COEFFICIENTS:
        raise InputError(
            f"{len(task.arms)} arms by {len(task.encoding.features)} features are too many to "
            "estimate the assignment. Give it as propensity, or use fewer features."
        )
    task = replace(task, worth=task.worth * _assigned_share(task))
    problem = Problem.of(design, partial(_likelihood, model.contrasts), task)
    problem = replace(problem, information=partial(_information, model.contrasts))
    trees = trees and len(task.sample) * task.worth >= FEWEST_ROWS_FOR_TREES
    # Smooth pairs suit the response model. Trees alone here catch the sharp edges that it blurs.
    if tuned := tuned_if_predictive(problem, LEAST_EVIDENCE, pairs=not trees):
        model = replace(model, additive=by_fold(*tuned))
    if trees:
        model = replace(model, boosters=_boosters(model, task))
    return model


def _likelihood(contrasts: Array, rows: Rows, outputs: Array) -> tuple[Array, Array]:
    logs = log_softmax(contrasts @ outputs, axis=0)
    return logs[rows.arm, np.arange(len(rows))], contrasts[rows.arm].T - contrasts.T @ np.exp(logs)


def _information(contrasts: Array, rows: Rows, outputs: Array) -> tuple[Array, Array]:
    """Slopes at their expected length. Those seen vanish too fast as assignment becomes certain."""
    values, slopes = _likelihood(contrasts, rows, outputs)
    expected = np.maximum(1 - (softmax(contrasts @ outputs, axis=0) ** 2).sum(axis=0), 0)
    return values, slopes * np.sqrt(expected / np.maximum((slopes**2).sum(axis=0), 1e-300))


def _assigned_share(task: Task) -> float:
    """Independent assignments per row: less than 1 where whole clusters share an arm."""
    rows = task.sample
    if not task.clustered:
        return 1.0
    n_clusters = len(np.unique(rows.unit))
    whole = len(np.unique(rows.unit + rows.arm.astype(np.uint64))) == n_clusters
    return n_clusters / len(rows) if whole else 1.0


def _boosters(model: Propensity, task: Task) -> list[Any]:
    """One per fold, grown on the sample; none unless they help on the first fold."""
    import lightgbm

    rows = task.sample
    start, folds = model.logits(rows), rows.fold(task.n_folds, task.seed)
    weight = task.worth * rows.weight / rows.weight.mean()
    options = GROWTH.options(task.seed) | {"objective": "multiclass", "num_threads": 1}
    options |= {"num_class": len(task.arms), "min_data_in_leaf": 50}
    inputs = tree_inputs(task.encoding, rows.codes, 0 * rows.arm)
    everything = lightgbm.Dataset(
        inputs, rows.arm, weight=weight, init_score=start, params=options,
        categorical_feature=categories(task.encoding),
    ).construct()  # fmt: skip
    held_out = np.flatnonzero(folds == 0)
    if len(held_out) in (0, len(rows)):
        return []

    def booster(fold: int) -> Any:
        return lightgbm.Booster(options, everything.subset(np.flatnonzero(folds != fold).tolist()))

    trial = booster(0).add_valid(everything.subset(held_out.tolist()), "held out")
    total = weight[held_out].sum()
    stop = Stop(-total * trial.eval_valid()[0][2], GROWTH)
    for done in range(1, GROWTH.rounds + 1):
        if trial.update() or stop.after(done, -total * trial.eval_valid()[0][2]):
            break

    def grown(fold: int) -> Any:
        fresh = booster(fold)
        for _ in range(stop.kept):
            fresh.update()
        return lightgbm.Booster(model_str=fresh.model_to_string())

    return [grown(fold) for fold in range(task.n_folds)] if stop.kept else []
