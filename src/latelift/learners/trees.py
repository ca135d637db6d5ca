"""Grow LightGBM trees (Ke et al., 2017) on any likelihood, in memory or on a Dask cluster."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from latelift.cohort.rows import Rows
from latelift.learners.additive import AdditiveFit
from latelift.learners.likelihoods import Gradient
from latelift.learners.task import Task
from latelift.learners.tree_outputs import Forest, Outputs, categories, tree_inputs
from latelift.parallel.parts import LocalParts, thread_count
from latelift.types import Array, Json

if TYPE_CHECKING:
    import lightgbm

PATIENCE = 1.2  # how long to go on without a gain, in rounds times the learning rate
LEAST_GAIN = 2.0  # in held-out log likelihood: a smaller gain arises by chance
LEAST_GAIN_ROWS = 1_000  # each e-fold of held-out rows past these asks for 1 more
ROUNDS_PER_STAGE = 10  # on a cluster, between two Newton approximations
MOST_ROWS = 1_000_000  # trees are grown on a sample of a larger table; the additive fit sees it all
PIECE_ROWS = 12_000  # the most that a thread differentiates at once
THREADED_ROWS = 50_000  # with fewer, LightGBM keeps to one thread


class Grown(NamedTuple):
    forests: list[Forest]
    rounds: int


@dataclass(frozen=True)
class Growth:
    learning_rate: float
    n_leaves: int
    rounds: int
    leaf_rows: int = 20

    def options(self, seed: int, rows_per_person: float) -> dict[str, Json]:
        """LightGBM counts rows, of which a table of counts has fewer than people."""
        return {
            "learning_rate": self.learning_rate,
            "num_leaves": self.n_leaves,
            "min_child_samples": max(round(self.leaf_rows * rows_per_person), 1),
            "min_child_weight": 5.0,
            "reg_lambda": 10.0,
            "max_delta_step": 2.0,
            "bin_construct_sample_cnt": 10_000,  # the inputs are binned already
            "deterministic": True,
            "force_col_wise": True,
            "random_state": seed % 2**31,
            "verbose": -1,
        }


def grow(task: Task, growth: Growth, validation: Task | None = None) -> Grown:
    """Trees for all of `growth.rounds`, or for as many as help `validation`."""
    if not growth.rounds or not task.encoding.features or not len(task.sample):
        return Grown([], 0)
    if validation is not None:
        validation = validation.thinned(MOST_ROWS // 4)
    grower = _grow_on_cluster if task.parts.distributed else _grow_here
    return grower(task.thinned(MOST_ROWS), growth, validation)


class Stop:
    """Follows the held-out likelihood from its `start`, and knows the best round."""

    def __init__(self, start: float, growth: Growth, rows: float) -> None:
        self.start = start
        self.best = start
        self.best_round = 0
        self.least_gain = LEAST_GAIN + np.log(max(rows / LEAST_GAIN_ROWS, 1.0))
        self.patience = PATIENCE / growth.learning_rate

    def after(self, rounds: int, value: float) -> bool:
        """Note the likelihood after some rounds, and say whether to stop."""
        if value > self.best + 1e-3 * (self.best - self.start):
            self.best = value
            self.best_round = rounds
        return rounds - self.best_round >= self.patience

    @property
    def kept(self) -> int:
        """The rounds to keep: none, unless their gain is beyond chance."""
        return self.best_round if self.best - self.start >= self.least_gain else 0


class _Piece(NamedTuple):
    """The rows `at` a slice, their parameters before any tree, and the likelihood on them."""

    at: slice
    rows: Rows
    start: Array
    likelihood: Gradient


class _Held:
    """Rows in memory, with the anchor's parameters, to be judged under the trees' corrections."""

    def __init__(self, task: Task, anchor: AdditiveFit) -> None:
        self.task = task
        self.anchor = anchor
        self.outputs = Outputs.of(anchor)
        self.rows = task.gathered()
        n_pieces = len(self.rows) // PIECE_ROWS + 1
        bounds = np.linspace(0, len(self.rows), n_pieces + 1).astype(int)
        slices = [slice(start, end) for start, end in pairwise(bounds)]
        self.pieces = LocalParts(slices).map(self._piece)

    def _piece(self, at: slice) -> _Piece:
        rows = self.rows.take(at)
        start = self.anchor.parameters(rows.codes, rows.arm)
        return _Piece(at, rows, start, self.task.likelihood.on(rows))

    def dataset(self, reference: "lightgbm.Dataset | None" = None) -> "lightgbm.Dataset":
        from latelift.learners.boosting_library import lightgbm

        encoding = self.task.encoding
        group = self.anchor.design.groups(self.rows.arm)
        return lightgbm.Dataset(
            tree_inputs(encoding, self.rows.codes, group),
            label=np.zeros(len(group)),  # required, though the objective does not read it
            reference=reference,
            categorical_feature=categories(encoding),
        )

    def log_likelihood(self, flat: Array) -> float:
        value, _, _ = self._judge(flat)
        return value

    def objective(self, flat: Array, _: "lightgbm.Dataset") -> tuple[Array, Array]:
        """As LightGBM calls it: the loss's gradient and Hessian."""
        _value, gradients, hessians = self._judge(flat)
        return gradients, hessians

    def _judge(self, flat: Array) -> tuple[float, Array, Array]:
        """The log likelihood, and the loss's gradient and Hessian in the shape of the outputs."""
        moves = flat.reshape(len(self.rows), -1)
        gradients = np.empty(moves.shape, np.float32, order="F")
        hessians = np.empty(moves.shape, np.float32, order="F")

        def fill(piece: _Piece) -> float:
            rows = piece.rows
            parameters = self.outputs.shifted(piece.start, moves[piece.at].T, rows.arm)
            found = self.outputs.derivatives(
                self.task.likelihood, rows, piece.likelihood, parameters
            )
            weight = self.task.effective_share * rows.weight
            gradients[piece.at] = (-weight * found.gradient).T
            hessians[piece.at] = (weight * found.hessian).T
            return float(weight @ found.value)

        value = self.pieces.sum(fill)
        return value, gradients.reshape(flat.shape), hessians.reshape(flat.shape)


