"""Hazard ratios and log-rank tests of responses that are found at visits.

Rows are weighted as in `hazards`. Variances are the sandwich's.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from latelift.analysis.hazards import NO_TEST, Hazards, Sandwich, Terms
from latelift.inference.finkelstein import Finkelstein
from latelift.inference.followed import Followed, FollowedSource
from latelift.inference.intervals import Row
from latelift.inference.propensity import Weighting
from latelift.metrics.response.visited import VisitedSource
from latelift.response.brackets import ENDLESS, PLACE, Brackets, Grid
from latelift.types import Array


def hazards_of(source: FollowedSource, purpose: str) -> Hazards:
    if isinstance(source, VisitedSource):
        return VisitHazards(source, purpose)
    return Hazards(source, purpose)


class VisitHazards(Hazards):
    source: VisitedSource

    def __init__(self, source: VisitedSource, purpose: str) -> None:
        super().__init__(source, purpose)
        self.classical = False
        self._to_sizes = source.cohort.summary["weight"] / source.counts.groupby("arm").sum()

    def _ratios(self, arms: Sequence[int], level: float) -> dict[int, Row]:
        model = self._model(arms, n_free=len(arms))
        scores, information = model.profiled
        ratios = slice(len(arms) - 1)
        plain = np.linalg.pinv(information[ratios, ratios])
        influence = scores[:, ratios] @ plain
        drifts = scores[:, ratios.stop :] - influence @ information[ratios, ratios.stop :]
        sandwich = self._robust(model.lines, arms, np.hstack([influence, drifts]))
        variances, drift_variances = np.split(np.diag(sandwich.middle), 2)
        if not self.source.cohort.clustered:  # the sandwich fails where few rows overlap in time
            variances = np.maximum(variances, np.diag(plain))
        chi_squares = (model.lines.weight @ drifts) ** 2 / drift_variances.clip(1e-9)
        found = {}
        for place, arm in enumerate(arms[1:], 1):
            log_ratio = model.log_ratios[place]
            variance = variances[place - 1]
            if abs(log_ratio) < ENDLESS / 2 and 0 < variance < ENDLESS**2:
                dof = sandwich.dof(place)
                p_proportional = float(fdtrc(1, dof, chi_squares[place - 1]))
                found[arm] = self._ratio(log_ratio, variance, dof, p_proportional, level)
        return found

    def _log_rank(self, arms: Sequence[int]) -> Row:
        """The score test of no difference."""
        model = self._model(arms, n_free=1)
        scores = model.profiled[0][:, : len(arms) - 1]
        sandwich = self._robust(model.lines, arms, scores)
        dof = min(map(sandwich.dof, range(1, len(arms))))
        rank = np.linalg.matrix_rank(sandwich.middle, 1e-9)
        if not rank or dof < 1:
            return {"chi_square": np.nan, "dof": rank, "p_value": np.nan, "note": NO_TEST}
        excess = model.lines.weight @ scores
        statistic = float(excess @ np.linalg.pinv(sandwich.middle) @ excess)
        p_value = float(fdtrc(rank, dof, statistic / rank))
        return {"chi_square": statistic, "dof": rank, "p_value": p_value}

    def _model(self, arms: Sequence[int], n_free: int) -> Finkelstein:
        counts = self.source.counts.mul(self._to_sizes, level="arm")
        lines = Brackets.of(counts, list(arms), self.source.grid)
        return Finkelstein(lines, *lines.fitted(n_free))

    def _robust(self, lines: Brackets, arms: Sequence[int], scores: Array) -> Sandwich:
        """Of the weighted sum of some `scores`, which are by line."""
        places = pd.MultiIndex.from_arrays([np.take(arms, lines.arm), lines.low, lines.high])
        each = np.hstack([scores, np.eye(len(arms))[lines.arm]])
        each *= self._to_sizes.to_numpy()[np.take(arms, lines.arm), None]
        terms = partial(_terms, self.source.grid, self.source.weighting, places, each)
        return Sandwich.of(self.source, terms, len(arms))


def _terms(
    grid: Grid, weighting: Weighting, places: pd.MultiIndex, each: Array, chunk: Followed
) -> Terms:
    rows = chunk.rows
    line = places.get_indexer(pd.MultiIndex.from_frame(grid.places(rows)[PLACE]))
    weight = rows.weight * weighting.inverse(chunk)
    own = (line >= 0) & (weight > 0)
    return pd.DataFrame(weight[own, None] * each[line[own]], rows.cluster[own]), rows.count[own]
