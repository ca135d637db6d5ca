"""Columns that place a moment in a row's follow-up, each as a date or as a time since the start."""

from collections.abc import Hashable
from dataclasses import replace
from functools import partial

import pandas as pd

from latelift.cohort.first_response import in_unit
from latelift.cohort.roles import Roles
from latelift.cohort.timestamps import elapsed, instants
from latelift.errors import InputError
from latelift.parallel.parts import Parts
from latelift.tables.cells import distinct_text
from latelift.tables.date_spelling import holds_dates
from latelift.types import Array


def settled(roles: Roles, frames: Parts[pd.DataFrame]) -> Roles:
    """The roles with their `spans`. Where starts are written as numbers, numbers are dates."""
    spans = []
    for role, column in roles.aged.items():
        is_dated = any(frames.gather(partial(_is_dated, column)))
        if is_dated and roles.start is None:
            raise InputError(
                f"Column {column!r}, given as {role}, holds dates, and there is no start to count "
                f"them from. Give it in {roles.unit} since the start, as the duration is."
            )
        if roles.start is None or (
            not is_dated and any(frames.gather(partial(_is_dated, roles.start)))
        ):
            spans.append(column)
    return replace(roles, spans=tuple(spans))


def _is_dated(name: Hashable, frame: pd.DataFrame) -> bool:
    column = frame[name]
    if column.dtype.kind in "OU":
        return holds_dates(distinct_text(column)[1])
    return column.dtype.kind == "M"


def read(frame: pd.DataFrame, roles: Roles, column: Hashable) -> Array:
    """The time since each row's start, in the cohort's unit; NaN where a cell is empty."""
    if column in roles.spans:
        return roles.formats.numbers(in_unit(frame[column], roles.unit))
    named = Roles(
        treatment=roles.arm_column, start=roles.start, response=column, cutoff=roles.start
    )
    times = instants(frame, replace(named, formats=roles.formats))
    return elapsed(times.start, times.response, roles.unit)
