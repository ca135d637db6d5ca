"""Grow LightGBM trees (Ke et al., 2017) on any likelihood, in memory or on a Dask cluster."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from latelift.cohort.encoding import Encoding
from latelift.cohort.rows import Rows
from latelift.learners.additive import AdditiveFit
from latelift.learners.likelihoods import Likelihood
from latelift.learners.task import Task
from latelift.parallel.parts import LocalParts, thread_count
from latelift.types import Array

PATIENCE = 1.2  # how long to go on without a gain, in rounds times the learning rate
# In held-out log likelihood, a smaller gain arises by chance. Each e-fold of rows asks for 1 more.
LEAST_GAIN, LEAST_GAIN_ROWS = 2.0, 1_000
ROUNDS_PER_STAGE = 10
MOST_ROWS = 1_000_000  # trees are grown on a sample of a larger table; the additive fit sees it all
Forests = list[tuple[int, str]]


@dataclass(frozen=True)
class Growth:
    learning_rate: float
    n_leaves: int
    rounds: int
    leaf_rows: int = 20

    def options(self, seed: int) -> dict[str, Any]:
        return {
            "learning_rate": self.learning_rate,
            "num_leaves": self.n_leaves,
            "min_child_samples": self.leaf_rows,
            "min_child_weight": 5.0,
            "reg_lambda": 10.0,
            "max_delta_step": 2.0,
            "bin_construct_sample_cnt": 10_000,  # the inputs are binned already
            "deterministic": True,
            "force_col_wise": True,
            "random_state": seed % 2**31,
            "verbose": -1,
        }


def tree_inputs(encoding: Encoding, codes: Array, arm: Array) -> Array:
    """The codes, with NaN for missing, and then the arm."""
    inputs = np.empty((len(arm), len(encoding.features) + 1), np.float32)
    inputs[:, :-1], inputs[:, -1] = codes, arm
    inputs[:, :-1][codes == 0] = np.nan
    return inputs


def grow(task: Task, growth: Growth, validation: Task | None = None) -> tuple[Forests, int]:
    """The forests, and their rounds: all of `growth.rounds`, or as many as help `validation`."""
    if not growth.rounds or not task.encoding.features or not len(task.sample):
        return [], 0
    grower = _grow_on_cluster if task.parts.distributed else _grow_here
    return grower(
        task.thinned(MOST_ROWS), growth, validation and validation.thinned(MOST_ROWS // 4)
    )


def categories(encoding: Encoding) -> list[int]:
    """The columns of `tree_inputs` that are categories."""
    return [j for j, kind in enumerate([*(f.categorical for f in encoding.features), True]) if kind]


def n_outputs(anchor: AdditiveFit) -> int:
    """The trees move each parameter that features move and, where arms matter, the effect."""
    return anchor.design.n_wide + (len(anchor.design.basis) > 1)


def shifted(parameters: Array, moves: Array, arm: Array, n_wide: int) -> Array:
    """`parameters` after the trees' outputs.

    The effect has trees of its own. It is small beside what all arms share, and trees that had to
    split on the arm to reach it would seldom do so.
    """
    moved = parameters.copy()
    moved[:n_wide] += moves[:n_wide]
    moved[0] += _side(arm) * moves[n_wide:].sum(axis=0)
    return moved


def _side(arm: Array) -> Array:
    return np.where(arm > 0, 0.7, -0.7)


def _newton(
    likelihood: Likelihood,
    n_wide: int,
    n_outputs: int,
    rows: Rows,
    parameters: Array,
    at: Any = None,
) -> tuple[Array, Array, Array]:
    """Each row's log likelihood, and for each output its gradient and a positive Hessian."""
    value, gradient = (at or likelihood.on(rows))(parameters)
    hessian, side = likelihood.hessian(rows, parameters, gradient)[:n_wide], _side(rows.arm)
    gradient = np.vstack([gradient[: len(hessian)], gradient[0] * side])
    return (
        value,
        gradient[:n_outputs],
        np.vstack([hessian, hessian[0] * side**2])[:n_outputs] + 1e-4,
    )


class Stop:
    """Follows the held-out likelihood, and knows the best round."""

    def __init__(self, start: float, growth: Growth, rows: float) -> None:
        self.start, self.best, self.rounds = start, start, 0
        self.least = LEAST_GAIN + np.log(max(rows / LEAST_GAIN_ROWS, 1.0))
        self.patience = PATIENCE / growth.learning_rate

    def after(self, rounds: int, value: float) -> bool:
        if value > self.best + 1e-3 * (self.best - self.start):
            self.best, self.rounds = value, rounds
        return rounds - self.rounds >= self.patience

    @property
    def kept(self) -> int:
        return self.rounds if self.best - self.start >= self.least else 0


