"""The effect on compliers: that of assignment on the outcome, over that on taking the treatment.

See Angrist, Imbens and Rubin (1996). The interval is Fieller's (1954): every ratio r for which the
estimator cannot tell the first effect from r times the second. So it keeps all of the estimator's
guards, and stays honest when few comply.
"""

import numpy as np
from scipy.optimize import brentq

from latelift.inference.intervals import COLUMNS, Means, Row

WEAK = "Too few take the treatment because of their arm to show what it does for them."


def among_compliers(means: Means, arm: int, reference: int, level: float) -> Row:
    """`means` has each arm's outcome, and then each arm's share that took the treatment."""
    n_arms, unit = len(means.value) // 2, np.eye(len(means.value))
    outcome, uptake = (unit[k + arm] - unit[k + reference] for k in (0, n_arms))
    assigned, took = (means.combination(weights, level) for weights in (outcome, uptake))
    share, most = took["estimate"], (means.high[arm] - means.low[arm]) / means.size[arm]
    row = assigned | {"compliers": share}
    if np.isnan(assigned["lower"] + took["lower"]):
        return row | dict.fromkeys(COLUMNS, np.nan) | {"note": row.get("note") or took["note"]}
    ratio = assigned["estimate"] / share if share else np.nan

    def at(value: float) -> Row:
        return means.combination(outcome - value * uptake, level)

    def limit(side: int) -> float:
        def gap(distance: float) -> float:
            found = at(ratio + side * distance)
            return max(found["lower"], -found["upper"])

        reach = error + 1e-12
        while gap(reach) < 0 and reach < 1e12 * (error + 1e-12):
            reach *= 4
        return ratio + side * (brentq(gap, 0, reach, rtol=1e-9) if gap(reach) >= 0 else np.inf)

    if took["lower"] <= 0 <= took["upper"]:
        error, limits, row["note"] = np.nan, [-np.inf, np.inf], WEAK
    else:
        error = at(ratio)["std_error"] / abs(share)
        limits = [limit(-1), limit(1)]
    estimate, lower, upper = np.clip([ratio, *limits], -most, most).tolist()
    return row | {"estimate": estimate, "std_error": error, "lower": lower, "upper": upper}
