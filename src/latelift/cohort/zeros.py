"""Silent rows with no time followed: a sign that empty durations were filled with 0.

Such rows count as lost at once, so the responders stand for them and rates come out near 100%.
"""

import numpy as np

from latelift.cohort.clock import Clock
from latelift.cohort.roles import Roles
from latelift.cohort.rows import Rows
from latelift.errors import Doubt

FILLED = "zeros"  # the check that finds most of an arm's silent rows so
MANY = 0.1  # of an arm's rows: trials lose a few percent on their first day
NEWCOMERS = 3  # how many times the silent rows of the next step a young test may have in step 0


def doubts(sample: Rows, roles: Roles, n_arms: int) -> list[Doubt]:
    """Only a table that states each row's time can have it filled in."""
    if roles.event is None or not np.any(sample.event & (sample.time > 0)):
        return []
    step = _step(sample, roles)
    silent = ~sample.event & ~sample.left
    at_zero = silent & (sample.time == 0)
    in_next_step = silent & ~at_zero & (sample.time < 1.5 * step)
    arm = sample.arm % n_arms
    weight, silents, zeros, nexts = (
        np.bincount(arm, sample.weight * chosen, n_arms)
        for chosen in (True, silent, at_zero, in_next_step)
    )

    if roles.last_negative is not None:  # only those who were silent at a visit can be lost next
        still_silent = np.bincount(arm, sample.weight * (sample.outcome.known_silent > 0), n_arms)
        nexts = nexts * weight / np.maximum(still_silent, 1e-300)

    excess = (zeros - NEWCOMERS * nexts) / np.maximum(weight, 1e-300)
    error = np.sqrt(MANY * (1 - MANY) / np.bincount(arm, minlength=n_arms).clip(1))
    many = excess > MANY + 2 * error
    if not many.any():
        return []
    column = f"0 in {roles.duration!r}" if roles.duration else f"{roles.end!r} at their start"
    message = (
        f"{zeros.sum() / silents.sum():.0%} of the rows without a response have {column}, so they "
        "count as never followed. If those zeros stand for empty cells, every rate is too high."
    )
    remedy = (
        "Give each such row the time for which it has been followed, or give start, response and "
        "cutoff. Leave out only rows that truly were never followed."
    )
    most = many & (zeros > silents / 2)
    return [Doubt(FILLED if most.any() else "coding", message, remedy)]


def _step(sample: Rows, roles: Roles) -> float:
    """In which time is recorded. With visits, it is a long wait for the next one."""
    if roles.last_negative is not None:
        waits = sample.outcome.found - sample.outcome.known_silent
        return float(np.quantile(waits[sample.event], 0.9))
    return Clock.read(sample.time.clip(0), sample.event, roles.unit, roles.resolution).resolution