def _grow_here(task: Task, growth: Growth, validation: Task | None) -> Grown:
    from latelift.learners.boosting_library import lightgbm

    training = _Held(task, task.require_paired())
    rows_per_person = len(training.rows) / training.rows.count.sum()
    options = growth.options(task.seed, rows_per_person) | {
        "objective": "none",
        "metric": "None",
        "num_class": training.outputs.size,
        "num_threads": thread_count() if task.size * rows_per_person > THREADED_ROWS else 1,
    }
    data = training.dataset()
    booster = lightgbm.Booster(options, data)
    if not any(data.feature_num_bin(j) for j in range(data.num_feature())):
        return Grown([], 0)

    if validation is None:
        rounds = growth.rounds
        for _ in range(rounds):
            booster.update(fobj=training.objective)
    else:
        held_out = _Held(validation, training.anchor)
        booster.add_valid(held_out.dataset(reference=data), "held out")
        rounds = _boost_while_it_helps(booster, growth, training, held_out)
    if not rounds:
        return Grown([], 0)
    return Grown([Forest(0, booster.model_to_string(num_iteration=rounds))], rounds)


def _boost_while_it_helps(
    booster: "lightgbm.Booster", growth: Growth, training: _Held, held_out: _Held
) -> int:
    """Add rounds to the booster, and return how many of them to keep."""

    def metric(moves: Array, _: "lightgbm.Dataset") -> tuple[str, float, bool]:
        higher_is_better = True
        return "log likelihood", held_out.log_likelihood(moves), higher_is_better

    no_moves = np.zeros((len(held_out.rows), held_out.outputs.size))
    stop = Stop(held_out.log_likelihood(no_moves), growth, held_out.task.size)
    for done in range(1, growth.rounds + 1):
        booster.update(fobj=training.objective)
        value = booster.eval_valid(metric)[0][2]  # after the names of the data and the metric
        if stop.after(done, value):
            break
    return stop.kept


def _grow_on_cluster(task: Task, growth: Growth, validation: Task | None) -> Grown:
    """LightGBM's Dask models take least squares, so each stage fits one Newton approximation."""
    from latelift.learners.cluster_trees import Stages

    stages = Stages(task, validation)
    stop = Stop(stages.held_out_value(), growth, validation.size if validation else 0.0)
    n_people = stages.training.sum(lambda state: state.rows.count.sum())
    options = growth.options(task.seed, sum(stages.lengths) / n_people)
    forests: list[Forest] = []
    for done in range(ROUNDS_PER_STAGE, growth.rounds + ROUNDS_PER_STAGE, ROUNDS_PER_STAGE):
        forests += stages.advance(options, ROUNDS_PER_STAGE)
        if validation is not None and stop.after(done, stages.held_out_value()):
            break
    rounds = growth.rounds if validation is None else stop.kept
    n_stages = math.ceil(rounds / ROUNDS_PER_STAGE)
    return Grown(forests[: n_stages * stages.work.outputs.size], rounds)
