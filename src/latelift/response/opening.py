"""What an arm's life table cannot show under delayed entry: the times at which few were at risk.

Kaplan-Meier takes the hazard there to be what those few showed, which is mostly none. The limits
reach from no hazard at all to twice what the times beside them, or the other arms, suggest.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from latelift.response.follow_up import Unseen
from latelift.response.life_table import LifeTable, share
from latelift.types import Array, Label

FIRST_RESPONSES = 20  # from which an arm's early pace is read
LARGER = 2.0  # how many times the hazard suggested the true one may be
NOTABLE = 0.03  # a share of people: so much room, or so many before the origin, is remarked on


@dataclass(frozen=True, eq=False)
class Opening:
    """By each of the table's knots, how far the share responded may lie `down` or `up`.

    Nobody in any arm is seen before the recorded time `origin`, when at the arms' early pace the
    share `missed` would have responded. Few of this arm are at risk until `thin_until`.
    """

    label: Label
    table: LifeTable
    down: Array
    up: Array
    origin: float
    missed: float
    thin_until: float

    @staticmethod
    def of_arms(tables: Sequence[LifeTable], labels: Sequence[Label]) -> list["Opening"]:
        knots = tables[0].knots
        first = int(np.argmax(np.any([table.at_risk > 0 for table in tables], axis=0)))
        widths = np.diff(knots.ends, prepend=0.0)
        paces = [_early_pace(table, widths) for table in tables]
        missed = -np.expm1(-np.mean(paces) * widths[:first].sum())
        origin = knots.time(first - 1) if first else 0.0
        widths[:first] = 0.0
        hazards = np.array([share(each.responses, each.at_risk) * ~each.thin for each in tables])
        openings = []
        for label, table, pace, hazard in zip(labels, tables, paces, hazards, strict=True):
            like_others = np.cumsum(hazards * table.thin, axis=1).max(axis=0)
            suggested = np.maximum(np.cumsum(pace * widths * table.thin), like_others)
            if_none = np.cumprod(1 - hazard)
            down = if_none - table.silent
            up = (table.silent - if_none * np.exp(-LARGER * suggested)).clip(0)
            last = knots.time(int(np.flatnonzero(table.thin).max(initial=0)))
            openings.append(Opening(label, table, down, up, origin, missed, last))
        return openings

    @property
    def room(self) -> float:
        return float(np.maximum(self.down, self.up).max())

    @property
    def about_origin(self) -> str:
        if self.missed < NOTABLE:
            return ""
        return (
            f"Nobody is seen in the first {self.origin:g} {self.table.knots.clock.unit}, so all is "
            "about those who had no event by then."
        )

    @property
    def about_few(self) -> str:
        unit = self.table.knots.clock.unit
        return f"Few of arm {self.label!r} are at risk until {self.thin_until:g} {unit}."

    def __call__(self, horizon: float) -> Unseen:
        knots = self.table.knots
        knot = np.searchsorted(knots.ends[:-1], knots.clock.end(horizon) * (1 - 1e-12))
        down = float(self.down[knot])
        up = float(self.up[knot])
        few = f"{self.about_few} The limits allow for that." if max(down, up) > NOTABLE else ""
        return Unseen(down, up, few or self.about_origin)


def _early_pace(table: LifeTable, widths: Array) -> float:
    """The hazard over the first responses that come while enough are at risk."""
    responses = np.cumsum(table.responses * ~table.thin)
    exposure = np.cumsum(table.at_risk * widths * ~table.thin)
    knot = np.searchsorted(responses[:-1], FIRST_RESPONSES)
    return float(responses[knot] / max(exposure[knot], 1e-300))
