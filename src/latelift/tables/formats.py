"""How a table spells its numbers and dates, decided once from all of its rows."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from functools import partial
from typing import NamedTuple

import pandas as pd

from latelift.parallel.parts import Parts
from latelift.tables import dates, midnights, values
from latelift.tables.date_order import Proof, order_proofs, settled_order
from latelift.types import Array


class _Zoned(NamedTuple):
    """The zone of one piece of a column, and whether some time in it is not a midnight."""

    name: Hashable
    zone: tzinfo
    timed: bool


@dataclass(frozen=True)
class Formats:
    """`decimals` has the mark of each column of text whose cells show one.

    `zones` has that of each column of times with any, which is UTC if its times have several.
    `timed` says that some time in a zone is not a midnight.
    """

    dayfirst: bool | None = None
    decimals: Mapping[Hashable, str | None] = field(default_factory=dict)
    zones: Mapping[Hashable, tzinfo | str] = field(default_factory=dict)
    timed: bool = False

    @staticmethod
    def of(
        frames: Parts[pd.DataFrame], dated: Sequence[Hashable], dayfirst: bool | None
    ) -> "Formats":
        """Of the columns in `dated` the order of day and month and the zone; of others the mark."""
        unordered = dated if dayfirst is None else ()
        proofs, votes = frames.sum(partial(_evidence, dated, unordered))
        decimals = {name: values.decimal_mark(votes[name].to_numpy()) for name in votes}
        if dayfirst is None:
            dayfirst = settled_order(proofs)

        zoned = frames.sum(partial(_zoned_columns, dated, dayfirst))
        zones: dict[Hashable, tzinfo | str] = {}
        timed = any(piece.timed for piece in zoned)
        for name in dict.fromkeys(piece.name for piece in zoned):
            zone = _shared_zone([piece for piece in zoned if piece.name == name])
            zones[name] = zone or "UTC"
            timed = timed or zone is None  # a midnight that is moved to UTC is no longer one
        return Formats(dayfirst, decimals, zones, timed)

    def numbers(self, column: pd.Series) -> Array:
        return values.numbers(column, self.decimals.get(column.name))

    def timestamps(self, column: pd.Series) -> pd.Series:
        times = dates.timestamps(column, dayfirst=self.dayfirst)
        zone = self.zones.get(column.name)
        if zone is None:
            return times
        if times.dt.tz is not None:
            return times.dt.tz_convert(zone)
        if times.notna().any():
            raise dates.unzoned(column, times.notna().to_numpy())
        return times.dt.tz_localize(zone)


def _shared_zone(pieces: Sequence[_Zoned]) -> tzinfo | None:
    """That of all the pieces of a column, or of their dates across summer time."""
    if len({str(piece.zone) for piece in pieces}) == 1:
        return pieces[0].zone
    if any(piece.timed for piece in pieces):
        return None
    return midnights.winter_zone([piece.zone.utcoffset(None) for piece in pieces])


def _evidence(
    dated: Sequence[Hashable], unordered: Sequence[Hashable], frame: pd.DataFrame
) -> tuple[list[Proof], pd.DataFrame]:
    """What one piece shows of the order in the `unordered` dates, and of other columns' marks."""
    votes = {name: values.decimal_votes(frame[name]) for name in frame if name not in dated}
    proofs = order_proofs([frame[name] for name in unordered if name in frame])
    return proofs, pd.DataFrame(votes)


def _zoned_columns(
    dated: Sequence[Hashable], dayfirst: bool | None, frame: pd.DataFrame
) -> list[_Zoned]:
    zoned = []
    for name in dated:
        if name not in frame:
            continue
        times = dates.timestamps(frame[name], dayfirst=dayfirst).dropna()
        if times.dt.tz is not None and len(times):
            timed = not midnights.are_dates(times).all()
            zoned.append(_Zoned(name, times.dt.tz, timed))
    return zoned
