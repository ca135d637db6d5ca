"""An outcome that is known at once: 0/1, or any number."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from latelift.cohort.outcome import Outcome
from latelift.cohort.roles import Roles
from latelift.tables.faults import Inspection
from latelift.types import Array


@dataclass(frozen=True)
class Known(Outcome):
    value: Array

    @classmethod
    def read(cls, frame: pd.DataFrame, roles: Roles, check: Inspection) -> "Known":
        value = np.array(roles.formats.numbers(frame[roles.outcome]))
        problem = f"Column {roles.outcome!r} is empty or infinite"
        check.flag(~np.isfinite(value), problem, "Fill it, with 0 where nothing happened.")
        return cls(value)

    @property
    def so_far(self) -> Array:
        return self.value
