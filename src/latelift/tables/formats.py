"""How a table spells its numbers and dates, decided once from all of its rows."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd

from latelift.arrays import Array
from latelift.parallel.parts import Parts
from latelift.tables import dates, values


@dataclass(frozen=True)
class Formats:
    """`decimals` has the mark of each column of text whose cells show one."""

    dayfirst: bool | None = None
    decimals: Mapping[Hashable, str | None] = field(default_factory=dict)

    @staticmethod
    def of(
        frames: Parts[pd.DataFrame], dated: Sequence[Hashable], dayfirst: bool | None
    ) -> "Formats":
        """Of the columns named in `dated` the order of day and month, and of others the mark."""

        def shown(frame: pd.DataFrame) -> tuple[list[tuple[bool, str]], pd.DataFrame]:
            votes = {name: values.decimal_votes(frame[name]) for name in frame if name not in dated}
            open_order = [frame[name] for name in dated if name in frame and dayfirst is None]
            return dates.order_proofs(open_order), pd.DataFrame(votes)

        proofs, votes = frames.sum(shown)
        marks = {name: values.decimal_mark(votes[name].to_numpy()) for name in votes}
        return Formats(dates.settled_order(proofs) if dayfirst is None else dayfirst, marks)

    def numbers(self, column: pd.Series) -> Array:
        return values.numbers(column, self.decimals.get(column.name))

    def timestamps(self, column: pd.Series) -> pd.Series:
        return dates.timestamps(column, dayfirst=self.dayfirst)
