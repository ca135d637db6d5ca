"""Boosting on a Dask cluster, through LightGBM's own Dask models.

Those take least squares but not a likelihood with several labels. So trees grow in stages, and each
stage fits the Newton step of the likelihood at the end of the last one.
"""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import dask.array as da
import lightgbm
import numpy as np
from distributed import default_client

from latelift.cohort.rows import Rows
from latelift.errors import InputError
from latelift.learners.task import Task
from latelift.parallel.distributed import DaskParts
from latelift.parallel.parts import Parts
from latelift.types import Array

State = tuple[Rows, Array]
"""A piece's rows, and their parameters after the stages so far."""

Judge = Callable[[Rows, Array], tuple[float, Array, Array]]
"""From rows and parameters: the log likelihood, and each output's Newton step and weight."""


class Stages:
    def __init__(
        self,
        task: Task,
        validation: Task | None,
        judge: Judge,
        inputs: Callable[[Array, Array], Array],
        shifted: Callable[[Array, Array, Array], Array],
    ) -> None:
        try:
            self.client = default_client()
        except ValueError:
            raise InputError(
                "Boosting on a Dask frame needs a dask.distributed Client. Start one, or use "
                "learner='additive'."
            ) from None
        self.judge, self.inputs, self.width = judge, inputs, len(task.encoding.features) + 1
        self.shifted = shifted
        start = partial(_started, task.paired)
        self.training = task.parts.map(start).kept()
        self.held_out = None if validation is None else validation.parts.map(start).kept()
        self.lengths = self.training.gather(lambda state: len(state[0]))

    def held_out_value(self) -> float:
        judge = self.judge
        return 0.0 if self.held_out is None else self.held_out.sum(lambda state: judge(*state)[0])

    def advance(
        self, options: dict[str, Any], categories: list[int], rounds: int, n_outputs: int
    ) -> list[tuple[int, str]]:
        """Grow `rounds` trees for each output, and return them as text."""
        judge, inputs = self.judge, self.inputs
        steps = self.training.map(lambda state: np.column_stack([*np.vstack(judge(*state)[1:])]))
        targets = self._array(steps, 2 * n_outputs).persist()
        features = self._array(
            self.training.map(lambda s: inputs(s[0].codes, s[0].arm)), self.width
        )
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
                    features,
                    targets[:, output],
                    targets[:, n_outputs + output],
                    categorical_feature=categories,
                )
            forests.append((output, model.booster_.model_to_string()))
        move = partial(_moved, forests, inputs, self.shifted)
        self.training = self.training.map(move).kept()
        self.held_out = self.held_out and self.held_out.map(move).kept()
        return forests

    def _array(self, parts: Parts[Array], width: int) -> da.Array:
        assert isinstance(parts, DaskParts)
        blocks = zip(parts.pieces, self.lengths, strict=True)
        return da.concatenate([da.from_delayed(p, (n, width), np.float32) for p, n in blocks if n])


def _started(anchor: Any, rows: Rows) -> State:
    return rows, anchor.parameters(rows.codes, rows.arm)


def _moved(forests: list[tuple[int, str]], inputs: Any, shifted: Any, state: State) -> State:
    rows, parameters = state
    if not len(rows):
        return state
    table = inputs(rows.codes, rows.arm)
    moves = [lightgbm.Booster(model_str=text).predict(table, num_threads=1) for _, text in forests]
    return rows, shifted(parameters, np.array(moves), rows.arm)
