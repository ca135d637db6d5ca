"""A table in pieces. Everything that reads all rows is a function of one piece."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, reduce
from numbers import Integral
from typing import Any, Generic, TypeVar

import pandas as pd
from threadpoolctl import ThreadpoolController

from latelift.errors import InputError
from latelift.types import Table

T = TypeVar("T")
U = TypeVar("U")
Piece = TypeVar("Piece", covariant=True)

CHUNK_ROWS = 32_768  # rows that one thread works on at a time

_THREADS: ContextVar[int | None] = ContextVar("threads", default=None)


def thread_count() -> int:
    """The threads that the running call may use."""
    return _THREADS.get() or _cores()


def _cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def threads(n_jobs: int | None) -> Iterator[None]:
    """Spread work over `n_jobs` threads, with BLAS kept to one.

    None and -1 are every core, and -2 all but one, as in scikit-learn.

    Pieces and the order of their sums are fixed, so results do not depend on `n_jobs`.
    """
    token = _THREADS.set(_threads_for(n_jobs))
    try:
        with _libraries().limit(limits=1, user_api="blas"):
            yield
    finally:
        _THREADS.reset(token)


def _threads_for(n_jobs: int | None) -> int | None:
    if n_jobs is None:
        return _THREADS.get()  # a call inside another keeps its limit
    if not (isinstance(n_jobs, Integral) and n_jobs):
        raise InputError(f"n_jobs must be a whole number other than 0, or None, not {n_jobs!r}.")
    if n_jobs > 0:
        return int(n_jobs)
    return max(_cores() + 1 + int(n_jobs), 1)


@contextmanager
def one_thread() -> Iterator[None]:
    """For a worker of a cluster, which has its own threads."""
    token = _THREADS.set(1)
    try:
        yield
    finally:
        _THREADS.reset(token)


def in_threads(function: Callable[[T], U], items: Sequence[T]) -> list[U]:
    """`function` of each item, in order. Calls nested inside it stay on their own thread."""
    workers = min(thread_count(), len(items))
    if workers <= 1:
        return [function(item) for item in items]
    with ThreadPoolExecutor(workers, initializer=_THREADS.set, initargs=(1,)) as pool:
        return list(pool.map(function, items))


def add(first: Any, second: Any) -> Any:
    """Add two results: numbers, arrays, lists, tuples of these, or pandas objects by label."""
    if isinstance(first, tuple):
        return tuple(map(add, first, second))
    if isinstance(first, pd.Series | pd.DataFrame):
        return first.add(second, fill_value=0)
    return first + second


class Parts(ABC, Generic[Piece]):
    """Pieces held in this process or on a cluster. Functions must leave their piece unchanged."""

    distributed = False

    @abstractmethod
    def map(self, function: Callable[[Piece], U]) -> "Parts[U]":
        """New pieces. On a cluster they are recomputed at each use unless `kept`."""

    @abstractmethod
    def zip(self, other: "Parts[U]") -> "Parts[tuple[Piece, U]]":
        """Each piece paired with the piece of `other` that holds the same rows."""

    @abstractmethod
    def beside(self, values: Sequence[U]) -> "Parts[U]":
        """One of `values` for each piece, held where `zip` can pair them."""

    @abstractmethod
    def chunked(
        self, lengths: Sequence[int], take: Callable[[Piece, slice], Piece]
    ) -> "Parts[Piece]":
        """Pieces of these `lengths`, cut by `take` into chunks that are quick to work on."""

    @abstractmethod
    def gather(self, function: Callable[[Piece], U]) -> list[U]:
        """`function` of each piece, brought to this process. Keep the results small."""

    @abstractmethod
    def frame(self, function: Callable[[Piece], Table]) -> Table:
        """One pandas object per piece, joined: in memory as pandas, on a cluster as Dask."""

    def kept(self) -> "Parts[Piece]":
        """These pieces, computed once and held."""
        return self

    def steady(self) -> "Parts[Piece]":
        """These pandas pieces, with their rows in the same order each time that they are read."""
        return self

    def sum(self, function: Callable[[Piece], U]) -> U:
        """The sum of `function` over the pieces; see `add`."""
        return reduce(add, self.gather(function))


class LocalParts(Parts[Piece]):
    """Pieces in this process, worked on by threads."""

    def __init__(self, pieces: Sequence[Piece]) -> None:
        self.pieces = list(pieces)

    def map(self, function: Callable[[Piece], U]) -> "LocalParts[U]":
        return LocalParts(self.gather(function))

    def zip(self, other: Parts[U]) -> "LocalParts[tuple[Piece, U]]":
        others = other.gather(lambda piece: piece)
        return LocalParts(list(zip(self.pieces, others, strict=True)))

    def beside(self, values: Sequence[U]) -> "LocalParts[U]":
        return LocalParts(values)

    def chunked(
        self, lengths: Sequence[int], take: Callable[[Piece, slice], Piece]
    ) -> "LocalParts[Piece]":
        chunks = []
        for piece, n_rows in zip(self.pieces, lengths, strict=True):
            chunks += [take(piece, rows) for rows in slices(n_rows)]
        return LocalParts(chunks)

    def gather(self, function: Callable[[Piece], U]) -> list[U]:
        return in_threads(function, self.pieces)

    def frame(self, function: Callable[[Piece], Table]) -> Table:
        return pd.concat(self.gather(function))


def gathered(parts: Parts[T], join: Callable[[list[T]], U]) -> U:
    """All pieces joined, for work that cannot be done piece by piece."""
    if parts.distributed:
        raise InputError(
            "This needs every row in one process, and the cohort is on Dask. Use the additive or "
            "boosted learner and the dr modifiers there, or pass a sample that fits in memory."
        )
    return join(parts.gather(lambda piece: piece))


def slices(n_rows: int, size: int = CHUNK_ROWS) -> list[slice]:
    """The chunks of a table of `n_rows`; an empty table has one."""
    return [slice(start, start + size) for start in range(0, max(n_rows, 1), size)]
