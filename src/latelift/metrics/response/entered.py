"""Scores of a first response under delayed entry (Wang, Ying and Xu, 2024).

They are those of `ipcw`, with the chance of being in view in place of that of being followed.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from latelift.cohort.late_entry import ENTRY
from latelift.inference.censoring import Censoring
from latelift.inference.checks import ORIGIN, Check
from latelift.inference.fitted import Fitted
from latelift.inference.followed import Followed
from latelift.inference.presence import Presence
from latelift.inference.selection import Entered, Selection
from latelift.learners.training import Training
from latelift.metrics.response.ipcw import Scorer
from latelift.metrics.response.scores import ResponseSource
from latelift.response.opening import NOTABLE, Opening
from latelift.types import Array

MOST_ROOM = 0.25  # of an arm: where early times leave more than this open, no advice is given


class EnteredSource(ResponseSource):
    def __init__(
        self, fitted: Fitted, dropout: Censoring, rival: Training | None, selection: Selection
    ) -> None:
        self.dropout = dropout
        sample = fitted.training.cohort.sample
        stood_for = selection.stood_for(sample, fitted.propensity.predict(sample))
        scale = 1 / np.average(stood_for, weights=sample.weight)
        super().__init__(fitted, dropout, rival, partial(selection.entered, scale))

    def _weigh(self) -> None:
        super()._weigh()
        knots = self.censoring.knots
        bounds = np.searchsorted(knots.ends, self.ipcw.edges)
        presence = Presence.of(self.nuisances, self.weighting, knots, bounds, self.dropout)  # type: ignore[arg-type]
        self.ipcw = _Scorer(**vars(self.ipcw), presence=presence)
        self.openings = Opening.of_arms(self.plain, self.cohort.arms.labels)
        for arm, opening in zip(self.arms, self.openings, strict=True):
            arm.unseen = opening

    def _supported(self) -> list[int]:
        return [table.supported() for table in self.plain]

    def timing_checks(self) -> Iterator[Check]:
        worst = max(self.openings, key=lambda opening: opening.room)
        later = max(opening.thin_until for opening in self.openings)
        remedy = (
            f"Ask about those who had no event by {later:g} {self.cohort.unit}: leave out the rows "
            "that end by then, and raise earlier entries to that time."
        )
        message = "Enough of each arm are at risk from early on."
        if worst.room > NOTABLE:
            message = f"{worst.about_few} That leaves its rate open by {worst.room:.0%}."
        yield Check.of(ENTRY, worst.room > MOST_ROOM, worst.room, message, remedy)
        if worst.about_origin:
            remedy = "What the arms did before then is not in the table."
            yield Check.of(ORIGIN, True, worst.origin, worst.about_origin, remedy)


@dataclass(frozen=True, eq=False, kw_only=True)
class _Scorer(Scorer):
    presence: Presence

    def responses(self, chunk: Followed, ends: Array) -> Array:
        assert isinstance(chunk, Entered)
        rows = chunk.rows
        by_then = self.presence.knots.index(rows) <= self.presence.passed(ends)[:, None]
        return (rows.event & by_then) * self.presence.at_exit(chunk)

    def martingale(self, chunk: Followed, edges: Array) -> Array:
        assert isinstance(chunk, Entered)
        return self.presence.martingale(chunk, edges)
