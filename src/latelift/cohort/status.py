"""A column of status codes, as trials keep it: a response, a competing event, or censoring."""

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
    found = sorted(set().union(*frames.gather(lambda frame: _codes(frame[roles.event]))))
    given = (roles.event_value or (1,), roles.competing_value, roles.censored_value)
    events, competing, censored = (tuple(map(code_text, codes)) for codes in given)
    has = f"Column {roles.event!r} has the codes {listing(found, MOST_CODES)}."
    if twice := [c for c in found if (c in events) + (c in competing) + (c in censored) > 1]:
        raise InputError(f"{has} {listing(twice)} is given in two roles. Give each code one.")
    rest = [code for code in found if code not in (*events, *competing, *censored)]
    adam = events == ("0",) and all(code.isdigit() for code in rest)
    if rest and (censored or (len(rest) > 1 and not adam)):
        raise InputError(
            f"{has} Say what {listing(rest, MOST_CODES)} mean: list each in event_value, "
            "competing_value or censored_value (--event-value, --competing-value, "
            "--censored-value)."
        )
    absent = [code for code in (*events, *competing) if code not in found]
    if rest and absent and len(found) > 1 and not adam and events[0] in absent:
        raise InputError(f"{has} {listing(absent)} is not among them. Check event_value.")
    return replace(
        roles, event_value=events, competing_value=competing, censored_value=(*censored, *rest)
    )


def read(frame: pd.DataFrame, roles: Roles, check: Inspection) -> tuple[Array, Array]:
    """Which rows ended in a response, and which in a competing event."""
    column, left = frame[roles.event], np.zeros(len(frame), bool)
    if roles.event_value:
        labels = values.labels(column).cat
        texts = [*map(code_text, labels.categories), None]
        event, left = (
            np.array([text in codes for text in texts])[labels.codes.to_numpy()]
            for codes in (roles.event_value, roles.competing_value)
        )
        empty = labels.codes.to_numpy() < 0
    else:
        flags = values.flags(column, RECODE)
        event, empty = flags == 1, np.isnan(flags)
    fix = "Give each its status." if roles.event_value else "Write 0 where no response has come."
    check.flag(empty, f"Column {roles.event!r} is empty", fix)
    if roles.competing is not None:
        fix = "With an event column, competing is 0/1 too."
        left = (values.flags(frame[roles.competing], fix) == 1) & ~event
    return event, left


def _codes(column: pd.Series) -> list[str]:
    return list(map(code_text, values.labels(column).cat.categories[: MOST_CODES + 1]))


def code_text(code: object) -> str:
    """1, 1.0, "1.0" and True are one code."""
    text = label_text(code).removesuffix(".0")
    return {"true": "1", "false": "0"}.get(text, text)
