"""Which metric a report is about, which stand beside it, and by which horizons."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from latelift.analysis import Analysis
from latelift.errors import Doubt, InputError, Lack, cannot
from latelift.findings.about import firm_horizon
from latelift.metrics.catalogue import judged_by
from latelift.response.horizons import checked_horizon


@dataclass(frozen=True)
class Times:
    """The horizons of a report's steps. None is the metric's default, as in `Analysis.ate`.

    Attributes:
        finite: Those asked for, or else the supported one. Empty for a number known at once.
        listed: Those of the tables of effects: the same, and then "eventually" if there is an end.
        deciding: That of rankings and of the policy.
        watched: That of daily looks, which must not move with follow-up.
        scored: That of the scorecard.
    """

    finite: list[float]
    listed: list[float | None] | None
    deciding: float | None
    watched: float | None
    scored: float | None

    @property
    def last(self) -> float | None:
        return max(self.finite, default=None)


def times_of(analysis: Analysis, horizons: Sequence[float | None]) -> Times:
    source = analysis.source
    asked = sorted({time for time in map(checked_horizon, horizons) if np.isfinite(time)})
    scored = max(asked, default=source.firm_horizon)
    if source.firm_horizon is None:
        metrics = analysis.study.metrics
        timed = [name for name in scored_measures(analysis) if metrics[name].is_timed(metrics)]
        if asked and not timed:  # otherwise the horizon is the scorecard's
            raise cannot("A horizon", analysis.measure, Lack.TIME)
        return Times(finite=[], listed=None, deciding=None, watched=None, scored=scored)
    finite = asked or [source.firm_horizon]
    return Times(
        finite=finite,
        listed=[*finite, None] if source.tails else [*finite],
        deciding=firm_horizon(analysis) if source.tails else finite[-1],
        watched=max(asked, default=None),
        scored=scored,
    )


def scored_measures(analysis: Analysis) -> list[str]:
    """Those of the cohort's scorecard, and always the main one."""
    names = judged_by(analysis.cohort)
    return names if analysis.measure in names else [analysis.measure, *names]


def main_analysis(analysis: Analysis, measure: str | None) -> tuple[Analysis, list[Doubt]]:
    """That of `measure`. With none chosen, that of the first named metric that has an answer.

    The doubt says so if that is not the very first.
    """
    chosen = measure is not None or analysis.measure != analysis.study.default
    named = list(analysis.cohort.metrics)
    if chosen or not named or analysis.lenders:  # history lends to the default alone
        return analysis.about(measure), []
    answering = next((name for name in named if _has_answer(analysis, name)), None)
    main = analysis.about(answering)
    if main.measure == named[0]:
        return main, []
    message = (
        f"The first metric, {named[0]!r}, has no answer, so the advice is about {main.measure!r}."
    )
    return main, [Doubt("measure", message, "The scorecard says why. Choose another as measure.")]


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
