"""The boosted learner: LightGBM trees that correct the additive fit, on the same likelihood."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from latelift.cohort.arms import Arms
from latelift.cohort.encoding import Encoding
from latelift.errors import InputError
from latelift.learners.additive import AdditiveFit
from latelift.learners.protocol import Saved
from latelift.learners.task import Task
from latelift.learners.tree_outputs import Forest, Outputs, tree_inputs
from latelift.learners.trees import Growth, grow
from latelift.parallel.parts import thread_count
from latelift.types import Array

if TYPE_CHECKING:
    import lightgbm

FEWEST_RESPONSES = 60  # with fewer, held-out rows cannot tell a real correction from noise


@dataclass(frozen=True)
class Boosted:
    """Trees for the level, the effect and the delay's location, stopped early on held-out rows.

    They start from the additive fit, with the jumps, pairs and moving shape that it clearly needs.
    The learning rate and the leaves grow with the rows unless given.
    """

    learning_rate: float | None = None
    n_leaves: int | None = None
    max_rounds: int = 400
    name: ClassVar[str] = "boosted"

    def __post_init__(self) -> None:
        sound_rate = self.learning_rate is None or 0 < self.learning_rate <= 1
        sound_leaves = self.n_leaves is None or self.n_leaves > 1
        if not (sound_rate and sound_leaves):
            raise InputError("learning_rate must be in (0, 1], and n_leaves must be 2 or more.")

    def fit(self, task: Task, validation: Task) -> "BoostedFit":
        task.arms.require_discrete("The boosted learner")
        magnitude = np.log10(task.size)
        enough = _responses(task) >= FEWEST_RESPONSES and _responses(validation) > 0
        growth = Growth(
            learning_rate=self.learning_rate or float(np.interp(magnitude, [4, 6], [0.08, 0.3])),
            n_leaves=self.n_leaves or round(np.interp(magnitude, [3, 4, 6], [6, 12, 31])),
            rounds=self.max_rounds if enough else 0,
        )
        return grown(task, growth, validation)


def _responses(task: Task) -> int:
    return int(np.count_nonzero(task.sample.outcome.informative))


def grown(task: Task, growth: Growth, validation: Task | None) -> "BoostedFit":
    forests, rounds = grow(task, growth, validation)
    paired = task.require_paired()
    return BoostedFit(paired, forests, task.encoding, replace(growth, rounds=rounds))


@dataclass(frozen=True, eq=False)
class BoostedFit:
    """The `anchor`, corrected by `forests`. A loaded fit has no `growth`, and cannot refit."""

    anchor: AdditiveFit
    forests: Sequence[Forest]
    encoding: Encoding
    growth: Growth | None = None
    kind: ClassVar[str] = "boosted"

    @cached_property
    def _boosters(self) -> list["lightgbm.Booster"]:
        from latelift.learners.boosting_library import lightgbm

        return [lightgbm.Booster(model_str=forest.text) for forest in self.forests]

    def parameters(self, codes: Array, arm: Array) -> Array:
        parameters = self.anchor.parameters(codes, arm)
        if not self.forests or not len(arm):
            return parameters
        outputs = Outputs.of(self.anchor)
        inputs = tree_inputs(self.encoding, codes, self.anchor.design.groups(arm))
        moves = np.zeros((outputs.size, len(arm)))
        for forest, booster in zip(self.forests, self._boosters, strict=True):
            predicted = booster.predict(inputs, raw_score=True, num_threads=thread_count())
            own = np.asarray(predicted).reshape(len(arm), -1).T
            moves[forest.first_output : forest.first_output + len(own)] += own
        return outputs.shifted(parameters, moves, arm)

    def refit(self, task: Task) -> "BoostedFit":
        assert self.growth is not None
        return grown(task, self.growth, None)

    finish = refit

    def retuned(self) -> "BoostedFit":
        return replace(self, anchor=self.anchor.retuned())

    def save(self) -> Saved:
        settings, arrays = self.anchor.save()
        for k, forest in enumerate(self.forests):
            arrays[f"forest{k}"] = np.frombuffer(forest.text.encode(), np.uint8)
        return {**settings, "outputs": [forest.first_output for forest in self.forests]}, arrays

    @classmethod
    def load(cls, saved: Saved, encoding: Encoding, arms: Arms) -> "BoostedFit":
        settings, arrays = saved
        forests = [
            Forest(first_output, arrays[f"forest{k}"].tobytes().decode())
            for k, first_output in enumerate(settings["outputs"])
        ]
        return cls(AdditiveFit.load(saved, encoding, arms), forests, encoding)
