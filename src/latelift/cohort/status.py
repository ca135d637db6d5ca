"""A column of status codes, as trials keep it: a response, a competing event, or censoring."""

from collections.abc import Container
from dataclasses import replace

import numpy as np
import pandas as pd

from latelift.cohort.arms import label_text
from latelift.cohort.roles import Roles
from latelift.errors import InputError, listing
from latelift.parallel.parts import Parts
from latelift.tables import values
from latelift.tables.faults import Inspection
from latelift.types import Array

MOST_CODES = 50
RECODE = (
    "If it holds status codes, name the response's as event_value, and those of events that rule "
    "a response out, such as death, as competing_value (--event-value, --competing-value)."
)


def settled(roles: Roles, frames: Parts[pd.DataFrame]) -> Roles:
    """The roles with every code of the column listed, as text.

    One code may go unnamed, and means censored. So does every positive whole number where 0 is the
    response, as in CDISC's CNSR.
    """
    if not (roles.event_value or roles.competing_value or roles.censored_value):
        return roles
    by_piece = frames.gather(lambda frame: _codes(frame[roles.event]))
    found = sorted(set().union(*by_piece))
    events = tuple(map(code_text, roles.event_value or (1,)))
    competing = tuple(map(code_text, roles.competing_value))
    censored = tuple(map(code_text, roles.censored_value))
    has = f"Column {roles.event!r} has the codes {listing(found, MOST_CODES)}."

    n_roles = {code: (code in events) + (code in competing) + (code in censored) for code in found}
    twice = [code for code in found if n_roles[code] > 1]
    if twice:
        raise InputError(f"{has} {listing(twice)} is given in two roles. Give each code one.")
    unnamed = [code for code in found if not n_roles[code]]
    like_cdisc = events == ("0",) and all(code.isdigit() for code in unnamed)
    if unnamed and (censored or (len(unnamed) > 1 and not like_cdisc)):
        raise InputError(
            f"{has} Say what {listing(unnamed, MOST_CODES)} mean: list each in event_value, "
            "competing_value or censored_value (--event-value, --competing-value, "
            "--censored-value)."
        )
    if unnamed and len(found) > 1 and not like_cdisc and events[0] not in found:
        absent = [code for code in (*events, *competing) if code not in found]
        raise InputError(f"{has} {listing(absent)} is not among them. Check event_value.")
    return replace(
        roles, event_value=events, competing_value=competing, censored_value=(*censored, *unnamed)
    )


def read(frame: pd.DataFrame, roles: Roles, check: Inspection) -> tuple[Array, Array]:
    """Which rows ended in a response, and which in a competing event."""
    column = frame[roles.event]
    problem = f"Column {roles.event!r} is empty"
    if roles.event_value:
        labels = values.labels(column)
        event = _among(labels, roles.event_value)
        left = _among(labels, roles.competing_value)
        check.flag(labels.isna().to_numpy(), problem, "Give each its status.")
    else:
        flags = values.flags(column, RECODE)
        event = flags == 1
        left = np.zeros(len(frame), bool)
        check.flag(np.isnan(flags), problem, "Write 0 where no response has come.")
    if roles.competing is not None:
        fix = "With an event column, competing is 0/1 too."
        left = (values.flags(frame[roles.competing], fix) == 1) & ~event
    return event, left


def _among(labels: pd.Series, codes: Container[object]) -> Array:
    """Whether each cell has one of the `codes`."""
    listed = [code_text(label) in codes for label in labels.cat.categories]
    lookup = np.array([*listed, False])  # pandas numbers an empty cell -1
    return lookup[labels.cat.codes.to_numpy()]


def _codes(column: pd.Series) -> list[str]:
    """The column's codes, up to one more than are ever listed."""
    labels = values.labels(column).cat.categories[: MOST_CODES + 1]
    return [code_text(label) for label in labels]


def code_text(code: object) -> str:
    """1, 1.0, "1.0" and True are one code."""
    text = label_text(code).removesuffix(".0")
    return {"true": "1", "false": "0"}.get(text, text)
