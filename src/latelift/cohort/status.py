"""A column of status codes, as trials keep it: a response, a competing event, or censoring."""

import re
from collections import defaultdict
from collections.abc import Container, Hashable, Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches

import numpy as np
import pandas as pd

from latelift.cohort.arms import label_text
from latelift.cohort.roles import Roles
from latelift.errors import InputError, listing
from latelift.parallel.parts import Parts
from latelift.tables import values
from latelift.tables.faults import Inspection
from latelift.tables.spelling import PLACEHOLDERS, plain_spelling
from latelift.types import Array

MOST_CODES = 50
WHOLE_NUMBER = re.compile(r"0*(\d+)([.,]0*)?")
UNKNOWN = {*PLACEHOLDERS, "unknown"} - {"none"}  # a status of "none" says that nothing happened
RECODE = (
    "If it holds status codes, name the response's as event_value, and those of events that rule "
    "a response out, such as death, as competing_value (--event-value, --competing-value)."
)


def settled(roles: Roles, frames: Parts[pd.DataFrame]) -> Roles:
    """The roles with every code of the column listed, as text, in each of its spellings.

    One code may go unnamed, and means censored. So does every positive whole number where 0 is the
    response, as in CDISC's CNSR. A mark for "missing" that is not named stays unlisted.
    """
    if not (roles.event_value or roles.competing_value or roles.censored_value):
        return roles
    by_piece = frames.gather(lambda frame: _codes(frame[roles.event]))
    found = sorted(set().union(*by_piece))
    has = f"Column {roles.event!r} has the codes {listing(found, MOST_CODES)}."
    given = {
        "event_value": roles.event_value or (1,),
        "competing_value": roles.competing_value,
        "censored_value": roles.censored_value,
    }
    role_of = _roles_of_codes(given, found, has)
    by_spelling = {plain_spelling(code): role for code, role in role_of.items()}
    listed: dict[str | None, list[str]] = defaultdict(list)
    for code in found:
        listed[role_of.get(code) or by_spelling.get(plain_spelling(code))].append(code)

    unnamed = [code for code in listed[None] if code.lower() not in UNKNOWN]
    several = len(set(map(plain_spelling, unnamed))) > 1
    like_cdisc = listed["event_value"] == ["0"] and all(code.isdigit() for code in unnamed)
    if unnamed and (roles.censored_value or (several and not like_cdisc)):
        raise InputError(
            f"{has} Say what {listing(unnamed, MOST_CODES)} mean: list each in event_value, "
            "competing_value or censored_value (--event-value, --competing-value, "
            "--censored-value)."
        )
    return replace(
        roles,
        event_value=tuple(listed["event_value"]),
        competing_value=tuple(listed["competing_value"]),
        censored_value=(*listed["censored_value"], *unnamed),
    )


def _roles_of_codes(
    given: Mapping[str, Sequence[Hashable]], found: Sequence[str], has: str
) -> dict[str, str]:
    """The option that each code was given in. Each must stand in one, and in some row."""
    role_of: dict[str, str] = {}
    for role, codes in given.items():
        for code in map(_code, codes):
            if role_of.setdefault(code, role) != role:
                raise InputError(f"{has} {code!r} is given in two roles. Give each code one.")
    for code, role in role_of.items():
        if code in found:
            continue
        by_spelling = {plain_spelling(other): other for other in found}
        close = get_close_matches(plain_spelling(code), by_spelling, n=1)
        fix = f"Did you mean {by_spelling[close[0]]!r}?" if close else "Give only codes that occur."
        raise InputError(f"{has} No row has {code!r}, given as {role}. {fix}")
    return role_of


def read(frame: pd.DataFrame, roles: Roles, check: Inspection) -> tuple[Array, Array]:
    """Which rows ended in a response, and which in a competing event."""
    column = frame[roles.event]
    problem = f"Column {roles.event!r} is empty"
    if roles.event_value:
        labels = values.labels(column)
        event = _among(labels, roles.event_value)
        left = _among(labels, roles.competing_value)
        censored = _among(labels, roles.censored_value)
        fix = "Give each its status, or list a mark such as 'NA' in censored_value."
        check.flag(~(event | left | censored), problem, fix)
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
    listed = [_code(label) in codes for label in labels.cat.categories]
    lookup = np.array([*listed, False])  # pandas numbers an empty cell -1
    return lookup[labels.cat.codes.to_numpy()]


def _codes(column: pd.Series) -> list[str]:
    """The column's codes, up to one more than are ever listed."""
    labels = values.labels(column).cat.categories[: MOST_CODES + 1]
    return [_code(label) for label in labels]


def _code(label: object) -> str:
    """A whole number is one code however a spreadsheet or SAS saved it: 2, 02, 2.00 or 2,0."""
    text = code_text(label)
    whole = WHOLE_NUMBER.fullmatch(text)
    return whole[1] if whole else text


def code_text(code: object) -> str:
    """1, 1.0, "1.0" and True are one code."""
    text = label_text(code).removesuffix(".0")
    return {"true": "1", "false": "0"}.get(text, text)
