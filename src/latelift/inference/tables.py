"""Estimates laid out as tidy tables, a row per arm, horizon and group."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from latelift.arrays import Array
from latelift.inference.estimates import COLUMNS, Levels, band_multiplier
from latelift.inference.summaries import Group
from latelift.response.follow_up import Tail, worst

TAKEN = ("arm", "horizon", "verdict", "rows", *COLUMNS)


@dataclass(frozen=True, eq=False)
class Tables:
    labels: Sequence[Any]
    tails: Sequence[Tail]

    def estimates(
        self,
        found: Iterable[tuple[float, Group, Any]],
        by: Hashable,
        reference: int | None,
        contrast: Callable[[Any, int], dict[str, Any]],
        always_judged: bool = False,
    ) -> pd.DataFrame:
        """`contrast` of each arm but the reference. Eventual rows carry the verdict."""
        cells, rows = list(found), []
        for arm in self._others(reference):
            verdict = worst(self.tails[a] for a in (arm, reference) if a is not None)
            for horizon, group, levels in cells:
                row = {"arm": self.labels[arm], "horizon": horizon, **contrast(levels, arm)}
                judged = {"verdict": verdict} if always_judged or np.isinf(horizon) else {}
                rows.append(row | judged | group)
        table = pd.DataFrame(rows)
        if by is not None:
            table.insert(1, "group" if by in TAKEN else by, table.pop("group"))
        return table

    def curve(
        self, times: Array, each: Sequence[Levels], joint: Array, reference: int, level: float
    ) -> pd.DataFrame:
        """Differences over time, with a band. `joint` is the covariance of all the levels."""
        rows, unit = [], np.eye(len(self.labels))
        for arm in self._others(reference):
            slopes = np.kron(np.eye(len(times)), unit[arm] - unit[reference])
            wider = band_multiplier(slopes @ joint @ slopes.T, level)
            for time, levels in zip(times, each, strict=True):
                row = levels.difference(arm, reference, level)
                middle, reach = row["estimate"], wider * (row["upper"] - row["estimate"])
                band = {"band_lower": middle - reach, "band_upper": middle + reach}
                rows.append({"arm": self.labels[arm], "horizon": time, **row, **band})
        return pd.DataFrame(rows)

    def _others(self, reference: int | None) -> list[int]:
        return [arm for arm in range(len(self.labels)) if arm != reference]
