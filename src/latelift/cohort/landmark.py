"""A treatment that starts some time after the start (Anderson, Cain and Gelber, 1983).

People are compared by whether they had it by a landmark, among those who were still followed then
with no event. Their clock restarts there.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from latelift.cohort import ages
from latelift.cohort.first_response import ROUNDING
from latelift.cohort.outcome import Outcome
from latelift.cohort.records import Records
from latelift.cohort.roles import Restart, Roles
from latelift.errors import InputError
from latelift.parallel.parts import Parts
from latelift.tables.faults import Inspection

ARMS = ("untreated", "treated")
MANY_ZEROS = 0.1  # of the rows


def restarted(
    frames: Parts[pd.DataFrame], roles: Roles, kind: type[Outcome]
) -> tuple[Parts[pd.DataFrame], Roles]:
    """The rows that reach the landmark, and the roles that read their times from there."""
    assert roles.landmark is not None
    _refuse_filled_zeros(frames, roles)
    reaching = frames.map(partial(_reaching, roles, kind)).kept()
    n_reaching = reaching.sum(len)
    if not n_reaching:
        raise InputError(
            f"No row is still followed, with no event, after the landmark of {roles.landmark:g} "
            f"{roles.unit}. Give an earlier one."
        )
    restart = Restart(float(roles.landmark), left_out=frames.sum(len) - n_reaching)
    control = ARMS[0] if roles.control is None else roles.control
    return reaching, replace(roles, restart=restart, control=control)


def arms(frame: pd.DataFrame, roles: Roles, check: Inspection) -> pd.Series:
    """Someone who is treated after the landmark counts as untreated."""
    assert roles.landmark is not None
    wait = ages.read(frame, roles, roles.treated_at)
    problem = f"Column {roles.treated_at!r} is before the start"
    check.flag(wait < 0, problem, "Correct those times, and leave it empty for the untreated.")
    treated = wait <= roles.landmark + ROUNDING
    return pd.Series(pd.Categorical.from_codes(treated.astype(int), ARMS), frame.index)


def _refuse_filled_zeros(frames: Parts[pd.DataFrame], roles: Roles) -> None:
    """A 0 that stands for "never" would count as treated at once."""
    if roles.treated_at not in roles.spans:
        return
    n_rows, n_empty, n_zeros = frames.sum(partial(_empty_and_zero, roles))
    if not n_empty and n_zeros > MANY_ZEROS * n_rows:
        raise InputError(
            f"Column {roles.treated_at!r} is 0 in {n_zeros:,} rows and empty in none. Leave it "
            "empty for those who were never treated. If all were treated, give those who were at "
            "the very start a small time, such as 0.01."
        )


def _empty_and_zero(roles: Roles, frame: pd.DataFrame) -> tuple[int, int, int]:
    wait = ages.read(frame, roles, roles.treated_at)
    return len(wait), int(np.isnan(wait).sum()), int(np.sum(wait == 0))


def _reaching(roles: Roles, kind: type[Outcome], frame: pd.DataFrame) -> pd.DataFrame:
    """Impossible rows stay, to be refused or counted with all others. A log's events recur, so
    they keep no one out."""
    assert roles.landmark is not None
    check = Inspection(frame.index)
    arms(frame, roles, check)
    records = Records("", frame, roles, kind.read(frame, roles, check), check)
    outcomes = [records.window() if roles.log else records.own]
    for metric in roles.metrics.values():
        outcomes += map(records.dated_in, metric.date_columns())
    first_end = np.min([outcome.time for outcome in outcomes], axis=0)  # type: ignore[attr-defined]
    return frame[(first_end > roles.landmark + ROUNDING) | check.bad]
