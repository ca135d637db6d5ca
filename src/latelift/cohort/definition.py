"""What a cohort asks of a metric: which columns it reads, and what it makes of them.

`latelift.metrics` has the metrics themselves, and all that they do once the rows are read.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import pandas as pd

from latelift.errors import Doubt, InputError
from latelift.parallel.parts import Parts
from latelift.tables import values
from latelift.tables.formats import Formats
from latelift.types import Array

if TYPE_CHECKING:
    from latelift.cohort.cohort import Cohort
    from latelift.cohort.records import Records

LARGEST = 1e50  # no real amount comes near it, and the powers of a larger one overflow


@dataclass(frozen=True, eq=False)
class Columns:
    """Some rows of the people or of the log, read as the rest of their table is."""

    frame: pd.DataFrame
    formats: Formats

    def __len__(self) -> int:
        return len(self.frame)

    def numbers(self, name: Hashable) -> Array:
        """Floats, with NaN where a cell is empty."""
        return self.formats.numbers(self._column(name))

    def labels(self, name: Hashable) -> pd.Series:
        """A categorical of the cells, without any spaces around them."""
        return values.labels(self._column(name))

    def _column(self, name: Hashable) -> pd.Series:
        if name not in self.frame:
            raise InputError(f"A metric reads column {name!r}, which must be among its columns.")
        return self.frame[name]


class Definition:
    """The part of a metric that runs while the tables are read. By default it reads nothing."""

    def people_columns(self) -> Sequence[Hashable]:
        """The columns that it reads in the table of people."""
        return ()

    def date_columns(self) -> Sequence[Hashable]:
        """Those of them that hold times."""
        return ()

    def event_columns(self) -> Sequence[Hashable]:
        """The columns that it reads in the log."""
        return ()

    def needs_log(self) -> bool:
        return False

    def counts_rows(self) -> bool:
        """Whether each row of the log counts as an event of its own."""
        return False

    def marks(self, events: Columns) -> Mapping[str, Array]:
        """Numbers for each row of the log, which go with it to its person."""
        return {}

    def log_doubts(self, name: str, events: Parts[Columns]) -> list[Doubt]:
        """Signs that the log does not hold what the metric takes it to."""
        return []

    def flag_faults(self, records: "Records") -> None:
        """Mark the people whose columns are impossible, in `records.check`."""

    def settled(self, name: str, cohort: "Cohort") -> Self:
        """The metric with all that it takes from the cohort filled in, such as a cap."""
        return self

    def cohort_doubts(self, name: str, cohort: "Cohort") -> list[Doubt]:
        """Signs that the settled metric does not mean what it was meant to."""
        return []
