"""What all the charts of one study share: its arms, their colours and the axes' titles."""

from collections.abc import Iterator, Sequence

import pandas as pd
from numpy.typing import ArrayLike

from latelift.figures import capitalised, limits, signed_amount
from latelift.findings import About
from latelift.report.palette import COLOURS
from latelift.report.svg import ACROSS, INK, MUTED, Mark, Shape
from latelift.report.vocabulary import UNTOLD, Vocabulary, is_projected, is_untold, records
from latelift.types import Label

MOST_ARMS = len(COLOURS) - 1
TRUTH = Mark("cross", text="truth")
SEEN: tuple[Shape, Shape] = ("line", "dot")  # an interval and its estimate
PROJECTED: tuple[Shape, Shape] = ("dashed", "diamond")


class Canvas:
    """Curves are drawn for the control and the treated arms `shown`."""

    def __init__(self, about: About, shown: Sequence[Label]) -> None:
        self.about = about
        self.shown = shown
        self.say = Vocabulary(about)
        self.scale = self.say.style.scale
        self.effect_title = capitalised(self.say.effect_unit) + self.say.better
        self.time_title = f"{about.unit.capitalize()} since the start"
        self.estimate_key = Mark("dot", text=f"estimate, {self.say.interval}")

        # An arm keeps its colour whichever others are shown, while there are colours for all.
        drawn = [about.arms[0], *shown]
        coloured = about.arms if len(about.arms) <= len(COLOURS) else drawn
        self.colours = {arm: COLOURS[coloured.index(arm)] for arm in drawn}

    @classmethod
    def featuring(cls, about: About, effects: pd.DataFrame, advised: Sequence[Label]) -> "Canvas":
        """For the `advised` arms, and those whose `effects` are clearest."""
        clearest_first = effects.sort_values("p_value", kind="stable")["arm"].tolist()
        chosen = list(dict.fromkeys([*advised, *clearest_first]))[:MOST_ARMS]
        return cls(about, [arm for arm in about.treated_arms if arm in chosen])

    def colour(self, arm: Label) -> str:
        return self.colours.get(arm, INK)

    def each_arm(self, table: pd.DataFrame) -> Iterator[tuple[Label, pd.DataFrame]]:
        """Each shown arm that has rows in the table, with those rows."""
        for arm in self.shown:
            own = table[table["arm"] == arm]
            if len(own):
                yield arm, own

    def arm_line(self, arm: Label, x: ArrayLike = (), y: ArrayLike = ()) -> Mark:
        """With the symbol that goes with its colour, for print in black and white."""
        colour = self.colours[arm]
        return Mark("line", x, y, colour, text=self.say.arm(arm), symbol=COLOURS.index(colour))

    def arm_keys(self) -> list[Mark]:
        return [self.arm_line(arm) for arm in self.colours]

    def whisker_keys(self, table: pd.DataFrame) -> list[Mark]:
        """For the kinds of estimate that a table has."""
        drawn = [row for row in records(table) if not pd.isna(row["estimate"])]
        keys = []
        if any(not is_projected(row) and not is_untold(row) for row in drawn):
            keys.append(self.estimate_key)
        if any(map(is_projected, drawn)):
            keys.append(Mark("diamond", text=f"projected, {self.say.interval}"))
        if any(map(is_untold, drawn)):
            keys.append(Mark("dashed", text=f"{UNTOLD}: {self.say.interval} alone"))
        return keys

    def whiskers(self, table: pd.DataFrame, scale: float) -> list[Mark]:
        """Each row's estimate and interval, in its arm's colour, against a rule at zero.

        A projection is hollow, and its interval dashed. What is not yet known has no point.
        """

        def shown(value: float) -> str:
            return signed_amount(scale * value)

        marks = [Mark("rule", 0, ACROSS, MUTED)]
        for place, row in enumerate(records(table)):
            colour = self.colour(row["arm"])
            ends = (scale * row["lower"], scale * row["upper"])
            if is_untold(row):
                marks.append(Mark("dashed", ends, place, colour, text=limits(row, shown)))
                continue
            tooltip = f"{shown(row['estimate'])} ({limits(row, shown)})"
            line, point = PROJECTED if is_projected(row) else SEEN
            marks.append(Mark(line, ends, place, colour))
            marks.append(Mark(point, scale * row["estimate"], place, colour, text=tooltip))
        return marks
