"""Intervals that hold however often one looks: the normal-mixture confidence sequence.

See Waudby-Smith et al. (2024). It applies because augmented estimators of lagged outcomes have
independent increments (Tsiatis and Davidian, 2022). Information is counted in rows, so that its
scale is fixed before any outcome is seen.
"""

from numbers import Real

import numpy as np
from scipy.special import ndtr, ndtri

from latelift.errors import InputError

PLANNED_ROWS = 20_000  # by default; ten times more or fewer widen an interval by under a fifth
AT_PLAN = 8.2  # the scaled information at which a 95% interval is narrowest
FEWEST_RESPONSES = 10  # to be expected of each arm, before the normal approximation is trusted


def planned_rows(sequential: object, option: str = "sequential") -> float | None:
    """None where intervals are fixed."""
    if sequential is None or isinstance(sequential, bool | np.bool_):
        return PLANNED_ROWS if sequential else None
    if isinstance(sequential, Real) and 2 <= float(sequential) < np.inf:
        return float(sequential)
    raise InputError(
        f"{option} must be the number of rows planned in all, or True, not {sequential!r}."
    )


def information(rows: float, planned: float | None) -> float:
    """Scaled information, which is 0 for fixed intervals."""
    return AT_PLAN * rows / planned if planned else 0.0


def multiplier(level: float, v: float) -> float:
    """The half-width in standard errors, at the scaled information `v`."""
    if not v:
        return float(ndtri(0.5 + level / 2))
    return float(np.sqrt((1 + 1 / v) * np.log((1 + v) / (1 - level) ** 2)))


def tail_area(level: float, v: float) -> float:
    """What a fixed interval of that width leaves out on each side."""
    return float(ndtr(-multiplier(level, v))) if v else (1 - level) / 2


def always_valid(p_value: float, v: float) -> float:
    """The least level of error at which the sequence leaves out zero, from a fixed p-value."""
    if not v:
        return p_value
    z = ndtri(p_value / 2)
    inverse_likelihood_ratio = np.sqrt(1 + v) * np.exp(-0.5 * z**2 * v / (1 + v))
    return float(min(inverse_likelihood_ratio, 1.0))
