"""The shape of the delay in finished studies. No analysis borrows their rates or effects."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from latelift.response.follow_up import Tail
from latelift.types import Array, Label

STATED_WEIGHT = 2.0  # in studies: how much the stated drift counts beside their own spread
AS_FINISHED = 1.25  # a study whose total may be this many times less sure is left out of a pool


@dataclass(frozen=True, eq=False)
class Shape:
    """The `share` of one arm's responses that came by each of the ascending `ends`, from 0 to 1.

    `variance` is the share's, summed over independent steps. `later` has the least, the expected
    and the most that came after the last end, in the same measure. `drift` is the scale of the log
    of how many times longer today's delays may be. `arm` is the past's label. Only a plan uses
    its `rate` by the last end, and the `step` in which it was recorded.
    """

    ends: Array
    share: Array
    variance: Array
    later: Array
    drift: float
    arm: Label
    rate: float
    step: float = 0.0
    studies: int = 1

    @staticmethod
    def of(
        ends: Array, responded: Array, counts: Array, tail: Tail, drift: float, arm: Label
    ) -> "Shape":
        """From a cumulative incidence, and the responses behind it up to each end."""
        share = responded / responded[-1]
        step_counts = np.diff(counts, prepend=0.0).clip(1e-9)
        step_variance = np.diff(share, prepend=0.0) ** 2 / step_counts
        least = tail.low / tail.seen if tail.verdict == "mature" else 0.0
        most = tail.with_waves.high / tail.seen
        expected = least + min((most - least) / 3, 0.1)
        return Shape(
            ends=ends,
            share=share,
            variance=np.cumsum(step_variance),
            later=np.array([least, expected, most]),
            drift=drift,
            arm=arm,
            rate=float(responded[-1]),
        )

    def seen(self, instants: Array) -> Array:
        return np.interp(instants, self.ends, self.share)

    def unseen(self, instants: Array) -> Array:
        """How much of `later` has come. Nothing shows that, so it falls off as a square."""
        return 1 - (self.ends[-1] / np.maximum(instants, self.ends[-1])) ** 2

    def at(self, instants: Array) -> Array:
        return self.seen(instants) + self.later[1] * self.unseen(instants)

    def variance_at(self, instants: Array) -> Array:
        return np.interp(instants, self.ends, self.variance)

    def widened(self, drift: float) -> "Shape":
        return replace(self, drift=float(np.hypot(self.drift, drift)))


def pooled(shapes: Sequence[Shape]) -> Shape:
    """The average of several studies' shapes, with a drift that their own spread has updated."""
    surest = min(1 + shape.later[2] for shape in shapes)
    shapes = [shape for shape in shapes if 1 + shape.later[2] <= AS_FINISHED * surest]
    if len(shapes) == 1:
        return shapes[0]

    # Rescale each study so that it reaches 1 at the last end of any.
    ends = np.unique(np.concatenate([shape.ends for shape in shapes]))
    totals = np.array([shape.at(ends[-1:]) for shape in shapes])  # (n_studies, 1)
    curves = np.array([shape.at(ends) for shape in shapes]) / totals
    variances = np.array([shape.variance_at(ends) for shape in shapes]) / totals**2
    later = (1 + np.array([shape.later for shape in shapes])) / totals - 1
    rates = np.array([shape.rate for shape in shapes]) * totals[:, 0]
    return Shape(
        ends=ends,
        share=curves.mean(axis=0),
        variance=variances.mean(axis=0) / len(shapes),
        later=later.mean(axis=0).clip(0),
        drift=_pooled_drift(shapes, ends, curves),
        arm=shapes[0].arm,
        rate=float(rates.mean()),
        step=shapes[0].step,
        studies=len(shapes),
    )


def _pooled_drift(shapes: Sequence[Shape], ends: Array, curves: Array) -> float:
    """The stated drift, updated by the spread of the studies' paces: their mean log quantiles."""
    paces = [np.log(np.interp([0.3, 0.5, 0.7, 0.9], curve, ends)).mean() for curve in curves]
    stated = STATED_WEIGHT * np.mean([shape.drift**2 for shape in shapes])
    spread = np.var(paces) * (len(shapes) + 1)  # about a new study, from the mean of the old
    return float(np.sqrt((stated + spread) / (STATED_WEIGHT + len(shapes) - 1)))
