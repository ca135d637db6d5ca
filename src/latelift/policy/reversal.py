"""Whether a later supported horizon overturns a rule that was learned for an earlier one."""

from collections.abc import Callable, Collection

import numpy as np
import pandas as pd

from latelift.errors import Doubt
from latelift.inference.source import ScoreSource

LATER = (0.6, 1.0)  # of the way from the rule's horizon to the supported one
LEAST_GAP = 1.25  # times the rule's horizon


def reversals(
    source: ScoreSource,
    values: pd.DataFrame,
    valued: Callable[[float], tuple[pd.DataFrame, pd.DataFrame]],
    barred: Collection[str] = (),
) -> list[Doubt]:
    """A clear gain that has become a loss, or a simple policy that has clearly overtaken the rule.

    `valued` gives the tables of `Policy` for the same rule at another horizon. The `barred`
    policies are no rivals.
    """
    if source.reach is None:
        return []
    now = values.iloc[0]
    end = source.reach.supported
    if not LEAST_GAP * now["horizon"] < end:
        return []
    shares = (now["horizon"] + np.array(LATER) * (end - now["horizon"])) / end
    for horizon in source.reach.at(shares)[::-1]:
        later, leads = valued(horizon)
        allowed = leads[later["within_limit"].to_numpy()[1:]]
        allowed = allowed[~allowed["against"].isin(barred)]
        gain = later["gain"][0]
        ahead = allowed[allowed["upper"] < 0]
        if now["gain_lower"] > 0 > gain:
            found = f"its gain of {now['gain']:+.3g} a person has become {gain:+.3g}"
        elif len(ahead):
            best = ahead.loc[ahead["estimate"].idxmin()]
            found = f"{best['against']!r} beats it by {-best['estimate']:.3g} a person"
        else:
            continue
        unit = source.cohort.unit
        message = (
            f"A later horizon reverses the rule for {now['horizon']:g} {unit}: by {horizon:g} "
            f"{unit}, {found}."
        )
        return [Doubt("reversal", message, f"Learn the rule for horizon {horizon:g}.")]
    return []
