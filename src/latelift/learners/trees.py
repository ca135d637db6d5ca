"""Grow LightGBM trees on the delayed-response likelihood, in memory or on a Dask cluster."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit

from latelift.arrays import Array
from latelift.cohort.clock import Clock, Observed
from latelift.cohort.encoding import Encoding
from latelift.cohort.parts import LocalParts, thread_count
from latelift.cohort.rows import Rows
from latelift.learners.task import Task
from latelift.response.families import Family
from latelift.response.likelihood import log_likelihood_gradient

PATIENCE = 1.2  # how long to go on without a gain, in rounds times the learning rate
LEAST_GAIN = 2.0  # in held-out log likelihood; a smaller one arises by chance
ROUNDS_PER_STAGE = 10
MOST_ROWS = 1_000_000  # trees are grown on a sample of a larger table; the additive fit sees it all
N_OUTPUTS = 3
Forests = list[tuple[int, str]]


@dataclass(frozen=True)
class Growth:
    learning_rate: float
    n_leaves: int
    rounds: int

    def options(self, seed: int) -> dict[str, Any]:
        return {
            "learning_rate": self.learning_rate,
            "num_leaves": self.n_leaves,
            "min_child_weight": 5.0,
            "reg_lambda": 10.0,
            "max_delta_step": 2.0,
            "max_bin": 63,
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
    if not growth.rounds or not task.encoding.features:
        return [], 0
    grower = _grow_on_cluster if task.parts.distributed else _grow_here
    return grower(
        task.thinned(MOST_ROWS), growth, validation and validation.thinned(MOST_ROWS // 4)
    )


def categories(encoding: Encoding) -> list[int]:
    """The columns of `tree_inputs` that are categories."""
    return [j for j, kind in enumerate([*(f.categorical for f in encoding.features), True]) if kind]


def shifted(parameters: Array, moves: Array, arm: Array) -> Array:
    """`parameters` after the trees' three outputs: the logit, the location and the effect.

    The effect has trees of its own. It is small beside what all arms share, and trees that had to
    split on the arm to reach it would seldom do so.
    """
    moved = parameters.copy()
    moved[0] += moves[0] + _side(arm) * moves[2]
    moved[1] += moves[1]
    return moved


def _side(arm: Array) -> Array:
    return np.where(arm > 0, 0.7, -0.7)


def _newton(
    family: Family, parameters: Array, seen: Observed, arm: Array
) -> tuple[Array, Array, Array]:
    """Each row's log likelihood, and for each output its gradient and a positive curvature.

    The logit's curvature is EM's. The location's blends a typical response's with the row's own
    squared gradient.
    """
    value, gradient = log_likelihood_gradient(family, parameters, seen)
    rate, side = expit(parameters[0]), _side(arm)
    sharpness = np.exp(-2 * parameters[2]) if family.n_shapes == 1 else 1.0
    location = 0.5 * (sharpness * (0.7 * seen.event + 0.1 * rate) + gradient[1] ** 2)
    curvature = np.stack([rate * (1 - rate), location, rate * (1 - rate) * side**2])
    return value, np.stack([gradient[0], gradient[1], gradient[0] * side]), curvature + 1e-4


class Stop:
    """Follows the held-out likelihood, and knows the best round."""

    def __init__(self, start: float, growth: Growth) -> None:
        self.start, self.best, self.rounds = start, start, 0
        self.patience = PATIENCE / growth.learning_rate

    def after(self, rounds: int, value: float) -> bool:
        if value > self.best + 1e-3 * (self.best - self.start):
            self.best, self.rounds = value, rounds
        return rounds - self.rounds >= self.patience

    @property
    def kept(self) -> int:
        return self.rounds if self.best - self.start >= LEAST_GAIN else 0


class _Held:
    """Rows in memory, with the anchor's parameters, to be judged under the trees' corrections."""

    def __init__(self, task: Task, anchor: Any) -> None:
        self.task, self.rows = task, task.gathered()
        bounds = np.linspace(0, len(self.rows), len(self.rows) // 12_000 + 2).astype(int)
        self.pieces = LocalParts(list(map(slice, bounds[:-1], bounds[1:]))).map(
            lambda at: (
                at,
                anchor.parameters(self.rows.codes[at], self.rows.arm[at]),
                task.clock.observed(self.rows.take(at)),
            )
        )

    def dataset(self, reference: Any = None) -> Any:
        import lightgbm

        inputs = tree_inputs(self.task.encoding, self.rows.codes, self.rows.arm)
        levels = categories(self.task.encoding)
        label = np.zeros(len(inputs), np.float32)
        return lightgbm.Dataset(inputs, label, reference=reference, categorical_feature=levels)

    def judge(self, moves: Array) -> tuple[float, Array, Array]:
        """The log likelihood, and the loss's gradient and curvature in the shape of `moves`."""
        gradient, curvature = (np.empty(moves.shape, np.float32, order="F") for _ in range(2))

        def one(piece: tuple[slice, Array, Observed]) -> float:
            at, start, seen = piece
            arm, weight = self.rows.arm[at], self.task.worth * self.rows.weight[at]
            parameters = shifted(start, moves[at].T, arm)
            value, slope, bend = _newton(self.task.family, parameters, seen, arm)
            gradient[at], curvature[at] = (-weight * slope).T, (weight * bend).T
            return float(weight @ value)

        return self.pieces.sum(one), gradient, curvature


def _grow_here(task: Task, growth: Growth, validation: Task | None) -> tuple[Forests, int]:
    import lightgbm

    options = growth.options(task.seed) | {
        "objective": "none",
        "num_class": N_OUTPUTS,
        "metric": "None",
    }
    options["num_threads"] = thread_count() if task.size > 50_000 else 1
    training = _Held(task, task.paired)
    data = training.dataset()
    booster, rounds = lightgbm.Booster(options, data), growth.rounds
    if not any(data.feature_num_bin(j) for j in range(data.num_feature())):
        return [], 0
    if validation is not None:
        held_out = _Held(validation, task.paired)
        booster.add_valid(held_out.dataset(data), "held out")
        stop = Stop(held_out.judge(np.zeros((len(held_out.rows), N_OUTPUTS)))[0], growth)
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

    judge = partial(_judged, task.family, task.clock, task.worth)
    stages = Stages(task, validation, judge, partial(tree_inputs, task.encoding), shifted)
    stop, options = Stop(stages.held_out_value(), growth), growth.options(task.seed)
    forests: Forests = []
    for done in range(ROUNDS_PER_STAGE, growth.rounds + ROUNDS_PER_STAGE, ROUNDS_PER_STAGE):
        forests += stages.advance(options, categories(task.encoding), ROUNDS_PER_STAGE)
        if validation is not None and stop.after(done, stages.held_out_value()):
            break
    rounds = growth.rounds if validation is None else stop.kept
    return forests[: N_OUTPUTS * -(-rounds // ROUNDS_PER_STAGE)], rounds


def _judged(
    family: Family, clock: Clock, worth: float, rows: Rows, parameters: Array
) -> tuple[float, Array, Array]:
    """The log likelihood, and each output's Newton step and weight."""
    value, slope, bend = _newton(family, parameters, clock.observed(rows), rows.arm)
    return worth * float(rows.weight @ value), slope / bend, worth * rows.weight * bend
