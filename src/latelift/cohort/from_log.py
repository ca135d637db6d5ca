"""The two ways in for a log of events: a cohort's table, and the past of people yet to start."""

from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import Any

import pandas as pd

from latelift.cohort.first_response import moment, moments
from latelift.cohort.joining import Joined, join
from latelift.cohort.roles import FIRST, PACKED, PAST, SECONDS, Log, Roles
from latelift.errors import Doubt, InputError, listing
from latelift.tables.formats import Formats
from latelift.tables.frames import as_pandas, is_dask, pieces
from latelift.tables.reading import read_table


def table_of(given: Any, wanted: list[Any], **reading: Any) -> Any:
    """A path or a frame of any kind, as pandas or Dask."""
    if isinstance(given, str | PathLike):
        return read_table(given, wanted=[str(name) for name in wanted], **reading)
    return given if is_dask(given) else as_pandas(given)


def joined(people: Any, events: Any, roles: Roles) -> tuple[Joined, Roles, list[Doubt]]:
    """The join, and the roles with its features among them."""
    if roles.id is None or roles.reported is not None:
        raise InputError(
            "A log of events needs id, a column of both tables, and takes no reported."
        )
    header = list(people.columns)
    roles, doubts = roles.resolved([*header, FIRST, *(n for n in PAST if n not in header)])
    people = people[[name for name in roles.used(header) if name in header]]
    if roles.log.past != 0 and (taken := [name for name in PAST if name in people.columns]):
        raise InputError(
            f"The log gives the features {listing(taken)}, and the people have columns of those "
            "names. Rename them, or give past=0 (--past 0) to do without the log's."
        )
    own = pieces(people, list(people.columns))
    roles = replace(roles, formats=Formats.of(own, (roles.start, roles.cutoff), roles.dayfirst))
    reading = {"unit": roles.unit, "dayfirst": roles.dayfirst}
    found = join(people, events, roles.id, roles.log, partial(_span, roles), **reading)
    features = {name for name in roles.features if name in header} | set(found.features)
    log = replace(roles.log, past=found.past if found.features else 0.0)
    return found, replace(roles, features=sorted(features, key=str), log=log), doubts + found.doubts


def with_past(
    people: Any,
    events: Any,
    *,
    id: Hashable,
    time: Hashable,
    start: Any,
    past: float,
    amount: Hashable = None,
    cap: float | None = None,
    unit: str = "days",
    dayfirst: bool | None = None,
) -> Any:
    """New people with the features that `Cohort.from_events` makes, ready to predict for.

    Args:
        people, events: Frames or paths, with the columns `id`, `time` and `amount` as there.
        start: When they are to be treated: a time, or a column of times.
        past: The window's length in `unit`. A model has its own as `past_`, and a policy as
            `about["past"]`.

    Returns:
        The people, with `past_count`, `past_amount` and `past_recency`.
    """
    log = Log(time, amount, past, cap)
    if unit not in SECONDS or start is None or not past:
        raise InputError(f"Give start, a past above 0, and a unit among {listing(SECONDS)}.")
    people, events = table_of(people, [id]), table_of(events, log.columns(id))
    if id not in people.columns:
        raise InputError(f"The people have no column {id!r}, given as id.")
    dated = [start] if isinstance(start, str) and start in people.columns else []
    formats = Formats.of(pieces(people, dated), dated, dayfirst)

    def span(frame: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
        times = frame[start] if dated else pd.Series(_moment(start, dayfirst), frame.index)
        return (times := formats.timestamps(times)), times

    found = join(people, events, id, log, span, unit=unit, dayfirst=dayfirst)
    for doubt in found.doubts:
        doubt.warn()
    return found.people.frame(lambda frame: frame.drop(columns=[FIRST, PACKED]))


def _moment(start: Any, dayfirst: bool | None) -> pd.Timestamp:
    return start if isinstance(start, pd.Timestamp) else moment(start, None, dayfirst)


def _span(roles: Roles, frame: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    start, _, cutoff = moments(frame, replace(roles, response=roles.start))
    return start, cutoff
