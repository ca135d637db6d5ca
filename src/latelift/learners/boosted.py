"""The boosted learner: LightGBM trees that correct the additive fit, on the same likelihood."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from latelift.cohort.arms import Arms
from latelift.cohort.encoding import Encoding
from latelift.errors import InputError
from latelift.learners.additive import AdditiveFit
from latelift.learners.protocol import Saved
from latelift.learners.task import Task
from latelift.learners.trees import Growth, grow, n_outputs, shifted, tree_inputs
from latelift.parallel.parts import thread_count
from latelift.types import Array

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
        rate, leaves = self.learning_rate, self.n_leaves
        if not (rate is None or 0 < rate <= 1) or not (leaves is None or leaves > 1):
            raise InputError("learning_rate must be in (0, 1], and n_leaves must be 2 or more.")

    def fit(self, task: Task, validation: Task) -> "BoostedFit":
        task.arms.require_discrete("The boosted learner")
        magnitude = np.log10(task.size)
        growth = Growth(
            learning_rate=self.learning_rate or float(np.interp(magnitude, [4, 6], [0.08, 0.3])),
            n_leaves=self.n_leaves or round(np.interp(magnitude, [3, 4, 6], [6, 12, 31])),
            rounds=self.max_rounds,
        )
        responses, held_out = (
            np.count_nonzero(t.sample.outcome.so_far) for t in (task, validation)
        )
        if responses < FEWEST_RESPONSES or not held_out:
            growth = replace(growth, rounds=0)
        return grown(task, growth, validation)


def grown(task: Task, growth: Growth, validation: Task | None) -> "BoostedFit":
    forests, rounds = grow(task, growth, validation)
    return BoostedFit(task.paired, forests, task.encoding, replace(growth, rounds=rounds))


@dataclass(frozen=True, eq=False)
class BoostedFit:
    """`forests` are LightGBM models as text, each with the first of the outputs that it moves."""

    anchor: AdditiveFit
    forests: Sequence[tuple[int, str]]
    encoding: Encoding
    growth: Growth | None = None
    kind: ClassVar[str] = "boosted"

    @cached_property
    def _boosters(self) -> list[tuple[int, Any]]:
        if not self.forests:
            return []
        import lightgbm

        return [(output, lightgbm.Booster(model_str=text)) for output, text in self.forests]

    def parameters(self, codes: Array, arm: Array) -> Array:
        parameters = self.anchor.parameters(codes, arm)
        if not self.forests or not len(arm):
            return parameters
        design, moves = self.anchor.design, np.zeros((n_outputs(self.anchor), len(arm)))
        inputs = tree_inputs(self.encoding, codes, design.groups(arm))
        for output, booster in self._boosters:
            own = booster.predict(inputs, raw_score=True, num_threads=thread_count())
            own = own.reshape(len(arm), -1).T
            moves[output : output + len(own)] += own
        return shifted(parameters, moves, arm, design.n_wide)

    def refit(self, task: Task) -> "BoostedFit":
        assert self.growth is not None
        return grown(task, self.growth, None)

    finish = refit

    def retuned(self) -> "BoostedFit":
        return replace(self, anchor=self.anchor.retuned())

    def save(self) -> Saved:
        settings, arrays = self.anchor.save()
        for k, (_, text) in enumerate(self.forests):
            arrays[f"forest{k}"] = np.frombuffer(text.encode(), np.uint8)
        return {**settings, "outputs": [output for output, _ in self.forests]}, arrays

    @classmethod
    def load(cls, saved: Saved, encoding: Encoding, arms: Arms) -> "BoostedFit":
        settings, arrays = saved
        texts = [arrays[f"forest{k}"].tobytes().decode() for k in range(len(settings["outputs"]))]
        forests = list(zip(settings["outputs"], texts, strict=True))
        return cls(AdditiveFit.load(saved, encoding, arms), forests, encoding)
