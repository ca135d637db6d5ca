"""An outcome that is known at once: 0/1, or any number."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from latelift.cohort.definition import LARGEST
from latelift.cohort.outcome import Outcome
from latelift.cohort.roles import Roles
from latelift.tables.faults import Inspection
from latelift.types import Array


@dataclass(frozen=True)
class Known(Outcome):
    """In a cohort that has only metrics, the `value` is 0."""

    value: Array

    @classmethod
    def read(cls, frame: pd.DataFrame, roles: Roles, check: Inspection) -> "Known":
        if roles.outcome is None:
            return cls(np.zeros(len(frame)))
        value = np.array(roles.formats.numbers(frame[roles.outcome]))
        flag_impossible(value, repr(roles.outcome), check)
        return cls(value)

    @property
    def so_far(self) -> Array:
        return self.value

    @property
    def informative(self) -> Array:
        """Zero may be an arbitrary point, so the least value stands for "nothing"."""
        return self.value > self.value.min(initial=np.inf)


@dataclass(frozen=True)
class DatedKnown(Known):
    """`entry` is the start, in seconds since 1970."""

    entry: Array


def flag_impossible(value: Array, column: str, check: Inspection) -> None:
    problem = f"Column {column} is empty or infinite"
    check.flag(~np.isfinite(value), problem, "Fill it, with 0 where nothing happened.")
    problem = f"Column {column} is past {LARGEST:g} in size"
    check.flag(np.abs(value) > LARGEST, problem, "Correct those numbers.")
