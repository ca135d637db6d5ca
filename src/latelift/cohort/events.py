"""A log of events with amounts: a first response, and the count and the total over time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from latelift.cohort.first_response import DatedResponse, FirstResponse, from_timestamps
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
        cells = (cells.combine_chunks() if hasattr(cells, "chunks") else cells).fill_null(b"")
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

    def flat(self) -> tuple[Array, Array]:
        """The row of each record, and the records."""
        owner = np.repeat(np.arange(len(self.length)), self.length)
        skipped = self.first - (np.cumsum(self.length) - self.length)
        return owner, self.records.take(np.arange(len(owner)) + skipped[owner], axis=0)

    def __getitem__(self, rows: Array | slice) -> "Ragged":
        return Ragged(self.first[rows], self.length[rows], self.records)

    @staticmethod
    def join(chunks: Sequence["Ragged"]) -> "Ragged":
        length = np.concatenate([chunk.length for chunk in chunks])
        records = np.concatenate([chunk.flat()[1] for chunk in chunks])
        return Ragged(np.cumsum(length) - length, length, records)


@dataclass(frozen=True)
class EventLog(DatedResponse):
    """Everyone is followed for their whole `window`. The `log` has each event's age and amount."""

    window: Array
    log: Ragged

    @classmethod
    def read(cls, frame: pd.DataFrame, roles: Roles, check: Inspection) -> "EventLog":
        time, event, entry, window = from_timestamps(frame, roles, check)
        owner, records = Ragged.unpacked(frame[PACKED], 2).flat()
        records[:, 0] /= SECONDS[roles.unit]
        return cls(time, event, entry, window, Ragged.of(owner, records, len(frame))).until(window)

    def until(self, window: Array) -> Self:
        window, (owner, records) = np.minimum(window, self.window), self.log.flat()
        known = records[:, 0] <= window[owner] + 1e-9
        log = Ragged.of(owner[known], records[known], len(window))
        return replace(super().until(window), window=window, log=log)

    @classmethod
    def measures(cls, roles: Roles) -> list[str]:
        return ["response", "count", *["amount"] * (roles.log.amount is not None)]

    def measured(self, measure: str) -> "Total":
        """Refunds lower the amount, and are no events to count."""
        log = self.log
        if measure == "count":
            ages, amounts = log.records.T
            log = replace(log, records=np.column_stack([ages, amounts >= 0]))
        return Total(self.window, np.zeros(len(self.window), bool), self.entry, log)

    @classmethod
    def completion(cls, sample: Rows) -> Callable[[Rows], "EventLog"]:
        """Each chunk keeps its own records alone."""
        return lambda rows: replace(rows.outcome, log=Ragged.join([rows.outcome.log]))

    def miscodings(self, roles: Roles) -> list[Doubt]:
        return []


@dataclass(frozen=True)
class Total(FirstResponse):
    """A sum that grows with each event. No event ends follow-up, so `time` is the whole window."""

    entry: Array
    log: Ragged

    @property
    def so_far(self) -> Array:
        owner, records = self.log.flat()
        return np.bincount(owner, records[:, 1], len(self.time))