class _Held:
    """Rows in memory, with the anchor's parameters, to be judged under the trees' corrections."""

    def __init__(self, task: Task, anchor: AdditiveFit) -> None:
        self.task, self.anchor, self.rows = task, anchor, task.gathered()
        bounds = np.linspace(0, len(self.rows), len(self.rows) // 12_000 + 2).astype(int)
        self.pieces = LocalParts(list(map(slice, bounds[:-1], bounds[1:]))).map(
            lambda at: (
                at,
                rows := self.rows.take(at),
                anchor.parameters(rows.codes, rows.arm),
                task.likelihood.on(rows),
            )
        )

    def dataset(self, reference: Any = None) -> Any:
        import lightgbm

        encoding, group = self.task.encoding, self.anchor.design.groups(self.rows.arm)
        inputs, label = tree_inputs(encoding, self.rows.codes, group), np.zeros(len(group))
        levels = categories(encoding)
        return lightgbm.Dataset(inputs, label, reference=reference, categorical_feature=levels)

    def judge(self, flat: Array) -> tuple[float, Array, Array]:
        """The log likelihood, and the loss's gradient and Hessian in the shape of the outputs."""
        moves, task = flat.reshape(len(self.rows), -1), self.task
        n_wide = self.anchor.design.n_wide
        gradients, hessians = (np.empty(moves.shape, np.float32, order="F") for _ in range(2))

        def one(piece: tuple[slice, Rows, Array, Any]) -> float:
            at, rows, start, prepared = piece
            parameters = shifted(start, moves[at].T, rows.arm, n_wide)
            value, gradient, hessian = _newton(
                task.likelihood, n_wide, moves.shape[1], rows, parameters, prepared
            )
            weight = task.effective_share * rows.weight
            gradients[at], hessians[at] = (-weight * gradient).T, (weight * hessian).T
            return float(weight @ value)

        return self.pieces.sum(one), gradients.reshape(flat.shape), hessians.reshape(flat.shape)


def _grow_here(task: Task, growth: Growth, validation: Task | None) -> tuple[Forests, int]:
    import lightgbm

    width, threads = n_outputs(task.paired), thread_count() if task.size > 50_000 else 1
    options = growth.options(task.seed) | {"objective": "none", "metric": "None"}
    options |= {"num_class": width, "num_threads": threads}
    training = _Held(task, task.paired)
    data = training.dataset()
    booster, rounds = lightgbm.Booster(options, data), growth.rounds
    if not any(data.feature_num_bin(j) for j in range(data.num_feature())):
        return [], 0
    if validation is not None:
        held_out = _Held(validation, task.paired)
        booster.add_valid(held_out.dataset(data), "held out")
        stop = Stop(
            held_out.judge(np.zeros((len(held_out.rows), width)))[0], growth, validation.size
        )
    for done in range(1, growth.rounds + 1):
        booster.update(fobj=lambda moves, _: training.judge(moves)[1:])
        if validation is not None:
            scored = booster.eval_valid(lambda moves, _: ("", held_out.judge(moves)[0], True))
            if stop.after(done, scored[0][2]):
                break
    if validation is not None:
        rounds = stop.kept
    return [(0, booster.model_to_string(num_iteration=rounds))] if rounds else [], rounds


def _grow_on_cluster(task: Task, growth: Growth, validation: Task | None) -> tuple[Forests, int]:
    """LightGBM's Dask models take least squares, so each stage fits one Newton approximation."""
    from latelift.learners.cluster_trees import Stages

    width, n_wide = n_outputs(task.paired), task.paired.design.n_wide
    shift = partial(shifted, n_wide=n_wide)
    judge = partial(_judged, task.likelihood, n_wide, width, task.effective_share)
    stages = Stages(task, validation, judge, partial(tree_inputs, task.encoding), shift)
    stop = Stop(stages.held_out_value(), growth, validation.size if validation else 0.0)
    options = growth.options(task.seed)
    forests: Forests = []
    for done in range(ROUNDS_PER_STAGE, growth.rounds + ROUNDS_PER_STAGE, ROUNDS_PER_STAGE):
        forests += stages.advance(options, categories(task.encoding), ROUNDS_PER_STAGE, width)
        if validation is not None and stop.after(done, stages.held_out_value()):
            break
    rounds = growth.rounds if validation is None else stop.kept
    return forests[: width * -(-rounds // ROUNDS_PER_STAGE)], rounds


def _judged(
    likelihood: Likelihood, n_wide: int, width: int, share: float, rows: Rows, parameters: Array
) -> tuple[float, Array, Array]:
    """The log likelihood, and each output's Newton step and weight."""
    value, gradient, hessian = _newton(likelihood, n_wide, width, rows, parameters)
    return share * float(rows.weight @ value), gradient / hessian, share * rows.weight * hessian
