"""Turnbull's (1976) estimate for one arm, and what it leaves open between visits."""

from dataclasses import dataclass

import numpy as np

from latelift.response.brackets import EXACT, Brackets, Grid
from latelift.response.follow_up import Unseen
from latelift.types import Array, Label

NO_MASS = 1e-9
LONG = 0.2  # of a responder's usual time between visits
MARGIN = 0.1  # of a long time without any: a stretch so near to it takes it in
SKEW = 0.5  # in log odds: how far a model's split of a stretch may be off


@dataclass(frozen=True, eq=False)
class Turnbull:
    """The stretches that hold any `mass`, between the edges numbered `opens` and `closes`. The
    edges are at the `times`, of which the last is infinite. A stretch's responses come between the
    times at which it `starts` and `ends`."""

    brackets: Brackets
    times: Array
    opens: Array
    closes: Array
    mass: Array
    starts: Array
    ends: Array

    @staticmethod
    def of(brackets: Brackets, grid: Grid) -> "Turnbull":
        opens, closes = brackets.stretches
        hazards, _ = brackets.fitted(1)
        silent = np.exp(-np.append(0.0, np.cumsum(hazards)))[: len(closes)]
        mass = -np.diff(silent, append=0.0)
        held = mass > NO_MASS
        times = np.append(grid.edges, np.inf)
        starts, ends = _widened(times[opens[held]], times[closes[held]], *_lulls(brackets, times))
        return Turnbull(brackets, times, opens[held], closes[held], mass[held], starts, ends)

    def unseen(self, label: Label, horizon: float) -> Unseen:
        """The room is never more than the share of responses that may lie on either side."""
        lines = self.brackets
        low = self.times[lines.low] * (1 + 2 * EXACT)
        high = self.times[lines.high] * (1 - 2 * EXACT)
        undecided = lines.weight @ (lines.event & (low < horizon) & (horizon < high))
        room = min(self._room(horizon), undecided / lines.weight.sum()) if undecided else 0.0
        note = f"Some of this lies between the visits of arm {label!r}, and leans on the model."
        return Unseen(room, room, note if room > NO_MASS else "")

    def _room(self, horizon: float) -> float:
        """Within a stretch, its split is in doubt. Where visits are scattered, the curve rises in
        steps with gaps between them, and may be off by half a step."""
        closed = np.isfinite(self.ends)
        opens = self.starts[closed]
        closes = self.ends[closed]
        mass = self.mass[closed]
        passed = ((horizon - opens) / (closes - opens)).clip(0, 1)
        within = SKEW * mass @ (passed * (1 - passed))

        gaps = np.concatenate([opens[:1], opens[1:] - closes[:-1], [0.0]]).clip(0)
        around = (gaps[:-1] + gaps[1:]) / 2
        half_steps = mass / 2 * around / (around + closes - opens)
        return float(np.hypot(within, np.interp(horizon, (opens + closes) / 2, half_steps)))


def _lulls(lines: Brackets, times: Array) -> tuple[Array, Array]:
    """The visits before and after each long time without any, as columns."""
    visits = times[np.union1d(lines.low, lines.high[lines.event])]
    weight = lines.weight[lines.event]
    lengths = times[lines.high[lines.event]] - times[lines.low[lines.event]]
    long = np.flatnonzero(np.diff(visits) * weight.sum() > LONG * (weight @ lengths))
    return visits[long, None], visits[long + 1, None]


def _widened(opens: Array, closes: Array, last: Array, next_one: Array) -> tuple[Array, Array]:
    """Between two rounds of visits, the likelihood puts all responses next to the last visit of one
    or the first of the other, by the chance of a row or two. They belong to the whole time between.
    """
    margin = MARGIN * (next_one - last)
    inexact = opens < closes * (1 - 2 * EXACT)
    near = inexact & (last - margin <= opens) & (closes <= next_one + margin)  # (n_gaps, n_held)
    starts = np.where(near, last, np.inf).min(axis=0, initial=np.inf)
    ends = np.where(near, next_one, 0.0).max(axis=0, initial=0.0)
    return np.minimum(starts, opens), np.maximum(ends, closes)
