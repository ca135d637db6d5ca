"""Which metric a report is about, which stand beside it, and by which horizons."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from latelift.analysis import Analysis
from latelift.errors import Doubt, InputError, Lack, cannot
from latelift.findings.about import firm_horizon
from latelift.metrics.catalogue import judged_by, likely_goals
from latelift.response.horizons import checked_horizon


@dataclass(frozen=True)
class Times:
    """The horizons of a report's steps. None is the metric's default, as in `Analysis.ate`.

    Attributes:
        finite: Those asked for, or else the supported one. Empty for a number known at once.
            Beside a projected horizon there is always the supported one.
        projected: The longest of them, if it lies past follow-up.
        listed: Those of the tables of effects: the same, and then "eventually" if there is an end.
        ranking: That of rankings and of modifiers, which is never projected.
        scored: That of the scorecard.
    """

    finite: list[float]
    projected: float | None
    listed: list[float | None] | None
    ranking: float | None
    scored: float | None

    @property
    def last(self) -> float | None:
        return max(self.finite, default=None)


def times_of(analysis: Analysis, horizons: Sequence[float | None]) -> Times:
    source = analysis.source
    reach = source.reach
    asked = sorted({time for time in map(checked_horizon, horizons) if np.isfinite(time)})
    scored = max(asked, default=source.firm_horizon)
    if reach is None:
        metrics = analysis.study.metrics
        timed = [name for name in scored_measures(analysis) if metrics[name].is_timed(metrics)]
        if asked and not timed:  # otherwise the horizon is the scorecard's
            raise cannot("A horizon", analysis.measure, Lack.TIME)
        return Times(finite=[], projected=None, listed=None, ranking=None, scored=scored)
    projected = max(filter(reach.projects, asked), default=None)
    finite = asked if asked and projected is None else sorted({*asked, reach.supported})
    last_shown = finite[-1] if projected is None else reach.supported
    return Times(
        finite=finite,
        projected=projected,
        listed=[*finite, None] if source.tails else [*finite],
        ranking=firm_horizon(analysis) if source.tails else last_shown,
        scored=scored,
    )


def scored_measures(analysis: Analysis) -> list[str]:
    """Those of the cohort's scorecard, and always the main one."""
    names = judged_by(analysis.cohort)
    return names if analysis.measure in names else [analysis.measure, *names]


def main_analysis(
    analysis: Analysis, measure: str | None, guardrails: Collection[str] = ()
) -> tuple[Analysis, list[Doubt]]:
    """That of `measure`. With none chosen, that of the likeliest goal that has an answer.

    The doubt says so if that is not the very likeliest.
    """
    if is_chosen(analysis, measure):
        return analysis.about(measure), []
    goals = likely_goals(analysis.cohort, guardrails)
    if len(goals) == 1:
        return analysis.about(goals[0]), []
    answering = next((name for name in goals if _has_answer(analysis, name)), goals[-1])
    main = analysis.about(answering)
    if answering == goals[0]:
        return main, []
    message = (
        f"No goal was named, and metric {goals[0]!r} has no answer, so the goal is taken to be "
        f"{answering!r}."
    )
    return main, [Doubt("measure", message, "Choose another as measure if that is wrong.")]


def is_chosen(analysis: Analysis, measure: str | None) -> bool:
    """Whether a metric was named, here or through `Analysis.about`."""
    return measure is not None or analysis.measure != analysis.study.default


def agreed_measure(measure: str | None, of_policy: str | None) -> str | None:
    """A policy's values are in its own metric's unit, so no other can be shown with them."""
    if measure is not None and of_policy is not None and measure != of_policy:
        raise InputError(
            f"The policy is for metric {of_policy!r}, and measure is {measure!r}. Leave measure "
            "out, or learn a policy for it."
        )
    return of_policy if measure is None else measure


def _has_answer(analysis: Analysis, measure: str) -> bool:
    with suppress(InputError):
        own = analysis.about(measure)
        return bool(own.ate(own.source.firm_horizon)["estimate"].notna().all())
    return False


def with_verdict(table: pd.DataFrame) -> pd.DataFrame:
    """As in the table of effects, it is empty by a horizon."""
    return table if "verdict" in table else table.assign(verdict=None)
