"""Pieces that live on Dask workers, and the way to a cluster."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from typing import Any, TypeVar

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.delayed import Delayed

from latelift.errors import InputError
from latelift.parallel.parts import Parts, add, one_thread, slices

T = TypeVar("T")
U = TypeVar("U")

CHUNK_ROWS = 131_072  # more than in memory, as every task costs the scheduler about a millisecond
CONNECT_SECONDS = 4
FAN_IN = 16
AS_THEY_ARE = {"dataframe.convert-string": False}  # or Dask would turn any object into text
_SHUFFLES = ("shuffle", "hash-join", "hashjoin")  # sorted, their rows are the same from run to run


class DaskParts(Parts[T]):
    """Each piece is a task whose inputs the scheduler knows, so a lost one is computed again."""

    distributed = True

    def __init__(self, pieces: Sequence[Delayed]) -> None:
        self.pieces = list(pieces)

    @staticmethod
    def of_frame(frame: dd.DataFrame) -> "DaskParts[Any]":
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
        pieces = zip(self.pieces, lengths, strict=True)
        cut = dask.delayed(take)
        return DaskParts(
            [cut(piece, rows) for piece, n in pieces for rows in slices(n, CHUNK_ROWS)]
        )

    def gather(self, function: Callable[[T], U]) -> list[U]:
        return list(dask.compute(*self.map(function).pieces, optimize_graph=False))

    def sum(self, function: Callable[[T], U]) -> U:
        """Added up on the workers, so that this process receives one result however many pieces."""
        terms = self.map(function).pieces
        while len(terms) > 1:
            terms = [dask.delayed(_total)(*terms[at]) for at in slices(len(terms), FAN_IN)]
        return dask.compute(*terms, optimize_graph=False)[0]

    def frame(self, function: Callable[[T], Any]) -> Any:
        with dask.config.set(AS_THEY_ARE):
            return dd.from_delayed(self.map(function).pieces, verify_meta=False)

    def steady(self) -> "DaskParts[Any]":
        """A shuffle, a merge or a database may give a partition's rows in any order. So each row's
        fingerprint is kept, and every later reading is put in the order of those."""
        names = (str(key).lower() for key in self.pieces[0].dask)
        shuffled = any(word in name for name in names for word in _SHUFFLES)
        prints = self.map(_sorted_prints if shuffled else _fingerprints).kept()
        return self.zip(prints).map(_in_order)

    def kept(self) -> "DaskParts[T]":
        return DaskParts(dask.persist(*self.pieces, optimize_graph=False))


@contextmanager
def cluster(scheduler: str, n_workers: int | None = None) -> Iterator[Any]:
    """A client of the scheduler at an address, or for "local" of workers started here."""
    from distributed import Client

    if scheduler == "local":
        options = {"n_workers": n_workers, "threads_per_worker": 1, "host": "127.0.0.1"}
        client = Client(dashboard_address="127.0.0.1:0", **options)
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


def row_for_row(frame: dd.DataFrame, function: Callable[[pd.DataFrame], pd.DataFrame]) -> Any:
    """`function` of each partition, as a step of the frame itself, so that the two stay aligned."""
    return frame.map_partitions(partial(_run, _Shipped(function)), meta=function(frame._meta))


def _fingerprints(frame: Any) -> Any:
    return pd.util.hash_pandas_object(frame, index=False, categorize=False).to_numpy()


def _sorted_prints(frame: Any) -> Any:
    return np.sort(_fingerprints(frame))


def _in_order(piece: tuple[Any, Any]) -> Any:
    (frame, wanted), found = piece, _fingerprints(piece[0])
    if np.array_equal(found, wanted):
        return frame
    if not np.array_equal(np.sort(found), np.sort(wanted)):
        raise InputError("The Dask frame has other rows each time that it is read. Persist it.")
    place = np.argsort(np.argsort(wanted, kind="stable"))
    return frame.iloc[np.argsort(found, kind="stable")[place]]


class _Shipped:
    """A function as data, which Dask neither inspects nor calls by itself."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self.function = function


def _constant(value: Any) -> Delayed:
    return dask.delayed(value, traverse=False, pure=False)


def _run(shipped: _Shipped, piece: Any) -> Any:
    with one_thread():
        return shipped.function(piece)


def _total(*terms: Any) -> Any:
    return reduce(add, terms)


def _pair(first: T, second: U) -> tuple[T, U]:
    return first, second
