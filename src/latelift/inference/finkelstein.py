"""Finkelstein's (1986) proportional hazards for responses between visits, with the arm as its term.

An arm's log hazard in a stretch is the baseline's, plus its log ratio, plus its drift times the
share who have responded by then. Drifts are only tested, so they stay at 0. The baseline is
profiled out of the scores and of their information.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from latelift.response.brackets import Brackets
from latelift.types import Array

NO_HAZARD = 1e-9


@dataclass(frozen=True, eq=False)
class Finkelstein:
    """Its terms are the `log_ratios` of all arms but the first, and then their drifts."""

    lines: Brackets
    hazards: Array
    log_ratios: Array

    @cached_property
    def _held(self) -> Array:
        return np.flatnonzero(self.hazards > NO_HAZARD)

    def _design(self, arm: int) -> Array:
        """(n_held, n_held + n_terms): what moves one arm's log hazards."""
        hazards = self.hazards[self._held]
        responded = -np.expm1(hazards / 2 - np.cumsum(hazards))
        own = np.eye(len(self.log_ratios))[arm, 1:]
        return np.hstack(
            [np.eye(len(hazards)), own + 0 * responded[:, None], own * responded[:, None]]
        )

    def _of_arm(self, arm: int) -> tuple[Array, Array]:
        """The slopes of one arm's lines by its log hazards, and its information on those."""
        at = self.lines.arm == arm
        outlasted, reached = (each[at, None] for each in self.lines.spans)
        hazards = self.hazards[self._held] * np.exp(self.log_ratios[arm])
        before = (self._held < outlasted) * hazards
        within = ((outlasted <= self._held) & (self._held < reached)) * hazards
        odds = self.lines.event[at] / np.expm1(within.sum(axis=1).clip(1e-10, 300))
        slopes = odds[:, None] * within - before
        weight = self.lines.weight[at]
        curvature = (within.T * weight * odds * (1 + odds)) @ within
        return slopes, curvature - np.diag(weight @ slopes)

    @cached_property
    def profiled(self) -> tuple[Array, Array]:
        """Each line's score for the terms, (n_lines, n_terms), and the information on them."""
        n_held = len(self._held)
        size = n_held + 2 * (len(self.log_ratios) - 1)
        scores = np.zeros((len(self.lines.arm), size))
        information = np.zeros((size, size))
        for arm in range(len(self.log_ratios)):
            slopes, own = self._of_arm(arm)
            design = self._design(arm)
            scores[self.lines.arm == arm] = slopes @ design
            information += design.T @ own @ design
        baseline, crossed = np.hsplit(information[:n_held], [n_held])
        shift = np.linalg.pinv(baseline, 1e-10, hermitian=True) @ crossed
        efficient = scores[:, n_held:] - scores[:, :n_held] @ shift
        return efficient, information[n_held:, n_held:] - crossed.T @ shift
