"""How much a response counts, by the time at which it comes."""

from dataclasses import dataclass

import numpy as np

from latelift.types import Array

N_CELLS = 32


@dataclass(frozen=True, eq=False)
class Schedule:
    """A response in the cell of time that ends at `ends[k]` counts `counts[arm, k]` times."""

    ends: Array
    counts: Array

    @staticmethod
    def discounted(discount: float, n_arms: int, end: float, scale: float) -> "Schedule":
        """Up to the instant `end`, where a typical delay is `scale`."""
        if not discount:
            return Schedule(np.array([end]), np.ones((n_arms, 1)))
        # Cells in which the discount falls by equal amounts, so that none errs by much.
        falls = np.linspace(0, -np.expm1(-discount * end), N_CELLS + 1)[1:-1]
        early = np.minimum(scale * np.geomspace(0.05, 20, N_CELLS // 2), end)
        ends = np.unique([*(-np.log1p(-falls) / discount), *early, end])
        value = np.exp(-discount * np.append(0.0, ends))
        return Schedule(ends, np.tile((value[1:] + value[:-1]) / 2, (n_arms, 1)))
