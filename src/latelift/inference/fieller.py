"""The effect on compliers: that of assignment on the outcome, over that on taking the treatment.

See Angrist, Imbens and Rubin (1996). The interval is Fieller's (1954): every ratio r for which the
estimator cannot tell the first effect from r times the second. So it keeps all of the estimator's
guards, and stays honest when few comply.
"""

from collections.abc import Callable

import numpy as np
from scipy.optimize import brentq

from latelift.inference.intervals import COLUMNS, Means, Row

WEAK = "Too few take the treatment because of their arm to show what it does for them."


def among_compliers(means: Means, arm: int, reference: int, level: float) -> Row:
    """`means` has each arm's outcome, and then each arm's share that took the treatment."""
    n_arms = len(means.value) // 2
    unit = np.eye(len(means.value))
    outcome = unit[arm] - unit[reference]
    uptake = unit[n_arms + arm] - unit[n_arms + reference]
    on_outcome = means.combination(outcome, level)
    on_uptake = means.combination(uptake, level)
    compliers = on_uptake["estimate"]
    row = on_outcome | {"compliers": compliers}
    if np.isnan(on_outcome["lower"] + on_uptake["lower"]):
        note = row.get("note") or on_uptake["note"]
        return row | dict.fromkeys(COLUMNS, np.nan) | {"note": note}

    def unexplained(ratio: float) -> Row:
        """The effect on the outcome, less `ratio` times that on uptake."""
        return means.combination(outcome - ratio * uptake, level)

    ratio = on_outcome["estimate"] / compliers if compliers else np.nan
    if on_uptake["lower"] <= 0 <= on_uptake["upper"]:
        row["note"] = WEAK
        error = np.nan
        limits = [-np.inf, np.inf]
    else:
        error = unexplained(ratio)["std_error"] / abs(compliers)
        limits = [_limit(unexplained, ratio, error, side) for side in (-1, 1)]
    largest = (means.high[arm] - means.low[arm]) / means.size[arm]
    estimate, lower, upper = np.clip([ratio, *limits], -largest, largest).tolist()
    return row | {"estimate": estimate, "std_error": error, "lower": lower, "upper": upper}


def _limit(unexplained: Callable[[float], Row], ratio: float, error: float, side: int) -> float:
    """The ratio below (`side` -1) or above (+1) at which the unexplained effect leaves out zero."""

    def gap_to_zero(distance: float) -> float:
        interval = unexplained(ratio + side * distance)
        return max(interval["lower"], -interval["upper"])

    reach = error + 1e-12
    farthest = 1e12 * reach
    while gap_to_zero(reach) < 0 and reach < farthest:
        reach *= 4
    distance = brentq(gap_to_zero, 0, reach, rtol=1e-9) if gap_to_zero(reach) >= 0 else np.inf
    return ratio + side * distance
