"""Cross-fitted regressions of a plain outcome on the features, one per arm."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit

from latelift.arrays import Array
from latelift.cohort import Cohort
from latelift.cohort.rows import Rows
from latelift.modifiers.basis import Basis
from latelift.modifiers.regression import entry_costs, fit_logit, fit_mean, fit_scale

N_FOLDS = 5


@dataclass(frozen=True)
class CrossFit:
    """A model per fold and arm. Each row is predicted by those that did not see its fold."""

    models: Sequence[Sequence[Callable[[Array], Array]]]
    seed: int

    @staticmethod
    def of(
        fit: Callable[..., Callable[[Array], Array]],
        rows: Rows,
        columns: Array,
        target: Array,
        seed: int,
    ) -> "CrossFit":
        """`fit(columns, target, weight)` on each arm's rows outside each fold."""
        fold = rows.fold(N_FOLDS, seed)

        def model(left_out: int, arm: int) -> Callable[[Array], Array]:
            members = (rows.arm == arm) & (rows.weight > 0)
            used = members & (fold != left_out)
            if used.sum() < 3:  # the arm is a few clusters, and they share this fold
                used = members
            return fit(columns[used], target[used], rows.weight[used])

        arms = range(rows.arm.max() + 1)
        return CrossFit([[model(k, arm) for arm in arms] for k in range(N_FOLDS)], seed)

    def __call__(self, rows: Rows, columns: Array) -> Array:
        """(n, n_arms, ...): every arm's prediction for each row."""
        fold = rows.fold(N_FOLDS, self.seed)
        order = np.argsort(fold, kind="stable")
        blocks = np.split(columns[order], np.searchsorted(fold[order], np.arange(1, N_FOLDS)))
        predicted = [
            np.stack([model(block) for model in models], axis=1)
            for models, block in zip(self.models, blocks, strict=True)
        ]
        return np.concatenate(predicted)[np.argsort(order)]


@dataclass(frozen=True)
class OutcomeModel:
    """E[Y | X, arm]: a sparse sum of curves and products, then trees if they improve on that."""

    basis: Basis
    binary: bool
    smooth: CrossFit
    boosters: Sequence[Any] = ()

    def __call__(self, rows: Rows, columns: Array) -> Array:
        """(n, n_arms) out of fold, where `columns` are those of this model's basis."""
        predicted = self.smooth(rows, columns)
        fold = rows.fold(N_FOLDS, self.smooth.seed)
        for k, booster in enumerate(self.boosters):
            codes = rows.codes[fold == k]
            for arm in range(predicted.shape[1] if len(codes) else 0):
                inputs = _tree_inputs(codes, np.full(len(codes), arm))
                predicted[fold == k, arm] += booster.predict(inputs, raw_score=True, num_threads=1)
        return expit(predicted) if self.binary else predicted


def fit_outcome(cohort: Cohort, basis: Basis, binary: bool, seed: int) -> OutcomeModel:
    rows = cohort.sample

    def fit(rows: Rows, basis: Basis, columns: Array) -> OutcomeModel:
        learn = partial(fit_logit if binary else fit_mean, costs=entry_costs(basis.order))
        return OutcomeModel(basis, binary, CrossFit.of(learn, rows, columns, rows.time, seed))

    columns = basis.columns(rows.codes)
    model = fit(rows, basis, columns)
    residual = rows.weight * (rows.time - in_own_arm(model(rows, columns), rows))
    products = {
        pair
        for used in (rows.arm >= 0, *(rows.arm == arm for arm in range(len(cohort.arms))))
        for pair in basis.with_products(*basis.product_scores(columns, residual * used)).products
    }
    if products:
        basis = Basis(basis.tables, basis.orders, sorted(products))
        columns = basis.columns(rows.codes)
        model = fit(rows, basis, columns)
    if not binary:
        residual = rows.time - in_own_arm(model(rows, columns), rows)
        precision = _precision(rows, columns, residual, entry_costs(basis.order))
        if np.ptp(precision) > 1e-6:
            model = fit(replace(rows, weight=rows.weight * precision), basis, columns)
    start = in_own_arm(model.smooth(rows, columns), rows)
    levels = [j for j, feature in enumerate(cohort.encoding.features) if feature.categorical]
    return OutcomeModel(basis, binary, model.smooth, _boost(rows, start, levels, binary, seed))


def in_own_arm(per_arm: Array, rows: Rows) -> Array:
    return per_arm[np.arange(len(rows)), rows.arm]


def _precision(rows: Rows, columns: Array, residual: Array, costs: Array) -> Array:
    """Tempered inverse variances within each arm, lest the noisiest rows steer the mean."""
    precision = np.ones(len(rows))
    for arm in np.unique(rows.arm):
        own = (rows.arm == arm) & (rows.weight > 0)
        size = np.abs(residual[own])
        if size.any():
            size = np.maximum(size, 0.02 * size.mean())
            scale = fit_scale(columns[own], size, rows.weight[own], costs, cap=4.0)
            variance = np.exp(2 * scale(columns[own])[:, 0])
            precision[own] = 2 / (1 + variance / np.quantile(variance, 0.25))
    return precision


def _boost(rows: Rows, start: Array, categorical: list[int], binary: bool, seed: int) -> list[Any]:
    """Trees per fold on top of `start`; none unless they clearly gain on the first fold."""
    import lightgbm

    fold = rows.fold(N_FOLDS, seed)
    if np.bincount(fold, minlength=N_FOLDS).min() < 50:
        return []
    settings = {
        "objective": "binary" if binary else "l2",
        "learning_rate": 0.15,
        "num_leaves": 12,
        "min_data_in_leaf": 20,
        "lambda_l2": 1.0,
        "num_threads": 1,
        "force_col_wise": True,
        "deterministic": True,
        "seed": seed,
        "verbosity": -1,
    }
    # LightGBM holds labels in single precision, so a numeric outcome goes in as its residual.
    label, offset = (rows.time, start) if binary else (rows.time - start, np.zeros(len(rows)))
    inputs = _tree_inputs(rows.codes, rows.arm)
    table = lightgbm.Dataset(
        inputs,
        label,
        weight=rows.weight,
        init_score=offset,
        categorical_feature=categorical,
        params=settings,
    )

    def part(used: Array) -> Any:
        return table.subset(np.flatnonzero(used).tolist()).construct().set_init_score(offset[used])

    held = fold == 0
    trial = lightgbm.train(
        settings,
        part(~held),
        300,
        valid_sets=[part(held)],
        callbacks=[lightgbm.early_stopping(8, verbose=False)],
    )
    added = trial.predict(inputs[held], raw_score=True, num_threads=1)
    before, after = (
        rows.weight[held] * _loss(label[held], offset[held] + step, binary) for step in (0, added)
    )
    gain = before - after
    if gain.sum() <= max(0.01 * before.sum(), 2.5 * np.sqrt(gain @ gain)):
        return []
    rounds = trial.best_iteration
    return [trial, *(lightgbm.train(settings, part(fold != k), rounds) for k in range(1, N_FOLDS))]


def _loss(label: Array, raw: Array, binary: bool) -> Array:
    return np.logaddexp(0, raw) - label * raw if binary else (label - raw) ** 2


def _tree_inputs(codes: Array, arm: Array) -> Array:
    return np.column_stack([codes, arm]).astype(np.float32)
