"""How a table spells its numbers and dates, decided once from all of its rows."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import pandas as pd

from latelift.parallel.parts import Parts
from latelift.tables import dates, values
from latelift.types import Array


@dataclass(frozen=True)
class Formats:
    """`decimals` has the mark of each column of text whose cells show one.

    `zones` has that of each column of times with any, which is UTC if its rows have several.
    `timed` says that some time in a zone is not a midnight.
    """

    dayfirst: bool | None = None
    decimals: Mapping[Hashable, str | None] = field(default_factory=dict)
    zones: Mapping[Hashable, Any] = field(default_factory=dict)
    timed: bool = False

    @staticmethod
    def of(
        frames: Parts[pd.DataFrame], dated: Sequence[Hashable], dayfirst: bool | None
    ) -> "Formats":
        """Of the columns in `dated` the order of day and month and the zone; of others the mark."""

        def shown(frame: pd.DataFrame) -> tuple[list[tuple[bool, str]], pd.DataFrame]:
            votes = {name: values.decimal_votes(frame[name]) for name in frame if name not in dated}
            open_order = [frame[name] for name in dated if name in frame and dayfirst is None]
            return dates.order_proofs(open_order), pd.DataFrame(votes)

        proofs, votes = frames.sum(shown)
        marks = {name: values.decimal_mark(votes[name].to_numpy()) for name in votes}
        draft = Formats(dates.settled_order(proofs) if dayfirst is None else dayfirst, marks)
        zones: dict[Hashable, Any] = {}
        for name, zone, _ in (found := frames.sum(partial(draft._zoned, dated))):
            zones[name] = zone if str(zones.get(name, zone)) == str(zone) else "UTC"
        moved = any(str(zones[name]) != str(zone) or timed for name, zone, timed in found)
        return replace(draft, zones=zones, timed=moved)

    def numbers(self, column: pd.Series) -> Array:
        return values.numbers(column, self.decimals.get(column.name))

    def timestamps(self, column: pd.Series) -> pd.Series:
        times, zone = dates.timestamps(column, dayfirst=self.dayfirst), self.zones.get(column.name)
        if zone is None:
            return times
        if times.dt.tz is None and times.notna().any():
            raise dates.unzoned(column, times.notna().to_numpy())
        return times.dt.tz_convert(zone) if times.dt.tz else times.dt.tz_localize(zone)

    def _zoned(self, dated: Sequence[Hashable], frame: pd.DataFrame) -> list[tuple[Any, Any, bool]]:
        columns = [self.timestamps(frame[name]).dropna() for name in dated if name in frame]
        zoned = [(t, t.dt.tz_localize(None)) for t in columns if t.dt.tz is not None and len(t)]
        return [(t.name, t.dt.tz, bool((wall != wall.dt.normalize()).any())) for t, wall in zoned]
