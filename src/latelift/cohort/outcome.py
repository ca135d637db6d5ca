"""What every kind of outcome offers: a record of arrays with the rows on their first axis."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from operator import attrgetter
from typing import ClassVar, Self

import pandas as pd

from latelift.cohort.roles import Roles
from latelift.cohort.rows import Rows, joined
from latelift.errors import Doubt
from latelift.tables.faults import Inspection
from latelift.types import Array


@dataclass(frozen=True)
class Outcome(ABC):
    """`average` names the mean of `so_far` in a cohort's summary.

    Where `completion` draws what was not seen, a row of many people needs several `draws_per_fold`.
    """

    average: ClassVar[str] = "mean"
    draws_per_fold: ClassVar[int] = 1

    @classmethod
    def read(cls, frame: pd.DataFrame, roles: Roles, check: Inspection) -> Self:
        """The outcome of one piece of the table. Impossible rows are flagged in `check`."""
        raise TypeError(f"{cls.__name__} is derived from another outcome, not read.")

    @property
    @abstractmethod
    def so_far(self) -> Array:
        """What a plain count sees of each row. Samples keep the rows where it is not zero."""

    @property
    def informative(self) -> Array:
        """A flag for the rows in which something has happened. Their number sizes a model."""
        return self.so_far != 0

    @classmethod
    def completion(cls, sample: Rows) -> Callable[[Rows], "Outcome"]:
        """From a chunk of `Rows` to its final outcome, given what the cohort's sample shows."""
        return attrgetter("outcome")

    def until(self, window: Array) -> Self:
        """What was known of each row when it had been followed for no longer than its `window`."""
        return self

    def miscodings(self, roles: Roles) -> list[Doubt]:
        """Signs, in a sample, that the columns do not mean what their roles say."""
        return []

    def traces(self) -> list[tuple[Array, Array | slice]]:
        """What no feature should move in step with, each with the rows on which to look."""
        return [(self.so_far, slice(None))]

    def __getitem__(self, rows: Array | slice) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    @classmethod
    def join(cls, chunks: Sequence[Self]) -> Self:
        columns = {}
        for field in fields(cls):
            columns[field.name] = joined([getattr(chunk, field.name) for chunk in chunks])
        return cls(**columns)
