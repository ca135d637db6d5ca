"""A log of events: its first as a response, and the totals that grow with it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from latelift.cohort.first_response import ROUNDING, DatedResponse, Window, from_timestamps
from latelift.cohort.roles import PACKED, SECONDS, Roles
from latelift.cohort.rows import Rows
from latelift.errors import Doubt
from latelift.tables.faults import Inspection
from latelift.types import Array


@dataclass(frozen=True)
class Ragged:
    """Row i has the `length[i]` records from `first[i]` on. Rows taken from it share `records`."""

    first: Array
    length: Array
    records: Array  # (n_records, width)

    @staticmethod
    def of(owner: Array, records: Array, n_rows: int) -> "Ragged":
        """From records in the order of their owners."""
        length = np.bincount(owner, minlength=n_rows).astype(np.int32)
        return Ragged(np.cumsum(length) - length, length, records)

    @staticmethod
    def unpacked(column: pd.Series, width: int) -> "Ragged":
        cells = pa.array(column, pa.large_binary())
        if isinstance(cells, pa.ChunkedArray):
            cells = cells.combine_chunks()
        cells = cells.fill_null(b"")
        _, offsets, data = cells.buffers()
        bounds = np.frombuffer(offsets, np.int64)[cells.offset : cells.offset + len(cells) + 1]
        records = np.frombuffer((data or b"")[: bounds[-1]], float).reshape(-1, width)
        return Ragged(bounds[:-1] // (8 * width), np.diff(bounds) // (8 * width), records)

    def packed(self) -> pd.arrays.ArrowExtensionArray:
        """Each row's records as bytes, which any frame can hold, join and shuffle."""
        records = np.ascontiguousarray(self.flat()[1])
        bounds = np.append(0, np.cumsum(self.length, dtype=np.int64)) * 8 * records.shape[1]
        buffers = [None, pa.py_buffer(bounds), pa.py_buffer(records.ravel())]
        cells = pa.Array.from_buffers(pa.large_binary(), len(self.length), buffers)
        return pd.arrays.ArrowExtensionArray(cells)

    def owners(self) -> Array:
        """The row of each record."""
        return np.repeat(np.arange(len(self.length)), self.length)

    def flat(self) -> tuple[Array, Array]:
        """The `owners`, and the records."""
        return self.owners(), self.records.take(self._places(), axis=0)

    def column(self, number: int) -> Array:
        """One column of the `flat` records."""
        return self.records[self._places(), number]

    def _places(self) -> Array:
        skipped = self.first - (np.cumsum(self.length) - self.length)
        return np.arange(self.length.sum()) + np.repeat(skipped, self.length)

    def until(self, window: Array) -> "Ragged":
        """The records whose age, in their first column, is within their row's window."""
        owner, records = self.flat()
        known = records[:, 0] <= window[owner] + ROUNDING
        return Ragged.of(owner[known], records[known], len(window))

    def __getitem__(self, rows: Array | slice) -> "Ragged":
        return Ragged(self.first[rows], self.length[rows], self.records)

    @staticmethod
    def join(chunks: Sequence["Ragged"]) -> "Ragged":
        length = np.concatenate([chunk.length for chunk in chunks])
        records = np.concatenate([chunk.flat()[1] for chunk in chunks])
        return Ragged(np.cumsum(length) - length, length, records)


@dataclass(frozen=True)
class EventLog(DatedResponse):
    """Everyone is followed for their whole `window`.

    The `log` has each event's age, its amount, and then the marks that metrics gave it.
    """

    window: Array
    log: Ragged

    @classmethod
    def read(cls, frame: pd.DataFrame, roles: Roles, check: Inspection) -> "EventLog":
        assert roles.log is not None
        time, event, entry, window = from_timestamps(frame, roles, check)
        owner, records = Ragged.unpacked(frame[PACKED], roles.log.width).flat()
        records[:, 0] /= SECONDS[roles.unit]
        return cls(time, event, entry, window, Ragged.of(owner, records, len(frame))).until(window)

    @property
    def followed(self) -> Window:
        return Window(self.window, self.entry)

    def until(self, window: Array) -> Self:
        window = np.minimum(window, self.window)
        return replace(super().until(window), window=window, log=self.log.until(window))

    @classmethod
    def completion(cls, sample: Rows) -> Callable[[Rows], "EventLog"]:
        """Each chunk keeps its own records alone."""
        return lambda rows: replace(rows.outcome, log=Ragged.join([rows.outcome.log]))

    def miscodings(self, roles: Roles) -> list[Doubt]:
        return []


@dataclass(frozen=True)
class Total(Window):
    """A sum that grows throughout the window. The `log` has the age and the size of each step."""

    log: Ragged

    @property
    def so_far(self) -> Array:
        return np.bincount(self.log.owners(), self.log.column(1), len(self.time))

    def until(self, window: Array) -> Self:
        return replace(super().until(window), log=self.log.until(window))
