"""About how much longer a test must run to settle a candidate."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from latelift.cohort import Cohort
from latelift.cohort.roles import SECONDS
from latelift.decision.candidates import Candidate, Estimate

POWER = 0.8
HOPELESS = 25  # times the people so far
TIMES = np.geomspace(1.1, HOPELESS, 200)


@dataclass(frozen=True)
class Wait:
    """More `time`, in the cohort's unit, or more `rows`. Either is NaN where it cannot be told.

    Rows are infinite where no likely test would do.
    """

    time: float = np.nan
    rows: float = np.nan


def for_more_people(
    candidate: Candidate, minimum: float, cohort: Cohort, horizon: float | None
) -> Wait:
    """If the estimates are right, and people go on entering as they have."""
    times = max(_times_as_many(candidate, minimum), TIMES[0])
    if times > HOPELESS:
        return Wait(rows=np.inf)
    rows = rounded((times - 1) * len(cohort))
    if cohort.calendar is None:
        return Wait(rows=rows)
    first, cutoff = cohort.calendar
    elapsed = (cutoff - first).total_seconds() / SECONDS[cohort.unit]
    # The last to enter show only part of their window: about half of it, on average.
    telling = elapsed - min(horizon or 0.0, elapsed) / 2
    return Wait(rounded((times - 1) * telling), rows)


def rounded(size: float) -> float:
    """Upwards, to a whole number with two digits."""
    if not size > 0:
        return np.nan
    step = max(10 ** (np.floor(np.log10(size)) - 1), 1)
    return float(np.ceil(size / step) * step)


def _times_as_many(candidate: Candidate, minimum: float) -> float:
    """To ship it, all must be shown. To drop it, any one fault is enough."""
    gain = candidate.gain
    if not all(each.is_known for each in [gain, *(g.harm for g in candidate.guardrails.values())]):
        return 2.0
    to_ship = [_to_clear(gain, 0.0) if candidate.hoped >= minimum else np.inf]
    to_drop = [_to_clear(gain.times(-1), -minimum)]
    for guardrail in candidate.guardrails.values():
        to_ship.append(_to_clear(guardrail.harm.times(-1), -guardrail.margin))
        to_drop.append(_to_clear(guardrail.harm, guardrail.margin))
    return min(max(to_ship), *to_drop)


def _to_clear(found: Estimate, bar: float) -> float:
    """The multiple of today's people at which the lower limit would most likely pass the bar.

    Only those still to come add any chance (Lan and Wittes, 1988).
    """
    if found.lower > bar:
        return 1.0
    half_width = (found.estimate - found.lower) / np.sqrt(TIMES)
    chance = found.std_error * np.sqrt(TIMES - 1) / TIMES
    clears = found.estimate - half_width - ndtri(POWER) * chance > bar
    return float(TIMES[clears].min(initial=np.inf))
