"""Boosting on a Dask cluster, through LightGBM's own Dask models.

Those take least squares but not a likelihood with several labels. So trees grow in stages, and each
stage fits the Newton step of the likelihood at the end of the last one.
"""

import warnings
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import dask.array as da
import numpy as np
from distributed import default_client

from latelift.cohort.encoding import Encoding
from latelift.cohort.rows import Rows
from latelift.errors import InputError
from latelift.learners.boosting_library import lightgbm
from latelift.learners.likelihoods import Likelihood
from latelift.learners.task import Fitted, Task
from latelift.learners.tree_outputs import Derivatives, Forest, Outputs, categories, tree_inputs
from latelift.parallel.distributed import DaskParts
from latelift.parallel.parts import Parts
from latelift.types import Array, Json


class State(NamedTuple):
    """A piece's rows, and their parameters after the stages so far."""

    rows: Rows
    parameters: Array


@dataclass(frozen=True, eq=False)
class Work:
    """What a worker does with a piece. It is sent to the cluster, so it holds no rows."""

    likelihood: Likelihood
    outputs: Outputs
    encoding: Encoding
    effective_share: float

    def inputs(self, state: State) -> Array:
        return tree_inputs(self.encoding, state.rows.codes, state.rows.arm)

    def log_likelihood(self, state: State) -> float:
        return self.effective_share * float(state.rows.weight @ self._derivatives(state).value)

    def targets(self, state: State) -> Array:
        """(n_rows, 2 * n_outputs): each output's Newton step, and then each one's weight."""
        found = self._derivatives(state)
        steps = found.gradient / found.hessian
        weights = self.effective_share * state.rows.weight * found.hessian
        return np.column_stack([*steps, *weights])

    def moved(self, forests: list[Forest], state: State) -> State:
        """After a stage, which has one forest for each output."""
        if not len(state.rows):
            return state
        inputs = self.inputs(state)
        boosters = [lightgbm.Booster(model_str=forest.text) for forest in forests]
        moves = np.array([booster.predict(inputs, num_threads=1) for booster in boosters])
        return State(state.rows, self.outputs.shifted(state.parameters, moves, state.rows.arm))

    def _derivatives(self, state: State) -> Derivatives:
        on_rows = self.likelihood.on(state.rows)
        return self.outputs.derivatives(self.likelihood, state.rows, on_rows, state.parameters)


class Stages:
    """The training and held-out rows on the cluster, as the stages move their parameters."""

    def __init__(self, task: Task, validation: Task | None) -> None:
        try:
            self.client = default_client()
        except ValueError:
            raise InputError(
                "Boosting on a Dask frame needs a dask.distributed Client. Start one, or use "
                "learner='additive'."
            ) from None
        paired = task.require_paired()
        outputs = Outputs.of(paired)
        self.work = Work(task.likelihood, outputs, task.encoding, task.effective_share)
        start = partial(_started, paired)
        self.training = task.parts.map(start).kept()
        self.held_out = None if validation is None else validation.parts.map(start).kept()
        self.lengths = self.training.gather(lambda state: len(state.rows))

    def held_out_value(self) -> float:
        return 0.0 if self.held_out is None else self.held_out.sum(self.work.log_likelihood)

    def advance(self, options: dict[str, Json], rounds: int) -> list[Forest]:
        """Grow `rounds` trees for each output, and move the rows by them."""
        work = self.work
        n_outputs = work.outputs.size
        targets = self._array(self.training.map(work.targets), 2 * n_outputs).persist()
        inputs = self._array(self.training.map(work.inputs), len(work.encoding.features) + 1)
        forests = []
        for output in range(n_outputs):
            model = lightgbm.DaskLGBMRegressor(
                client=self.client,
                n_estimators=rounds,
                boost_from_average=False,
                tree_learner="data",
                **options,
            )
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Parameter n_jobs will be ignored")
                model.fit(
                    inputs,
                    targets[:, output],
                    sample_weight=targets[:, n_outputs + output],
                    categorical_feature=categories(work.encoding),
                )
            forests.append(Forest(output, model.booster_.model_to_string()))

        move = partial(work.moved, forests)
        self.training = self.training.map(move).kept()
        if self.held_out is not None:
            self.held_out = self.held_out.map(move).kept()
        return forests

    def _array(self, parts: Parts[Array], width: int) -> da.Array:
        """The pieces that have rows, as one Dask array."""
        assert isinstance(parts, DaskParts)
        blocks = [
            da.from_delayed(piece, (length, width), np.float32)
            for piece, length in zip(parts.pieces, self.lengths, strict=True)
            if length
        ]
        return da.concatenate(blocks)


def _started(anchor: Fitted, rows: Rows) -> State:
    return State(rows, anchor.parameters(rows.codes, rows.arm))
