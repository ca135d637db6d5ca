"""Pieces that live on Dask workers, and the way to a cluster."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial, reduce
from typing import TYPE_CHECKING, Generic, TypeVar

import cloudpickle
import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.delayed import Delayed

from latelift.errors import InputError
from latelift.parallel.parts import Parts, add, one_thread, slices
from latelift.types import Array, Table

if TYPE_CHECKING:
    from distributed import Client

T = TypeVar("T")
U = TypeVar("U")

CHUNK_ROWS = 131_072  # more than in memory, as every task costs the scheduler about a millisecond
CONNECT_SECONDS = 4  # to wait for a scheduler
FAN_IN = 16  # results that one task adds up
AS_THEY_ARE = {"dataframe.convert-string": False}  # or Dask would turn any object into text
_SHUFFLES = ("shuffle", "hash-join", "hashjoin")  # sorted, their rows are the same from run to run


class DaskParts(Parts[T]):
    """Each piece is a task whose inputs the scheduler knows, so a lost one is computed again."""

    distributed = True

    def __init__(self, pieces: Sequence[Delayed]) -> None:
        self.pieces = list(pieces)

    @staticmethod
    def of_frame(frame: dd.DataFrame) -> "DaskParts[pd.DataFrame]":
        return DaskParts(frame.to_delayed())

    def map(self, function: Callable[[T], U]) -> "DaskParts[U]":
        shared = _constant(_Shipped(function))  # sent once, not with every task
        return DaskParts([dask.delayed(_run)(shared, piece) for piece in self.pieces])

    def zip(self, other: Parts[U]) -> "DaskParts[tuple[T, U]]":
        assert isinstance(other, DaskParts)
        pairs = zip(self.pieces, other.pieces, strict=True)
        return DaskParts([dask.delayed(_pair)(*pair) for pair in pairs])

    def beside(self, values: Sequence[U]) -> "DaskParts[U]":
        return DaskParts([_constant(value) for value in values])

    def chunked(self, lengths: Sequence[int], take: Callable[[T, slice], T]) -> "DaskParts[T]":
        cut = dask.delayed(take)
        chunks = []
        for piece, n_rows in zip(self.pieces, lengths, strict=True):
            chunks += [cut(piece, rows) for rows in slices(n_rows, CHUNK_ROWS)]
        return DaskParts(chunks)

    def gather(self, function: Callable[[T], U]) -> list[U]:
        return list(dask.compute(*self.map(function).pieces, optimize_graph=False))

    def sum(self, function: Callable[[T], U]) -> U:
        """Added up on the workers, so that this process receives one result however many pieces."""
        terms = self.map(function).pieces
        while len(terms) > 1:
            batches = [terms[batch] for batch in slices(len(terms), FAN_IN)]
            terms = [dask.delayed(_total)(*batch) for batch in batches]
        (total,) = dask.compute(*terms, optimize_graph=False)
        return total

    def frame(self, function: Callable[[T], Table]) -> dd.DataFrame:
        with dask.config.set(AS_THEY_ARE):
            return dd.from_delayed(self.map(function).pieces, verify_meta=False)

    def steady(self) -> "DaskParts[T]":
        """A shuffle, a merge or a database may give a partition's rows in any order. So each row's
        fingerprint is kept, and every later reading is put in the order of those."""
        task_names = " ".join(str(key).lower() for key in self.pieces[0].dask)
        shuffled = any(word in task_names for word in _SHUFFLES)
        prints = self.map(_sorted_prints if shuffled else _fingerprints).kept()
        return self.zip(prints).map(_in_order)

    def kept(self) -> "DaskParts[T]":
        return DaskParts(dask.persist(*self.pieces, optimize_graph=False))


@contextmanager
def cluster(scheduler: str, n_workers: int | None = None) -> Iterator["Client"]:
    """A client of the scheduler at an address, or for "local" of workers started here."""
    from distributed import Client

    if scheduler == "local":
        client = Client(
            n_workers=n_workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
        )
    else:
        try:
            client = Client(scheduler, timeout=CONNECT_SECONDS)
        except (OSError, ValueError) as error:
            raise InputError(
                f"No Dask scheduler answers at {scheduler!r} ({error}). Check the address, or "
                "give 'local' to start workers on this machine."
            ) from None
    with client:
        if not client.nthreads():
            raise InputError(f"The scheduler at {scheduler!r} has no workers. Start some first.")
        yield client


def spread(frame: pd.DataFrame) -> dd.DataFrame:
    """A table of this process, as partitions."""
    with dask.config.set(AS_THEY_ARE):
        return dd.from_pandas(frame, chunksize=CHUNK_ROWS)


def row_for_row(
    frame: dd.DataFrame, function: Callable[[pd.DataFrame], pd.DataFrame]
) -> dd.DataFrame:
    """`function` of each partition, as a step of the frame itself, so that the two stay aligned."""
    return frame.map_partitions(partial(_run, _Shipped(function)), meta=function(frame._meta))


def _fingerprints(frame: pd.DataFrame) -> Array:
    return pd.util.hash_pandas_object(frame, index=False, categorize=False).to_numpy()


def _sorted_prints(frame: pd.DataFrame) -> Array:
    return np.sort(_fingerprints(frame))


def _in_order(piece: tuple[pd.DataFrame, Array]) -> pd.DataFrame:
    """The frame, with its rows in the order of the fingerprints that it is paired with."""
    frame, wanted = piece
    found = _fingerprints(frame)
    if np.array_equal(found, wanted):
        return frame
    if not np.array_equal(np.sort(found), np.sort(wanted)):
        raise InputError("The Dask frame has other rows each time that it is read. Persist it.")
    rows_by_rank = np.argsort(found, kind="stable")
    wanted_ranks = np.argsort(np.argsort(wanted, kind="stable"))
    return frame.iloc[rows_by_rank[wanted_ranks]]


class _Shipped(Generic[T, U]):
    """A function as bytes, which Dask neither inspects nor calls by itself.

    They are unpacked within the task. So a worker that lacks a user's module fails the task, where
    it would otherwise leave it waiting.
    """

    def __init__(self, function: Callable[[T], U]) -> None:
        self.function = function

    def __getstate__(self) -> dict[str, bytes]:
        return {"packed": vars(self).get("packed") or cloudpickle.dumps(self.function)}

    @cached_property
    def function(self) -> Callable[[T], U]:
        try:
            return cloudpickle.loads(vars(self)["packed"])
        except ModuleNotFoundError as error:
            raise InputError(
                f"A Dask worker cannot import {error.name!r}. Install it there, or send its file "
                "with client.upload_file."
            ) from None


def _constant(value: object) -> Delayed:
    return dask.delayed(value, traverse=False, pure=False)


def _run(shipped: _Shipped[T, U], piece: T) -> U:
    with one_thread():
        return shipped.function(piece)


def _total(*terms: U) -> U:
    return reduce(add, terms)


def _pair(first: T, second: U) -> tuple[T, U]:
    return first, second
