"""Which of a log's events a metric counts: by their columns, their keys and their age."""

from collections.abc import Hashable, Iterable, Mapping, Sized
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from latelift.cohort.definition import Columns
from latelift.cohort.first_response import ROUNDING
from latelift.cohort.hashes import hash_labels
from latelift.cohort.matching import as_floats, rounded_ids
from latelift.cohort.records import Events, Records
from latelift.cohort.status import code_text
from latelift.errors import Doubt, InputError, listing
from latelift.metrics.protocol import FittedMetric, is_between
from latelift.parallel.parts import Parts
from latelift.tables.spelling import plain_spelling
from latelift.types import Array

Where = Mapping[Hashable, object]
"""For each of some columns of the log, the value or values that an event must have."""

EMPTY = ""  # the text that an empty cell is matched by
MOST_LISTED = 1_000  # of a column's values in one piece of the log


@dataclass(frozen=True, kw_only=True)
class OfEvents(FittedMetric):
    """A metric of some of a log's events.

    Args:
        where: {column: a value or a list of values}. Only events that match in every column
            count. Case and spacing do not matter, and None matches an empty cell.
        after: Only events at this time since the start, or later, count.
    """

    where: Where | None = None
    after: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.where is not None and not isinstance(self.where, Mapping):
            raise InputError(
                "where must map columns of the log to their values, as in "
                f"{{'status': ['paid', 'shipped']}}, not {self.where!r}."
            )
        for column, wanted in (self.where or {}).items():
            if isinstance(wanted, Mapping) or (isinstance(wanted, Sized) and not _texts(wanted)):
                raise InputError(
                    f"where must give {column!r} a value or a list of values, not {wanted!r}."
                )
        if self.after != 0 and not is_between(self.after, 0, np.inf):
            raise InputError(f"after must be a time of 0 or more, not {self.after!r}.")

    def needs_log(self) -> bool:
        return True

    def event_columns(self) -> list[Hashable]:
        return list(self.where or ())

    def matching(self, events: Columns) -> Array:
        """A flag for each row of the log that `where` lets through."""
        chosen = np.ones(len(events), bool)
        for column, wanted in (self.where or {}).items():
            labels = events.labels(column).cat
            texts = [*map(_text, labels.categories), EMPTY]
            chosen &= np.isin(texts, _texts(wanted))[labels.codes.to_numpy()]
        return chosen

    def marks(self, events: Columns) -> dict[str, Array]:
        """The mark "value" is NaN for an event that does not count."""
        return {"value": np.where(self.matching(events), 1.0, np.nan)} if self.where else {}

    def chosen(self, events: Events, marks: Mapping[str, Array]) -> Array:
        late_enough = events.age >= self.after - ROUNDING
        return late_enough & ~np.isnan(marks.get("value", 0.0))

    def real_events(self, records: Records) -> tuple[Events, Array]:
        """Every event, and a flag for the `chosen` that are no refunds."""
        events = records.events()
        return events, self.chosen(events, records.marks()) & (events.value >= 0)

    def log_doubts(self, name: str, events: Parts[Columns]) -> list[Doubt]:
        doubts = []
        for column, wanted in (self.where or {}).items():
            found = set().union(*events.gather(partial(_some_texts, column, _texts(wanted))))
            absent = [text for text in _texts(wanted) if text not in found]
            if absent:
                message = (
                    f"Metric {name!r} looks for {listing(absent)} in column {column!r}, and no "
                    f"event has that. The column has {listing(sorted(found), 12)}."
                )
                doubts.append(Doubt("metrics", message, "Check the spelling in where."))
        return doubts

    def remark(self, horizon: float) -> str:
        if horizon < self.after:
            return f"It counts nothing before {self.after:g}."
        return super().remark(horizon)


def keys_of(events: Columns, column: Hashable) -> Array:
    """A number for each event's key, and NaN where it has none."""
    cells = events.frame[column]
    rounded = rounded_ids(cells)
    if rounded:
        raise InputError(
            f"Column {column!r} of the events has keys like {rounded[0]}, which lost their last "
            "digits when they were held as floats. Read or export that column as text."
        )
    labels = cells if pd.api.types.is_integer_dtype(cells) else events.labels(column)
    present = labels.notna().to_numpy()
    keys = np.full(len(events), np.nan)
    keys[present] = as_floats(hash_labels(labels[present]))
    return keys


def _text(value: object) -> str:
    return EMPTY if value is None else plain_spelling(code_text(value))


def _texts(wanted: object) -> list[str]:
    several = isinstance(wanted, Iterable) and not isinstance(wanted, str)
    return [_text(value) for value in (wanted if several else [wanted])]  # type: ignore[attr-defined]


def _some_texts(column: Hashable, wanted: list[str], events: Columns) -> set[str]:
    """Any of the `wanted` values that a column has, and some of its others."""
    labels = events.labels(column)
    texts = [_text(label) for label in labels.cat.categories]
    if labels.hasnans:
        texts.append(EMPTY)
    return {*texts[:MOST_LISTED], *set(wanted).intersection(texts)}
